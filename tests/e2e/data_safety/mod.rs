//! No data is lost that the program did not ask to lose.
//!
//! Each test checks first what is on the cluster. Of a message it checks only the words that a user acts on. A test
//! runs under the real engine if the engine's flags or its order of calls matter, and else through the harness.

mod added_keys;
mod charts;
mod clusters;
mod deletions;
mod handovers;
mod holders;
mod namespaces;
mod releases;
mod replacements;
mod runs;
mod scaling;
mod schemas;

use std::fmt::Debug;

use serde_json::{Value, json};
use testbed::{Bed, RELEASES, Release, Stack, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Launch, Provider, Resource};

const PVC: &str = "PersistentVolumeClaim";

/// The edit that every refusal offers.
const WAY_OUT: &str = "guardData: false";

/// What a warning says of an object that is left on purpose.
const STAYS: &str = "stays on the cluster";

/// The last release that neither guarded data by default nor recorded a resource's cluster.
const UNGUARDED_RELEASE: Release = RELEASES[1];

/// The option `guardData`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Guard {
    Unset,
    On,
    Off,
}

impl Guard {
    /// The inputs of an object or a Release, with this setting.
    fn set_on(self, inputs: &Value) -> Value {
        if self == Guard::Unset {
            return inputs.clone();
        }
        inputs.clone().with(json!({"pulumiOptions": {"guardData": self == Guard::On}}))
    }
}

/// An object as a test first saw it, to tell later whether that same object is still there.
struct Original<'a> {
    bed: &'a Bed,
    path: String,
    uid: Value,
}

impl<'a> Original<'a> {
    /// The live object that a manifest names.
    #[track_caller]
    fn of(bed: &'a Bed, manifest: &Value) -> Original<'a> {
        let metadata = &manifest["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or(&bed.namespace);
        let name = format!("{namespace}/{}", text(&metadata["name"]));
        let path = bed.path(text(&manifest["apiVersion"]), text(&manifest["kind"]), &name);
        let Some(live) = bed.client().get(&path) else { panic!("{path} does not exist") };
        Original { bed, path, uid: live["metadata"]["uid"].clone() }
    }

    /// A PVC, once it is bound. `name` may be `<namespace>/<name>`.
    #[track_caller]
    fn bound_claim(bed: &'a Bed, name: &str) -> Original<'a> {
        let bound = testbed::eventually(&format!("the PVC {name} to be bound"), || {
            bed.get("v1", PVC, name).filter(|live| live["status"]["phase"] == "Bound")
        });
        Original::of(bed, &bound)
    }

    /// The object as it is now. `None` if it has gone, is being deleted, or has been created anew.
    fn live(&self) -> Option<Value> {
        let live = self.bed.client().get(&self.path)?;
        let metadata = &live["metadata"];
        (metadata["uid"] == self.uid && metadata["deletionTimestamp"].is_null()).then_some(live)
    }

    /// Gives the object as it is now.
    #[track_caller]
    fn assert_kept(&self) -> Value {
        let Some(live) = self.live() else { panic!("{} was deleted", self.path) };
        live
    }

    #[track_caller]
    fn assert_deleted(&self) {
        assert!(self.live().is_none(), "{} was not deleted", self.path);
    }

    /// For an object that a controller deletes.
    #[track_caller]
    fn wait_until_deleted(&self) {
        testbed::until(&format!("{} to be deleted", self.path), || self.live().is_none());
    }
}

/// A PVC that the test bed binds.
fn claim(name: &str) -> Value {
    objects::object("v1", PVC, name).with(json!({"spec": claim_spec("testbed")}))
}

fn claim_spec(class: &str) -> Value {
    json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    })
}

/// How a message names a PVC of the bed's namespace.
fn claim_in_message(bed: &Bed, name: &str) -> String {
    format!("{PVC} {}/{name}", bed.namespace)
}

/// A StatefulSet of one replica, whose PVCs are `disk-<name>-<ordinal>`. An empty `name` leaves it to be auto-named.
fn stateful_set(name: &str) -> Value {
    objects::object("apps/v1", "StatefulSet", name).with(json!({"spec": {
        "replicas": 1,
        "serviceName": "db",
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": "db"}},
        "template": objects::template("db", "postgres:1"),
        "volumeClaimTemplates": [{"metadata": {"name": "disk"}, "spec": claim_spec("testbed")}],
    }}))
}

fn in_namespace(object: Value, namespace: &str) -> Value {
    object.with(json!({"metadata": {"namespace": namespace}}))
}

/// The object with the label `edited`, which is a change that by itself loses nothing.
fn with_new_label(object: &Value) -> Value {
    object.clone().with(json!({"metadata": {"labels": {"edited": "yes"}}}))
}

#[track_caller]
fn assert_has_new_label(live: &Value) {
    assert_eq!(live["metadata"]["labels"]["edited"], "yes", "the rest of the update was not made");
}

/// A plugin process that remembers nothing of earlier ones, as each run of the engine has.
fn new_run(bed: &Bed) -> Provider {
    Launch::new(bed).tools(&[Tool::Helm3]).start()
}

/// The resource with its state, in a new run. Its messages are those of that run alone.
fn in_new_run(bed: &Bed, resource: &Resource) -> Resource {
    resource.on(&new_run(bed))
}

/// An object as a resource of a Pulumi YAML program.
fn declared(object: &Value) -> Value {
    json!({"type": objects::token(object), "properties": object})
}

/// A resource of a Pulumi YAML program, with these resource options.
fn with_options(resource: &Value, options: Value) -> Value {
    resource.clone().with(json!({"options": options}))
}

/// A Pulumi YAML program. `resources` maps each name to a resource.
fn program(resources: Value) -> String {
    json!({"resources": resources}).to_string()
}

#[track_caller]
fn urn_of(stack: &Stack, name: &str) -> String {
    text(&stack.resource(name)["urn"]).to_owned()
}

/// Asserts that one of the messages has all of the fragments.
#[track_caller]
fn assert_said(messages: &[String], fragments: &[&str]) {
    let has_all = |message: &String| fragments.iter().all(|fragment| message.contains(fragment));
    assert!(messages.iter().any(has_all), "no message has all of {fragments:?}: {messages:#?}");
}

/// Runs each case on a thread that is named for it. So the cases wait side by side, and each failure is reported.
fn for_each_case<Case: Debug + Send>(
    cases: impl IntoIterator<Item = Case>,
    test: impl Fn(Case) + Sync,
) {
    let test_name = std::thread::current().name().unwrap_or_default().to_owned();
    std::thread::scope(|scope| {
        for case in cases {
            let thread = std::thread::Builder::new().name(format!("{test_name} {case:?}"));
            thread.spawn_scoped(scope, || test(case)).expect("a thread");
        }
    });
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
