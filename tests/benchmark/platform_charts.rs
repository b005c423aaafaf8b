//! Four generated charts with the sizes of popular ones, and a repository index with the size of a popular one.

use std::fmt::Write;

use provider_core::manifest::to_yaml;
use serde_json::{Value, json};

use crate::harness::chart_files::{ChartFiles, pack, sha256};
use crate::harness::objects::{self, With};
use crate::{Size, workloads};

pub const VERSION: &str = "1.0.0";

/// What a chart has.
pub struct Shape {
    pub name: &'static str,
    /// Deployments, each with a Service and a ServiceAccount.
    workloads: usize,
    /// Roles, each with a RoleBinding.
    roles: usize,
    /// The folder of the CRDs, their number, and the kilobytes of each.
    crds: (&'static str, usize, usize),
    /// Custom resources of 4 kB, and as many ConfigMaps of 20 kB.
    rules_and_dashboards: usize,
    /// The size of `values.yaml`, which is mostly comments.
    values_kilobytes: usize,
    /// Whether a Secret keeps its password by `lookup`.
    looks_up_password: bool,
}

const SMALL: Shape = Shape {
    name: "metrics",
    workloads: 1,
    roles: 3,
    crds: ("crds", 0, 0),
    rules_and_dashboards: 0,
    values_kilobytes: 8,
    looks_up_password: false,
};

/// After metrics-server, ingress-nginx, cert-manager and kube-prometheus-stack.
pub const SHAPES: [Shape; 4] = [
    SMALL,
    Shape { name: "ingress", roles: 6, values_kilobytes: 50, ..SMALL },
    Shape {
        name: "certificates",
        workloads: 3,
        roles: 16,
        crds: ("templates", 6, 160),
        values_kilobytes: 60,
        ..SMALL
    },
    Shape {
        name: "monitoring",
        workloads: 6,
        roles: 7,
        crds: ("crds", 10, 450),
        rules_and_dashboards: 40,
        values_kilobytes: 180,
        looks_up_password: true,
    },
];

const LABELS: &str = r#"{{- define "labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | trunc 63 }}
{{- end }}
"#;

const PASSWORD: &str = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace .Chart.Name }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Chart.Name }}}
data: {password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $old | quote }}}
"#;

/// The four charts, in a repository whose index also has 10 MB of other charts, and in a registry.
pub fn published(size: Size) -> ChartFiles {
    let mut files = ChartFiles::default();
    for shape in &SHAPES {
        files.push(shape.name, VERSION, &pack(shape.name, &shape.files(size)));
    }
    files.put("/index.yaml", files.index() + &other_charts(size.of(10_000_000)));
    files
}

impl Shape {
    fn files(&self, size: Size) -> Vec<(String, String)> {
        let name = self.name;
        let group = format!("{name}.example.com");
        let mut files = vec![
            ("Chart.yaml".into(), format!("apiVersion: v2\nname: {name}\nversion: {VERSION}\n")),
            ("values.yaml".into(), values(size.of(self.values_kilobytes))),
            ("templates/_labels.tpl".into(), LABELS.into()),
        ];
        let (folder, count, kilobytes) = self.crds;
        for number in 0..size.of(count) {
            let crd = workloads::large_crd(&group, number, size.of(kilobytes));
            files.push((format!("{folder}/crd-{number}.yaml"), to_yaml(&crd)));
        }
        if self.looks_up_password {
            files.push(("templates/password.yaml".into(), PASSWORD.into()));
        }
        for (number, object) in self.objects(size, &group).into_iter().enumerate() {
            let labels = "\nmetadata:\n  labels: {{- include \"labels\" . | nindent 4 }}\n";
            let template = to_yaml(&object)
                .replacen("\nmetadata:\n", labels, 1)
                .replace("IMAGE", "{{ .Values.image }}");
            files.push((format!("templates/{number}.yaml"), template));
        }
        files
    }

    fn objects(&self, size: Size, group: &str) -> Vec<Value> {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let name = |number: usize| format!("{}-{number}", self.name);
        let mut all = Vec::new();
        for number in 0..size.of(self.workloads) {
            // The value `image` rolls out one Deployment.
            all.push(objects::deployment(
                &name(number),
                if number == 0 { "IMAGE" } else { "nginx" },
            ));
            all.push(objects::service(&name(number)));
            all.push(objects::object("v1", "ServiceAccount", &name(number)));
        }
        for number in 0..size.of(self.roles) {
            let object = |kind| objects::object(&format!("{RBAC}/v1"), kind, &name(number));
            let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]});
            all.push(object("Role").with(json!({"rules": vec![rule; 5]})));
            all.push(object("RoleBinding").with(json!({
                "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name(number)},
                "subjects": [{"kind": "ServiceAccount", "name": name(0)}],
            })));
        }
        for number in 0..size.of(self.rules_and_dashboards) {
            let text = |kilobytes: usize| {
                "sum by (pod) (rate(requests_total[5m])) ".repeat(25 * kilobytes)
            };
            let rule = objects::object(&format!("{group}/v1"), "Part0x", &name(number));
            all.push(rule.with(json!({"spec": {"section0": {"part0": {"field0": text(4)}}}})));
            all.push(objects::config_map(&name(number), json!({"dashboard": text(20)})));
        }
        all
    }
}

fn values(kilobytes: usize) -> String {
    let mut values = String::from("image: nginx:1\n");
    let comment =
        "  # This setting is explained at some length, with an example of its use.\n".repeat(2);
    for number in 0..kilobytes * 5 {
        write!(values, "setting{number}:\n{comment}  enabled: false\n  labels: {{}}\n").unwrap();
    }
    values
}

/// About this many bytes of index entries, written as `helm repo index` writes them.
fn other_charts(bytes: usize) -> String {
    let mut text = String::new();
    let mut number = 0;
    while text.len() < bytes {
        let name = format!("other-{}", number / 200);
        if number % 200 == 0 {
            writeln!(text, "  {name}:").unwrap();
        }
        let version = format!("{}.{}.0", 20 - number % 200 / 10, 9 - number % 10);
        let home = format!("https://example.com/community/{name}");
        let dependency = |part| {
            format!(
                "    - condition: {part}.enabled\n      name: {part}\n      repository: {home}\n      version: 1.2.*\n"
            )
        };
        let maintainer = |team| format!("    - email: {team}@example.com\n      name: {team}\n");
        let lines = [
            format!("  - annotations:\n      links: |\n        - name: Source\n          url: {home}\n"),
            format!("    apiVersion: v2\n    appVersion: v{version}\n    created: \"2026-01-01T00:00:00Z\"\n"),
            format!("    dependencies:\n{}", ["database", "cache"].map(dependency).concat()),
            "    description: A chart that installs an application, with its dashboards and\n      its rules.\n".into(),
            format!("    digest: {}\n    home: {home}\n", sha256(format!("{name}{version}").as_bytes())),
            format!("    keywords:\n    - operator\n    - monitoring\n    maintainers:\n{}", ["platform", "storage", "network"].map(maintainer).concat()),
            format!("    name: {name}\n    sources:\n    - {home}\n    type: application\n"),
            format!("    urls:\n    - {home}/releases/{name}-{version}.tgz\n    version: {version}\n"),
        ];
        text += &lines.concat();
        number += 1;
    }
    text
}
