use k8s::object::{Gvk, Json, ObjectRef};
use k8s::openapi::Document;
use serde_json::json;

use super::defaults::{Answer, DefaultSearch};
use super::listing::{Skipped, import_file, reason_to_skip, reason_to_skip_release};
use super::written::{OtherPrograms, written_fields};
use crate::helm::history::History;
use crate::pulumi::path::Path;
use crate::testing::yaml;

fn parse(text: &str) -> Json {
    yaml(text).to_json().unwrap()
}

/// A `v1` object named `a`. Each of the `managers` is a name, with its operation or its subresource, and
/// the paths that it owns.
fn object(kind: &str, fields: &str, managers: &[(&str, &str)]) -> Json {
    let mut object = parse(fields);
    object["apiVersion"] = "v1".into();
    object["kind"] = kind.into();
    object["metadata"]["name"] = "a".into();
    let entry = |(writer, paths): &(&str, &str)| {
        let (manager, how) = writer.split_once(' ').unwrap_or((writer, "Update"));
        let mut entry = json!({"manager": manager, "apiVersion": "v1", "fieldsV1": {}});
        entry[if how == "scale" { "subresource" } else { "operation" }] = how.into();
        for path in paths.split_whitespace() {
            let field = path
                .split('.')
                .fold(&mut entry["fieldsV1"], |set, key| &mut set[format!("f:{key}")]);
            *field = json!({});
        }
        entry
    };
    if !managers.is_empty() {
        object["metadata"]["managedFields"] = managers.iter().map(entry).collect();
    }
    object
}

#[test]
fn only_what_the_authors_own_is_written() {
    let fields = "{metadata: {annotations: {note: x}}, spec: {a: 1, b: 2, c: 3}}";
    let other = "metadata.annotations.note spec.b";
    for (managers, left_out, kept) in [
        // Nobody owns `c`.
        (vec![("kubectl-create", "spec.a spec.b")], "{a: 1, b: 2}", "{a: 1, b: 2}"),
        (vec![("helm", "spec.a"), ("kube-controller-manager", other)], "{a: 1}", "{a: 1}"),
        (vec![("helm", "spec.a"), ("injector", other)], "{a: 1}", "{a: 1, b: 2}"),
        (
            vec![("script", "spec.a spec.c"), ("injector", other)],
            "{a: 1, c: 3}",
            "{a: 1, b: 2, c: 3}",
        ),
        (vec![("helm", "spec.a"), ("keda scale", "spec.b")], "{a: 1}", "{a: 1}"),
        (vec![("helm", "spec.a"), ("kubectl scale", "spec.b")], "{a: 1, b: 2}", "{a: 1, b: 2}"),
    ] {
        let live = object("Widget", fields, &managers);
        for (others, spec) in [(OtherPrograms::LeaveOut, left_out), (OtherPrograms::Keep, kept)] {
            let expected = object("Widget", &format!("spec: {spec}"), &[]);
            assert_eq!(written_fields(&live, others), expected, "{managers:?} {others:?}");
        }
    }
}

#[test]
fn a_field_without_an_owner_is_kept_where_that_proves_nothing() {
    let untracked = object("Widget", "spec: {a: 1}", &[]);
    assert_eq!(written_fields(&untracked, OtherPrograms::LeaveOut), untracked);

    let mut converted = object("Widget", "spec: {a: 1}", &[("kubectl-create", "spec.old")]);
    converted["apiVersion"] = "v2".into();
    assert_eq!(written_fields(&converted, OtherPrograms::LeaveOut)["spec"], json!({"a": 1}));

    let managers = [
        ("kubectl Apply", "stringData.applied"),
        ("operator", "data.added"),
        ("kube-controller-manager", "data.token"),
    ];
    let secret = object("Secret", "data: {applied: eA==, added: eA==, token: eA==}", &managers);
    let keys = &written_fields(&secret, OtherPrograms::LeaveOut)["data"];
    assert_eq!(*keys, parse("{applied: eA==, added: eA==}"));
}

/// A server that defaults `kind` and, for the kind `b`, `detail`. Its admission sets `class`, its
/// validation needs `port`, and a policy needs `safe` without saying so.
fn create(mut body: Json) -> Answer {
    if body["spec"]["port"].is_null() {
        return Answer::Refused(vec![Path::of(&["spec", "port"])]);
    }
    if body["spec"]["safe"].is_null() {
        return Answer::Refused(Vec::new());
    }
    let spec = body["spec"].as_object_mut().unwrap();
    if spec.entry("kind").or_insert("a".into()) == "b" {
        spec.entry("detail").or_insert(1.into());
    }
    let limits = spec.entry("limits").or_insert(json!({})).as_object_mut().unwrap();
    limits.entry("most").or_insert(10.into());
    let owned: Json = spec.keys().map(|key| (format!("f:{key}"), json!({}))).collect();
    spec.entry("class").or_insert("standard".into());
    body["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:spec": owned}}]);
    Answer::Accepted(body)
}

#[test]
fn only_what_comes_back_by_defaulting_is_left_out() {
    let schema = parse(
        r#"components: {schemas: {io.k8s.Service: {
             x-kubernetes-group-version-kind: [{group: "", version: v1, kind: Service}],
             properties: {spec: {properties: {class: {}, detail: {}, kind: {}, note: {}, port: {}, safe: {},
                                              limits: {properties: {most: {}}}}}}}}}"#,
    );
    let document = Document::parse(schema.to_string().as_bytes()).unwrap();
    let all =
        "{class: standard, detail: 1, kind: b, note: x, port: 1, safe: true, limits: {most: 10}}";
    let shortest = "{class: standard, kind: b, note: x, port: 1, safe: true}";
    let with_limits =
        "{class: standard, kind: b, note: x, port: 1, safe: true, limits: {most: 10}}";
    for (owner, expected) in [
        (("kubectl-create", "spec.limits.most"), shortest),
        (("kubectl Apply", "spec.limits.most"), with_limits),
        (("kubectl Apply", "spec"), shortest),
        // Another manager's value that is owned whole must be applied as it is.
        (("argocd", "spec.limits"), with_limits),
    ] {
        let fields = format!("spec: {all}");
        let live = object("Service", &fields, &[owner]);
        let schema = document.schema(&Gvk::new("v1", "Service"));
        let mut search = DefaultSearch::new(object("Service", &fields, &[]), &live, schema);
        while let Some(body) = search.next_body() {
            search.learn(create(body));
        }
        assert_eq!(search.result()["spec"], parse(expected), "{owner:?}");
    }
}

#[test]
fn what_controllers_kubernetes_or_pulumi_made_is_skipped() {
    let controller = |name: &str| Some(Skipped::MadeByController(name.into()));
    let bound = ("kube-controller-manager", "spec.volumeName");
    for (metadata, managers, expected) in [
        ("{}", vec![], None),
        ("{}", vec![("kubectl-create", "spec.a"), bound], None),
        ("{}", vec![("script", "spec.a spec.b"), bound], None),
        ("{}", vec![("script", "spec.a"), ("backup-operator", "metadata.labels")], None),
        (
            "{}",
            vec![("kube-controller-manager", "spec.a spec.b"), ("kubectl-edit", "spec.c")],
            Some(Skipped::MadeByKubernetes),
        ),
        ("{}", vec![("argocd-controller", "spec.a")], controller("argocd-controller")),
        ("{}", vec![("pulumi-kubernetes-1 Apply", "spec.a")], Some(Skipped::WrittenByPulumi)),
        ("{ownerReferences: [{kind: Job}]}", vec![], Some(Skipped::Owned("Job".into()))),
        ("{annotations: {helm.sh/hook: test}}", vec![("helm", "spec")], Some(Skipped::HelmHook)),
        ("{labels: {owner: helm, name: a}}", vec![], Some(Skipped::HelmRecord)),
        ("{deletionTimestamp: now}", vec![], Some(Skipped::BeingDeleted)),
    ] {
        let listed = object("Secret", &format!("metadata: {metadata}"), &managers);
        let reason = reason_to_skip(&Gvk::new("v1", "Secret"), &listed);
        assert_eq!(reason, expected, "{metadata} {managers:?}");
    }
    for (labels, manager, expected) in [
        ("status: deployed", "Helm", None),
        ("status: failed", "helm", None),
        ("status: uninstalled", "helm", Some(Skipped::Uninstalled)),
        ("status: deployed", "helm-controller", controller("helm-controller")),
        ("status: deployed", "pulumi-resource-kubernetes", Some(Skipped::WrittenByPulumi)),
        ("status: deployed, pulumi-revision: a-1", "helm", Some(Skipped::WrittenByPulumi)),
    ] {
        let fields = format!("metadata: {{labels: {{version: '1', {labels}}}}}");
        let history = History::of(&[object("Secret", &fields, &[(manager, "data")])]);
        assert_eq!(reason_to_skip_release(&history), expected, "{labels} {manager}");
    }
}

#[test]
fn resources_get_distinct_names_that_start_with_a_letter() {
    let objects = ["shop/a.b", "shop/a:b", "1st/a"]
        .map(|id| ObjectRef::from_id(Gvk::new("v1", "Service"), id));
    let file = import_file(&objects);
    assert_eq!(
        [0, 1, 2].map(|index| &file["resources"][index]["name"]),
        ["shop-a-b-service", "shop-a-b-service-2", "ns-1st-a-service"]
    );
    assert_eq!(file["resources"][0]["type"], "kubernetes:core/v1:Service");
}
