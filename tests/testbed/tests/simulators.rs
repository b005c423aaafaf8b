//! The bed's own parts do what the plugin's tests rely on, on both versions of Kubernetes.

use serde_json::{Value, json};
use testbed::{Bed, eventually};

fn run_pod(bed: &Bed, name: &str, spec: Value) {
    bed.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
}

#[track_caller]
fn expect(bed: &Bed, (api_version, kind, name): (&str, &str, &str), pointer: &str, value: Value) {
    let holds = |object: &Value| object.pointer(pointer) == Some(&value);
    eventually(&format!("{pointer} of {name} to be {value}"), || {
        bed.get(api_version, kind, name).filter(holds)
    });
}

fn check_simulators(bed: Bed) {
    let env = json!([{"name": "EXIT_CODE", "value": "3"}, {"name": "LOG", "value": "no database"}]);
    let reason = "/status/containerStatuses/0/state/waiting/reason";
    let cases = [
        ("nginx", "Always", "/status/containerStatuses/0/ready", json!(true)),
        ("testbed/ready-after:0.2-v2", "Always", "/status/containerStatuses/0/ready", json!(true)),
        ("testbed/never-ready", "Always", "/status/containerStatuses/0/ready", json!(false)),
        ("testbed/pull-error", "Always", reason, json!("ImagePullBackOff")),
        ("testbed/invalid-name", "Always", reason, json!("InvalidImageName")),
        (
            "testbed/crash-after:0.2",
            "Always",
            "/status/containerStatuses/0/lastState/terminated/exitCode",
            json!(3),
        ),
        ("testbed/crash", "Never", "/status/phase", json!("Failed")),
        ("testbed/complete", "OnFailure", "/status/phase", json!("Succeeded")),
    ];
    for (index, (image, policy, pointer, value)) in cases.into_iter().enumerate() {
        let name = format!("pod-{index}");
        run_pod(
            &bed,
            &name,
            json!({"restartPolicy": policy, "containers": [{"name": "main", "image": image, "env": env}]}),
        );
        expect(&bed, ("v1", "Pod", &name), pointer, value);
    }
    assert_eq!(
        bed.client().get(&format!("{}/log", bed.path("v1", "Pod", "pod-5"))),
        Some(json!("no database\n"))
    );

    let spec = json!({
        "initContainers": [{"name": "init", "image": "testbed/complete-when:go"}],
        "containers": [{"name": "main", "image": "nginx"}],
        "readinessGates": [{"conditionType": "example.com/gate"}],
    });
    run_pod(&bed, "gated", spec);
    expect(&bed, ("v1", "Pod", "gated"), reason, json!("PodInitializing"));
    bed.signal("go");
    expect(&bed, ("v1", "Pod", "gated"), "/status/containerStatuses/0/ready", json!(true));
    let is_ready = || {
        let pod = bed.wait_for("v1", "Pod", "gated");
        pod["status"]["conditions"]
            .as_array()
            .unwrap()
            .iter()
            .any(|c| c["type"] == "Ready" && c["status"] == "True")
    };
    assert!(!is_ready());
    bed.set_pod_condition("gated", "example.com/gate", "True");
    testbed::until("the gated pod to be ready", is_ready);
    bed.delete("v1", "Pod", "gated");
    testbed::until("the pod to go", || bed.get("v1", "Pod", "gated").is_none());

    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}});
    let spec =
        json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    bed.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}));
    expect(&bed, ("apps/v1", "Deployment", "web"), "/status/availableReplicas", json!(2));
    let spec = json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 80, "protocol": "TCP"}]});
    bed.apply(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}),
    );
    expect(&bed, ("v1", "Service", "web"), "/status/loadBalancer/ingress/0/ip", json!("127.0.0.1"));
    let spec = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    bed.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"}, "spec": spec}));
    let hostname = json!(format!("web.{}.lb.test", bed.namespace));
    expect(
        &bed,
        ("networking.k8s.io/v1", "Ingress", "web"),
        "/status/loadBalancer/ingress/0/hostname",
        hostname,
    );

    let reader = bed.limited(json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]));
    let client =
        testbed::Client::new(&bed.cluster.server, &bed.cluster.authority.pem, &reader.token);
    for method in ["GET", "DELETE"] {
        client.request(method, &bed.path("v1", "Pod", "pod-0"), None);
    }
    let requests: Vec<_> =
        reader.requests().iter().map(|request| (request.is_write(), request.status)).collect();
    assert_eq!(requests, [(false, 200), (true, 403)]);
}

#[test]
fn on_the_current_version() {
    check_simulators(Bed::new());
}

#[test]
fn on_the_old_version() {
    check_simulators(Bed::old());
}
