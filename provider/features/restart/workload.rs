//! A workload's restart for the [new data](super::new_data) of a ConfigMap or Secret that it depends on.

use client::ApiResource;
use jiff::Timestamp;
use k8s::object::{Json, Object, ObjectRef};
use k8s::views::Workload;
use k8s::workload::has_rollouts;
use provider_core::component::known_json;
use provider_core::pulumi::path::Path;
use provider_core::resource::patch::sets_no_field;
use provider_core::rollout::consumer::{Consumer, old_data_warning, rollout_command};
use provider_core::rollout::{has_rolled_out, lasting_uid, replaces_all_pods, restarted_at};
use provider_core::run::Dependent;

use super::consumers::{record_new_pods, start_rolling_restart};
use crate::cluster::Context;
use crate::model::{Error, Existing, Method, NewState, Update};
use crate::resource::Entry;
use crate::run::Run;

/// Tells the run that this workload depends on the resource that the engine is about to replace.
/// A Patch that only waits writes nothing, so it can't take care of a restart.
pub fn note_dependent(run: &Run, method: Method, old: &Existing) {
    let only_waits = method == Method::Patch
        && sets_no_field(&old.state.inputs)
        && !old.options(run).wait_for.is_empty();
    if !only_waits
        && let Some(key) = dependent_key(method, old)
        && let Some(consumer) = Consumer::of(&known_json(&old.state.live))
    {
        run.state().note_dependent_workload(Dependent { key, consumer });
    }
}

/// Identifies a dependent: the workload's UID, and for a Patch also its field manager. Unlike a URN
/// the key outlasts an alias, and a new object has a new one.
fn dependent_key(method: Method, old: &Existing) -> Option<String> {
    let metadata = known_json(old.state.live.get("metadata"));
    let workload = Json::from_iter([("metadata", metadata)]);
    let uid = lasting_uid(&workload)?;
    Some(if method == Method::Patch { format!("{uid}/{}", old.manager()) } else { uid.into() })
}

/// Warns that a workload keeps the old data of a ConfigMap or Secret of its own component.
///
/// The warning waits for the workload's Diff, whose `entries` show whether the pods change anyway.
pub fn warn_of_old_data(context: Context<'_>, old: &Existing, entries: &[Entry]) {
    let configs = context.run.state().take_passed_over(&old.object);
    let template = Path::of(&["spec", "template"]);
    let gets_new_pods =
        entries.iter().any(|entry| entry.replaces || entry.path.overlaps(&template));
    if gets_new_pods {
        return;
    }
    for config in &configs {
        let consumer = Consumer::of(&known_json(&old.state.live));
        if let Some(warning) = old_data_warning(config, &Vec::from_iter(&consumer)) {
            context.call.warn(warning);
        }
    }
}

/// A restart that the state does not show as done.
pub struct Restart<'a> {
    context: Context<'a>,
    update: &'a Update,
    /// The ConfigMaps and Secrets with new data.
    configs: Vec<ObjectRef>,
    /// When the last of them changed.
    since: Timestamp,
    /// Whether `restartConsumers` has left the restart to this step.
    is_postponed: bool,
}

/// A [`Restart`] whose workload has been read, and exists.
pub struct PreparedRestart<'a> {
    restart: Restart<'a>,
    resource: ApiResource,
    /// The workload before the update's write.
    before: Json,
}

impl<'a> Restart<'a> {
    /// `None` unless the object is a workload whose pods, by its state, lack some new data. It
    /// makes no request.
    pub fn due(context: Context<'a>, update: &'a Update) -> Option<Self> {
        let Update { old, desired, .. } = update;
        if !has_rollouts(&old.object.gvk) || desired.only_waits() {
            return None;
        }
        let key = dependent_key(desired.method, old)?;
        let mut changes = context.run.state().new_data_for(&key);
        changes.retain(|change| {
            change.is_missing_on_cluster || !state_shows_restart(old, change.since)
        });
        changes.sort();
        let since = changes.iter().map(|change| change.since).max()?;
        let is_postponed = changes.iter().any(|change| change.is_postponed);
        let configs = changes.into_iter().map(|change| change.config).collect();
        Some(Self { context, update, configs, since, is_postponed })
    }

    /// Whether the cluster shows that the old pods are gone, with their workload or by somebody's
    /// restart.
    pub async fn is_done(&self) -> bool {
        match self.read_workload().await {
            Ok(Some((_, live))) => {
                is_new_with_new_pods(&live, self.update.old.state.uid())
                    || (self.has_begun(&live) && has_rolled_out(&live))
            }
            Ok(None) => true,
            // If the cluster can't be asked, the restart is due, as the state says.
            Err(_) => false,
        }
    }

    /// Says in a preview that the workload will be restarted.
    pub fn announce(&self) {
        let old = &self.update.old;
        let configs = self.config_names();
        self.context.call.info(format!("The new data of {configs} will restart {}.", old.object));
        self.warn_of_caveat(&known_json(&old.state.live));
    }

    /// Reads the workload. Call it before the write. `None` if there is no workload to restart.
    pub async fn prepare(self) -> Result<Option<PreparedRestart<'a>>, client::Error> {
        let found = self.read_workload().await?;
        Ok(found.map(|(resource, before)| PreparedRestart { restart: self, resource, before }))
    }

    async fn read_workload(&self) -> Result<Option<(ApiResource, Json)>, client::Error> {
        self.context.api().find(self.context.budget(), &self.update.old.object).await
    }

    /// Whether somebody has given the `live` workload new pods since the data changed.
    fn has_begun(&self, live: &Json) -> bool {
        Consumer::of(live)
            .is_some_and(|consumer| consumer.has_data_of(self.since, Timestamp::now()))
    }

    /// Warns if a restart will not reach all pods of the workload.
    fn warn_of_caveat(&self, workload: &Json) {
        if let Some(caveat) = Consumer::of(workload).and_then(|consumer| consumer.caveat()) {
            self.context.call.warn(caveat);
        }
    }

    fn config_names(&self) -> String {
        self.configs.iter().map(ObjectRef::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl PreparedRestart<'_> {
    /// Restarts the workload and waits for it, as the whole of an update that has nothing to write.
    pub async fn run_alone(&self) -> Result<NewState, Error> {
        let Context { cluster, call, .. } = self.restart.context;
        let Update { old, desired, .. } = self.restart.update;
        let restarted = self.run_after_write(&self.resource, self.before.clone()).await?;
        let waited = cluster
            .waiter
            .until_ready(call, &self.resource, restarted, &desired.manager, &desired.options)
            .await;
        let live = match &waited {
            Ok(ready) => ready,
            Err(unready) => &unready.last_seen,
        };
        // The rest of the object may have drifted. That stays for a refresh to find, or the next `up`
        // would have a change.
        let mut state = old.state.clone();
        state.live.set(&["status"], Workload(live).status().clone().into());
        state.live.set(&["metadata", "generation"], Json::from(live.generation()).into());
        let stored = NewState::new(old.id.clone(), state);
        match waited {
            Ok(_) => Ok(self.record_as_done(stored)),
            Err(unready) => Err(Error::Failed(unready.message).keeping(stored)),
        }
    }

    /// Restarts the `written` workload, unless it is getting new pods already. Gives the workload
    /// as it then is.
    pub async fn run_after_write(
        &self,
        resource: &ApiResource,
        written: Json,
    ) -> Result<Json, Error> {
        let Self { restart, before, .. } = self;
        let call = restart.context.call;
        let object = &restart.update.old.object;
        restart.warn_of_caveat(&written);
        if restart.has_begun(&written) || is_new_with_new_pods(&written, before.uid()) {
            return Ok(written);
        }
        if replaces_all_pods(before, &written) {
            return Ok(written);
        }
        let configs = restart.config_names();
        match start_rolling_restart(restart.context, resource, object, &written).await {
            Ok(restarted) => {
                call.info(format!("Restarted {object} for the new data of {configs}."));
                Ok(restarted)
            }
            // Nobody has asked for this restart, so a policy against it must not fail the program.
            Err(cause)
                if !restart.is_postponed
                    && cause
                        .is_refusal(|refusal| refusal.is_forbidden() || refusal.is_denial()) =>
            {
                call.warn(format!(
                    "{object} keeps the old data of {configs}, since the server refuses its restart: {cause}\nRestart it with\n  {}",
                    rollout_command("restart", &Vec::from_iter(&Consumer::of(&written)))
                ));
                Ok(written)
            }
            Err(cause) => Err(Error::cannot("restart", object, cause)),
        }
    }

    /// If a new pod template has taken the place of a postponed restart, records that on the `written`
    /// workload. Call it only after a successful wait: a rollout that fails leaves old pods running,
    /// and they stay if the template is put back.
    pub async fn record_new_pods(&self, written: &Json) -> Result<(), Error> {
        let Self { restart, resource, .. } = self;
        if !restart.is_postponed || restart.has_begun(written) {
            return Ok(());
        }
        let object = &restart.update.old.object;
        let recorded = record_new_pods(restart.context, resource, object, written).await;
        recorded.map(drop).map_err(|cause| Error::cannot("annotate", object, cause))
    }

    /// Notes in the result of a successful update that the workload's pods have the new data.
    pub fn record_as_done(&self, mut stored: NewState) -> NewState {
        stored.state.restarted_for = Some(self.restart.since);
        stored
    }
}

/// Whether the state shows that the workload's pods have the data that was written at `since`.
fn state_shows_restart(old: &Existing, since: Timestamp) -> bool {
    let now = Timestamp::now();
    // A time in the future comes from a wrong clock, and counts only for the very change that it records.
    let recorded = old.state.restarted_for.filter(|time| *time == since || *time <= now);
    let annotated = restarted_at(&known_json(&old.state.live), now);
    recorded.max(annotated) >= Some(since)
}

/// Whether the workload has been created again since it had `old_uid`, and so has new pods. A StatefulSet
/// may have adopted the old ones, as it does when its volumes grow.
fn is_new_with_new_pods(workload: &Json, old_uid: Option<&str>) -> bool {
    workload.uid() != old_uid && !Workload(workload).is_stateful_set()
}
