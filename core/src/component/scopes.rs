//! Which kinds are namespaced, and which versions they have, as far as the built-in table, a
//! component's CRDs and the cluster tell.

use std::collections::{BTreeSet, HashMap};

use super::draft::Draft;
use super::json::known_json;
use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, Json, Object, items, text};

/// What is known of custom kinds, by group and kind.
#[derive(Default)]
pub struct Scopes {
    scopes: HashMap<(String, String), Scope>,
    versions: HashMap<(String, String), Vec<String>>,
}

impl Scopes {
    /// If the object is a CRD, records the scope of the kind that it defines.
    pub fn learn_crd(&mut self, object: &Json) {
        let spec = &object["spec"];
        if let (Some(group), Some(kind)) = (text(&spec["group"]), text(&spec["names"]["kind"]))
            && object.gvk().is_some_and(|gvk| kinds::is_crd(&gvk))
        {
            let scope = if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced };
            let versions = items(&spec["versions"]).iter().filter_map(|it| text(&it["name"]));
            self.scopes.insert((group.into(), kind.into()), scope);
            self.versions.insert((group.into(), kind.into()), versions.map(Into::into).collect());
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
        self.scopes.insert((gvk.group.clone(), gvk.kind.clone()), scope);
    }

    pub fn get(&self, gvk: &Gvk) -> Option<Scope> {
        kinds::scope(gvk)
            .or_else(|| self.scopes.get(&(gvk.group.clone(), gvk.kind.clone())).copied())
    }

    /// The same kind under the other API versions that an object may have had.
    ///
    /// The cluster can't tell, since it may no longer serve the old one. So these are the versions
    /// of the component's own CRD, and those that Kubernetes' naming gives up to the next major one.
    pub fn other_versions(&self, gvk: &Gvk) -> BTreeSet<Gvk> {
        const STAGES: [&str; 8] =
            ["", "alpha1", "alpha2", "alpha3", "alpha4", "beta1", "beta2", "beta3"];
        if gvk.group.is_empty() {
            return BTreeSet::new();
        }
        let digits =
            gvk.version.trim_start_matches('v').split(|it: char| !it.is_ascii_digit()).next();
        let major: u32 = digits.and_then(|digits| digits.parse().ok()).unwrap_or(1);
        let majors = major.saturating_sub(2).max(1)..=major.saturating_add(1);
        let usual = majors.flat_map(|major| STAGES.map(|stage| format!("v{major}{stage}")));
        let listed = self.versions.get(&(gvk.group.clone(), gvk.kind.clone()));
        let versions = usual.chain(listed.into_iter().flatten().cloned());
        let mut others: BTreeSet<_> =
            versions.map(|version| Gvk { version, ..gvk.clone() }).collect();
        if kinds::is_built_in(gvk) && kinds::groups_of(&gvk.kind).contains(&"extensions") {
            others.insert(Gvk::new("extensions/v1beta1", &gvk.kind));
        }
        others.remove(gvk);
        others
    }

    /// The kinds whose scope is not known, and has to be looked up on the cluster.
    pub fn missing(&self, kinds: impl IntoIterator<Item = Gvk>) -> BTreeSet<Gvk> {
        kinds.into_iter().filter(|gvk| self.get(gvk).is_none()).collect()
    }
}

const CRD_KIND: &str = "CustomResourceDefinition";
