//! What Helm 3 makes of an object that exists.

use k8s::kinds;
use k8s::object::{Json, Object};
use k8s::openapi::Schema;

use crate::resource::three_way;

/// What the `live` object becomes when Helm writes the manifest `new`. `earlier` are the object's
/// manifests in the last deployed revision and in the failed ones since.
///
/// A built-in kind gets a three-way merge. Any other kind gets only what differs between two
/// manifests, so an edit by somebody else stays, unless the write is to `restore` each value.
pub fn updated(earlier: &[&Json], new: &Json, live: &Json, schema: Schema, restore: bool) -> Json {
    let earlier = if earlier.is_empty() { &[new][..] } else { earlier };
    let is_built_in = new.gvk().is_some_and(|gvk| kinds::is_built_in(&gvk));
    let mut object = live.clone();
    for old in earlier {
        if is_built_in {
            object = three_way::merge(old, new, &object, schema);
        } else {
            json_patch::merge(&mut object, &three_way::patch(old, new));
        }
    }
    if restore && !is_built_in {
        json_patch::merge(&mut object, new);
    }
    object
}
