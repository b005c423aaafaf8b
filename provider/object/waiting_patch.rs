//! A Patch that sets no field and has a `waitFor`. It writes nothing: it waits for an object that somebody
//! else makes, and gives that object as its outputs.

use k8s::object::Object;
use provider_core::pulumi::value::Value;
use provider_core::resource::patch::unknown_object;

use super::import::wait_for_object;
use super::patch;
use crate::cluster::Context;
use crate::model::{Desired, Error, NewState, Update};

/// Waits until the object exists and its `waitFor` holds. A failure stores nothing, so the next update
/// waits again.
pub async fn create(context: Context<'_>, desired: &Desired) -> Result<NewState, Error> {
    let live = wait(context, desired).await?;
    let object = live.to_json().ok().and_then(|live| live.object_ref());
    let object = object.unwrap_or_else(|| desired.object.clone());
    let live = super::secrets::after_write(context, desired, &object, live);
    Ok(NewState::new(object.id(), desired.state(live)))
}

/// Gives up the fields that the Patch has set until now, if any, and waits.
pub async fn update(context: Context<'_>, update: &Update) -> Result<NewState, Error> {
    let Update { old, desired, .. } = update;
    patch::give_up_fields_of(context, old).await?;
    match wait(context, desired).await {
        Ok(live) => Ok(update.stored(super::secrets::after_write(
            context,
            &update.desired,
            &old.object,
            live,
        ))),
        // The fields are gone, which the state must show if the program goes back to setting them.
        Err(error) => Err(error.keeping(update.stored(old.state.live.clone()))),
    }
}

/// The object in the preview of a create or an update. What makes it, or makes it ready, may not have run.
pub fn previewed_object(desired: &Desired) -> Value {
    unknown_object(&desired.as_object())
}

async fn wait(context: Context<'_>, desired: &Desired) -> Result<Value, Error> {
    let object = &desired.object;
    let resource = context.api().resolve(context.budget(), &object.gvk).await;
    let resource = resource.map_err(|cause| Error::cannot("wait for", object, cause))?;
    wait_for_object(context, resource, object, &desired.options).await
}
