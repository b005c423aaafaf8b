//! The last steps of a create or an update, once the object is written: the wait, and the result.

use std::panic::AssertUnwindSafe;

use client::ApiResource;
use futures_util::FutureExt;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::views::CustomResourceDefinition;
use provider_core::pulumi::value::Value;
use provider_core::resource::ownership::unfinished_create;
use provider_core::resource::state::State;
use provider_core::run::{Holding, ResourceIdentity};

use super::create_mark::{Mark, keep_until_end_of_run};
use super::write::{ObjectWriter, check_not_deleted};
use crate::cluster::Context;
use crate::features::jobs::{advice_on_failed_job, record_completion};
use crate::features::time_to_live;
use crate::model::{Desired, Error, Method, NewState};

/// An object that a create or an update has written, or has found to need no write.
pub(super) struct Written {
    pub resource: ApiResource,
    /// The object as the server last returned it.
    pub live: Json,
    /// The new state, but for its `live` object, which [`finish`] puts in.
    pub state: State,
}

/// Waits until the object is ready, and gives the resource to store. The object exists by now, so
/// every error carries its state too.
pub(super) async fn finish(
    writer: &ObjectWriter<'_>,
    desired: &Desired,
    written: Written,
) -> Result<NewState, Error> {
    let context = writer.context;
    let object = written.live.object_ref().unwrap_or_else(|| desired.object.clone());
    note_as_held(context, desired, &object, &written);
    let Written { resource, live, state } = written;
    if kinds::is_crd(&object.gvk) {
        context.cluster.api.forget_schemas(CustomResourceDefinition(&live).group());
    }
    let stored_with = |live: Value| {
        let live = super::secrets::after_write(context, desired, &object, live);
        NewState::new(object.id(), State { live, ..state })
    };

    let waiting = wait_until_ready(context, desired, &resource, live);
    let Ok((mut live, readiness)) = AssertUnwindSafe(waiting).catch_unwind().await else {
        let error = Error::cannot("wait for", &object, "the provider has a bug");
        return Err(error.keeping(stored_with(desired.as_object())));
    };
    // The wait is over, so the object no longer needs the field manager that marks a killed create.
    // After Ctrl-C the mark stays, since a second Ctrl-C ends the engine before it stores this reply.
    if desired.method != Method::Patch
        && !context.budget().is_cancelled()
        && let Some(creating_manager) = unfinished_create(&live).map(String::from)
    {
        if writer.mark == Mark::UntilEndOfRun {
            live = keep_until_end_of_run(context, desired, live);
        } else {
            live = writer.take_own_manager(&resource, &creating_manager, live).await;
            live = time_to_live::restore(context, desired, &resource, live).boxed().await;
        }
    }
    stored_with(live.into()).partial_if_failed(readiness)
}

/// Tells the run that this resource now has the object, or as a Patch some of its fields.
fn note_as_held(context: Context<'_>, desired: &Desired, object: &ObjectRef, written: &Written) {
    let Context { run, call, .. } = context;
    let manager = desired.manager.clone();
    let holding = match desired.method {
        Method::Object(_) => Holding::Object(ResourceIdentity {
            manager,
            uid: written.live.uid().map(String::from),
            is_imported: written.state.imported.is_some(),
        }),
        Method::Patch => Holding::Fields { manager },
    };
    // The create may have wanted the object under another name or namespace than it has got.
    let mut state = run.state();
    state.forget_holdings(call.urn());
    state.note_holder(object.key(), call.urn(), holding);
}

/// Gives the object as it was last seen, and whether it became ready.
async fn wait_until_ready(
    context: Context<'_>,
    desired: &Desired,
    resource: &ApiResource,
    written: Json,
) -> (Json, Result<(), Error>) {
    if let Err(error) = check_not_deleted(context, desired, &written) {
        return (written, Err(error));
    }
    let Context { cluster, call, .. } = context;
    let Desired { manager, options, .. } = desired;
    match cluster.waiter.until_ready(call, resource, written, manager, options).await {
        Ok(mut live) => {
            record_completion(&mut live, options);
            (live, Ok(()))
        }
        Err(unready) => {
            let message = unready.message + advice_on_failed_job(desired, &unready.last_seen);
            (unready.last_seen, Err(Error::Failed(message)))
        }
    }
}
