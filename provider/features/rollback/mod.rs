//! `rollbackOnFailure`: puts back the last inputs that were ready, after an update whose wait has failed.

mod stuck_pods;

use futures_util::future::BoxFuture;
use k8s::object::{Json, Object};
use k8s::openapi::Schema;
use k8s::views::Workload;
use k8s::workload::has_rollouts;
use provider_core::component::known_json;
use provider_core::options::{Options, is_option_path};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::State;
use provider_core::rollout::{has_rolled_out, is_overwritten};
use provider_core::suggest::some_of;

pub use self::stuck_pods::deleting_stuck_pods;
use crate::cluster::Context;
use crate::model::{Error, Existing, NewState, Update};

/// Writes an update and waits for it. The operation passes this in, since a feature does not import it.
pub type ApplyUpdate =
    for<'a> fn(Context<'a>, &'a Update) -> BoxFuture<'a, Result<NewState, Error>>;

/// What an update falls back on if its wait fails.
pub struct Rollback<'a> {
    context: Context<'a>,
    update: &'a Update,
    /// `None` if no inputs are known to have been ready.
    last_ready: Option<Value>,
}

impl<'a> Rollback<'a> {
    /// Finds the inputs to go back to. Call it before the write. `None` if the update is not to be
    /// rolled back.
    pub async fn prepare(
        context: Context<'a>,
        update: &'a Update,
    ) -> Result<Option<Self>, client::Error> {
        let Update { old, desired, .. } = update;
        let options = &desired.options;
        if !options.rollback_on_failure || options.skip_await || !has_rollouts(&old.object.gvk) {
            return Ok(None);
        }
        let last_ready = if is_old_state_ready(context, update).await? {
            Some(old.state.inputs.clone())
        } else {
            old.state.last_ready.clone()
        };
        Ok(Some(Self { context, update, last_ready }))
    }

    /// Rolls the workload back if it can, and gives the error that the update ends with.
    ///
    /// The update has failed for `reason`, with the state `failed`. `written` is the workload as
    /// its wait began.
    pub async fn run(
        self,
        reason: String,
        failed: NewState,
        written: &Json,
        apply: ApplyUpdate,
    ) -> Error {
        let object = &self.update.old.object;
        let (back, fields) = match self.plan(&failed, written) {
            Ok(planned) => planned,
            Err(why) => {
                let message = format!("{reason}\n{object} is not rolled back, since {why}.");
                return self.partial_failure(message, failed);
            }
        };

        // The failure may have been the timeout.
        let budget = self.context.budget();
        let call = &self.context.call.with_budget(budget.renewed(budget.timeout()));
        let context = Context { call, ..self.context };
        call.info(format!("Rolling {object} back, since its update has failed."));
        let workloads = std::slice::from_ref(written);
        let result = deleting_stuck_pods(context, workloads, apply(context, &back)).await;
        let (stored, cause) = match result {
            Ok(_) => {
                return Error::Failed(format!(
                    "{reason}\n{object} was rolled back, since rollbackOnFailure is set, and is ready again. \
                     That put back {fields}. The next `pulumi up` tries the change again."
                ));
            }
            Err(Error::Partial { stored, reason }) => (*stored, reason),
            Err(Error::Failed(cause) | Error::Invalid(cause)) => (failed, cause),
        };
        self.partial_failure(
            format!("{reason}\nThe rollback of {fields} failed too: {cause}"),
            stored,
        )
    }

    /// The update that goes back to the last ready inputs, and the fields that it changes. An error
    /// says why the workload is not rolled back.
    fn plan(&self, failed: &NewState, written: &Json) -> Result<(Update, String), &'static str> {
        let Context { run, call, .. } = self.context;
        let Update { old, desired, ignored, .. } = self.update;
        let inputs = self
            .last_ready
            .clone()
            .ok_or("no earlier version of it is known to have been ready")?;
        if let Some(why) = self.objection(written, &known_json(&failed.state.live)) {
            return Err(why);
        }
        call.learn_secrets(&inputs);
        let failed = Existing {
            id: failed.id.clone(),
            object: old.object.clone(),
            state: failed.state.clone(),
            engine_inputs: desired.inputs.clone(),
        };
        let mut back = Update::new(run, call, desired.method, failed, inputs, ignored.clone())
            .map_err(|_| "the state lacks part of its earlier version")?;
        let fields = changed_fields(&back)
            .ok_or("the program has not changed it since it was last ready")?;
        // The state stays as it was, and so must the field manager that it names.
        if desired.options.field_manager.is_some() {
            back.desired.manager = old.manager().into();
        }
        back.is_rollback = true;
        back.desired.options.guard_data = desired.options.guard_data;
        back.desired.options.skip_await = false;
        back.desired.options.patch_force |= desired.options.patch_force;
        Ok((back, fields))
    }

    /// Why the workload must stay as it is.
    fn objection(&self, written: &Json, last_seen: &Json) -> Option<&'static str> {
        let is_cancelled = self.context.budget().is_cancelled();
        if is_cancelled {
            Some(
                "the update was cancelled. The next `pulumi up` waits again, and rolls back if that fails",
            )
        } else if last_seen.is_being_deleted() {
            Some("it is being deleted")
        } else if is_overwritten(written, &self.update.desired.manager, last_seen) {
            Some("that would undo somebody else's change")
        } else {
            None
        }
    }

    /// An error whose state keeps the last ready inputs, so that the next update can still go back
    /// to them.
    fn partial_failure(&self, message: String, mut stored: NewState) -> Error {
        stored.state.last_ready = self.last_ready.clone();
        Error::Failed(message).keeping(stored)
    }
}

/// The inputs that a refresh must keep for a rollback. A killed update may have written a workload
/// that does not come up, and the refresh then takes its fields for the inputs.
///
/// It does not look at `rollbackOnFailure`, which the killed update may have been the first to set.
pub fn last_ready_after_refresh(old: &State, live: &Json, is_ready: bool) -> Option<Value> {
    if !old.gvk().is_some_and(|gvk| has_rollouts(&gvk)) || (is_ready && has_rolled_out(live)) {
        return None;
    }
    let stored = known_json(&old.live);
    let was_ready_and_has_changed =
        has_rolled_out(&stored) && stored.generation() != live.generation();
    let ready_inputs = was_ready_and_has_changed.then(|| old.inputs.clone());
    old.last_ready.clone().or(ready_inputs)
}

/// Whether the inputs in the state were ready when it was stored, or have become so since.
async fn is_old_state_ready(context: Context<'_>, update: &Update) -> Result<bool, client::Error> {
    let old = &update.old;
    let stored = known_json(&old.state.live);
    if old.state.last_ready.is_none() && has_rolled_out(&stored) {
        return Ok(true);
    }
    let Some((resource, live)) = context.api().find(context.budget(), &old.object).await? else {
        return Ok(false);
    };
    if Workload(&live).pod_spec() != Workload(&stored).pod_spec() {
        return Ok(false);
    }
    let options = Options { skip_await: false, ..old.options(context.run) };
    let readiness =
        context.cluster.waiter.check_once(context.call, &resource, &live, &options).await;
    Ok(readiness.is_ok())
}

/// Lists, for a message, the fields that an update changes. `None` if it changes none but options.
fn changed_fields(update: &Update) -> Option<String> {
    let changes = update.changes(Schema::default());
    let edits = changes.iter().filter(|change| change.is_edit() && !is_option_path(&change.path));
    let mut fields: Vec<_> = edits.map(|change| describe_field(update, &change.path)).collect();
    fields.dedup();
    (!fields.is_empty()).then(|| some_of(&fields, 5))
}

/// A field's path, cut off at the first secret on it. The only value that it shows is an image.
fn describe_field(update: &Update, path: &Path) -> String {
    let old_inputs = &update.old.state.inputs;
    let new_inputs = &update.desired.inputs;
    for length in 1..=path.0.len() {
        let prefix = Path(path.0[..length].into());
        let is_secret_in = |inputs: &Value| prefix.find(inputs).is_some_and(Value::is_secret);
        if is_secret_in(old_inputs) || is_secret_in(new_inputs) {
            return prefix.to_string();
        }
    }
    match path.find(new_inputs).and_then(Value::text) {
        Some(image) if path.key_from_end(0) == Some("image") => format!("{path} ({image})"),
        _ => path.to_string(),
    }
}
