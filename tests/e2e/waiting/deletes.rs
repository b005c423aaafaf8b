use super::*;

fn release(bed: &Bed, kind: &str, name: &str) {
    bed.patch("v1", kind, name, json!({"metadata": {"finalizers": null}}));
}

#[test]
fn a_namespace_names_the_object_and_the_finalizer_that_hold_it() {
    let (bed, app) = start();
    let name = format!("{}-doomed", bed.namespace);
    app.up(objects::object("v1", "Namespace", &name)).unwrap();
    let metadata = json!({"namespace": name, "finalizers": ["example.com/backup"]});
    bed.apply(objects::config_map("kept", json!({})).with(json!({"metadata": metadata})));
    let destroy = app.start_destroy();
    assert_held(
        &app,
        &destroy,
        &format!("ConfigMap {name}/kept: held by the finalizer example.com/backup"),
    );
    release(&bed, "ConfigMap", &format!("{name}/kept"));
    destroy.wait().unwrap();
}

#[test]
fn a_workload_names_the_pod_that_holds_it() {
    let (bed, app) = start();
    app.up(workload("Deployment", "web")).unwrap();
    let pod = pod_names(&bed).remove(0);
    bed.patch("v1", "Pod", &pod, json!({"metadata": {"finalizers": ["example.com/drain"]}}));
    app.with_timeout(5.0).destroy().failed(&["was still there after 5s", "foregroundDeletion"]);
    let destroy = app.start_destroy();
    assert_held(&app, &destroy, &format!("Pod {pod}: held by the finalizer example.com/drain"));
    release(&bed, "Pod", &pod);
    destroy.wait().unwrap();
    assert_eq!(bed.get("apps/v1", "Deployment", "app"), None);
}
