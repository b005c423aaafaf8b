//! An object whose wait was cut short is tracked, and the next `up` waits for it again.

use testbed::{Bed, Stack};

const PASSWORD: &str = "correct-horse-battery";

fn check_resumes(options: &str, cut_short: impl FnOnce(&Stack)) {
    let bed = Bed::new();
    let program = |options: &str| {
        format!(
            r#"
            env = [{{"name": "PASSWORD", "value": pulumi.Output.secret("{PASSWORD}")}}]
            pod = {{"metadata": {{"labels": {{"app": "web"}}}}, "spec": {{"containers": [{{"name": "web", "image": "testbed/ready-when:go", "env": env}}]}}}}
            k8s.apps.v1.Deployment("web", spec={{"selector": {{"match_labels": {{"app": "web"}}}}, "template": pod}}, opts=pulumi.ResourceOptions({options}))
            "#
        )
    };
    let stack = Stack::python(&bed, &program(options));
    cut_short(&stack);

    let [live] = &bed.list("apps/v1", "Deployment")[..] else {
        panic!("not exactly one Deployment")
    };
    let tracked = stack.resource("web");
    assert_eq!(
        tracked["id"],
        format!("{}/{}", bed.namespace, live["metadata"]["name"].as_str().unwrap())
    );
    assert!(tracked["initErrors"].is_array(), "{tracked:#}");
    assert!(stack.state()["pending_operations"].is_null());
    assert!(!stack.state().to_string().contains(PASSWORD));

    stack.program(&program(""));
    let mut again = stack.start(&["up"]);
    again.wait_for_message("0 of 1");
    bed.signal("go");
    assert_eq!(again.wait().ok().changes(), ["update web"]);
    let tracked = stack.resource("web");
    assert!(tracked["initErrors"].is_null(), "{tracked:#}");
    assert_eq!(tracked["outputs"]["metadata"]["uid"], live["metadata"]["uid"]);
    assert_eq!(tracked["outputs"]["status"]["readyReplicas"], 1);
    assert!(!stack.state().to_string().contains(PASSWORD));
}

#[test]
fn after_a_timeout() {
    check_resumes(r#"custom_timeouts=pulumi.CustomTimeouts(create="4s")"#, |stack| {
        stack.up().failed(&["Deployment", "not ready"]);
    });
}

#[test]
fn after_ctrl_c() {
    check_resumes("", |stack| {
        stack.start(&["up"]).wait_for_message("0 of 1").interrupt().wait().failed(&[]);
    });
}
