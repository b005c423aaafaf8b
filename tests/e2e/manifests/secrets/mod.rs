//! A field of a chart is secret if it depends on a secret value.

mod pipelines;

use super::construct::{Child, construct};
use super::*;
use crate::harness::objects::{With, object};
use crate::harness::{UNKNOWN, is_secret, reveal, secret};

/// A provider whose Helm counts its renderings, and the chart `web` with these files.
fn start_with(files: &[(&str, &str)], config: Value) -> (Provider, impl Fn() -> usize + use<>) {
    let dir = testbed::scratch_dir("helm");
    let (log, helm) = (write(&dir, "log", ""), Tool::Helm3.program("helm"));
    let script = format!("echo \"$1\" >>'{}'\nexec '{}' \"$@\"", log.display(), helm.display());
    let config = config.with(json!({"helmPath": write_script(&dir, "helm", &script)}));
    let provider = Launch::new(&Bed::new()).config(config).start();
    write_chart(provider.scratch(), "web", files);
    (provider, move || fs::read_to_string(&log).unwrap().matches("template").count())
}

fn render(provider: &Provider, inputs: Value) -> Vec<Child> {
    construct(provider, CHART, inputs.with(json!({"chart": "web"}))).unwrap()
}

/// The keys of the ConfigMap's data that are in clear.
fn in_clear(child: &Child) -> Vec<&str> {
    let data = Some(&child.inputs["data"]).filter(|data| !is_secret(data));
    let fields = data.into_iter().flat_map(|data| data.as_object().unwrap());
    fields.filter(|(_, value)| !is_secret(value)).map(|(key, _)| key.as_str()).collect()
}

#[test]
fn a_secret_costs_one_more_rendering_and_hides_only_what_depends_on_it() {
    let data = r#"hash: {{ sha256sum .Values.key | quote }}, length: "{{ len .Values.key }}", image: postgres,
        same: "{{ eq .Values.key "postgres" }}", flag: "{{ .Values.on }}", thousands: "{{ div .Values.pin 1000 }}",
        set: "{{ not (empty .Values.key) }}""#;
    let (provider, renderings) =
        start_with(&[("templates/a.yaml", &config_map("a", data))], json!({}));
    let plain = render(&provider, json!({"values": {"key": "other", "on": true, "pin": 4711}}));
    assert_eq!((in_clear(&plain[0]).len(), renderings()), (7, 1));
    let values = json!({"key": secret("postgres"), "on": secret(true), "pin": secret(4711)});
    let children = render(&provider, json!({"values": values}));
    assert_eq!((in_clear(&children[0]), renderings()), (vec!["image", "set"], 3));
    assert_eq!(reveal(&children[0].inputs["data"])["thousands"], "4");
}

#[test]
fn keys_objects_and_hooks_that_come_from_a_secret_are_secret() {
    let by_key =
        config_map("keys", "{{ range $key, $_ := .Values.users }}{{ $key }}: on, {{ end }}");
    let optional = config_map("optional", "fixed: a").replace("ConfigMap", "Service");
    let optional = format!("{{{{ if .Values.on }}}}\n{optional}{{{{ end }}}}");
    let named = config_map("n-{{ .Values.key }}", "fixed: a, upper: {{ upper .Values.key }}");
    let random = config_map("r-{{ randAlpha 8 | lower }}", "fixed: a");
    let hook = object("v1", "ConfigMap", "hook").annotated("helm.sh/hook", "post-install");
    let hook = manifest(&[hook.with(json!({"data": {"fixed": "a", "tail": "KEY"}}))]);
    let files = [
        ("templates/a.yaml", &*by_key),
        ("templates/b.yaml", &optional),
        ("templates/c.yaml", &named),
        ("templates/d.yaml", &random),
        ("templates/e.yaml", &hook.replace("KEY", "{{ trunc -3 .Values.key }}")),
    ];
    let (provider, _) = start_with(&files, json!({"runHelmHooks": true}));
    let file = secret(text_asset("{users: {alice: 1}, 'on': true, key: huntress}"));
    let children = render(&provider, json!({"valueYamlFiles": [file]}));
    let child =
        |name: &str| children.iter().find(|it| it.name.contains(&format!("/{name}"))).unwrap();
    for (name, expected) in [
        ("keys", &[][..]),
        ("optional", &[]),
        ("n-", &["fixed"]),
        ("r-", &["fixed"]),
        ("hook", &["fixed"]),
    ] {
        assert_eq!(in_clear(child(name)), expected, "{name}");
    }
    let warnings = provider.messages().into_iter().filter(|it| it.text.contains("object's name"));
    assert!(matches!(&warnings.collect::<Vec<_>>()[..], [it] if it.text.contains("c.yaml")));
}

#[test]
fn a_chart_that_checks_or_parses_its_secrets_keeps_them_all() {
    let data = r#"mode: "is {{ .Values.mode }}", length: "{{ len .Values.key }}", fixed: a,
        nested: {{ (fromJson (b64dec .Values.json)).db.password | sha256sum | quote }},
        hex: {{ sha1sum .Values.hex | quote }}, folded: {{ dict "a" .Values.motto | toYaml | quote }}"#;
    let motto = "correct horse battery staple ".repeat(5) + "end";
    let schema = json!({"properties": {
        "mode": {"enum": ["strict"]}, "motto": {"enum": [motto]}, "hex": {"pattern": "^[0-9a-f]{8}$"},
    }});
    let files = [
        ("templates/a.yaml", &*config_map("a", data)),
        ("values.schema.json", &schema.to_string()),
    ];
    let (provider, _) = start_with(&files, json!({}));
    let values = json!({"mode": "strict", "key": "hunter22", "hex": "deadbe3f", "motto": motto,
        "json": "eyJkYiI6eyJwYXNzd29yZCI6Imh1bnRlcjMzIn19"});
    assert_eq!(in_clear(&render(&provider, json!({"values": secret(values)}))[0]), ["fixed"]);
}

#[test]
fn a_secret_is_followed_beside_an_unknown_value() {
    let data = r#"hash: {{ sha256sum .Values.key | quote }}, host: "{{ .Values.host }}", fixed: a"#;
    let (provider, _) = start_with(&[("templates/a.yaml", &config_map("a", data))], json!({}));
    let children =
        render(&provider, json!({"values": {"key": secret("hunter22"), "host": UNKNOWN}}));
    assert_eq!(in_clear(&children[0]), ["fixed", "host"]);
    assert_eq!(children[0].inputs["data"]["host"], UNKNOWN);
}

#[test]
fn a_post_renderer_with_a_fixed_file_gets_one_rendering_at_a_time() {
    let text = config_map("a", "key: {{ .Values.key }}, fixed: a");
    let (provider, _) = start_with(&[("templates/a.yaml", &text)], json!({}));
    let script = "set -eC; cat >all.yaml; sleep 0.3; sed 's/key: hunter22/key: changed/' all.yaml; rm all.yaml";
    let mut inputs = json!({"values": {"key": secret("hunter22")}, "postRenderer": {"command": "sh", "args": ["-c", script]}});
    let children = render(&provider, inputs.clone());
    assert_eq!(children[0].inputs["data"], json!({"key": secret("changed"), "fixed": "a"}));
    inputs["postRenderer"]["args"][1] = secret(script);
    assert_eq!(in_clear(&render(&provider, inputs)[0]), [""; 0]);
}

#[test]
fn a_secret_that_a_chart_reads_back_from_the_cluster_stays_secret() {
    let bed = Bed::new();
    bed.apply(object("v1", "Secret", "old").with(json!({"stringData": {"key": "hunter22"}})));
    let data =
        r#"key: {{ (lookup "v1" "Secret" .Release.Namespace "old").data.key | b64dec }}, fixed: a"#;
    let provider = start(&bed, Tool::Helm3);
    write_chart(provider.scratch(), "web", &[("templates/a.yaml", &config_map("a", data))]);
    assert_eq!(
        in_clear(&render(&provider, json!({"values": {"key": secret("hunter22")}}))[0]),
        ["fixed"]
    );
}

#[test]
fn what_a_subchart_makes_of_a_lookup_or_at_random_is_secret_with_no_secret_value() {
    let bed = Bed::new();
    bed.apply(object("v1", "Secret", "old").with(json!({"stringData": {"key": "hunter22"}})));
    let data = r#"hash: {{ (lookup "v1" "Secret" .Release.Namespace "old").data.key | sha256sum | quote }},
        listed: {{ range (lookup "v1" "Secret" .Release.Namespace "").items }}{{ .data.key | b64dec | trunc 3 }}{{ end }},
        random: {{ randAlpha 12 }}, fixed: a"#;
    let provider = start(&bed, Tool::Helm3);
    let files = [
        ("charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}"),
        ("charts/db/templates/a.yaml", &config_map("a", data)),
    ];
    write_chart(provider.scratch(), "web", &files);
    assert_eq!(in_clear(&render(&provider, json!({}))[0]), ["fixed"]);
}

#[test]
fn a_secret_that_a_template_in_the_values_reads_back_stays_secret() {
    let bed = Bed::new();
    bed.apply(object("v1", "Secret", "old").with(json!({"stringData": {"key": "hunter22"}})));
    let provider = start(&bed, Tool::Helm3);
    let template = config_map("a", "key: {{ tpl .Values.read . }}, fixed: a");
    write_chart(provider.scratch(), "web", &[("templates/a.yaml", &template)]);
    let read = r#"{{ (lookup "v1" "Secret" .Release.Namespace "old").data.key | b64dec }}"#;
    let values = json!({"key": secret("hunter22"), "read": read});
    assert_eq!(in_clear(&render(&provider, json!({"values": values}))[0]), ["fixed"]);
}

#[test]
fn a_folded_secret_is_in_no_preview_and_no_state() {
    let bed = Bed::new();
    let stack = testbed::Stack::typescript(
        &bed,
        r#"const values = {motto: pulumi.secret("correct horse battery " + "staple ".repeat(20) + "end")};
           new k8s.helm.v4.Chart("chart", {chart: "./web", values});
           new k8s.helm.v3.Release("release", {chart: "./web", values});"#,
    );
    let text = config_map("{{ .Release.Name }}", "settings: {{ toYaml .Values | quote }}");
    write_chart(&stack.dir, "web", &[("templates/a.yaml", &text)]);
    let mut seen = String::new();
    for command in ["preview", "up"] {
        seen += &stack.run(&[command, "--diff"]).ok().output();
    }
    stack.preview().ok().assert_no_changes();
    stack.edit("correct horse", "correct pony");
    seen += stack.run(&["preview", "--diff"]).ok().output().as_str();
    assert!(seen.contains("data.settings: [secret] => [secret]"), "{seen}");
    assert!(bed.get("v1", "ConfigMap", "chart").unwrap()["data"].to_string().contains(r"staple\n"));
    seen += &fs::read_to_string(stack.checkpoint_path()).unwrap();
    assert!(!seen.contains("staple"), "{seen}");
}

#[test]
fn what_a_chart_needs_from_another_kind_is_secret_and_that_it_exists_is_not() {
    let bed = Bed::new();
    bed.apply(object("v1", "ServiceAccount", "source").annotated("key", "hunter22"));
    bed.apply(object("v1", "Secret", "source").annotated("key", "hunter33"));
    bed.apply(crate::harness::objects::service("source"));
    let start_of_template = r#"{{- $namespace := lookup "v1" "Namespace" "" .Release.Namespace }}
        {{- if ne $namespace.status.phase "Active" }}{{ fail "no namespace" }}{{ end }}
        {{- $key := (lookup "v1" "ServiceAccount" .Release.Namespace "source").metadata.annotations.key }}
        {{- if and .Values.checks (ne $key "hunter22") }}{{ fail "another key" }}{{ end }}"#;
    let data = r#"key: {{ required "no key" $key }}, hash: {{ sha256sum $key | quote }},
        ofSecret: {{ (lookup "v1" "Secret" .Release.Namespace "source").metadata.annotations.key }},
        port: "{{ range (lookup "v1" "Service" .Release.Namespace "").items }}{{ (first .spec.ports).port }}{{ end }}",
        exists: "{{ not (empty $namespace) }}", name: {{ $namespace.metadata.name }}, fixed: a"#;
    let template = format!("{start_of_template}\n{}", config_map("a", data));
    for helm in HELMS {
        let provider = start(&bed, helm);
        write_chart(provider.scratch(), "web", &[("templates/a.yaml", &template)]);
        assert_eq!(in_clear(&render(&provider, json!({}))[0]), ["exists", "fixed", "name"]);
        if helm == Tool::Helm3 {
            let children = render(&provider, json!({"values": {"checks": true}}));
            assert_eq!(in_clear(&children[0]), [""; 0]);
        }
    }
}

#[test]
fn the_hash_of_a_secret_is_hidden_where_the_chart_refuses_any_other_value() {
    let data = "hash: {{ sha256sum .Values.key | quote }}, fixed: a";
    let check =
        r#"{{ if and .Values.checks (ne .Values.key "hunter22") }}{{ fail "no" }}{{ end }}"#;
    let files = [
        ("templates/a.yaml", &*format!("{check}\n{}", config_map("a", data))),
        ("values.schema.json", r#"{"properties": {"key": {"enum": ["hunter22"]}}}"#),
    ];
    let (provider, _) = start_with(&files, json!({}));
    for (checks, expected) in [(false, &["fixed"][..]), (true, &[])] {
        let values = json!({"key": secret("hunter22"), "checks": checks});
        assert_eq!(in_clear(&render(&provider, json!({"values": values}))[0]), expected);
    }
}

#[test]
fn a_v3_charts_likely_secrets_are_hidden_in_its_objects() {
    let data = "login: {{ .Values.adminPassword }}, url: db/{{ .Values.key }}, user: {{ .Values.user }}, level: critical";
    let file = "severity: {{ .Values.severity }}";
    let login = json!({"stringData": {"key": "{{ .Values.key }}", "user": "{{ .Values.user }}", "file": file}});
    let files = [
        ("templates/a.yaml", &*config_map("shopper-settings", data)),
        ("templates/b.yaml", &manifest(&[object("v1", "Secret", "login").with(login)])),
    ];
    let (provider, renderings) = start_with(&files, json!({}));
    let values = json!({"adminPassword": "hunter22", "key": "hunter33", "user": "shopper", "severity": "critical"});
    let objects = template(&provider, json!({"path": "web", "values": values})).unwrap();
    let settings = objects.into_iter().find(|object| object["kind"] == "ConfigMap").unwrap();
    let checked = provider.resource("settings").check(settings).unwrap();
    let expected = json!({"login": secret("hunter22"), "url": secret("db/hunter33"), "user": "shopper", "level": "critical"});
    assert_eq!((&checked["data"], renderings()), (&expected, 1));
}
