//! Stacks go from the real Go plugin to ours and back, and from ours to Go and back.
//!
//! Every object of a program has the labels `revision: one` and `doomed: soon`. The edit changes the first and removes
//! the second.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testbed::{Bed, Plugin, Stack};

use crate::harness::objects::{self, With};

const COMPACT_STATE: &str = "kubernetes:compactState";

/// A stack that goes from one plugin to another.
pub struct Trip {
    pub bed: Bed,
    pub stack: Stack,
    /// How many labelled objects the program has.
    count: usize,
}

#[test]
fn objects_that_go_made() {
    objects_trip().starting_on_go();
}

#[test]
fn objects_that_we_made() {
    objects_trip().starting_on_ours();
}

#[test]
fn components_that_go_made() {
    components_trip().starting_on_go();
}

#[test]
fn components_that_we_made() {
    components_trip().starting_on_ours();
}

#[test]
fn objects_that_go_made_through_a_compact_state() {
    let trip = objects_trip();
    trip.stack.plugin(Plugin::Go).up().ok();
    let made = trip.live();
    trip.turn_compact_state("true");
    trip.turn_compact_state("false");
    trip.hand_back(&made);
}

#[test]
fn components_that_we_made_through_a_compact_state() {
    let trip = components_trip();
    trip.stack.config(COMPACT_STATE, "true").up().ok();
    let made = trip.live();
    trip.take_over();
    trip.edit(&made);
    trip.turn_compact_state("false");
    trip.hand_back(&made);
}

#[test]
fn go_loses_nothing_on_a_compact_state() {
    let trip = objects_trip();
    let name = format!("widgets.{}.example.com", trip.bed.namespace);
    let spec = || trip.live()[&name]["spec"].clone();
    trip.stack.config(COMPACT_STATE, "true").up().ok();
    let (made, declared) = (trip.live(), spec());

    // Go takes each digest for a changed schema, and writes the program's again.
    let changes = trip.stack.plugin(Plugin::Go).up().ok().changes();
    assert_eq!(changes, ["update widgets"]);
    assert_eq!(spec(), declared);
    trip.turn_compact_state("true");

    trip.stack.plugin(Plugin::Go).refresh().ok();
    trip.edit(&made);
    assert_eq!(spec(), declared);
    trip.stack.refresh().ok();
    trip.turn_compact_state("true");
    trip.stack.plugin(Plugin::Go);
    trip.destroy();
}

fn objects_trip() -> Trip {
    let bed = Bed::new();
    bed.apply(objects::config_map("foreign", json!({"theirs": "kept"})));
    let labels = json!({"metadata": {"labels": {"revision": "one", "doomed": "soon"}}});
    let adopted = objects::config_map("adopted", json!({"a": "b"})).with(labels);
    bed.client()
        .post(
            &format!("/api/v1/namespaces/{}/configmaps?fieldManager=kubectl-create", bed.namespace),
            &adopted,
        )
        .ok();
    Trip::new(bed, "takeover/objects", 12)
}

pub fn components_trip() -> Trip {
    Trip::new(Bed::new(), "takeover/components", 18)
}

impl Trip {
    /// `project` is a folder under `tests/e2e`.
    pub fn new(bed: Bed, project: &str, count: usize) -> Trip {
        let stack = Stack::project(&bed, format!("tests/e2e/{project}"));
        stack.env("NAMESPACE", &bed.namespace).env("REVISION", "one");
        Trip { bed, stack, count }
    }

    fn starting_on_go(&self) {
        self.stack.plugin(Plugin::Go).up().ok();
        let made = self.live();
        self.take_over();
        self.stack.env("REVISION", "two").preview().ok();
        self.edit(&made);
        self.hand_back(&made);
    }

    fn starting_on_ours(&self) {
        self.stack.plugin(Plugin::Ours).up().ok();
        let made = self.live();
        self.hand_back(&made);
        self.edit(&made);
        // Go's wait can end on a copy of a Deployment from before the edit, and store that.
        self.stack.refresh().ok();
        self.take_over();
        self.destroy();
    }

    pub fn destroy(&self) {
        self.stack.destroy().ok();
        assert_eq!(self.live(), BTreeMap::new());
    }

    /// With ours, nothing changes and nothing is written.
    pub fn take_over(&self) {
        let (requests, writes) = (self.bed.requests().len(), self.bed.writes().len());
        self.stack.plugin(Plugin::Ours).preview().ok().assert_no_changes();
        self.stack.refresh().ok().assert_no_changes();
        self.stack.up().ok().assert_no_changes();
        self.assert_no_writes_after(writes);

        let agents = |requests: &[testbed::Request]| {
            requests.iter().any(|it| it.user_agent.contains("(rust)"))
        };
        assert!(agents(&self.bed.requests()[requests..]), "our plugin did not run");
    }

    /// It takes one `up`, which only updates and writes nothing.
    fn turn_compact_state(&self, value: &str) {
        let writes = self.bed.writes().len();
        let changes =
            self.stack.plugin(Plugin::Ours).config(COMPACT_STATE, value).up().ok().changes();
        assert!(changes.iter().all(|change| change.starts_with("update ")), "{changes:#?}");
        let state = self.stack.state().to_string();
        for key in ["__managers", "sha256:"] {
            assert_eq!(state.contains(key), value == "true", "{key}");
        }
        self.stack.preview().ok().assert_no_changes();
        self.assert_no_writes_after(writes);
    }

    #[track_caller]
    pub fn assert_no_writes_after(&self, count: usize) {
        let writes = self.bed.writes();
        assert!(writes.len() == count, "{:#?}", &writes[count..]);
    }

    /// Go sees no change, and replaces nothing even after a refresh.
    fn hand_back(&self, made: &BTreeMap<String, Value>) {
        self.stack.plugin(Plugin::Go).preview().ok().assert_no_changes();
        self.stack.refresh().ok();
        let changes = self.stack.up().ok().changes();
        assert!(changes.iter().all(|change| change.starts_with("update ")), "{changes:#?}");
        self.assert_same_objects(made);
    }

    /// The edit applies in place, under the plugin that ran last.
    pub fn edit(&self, made: &BTreeMap<String, Value>) {
        let changes = self.stack.env("REVISION", "two").up().ok().changes();
        assert!(changes.iter().all(|change| change.starts_with("update ")), "{changes:#?}");
        self.assert_edited(made);
    }

    pub fn assert_edited(&self, made: &BTreeMap<String, Value>) {
        self.assert_same_objects(made);
        for (name, object) in self.live() {
            assert_eq!(object["metadata"]["labels"]["revision"], "two", "{name}");
            assert!(
                !object.to_string().contains("doomed"),
                "{name} has kept a removed field: {object:#}"
            );
        }
    }

    fn assert_same_objects(&self, made: &BTreeMap<String, Value>) {
        let uids = |objects: &BTreeMap<String, Value>| -> Vec<_> {
            objects
                .iter()
                .map(|(name, object)| (name.clone(), object["metadata"]["uid"].clone()))
                .collect()
        };
        assert_eq!(made.len(), self.count, "{:#?}", made.keys());
        assert_eq!(uids(&self.live()), uids(made));
    }

    /// The labelled objects on the cluster.
    pub fn live(&self) -> BTreeMap<String, Value> {
        let mut objects = objects_on(&self.bed);
        objects.retain(|object| object["metadata"]["labels"]["revision"].is_string());
        objects
            .into_iter()
            .map(|object| (object["metadata"]["name"].as_str().unwrap().to_owned(), object))
            .collect()
    }
}

/// All objects of the kinds that the programs label.
pub fn objects_on(bed: &Bed) -> Vec<Value> {
    let group = format!("{}.example.com", bed.namespace);
    let kinds =
        [("v1", "ConfigMap"), ("v1", "Secret"), ("v1", "Service"), ("apps/v1", "Deployment")];
    let mut objects: Vec<_> =
        kinds.iter().flat_map(|(api_version, kind)| bed.list(api_version, kind)).collect();
    if let Some(crd) =
        bed.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("widgets.{group}"))
    {
        objects.extend(bed.list(&format!("{group}/v1"), "Widget").into_iter().chain([crd]));
    }
    objects
}
