//! Which kinds are namespaced, as far as the built-in table, a component's CRDs and the cluster tell.

use std::collections::{BTreeSet, HashMap};

use super::draft::Draft;
use super::json::known_json;
use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, Json, Object, text};

/// The scopes of custom kinds, by group and kind.
#[derive(Default)]
pub struct Scopes(HashMap<(String, String), Scope>);

impl Scopes {
    /// If the object is a CRD, records the scope of the kind that it defines.
    pub fn learn_crd(&mut self, object: &Json) {
        let spec = &object["spec"];
        if let (Some(group), Some(kind)) = (text(&spec["group"]), text(&spec["names"]["kind"]))
            && object.gvk().is_some_and(|gvk| kinds::is_crd(&gvk))
        {
            let scope = if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced };
            self.0.insert((group.into(), kind.into()), scope);
        }
    }

    pub fn of_drafts(drafts: &[Draft]) -> Self {
        let mut scopes = Self::default();
        for draft in
            drafts.iter().filter(|draft| draft.object.get("kind").as_str() == Some(CRD_KIND))
        {
            scopes.learn_crd(&known_json(&draft.object));
        }
        scopes
    }

    pub fn insert(&mut self, gvk: &Gvk, scope: Scope) {
        self.0.insert((gvk.group.clone(), gvk.kind.clone()), scope);
    }

    pub fn get(&self, gvk: &Gvk) -> Option<Scope> {
        kinds::scope(gvk).or_else(|| self.0.get(&(gvk.group.clone(), gvk.kind.clone())).copied())
    }

    /// The kinds whose scope is not known, and has to be looked up on the cluster.
    pub fn missing(&self, kinds: impl IntoIterator<Item = Gvk>) -> BTreeSet<Gvk> {
        kinds.into_iter().filter(|gvk| self.get(gvk).is_none()).collect()
    }
}

const CRD_KIND: &str = "CustomResourceDefinition";
