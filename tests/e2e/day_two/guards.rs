//! `guardData`.

use serde_json::{Value, json};
use testbed::{Bed, Stack};

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch, Provider};

const GUARD: &str = "pulumi.com/guardData";

fn claim(name: &str, mode: &str) -> Value {
    let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
    objects::object("v1", "PersistentVolumeClaim", name)
        .with(json!({"spec": spec}))
        .annotated("pulumi.com/skipAwait", "true")
}

fn live_claims(bed: &Bed) -> Vec<Value> {
    let claims = bed.list("v1", "PersistentVolumeClaim").into_iter();
    claims
        .filter(|it| it["metadata"]["deletionTimestamp"].is_null())
        .map(|it| it["metadata"]["uid"].clone())
        .collect()
}

#[test]
fn one_rule_guards_a_stack_against_each_way_to_lose_a_claim() {
    let bed = Bed::new();
    let stack =
        Stack::yaml(&bed, &objects::program([("data".into(), claim("data", "ReadWriteOnce"))]));
    stack.config("kubernetes:awaitRules", r#"[{"match": {}, "guardData": true}]"#).up().ok();
    let loss = format!("would delete PersistentVolumeClaim {}/data (1Gi)", bed.namespace);
    let (claims, refusal) = (live_claims(&bed), [loss.as_str(), "To go ahead"]);

    stack.edit("ReadWriteOnce", "ReadWriteMany");
    stack.preview().failed(&refusal);
    stack.up().failed(&refusal);
    stack.edit("ReadWriteMany", "ReadWriteOnce");
    let urn = stack.resource("data")["urn"].as_str().unwrap().to_owned();
    stack.run(&["preview", "--replace", &urn]).failed(&refusal);
    let labelled = |guard: &str| {
        let object =
            claim("data", "ReadWriteOnce").with(json!({"metadata": {"labels": {"a": "b"}}}));
        let mut program: Value =
            objects::program([("data".into(), object.annotated(GUARD, guard))]).parse().unwrap();
        program["resources"]["data"]["options"] = json!({"replaceOnChanges": ["metadata.labels"]});
        stack.program(&program.to_string());
        &stack
    };
    labelled("true").preview().failed(&refusal);
    stack.destroy().failed(&refusal);
    assert_eq!(live_claims(&bed), claims);

    assert_eq!(labelled("false").up().ok().changes(), ["replace data"]);
    stack.destroy().ok();
    assert_eq!(live_claims(&bed), [] as [Value; 0]);
}

#[test]
fn a_namespace_and_a_crd_are_guarded_only_while_they_hold_something() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let (name, group) =
        (format!("{}-more", bed.namespace), format!("{}.example.com", bed.namespace));
    let namespace =
        objects::object("v1", "Namespace", &name).annotated("pulumi.com/skipAwait", "true");
    let inside = claim("data", "ReadWriteOnce").with(json!({"metadata": {"namespace": name}}));
    let widget = objects::object(&format!("{group}/v1"), "Widget", "blue");
    for (holder, content, loss) in [
        (namespace, inside, format!("PersistentVolumeClaim {name}/data")),
        (objects::crd(&group, "Widget"), widget, format!("Widget {}/blue", bed.namespace)),
    ] {
        let (outer, inner) = (provider.resource(&loss), provider.resource("content"));
        outer.up(holder.annotated(GUARD, "true")).unwrap();
        inner.up(content).unwrap();
        outer.destroy().failed(&[&loss]);
        inner.destroy().unwrap();
        outer.destroy().unwrap();
    }
}

#[test]
fn a_namespace_does_not_take_a_guarded_claim_with_it() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let (namespace, data) = (provider.resource("namespace"), provider.resource("data"));
    let own = format!("{}-own", bed.namespace);
    namespace.up(objects::object("v1", "Namespace", &own)).unwrap();
    let inputs = claim("data", "ReadWriteOnce")
        .annotated(GUARD, "true")
        .with(json!({"metadata": {"namespace": own}}));
    data.up(inputs.clone()).unwrap();
    assert_eq!(data.up(inputs).unwrap(), Change::Same);
    namespace.destroy().failed(&[&format!("would delete PersistentVolumeClaim {own}/data")]);
}

#[test]
fn a_guard_that_may_not_look_refuses() {
    let bed = Bed::new();
    let set = objects::deployment("db", "db").with(json!({"kind": "StatefulSet", "spec": {
        "replicas": 0, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim("data", "ReadWriteOnce")["spec"]}],
    }}));
    let identity =
        bed.limited(json!([{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["*"]}]));
    let db = Launch::new(&bed).env("KUBECONFIG", &identity.kubeconfig_path).start().resource("db");
    db.up(set.annotated(GUARD, "true")).unwrap();
    db.destroy().failed(&["any data that it holds, which can't be listed", "forbidden"]);
    db.on(&Provider::start(&bed)).destroy().unwrap();
}

#[test]
fn a_release_and_a_chart_keep_their_guarded_claims() {
    let bed = Bed::new();
    let program = r#"
        const options = {transforms: [({props, opts}) => ({opts, props: {...props, pulumiOptions: {guardData: true}}})]};
        new k8s.helm.v3.Release("old", {name: "first", chart: "./chart", values: {keep: true}, skipAwait: true}, options);
        new k8s.helm.v4.Chart("new", {chart: "./chart", values: {keep: true, v: 4}}, options);"#;
    let stack = Stack::typescript(&bed, program);
    stack.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    let template = claim("{{ .Release.Name }}", "ReadWriteOnce");
    stack.write(
        "chart/templates/a.yaml",
        format!("{{{{ if .Values.keep }}}}{template}{{{{ end }}}}"),
    );
    stack.up().ok();
    let claims = live_claims(&bed);
    assert_eq!(claims.len(), 2);
    assert!(!json!(bed.list("v1", "PersistentVolumeClaim")).to_string().contains("guardData"));

    let [first, new] = ["first", "new"]
        .map(|name| format!("would delete PersistentVolumeClaim {}/{name}", bed.namespace));
    stack.edit("{keep: true}", "{keep: false}");
    stack.preview().failed(&[&first]);
    stack.up().failed(&[&first]);
    stack.edit("{keep: false}", "{keep: true}").edit(r#""first""#, r#""second""#);
    stack.preview().failed(&["Cannot replace", &first]);
    stack.run(&["destroy", "--continue-on-error"]).failed(&[&first, &new]);
    assert_eq!(live_claims(&bed), claims);
}
