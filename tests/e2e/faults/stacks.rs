//! Whole stacks under the real engine, while the cluster misbehaves.

use serde_json::json;
use testbed::faults::{self, Proxy};
use testbed::{Bed, Stack};

use super::assert_stack_tracked;
use crate::harness::objects::{self, With};

/// A Deployment, a Service and a ConfigMap for each of `apps`, all auto-named.
fn program(apps: usize, image: &str) -> String {
    objects::program((0..apps).flat_map(|number| {
        let name = format!("app-{number}");
        let app = [
            objects::deployment(&name, image),
            objects::service(&name),
            objects::config_map("", json!({"image": image})),
        ];
        let unnamed = json!({"metadata": {"name": null, "annotations": {"image": image}}});
        app.map(|object| {
            (
                format!("{name}-{}", object["kind"].as_str().unwrap().to_lowercase()),
                object.with(unnamed.clone()),
            )
        })
    }))
}

#[track_caller]
fn assert_rolled_out(bed: &Bed, stack: &Stack, count: usize, image: &str) {
    // First, since the longer this takes, the more a wait that ended early would get away with.
    for deployment in bed.list("apps/v1", "Deployment") {
        let status = &deployment["status"];
        assert_eq!(
            status["observedGeneration"], deployment["metadata"]["generation"],
            "{deployment:#}"
        );
        assert_eq!(
            [&status["replicas"], &status["updatedReplicas"], &status["availableReplicas"]],
            [1; 3],
            "{deployment:#}"
        );
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], image);
    }
    assert_eq!(stack.resources().len(), count);
    assert_stack_tracked(bed, stack);
}

#[test]
fn sixty_objects_with_one_request_in_ten_failing() {
    let seed =
        std::env::var("FAULT_SEED").map_or(1, |seed| seed.parse().expect("FAULT_SEED is a number"));
    let bed = Bed::new();
    let proxy = Proxy::start(&bed);
    proxy.set(faults::random(seed, 10));
    let stack = Stack::yaml(&bed, "");
    stack.env("KUBECONFIG", &proxy.kubeconfig_path);

    for image in ["testbed/ready-after:0.5-v1", "testbed/ready-after:0.5-v2"] {
        stack.program(&program(20, image));
        assert_eq!(stack.run(&["up", "--parallel", "30"]).ok().changes().len(), 60);
        assert_rolled_out(&bed, &stack, 60, image);
    }
    stack.refresh().ok().assert_no_changes();
    stack.run(&["destroy", "--parallel", "30"]).ok();
    assert!(stack.resources().is_empty());
    assert_stack_tracked(&bed, &stack);
    assert!(proxy.faults_injected() >= 15, "only {} faults", proxy.faults_injected());
}

/// Both need a cluster of their own, which is too dear to start twice.
#[test]
fn the_api_server_restarts_and_an_aggregated_api_is_down() {
    let bed = Bed::private();
    let image = "testbed/ready-when:go";
    let stack = Stack::yaml(&bed, &program(8, image));
    let mut up = stack.start(&["up", "--parallel", "6"]);
    testbed::until("the first Deployment", || !bed.list("apps/v1", "Deployment").is_empty());
    bed.cluster.stop_api_server();
    bed.cluster.start_api_server();
    assert!(up.is_running(), "{}", up.so_far().output());
    bed.signal("go");
    up.wait().ok();
    assert_rolled_out(&bed, &stack, 24, image);

    // Its Service does not exist, so nothing is dialled.
    let service = json!({"namespace": bed.namespace, "name": "absent"});
    let spec = json!({"group": "metrics.example.com", "version": "v1", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1});
    bed.apply(
        objects::object("apiregistration.k8s.io/v1", "APIService", "v1.metrics.example.com")
            .with(json!({"spec": spec})),
    );
    testbed::until("the API to be down", || {
        bed.client().request("GET", "/apis/metrics.example.com/v1", None).status == 503
    });
    stack.program(&program(2, "nginx"));
    assert_eq!(stack.run(&["up", "--refresh"]).ok().warnings(), [""; 0]);
    assert_rolled_out(&bed, &stack, 6, "nginx");
    stack.destroy().ok();
    assert_stack_tracked(&bed, &stack);
}
