//! Services and Ingresses wait for what they promise, and for nothing else.

use serde_json::json;
use testbed::faults::{Call, Proxy};
use testbed::{Bed, Stack};

use crate::harness::objects::{self, With};
use crate::harness::{Launch, Provider};

#[test]
fn a_service_with_unready_or_absent_pods_is_created_by_one_request_and_no_wait() {
    let bed = Bed::new();
    bed.apply(objects::deployment("unready", "testbed/never-ready"));
    testbed::until("a running pod", || {
        bed.list("v1", "Pod").iter().any(|pod| pod["status"]["phase"] == "Running")
    });
    let provider = Provider::start(&bed);
    for app in ["unready", "absent"] {
        let service = provider.resource(app);
        service.up(objects::service(app)).unwrap();
        // Any wait that lasts shows a status line.
        assert_eq!(service.statuses(), [""; 0]);
    }
    let requests = bed.requests().into_iter().filter(|request| !request.resource.is_empty());
    let requests: Vec<_> = requests.map(|it| format!("{} {}", it.verb, it.resource)).collect();
    // A run reads kube-system once, beside its first create, to record its cluster.
    let (for_cluster, for_objects): (Vec<_>, Vec<_>) =
        requests.iter().partition(|request| *request == "get namespaces");
    assert_eq!(for_objects, ["patch services", "patch services"]);
    assert_eq!(for_cluster.len(), 1);
}

#[test]
fn an_ingress_of_any_version_returns_on_the_watch_event_with_its_address() {
    let old_backend = json!({"backend": {"serviceName": "redirect", "servicePort": "use-annotation"}, "rules": null});
    for api_version in ["extensions/v1beta1", "networking.k8s.io/v1beta1", "networking.k8s.io/v1"] {
        let bed = Bed::old();
        let proxy = Proxy::start(&bed);
        let provider = Launch::new(&bed).env("KUBECONFIG", &proxy.kubeconfig_path).start();
        let spec = if api_version.ends_with("beta1") { old_backend.clone() } else { json!({}) };
        let ingress =
            objects::ingress("web").with(json!({"apiVersion": api_version, "spec": spec}));
        let web = provider.resource("web");
        let creating = web.start_up(ingress.annotated("testbed/load-balancer", "never"));
        web.wait_for_message("no address yet");
        testbed::until("the watch", || {
            requests_for_objects(&proxy).contains(&"WATCH ingresses".into())
        });
        assert!(!creating.is_finished(), "the wait ended with no address");

        let status = json!({"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}});
        bed.patch_status(api_version, "Ingress", "web", status.clone());
        creating.wait().unwrap();
        assert_eq!(web.state().outputs["status"], status);

        let mut requests = requests_for_objects(&proxy);
        // Events only explain a wait that has gone on.
        requests.retain(|request| !request.ends_with(" events"));
        // The last one renames the create's field manager.
        let expected = ["PATCH ingresses", "WATCH ingresses", "PATCH ingresses"];
        assert_eq!(requests, expected, "{api_version}");
    }
}

/// `<method> <resource>` of each request in a namespace, which leaves out discovery and OpenAPI.
fn requests_for_objects(proxy: &Proxy) -> Vec<String> {
    let describe = |call: Call| {
        let resource = call.uri.split_once("/namespaces/")?.1.split(['/', '?']).nth(1)?;
        Some(format!("{} {resource}", if call.is_watch() { "WATCH" } else { &call.method }))
    };
    proxy.history().into_iter().filter_map(|(call, _)| describe(call)).collect()
}

#[test]
fn each_ingress_version_exports_its_hostname_on_the_first_up() {
    let bed = Bed::old();
    let stack = Stack::typescript(
        &bed,
        r#"
        const service = new k8s.core.v1.Service("web", { spec: { selector: { app: "absent" }, ports: [{ name: "http", port: 80 }] } });
        const metadata = (name: string) => ({ name, annotations: { "testbed/load-balancer": "after:1" } });
        const rules = (...backends: any[]) => [{ http: { paths: backends.map((backend) => ({ path: "/", pathType: "Prefix", backend })) } }];
        const old = {
            backend: { serviceName: service.metadata.name, servicePort: 80 },
            rules: rules({ serviceName: service.metadata.name, servicePort: "http" }, { serviceName: "redirect", servicePort: "use-annotation" }),
        };
        const current = {
            defaultBackend: { resource: { apiGroup: "example.com", kind: "Bucket", name: "assets" } },
            rules: rules({ service: { name: service.metadata.name, port: { number: 80 } } }, { service: { name: "redirect", port: { name: "use-annotation" } } }),
        };
        export const hostnames = [
            new k8s.extensions.v1beta1.Ingress("a", { metadata: metadata("a"), spec: old }),
            new k8s.networking.v1beta1.Ingress("b", { metadata: metadata("b"), spec: old }),
            new k8s.networking.v1.Ingress("c", { metadata: metadata("c"), spec: current }),
        ].map((ingress) => ingress.status.loadBalancer.ingress[0].hostname);
        "#,
    );
    let warnings = stack.up().ok().warnings();
    // The beta versions are indeed deprecated.
    assert!(warnings.iter().all(|warning| warning.contains("deprecated")), "{warnings:#?}");
    let expected = ["a", "b", "c"].map(|name| format!("{name}.{}.lb.test", bed.namespace));
    assert_eq!(stack.outputs()["hostnames"], json!(expected));
}
