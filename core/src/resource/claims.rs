//! The size of a claim that somebody has expanded, which no update can take back.

use k8s::kinds::is_claim;
use k8s::object::{Json, Object, text};
use k8s::quantity::Quantity;

use crate::pulumi::value::Value;

const REQUEST: &str = "/spec/resources/requests/storage";

/// Puts the live size into `body`, and gives it, if the program has not changed its own since `last_inputs`.
pub fn keep_expanded_size(body: &mut Json, live: &Json, last_inputs: &Value) -> Option<String> {
    live.gvk().filter(is_claim)?;
    let (declared, size) = (body.pointer_mut(REQUEST)?, text(live.pointer(REQUEST)?)?);
    let last = last_inputs.at(&["spec", "resources", "requests", "storage"]).text()?;
    let [wanted, last, present] = [text(declared)?, last, size].map(Quantity::parse);
    if wanted != last || wanted?.approximately() >= present?.approximately() {
        return None;
    }
    *declared = size.into();
    Some(size.into())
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
