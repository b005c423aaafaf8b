//! Create: writes a new object and waits until it is ready.

use client::ApiResource;
use futures_util::FutureExt;
use k8s::object::{Json, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::component::known_json;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::{NAMESPACE, could_be_chosen, is_named};
use provider_core::resource::state::{NewData, State};
use serde_json::json;

use super::create_mark::{Mark, may_have_been_marked};
use super::finish::{Written, finish};
use super::guard;
use super::write::ObjectWriter;
use crate::cluster::{Context, WriteError, Writer, retry_while_blocked};
use crate::features::restart::new_data;
use crate::features::{time_to_live, volume_growth};
use crate::model::{Desired, Error, NewState};

/// Fails if the create is half of a replacement that `guardData` forbids. It comes before any real
/// create, also that of a hook.
pub async fn check_before_create(context: Context<'_>, desired: &Desired) -> Result<(), Error> {
    guard::check_engines_replacement(context, desired, false, false).await
}

/// Creates the object. If a killed run has created it under another random name, it takes that one over.
pub async fn create(context: Context<'_>, mut desired: Desired) -> Result<NewState, Error> {
    let orphan = find_orphan(context, &desired, false).await;
    if let Some(name) = orphan.map_err(|cause| Error::cannot("create", &desired.object, cause))? {
        desired.object.name = name;
    }
    create_named(context, &desired).await
}

/// For a preview: gives the object the name that [`create`] will, which other resources may have in
/// their inputs. If the search fails, the name stays.
pub async fn with_name_of_orphan(context: Context<'_>, mut desired: Desired) -> Desired {
    let is_place_known = !desired.object.name.is_empty()
        && !desired.inputs.at(&NAMESPACE).is_unknown()
        && !desired.inputs.get("metadata").is_unknown();
    if is_place_known && let Ok(Some(name)) = find_orphan(context, &desired, true).await {
        desired.object.name = name;
    }
    desired
}

/// The name of an auto-named object that a killed run of this resource has created.
async fn find_orphan(
    context: Context<'_>,
    desired: &Desired,
    is_preview: bool,
) -> Result<Option<String>, WriteError> {
    if is_named(&desired.inputs) || !may_have_been_marked(desired, &known_json(&desired.inputs)) {
        return Ok(None);
    }
    let find = |resource: ApiResource| async move {
        let namespace = desired.object.namespace.as_deref().unwrap_or("default");
        let collection = resource.collection(Some(namespace));
        let resource_name = Urn::parse(context.call.urn()).name;
        let is_candidate = |other: &str| {
            could_be_chosen(other, &desired.object.name, &desired.inputs, resource_name)
        };
        let found = context.find_orphan(collection, is_candidate).await?;
        let Some(name) = found else { return Ok(None) };
        // An identity that may not patch can't take the mark of an unfinished create off its objects.
        // So for that identity, a marked object may well be one that its state has.
        let object = ObjectRef { name, ..desired.object.clone() };
        let probed = Writer::new(context, &object, true).probe(&resource, &json!({})).await;
        match probed {
            Err(error) if error.is_refusal(Refusal::is_unauthorized_verb) => Ok(None),
            _ => Ok(Some(object.name)),
        }
    };
    let (_, name) = retry_while_blocked(context, &desired.object, is_preview, find).await?;
    Ok(name)
}

/// The steps of a create, once the object's name is settled.
pub async fn create_named(context: Context<'_>, desired: &Desired) -> Result<NewState, Error> {
    let body = desired.body().map_err(|cause| Error::cannot("create", &desired.object, cause))?;
    let _writing = context.run.begin_write(&desired.object);
    let mark = Mark::of(context.run, desired, &body);
    let writer = ObjectWriter::new(context, desired, false).marking(mark);

    new_data::note_running_consumers(context, desired).await;
    volume_growth::replacement::before_create(context, desired, &body).await;
    let written = write_to_outlast_a_kill(&writer, body).await;
    let mut new_data = new_data::of_create(context, desired);
    let (resource, live) = match written {
        Ok(written) => written,
        Err(cause) => return Err(explain_failure(&writer, desired, new_data, cause)),
    };

    // If a restart fails, the object is still awaited and stored.
    let restarts = new_data::deliver(context, desired, &mut new_data).await;
    let admitted = desired.admitted(&live, &[]);
    let state = State { admitted, new_data, ..desired.state(Value::Null) };
    let stored = finish(&writer, desired, Written { resource, live, state }).await?;
    stored.partial_if_failed(restarts)
}

/// Creates the object. A Job that is awaited gets a longer time to live for now, unless the server refuses that.
async fn write_to_outlast_a_kill(
    writer: &ObjectWriter<'_>,
    body: Json,
) -> Result<(ApiResource, Json), WriteError> {
    if writer.mark == Mark::UntilReady
        && let Some(extended) = time_to_live::extend(writer.context, writer.object(), &body).await
    {
        match write(writer, extended).boxed().await {
            Err(error) if error.refusal().is_some() && writer.unconfirmed_write().is_none() => {}
            written => return written,
        }
    }
    write(writer, body).await
}

/// The error of a failed write. If the server may have created the object all the same, the error
/// carries a state that is marked as unconfirmed.
fn explain_failure(
    writer: &ObjectWriter<'_>,
    desired: &Desired,
    new_data: Option<NewData>,
    cause: WriteError,
) -> Error {
    let object = &desired.object;
    let unconfirmed = writer.unconfirmed_write().cloned();
    if unconfirmed.is_none() || matches!(cause, WriteError::Exists(_)) {
        return Error::cannot("create", object, cause);
    }
    let state = State { unconfirmed, new_data, ..desired.state(desired.as_object()) };
    let resource = writer.context.api().cached(&object.gvk);
    let is_namespaced = resource.is_none_or(|resource| resource.namespaced);
    let id = if is_namespaced { object.id() } else { object.name.clone() };
    let cause = format!(
        "{cause}\nThe server may have created it, so it is kept in the state. Run `pulumi up` again, which \
         creates it if it is missing."
    );
    Error::cannot("confirm the creation of", object, cause).keeping(NewState::new(id, state))
}

/// Sends the create or its dry run, and tries again while something that it needs is missing.
pub async fn write(
    writer: &ObjectWriter<'_>,
    body: Json,
) -> Result<(ApiResource, Json), WriteError> {
    let create = |resource| {
        let body = body.clone();
        async move { writer.create(&resource, body).await }
    };
    let written =
        retry_while_blocked(writer.context, writer.object(), writer.is_dry_run(), create).await;
    writer.context.warn_of_write(writer.writer.take_warnings());
    written
}
