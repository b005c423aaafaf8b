//! A v4 Chart's hook under `runHelmHooks`: a resource whose object may go once it has done its work.
//!
//! The resource stays in the state, which is how a hook runs only when it is new or has changed.

use std::time::Duration;

use client::ApiResource;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::openapi::Schema;
use provider_core::component::known_json;
use provider_core::config::ApplyMode;
use provider_core::helm::annotations::{
    DeletePolicy, HOOK_DELETE_POLICY, is_hook, is_run_to_its_end,
};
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
use crate::model::{Desired, Existing, Method, Update};
use crate::object::write::ObjectWriter;
use crate::object::{create, preview, read, update};
use crate::resource::{Difference, Error, Stored};

/// How long a delete may take that follows a hook, whose own time may be used up.
const DELETE_LIMIT: Duration = Duration::from_secs(30);

pub struct Hook<'a> {
    context: Context<'a>,
    /// Holds only the annotations.
    annotated: Json,
    /// Whether it is a Job or a Pod.
    runs: bool,
}

impl<'a> Hook<'a> {
    /// `None` for any other resource, and for a hook that holds data, which no policy deletes.
    pub fn of(context: Context<'a>, inputs: &Value) -> Option<Self> {
        let is_of_a_chart = Urn::parse(context.call.urn()).parent_token == token::CHART;
        Self::of_child(context, inputs).filter(|_| is_of_a_chart)
    }

    /// The same for the inputs or the outputs of a Chart's child, in any call.
    fn of_child(context: Context<'a>, inputs: &Value) -> Option<Self> {
        if !context.run.config.run_helm_hooks {
            return None;
        }
        let (gvk, annotations) = (gvk_of(inputs)?, inputs.at(&["metadata", "annotations"]));
        let annotations = annotations.as_object()?.iter();
        let known: Json = annotations.filter_map(|(key, it)| Some((key, it.as_str()?))).collect();
        let annotated = json!({"metadata": {"annotations": known}});
        let has_volumes_or_objects =
            kinds::is_built_in(&gvk) && can_hold_data(&gvk) && !is_config(&gvk);
        (is_hook(&annotated) && !has_volumes_or_objects).then(|| Self {
            context,
            annotated,
            runs: is_run_to_its_end(&gvk),
        })
    }

    fn has(&self, policy: DeletePolicy) -> bool {
        policy.is_of(&self.annotated)
    }

    /// Whether the state shows that the hook has done its work, so that its object need not exist.
    fn is_done(&self, old: &Existing) -> bool {
        match self.runs {
            true => old.options(self.context.run).skip_await || is_success(&old.state.live),
            false => self.has(DeletePolicy::Succeeded) && old.state.unconfirmed.is_none(),
        }
    }

    /// Takes the plan of an ordinary object. That a finished hook has gone is no reason to run it again.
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

    pub async fn create(&self, desired: &Desired, preview: bool) -> Result<Stored, Error> {
        let (context, object) = (self.context, &desired.object);
        let fail = |cause| Error::cannot("create", object, cause);
        // Unasked, only a Job or a Pod goes. Another hook may hold what an install has made, such as a password.
        let names_a_policy = self.annotated.annotation(HOOK_DELETE_POLICY).is_some();
        let may_clear = self.has(DeletePolicy::BeforeCreation)
            && (self.runs || names_a_policy && desired.method != Method::Object(ApplyMode::Upsert));
        let found = if may_clear { self.find(object, preview).await.map_err(fail)? } else { None };
        match (found.filter(is_hook), preview) {
            (Some(_), true) => {
                context.call.info(format!("The update will first delete {object}, which an earlier run of this hook has left."));
                return Ok(desired.previewed(desired.as_object()));
            }
            (None, true) => return preview::preview_create(context, desired).await,
            (Some(leftover), false) => self.delete_and_wait(object, &leftover).await?,
            (None, false) => {}
        }
        self.create_passive_hooks(desired).await?;
        self.finish(desired, create::create_named(context, desired).await).await
    }

    pub async fn update(&self, update: &Update, preview: bool) -> Result<Stored, Error> {
        let (context, Update { old, desired, .. }) = (self.context, update);
        let found = self.find(&old.object, preview).await;
        let found = found.map_err(|cause| Error::cannot("update", &old.object, cause))?;
        let changes_its_work = || {
            let mut changes = update.changes(Schema::default()).into_iter();
            self.runs && changes.any(|it| it.path.top_key() == Some("spec"))
        };
        let has_failed = |live: &Json| has_finished(live) && !has_succeeded(live);
        match found {
            None if self.is_done(old) && !changes_its_work() => {
                Ok(update.stored(old.state.live.clone()))
            }
            Some(live) if !has_failed(&live) || !self.has(DeletePolicy::BeforeCreation) => {
                match preview {
                    true => preview::preview_update(context, update).await,
                    false => {
                        self.create_passive_hooks(desired).await?;
                        self.finish(desired, update::update(context, update).await).await
                    }
                }
            }
            _ if preview => Ok(update.stored(desired.as_object())),
            _ => self.create(desired, false).await,
        }
    }

    pub async fn refresh(&self, method: Method, old: Existing) -> Result<Option<Stored>, Error> {
        let unchanged = self
            .is_done(&old)
            .then(|| Stored::new(old.id.clone(), old.state.clone().into_outputs()));
        let refreshed = read::refresh(self.context, method, old).await?;
        // `deleteUnreachable` drops a hook like any other resource.
        Ok(refreshed.or(unchanged.filter(|_| self.context.api().has_answered())))
    }

    /// A preview may be made without its cluster, or without the right to look.
    async fn find(&self, object: &ObjectRef, preview: bool) -> Result<Option<Json>, client::Error> {
        let api = self.context.api();
        match api.find(self.context.budget(), object).await {
            Err(error) if preview && (api.is_unreachable(&error) || error.code() == Some(403)) => {
                Ok(None)
            }
            found => Ok(found?.map(|(_, live)| live)),
        }
    }

    /// Applies the delete policies to the outcome of a write and its wait.
    async fn finish(
        &self,
        desired: &Desired,
        outcome: Result<Stored, Error>,
    ) -> Result<Stored, Error> {
        let written = |stored: &Stored| known_json(&stored.outputs);
        match outcome {
            Ok(stored) if !self.runs => {
                self.note_passive(desired, true);
                Ok(stored)
            }
            Ok(stored) if self.has(DeletePolicy::Succeeded) && is_success(&stored.outputs) => {
                clean_up(self.context, &desired.object, &written(&stored)).await;
                Ok(stored)
            }
            Err(Error::Partial { stored, reason })
                if self.runs && self.has(DeletePolicy::Failed) =>
            {
                // With no object and no state, the next update runs the hook again.
                match clean_up(self.context, &desired.object, &written(&stored)).await {
                    true => Err(Error::Failed(format!(
                        "{reason}\nThe hook is deleted, as its policy hook-failed asks."
                    ))),
                    false => Err(Error::Partial { stored, reason }),
                }
            }
            outcome => outcome,
        }
    }

    fn is_passive(&self) -> bool {
        !self.runs && self.has(DeletePolicy::Succeeded)
    }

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

    /// A Job may need the hooks before it, which have not changed, and which an earlier run has deleted.
    async fn create_passive_hooks(&self, own: &Desired) -> Result<(), Error> {
        let Context { run, call, .. } = self.context;
        if !self.runs {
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

/// Ends a Chart's Construct, and gets the outputs of its hooks. A hook may need those before it, so
/// none of those goes until the last Job has succeeded.
///
/// Another process may have served the children, so only their outputs and the cluster can tell.
pub async fn delete_used_hooks(context: Context<'_>, outputs: &[Value]) {
    let hooks: Vec<_> =
        outputs.iter().filter_map(|it| Some((Hook::of_child(context, it)?, it))).collect();
    if hooks.iter().any(|(hook, outputs)| hook.runs && !is_success(outputs)) {
        return;
    }
    for (_, outputs) in hooks.iter().rev().filter(|(hook, _)| hook.is_passive()) {
        let state = State::from_outputs((*outputs).clone(), &Value::Null);
        let Some(object) = known_json(&state.live).object_ref() else { continue };
        // It has another UID than the state's if it was created again for a later Job.
        let is_the_childs = |live: &Json| {
            let has_manager = |manager| writers(live).contains(&manager);
            DeletePolicy::Succeeded.is_of(live)
                && (live.uid() == state.uid()
                    || state.field_manager.as_deref().is_some_and(has_manager))
        };
        match context.api().find(context.budget(), &object).await {
            Ok(Some((_, live))) if is_the_childs(&live) => {
                clean_up(context, &object, &live).await;
            }
            Ok(_) => {}
            Err(cause) => {
                context.call.warn(format!("The hook {object} may stay on the cluster: {cause}"))
            }
        }
    }
}

fn is_success(live: &Value) -> bool {
    let part = |key| (key, live.get(key).to_json().unwrap_or_default());
    has_succeeded(&["apiVersion", "kind", "status"].map(part).into_iter().collect())
}

/// Deletes the object that was `seen`, and says whether it has gone. A hook that stays only draws a warning.
async fn clean_up(context: Context<'_>, object: &ObjectRef, seen: &Json) -> bool {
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

/// In the background, as Helm does. `None` if the kind is no longer served.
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
