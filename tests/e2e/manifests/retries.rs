//! Writes that need something which is not there yet.

use serde_json::json;
use testbed::Bed;

use super::*;
use crate::harness::Failed;
use crate::harness::objects::{self, With};

#[test]
fn a_custom_resource_waits_for_its_crd_for_as_long_as_its_timeout_says() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let widget = objects::object(&format!("{group}/v1"), "Widget", "a");
    let resource = Provider::start(&bed).resource("widget");
    resource.with_timeout(5.0).up(widget.clone()).failed(&[
        "timeout of 5s",
        "does not serve",
        "Install its CRD",
    ]);
    let creating = resource.start_up(widget.annotated("pulumi.com/timeoutSeconds", "300"));
    resource.wait_for_message("does not serve the kind");
    bed.apply(objects::crd(&group, "Widget"));
    creating.wait().unwrap();
}

#[test]
fn a_missing_namespace_is_named_and_waited_for() {
    let bed = Bed::new();
    let namespace = format!("{}-later", bed.namespace);
    let resource = Provider::start(&bed).resource("settings");
    let creating = resource.start_up(
        objects::config_map("a", json!({})).with(json!({"metadata": {"namespace": namespace}})),
    );
    resource.wait_for_message(&format!("the Namespace {namespace} does not exist"));
    bed.apply(objects::object("v1", "Namespace", &namespace));
    creating.wait().unwrap();
}

#[test]
fn a_misspelt_built_in_kind_fails_at_once() {
    let resource = Provider::start(&Bed::new()).resource("web");
    resource
        .up(objects::object("apps/v1", "Deploymnet", "web"))
        .failed(&["Did you mean \"Deployment\"?"]);
    assert_eq!(resource.statuses(), [""; 0]);
}

#[test]
fn an_api_service_that_is_down_is_named_with_its_fault() {
    let bed = Bed::private();
    let service = json!({"name": "metrics", "namespace": bed.namespace});
    let spec = json!({"group": "metrics.example.com", "version": "v1", "service": service, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1});
    let api = ("apiregistration.k8s.io/v1", "APIService", "v1.metrics.example.com");
    bed.apply(objects::object(api.0, api.1, api.2).with(json!({"spec": spec})));
    testbed::until("its status", || {
        bed.get(api.0, api.1, api.2).unwrap()["status"]["conditions"].is_array()
    });
    let resource = Provider::start(&bed).resource("meter").with_timeout(10.0);
    resource
        .up(objects::object("metrics.example.com/v1", "Meter", "a"))
        .failed(&["APIService v1.metrics.example.com", "ServiceNotFound"]);
}

#[test]
fn a_denial_is_final_even_if_it_says_connection_refused() {
    let bed = Bed::new();
    let authority = testbed::Authority::generate();
    let server = testbed::WebServer::start(Some(&authority.server(&["127.0.0.1"])), |request| {
        let review: Value = serde_json::from_slice(&request.body).unwrap();
        let status = json!({"code": 500, "message": "failed calling webhook: connection refused"});
        let response = json!({"response": {"uid": review["request"]["uid"], "allowed": false, "status": status}, "request": null});
        testbed::WebReply::new(200, review.with(response).to_string())
            .header("content-type", "application/json")
    });
    let webhook = json!({
        "name": "deny.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": server.url, "caBundle": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &authority.pem)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bed.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}],
    });
    let configuration = objects::object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        &bed.namespace,
    );
    bed.apply(configuration.with(json!({"webhooks": [webhook]})));
    let resource = Provider::start(&bed).resource("denied");
    let secret = objects::object("v1", "Secret", "a");
    testbed::until("the webhook to be in force", || resource.preview(secret.clone()).is_err());
    let calls = server.requests().len();
    resource.up(secret).failed(&["denied the request"]);
    assert_eq!(server.requests().len(), calls + 1);
}
