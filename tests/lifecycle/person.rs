//! What people do to the cluster behind Pulumi's back.

use std::process::Command;

use serde_json::{Value, json};
use testbed::{Bed, Tool, scratch_dir};

use crate::cluster::{self, ADDED_KEY_PREFIX, Snapshot};
use crate::history::HandEdit;
use crate::manifests::{SECRET_PREFIX, Site, class_name};
use crate::program::{Item, NamespaceSource, Program};
use crate::project::RELEASE_NAME;

pub struct Person {
    site: Site,
    kubeconfig: std::path::PathBuf,
    /// For kubectl's cache, and the files that it is given.
    home: std::path::PathBuf,
    additions: u32,
}

impl Person {
    pub fn new(bed: &Bed, site: &Site) -> Person {
        Person {
            site: site.clone(),
            kubeconfig: bed.admin.kubeconfig_path.clone(),
            home: scratch_dir("kubectl"),
            additions: 0,
        }
    }

    /// Makes what the program expects to find.
    pub fn prepare(&self, program: &Program) {
        let namespace = format!("--namespace={}", self.site.outside_namespace);
        let theirs = format!("--from-literal={ADDED_KEY_PREFIX}THEIRS=theirs");
        self.kubectl(&["create", "configmap", "shared", &theirs, &namespace]);
        if program.namespace != NamespaceSource::Created {
            self.kubectl(&["create", "namespace", &self.site.namespace]);
        }
    }

    /// Adds an object to the CRD, or a key to a Secret or a ConfigMap.
    pub fn add_data(&mut self, item: Item) {
        self.additions += 1;
        let number = self.additions;
        if item == Item::Crd {
            let widget = json!({
                "apiVersion": format!("{}/v1", self.site.crd_group()),
                "kind": "Widget",
                "metadata": {"name": format!("gadget-{number}")},
            });
            let file = self.home.join("widget.json");
            std::fs::write(&file, widget.to_string()).expect("the scratch folder is writable");
            let file = format!("--filename={}", file.display());
            self.kubectl(&["create", "--validate=false", &file]);
            return;
        }
        let key = format!("{ADDED_KEY_PREFIX}{number}");
        let patch = if item.kind() == "Secret" {
            json!({"stringData": {key: format!("{SECRET_PREFIX}-added-{number}")}})
        } else {
            json!({"data": {key: format!("added-{number}")}})
        };
        self.kubectl(&["patch", item.kind(), item.name(), "--patch", &patch.to_string()]);
    }

    /// Lets the volumes of the storage classes up to this number expand. All stacks share the classes.
    pub fn allow_expansion(&self, last_class: u32) {
        for class in 0..=last_class {
            let class = json!({
                "apiVersion": "storage.k8s.io/v1",
                "kind": "StorageClass",
                "metadata": {"name": class_name(class)},
                "provisioner": "testbed.example.com",
                "allowVolumeExpansion": true,
            });
            let file = self.home.join("class.json");
            std::fs::write(&file, class.to_string()).expect("the scratch folder is writable");
            let file = format!("--filename={}", file.display());
            self.kubectl(&["apply", "--server-side", "--validate=false", &file]);
        }
    }

    pub fn edit(&self, hand_edit: HandEdit, cluster: &Snapshot) {
        let name_of = |item: Item| {
            let objects = cluster.objects_of(item);
            let object = objects.first().expect("a settled stack has each of its objects");
            format!("{}/{}", item.kind(), cluster::name(object))
        };
        match hand_edit {
            HandEdit::SetImage => {
                self.kubectl(&["set", "image", &name_of(Item::Web), "main=hotfix"])
            }
            HandEdit::SetVariable => self.kubectl(&["set", "env", &name_of(Item::Web), "DEBUG=1"]),
            HandEdit::ScaleWeb => self.kubectl(&["scale", &name_of(Item::Web), "--replicas=2"]),
            HandEdit::DeleteWeb => self.kubectl(&["delete", &name_of(Item::Web)]),
            HandEdit::ScaleDatabase(replicas) => {
                self.kubectl(&[
                    "scale",
                    &name_of(Item::Database),
                    &format!("--replicas={replicas}"),
                ]);
            }
        }
    }

    /// Adds to `Web` what an operator might, under a field manager that is not kubectl's.
    pub fn play_controller(&self, cluster: &Snapshot) {
        let patch = json!({
            "metadata": {"annotations": {"example.com/observed": "true"}},
            "spec": {"revisionHistoryLimit": 7},
        });
        for object in cluster.objects_of(Item::Web) {
            let name = format!("{}/{}", Item::Web.kind(), cluster::name(object));
            self.kubectl(&[
                "patch",
                &name,
                "--field-manager=operator",
                "--patch",
                &patch.to_string(),
            ]);
        }
    }

    pub fn delete(&self, object: &Value) {
        let kind = cluster::text(&object["kind"]);
        self.kubectl(&["delete", kind, cluster::name(object), "--ignore-not-found"]);
    }

    /// Rolls the Release back to the revision before its pending one.
    pub fn roll_back_with_helm(&self) {
        self.run(Tool::Helm3, "helm", &["rollback", RELEASE_NAME]);
    }

    fn kubectl(&self, arguments: &[&str]) {
        self.run(Tool::Kubectl, "kubectl", arguments);
    }

    fn run(&self, tool: Tool, program: &str, arguments: &[&str]) {
        let output = Command::new(tool.program(program))
            .env_clear()
            .env("HOME", &self.home)
            .env("KUBECONFIG", &self.kubeconfig)
            .arg(format!("--namespace={}", self.site.namespace))
            .args(arguments)
            .output()
            .expect("the tool runs");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program} {arguments:?} failed: {errors}");
    }
}
