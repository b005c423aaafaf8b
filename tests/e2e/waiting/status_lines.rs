//! What a terminal shows while an update waits, and that a healthy update draws no warning.

use testbed::Tool;

use super::*;
use crate::manifests::releases::Rig;

#[track_caller]
fn wait_for_status(resource: &Resource, start: &str) -> String {
    resource.wait_for_message(start);
    testbed::eventually(start, || {
        resource.statuses().into_iter().find(|line| line.starts_with(start))
    })
}

#[test]
fn an_image_that_cannot_be_pulled_leads_the_status_line_and_the_warning() {
    const CAUSE: &str =
        r#"image not found: cannot pull "testbed/pull-error-until:go": manifest unknown"#;
    let (bed, app) = start();
    let deployment = |image| workload("Deployment", image).spec(json!({"replicas": 3}));
    app.up(deployment("web")).unwrap();
    let update = app.start_up(deployment("testbed/pull-error-until:go"));
    assert!(wait_for_status(&app, CAUSE).len() <= 120);
    let warning = testbed::eventually("a warning", || app.warnings().pop());
    assert_eq!(warning.lines().next(), Some(CAUSE));
    bed.signal("go");
    update.wait().unwrap();
}

#[test]
fn a_release_shows_the_object_that_has_a_cause_and_is_silent_when_healthy() {
    let rig = Rig::new(Tool::Helm3);
    // Its wait comes first, and has no cause to show.
    rig.template("agent", objects::deployment("agent", "testbed/ready-when:go"));
    let install = rig
        .release
        .start_up(rig.inputs(json!({"values": {"image": "testbed/pull-error-until:go"}})));
    let line = wait_for_status(&rig.release, "image not found");
    assert!(line.contains("; Deployment app"), "{line}");
    rig.bed.signal("go");
    install.wait().unwrap();

    // Helm passes a rollout before its last pods are ready, and the new pods need a moment for their Secret.
    let before = rig.release.messages().len();
    let container =
        json!({"name": "main", "image": "web:2", "envFrom": [{"secretRef": {"name": "late"}}]});
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    let agent = objects::deployment("agent", "").spec(json!({"replicas": 4, "strategy": strategy}));
    rig.template("agent", agent.pod_spec(json!({"containers": [container]})));
    let upgrade = rig.release.start_up(rig.inputs(json!({"values": {"image": "web:2"}})));
    wait_for_status(&rig.release, r#"secret "late" not found"#);
    rig.bed.apply(objects::object("v1", "Secret", "late"));
    upgrade.wait().unwrap();
    let mut lasting = rig.release.messages().split_off(before);
    lasting.retain(|message| !message.ephemeral);
    assert!(lasting.is_empty(), "{lasting:#?}");
}

#[test]
fn a_claim_that_is_unbound_for_two_seconds_draws_no_warning() {
    let (bed, app) = start();
    let claim = json!({
        "metadata": {"name": "data"},
        "spec": {"storageClassName": "", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let create =
        app.start_up(workload("StatefulSet", "db").spec(json!({"volumeClaimTemplates": [claim]})));
    wait_for_status(&app, "its PVC is not bound");
    std::thread::sleep(Duration::from_secs(2));
    assert_quiet(&app);
    bed.delete("apps/v1", "StatefulSet", "app");
    create.wait().failed(&["it was deleted"]);
}
