//! The inputs that a live object stands for.

use super::secrecy::protect;
use super::sensitive::{LAST_APPLIED, hide_secret_data};
use crate::options;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::{Map, Value};
use crate::resource::equality::{Shape, same};
use crate::resource::naming::{GO_MARK, is_named_by_go};
use crate::resource::normalize::{drop_zeros, is_zero, normalize};
use crate::resource::ownership::{MANAGER_PREFIX, RESTARTED_AT};
use k8s::kinds;
use k8s::lists::{ListType, counterparts, pair};
use k8s::managed_fields::{Owned, is_of_kubectl, manager};
use k8s::object::{Gvk, items};

static NULL: Value = Value::Null;

/// Annotations that nobody declares, and that a controller or kubectl keeps up.
pub const BOOKKEEPING: [&str; 2] = ["deployment.kubernetes.io/revision", LAST_APPLIED];

/// Whether the object has changed, since it was `seen`, in a way that only its schema can judge.
pub fn needs_schema(inputs: &Value, seen: &Value, live: &Value) -> bool {
    let keys = inputs.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let tops = keys.filter(|key| !matches!(*key, "metadata" | options::INPUT)).map(|key| vec![key]);
    let lists = ["finalizers", "ownerReferences"].map(|key| vec!["metadata", key]);
    (tops.chain(lists))
        .any(|keys| !inputs.at(&keys).is_null() && !same(seen.at(&keys), live.at(&keys)))
}

/// The old inputs, with each field that has drifted on the cluster changed to its live value.
///
/// A field has drifted if it differs both from the input and from what was `seen` last time. One
/// that the server rewrote or dropped when it was applied has not. What is secret in `live` stays so.
pub fn refreshed_inputs(shape: Shape, old_inputs: &Value, seen: &Value, live: &Value) -> Value {
    let entries = live.at(&["metadata", "managedFields"]).to_json().unwrap_or_default();
    let by_kubectl = Owned::by(items(&entries).iter().filter(|entry| is_of_kubectl(entry)));
    let by_pulumi =
        Owned::by(items(&entries).iter().filter(|it| manager(it).starts_with(MANAGER_PREFIX)));
    let field = Field {
        shape,
        input: old_inputs,
        seen,
        live,
        is_in_secret: false,
        is_in_taken_list: false,
        by_kubectl,
        by_pulumi,
    };
    let mut inputs = field.refresh(&mut Path::default()).unwrap_or_else(Value::object);
    options::put_back(&mut inputs, old_inputs);
    // With the live number in the old inputs, the next update would look like the program's own scale-down.
    let when_scaled = live.at(&["spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"]);
    if when_scaled.text() == Some("Delete") {
        for keys in [["spec", "replicas"], ["spec", "ordinals"]] {
            if !old_inputs.at(&keys).is_null() {
                inputs.set(&keys, old_inputs.at(&keys).clone());
            }
        }
    }
    if is_named_by_go(old_inputs) {
        inputs.set(&GO_MARK, "true".into());
    }
    hide_secret_data(&mut inputs);
    inputs
}

/// One place that the program declares.
struct Field<'a> {
    shape: Shape<'a>,
    input: &'a Value,
    seen: &'a Value,
    live: &'a Value,
    /// Whether a part of the live object above this place is secret.
    is_in_secret: bool,
    /// Whether this place is in an atomic list of a built-in kind that somebody else has written.
    is_in_taken_list: bool,
    /// Controllers fill in what a program leaves empty, so only a person's addition there is drift.
    by_kubectl: Owned<'a>,
    /// What a Patch has added is no drift.
    by_pulumi: Owned<'a>,
}

impl Field<'_> {
    /// `None` for a field that is gone.
    fn refresh(&self, path: &mut Path) -> Option<Value> {
        let Self { shape, input, seen, live, .. } = *self;
        let is_empty = input.as_object().map_or_else(|| is_zero(input), Map::is_empty);
        let is_left_empty = is_empty && (input.is_null() || !shape.same(path, input, seen));
        let refreshed = match (input.plain(), live.plain()) {
            (Value::Object(fields), Value::Object(_)) => self.object(path, fields),
            (Value::Array(elements), Value::Array(_)) => self.list(path, elements),
            _ if shape.same(path, input, live) || shape.same(path, seen, live) => input.clone(),
            _ if is_left_empty && !self.by_kubectl.is_any() => input.clone(),
            (_, Value::Null) => return None,
            _ => self.copier()(live),
        };
        Some(refreshed.secret_if(input.is_secret()))
    }

    /// Gives the way to make an input of a live value at this place or below it.
    fn copier(&self) -> impl Fn(&Value) -> Value {
        let is_secret = self.has_secret_values() || self.input.contains_secret();
        move |live| live.clone().secret_if(is_secret)
    }

    fn has_secret_values(&self) -> bool {
        self.is_in_secret || self.live.is_secret()
    }

    fn object(&self, path: &mut Path, fields: &Map) -> Value {
        let Self { seen, live, .. } = *self;
        let refresh = |(key, input): (&String, _)| {
            let field = Field {
                input,
                seen: seen.get(key),
                live: live.get(key),
                is_in_secret: self.has_secret_values(),
                by_kubectl: self.by_kubectl.field(key),
                by_pulumi: self.by_pulumi.field(key),
                ..*self
            };
            Some((key.clone(), path.within(Step::Key(key.clone()), |path| field.refresh(path))?))
        };
        let mut refreshed: Map = fields.iter().filter_map(refresh).collect();
        // An apply would remove what was added to a map that is owned whole, such as a selector.
        if self.by_kubectl.is_whole() || self.is_in_taken_list {
            let added = (live.as_object().into_iter().flatten())
                .filter(|(key, value)| !fields.contains_key(*key) && !same(seen.get(key), value));
            let copy = self.copier();
            refreshed.extend(added.map(|(key, it)| (key.clone(), copy(it))));
        }
        refreshed.into()
    }

    fn list(&self, path: &mut Path, elements: &[Value]) -> Value {
        let schema = self.shape.at(path);
        let [seen, live] = [self.seen, self.live].map(|list| list.as_array().unwrap_or_default());
        let [in_seen, in_live] = [seen, live].map(|list| pair(schema, elements, list));
        let is_atomic = schema.is_known() && ListType::of(schema) == ListType::Atomic;
        // Controllers add their own Secrets to the lists of a ServiceAccount.
        let is_shared = self.shape.gvk.group_kind() == ("", "ServiceAccount");
        let is_taken = is_atomic && !is_shared && !elements.is_empty() && !self.by_pulumi.is_any();
        // Each element of the result, with its position in the live list.
        let mut refreshed = Vec::new();
        for (index, input) in elements.iter().enumerate() {
            let [seen, live] = [(seen, in_seen[index]), (live, in_live[index])]
                .map(|(list, position)| position.map_or(&NULL, |position| &list[position]));
            let field = Field {
                input,
                seen,
                live,
                is_in_secret: self.has_secret_values(),
                is_in_taken_list: is_taken && kinds::is_built_in(self.shape.gvk),
                by_kubectl: self.by_kubectl.element(live),
                by_pulumi: self.by_pulumi.element(live),
                ..*self
            };
            let element = path.within(Step::Index(index), |path| field.refresh(path));
            refreshed.extend(element.map(|element| (in_live[index], element)));
        }

        let declared = refreshed.len();
        if self.by_kubectl.is_whole() || is_taken {
            let (was, is_declared) =
                (counterparts(schema, live, seen), pair(schema, live, elements));
            let is_added = |position: &usize| {
                let is_new = was[*position].is_none_or(|seen| !same(seen, &live[*position]));
                is_declared[*position].is_none() && is_new
            };
            let copy = self.copier();
            refreshed
                .extend((0..live.len()).filter(is_added).map(|it| (Some(it), copy(&live[it]))));
        }
        let is_in_order = |positions: &[Option<usize>]| positions.iter().flatten().is_sorted();
        let has_moved = ListType::of(schema) != ListType::Set && is_in_order(&in_seen);
        if refreshed.len() > declared || has_moved && !is_in_order(&in_live) {
            refreshed.sort_by_key(|(position, _)| *position);
        }

        let refreshed = Value::Array(refreshed.into_iter().map(|(_, element)| element).collect());
        // After drift a secret may sit at another position.
        let may_have_moved = self.input.contains_secret() && refreshed != *self.input.plain();
        refreshed.secret_if(may_have_moved)
    }
}

/// The inputs of a program that would create this object.
pub fn imported_inputs(live: &Value, gvk: &Gvk) -> Value {
    let mut inputs = without_bookkeeping(live.clone());
    inputs.remove(&["status"]);
    inputs.remove(&RESTARTED_AT);
    normalize(&mut inputs, gvk);
    drop_zeros(&mut inputs, gvk);
    protect(&mut inputs, live);
    inputs
}

pub fn without_bookkeeping(mut object: Value) -> Value {
    for annotation in BOOKKEEPING {
        object.remove(&["metadata", "annotations", annotation]);
    }
    if object.at(&["metadata", "annotations"]).is_empty() {
        object.remove(&["metadata", "annotations"]);
    }
    object
}
