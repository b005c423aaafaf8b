//! The fields that kubectl has added to an object, and which of them the next update removes.

use std::collections::BTreeMap;

use k8s::lists::{ListType, counterparts};
use k8s::managed_fields::{Owned, entries, is_of_kubectl, is_on_main_resource, manager};
use k8s::object::{Json, Object, items};
use k8s::openapi::Schema;

use super::pairing::Pairing;
use crate::pulumi::path::{Path, Step};
use crate::resource::ownership::adopter;
use crate::resource::state::State;

/// The paths in the `live` object of the fields and list elements that only kubectl owns, and that
/// `declared` lacks.
///
/// It leaves out what is never drift: labels and annotations, which include the mark of a restart, the
/// rest of `metadata`, `replicas`, and the keys of a Secret or a ConfigMap.
pub fn added_by_kubectl(
    declared: &Json,
    live: &Json,
    own_manager: &str,
    schema: Schema,
) -> Vec<Path> {
    let (of_kubectl, mut of_others): (Vec<_>, Vec<_>) =
        entries(live).iter().partition(|entry| is_of_kubectl(entry) && is_on_main_resource(entry));
    of_others.retain(|entry| manager(entry) != own_manager);
    let top = Field {
        declared,
        live,
        by_kubectl: Owned::by(of_kubectl),
        by_others: Owned::by(of_others),
        schema,
    };
    let mut added = Vec::new();
    top.collect(&mut Path::default(), &mut added);
    let holds_keys =
        live.gvk().is_some_and(|gvk| matches!(gvk.group_kind(), ("", "ConfigMap" | "Secret")));
    added.retain(|path| {
        let is_key = holds_keys && matches!(path.top_key(), Some("data" | "binaryData"));
        !is_key && !is_never_drift(path)
    });
    added
}

fn is_never_drift(path: &Path) -> bool {
    let is_key = |step: &Step, name: &str| matches!(step, Step::Key(key) if key == name);
    let is_label_or_annotation = path.0.windows(2).any(|pair| {
        is_key(&pair[0], "metadata")
            && (is_key(&pair[1], "labels") || is_key(&pair[1], "annotations"))
    });
    is_label_or_annotation
        || matches!(path.top_key(), Some("metadata" | "status"))
        || *path == Path::of(&["spec", "replicas"])
}

/// One field or list element of the live object, with its owners and with what is declared for it.
struct Field<'a> {
    declared: &'a Json,
    live: &'a Json,
    by_kubectl: Owned<'a>,
    by_others: Owned<'a>,
    schema: Schema<'a>,
}

impl Field<'_> {
    /// Adds to `added` the paths of the additions at or inside this field.
    fn collect(&self, path: &mut Path, added: &mut Vec<Path>) {
        if !self.by_kubectl.is_any() || self.live.is_null() {
            return;
        }
        let is_addition = self.declared.is_null() && !self.by_others.is_any();
        let is_element = matches!(path.0.last(), Some(Step::Index(_)));
        let has_keys = ListType::of(self.schema) != ListType::Atomic;
        let by_others = if self.by_kubectl.is_whole() {
            self.by_others.clone()
        } else {
            self.by_others.only_parts()
        };
        match self.live {
            _ if is_addition && is_element => added.push(path.clone()),
            Json::Object(fields) if !fields.is_empty() => {
                for (key, live) in fields {
                    let field = Field {
                        declared: &self.declared[key],
                        live,
                        by_kubectl: self.by_kubectl.field(key),
                        by_others: by_others.field(key),
                        schema: self.schema.field(key),
                    };
                    path.within(Step::Key(key.clone()), |path| field.collect(path, added));
                }
            }
            Json::Array(elements) if has_keys || !self.declared.is_null() => {
                let declared = counterparts(self.schema, elements, items(self.declared));
                for (index, live) in elements.iter().enumerate() {
                    let element = Field {
                        declared: declared[index].unwrap_or(&Json::Null),
                        live,
                        by_kubectl: self.by_kubectl.element(live),
                        by_others: by_others.element(live),
                        schema: self.schema.element(),
                    };
                    path.within(Step::Index(index), |path| element.collect(path, added));
                }
            }
            _ if is_addition => added.push(path.clone()),
            _ => {}
        }
    }
}

/// What is known of the next update of an object.
pub enum NextUpdate {
    /// It merges, and so keeps what others have added. Or the server would refuse it, or it would run a hook.
    KeepsAdditions,
    /// It is a server-side apply, and this is the result of its dry run.
    Gives(Json),
    /// It is a server-side apply, of which no dry run can be had.
    Untried,
}

/// Says for each of the `added` paths of the `live` object whether it is drift, or is only named. A field
/// that the update would leave as it is, because its value is the default, is neither.
///
/// `old` is the state before the refresh.
pub fn judge(
    added: Vec<Path>,
    live: &Json,
    old: &State,
    next_update: &NextUpdate,
    schema: Schema,
) -> BTreeMap<Path, bool> {
    let seen = old.live.to_json().unwrap_or_default();
    // kubectl may have made an object that the resource has imported or adopted. What that had when the
    // resource got it is not drift.
    let may_predate_resource = old.imported.is_some() || adopter(live).is_some();
    let mut in_seen = Pairing::new(live, &seen, schema);
    let mut in_result = match next_update {
        NextUpdate::Gives(result) => Some(Pairing::new(live, result, schema)),
        NextUpdate::KeepsAdditions | NextUpdate::Untried => None,
    };
    let mut judged = BTreeMap::new();
    for path in added {
        let is_same = |pairing: &mut Pairing| {
            let field = pairing.at(&path);
            field.value == field.other_value
        };
        let is_new = !is_same(&mut in_seen) || old.added.get(&path) == Some(&true);
        let is_default = in_result.as_mut().is_some_and(is_same);
        if is_default || (may_predate_resource && !is_new) {
            continue;
        }
        let is_removed = match next_update {
            NextUpdate::KeepsAdditions => false,
            NextUpdate::Gives(_) => true,
            NextUpdate::Untried => is_new,
        };
        judged.insert(path, is_removed && old.tracks_additions);
    }
    judged
}
