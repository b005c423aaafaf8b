use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use testbed::{Bed, scratch_dir};

use super::*;

const WIDGET: &str = "
apiVersion: example.com/v1
kind: Widget
metadata: {name: a, namespace: shop}
status: {phase: Running, port: 80}
";

fn explain(flags: &[&str], input: &str) -> (i32, String) {
    let mut command = plugin();
    command
        .arg("explain")
        .args(flags)
        .arg("-")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // With a bad flag it leaves without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    result(child.wait_with_output().unwrap())
}

#[test]
fn each_object_gets_one_line() {
    assert_eq!(explain(&[], WIDGET), (0, "Widget shop/a: ready\n".into()));

    let stalled = json!({"conditions": [{"type": "Stalled", "status": "True", "message": "no\n\u{1b}[2Jquota"}]});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "b"}},
        {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "c"}, "status": stalled},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "d"}},
    ]});
    let file = scratch_dir("explain").join("objects.yaml");
    std::fs::write(&file, format!("{WIDGET}---\n{list}\n")).unwrap();
    let (code, lines) = run(plugin().arg("explain").arg(file));
    assert_eq!(code, 1);
    insta::assert_snapshot!(lines);
}

#[test]
fn flags_beat_annotations_which_beat_the_kinds_rule() {
    let annotated = WIDGET.replace(
        "name: a",
        "name: a, annotations: {pulumi.com/waitFor: condition=Up, pulumi.com/skipAwait: 'true'}",
    );
    let lines = [
        explain(&[], &annotated),
        explain(&["--wait-for", "ready", "--wait-for=cel=status.port == 80"], &annotated),
        explain(&["--wait-for", r#"["ready", "jsonpath={.status.port}=443"]"#], &annotated),
        explain(
            &["--fail-when", "condition=Down", "--fail-when", "cel=status.port < 1024"],
            WIDGET,
        ),
    ];
    insta::assert_snapshot!(lines.map(|(code, line)| format!("{code} {line}")).concat());
}

#[test]
fn bad_input_exits_with_two_and_no_verdict() {
    let lines = [
        explain(&[], ""),
        explain(&[], "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": []}"),
        explain(&[], "a: [b"),
        explain(&[], &format!("{WIDGET}---\nname: a")),
        explain(&[], &WIDGET.replace("name: a", "annotations: {pulumi.com/failWhen: broken}")),
        explain(&["--wait-for", "cel=status.port = 80"], WIDGET),
        explain(&["--wait-for", ""], WIDGET),
        run(plugin().args(["explain", "/missing.yaml"])),
    ];
    assert!(lines.iter().all(|(code, _)| *code == 2), "{lines:#?}");
    insta::assert_snapshot!(lines.map(|(_, line)| line).concat());
}

#[test]
fn a_real_deployment_is_explained_by_the_pods_saved_with_it() {
    let bed = Bed::new();
    for (name, image) in [("good", "nginx"), ("bad", "testbed/pull-error")] {
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "web", "image": image}]}});
        bed.apply(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
        }));
    }
    let saved = |kinds: &[(&str, &str)]| {
        let list = |(api_version, kind): &(&str, &str)| {
            json!({"apiVersion": api_version, "kind": format!("{kind}List"), "items": bed.list(api_version, kind)}).to_string()
        };
        explain(&[], &kinds.iter().map(list).collect::<Vec<_>>().join("\n")).1
    };
    let line = |lines: &str, name: &str| {
        let start = format!("Deployment {}/{name}: ", bed.namespace);
        lines.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or_default().to_owned()
    };
    testbed::until("the pods to explain both Deployments", || {
        let lines = saved(&[("apps/v1", "Deployment"), ("apps/v1", "ReplicaSet"), ("v1", "Pod")]);
        line(&lines, "good") == "ready" && line(&lines, "bad").contains("testbed/pull-error")
    });
    let alone = saved(&[("apps/v1", "Deployment")]);
    assert_eq!(line(&alone, "good"), "ready");
    assert!(line(&alone, "bad").starts_with("not ready: 0 of 1"), "{alone}");
}
