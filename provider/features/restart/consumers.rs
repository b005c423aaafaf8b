//! Finds the workloads that use a ConfigMap or Secret, and restarts them or names them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use client::{ApiResource, Budget};
use futures_util::future::join_all;
use jiff::Timestamp;
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::options::Options;
use provider_core::rollout::consumer::{Consumer, names, old_data_warning};
use provider_core::rollout::{new_pods_patch, restart_patch};

use crate::cluster::{Context, Verb, WriteError, Writer};
use crate::model::options_by_rule;

/// How long a list may take that only serves a message.
const NAMING_LIMIT: Duration = Duration::from_secs(10);

/// The API version, kind and plural of each kind that is listed.
const KINDS: [(&str, &str, &str); 4] = [
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("batch/v1", "Job", "jobs"),
];

/// The consumers of one ConfigMap or Secret whose data has changed.
pub struct Consumers<'a> {
    pub context: Context<'a>,
    pub config: &'a ObjectRef,
    pub options: &'a Options,
    /// Whether another part of this run takes care of a workload, so that it is neither restarted
    /// nor named here.
    pub is_covered: &'a (dyn Fn(&ObjectRef) -> bool + Sync),
}

/// What [`Consumers::restart_except`] has found.
#[derive(Default)]
pub struct Restarted {
    /// The restarted workloads, each with the options for its wait.
    pub workloads: Vec<(ApiResource, Json, Options)>,
    /// The consumers that another part of this run takes care of.
    pub covered: Vec<Consumer>,
}

#[derive(Debug, thiserror::Error)]
pub enum RestartError {
    #[error("restartConsumers cannot list the {plural} that may need a restart: {cause}")]
    List { plural: &'static str, cause: client::Error },
    #[error("restartConsumers cannot restart {object}: {cause}")]
    Patch { object: Box<ObjectRef>, cause: Box<WriteError> },
}

/// The workloads of a namespace.
struct Listing {
    /// Only those that use the ConfigMap or Secret have their JSON. The others have null.
    workloads: Vec<(Consumer, Json)>,
    /// The plural of the first kind that could not be listed, and why.
    failure: Option<(&'static str, client::Error)>,
}

impl Listing {
    /// Takes in a workload that has just been restarted, so that it is not restarted again.
    fn update(&mut self, restarted: &Json) {
        let listed = self.workloads.iter_mut().find(|(_, live)| live.uid() == restarted.uid());
        if let Some(listed) = listed
            && let Some(consumer) = Consumer::of(restarted)
        {
            *listed = (consumer, restarted.clone());
        }
    }
}

impl Consumers<'_> {
    /// The workloads that use the object. A run lists those of each namespace once, and a failure
    /// only logs a message.
    pub async fn listed(&self) -> Vec<Consumer> {
        let (workloads, failure) = self.list_namespace_once().await;
        if let Some((plural, cause)) = failure {
            let config = self.config;
            let problem = format!(
                "Any {plural} that use {config} may keep its old data, since they can't be listed: {cause}"
            );
            if self.options.restart_consumers {
                self.context.call.warn(problem);
            } else {
                self.context.call.info(problem);
            }
        }
        self.consumers_among(&workloads)
    }

    /// Like [`Self::listed`], for when the data is not known to have changed. It logs no failure, and
    /// does not try again for the next object, since a run may create hundreds.
    pub(super) async fn listed_quietly(&self) -> Vec<Consumer> {
        let Some(namespace) = self.known_namespace() else { return Vec::new() };
        let list = async { Ok::<_, Infallible>(self.list_namespace_once().await.0) };
        let Ok(workloads) =
            self.context.cluster.lists.readable_consumers.get(namespace, list).await;
        self.consumers_among(&workloads)
    }

    fn consumers_among(&self, workloads: &[Consumer]) -> Vec<Consumer> {
        workloads.iter().filter(|consumer| consumer.uses(self.config)).cloned().collect()
    }

    /// `None` if a preview does not know the object's name or namespace yet. A list without a
    /// namespace would be of the whole cluster.
    fn known_namespace(&self) -> Option<String> {
        self.config.namespace.clone().filter(|_| !self.config.name.is_empty())
    }

    /// The workloads of the namespace, and the first kind that could not be listed.
    async fn list_namespace_once(
        &self,
    ) -> (Arc<Vec<Consumer>>, Option<(&'static str, client::Error)>) {
        let Context { cluster, call, .. } = self.context;
        let Some(namespace) = self.known_namespace() else { return (Arc::default(), None) };
        // A list that lacks a kind is an error, so that the run does not keep it.
        let list = async {
            let Listing { workloads, failure } =
                self.list(&call.budget.at_most(NAMING_LIMIT), &[]).await;
            let found = Arc::new(workloads.into_iter().map(|(consumer, _)| consumer).collect());
            match failure {
                None => Ok(found),
                Some(failure) => Err((found, failure)),
            }
        };
        match cluster.lists.consumers.get(namespace, list).await {
            Ok(all) => (all, None),
            Err((some, failure)) => (some, Some(failure)),
        }
    }

    /// Says which workloads will be restarted, or which keep the old data, and gives the covered ones.
    ///
    /// It writes nothing and never fails. `known` has consumers that a list may not show.
    pub async fn announce(&self, known: &[Consumer]) -> Vec<Consumer> {
        self.announce_except(known, &|_| false).await
    }

    /// Like [`Self::announce`], where the consumers that pass a test count as covered too.
    pub(super) async fn announce_except(
        &self,
        known: &[Consumer],
        is_excepted: &(dyn Fn(&Consumer) -> bool + Sync),
    ) -> Vec<Consumer> {
        let config = self.config;
        let listed = self.listed().await;
        let is_listed =
            |consumer: &Consumer| listed.iter().any(|other| other.object == consumer.object);
        let unlisted =
            known.iter().filter(|consumer| consumer.uses(config) && !is_listed(consumer));

        let mut covered = Vec::new();
        let mut to_restart = Vec::new();
        let mut keeping_old_data = Vec::new();
        for consumer in listed.iter().chain(unlisted) {
            if (self.is_covered)(&consumer.object) || is_excepted(consumer) {
                covered.push(consumer.clone());
            } else if self.options.restart_consumers && consumer.can_restart() {
                to_restart.push(consumer);
            } else if consumer.has_pods {
                keeping_old_data.push(consumer);
            }
        }
        if !to_restart.is_empty() {
            let workloads = names(&to_restart);
            self.context.call.info(format!("The new data of {config} will restart {workloads}."));
        }
        self.warn_of_caveats(&to_restart);
        self.warn_of_old_data(&keeping_old_data);
        covered
    }

    /// Restarts each consumer that has not been restarted `since` the data changed. If one restart
    /// fails, the others are made all the same.
    /// The consumers that pass `is_excepted` count as covered too.
    pub(super) async fn restart_except(
        &self,
        since: Timestamp,
        is_excepted: &(dyn Fn(&Consumer) -> bool + Sync),
    ) -> Result<Restarted, RestartError> {
        let _turn = self.context.run.restart_turn.lock().await;
        let listing = self.list(self.context.budget(), &[self.config]).await;
        self.restart_listed(&listing, since, is_excepted).await
    }

    /// Does the same for the ConfigMaps and Secrets of a `release`, and lists the workloads of each
    /// namespace once. It [postpones](super::in_release) the restarts that may have to wait.
    pub async fn restart_for_each(
        all: &[Self],
        release: &ObjectRef,
        since: Timestamp,
    ) -> Result<Vec<(ApiResource, Json, Options)>, RestartError> {
        let Some(first) = all.first() else { return Ok(Vec::new()) };
        let _turn = first.context.run.restart_turn.lock().await;
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for consumers in all {
            by_namespace.entry(&consumers.config.namespace).or_default().push(consumers);
        }
        let mut workloads = Vec::new();
        for group in by_namespace.values() {
            let configs: Vec<_> = group.iter().map(|consumers| consumers.config).collect();
            let mut listing = group[0].list(first.context.budget(), &configs).await;
            for consumers in group {
                let is_postponed =
                    &|consumer: &Consumer| consumers.postpone_if_outside(release, since, consumer);
                for workload in
                    consumers.restart_listed(&listing, since, is_postponed).await?.workloads
                {
                    listing.update(&workload.1);
                    workloads.push(workload);
                }
            }
        }
        Ok(workloads)
    }

    async fn restart_listed(
        &self,
        listing: &Listing,
        since: Timestamp,
        is_excepted: &(dyn Fn(&Consumer) -> bool + Sync),
    ) -> Result<Restarted, RestartError> {
        let Self { context, config, .. } = *self;
        let mut failure =
            listing.failure.clone().map(|(plural, cause)| RestartError::List { plural, cause });

        let mut covered = Vec::new();
        let mut to_restart = Vec::new();
        let mut keeping_old_data = Vec::new();
        for (consumer, live) in
            listing.workloads.iter().filter(|(consumer, _)| consumer.uses(config))
        {
            if (self.is_covered)(&consumer.object) || is_excepted(consumer) {
                covered.push(consumer.clone());
            } else if consumer.can_restart() {
                to_restart.push((consumer, live));
            } else {
                keeping_old_data.push(consumer);
            }
        }
        self.warn_of_old_data(&keeping_old_data);

        let mut restarts = Vec::new();
        for (consumer, live) in &to_restart {
            restarts.push(self.restart_one(consumer, live, since));
        }
        let results = join_all(restarts).await;
        let mut workloads = Vec::new();
        let mut restarted = Vec::new();
        for ((consumer, _), result) in to_restart.into_iter().zip(results) {
            match result {
                Ok(workload) => {
                    workloads.push(workload);
                    restarted.push(consumer);
                }
                Err(cause) if cause.refusal().is_some_and(Refusal::is_object_missing) => {}
                Err(cause) => {
                    let object = consumer.object.clone().into();
                    failure.get_or_insert(RestartError::Patch { object, cause: cause.into() });
                }
            }
        }
        if !restarted.is_empty() {
            context
                .call
                .info(format!("Restarted {} for the new data of {config}.", names(&restarted)));
        }
        self.warn_of_caveats(&restarted);
        match failure {
            None => Ok(Restarted { workloads, covered }),
            Some(first_failure) => Err(first_failure),
        }
    }

    /// Restarts a workload, unless somebody has done so `since`. Gives what it takes to wait for it.
    async fn restart_one(
        &self,
        consumer: &Consumer,
        live: &Json,
        since: Timestamp,
    ) -> Result<(ApiResource, Json, Options), WriteError> {
        let object = &consumer.object;
        let resource = self.context.resolve(&object.gvk).await?;
        let is_restarted = consumer.has_data_of(since, Timestamp::now());
        let live = if is_restarted {
            live.clone()
        } else {
            start_rolling_restart(self.context, &resource, object, live).await?
        };
        // A workload's own options are not on the cluster, so only the provider's rules can speak for it.
        let by_rule = options_by_rule(self.context.run, Some(&live.clone().into()), object);
        let options = Options {
            skip_await: self.options.skip_await || by_rule.skip_await,
            grace: self.options.grace.or(by_rule.grace),
            fail_fast: self.options.fail_fast && by_rule.fail_fast,
            ..by_rule
        };
        Ok((resource, live, options))
    }

    /// Warns of each workload whose restart does not reach all of its pods.
    fn warn_of_caveats(&self, restarted: &[&Consumer]) {
        for caveat in restarted.iter().filter_map(|consumer| consumer.caveat()) {
            self.context.call.warn(caveat);
        }
    }

    fn warn_of_old_data(&self, not_restarted: &[&Consumer]) {
        if let Some(warning) = old_data_warning(self.config, not_restarted) {
            self.context.call.warn(warning);
        }
    }

    /// Lists all [`KINDS`] in the namespace of the ConfigMap or Secret, at the same time. It keeps the
    /// JSON of the workloads that use any of `configs`.
    async fn list(&self, budget: &Budget, configs: &[&ObjectRef]) -> Listing {
        let list_kind = async |(api_version, kind, plural)| {
            let resource = ApiResource::built_in(api_version, kind, plural);
            let collection = resource.collection(self.config.namespace.as_deref());
            let mut found = Vec::new();
            let visit = &mut |live: Json| {
                let Some(consumer) = Consumer::of(&live) else { return };
                let is_consumer = configs.iter().any(|config| consumer.uses(config));
                let live = if is_consumer { live } else { Json::Null };
                found.push((consumer, live));
            };
            self.context.api().list_each(budget, &collection, false, visit).await.map(|()| found)
        };
        let results = join_all(KINDS.map(list_kind)).await;
        let mut listing = Listing { workloads: Vec::new(), failure: None };
        for ((_, kind, plural), result) in KINDS.into_iter().zip(results) {
            match result {
                Ok(workloads) => listing.workloads.extend(workloads),
                // A Job could only be named, which is not worth a failure.
                Err(cause) if kind == "Job" && cause.is_refusal(Refusal::is_unauthorized_verb) => {}
                Err(cause) => {
                    listing.failure.get_or_insert((plural, cause));
                }
            }
        }
        listing
    }
}

/// The workloads that now use any of these ConfigMaps and Secrets of one namespace, as far as they can be listed.
pub(super) async fn live_consumers(
    context: Context<'_>,
    configs: &[&ObjectRef],
) -> Vec<(Consumer, Json)> {
    let Some(config) = configs.first() else { return Vec::new() };
    let options = &Options::default();
    let consumers = Consumers { context, config, options, is_covered: &|_| false };
    let mut workloads = consumers.list(context.budget(), configs).await.workloads;
    workloads.retain(|(_, live)| !live.is_null());
    workloads
}

/// Patches the pod template as `kubectl rollout restart` does, and gives the workload as it then is.
pub(super) async fn start_rolling_restart(
    context: Context<'_>,
    resource: &ApiResource,
    object: &ObjectRef,
    live: &Json,
) -> Result<Json, WriteError> {
    let (manager, body) = restart_patch(live, Timestamp::now());
    Writer::new(context, object, false)
        .send(Verb::MergePatch, resource, &body, manager, Some(live))
        .await
}

/// Records on a workload that it has got new pods anyway, and gives the workload as it then is.
pub(super) async fn record_new_pods(
    context: Context<'_>,
    resource: &ApiResource,
    object: &ObjectRef,
    live: &Json,
) -> Result<Json, WriteError> {
    let (manager, body) = new_pods_patch(Timestamp::now());
    Writer::new(context, object, false)
        .send(Verb::MergePatch, resource, &body, manager, Some(live))
        .await
}
