//! Which objects hold data, and which of it a write, a delete or a replacement puts at stake.

use k8s::kinds;
use k8s::object::{Gvk, Json, Object, items, text};

use super::added_keys::added_keys;
use super::stake::{Fate, Stake, claim_templates};
use super::write::Write;
use crate::options::Propagation;

/// What is about to happen to a live object.
#[derive(Clone, Copy)]
pub enum Mutation<'a> {
    Delete {
        propagation: Propagation,
        /// The object as the program has declared it, to tell its own keys from added ones.
        declared: &'a [&'a Json],
    },
    /// A delete, after or before which a new object takes over the work of this one.
    Replace {
        propagation: Propagation,
        declared: &'a [&'a Json],
        /// The new object, if it has the name and the namespace of the old one.
        namesake: Option<&'a Json>,
    },
    Write(Write<'a>),
}

/// Whether a mutation of an object of this kind can ever have a [`Stake`].
pub fn can_hold_data(gvk: &Gvk) -> bool {
    !kinds::is_built_in(gvk)
        || kinds::is_crd(gvk)
        || kinds::is_claim(gvk)
        || matches!(
            gvk.group_kind(),
            ("", "PersistentVolume" | "Namespace" | "Secret" | "ConfigMap")
                | ("apps", "StatefulSet")
        )
}

impl Mutation<'_> {
    /// `None` also for an object that is being deleted already, which nothing can save.
    pub fn stake(self, live: &Json) -> Option<Stake> {
        if live.is_being_deleted() {
            return None;
        }
        match self {
            Self::Write(write) => write.stake(live),
            Self::Delete { propagation, declared } => stake_of_delete(live, propagation, declared),
            Self::Replace { propagation, declared, namesake } => {
                stake_of_delete(live, propagation, declared)
                    .or_else(|| claims_left_behind(live, namesake))
            }
        }
    }
}

fn stake_of_delete(live: &Json, propagation: Propagation, declared: &[&Json]) -> Option<Stake> {
    let gvk = live.gvk()?;
    let takes_dependents = propagation != Propagation::Orphan;
    match gvk.group_kind() {
        ("", "PersistentVolumeClaim" | "PersistentVolume") => Some(Stake::Itself),
        ("", "Namespace") => Some(Stake::ClaimsInNamespace),
        ("", "Secret" | "ConfigMap") => Stake::of_keys(added_keys(live, declared)),
        ("apps", "StatefulSet") => {
            let policy = &live["spec"]["persistentVolumeClaimRetentionPolicy"];
            let deletes_claims = takes_dependents && policy["whenDeleted"] == "Delete";
            let templates = claim_templates(live);
            (deletes_claims && !templates.is_empty())
                .then_some(Stake::ClaimsOfSet { templates, fate: Fate::Deleted })
        }
        _ if kinds::is_crd(&gvk) => defined_kind(live).map(Stake::CustomObjects),
        _ if !kinds::is_built_in(&gvk) && takes_dependents => Some(Stake::OwnedClaims),
        _ => None,
    }
}

/// A claim is named after its template and its StatefulSet, so a new name for either gives new claims.
fn claims_left_behind(live: &Json, namesake: Option<&Json>) -> Option<Stake> {
    live.gvk().filter(|gvk| gvk.group_kind() == ("apps", "StatefulSet"))?;
    let still_used = namesake.map(claim_templates).unwrap_or_default();
    let mut templates = claim_templates(live);
    templates.retain(|template| !still_used.contains(template));
    (!templates.is_empty()).then_some(Stake::ClaimsOfSet { templates, fate: Fate::LeftBehind })
}

/// The kind that a CRD defines, in a version that it serves if there is one.
fn defined_kind(crd: &Json) -> Option<Gvk> {
    let spec = &crd["spec"];
    let version =
        items(&spec["versions"]).iter().max_by_key(|version| version["served"] == true)?;
    let api_version = format!("{}/{}", text(&spec["group"])?, text(&version["name"])?);
    Some(Gvk::new(&api_version, text(&spec["names"]["kind"])?))
}
