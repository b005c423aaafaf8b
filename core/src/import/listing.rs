//! Decides which objects of a namespace go into the file for `pulumi import --file`, and names them.

use std::collections::HashSet;
use std::fmt;

use k8s::managed_fields::{entries, manager};
use k8s::object::{Gvk, Json, Object, ObjectRef, items, text};
use serde_json::json;

use super::managers::{creator, is_controller, is_kubernetes, is_persons_tool};
use crate::helm::annotations::is_hook;
use crate::helm::history::History;
use crate::helm::ownership::is_go_release;
use crate::helm::record::Status;
use crate::pulumi::token;
use crate::resource::ownership::{adopter, is_written_by_pulumi};

/// Why an object or a release is not in the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skipped {
    MadeByKubernetes,
    /// With the name of its field manager.
    MadeByController(String),
    /// With the kind of its owner.
    Owned(String),
    WrittenByPulumi,
    /// With the namespace and the name of the release.
    InRelease(String),
    HelmHook,
    HelmRecord,
    Uninstalled,
    /// With the kind of the release's records.
    OfOtherDriver(String),
    BeingDeleted,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MadeByKubernetes => write!(f, "made by Kubernetes"),
            Self::MadeByController(name) => write!(f, "made by the controller {name:?}"),
            Self::Owned(kind) => write!(f, "owned by an object of the kind {kind}"),
            Self::WrittenByPulumi => write!(f, "written by a Pulumi stack"),
            Self::InRelease(id) => write!(f, "part of the Helm release {id}"),
            Self::HelmHook => write!(f, "left by a Helm hook"),
            Self::HelmRecord => write!(f, "Helm's record of a release"),
            Self::Uninstalled => write!(f, "uninstalled"),
            Self::OfOtherDriver(kind) => {
                let driver = kind.to_lowercase();
                write!(f, "recorded in {kind}s, so it needs PULUMI_K8S_HELM_DRIVER={driver}")
            }
            Self::BeingDeleted => write!(f, "being deleted"),
        }
    }
}

/// Whether a kind has objects that a program could declare, as opposed to requests and reports.
pub fn is_worth_listing(gvk: &Gvk) -> bool {
    !matches!(
        gvk.group_kind(),
        ("", "Binding" | "Event")
            | ("authorization.k8s.io" | "events.k8s.io" | "metrics.k8s.io", _)
            | ("custom.metrics.k8s.io" | "external.metrics.k8s.io", _)
    )
}

/// Whether this is a Secret or a ConfigMap in which Helm keeps a revision.
pub fn is_helm_record(gvk: &Gvk, object: &Json) -> bool {
    matches!(gvk.group_kind(), ("", "Secret" | "ConfigMap"))
        && object.label("owner") == Some("helm")
        && object.label("name").is_some()
}

/// Why an object that is in no Helm release is left out. `None` if it is imported. Only its metadata is needed.
pub fn reason_to_skip(gvk: &Gvk, object: &Json) -> Option<Skipped> {
    if let Some(owner) = items(&object["metadata"]["ownerReferences"]).first() {
        return Some(Skipped::Owned(text(&owner["kind"]).unwrap_or_default().into()));
    }
    if object.is_being_deleted() {
        return Some(Skipped::BeingDeleted);
    }
    if is_helm_record(gvk, object) {
        return Some(Skipped::HelmRecord);
    }
    // A Patch looks the same as the resource of a whole object, which a second stack must not get.
    let has_pulumi_label = object.label("app.kubernetes.io/managed-by") == Some("pulumi");
    if has_pulumi_label || is_written_by_pulumi(object) || adopter(object).is_some() {
        return Some(Skipped::WrittenByPulumi);
    }
    let creator = creator(object).unwrap_or_default();
    if is_hook(object) && !creator.starts_with("kubectl") {
        return Some(Skipped::HelmHook);
    }
    let is_in_every_namespace = matches!(
        (gvk.group_kind(), object.name()),
        (("", "ServiceAccount"), Some("default")) | (("", "ConfigMap"), Some("kube-root-ca.crt"))
    );
    if is_in_every_namespace || is_kubernetes(creator) {
        return Some(Skipped::MadeByKubernetes);
    }
    if is_go_release(creator) {
        return Some(Skipped::WrittenByPulumi);
    }
    let is_leader_election =
        gvk.group_kind() == ("coordination.k8s.io", "Lease") && !is_persons_tool(creator);
    (is_controller(creator) || is_leader_election)
        .then(|| Skipped::MadeByController(creator.into()))
}

/// Why a release with these revisions is left out. `None` if it is imported.
pub fn reason_to_skip_release(history: &History) -> Option<Skipped> {
    let latest = history.latest().filter(|latest| latest.status != Status::Uninstalled);
    let Some(latest) = latest else { return Some(Skipped::Uninstalled) };
    let writers = |record| entries(record).iter().map(manager);
    // A person's `helm upgrade` does not take a release away from its stack.
    let is_pulumis = history
        .entries()
        .iter()
        .any(|entry| entry.author.is_some() || writers(&entry.object).any(is_go_release));
    if is_pulumis {
        return Some(Skipped::WrittenByPulumi);
    }
    let controller = writers(&latest.object).find(|name| is_controller(name));
    controller.map(|name| Skipped::MadeByController(name.into()))
}

/// The JSON for `pulumi import --file`. A release is an object of the kind `helm.sh/v3` `Release`.
///
/// A resource's name has its namespace, its name and its kind, as in `shop-web-service`. Pulumi YAML
/// needs names that differ across kinds, and one stack may import several namespaces in turn.
pub fn import_file(objects: &[ObjectRef]) -> Json {
    let mut taken = HashSet::new();
    let mut resources = Vec::new();
    for object in objects {
        let plain_name = resource_name(object);
        let mut name = plain_name.clone();
        let mut number = 1;
        while !taken.insert(name.clone()) {
            number += 1;
            name = format!("{plain_name}-{number}");
        }
        resources.push(json!({"type": token::of(&object.gvk), "name": name, "id": object.id()}));
    }
    json!({"resources": resources})
}

/// A name from which every language can make the name of a variable.
fn resource_name(object: &ObjectRef) -> String {
    let full_name = format!("{}-{}", object.id(), object.gvk.kind).to_lowercase();
    let mut words: Vec<_> = full_name
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if full_name.starts_with(|character: char| character.is_ascii_digit()) {
        words.insert(0, "ns");
    }
    words.join("-")
}
