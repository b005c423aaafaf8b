//! Read: refresh, import and `.get`.

use std::time::Duration;

use client::Backoff;
use k8s::kinds::{self, Scope};
use k8s::object::ObjectRef;
use provider_core::pulumi::value::Value;
use provider_core::resource::equality::Shape;
use provider_core::resource::naming::AUTO_NAME;
use provider_core::resource::ownership::{MANAGER_PREFIX, is_made_anew, was_made_by};
use provider_core::resource::state::{
    Imported, State, copy_secrets, hide_secret_patches, imported_inputs, needs_schema,
    refreshed_inputs,
};

use super::desired::{identified, labels_of, options_of};
use super::{Existing, Method, new_data};
use crate::cluster::Context;
use crate::resource::{Error, Stored};

/// `None` means that the object does not exist.
pub async fn refresh(
    context: Context<'_>,
    method: Method,
    old: Existing,
) -> Result<Option<Stored>, Error> {
    let Context { run, cluster, call } = context;
    let options = old.options(run);
    let Existing { id, object, state: old, engine_inputs } = old;
    let (resource, live) = match cluster.api.find(&call.budget, &object).await {
        Ok(Some(found)) if old.unconfirmed.as_ref().is_none_or(|it| was_made_by(&found.1, it)) => {
            found
        }
        Ok(_) => return Ok(None),
        Err(error) if cluster.drop_if_unreachable(&run.config, call, &object, &error) => {
            return Ok(None);
        }
        Err(error) if cluster.skip_if_unreachable(&run.config, call, &object, &error) => {
            return Ok(Some(Stored::new(id, old.into_outputs())));
        }
        Err(error) => return Err(Error::cannot("read", &object, error)),
    };
    if resource.gvk != object.gvk {
        call.warn(format!(
            "{object} exists, but is not refreshed: the cluster no longer serves {}. Change the program to {}.",
            object.gvk.api_version(),
            resource.gvk.api_version()
        ));
        return Ok(Some(Stored::new(id, old.into_outputs())));
    }
    let manager = old.field_manager.as_deref().unwrap_or(MANAGER_PREFIX);
    if method != Method::Patch
        && !engine_inputs.is_empty()
        && is_made_anew(&live, manager, &old.metadata())
    {
        call.warn(format!(
            "{object} is not refreshed: the object of this resource is gone, and another Pulumi resource \
             has created one of that name. Deleting this resource leaves that one alone."
        ));
        return Ok(Some(Stored::new(id, old.into_outputs())));
    }
    // Only a managed resource has inputs. One that the program merely reads need not be ready.
    let (old_inputs, readiness) = match engine_inputs.is_empty() {
        true => (&old.inputs, Ok(())),
        false => {
            (&engine_inputs, cluster.waiter.check_once(call, &resource, &live, &options).await)
        }
    };

    let mut live = Value::from(live);
    let document = match needs_schema(old_inputs, &old.live, &live) {
        true => {
            context.openapi(&object.gvk).await.map_err(|it| Error::cannot("read", &object, it))?
        }
        false => Default::default(),
    };
    let shape = Shape { gvk: &object.gvk, schema: document.schema(&object.gvk) };
    copy_secrets(&mut live, &old.live);
    hide_secret_patches(&mut live, old.field_manager.as_deref());
    let live = run.state().with_secrets(&object, live);
    let mut inputs = refreshed_inputs(shape, old_inputs, &old.live, &live);
    if !engine_inputs.get(AUTO_NAME).is_null() {
        inputs.set(&[AUTO_NAME], engine_inputs.get(AUTO_NAME).clone());
    }
    let new_data = new_data::of_refresh(&old, &options, old_inputs, &inputs);
    let outputs =
        State { new_data, ..old.refreshed(live, &engine_inputs, inputs.clone()) }.into_outputs();
    let refreshed = Stored { id, outputs, inputs };
    match readiness {
        Ok(()) => Ok(Some(refreshed)),
        Err(unready) => Err(Error::Failed(unready.message).keeping(refreshed)),
    }
}

/// The state of an object that the stack has not had before. A `.get` waits if a rule gives it a `waitFor`.
pub async fn import(
    context: Context<'_>,
    method: Method,
    Existing { id, object, .. }: Existing,
    may_be_get: bool,
) -> Result<Option<Stored>, Error> {
    let Some(live) = fetch(context, object.clone(), may_be_get).await? else { return Ok(None) };
    let mut live = context.run.state().with_secrets(&object, live);
    hide_secret_patches(&mut live, None);
    let inputs = imported_inputs(&live, &object.gvk);
    let state = State::new(live, inputs.clone(), method.manager(None, &inputs, context.call.urn()));
    let outputs = State { imported: Some(Imported::Found), ..state }.into_outputs();
    Ok(Some(Stored { id, outputs, inputs }))
}

async fn fetch(
    context: Context<'_>,
    mut object: ObjectRef,
    may_wait: bool,
) -> Result<Option<Value>, Error> {
    let Context { run, cluster, call } = context;
    let resource = cluster.api.resolve(&call.budget, &object.gvk).await;
    let mut resource = resource.map_err(|cause| Error::cannot("read", &object, cause))?;
    let by_table = kinds::scope(&object.gvk) == Some(Scope::Namespaced);
    if resource.as_ref().map_or(by_table, |resource| resource.namespaced) {
        object.namespace.get_or_insert_with(|| "default".into());
    }
    let fail = |cause| Error::cannot("read", &object, cause);
    let live = match &resource {
        Some(resource) => {
            cluster.api.get(&call.budget, resource.at(&object)).await.map_err(fail)?
        }
        None => None,
    };
    let live = live.map(Value::from);
    let by_rule = options_of(run, &labels_of(live.as_ref()), &object);
    if !may_wait || by_rule.wait_for.is_empty() || by_rule.skip_await {
        return Ok(live);
    }
    if run.state().is_preview() {
        // What will make the object has not run, so all but its name is unknown.
        return Ok(Some(live.unwrap_or_else(|| identified(Value::object(), &object))));
    }
    let call = &call.with_timeout(by_rule.timeout);
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    let resource = loop {
        if let Some(resource) = resource {
            break resource;
        }
        call.status(format!("Waiting: the cluster does not serve the kind {}", object.gvk));
        call.budget.within(tokio::time::sleep(backoff.delay())).await.map_err(|stop| {
            Error::cannot("read", &object, format!("{stop} before its kind was served"))
        })?;
        resource = cluster.api.resolve(&call.budget, &object.gvk).await.map_err(fail)?;
    };
    let live = cluster.waiter.until_exists(call, &resource, &object, &by_rule).await;
    Ok(Some(live.map_err(|unready| Error::Failed(unready.message))?.into()))
}
