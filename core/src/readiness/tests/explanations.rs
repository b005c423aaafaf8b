use super::*;

const INIT_FAILS: &str = "phase: Pending, initContainerStatuses: [{name: migrate, restartCount: 3,
    state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 2, message: no schema}}}]";

fn error(case: &Case, log: &str) -> String {
    let verdict = case.verdict();
    let sources = verdict.problems.iter().filter_map(Problem::log_source);
    let mut redactor = crate::pulumi::redact::Redactor::default();
    redactor.learn_text("hunter2");
    let report = Report {
        object: &case.object.object_ref().unwrap(),
        verdict: &verdict,
        logs: &sources.map(|source| (source, log.into())).collect(),
        redactor: &redactor,
    };
    report.error(Ending::TimedOut(Duration::from_secs(630)))
}

fn failing_set() -> Case {
    case("apps/v1 ReplicaSet", "spec: {replicas: 5}, status: {observedGeneration: 2}")
        .with(["a", "b", "c", "d"].map(|name| pod(name, "app", "1", INIT_FAILS)))
}

#[test]
fn an_error_groups_like_pods_and_ends_with_a_command() {
    let set = failing_set().with([
        pod("e", "app", "1", STARTING),
        event("a", 1, "DNSConfigForming", "too many nameservers"),
    ]);
    insta::assert_snapshot!(error(&set, "connecting\n\u{1b}[31mpassword hunter2 refused\u{1b}[0m\n"), @r#"
    ReplicaSet shop/app was not ready after 10m30s: 0 of 5 replicas available
      Pods a, b, c and 1 more: init container "migrate" exited with code 2
        Termination message:
          no schema
        Last log lines:
          connecting
          password [secret] refused
        Event DNSConfigForming: too many nameservers
        See: kubectl logs -n shop a -c migrate --previous
      Pod e: starting
        See: kubectl describe -n shop pod e
    It timed out. Fix the cause, or raise pulumi.com/timeoutSeconds if it is only slow.
    "#);
}

#[test]
fn a_secret_is_masked_before_its_line_is_cut() {
    let error = error(&failing_set(), &format!("{}hunter2{}", "x".repeat(496), "y".repeat(900)));
    assert!(!error.contains("hunt") && !error.contains("yy"), "{error}");
}

#[test]
fn a_name_stays_one_word_in_a_command() {
    let odd = case("example.com/v1 Widget", "metadata: {name: \"it's $(x)\"}").wait_for("ready");
    assert!(
        error(&odd, "").contains(r#"kubectl describe -n shop widget.example.com "it's "'$(x)'"#)
    );
}

#[test]
fn a_namespace_says_what_to_look_for_and_names_what_holds_it() {
    let message = "Some resources are remaining: pods. has 2 resource instances, widgets.example.com has 1 resource instances";
    let namespace = object(
        "v1 Namespace",
        &format!(
            "status: {{conditions: [{{type: NamespaceContentRemaining, status: 'True', message: '{message}'}}]}}"
        ),
    );
    let contents = deletion::contents(&namespace);
    let collections: Vec<_> = contents.iter().map(|it| (&*it.plural, &*it.group)).collect();
    assert_eq!(collections, [("pods", ""), ("widgets", "example.com")]);

    let remaining = [
        object("v1 Pod", "spec: {}"),
        object("example.com/v1 Widget", "metadata: {finalizers: [example.com/keep]}"),
    ];
    assert_eq!(
        summary(
            &deletion::explain(&namespace, &remaining, &Related::default(), &Default::default()),
            &namespace
        ),
        "waiting for its contents to be deleted; Widget shop/app: held by the finalizer example.com/keep"
    );
}
