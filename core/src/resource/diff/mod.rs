//! Compares new inputs with an object's state, by what the values mean and not how they are spelt.
//!
//! The old side is the object as it was last seen, limited to the fields that we applied. So fields
//! and list elements that others have added never show as changes, but drift that a refresh recorded does.

mod alignment;
mod dry_run;
mod replacement;
mod secret_keys;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use alignment::align_lists;
pub use dry_run::{DryRun, DryRunResult, DryRuns, EarlierWrites, Forecast, omit_collisions};
pub use replacement::{Mutable, Replace, changes_identity, data_at_risk, holds_data, replacement};
pub use secret_keys::up_to_secret_key;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::path_set::PathSet;
use crate::pulumi::value::{Map, Value};
use crate::resource::equality::{KindSchema, is_same_amount};
use crate::resource::naming::{AUTO_NAME, NAME, NAMESPACE, is_named};
use crate::resource::normalize::{is_dropped_zero, is_zero};
use crate::resource::state::State;
use k8s::kinds;
use k8s::lists::counterparts;
use k8s::object::ObjectRef;
use k8s::openapi::Schema;

/// One field in which the new inputs differ from the state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: Path,
    pub kind: Kind,
    /// Set if applying the change may leave the object as it is.
    pub needs_dry_run: Option<NeedsDryRun>,
}

/// Whether the new inputs add a field, give it another value or remove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Add,
    Update,
    Delete,
}

/// Why only a dry run can tell whether applying a change would alter the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeedsDryRun {
    /// The same value was applied before, but the object has another. Admission may have rewritten it.
    Rewritten,
    /// A zero value that the state lacks. It may be new, or the Go plugin may have dropped it from the state
    /// because it means the same as an absent field.
    Zero,
    /// Another spelling of the same amount in a custom resource, whose webhook may settle on one, or
    /// another value than an import has found.
    Spelling,
    /// A field of an imported object that the program lacks. It may be a default, or another manager's.
    Omitted,
}

static NULL: Value = Value::Null;

/// An object's state, and what else is needed to compare new inputs with it.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub object: &'a ObjectRef,
    pub old: &'a State,
    /// The engine's copy of the old inputs. It is newer than the state's copy after a Diff that found no change.
    pub old_inputs: &'a Value,
    /// The paths of `ignoreChanges`.
    pub ignored: &'a [Path],
    pub schema: Schema<'a>,
    pub is_patch: bool,
}

impl<'a> Comparison<'a> {
    /// Lists the deepest paths at which `new` differs from the state. An added or removed subtree is one change.
    pub fn changes(self, new: &Value) -> Vec<Change> {
        let Self { object, old, ignored, .. } = self;
        let mut finder = ChangeFinder {
            comparison: self,
            is_built_in: kinds::is_built_in(&object.gvk),
            has_imported_inputs: old.has_inputs_as_found(self.old_inputs),
            changes: Vec::new(),
            deferred: Vec::new(),
        };
        finder.compare_identity(object, &old.inputs, new);
        finder.compare_fields(&mut Path::default(), &old.inputs, &old.live, new);
        let ChangeFinder { mut changes, deferred, .. } = finder;

        let ignored = PathSet::from_iter(ignored);
        let has_certain_change = changes
            .iter()
            .any(|change| change.needs_dry_run.is_none() && !ignored.covers(&change.path));
        if has_certain_change {
            changes.extend(deferred);
        }
        let admitted: BTreeSet<_> = old.admitted.iter().collect();
        changes.retain(|Change { path, needs_dry_run, .. }| {
            let is_admitted =
                *needs_dry_run == Some(NeedsDryRun::Rewritten) && admitted.contains(path);
            !is_admitted && !ignored.covers(path)
        });
        changes
    }

    /// The object's kind and schema.
    pub fn shape(self) -> KindSchema<'a> {
        KindSchema { gvk: &self.object.gvk, schema: self.schema }
    }
}

/// Returns a function that says whether a change has no effect: whether its field is the same in the
/// `result` of a dry run as in the object that was last `seen`.
pub fn has_no_effect_in(
    shape: KindSchema,
    seen: &Value,
    result: &Value,
) -> impl FnMut(&Change) -> bool {
    let mut answers = BTreeMap::new();
    move |change| {
        // Positions in the inputs need not be those in the object, so a list is compared whole, and only once.
        let keys = change.path.0.iter().take_while(|step| matches!(step, Step::Key(_)));
        let path_up_to_list = Path(keys.cloned().collect());
        *answers.entry(path_up_to_list).or_insert_with_key(|path| {
            let before = path.find(seen).unwrap_or(&NULL);
            let after = path.find(result).unwrap_or(&NULL);
            shape.same(&mut path.clone(), before, after)
        })
    }
}

impl Change {
    /// The change's path with a wildcard for each list index, since an element may have another position in
    /// the live object than in the inputs.
    pub fn pattern(&self) -> Path {
        let any_index =
            |step: &Step| if matches!(step, Step::Index(_)) { Step::Any } else { step.clone() };
        Path(self.path.0.iter().map(any_index).collect())
    }

    /// Whether the program asks for this change, as opposed to leaving a field to the server.
    pub fn is_edit(&self) -> bool {
        !matches!(self.needs_dry_run, Some(NeedsDryRun::Rewritten | NeedsDryRun::Omitted))
    }
}

/// Walks three versions of an object side by side, and collects the changes. In its methods, `applied` is
/// from the inputs that were last applied, `live` from the object as it was last seen, and `new` from the
/// new inputs.
struct ChangeFinder<'a> {
    comparison: Comparison<'a>,
    is_built_in: bool,
    /// Whether the engine's old inputs are still the object as an import found it. After a Diff that finds no
    /// change, the engine has the program's inputs, and only the state has the imported ones.
    has_imported_inputs: bool,
    changes: Vec<Change>,
    /// Nulls and zeros that may only seem new, because the plugin that wrote the state left them out. They
    /// are reported only if something else has changed too.
    deferred: Vec<Change>,
}

impl ChangeFinder<'_> {
    /// Compares the new name and namespace with those in the resource's ID, which has them whoever chose them.
    fn compare_identity(&mut self, object: &ObjectRef, applied: &Value, new: &Value) {
        if new.get("metadata").is_unknown() {
            return;
        }
        if is_named(new) {
            if new.at(&NAME).as_str() != Some(&object.name) {
                self.record(&Path::of(&NAME), Kind::Update, None);
            }
        } else if is_named(applied) {
            self.record(&Path::of(&NAME), Kind::Delete, None);
        }
        let Some(old_namespace) = object.namespace.as_deref() else { return };
        let namespace = new.at(&NAMESPACE);
        if namespace.is_unknown() || namespace.text().unwrap_or("default") != old_namespace {
            self.record(&Path::of(&NAMESPACE), Kind::Update, None);
        }
    }

    /// Compares each field that the applied or the new inputs have in the object at `path`.
    fn compare_fields(&mut self, path: &mut Path, applied: &Value, live: &Value, new: &Value) {
        let keys: BTreeSet<&String> =
            [applied, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        for key in keys {
            let sets_null = has_explicit_null(new, key);
            let is_null_edited = self.is_null_added_or_removed(path, key, applied, new);
            let live_field = live.as_object().and_then(|fields| fields.get(key));
            let applied = applied.get(key);
            let live = live.get(key);
            let new = new.get(key);
            path.within(Step::Key(key.clone()), |path| match (path.0.len(), key.as_str()) {
                (1, AUTO_NAME) => {}
                (1, "status") if self.is_built_in => {}
                (1, "metadata") if new.is_unknown() => self.record(path, Kind::Update, None),
                (1, "metadata") => self.compare_fields(path, applied, live, new),
                // `compare_identity` has compared these.
                (2, "name" | "namespace") if path.top_key() == Some("metadata") => {}
                _ if is_null_edited || (sets_null && self.is_default_of_import(path)) => {
                    self.record_null_edit(path, sets_null, live_field)
                }
                _ => self.compare_values(path, applied, live, new),
            });
        }
    }

    /// Whether the field `key` of the object at `path` has gone from absent to an explicit null, or back. It
    /// must differ in that way from both the applied inputs and the engine's old inputs.
    fn is_null_added_or_removed(
        &self,
        path: &Path,
        key: &str,
        applied: &Value,
        new: &Value,
    ) -> bool {
        let has_no_value = applied.get(key).is_null() && new.get(key).is_null();
        let differs_from_new =
            |old: &Value| has_explicit_null(old, key) != has_explicit_null(new, key);
        has_no_value
            && differs_from_new(applied)
            && path.find(self.comparison.old_inputs).is_none_or(differs_from_new)
    }

    /// Records that the program adds or removes an explicit null, if that would change the live field.
    ///
    /// A null that a custom resource's schema allows is a value, and takes the place of a default.
    fn record_null_edit(&mut self, path: &Path, sets_null: bool, live: Option<&Value>) {
        let shape = self.comparison.shape();
        let differs_from_live = sets_null != live.is_some_and(Value::is_null);
        let may_be_nullable = shape.at(path).is_nullable() || !shape.schema.is_known();
        if !differs_from_live || self.is_built_in || !may_be_nullable {
            return;
        }
        let needs_dry_run = if shape.schema.is_known() { None } else { Some(NeedsDryRun::Zero) };
        if sets_null {
            self.record_added_null_or_zero(path, needs_dry_run);
        } else {
            self.record(path, Kind::Delete, needs_dry_run);
        }
    }

    /// Compares the values at `path`, to any depth.
    fn compare_values(&mut self, path: &mut Path, applied: &Value, live: &Value, new: &Value) {
        let shape = self.comparison.shape();
        // A live value counts only where we have applied one. But an import leaves defaults and other
        // managers' fields out of its inputs, and a program may declare those as they are.
        let is_as_found = self.comparison.old.imported.is_some() && !new.is_null();
        let old = if applied.is_null() && !is_as_found { &NULL } else { live.plain() };
        // Where the server changed a value's type, the whole of the live value counts as applied.
        let is_same_type = std::mem::discriminant(applied.plain()) == std::mem::discriminant(old);
        let counted_as_applied = if is_same_type { applied } else { live };
        match (old, new.plain()) {
            (Value::Null, Value::Null) => {}
            (_, Value::Null) => self.record_removal(path),
            (Value::Null, _) => self.record_addition(path, applied, new),
            (Value::Object(_), Value::Object(_)) => {
                self.compare_fields(path, counted_as_applied, live, new)
            }
            (Value::Array(live), Value::Array(new)) => {
                let applied = counted_as_applied.as_array().unwrap_or_default();
                self.compare_elements(path, applied, live, new);
            }
            _ if shape.same(path, old, new) => {}
            _ if shape.same(path, applied, new) => {
                self.record(path, Kind::Update, Some(NeedsDryRun::Rewritten))
            }
            _ => {
                // An import has the value as the server stores it, such as a quantity rounded up.
                let is_imported = self.comparison.old.imported.is_some();
                let is_respelt = is_imported || (!self.is_built_in && is_same_amount(old, new));
                self.record(path, Kind::Update, is_respelt.then_some(NeedsDryRun::Spelling));
            }
        }
    }

    /// Compares the applied and the new elements of a list by position. The live element that goes with an
    /// applied one is found by its key, since others may have added elements.
    fn compare_elements(
        &mut self,
        path: &mut Path,
        applied: &[Value],
        live: &[Value],
        new: &[Value],
    ) {
        let live_counterparts = counterparts(self.comparison.shape().at(path), applied, live);
        for index in 0..applied.len().max(new.len()) {
            let applied = applied.get(index).unwrap_or(&NULL);
            let live = live_counterparts.get(index).copied().flatten().unwrap_or(&NULL);
            let new = new.get(index).unwrap_or(&NULL);
            path.within(Step::Index(index), |path| self.compare_values(path, applied, live, new));
        }
    }

    /// Records a field that the new inputs have and the old side lacks. A zero value that the program had
    /// before is no change, since the server leaves such values out of the object.
    fn record_addition(&mut self, path: &mut Path, applied: &Value, new: &Value) {
        let shape = self.comparison.shape();
        let was_applied = shape.same(path, applied, new);
        if !is_zero(new) {
            self.record(path, Kind::Add, was_applied.then_some(NeedsDryRun::Rewritten));
            return;
        }
        let old_input = path.find(self.comparison.old_inputs);
        let is_in_old_inputs = old_input.is_some_and(|old_input| shape.same(path, old_input, new));
        if was_applied || is_in_old_inputs {
            return;
        }
        let needs_dry_run = (self.is_built_in && applied.is_null()).then_some(NeedsDryRun::Zero);
        if self.comparison.is_patch && is_dropped_zero(shape.gvk, path, new) {
            self.record_added_null_or_zero(path, needs_dry_run);
        } else {
            self.record(path, Kind::Add, needs_dry_run);
        }
    }

    /// Records a null or a zero that the state lacks. Unless the state has [exact inputs](State::has_exact_inputs),
    /// the program may have had the value all along, so the change is deferred.
    fn record_added_null_or_zero(&mut self, path: &Path, needs_dry_run: Option<NeedsDryRun>) {
        let change = Change { path: path.clone(), kind: Kind::Add, needs_dry_run };
        if self.comparison.old.has_exact_inputs {
            self.changes.push(change);
        } else {
            self.deferred.push(change);
        }
    }

    /// Whether the state has this field only because an import found it, and no program has declared it.
    fn is_default_of_import(&self, path: &Path) -> bool {
        let Comparison { old, old_inputs, .. } = self.comparison;
        !self.has_imported_inputs && old.imported.is_some() && path.find(old_inputs).is_none()
    }

    /// Records a field that the old side has and the new inputs lack.
    fn record_removal(&mut self, path: &Path) {
        if self.has_imported_inputs {
            self.record(path, Kind::Delete, Some(NeedsDryRun::Omitted));
        } else if !self.is_default_of_import(path) {
            self.record(path, Kind::Delete, None);
        }
    }

    fn record(&mut self, path: &Path, kind: Kind, needs_dry_run: Option<NeedsDryRun>) {
        self.changes.push(Change { path: path.clone(), kind, needs_dry_run });
    }
}

/// Whether `object` has the field `key` with the value null, as opposed to not having it.
fn has_explicit_null(object: &Value, key: &str) -> bool {
    object.as_object().and_then(|fields| fields.get(key)).is_some_and(Value::is_null)
}
