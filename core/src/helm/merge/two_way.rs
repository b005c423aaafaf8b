//! The two-way JSON merge patch, for custom resources and APIServices. It has only what differs
//! between the manifests, so a value that somebody else has changed stays.

use k8s::managed_fields::{entries, manager, owns_field};
use k8s::object::Json;
use serde_json::Map;

use super::{Restore, dropped_keys, values_at};
use crate::helm::ownership::is_helm;
use crate::resource::three_way;

/// `None` if the patch would not change the `live` object.
pub(super) fn patch(earlier: &[&Json], new: &Json, live: &Json, restore: Restore) -> Option<Json> {
    let others: Vec<_> = entries(live).iter().filter(|entry| !is_helm(manager(entry))).collect();
    let is_restored = |path: &[&str]| match restore {
        Restore::Nothing => false,
        Restore::UnlessSetByOthers => !others.iter().any(|entry| owns_field(entry, path)),
        Restore::Everything => true,
    };
    let mut merged = live.clone();
    json_patch::merge(&mut merged, &changes(earlier, new, &[], &is_restored).into());
    (merged != *live).then(|| three_way::patch(live, &merged))
}

/// The fields of the object at `path` in which `new` differs from any of the `earlier` ones, and those
/// that are to be restored.
fn changes(
    earlier: &[&Json],
    new: &Json,
    path: &[&str],
    is_restored: &dyn Fn(&[&str]) -> bool,
) -> Map<String, Json> {
    let mut patch = Map::new();
    for key in dropped_keys(earlier, new) {
        patch.insert(key.clone(), Json::Null);
    }
    for (key, value) in new.as_object().into_iter().flatten() {
        let path = &[path, &[key.as_str()]].concat();
        let mut earlier_values = values_at(earlier, key);
        let is_added = earlier_values.len() < earlier.len();
        let is_changed = is_added || earlier_values.iter().any(|old| *old != value);
        if value.as_object().is_none() {
            if is_changed || is_restored(path) {
                patch.insert(key.clone(), value.clone());
            }
            continue;
        }
        if is_added {
            earlier_values.push(&Json::Null);
        }
        let inner = changes(&earlier_values, value, path, is_restored);
        if is_changed || !inner.is_empty() || is_restored(path) {
            patch.insert(key.clone(), inner.into());
        }
    }
    patch
}
