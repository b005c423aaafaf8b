//! Names the edits by hand that a write undoes.

use k8s::object::{Json, ObjectRef};
use provider_core::resource::hand_edits::{Overwrite, describe};

use crate::cluster::Context;
use crate::model::{Desired, Update};

/// Warns of each field that somebody has edited outside Pulumi, and that this `write` changes back.
///
/// `noun` names the write in the message: `update`, `upgrade` or `replacement`.
pub async fn warn_of_lost_edits(
    context: Context<'_>,
    object: &ObjectRef,
    noun: &str,
    write: Overwrite<'_>,
) {
    if !write.may_lose_edits() {
        return;
    }
    // Without the schema, a list is named in the place of its elements.
    let document = context.openapi(&object.gvk).await.unwrap_or_default();
    let lost = write.lost_edits(document.schema(&object.gvk));
    if !lost.is_empty() {
        let fields = context.call.show(&describe(&lost).into());
        context.call.warn(format!(
            "{object} was edited outside Pulumi. The {noun}{fields}\nTo keep an edit, put it in the program."
        ));
    }
}

/// For an update that has turned the `live` object into the `written` one, or that will.
pub async fn warn_for_update(context: Context<'_>, update: &Update, live: &Json, written: &Json) {
    let Update { old, desired, .. } = update;
    let write = Overwrite {
        seen: &old.state.live.to_json().unwrap_or_default(),
        live,
        written,
        inputs: &desired.inputs,
        own_manager: old.manager(),
        is_imported: old.state.imported.is_some(),
    };
    warn_of_lost_edits(context, &old.object, "update", write).await;
}

/// For the preview of a create. If that is half of a replacement, this names the edits that go with
/// the old object. It says nothing if the old object can't be read.
pub async fn warn_for_replacement(context: Context<'_>, desired: &Desired) {
    let stored = context.run.state().stored(context.call.urn());
    let Some(old) = stored.filter(|old| !old.is_imported) else { return };
    let Ok(resource) = context.resolve(&old.object.gvk).await else { return };
    let Ok(Some(live)) = context.api().get(context.budget(), resource.at(&old.object)).await else {
        return;
    };
    let Ok(written) = desired.known_body(&Default::default()) else { return };
    let write = Overwrite {
        seen: &live,
        live: &live,
        written: &written,
        inputs: &desired.inputs,
        own_manager: &desired.manager,
        is_imported: false,
    };
    warn_of_lost_edits(context, &old.object, "replacement", write).await;
}
