//! The examples, through a stack's whole life.

use testbed::{Bed, Stack};

const KINDS: [(&str, &str); 3] =
    [("apps/v1", "Deployment"), ("v1", "Service"), ("networking.k8s.io/v1", "Ingress")];

fn check_life_cycle(language: &str) {
    let bed = Bed::new();
    let stack = Stack::project(&bed, format!("examples/web-app/{language}"));
    let live = || KINDS.map(|(api_version, kind)| bed.list(api_version, kind)).concat();
    let ops = |outcome: &testbed::Outcome| {
        outcome.steps().into_iter().map(|step| step.op).collect::<Vec<_>>()
    };

    assert_eq!(ops(stack.preview().ok()), ["create"; 3]);
    assert!(bed.writes().is_empty(), "a preview writes nothing");

    let up = stack.up();
    assert_eq!(ops(up.ok()), ["create"; 3]);
    assert_eq!(up.warnings(), [""; 0]);
    let [deployment, _, ingress] = &live()[..] else {
        panic!("not one object of each kind: {:#?}", live())
    };
    assert_eq!(deployment["status"]["availableReplicas"], 2);
    let outputs = stack.outputs();
    assert_eq!(outputs["deploymentName"], deployment["metadata"]["name"]);
    assert_eq!(
        outputs["address"],
        format!("{}.{}.lb.test", ingress["metadata"]["name"].as_str().unwrap(), bed.namespace)
    );
    // All three are auto-named, and the Deployment has an option.
    for object in live() {
        assert!(!object.to_string().contains("pulumi.com/"), "{object:#}");
    }

    let writes = bed.writes().len();
    assert_eq!(ops(stack.up().ok()), ["same"; 3]);
    assert_eq!(ops(stack.refresh().ok()), ["same"; 3]);
    assert_eq!(ops(stack.preview().ok()), ["same"; 3]);
    assert_eq!(bed.writes().len(), writes);

    let mut rollout = stack.edit("nginx:1.29", "testbed/ready-when:go").start(&["up"]);
    rollout.wait_for_message("of 2");
    assert!(rollout.is_running(), "the old pods must not count");
    bed.signal("go");
    let steps = rollout.wait().ok().steps();
    let changed: Vec<_> = steps
        .iter()
        .filter(|step| step.op != "same")
        .map(|step| (&*step.op, step.paths.join(" ")))
        .collect();
    assert_eq!(changed, [("update", "spec.template.spec.containers[0].image".to_owned())]);
    assert_eq!(live()[0]["metadata"]["uid"], deployment["metadata"]["uid"]);
    assert_eq!(live()[0]["status"]["updatedReplicas"], 2);

    assert_eq!(ops(stack.destroy().ok()), ["delete"; 3]);
    assert!(live().is_empty() && bed.list("v1", "Pod").is_empty() && stack.resources().is_empty());
}

#[test]
fn typescript() {
    check_life_cycle("typescript");
}

#[test]
fn python() {
    check_life_cycle("python");
}
