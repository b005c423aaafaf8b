//! Finds the workloads that use a ConfigMap or Secret, and restarts them or names them.

use std::sync::Arc;
use std::time::Duration;

use client::{ApiResource, Budget};
use futures_util::future::join_all;
use jiff::Timestamp;
use k8s::object::{Json, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::options::Options;
use provider_core::rollout::consumer::{Consumer, names, old_data_warning};
use provider_core::rollout::{restart_patch, restarted_at};

use super::desired::{labels_of, options_of};
use crate::cluster::Context;
use crate::cluster::{Verb, WriteError, Writer};

/// How long a message may hold up its call.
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
    /// Whether something else in this run sees to a workload.
    pub is_covered: &'a (dyn Fn(&ObjectRef) -> bool + Sync),
}

/// What [`Consumers::restart`] has found.
#[derive(Default)]
pub struct Restarted {
    /// What to wait for.
    pub workloads: Vec<(ApiResource, Json, Options)>,
    pub covered: Vec<Consumer>,
}

#[derive(Debug, thiserror::Error)]
pub enum RestartError {
    #[error("restartConsumers cannot list the {plural} of its namespace: {cause}")]
    List { plural: &'static str, cause: client::Error },
    #[error("restartConsumers cannot restart {object}: {cause}")]
    Patch { object: Box<ObjectRef>, cause: Box<WriteError> },
}

impl Consumers<'_> {
    /// The workloads that use the object. A run lists those of each namespace once, and a failure only draws a message.
    pub async fn listed(&self) -> Vec<Consumer> {
        let (Context { cluster, call, .. }, config) = (self.context, self.config);
        let look = async {
            let (found, failure) = self.list(&call.budget.at_most(NAMING_LIMIT)).await;
            let found = Arc::new(found.into_iter().map(|(consumer, _)| consumer).collect());
            failure.map_or_else(|| Ok(Arc::clone(&found)), |it| Err((Arc::clone(&found), it)))
        };
        let listed =
            cluster.lists.consumers.get(config.namespace.clone().unwrap_or_default(), look).await;
        let listed = listed.unwrap_or_else(|(found, (plural, cause))| {
            let problem = format!(
                "Cannot tell which {plural} use {config}, and may keep its old data: {cause}"
            );
            if self.options.restart_consumers {
                call.warn(problem)
            } else {
                call.info(problem)
            }
            found
        });
        listed.iter().filter(|consumer| consumer.uses(config)).cloned().collect()
    }

    /// Says which workloads will be restarted, or which keep the old data, and gives the covered ones.
    ///
    /// It writes nothing and never fails. `known` has consumers that a list may not show.
    pub async fn announce(&self, known: &[Consumer]) -> Vec<Consumer> {
        let (call, config) = (self.context.call, self.config);
        let listed = self.listed().await;
        let unlisted =
            known.iter().filter(|it| !listed.iter().any(|other| other.object == it.object));
        let (covered, others): (Vec<_>, Vec<_>) = (listed.iter().chain(unlisted))
            .filter(|it| it.uses(config))
            .partition(|it| (self.is_covered)(&it.object));
        let (restarted, mut left): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|it| self.options.restart_consumers && it.can_restart());
        if !restarted.is_empty() {
            call.info(format!("The new data of {config} will restart {}.", names(&restarted)));
        }
        restarted.iter().filter_map(|it| it.caveat()).for_each(|it| call.warn(it));
        left.retain(|it| it.has_pods);
        old_data_warning(config, &left).into_iter().for_each(|it| call.warn(it));
        covered.into_iter().cloned().collect()
    }

    /// Restarts each consumer that has not been restarted `since`. A failure with one keeps no other from it.
    pub async fn restart(&self, since: Timestamp) -> Result<Restarted, RestartError> {
        let (context, config, call) = (self.context, self.config, self.context.call);
        let _turn = context.run.restart_turn.lock().await;
        let (mut found, failure) = self.list(context.budget()).await;
        found.retain(|(consumer, _)| consumer.uses(config));
        let covered = found.extract_if(.., |(it, _)| (self.is_covered)(&it.object));
        let covered = covered.map(|(consumer, _)| consumer).collect();
        let left: Vec<_> =
            found.extract_if(.., |(it, _)| !it.can_restart()).map(|it| it.0).collect();
        old_data_warning(config, &Vec::from_iter(&left)).into_iter().for_each(|it| call.warn(it));

        let restarts = found.iter().map(|(consumer, live)| self.restart_one(consumer, live, since));
        let results = join_all(restarts.collect::<Vec<_>>()).await;
        let mut failure = failure.map(|(plural, cause)| RestartError::List { plural, cause });
        let (mut workloads, mut restarted) = (Vec::new(), Vec::new());
        for ((consumer, _), result) in found.iter().zip(results) {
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
            call.info(format!("Restarted {} for the new data of {config}.", names(&restarted)));
        }
        restarted.iter().filter_map(|it| it.caveat()).for_each(|it| call.warn(it));
        failure.map_or(Ok(Restarted { workloads, covered }), Err)
    }

    async fn restart_one(
        &self,
        Consumer { object, .. }: &Consumer,
        live: &Json,
        since: Timestamp,
    ) -> Result<(ApiResource, Json, Options), WriteError> {
        let resource = self.context.resolve(&object.gvk).await?;
        let live = match restarted_at(live, Timestamp::now()) >= Some(since) {
            true => live.clone(),
            false => restart(self.context, &resource, object, live).await?,
        };
        // A workload's own options are not on the cluster, so only the provider's rules can speak for it.
        let by_rule = options_of(self.context.run, &labels_of(Some(&live.clone().into())), object);
        let options = Options {
            skip_await: self.options.skip_await || by_rule.skip_await,
            grace: self.options.grace.or(by_rule.grace),
            fail_fast: self.options.fail_fast && by_rule.fail_fast,
            ..by_rule
        };
        Ok((resource, live, options))
    }

    /// The workloads of the namespace, and the first kind that could not be listed. Only those that
    /// use the object come with their JSON.
    async fn list(
        &self,
        budget: &Budget,
    ) -> (Vec<(Consumer, Json)>, Option<(&'static str, client::Error)>) {
        let list = async |(api_version, kind, plural)| {
            let resource = ApiResource::built_in(api_version, kind, plural);
            let collection = resource.collection(self.config.namespace.as_deref());
            let mut found = Vec::new();
            let visit = &mut |live: Json| {
                let Some(consumer) = Consumer::of(&live) else { return };
                let live = if consumer.uses(self.config) { live } else { Json::Null };
                found.push((consumer, live));
            };
            self.context.api().list_each(budget, &collection, false, visit).await.map(|()| found)
        };
        let (mut found, mut failure) = (Vec::new(), None);
        for ((_, kind, plural), page) in KINDS.into_iter().zip(join_all(KINDS.map(list)).await) {
            match page {
                Ok(page) => found.extend(page),
                // A Job could only be named, which is not worth a failure.
                Err(cause) if kind == "Job" && cause.is_refusal(Refusal::is_unauthorized_verb) => {}
                Err(cause) => failure = failure.or(Some((plural, cause))),
            }
        }
        (found, failure)
    }
}

/// Starts a rolling restart, and gives the workload as it then is.
pub(super) async fn restart(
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
