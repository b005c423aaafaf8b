use super::*;

fn image_of(bed: &Bed, pod: &str) -> Value {
    bed.wait_for("v1", "Pod", pod)["spec"]["containers"][0]["image"].take()
}

#[test]
fn a_partitioned_stateful_set_waits_for_the_pods_that_change() {
    for bed in [Bed::new(), Bed::old()] {
        let app = Provider::start(&bed).resource("app");
        let set = |image, partition| {
            let strategy = json!({"rollingUpdate": {"partition": partition}});
            workload("StatefulSet", image).spec(json!({"replicas": 3, "updateStrategy": strategy}))
        };
        app.up(set("db:1", 2)).unwrap();
        assert_eq!(app.state().outputs["status"]["readyReplicas"], 3);

        let update = app.start_up(set("testbed/ready-when:go", 2));
        assert_held(&app, &update, "running but not ready; container \"main\" of Pod app-2");
        bed.signal("go");
        update.wait().unwrap();
        assert_eq!(image_of(&bed, "app-1"), "db:1");

        // Two pods are at this revision already, which a count of updated pods would take for done.
        app.up(set("db:1", 2)).unwrap();
        assert_eq!(image_of(&bed, "app-2"), "db:1");

        app.up(set("testbed/never-ready", 5)).unwrap();
        app.wait_for_message("partition (5) covers all replicas");
        assert_quiet(&app);
    }
}

#[test]
fn on_delete_waits_for_the_first_pods_and_for_no_update() {
    for (kind, ready) in [("StatefulSet", "readyReplicas"), ("DaemonSet", "numberReady")] {
        let (_bed, app) = start();
        let set =
            |image| workload(kind, image).spec(json!({"updateStrategy": {"type": "OnDelete"}}));
        app.up(set("web")).unwrap();
        assert_eq!(app.state().outputs["status"][ready], 1);
        app.up(set("testbed/never-ready")).unwrap();
        app.wait_for_message("OnDelete");
    }
}

#[test]
fn a_pod_that_is_marked_uninitialized_holds_its_stateful_set() {
    let (bed, app) = start();
    let marked = |value| json!({"metadata": {"annotations": {"pod.alpha.kubernetes.io/initialized": value}}});
    let create =
        app.start_up(workload("StatefulSet", "db").spec(json!({"template": marked("false")})));
    assert_held(
        &app,
        &create,
        "pod.alpha.kubernetes.io/initialized is \"false\"; 0 of 1 replica updated and ready; Pod app-0",
    );
    bed.patch("v1", "Pod", "app-0", marked("true"));
    create.wait().unwrap();
}

#[test]
fn a_refusal_to_create_a_stateful_sets_pod_is_explained() {
    let (_bed, app) = start();
    let set = workload("StatefulSet", "db").pod_spec(json!({"serviceAccountName": "absent"}));
    app.up(set.option("graceSeconds", "0"))
        .failed(&["cannot create pods", "serviceaccount \"absent\" not found"]);
}

#[test]
fn a_daemon_set_names_the_nodes_that_its_pods_do_not_fit() {
    let (bed, app) = start();
    let pool = &bed.namespace;
    for (name, gpus) in [("large", "1"), ("small-1", "0"), ("small-2", "0")] {
        let room = json!({"cpu": "100", "memory": "100Gi", "pods": "100", "example.com/gpu": gpus});
        // The taint keeps other tests' pods away.
        let node = json!({
            "metadata": {"name": format!("{pool}-{name}"), "labels": {"pool": pool}},
            "spec": {"taints": [{"key": "pool", "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room},
        });
        bed.client().post("/api/v1/nodes", &node).ok();
    }
    let create = app.start_up(workload("DaemonSet", "").pod_spec(json!({
        "nodeSelector": {"pool": pool},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
        "containers": [{"name": "main", "image": "agent", "resources": {"limits": {"example.com/gpu": "1"}}}],
    })));
    let tells_all = |status: &String| {
        status.starts_with("Insufficient example.com/gpu")
            && status.contains("available on 1 of 3 nodes")
    };
    testbed::until("the reason", || app.statuses().iter().any(tells_all));
    bed.delete("apps/v1", "DaemonSet", "app");
    create.wait().failed(&["it was deleted", "-small-1", "-small-2"]);
}

#[test]
fn replica_sets_and_replication_controllers_wait_for_their_pods() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let controller = objects::deployment("old", "testbed/ready-when:go").with(
        json!({"apiVersion": "v1", "kind": "ReplicationController", "spec": {"selector": null}}),
    );
    let creates = [("set", workload("ReplicaSet", "testbed/ready-when:go")), ("old", controller)]
        .map(|(name, object)| {
            let resource = provider.resource(name);
            let create = resource.start_up(object);
            assert_held(&resource, &create, "0 of 1 replica available");
            create
        });
    bed.signal("go");
    creates.into_iter().for_each(|create| assert_eq!(create.wait().unwrap(), Change::Create));
}

#[test]
fn a_stateful_set_may_take_its_headless_services_name() {
    let bed = Bed::new();
    let service = objects::service("app")
        .with(json!({"metadata": {"name": null}, "spec": {"clusterIP": "None"}}));
    let set =
        workload("StatefulSet", "db").spec(json!({"serviceName": "${service.metadata.name}"}));
    let stack = testbed::Stack::yaml(
        &bed,
        &objects::program([("service".into(), service), ("set".into(), set)]),
    );
    stack.up().ok();
    assert_eq!(bed.wait_for("apps/v1", "StatefulSet", "app")["status"]["readyReplicas"], 1);
}
