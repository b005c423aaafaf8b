//! Compares new inputs with an object's state, by meaning.
//!
//! The old side is the object as last seen, cut to the fields that were applied. So fields and list
//! elements that others added never show, and drift that a refresh recorded does.

mod dry_run;
mod replacement;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use dry_run::{DryRun, DryRunResult, DryRuns, omit_collisions};
pub use replacement::{Mutable, Replace, changes_identity, data_at_risk, replacement};

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::{Map, Value};
use crate::resource::equality::same_field;
use crate::resource::naming::{AUTO_NAME, NAME, NAMESPACE, is_named};
use crate::resource::normalize::is_zero;
use crate::resource::state::State;
use k8s::kinds;
use k8s::lists::{Identity, counterparts};
use k8s::object::{Gvk, ObjectRef};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: Path,
    pub kind: Kind,
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Add,
    Update,
    Delete,
}

/// Why only a dry run can tell whether applying a change would alter the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The same value was applied before, but the object has another. Admission may have rewritten it.
    Rewritten,
    /// A zero value that the state lacks. It may be new, or Go may have dropped it for meaning nothing.
    Zero,
}

static NULL: Value = Value::Null;

/// Lists the deepest paths at which `new` differs from the state of `object`. An added or removed subtree is one change.
///
/// `old_inputs` is the engine's copy, which is newer than the state's after a Diff that found nothing.
pub fn changes(
    object: &ObjectRef,
    old: &State,
    old_inputs: &Value,
    new: &Value,
    ignored: &[Path],
) -> Vec<Change> {
    let mut walk = Walk {
        old_inputs,
        gvk: &object.gvk,
        built_in: kinds::is_built_in(&object.gvk),
        changes: Vec::new(),
    };
    walk.identity(object, &old.inputs, new);
    walk.fields(&mut Path::default(), &old.inputs, &old.live, new);
    walk.changes.retain(|change| !ignored.iter().any(|pattern| pattern.covers(&change.path)));
    walk.changes
}

impl Change {
    /// Whether the result of a dry run shows that applying leaves this part of the object as it was `seen`.
    pub fn is_void(&self, gvk: &Gvk, seen: &Value, result: &Value) -> bool {
        // Positions in the inputs need not be those in the object, so a list is compared whole.
        let mut path = Path(
            self.path.0.iter().take_while(|step| matches!(step, Step::Key(_))).cloned().collect(),
        );
        let (seen, result) = (path.find(seen).unwrap_or(&NULL), path.find(result).unwrap_or(&NULL));
        same_field(gvk, &mut path, seen, result)
    }
}

struct Walk<'a> {
    old_inputs: &'a Value,
    gvk: &'a Gvk,
    built_in: bool,
    changes: Vec<Change>,
}

impl Walk<'_> {
    /// The name and namespace are compared with the ID, whoever chose them.
    fn identity(&mut self, object: &ObjectRef, applied: &Value, new: &Value) {
        if new.get("metadata").is_unknown() {
            return;
        }
        match (is_named(new), is_named(applied)) {
            (true, _) if new.at(&NAME).as_str() != Some(&object.name) => {
                self.found(&Path::of(&NAME), Kind::Update, None)
            }
            (false, true) => self.found(&Path::of(&NAME), Kind::Delete, None),
            _ => {}
        }
        let namespace = new.at(&NAMESPACE);
        let moved = |old| namespace.is_unknown() || namespace.text().unwrap_or("default") != old;
        if object.namespace.as_deref().is_some_and(moved) {
            self.found(&Path::of(&NAMESPACE), Kind::Update, None);
        }
    }

    fn fields(&mut self, path: &mut Path, applied: &Value, live: &Value, new: &Value) {
        let keys: BTreeSet<&String> =
            [applied, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        for key in keys {
            let (applied, live, new) = (applied.get(key), live.get(key), new.get(key));
            path.within(Step::Key(key.clone()), |path| match (path.0.len(), key.as_str()) {
                (1, AUTO_NAME) => {}
                (1, "status") if self.built_in => {}
                (1, "metadata") if !new.is_unknown() => self.fields(path, applied, live, new),
                (1, "metadata") => self.found(path, Kind::Update, None),
                (2, "name" | "namespace") if path.top_key() == Some("metadata") => {}
                _ => self.compare(path, applied, live, new),
            });
        }
    }

    fn compare(&mut self, path: &mut Path, applied: &Value, live: &Value, new: &Value) {
        let old = if applied.is_null() { &NULL } else { live.plain() };
        // Where the server changed a value's type, the whole of the live value counts as applied.
        let shape = if std::mem::discriminant(applied.plain()) == std::mem::discriminant(old) {
            applied
        } else {
            live
        };
        match (old, new.plain()) {
            (Value::Null, Value::Null) => {}
            (_, Value::Null) => self.found(path, Kind::Delete, None),
            (Value::Null, _) => self.added(path, applied, new),
            (Value::Object(_), Value::Object(_)) => self.fields(path, shape, live, new),
            (Value::Array(_), Value::Array(items)) => {
                let shape = shape.as_array().unwrap_or_default();
                let live = counterparts(
                    Identity::NameOrPosition,
                    shape,
                    live.as_array().unwrap_or_default(),
                );
                for index in 0..shape.len().max(items.len()) {
                    let (applied, new) =
                        (shape.get(index).unwrap_or(&NULL), items.get(index).unwrap_or(&NULL));
                    let live = live.get(index).copied().flatten().unwrap_or(&NULL);
                    path.within(Step::Index(index), |path| self.compare(path, applied, live, new));
                }
            }
            _ if same_field(self.gvk, path, old, new) => {}
            _ => {
                let doubt = same_field(self.gvk, path, applied, new).then_some(Doubt::Rewritten);
                self.found(path, Kind::Update, doubt);
            }
        }
    }

    fn added(&mut self, path: &mut Path, applied: &Value, new: &Value) {
        let was_applied = same_field(self.gvk, path, applied, new);
        if !is_zero(new) {
            return self.found(path, Kind::Add, was_applied.then_some(Doubt::Rewritten));
        }
        let was_settled =
            path.find(self.old_inputs).is_some_and(|old| same_field(self.gvk, path, old, new));
        if !was_applied && !was_settled {
            self.found(
                path,
                Kind::Add,
                (self.built_in && applied.is_null()).then_some(Doubt::Zero),
            );
        }
    }

    fn found(&mut self, path: &Path, kind: Kind, doubt: Option<Doubt>) {
        self.changes.push(Change { path: path.clone(), kind, doubt });
    }
}
