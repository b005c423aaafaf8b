//! Whether an object belongs to a release.

use k8s::managed_fields::{entries, is_helm_program, manager, without_exe};
use k8s::object::{Json, Object};
use serde_json::json;

use crate::resource::ownership::{MANAGER_PREFIX, adopter, owns_only_helm_marks};

/// The field manager of the `helm` program, and ours for a Release.
pub const MANAGER: &str = "helm";
/// The field manager of the Helm library inside the Go plugin. Helm takes it from the program's file name.
const GO_MANAGER: &str = "pulumi-resource-kubernetes";

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const NAME: &str = "meta.helm.sh/release-name";
const NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// Whether this is the field manager of the Go plugin's Releases.
pub fn is_go_release(manager: &str) -> bool {
    without_exe(manager) == GO_MANAGER
}

/// Whether this field manager writes a release's objects.
pub fn is_helm(manager: &str) -> bool {
    is_helm_program(manager) || is_go_release(manager)
}

/// Whether the Go plugin has written a record as this field manager. The server takes that one from the user agent.
pub fn is_go_record_writer(manager: &str) -> bool {
    [MANAGER_PREFIX, GO_MANAGER].contains(&without_exe(manager))
}

/// The name and the namespace that identify a release.
#[derive(Clone, Copy)]
pub struct ReleaseId<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
}

/// Who has an object that a release's manifest names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Release,
    OtherRelease,
    /// A Pulumi resource has adopted, imported or created it.
    Resource,
    /// The object's annotations name no release.
    Stranger,
}

impl<'a> ReleaseId<'a> {
    /// The release that an object's annotations name.
    pub fn named_by(object: &'a Json) -> Option<Self> {
        Some(Self { name: object.annotation(NAME)?, namespace: object.annotation(NAMESPACE)? })
    }

    /// The object with the label and the annotations that Helm gives to each.
    pub fn mark(self, mut object: Json) -> Json {
        let annotations = json!({NAME: self.name, NAMESPACE: self.namespace});
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"labels": {MANAGED_BY: "Helm"}, "annotations": annotations}}),
        );
        object
    }

    /// Whether Helm would take an object that exists into the release, unasked.
    pub fn has_marked(self, live: &Json) -> bool {
        live.label(MANAGED_BY) == Some("Helm") && self.is_named_by(live)
    }

    /// Whether the object's annotations name this release.
    fn is_named_by(self, live: &Json) -> bool {
        live.annotation(NAME) == Some(self.name)
            && live.annotation(NAMESPACE) == Some(self.namespace)
    }

    /// Who has the `live` object now, as seen from this release.
    pub fn holder(self, live: &Json) -> Holder {
        if belongs_to_a_resource(live) {
            Holder::Resource
        } else if self.is_named_by(live) {
            Holder::Release
        } else if live.annotation(NAME).is_some() {
            Holder::OtherRelease
        } else {
            Holder::Stranger
        }
    }
}

/// Whether a Pulumi resource other than a Release has adopted the object, or has taken all of Helm's fields.
fn belongs_to_a_resource(live: &Json) -> bool {
    if let Some(adopter) = adopter(live) {
        return adopter != MANAGER;
    }
    let has_pulumi_manager =
        entries(live).iter().any(|entry| manager(entry).starts_with(MANAGER_PREFIX));
    // A Patch has an entry too, but leaves the rest of the object to Helm.
    let mut helm_entries = entries(live).iter().filter(|entry| is_helm(manager(entry)));
    has_pulumi_manager && helm_entries.all(owns_only_helm_marks)
}

/// The merge patch that removes Helm's field managers and annotations from an object that a Pulumi
/// resource has adopted. That resource's updates would otherwise conflict with Helm's fields.
/// `None` if no resource has adopted the object.
pub fn handover(live: &Json) -> Option<Json> {
    adopter(live).filter(|name| *name != MANAGER)?;
    let others: Vec<_> = entries(live).iter().filter(|entry| !is_helm(manager(entry))).collect();
    Some(json!({"metadata": {
        "resourceVersion": live.resource_version(),
        "managedFields": others,
        "annotations": {NAME: null, NAMESPACE: null},
    }}))
}
