use k8s::object::Gvk;

use super::*;
use crate::helm::secrets::OtherRenderings;
use crate::testing::yaml;

const ROLE: &str = "rbac.authorization.k8s.io/v1 Role";

/// `kind` is like `apps/v1 Deployment`.
fn object(kind: &str, name: &str, contents: &str) -> (ObjectRef, Value) {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let mut object = yaml(contents);
    object.set(&["apiVersion"], api_version.into());
    object.set(&["kind"], kind.into());
    (ObjectRef::from_id(Gvk::new(api_version, kind), name), object)
}

fn change(kind: &str, name: &str, old: &str, new: &str) -> (ObjectRef, Effect) {
    let (reference, old) = object(kind, name, old);
    (reference, Effect::Change(old, object(kind, name, new).1))
}

fn preview(effects: &[(ObjectRef, Effect)]) -> String {
    describe("upgrade", effects, str::to_owned)
}

/// The lines under the heading of one changed object.
fn details(effect: (ObjectRef, Effect)) -> String {
    let text = preview(&[effect]);
    text.lines().skip(3).map(|line| &line[2..]).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_totals_and_what_goes_or_restarts_come_first() {
    let (added, manifest) = object(ROLE, "new", "rules: [{resources: [secrets], verbs: [get]}]");
    let (job, hook) = object("batch/v1 Job", "migrate", "spec: {image: 'db:2'}");
    let web =
        change("apps/v1 Deployment", "web", "spec: {image: 'web:1'}", "spec: {image: 'web:2'}");
    let effects = [
        (added, Effect::Add(manifest)),
        (web.0.clone(), Effect::Restart),
        web,
        (object("v1 Service", "old", "{}").0, Effect::Remove),
        (job, Effect::ChangeHook(Value::Null, hook)),
    ];
    let expected = r#"Objects: 1 to remove, 1 to restart, 1 to add, 1 to change.
The upgrade will remove Service old.
The upgrade will restart Deployment web.
The upgrade will add Role new.
The upgrade will change Deployment web.
Role new (new):
  rules[0]: {resources: ["secrets"], verbs: ["get"]}
Deployment web:
  spec.image: "web:1" => "web:2"
Job migrate (new hook):
  spec.image: "db:2""#;
    assert_eq!(preview(&effects), expected);
    assert_eq!(preview(&[]), "The upgrade will change no object.");
}

#[test]
fn a_new_workload_is_shown_with_its_rights_on_the_node() {
    let pod = "spec: {hostNetwork: false, hostPID: true, volumes: [{name: root, hostPath: {path: /}}],
        containers: [{securityContext: {privileged: true, capabilities: {add: [NET_ADMIN], drop: [ALL]}}}]}";
    let (added, manifest) = object("v1 Pod", "agent", pod);
    let expected = r#"spec.containers[0].securityContext.capabilities.add: ["NET_ADMIN"]
spec.containers[0].securityContext.privileged: true
spec.hostPID: true
spec.volumes[0].hostPath: {path: "/"}"#;
    assert_eq!(details((added, Effect::Add(manifest))), expected);
}

#[test]
fn a_rule_at_the_top_of_a_role_of_twelve_is_one_change() {
    let rules: String =
        (0..12).map(|number| format!("{{resources: [r{number}], verbs: [get]}}, ")).collect();
    let old = format!("rules: [{rules}]");
    let new = format!("rules: [{{resources: [secrets], verbs: [get]}}, {rules}]");
    let added = r#"rules[0]: (none) => {resources: ["secrets"], verbs: ["get"]}"#;
    assert_eq!(details(change(ROLE, "a", &old, &new)), added);

    let edited = new.replace("[r5], verbs: [get]", "[r5], verbs: [get, delete]");
    let verb = r#"rules[6]: {resources: ["r5"], verbs: ["get"]} => {resources: ["r5"], verbs: ["get", "delete"]}"#;
    assert_eq!(details(change(ROLE, "a", &old, &edited)), format!("{added}\n{verb}"));
}

#[test]
fn lists_are_aligned() {
    for (old, new, expected) in [
        ("[a, b, c]", "[a, c]", r#"l[1]: "b" => (none)"#),
        (
            "[a, --port=1]",
            "[a, -v, --port=2]",
            "l[1]: (none) => \"-v\"\nl[2]: \"--port=1\" => \"--port=2\"",
        ),
        ("[a, b, c]", "[b, c, a]", "l[2]: moved from [0]"),
        (
            "[{name: A, value: 1}]",
            "[{name: B, value: 1}, {name: A, value: 2}]",
            "l[0]: (none) => {name: \"B\", value: 1}\nl[1].value: 1 => 2 (A)",
        ),
        (
            "[]",
            "[{name: A, value: {secret: b}}]",
            r#"l[0]: (none) => {name: "A", value: [secret]}"#,
        ),
    ] {
        assert_eq!(
            details(change("v1 Pod", "a", &format!("l: {old}"), &format!("l: {new}"))),
            expected
        );
    }
}

#[test]
fn a_long_text_is_shown_by_what_has_changed() {
    let with_text = |text: &str| format!("data: {{nginx.conf: {text:?}}}");
    let old: String = (1..=60).map(|number| format!("set $a{number};\n")).collect();
    let new = old.replace("set $a40;", "listen 8443;");
    let expected = r#"data["nginx.conf"]:
  @@ line 38
    set $a38;
    set $a39;
  - set $a40;
  + listen 8443;
    set $a41;
    set $a42;"#;
    assert_eq!(details(change("v1 ConfigMap", "a", &with_text(&old), &with_text(&new))), expected);

    // Each change in one long line shows, and not only the first.
    let old = old.replace('\n', " ");
    let new = old.replace("$a2;", "$first;").replace("$a59;", "$last;");
    let shown = details(change("v1 ConfigMap", "a", &with_text(&old), &with_text(&new)));
    assert!(
        shown.contains("$first") && shown.contains("$last") && !shown.contains("$a30"),
        "{shown}"
    );
}

#[test]
fn a_change_that_many_objects_share_is_shown_once() {
    let manifest = |version| {
        let metadata = format!("metadata: {{labels: {{chart: v{version}}}}}");
        format!("{{{metadata}, spec: {{image: 'a:{version}', template: {{{metadata}}}}}}}")
    };
    let effects = ["a", "b", "c"].map(|name| change("v1 Pod", name, &manifest(1), &manifest(2)));
    let expected = r#"Objects: 3 to change.
The upgrade will change Pod a, Pod b, Pod c.
In 3 objects, metadata.labels.chart: "v1" => "v2"
Pod a, Pod b, Pod c:
  spec.image: "a:1" => "a:2""#;
    assert_eq!(preview(&effects), expected);
}

#[test]
fn a_crd_is_summed_up() {
    let crd = |fields: &str, other_version: &str| {
        let schema =
            format!("{{openAPIV3Schema: {{properties: {{spec: {{properties: {fields}}}}}}}}}");
        format!("spec: {{versions: [{{name: v1, schema: {schema}}}, {{name: {other_version}}}]}}")
    };
    let old = crd("{a: {description: old}, b: {type: string}, c: {items: {enum: [1]}}}", "v1beta1");
    let new =
        crd("{a: {description: new}, c: {items: {enum: [1, 2]}}, d: {properties: {e: {}}}}", "v2");
    let expected = "version v1beta1: removed
version v1: removes spec.b; adds spec.d; changes spec.c[*] (enum); rewords 1 description
version v2: added";
    let kind = "apiextensions.k8s.io/v1 CustomResourceDefinition";
    assert_eq!(details(change(kind, "a", &old, &new)), expected);
}

#[test]
fn a_long_preview_is_shortened_and_keeps_each_image_permission_and_port() {
    let mut effects = Vec::new();
    for number in 0..100 {
        let file = |version| format!("data: {{file: \"a\\nb{number}x{version}\\nc\"}}");
        effects.push(change("v1 ConfigMap", &format!("file-{number}"), &file(1), &file(2)));
    }
    let filler =
        |version| (0..200).map(|number| format!("a{number}x{version}\\n")).collect::<String>();
    let config = |version| format!("data: {{file: \"{}listen 808{version}\"}}", filler(version));
    effects.push(change("v1 ConfigMap", "proxy", &config(1), &config(2)));
    let operand = |version| {
        format!("spec: {{notes: \"{}\", sidecar: 'quay.io/a:v{version}'}}", filler(version))
    };
    effects.push(change("example.com/v1 Database", "main", &operand(1), &operand(2)));
    let policy = |verb| format!("data: {{file: \"{}verbs:\\n- get\\n- {verb}\"}}", filler(verb));
    effects.push(change("v1 ConfigMap", "policy", &policy(3), &policy(4321)));
    let resources: String = (0..200).map(|number| format!("resource{number}, ")).collect();
    effects.push(change(
        ROLE,
        "last",
        "rules: []",
        &format!("rules: [{{resources: [{resources}]}}]"),
    ));

    let text = preview(&effects);
    assert!(text.lines().count() < 100, "{text}");
    for needle in [
        "+ listen 8082",
        "+ - 4321",
        "quay.io/a:v2",
        "resource199",
        "ConfigMap file-0",
        "ConfigMap file-99",
    ] {
        assert!(text.contains(needle), "{needle}: {text}");
    }
}

#[test]
fn only_what_depends_on_a_secret_is_hidden() {
    // The old and the new manifest, and what each is with stand-ins.
    for (old, new, others, expected) in [
        (
            "{a: 1, b: old}",
            "{a: 2, b: new}",
            ["{a: 1, b: pme}", "{a: 2, b: ofx}"],
            "a: 1 => 2\nb: [secret] => [secret]",
        ),
        ("a: {old: 1}", "a: {new: 1}", ["a: {pme: 1}", "a: {ofx: 1}"], "a: [secret] => [secret]"),
        ("{a: 1, b: old}", "{a: 1}", ["{a: 1, b: pme}", "{a: 1}"], "b: [secret] => (none)"),
        ("a: old", "a: plain", ["a: pme", "a: plain"], "a: [secret] => \"plain\""),
        ("a: old", "a: new", ["a: old", "a: ofx"], "a: [secret] => [secret]"),
        (
            r#"a: "o\nld""#,
            r#"a: "n\new""#,
            ["a: pme", r#"a: "n\new""#],
            r#"a: [secret] => "n\new""#,
        ),
        (
            "a: {b: 1, old: 1}",
            "a: {b: 2}",
            ["a: {b: 1}", "a: {b: 2}"],
            "a.b: [secret] => 2\na[\"*\"]: [secret] => (none)",
        ),
    ] {
        let [old, new] = [(old, others[0]), (new, others[1])].map(|(contents, other)| {
            let objects = vec![vec![object("v1 Pod", "a", other).1]];
            let mut marked = vec![object("v1 Pod", "a", contents).1];
            OtherRenderings { objects, ..OtherRenderings::default() }
                .hide_all_that_may_be_secret(&mut marked);
            marked.remove(0)
        });
        assert_eq!(details((object("v1 Pod", "a", "{}").0, Effect::Change(old, new))), expected);
    }

    let (name, old) = object("v1 Secret", "a", "data: {a: b}");
    let mut marked = with_secrets(vec![old, object("v1 Secret", "a", "data: {a: c}").1]);
    let effect = Effect::Change(marked.remove(0), marked.remove(0));
    assert_eq!(details((name, effect)), "data.a: [secret] => [secret]");
}

#[test]
fn a_path_to_repair_ends_where_it_enters_a_secret() {
    let paths = ["a.b", "a.c", "d.e"].map(String::from).into();
    assert_eq!(outside_secrets(paths, &yaml("{a: {secret: {b: 1}}, d: {e: 1}}")), ["a", "d.e"]);
}
