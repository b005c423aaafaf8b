//! In the preview of a create: what is on the cluster in the place of the new object.

use k8s::object::{Json, Object, ObjectRef};
use provider_core::resource::naming::{NAMESPACE, is_named};
use provider_core::resource::ownership::is_written_by_pulumi;

use super::already_exists;
use crate::cluster::{Context, WriteError};
use crate::model::Desired;

/// What the dry run of a create has shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existence {
    Exists,
    /// The name is free, or it does not matter.
    Free,
    /// There was no dry run, or it was refused before the server looked.
    Unknown,
}

/// Warns if the create will fail because its object exists, and says whether it has warned.
pub async fn warn_if_exists(context: Context<'_>, desired: &Desired, existence: Existence) -> bool {
    let Context { run, call, .. } = context;
    let object = &desired.object;
    let can_fail = !desired.method.writes_to_any_object();
    let has_known_name = is_named(&desired.inputs)
        && !object.name.is_empty()
        && !desired.inputs.at(&NAMESPACE).is_unknown();
    let may_exist = match existence {
        Existence::Exists => true,
        Existence::Free => false,
        Existence::Unknown => has_known_name,
    };
    if !can_fail || !may_exist || run.state().deletes_first(call.urn(), object) {
        return false;
    }
    let live = match read(context, object).await {
        Ok(Some(live)) => Some(live),
        Err(_) if existence == Existence::Exists => None,
        Ok(None) | Err(_) => return false,
    };
    // The create waits for an object that is being deleted, and takes over that of its own killed run.
    if let Some(live) = &live
        && (live.is_being_deleted() || run.state().is_orphan_of(call.urn(), live))
    {
        return false;
    }
    let cause = already_exists::error(context, live.as_ref());
    let may_be_own = live.as_ref().is_none_or(is_written_by_pulumi);
    already_exists::say_it_exists(run, call, object, cause, may_be_own)
}

async fn read(context: Context<'_>, object: &ObjectRef) -> Result<Option<Json>, WriteError> {
    let resource = context.resolve(&object.gvk).await?;
    Ok(context.api().get(context.budget(), resource.at(object)).await?)
}
