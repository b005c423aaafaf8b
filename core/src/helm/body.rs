//! What a Release makes of an object of its manifest before it writes it.

use std::collections::HashMap;

use k8s::object::{Json, Object, text};

use crate::stored_text::digest;

/// The fields of `metadata` that only the server sets, and that a manifest exported from a cluster has.
const SERVER_FIELDS: [&str; 6] =
    ["resourceVersion", "uid", "creationTimestamp", "generation", "selfLink", "managedFields"];

/// Removes the server's own metadata. The server would refuse a write that has another object's.
pub fn remove_server_fields(object: &mut Json) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Json::as_object_mut) {
        metadata.retain(|key, _| !SERVER_FIELDS.contains(&key.as_str()));
    }
}

/// Turns each of the object's own labels and annotations that is null into "", as Helm does when it
/// adds the release's. In a patch, a null would remove it.
pub fn fill_null_labels_and_annotations(object: &mut Json) {
    for path in ["/metadata/labels", "/metadata/annotations"] {
        let entries = object.pointer_mut(path).and_then(Json::as_object_mut);
        for (_, value) in entries.into_iter().flatten() {
            if value.is_null() {
                *value = "".into();
            }
        }
    }
}

/// Names the ordinary objects of one revision that have only a `generateName`.
///
/// Helm 4 leaves that to the server and does not record the name, so it can neither upgrade nor
/// uninstall such a release. A name that is in the manifest before the first write is found again by
/// the next upgrade, by an uninstall and after a killed run. Each revision gives other names.
pub struct NameGenerator {
    revision: String,
    /// How often each `generateName` has been used so far.
    uses: HashMap<String, usize>,
}

impl NameGenerator {
    /// As the server does, it cuts the prefix so that the name is also a valid label.
    const LONGEST_PREFIX: usize = 57;

    pub fn new(namespace: &str, release: &str, revision: u64) -> Self {
        Self { revision: format!("{namespace}/{release}/{revision}"), uses: HashMap::new() }
    }

    /// Gives the object a name if it needs one, and returns whether it did.
    pub fn name(&mut self, object: &mut Json) -> bool {
        let has_name = object.name().is_some_and(|name| !name.is_empty());
        let Some(prefix) = text(&object["metadata"]["generateName"]).filter(|_| !has_name) else {
            return false;
        };
        let prefix: String = prefix.chars().take(Self::LONGEST_PREFIX).collect();
        let uses = self.uses.entry(prefix.clone()).or_default();
        *uses += 1;
        let suffix = digest(format!("{}/{uses}", self.revision), 3);
        object["metadata"]["name"] = format!("{prefix}{suffix}").into();
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;

    #[test]
    fn each_object_and_each_revision_gets_a_name_of_its_own() {
        let mut names = HashSet::new();
        for revision in [1, 2, 2] {
            let mut generator = NameGenerator::new("shop", "web", revision);
            for _ in 0..2 {
                let mut object = json!({"metadata": {"generateName": "x".repeat(70)}});
                assert!(generator.name(&mut object));
                assert!(!generator.name(&mut object), "it has a name now");
                assert_eq!(object.name().unwrap().len(), 63);
                names.insert(object.name().unwrap().to_owned());
            }
        }
        assert_eq!(names.len(), 4, "a second rendering of a revision gives the same names");
    }
}
