//! Read, for a refresh: brings a stored resource up to date with its live object.

use futures_util::FutureExt;
use provider_core::growth::sizes::keep_declared_sizes;
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::resource::equality::KindSchema;
use provider_core::resource::naming::AUTO_NAME;
use provider_core::resource::ownership::{was_made_by, was_recreated_by_another_resource};
use provider_core::resource::state::{
    State, keep_unchanged_metadata, needs_schema, refreshed_inputs,
};

use super::drift::Refresh;
use crate::cluster::Context;
use crate::features::restart::new_data;
use crate::features::volume_growth;
use crate::features::{jobs, rollback};
use crate::model::{Error, Existing, Method, NewState};

/// Gives the new outputs, and the inputs with their drift. `None` drops the resource from the state.
///
/// An object that is not ready is stored too, as partial state.
pub async fn refresh(
    context: Context<'_>,
    method: Method,
    old: Existing,
) -> Result<Option<NewState>, Error> {
    let Context { run, cluster, call } = context;
    let object = &old.object;
    let unchanged = |old: Existing| Ok(Some(NewState::new(old.id, old.state)));
    let (resource, live) = match cluster.api.find(&call.budget, object).await {
        Ok(_) if volume_growth::is_interrupted(context, &old).await? => return unchanged(old),
        Ok(Some(found)) => found,
        Ok(None) if volume_growth::seems_interrupted(context, &old).await? => {
            return unchanged(old);
        }
        Ok(None) => {
            let kept = jobs::state_if_done(context, &old).await;
            let kept = kept.map_err(|cause| Error::cannot("read", object, cause))?;
            return Ok(kept.map(|state| NewState::new(old.id, state)));
        }
        Err(error) if cluster.drop_if_unreachable(&run.config, call, object, &error) => {
            return Ok(None);
        }
        Err(error) if cluster.skip_if_unreachable(&run.config, call, object, &error) => {
            return unchanged(old);
        }
        Err(error) => return Err(Error::cannot("read", object, error)),
    };
    // A create that got no reply has made nothing, if the object of its name is somebody else's.
    if old.state.unconfirmed.as_ref().is_some_and(|create| !was_made_by(&live, create)) {
        return Ok(None);
    }
    if resource.gvk != object.gvk {
        call.warn(format!(
            "{object} exists, but is not refreshed: the cluster no longer serves {}. Change the program to {}.",
            object.gvk.api_version(),
            resource.gvk.api_version()
        ));
        return unchanged(old);
    }
    // Only a managed resource has inputs. One that the program merely reads need not be ours, or ready.
    let is_managed = !old.engine_inputs.is_empty();
    let owns_object = is_managed && method != Method::Patch;
    if owns_object && was_recreated_by_another_resource(&live, old.manager(), &old.state.metadata())
    {
        call.warn(format!(
            "{object} is not refreshed: it was deleted, and another Pulumi resource has since created an \
             object of the same name. Remove this resource from the program, which leaves that object alone."
        ));
        return unchanged(old);
    }

    // This comes first, so that the reason why the object is not ready has its secrets masked.
    let with_secrets = super::secrets::after_read(context, method, &old, live.clone().into());
    let options = old.options(run);
    let readiness = if is_managed {
        let checked = cluster.waiter.check_once(call, &resource, &live, &options).await;
        checked.map_err(|unready| Error::Failed(unready.message))
    } else {
        Ok(())
    };
    let last_ready = rollback::last_ready_after_refresh(&old.state, &live, readiness.is_ok());
    let mut refreshed = with_live_object(context, method, old, with_secrets, &options).await?;
    refreshed.state.last_ready = last_ready;
    refreshed.partial_if_failed(readiness).map(Some)
}

/// The resource with the `live` object as its outputs, and with each drifted input changed to its
/// live value.
async fn with_live_object(
    context: Context<'_>,
    method: Method,
    existing: Existing,
    live: Value,
    options: &Options,
) -> Result<NewState, Error> {
    let Existing { id, object, state: old, engine_inputs } = &existing;
    let old_inputs = if engine_inputs.is_empty() { &old.inputs } else { engine_inputs };
    let document = if needs_schema(old_inputs, &old.live, &live) {
        context.openapi(&object.gvk).await.map_err(|cause| Error::cannot("read", object, cause))?
    } else {
        Default::default()
    };
    let shape = KindSchema { gvk: &object.gvk, schema: document.schema(&object.gvk) };

    let mut inputs = refreshed_inputs(shape, old_inputs, &old.live, &live, old.tracks_additions);
    keep_declared_sizes(&object.gvk, &mut inputs, old_inputs);
    let auto_name = engine_inputs.get(AUTO_NAME);
    if !auto_name.is_null() {
        inputs.set(&[AUTO_NAME], auto_name.clone());
    }
    let refresh = Refresh { context, method, old: &existing, old_inputs, options, live: &live };
    let left_to_controllers = refresh.leave_to_controllers(&mut inputs).boxed().await?;
    let new_data = new_data::of_refresh(old, options, old_inputs, &inputs);
    let mut state =
        State { new_data, ..old.clone().refreshed(live.clone(), engine_inputs, inputs.clone()) };
    state.admitted.retain(|path| !left_to_controllers.contains(path));
    state.admitted.extend(left_to_controllers);
    state.added = refresh.find_additions(&state).boxed().await?;
    if !engine_inputs.is_empty() {
        keep_unchanged_metadata(&mut state.live, &old.live);
    }
    Ok(NewState { inputs, ..NewState::new(id.clone(), state) })
}
