//! Compares new inputs with an object's state, by meaning.
//!
//! The old side is the object as last seen, cut to the fields that were applied. So fields and list
//! elements that others added never show, and drift that a refresh recorded does.

mod dry_run;
mod replacement;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use dry_run::{DryRun, DryRunResult, DryRuns, EarlierWrites, Forecast, omit_collisions};
pub use replacement::{Mutable, Replace, changes_identity, data_at_risk, holds_data, replacement};

use crate::pulumi::path::{Path, Step};
use crate::pulumi::path_set::PathSet;
use crate::pulumi::value::{Map, Value};
use crate::resource::equality::{Shape, is_same_amount};
use crate::resource::naming::{AUTO_NAME, NAME, NAMESPACE, is_named};
use crate::resource::normalize::{is_dropped_zero, is_zero};
use crate::resource::state::State;
use k8s::kinds;
use k8s::lists::counterparts;
use k8s::object::ObjectRef;
use k8s::openapi::Schema;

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
    /// Another spelling of the same amount in a custom resource, whose webhook may settle on one, or
    /// another value than an import has found.
    Spelling,
    /// A field of an imported object that the program lacks. It may be a default, or another manager's.
    Omitted,
}

static NULL: Value = Value::Null;

/// An object's state, and what it is compared by.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub object: &'a ObjectRef,
    pub old: &'a State,
    /// The engine's copy, which is newer than the state's after a Diff that found nothing.
    pub old_inputs: &'a Value,
    pub ignored: &'a [Path],
    pub schema: Schema<'a>,
    pub is_patch: bool,
}

impl<'a> Comparison<'a> {
    /// Lists the deepest paths at which `new` differs from the state. An added or removed subtree is one change.
    pub fn changes(self, new: &Value) -> Vec<Change> {
        let Self { object, old, ignored, .. } = self;
        let built_in = kinds::is_built_in(&object.gvk);
        let is_as_found = old.has_inputs_as_found(self.old_inputs);
        let mut walk =
            Walk { of: self, built_in, is_as_found, changes: Vec::new(), left_out: Vec::new() };
        walk.identity(object, &old.inputs, new);
        walk.fields(&mut Path::default(), &old.inputs, &old.live, new);
        let ignored = PathSet::from_iter(ignored);
        if walk.changes.iter().any(|change| change.doubt.is_none() && !ignored.covers(&change.path))
        {
            walk.changes.append(&mut walk.left_out);
        }
        let admitted: BTreeSet<_> = old.admitted.iter().collect();
        walk.changes.retain(|Change { path, doubt, .. }| {
            let is_admitted = *doubt == Some(Doubt::Rewritten) && admitted.contains(path);
            !is_admitted && !ignored.covers(path)
        });
        walk.changes
    }

    pub fn shape(self) -> Shape<'a> {
        Shape { gvk: &self.object.gvk, schema: self.schema }
    }
}

/// Gives the test of whether the `result` of a dry run shows that applying a change leaves its part of the
/// object as it was `seen`.
pub fn is_void_in(shape: Shape, seen: &Value, result: &Value) -> impl FnMut(&Change) -> bool {
    let mut answers = BTreeMap::new();
    move |change| {
        // Positions in the inputs need not be those in the object, so a list is compared whole, and once.
        let keys = change.path.0.iter().take_while(|step| matches!(step, Step::Key(_)));
        *answers.entry(Path(keys.cloned().collect())).or_insert_with_key(|path| {
            let [seen, result] = [seen, result].map(|it| path.find(it).unwrap_or(&NULL));
            shape.same(&mut path.clone(), seen, result)
        })
    }
}

impl Change {
    /// Where the change may be in the object, whose positions in lists may be others.
    pub fn pattern(&self) -> Path {
        let any_index =
            |step: &Step| if matches!(step, Step::Index(_)) { Step::Any } else { step.clone() };
        Path(self.path.0.iter().map(any_index).collect())
    }

    /// Whether the program asks for this change, as opposed to leaving a field to the server.
    pub fn is_edit(&self) -> bool {
        !matches!(self.doubt, Some(Doubt::Rewritten | Doubt::Omitted))
    }
}

struct Walk<'a> {
    of: Comparison<'a>,
    built_in: bool,
    /// Whether the old inputs are those of an import. Once a Diff has found no change, only the state has those.
    is_as_found: bool,
    changes: Vec<Change>,
    /// Nulls and zeros that the writer of the state may have left out. They wait for another change.
    left_out: Vec<Change>,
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
            let has_null = |parent: &Value| {
                parent.as_object().and_then(|it| it.get(key)).is_some_and(Value::is_null)
            };
            let is_null_edited = applied.get(key).is_null()
                && new.get(key).is_null()
                && has_null(applied) != has_null(new)
                && path.find(self.of.old_inputs).is_none_or(|old| has_null(old) != has_null(new));
            let live_field = live.as_object().and_then(|fields| fields.get(key));
            let (applied, live, new, sets_null) =
                (applied.get(key), live.get(key), new.get(key), has_null(new));
            path.within(Step::Key(key.clone()), |path| match (path.0.len(), key.as_str()) {
                (1, AUTO_NAME) => {}
                (1, "status") if self.built_in => {}
                (1, "metadata") if !new.is_unknown() => self.fields(path, applied, live, new),
                (1, "metadata") => self.found(path, Kind::Update, None),
                (2, "name" | "namespace") if path.top_key() == Some("metadata") => {}
                _ if is_null_edited => self.null_edited(path, sets_null, live_field),
                _ if sets_null && self.is_default_of_import(path) => {
                    self.null_edited(path, true, live_field)
                }
                _ => self.compare(path, applied, live, new),
            });
        }
    }

    /// A null that the schema allows is a value, and takes the place of a default.
    fn null_edited(&mut self, path: &Path, sets_null: bool, live: Option<&Value>) {
        let shape = self.of.shape();
        let is_change = sets_null != live.is_some_and(Value::is_null);
        if is_change && !self.built_in && (shape.at(path).is_nullable() || !shape.schema.is_known())
        {
            let doubt = (!shape.schema.is_known()).then_some(Doubt::Zero);
            match sets_null {
                true => self.added_nothing(path, doubt),
                false => self.found(path, Kind::Delete, doubt),
            }
        }
    }

    fn compare(&mut self, path: &mut Path, applied: &Value, live: &Value, new: &Value) {
        let shape = self.of.shape();
        let old = if applied.is_null() { &NULL } else { live.plain() };
        // Where the server changed a value's type, the whole of the live value counts as applied.
        let is_same_type = std::mem::discriminant(applied.plain()) == std::mem::discriminant(old);
        let outline = if is_same_type { applied } else { live };
        match (old, new.plain()) {
            (Value::Null, Value::Null) => {}
            (_, Value::Null) => self.removed(path),
            (Value::Null, _) => self.added(path, applied, new),
            (Value::Object(_), Value::Object(_)) => self.fields(path, outline, live, new),
            (Value::Array(live), Value::Array(items)) => {
                let outline = outline.as_array().unwrap_or_default();
                let live = counterparts(shape.at(path), outline, live);
                for index in 0..outline.len().max(items.len()) {
                    let (applied, new) =
                        (outline.get(index).unwrap_or(&NULL), items.get(index).unwrap_or(&NULL));
                    let live = live.get(index).copied().flatten().unwrap_or(&NULL);
                    path.within(Step::Index(index), |path| self.compare(path, applied, live, new));
                }
            }
            _ if shape.same(path, old, new) => {}
            _ if shape.same(path, applied, new) => {
                self.found(path, Kind::Update, Some(Doubt::Rewritten))
            }
            _ => {
                // An import has the value as the server stores it, such as a quantity rounded up.
                let is_respelt =
                    self.of.old.imported.is_some() || !self.built_in && is_same_amount(old, new);
                self.found(path, Kind::Update, is_respelt.then_some(Doubt::Spelling));
            }
        }
    }

    fn added(&mut self, path: &mut Path, applied: &Value, new: &Value) {
        let shape = self.of.shape();
        let was_applied = shape.same(path, applied, new);
        if !is_zero(new) {
            return self.found(path, Kind::Add, was_applied.then_some(Doubt::Rewritten));
        }
        let was_settled = path.find(self.of.old_inputs).is_some_and(|it| shape.same(path, it, new));
        if !was_applied && !was_settled {
            let doubt = (self.built_in && applied.is_null()).then_some(Doubt::Zero);
            match self.of.is_patch && is_dropped_zero(shape.gvk, path, new) {
                true => self.added_nothing(path, doubt),
                false => self.found(path, Kind::Add, doubt),
            }
        }
    }

    /// For a null or a zero that only [exact inputs](State::has_exact_inputs) would have had.
    fn added_nothing(&mut self, path: &Path, doubt: Option<Doubt>) {
        let changes =
            if self.of.old.has_exact_inputs { &mut self.changes } else { &mut self.left_out };
        changes.push(Change { path: path.clone(), kind: Kind::Add, doubt });
    }

    /// Whether the state has this field only because an import found it, and no program has declared it.
    fn is_default_of_import(&self, path: &Path) -> bool {
        let Comparison { old, old_inputs, .. } = self.of;
        !self.is_as_found && old.imported.is_some() && path.find(old_inputs).is_none()
    }

    fn removed(&mut self, path: &Path) {
        if self.is_as_found {
            self.found(path, Kind::Delete, Some(Doubt::Omitted));
        } else if !self.is_default_of_import(path) {
            self.found(path, Kind::Delete, None);
        }
    }

    fn found(&mut self, path: &Path, kind: Kind, doubt: Option<Doubt>) {
        self.changes.push(Change { path: path.clone(), kind, doubt });
    }
}
