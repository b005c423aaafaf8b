//! In the preview of a create: what is on the cluster in the place of the new object.

use k8s::object::{Json, Object, ObjectRef};
use provider_core::config::ApplyMode;
use provider_core::resource::hand_edits::Overwrite;
use provider_core::resource::naming::{NAMESPACE, is_named};
use provider_core::resource::ownership::is_written_by_pulumi;

use super::hand_edits::warn_of_lost_edits;
use super::{Desired, Method, already_exists};
use crate::cluster::Context;
use crate::cluster::WriteError;

/// What the dry run of a create has shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existence {
    Exists,
    /// The name is free, or it does not matter.
    Free,
    /// There was no dry run, or it was refused before the server looked.
    Unknown,
}

/// Warns if the create will fail because its object exists, and says whether it has.
pub async fn warn_if_exists(context: Context<'_>, desired: &Desired, existence: Existence) -> bool {
    let (Context { run, call, .. }, object) = (context, &desired.object);
    let can_fail = matches!(desired.method, Method::Object(mode) if mode != ApplyMode::Upsert);
    let has_known_name = is_named(&desired.inputs)
        && !object.name.is_empty()
        && !desired.inputs.at(&NAMESPACE).is_unknown();
    let may_exist =
        existence == Existence::Exists || existence == Existence::Unknown && has_known_name;
    if !can_fail || !may_exist || run.state().deletes_first(call.urn(), object) {
        return false;
    }
    let live = match read(context, object).await {
        Ok(Some(live))
            if live.is_being_deleted() || run.state().is_orphan_of(call.urn(), &live) =>
        {
            return false;
        }
        Ok(Some(live)) => Some(live),
        Err(_) if existence == Existence::Exists => None,
        Ok(None) | Err(_) => return false,
    };
    let cause = already_exists::error(context, live.as_ref());
    already_exists::say_it_exists(
        run,
        call,
        object,
        cause,
        live.as_ref().is_none_or(is_written_by_pulumi),
    )
}

/// If the create is half of a replacement, names the edits by hand that go with the old object.
pub async fn warn_of_replaced_edits(context: Context<'_>, desired: &Desired) {
    let old = context.run.state().stored(context.call.urn());
    let Some(old) = old.filter(|it| !it.is_imported) else { return };
    let (Ok(Some(live)), Ok(written)) =
        (read(context, &old.object).await, desired.known_body(&Default::default()))
    else {
        return;
    };
    let (live, written, inputs) = (&live, &written, &desired.inputs);
    let write = Overwrite {
        seen: live,
        live,
        written,
        inputs,
        own_manager: &desired.manager,
        is_imported: false,
    };
    warn_of_lost_edits(context, &old.object, "replacement", write).await;
}

async fn read(context: Context<'_>, object: &ObjectRef) -> Result<Option<Json>, WriteError> {
    let resource = context.resolve(&object.gvk).await?;
    Ok(context.api().get(context.budget(), resource.at(object)).await?)
}
