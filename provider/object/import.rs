//! Read, for an object that the stack has not had before: an import or a `.get`.

use std::time::Duration;

use client::{ApiResource, Backoff};
use futures_util::FutureExt;
use k8s::kinds::{self, Scope};
use k8s::object::ObjectRef;
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::NAMESPACE;
use provider_core::resource::patch::advice_for_get;
use provider_core::resource::state::{Imported, State};

use super::import_inputs::find_inputs;
use crate::cluster::Context;
use crate::model::{Error, Existing, Method, NewState, options_by_rule, with_identity};

/// Gives the object's state, with the inputs that would create it. `None` if it does not exist.
///
/// A `.get` waits for the object if a rule of the provider gives it a `waitFor`.
pub async fn import(
    context: Context<'_>,
    method: Method,
    wanted: Existing,
    may_be_get: bool,
) -> Result<Option<NewState>, Error> {
    let Existing { id, object, engine_inputs, .. } = wanted;
    // The inputs of a `.get` are of no use, and only `pulumi import`, which runs no program, generates code.
    let is_program_running = context.run.state().on_import(context.call.urn());
    let may_generate_code = !may_be_get || (engine_inputs.is_empty() && !is_program_running);
    let Some(live) = fetch(context, object.clone(), may_be_get).await? else { return Ok(None) };
    let live = super::secrets::after_import(context, &object, &engine_inputs, live);
    let object = ObjectRef { namespace: live.at(&NAMESPACE).text().map(Into::into), ..object };
    let inputs = find_inputs(context, &object, &live, may_generate_code).boxed().await;
    let manager = method.field_manager(None, &inputs, context.call.urn(), fastrand::u32(..));
    let state =
        State { imported: Some(Imported::Found), ..State::new(live, inputs.clone(), manager) };
    Ok(Some(NewState { inputs, ..NewState::new(id, state) }))
}

/// Reads the object, from the namespace `default` if its ID names none. If it `may_wait`, it waits
/// for a `waitFor` that a rule gives the object.
async fn fetch(
    context: Context<'_>,
    mut object: ObjectRef,
    may_wait: bool,
) -> Result<Option<Value>, Error> {
    let Context { run, cluster, call } = context;
    let resource = cluster.api.resolve(&call.budget, &object.gvk).await;
    let resource = resource.map_err(|cause| Error::cannot("read", &object, cause))?;
    let is_namespaced = match &resource {
        Some(resource) => resource.namespaced,
        None => kinds::scope(&object.gvk) == Some(Scope::Namespaced),
    };
    if is_namespaced && object.namespace.is_none() {
        object.namespace = Some("default".into());
    }
    let live = match &resource {
        Some(resource) => cluster.api.get(&call.budget, resource.at(&object)).await,
        None => Ok(None),
    };
    let live = live.map_err(|cause| Error::cannot("read", &object, cause))?.map(Value::from);

    let options = options_by_rule(run, live.as_ref(), &object);
    if !may_wait || options.wait_for.is_empty() || options.skip_await {
        if may_wait && live.is_none() {
            call.warn(advice_for_get(&object));
        }
        return Ok(live);
    }
    if run.state().is_preview() {
        // What will make the object has not run, so all but its name is unknown.
        return Ok(Some(live.unwrap_or_else(|| with_identity(Value::object(), &object))));
    }
    wait_for_object(context, resource, &object, &options).await.map(Some)
}

/// Waits until the object's kind is served, the object exists, and its `waitFor` holds.
pub(super) async fn wait_for_object(
    context: Context<'_>,
    mut resource: Option<ApiResource>,
    object: &ObjectRef,
    options: &Options,
) -> Result<Value, Error> {
    let cluster = context.cluster;
    let call = &context.call.with_timeout(options.timeout);
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    let resource = loop {
        if let Some(served) = resource {
            break served;
        }
        call.status(format!("Waiting: the cluster does not serve the kind {}", object.gvk));
        if let Err(stop) = call.budget.within(tokio::time::sleep(backoff.delay())).await {
            return Err(Error::cannot(
                "read",
                object,
                format!(
                    "{stop} while the cluster did not serve its kind. Install its CRD, or correct the \
                    apiVersion and kind."
                ),
            ));
        }
        let resolved = cluster.api.resolve(&call.budget, &object.gvk).await;
        resource = resolved.map_err(|cause| Error::cannot("read", object, cause))?;
    };
    match cluster.waiter.until_exists(call, &resource, object, options).await {
        Ok(live) => Ok(live.into()),
        Err(unready) => Err(Error::Failed(unready.message)),
    }
}
