//! What a CRD's new schemas would take from its objects.
//!
//! The API server prunes each field that the schema lacks: at once from what it serves, and at the
//! object's next write from what it stores. It takes such a change of a CRD without complaint.

use std::collections::BTreeSet;

use k8s::managed_fields::{entries, manager, owns_field};
use k8s::object::{Gvk, Json, Object, items, text};

use crate::helm::ownership::is_helm;
use crate::resource::ownership::MANAGER_PREFIX;
use crate::suggest::some_of;

/// The fields of a CRD's `spec` that decide what the server prunes. Only `v1beta1` has `validation`.
pub(super) const DECIDING_FIELDS: [&str; 4] =
    ["versions", "validation", "preserveUnknownFields", "conversion"];

/// How many fields, and how many objects, a message names.
const MAX_NAMED: usize = 10;

const PRESERVES_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// The fields of an object that the server never prunes.
const HEADER: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// An update of a CRD, from the `old` one on the cluster to the `new` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CrdUpdate<'a> {
    pub old: &'a Json,
    pub new: &'a Json,
}

impl<'a> CrdUpdate<'a> {
    /// Whether the old schema allows a field that the new one lacks. Only then must the objects be read.
    pub fn may_prune(self) -> bool {
        if keeps_any_field(self.new) {
            return false;
        }
        let Some(version) = self.version_to_read() else { return false };
        let schemas = self.schemas(text(&version["name"]).unwrap_or_default());
        keeps_any_field(self.old) || schemas.into_iter().any(|schemas| schemas.may_prune(true))
    }

    /// The kind in the version in which to read its objects. `None` if no version is served.
    pub fn kind_to_read(self) -> Option<Gvk> {
        let spec = &self.old["spec"];
        let version = self.version_to_read().filter(|version| version["served"] == true)?;
        let api_version = format!("{}/{}", text(&spec["group"])?, text(&version["name"])?);
        Some(Gvk::new(&api_version, text(&spec["names"]["kind"])?))
    }

    /// The stored version if that is served, and else any that is.
    fn version_to_read(self) -> Option<&'a Json> {
        let versions = items(&self.old["spec"]["versions"]).iter();
        versions.max_by_key(|version| (version["served"] == true, version["storage"] == true))
    }

    /// Each new schema by which the server prunes an object of this version, with the old schema.
    fn schemas(self, version: &str) -> Vec<Schemas<'a>> {
        let old_versions = items(&self.old["spec"]["versions"]);
        let old = old_versions.iter().find(|old| old["name"] == version).unwrap_or(&Json::Null);
        let old = schema_of_version(self.old, old);
        // Without a webhook, an object gets into the storage version with its fields as they are.
        let is_converted = self.new["spec"]["conversion"]["strategy"] == "Webhook";
        items(&self.new["spec"]["versions"])
            .iter()
            .filter(|new| new["name"] == version || (new["storage"] == true && !is_converted))
            .map(|new| Schemas { old, new: schema_of_version(self.new, new) })
            .collect()
    }

    /// The paths of the fields that an `object`, as it was read in `version`, would lose.
    ///
    /// Its `status` does not count, since its controller writes that again. Nor does a field that
    /// only has the old schema's default.
    fn pruned_fields(self, version: &str, object: &Json) -> BTreeSet<String> {
        let mut pruned = BTreeSet::new();
        for schemas in self.schemas(version) {
            schemas.find_pruned(object, "", false, &mut pruned);
        }
        pruned
    }
}

/// Whether the server prunes nothing, whatever the CRD's schemas say. That is the default in `v1beta1`.
fn keeps_any_field(crd: &Json) -> bool {
    let is_beta = crd["apiVersion"] == "apiextensions.k8s.io/v1beta1";
    crd["spec"]["preserveUnknownFields"].as_bool().unwrap_or(is_beta)
}

fn schema_of_version<'a>(crd: &'a Json, version: &'a Json) -> &'a Json {
    match &version["schema"]["openAPIV3Schema"] {
        Json::Null => &crd["spec"]["validation"]["openAPIV3Schema"],
        own => own,
    }
}

/// Collects what the objects of a CRD would lose, one object at a time.
#[derive(Default)]
pub struct PrunedFields {
    fields: BTreeSet<String>,
    objects: Vec<String>,
}

impl PrunedFields {
    /// `next_manifest` is what the CRD's own chart or component is about to make of the `live` object.
    /// A field that it takes off the object anyway is no loss.
    pub fn add(&mut self, update: CrdUpdate<'_>, live: &Json, next_manifest: Option<&Json>) {
        let Some(object) = live.object_ref().filter(|_| !live.is_being_deleted()) else { return };
        let mut pruned = update.pruned_fields(&object.gvk.version, live);
        if let Some(manifest) = next_manifest {
            let still_declared = update.pruned_fields(&object.gvk.version, manifest);
            pruned.retain(|path| still_declared.contains(path) || !is_only_declared(live, path));
        }
        if !pruned.is_empty() {
            self.fields.extend(pruned);
            self.objects.push(object.to_string());
        }
    }

    /// The fields and the objects that have them. `None` if nothing is lost.
    pub fn in_words(self) -> Option<String> {
        if self.fields.is_empty() {
            return None;
        }
        let fields = some_of(&Vec::from_iter(self.fields), MAX_NAMED);
        Some(format!("{fields} from {}", some_of(&self.objects, MAX_NAMED)))
    }
}

/// Whether only Pulumi or Helm has set the field at this path, or the list or the map that has it.
fn is_only_declared(live: &Json, path: &str) -> bool {
    let outside_of_lists = path.split("[]").next().unwrap_or(path);
    let keys: Vec<_> = outside_of_lists.split('.').take_while(|key| *key != "*").collect();
    let owners: Vec<_> =
        entries(live).iter().filter(|entry| owns_field(entry, &keys)).map(manager).collect();
    !owners.is_empty()
        && owners.iter().all(|owner| is_helm(owner) || owner.starts_with(MANAGER_PREFIX))
}

/// The old and the new schema of one value.
#[derive(Clone, Copy)]
struct Schemas<'a> {
    old: &'a Json,
    new: &'a Json,
}

impl Schemas<'_> {
    /// Whether [`Self::find_pruned`] could find a field in any value that the old schema allows.
    fn may_prune(self, is_root: bool) -> bool {
        if self.old.is_null() || self.old == self.new {
            return false;
        }
        let loses = |flag: &str| self.old[flag] == true && self.new[flag] != true;
        let may_have_any_field = self.old[PRESERVES_UNKNOWN] == true;
        if loses(PRESERVES_UNKNOWN) || loses("x-kubernetes-embedded-resource") {
            return true;
        }
        let may_prune_in = |old: &Json, new: &Json| match (old.is_null(), new.is_null()) {
            // The new schema may describe only a part of what the old one has left open.
            (true, false) => may_have_any_field,
            (false, true) => self.new[PRESERVES_UNKNOWN] != true,
            _ => Schemas { old, new }.may_prune(false),
        };
        let both = [self.old, self.new].into_iter();
        let properties = both.filter_map(|schema| schema["properties"].as_object()).flatten();
        // Each key comes once, or the work would double with each level.
        let keys: BTreeSet<_> = properties.map(|(key, _)| key).collect();
        may_prune_in(&self.old["items"], &self.new["items"])
            || may_prune_in(schema_of_other_keys(self.old), schema_of_other_keys(self.new))
            || keys.into_iter().any(|key| {
                let is_exempt = is_root && (key == "status" || HEADER.contains(&key.as_str()));
                !is_exempt && may_prune_in(schema_of(self.old, key), schema_of(self.new, key))
            })
    }

    /// `is_in_open_list` says that the value is an item of a list that preserves unknown fields.
    fn find_pruned(
        self,
        value: &Json,
        path: &str,
        is_in_open_list: bool,
        pruned: &mut BTreeSet<String>,
    ) {
        let is_open = is_in_open_list || self.new[PRESERVES_UNKNOWN] == true;
        for item in items(value) {
            let schemas = Schemas { old: &self.old["items"], new: &self.new["items"] };
            schemas.find_pruned(item, &format!("{path}[]"), is_open, pruned);
        }
        let is_resource = path.is_empty() || self.new["x-kubernetes-embedded-resource"] == true;
        for (key, field) in value.as_object().into_iter().flatten() {
            let is_header = is_resource && HEADER.contains(&key.as_str());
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
    schema["properties"].get(key).unwrap_or(schema_of_other_keys(schema))
}

/// The schema of the fields that an object's schema does not name. It is null if there is none.
fn schema_of_other_keys(schema: &Json) -> &Json {
    match &schema["additionalProperties"] {
        Json::Bool(false) => &Json::Null,
        other => other,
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
        let update = CrdUpdate { old, new };
        let fields = update.pruned_fields("v1", &object);
        assert!(fields.is_empty() || update.may_prune(), "the objects would not be read");
        Vec::from_iter(fields).join(" ")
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
    fn no_object_is_read_for_a_schema_that_only_gains_fields_or_descriptions() {
        let old = crd(&[("v1", "{properties: {a: {items: {properties: {b: {}}}}}}")]);
        for new in [
            "{properties: {a: {items: {properties: {b: {}, c: {}}}}, d: {}}}",
            "{properties: {a: {description: new, items: {properties: {b: {maxLength: 3}}}}}}",
            "{x-kubernetes-preserve-unknown-fields: true}",
        ] {
            assert!(!CrdUpdate { old: &old, new: &crd(&[("v1", new)]) }.may_prune(), "{new}");
        }
    }

    #[test]
    fn a_beta_crd_prunes_by_its_shared_schema_and_only_if_it_says_so() {
        let beta = |spec: &str, preserves: Json| {
            let schema = &crd(&[("v1", spec)])["spec"]["versions"][0]["schema"];
            json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": {
                "versions": [{"name": "v1"}], "validation": schema, "preserveUnknownFields": preserves,
            }})
        };
        let old = beta("{properties: {a: {}, b: {}}}", false.into());
        let new = beta("{properties: {a: {}}}", false.into());
        assert_eq!(pruned(&old, &new, "{a: 1, b: 2}"), "spec.b");
        assert!(!CrdUpdate { old: &old, new: &beta("{}", Json::Null) }.may_prune());
    }

    #[test]
    fn a_field_that_the_same_chart_takes_off_its_own_object_is_no_loss() {
        let old = crd(&[("v1", "{properties: {a: {}, b: {}}}")]);
        let new = crd(&[("v1", "{properties: {a: {}}}")]);
        let without_b = json!({"spec": {"a": 1}});
        let with_b = json!({"spec": {"b": 1}});
        for (owner, next_manifest, is_lost) in [
            ("helm", Some(&without_b), false),
            ("pulumi-kubernetes-1234", Some(&without_b), false),
            ("kubectl-edit", Some(&without_b), true),
            ("helm", Some(&with_b), true),
            ("helm", None, true),
        ] {
            let entry = json!({"manager": owner, "fieldsV1": {"f:spec": {"f:b": {}}}});
            let metadata = json!({"name": "a", "managedFields": [entry]});
            let live = json!({"apiVersion": "x.io/v1", "kind": "A", "metadata": metadata, "spec": {"b": 1}});
            let mut pruned = PrunedFields::default();
            pruned.add(CrdUpdate { old: &old, new: &new }, &live, next_manifest);
            assert_eq!(pruned.in_words().is_some(), is_lost, "{owner} {next_manifest:?}");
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
