//! What only a Patch does. It owns some fields of an object, and never the object.

use k8s::object::ObjectRef;
use provider_core::config::ApplyMode;
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming;
use provider_core::resource::patch::sets_no_field;
use provider_core::resource::state::gvk_of;

use super::Check;
use super::delete::served;
use crate::cluster::{Context, give_up_fields};
use crate::features::restart::new_data;
use crate::model::{Error, Existing, options_of};
use crate::resource::Checked;

/// Checks the inputs as those of an object, but requires a name in place of choosing one.
pub async fn check(check: Check<'_>, inputs: Value) -> Checked {
    let require_name = |inputs: &mut Value, findings: &mut Findings| {
        if check.run.config.apply_mode == ApplyMode::ClientSide && !only_waits(check, inputs) {
            findings.fail("", "a Patch resource needs server-side apply, but the provider's enableServerSideApply is false");
        }
        if !naming::is_named(inputs) {
            findings
                .fail("metadata.name", "a Patch resource needs the name of the object to patch");
        }
    };
    check.with_naming(inputs, require_name).await
}

/// Whether the Patch only waits, or may turn out to once its options are known.
fn only_waits(check: Check<'_>, inputs: &Value) -> bool {
    let Some(gvk) = gvk_of(inputs) else { return false };
    let options = options_of(check.run, inputs, &Check::object_of(&gvk, inputs));
    sets_no_field(inputs) && (!options.wait_for.is_empty() || inputs.contains_unknown())
}

/// Takes the Patch's fields off the object, which stays.
pub async fn delete(context: Context<'_>, old: &Existing) -> Result<(), Error> {
    if !may_own_fields(context, old) {
        return Ok(());
    }
    let Some(object) = served(context, old).await? else { return Ok(()) };
    // The new half of a replacement, or the Patch under a new name, may have the same patchFieldManager.
    let has_fixed_manager = old.options(context.run).field_manager.is_some();
    if has_fixed_manager && context.run.state().has_patch_under(&object, old.manager()) {
        return Ok(());
    }
    give_up(context, old, &object).await
}

/// Takes off the object the fields of a Patch that stays in the program, but no longer sets any.
pub(super) async fn give_up_fields_of(context: Context<'_>, old: &Existing) -> Result<(), Error> {
    if !may_own_fields(context, old) {
        return Ok(());
    }
    let Some(object) = served(context, old).await? else { return Ok(()) };
    give_up(context, old, &object).await
}

/// A Patch that has only waited must not touch its field manager's fields, since others may share that name.
fn may_own_fields(context: Context<'_>, old: &Existing) -> bool {
    let has_only_waited =
        sets_no_field(&old.state.inputs) && !old.options(context.run).wait_for.is_empty();
    !has_only_waited || old.state.has_unconfirmed_update
}

async fn give_up(context: Context<'_>, old: &Existing, object: &ObjectRef) -> Result<(), Error> {
    let released = give_up_fields(context, object, old.manager()).await;
    released
        .map_err(|cause| Error::cannot("remove this Patch's fields from", &old.object, cause))?;
    new_data::after_delete_of_patch(context, old).await;
    Ok(())
}
