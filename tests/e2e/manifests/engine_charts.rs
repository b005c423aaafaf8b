//! Charts under the real engine and SDKs.

use testbed::{Bed, Stack};

use super::releases::job;
use super::*;
use crate::harness::objects::{self, With};

fn with_chart(stack: Stack, templates: &[String]) -> Stack {
    stack.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    stack.write("chart/templates/all.yaml", templates.join("---\n"));
    stack
}

#[test]
fn get_resource_on_a_v3_chart_gives_a_finished_jobs_status_and_its_password_is_not_in_the_state() {
    let program = r#"
        values = {"password": pulumi.Output.secret("hunter22")}
        chart = k8s.helm.v3.Chart("app", k8s.helm.v3.LocalChartOpts(path="chart", values=values))
        pulumi.export("succeeded", chart.get_resource("batch/v1/Job", "migrate").status.succeeded)"#;
    let bed = Bed::new();
    let stack = with_chart(
        Stack::python(&bed, program),
        &[
            manifest(&[job("migrate", "testbed/complete-after:1")]),
            config_map("login", "key: {{ .Values.password }}"),
        ],
    );
    stack.up().ok();
    assert_eq!(stack.outputs()["succeeded"], 1);
    assert!(!fs::read_to_string(stack.checkpoint_path()).unwrap().contains("hunter22"));
}

#[test]
fn a_secret_value_is_in_neither_state_nor_diff_and_an_unknown_one_deletes_no_child() {
    let program = r#"
        const source = new k8s.core.v1.ConfigMap("source", {data: {revision: "one"}});
        const values = {password: pulumi.secret("hunter" + 22), source: source.id};
        new k8s.helm.v4.Chart("app", {chart: "./chart", values});"#;
    let templates = [
        config_map("login", "url: 'db://me:{{ .Values.password }}@db', user: me"),
        format!(
            "{{{{ if .Values.source }}}}\n{}{{{{ end }}}}\n",
            config_map("link", "uid: {{ quote .Values.source }}")
        ),
    ];
    let bed = Bed::new();
    let stack = with_chart(Stack::typescript(&bed, program), &templates);
    let output = stack.run(&["up", "--diff"]).ok().output();
    let state = fs::read_to_string(stack.checkpoint_path()).unwrap();
    assert!(
        !output.contains("hunter22")
            && !state.contains("hunter22")
            && state.contains(r#""user":"me""#)
    );

    // A preview does not know the ID of a replacement.
    let changes = stack.edit("one", "two").preview().ok().changes();
    assert!(
        changes.iter().any(|change| change.ends_with("/link"))
            && !changes.iter().any(|change| change.starts_with("delete")),
        "{changes:?}"
    );
}

#[test]
fn with_run_helm_hooks_a_pre_install_job_ends_before_the_rest_starts() {
    let hook = |name, image, event| job(name, image).annotated("helm.sh/hook", event);
    let templates = [manifest(&[
        hook("after", "testbed/complete", "post-install"),
        objects::deployment("app", "testbed/ready-when:ready"),
        hook("before", "testbed/complete-when:go", "pre-install"),
    ])];
    let bed = Bed::new();
    let stack = with_chart(
        Stack::typescript(&bed, r#"new k8s.helm.v4.Chart("app", {chart: "./chart"});"#),
        &templates,
    );
    let mut up = stack.config("kubernetes:runHelmHooks", "true").start(&["up"]);
    bed.wait_for("batch/v1", "Job", "before");
    up.wait_for_message("0 of 1");
    assert!(bed.get("apps/v1", "Deployment", "app").is_none());
    bed.signal("go");
    bed.wait_for("apps/v1", "Deployment", "app");
    assert!(bed.get("batch/v1", "Job", "after").is_none());
    bed.signal("ready");
    up.wait().ok();
    assert_eq!(bed.get("batch/v1", "Job", "after").unwrap()["status"]["succeeded"], 1);
    stack.up().ok().assert_no_changes();
}

#[test]
fn a_first_preview_only_warns_of_a_chart_that_needs_the_crd_of_another() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let program = json!({"resources": {
        "operator": {"type": CHART, "properties": {"chart": "./operator"}},
        "app": {"type": CHART, "properties": {"chart": "./chart"}, "options": {"dependsOn": ["${operator}"]}},
    }});
    let needs_crd = format!(
        "{{{{ if not (.Capabilities.APIVersions.Has `{group}/v1/Widget`) }}}}{{{{ fail `no Widget` }}}}{{{{ end }}}}\n{}",
        config_map("app", "")
    );
    let stack = with_chart(Stack::yaml(&bed, &program.to_string()), &[needs_crd]);
    let crd = manifest(&[objects::crd(&group, "Widget")]);
    write_chart(&stack.dir, "operator", &[("crds/widget.yaml", &crd)]);
    let warnings = stack.preview().ok().warnings().concat();
    assert!(warnings.contains("such as a CRD") && warnings.contains("no Widget"), "{warnings}");
    stack.up().ok();
    assert!(bed.get("v1", "ConfigMap", "app").is_some());

    // With no CRD to come, the fault is the chart's own.
    stack.write("chart/templates/all.yaml", "{{ fail `broken` }}");
    stack.preview().failed(&["broken"]);
}
