//! A local chart that a test edits, and a Release of it. This file has no tests.

use std::fs;
use std::path::PathBuf;

use super::*;
use crate::manifests::releases::job;

pub const RELEASE: &str = "kubernetes:helm.sh/v3:Release";

/// Beside the test's objects it always has the ConfigMap `settings`, which holds the value `edition`.
pub struct Chart {
    pub path: PathBuf,
}

impl Chart {
    pub fn with(objects: &[&Value]) -> Chart {
        let chart = Chart { path: testbed::scratch_dir("chart") };
        chart.write("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        let settings = objects::config_map("settings", json!({"edition": "{{ .Values.edition }}"}));
        chart.write("templates/settings.yaml", &settings.to_string());
        chart.set_templates(objects);
        chart
    }

    /// Replaces the test's objects.
    pub fn set_templates(&self, objects: &[&Value]) {
        self.write("templates/objects.yaml", &documents(objects));
    }

    /// Replaces what is in `crds/`.
    pub fn set_crds(&self, crds: &[&Value]) {
        self.write("crds/crds.yaml", &documents(crds));
    }

    /// The inputs of a Release or a v4 Chart named `shop`.
    pub fn inputs(&self, edition: &str) -> Value {
        json!({"name": "shop", "chart": self.path, "values": {"edition": edition}})
    }

    /// A Release of the chart, as a resource of a Pulumi YAML program.
    pub fn declared_release(&self, edition: &str) -> Value {
        json!({"type": RELEASE, "properties": self.inputs(edition)})
    }

    /// Installs the edition `first` through the harness.
    #[track_caller]
    pub fn install(&self, bed: &Bed) -> Resource {
        let release = new_run(bed).resource("shop").with_token(RELEASE);
        release.up(self.inputs("first")).unwrap();
        release
    }

    fn write(&self, file: &str, content: &str) {
        let path = self.path.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// The chart's ConfigMap `settings`, as it is on the cluster.
#[track_caller]
pub fn original_settings(bed: &Bed) -> Original<'_> {
    Original::of(bed, &objects::object("v1", "ConfigMap", "settings"))
}

/// The value `edition` with which the chart was last written to the cluster.
#[track_caller]
pub fn deployed_edition(bed: &Bed) -> Value {
    original_settings(bed).assert_kept()["data"]["edition"].clone()
}

/// A hook that fails its revision. A post-hook does so after the wait, when the chart's PVCs are bound.
pub fn failing_hook(events: &str) -> Value {
    job("smoke-test", "testbed/crash").annotated("helm.sh/hook", events)
}

fn documents(objects: &[&Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}
