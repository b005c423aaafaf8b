//! Asks before a replacement what its delete would lose, so that a preview fails too, and nothing
//! else is deleted first. The [`Deletion`] itself has the last word.

use futures_util::FutureExt;
use k8s::object::{Json, Object, ObjectRef};
use provider_core::component::known_json;
use provider_core::config::ApplyMode;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::{has_autonamed_annotation, is_named};
use provider_core::resource::ownership::{is_written_by_pulumi, unfinished_create};
use provider_core::rollout::consumer::is_config;
use provider_core::run::Replacement;
use provider_core::safety::added_keys::added_keys;
use provider_core::safety::{Cause, Fate, Guard, Loss, can_hold_data, declared_before};

use crate::cluster::{Context, Decision, Deletion, Owner};
use crate::features::volume_growth;
use crate::model::{Desired, Error, Method, Update};
use crate::resource::Entry;

const GO_AHEAD: &str = "set the option `guardData: false` on this resource, for example by the annotation \
    pulumi.com/guardData: \"false\"";

/// The object that a Diff is about to replace, if that may lose data. It costs one request.
pub(super) async fn read_if_guarded(
    context: Context<'_>,
    update: &Update,
) -> Result<Option<Json>, client::Error> {
    let Update { old, desired, .. } = update;
    let is_guarded = desired.method != Method::Patch && desired.options.guard_data != Guard::Off;
    if !is_guarded || !can_hold_data(&old.object.gvk) {
        return Ok(None);
    }
    match context.api().find(context.budget(), &old.object).await {
        Ok(Some((_, live))) => Ok(Some(live)),
        // A StatefulSet that is missing in the middle of a growth still has its claims, and its delete brings it back.
        Ok(None) if volume_growth::needs_update(context, update).boxed().await => {
            Ok(Some(known_json(&old.state.live)))
        }
        Ok(None) => Ok(None),
        // A preview may be made without its cluster, or without the right to read Secrets.
        Err(error) if context.api().is_unreachable(&error) || error.code() == Some(403) => {
            Ok(Some(known_json(&old.state.live)))
        }
        Err(error) => Err(error),
    }
}

/// Whether a Secret or a ConfigMap has keys that a new one would lack.
pub(super) fn has_added_keys(update: &Update, live: &Json) -> bool {
    is_config(&update.old.object.gvk)
        && !added_keys(live, &Vec::from_iter(&manifests(update))).is_empty()
}

/// The object as the program has declared it so far, and as it does now.
fn manifests(update: &Update) -> Vec<Json> {
    let Update { old, desired, .. } = update;
    let mut manifests = declared_before(&old.state, &old.engine_inputs);
    manifests.push(known_json(&desired.inputs));
    manifests
}

/// Fails if the replacement that our Diff plans for these `entries` would lose data of the `live` object.
pub(super) async fn check_planned_replacement(
    context: Context<'_>,
    update: &Update,
    entries: &[Entry],
    live: &Json,
) -> Result<(), Error> {
    let Update { old, desired, .. } = update;
    let manifests = manifests(update);
    let identity = old.identity();
    let decide = async {
        let resource = context.api().resolve_any_version(context.budget(), &old.object.gvk).await?;
        let Some(resource) = &resource else { return Ok(Decision::Delete(None)) };
        let deletion = Deletion {
            owner: Owner::Resource {
                identity: &identity,
                stored: &old.state.metadata(),
                unconfirmed: old.state.unconfirmed.as_ref(),
            },
            propagation: old.options(context.run).propagation,
            cause: Cause::Replacement,
            guard: desired.options.guard_data,
            declared: &Vec::from_iter(&manifests),
            is_replacement: true,
            namesake: manifests.last().filter(|_| update.keeps_its_name()),
            ..Deletion::new(context, resource, &old.object)
        };
        deletion.decide(live).await
    };
    let loss = match decide.await {
        Ok(Decision::Refuse(loss)) => loss,
        Ok(_) => return Ok(()),
        // A preview may be made without its cluster. No delete can.
        Err(error) if context.api().is_unreachable(&error) => return Ok(()),
        Err(error) => return Err(Error::cannot("plan the replacement of", &old.object, error)),
    };
    // An unknown input may turn out to be unchanged, so only a known change is refused.
    let is_known =
        |entry: &&Entry| !entry.path.find(&desired.inputs).is_some_and(Value::contains_unknown);
    let mut causes = entries.iter().filter(|entry| entry.replaces);
    match causes.clone().find(is_known) {
        Some(cause) => Err(refusal(update, cause, &loss)),
        None => {
            let path = causes.next().map(|entry| entry.path.to_string()).unwrap_or_default();
            context.call.warn(format!(
                "If {path}, which is not known yet, turns out to have changed, the update will refuse to \
                 replace {}, since that would {loss}.",
                old.object
            ));
            Ok(())
        }
    }
}

/// The error for a planned replacement that would lose data, with the way to keep it and the way to
/// go ahead.
fn refusal(update: &Update, cause: &Entry, loss: &Loss) -> Error {
    let Update { old, desired, .. } = update;
    let is_auto_named = !is_named(&desired.inputs) || has_autonamed_annotation(&desired.inputs);
    let keep = if loss.fate == Fate::LeftBehind && is_auto_named {
        format!(
            "To keep using that data, put the present name in the program, as `metadata.name: {}`.",
            old.object.name
        )
    } else {
        "To keep that data, undo the change.".into()
    };
    let message = format!(
        "the change to {} needs a new object, and that would {loss}.\n{keep} To go ahead without the data, {GO_AHEAD}.",
        cause.path
    );
    Error::cannot("replace", &old.object, message)
}

/// For a Create that may be half of a replacement which the engine has decided on. The program has
/// asked for that, so it only fails if `guardData` is true. A preview names what will go.
///
/// After `replaceOnChanges` the resource has had a Diff. After `--replace` it has not, but a preview
/// finds that its name is taken.
pub(super) async fn check_engines_replacement(
    context: Context<'_>,
    desired: &Desired,
    is_preview: bool,
    may_exist: bool,
) -> Result<(), Error> {
    let urn = context.call.urn();
    let guard = desired.options.guard_data;
    let has_something_to_say = guard == Guard::On || (guard == Guard::Unset && is_preview);
    if !has_something_to_say
        || desired.method == Method::Patch
        || !can_hold_data(&desired.object.gvk)
    {
        return Ok(());
    }
    // Our Diff has judged a replacement of its own, and an object that is gone has nothing to lose.
    let replacement = context.run.state().replacement(urn);
    if matches!(replacement, Some(Replacement::Planned | Replacement::ObjectIsGone)) {
        return Ok(());
    }
    let stored = context.run.state().stored(urn).map(|stored| stored.object);
    let name_may_be_taken = may_exist
        && !desired.object.name.is_empty()
        && desired.method != Method::Object(ApplyMode::Upsert);
    let old = match &stored {
        Some(old) => old,
        None if name_may_be_taken => &desired.object,
        None => return Ok(()),
    };
    // The engine asks about dependents only for a replacement. A bare Namespace has no field manager to go by.
    let is_replacement = stored.is_some() || context.run.state().has_dependents(urn);
    let belongs_to_a_resource = |live: &Json| {
        is_replacement || (unfinished_create(live).is_none() && is_written_by_pulumi(live))
    };
    match decide_on_requested_delete(context, desired, old, belongs_to_a_resource).await {
        Ok(Decision::Refuse(loss)) => Err(Error::cannot(
            "replace",
            old,
            format!(
                "guardData is true, and that would {loss}.\nTo go ahead without the data, {GO_AHEAD}."
            ),
        )),
        Ok(Decision::Delete(Some(loss))) => {
            context.call.warn(format!(
                "If the update replaces {old}, as the program asks, it will {loss}."
            ));
            Ok(())
        }
        Err(error) if guard == Guard::On && !context.api().is_unreachable(&error) => {
            Err(Error::cannot("check which data would be lost by replacing", old, error))
        }
        Ok(_) | Err(_) => Ok(()),
    }
}

/// What would become of a delete of the `old` object that the program asks for. An object that is
/// missing, or that belongs to no Pulumi resource, loses nothing.
async fn decide_on_requested_delete(
    context: Context<'_>,
    desired: &Desired,
    old: &ObjectRef,
    belongs_to_a_resource: impl Fn(&Json) -> bool,
) -> Result<Decision, client::Error> {
    let found = context.api().find(context.budget(), old).await?;
    let Some((resource, live)) = &found.filter(|(_, live)| belongs_to_a_resource(live)) else {
        return Ok(Decision::Delete(None));
    };
    let manifest = known_json(&desired.inputs);
    let keeps_its_name = live.name() == Some(&desired.object.name);
    let deletion = Deletion {
        propagation: desired.options.propagation,
        cause: Cause::Requested,
        guard: desired.options.guard_data,
        declared: &[&manifest],
        namesake: keeps_its_name.then_some(&manifest),
        is_replacement: true,
        ..Deletion::new(context, resource, old)
    };
    deletion.decide(live).await
}
