//! The option `runHelmTests`.

use super::*;

/// A test Pod that runs the image in the value `test`, and logs one line.
pub(super) fn test_pod() -> Value {
    let env = json!([{"name": "LOG", "value": "no answer from app:80"}]);
    let container = json!({"name": "main", "image": "{{ .Values.test }}", "env": env});
    let spec = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    hook(objects::object("v1", "Pod", "smoke").with(spec), "test")
}

pub(super) fn tested(image: &str, test: &str) -> Value {
    json!({"values": {"image": image, "test": test}, "pulumiOptions": {"runHelmTests": true}})
}

#[test]
fn tests_run_last_and_only_on_request() {
    let rig = Rig::new(Tool::Helm3);
    rig.template("smoke", test_pod());
    rig.template("after", hook(job("after", "testbed/complete"), "post-upgrade"));
    let first = tested("nginx", "testbed/complete");
    rig.up(first.clone().with(json!({"pulumiOptions": null}))).unwrap();
    assert_eq!(rig.uid("v1", "Pod", "smoke"), None);

    // The option alone runs the tests, and makes no revision.
    rig.release.preview(rig.inputs(first.clone())).unwrap();
    rig.release.wait_for_message("The update will also run the test hooks smoke.");
    rig.up(first.clone()).unwrap();
    assert_eq!(rig.history(), ["deployed"]);
    let first_run = rig.uid("v1", "Pod", "smoke").unwrap();
    assert_eq!(rig.up(first).unwrap(), Change::Same);

    let second = tested("testbed/ready-when:ready", "testbed/complete-when:pass");
    let upgrading = rig.release.start_up(rig.inputs(second));
    rig.release.wait_for_message("1 old still running");
    assert_eq!(rig.uid("v1", "Pod", "smoke").as_ref(), Some(&first_run));
    rig.bed.signal("ready");
    testbed::until("the test to run again", || {
        rig.uid("v1", "Pod", "smoke").is_some_and(|uid| uid != first_run)
    });
    assert_eq!(rig.bed.get("batch/v1", "Job", "after").unwrap()["status"]["succeeded"], 1);
    assert_eq!(rig.history(), ["deployed", "pending-upgrade"]);
    rig.bed.signal("pass");
    upgrading.wait().unwrap();
    let status = String::from_utf8(rig.helm(&["status", "web"]).output().unwrap().stdout).unwrap();
    assert!(status.contains("smoke") && status.contains("Succeeded"), "{status}");
    assert!(!rig.bed.get("v1", "Pod", "smoke").unwrap().to_string().contains("runHelmTests"));
}

#[test]
fn a_failed_test_fails_the_revision_with_its_log_and_atomic_rolls_it_back() {
    with_each_helm(|rig| {
        // This policy leaves a failed test in the way of the next one.
        rig.template("smoke", test_pod().annotated("helm.sh/hook-delete-policy", "hook-succeeded"));
        let cause = ["the test hook failed", "smoke", "no answer from app:80"];
        rig.up(tested("nginx", "testbed/crash")).failed(&cause);
        assert_eq!(rig.history(), ["failed"]);
        rig.up(tested("nginx", "testbed/complete")).unwrap();
        assert_eq!(rig.uid("v1", "Pod", "smoke"), None);

        let atomic = tested("nginx:2", "testbed/crash").with(json!({"atomic": true}));
        let failure = rig.up(atomic).failed(&cause);
        assert!(failure.message.contains("rolled back to revision 2"), "{failure:?}");
        assert_eq!(rig.history()[2..], ["failed", "deployed"]);
        assert_eq!(rig.values()["image"], "nginx");
    });
}

#[test]
fn a_refresh_does_not_forget_a_failed_test_of_an_update_that_makes_no_revision() {
    let rig = Rig::new(Tool::Helm3);
    rig.template("smoke", test_pod());
    let failing = tested("nginx", "testbed/crash");
    let untested = failing.clone().with(json!({"pulumiOptions": null}));
    rig.up(untested.clone()).unwrap();
    for _ in 0..2 {
        rig.up(failing.clone()).failed(&["the test hook failed"]);
        rig.release.refresh().unwrap();
    }
    assert_eq!(rig.history(), ["deployed"]);
    assert_eq!(rig.up(untested.clone()).unwrap(), Change::Update);
    assert_eq!(rig.up(untested).unwrap(), Change::Same);
}
