//! `rollbackOnFailure`: puts back the last inputs that were ready, after an update whose wait has failed.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use k8s::object::{Json, Object};
use k8s::openapi::Schema;
use k8s::workload::has_rollouts;
use provider_core::component::known_json;
use provider_core::options::{Options, is_option_path};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::State;
use provider_core::rollout::{has_rolled_out, is_overwritten};
use provider_core::suggest::some_of;

use super::Update;
use super::stuck_pods::deleting_stuck_pods;
use crate::cluster::Context;
use crate::resource::{Edit, Error, Stored};

/// What an update falls back on.
pub(super) struct Rollback<'a> {
    context: Context<'a>,
    update: &'a Update,
    /// `None` if none are known to have been ready.
    inputs: Option<Value>,
}

impl<'a> Rollback<'a> {
    /// Call it before the write. `None` without the option.
    pub async fn prepare(
        context: Context<'a>,
        update: &'a Update,
    ) -> Result<Option<Self>, client::Error> {
        let Update { old, desired, .. } = update;
        let options = &desired.options;
        if !options.rollback_on_failure || options.skip_await || !has_rollouts(&old.object.gvk) {
            return Ok(None);
        }
        let inputs = match is_old_state_ready(context, update).await? {
            true => Some(old.state.inputs.clone()),
            false => old.state.last_ready.clone(),
        };
        Ok(Some(Self { context, update, inputs }))
    }

    /// Gives the error of the update. `failed` is its state, and `written` the object as its wait began.
    ///
    /// `apply` writes an update and waits for it.
    pub async fn run(
        self,
        reason: String,
        failed: Stored,
        written: &Json,
        apply: for<'b> fn(Context<'b>, &'b Update) -> BoxFuture<'b, Result<Stored, Error>>,
    ) -> Error {
        let (Context { run, call, .. }, Update { old, desired, ignored, .. }) =
            (self.context, self.update);
        let partial = |stored: Stored, more: &str| {
            let state = State::from_outputs(stored.outputs, &stored.inputs);
            let outputs = State { last_ready: self.inputs.clone(), ..state }.into_outputs();
            Error::Failed(format!("{reason}\n{more}")).keeping(Stored::new(stored.id, outputs))
        };
        let stays = |stored, why| {
            partial(stored, &format!("{} is not rolled back, since {why}.", old.object))
        };
        let Some(inputs) = self.inputs.clone() else {
            return stays(failed, "no earlier inputs of it are known to have been ready");
        };
        if let Some(why) = self.objection(written, &known_json(&failed.outputs)) {
            return stays(failed, why);
        }
        call.learn_secrets(&inputs);
        let copy = Stored {
            id: failed.id.clone(),
            outputs: failed.outputs.clone(),
            inputs: desired.inputs.clone(),
        };
        let edit = Edit { old: copy, inputs, ignored: ignored.clone() };
        let Ok(mut back) = Update::new(run, call, desired.method, edit) else {
            return stays(failed, "the state does not have its earlier inputs whole");
        };
        let Some(fields) = changed_fields(&back) else {
            return stays(failed, "its inputs are the ones that were ready");
        };
        // The state stays as it was, and so must the field manager that it names.
        if desired.options.field_manager.is_some() {
            back.desired.manager = old.manager().into();
        }
        back.is_rollback = true;
        back.desired.options.guard_data = desired.options.guard_data;
        back.desired.options.skip_await = false;
        back.desired.options.patch_force |= desired.options.patch_force;

        // The failure may have been the timeout.
        let call = &call.with_budget(call.budget.renewed(call.budget.timeout()));
        let context = Context { call, ..self.context };
        call.info(format!("Rolling {} back, since its update has failed.", old.object));
        let workloads = std::slice::from_ref(written);
        let (stored, cause) = match deleting_stuck_pods(context, workloads, apply(context, &back))
            .await
        {
            Ok(_) => {
                return Error::Failed(format!(
                    "{reason}\n{} was rolled back, since rollbackOnFailure is set, and is ready again. \
                     That put back {fields}. The next `pulumi up` tries the change again.",
                    old.object
                ));
            }
            Err(Error::Partial { stored, reason }) => (*stored, reason),
            Err(Error::Failed(cause) | Error::Invalid(cause)) => (failed, cause),
        };
        partial(stored, &format!("The rollback of {fields} failed too: {cause}"))
    }

    /// Why the workload must stay as it is.
    fn objection(&self, written: &Json, last_seen: &Json) -> Option<&'static str> {
        if self.context.budget().cancelled().now_or_never().is_some() {
            Some(
                "the update was cancelled. The next `pulumi up` waits again, and rolls back if that fails",
            )
        } else if last_seen.is_being_deleted() {
            Some("it is being deleted")
        } else {
            is_overwritten(written, &self.update.desired.manager, last_seen)
                .then_some("that would undo somebody else's change")
        }
    }
}

/// Whether the inputs in the state were ready when it was stored, or have become so since.
async fn is_old_state_ready(
    context: Context<'_>,
    Update { old, .. }: &Update,
) -> Result<bool, client::Error> {
    let stored = known_json(&old.state.live);
    if old.state.last_ready.is_none() && has_rolled_out(&stored) {
        return Ok(true);
    }
    let Some((resource, live)) = context.api().find(context.budget(), &old.object).await? else {
        return Ok(false);
    };
    let options = Options { skip_await: false, ..old.options(context.run) };
    Ok(live["spec"]["template"]["spec"] == stored["spec"]["template"]["spec"]
        && context
            .cluster
            .waiter
            .check_once(context.call, &resource, &live, &options)
            .await
            .is_ok())
}

/// Names the fields that an update changes, down to the first secret. Of their values, it shows only an image.
fn changed_fields(update: &Update) -> Option<String> {
    let sides = [&update.old.state.inputs, &update.desired.inputs];
    let is_secret =
        |path: &Path| sides.iter().any(|it| path.find(it).is_some_and(Value::is_secret));
    let describe = |path: Path| {
        let mut starts = (1..=path.0.len()).map(|length| Path(path.0[..length].into()));
        let image = path
            .find(sides[1])
            .and_then(Value::text)
            .filter(|_| path.key_from_end(0) == Some("image"));
        match (starts.find(is_secret), image) {
            (Some(secret), _) => secret.to_string(),
            (None, Some(image)) => format!("{path} ({image})"),
            (None, None) => path.to_string(),
        }
    };
    let changes = update.changes(Schema::default()).into_iter();
    let changes = changes.filter(|it| it.is_edit() && !is_option_path(&it.path));
    let mut fields: Vec<_> = changes.map(|it| describe(it.path)).collect();
    fields.dedup();
    (!fields.is_empty()).then(|| some_of(&fields, 5))
}
