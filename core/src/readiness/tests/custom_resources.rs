//! What a wait makes of a custom resource's health, and what it tells the user.

use super::*;

const WIDGET: &str = "example.com/v1 Widget";

/// The status line and the timeout's error of `waitFor: ready`.
fn messages(case: &Case) -> [String; 2] {
    let verdict = &case.clone().wait_for("ready").verdict();
    let object = &case.object.object_ref().unwrap();
    let report = Report { object, verdict, logs: &Logs::new(), redactor: &Default::default() };
    [report.status().to_string(), report.error(Ending::TimedOut(Duration::from_secs(600)))]
}

/// The suggested expression, as YAML reads it once it is pasted.
fn pasted(message: &str) -> Option<String> {
    let (_, rest) = message.split_once("set waitFor: ")?;
    let line = rest.lines().next()?.split(" ; ").next()?;
    let document =
        manifest::read_text("pasted", &format!("---\nkind: A\napiVersion: v1\nwaitFor: {line}"));
    document.unwrap()[0].object["waitFor"].as_str().map(String::from)
}

#[test]
fn an_unclear_status_is_shown_with_a_wait_for_that_holds() {
    let long = format!("phase: Ready, problems: [{}]", "a".repeat(600));
    for (status, seen, expected) in [
        ("phase: Lush", "its phase is Lush", "jsonpath={.status.phase}=Lush"),
        ("state: In full bloom", "In full bloom", "jsonpath={.status.state}=In full bloom"),
        ("health: {status: Lush}", "Lush", "jsonpath={.status.health.status}=Lush"),
        (
            "conditions: [{type: a.io/Sown, status: 'True'}]",
            "a.io/Sown=True",
            "condition=a.io/Sown",
        ),
        (
            "conditions: {Sown: {status: true}}",
            "Sown=True",
            "jsonpath={.status.conditions.Sown.status}=true",
        ),
        (
            "beds: [{conditions: [{type: Sown, status: 'True'}]}]",
            "it has beds",
            "jsonpath={.status.beds[0].conditions[?@.type=='Sown'].status}=True",
        ),
        ("bed-state: Lush", "bed-state=Lush", "jsonpath={.status.bed-state}=Lush"),
        ("beds: [{state: Lush}]", "it has beds", "jsonpath={.status.beds[0].state}=Lush"),
        ("sown: true, size: 3", "size, sown", "jsonpath={.status.sown}=true"),
        ("alias: a, url: 'https://a'", "alias, url", "jsonpath={.status.url}"),
        ("phase: 'Lush: \"very\" #1', url: a", "Lush", "jsonpath={.status.url}"),
        (
            "conditions: [{type: Sown, status: 'True'}, {type: Ready, status: 'True'}], a: {state: Failed}",
            "in status.a, its state is Failed",
            "condition=Ready",
        ),
        (&long, "it reports an error", "jsonpath={.status.phase}=Ready"),
    ] {
        let widget = case(WIDGET, &format!("status: {{{status}}}"));
        for message in messages(&widget) {
            assert!(message.contains(seen), "{message}");
            assert_eq!(pasted(&message).as_deref(), Some(expected), "{message}");
        }
        widget.wait_for(expected).is("ready");
        case(WIDGET, "spec: {}").wait_for(expected).is_ready(false);
    }
}

#[test]
fn no_wait_for_is_suggested_that_would_pass_an_unready_object_or_show_a_credential() {
    for status in
        ["phase: Pending", "members: 3, readyMembers: 1", "phase: Lush, observedGeneration: 1", ""]
    {
        for message in messages(&case(WIDGET, &format!("status: {{{status}}}"))) {
            assert_eq!(pasted(&message), None, "{message}");
        }
    }
    for message in messages(&case(WIDGET, "status: {password: hunter22}")) {
        assert!(message.contains("password") && !message.contains("hunter22"), "{message}");
    }
}

#[test]
fn a_doubt_holds_await_all_no_longer_than_a_missing_status_does() {
    let mut doubted = case(WIDGET, "status: {phase: Ready, members: 3, readyMembers: 2}");
    doubted.options.await_all = true;
    doubted.clone().after(9).is_ready(false);
    doubted.clone().after(600).wait_for("ready").is_ready(false);
    doubted.after(10).is(
        "ready: its readyMembers is 2, of 3. It counts as ready anyway. To keep waiting, set waitFor: ready",
    );
}

#[test]
fn only_the_programs_own_suspension_ends_a_wait() {
    let widget = case(WIDGET, "spec: {paused: true}, status: {phase: Paused}").wait_for("ready");
    widget.clone().is("ready: its phase is Paused, as the program asks");
    widget.applied_as("spec: {}").is_ready(false);
}
