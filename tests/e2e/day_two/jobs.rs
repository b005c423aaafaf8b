//! A Job runs once.

use serde_json::{Value, json};
use testbed::{Bed, Stack, Tool};

use crate::harness::objects::With;
use crate::harness::{Change, Failed, Launch, Provider};
use crate::manifests::releases::{Rig, job};

/// A Job that the cluster deletes as soon as it has finished.
fn brief(image: &str) -> Value {
    job("migrate", image).with(json!({"spec": {"ttlSecondsAfterFinished": 0}}))
}

fn wait_until_gone(bed: &Bed) {
    testbed::until("the Job to go", || bed.list("batch/v1", "Job").is_empty());
}

/// How many Jobs have started a pod in the bed's namespace.
fn runs(bed: &Bed) -> usize {
    let events = bed.list("v1", "Event");
    let is_start = |event: &&Value| {
        event["involvedObject"]["kind"] == "Job" && event["reason"] == "SuccessfulCreate"
    };
    events.iter().filter(is_start).count()
}

#[track_caller]
fn assert_runs(bed: &Bed, expected: usize) {
    wait_until_gone(bed);
    testbed::until("the events of the Jobs", || runs(bed) >= expected);
    assert_eq!(runs(bed), expected);
}

#[test]
fn a_job_that_has_completed_and_gone_runs_again_only_for_a_new_template() {
    for is_server_side in [true, false] {
        let bed = Bed::new();
        let run =
            || Launch::new(&bed).config(json!({"enableServerSideApply": is_server_side})).start();
        let name = json!({"metadata": {"name": is_server_side.then_some("migrate")}});
        let first = brief("testbed/complete").with(name);
        let migration = run().resource("migrate");
        migration.up(first.clone()).unwrap();
        assert_runs(&bed, 1);

        let migration = migration.on(&run());
        assert_eq!(migration.refresh().unwrap().unwrap().change, Change::Same);
        assert_eq!(migration.up(first.clone()).unwrap(), Change::Same);
        let edited = first.with(json!({
            "metadata": {"labels": {"team": "shop"}},
            "spec": {"backoffLimit": 3, "ttlSecondsAfterFinished": null},
        }));
        assert_eq!(migration.preview(edited.clone()).unwrap().0, Change::Update);
        assert_eq!(migration.up(edited.clone()).unwrap(), Change::Update);
        assert_eq!(migration.state().outputs["metadata"]["labels"]["team"], "shop");
        assert_eq!(migration.up(edited.clone()).unwrap(), Change::Same);
        assert_eq!(migration.refresh().unwrap().unwrap().change, Change::Same);
        assert_eq!(migration.up(edited.clone()).unwrap(), Change::Same);
        assert_runs(&bed, 1);

        let second = edited.with(json!({"spec": brief("testbed/complete-after:0")["spec"]}));
        assert_eq!(migration.on(&run()).preview(second.clone()).unwrap().0, Change::Replace);
        assert_eq!(migration.on(&run()).up(second).unwrap(), Change::Replace);
        assert_runs(&bed, 2);
        migration.on(&run()).destroy().unwrap();
    }
}

#[test]
fn a_job_that_has_ended_after_ctrl_c_is_done_only_if_it_has_completed() {
    for (image, has_completed) in [("complete", true), ("crash", false)] {
        let bed = Bed::new();
        let provider = Provider::start(&bed);
        let migration = provider.resource("migrate");
        let inputs = brief(&format!("testbed/{image}-when:go"));
        let creating = migration.start_up(inputs.clone());
        migration.wait_for_message("0 of 1");
        provider.cancel();
        creating.wait().failed(&["interrupted"]);
        // An interrupted create leaves its Job for a week, which this cuts short.
        bed.patch("batch/v1", "Job", "migrate", json!({"spec": {"ttlSecondsAfterFinished": 0}}));
        bed.signal("go");
        wait_until_gone(&bed);
        let last_reason = if has_completed { "Completed" } else { "BackoffLimitExceeded" };
        testbed::until("the last event", || {
            bed.list("v1", "Event").iter().any(|event| event["reason"] == last_reason)
        });

        let migration = migration.on(&Provider::start(&bed));
        assert_eq!(migration.refresh().unwrap().is_some(), has_completed);
        if has_completed {
            migration.up(inputs.clone()).unwrap();
            assert_eq!(migration.up(inputs).unwrap(), Change::Same);
            assert_runs(&bed, 1);
        }
    }
}

#[test]
fn a_job_that_has_failed_for_good_fails_the_preview_with_its_cause() {
    let bed = Bed::new();
    let failing = job("migrate", "testbed/crash");
    let migration = Provider::start(&bed).resource("migrate");
    migration.up(failing.clone()).failed(&["BackoffLimitExceeded"]);

    let migration = migration.on(&Provider::start(&bed));
    let labelled = failing.clone().with(json!({"metadata": {"labels": {"a": "b"}}}));
    for inputs in [failing.clone(), labelled] {
        migration.preview(inputs).failed(&["BackoffLimitExceeded", "replaceUnready"]);
    }
    for (inputs, change) in [
        (failing.clone().annotated("pulumi.com/skipAwait", "true"), Change::Update),
        (failing.annotated("pulumi.com/replaceUnready", "true"), Change::Replace),
        (job("migrate", "testbed/complete"), Change::Replace),
    ] {
        assert_eq!(migration.preview(inputs).unwrap().0, change);
    }
}

#[test]
fn a_components_job_runs_once() {
    let bed = Bed::new();
    let migration = brief("testbed/complete").with(json!({"metadata": {"labels": {"a": "one"}}}));
    let group =
        json!({"type": "kubernetes:yaml/v2:ConfigGroup", "properties": {"objs": [migration]}});
    let stack = Stack::yaml(&bed, &json!({"resources": {"app": group}}).to_string());
    stack.up().ok();
    assert_runs(&bed, 1);
    stack.run(&["up", "--refresh"]).ok().assert_no_changes();
    assert_eq!(stack.edit(r#""one""#, r#""two""#).up().ok().changes().len(), 1);
    assert_runs(&bed, 1);
}

#[test]
fn a_releases_job_runs_once_and_fails_the_preview_once_it_has_failed() {
    let mut rig = Rig::new(Tool::Helm3);
    let mut migration = brief("{{ .Values.migration }}");
    migration["metadata"]["labels"] = json!({"level": "{{ .Values.level }}"});
    migration["spec"]["completions"] = 1.into();
    rig.template("migrate", migration.clone());
    let inputs = |image: &str, level: &str| json!({"waitForJobs": true, "values": {"migration": image, "level": level}});
    rig.up(inputs("testbed/complete", "a")).unwrap();
    assert_runs(&rig.bed, 1);

    rig.next_run();
    rig.release.preview(rig.inputs(inputs("testbed/complete", "b"))).unwrap();
    let effects = rig.release.wait_for_message("ConfigMap").text;
    assert!(!effects.contains("Job"), "{effects}");
    rig.up(inputs("testbed/complete", "b")).unwrap();
    assert_runs(&rig.bed, 1);
    rig.up(inputs("testbed/complete-after:0", "b")).unwrap();
    assert_runs(&rig.bed, 2);

    rig.template("migrate", migration.with(json!({"spec": {"ttlSecondsAfterFinished": null}})));
    rig.up(inputs("testbed/crash", "b")).failed(&["BackoffLimitExceeded"]);
    rig.next_run();
    rig.release.preview(rig.inputs(inputs("testbed/crash", "b"))).failed(&["BackoffLimitExceeded"]);
}

#[test]
fn the_retry_of_a_failed_revision_runs_its_job_again_only_if_that_has_failed() {
    for (image, last_reason, expected_runs) in
        [("complete", "Completed", 1), ("crash", "BackoffLimitExceeded", 2)]
    {
        let mut rig = Rig::new(Tool::Helm3);
        rig.template("migrate", brief(&format!("testbed/{image}")));
        let check = job("check", "testbed/invalid-name");
        rig.template(
            "check",
            json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": "check"},
                "spec": check["spec"]["template"]["spec"],
            }),
        );
        rig.up(json!({})).failed(&["Pod"]);
        assert_runs(&rig.bed, 1);
        testbed::until("the last event", || {
            rig.bed.list("v1", "Event").iter().any(|event| event["reason"] == last_reason)
        });

        // The UID must outlast a refresh, and a retry that fails too.
        if expected_runs == 1 {
            rig.next_run();
            rig.release.refresh().unwrap();
            rig.up(json!({})).failed(&["Pod"]);
        }
        rig.template(
            "check",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "check"}}),
        );
        rig.next_run();
        rig.up(json!({})).unwrap();
        assert_runs(&rig.bed, expected_runs);
    }
}

#[test]
fn the_job_of_a_killed_install_or_upgrade_does_not_run_again() {
    for is_upgrade in [false, true] {
        let mut rig = Rig::new(Tool::Helm3);
        if is_upgrade {
            rig.up(json!({})).unwrap();
            rig.next_run();
        }
        rig.template("migrate", brief("testbed/complete"));
        let inputs = json!({"values": {"image": "testbed/ready-when:go"}});
        let deploying = rig.release.start_up(rig.inputs(inputs.clone()));
        rig.release.wait_for_message("0 of 1");
        rig.provider.process().signal(libc::SIGKILL);
        deploying.wait().unwrap_err();
        assert_runs(&rig.bed, 1);
        testbed::until("the last event", || {
            rig.bed.list("v1", "Event").iter().any(|event| event["reason"] == "Completed")
        });

        // This only spares the test the wait for the dead run's lock.
        rig.bed.delete("v1", "Secret", "pulumi.release-lock.web");
        rig.bed.signal("go");
        rig.next_run();
        if is_upgrade {
            rig.release.preview(rig.inputs(inputs.clone())).unwrap();
            let effects = rig.release.wait_for_message("ConfigMap").text;
            assert!(!effects.contains("Job"), "{effects}");
        }
        rig.up(inputs).unwrap();
        assert_eq!(rig.bed.writes().iter().filter(|write| write.resource == "jobs").count(), 1);
    }
}
