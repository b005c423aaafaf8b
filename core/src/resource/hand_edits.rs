//! Finds the fields that somebody has edited on the cluster, and that a write takes back or removes.

use std::collections::BTreeSet;
use std::fmt::Write;

use k8s::kinds;
use k8s::lists::{ListType, counterparts, pair};
use k8s::managed_fields::{Owned, entries, is_of_kubectl, manager};
use k8s::object::{Json, Object, items};
use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::ownership::RESTARTED_AT;
use crate::resource::state::BOOKKEEPING;

/// How many edits one message lists.
const MAX_FIELDS: usize = 50;

/// A write over an existing object, with what is needed to find the hand edits that it would undo.
#[derive(Clone, Copy)]
pub struct Overwrite<'a> {
    /// The object as the state, or the last manifest, has it. Comparing with it reveals the edits that leave
    /// no field manager: a removal, or new `replicas` from the scale subresource before Kubernetes 1.22.
    pub seen: &'a Json,
    pub live: &'a Json,
    /// The object as it will be after the write.
    pub written: &'a Json,
    /// The resource's inputs, which say which maps are secret.
    pub inputs: &'a Value,
    pub own_manager: &'a str,
    /// Whether kubectl may have made the object, so that its fields are no edits.
    pub is_imported: bool,
}

/// An edit that the write undoes. It does not record the value, since that may be a secret.
#[derive(Debug, PartialEq, Eq)]
pub struct LostEdit {
    /// Such as `spec.containers[name=web].env[name=DEBUG]`.
    field: String,
    is_removed: bool,
}

impl Overwrite<'_> {
    /// A quick check that needs no schema. If it returns false, [`Overwrite::lost_edits`] would find nothing.
    pub fn may_lose_edits(self) -> bool {
        self.live != self.written
            && (self.seen != self.live || entries(self.live).iter().any(is_of_kubectl))
    }

    /// Lists the hand edits that the write undoes. Without a schema, an edit inside a list is reported as
    /// an edit of the whole list.
    pub fn lost_edits(self, schema: Schema) -> Vec<LostEdit> {
        let Self { seen, live, written, inputs, own_manager, is_imported } = self;
        let is_of_pulumi = |entry: &&Json| {
            let name = manager(entry);
            name == own_manager || name.starts_with("pulumi-")
        };
        // A Secret's `data` is marked secret as a whole, but only its values are secret. Its keys may be shown.
        let is_secret_kind = live.gvk().is_some_and(|gvk| kinds::is_secret(&gvk));
        let top = Field {
            name: String::new(),
            seen,
            live,
            written,
            input: if is_secret_kind { &Value::Null } else { inputs },
            is_in_secret: false,
            by_kubectl: Owned::by(
                entries(live).iter().filter(|entry| !is_imported && is_of_kubectl(entry)),
            ),
            by_pulumi: Owned::by(entries(live).iter().filter(is_of_pulumi)),
            schema,
        };
        let mut lost = Vec::new();
        top.collect_lost_edits(&mut lost);
        lost
    }
}

/// Describes the edits, one on each line, to follow a sentence about the write.
pub fn describe(edits: &[LostEdit]) -> String {
    let mut text = String::new();
    for LostEdit { field, is_removed } in edits.iter().take(MAX_FIELDS) {
        let verb = if *is_removed { "removes" } else { "resets" };
        let _ = write!(text, "\n  {verb} {field}");
    }
    if edits.len() > MAX_FIELDS {
        let _ = write!(text, "\n  and {} more", edits.len() - MAX_FIELDS);
    }
    text
}

/// One field or list element of the object, with its value in each version of the object and its owners.
struct Field<'a> {
    /// The path, in the form of [`LostEdit::field`].
    name: String,
    seen: &'a Json,
    live: &'a Json,
    written: &'a Json,
    input: &'a Value,
    is_in_secret: bool,
    by_kubectl: Owned<'a>,
    by_pulumi: Owned<'a>,
    schema: Schema<'a>,
}

impl<'a> Field<'a> {
    /// Adds to `lost` the hand edits at or inside this field that the write undoes.
    fn collect_lost_edits(&self, lost: &mut Vec<LostEdit>) {
        let Self { seen, live, written, .. } = *self;
        let is_untouched = seen == live && !self.by_kubectl.is_any();
        if live == written || is_untouched || is_bookkeeping(&self.name) {
            return;
        }
        let is_object = |value: &Json| value.is_null() || value.is_object();
        let is_list = |value: &Json| value.is_null() || value.is_array();
        if is_object(live) && is_object(written) {
            self.collect_from_fields(lost);
        } else if is_list(live) && is_list(written) && ListType::of(self.schema) == ListType::Map {
            self.collect_from_elements(lost);
        } else {
            self.report_if_hand_edited(lost);
        }
    }

    /// For a field that the write changes: adds it to `lost` if its live value is a hand edit.
    fn report_if_hand_edited(&self, lost: &mut Vec<LostEdit>) {
        // Whoever changes a value takes the field from its manager, so a field that Pulumi still owns has not
        // been edited. The exception is the scale subresource of an old server, which leaves the manager as it is.
        let may_be_set_by_others = !self.by_pulumi.is_any() || self.name == "spec.replicas";
        let has_changed = !self.seen.is_null() && self.seen != self.live;
        if self.by_kubectl.is_any() || (has_changed && may_be_set_by_others) {
            lost.push(LostEdit { field: self.name.clone(), is_removed: self.written.is_null() });
        }
    }

    /// Looks for lost edits in each field of an object. A key that comes from a secret map is named `*`.
    fn collect_from_fields(&self, lost: &mut Vec<LostEdit>) {
        let maps = [self.live, self.written].into_iter().filter_map(Json::as_object);
        let is_in_secret = self.is_in_secret || self.input.is_secret();
        for key in maps.flat_map(|map| map.keys()).collect::<BTreeSet<_>>() {
            let is_hidden = is_in_secret
                && !self.written[key].is_null()
                && !self.schema.field_names().any(|name| name == key);
            let field = Field {
                name: join(&self.name, if is_hidden { Step::Any } else { Step::Key(key.clone()) }),
                seen: &self.seen[key],
                live: &self.live[key],
                written: &self.written[key],
                input: self.input.get(key),
                is_in_secret,
                by_kubectl: self.by_kubectl.field(key),
                by_pulumi: self.by_pulumi.field(key),
                schema: self.schema.field(key),
            };
            field.collect_lost_edits(lost);
        }
    }

    /// Looks for lost edits in each element of a list whose elements have keys.
    fn collect_from_elements(&self, lost: &mut Vec<LostEdit>) {
        let seen = items(self.seen);
        let live = items(self.live);
        let written = items(self.written);

        // The live elements, which the write changes or removes.
        let seen_counterparts = counterparts(self.schema, live, seen);
        let written_counterparts = counterparts(self.schema, live, written);
        for (index, live_element) in live.iter().enumerate() {
            let element = self.element(
                seen_counterparts[index],
                Some(live_element),
                written_counterparts[index],
            );
            if written_counterparts[index].is_some() {
                element.collect_lost_edits(lost);
            } else {
                element.report_if_hand_edited(lost);
            }
        }

        // The elements that the write adds, which somebody may have removed by hand.
        let seen_counterparts = counterparts(self.schema, written, seen);
        let live_positions = pair(self.schema, written, live);
        for (index, written_element) in written.iter().enumerate() {
            if live_positions[index].is_none() {
                let element = self.element(seen_counterparts[index], None, Some(written_element));
                element.report_if_hand_edited(lost);
            }
        }
    }

    /// One element of this list, given its value in each version of the object that has it.
    fn element(
        &self,
        seen: Option<&'a Json>,
        live: Option<&'a Json>,
        written: Option<&'a Json>,
    ) -> Self {
        let known = live.or(written).unwrap_or(&Json::Null);
        Field {
            name: format!("{}[{}]", self.name, self.key_of(known)),
            seen: seen.unwrap_or(&Json::Null),
            live: live.unwrap_or(&Json::Null),
            written: written.unwrap_or(&Json::Null),
            input: &Value::Null,
            is_in_secret: self.is_in_secret || self.input.contains_secret(),
            by_kubectl: self.by_kubectl.element(known),
            by_pulumi: self.by_pulumi.element(known),
            schema: self.schema.element(),
        }
    }

    /// The keys that identify an element of this list, such as `port=80,protocol=TCP`.
    fn key_of(&self, element: &Json) -> String {
        let pairs = self.schema.list_keys().into_iter().filter_map(|key| match &element[key] {
            Json::Null => None,
            Json::String(text) => Some(format!("{key}={text}")),
            other => Some(format!("{key}={other}")),
        });
        pairs.collect::<Vec<_>>().join(",")
    }
}

/// Appends a step to a path that is written as text.
fn join(parent: &str, step: Step) -> String {
    let step = Path(vec![step]).to_string();
    let dot = if parent.is_empty() || step.starts_with('[') { "" } else { "." };
    format!("{parent}{dot}{step}")
}

/// Whether the field at this path is one that the server, a controller or kubectl maintains, and that
/// nobody edits.
fn is_bookkeeping(name: &str) -> bool {
    const OF_SERVER: [&str; 5] =
        ["managedFields", "generation", "resourceVersion", "uid", "creationTimestamp"];
    let is_at = |keys: &[&str]| name.ends_with(']') && name == Path::of(keys).to_string();
    name == "status"
        || name.strip_prefix("metadata.").is_some_and(|key| OF_SERVER.contains(&key))
        || BOOKKEEPING.iter().any(|key| is_at(&["metadata", "annotations", key]))
        || is_at(&RESTARTED_AT)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{pod_document, yaml};
    use k8s::object::Gvk;
    use serde_json::json;

    /// `objects` are the seen, the live and the written one. `owner` has `fields` of the live one.
    #[track_caller]
    fn check(objects: [&str; 3], (owner, fields): (&str, &str), inputs: &str, expected: &[&str]) {
        let json = |text: &str| yaml(text).to_json().unwrap();
        let [seen, mut live, written] = objects.map(json);
        live["metadata"]["managedFields"] = json!([{"manager": owner, "fieldsV1": json(fields)}]);
        let (seen, live, written, inputs) = (&seen, &live, &written, &yaml(inputs));
        let write =
            Overwrite { seen, live, written, inputs, own_manager: "own", is_imported: false };
        let lost = write.lost_edits(pod_document().schema(&Gvk::new("v1", "Pod")));
        assert_eq!(describe(&lost).split("\n  ").skip(1).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn what_kubectl_set_is_named_also_once_a_refresh_has_seen_it() {
        let live =
            "{labels: {a.b/c: x}, containers: [{name: a, image: hot, mounts: [{path: /m}]}]}";
        let fields = r#"{f:labels: {f:a.b/c: {}}, f:containers: {'k:{"name":"a"}':
            {f:image: {}, f:mounts: {'k:{"path":"/m"}': {}}}}}"#;
        let expected = [
            "resets containers[name=a].image",
            "removes containers[name=a].mounts[path=/m]",
            r#"removes labels["a.b/c"]"#,
        ];
        for seen in ["containers: [{name: a, image: old}]", live] {
            let written = "containers: [{name: a, image: new, args: [b]}]";
            check([seen, live, written], ("kubectl-edit", fields), "{}", &expected);
        }
    }

    #[test]
    fn an_edit_that_leaves_no_manager_is_named() {
        let ours = "{spec: {replicas: 1}, labels: {a: b}, containers: [{name: a}]}";
        let expected = ["resets containers[name=a]", "resets labels.a", "resets spec.replicas"];
        let owner = ("own", "f:spec: {f:replicas: {}}");
        check([ours, "spec: {replicas: 3}", ours], owner, "{}", &expected);
    }

    #[test]
    fn the_programs_own_changes_and_an_edit_that_stays_are_not_named() {
        let [a, b, c] = ["labels: {k: a}", "labels: {k: b}", "labels: {k: c}"];
        let restart =
            "spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: a}}}}";
        for (objects, owner) in [
            ([a, a, b], ("own", "f:labels: {f:k: {}}")),
            ([a, b, c], ("own", "f:labels: {f:k: {}}")),
            ([a, b, b], ("kubectl-label", "f:labels: {f:k: {}}")),
            ([a, a, "{}"], ("kubectl-label", "f:labels: {f:other: {}}")),
            (["{}", restart, "{}"], ("kubectl-rollout", "f:spec: {}")),
        ] {
            check(objects, owner, "{}", &[]);
        }
    }

    #[test]
    fn a_key_of_a_secret_map_is_hidden_unless_a_person_added_it() {
        let objects =
            ["labels: {hidden: a}", "labels: {hidden: b, added: c}", "labels: {hidden: a}"];
        let owner = ("kubectl-label", "f:labels: {f:hidden: {}, f:added: {}}");
        let expected = ["removes labels.added", "resets labels[*]"];
        check(objects, owner, "labels: {secret: {hidden: a}}", &expected);
    }
}
