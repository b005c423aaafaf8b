//! One file of 149 objects in the worst order, under the real engine.

use std::fs;
use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use testbed::{Authority, Bed, Next, Running, Stack, WebReply, WebServer, repository, until};

use super::*;
use crate::harness::objects::{With, crd, deployment, object};

const EXAMPLE: &str = "examples/operator/python";
const CONFIGURATION: (&str, &str) =
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");

const LEGACY_TYPESCRIPT: &str = r#"new k8s.yaml.ConfigFile("workshop", {file: "operator.yaml"});"#;

/// The example's file under names of one test's own, with a server that is ready when the test says so.
struct Workshop {
    bed: Bed,
    name: String,
    stack: Stack,
}

impl Workshop {
    fn new(stack: impl FnOnce(&Bed) -> Stack) -> Workshop {
        let bed = Bed::new();
        let (name, stack) = (format!("{}-workshop", bed.namespace), stack(&bed));
        let file = fs::read_to_string(repository().join(EXAMPLE).join("operator.yaml")).unwrap();
        stack.write(
            "operator.yaml",
            file.replace("workshop", &name).replace("python:3.13", "testbed/ready-when:go"),
        );
        stack.env("PULUMI_SKIP_CHECKPOINTS", "true");
        Workshop { bed, name, stack }
    }

    fn is_there(&self, api_version: &str, kind: &str, name: &str) -> Option<Value> {
        self.bed.get(api_version, kind, &format!("{}/{name}", self.name))
    }

    /// Does what the server's pod would: it registers its certificate, and answers at the Service's address.
    fn start_server(&self, up: &mut Running) -> WebServer {
        until("the webhook's server to be written", || {
            assert!(up.is_running(), "{}", up.so_far().output());
            self.is_there("apps/v1", "Deployment", "webhook").is_some()
        });
        let service = self.bed.wait_for("v1", "Service", &format!("{}/webhook", self.name));
        let mut configuration = self.bed.wait_for(CONFIGURATION.0, CONFIGURATION.1, &self.name);
        let authority = Authority::generate();
        configuration["webhooks"][0]["clientConfig"]["caBundle"] =
            BASE64_STANDARD.encode(&authority.pem).into();
        self.bed.patch(
            CONFIGURATION.0,
            CONFIGURATION.1,
            &self.name,
            json!({"webhooks": configuration["webhooks"]}),
        );

        let address =
            SocketAddr::new(service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap(), 8443);
        let certificate = authority.server(&[&format!("webhook.{}.svc", self.name)]);
        let server = WebServer::at(address, Some(&certificate), |request| {
            let review: Value = serde_json::from_slice(&request.body).unwrap();
            let response = json!({"response": {"uid": review["request"]["uid"], "allowed": true}, "request": null});
            WebReply::new(200, review.with(response).to_string())
                .header("content-type", "application/json")
        });
        let signal = json!({"metadata": {"namespace": self.name}});
        self.bed.apply(object("v1", "ConfigMap", "signal-go").with(signal));
        server
    }

    /// One `up`, which must show `waiting` before the server starts. Returns the running server.
    fn converge(&self, flags: &[&str], waiting: &str) -> WebServer {
        let mut up = self.stack.start(&[&["up"], flags].concat());
        up.wait_for_message(waiting);
        let server = self.start_server(&mut up);
        up.wait().ok();
        assert_eq!(self.stack.resources().len(), 149 + 1, "the objects and their component");
        assert!(
            self.is_there(&format!("{}.example.com/v1", self.name), "Widget", "widget-30")
                .is_some()
        );
        assert!(!server.requests().is_empty(), "the webhook was never called");
        server
    }

    fn destroy(&self, flags: &[&str]) {
        self.stack.run(&[&["destroy"], flags].concat()).ok();
        assert!(
            self.stack.resources().is_empty()
                && self.bed.get("v1", "Namespace", &self.name).is_none()
        );
    }
}

#[test]
fn the_python_example_converges_and_comes_down_though_its_webhook_is_dead() {
    let workshop = Workshop::new(|bed| Stack::project(bed, EXAMPLE));
    drop(workshop.converge(&[], &format!("sizes.{}.example.com", workshop.name)));
    assert_eq!(workshop.stack.outputs()["objects"], 149);
    workshop.destroy(&[]);
}

#[test]
fn the_python_example_converges_with_two_workers() {
    let workshop = Workshop::new(|bed| Stack::project(bed, EXAMPLE));
    // The SDK's threads race to the engine. With more than two, later objects could overtake their
    // Namespace and take both workers, whatever order the plugin has given.
    let two_threads = "import asyncio, concurrent.futures\n\
        asyncio.get_event_loop().set_default_executor(concurrent.futures.ThreadPoolExecutor(2))\n";
    workshop.stack.edit("workshop = ", &format!("{two_threads}workshop = "));
    let _server = workshop.converge(&["--parallel", "2"], "0 of 1");
    workshop.destroy(&["--parallel", "2"]);
}

#[test]
fn yaml_v2_converges_with_one_worker_from_python() {
    let workshop = Workshop::new(|bed| {
        Stack::python(bed, r#"k8s.yaml.v2.ConfigFile("workshop", file="operator.yaml")"#)
    });
    let server = workshop.converge(&["--parallel", "1"], "0 of 1");
    assert_eq!(server.requests().len(), 31, "each custom resource is admitted once");
}

#[test]
fn yaml_v2_converges_with_one_worker_from_typescript() {
    let program = r#"new k8s.yaml.v2.ConfigFile("workshop", {file: "operator.yaml"});"#;
    let workshop = Workshop::new(|bed| Stack::typescript(bed, program));
    let _server = workshop.converge(&["--parallel", "1"], "0 of 1");
    workshop.destroy(&[]);
}

#[test]
fn typescripts_own_config_file_says_how_many_workers_it_needs_and_converges_with_them() {
    let workshop = Workshop::new(|bed| Stack::typescript(bed, LEGACY_TYPESCRIPT));
    let rules = json!([{"match": {"kind": "Widget"}, "timeoutSeconds": 8}, {"match": {"kind": "ClusterIssuer"}, "timeoutSeconds": 8}]);
    let starved = workshop.stack.config("kubernetes:awaitRules", &rules.to_string()).run(&[
        "up",
        "--parallel",
        "2",
    ]);
    let output = starved.failed(&["--parallel ", "yaml/v2"]).output();
    let workers = output
        .split("--parallel ")
        .last()
        .unwrap()
        .split(|c: char| !c.is_ascii_digit())
        .next()
        .unwrap();

    let workshop = Workshop::new(|bed| Stack::typescript(bed, LEGACY_TYPESCRIPT));
    workshop.converge(&["--parallel", workers], "0 of 1");
}

#[test]
fn destroy_removes_a_custom_resource_while_its_operator_can_still_finalize_it() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let api_version = format!("{group}/v1");
    let objects = [
        object(&api_version, "Widget", "a").with(json!({"metadata": {"finalizers": ["example.com/cleanup"]}})),
        crd(&group, "Widget"),
        deployment("operator", "operator").with(json!({"spec": {"template": {"spec": {"serviceAccountName": "operator"}}}})),
        object("v1", "ServiceAccount", "operator"),
        object(RBAC, "Role", "operator").with(json!({"rules": [{"apiGroups": [group], "resources": ["widgets"], "verbs": ["update"]}]})),
        object(RBAC, "RoleBinding", "operator").with(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
            "subjects": [{"kind": "ServiceAccount", "name": "operator"}],
        })),
    ];
    let stack = Stack::python(&bed, r#"k8s.yaml.v2.ConfigGroup("app", files=["app.yaml"])"#);
    stack.write("app.yaml", manifest(&objects)).up().ok();

    let mut destroy = stack.start(&["destroy"]);
    destroy.wait_for_message("example.com/cleanup");
    for part in &objects[1..] {
        let text = |pointer| part.pointer(pointer).and_then(Value::as_str).unwrap();
        let live = bed.get(text("/apiVersion"), text("/kind"), text("/metadata/name"));
        assert!(
            live.is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null()),
            "{part} went first"
        );
    }
    let _operator = bed.operate(&api_version, "Widget", |client, path, _, _| {
        let reply = client.merge_patch(path, &json!({"metadata": {"finalizers": null}}));
        assert!(matches!(reply.status, 200 | 404), "the finalizer was not removed: {reply:?}");
        Next::OnChange
    });
    destroy.wait().ok();
}
