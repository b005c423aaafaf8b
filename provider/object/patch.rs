//! What only a Patch does. It owns some fields of an object, and never the object.

use provider_core::config::ApplyMode;
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming;

use super::Check;
use super::delete::served;
use crate::cluster::{Context, give_up_fields};
use crate::features::restart::new_data;
use crate::model::{Error, Existing};
use crate::resource::Checked;

/// Checks the inputs as those of an object, but requires a name in place of choosing one.
pub async fn check(check: Check<'_>, inputs: Value) -> Checked {
    let require_name = |inputs: &mut Value, findings: &mut Findings| {
        if check.run.config.apply_mode == ApplyMode::ClientSide {
            findings.fail("", "a Patch resource needs server-side apply, but the provider's enableServerSideApply is false");
        }
        if !naming::is_named(inputs) {
            findings
                .fail("metadata.name", "a Patch resource needs the name of the object to patch");
        }
    };
    check.with_naming(inputs, require_name).await
}

/// Takes the Patch's fields off the object, which stays.
pub async fn delete(context: Context<'_>, old: &Existing) -> Result<(), Error> {
    let Some(object) = served(context, old).await? else { return Ok(()) };
    // The new half of a replacement, or the Patch under a new name, may have the same patchFieldManager.
    let has_fixed_manager = old.options(context.run).field_manager.is_some();
    if has_fixed_manager && context.run.state().has_patch_under(&object, old.manager()) {
        return Ok(());
    }
    let released = give_up_fields(context, &object, old.manager()).await;
    released.map_err(|cause| Error::cannot("take back the patch of", &old.object, cause))?;
    new_data::after_delete_of_patch(context, old).await;
    Ok(())
}
