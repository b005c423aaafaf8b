//! From manifests to the children of a component.
//!
//! A child's type and name make its URN, and a changed URN deletes the object. So both are exactly
//! what the Go provider gives them.

pub mod chart;
mod children;
pub mod decoded;
mod secrets;
pub mod stand_ins;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

pub use children::{Child, Children, Settings, children};
pub use secrets::Tracer;

use crate::kinds::{self, Scope};
use crate::manifest::order::Stage;
use crate::manifest::{self, Document, ManifestError, Origin};
use crate::object::{Gvk, Json, Object, text};
use crate::value::Value;

/// An object on its way to becoming a child.
#[derive(Clone, Debug)]
pub struct Draft {
    pub object: Value,
    pub origin: Origin,
    pub stage: Stage,
    pub retain_on_delete: bool,
}

impl Draft {
    /// One draft for each object, with Lists expanded.
    pub fn from_documents(documents: Vec<Document>) -> Result<Vec<Self>, ManifestError> {
        let documents = manifest::expand_lists(documents)?;
        Ok(documents
            .into_iter()
            .map(|Document { object, origin }| Self::new(object.into(), origin))
            .collect())
    }

    /// The same for an object that the program gave, whose secrets and unknowns stay where they are.
    pub fn from_value(value: &Value, origin: &Origin) -> Vec<Self> {
        if manifest::is_list(&known_json(value)) {
            let items = value.get("items");
            let is_secret = value.is_secret() || items.is_secret();
            let drafts =
                |item: &Value| Self::from_value(&item.clone().secret_if(is_secret), origin);
            return items.as_array().unwrap_or_default().iter().flat_map(drafts).collect();
        }
        let draft = Self::new(value.plain().clone(), origin.clone());
        vec![if value.is_secret() { draft.concealed() } else { draft }]
    }

    fn new(object: Value, origin: Origin) -> Self {
        Self { object, origin, stage: Stage::Main, retain_on_delete: false }
    }

    /// Makes everything secret but what the URN gives away.
    pub fn concealed(mut self) -> Self {
        secrets::edit_contents(&mut self.object, &mut |field| {
            *field = std::mem::take(field).secret()
        });
        self
    }

    pub fn gvk(&self) -> Option<Gvk> {
        Some(Gvk::new(self.object.get("apiVersion").text()?, self.object.get("kind").text()?))
    }

    pub fn has_unknown_identity(&self) -> bool {
        secrets::IDENTITY.iter().any(|path| self.object.at(path).is_unknown())
    }
}

/// What is known of the scopes of the kinds in one set.
#[derive(Default)]
pub struct Scopes(HashMap<(String, String), Scope>);

impl Scopes {
    /// Takes note of the object if it is a CRD.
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

    /// Those of these kinds that only the cluster can tell about.
    pub fn missing(&self, kinds: impl IntoIterator<Item = Gvk>) -> BTreeSet<Gvk> {
        kinds.into_iter().filter(|gvk| self.get(gvk).is_none()).collect()
    }
}

const CRD_KIND: &str = "CustomResourceDefinition";

/// The value with secrets in clear, and null for whatever has no JSON form yet.
pub fn known_json(value: &Value) -> Json {
    match value.plain() {
        Value::Array(items) => items.iter().map(known_json).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, field)| (key.clone(), known_json(field))).collect()
        }
        leaf => leaf.to_json().unwrap_or_default(),
    }
}

/// A warning for each object with an integer that a double, and so Pulumi, can't hold.
pub fn rounding_warnings(documents: &[Document]) -> impl Iterator<Item = String> {
    fn is_rounded(value: &Json) -> bool {
        match value {
            Json::Array(items) => items.iter().any(is_rounded),
            Json::Object(fields) => fields.values().any(is_rounded),
            // The largest 64-bit integer, common as a bound in CRDs, is restored on the way out.
            Json::Number(number) if number.as_i64() == Some(i64::MAX) => false,
            Json::Number(number) => {
                number.as_i128().is_some_and(|whole| whole as f64 as i128 != whole)
            }
            _ => false,
        }
    }
    documents.iter().filter(|document| is_rounded(&document.object)).map(|document| {
        format!(
            "{}: an integer beyond 2^53 will be rounded, since Pulumi keeps numbers as doubles. \
             Put it in quotes if the field takes text.",
            document.origin
        )
    })
}
