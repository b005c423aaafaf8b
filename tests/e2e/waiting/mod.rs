//! Waiting, against the real controllers.
//!
//! Delays are scaled down to a few seconds. The tests in `provider/wait` run the long ones on a paused clock.

mod admission;
mod crowds;
mod custom;
mod deletes;
mod deployments;
mod jobs;
mod network;
mod patches;
mod sets;
mod status_lines;
mod storage;
mod watches;

use std::time::Duration;

use serde_json::{Value, json};
use testbed::Bed;

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Failure, Launch, Pending, Provider, Resource};

/// A namespace, and a resource that does not exist yet.
fn start() -> (Bed, Resource) {
    let bed = Bed::new();
    let resource = Provider::start(&bed).resource("app");
    (bed, resource)
}

/// An `apps/v1` workload named `app`.
fn workload(kind: &str, image: &str) -> Value {
    objects::deployment("app", image).with(json!({"kind": kind}))
}

fn job(image: &str) -> Value {
    let template =
        objects::template("app", image).with(json!({"spec": {"restartPolicy": "Never"}}));
    objects::object("batch/v1", "Job", "app").with(json!({"spec": {"template": template}}))
}

fn pod(image: &str) -> Value {
    objects::object("v1", "Pod", "app").with(objects::template("app", image))
}

trait Edit: With + Sized {
    fn spec(self, patch: Value) -> Value {
        self.with(json!({"spec": patch}))
    }

    fn pod_spec(self, patch: Value) -> Value {
        self.spec(json!({"template": {"spec": patch}}))
    }

    fn option(self, name: &str, value: &str) -> Value {
        self.annotated(&format!("pulumi.com/{name}"), value)
    }
}

impl Edit for Value {}

/// A list of one container that logs `log`.
fn logging(name: &str, image: &str, log: &str) -> Value {
    json!([{"name": name, "image": image, "env": [{"name": "LOG", "value": log}]}])
}

fn pod_names(bed: &Bed) -> Vec<String> {
    let pods = bed.list("v1", "Pod");
    pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().into()).collect()
}

/// Sets a quota, and waits until it is in force.
fn quota(bed: &Bed, hard: Value) {
    let quota = objects::object("v1", "ResourceQuota", "limits").spec(json!({"hard": hard}));
    Provider::start(bed).resource("limits").up(quota).unwrap();
}

/// Waits until the plugin has said `message`, and checks that the call goes on waiting.
#[track_caller]
fn assert_held<T>(resource: &Resource, call: &Pending<T>, message: &str) {
    resource.wait_for_message(message);
    std::thread::sleep(Duration::from_millis(300));
    assert!(!call.is_finished(), "the call has returned: {:#?}", resource.messages());
}

#[track_caller]
fn assert_quiet(resource: &Resource) {
    assert_eq!(resource.warnings(), [""; 0]);
}
