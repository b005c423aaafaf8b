//! Writes that a webhook changes or holds up.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use testbed::Authority;

use super::*;

/// Has the API server ask `respond` about each write to an `apps` resource in the bed's namespace.
fn install_webhook(bed: &Bed, resource: &str, respond: impl Fn() -> Value + Send + 'static) {
    let (authority, listener) = (Authority::generate(), TcpListener::bind("127.0.0.1:0").unwrap());
    let tls = authority.server(&["127.0.0.1"]).server_config();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let answer = move |socket| {
        let connection = rustls::ServerConnection::new(tls.clone()).ok()?;
        let mut stream = BufReader::new(rustls::StreamOwned::new(connection, socket));
        stream.by_ref().lines().map_while(Result::ok).find(String::is_empty)?;
        let review: Value =
            serde_json::Deserializer::from_reader(&mut stream).into_iter().next()?.ok()?;
        let response = respond().with(json!({"uid": review["request"]["uid"]}));
        let body = review.with(json!({"request": null, "response": response})).to_string();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
        write!(stream.get_mut(), "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok()
    };
    std::thread::spawn(move || listener.incoming().flatten().filter_map(answer).count());
    let webhook = json!({
        "name": "waiting.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(&authority.pem)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bed.namespace}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}],
    });
    let configuration = objects::object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        &bed.namespace,
    );
    bed.apply(configuration.with(json!({"webhooks": [webhook]})));
}

fn dry_run(bed: &Bed, path: String) -> testbed::Response {
    bed.client().merge_patch(&format!("{path}?dryRun=All"), &json!({}))
}

#[test]
fn an_edit_that_admission_undoes_needs_no_rollout() {
    let (bed, app) = start();
    app.up(workload("Deployment", "pinned")).unwrap();
    let asked = Arc::new(AtomicBool::new(false));
    let pin = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "pinned"}]);
    install_webhook(&bed, "deployments", {
        let asked = asked.clone();
        move || {
            asked.store(true, Ordering::Relaxed);
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(pin.to_string())})
        }
    });
    testbed::until("the webhook to be in force", || {
        dry_run(&bed, bed.path("apps/v1", "Deployment", "app"));
        asked.load(Ordering::Relaxed)
    });
    assert_eq!(app.up(workload("Deployment", "testbed/never-ready")).unwrap(), Change::Update);
    assert_eq!(bed.list("apps/v1", "ReplicaSet").len(), 1);
}

#[test]
fn a_stateful_set_whose_controller_lags_is_not_judged_on_its_old_status() {
    let (bed, app) = start();
    app.up(workload("StatefulSet", "db:1")).unwrap();
    let caught_up = Arc::new(AtomicBool::new(false));
    install_webhook(&bed, "statefulsets/status", {
        let caught_up = caught_up.clone();
        move || json!({"allowed": caught_up.load(Ordering::Relaxed)})
    });
    let status = bed.path("apps/v1", "StatefulSet", "app") + "/status";
    testbed::until("the webhook to be in force", || dry_run(&bed, status.clone()).status == 400);
    let update = app.start_up(workload("StatefulSet", "db:2"));
    assert_held(&app, &update, "has not seen the latest change");
    caught_up.store(true, Ordering::Relaxed);
    update.wait().unwrap();
    assert_eq!(bed.wait_for("v1", "Pod", "app-0")["spec"]["containers"][0]["image"], "db:2");
}
