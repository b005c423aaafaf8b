//! A workload's restart for the [new data](super::new_data) of a ConfigMap or Secret that it depends on.

use client::ApiResource;
use jiff::Timestamp;
use k8s::object::{Json, Object, ObjectRef};
use k8s::openapi::Schema;
use k8s::workload::has_rollouts;
use provider_core::component::known_json;
use provider_core::pulumi::path::Path;
use provider_core::resource::state::State;
use provider_core::rollout::consumer::{Consumer, old_data_warning, rollout_command};
use provider_core::rollout::{has_rolled_out, replaces_all_pods, restarted_at};
use provider_core::run::Dependent;

use super::consumers::restart;
use super::{Existing, Method, Update};
use crate::cluster::Context;
use crate::resource::{Entry, Error, Stored};
use crate::run::Run;

/// For the engine's question about a dependent of the resource that it replaces.
pub fn note_dependent(run: &Run, method: Method, old: &Existing) {
    let consumer = Consumer::of(&known_json(&old.state.live));
    if let Some((key, consumer)) = key(method, old).zip(consumer) {
        run.state().note_dependent_workload(Dependent { key, consumer });
    }
}

/// What tells a dependent from others, and unlike a URN outlasts an alias. A new object has a new one.
fn key(method: Method, old: &Existing) -> Option<String> {
    let uid = old.state.uid()?;
    Some(if method == Method::Patch { format!("{uid}/{}", old.manager()) } else { uid.into() })
}

/// Warns of a sibling's new data here, where it is known whether the pods change anyway.
pub(super) fn warn_of_old_data(
    Context { run, call, .. }: Context<'_>,
    old: &Existing,
    entries: &[Entry],
) {
    let template = Path::of(&["spec", "template"]);
    let keeps_pods = !entries.iter().any(|it| it.replaces || it.path.overlaps(&template));
    let passed_over = run.state().take_passed_over(&old.object);
    for config in passed_over.iter().filter(|_| keeps_pods) {
        let consumer = Consumer::of(&known_json(&old.state.live));
        old_data_warning(config, &Vec::from_iter(&consumer))
            .into_iter()
            .for_each(|it| call.warn(it));
    }
}

/// A restart that the state does not show as done.
pub(super) struct Restart<'a> {
    context: Context<'a>,
    update: &'a Update,
    configs: Vec<ObjectRef>,
    /// When the last of them changed.
    since: Timestamp,
}

impl<'a> Restart<'a> {
    pub fn due(context: Context<'a>, update: &'a Update) -> Option<Self> {
        let Update { old, desired, .. } = update;
        let key = key(desired.method, old).filter(|_| has_rollouts(&old.object.gvk))?;
        let mut changes = context.run.state().new_data_for(&key);
        changes.retain(|(_, since)| {
            let now = Timestamp::now();
            let by_state = old.state.restarted_for.filter(|it| it == since || *it <= now);
            by_state.max(restarted_at(&known_json(&old.state.live), now)) < Some(*since)
        });
        changes.sort();
        let since = changes.iter().map(|(_, since)| *since).max()?;
        Some(Self { context, update, configs: changes.into_iter().map(|it| it.0).collect(), since })
    }

    /// Whether the cluster shows that the old pods are gone, with their workload or by somebody's restart.
    pub async fn is_done(&self) -> bool {
        let is_done = |(_, live): (_, Json)| {
            live.uid() != self.update.old.state.uid()
                || self.has_begun(&live) && has_rolled_out(&live)
        };
        // If the cluster can't tell, the state's word stands.
        self.read().await.is_ok_and(|found| found.is_none_or(is_done))
    }

    /// Whether the update has nothing else to do. It then applies nothing, so it can't conflict or undo an edit.
    pub fn is_alone(&self) -> bool {
        let Update { old, desired, .. } = self.update;
        self.update.changes(Schema::default()).is_empty()
            && old.state.field_manager.as_ref().is_none_or(|it| *it == desired.manager)
    }

    /// Announces the restart. Gives the result of an update that [is alone](Self::is_alone).
    pub fn preview(&self) -> Option<Stored> {
        let (Update { old, .. }, call) = (self.update, self.context.call);
        call.info(format!("The new data of {} will restart {}.", self.configs(), old.object));
        self.warn_of_caveat(&known_json(&old.state.live));
        self.is_alone().then(|| Stored::new(old.id.clone(), old.state.clone().into_outputs()))
    }

    pub async fn read(&self) -> Result<Option<(ApiResource, Json)>, client::Error> {
        self.context.api().find(self.context.budget(), &self.update.old.object).await
    }

    /// The whole of an update that [is alone](Self::is_alone).
    pub async fn run_alone(&self, resource: &ApiResource, live: Json) -> Result<Stored, Error> {
        let (Context { cluster, call, .. }, Update { old, desired, .. }) =
            (self.context, self.update);
        let live = self.after_write(resource, &live, live.clone()).await?;
        let waited = cluster
            .waiter
            .until_ready(call, resource, live, &desired.manager, &desired.options)
            .await;
        // The object may have drifted. That stays for a refresh to find, or the next `up` would have a change.
        let mut state = old.state.clone();
        let live = waited.as_ref().unwrap_or_else(|unready| &unready.last_seen);
        for keys in [&["status"][..], &["metadata", "generation"]] {
            state.live.set(keys, keys.iter().fold(live, |value, key| &value[key]).clone().into());
        }
        let stored = Stored::new(old.id.clone(), state.into_outputs());
        match waited {
            Ok(_) => Ok(self.recorded(stored)),
            Err(unready) => Err(Error::Failed(unready.message).keeping(stored)),
        }
    }

    /// Restarts the workload, unless the write has started a rollout that does as much. Gives it as it then is.
    pub async fn after_write(
        &self,
        resource: &ApiResource,
        before: &Json,
        written: Json,
    ) -> Result<Json, Error> {
        let (object, call) = (&self.update.old.object, self.context.call);
        self.warn_of_caveat(&written);
        if self.has_begun(&written)
            || before.uid() != written.uid()
            || replaces_all_pods(before, &written)
        {
            return Ok(written);
        }
        match restart(self.context, resource, object, &written).await {
            Ok(restarted) => {
                call.info(format!("Restarted {object} for the new data of {}.", self.configs()));
                Ok(restarted)
            }
            // Nobody has asked for this restart, so a policy against it must not fail the program.
            Err(cause) if cause.is_refusal(|it| it.is_forbidden() || it.is_denial()) => {
                call.warn(format!(
                    "{object} keeps the old data of {}, since the server refuses its restart: {cause}\nRestart it with\n  {}",
                    self.configs(),
                    rollout_command("restart", &Vec::from_iter(&Consumer::of(&written)))
                ));
                Ok(written)
            }
            Err(cause) => Err(Error::cannot("restart", object, cause)),
        }
    }

    /// The result of an update that has succeeded, with the restart as done.
    pub fn recorded(&self, stored: Stored) -> Stored {
        let state = State::from_outputs(stored.outputs, &stored.inputs);
        Stored::new(stored.id, State { restarted_for: Some(self.since), ..state }.into_outputs())
    }

    fn has_begun(&self, live: &Json) -> bool {
        restarted_at(live, Timestamp::now()) >= Some(self.since)
    }

    fn warn_of_caveat(&self, workload: &Json) {
        Consumer::of(workload)
            .and_then(|it| it.caveat())
            .into_iter()
            .for_each(|it| self.context.call.warn(it));
    }

    fn configs(&self) -> String {
        self.configs.iter().map(ObjectRef::to_string).collect::<Vec<_>>().join(", ")
    }
}
