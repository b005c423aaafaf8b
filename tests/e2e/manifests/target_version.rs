//! `targetKubernetesVersion`, on Kubernetes 1.20, which still serves what later versions have removed.

use testbed::Stack;

use super::construct::construct;
use super::*;
use crate::harness::Failed;
use crate::harness::objects::{With, object};

const KEY: &str = "kubernetes:targetKubernetesVersion";
const RELEASE: &str = "kubernetes:helm.sh/v3:Release";

/// A PodDisruptionBudget, whose API version may be a template.
fn budget(name: &str, api_version: &str) -> String {
    format!(
        "apiVersion: {api_version}\nkind: PodDisruptionBudget\nmetadata:\n  name: {name}\n\
         spec: {{minAvailable: 1, selector: {{matchLabels: {{app: a}}}}}}\n"
    )
}

/// A budget that has `policy/v1` if the condition holds.
fn adapting_budget(name: &str, condition: &str) -> String {
    budget(name, &format!("policy/{{{{ if {condition} }}}}v1{{{{ else }}}}v1beta1{{{{ end }}}}"))
}

const BY_VERSION: &str = r#"semverCompare ">=1.21-0" .Capabilities.KubeVersion.Version"#;
const BY_KIND: &str = r#".Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget""#;

fn start_for(bed: &Bed, helm: Tool, version: &str) -> Provider {
    Launch::new(bed).tools(&[helm]).config(json!({"targetKubernetesVersion": version})).start()
}

#[test]
fn the_key_fails_an_unchanged_object_and_changes_nothing_that_is_deployed() {
    let bed = Bed::old();
    let ingress = object("networking.k8s.io/v1beta1", "Ingress", "old")
        .annotated("pulumi.com/skipAwait", "true")
        .with(json!({"spec": {"backend": {"serviceName": "a", "servicePort": 80}}}));
    let options = json!({"provider": "${cluster}"});
    let program = json!({"resources": {
        "cluster": {"type": "pulumi:providers:kubernetes"},
        "chart": {"type": CHART, "properties": {"chart": "./chart"}},
        "release": {"type": RELEASE, "properties": {"chart": "./chart"}},
        "old": {"type": "kubernetes:networking.k8s.io/v1beta1:Ingress", "properties": ingress, "options": options},
    }});
    let stack = Stack::yaml(&bed, &program.to_string());
    let template = adapting_budget("{{ .Release.Name }}", BY_VERSION);
    write_chart(&stack.dir, "chart", &[("templates/a.yaml", &template)]);
    stack.up().ok();
    let writes = bed.writes().len();

    // For 1.21 the chart renders policy/v1, which this cluster lacks.
    stack.run(&["up", "--expect-no-changes", "-c", &format!("{KEY}=1.21")]).ok();
    let preview = || stack.run(&["preview", "-c", &format!("{KEY}=1.25")]);
    preview().failed(&["1.22 removes networking.k8s.io/v1beta1; use networking.k8s.io/v1"]);
    assert_eq!(bed.writes().len(), writes);

    stack.program(&program.with(json!({"resources": {"old": null}})).to_string());
    assert_eq!(preview().ok().changes(), ["delete old"]);
    // The preview has saved the key, and the state still has the old API version.
    stack.destroy().ok();
}

#[test]
fn a_release_is_checked_with_its_hooks_and_crds_as_the_target_would_render_it() {
    let bed = Bed::old();
    let dir = testbed::scratch_dir("target");
    let hook = |name, event| {
        budget(name, "policy/v1beta1").replace(
            "metadata:\n",
            &format!("metadata:\n  annotations: {{helm.sh/hook: {event}}}\n"),
        )
    };
    let by_group = r#"not (.Capabilities.APIVersions.Has "policy/v1beta1")"#;
    let adapting = [
        ("templates/version.yaml", adapting_budget("by-version", BY_VERSION)),
        ("templates/kind.yaml", adapting_budget("by-kind", BY_KIND)),
        ("templates/group.yaml", adapting_budget("by-group", by_group)),
        ("templates/test.yaml", hook("a-test", "test")),
    ];
    let adapting =
        write_chart(&dir, "adapting", &adapting.each_ref().map(|(file, text)| (*file, &**text)));
    let crd = object("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "as.example.com");
    let outdated = write_chart(
        &dir,
        "outdated",
        &[
            ("templates/a.yaml", &budget("plain", "policy/v1beta1")),
            ("templates/hook.yaml", &hook("on-delete", "pre-delete")),
            ("crds/a.yaml", &crd.to_string()),
        ],
    );
    let bounded = write_chart(
        &dir,
        "bounded",
        &[(
            "Chart.yaml",
            "{apiVersion: v2, name: bounded, version: 1.0.0, kubeVersion: '< 1.25.0-0'}",
        )],
    );
    for helm in HELMS {
        let release = start_for(&bed, helm, "1.25").resource("app").with_token(RELEASE);
        release.check(json!({"chart": adapting})).unwrap();
        assert_eq!(release.warnings(), [""; 0]);
        release
            .check(json!({"chart": adapting, "pulumiOptions": {"runHelmTests": true}}))
            .failed(&["PodDisruptionBudget a-test:"]);
        release.check(json!({"chart": outdated})).failed(&[
            "PodDisruptionBudget plain: Kubernetes 1.25 removes policy/v1beta1; use policy/v1",
            "PodDisruptionBudget on-delete:",
            "as.example.com: Kubernetes 1.22 removes",
        ]);
        release.check(json!({"chart": bounded})).failed(&["that version", "kubeVersion"]);
    }
}

#[test]
fn components_patches_and_reads_are_checked() {
    let bed = Bed::old();
    let dir = testbed::scratch_dir("target");
    let provider = start_for(&bed, Tool::Helm3, "v1.25.3");
    let [first, second] = ["first", "second"].map(|name| budget(name, "policy/v1beta1"));
    let outdated = write_chart(
        &dir,
        "outdated",
        &[("templates/a.yaml", &first), ("templates/b.yaml", &second)],
    );
    let both = ["PodDisruptionBudget first:", "PodDisruptionBudget second:"];
    construct(&provider, CHART, json!({"chart": outdated})).map(drop).failed(&both);
    template(&provider, json!({"path": outdated})).failed(&both);
    let adapting =
        write_chart(&dir, "adapting", &[("templates/a.yaml", &adapting_budget("a", BY_KIND))]);
    assert_eq!(
        template(&provider, json!({"path": adapting})).unwrap()[0]["apiVersion"],
        "policy/v1beta1"
    );

    construct(&provider, CONFIG_GROUP, json!({"yaml": format!("{first}---\n{second}")})).unwrap();
    assert!(both.iter().all(|line| said(&provider, line)));
    let resource =
        |kind: &str| provider.resource("a").with_token(&format!("kubernetes:batch/v1beta1:{kind}"));
    resource("CronJobPatch").check(json!({"metadata": {"name": "a"}})).failed(&["use batch/v1"]);
    resource("CronJob").import("a").failed(&["use batch/v1"]);
    provider.check_config(&json!({"targetKubernetesVersion": 1.30})).failed(&["put it in quotes"]);
    assert!(!said(&provider, "knows only the removals"));
    provider.check_config(&json!({"targetKubernetesVersion": "1.99"})).unwrap();
    testbed::until("the warning", || said(&provider, "knows only the removals"));
}
