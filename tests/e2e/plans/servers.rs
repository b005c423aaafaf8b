//! Older SDKs, and servers that are not the usual one.

use std::sync::Arc;

use testbed::{ControlPlane, Plugin, Version};

use super::*;

#[test]
fn an_sdk_before_4_29_adopts_an_object_that_exists() {
    let bed = Bed::new();
    let object = objects::config_map("app", json!({"a": "b"}));
    bed.apply(object.clone());
    Deployed::with(&bed, json!({"version": "4.29.0"}))
        .run()
        .up(object.clone())
        .failed(&["already exists"]);
    assert_eq!(Deployed::with(&bed, json!({"version": "4.19.0"})).up(&object), Change::Create);
}

#[test]
fn an_aggregated_api_gets_a_post() {
    let bed = Bed::on(Arc::new(ControlPlane::api_server_alone(Version::Current, &[])));
    let service = bed.apply(objects::service("meters").with(
        json!({"spec": {"type": "ExternalName", "externalName": "localhost", "selector": null}}),
    ));
    let certificate = Authority::generate().server(&["localhost"]);
    let server = WebServer::start(Some(&certificate), |request| {
        let resources = json!([{"name": "meters", "singularName": "meter", "kind": "Meter", "namespaced": true, "verbs": ["create"]}]);
        let reply = match (&*request.method, request.target.split('?').next().unwrap()) {
            ("GET", "/apis/metrics.example.com/v1") => WebReply::new(
                200,
                json!({"groupVersion": "metrics.example.com/v1", "resources": resources})
                    .to_string(),
            ),
            ("POST", _) => WebReply::new(201, request.body.clone()),
            _ => WebReply::new(404, "{}"),
        };
        reply.header("content-type", "application/json")
    });
    let service = json!({"name": service["metadata"]["name"], "namespace": bed.namespace, "port": server.address.port()});
    let spec = json!({"group": "metrics.example.com", "version": "v1", "service": service, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1});
    bed.apply(
        objects::object("apiregistration.k8s.io/v1", "APIService", "v1.metrics.example.com")
            .with(json!({"spec": spec})),
    );

    Provider::start(&bed)
        .resource("meter")
        .up(objects::object("metrics.example.com/v1", "Meter", "a"))
        .unwrap();
    let writes: Vec<_> = server.requests().into_iter().filter(|it| it.method != "GET").collect();
    assert!(
        matches!(&writes[..], [post] if post.method == "POST" && !String::from_utf8_lossy(&post.body).contains("resourceVersion"))
    );
}

#[test]
fn a_redirect_to_the_api_server_is_followed() {
    let bed = Bed::new();
    let target = bed.cluster.server.clone();
    let front =
        WebServer::start(Some(&bed.cluster.authority.server(&["localhost"])), move |request| {
            WebReply::new(307, "").header("location", format!("{target}{}", request.target))
        });
    let url = format!("https://localhost:{}", front.address.port());
    let kubeconfig = bed.admin.kubeconfig.to_string().replace(&bed.cluster.server, &url);
    let object = objects::config_map("app", json!({"a": "b"}));
    Deployed::with(&bed, json!({"kubeconfig": kubeconfig})).up(&object);
    assert_eq!(live(&bed, &object)["data"], object["data"]);
}

#[test]
fn skip_update_unreachable_passes_over_a_kubeconfig_that_is_gone() {
    let bed = Bed::new();
    let program = r#"
        const provider = new k8s.Provider("explicit", {kubeconfig: process.env.FILE, skipUpdateUnreachable: true});
        new k8s.core.v1.ConfigMap("settings", {data: {a: "one"}}, {provider});"#;
    let stack = Stack::typescript(&bed, program);
    stack.env("FILE", &bed.admin.kubeconfig_path).up().ok();
    assert_eq!(
        stack.env("FILE", "/gone").edit("one", "two").up().ok().changes(),
        ["update explicit"]
    );
    stack.refresh().ok().assert_no_changes();
}

#[test]
fn a_get_with_a_wait_does_not_hold_up_the_first_preview() {
    let bed = Bed::new();
    let stack = Stack::typescript(
        &bed,
        &format!(r#"k8s.core.v1.Secret.get("issued", "{}/issued");"#, bed.namespace),
    );
    let rules = json!([{"match": {"kind": "Secret"}, "waitFor": "jsonpath={.data.token}", "timeoutSeconds": 5}]);
    stack.config("kubernetes:awaitRules", &rules.to_string()).preview().ok();
}

#[test]
fn await_all_heeds_a_status_that_is_no_subresource() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let mut crd = objects::crd(&group, "Widget");
    crd["spec"]["versions"][0]["subresources"] = json!({});
    bed.apply(crd);
    let widget = objects::object(&format!("{group}/v1"), "Widget", "app");
    let app = Launch::new(&bed).env("PULUMI_K8S_AWAIT_ALL", "true").start().resource("app");
    app.up(widget.clone()).unwrap();
    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status, "reason": "Starting"}]}});
    bed.patch(&format!("{group}/v1"), "Widget", "app", ready("False"));
    let updating = app.start_up(widget.annotated("a", "b"));
    app.wait_for_message("Starting");
    bed.patch(&format!("{group}/v1"), "Widget", "app", ready("True"));
    updating.wait().unwrap();
}

#[test]
fn render_mode_loses_neither_of_two_objects_with_one_file_name() {
    let out = testbed::scratch_dir("render");
    let run = || Launch::of(Plugin::Ours).config(json!({"renderYamlToDirectory": out})).start();
    let object = |namespace, name, value| {
        objects::config_map(name, json!({"a": value}))
            .with(json!({"metadata": {"namespace": namespace}}))
    };
    let files = || {
        let paths = std::fs::read_dir(out.join("1-manifest")).unwrap().map(|it| it.unwrap().path());
        let read = |path: std::path::PathBuf| {
            let object =
                provider_core::manifest::read_value("", &std::fs::read_to_string(&path).unwrap())
                    .unwrap();
            (
                path.ends_with("v1-configmap-shop-prod-db.yaml"),
                object["data"]["a"].as_str().unwrap().to_owned(),
            )
        };
        paths
            .map(read)
            .collect::<std::collections::BTreeMap<_, _>>()
            .into_values()
            .collect::<Vec<_>>()
    };
    let [first, second] = ["first", "second"].map(|name| run().resource(name));
    first.up(object("shop", "prod-db", "first")).unwrap();
    second.up(object("shop-prod", "db", "second")).unwrap();
    assert_eq!(files(), ["second", "first"]);
    second.on(&run()).up(object("shop-prod", "db", "edited")).unwrap();
    assert_eq!(files(), ["edited", "first"]);

    // The resource is renamed: the new one writes the file before the old one is deleted.
    let provider = run();
    provider.resource("renamed").up(object("shop", "prod-db", "renamed")).unwrap();
    first.on(&provider).destroy().unwrap();
    second.on(&provider).destroy().unwrap();
    assert_eq!(files(), ["renamed"]);
}
