//! How a CRD in a chart's `crds/` folder is applied over the one on the cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s::managed_fields::{entries, manager, owns_field};
use k8s::object::Json;
use serde_json::json;

use super::ownership::is_helm;
use crate::pulumi::value::Value;
use crate::resource::field_change::changed_fields;

const CA_BUNDLE: &str = "/spec/conversion/webhook/clientConfig/caBundle";

/// The body of the server-side apply that brings the `live` object to its `manifest`.
pub fn body_to_apply(manifest: &Json, live: &Json) -> Json {
    let mut body = declared_part(manifest);
    body["metadata"]["name"] = manifest["metadata"]["name"].clone();
    // A chart often has a placeholder here, over which an injector writes the real certificate.
    if let Some(injected) = live.pointer(CA_BUNDLE)
        && let Some(declared) = body.pointer_mut(CA_BUNDLE)
        && !is_certificate(declared)
    {
        declared.clone_from(injected);
    }
    body
}

/// The merge patch that takes the place of the apply if the chart has dropped a conversion webhook.
///
/// An apply removes no field that a create or an injector has set, so the API server would go on
/// calling a webhook that has gone. One that an operator has set up stays, unless the chart says `None`.
pub fn patch_without_webhook(manifest: &Json, live: &Json) -> Option<Json> {
    let declared = &manifest["spec"]["conversion"]["strategy"];
    let was_declared = entries(live).iter().any(|entry| {
        let owns_webhook = owns_field(entry, &["spec", "conversion", "webhook"]);
        is_helm(manager(entry)) && owns_webhook
    });
    let is_dropped = declared == "None" || (declared.is_null() && was_declared);
    if !is_dropped || live["spec"]["conversion"]["strategy"] != "Webhook" {
        return None;
    }
    let mut patch = body_to_apply(manifest, live);
    patch["spec"]["conversion"] = json!({"strategy": "None", "webhook": null});
    Some(patch)
}

/// The paths of the fields that an apply has changed, apart from those that the server keeps for itself.
pub fn changed_paths(before: &Json, after: &Json) -> Vec<String> {
    let before = Value::from(declared_part(before));
    let after = Value::from(declared_part(after));
    changed_fields(&before, &after).iter().map(|field| field.path.to_string()).collect()
}

/// The object without its status, and with only the labels and annotations of its metadata.
fn declared_part(object: &Json) -> Json {
    let mut metadata = json!({});
    for key in ["labels", "annotations"] {
        if object["metadata"][key].is_object() {
            metadata[key] = object["metadata"][key].clone();
        }
    }
    let mut declared = object.clone();
    if let Some(fields) = declared.as_object_mut() {
        fields.remove("status");
        fields.insert("metadata".into(), metadata);
    }
    declared
}

fn is_certificate(bundle: &Json) -> bool {
    let decoded = BASE64_STANDARD.decode(bundle.as_str().unwrap_or_default()).unwrap_or_default();
    String::from_utf8_lossy(&decoded).contains("-----BEGIN")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_bundle(bundle: &str) -> Json {
        let client = json!({"caBundle": BASE64_STANDARD.encode(bundle)});
        json!({"metadata": {"name": "a"}, "spec": {"conversion": {"webhook": {"clientConfig": client}}}})
    }

    #[test]
    fn an_injected_certificate_stays_unless_the_chart_has_one() {
        let live = with_bundle("-----BEGIN CERTIFICATE----- injected");
        for placeholder in ["", "\n"] {
            assert_eq!(body_to_apply(&with_bundle(placeholder), &live), live);
        }
        let own = with_bundle("-----BEGIN CERTIFICATE----- own");
        assert_eq!(body_to_apply(&own, &live), own);
    }

    #[test]
    fn what_the_server_keeps_for_itself_is_neither_sent_nor_a_change() {
        let exported = json!({
            "metadata": {"name": "a", "resourceVersion": "7", "labels": {"b": "c"}},
            "spec": {"scope": "Cluster"},
            "status": {"storedVersions": []},
        });
        let mut body = body_to_apply(&exported, &Json::Null);
        let metadata = json!({"name": "a", "labels": {"b": "c"}});
        assert_eq!(body, json!({"metadata": metadata, "spec": {"scope": "Cluster"}}));
        assert!(changed_paths(&exported, &body).is_empty());
        body["spec"]["scope"] = "Namespaced".into();
        assert_eq!(changed_paths(&exported, &body), ["spec.scope"]);
    }
}
