//! Keeps the size of a PersistentVolumeClaim that somebody has expanded, since no update can shrink it again.

use k8s::kinds::is_claim;
use k8s::object::{Json, Object, text};
use k8s::quantity::Quantity;

use crate::pulumi::value::Value;

const REQUEST: &str = "/spec/resources/requests/storage";

/// If `live` is a PersistentVolumeClaim that is larger than `body` asks for, and the program has not changed
/// the size since `last_inputs`, puts the live size into `body` and returns it.
pub fn keep_expanded_size(body: &mut Json, live: &Json, last_inputs: &Value) -> Option<String> {
    if !is_claim(&live.gvk()?) {
        return None;
    }
    let request = body.pointer_mut(REQUEST)?;
    let live_size = text(live.pointer(REQUEST)?)?;
    let last_size = last_inputs.at(&["spec", "resources", "requests", "storage"]).text()?;

    let declared = Quantity::parse(text(request)?)?;
    let is_edited = declared != Quantity::parse(last_size)?;
    let is_expanded = Quantity::parse(live_size)?.approximately() > declared.approximately();
    if is_edited || !is_expanded {
        return None;
    }
    *request = live_size.into();
    Some(live_size.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_an_expansion_by_somebody_else_is_kept() {
        let claim = |size: &str| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"resources": {"requests": {"storage": size}}}});
        for (last, declared, live, sent) in [
            ("1Gi", "1Gi", "5Gi", "5Gi"),
            ("1Gi", "9Gi", "5Gi", "9Gi"),
            ("5Gi", "1Gi", "5Gi", "1Gi"),
            ("1Gi", "1Gi", "1024Mi", "1Gi"),
        ] {
            let mut body = claim(declared);
            keep_expanded_size(&mut body, &claim(live), &claim(last).into());
            assert_eq!(body, claim(sent));
        }
    }
}
