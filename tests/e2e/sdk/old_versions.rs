//! What the older official SDKs expect of the plugin.

use std::fs;

use serde_json::json;
use testbed::{Plugin, Tool};

use crate::harness::Launch;

#[test]
fn an_sdk_before_4_30_gets_no_null_fields_from_an_invoke() {
    let with_nulls = json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "a", "namespace": null, "annotations": null},
        "spec": {"parts": [{"size": null}, null], "empty": {"only": null}},
    });
    let without_nulls = json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "a"},
        "spec": {"parts": [{}, null], "empty": {}},
    });
    for (version, expected) in [("4.29.0", &without_nulls), ("4.30.0", &with_nulls)] {
        let config = json!({"version": version, "renderYamlToDirectory": "rendered"});
        let provider = Launch::of(Plugin::Ours).config(config).tools(&[Tool::Helm3]).start();
        let decode = |text: String| {
            provider.invoke("kubernetes:yaml:decode", json!({"text": text})).unwrap()["result"][0]
                .take()
        };
        assert_eq!(&decode(with_nulls.to_string()), expected, "{version}");
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [with_nulls]});
        assert_eq!(&decode(list.to_string())["items"][0], expected, "{version}");

        let chart = provider.scratch().join("chart");
        fs::create_dir_all(chart.join("templates")).unwrap();
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: a, version: 1.0.0}").unwrap();
        fs::write(chart.join("templates/a.yaml"), format!("{with_nulls:#}")).unwrap();
        let options = json!({"release_name": "a", "path": chart});
        let rendered =
            provider.invoke("kubernetes:helm:template", json!({"jsonOpts": options.to_string()}));
        assert_eq!(&rendered.unwrap()["result"][0], expected, "{version}");
    }
}
