//! Services and Ingresses wait for what they promise, and for nothing else.

use serde_json::json;
use testbed::{Bed, Stack};

use crate::harness::objects::{self, With};
use crate::harness::{Provider, assert_within_a_second};

#[test]
fn a_service_with_unready_or_absent_pods_is_created_within_a_second() {
    let bed = Bed::new();
    bed.apply(objects::deployment("unready", "testbed/never-ready"));
    testbed::until("a running pod", || {
        bed.list("v1", "Pod").iter().any(|pod| pod["status"]["phase"] == "Running")
    });
    for app in ["unready", "absent"] {
        assert_within_a_second(|number| {
            let service = objects::service(app)
                .with(json!({"metadata": {"name": format!("{app}-{number}")}}));
            let resource = Provider::start(&bed).resource(app);
            let start = std::time::Instant::now();
            resource.up(service).unwrap();
            start.elapsed()
        });
    }
    assert!(
        bed.requests()
            .iter()
            .all(|request| !["pods", "endpoints", "endpointslices"].contains(&&*request.resource))
    );
}

#[test]
fn an_ingress_of_any_version_returns_within_a_second_of_its_address() {
    let bed = Bed::old();
    let provider = Provider::start(&bed);
    let old_backend = json!({"backend": {"serviceName": "redirect", "servicePort": "use-annotation"}, "rules": null});
    for (index, api_version) in
        ["extensions/v1beta1", "networking.k8s.io/v1beta1", "networking.k8s.io/v1"]
            .iter()
            .enumerate()
    {
        assert_within_a_second(|number| {
            let name = format!("web-{index}-{number}");
            let spec = if api_version.ends_with("beta1") { old_backend.clone() } else { json!({}) };
            let ingress =
                objects::ingress(&name).with(json!({"apiVersion": api_version, "spec": spec}));
            let resource = provider.resource(&name);
            let creating = resource.start_up(ingress.annotated("testbed/load-balancer", "never"));
            testbed::until("a status line", || !resource.statuses().is_empty());
            bed.patch_status(
                api_version,
                "Ingress",
                &name,
                json!({"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}}),
            );
            let start = std::time::Instant::now();
            creating.wait().unwrap();
            start.elapsed()
        });
    }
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
