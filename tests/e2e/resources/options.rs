//! Options live in the program and the state, and never on the cluster.

use super::*;

#[test]
fn an_auto_named_object_with_options_has_none_on_the_cluster_and_never_drifts() {
    let (bed, resource) = start();
    let inputs = objects::deployment("app", "testbed/never-ready")
        .with(json!({"metadata": {"name": null}, "pulumiOptions": {"timeoutSeconds": 60}}))
        .annotated("pulumi.com/skipAwait", "true");
    resource.up(inputs.clone()).unwrap();
    let live = bed.list("apps/v1", "Deployment").remove(0);
    assert!(
        !live.to_string().contains("pulumi.com") && !live.to_string().contains("pulumiOptions"),
        "{live:#}"
    );
    let state = resource.state();
    assert!(
        state.inputs["metadata"]["name"].is_null()
            && state.outputs["__inputs"]["metadata"]["name"].is_null()
    );
    assert_eq!(state.outputs["metadata"]["annotations"]["pulumi.com/skipAwait"], "true");
    assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
    assert_eq!(resource.preview(inputs.clone()).unwrap().0, Change::Same);

    let writes = bed.writes().len();
    assert_eq!(
        resource.up(inputs.annotated("pulumi.com/graceSeconds", "5")).unwrap(),
        Change::Update
    );
    assert_eq!(bed.writes().len(), writes, "an option alone is not written");
}

#[test]
fn the_input_beats_the_annotation_which_beats_the_rules() {
    let bed = Bed::new();
    let rules = json!([{"match": {"kind": "Deploy*"}, "skipAwait": true, "timeoutSeconds": 5}]);
    let provider = Launch::new(&bed).config(json!({"awaitRules": rules.to_string()})).start();
    let up = |name: &str, edit: fn(Value) -> Value| {
        provider.resource(name).up(edit(objects::deployment(name, "testbed/never-ready")))
    };
    up("by-rule", |it| it).unwrap();
    up("by-annotation", |it| it.annotated("pulumi.com/skipAwait", "false")).failed(&["after 5s"]);
    up("by-input", |it| {
        it.annotated("pulumi.com/skipAwait", "false")
            .with(json!({"pulumiOptions": {"skipAwait": true}}))
    })
    .unwrap();
}

#[test]
fn a_near_miss_warns_and_is_sent_as_it_is() {
    let (bed, resource) = start();
    resource.up(labelled(json!({})).annotated("pulumi.com/skipawait", "true")).unwrap();
    assert!(resource.warnings()[0].contains("Did you mean \"pulumi.com/skipAwait\"?"));
    assert_eq!(
        bed.get("v1", "ServiceAccount", "app").unwrap()["metadata"]["annotations"]["pulumi.com/skipawait"],
        "true"
    );
}

#[test]
fn replace_unready_replaces_a_job_until_it_is_complete() {
    let (bed, resource) = start();
    let template = objects::template("app", "testbed/complete-when:go")
        .with(json!({"spec": {"restartPolicy": "Never"}}));
    let job = objects::object("batch/v1", "Job", "app")
        .with(json!({"spec": {"template": template}, "pulumiOptions": {"replaceUnready": true, "skipAwait": true}}));
    resource.up(job.clone()).unwrap();
    assert_eq!(resource.diff(job.clone()).unwrap().change, Change::Replace);
    bed.signal("go");
    testbed::until("the Job to count as it is", || {
        resource.diff(job.clone()).unwrap().change == Change::Same
    });
}
