//! What one side is like after a step, without what differs between any two namespaces.

use std::collections::BTreeMap;

use provider_core::helm::record::Record;
use serde_json::{Value, json};

use super::history::{Edit, NAMESPACE, id, text};
use super::side::{Side, is_cluster_scoped};
use crate::harness::objects::{self, With};

#[derive(Default)]
pub struct Snapshot {
    /// Each object as it is on the cluster, by its [`id`].
    pub objects: BTreeMap<String, Value>,
    /// Oldest first.
    pub revisions: Vec<Revision>,
}

/// One of Helm's records.
#[derive(Clone)]
pub struct Revision {
    pub status: String,
    /// The objects in its manifest.
    pub objects: Vec<Value>,
    /// All that the two sides must agree on, apart from the status.
    pub content: Value,
}

impl Revision {
    pub fn manifest_of(&self, wanted: &str) -> Option<&Value> {
        self.objects.iter().rfind(|object| id(object) == wanted)
    }
}

impl Snapshot {
    /// Waits until the controllers have finished with what the last action or edit has started.
    pub fn of(side: &Side) -> Self {
        testbed::eventually("the objects to settle", || {
            Some(Self::now(side)).filter(|snapshot| snapshot.objects.values().all(is_settled))
        })
    }

    fn now(side: &Side) -> Self {
        let mut snapshot = Self::default();
        for object in read_all(side) {
            let name = text(&object["metadata"]["name"]);
            if name.starts_with("sh.helm.release.") {
                snapshot.revisions.push(revision(side, &object));
            } else if !is_made_by_the_cluster(&object) {
                let object = anonymize(side, &object);
                // A hook with a `generateName` may leave several objects.
                let mut key = id(&object);
                while snapshot.objects.contains_key(&key) {
                    key.push('+');
                }
                snapshot.objects.insert(key, object);
            }
        }
        snapshot.revisions.sort_by_key(|revision| revision.content["number"].as_u64());
        snapshot
    }
}

/// Every object of each kind that the history has, and every Secret.
fn read_all(side: &Side) -> Vec<Value> {
    let mut samples = vec![
        objects::object("v1", "Secret", ""),
        objects::object("v1", "ConfigMap", ""),
        objects::object("v1", "ServiceAccount", ""),
    ];
    if side.history.has_crds_folder {
        samples.push(objects::crd(&format!("{NAMESPACE}.example.com"), "Widget"));
    }
    for step in &side.history.steps {
        let edited = step.edits.iter().map(Edit::object);
        samples.extend(step.objects().chain(edited).filter(|it| it["kind"] != "List").cloned());
    }
    let path_of = |sample: &Value| {
        if is_cluster_scoped(text(&sample["kind"])) {
            side.path(sample)
        } else {
            side.collection(sample)
        }
    };
    let by_path: BTreeMap<_, _> = samples.iter().map(|sample| (path_of(sample), sample)).collect();
    let mut found = Vec::new();
    for (path, sample) in by_path {
        // The server answers 503 or 429 for a moment while a CRD comes or goes.
        let reply = testbed::eventually(&path, || {
            Some(side.bed.client().request("GET", &path, None))
                .filter(|reply| [200, 404].contains(&reply.status))
        });
        match reply.body["items"].as_array() {
            _ if reply.status == 404 => {}
            Some(items) => {
                let kind = json!({"apiVersion": sample["apiVersion"], "kind": sample["kind"]});
                found.extend(items.iter().map(|item| item.clone().with(kind.clone())));
            }
            None => found.push(reply.body),
        }
    }
    found
}

fn is_made_by_the_cluster(object: &Value) -> bool {
    let metadata = &object["metadata"];
    metadata["ownerReferences"].is_array()
        || ["default", "kube-root-ca.crt"].contains(&text(&metadata["name"]))
}

fn is_settled(object: &Value) -> bool {
    let is_established =
        |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
    let is_ready = match text(&object["kind"]) {
        "PersistentVolumeClaim" => object["status"]["phase"] == "Bound",
        "CustomResourceDefinition" => {
            object["status"]["conditions"].as_array().into_iter().flatten().any(is_established)
        }
        _ => true,
    };
    is_ready && object["metadata"]["deletionTimestamp"].is_null()
}

fn anonymize(side: &Side, value: &Value) -> Value {
    serde_json::from_str(&value.to_string().replace(&side.bed.namespace, NAMESPACE)).unwrap()
}

fn revision(side: &Side, secret: &Value) -> Revision {
    let record = anonymize(side, Record::from_stored(secret).unwrap().json());
    let status = text(&record["info"]["status"]).to_owned();
    assert_eq!(secret["metadata"]["labels"]["status"], status);
    let objects = parse(text(&record["manifest"]));
    let hooks = record["hooks"].as_array().into_iter().flatten().map(|hook| {
        let name = format!("{} {}", text(&hook["kind"]), text(&hook["name"]));
        let phase = text(&hook["last_run"]["phase"]);
        (name, json!([parse(text(&hook["manifest"])), hook["events"], hook["weight"], phase]))
    });
    let content = json!({
        "number": record["version"],
        "chart": record["chart"]["metadata"]["version"],
        "values": record["config"],
        "notes": record["info"]["notes"],
        "apply method": record["apply_method"],
        "manifest": objects.iter().map(|object| (id(object), as_rendered(object))).collect::<Value>(),
        "hooks": hooks.collect::<Value>(),
    });
    Revision { status, objects, content }
}

fn parse(manifest: &str) -> Vec<Value> {
    let documents = provider_core::helm::objects::documents(manifest);
    documents.flat_map(|document| provider_core::helm::objects::read(document).unwrap()).collect()
}

/// An object of a manifest, without a name that we have generated. It also lacks empty annotations, which
/// Helm 4 drops when it runs a post-renderer.
fn as_rendered(object: &Value) -> Value {
    let mut object = object.clone();
    let metadata = object["metadata"].as_object_mut().unwrap();
    if metadata.contains_key("generateName") {
        metadata.remove("name");
    }
    if metadata.get("annotations").is_some_and(|map| map.is_null() || *map == json!({})) {
        metadata.remove("annotations");
    }
    object
}

/// The part of an object that must be the same on both sides.
pub fn comparable(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let own = |map: &Value| {
        let is_of_controller = |key: &str| {
            key.ends_with("controller-uid")
                || key.starts_with("pv.kubernetes.io/")
                || key.starts_with("deployment.kubernetes.io/")
                || key.contains("storage-provisioner")
        };
        let entries = map.as_object().into_iter().flatten();
        entries
            .filter(|(key, _)| !is_of_controller(key))
            .map(|(key, value)| (key, value.clone()))
            .collect::<Value>()
    };
    let mut kept = object.clone().with(json!({"status": null}));
    kept["metadata"] =
        json!({"labels": own(&metadata["labels"]), "annotations": own(&metadata["annotations"])});
    let chosen_by_the_cluster = match text(&object["kind"]) {
        "Service" => json!({"clusterIP": null, "clusterIPs": null}),
        "PersistentVolumeClaim" => json!({"volumeName": null}),
        "Pod" => json!({"nodeName": null}),
        "Job" => json!({"selector": null, "template": {"metadata": null}}),
        _ => return kept,
    };
    for port in kept["spec"].get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        port.as_object_mut().unwrap().remove("nodePort");
    }
    kept.with(json!({"spec": chosen_by_the_cluster}))
}
