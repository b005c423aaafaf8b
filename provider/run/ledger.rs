//! What one run has seen and is doing, where one call needs to know of another.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s::kinds::Scope;
use k8s::object::{Gvk, ObjectRef};
use provider_core::pulumi::value::Value;
use provider_core::resource::state::{copy_secrets, secret_outline};

#[derive(Default)]
pub struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// By group and kind, from the CRDs in the program.
    scopes: HashMap<(String, String), Scope>,
    /// The objects being created or updated, with the number of calls on each.
    at_work: HashMap<ObjectRef, usize>,
    owners: HashMap<ObjectRef, Owner>,
    /// For each object or release that Diff has found to stay, the URN of its resource.
    declared: HashMap<ObjectRef, String>,
    /// For each object, the fields that are secret in its own resource and in its Patches.
    secrets: HashMap<ObjectRef, Vec<Value>>,
    /// The URNs of the Releases whose program gives the name.
    named_by_program: HashSet<String>,
    /// The URNs whose update is only for the form of their state.
    unchanged: HashSet<String>,
    /// By URN, the old inputs of each CRD that has had a Check, if they are compact.
    compact_crds: HashMap<String, Value>,
    previewing: bool,
}

/// The last resource to create, update or ask for an object in this run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Holds {
        urn: String,
        manager: String,
        uid: Option<String>,
    },
    /// Its create failed, because the object existed.
    Wants {
        urn: String,
    },
    /// It is a Helm release, which an install has brought to this revision.
    Installed {
        revision: u64,
    },
    /// A Release has taken it from whoever had it.
    Release,
    /// In render mode.
    Rendered {
        urn: String,
        manager: String,
        file: PathBuf,
    },
}

/// Counts an object as being worked on, until it is dropped.
pub struct Work<'a> {
    ledger: &'a Ledger,
    object: ObjectRef,
}

impl Ledger {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Learns the scope of the kind that a CRD defines, which no server may know yet.
    pub fn note_crd(&self, crd: &Value) {
        let spec = |keys: &[&str]| crd.get("spec").at(keys).text();
        if let (Some(group), Some(kind)) = (spec(&["group"]), spec(&["names", "kind"])) {
            let scope = if spec(&["scope"]) == Some("Cluster") {
                Scope::Cluster
            } else {
                Scope::Namespaced
            };
            self.entries().scopes.insert((group.into(), kind.into()), scope);
        }
    }

    /// The scope of a kind whose CRD is in the program.
    pub fn scope(&self, gvk: &Gvk) -> Option<Scope> {
        self.entries().scopes.get(&(gvk.group.clone(), gvk.kind.clone())).copied()
    }

    pub fn begin(&self, object: &ObjectRef) -> Work<'_> {
        *self.entries().at_work.entry(object.clone()).or_default() += 1;
        Work { ledger: self, object: object.clone() }
    }

    pub fn is_writing(&self, test: impl Fn(&ObjectRef) -> bool) -> bool {
        self.entries().at_work.keys().any(test)
    }

    pub fn note_owner(&self, object: &ObjectRef, owner: Owner) {
        self.entries().owners.insert(in_any_version(object), owner);
    }

    pub fn owner_of(&self, object: &ObjectRef) -> Option<Owner> {
        self.entries().owners.get(&in_any_version(object)).cloned()
    }

    pub fn note_declared(&self, object: &ObjectRef, urn: &str) {
        self.entries().declared.insert(in_any_version(object), urn.into());
    }

    /// Whether the program keeps this object or release as another resource than the one with this URN.
    pub fn is_anothers(&self, object: &ObjectRef, own_urn: &str) -> bool {
        let (entries, object) = (self.entries(), in_any_version(object));
        entries.declared.get(&object).is_some_and(|urn| urn != own_urn)
            || matches!(entries.owners.get(&object), Some(Owner::Holds { urn, .. }) if urn != own_urn)
    }

    pub fn note_secrets(&self, object: &ObjectRef, inputs: &Value) {
        let Some(outline) = secret_outline(inputs) else { return };
        let mut entries = self.entries();
        let outlines = entries.secrets.entry(in_any_version(object)).or_default();
        if !outlines.contains(&outline) {
            outlines.push(outline);
        }
    }

    /// A live object with the secrets of all its resources. A Patch or a `.get` sees its owner's fields too.
    pub fn with_secrets(&self, object: &ObjectRef, mut live: Value) -> Value {
        let entries = self.entries();
        let outlines = entries.secrets.get(&in_any_version(object)).into_iter().flatten();
        outlines.for_each(|outline| copy_secrets(&mut live, outline));
        live
    }

    pub fn note_named_by_program(&self, urn: &str) {
        self.entries().named_by_program.insert(urn.into());
    }

    pub fn is_named_by_program(&self, urn: &str) -> bool {
        self.entries().named_by_program.contains(urn)
    }

    pub fn note_compact_crd(&self, urn: &str, old_inputs: &Value) {
        self.entries().compact_crds.insert(urn.into(), old_inputs.clone());
    }

    /// For the Check of a replacement, which gets no old inputs.
    pub fn compact_crd(&self, urn: &str) -> Option<Value> {
        self.entries().compact_crds.get(urn).cloned()
    }

    pub fn note_unchanged(&self, urn: &str) {
        self.entries().unchanged.insert(urn.into());
    }

    /// Whether the Diff before this update asked for it only because `compactState` has changed.
    pub fn take_unchanged(&self, urn: &str) -> bool {
        self.entries().unchanged.remove(urn)
    }

    /// Read is not told whether the run is a preview, but some of the calls before it are.
    pub fn note_preview(&self, preview: bool) {
        self.entries().previewing = preview;
    }

    pub fn is_previewing(&self) -> bool {
        self.entries().previewing
    }
}

pub fn in_any_version(object: &ObjectRef) -> ObjectRef {
    let mut object = object.clone();
    object.gvk.version.clear();
    if object.gvk.group == "extensions" {
        let successor = k8s::kinds::groups_of(&object.gvk.kind).first().copied();
        object.gvk.group = successor.unwrap_or("extensions").into();
    }
    object
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        let mut entries = self.ledger.entries();
        let remaining = entries.at_work.remove(&self.object).unwrap_or(1) - 1;
        if remaining > 0 {
            entries.at_work.insert(self.object.clone(), remaining);
        }
    }
}
