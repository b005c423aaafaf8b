//! What a chart sees of the cluster when discovery fails. A child that is not rendered is deleted.

use testbed::faults::{Fault, Proxy};

use super::construct::{construct, names};
use super::*;
use crate::harness::Failed;
use crate::harness::objects::crd;

/// Renders, as a v4 and as a v3 Chart, a chart whose only object needs `kind`, while the first
/// `count` requests for the kinds of `api_version` are refused. Gives whether the object is there.
fn render(
    bed: &Bed,
    kind: &str,
    api_version: &str,
    code: u16,
    count: usize,
) -> [Result<bool, Failure>; 2] {
    let proxy = Proxy::start(bed);
    let provider =
        Launch::new(bed).env("KUBECONFIG", &proxy.kubeconfig_path).tools(&[Tool::Helm3]).start();
    let text = format!(
        "{{{{ if .Capabilities.APIVersions.Has {kind:?} }}}}\n{}{{{{ end }}}}",
        config_map("child", "")
    );
    let chart = write_chart(provider.scratch(), "app", &[("templates/child.yaml", &text)]);
    let spoil = || {
        let path = format!("/apis/{api_version}");
        proxy.spoil(count, Fault::Refuse(code), move |call| call.uri == path);
    };
    spoil();
    let v4 =
        construct(&provider, CHART, json!({"chart": chart})).map(|all| names(&all) == ["child"]);
    spoil();
    let v3 = template(&provider, json!({"path": chart})).map(|all| all.len() == 1);
    assert!(proxy.faults_injected() >= 2);
    [v4, v3]
}

#[test]
fn a_group_that_fails_is_retried_if_the_chart_asks_about_it_and_else_left_out() {
    const INGRESS: &str = "networking.k8s.io/v1/Ingress";
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let (extension, widget) = (format!("{group}/v1"), format!("{group}/v1/Widget"));
    bed.apply(crd(&group, "Widget"));
    bed.list(&extension, "Widget");
    testbed::until("the group to be listed", || {
        bed.client().get("/apis").unwrap().to_string().contains(&extension)
    });
    for (kind, api_version, code, count) in [
        (INGRESS, "networking.k8s.io/v1", 503, 2),
        (&widget, &extension, 503, 7),
        (INGRESS, &extension, 403, usize::MAX),
        (INGRESS, &extension, 500, usize::MAX),
    ] {
        for has_child in render(&bed, kind, api_version, code, count) {
            assert!(has_child.unwrap(), "{kind} while {api_version} answers {code}");
        }
    }
    for (kind, api_version) in [(INGRESS, "networking.k8s.io/v1"), (&widget, &extension)] {
        for result in render(&bed, kind, api_version, 403, usize::MAX) {
            result.failed(&[api_version, "could lose objects"]);
        }
    }
}

#[test]
fn a_v3_chart_fails_if_its_cluster_never_answers() {
    let bed = Bed::new();
    let proxy = Proxy::start(&bed);
    proxy.set(|_| Some(Fault::Refuse(401)));
    let mut closed = bed.admin.kubeconfig.clone();
    closed["clusters"][0]["cluster"]["server"] =
        format!("https://127.0.0.1:{}", testbed::free_port()).into();
    let widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}";
    for kubeconfig in [json!(closed.to_string()), json!(proxy.kubeconfig_path)] {
        let config = json!({"kubeconfig": kubeconfig});
        let provider = Launch::new(&bed).config(config).tools(&[Tool::Helm3]).start();
        let chart = write_chart(provider.scratch(), "app", &[("templates/a.yaml", widget)]);
        template(&provider, json!({"path": chart})).failed(&["cannot ask the cluster"]);
        // Whether a kind is namespaced decides the name of its children.
        let given = json!({
            "path": chart, "kube_version": "v1.30.0", "api_versions": ["v1"], "namespace": "shop",
        });
        template(&provider, given).failed(&["cannot ask the cluster"]);
    }
}
