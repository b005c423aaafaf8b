//! Writes a step's chart and its post-renderer to a folder.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testbed::scratch_dir;

use super::super::{manifest, write, write_script};
use super::history::{Deploy, History, NAMESPACE};
use crate::harness::objects;

/// It changes an annotation that no hook has, and adds an object unless it has got none.
const POST_RENDERER: &str = r#"manifests=$(sed s/before-rendering/after-rendering/)
printf '%s\n' "$manifests"
case "$manifests" in *"name: app"*)
  printf -- '---\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: rendered\n'
esac"#;

pub struct Files {
    pub chart: PathBuf,
    pub values: PathBuf,
    pub post_renderer: PathBuf,
    /// Helm 4 runs a post-renderer only as a plugin. This folder has one named `filter`.
    pub plugins: PathBuf,
}

impl Files {
    pub fn write(history: &History, deploy: &Deploy, namespace: &str) -> Self {
        let folder = scratch_dir("chart");
        let chart = folder.join("web");
        let dependency = json!({"name": "sub", "version": "1.0.0", "condition": "sub.enabled"});
        let version = format!("1.0.{}", deploy.values["step"]);
        let metadata = json!({"apiVersion": "v2", "name": "web", "version": version, "dependencies": [dependency]});
        write(&chart, "Chart.yaml", metadata.to_string());
        write(&chart, "values.yaml", "{text: default, nested: {a: 1, b: 2}, list: [default]}");
        write(&chart, "templates/NOTES.txt", "Step {{ .Values.step }}");
        write_templates(&chart, &deploy.templates);
        if history.has_crds_folder {
            let crd = objects::crd(&format!("{namespace}.example.com"), "Widget");
            write(&chart, "crds/widgets.yaml", manifest(&[crd]));
        }

        let subchart = chart.join("charts/sub");
        write(&subchart, "Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
        write(&subchart, "values.yaml", "{enabled: true, own: 1}");
        write_templates(&subchart, &deploy.subchart);

        let plugins = folder.join("plugins");
        let post_renderer = write_script(&plugins, "filter/run", POST_RENDERER);
        let plugin = json!({
            "apiVersion": "v1", "type": "postrenderer/v1", "name": "filter", "version": "1.0.0",
            "runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": post_renderer}]},
        });
        write(&plugins, "filter/plugin.yaml", plugin.to_string());
        let values = write(&folder, "values.json", deploy.values.to_string());
        Self { chart, values, post_renderer, plugins }
    }
}

/// Two objects share each file.
fn write_templates(chart: &Path, objects: &[Value]) {
    for (number, objects) in objects.chunks(2).enumerate() {
        let template = manifest(objects)
            .replace(NAMESPACE, "{{ .Release.Namespace }}")
            .replace("THE-VALUES", "{{ toJson .Values | quote }}")
            .replace("THE-REVISION", "number {{ .Release.Revision }}, {{ .Release.IsUpgrade }}");
        write(chart, &format!("templates/{number}.yaml"), template);
    }
}
