//! Finds out which fields of an imported object are only the server's defaults.
//!
//! Field managers can't say: whoever creates an object without server-side apply owns its defaults too,
//! and the schemas of built-in kinds name few of them. So the server is asked to create, as a dry run, a copy
//! of the object that lacks some fields. A field is a default if it comes back with the same value, and with
//! an owner. One that comes back with no owner was set by admission, which an update might not repeat.

use k8s::kinds;
use k8s::managed_fields::{Owned, entries, is_helm_program, is_of_kubectl, manager};
use k8s::object::{Json, Object};
use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};

/// Fields that stay even if the server would fill them in, since they tell a reader what the object is for.
const ALWAYS_KEPT: [&str; 7] =
    ["apiGroup", "clusterIP", "emptyDir", "image", "name", "podSelector", "policyTypes"];

/// What the server has said to the dry run of [`DefaultSearch::next_body`].
pub enum Answer {
    Accepted(Json),
    /// With the fields that the server blames, if it names any.
    Refused(Vec<Path>),
}

/// What a search tries to leave out. Values come first, because a default inside an object, such as a
/// probe's `periodSeconds`, comes back only while that object is there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Values,
    EmptyObjects,
}

/// A search that can be stopped after any dry run. Its [result](Self::result) lacks only proven defaults.
pub struct DefaultSearch<'a> {
    object: Json,
    live: &'a Json,
    schema: Schema<'a>,
    stage: Stage,
    proven: Vec<Path>,
    /// The groups of fields that are still to be tried. The next dry run lacks the last group.
    groups: Vec<Vec<Path>>,
}

impl<'a> DefaultSearch<'a> {
    /// `object` has the fields of the `live` object that its authors own.
    pub fn new(object: Json, live: &'a Json, schema: Schema<'a>) -> Self {
        let stage = Stage::Values;
        let mut search = Self { object, live, schema, stage, proven: vec![], groups: vec![] };
        search.groups.push(search.candidates());
        search.advance();
        search
    }

    /// The object for the next dry run. `None` once the search has ended.
    pub fn next_body(&self) -> Option<Json> {
        Some(without(self.result(), self.groups.last()?))
    }

    /// The object without the defaults that have been found so far.
    pub fn result(&self) -> Json {
        without(self.object.clone(), &self.proven)
    }

    /// Takes the answer to the dry run of [`Self::next_body`].
    pub fn learn(&mut self, answer: Answer) {
        let Some(mut group) = self.groups.pop() else { return };
        let needed = match &answer {
            Answer::Accepted(created) => {
                let is_default = |path: &Path| self.has_come_back(path, created);
                if self.proven.iter().chain(&group).all(is_default) {
                    self.proven.append(&mut group);
                }
                self.needed_fields(&group, created)
            }
            Answer::Refused(blamed) => {
                let is_blamed = |path: &&Path| blamed.iter().any(|field| field.covers(path));
                group.iter().filter(is_blamed).cloned().collect()
            }
        };
        if !needed.is_empty() {
            group.retain(|path| !needed.contains(path));
            self.groups.push(group);
        } else if group.len() > 1 {
            // Nothing says which field was missed, as when a policy has denied the object.
            let second_half = group.split_off(group.len() / 2);
            self.groups.extend([second_half, group]);
        }
        self.advance();
    }

    /// The fields of the `group` that the `created` object shows to be no defaults. Those that have got
    /// another value are put back first, since the others may be defaults that depend on them, as a
    /// Service's `externalTrafficPolicy` does on its `type`.
    fn needed_fields(&self, group: &[Path], created: &Json) -> Vec<Path> {
        let (changed, missing): (Vec<_>, Vec<_>) = group
            .iter()
            .filter(|path| !self.has_come_back(path, created))
            .cloned()
            .partition(|path| find(created, path).is_some());
        if changed.is_empty() { missing } else { changed }
    }

    fn has_come_back(&self, path: &Path, created: &Json) -> bool {
        let (Some(found), Some(expected)) = (find(created, path), find(&self.object, path)) else {
            return false;
        };
        // The values in an emptied object are checked on their own.
        expected.is_object() || (found == expected && is_owned(created, path))
    }

    /// Drops the groups that are done, and begins the second stage after the first.
    fn advance(&mut self) {
        self.groups.retain(|group| !group.is_empty());
        if self.groups.is_empty() && self.stage == Stage::Values {
            self.stage = Stage::EmptyObjects;
            self.groups.push(self.candidates());
            self.advance();
        }
    }

    /// The fields that this stage tries to leave out.
    fn candidates(&self) -> Vec<Path> {
        let is_taken_over = |entry: &&Json| is_of_kubectl(entry) || is_helm_program(manager(entry));
        let all = entries(self.live);
        let top = Place {
            schema: self.schema,
            applied: Owned::by(all.iter().filter(|entry| entry["operation"] == "Apply")),
            shared: Owned::by(all.iter().filter(|entry| !is_taken_over(entry))),
            is_built_in: self.live.gvk().is_some_and(|gvk| kinds::is_built_in(&gvk)),
            stage: self.stage,
        };
        let mut remaining = self.result();
        if let Some(fields) = remaining.as_object_mut() {
            fields.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
        }
        let mut found = Vec::new();
        top.collect(&remaining, &self.object, &mut Path::default(), &mut found);
        found
    }
}

/// One place in the object, in the search for candidates.
struct Place<'a> {
    schema: Schema<'a>,
    /// What server-side applies own. They own no defaults, except inside a value that is owned whole.
    applied: Owned<'a>,
    /// What the managers own that will still be there after the resource's first update.
    shared: Owned<'a>,
    is_built_in: bool,
    stage: Stage,
}

impl Place<'_> {
    /// Adds the candidates inside `value`. `whole` is the same place with its proven defaults, which
    /// the key of a list's element may need.
    fn collect(&self, value: &Json, whole: &Json, path: &mut Path, found: &mut Vec<Path>) {
        // To apply such a value without its defaults would be a conflict with its other owner.
        if self.shared.is_whole() {
            return;
        }
        let applied = if self.applied.is_whole() { &Owned::default() } else { &self.applied };
        for (key, field) in value.as_object().into_iter().flatten() {
            let place = Place {
                schema: self.schema.field(key),
                applied: applied.field(key),
                shared: self.shared.field(key),
                ..*self
            };
            let is_optional = self.schema.field_names().any(|name| name == key)
                && !self.schema.requires(key)
                && !ALWAYS_KEPT.contains(&key.as_str());
            path.within(Step::Key(key.clone()), |path| {
                if is_optional && place.may_be_default(field) {
                    found.push(path.clone());
                } else {
                    place.collect(field, &whole[key], path, found);
                }
            });
        }
        for (index, element) in value.as_array().into_iter().flatten().enumerate() {
            let place = Place {
                schema: self.schema.element(),
                applied: applied.element(&whole[index]),
                shared: self.shared.element(&whole[index]),
                ..*self
            };
            path.within(Step::Index(index), |path| {
                place.collect(element, &whole[index], path, found)
            });
        }
    }

    fn may_be_default(&self, value: &Json) -> bool {
        // The schema of a custom resource names all of its defaults.
        let can_have_default = self.is_built_in || self.schema.default_value().is_some();
        let is_of_this_stage = match (self.stage, value) {
            (Stage::EmptyObjects, _) => has_only_empty_objects(value),
            (Stage::Values, Json::Object(_)) => false,
            (Stage::Values, Json::Array(elements)) => !elements.iter().any(Json::is_object),
            (Stage::Values, _) => true,
        };
        can_have_default && is_of_this_stage && !self.applied.is_any()
    }
}

fn has_only_empty_objects(value: &Json) -> bool {
    let is_empty = |(key, field): (&String, &Json)| {
        !ALWAYS_KEPT.contains(&key.as_str()) && has_only_empty_objects(field)
    };
    value.as_object().is_some_and(|fields| fields.iter().all(is_empty))
}

fn find<'a>(object: &'a Json, path: &Path) -> Option<&'a Json> {
    path.0.iter().try_fold(object, |value, step| match step {
        Step::Key(key) => value.get(key),
        Step::Index(index) => value.get(index),
        Step::Any => None,
    })
}

/// Whether any field manager owns the field at this path.
fn is_owned(object: &Json, path: &Path) -> bool {
    let mut owned = Owned::by(entries(object));
    let mut value = object;
    for step in &path.0 {
        (owned, value) = match step {
            Step::Key(key) => (owned.field(key), &value[key]),
            Step::Index(index) => (owned.element(&value[index]), &value[index]),
            Step::Any => return false,
        };
    }
    owned.is_any()
}

/// The object without the fields at these paths, each of which ends in a key.
fn without(mut object: Json, paths: &[Path]) -> Json {
    for path in paths {
        let Some((Step::Key(last), steps)) = path.0.split_last() else { continue };
        let parent = steps.iter().try_fold(&mut object, |value, step| match step {
            Step::Key(key) => value.get_mut(key),
            Step::Index(index) => value.get_mut(index),
            Step::Any => None,
        });
        if let Some(fields) = parent.and_then(Json::as_object_mut) {
            fields.remove(last);
        }
    }
    object
}
