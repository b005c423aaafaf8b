//! The preview is what `up` does, and the result is what `kubectl apply` would leave.

mod components;
mod differential;
mod drift;
mod imports;
mod killed;
mod removals;
mod replacing;
mod servers;
mod values;

use serde_json::{Value, json};
use testbed::{Authority, Bed, Stack, WebReply, WebServer};

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch, Provider, Resource, kubectl};

/// One resource. Each operation has a plugin of its own, as under the engine.
struct Deployed<'a> {
    bed: &'a Bed,
    resource: Resource,
    config: Value,
}

impl<'a> Deployed<'a> {
    fn new(bed: &'a Bed) -> Self {
        Self::with(bed, json!({}))
    }

    fn in_each_mode(bed: &'a Bed) -> impl Iterator<Item = Self> {
        [true, false].into_iter().map(|it| Self::with(bed, json!({"enableServerSideApply": it})))
    }

    fn with(bed: &'a Bed, config: Value) -> Self {
        let config = config.with(json!({"awaitRules": [{"match": {}, "skipAwait": true}]}));
        Self { bed, resource: Provider::start(bed).resource("app"), config }
    }

    fn run(&self) -> Resource {
        self.resource.on(&Launch::new(self.bed).config(self.config.clone()).start())
    }

    /// Previews and updates. Both must name the same change, and a second update none.
    #[track_caller]
    fn up(&self, inputs: &Value) -> Change {
        let (previewed, _) = self.run().preview(inputs.clone()).unwrap();
        let run = self.run();
        assert_eq!(run.up(inputs.clone()).unwrap(), previewed);
        assert_eq!(run.up(inputs.clone()).unwrap(), Change::Same);
        previewed
    }

    /// Both the preview and the update must fail so.
    #[track_caller]
    fn fails(&self, inputs: &Value, needles: &[&str]) {
        self.run().preview(inputs.clone()).failed(needles);
        self.run().up(inputs.clone()).failed(needles);
    }

    #[track_caller]
    fn drift(&self) -> Change {
        self.run().refresh().unwrap().unwrap().change
    }

    fn destroy(&self) {
        self.run().destroy().unwrap();
    }
}

#[track_caller]
fn live(bed: &Bed, object: &Value) -> Value {
    let [api_version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
        .map(|at| object.pointer(at).unwrap().as_str().unwrap());
    bed.get(api_version, kind, name).expect("the object exists")
}

/// A Deployment named `app`, with these fields in its one container.
fn deployment(container: Value) -> Value {
    let containers = [json!({"name": "main", "image": "nginx"})
        .as_object()
        .into_iter()
        .flatten()
        .chain(container.as_object().unwrap())
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect::<Value>()];
    let mut deployment = objects::deployment("app", "nginx");
    deployment["spec"]["template"]["spec"]["containers"] = json!(containers);
    deployment
}

fn container(object: &Value) -> &Value {
    &object["spec"]["template"]["spec"]["containers"][0]
}

fn job(image: &str) -> Value {
    let template =
        objects::template("app", image).with(json!({"spec": {"restartPolicy": "Never"}}));
    objects::object("batch/v1", "Job", "app").with(json!({"spec": {"template": template}}))
}

/// Defines a kind with these fields in its spec, and gives an object of it named `app`.
fn widget(bed: &Bed, properties: Value) -> Value {
    let group = format!("{}.example.com", bed.namespace);
    let spec = json!({"type": "object", "properties": properties});
    bed.apply(objects::crd_with_schema(
        &group,
        "Widget",
        json!({"type": "object", "properties": {"spec": spec}}),
    ));
    bed.list(&format!("{group}/v1"), "Widget");
    objects::object(&format!("{group}/v1"), "Widget", "app")
}

/// Has the server ask `respond` about each such request in the bed's namespace, once `probe` shows that it does.
fn webhook(
    bed: &Bed,
    rule: Value,
    probe: impl Fn(),
    respond: impl Fn(&Value) -> Value + Send + Sync + 'static,
) -> WebServer {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let authority = Authority::generate();
    let server = WebServer::start(Some(&authority.server(&["127.0.0.1"])), move |request| {
        let review: Value = serde_json::from_slice(&request.body).unwrap();
        let mut response =
            respond(&review["request"]["object"]).with(json!({"uid": review["request"]["uid"]}));
        if !response["patch"].is_null() {
            response["patch"] = BASE64_STANDARD.encode(response["patch"].to_string()).into();
            response["patchType"] = "JSONPatch".into();
        }
        let review = review.with(json!({"request": null, "response": response}));
        WebReply::new(200, review.to_string()).header("content-type", "application/json")
    });
    let webhook = json!({
        "name": "plans.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {"url": server.url, "caBundle": BASE64_STANDARD.encode(&authority.pem)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bed.namespace}},
        "rules": [rule.with(json!({"apiGroups": ["*"], "apiVersions": ["*"]}))],
    });
    let configuration = objects::object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        &bed.namespace,
    );
    bed.apply(configuration.with(json!({"webhooks": [webhook]})));
    testbed::until("the webhook to be in force", || {
        probe();
        !server.requests().is_empty()
    });
    server
}
