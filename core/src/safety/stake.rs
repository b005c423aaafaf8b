//! The data that a mutation could take, and the words for what it really would.

use std::fmt;
use std::ops::Range;

use k8s::key::ObjectKey;
use k8s::object::{Gvk, Json, Object, items, text};

use super::added_keys::AddedKey;
use super::pruning::CrdUpdate;
use crate::helm::annotations::RESOURCE_POLICY;
use crate::options::Guard;
use crate::suggest::some_of;

/// A message names at most so many objects.
const MAX_NAMED: usize = 10;

/// The data that a mutation could take. Whether there is any may depend on other objects.
#[derive(Debug, PartialEq, Eq)]
pub enum Stake {
    /// The object itself, which is a PersistentVolumeClaim or a PersistentVolume.
    Itself,
    /// Keys that somebody has added to a Secret or a ConfigMap.
    Keys(Vec<AddedKey>),
    /// Every PersistentVolumeClaim in the Namespace.
    ClaimsInNamespace,
    /// The PersistentVolumeClaims that a StatefulSet has made from these claim templates.
    ClaimsOfSet { templates: Vec<String>, fate: Fate },
    /// Those of a StatefulSet's pods whose ordinals are `before` and not `after` a write.
    ClaimsOfOrdinals { before: Range<u64>, after: Range<u64> },
    /// The PersistentVolumeClaims that a custom resource owns, itself or through a StatefulSet.
    OwnedClaims,
    /// Every object of the kind that a CRD defines.
    CustomObjects(Gvk),
    /// The fields of a CRD's objects that the schemas of this new CRD lack.
    CustomFields { new_crd: Json },
}

/// The objects that [`Stake::loss`] must be given.
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<'a> {
    Nothing,
    /// The PersistentVolumeClaims of a namespace.
    Claims(&'a str),
    /// The PersistentVolumeClaims of a namespace, or of all, and the StatefulSets that own any of them.
    ClaimsAndTheirSets(Option<&'a str>),
    ObjectsOf(&'a Gvk),
    /// The whole objects of a CRD. They may be too many to keep, so each goes to
    /// [`PrunedFields`](super::pruning::PrunedFields), which gives the loss.
    FieldsPrunedBy(CrdUpdate<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Deleted,
    /// The claims stay on the cluster, but the new pods start on new, empty ones.
    LeftBehind,
}

/// Data that a mutation would take. It prints as the end of a sentence such as "That would …".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub fate: Fate,
    /// What goes, in words, such as `PersistentVolumeClaim shop/data (1Gi)`.
    pub what: String,
    /// A claim that would go with its Namespace, although its `helm.sh/resource-policy` says that it is to stay.
    pub kept_claim: Option<ObjectKey>,
}

pub(super) fn claim_templates(set: &Json) -> Vec<String> {
    let templates = items(&set["spec"]["volumeClaimTemplates"]).iter();
    templates.filter_map(|template| template.name().map(String::from)).collect()
}

/// The ordinals of a StatefulSet's pods. A null stands for the field's default.
pub(super) fn ordinals(first: &Json, replicas: &Json) -> Range<u64> {
    let first = first.as_u64().unwrap_or(0);
    first..first.saturating_add(replicas.as_u64().unwrap_or(1))
}

impl Stake {
    pub(super) fn of_keys(keys: Vec<AddedKey>) -> Option<Self> {
        (!keys.is_empty()).then_some(Self::Keys(keys))
    }

    pub(super) fn of_scaling(set: &Json, after: Range<u64>) -> Option<Self> {
        let before = ordinals(&set["spec"]["ordinals"]["start"], &set["spec"]["replicas"]);
        let keeps_all = before.is_empty() || after.start <= before.start && before.end <= after.end;
        (!keeps_all).then_some(Self::ClaimsOfOrdinals { before, after })
    }

    pub fn lookup<'a>(&'a self, live: &'a Json) -> Lookup<'a> {
        match self {
            Self::Itself | Self::Keys(_) => Lookup::Nothing,
            Self::ClaimsInNamespace => Lookup::Claims(live.name().unwrap_or_default()),
            Self::ClaimsOfSet { .. } | Self::ClaimsOfOrdinals { .. } => {
                Lookup::Claims(live.namespace().unwrap_or("default"))
            }
            Self::OwnedClaims => Lookup::ClaimsAndTheirSets(live.namespace()),
            Self::CustomObjects(gvk) => Lookup::ObjectsOf(gvk),
            Self::CustomFields { new_crd } => {
                Lookup::FieldsPrunedBy(CrdUpdate { old: live, new: new_crd })
            }
        }
    }

    /// What would be lost, given the objects that the [lookup](Self::lookup) has `found`.
    ///
    /// A claim without a volume, and a volume without a claim, hold nothing. They count only if
    /// `guardData` is true.
    pub fn loss(&self, live: &Json, found: &[&Json], guard: Guard) -> Option<Loss> {
        let candidates = match self {
            Self::Keys(keys) => return Some(Loss::of_keys(live, keys)),
            Self::Itself => &[live],
            _ => found,
        };
        let holds_data = |object: &Json| match object["kind"].as_str() {
            _ if object.is_being_deleted() => false,
            _ if matches!(self, Self::CustomObjects(_)) => true,
            Some("PersistentVolumeClaim") => {
                guard == Guard::On || text(&object["spec"]["volumeName"]).is_some()
            }
            Some("PersistentVolume") => {
                guard == Guard::On || object["spec"]["claimRef"].is_object()
            }
            _ => false,
        };
        let lost = candidates.iter().filter(|it| holds_data(it) && self.includes(live, it, found));
        let lost: Vec<_> = lost.collect();
        let kept_claim = (lost.iter())
            .filter(|_| *self == Self::ClaimsInNamespace)
            .find(|claim| claim.annotation(RESOURCE_POLICY).is_some())
            .and_then(|claim| Some(claim.object_ref()?.key()));
        let mut names: Vec<_> = lost.iter().map(|object| self.describe(object)).collect();
        names.sort();
        let fate = match self {
            Self::ClaimsOfSet { fate, .. } => *fate,
            _ => Fate::Deleted,
        };
        (!names.is_empty()).then(|| Loss { fate, what: some_of(&names, MAX_NAMED), kept_claim })
    }

    fn includes(&self, live: &Json, object: &Json, found: &[&Json]) -> bool {
        match self {
            Self::ClaimsOfSet { templates, .. } => ordinal_of(object, live, templates).is_some(),
            Self::ClaimsOfOrdinals { before, after } => {
                ordinal_of(object, live, &claim_templates(live))
                    .is_some_and(|ordinal| before.contains(&ordinal) && !after.contains(&ordinal))
            }
            Self::OwnedClaims => {
                is_owned_by(object, live)
                    || found.iter().any(|set| is_owned_by(set, live) && is_owned_by(object, set))
            }
            Self::Itself | Self::Keys(_) | Self::ClaimsInNamespace | Self::CustomObjects(_) => true,
            Self::CustomFields { .. } => false,
        }
    }

    fn describe(&self, object: &Json) -> String {
        let id: Vec<_> = [object.namespace(), object.name()].into_iter().flatten().collect();
        let id = id.join("/");
        if let Self::CustomObjects(gvk) = self {
            return format!("{} {id}", gvk.kind);
        }
        let spec = &object["spec"];
        let size = text(&spec["resources"]["requests"]["storage"]);
        let size = size.or(text(&spec["capacity"]["storage"])).unwrap_or("no size");
        format!("{} {id} ({size})", text(&object["kind"]).unwrap_or_default())
    }
}

/// The ordinal of the pod for which a StatefulSet has made this claim from one of these templates.
fn ordinal_of(claim: &Json, set: &Json, templates: &[String]) -> Option<u64> {
    let (claim_name, set_name) = (claim.name()?, set.name()?);
    let ordinal =
        |template| claim_name.strip_prefix(&format!("{template}-{set_name}-"))?.parse().ok();
    templates.iter().find_map(ordinal)
}

fn is_owned_by(object: &Json, owner: &Json) -> bool {
    let mut references = items(&object["metadata"]["ownerReferences"]).iter();
    owner.uid().is_some_and(|uid| references.any(|reference| reference["uid"] == uid))
}

impl Loss {
    fn of_keys(live: &Json, keys: &[AddedKey]) -> Self {
        let names: Vec<_> = keys.iter().map(|key| format!("{:?}", key.name)).collect();
        let noun = if names.len() == 1 { "key" } else { "keys" };
        let object = live.object_ref().map(|object| object.to_string()).unwrap_or_default();
        let names = some_of(&names, MAX_NAMED);
        Self::deletion_of(format!("the {noun} {names} that kubectl added to {object}"))
    }

    /// For a CRD none of whose versions is served. One that was never established has had no object.
    pub fn of_unserved_kind(crd: &Json) -> Option<Self> {
        let mut conditions = items(&crd["status"]["conditions"]).iter();
        let what = "any objects of its kind, which can't be listed while no version is served";
        conditions
            .any(|condition| condition["type"] == "Established" && condition["status"] == "True")
            .then(|| Self::deletion_of(what.into()))
    }

    /// For a lookup that has failed. An error is no evidence that there is nothing to lose.
    pub fn unknown(cause: impl fmt::Display) -> Self {
        Self::deletion_of(format!("any data that it holds, which can't be listed ({cause})"))
    }

    pub fn deletion_of(what: String) -> Self {
        Self { fate: Fate::Deleted, what, kept_claim: None }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fate {
            Fate::Deleted => write!(f, "delete {}", self.what),
            Fate::LeftBehind => write!(f, "start on empty volumes, and leave {} unused", self.what),
        }
    }
}
