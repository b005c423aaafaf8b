//! A StatefulSet's volumes grow with the sizes in its claim templates, and its pods and PVCs stay.

mod example;
mod sweep;
mod updates;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testbed::{Bed, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failure, Launch, Provider, Resource};

const PVC: &str = "PersistentVolumeClaim";

/// How the program declares the StatefulSet.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Home {
    FixedName,
    AutoName,
    ClientSideApply,
    Release(Tool),
}

/// One StatefulSet in a namespace of its own, whose PVCs have a StorageClass that can expand.
struct Database {
    bed: Bed,
    home: Home,
    provider: Provider,
    resource: Resource,
    chart: PathBuf,
    /// What a Release has for inputs, beside its name and its chart.
    release_inputs: Value,
}

fn storage_class(bed: &Bed, can_expand: bool) -> Value {
    objects::object("storage.k8s.io/v1", "StorageClass", &format!("testbed-{}", bed.namespace))
        .with(json!({"provisioner": "testbed.example.com", "allowVolumeExpansion": can_expand}))
}

/// The StatefulSet `db`, with two replicas and the claim template `data`.
fn stateful_set(bed: &Bed, size: &str) -> Value {
    let claim = json!({
        "storageClassName": format!("testbed-{}", bed.namespace),
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
    });
    objects::object("apps/v1", "StatefulSet", "db").with(json!({"spec": {
        "replicas": 2,
        "serviceName": "db",
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": "db"}},
        "template": objects::template("db", "postgres:1"),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }}))
}

fn with_policy(set: Value, when_scaled: &str, when_deleted: &str) -> Value {
    let policy = json!({"whenScaled": when_scaled, "whenDeleted": when_deleted});
    set.with(json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}))
}

fn launch(bed: &Bed, home: Home, kubeconfig: &Path) -> Provider {
    let launch = Launch::new(bed).env("KUBECONFIG", kubeconfig);
    match home {
        Home::FixedName | Home::AutoName => launch.start(),
        Home::ClientSideApply => launch.config(json!({"enableServerSideApply": "false"})).start(),
        Home::Release(helm) => launch.tools(&[helm]).start(),
    }
}

impl Database {
    fn new(home: Home) -> Database {
        let bed = Bed::new();
        bed.apply(storage_class(&bed, true));
        let provider = launch(&bed, home, &bed.admin.kubeconfig_path);
        let mut resource = provider.resource("db");
        let chart = testbed::scratch_dir("chart");
        if let Home::Release(_) = home {
            resource = resource.with_token("kubernetes:helm.sh/v3:Release");
            fs::create_dir(chart.join("templates")).unwrap();
            let metadata = "{apiVersion: v2, name: db, version: 1.0.0}";
            fs::write(chart.join("Chart.yaml"), metadata).unwrap();
            fs::write(chart.join("templates/db.yaml"), "{{ toYaml .Values.set }}").unwrap();
        }
        Database { bed, home, provider, resource, chart, release_inputs: json!({}) }
    }

    fn manifest(&self, size: &str) -> Value {
        stateful_set(&self.bed, size)
    }

    /// The inputs of the resource that declares this StatefulSet.
    fn inputs(&self, set: Value) -> Value {
        match self.home {
            Home::FixedName | Home::ClientSideApply => set,
            Home::AutoName => set.with(json!({"metadata": {"name": null}})),
            Home::Release(_) => json!({"name": "db", "chart": self.chart, "values": {"set": set}})
                .with(self.release_inputs.clone()),
        }
    }

    /// Goes on with another plugin process, as the next run does.
    fn next_run(&mut self) {
        self.next_run_with(&self.bed.admin.kubeconfig_path.clone());
    }

    fn next_run_with(&mut self, kubeconfig: &Path) {
        self.provider = launch(&self.bed, self.home, kubeconfig);
        self.resource = self.resource.on(&self.provider);
    }

    fn up(&self, set: Value) -> Result<Change, Failure> {
        self.resource.up(self.inputs(set))
    }

    fn preview(&self, set: Value) -> Result<Change, Failure> {
        self.resource.preview(self.inputs(set)).map(|(change, _)| change)
    }

    #[track_caller]
    fn live(&self) -> Value {
        let [set] = &self.bed.list("apps/v1", "StatefulSet")[..] else {
            panic!("there is not exactly one StatefulSet")
        };
        set.clone()
    }

    fn template_size(&self) -> Value {
        self.live()["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"]
            .clone()
    }

    /// The UID of each pod or PVC that is not being deleted, by its name.
    fn uids(&self, kind: &str) -> BTreeMap<String, Value> {
        let mut uids = BTreeMap::new();
        for object in self.bed.list("v1", kind) {
            let metadata = &object["metadata"];
            if metadata["deletionTimestamp"].is_null() {
                uids.insert(metadata["name"].as_str().unwrap().into(), metadata["uid"].clone());
            }
        }
        uids
    }

    fn pods_and_claims(&self) -> [BTreeMap<String, Value>; 2] {
        [self.uids("Pod"), self.uids(PVC)]
    }

    /// The size of each PVC's volume, in the order of their names.
    fn capacities(&self) -> Vec<Value> {
        let claims = self.bed.list("v1", PVC);
        claims.iter().map(|claim| claim["status"]["capacity"]["storage"].clone()).collect()
    }

    fn has_saved_copy(&self) -> bool {
        let secrets = self.bed.list("v1", "Secret");
        secrets.iter().any(|secret| secret["type"] == "pulumi.com/saved-statefulset")
    }
}
