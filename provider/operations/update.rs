//! Update: changes an object in place and waits until it is ready again.

use futures_util::FutureExt;
use provider_core::diff::{changes, same};
use provider_core::object::Json;
use provider_core::options::take_off;
use provider_core::ownership::was_made_by;
use provider_core::path::Path;
use provider_core::state::State;
use provider_core::value::Value;

use super::blocker::unblocked;
use super::create::{create_on_cluster, finish};
use super::desired::{Desired, open};
use super::write::{WriteError, Writer};
use super::{Edit, Error, Stored, release, render};
use crate::cluster::{ApiResource, Cluster};
use crate::operation::Operation;
use crate::plugin::Plugin;

pub async fn update(
    plugin: &Plugin,
    operation: &Operation,
    edit: Edit,
    preview: bool,
) -> Result<Stored, Error> {
    plugin.ledger.note_preview(preview);
    if release::is_release(operation) {
        return release::update(plugin, operation, edit, preview).boxed().await;
    }
    let Edit { old: Stored { id, outputs, inputs: old_inputs }, inputs, ignored } = edit;
    let (object, old) = open(operation, &id, outputs, &old_inputs)?;
    let desired = Desired::at(plugin, operation, inputs, &object)?;
    let operation = &operation.or_timeout(desired.options.timeout);
    let manager = desired.manager(plugin, old.field_manager.as_deref());
    let state = State {
        initial_api_version: old.initial_api_version.clone(),
        ..State::new(Value::Null, desired.inputs.clone(), manager.clone())
    };
    let stored = |state: State| Stored {
        id: id.clone(),
        outputs: state.into_outputs(),
        ..Stored::default()
    };

    if let (Some(directory), false) = (&plugin.render_directory, preview) {
        render::write(operation, directory, &desired)?;
        if object != desired.object {
            render::remove(directory, &object);
        }
        return Ok(stored(State { live: desired.echo(), ..state }));
    }
    let (cluster, body) = match (plugin.cluster(), desired.body()) {
        (Ok(cluster), Ok(body)) => (cluster, body),
        _ if preview => return Ok(stored(State { live: desired.echo(), ..state })),
        (Err(cause), _) => return Err(Error::cannot("update", &object, cause)),
        (_, Err(cause)) => return Err(Error::cannot("update", &object, cause)),
    };
    if !preview
        && was_never_created(cluster, operation, &desired, &old)
            .await
            .map_err(|cause| Error::cannot("update", &object, cause))?
    {
        return create_on_cluster(plugin, operation, desired, manager).await;
    }

    let _work = plugin.ledger.begin(&object);
    let writer = Writer::new(plugin, cluster, operation, &desired, &manager, preview);
    let only_options = old.field_manager.as_ref() == Some(&manager)
        && changes_only_options(&desired, &old, &ignored);
    let write = |resource: ApiResource| {
        let (writer, body, old, ignored, object) = (&writer, &body, &old, &ignored, &object);
        async move {
            if only_options {
                return cluster.get(operation, &resource, object).await?.ok_or(WriteError::Missing);
            }
            writer.update(&resource, Json::clone(body), old, ignored).await
        }
    };
    match unblocked(plugin, cluster, operation, &desired.object, preview, write).await {
        Ok((_, live)) if preview => {
            Ok(stored(State { live: plugin.ledger.with_secrets(&object, live.into()), ..state }))
        }
        Ok((resource, live)) => {
            finish(plugin, cluster, operation, &desired, &resource, live, state).await
        }
        Err(cause) if preview && cause.is_inconclusive() => {
            Ok(stored(State { live: desired.echo(), ..state }))
        }
        // The old state stays, but marked, so that the next `up` applies even if the program is put back.
        Err(cause) if writer.doubt().is_some() => {
            Err(Error::cannot("confirm the update of", &object, cause).keeping(stored(old)))
        }
        Err(cause) => Err(Error::cannot("update", &object, cause)),
    }
}

/// Whether the state is of a create that got no reply, and that turns out to have made nothing.
async fn was_never_created(
    cluster: &Cluster,
    operation: &Operation,
    desired: &Desired,
    old: &State,
) -> Result<bool, WriteError> {
    let Some(attempt) = &old.unconfirmed else { return Ok(false) };
    let Some(resource) = cluster.resolve(operation, &desired.object.gvk).await? else {
        return Ok(true);
    };
    Ok(!cluster
        .get(operation, &resource, &desired.object)
        .await?
        .is_some_and(|live| was_made_by(&live, attempt)))
}

/// Whether the options differ and nothing else does, so that there is nothing to write.
///
/// If nothing differs at all, the engine is retrying a failed update, which may not have been applied.
fn changes_only_options(desired: &Desired, old: &State, ignored: &[Path]) -> bool {
    let bare = |inputs: &Value| {
        let mut bare = inputs.clone();
        take_off(&mut bare);
        bare
    };
    let options = |inputs: &Value| {
        let mut options = Value::object();
        provider_core::options::put_back(&mut options, inputs);
        options
    };
    if same(&options(&old.inputs), &options(&desired.inputs)) {
        return false;
    }
    let old = State { inputs: bare(&old.inputs), ..old.clone() };
    changes(&desired.object, &old, &old.inputs, &bare(&desired.inputs), ignored).is_empty()
}
