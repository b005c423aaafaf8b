//! A v4 Chart's hook under `runHelmHooks`: a resource whose object may go once it has done its work.
//!
//! The resource stays in the state, which is how a hook runs only when it is new or has changed.
//! [`HookPolicy`] decides when the object is deleted.
//!
//! A hook that is neither a Job nor a Pod, such as a ServiceAccount, only has to exist. With the policy
//! `hook-succeeded` it is a [`PassiveHook`]: it is deleted after the Chart's last Job, and created
//! again whenever a later Job runs.

use std::time::Duration;

use client::ApiResource;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::openapi::Schema;
use provider_core::component::known_json;
use provider_core::config::ApplyMode;
use provider_core::helm::annotations::is_hook;
use provider_core::helm::hooks::{HookCleanup, HookOutcome, HookPolicy, HookStart};
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::readiness::{has_finished, has_succeeded};
use provider_core::resource::ownership::writers;
use provider_core::resource::state::{State, gvk_of};
use provider_core::rollout::consumer::is_config;
use provider_core::run::PassiveHook;
use provider_core::safety::can_hold_data;
use serde_json::json;

use crate::cluster::Context;
use crate::cluster::WriteError;
use crate::cluster::{Deleted, Deletion, Seen};
use crate::model::{Desired, Error, Existing, Method, NewState, Update};
use crate::object::write::ObjectWriter;
use crate::object::{create, preview, read, update};
use crate::resource::Difference;

/// How long a delete may take that follows a hook, whose own time may be used up.
const DELETE_LIMIT: Duration = Duration::from_secs(30);

/// Takes the place of the ordinary operations for a Chart's child that is a hook.
pub struct Hook<'a> {
    context: Context<'a>,
    policy: HookPolicy,
}

impl<'a> Hook<'a> {
    /// The hook that these inputs declare. `None` for any other resource, and for a hook that holds
    /// data, which no policy deletes.
    pub fn of(context: Context<'a>, inputs: &Value) -> Option<Self> {
        if Urn::parse(context.call.urn()).parent_token != token::CHART {
            return None;
        }
        Self::of_child(context, inputs)
    }

    /// Like [`Self::of`], for the inputs or the outputs of what is known to be a Chart's child.
    fn of_child(context: Context<'a>, inputs: &Value) -> Option<Self> {
        if !context.run.config.run_helm_hooks {
            return None;
        }
        let gvk = gvk_of(inputs)?;
        let annotations = inputs.at(&["metadata", "annotations"]).as_object()?;
        let known: Json =
            annotations.iter().filter_map(|(key, value)| Some((key, value.as_str()?))).collect();
        let annotated = json!({"metadata": {"annotations": known}});
        let has_volumes_or_objects =
            kinds::is_built_in(&gvk) && can_hold_data(&gvk) && !is_config(&gvk);
        if !is_hook(&annotated) || has_volumes_or_objects {
            return None;
        }
        Some(Self { context, policy: HookPolicy::in_chart(&gvk, &annotated) })
    }

    /// Whether the hook only has to exist while the Chart's Jobs run, and is deleted after them.
    fn is_passive(&self) -> bool {
        self.policy.cleanup(HookOutcome::Succeeded) == HookCleanup::DeleteAfterLastHook
    }

    /// Whether the state shows that the hook has done its work, so that its object need not exist.
    fn is_done(&self, old: &Existing) -> bool {
        if self.policy.runs_to_completion() {
            old.options(self.context.run).skip_await || shows_success(&old.state.live)
        } else {
            self.is_passive() && old.state.unconfirmed.is_none()
        }
    }

    /// Adjusts the `difference` that an ordinary object would have. That a finished hook's object has
    /// gone is no reason to run it again, unless it goes with its Namespace or its CRD.
    pub fn diff(&self, update: &Update, mut difference: Difference) -> Difference {
        self.note_passive(&update.desired, false);
        let has_lost_parent = {
            let state = self.context.run.state();
            state.has_deleted(&update.old.object)
                || state.planned_removal(&update.old.object).is_some()
        };
        if self.is_done(&update.old) && !has_lost_parent {
            difference.entries.retain(|entry| entry.path.to_string() != "metadata.uid");
        }
        difference
    }

    /// Runs the hook, after deleting what an earlier run has left if the policy says so.
    pub async fn create(&self, desired: &Desired, preview: bool) -> Result<NewState, Error> {
        let context = self.context;
        let object = &desired.object;
        let leftover = self.find_leftover(desired, preview).await;
        let leftover = leftover.map_err(|cause| Error::cannot("create", object, cause))?;
        if preview {
            if leftover.is_none() {
                return preview::preview_create(context, desired).await;
            }
            context.call.info(format!(
                "The update will first delete {object}, which an earlier run of this hook has left."
            ));
            return Ok(desired.previewed(desired.as_object()));
        }
        if let Some(leftover) = leftover {
            self.delete_and_wait(object, &leftover).await?;
        }
        self.create_passive_hooks(desired).await?;
        self.apply_delete_policy(desired, create::create_named(context, desired).await).await
    }

    /// The object of an earlier run of the hook, if there is one and the policy deletes it.
    async fn find_leftover(
        &self,
        desired: &Desired,
        preview: bool,
    ) -> Result<Option<Json>, client::Error> {
        let is_upsert = desired.method == Method::Object(ApplyMode::Upsert);
        let start = if is_upsert { HookStart::Upsert } else { HookStart::Normal };
        if !self.policy.deletes_existing_object(start) {
            return Ok(None);
        }
        Ok(self.find(&desired.object, preview).await?.filter(is_hook))
    }

    /// Updates the hook's object in place if it exists, and runs the hook again if it has gone or has
    /// failed. A hook that has done its work and has gone runs again only for a new `spec`.
    pub async fn update(&self, update: &Update, preview: bool) -> Result<NewState, Error> {
        let context = self.context;
        let Update { old, desired, .. } = update;
        let found = self.find(&old.object, preview).await;
        let found = found.map_err(|cause| Error::cannot("update", &old.object, cause))?;
        let must_run_again = match found {
            Some(live) => {
                let has_failed = has_finished(&live) && !has_succeeded(&live);
                has_failed && self.policy.recreates_failed_object()
            }
            None if self.is_done(old) && !self.has_new_work(update) => {
                return Ok(update.stored(old.state.live.clone()));
            }
            None => true,
        };
        if must_run_again {
            if preview {
                return Ok(update.stored(desired.as_object()));
            }
            return self.create(desired, false).await;
        }
        if preview {
            return preview::preview_update(context, update).await;
        }
        self.create_passive_hooks(desired).await?;
        self.apply_delete_policy(desired, update::update(context, update).await).await
    }

    /// Whether the hook is a Job or a Pod whose `spec` this update changes.
    fn has_new_work(&self, update: &Update) -> bool {
        let changes = update.changes(Schema::default());
        let changes_spec = changes.iter().any(|change| change.path.top_key() == Some("spec"));
        self.policy.runs_to_completion() && changes_spec
    }

    /// Refreshes like an ordinary object, except that a hook that has done its work stays in the state
    /// when its object has gone.
    pub async fn refresh(&self, method: Method, old: Existing) -> Result<Option<NewState>, Error> {
        let unchanged =
            self.is_done(&old).then(|| NewState::new(old.id.clone(), old.state.clone()));
        let refreshed = read::refresh(self.context, method, old).await?;
        if refreshed.is_some() {
            return Ok(refreshed);
        }
        // `deleteUnreachable` drops a hook like any other resource.
        Ok(if self.context.api().has_answered() { unchanged } else { None })
    }

    /// The object on the cluster. A preview may be made without its cluster, or without the right
    /// to read, and then finds nothing.
    async fn find(&self, object: &ObjectRef, preview: bool) -> Result<Option<Json>, client::Error> {
        let api = self.context.api();
        match api.find(self.context.budget(), object).await {
            Err(error) if preview && (api.is_unreachable(&error) || error.code() == Some(403)) => {
                Ok(None)
            }
            found => Ok(found?.map(|(_, live)| live)),
        }
    }

    /// Deletes the hook's object if its policy asks for that after this `outcome` of its write and wait.
    async fn apply_delete_policy(
        &self,
        desired: &Desired,
        outcome: Result<NewState, Error>,
    ) -> Result<NewState, Error> {
        let deletes_after = |outcome| self.policy.cleanup(outcome) == HookCleanup::DeleteNow;
        match outcome {
            Ok(stored) => {
                self.note_passive(desired, true);
                if deletes_after(HookOutcome::Succeeded) && shows_success(&stored.state.live) {
                    delete_or_warn(self.context, &desired.object, &known_json(&stored.state.live))
                        .await;
                }
                Ok(stored)
            }
            Err(Error::Partial { stored, reason }) if deletes_after(HookOutcome::Failed) => {
                let written = known_json(&stored.state.live);
                if !delete_or_warn(self.context, &desired.object, &written).await {
                    return Err(Error::Partial { stored, reason });
                }
                // With no object and no state, the next update runs the hook again.
                Err(Error::Failed(format!(
                    "{reason}\nThe hook is deleted, as its policy hook-failed asks."
                )))
            }
            Err(error) => Err(error),
        }
    }

    /// If this hook is passive, tells the run of it and of whether its object `exists`, so that a
    /// later Job can create it again.
    fn note_passive(&self, desired: &Desired, exists: bool) {
        if self.is_passive() {
            let Desired { object, inputs, manager, .. } = desired;
            let hook = PassiveHook {
                object: object.clone(),
                inputs: inputs.clone(),
                manager: manager.clone(),
                exists,
            };
            self.context.run.state().note_passive_hook(self.context.call.urn(), object, hook);
        }
    }

    /// Before a Job or a Pod runs, creates the passive hooks that come before it and are missing.
    /// They have not changed, so the engine does not create them, and an earlier run has deleted
    /// them.
    async fn create_passive_hooks(&self, own: &Desired) -> Result<(), Error> {
        let Context { run, call, .. } = self.context;
        if !self.policy.runs_to_completion() {
            return Ok(());
        }
        let missing = run.state().passive_hooks_missing_before(call.urn(), &own.object);
        for hook in missing {
            call.learn_secrets(&hook.inputs);
            let desired = Desired {
                manager: hook.manager.clone(),
                ..Desired::new(run, call, own.method, hook.inputs.clone())?
            };
            let body =
                desired.body().map_err(|cause| Error::cannot("create", &hook.object, cause))?;
            match create::write(&ObjectWriter::new(self.context, &desired, false), body).await {
                // A run that did not finish may have left it.
                Ok(_) | Err(WriteError::Exists(_)) => {}
                Err(cause) => {
                    return Err(Error::cannot("create the earlier hook", &hook.object, cause));
                }
            }
            run.state().note_passive_hook(
                call.urn(),
                &own.object,
                PassiveHook { exists: true, ..hook },
            );
        }
        Ok(())
    }

    /// Deletes the `live` object of an earlier run of the hook, and waits until it has gone.
    async fn delete_and_wait(&self, object: &ObjectRef, live: &Json) -> Result<(), Error> {
        let Context { cluster, call, .. } = self.context;
        let deleted = delete(self.context, object, live).await;
        match deleted.map_err(|cause| Error::cannot("delete the earlier run of", object, cause))? {
            Some((resource, Deleted::Accepted(reply))) => {
                let gone = cluster.waiter.until_gone(call, &resource, object, reply).await;
                gone.map_err(|unready| Error::Failed(unready.message))
            }
            _ => Ok(()),
        }
    }
}

/// Deletes a Chart's passive hooks at the end of its Construct, given the `states` of its hooks. A
/// Job may need the hooks before it, so none of those goes unless every Job has succeeded.
///
/// Another process may have served the children, so only their outputs and the cluster show what
/// has happened.
pub async fn delete_used_hooks(context: Context<'_>, states: &[State]) {
    let hooks: Vec<_> = states
        .iter()
        .filter_map(|state| Some((Hook::of_child(context, &state.live)?, state)))
        .collect();
    if hooks
        .iter()
        .any(|(hook, state)| hook.policy.runs_to_completion() && !shows_success(&state.live))
    {
        return;
    }
    for (_, state) in hooks.iter().rev().filter(|(hook, _)| hook.is_passive()) {
        let Some(object) = known_json(&state.live).object_ref() else { continue };
        let is_the_childs = |live: &Json| {
            let policy = HookPolicy::in_chart(&object.gvk, live);
            let is_still_to_delete = policy.cleanup(HookOutcome::Succeeded) != HookCleanup::Keep;
            // It has another UID than the state's if it was created again for a later Job.
            let manager = state.field_manager.as_deref();
            let has_our_manager = manager.is_some_and(|manager| writers(live).contains(&manager));
            is_still_to_delete && (live.uid() == state.uid() || has_our_manager)
        };
        match context.api().find(context.budget(), &object).await {
            Ok(Some((_, live))) if is_the_childs(&live) => {
                delete_or_warn(context, &object, &live).await;
            }
            Ok(_) => {}
            Err(cause) => {
                context.call.warn(format!("The hook {object} may stay on the cluster: {cause}"))
            }
        }
    }
}

/// Whether the outputs of a Job or a Pod say that it has succeeded.
fn shows_success(outputs: &Value) -> bool {
    let field = |key| outputs.get(key).to_json().unwrap_or_default();
    has_succeeded(&json!({
        "apiVersion": field("apiVersion"),
        "kind": field("kind"),
        "status": field("status"),
    }))
}

/// Deletes the object that was `seen`, and returns whether it has gone. A hook that stays only
/// logs a warning.
async fn delete_or_warn(context: Context<'_>, object: &ObjectRef, seen: &Json) -> bool {
    if seen.uid().is_none() {
        return false;
    }
    let call = &context.call.with_budget(context.budget().renewed(DELETE_LIMIT));
    match delete(Context { call, ..context }, object, seen).await {
        Ok(deleted) => !matches!(deleted, Some((_, Deleted::Spared(_)))),
        Err(cause) => {
            call.warn(format!("The hook {object} stays on the cluster: {cause}"));
            false
        }
    }
}

/// Deletes the object with background propagation, as Helm does. `None` if its kind is no longer
/// served.
async fn delete(
    context: Context<'_>,
    object: &ObjectRef,
    seen: &Json,
) -> Result<Option<(ApiResource, Deleted)>, WriteError> {
    let Some(resource) = context.api().resolve_any_version(context.budget(), &object.gvk).await?
    else {
        return Ok(None);
    };
    let deleted = Deletion::new(context, &resource, object).run(Seen::JustNow(seen)).await?;
    if let Deleted::Spared(spared) = &deleted {
        context.call.warn(spared.warning(object));
    }
    Ok(Some((resource, deleted)))
}
