//! What charts render, over gRPC and with both Helm 3 and Helm 4.

use serde_json::json;
use testbed::{Bed, Plugin, Tool};

use super::construct::{construct, names};
use super::*;
use crate::harness::objects::{With, crd, object};
use crate::harness::{Failed, UNKNOWN, reveal, secret};

fn hook(name: &str, events: &str) -> String {
    manifest(&[object("v1", "ConfigMap", name).annotated("helm.sh/hook", events)])
}

/// A chart with a CRD, a custom resource, a ConfigMap of what it was told, and hooks.
fn write_full_chart(provider: &Provider) {
    let facts = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations: {helm.sh/resource-policy: keep}
data:
  namespace: {{ .Release.Namespace }}
  kube: {{ .Capabilities.KubeVersion.Version }}
  hasApi: "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Capabilities.APIVersions.Has "given/v1" }}"
  values: {{ toJson .Values | quote }}
"#;
    let cluster_wide =
        crd("charts.example.com", "Gadget").with(json!({"spec": {"scope": "Cluster"}}));
    let files = [
        ("values.yaml", "kept: 1\nremoved: 1\nmap: {a: chart}"),
        ("crds/gadgets.yaml", &manifest(&[cluster_wide])),
        ("templates/facts.yaml", facts),
        (
            "templates/gadget.yaml",
            &manifest(&[object("charts.example.com/v1", "Gadget", "gadget")]),
        ),
        ("templates/hook.yaml", &hook("setup", "pre-install")),
        ("templates/test.yaml", &hook("check", "test")),
    ];
    write_chart(provider.scratch(), "full", &files);
}

fn values_seen(facts: &Value) -> Value {
    serde_json::from_str(facts["data"]["values"].as_str().unwrap()).unwrap()
}

#[test]
fn the_v3_invoke_takes_each_sdks_arguments() {
    let bed = Bed::new();
    for helm in HELMS {
        let provider = start(&bed, helm);
        write_full_chart(&provider);
        let values =
            json!({"removed": null, "texts": ["yes", "0644", "a,b=c", "\u{85}\u{2028}é😀"]});
        let python = json!({"path": "full", "release_name": "web", "namespace": "shop", "values": values, "repo": null,
            "api_versions": null, "fetch_opts": null, "skip_crd_rendering": null, "transformations": null, "skip_await": null});
        let objects = template(&provider, python).unwrap();
        assert_eq!(
            ids(&objects),
            ["gadgets.charts.example.com", "shop/web", "gadget", "shop/setup"]
        );
        assert_eq!(objects[1]["data"]["kube"], "v1.34.3");
        assert_eq!(objects[1]["data"]["hasApi"], "true false");
        assert_eq!(
            values_seen(&objects[1]),
            json!({"kept": 1, "map": {"a": "chart"}, "texts": values["texts"]})
        );

        let typescript = json!({"path": "full", "release_name": "web", "skipAwait": true, "skip_crd_rendering": true,
            "include_test_hook_resources": true, "kube_version": "v1.21.0", "api_versions": ["given/v1"]});
        let objects = template(&provider, typescript).unwrap();
        assert_eq!(ids(&objects), ["web", "gadget", "setup", "check"]);
        let data = &objects[0]["data"];
        assert_eq!(
            [&data["namespace"], &data["kube"], &data["hasApi"]],
            ["default", "v1.21.0", "false true"]
        );
    }
    let offline = Launch::of(Plugin::Ours).tools(&[Tool::Helm3]).start();
    write_full_chart(&offline);
    assert_eq!(
        template(&offline, json!({"path": "full", "release_name": "web"})).unwrap().len(),
        4
    );
    template(&offline, json!({"chart": "web", "repo": "https://127.0.0.1"}))
        .failed(&["fetchOpts.repo"]);
}

#[test]
fn the_v4_chart_merges_values_drops_hooks_and_keeps_what_the_chart_keeps() {
    let bed = Bed::new();
    for helm in HELMS {
        let provider = start(&bed, helm);
        write_full_chart(&provider);
        let inputs = json!({
            "chart": "./full",
            "valueYamlFiles": [text_asset("map: {b: first, c: first}\nlist: [1, 2]"), text_asset("map: {c: second}")],
            "values": {"list": [3], "removed": null, "file": text_asset("text")},
        });
        let children = construct(&provider, CHART, inputs).unwrap();
        assert_eq!(names(&children), ["gadgets.charts.example.com", "app", "gadget"]);
        assert_eq!(children[2].dependencies, ["app:gadgets.charts.example.com"]);
        assert_eq!(
            children.iter().map(|child| child.retain_on_delete).collect::<Vec<_>>(),
            [None, Some(true), None]
        );
        assert_eq!(children[1].inputs["data"]["namespace"], bed.namespace);
        let map = json!({"a": "chart", "b": "first", "c": "second"});
        assert_eq!(
            values_seen(&children[1].inputs),
            json!({"kept": 1, "map": map, "list": [3], "file": "text"})
        );

        let inputs = json!({"chart": "full", "name": "web", "namespace": "shop", "skipCrds": true, "resourcePrefix": "p"});
        assert_eq!(construct(&provider, CHART, inputs).unwrap()[0].name, "p:shop/web");
    }
}

#[test]
fn a_post_renderer_filters_all_but_the_hooks() {
    let provider = Launch::new(&Bed::new())
        .tools(&[Tool::Helm4])
        .config(json!({"runHelmHooks": true}))
        .start();
    let files = [
        ("templates/a.yaml", &*config_map("old", "")),
        ("templates/b.yaml", &hook("old-hook", "post-install")),
    ];
    write_chart(provider.scratch(), "web", &files);
    let with = |command: &str, args: &[&str]| {
        construct(
            &provider,
            CHART,
            json!({"chart": "web", "postRenderer": {"command": command, "args": args}}),
        )
    };
    assert_eq!(names(&with("sed", &["s/name: old/name: new/"]).unwrap()), ["new", "old-hook"]);
    with("true", &[]).failed(&["printed nothing"]);
    with("sh", &["-c", "echo no luck >&2; exit 1"])
        .failed(&["The post-renderer sh failed: no luck"]);
}

#[test]
fn lookup_reaches_the_cluster_or_the_chart_fails() {
    let bed = Bed::new();
    bed.apply(object("v1", "ConfigMap", "old").with(json!({"data": {"password": "kept"}})));
    let remembering = r#"{{ $old := lookup "v1" "ConfigMap" .Release.Namespace "old" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: old}
data: {password: {{ dig "data" "password" "invented" $old }} }"#;
    for helm in HELMS {
        let provider = start(&bed, helm);
        let chart = write_chart(provider.scratch(), "web", &[("templates/a.yaml", remembering)]);
        let children = construct(&provider, CHART, json!({"chart": "web"})).unwrap();
        assert_eq!(children[0].inputs["data"]["password"], secret("kept"));

        write(
            &chart,
            "templates/b.yaml",
            manifest(&[object("unserved.example.com/v1", "Gadget", "a")]),
        );
        let with_new_kind = construct(&provider, CHART, json!({"chart": "web", "name": "again"}));
        match helm {
            Tool::Helm3 => {
                assert_eq!(with_new_kind.unwrap()[0].inputs["data"]["password"], secret("kept"))
            }
            _ => drop(with_new_kind.failed(&["`lookup`", "Install their CRDs first", "Helm 3"])),
        }
    }
    assert!(bed.writes().is_empty(), "{:?}", bed.writes());
}

#[test]
fn a_secret_value_makes_secret_the_fields_that_hold_it_and_is_masked_in_errors() {
    let provider = start(&Bed::new(), Tool::Helm3);
    let data = r#"url: "db://app:{{ .Values.password }}@db", token: {{ printf "a:%s" .Values.token | b64enc }}, user: {{ .Values.user }}"#;
    let failing = r#"{{ if .Values.fail }}{{ fail (printf "bad %s %s" .Values.password .Values.token) }}{{ end }}"#;
    write_chart(
        provider.scratch(),
        "web",
        &[("templates/a.yaml", &config_map("a", data)), ("templates/b.yaml", failing)],
    );
    let inputs = json!({
        "chart": "web",
        "values": {"password": secret("hunter22"), "user": "admin"},
        "valueYamlFiles": [secret(text_asset("token: opensesame"))],
    });
    let children = construct(&provider, CHART, inputs.clone()).unwrap();
    let expected = json!({"url": secret("db://app:hunter22@db"), "token": secret("YTpvcGVuc2VzYW1l"), "user": "admin"});
    assert_eq!(children[0].inputs["data"], expected);
    assert_eq!(children[0].inputs["metadata"], reveal(&children[0].inputs["metadata"]));
    construct(&provider, CHART, inputs.with(json!({"values": {"fail": true}})))
        .failed(&["bad [secret] [secret]"]);
}

#[test]
fn what_an_unknown_value_reaches_is_unknown() {
    let provider = start(&Bed::new(), Tool::Helm3);
    let data = r#"sum: {{ required "a host" .Values.host | sha256sum }}, port: "{{ .Values.port }}", fixed: same"#;
    let optional = format!("{{{{ if .Values.extra }}}}\n{}{{{{ end }}}}", config_map("extra", ""));
    let schema = r#"{"properties": {"port": {"type": "integer"}, "mode": {"enum": ["a"]}}}"#;
    let files = [
        ("values.yaml", "port: 80\nextra: false\nmode: a"),
        ("values.schema.json", schema),
        ("templates/a.yaml", &config_map("a", data)),
        ("templates/b.yaml", &optional),
    ];
    write_chart(provider.scratch(), "web", &files);
    let with =
        |values| construct(&provider, CHART, json!({"chart": "web", "values": values})).unwrap();

    let children = with(json!({"host": secret(UNKNOWN), "port": UNKNOWN, "extra": UNKNOWN}));
    assert_eq!(names(&children), ["a", "extra"]);
    assert_eq!(
        children[0].inputs["data"],
        json!({"sum": UNKNOWN, "port": UNKNOWN, "fixed": "same"})
    );
    assert_eq!(
        names(&with(json!({"host": "db", "mode": UNKNOWN}))),
        ["a"],
        "the schema refuses a stand-in"
    );
    assert!(
        with(json!(UNKNOWN)).is_empty(),
        "nothing renders without a host, but the preview must go on"
    );
}

#[test]
fn missing_dependencies_are_fetched_only_on_request_or_by_the_lock_file() {
    let bed = Bed::new();
    for helm in HELMS {
        let dir = testbed::scratch_dir("charts");
        write_chart(&dir, "part", &[("templates/a.yaml", &config_map("part", ""))]);
        let metadata = "{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: part, version: 1.0.0, repository: 'file://../part'}]}";
        let chart = write_chart(&dir, "web", &[("Chart.yaml", metadata)]);
        let run = |update: bool| {
            construct(
                &start(&bed, helm),
                CHART,
                json!({"chart": chart, "dependencyUpdate": update}),
            )
        };
        run(false).failed(&["missing in charts/ directory: part"]);
        assert_eq!(names(&run(true).unwrap()), ["part"]);
        std::fs::remove_dir_all(chart.join("charts")).unwrap();
        assert_eq!(names(&run(false).unwrap()), ["part"]);
    }
}

#[test]
fn values_arrive_whatever_their_length() {
    let bed = Bed::new();
    for helm in HELMS {
        let provider = start(&bed, helm);
        let text = config_map("length", r#"of: "{{ len (default "" .Values.a) }}""#);
        let chart = write_chart(provider.scratch(), "app", &[("templates/a.yaml", &text)]);
        for bytes in [4095, 4096, 8192] {
            let length = bytes - r#"{"a":""}"#.len();
            let inputs = json!({"chart": chart, "values": {"a": "x".repeat(length)}});
            let children = construct(&provider, CHART, inputs).unwrap();
            assert_eq!(children[0].inputs["data"]["of"], length.to_string(), "{helm:?}");
        }
    }
}
