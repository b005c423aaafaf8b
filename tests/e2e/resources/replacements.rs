//! Nothing is deleted on a guess, and what a replacement takes with it is made again.

use testbed::Stack;
use testbed::faults::{Fault, Proxy};

use super::*;

fn stateful_set() -> Value {
    let spec = json!({"serviceName": "db", "revisionHistoryLimit": 5});
    objects::deployment("db", "nginx").with(json!({"kind": "StatefulSet", "spec": spec}))
}

fn claim() -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    objects::object("v1", "PersistentVolumeClaim", "data")
        .with(json!({"spec": spec, "pulumiOptions": {"skipAwait": true}}))
}

fn uid(bed: &Bed, object: &Value) -> Value {
    let [api_version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
        .map(|at| object.pointer(at).and_then(Value::as_str).unwrap());
    bed.get(api_version, kind, name).expect("the object exists")["metadata"]["uid"].clone()
}

#[test]
fn a_typo_beside_a_change_that_may_replace_fails_the_update_and_deletes_nothing() {
    let typo = json!({"metadata": {"labels": {"tier": "no spaces allowed"}}});
    let new_selector = objects::deployment("other", "nginx")["spec"].clone();
    for mode in ["true", "false"] {
        let bed = Bed::new();
        let provider = Launch::new(&bed).config(json!({"enableServerSideApply": mode})).start();
        for (number, (object, edit)) in [
            (stateful_set(), json!({"spec": {"revisionHistoryLimit": 6}})),
            (stateful_set(), json!({"spec": {"serviceName": "other"}})),
            (claim(), json!({"spec": {"accessModes": ["ReadWriteMany"]}})),
            (objects::deployment("web", "nginx"), json!({"spec": new_selector})),
            (objects::config_map("settings", json!({"a": "1"})), json!({"data": {"a": "2"}})),
            (objects::service("web"), json!({"spec": {"clusterIP": "None"}})),
        ]
        .into_iter()
        .enumerate()
        {
            let object = object.with(json!({"metadata": {"name": format!("app-{number}")}}));
            let resource = provider.resource(&format!("app-{number}"));
            resource.up(object.clone()).unwrap();
            let before = uid(&bed, &object);
            let edited = object.clone().with(edit).with(typo.clone());
            resource.preview(edited.clone()).failed(&["no spaces allowed"]);
            resource.up(edited).failed(&["no spaces allowed"]);
            assert_eq!(uid(&bed, &object), before, "{object}");
        }
    }
}

#[test]
fn a_field_of_the_wrong_type_deletes_nothing() {
    let (bed, resource) = start();
    resource.up(stateful_set()).unwrap();
    let before = uid(&bed, &stateful_set());
    let edit = json!({"spec": {"serviceName": "other", "replicas": "three"}});
    resource.up(stateful_set().with(edit)).failed(&["replicas"]);
    assert_eq!(uid(&bed, &stateful_set()), before);
}

#[test]
fn a_dry_run_that_gets_no_answer_replaces_nothing_that_may_hold_data() {
    let bed = Bed::new();
    let proxy = Proxy::start(&bed);
    let resource =
        Launch::new(&bed).env("KUBECONFIG", &proxy.kubeconfig_path).start().resource("db");
    resource.up(stateful_set()).unwrap();
    for code in [401, 403, 404, 501] {
        proxy.set(move |call| call.uri.contains("dryRun").then_some(Fault::Refuse(code)));
        let edited = stateful_set().with(json!({"spec": {"revisionHistoryLimit": 6}}));
        assert_eq!(resource.diff(edited).unwrap().change, Change::Update, "{code}");
    }
}

#[test]
fn a_service_is_replaced_although_its_node_port_is_taken_by_itself() {
    let (bed, resource) = start();
    let service = objects::service("app").with(json!({"spec": {"type": "NodePort"}}));
    resource.up(service.clone()).unwrap();
    let ports = bed.get("v1", "Service", "app").unwrap()["spec"]["ports"].clone();
    let pinned = service.with(json!({"spec": {"ports": ports, "clusterIP": "127.96.0.77"}}));
    assert_eq!(resource.diff(pinned).unwrap().change, Change::Replace);
}

#[test]
fn a_claim_stays_if_a_quota_refuses_its_replacement() {
    let (bed, resource) = start();
    let hard = json!({"hard": {"requests.storage": "10Gi"}});
    let quota = objects::object("v1", "ResourceQuota", "limits").with(json!({"spec": hard}));
    Provider::start(&bed).resource("limits").up(quota).unwrap();
    resource.up(claim()).unwrap();
    let before = uid(&bed, &claim());
    let spec =
        json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "100Gi"}}});
    assert!(resource.up(claim().with(json!({"spec": spec}))).is_err());
    assert!(resource.warnings().iter().any(|it| it.contains("exceeded quota")));
    assert_eq!(uid(&bed, &claim()), before);
}

#[test]
fn a_renamed_namespace_that_is_deleted_first_has_its_release_uninstalled_before_it() {
    let bed = Bed::new();
    let name = format!("{}-first", bed.namespace);
    let program = r#"
        const namespace = new k8s.core.v1.Namespace("namespace", {metadata: {name: "NAME"}}, {deleteBeforeReplace: true});
        new k8s.helm.v3.Release("release", {name: "app", chart: "./chart", namespace: namespace.metadata.name});"#;
    let stack = Stack::typescript(&bed, &program.replace("NAME", &name));
    let role = objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", &bed.namespace);
    stack.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    stack.write("chart/templates/a.yaml", role.to_string());
    stack.up().ok();
    let before = uid(&bed, &role);
    let outcome = stack.edit("-first", "-second").up();
    assert_eq!(outcome.ok().changes(), ["replace namespace", "replace release"]);
    assert_ne!(uid(&bed, &role), before);
}

/// A Namespace with what may depend on it, and a Secret with what may depend on that.
const PROGRAM: &str = r#"
    const namespace = new k8s.core.v1.Namespace("namespace", {metadata: {name: "NAME"}}, {deleteBeforeReplace: true});
    const secret = new k8s.core.v1.Secret("secret", {
        metadata: {name: "login", namespace: namespace.metadata.name},
        stringData: {password: "first"},
    });
    const metadata = {name: "app", namespace: secret.metadata.namespace};
    const pods = {
        selector: {matchLabels: {app: "app"}},
        template: {metadata: {labels: {app: "app"}}, spec: {containers: [{name: "main", image: "nginx"}]}},
        replicas: 0,
    };
    new k8s.apps.v1.StatefulSet("set", {metadata, spec: {...pods, serviceName: "app"}});
    new k8s.apps.v1.Deployment("deployment", {metadata, spec: pods});
    new k8s.core.v1.PersistentVolumeClaim("claim", {
        metadata: {...metadata, annotations: {"pulumi.com/skipAwait": "true"}},
        spec: {accessModes: ["ReadWriteOnce"], resources: {requests: {storage: "1Gi"}}},
    }, {replaceOnChanges: ["*"]});
    new k8s.core.v1.ServiceAccount("account", {metadata: {name: "app", namespace: "NAME"}}, {dependsOn: namespace});
    new k8s.core.v1.SecretPatch("patch", {
        metadata: {name: secret.metadata.name, namespace: metadata.namespace, labels: {patched: "true"}},
    });
    new k8s.helm.v3.Release("release", {name: "app", chart: "./chart", namespace: metadata.namespace});"#;

const OBJECTS: [(&str, &str); 5] = [
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "Deployment"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "ServiceAccount"),
    ("v1", "ConfigMap"),
];

#[test]
fn dependents_outlive_a_replaced_secret_and_come_back_with_a_replaced_namespace() {
    let bed = Bed::new();
    let name = format!("{}-inner", bed.namespace);
    let stack = Stack::typescript(&bed, &PROGRAM.replace("NAME", &name));
    stack.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    stack.write("chart/templates/a.yaml", objects::config_map("app", json!({})).to_string());
    let uids = || {
        OBJECTS.map(|(version, kind)| {
            uid(&bed, &objects::object(version, kind, &format!("{name}/app")))
        })
    };
    let is_patched = || {
        bed.get("v1", "Secret", &format!("{name}/login")).unwrap()["metadata"]["labels"]["patched"]
            == "true"
    };
    stack.up().ok();
    let before = uids();

    let expected = ["replace secret", "update patch"];
    assert_eq!(stack.edit("first", "second").preview().ok().changes(), expected);
    assert_eq!(stack.up().ok().changes(), expected);
    assert!(uids() == before && is_patched());

    let urn = stack.resource("namespace")["urn"].clone();
    let replace =
        |operation| stack.run(&[operation, "--replace", urn.as_str().unwrap()]).ok().changes();
    let expected =
        ["account", "claim", "deployment", "namespace", "patch", "release", "secret", "set"]
            .map(|name| format!("replace {name}"));
    assert_eq!(replace("preview"), expected);
    assert_eq!(replace("up"), expected);
    assert!(uids().iter().zip(&before).all(|(new, old)| new != old) && is_patched());
    stack.up().ok().assert_no_changes();
}

#[test]
fn a_custom_resource_comes_back_with_its_crd_even_under_another_provider() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let program = format!(
        r#"const crd = new k8s.apiextensions.v1.CustomResourceDefinition("crd", {}, {{deleteBeforeReplace: true}});
        const widget = (name: string, provider?: k8s.Provider) => new k8s.apiextensions.CustomResource(
            name, {{apiVersion: "{group}/v1", kind: "Widget", metadata: {{name}}, spec: {{of: crd.spec.group}}}}, {{provider}});
        widget("near");
        widget("far", new k8s.Provider("other"));"#,
        objects::crd(&group, "Widget")
    );
    let stack = Stack::typescript(&bed, &program);
    stack.up().ok();
    let urn = stack.resource("crd")["urn"].clone();
    stack.run(&["up", "--replace", urn.as_str().unwrap()]).ok();
    let widgets = || bed.list(&format!("{group}/v1"), "Widget").len();
    assert_eq!(widgets(), 2);

    // This update never gets to the widgets, and the next one finds out.
    stack.run(&["up", "--replace", urn.as_str().unwrap(), "--target", urn.as_str().unwrap()]).ok();
    assert_eq!(widgets(), 0);
    assert_eq!(stack.up().ok().changes(), ["replace near"]);
}
