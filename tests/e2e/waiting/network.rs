use std::net::TcpListener;

use super::*;

#[test]
fn an_ingress_without_an_address_waits_and_a_blank_one_passes_with_a_warning() {
    let (bed, app) = start();
    let create = app.start_up(objects::ingress("app").annotated("testbed/load-balancer", "never"));
    assert_held(&app, &create, "no address yet");
    bed.patch_status(
        "networking.k8s.io/v1",
        "Ingress",
        "app",
        json!({"loadBalancer": {"ingress": [{}]}}),
    );
    create.wait().unwrap();
    app.wait_for_message("published no hostname or IP");
    assert_eq!(app.warnings().len(), 1);
}

#[test]
fn endpoints_are_awaited_when_asked_on_old_and_new_servers() {
    for bed in [Bed::new(), Bed::old()] {
        let provider = Provider::start(&bed);
        bed.apply(objects::deployment("app", "testbed/ready-when:go"));
        let waits = [("ingress", objects::ingress("app")), ("service", objects::service("app"))]
            .map(|(name, object)| {
                let resource = provider.resource(name);
                (resource.start_up(object.option("waitFor", "endpoints")), resource)
            });
        waits
            .iter()
            .for_each(|(create, resource)| assert_held(resource, create, "0 of 1 endpoint ready"));
        bed.signal("go");
        for (create, resource) in waits {
            create.wait().unwrap();
            assert_quiet(&resource);
        }
    }
}

#[test]
fn reachable_waits_until_the_address_accepts_a_connection() {
    let (_bed, app) = start();
    // A socket that is bound but not listening keeps the port ours, and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    let service =
        objects::service("app").spec(json!({"type": "LoadBalancer", "ports": [{"port": port}]}));
    let create = app.start_up(service.option("waitFor", "reachable"));
    assert_held(&app, &create, &format!("not reachable yet: 127.0.0.1:{port}: connection refused"));
    let _listener = crate::harness::block_on(async { socket.listen(8) }).unwrap();
    create.wait().unwrap();
}

#[test]
fn an_ingress_is_probed_by_its_hostname_and_only_when_asked() {
    let (_bed, app) = start();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let ports = json!([{"HTTP": listener.local_addr().unwrap().port()}]).to_string();
    let ingress = objects::ingress("app")
        .annotated("testbed/address", "localhost")
        .annotated("alb.ingress.kubernetes.io/listen-ports", &ports);
    app.up(ingress.clone()).unwrap();
    assert!(listener.accept().is_err());
    app.up(ingress.option("waitFor", "reachable")).unwrap();
    assert!(listener.accept().is_ok());
}
