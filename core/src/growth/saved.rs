//! The copy of a StatefulSet that stays on the cluster while the set is deleted and created again.
//!
//! It is in a Secret, since a pod template may have secret values. A later run finds it by its name,
//! and needs nothing else to finish what a killed run has begun.

use k8s::managed_fields::{entries, manager, unite};
use k8s::object::{Gvk, Json, Object, ObjectRef, items, text};
use serde_json::json;

use super::sizes::SizeChange;
use crate::readiness::fields::count;
pub use crate::readiness::fields::is_observed;
use crate::resource::ownership::FIRST_UID;
use crate::rollout::lasting_uid;
use crate::stored_text::{Compression, compress, decompress};

/// The field manager of a growth's writes. The new StatefulSet has it only until it has got its old
/// field managers back.
pub const MANAGER: &str = "pulumi-volume-growth";

const SECRET_TYPE: &str = "pulumi.com/saved-statefulset";
const KEY: &str = "statefulset";

/// A StatefulSet as it was just before its delete, but with the new sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedSet {
    set: Json,
    /// The UIDs of the PVCs that it owned, as it does under `whenDeleted: Delete`.
    owned_claims: Vec<String>,
}

/// How far a growth has come, by what now has the StatefulSet's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The old StatefulSet has not been deleted.
    NotDeleted,
    /// The garbage collector is still orphaning its pods and PVCs.
    Terminating,
    Gone,
    /// The new StatefulSet exists, and does not have its field managers yet.
    Created,
    /// The new StatefulSet is complete, or somebody else has created one.
    Complete,
}

/// The Secret that has the copy of this StatefulSet.
pub fn secret_of(set: &ObjectRef) -> ObjectRef {
    ObjectRef {
        gvk: Gvk::new("v1", "Secret"),
        namespace: set.namespace.clone(),
        name: format!("pulumi-volume-growth.{}", set.name),
    }
}

impl SavedSet {
    /// `claims` are the PVCs of the set's namespace.
    pub fn new(live: &Json, grown: &[SizeChange], claims: &[Json]) -> Self {
        let mut set = live.clone();
        for change in grown {
            change.set_declared_size(&mut set);
        }
        let owned = claims.iter().filter(|claim| owners(claim).iter().any(|it| names(it, live)));
        let owned_claims = owned.filter_map(Object::uid).map(String::from).collect();
        Self { set, owned_claims }
    }

    pub fn to_secret(&self, secret: &ObjectRef) -> Json {
        let content = json!({"statefulSet": self.set, "ownedClaims": self.owned_claims});
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": secret.name, "namespace": self.set.namespace()},
            "type": SECRET_TYPE,
            "data": {KEY: compress(content.to_string().as_bytes(), Compression::default())},
        })
    }

    /// `None` unless the Secret has a copy of the StatefulSet that it is named after.
    pub fn from_secret(secret: &Json) -> Option<Self> {
        let bytes = decompress(text(&secret["data"][KEY])?)?;
        let content: Json = serde_json::from_slice(&bytes).ok()?;
        let set = content["statefulSet"].clone();
        let is_its_copy = secret["type"] == SECRET_TYPE
            && set["kind"] == "StatefulSet"
            && set.uid().is_some()
            && secret.object_ref() == Some(secret_of(&set.object_ref()?));
        let owned_claims = items(&content["ownedClaims"]).iter().filter_map(text).map(String::from);
        is_its_copy.then(|| Self { set, owned_claims: owned_claims.collect() })
    }

    pub fn stage(&self, live: Option<&Json>) -> Stage {
        let Some(live) = live else { return Stage::Gone };
        if live.uid() == self.set.uid() {
            return if live.is_being_deleted() { Stage::Terminating } else { Stage::NotDeleted };
        }
        let is_from_growth = entries(live).iter().any(|entry| manager(entry) == MANAGER);
        if is_from_growth { Stage::Created } else { Stage::Complete }
    }

    /// The body that creates the StatefulSet again. Its `spec` is the live one and not the program's,
    /// which may lack the present `replicas` or the annotation of a restart.
    pub fn body(&self) -> Json {
        let mut metadata = serde_json::Map::new();
        for key in ["name", "namespace", "labels", "annotations", "ownerReferences"] {
            if let Some(value) = self.set["metadata"].get(key) {
                metadata.insert(key.into(), value.clone());
            }
        }
        let mut metadata = Json::from(metadata);
        metadata["annotations"][FIRST_UID] = lasting_uid(&self.set).into();
        json!({
            "apiVersion": self.set["apiVersion"],
            "kind": self.set["kind"],
            "metadata": metadata,
            "spec": self.set["spec"],
        })
    }

    /// The `managedFields` for the `created` StatefulSet: those of the old one, and those of whoever
    /// has written the new one since. A create can't set them, since its manager gets every field.
    pub fn field_managers(&self, created: &Json) -> Vec<Json> {
        let is_of_status = |entry: &Json| entry["subresource"] == "status";
        let mut managers: Vec<_> =
            entries(&self.set).iter().filter(|entry| !is_of_status(entry)).cloned().collect();
        for entry in entries(created).iter().filter(|entry| manager(entry) != MANAGER) {
            let is_same_manager = |old: &&mut Json| {
                ["manager", "operation", "subresource"].iter().all(|key| old[key] == entry[key])
            };
            match managers.iter_mut().find(is_same_manager) {
                Some(old) => unite(&mut old["fieldsV1"], &entry["fieldsV1"]),
                None => managers.push(entry.clone()),
            }
        }
        if managers.is_empty() {
            // The server ignores an empty list, and takes this for one.
            managers.push(json!({}));
        }
        managers
    }

    /// Whether the old StatefulSet may have been the owner of any PVC.
    pub fn may_own_claims(&self) -> bool {
        let policy = &self.set["spec"]["persistentVolumeClaimRetentionPolicy"];
        !self.owned_claims.is_empty() || policy["whenDeleted"] == "Delete"
    }

    /// The merge patch that takes the old StatefulSet off the owners of a PVC, if it is among them.
    pub fn orphan(&self, claim: &Json) -> Option<Json> {
        let others: Vec<_> =
            owners(claim).iter().filter(|owner| !names(owner, &self.set)).cloned().collect();
        (others.len() < owners(claim).len()).then(|| owners_patch(claim, others))
    }

    /// The merge patch that gives the `created` StatefulSet a PVC that the old one owned. The
    /// controller does that only for the PVCs of ready pods, and never for one that a scale-down left.
    pub fn adopt(&self, claim: &Json, created: &Json) -> Option<Json> {
        let was_owned = self.owned_claims.iter().any(|uid| claim.uid() == Some(uid));
        let policy = &created["spec"]["persistentVolumeClaimRetentionPolicy"];
        let is_taken = |owner: &Json| names(owner, created) || owner["controller"] == true;
        if !was_owned || policy["whenDeleted"] != "Delete" || owners(claim).iter().any(is_taken) {
            return None;
        }
        let mut all = owners(claim).to_vec();
        all.push(json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "name": created.name(),
            "uid": created.uid(),
            "controller": true,
            "blockOwnerDeletion": true,
        }));
        Some(owners_patch(claim, all))
    }

    /// The revision that the pods below a partition have, if the `created` StatefulSet has forgotten
    /// it. Its controller would give such a pod the new revision when it next creates it.
    pub fn forgotten_revision(&self, created: &Json) -> Option<&str> {
        let old_status = &self.set["status"];
        let new_status = &created["status"];
        let revision = text(&old_status["currentRevision"])?;
        let is_forgotten = old_status["updateRevision"] != revision
            && new_status["currentRevision"] != revision
            && count(&new_status["updatedReplicas"]) < count(&new_status["replicas"]);
        is_forgotten.then_some(revision)
    }
}

/// Whether this is a pod of the StatefulSet that its controller has yet to adopt.
pub fn awaits_adoption(set: &Json, pod: &Json) -> bool {
    let prefix = format!("{}-", set.name().unwrap_or_default());
    let ordinal = pod.name().and_then(|name| name.strip_prefix(&prefix));
    ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        && !pod.is_being_deleted()
        && !owners(pod).iter().any(|owner| owner["controller"] == true)
}

fn owners(object: &Json) -> &[Json] {
    items(&object["metadata"]["ownerReferences"])
}

fn names(owner_reference: &Json, object: &Json) -> bool {
    owner_reference["uid"] == object["metadata"]["uid"]
}

fn owners_patch(claim: &Json, owners: Vec<Json>) -> Json {
    json!({"metadata": {"resourceVersion": claim.resource_version(), "ownerReferences": owners}})
}
