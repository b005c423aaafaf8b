//! An import's inputs are what a person would write. They are no change, and an update loses nothing.

use super::*;
use crate::harness::{Change, Launch, Provider, Resource, kubectl, reveal};

fn start(bed: &Bed, is_server_side: bool) -> Provider {
    let rules = json!([{"match": {}, "skipAwait": true}]);
    Launch::new(bed)
        .config(json!({"enableServerSideApply": is_server_side, "awaitRules": rules}))
        .start()
}

fn read(bed: &Bed, object: &Value) -> Value {
    let text = |pointer| object.pointer(pointer).unwrap().as_str().unwrap();
    bed.get(text("/apiVersion"), text("/kind"), text("/metadata/name")).unwrap()
}

/// Imports the object that has this one's kind and name, and gives its inputs without the namespace.
fn import(bed: &Bed, provider: &Provider, object: &Value) -> (Resource, Value) {
    let name = object["metadata"]["name"].as_str().unwrap();
    let resource = provider.resource(name).with_token(&objects::token(object).unwrap());
    let inputs = resource.import(&format!("{}/{name}", bed.namespace)).unwrap().unwrap().inputs;
    assert_eq!(inputs["metadata"]["namespace"], bed.namespace);
    (resource, reveal(&inputs).with(json!({"metadata": {"namespace": null}, "__importMark": null})))
}

/// The `inputs` must be no change, and two updates of an annotation must leave all else as it is.
#[track_caller]
fn assert_updates_lose_nothing(bed: &Bed, resource: &Resource, inputs: &Value) {
    let content = || {
        let live = read(bed, inputs);
        let Value::Object(metadata) = &live["metadata"] else { panic!("{live}") };
        let kept = ["uid", "labels", "finalizers"].map(|key| metadata.get(key).cloned());
        (kept, live.with(json!({"metadata": null, "status": null})))
    };
    let before = content();
    assert_eq!(resource.up(inputs.clone()).unwrap(), Change::Same, "{inputs}");
    for value in ["1", "2"] {
        assert_eq!(resource.up(inputs.clone().annotated("edit", value)).unwrap(), Change::Update);
        assert_eq!(content(), before);
    }
}

#[test]
fn the_inputs_are_the_manifest_whoever_has_sent_it() {
    let mut made = typical_objects();
    let claims = json!([{"metadata": {"name": "data"}, "spec": claim_spec()}]);
    made.push(objects::deployment("db", "db:1").with(json!({
        "kind": "StatefulSet", "spec": {"replicas": 0, "serviceName": "db", "volumeClaimTemplates": claims},
    })));
    made.push(objects::service("db").with(json!({"spec": {"clusterIP": "None"}})));
    let template = objects::template("job", "testbed/complete:1")
        .with(json!({"spec": {"restartPolicy": "Never"}}));
    made.push(objects::object("batch/v1", "Job", "job").with(json!({
        "metadata": {"labels": {"app": "job"}}, "spec": {"template": template},
    })));
    let chart = testbed::scratch_dir("imports").join("shop");
    let folder = write_chart(&chart, &made);
    for (maker, is_server_side) in
        [("create", true), ("apply", false), ("apply --server-side", true), ("helm", true)]
    {
        let bed = Bed::new();
        if maker == "helm" {
            helm_install(&bed, "shop", &chart);
        } else {
            kubectl(&bed, &maker.split(' ').chain(["-f", &folder]).collect::<Vec<_>>());
        }
        wait_until_bound(&bed, "web");
        let provider = start(&bed, is_server_side);
        for object in &made {
            let writes = bed.writes().len();
            let (resource, inputs) = import(&bed, &provider, object);
            assert_eq!(inputs, *object, "{maker}");
            assert_eq!(bed.writes().len(), writes);
            assert_updates_lose_nothing(&bed, &resource, &inputs);
        }
    }
}

#[test]
fn what_kubectl_generates_imports_without_what_controllers_have_added() {
    let bed = Bed::new();
    kubectl(&bed, &["create", "deployment", "web", "--image=nginx:1.27", "--replicas=2"]);
    kubectl(&bed, &["expose", "deployment", "web", "--port=80", "--target-port=8080"]);
    kubectl(&bed, &["create", "rolebinding", "web", "--role=web", "--serviceaccount=a:b"]);
    let sidecar = json!({"spec": {"containers": [{"name": "proxy", "image": "proxy"}]}});
    let injected = objects::object("apps/v1", "Deployment", "web").annotated("mesh/state", "done");
    bed.apply_as("injector", injected.with(json!({"spec": {"template": sidecar}})));

    let provider = start(&bed, true);
    let labels = json!({"metadata": {"labels": {"app": "web"}}});
    let pod = json!({"spec": {"containers": [{"name": "nginx", "image": "nginx:1.27"}]}});
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "web"});
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "a", "name": "b"}]);
    for expected in [
        objects::deployment("web", "")
            .with(json!({"spec": {"replicas": 2, "template": pod}}))
            .with(labels.clone()),
        objects::service("web")
            .with(json!({"spec": {"ports": [{"port": 80, "targetPort": 8080}]}}))
            .with(labels),
        objects::object("rbac.authorization.k8s.io/v1", "RoleBinding", "web")
            .with(json!({"roleRef": role, "subjects": subjects})),
    ] {
        let (resource, inputs) = import(&bed, &provider, &expected);
        assert_eq!(inputs, expected);
        assert_updates_lose_nothing(&bed, &resource, &inputs);
    }
}

#[test]
fn an_image_that_a_controller_has_changed_stays_in_the_inputs() {
    let bed = Bed::new();
    bed.apply(objects::deployment("web", "nginx:1"));
    let pod = json!({"spec": {"containers": [{"name": "main", "image": "nginx:2"}]}});
    let updated =
        objects::object("apps/v1", "Deployment", "web").with(json!({"spec": {"template": pod}}));
    bed.apply_as("image-updater", updated.annotated("updater/time", "now"));
    let expected = objects::deployment("web", "nginx:2");
    assert_eq!(import(&bed, &start(&bed, true), &expected).1, expected);
}

#[test]
fn a_program_may_declare_all_that_the_import_has_left_out() {
    let bed = Bed::new();
    let made = typical_objects();
    let folder = write_chart(&testbed::scratch_dir("imports").join("shop"), &made);
    kubectl(&bed, &["create", "-f", &folder]);
    wait_until_bound(&bed, "web");
    let provider = start(&bed, true);
    for object in &made[..3] {
        let (resource, _) = import(&bed, &provider, object);
        let whole = object.clone().with(json!({"spec": read(&bed, object)["spec"]}));
        assert_updates_lose_nothing(&bed, &resource, &whole);
    }
}

#[test]
fn an_identity_that_may_only_read_imports_with_the_defaults() {
    let bed = Bed::new();
    let made = typical_objects();
    let folder = write_chart(&testbed::scratch_dir("imports").join("shop"), &made);
    kubectl(&bed, &["create", "-f", &folder]);
    wait_until_bound(&bed, "web");
    let reader = bed.limited(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]}]));
    let provider = Launch::new(&bed).env("KUBECONFIG", &reader.kubeconfig_path).start();
    let mut all = String::new();
    for object in &made {
        let (resource, inputs) = import(&bed, &provider, object);
        assert_eq!(resource.diff(inputs.clone()).unwrap().change, Change::Same);
        all += &inputs.to_string();
    }
    assert!(all.contains("dnsPolicy"), "{all}");
    for assigned in ["clusterIP", "nodePort", "volumeName", "annotations", "finalizers"] {
        assert!(!all.contains(assigned), "{all}");
    }
    let refused = reader.requests().into_iter().filter(|request| request.verb == "create");
    assert_eq!(refused.count(), 3, "one dry run for each object but the Secret");
}

#[test]
fn what_the_generated_program_drops_later_is_an_edit() {
    let bed = Bed::new();
    kubectl(
        &bed,
        &["create", "secret", "generic", "web", "--from-literal=a=a", "--from-literal=b=b"],
    );
    kubectl(&bed, &["create", "job", "web", "--image=testbed/complete:1", "--", "run"]);
    let provider = start(&bed, true);
    let without_command = json!({"containers": [{"name": "web", "image": "testbed/complete:1"}]});
    for (object, edit) in [
        (objects::object("v1", "Secret", "web"), json!({"data": {"b": null}})),
        (
            objects::object("batch/v1", "Job", "web"),
            json!({"spec": {"template": {"spec": without_command}}}),
        ),
    ] {
        let (resource, inputs) = import(&bed, &provider, &object);
        assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
        assert_eq!(resource.state().inputs["__importMark"], true);
        assert_eq!(resource.up(inputs.clone()).unwrap(), Change::Same);
        assert_eq!(resource.diff(inputs.with(edit)).unwrap().change, Change::Replace);
    }
}
