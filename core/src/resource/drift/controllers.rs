//! The declared fields that a controller, an autoscaler or an injector has taken over.

use k8s::lists::counterparts;
use k8s::managed_fields::{Owned, entries, is_of_kubectl, manager, owns_field};
use k8s::object::{Json, items};
use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::equality::is_same_amount;
use crate::resource::ignore::keep_live_values;
use crate::resource::ownership::Owners;
use crate::resource::state::is_for_controllers;

/// What another field manager has done to a declared field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takeover {
    /// It has filled a field that is declared empty, or has injected a CA over a placeholder.
    Filled,
    /// It has added to a value that is owned whole, and has left what is declared in it.
    Extended,
    /// It has set the replicas through the scale subresource.
    Scaled,
    /// It has put another value in the place of the declared one.
    Changed,
}

/// A comparison of what a program or a chart declares with the live object.
#[derive(Clone, Copy)]
pub struct Takeovers<'a> {
    pub declared: &'a Json,
    pub live: &'a Json,
    /// Whether a field manager is the one that writes what is declared.
    pub is_own_manager: &'a dyn Fn(&str) -> bool,
    /// Whether a write replaces each list whole, as a merge patch of a custom resource does.
    pub replaces_lists: bool,
    pub schema: Schema<'a>,
}

impl Takeovers<'_> {
    /// The paths in `declared` at which the live object has another value, which neither kubectl nor
    /// the object's own field manager has written.
    pub fn find(self) -> Vec<(Path, Takeover)> {
        let (ours, theirs): (Vec<_>, Vec<_>) = entries(self.live)
            .iter()
            .partition(|entry| is_of_kubectl(entry) || (self.is_own_manager)(manager(entry)));
        let owners = Owners { ours: Owned::by(ours), theirs: Owned::by(theirs) };
        let top = Field { declared: self.declared, live: self.live, owners, schema: self.schema };
        let mut found = Vec::new();
        self.collect(&mut Path::default(), &top, &mut found);
        found.retain(|(path, _)| path.top_key() != Some("status"));
        found
    }

    /// Adds to `found` the takeovers at or inside this field.
    fn collect(self, path: &mut Path, field: &Field, found: &mut Vec<(Path, Takeover)>) {
        let Field { declared, live, ref owners, schema } = *field;
        if declared == live || live.is_null() || !owners.theirs.is_any() {
            return;
        }
        let is_only_theirs = !owners.ours.is_any();
        let is_theirs_whole = is_only_theirs && owners.theirs.is_whole() && !path.0.is_empty();
        let of_parts =
            Owners { ours: owners.ours.only_parts(), theirs: owners.theirs.only_parts() };
        match (declared, live) {
            (Json::Object(fields), Json::Object(_)) if !is_theirs_whole => {
                for (key, declared) in fields {
                    let inner = Field {
                        declared,
                        live: &live[key],
                        owners: of_parts.field(key),
                        schema: schema.field(key),
                    };
                    path.within(Step::Key(key.clone()), |path| self.collect(path, &inner, found));
                }
            }
            (Json::Array(elements), Json::Array(live_elements))
                if !is_theirs_whole && !self.replaces_lists =>
            {
                let live_elements = counterparts(schema, elements, live_elements);
                for (index, declared) in elements.iter().enumerate() {
                    let Some(live) = live_elements[index] else { continue };
                    let owners = of_parts.element(live);
                    let inner = Field { declared, live, owners, schema: schema.element() };
                    path.within(Step::Index(index), |path| self.collect(path, &inner, found));
                }
            }
            _ if is_only_theirs || live.is_array() => {
                found.push((path.clone(), self.classify(path, declared, live)));
            }
            _ => {}
        }
    }

    fn classify(self, path: &Path, declared: &Json, live: &Json) -> Takeover {
        if is_for_controllers(path, &declared.clone().into()) {
            Takeover::Filled
        } else if has_all_of(live, declared) {
            Takeover::Extended
        } else if self.is_scaled(path) {
            Takeover::Scaled
        } else {
            Takeover::Changed
        }
    }

    /// Whether the field at this path was written through the scale subresource.
    fn is_scaled(self, path: &Path) -> bool {
        let keys = path.0.iter().map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Index(_) | Step::Any => None,
        });
        let Some(keys) = keys.collect::<Option<Vec<_>>>() else { return false };
        let scales = |entry: &Json| entry["subresource"] == "scale" && owns_field(entry, &keys);
        entries(self.live).iter().any(scales)
    }
}

/// One declared field or list element, with its live value and its owners. kubectl is among `ours`.
struct Field<'a> {
    declared: &'a Json,
    live: &'a Json,
    owners: Owners<'a>,
    schema: Schema<'a>,
}

/// Whether the `live` value is the `declared` one, apart from added fields and the spelling of quantities.
fn has_all_of(live: &Json, declared: &Json) -> bool {
    match declared {
        Json::Null => true,
        Json::Object(fields) => fields.iter().all(|(key, field)| has_all_of(&live[key], field)),
        Json::Array(elements) => {
            elements.len() == items(live).len()
                && items(live).iter().zip(elements).all(|(live, element)| has_all_of(live, element))
        }
        _ => {
            live == declared
                || declared == ""
                || is_same_amount(&live.clone().into(), &declared.clone().into())
        }
    }
}

/// Changes the `body` of an object's update so that it leaves the fields that a controller has
/// [filled](Takeover::Filled), unless the program has changed them since its `last_inputs`.
pub fn keep_filled_fields(
    body: &mut Json,
    live: &Json,
    last_inputs: &Value,
    own_manager: &str,
    owners: &Owners,
) {
    let mut filled = filled_fields(body, live, own_manager);
    if filled.is_empty() {
        return;
    }
    let last_inputs = last_inputs.to_json().unwrap_or_default();
    filled.retain(|path| is_declared_alike(path, &last_inputs, body));
    keep_live_values(body, live, &filled, owners, Schema::default());
}

/// The paths of the `declared` fields of an object that a controller has [filled](Takeover::Filled).
pub fn filled_fields(declared: &Json, live: &Json, own_manager: &str) -> Vec<Path> {
    let takeovers = Takeovers {
        declared,
        live,
        is_own_manager: &|name| name == own_manager,
        replaces_lists: false,
        schema: Schema::default(),
    };
    let mut found = takeovers.find();
    // A null asks for the field to be removed, and an update does not leave that to others.
    found.retain(|(path, takeover)| {
        *takeover == Takeover::Filled && !value_at(path, declared).is_null()
    });
    found.into_iter().map(|(path, _)| path).collect()
}

/// Whether two versions of a manifest declare the same at this path.
pub fn is_declared_alike(path: &Path, old: &Json, new: &Json) -> bool {
    value_at(path, old) == value_at(path, new)
}

fn value_at<'a>(path: &Path, object: &'a Json) -> &'a Json {
    path.0.iter().fold(object, |value, step| match step {
        Step::Key(key) => &value[key],
        Step::Index(index) => &value[index],
        Step::Any => &Json::Null,
    })
}
