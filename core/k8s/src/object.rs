//! Kubernetes objects as JSON, and their identities.
//!
//! Objects stay JSON on the way to and from the server, so that no field of any API version is lost.

use std::fmt;

pub use serde_json::Value as Json;

/// A kind at one API version. The core group is the empty string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gvk {
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl Gvk {
    /// Takes `v1`, `core/v1` or `<group>/<version>`.
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = match api_version.split_once('/') {
            Some(("core", version)) => ("", version),
            Some(parts) => parts,
            None => ("", api_version),
        };
        Self { group: group.into(), version: version.into(), kind: kind.into() }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// The group and kind, for a `match` that holds for every version.
    pub fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version(), self.kind)
    }
}

/// Names one object. It prints as messages name objects: `Deployment shop/api`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub gvk: Gvk,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    /// `<namespace>/<name>`, or the bare name where there is no namespace.
    pub fn id(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn from_id(gvk: Gvk, id: &str) -> Self {
        let (namespace, name) = id.split_once('/').unwrap_or(("", id));
        Self {
            gvk,
            namespace: Some(namespace).filter(|namespace| !namespace.is_empty()).map(Into::into),
            name: name.into(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.gvk.kind, self.id())
    }
}

/// Reads the fields that every object has. A missing, empty or mistyped field is `None`.
pub trait Object {
    fn gvk(&self) -> Option<Gvk>;
    fn name(&self) -> Option<&str>;
    fn namespace(&self) -> Option<&str>;
    fn uid(&self) -> Option<&str>;
    fn resource_version(&self) -> Option<&str>;
    fn generation(&self) -> Option<i64>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn label(&self, key: &str) -> Option<&str>;
    fn is_being_deleted(&self) -> bool;

    fn object_ref(&self) -> Option<ObjectRef> {
        Some(ObjectRef {
            gvk: self.gvk()?,
            namespace: self.namespace().map(Into::into),
            name: self.name()?.into(),
        })
    }
}

impl Object for Json {
    fn gvk(&self) -> Option<Gvk> {
        Some(Gvk::new(text(&self["apiVersion"])?, text(&self["kind"])?))
    }

    fn name(&self) -> Option<&str> {
        text(&self["metadata"]["name"])
    }

    fn namespace(&self) -> Option<&str> {
        text(&self["metadata"]["namespace"])
    }

    fn uid(&self) -> Option<&str> {
        text(&self["metadata"]["uid"])
    }

    fn resource_version(&self) -> Option<&str> {
        text(&self["metadata"]["resourceVersion"])
    }

    fn generation(&self) -> Option<i64> {
        self["metadata"]["generation"].as_i64()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        text(&self["metadata"]["annotations"][key])
    }

    fn label(&self, key: &str) -> Option<&str> {
        text(&self["metadata"]["labels"][key])
    }

    fn is_being_deleted(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }
}

/// The value as a non-empty string.
pub fn text(value: &Json) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// The elements of a list, and none for anything else.
pub fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Parses JSON that may nest deeper than the 128 levels at which serde_json stops by itself. A CRD with
/// 64 levels of properties does, and so may a chart's values.
pub fn parse_json(bytes: &[u8]) -> Result<Json, serde_json::Error> {
    const MAX_DEPTH: usize = 512;
    serde_json::from_slice(bytes).or_else(|error| {
        if json_depth(bytes) > MAX_DEPTH {
            return Err(error);
        }
        let mut parser = serde_json::Deserializer::from_slice(bytes);
        parser.disable_recursion_limit();
        let value = serde::Deserialize::deserialize(&mut parser)?;
        parser.end()?;
        Ok(value)
    })
}

/// How deeply a JSON text nests. It tells whether the text is safe to parse by recursion.
pub fn json_depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_a_namespace_only_where_the_object_does() {
        for id in ["shop/api", "api"] {
            assert_eq!(ObjectRef::from_id(Gvk::new("v1", "Pod"), id).id(), id);
        }
    }
}
