//! Single objects through Check, Diff, Create, Read, Update and Delete.

mod options;
mod ownership;
mod providers;
mod reading;
mod replacements;
mod requests;
mod secrets;
mod updates;

use serde_json::{Value, json};
use testbed::Bed;

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch, Provider, Resource};

/// A namespace, and a resource that does not exist yet.
fn start() -> (Bed, Resource) {
    let bed = Bed::new();
    let resource = Provider::start(&bed).resource("app");
    (bed, resource)
}

/// A ServiceAccount named `app`: a kind that is updated in place, and has no wait.
fn labelled(labels: Value) -> Value {
    objects::object("v1", "ServiceAccount", "app").with(json!({"metadata": {"labels": labels}}))
}

fn labels(bed: &Bed) -> Value {
    bed.get("v1", "ServiceAccount", "app").expect("the object exists")["metadata"]["labels"].clone()
}
