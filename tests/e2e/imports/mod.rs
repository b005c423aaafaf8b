//! Bringing what exists under Pulumi: the code that an import gives, and `import-file`.

mod code;
mod namespace;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Bed, Tool};

use crate::harness::objects::{self, With};

/// A Deployment, a Service, a PersistentVolumeClaim and a Secret named `web`, as a person would write them.
fn typical_objects() -> Vec<Value> {
    let container = json!({
        "name": "main", "image": "nginx:1.27", "ports": [{"containerPort": 8080}],
        "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 5},
        "resources": {"requests": {"cpu": "100m"}},
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
    });
    let volumes = json!([{"name": "cache", "emptyDir": {}}]);
    let pod =
        json!({"containers": [container], "volumes": volumes, "serviceAccountName": "default"});
    let ports = json!([{"port": 80, "targetPort": 8080}]);
    vec![
        objects::deployment("web", "")
            .with(json!({"spec": {"replicas": 2, "template": {"spec": pod}}})),
        objects::service("web").with(json!({"spec": {"type": "NodePort", "ports": ports}})),
        objects::object("v1", "PersistentVolumeClaim", "web").with(json!({"spec": claim_spec()})),
        objects::object("v1", "Secret", "web").with(json!({"data": {"a": "YQ==", "b": "Yg=="}})),
    ]
}

fn claim_spec() -> Value {
    let resources = json!({"requests": {"storage": "1Gi"}});
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "testbed", "resources": resources})
}

/// Writes a chart that has these objects, and returns its `templates` folder, which kubectl can take too.
fn write_chart(chart: &Path, objects: &[Value]) -> String {
    let templates = chart.join("templates");
    let name = chart.file_name().unwrap().display();
    fs::create_dir_all(&templates).unwrap();
    fs::write(
        chart.join("Chart.yaml"),
        format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}"),
    )
    .unwrap();
    for (index, object) in objects.iter().enumerate() {
        fs::write(templates.join(format!("{index}.yaml")), object.to_string()).unwrap();
    }
    templates.display().to_string()
}

#[track_caller]
fn helm_install(bed: &Bed, release: &str, chart: &Path) {
    let mut helm = Command::new(Tool::Helm3.program("helm"));
    helm.env_clear().env("HOME", testbed::scratch_dir("helm"));
    helm.env("KUBECONFIG", &bed.admin.kubeconfig_path).args(["install", release]).arg(chart);
    let output = helm.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn wait_until_bound(bed: &Bed, claim: &str) {
    testbed::until("the claim to be bound", || {
        bed.get("v1", "PersistentVolumeClaim", claim)
            .is_some_and(|claim| claim["status"]["phase"] == "Bound")
    });
}
