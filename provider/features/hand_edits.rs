//! Names the edits by hand that a write undoes.

use k8s::object::ObjectRef;
use provider_core::resource::hand_edits::{Overwrite, describe};

use crate::cluster::Context;

/// `noun` is `update`, `upgrade` or `replacement`.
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
