//! What a CRD's new schemas would take from its objects.
//!
//! The API server prunes each field that the schema lacks: at once from what it serves, and at the
//! object's next write from what it stores. It takes such a change of a CRD without complaint.

use std::collections::BTreeSet;

use k8s::object::{Gvk, Json, items, text};

/// An update of a CRD, from the `old` one on the cluster to the `new` one.
#[derive(Clone, Copy)]
pub struct CrdUpdate<'a> {
    pub old: &'a Json,
    pub new: &'a Json,
}

impl CrdUpdate<'_> {
    /// Whether the objects must be read in order to tell what they would lose.
    pub fn may_prune(self) -> bool {
        let old = &self.old["spec"];
        let new = &self.new["spec"];
        let keeps_any_field = |spec: &Json| spec["preserveUnknownFields"] == true;
        !keeps_any_field(new) && (keeps_any_field(old) || old["versions"] != new["versions"])
    }

    /// The kind in the version in which to read its objects, which is the stored one if that is served.
    pub fn kind_to_read(self) -> Option<Gvk> {
        let spec = &self.old["spec"];
        let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        let version = served.max_by_key(|version| version["storage"] == true)?;
        let api_version = format!("{}/{}", text(&spec["group"])?, text(&version["name"])?);
        Some(Gvk::new(&api_version, text(&spec["names"]["kind"])?))
    }

    /// The paths of the fields that an `object`, as it was read in `version`, would lose.
    ///
    /// Its `status` does not count, since its controller writes that again. Nor does a field that
    /// only has the old schema's default.
    pub fn pruned_fields(self, version: &str, object: &Json) -> BTreeSet<String> {
        let old_versions = items(&self.old["spec"]["versions"]);
        let old = old_versions.iter().find(|old| old["name"] == version).unwrap_or(&Json::Null);
        // Without a webhook, an object gets into the storage version with its fields as they are.
        let is_converted = self.new["spec"]["conversion"]["strategy"] == "Webhook";
        let mut pruned = BTreeSet::new();
        for new in items(&self.new["spec"]["versions"]) {
            if new["name"] == version || (new["storage"] == true && !is_converted) {
                let schemas = Schemas {
                    old: &old["schema"]["openAPIV3Schema"],
                    new: &new["schema"]["openAPIV3Schema"],
                };
                schemas.find_pruned(object, "", false, &mut pruned);
            }
        }
        pruned
    }
}

/// The old and the new schema of one value.
#[derive(Clone, Copy)]
struct Schemas<'a> {
    old: &'a Json,
    new: &'a Json,
}

impl Schemas<'_> {
    /// `is_in_open_list` says that the value is an item of a list that preserves unknown fields.
    fn find_pruned(
        self,
        value: &Json,
        path: &str,
        is_in_open_list: bool,
        pruned: &mut BTreeSet<String>,
    ) {
        let is_open = is_in_open_list || self.new["x-kubernetes-preserve-unknown-fields"] == true;
        for item in items(value) {
            let schemas = Schemas { old: &self.old["items"], new: &self.new["items"] };
            schemas.find_pruned(item, &format!("{path}[]"), is_open, pruned);
        }
        let is_resource = path.is_empty() || self.new["x-kubernetes-embedded-resource"] == true;
        for (key, field) in value.as_object().into_iter().flatten() {
            let is_header = is_resource && ["apiVersion", "kind", "metadata"].contains(&&**key);
            if is_header || (path.is_empty() && key == "status") {
                continue;
            }
            let schemas = Schemas { old: schema_of(self.old, key), new: schema_of(self.new, key) };
            // The keys of a map are the user's data, which a message must not show.
            let is_map_key = self.old["additionalProperties"].is_object();
            let name = if is_map_key { "*" } else { key };
            let path = if path.is_empty() { name.into() } else { format!("{path}.{name}") };
            if !schemas.new.is_null() {
                schemas.find_pruned(field, &path, false, pruned);
            } else if !is_open && !is_default(field, schemas.old) {
                pruned.insert(path);
            }
        }
    }
}

/// The schema of one field of an object. It is null if the object's schema has none for it.
fn schema_of<'a>(schema: &'a Json, key: &str) -> &'a Json {
    match schema["properties"].get(key) {
        Some(field) => field,
        None if schema["additionalProperties"] == false => &Json::Null,
        None => &schema["additionalProperties"],
    }
}

/// Whether the server would have filled in all of this value by itself.
fn is_default(value: &Json, schema: &Json) -> bool {
    let default = &schema["default"];
    let Some(fields) = value.as_object().filter(|_| default.is_object()) else {
        return value == default;
    };
    fields.iter().all(|(key, field)| {
        default.get(key) == Some(field) || is_default(field, schema_of(schema, key))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::read_value;

    /// A CRD with these versions, each with the schema of its `spec`. The last one is stored.
    fn crd(versions: &[(&str, &str)]) -> Json {
        let version = |(name, spec): &(&str, &str)| {
            let schema = json!({"properties": {"spec": read_value("", spec).unwrap()}});
            let is_stored = *name == versions.last().unwrap().0;
            json!({"name": name, "storage": is_stored, "schema": {"openAPIV3Schema": schema}})
        };
        json!({"spec": {"versions": versions.iter().map(version).collect::<Json>()}})
    }

    fn pruned(old: &Json, new: &Json, spec: &str) -> String {
        let spec = read_value("", spec).unwrap();
        let object =
            json!({"kind": "A", "metadata": {"name": "a"}, "spec": spec, "status": {"b": 1}});
        Vec::from_iter(CrdUpdate { old, new }.pruned_fields("v1", &object)).join(" ")
    }

    #[test]
    fn a_field_is_lost_if_an_object_has_it_and_the_new_schema_does_not() {
        let open = "{x-kubernetes-preserve-unknown-fields: true}";
        let only_a = "{properties: {a: {}}}";
        for (old, new, spec, lost) in [
            ("{properties: {a: {}, b: {}}}", only_a, "{a: 1}", ""),
            ("{properties: {a: {}, b: {}}}", only_a, "{a: 1, b: 2}", "spec.b"),
            ("{properties: {b: {default: 2}}}", only_a, "{b: 2}", ""),
            ("{properties: {b: {default: 2}}}", only_a, "{b: 3}", "spec.b"),
            (
                "{properties: {b: {default: {}, properties: {c: {default: 1}}}}}",
                only_a,
                "{b: {c: 1}}",
                "",
            ),
            (open, only_a, "{a: {b: 1}, c: 1}", "spec.a.b spec.c"),
            (only_a, open, "{a: {b: 1}}", ""),
            (open, "{items: {properties: {a: {}}}}", "[{a: 1}, {b: 1}]", "spec[].b"),
            (open, "{x-kubernetes-preserve-unknown-fields: true, items: {}}", "[{b: 1}]", ""),
            (open, "{additionalProperties: {}}", "{a: 1}", ""),
            ("{additionalProperties: {}}", only_a, "{private: 1}", "spec.*"),
            (open, "{x-kubernetes-embedded-resource: true}", "{kind: B, data: 1}", "spec.data"),
        ] {
            assert_eq!(
                pruned(&crd(&[("v1", old)]), &crd(&[("v1", new)]), spec),
                lost,
                "{new} {spec}"
            );
        }
    }

    #[test]
    fn a_new_storage_version_prunes_too_unless_a_webhook_converts_to_it() {
        let old = crd(&[("v1", "{properties: {a: {}}}")]);
        let mut new = crd(&[("v1", "{properties: {a: {}}}"), ("v2", "{properties: {b: {}}}")]);
        assert_eq!(pruned(&old, &new, "{a: 1}"), "spec.a");
        new["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert_eq!(pruned(&old, &new, "{a: 1}"), "");
    }
}
