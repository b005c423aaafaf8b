//! The commands of `docs/operating.md`, run on `examples/day-two`.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};
use testbed::{Bed, Stack, Tool};

use crate::harness::objects::{self, With};

struct Shop {
    bed: Bed,
    stack: Stack,
}

impl Shop {
    fn new() -> Self {
        let bed = Bed::new();
        bed.apply(objects::object("v1", "PersistentVolume", &bed.namespace).with(json!({"spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"},
            "claimRef": {"namespace": bed.namespace, "name": "uploads"},
        }})));
        let stack = Stack::project(&bed, "examples/day-two/yaml");
        stack.tools(&[Tool::Pulumi, Tool::Kubectl]).env("PULUMI_SKIP_CONFIRMATIONS", "true");
        stack.secret_config("password", "first").config("migration", "testbed/complete");
        Self { bed, stack }
    }

    /// Runs the block of commands with this index under a heading.
    fn attempt(&self, heading: &str, block: usize) -> Output {
        let page = fs::read_to_string(testbed::repository().join("docs/operating.md")).unwrap();
        let section = page.split("\n## ").find(|it| it.starts_with(heading)).unwrap();
        let commands =
            section.split("```sh\n").nth(block + 1).unwrap().split("```").next().unwrap();
        self.stack.command("sh").args(["-ec", commands]).output().unwrap()
    }

    #[track_caller]
    fn follow(&self, heading: &str, block: usize) {
        let Output { status, stdout, stderr } = self.attempt(heading, block);
        assert!(status.success(), "{}", String::from_utf8_lossy(&[stdout, stderr].concat()));
    }

    fn deployment(&self) -> Value {
        self.bed.get("apps/v1", "Deployment", "shop").unwrap()
    }

    fn uids(&self, api_version: &str, kind: &str) -> Vec<Value> {
        self.bed.list(api_version, kind).iter().map(|it| it["metadata"]["uid"].clone()).collect()
    }
}

#[test]
fn a_secret_is_rotated_a_count_is_scaled_and_a_rollout_goes_back() {
    let shop = Shop::new();
    shop.stack.up().ok();
    shop.follow("Rotate a secret", 0);
    assert_eq!(shop.bed.list("apps/v1", "ReplicaSet").len(), 2);

    shop.follow("Scale by hand", 0);
    let drift = shop.attempt("Find drift", 0);
    assert!(!drift.status.success() && String::from_utf8_lossy(&drift.stdout).contains("replicas"));
    assert_eq!(shop.deployment()["spec"]["replicas"], 3);
    shop.follow("Scale by hand", 1);
    assert_eq!(shop.deployment()["spec"]["replicas"], 1);
    shop.follow("Find drift", 0);

    let image = || shop.deployment()["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    shop.stack.config("image", "testbed/pull-error").up().failed(&["cannot pull"]);
    assert_eq!(image(), "nginx:1.29");
    shop.follow("Roll back", 0);
    assert_eq!(image(), "nginx:1.28");
}

#[test]
fn a_job_runs_again_and_data_is_guarded() {
    let shop = Shop::new();
    shop.stack.edit("{guardData: true}", "{}");
    shop.stack.config("migration", "testbed/crash").up().failed(&["exited with code 1"]);
    let failed = shop.uids("batch/v1", "Job");
    assert!(!shop.attempt("Rerun a failed Job", 0).status.success());
    assert!(shop.uids("batch/v1", "Job").iter().any(|uid| !failed.contains(uid)));

    shop.stack.config("migration", "testbed/complete");
    shop.follow("Guard data", 0);
    let completed = shop.uids("batch/v1", "Job");
    shop.follow("Rerun a failed Job", 1);
    assert!(matches!(&shop.uids("batch/v1", "Job")[..], [uid] if !completed.contains(uid)));
    shop.stack.destroy().failed(&["would delete PersistentVolumeClaim", "/uploads"]);
}

#[test]
fn a_killed_run_is_recovered_and_a_resource_is_renamed_and_moved() {
    let shop = Shop::new();
    let mut up = shop.stack.config("image", "testbed/ready-when:go").start(&["up"]);
    up.wait_for_message("0 of 1 replica").kill().wait().failed(&[]);
    let uids = || [shop.uids("apps/v1", "Deployment"), shop.uids("v1", "PersistentVolumeClaim")];
    let before = uids();
    shop.bed.signal("go");
    shop.follow("Recover from a killed run", 0);
    assert_eq!(uids(), before);

    let name_urn = |name| shop.stack.env("urn", shop.stack.resource(name)["urn"].as_str().unwrap());
    name_urn("uploads").edit("\n  uploads:\n", "\n  files:\n").edit("${uploads.", "${files.");
    shop.follow("Rename or move", 0);
    shop.stack.preview().ok().assert_no_changes();

    name_urn("files").run(&["stack", "init", "storage", "--no-select"]).ok();
    shop.follow("Rename or move", 1);
    let moved = shop.stack.run(&["stack", "export", "--stack", "storage"]);
    assert!(moved.ok().stdout.contains("::files"));
    assert_eq!(uids(), before);
}
