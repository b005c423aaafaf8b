//! Tells the other providers of a run which objects this one's resources have imported.
//!
//! An import writes nothing to the cluster, and the engine starts a process for each provider. So a
//! provider that deletes a renamed resource could not otherwise know that another has imported its object.

use k8s::object::{Json, Object};
use provider_core::stored_text::digest;

use crate::call::Call;
use crate::sys::temporary;

fn file_name(uid: &str) -> String {
    format!("imported-{}", digest(uid, 16))
}

/// The resource of this call has imported the object with this UID, and will write it under this field manager.
pub fn announce_import(call: &Call, uid: &str, manager: &str) {
    if let Err(error) = temporary::share(&file_name(uid), &format!("{manager}\n{}", call.urn())) {
        call.warn(format!("This import could not be noted in a temporary file ({error}). If a resource of \
            another provider had the object before, set `retainOnDelete` on that resource before you remove \
            it."));
    }
}

/// The field manager of a resource that has imported the `live` object under another provider.
pub(super) fn importer_elsewhere(call: &Call, live: &Json) -> Option<String> {
    temporary::shared_by_others(&file_name(live.uid()?)).iter().find_map(|announcement| {
        let (manager, urn) = announcement.split_once('\n')?;
        (urn != call.urn()).then(|| manager.into())
    })
}
