use super::*;

const WIDGET: &str = "example.com/v1 Widget";
const DONE: &str = "jsonpath={.status.phase}=Done";

#[test]
fn skip_await_beats_everything() {
    let mut failed = case("v1 Pod", "status: {phase: Failed}").wait_for(DONE);
    failed.options.skip_await = true;
    failed.is("ready");
}

#[test]
fn expressions_replace_the_kinds_rule_and_must_all_hold() {
    let pending =
        case("v1 Pod", "status: {phase: Pending}").wait_for("cel=status.phase == 'Pending'");
    pending.is("ready");
    pending.clone().wait_for(DONE).is_ready(false);
    pending.wait_for("ready").is_ready(false);
}

#[test]
fn fail_when_beats_readiness_and_fail_fast() {
    let mut widget = case(WIDGET, "status: {phase: Done}").wait_for(DONE);
    widget.options.fail_when = vec![Expression::parse(DONE).unwrap()];
    let verdict = widget.verdict();
    assert!(matches!(verdict.readiness, Readiness::Failed(_)) && verdict.conclusive);
}

#[test]
fn a_job_that_has_ended_settles_any_expression() {
    let job = |kind| {
        case("batch/v1 Job", &format!("status: {{conditions: [{{type: {kind}, status: 'True'}}]}}"))
    };
    let has_failed = |case: Case| matches!(case.verdict().readiness, Readiness::Failed(_));
    assert!(has_failed(job("Failed").wait_for("condition=Complete")));
    assert!(!has_failed(job("FailureTarget").wait_for("condition=Failed")));
    job("Failed").wait_for("condition=Failed").is("ready");
}

#[test]
fn an_object_on_its_way_out_is_not_ready() {
    let ready = format!("status: {{{READY}}}");
    case("v1 Pod", &format!("metadata: {{deletionTimestamp: now}}, {ready}"))
        .is("failed: it is being deleted");
    Case { gone: true, ..case("v1 Pod", &ready) }.is("failed: it was deleted");
    Case { gone: true, ..case(WIDGET, "status: {phase: Done}") }.wait_for(DONE).is("ready");
}

#[test]
fn await_all_alone_gives_up_on_a_first_status() {
    let mut silent = case(WIDGET, "spec: {}");
    silent.options.await_all = true;
    silent.clone().after(9).is_ready(false);
    silent.clone().after(10).is("ready: its status does not say whether it is ready, so it counts as ready. To keep waiting, set waitFor: ready");
    silent.clone().after(600).wait_for("ready").is_ready(false);

    let related = Related::default();
    let context = Context { has_status_subresource: false, ..Context::without_wait(&related) };
    let verdict = judge(&silent.object, &silent.options, context);
    assert_eq!((verdict.readiness, verdict.notes), (Readiness::Ready, vec![]));
}

#[test]
fn a_keyword_on_the_wrong_kind_fails_at_once() {
    case("v1 ConfigMap", "data: {}")
        .wait_for("endpoints")
        .is("failed: waitFor: endpoints is for a Service or an Ingress");
    case(WIDGET, "spec: {}")
        .wait_for("containersReady")
        .is("failed: waitFor: containersReady is for a Pod or a workload");
    case("v1 ConfigMap", "data: {}").wait_for("ready").is("ready");
}

#[test]
fn words_that_only_sound_ready_hold_a_custom_resource() {
    for (kind, status) in [
        ("Cache", "phase: WarmingUp"),
        ("Cache", "phase: CheckingReady"),
        ("Cache", "phase: RunningPreChecks"),
        ("Stack", "state: UPDATE_ROLLBACK_COMPLETE"),
        ("Backup", "conditions: [{type: Accepted, status: 'True'}]"),
        (
            "Cache",
            "conditions: [{type: UpdateAvailable, status: 'True', reason: NewVersionAvailable}]",
        ),
        ("Cache", "message: Checking whether the database is ready"),
        ("NodeGroup", "observedGeneration: 2, replicas: 0"),
    ] {
        let object = case(
            &format!("example.com/v1 {kind}"),
            &format!("spec: {{replicas: 3}}, status: {{{status}}}"),
        );
        assert_ne!(object.wait_for("ready").verdict().readiness, Readiness::Ready, "{status}");
    }
}
