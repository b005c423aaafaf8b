//! Typed views of an object's JSON, so that the plugin's operations name no fields.
//!
//! A view borrows the whole object. A field that is missing or mistyped reads as empty.

use crate::object::{Json, items, text};

/// The parts of `metadata` that [`Object`](crate::object::Object) does not read.
#[derive(Clone, Copy)]
pub struct Metadata<'a>(pub &'a Json);

impl<'a> Metadata<'a> {
    pub fn creation_timestamp(self) -> Option<&'a str> {
        text(&self.0["metadata"]["creationTimestamp"])
    }

    pub fn finalizers(self) -> Vec<&'a str> {
        items(&self.0["metadata"]["finalizers"]).iter().filter_map(text).collect()
    }

    pub fn annotations(self) -> impl Iterator<Item = (&'a String, &'a Json)> {
        self.0["metadata"]["annotations"].as_object().into_iter().flatten()
    }
}

/// A ConfigMap or a Secret.
#[derive(Clone, Copy)]
pub struct ConfigObject<'a>(pub &'a Json);

impl ConfigObject<'_> {
    pub fn is_immutable(self) -> bool {
        self.0["immutable"] == true
    }
}

#[derive(Clone, Copy)]
pub struct CustomResourceDefinition<'a>(pub &'a Json);

impl<'a> CustomResourceDefinition<'a> {
    /// The API group of the kind that it defines.
    pub fn group(self) -> &'a str {
        self.0["spec"]["group"].as_str().unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub struct Job<'a>(pub &'a Json);

impl Job<'_> {
    /// Whether its `Complete` condition is true.
    pub fn is_complete(self) -> bool {
        let conditions = items(&self.0["status"]["conditions"]);
        conditions
            .iter()
            .any(|condition| condition["type"] == "Complete" && condition["status"] == "True")
    }
}

/// A Deployment, a StatefulSet or a DaemonSet.
#[derive(Clone, Copy)]
pub struct Workload<'a>(pub &'a Json);

impl<'a> Workload<'a> {
    pub fn is_stateful_set(self) -> bool {
        self.0["kind"] == "StatefulSet"
    }

    pub fn status(self) -> &'a Json {
        &self.0["status"]
    }

    /// The `spec` of its pod template.
    pub fn pod_spec(self) -> &'a Json {
        &self.0["spec"]["template"]["spec"]
    }
}
