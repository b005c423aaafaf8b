//! Create: writes a new object and waits until it is ready.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use provider_core::config::ApplyMode;
use provider_core::naming::{GENERATE_NAME, NAME, is_named};
use provider_core::object::{Json, Object};
use provider_core::state::State;
use provider_core::value::Value;

use super::blocker::unblocked;
use super::desired::Desired;
use super::read::find;
use super::write::{WriteError, Writer};
use super::{Error, Stored, release, render};
use crate::cluster::{ApiResource, Cluster};
use crate::ledger::Claim;
use crate::operation::Operation;
use crate::plugin::Plugin;
use crate::wait;

pub async fn create(
    plugin: &Plugin,
    operation: &Operation,
    inputs: Value,
    preview: bool,
) -> Result<Stored, Error> {
    plugin.ledger.note_preview(preview);
    if release::is_release(operation) {
        return release::create(plugin, operation, &inputs, preview).boxed().await;
    }
    let desired = Desired::new(plugin, operation, inputs)?;
    let operation = &operation.or_timeout(desired.options.timeout);
    let manager = desired.manager(plugin, None);
    if preview {
        let live = rehearse(plugin, operation, &desired, &manager).await?;
        return Ok(Stored {
            outputs: State::new(live, desired.inputs, manager).into_outputs(),
            ..Stored::default()
        });
    }
    if let Some(directory) = &plugin.render_directory {
        render::write(operation, directory, &desired)?;
        let outputs = State::new(desired.echo(), desired.inputs, manager).into_outputs();
        return Ok(Stored { id: desired.object.id(), outputs, ..Stored::default() });
    }
    create_on_cluster(plugin, operation, desired, manager).await
}

pub(super) async fn create_on_cluster(
    plugin: &Plugin,
    operation: &Operation,
    desired: Desired,
    manager: String,
) -> Result<Stored, Error> {
    let object = &desired.object;
    let cluster = plugin.cluster().map_err(|cause| Error::cannot("create", object, cause))?;
    let body = desired.body().map_err(|cause| Error::cannot("create", object, cause))?;
    let _work = plugin.ledger.begin(object);
    let writer = Writer::new(plugin, cluster, operation, &desired, &manager, false);
    let write = |resource| {
        let (writer, body) = (&writer, body.clone());
        async move { writer.create(&resource, body).await }
    };
    match unblocked(plugin, cluster, operation, object, false, write).await {
        Ok((resource, live)) => {
            drop(body);
            let state = State::new(Value::Null, desired.inputs.clone(), manager);
            finish(plugin, cluster, operation, &desired, &resource, live, state).await
        }
        Err(cause @ WriteError::Exists(_)) => {
            plugin.ledger.claim(object, Claim::Wants { urn: operation.urn().into() });
            Err(Error::cannot("create", object, cause))
        }
        Err(cause) => {
            let Some(attempt) = writer.doubt().cloned() else {
                return Err(Error::cannot("create", object, cause));
            };
            let state = State {
                unconfirmed: Some(attempt),
                ..State::new(desired.echo(), desired.inputs.clone(), manager)
            };
            let stored = Stored {
                id: id_of(cluster, &desired),
                outputs: state.into_outputs(),
                ..Stored::default()
            };
            let cause = format!(
                "{cause}\nThe server may have created it, so it is in the state. The next `pulumi up` finds out."
            );
            Err(Error::cannot("confirm the creation of", object, cause).keeping(stored))
        }
    }
}

/// The ID of an object that the server has not returned.
fn id_of(cluster: &Cluster, desired: &Desired) -> String {
    let is_namespaced =
        cluster.known(&desired.object.gvk).is_none_or(|resource| resource.namespaced);
    if is_namespaced { desired.object.id() } else { desired.object.name.clone() }
}

/// Waits for an object that has been written. From here on, every outcome carries the object.
pub(super) async fn finish(
    plugin: &Plugin,
    cluster: &Cluster,
    operation: &Operation,
    desired: &Desired,
    resource: &ApiResource,
    written: Json,
    state: State,
) -> Result<Stored, Error> {
    let object = written.object_ref().unwrap_or_else(|| desired.object.clone());
    if !desired.is_patch {
        let (manager, uid) =
            (state.field_manager.clone().unwrap_or_default(), written.uid().map(String::from));
        plugin.ledger.claim(&object, Claim::Holds { urn: operation.urn().into(), manager, uid });
    }
    let stored = |live: Value| Stored {
        id: object.id(),
        outputs: State { live: plugin.ledger.with_secrets(&object, live), ..state }.into_outputs(),
        ..Stored::default()
    };
    let waiting = wait::until_ready(cluster, operation, resource, written, &desired.options);
    match AssertUnwindSafe(waiting).catch_unwind().await {
        Ok(Ok(live)) => Ok(stored(live.into())),
        Ok(Err(unready)) => {
            Err(Error::Failed(unready.message).keeping(stored(unready.last_seen.into())))
        }
        Err(_) => Err(Error::cannot("wait for", &object, "the provider has a bug")
            .keeping(stored(desired.echo()))),
    }
}

/// The object as a preview shows it: from a dry run if one is possible, and else the inputs.
async fn rehearse(
    plugin: &Plugin,
    operation: &Operation,
    desired: &Desired,
    manager: &str,
) -> Result<Value, Error> {
    let (Ok(cluster), Ok(body)) = (plugin.cluster(), desired.body()) else {
        return Ok(desired.echo());
    };
    let note_existing = || plugin.replacements.note_created_again(&desired.object, &desired.inputs);
    // In these modes no refusal shows that the object exists, and only a replacement makes it matter.
    if plugin.config.apply_mode != ApplyMode::ServerSide
        && !desired.is_patch
        && plugin.replacements.has_dependents()
    {
        match find(cluster, operation, &desired.object).await.map_err(WriteError::from) {
            Ok(found) => found.into_iter().for_each(|_| note_existing()),
            Err(cause) if cause.is_inconclusive() => {}
            Err(cause) => return Err(Error::cannot("create", &desired.object, cause)),
        }
    }
    if desired.is_patch || plugin.config.apply_mode == ApplyMode::ClientSide {
        let mut echo = desired.echo();
        // A name from `generateName` will be another one next time.
        if desired.inputs.at(&GENERATE_NAME).text().is_some() && !is_named(&desired.inputs) {
            echo.set(&NAME, Value::Unknown);
        }
        return Ok(echo);
    }
    let writer = Writer::new(plugin, cluster, operation, desired, manager, true);
    let write = |resource| {
        let (writer, body) = (&writer, body.clone());
        async move { writer.create(&resource, body).await }
    };
    match unblocked(plugin, cluster, operation, &desired.object, true, write).await {
        Ok((_, live)) => {
            let mut live = Value::from(live);
            live.remove(&["status"]);
            Ok(live)
        }
        Err(WriteError::Exists(_)) if plugin.config.apply_mode == ApplyMode::ServerSide => {
            note_existing();
            Ok(desired.echo())
        }
        Err(cause) if cause.is_inconclusive() => Ok(desired.echo()),
        Err(cause) => Err(Error::cannot("create", &desired.object, cause)),
    }
}
