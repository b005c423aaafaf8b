//! What makes two objects the same object, whichever API version each was read or written in.

use std::fmt;

use crate::kinds;
use crate::object::{Gvk, ObjectRef};

/// A kind in any of its API versions. The core group is the empty string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    /// A kind of the obsolete group `extensions` gets the group that it has moved to, since the
    /// server has the same objects under both.
    pub fn new(group: &str, kind: &str) -> Self {
        let group = match group {
            "extensions" => kinds::groups_of(kind).first().copied().unwrap_or(group),
            group => group,
        };
        Self { group: group.into(), kind: kind.into() }
    }

    /// Whether an object of this kind is a PersistentVolumeClaim, or may have some, as a custom resource may.
    pub fn may_have_volumes(&self) -> bool {
        let group_kind = (self.group.as_str(), self.kind.as_str());
        matches!(group_kind, ("", "PersistentVolumeClaim") | ("apps", "StatefulSet"))
            || kinds::is_extension_group(&self.group)
    }
}

impl From<&Gvk> for GroupKind {
    fn from(gvk: &Gvk) -> Self {
        Self::new(&gvk.group, &gvk.kind)
    }
}

/// The key of every map of objects. An [`ObjectRef`] is for requests and messages, and has a version.
///
/// It prints as a state stores it: `apps/Deployment/shop/web`, or `core/Namespace//shop`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: GroupKind,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    pub fn key(&self) -> ObjectKey {
        let kind = GroupKind::from(&self.gvk);
        ObjectKey { kind, namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl ObjectKey {
    pub fn of_namespace(name: &str) -> Self {
        Self { kind: GroupKind::new("", "Namespace"), namespace: None, name: name.into() }
    }

    /// Reads a key as it is printed.
    pub fn parse(text: &str) -> Option<Self> {
        let [group, kind, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            kind: GroupKind::new(if group == "core" { "" } else { group }, kind),
            namespace: (!namespace.is_empty()).then(|| namespace.into()),
            name: name.into(),
        })
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = if self.kind.group.is_empty() { "core" } else { &self.kind.group };
        let namespace = self.namespace.as_deref().unwrap_or_default();
        write!(f, "{group}/{}/{namespace}/{}", self.kind.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(api_version: &str, kind: &str, id: &str) -> ObjectKey {
        ObjectRef::from_id(Gvk::new(api_version, kind), id).key()
    }

    #[test]
    fn the_group_tells_objects_apart_and_the_version_does_not() {
        let ingress = key("networking.k8s.io/v1", "Ingress", "shop/web");
        assert_eq!(key("networking.k8s.io/v1beta1", "Ingress", "shop/web"), ingress);
        assert_eq!(key("extensions/v1beta1", "Ingress", "shop/web"), ingress);
        assert_ne!(key("example.com/v1", "Ingress", "shop/web"), ingress);
    }

    #[test]
    fn a_printed_key_can_be_read_back() {
        for (key, text) in [
            (key("apps/v1", "Deployment", "shop/web"), "apps/Deployment/shop/web"),
            (key("v1", "Namespace", "shop"), "core/Namespace//shop"),
        ] {
            assert_eq!(key.to_string(), text);
            assert_eq!(ObjectKey::parse(text), Some(key));
        }
        assert_eq!(ObjectKey::parse("Deployment shop/web"), None);
    }
}
