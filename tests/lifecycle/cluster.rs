//! What is on the cluster at one moment, and which of it is data.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use testbed::Client;

use crate::manifests::Site;
use crate::program::Item;

/// The start of the name of each key that a person adds to a Secret or a ConfigMap.
pub const ADDED_KEY_PREFIX: &str = "ADDED_";

/// Something that can't be made again from the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datum {
    /// The item that it belongs to. The ConfigMap `shared` is not an item.
    pub holder: Option<Item>,
    /// `<kind> <namespace>/<name>`, as a refusal must name it.
    pub object: String,
    /// The object's UID, or an added key with its value.
    pub identity: String,
    /// For the claim of a StatefulSet's replica, the StatefulSet's name and the replica's number.
    pub replica: Option<(String, u32)>,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The objects in the items' namespace, that Namespace itself, the CRD, `shared` and `gate`.
    pub objects: Vec<Value>,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn describe(object: &Value) -> String {
    let kind = text(&object["kind"]);
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{}", name(object)),
        None => format!("{kind} {}", name(object)),
    }
}

pub fn item_of(object: &Value) -> Option<Item> {
    Item::ALL.into_iter().find(|item| object["metadata"]["labels"]["item"] == item.name())
}

/// The value of a key of a ConfigMap or a Secret.
pub fn value_of_key(object: &Value, key: &str) -> Option<String> {
    let stored = object["data"][key].as_str()?;
    if object["kind"] != "Secret" {
        return Some(stored.to_owned());
    }
    let bytes = BASE64_STANDARD.decode(stored).expect("a Secret's data is base64");
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The StatefulSet's name and the replica's number, if the object is a claim named `data-<set>-<number>`.
pub fn replica_of_claim(object: &Value) -> Option<(String, u32)> {
    let (set, number) = name(object).strip_prefix("data-")?.rsplit_once('-')?;
    Some((set.to_owned(), number.parse().ok()?))
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

impl Snapshot {
    pub fn take(client: &Client, site: &Site) -> Snapshot {
        let widgets_root = format!("/apis/{}/v1", site.crd_group());
        let collections = [
            ("/api/v1", "persistentvolumeclaims", "PersistentVolumeClaim"),
            ("/api/v1", "configmaps", "ConfigMap"),
            ("/api/v1", "secrets", "Secret"),
            ("/api/v1", "pods", "Pod"),
            ("/apis/apps/v1", "statefulsets", "StatefulSet"),
            ("/apis/apps/v1", "deployments", "Deployment"),
            (&widgets_root, "widgets", "Widget"),
        ];
        let mut objects = Vec::new();
        for (root, plural, kind) in collections {
            let path = format!("{root}/namespaces/{}/{plural}", site.namespace);
            for object in elements(&client.get(&path).unwrap_or_default()["items"]) {
                let mut object = object.clone();
                object["kind"] = kind.into();
                objects.push(object);
            }
        }
        objects.retain(|object| name(object) != "kube-root-ca.crt");
        let single_objects = [
            format!("/api/v1/namespaces/{}", site.namespace),
            format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", site.crd_name()),
            format!("/api/v1/namespaces/{}/configmaps/shared", site.outside_namespace),
            format!("/api/v1/namespaces/{}/configmaps/gate", site.outside_namespace),
        ];
        objects.extend(single_objects.iter().filter_map(|path| client.get(path)));
        Snapshot { objects }
    }

    /// The objects that are not on their way out.
    pub fn lasting(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| !self.is_doomed(object))
    }

    pub fn find(&self, kind: &str, object_name: &str) -> Option<&Value> {
        self.lasting().find(|object| object["kind"] == kind && name(object) == object_name)
    }

    /// An auto-named item may have several objects for a while.
    pub fn objects_of(&self, item: Item) -> Vec<&Value> {
        self.lasting().filter(|object| item_of(object) == Some(item)).collect()
    }

    pub fn has_doomed_objects(&self) -> bool {
        self.objects.iter().any(|object| self.is_doomed(object))
    }

    /// Whether the object is being deleted, or Kubernetes is bound to delete it.
    fn is_doomed(&self, object: &Value) -> bool {
        let any_is_terminating = |kind: &str| {
            self.objects.iter().any(|other| other["kind"] == kind && is_terminating(other))
        };
        let is_in_namespace = object["metadata"]["namespace"].as_str().is_some_and(|namespace| {
            self.objects
                .iter()
                .any(|other| other["kind"] == "Namespace" && name(other) == namespace)
        });
        is_terminating(object)
            || (is_in_namespace && any_is_terminating("Namespace"))
            || (object["kind"] == "Widget" && any_is_terminating("CustomResourceDefinition"))
            || (object["kind"] == "PersistentVolumeClaim" && self.is_claim_condemned(object))
    }

    /// Whether a StatefulSet's retention policy is about to take the claim.
    fn is_claim_condemned(&self, claim: &Value) -> bool {
        let Some((set_name, number)) = replica_of_claim(claim) else { return false };
        let is_its_set = |object: &&Value| {
            object["kind"] == "StatefulSet" && name(object) == set_name && !is_terminating(object)
        };
        let set = self.objects.iter().find(is_its_set);
        let is_gone = |owner: &Value| set.is_none_or(|set| owner["uid"] != uid(set));
        let owners = elements(&claim["metadata"]["ownerReferences"]);
        if !owners.is_empty() && owners.iter().all(is_gone) {
            return true;
        }
        set.is_some_and(|set| {
            set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
                && set["spec"]["replicas"].as_u64().is_some_and(|count| u64::from(number) >= count)
        })
    }

    pub fn data(&self) -> Vec<Datum> {
        let mut data = Vec::new();
        for object in self.lasting() {
            let whole_object = Datum {
                holder: item_of(object),
                object: describe(object),
                identity: uid(object).to_owned(),
                replica: None,
            };
            match text(&object["kind"]) {
                "PersistentVolumeClaim" if object["status"]["phase"] == "Bound" => {
                    let replica = replica_of_claim(object);
                    let holder =
                        if replica.is_some() { Some(Item::Database) } else { item_of(object) };
                    data.push(Datum { holder, replica, ..whole_object });
                }
                "Widget" => data.push(Datum { holder: Some(Item::Crd), ..whole_object }),
                "Secret" | "ConfigMap" => {
                    let keys = object["data"].as_object().into_iter().flatten();
                    for (key, value) in keys.filter(|(key, _)| key.starts_with(ADDED_KEY_PREFIX)) {
                        let identity = format!("{key}={}", text(value));
                        data.push(Datum { identity, ..whole_object.clone() });
                    }
                }
                _ => {}
            }
        }
        data
    }

    /// The item's data. The claims of a StatefulSet that is no longer there don't count.
    pub fn data_of(&self, item: Item) -> Vec<Datum> {
        let mut data = self.data();
        data.retain(|datum| {
            let is_orphan = datum
                .replica
                .as_ref()
                .is_some_and(|(set, _)| self.find("StatefulSet", set).is_none());
            datum.holder == Some(item) && !is_orphan
        });
        data
    }

    pub fn database_replicas(&self) -> Option<u32> {
        let replicas = self.objects_of(Item::Database).first()?["spec"]["replicas"].as_u64()?;
        u32::try_from(replicas).ok()
    }
}
