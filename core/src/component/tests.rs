use serde_json::json;

use super::chart::{Rendered, staged_hooks};
use super::decoded::{Collector, set_default_namespace};
use super::placeholders::{
    Placeholder, has_unknown_collection, merge_renderings, with_placeholders,
};
use super::*;
use crate::config::Config;
use crate::helm::secrets::{Coverage, OtherRenderings};
use crate::helm::values::merge_values;
use crate::manifest::order::Stage;
use crate::manifest::{Origin, read_text};
use crate::pulumi::findings::Findings;
use crate::pulumi::value::Value;
use crate::testing::yaml;
use k8s::object::{Json, Object};

fn drafts(text: &str) -> Vec<Draft> {
    Draft::from_documents(read_text("app.yaml", text).unwrap()).unwrap()
}

fn build(drafts: Vec<Draft>, prefix: &str, options: &str) -> (Vec<Child>, Findings) {
    let (scopes, options, config) = (Scopes::of_drafts(&drafts), yaml(options), Config::default());
    let settings =
        Settings { prefix, namespace: "home", scopes: &scopes, options: &options, config: &config };
    let mut findings = Findings::default();
    (children(drafts, &settings, &mut findings).members, findings)
}

#[test]
fn children_are_named_after_their_final_namespace() {
    let text = "
{apiVersion: core/v1, kind: ConfigMap, metadata: {name: a}, data: {v: first}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: home}, data: {v: last, gone: null}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: b, namespace: kept}}
---
{apiVersion: x.io/v1, kind: Widget, metadata: {name: c}, list: [null, {gone: null}]}
---
{apiVersion: x.io/v1, kind: Stranger, metadata: {name: d}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: e}
spec: {group: x.io, scope: Namespaced, names: {kind: Widget}}";
    let (children, findings) = build(drafts(text), "app", "null");
    let urns: Vec<_> =
        children.iter().map(|child| format!("{}::{}", child.token, child.name)).collect();
    insta::assert_snapshot!(urns.join("\n"), @"
    kubernetes:core/v1:ConfigMap::app:home/a
    kubernetes:rbac.authorization.k8s.io/v1:ClusterRole::app:kept/b
    kubernetes:x.io/v1:Widget::app:home/c
    kubernetes:x.io/v1:Stranger::app:d
    kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition::app:e
    ");
    assert_eq!(children[0].inputs.get("data"), &yaml("{v: last}"));
    assert_eq!(children[2].inputs.get("list"), &yaml("[null, {gone: null}]"));
    assert_eq!(
        findings.warnings[0],
        "app.yaml, line 4: ConfigMap home/a is declared twice, and this declaration replaces the one from app.yaml, line 2."
    );
    assert!(findings.warnings[1].contains("Stranger d gets no default namespace"));
    assert_eq!(build(drafts(text), "", "null").0[0].name, "home/a");
}

#[test]
fn every_object_without_an_identity_is_reported() {
    let text = "kind: Pod\n---\n{apiVersion: v1, kind: Pod, metadata: {generateName: a}}\n---\n\
                {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: no}}\n---\n{apiVersion: a/b/c, kind: Pod}";
    insta::assert_snapshot!(build(drafts(text), "", "null").1.into_result().unwrap_err(), @r#"
    app.yaml, line 1: an object needs both apiVersion and kind
    app.yaml, line 3: this Pod needs a metadata.name, from which its Pulumi name is made
    app.yaml, line 5: metadata.namespace of this Pod is not text; put it in quotes
    app.yaml, line 7: "a/b/c Pod" is not an apiVersion and a kind, such as "apps/v1 Deployment"
    "#);
}

#[test]
fn a_childs_own_options_beat_the_components() {
    let text = "
{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {pulumi.com/skipAwait: 'false'}}, pulumiOptions: {timeoutSeconds: 1}}
---
{apiVersion: v1, kind: Pod, metadata: {name: b}}";
    let (children, _) =
        build(drafts(text), "", "{skipAwait: true, timeoutSeconds: 9, waitFor: [ready]}");
    let annotations =
        |index: usize| known_json(children[index].inputs.at(&["metadata", "annotations"]));
    assert_eq!(
        annotations(0),
        json!({"pulumi.com/skipAwait": "false", "pulumi.com/waitFor": "[\"ready\"]"})
    );
    assert_eq!(annotations(1)["pulumi.com/skipAwait"], "true");
    assert_eq!(annotations(1)["pulumi.com/timeoutSeconds"], "9");
    assert!(build(drafts(text), "", "{}").0[1].inputs.at(&["metadata", "annotations"]).is_null());
}

#[test]
fn objects_from_the_program_keep_their_secrets_and_unknowns() {
    let list = yaml(
        "kind: List\nitems:\n\
         - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {p: {secret: x}, u: '?'}}\n\
         - {secret: {apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {k: v}}, data: {p: x}}}\n\
         - {apiVersion: v1, kind: Secret, metadata: {name: c}, stringData: {p: x}}",
    );
    let (children, _) = build(Draft::from_value(&list, &Origin::new("objs")), "", "null");
    let show = |index: usize, key| format!("{:?}", children[index].inputs.get(key));
    assert_eq!(show(0, "data"), r#"{"p": [secret], "u": [unknown]}"#);
    assert_eq!(show(1, "data"), "[secret]");
    assert_eq!(show(1, "metadata"), r#"{"labels": [secret], "name": "b", "namespace": "home"}"#);
    assert_eq!(show(2, "stringData"), "[secret]");
}

#[test]
fn a_secret_with_a_similar_stand_in_is_found_in_each_form_that_a_template_gives_it() {
    let values = yaml(
        "{a: {secret: 'Tr0ub4 d&r'}, b: {secret: {pin: '0644', port: 12000000, short: abc}}, c: plain-text}",
    );
    let others = OtherRenderings { coverage: Coverage::AllButShape, ..OtherRenderings::default() };
    let is_marked = |field: Json| {
        let mut drafts = [Draft::new(json!({"data": {"field": field}}).into(), Origin::new(""))];
        hide_secrets(&mut drafts, &values, &others, false, &mut Findings::default());
        drafts[0].object.contains_secret()
    };
    for field in [
        json!("Tr0ub4 d&r"),
        json!("TR0UB4 D&R"),
        json!("folded: Tr0ub4\n  d&r"),
        json!("postgres://app:Tr0ub4+d%26r@db"),
        json!(r#"{"password":"Tr0ub4 d\u0026r"}"#),
        json!("Authorization: Basic YXBwOlRyMHViNCBkJnI="),
        json!(["--user", "x:abc@host"]),
        json!({"Tr0ub4 d&r": "as a key"}),
        json!(420),
        json!(12000000),
        json!("1.2e+07"),
    ] {
        assert!(is_marked(field.clone()), "{field}");
    }
    for field in [json!("plain-text"), json!("abcdef"), json!(644), json!(true)] {
        assert!(!is_marked(field.clone()), "{field}");
    }
}

#[test]
fn maps_merge_and_the_rest_replaces_without_losing_a_secret() {
    let mut values = yaml("{db: {secret: {user: a, password: b}}, list: [1], gone: 1}");
    merge_values(&mut values, yaml("{db: {user: c, port: 1}, list: [2], gone: null}"));
    assert_eq!(
        values,
        yaml("{db: {user: c, password: {secret: b}, port: 1}, list: [2], gone: null}")
    );
}

#[test]
fn hooks_are_told_from_manifests_and_staged() {
    let hook = |name: &str, annotations: &str| {
        format!(
            "---\n# Source: c/templates/{name}\n{{kind: Job, metadata: {{name: {name}, annotations: {{{annotations}}}}}}}\n"
        )
    };
    let manifests = "---\n# Source: c/crds/a\n{kind: A}\n---\n{kind: B, metadata: {annotations: {helm.sh/hook: crd-install}}}\n\
                     ---\n# Source: c/templates/b\ntext: |\n  line\n";
    let hooks = [
        hook("both", "helm.sh/hook: 'post-install, pre-upgrade', helm.sh/hook-weight: '-5'"),
        hook("after", "helm.sh/hook: post-upgrade"),
        hook("never", "helm.sh/hook: 'test,pre-delete'"),
    ];
    let rendered = Rendered::read(&format!("{manifests}{}", hooks.concat())).unwrap();
    assert_eq!(rendered.manifest_text, manifests);
    assert_eq!(rendered.manifests[2].object["text"], "line\n");
    let stages: Vec<_> =
        staged_hooks(rendered.hooks).unwrap().iter().map(|hook| hook.stage).collect();
    assert_eq!(stages, [Stage::Before(-5), Stage::After(0)]);
}

#[test]
fn placeholders_have_the_type_of_the_default() {
    let values =
        yaml("{host: '?', port: '?', tls: '?', ingress: '?', hosts: ['?'], known: {secret: a}}");
    let defaults = json!({"port": 80, "tls": false, "ingress": {"enabled": false}});
    assert_eq!(
        with_placeholders(&values, &defaults, Placeholder::First),
        json!({"host": "30617", "port": 30617, "tls": true, "ingress": {"enabled": true}, "hosts": ["30617"], "known": "a"})
    );
    assert_eq!(
        with_placeholders(&values, &defaults, Placeholder::Omitted),
        json!({"hosts": ["31728"], "known": "a"})
    );
    assert!(
        has_unknown_collection(&values, &defaults)
            && !has_unknown_collection(&yaml("port: '?'"), &defaults)
    );
}

#[test]
fn what_depends_on_a_placeholder_is_unknown_and_no_object_is_lost() {
    let first = "{metadata: {name: a}, same: 1, checksum: f00, extra: 1}\n---\n\
                 {metadata: {name: b}, host: h30617}\n---\n{metadata: {name: c-30617}}";
    let second = "{metadata: {name: a}, same: 1, checksum: ba7}\n---\n{metadata: {name: d}}";
    let (drafts, has_same_objects) = merge_renderings(drafts(first), drafts(second));
    let objects = Value::Array(drafts.into_iter().map(|draft| draft.object).collect());
    let expected = "[{metadata: {name: a}, same: 1, checksum: '?', extra: '?'}, {metadata: {name: b}, host: '?'}, {metadata: {name: d}}]";
    assert_eq!((objects, has_same_objects), (yaml(expected), false));
}

#[test]
fn an_invoke_orders_lists_without_opening_them() {
    let object = |kind: &str, name: &str, namespace: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    let list = |items: [&Json; 2]| json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items});
    let (pod, space, other) =
        (object("Pod", "p", "a"), object("Namespace", "a", ""), object("Secret", "s", "a"));
    let mut collector = Collector::new(Json::clone);
    collector.add(other.clone());
    collector.add(list([&pod, &space]));
    let (mut documents, decoded) = collector.ordered();
    assert_eq!(documents, [list([&space, &pod]), other]);
    assert_eq!(
        decoded.needs_of(&pod.object_ref().unwrap()).unwrap(),
        [&space.object_ref().unwrap()]
    );

    documents.extend([space, object("Pod", "q", "")]);
    set_default_namespace(&mut documents, "home", &Scopes::default());
    let namespaces: Vec<_> = documents.iter().map(Object::namespace).collect();
    assert_eq!(namespaces, [None, Some("a"), None, Some("home")]);
}

#[test]
fn an_integer_that_pulumi_would_round_draws_a_warning() {
    let documents = read_text(
        "app.yaml",
        "a: [9007199254740992, 9223372036854775807]\n---\nb: [9007199254740993]",
    )
    .unwrap();
    let warnings: Vec<_> = rounding_warnings(&documents).collect();
    assert!(
        matches!(&warnings[..], [warning] if warning.starts_with("app.yaml, line 3: an integer"))
    );
}
