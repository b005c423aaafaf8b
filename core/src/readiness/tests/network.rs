use super::*;

const ADDRESS: &str = "status: {loadBalancer: {ingress: [{hostname: lb.test, ip: 127.0.0.1}]}}";
const INGRESSES: [&str; 3] = [
    "extensions/v1beta1 Ingress",
    "networking.k8s.io/v1beta1 Ingress",
    "networking.k8s.io/v1 Ingress",
];
const V1: &str = INGRESSES[2];

fn slice(ready: bool) -> Json {
    let endpoint = format!("{{conditions: {{ready: {ready}}}, targetRef: {{kind: Pod, name: a}}}}");
    let labels = "metadata: {labels: {kubernetes.io/service-name: app}}";
    object("discovery.k8s.io/v1 EndpointSlice", &format!("{labels}, endpoints: [{endpoint}]"))
}

#[test]
fn a_service_waits_for_nothing_but_a_load_balancers_address() {
    for (yaml, expected) in [
        ("spec: {selector: {app: absent}}".into(), "ready"),
        ("spec: {type: LoadBalancer}".into(), "waiting: no address yet"),
        (format!("spec: {{type: LoadBalancer, selector: {{app: absent}}}}, {ADDRESS}"), "ready"),
    ] {
        case("v1 Service", &yaml).is(expected);
    }
}

#[test]
fn an_ingress_waits_for_its_address_and_hints_when_none_comes() {
    for kind in INGRESSES {
        case(
            kind,
            &format!("spec: {{backend: {{serviceName: absent, servicePort: 80}}}}, {ADDRESS}"),
        )
        .is("ready");
        case(kind, "spec: {}").after(29).is("waiting: no address yet");
    }
    for (spec, cause) in
        [("{}", "no ingressClassName"), ("{ingressClassName: alb}", "class \"alb\"")]
    {
        let Readiness::Waiting(reason) =
            case(V1, &format!("spec: {spec}")).after(30).verdict().readiness
        else {
            panic!("not waiting");
        };
        assert!(reason.contains(cause) && reason.contains("pulumi.com/skipAwait"), "{reason}");
    }
}

#[test]
fn a_blank_address_is_accepted_after_a_while() {
    let blank = case(V1, "status: {loadBalancer: {ingress: [{}]}}");
    assert_eq!(blank.verdict().recheck_after, Some(Duration::from_secs(5)));
    blank.is("waiting: no address yet");
    blank.after(5).is("ready: its controller has accepted it, but published no hostname or IP");
}

#[test]
fn endpoints_need_a_ready_pod_that_the_current_selector_matches() {
    let service = |revision| {
        let spec = format!("spec: {{selector: {{controller-revision-hash: {revision}}}}}");
        case("v1 Service", &spec).wait_for("endpoints").with([pod("a", "x", "1", READY)])
    };
    service("r1").with([slice(true)]).is("ready");
    service("r1").with([slice(false)]).is("waiting: 0 of 1 endpoint ready");
    service("r2")
        .with([slice(true)])
        .is("waiting: no ready pod matches controller-revision-hash=r2");

    let old_server = service("r1").forbidding(Relation::EndpointSlices);
    old_server.clone().with([object("v1 Endpoints", "subsets: [{addresses: [{}]}]")]).is("ready");
    old_server
        .forbidding(Relation::Endpoints)
        .is("degraded: cannot read the Endpoints objects that show whether it is ready; forbidden");
}

#[test]
fn endpoints_of_an_ingress_cover_every_form_of_backend() {
    for (backend, expected) in [
        ("{service: {name: app, port: {number: 80}}}", "ready"),
        ("{service: {name: app, port: {name: http}}}", "ready"),
        ("{serviceName: app, servicePort: http}", "ready"),
        ("{serviceName: app, servicePort: 81}", "waiting: Service app has no port 81"),
        ("{service: {name: absent, port: {number: 80}}}", "waiting: Service absent does not exist"),
        ("{serviceName: redirect, servicePort: use-annotation}", "ready"),
        ("{service: {name: redirect, port: {name: use-annotation}}}", "ready"),
        ("{resource: {kind: Bucket, name: absent}}", "ready"),
    ] {
        let places =
            ["defaultBackend: B", "backend: B", "rules: [{http: {paths: [{backend: B}]}}]"];
        for spec in places.map(|place| place.replace(": B", &format!(": {backend}"))) {
            case(V1, &format!("spec: {{{spec}}}, {ADDRESS}"))
                .with([
                    object("v1 Service", "spec: {ports: [{name: http, port: 80}]}"),
                    slice(true),
                ])
                .wait_for("endpoints")
                .is(expected);
        }
    }
}

#[test]
fn reachable_probes_the_objects_own_address_on_the_ports_that_it_serves() {
    let listeners =
        "metadata: {annotations: {alb.ingress.kubernetes.io/listen-ports: '[{\"HTTPS\": 8443}]'}}";
    for (kind, yaml, ports) in [
        (V1, "spec: {rules: [{host: elsewhere.test}]}", &[80][..]),
        (V1, "spec: {tls: [{hosts: ['*.a.test']}], rules: [{host: x.a.test}]}", &[443]),
        (
            V1,
            "spec: {tls: [{hosts: [a.test]}], rules: [{host: a.test}, {host: b.test}]}",
            &[80, 443],
        ),
        (V1, listeners, &[8443]),
        (
            "v1 Service",
            "spec: {type: LoadBalancer, ports: [{port: 53, protocol: UDP}, {port: 5432}]}",
            &[5432],
        ),
    ] {
        let exposed = case(kind, &format!("{yaml}, {ADDRESS}")).wait_for("reachable");
        assert_eq!(exposed.probe(), Probe { hosts: vec!["lb.test".into()], ports: ports.into() });
        exposed.is("ready");
        let refused = ProbeError::Connect {
            address: ([127, 0, 0, 1], 80).into(),
            kind: std::io::ErrorKind::ConnectionRefused,
        };
        Case { probe_result: Err(refused), ..exposed }
            .is("waiting: not reachable yet: 127.0.0.1:80: connection refused");
    }
    assert_eq!(case(V1, ADDRESS).verdict().probe, None);
    case("v1 Service", "spec: {}")
        .wait_for("reachable")
        .is("failed: waitFor: reachable needs a Service of type LoadBalancer");
}
