//! The patch with which Helm updates an object on the client side.
//!
//! As in Helm, a patch names only what it changes and has no `resourceVersion`. So it does not
//! conflict with a controller that writes other parts of the object at the same time.

mod strategic;
#[cfg(test)]
mod tests;
mod two_way;

use k8s::kinds;
use k8s::object::{Gvk, Json};
use k8s::openapi::Schema;

/// The patch that updates one object.
#[derive(Debug, PartialEq)]
pub enum Patch {
    /// A strategic merge patch, which the server merges into lists element by element.
    Strategic(Json),
    /// A JSON merge patch, in which a list takes the place of the whole live one.
    Merge(Json),
}

/// Which declared values a two-way merge writes although the chart has not changed them. A three-way
/// merge always writes all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restore {
    /// None of them, since the object is known to have got them from the deployed revision.
    Nothing,
    /// Those that nobody but Helm has set. The earlier manifests may never have been written.
    UnlessSetByOthers,
    /// All of them, for a repair or to take over somebody else's object.
    Everything,
}

/// Whether Helm merges this kind three-way, which needs its schema. Helm does that for the kinds whose
/// Go types are compiled into it, and those don't include the APIService.
pub fn is_merged_three_way(gvk: &Gvk) -> bool {
    let is_old_crd = kinds::is_crd(gvk) && gvk.version == "v1beta1";
    kinds::is_built_in(gvk) && gvk.group != "apiregistration.k8s.io" && !is_old_crd
}

/// One update of an object that exists.
pub struct Update<'a> {
    pub gvk: &'a Gvk,
    /// The object's manifests in the last deployed revision and in the failed ones since.
    pub earlier: &'a [&'a Json],
    pub new: &'a Json,
    pub live: &'a Json,
    pub schema: Schema<'a>,
    pub restore: Restore,
}

impl Update<'_> {
    /// The patch to send, or `None` if the object needs no change.
    pub fn patch(&self) -> Option<Patch> {
        let Self { gvk, earlier, new, live, schema, restore } = *self;
        if !is_merged_three_way(gvk) {
            return two_way::patch(earlier, new, live, restore).map(Patch::Merge);
        }
        let changes = strategic::patch(earlier, new, live, schema)?;
        // Without a schema the patch has each list whole, which the server must then not merge.
        Some(if schema.is_known() { Patch::Strategic(changes) } else { Patch::Merge(changes) })
    }
}

/// The values that these objects have under a key.
fn values_at<'a>(objects: &[&'a Json], key: &str) -> Vec<&'a Json> {
    objects.iter().filter_map(|object| object.get(key)).collect()
}

/// The keys that any of the `earlier` objects has, and that `new` lacks.
fn dropped_keys<'a>(earlier: &[&'a Json], new: &Json) -> Vec<&'a String> {
    let keys = earlier.iter().filter_map(|old| old.as_object()).flat_map(|old| old.keys());
    keys.filter(|key| new.get(key).is_none()).collect()
}
