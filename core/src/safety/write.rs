//! What a write would lose: a StatefulSet's claims when it scales the set down, added keys, and the
//! fields that a CRD's new schema lacks.

use std::ops::Range;

use k8s::kinds;
use k8s::managed_fields::{entries, manager, owns_field};
use k8s::object::{Gvk, Json, Object};

use super::added_keys::{added_keys, declares};
use super::pruning::{CrdUpdate, DECIDING_FIELDS};
use super::stake::{Stake, claim_templates, ordinals};
use crate::rollout::consumer::is_config;

const REPLICAS: [&str; 2] = ["spec", "replicas"];
const FIRST_ORDINAL: [&str; 3] = ["spec", "ordinals", "start"];
const WHEN_SCALED: [&str; 3] = ["spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"];

/// A request that changes an object which exists.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub form: WriteForm<'a>,
    /// Exactly what is about to be sent.
    pub body: &'a Json,
    /// What the program declared before this write. Taking something out of that is a request to lose it.
    pub declared_before: &'a [&'a Json],
}

/// What the server does about a field that the body lacks.
#[derive(Clone, Copy)]
pub enum WriteForm<'a> {
    /// It removes the field if no other field manager than this one owns it.
    Apply { manager: &'a str },
    /// It keeps the field.
    MergePatch,
    /// It removes the field.
    Whole,
}

/// Whether an object, or a manifest, has the retention policy `whenScaled: Delete`.
pub fn deletes_claims_when_scaled(set: &Json) -> bool {
    *field_at(set, &WHEN_SCALED) == "Delete"
}

fn field_at<'a>(object: &'a Json, keys: &[&str]) -> &'a Json {
    keys.iter().fold(object, |value, key| &value[key])
}

/// Whether a merge patch removes this field, or an object above it.
fn removes(patch: &Json, keys: &[&str]) -> bool {
    let Some((key, rest)) = keys.split_first() else { return false };
    patch.get(key).is_some_and(|value| value.is_null() || removes(value, rest))
}

impl<'a> Write<'a> {
    /// Whether this write could lose data of some object of this kind. If not, no object need be read for it.
    pub fn may_lose_data(self, gvk: &Gvk) -> bool {
        let has_null =
            |map: &Json| map.as_object().is_some_and(|map| map.values().any(Json::is_null));
        let removes_key = |map| removes(self.body, &[map]) || has_null(&self.body[map]);
        let touches =
            |keys: &[&str]| removes(self.body, keys) || !field_at(self.body, keys).is_null();
        match (gvk.group_kind(), self.form) {
            (("apps", "StatefulSet"), WriteForm::MergePatch) => {
                touches(&REPLICAS) || touches(&FIRST_ORDINAL)
            }
            (("apps", "StatefulSet"), _) => true,
            (_, WriteForm::MergePatch) if kinds::is_crd(gvk) => {
                DECIDING_FIELDS.iter().any(|field| touches(&["spec", field]))
            }
            _ if kinds::is_crd(gvk) => true,
            (_, WriteForm::MergePatch) if is_config(gvk) => {
                removes_key("data") || removes_key("binaryData")
            }
            (_, WriteForm::Whole) => is_config(gvk),
            // An apply removes no key that kubectl owns, and `FieldManager::migrate` leaves those with kubectl.
            _ => false,
        }
    }

    pub(super) fn stake(self, live: &Json) -> Option<Stake> {
        let gvk = live.gvk().filter(|gvk| self.may_lose_data(gvk))?;
        if kinds::is_crd(&gvk) {
            let new_crd = self.crd_after(live);
            let may_prune = CrdUpdate { old: live, new: &new_crd }.may_prune();
            return may_prune.then_some(Stake::CustomFields { new_crd });
        }
        if is_config(&gvk) {
            let mut keys = added_keys(live, self.declared_before);
            keys.retain(|key| {
                let is_set_as_text = self.body["stringData"][&key.name].is_string();
                !is_set_as_text && self.result(live, &key.path()).is_null()
            });
            // A key may move from one map to the other.
            keys.retain(|key| removes(self.body, &key.path()) || !declares(self.body, &key.name));
            return Stake::of_keys(keys);
        }
        if *self.result(live, &WHEN_SCALED) != "Delete" || claim_templates(live).is_empty() {
            return None;
        }
        Stake::of_scaling(live, self.ordinals_after(live))
    }

    /// Whether the program has asked for a scale-down: it declares `replicas`, and used to declare
    /// ordinals that it no longer has. Dropping `replicas` is no such request.
    pub fn is_requested(self, live: &Json) -> bool {
        let after = self.ordinals_after(live);
        let had_more = |manifest: &&Json| {
            let replicas = field_at(manifest, &REPLICAS);
            let before = ordinals(field_at(manifest, &FIRST_ORDINAL), replicas);
            !replicas.is_null() && (before.start < after.start || after.end < before.end)
        };
        !self.result(live, &REPLICAS).is_null() && self.declared_before.iter().any(had_more)
    }

    /// The body, changed so that it leaves what is at stake as it is.
    pub fn sparing(self, live: &Json, stake: &Stake) -> Json {
        let mut body = self.body.clone();
        match stake {
            Stake::Keys(keys) => {
                keys.iter().for_each(|key| self.keep(&mut body, live, &key.path()))
            }
            Stake::CustomFields { .. } => {
                for field in DECIDING_FIELDS {
                    self.keep(&mut body, live, &["spec", field]);
                }
            }
            _ => {
                self.keep(&mut body, live, &REPLICAS);
                self.keep(&mut body, live, &FIRST_ORDINAL);
            }
        }
        body
    }

    /// Leaves a field out of the body where that keeps it, so that the write does not come to own it.
    fn keep(self, body: &mut Json, live: &Json, keys: &[&str]) {
        let value = field_at(live, keys);
        let Some((last, parents)) = keys.split_last() else { return };
        if (Write { body, ..self }).result(live, keys) == value {
            return;
        }
        if removes(body, parents) {
            // The patch must now remove the other fields of that object one by one.
            let siblings = field_at(live, parents).as_object().into_iter().flatten();
            *field_at_mut(body, parents) = siblings.map(|(key, _)| (key, Json::Null)).collect();
        }
        if let Some(fields) = field_at_mut(body, parents).as_object_mut() {
            fields.remove(*last);
        }
        if (Write { body, ..self }).result(live, keys) != value || field_at(body, parents).is_null()
        {
            *field_at_mut(body, keys) = value.clone();
        }
    }

    /// The parts of a CRD that decide what the server prunes, as they are after the write.
    fn crd_after(self, live: &Json) -> Json {
        let mut crd = serde_json::json!({"apiVersion": live["apiVersion"]});
        for field in DECIDING_FIELDS {
            let result = self.result(live, &["spec", field]);
            crd["spec"][field] = match self.form {
                WriteForm::MergePatch => {
                    let mut patched = live["spec"][field].clone();
                    json_patch::merge(&mut patched, result);
                    patched
                }
                WriteForm::Apply { .. } | WriteForm::Whole => result.clone(),
            };
        }
        // A `v1beta1` CRD may name its only version in `version`.
        if crd["spec"]["versions"].is_null() {
            crd["spec"]["versions"] = live["spec"]["versions"].clone();
        }
        crd
    }

    fn ordinals_after(self, live: &Json) -> Range<u64> {
        ordinals(self.result(live, &FIRST_ORDINAL), self.result(live, &REPLICAS))
    }

    /// The value that a field has after the write, before the server fills in its default.
    fn result<'r>(self, live: &'r Json, keys: &[&str]) -> &'r Json
    where
        'a: 'r,
    {
        let sent = field_at(self.body, keys);
        let is_kept = match self.form {
            _ if !sent.is_null() => false,
            WriteForm::Whole => false,
            WriteForm::MergePatch => !removes(self.body, keys),
            WriteForm::Apply { manager: own } => {
                let is_own = |entry: &&Json| manager(entry) == own && entry["operation"] == "Apply";
                let (ours, theirs): (Vec<_>, Vec<_>) = entries(live).iter().partition(is_own);
                let owns =
                    |entries: Vec<&Json>| entries.iter().any(|entry| owns_field(entry, keys));
                !owns(ours) || owns(theirs)
            }
        };
        if is_kept { field_at(live, keys) } else { sent }
    }
}

fn field_at_mut<'a>(object: &'a mut Json, keys: &[&str]) -> &'a mut Json {
    keys.iter().fold(object, |value, key| {
        if !value.is_object() {
            *value = Json::Object(Default::default());
        }
        &mut value[*key]
    })
}
