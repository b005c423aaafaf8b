//! Whether an object belongs to a release.

use k8s::managed_fields::{entries, manager};
use k8s::object::{Json, Object};
use serde_json::json;

use crate::resource::ownership::{MANAGER_PREFIX, adopter, owns_only_helm_marks};

/// The field manager of the `helm` program, and ours for a Release.
pub const MANAGER: &str = "helm";
/// That of the Helm inside the Go plugin.
pub const GO_MANAGER: &str = "pulumi-resource-kubernetes";

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const NAME: &str = "meta.helm.sh/release-name";
const NAMESPACE: &str = "meta.helm.sh/release-namespace";

pub fn is_helm(manager: &str) -> bool {
    manager == MANAGER || manager == GO_MANAGER
}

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
    /// It names no release.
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

    fn is_named_by(self, live: &Json) -> bool {
        (live.annotation(NAME), live.annotation(NAMESPACE))
            == (Some(self.name), Some(self.namespace))
    }

    pub fn holder(self, live: &Json) -> Holder {
        let mut of_helm = entries(live).iter().filter(|entry| is_helm(manager(entry)));
        // A Patch has an entry too, but leaves the rest of the object to Helm.
        let is_inherited = entries(live).iter().any(|it| manager(it).starts_with(MANAGER_PREFIX))
            && of_helm.all(owns_only_helm_marks);
        match live.annotation(NAME) {
            _ if adopter(live).map_or(is_inherited, |name| name != MANAGER) => Holder::Resource,
            Some(_) if self.is_named_by(live) => Holder::Release,
            Some(_) => Holder::OtherRelease,
            None => Holder::Stranger,
        }
    }
}

/// The merge patch that leaves an adopted object to its resource, whose updates would conflict with Helm's fields.
pub fn handover(live: &Json) -> Option<Json> {
    adopter(live).filter(|name| *name != MANAGER)?;
    let others: Vec<_> = entries(live).iter().filter(|entry| !is_helm(manager(entry))).collect();
    Some(json!({"metadata": {
        "resourceVersion": live.resource_version(),
        "managedFields": others,
        "annotations": {NAME: null, NAMESPACE: null},
    }}))
}
