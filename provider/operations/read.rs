//! Read: refresh, import and `.get`.

use futures_util::FutureExt;
use provider_core::config::ApplyMode;
use provider_core::naming::{NAME, NAMESPACE};
use provider_core::object::{Json, ObjectRef};
use provider_core::ownership::{MANAGER_PREFIX, was_made_by};
use provider_core::state::{State, copy_secrets, imported_inputs, refreshed_inputs};
use provider_core::value::Value;
use provider_core::{kinds, naming};

use super::desired::{is_unreachable, open, options_of, unique_manager};
use super::{Error, Stored, release};
use crate::cluster::{ApiError, ApiResource, Backoff, Cluster};
use crate::operation::Operation;
use crate::plugin::Plugin;
use crate::wait;

/// `None` means that the object does not exist, and drops a refreshed resource from the state.
pub async fn read(
    plugin: &Plugin,
    operation: &Operation,
    stored: Stored,
) -> Result<Option<Stored>, Error> {
    if release::is_release(operation) {
        return release::read(plugin, operation, stored).boxed().await;
    }
    if stored.outputs.is_empty() {
        let (object, _) = open(operation, &stored.id, Value::Null, &Value::Null)?;
        // `.get` sends its empty arguments, and an import nothing at all.
        let live = fetch(plugin, operation, object.clone(), !stored.outputs.is_null()).await?;
        return Ok(live.map(|live| adopt(plugin, stored.id, &object, live)));
    }
    if plugin.render_directory.is_some() {
        return Ok(Some(stored));
    }
    refresh(plugin, operation, stored).await
}

async fn refresh(
    plugin: &Plugin,
    operation: &Operation,
    stored: Stored,
) -> Result<Option<Stored>, Error> {
    let (object, old) = open(operation, &stored.id, stored.outputs, &stored.inputs)?;
    let cluster = plugin.cluster().map_err(|cause| Error::cannot("read", &object, cause))?;
    let unchanged = |old: State| Stored {
        id: stored.id.clone(),
        outputs: old.into_outputs(),
        inputs: Value::Null,
    };
    let (resource, live) = match find(cluster, operation, &object).await {
        Ok(Some(found))
            if old.unconfirmed.as_ref().is_none_or(|attempt| was_made_by(&found.1, attempt)) =>
        {
            found
        }
        Ok(_) => return Ok(None),
        Err(error) if is_unreachable(cluster, &error) && plugin.config.delete_unreachable => {
            operation.warn(format!(
                "{object} is dropped from the state, because deleteUnreachable is set and {error}"
            ));
            return Ok(None);
        }
        Err(error) if is_unreachable(cluster, &error) && plugin.config.skip_update_unreachable => {
            operation.warn(format!("{object} is not refreshed, because {error}"));
            return Ok(Some(unchanged(old)));
        }
        Err(error) => return Err(Error::cannot("read", &object, error)),
    };
    if resource.gvk != object.gvk {
        operation.warn(format!(
            "{object} exists, but is not refreshed: the cluster no longer serves {}. Change the program to {}.",
            object.gvk.api_version(),
            resource.gvk.api_version()
        ));
        return Ok(Some(unchanged(old)));
    }
    // Only a managed resource has inputs. One that the program merely reads need not be ready.
    let is_managed = !stored.inputs.is_empty();
    let options = options_of(plugin, &old.inputs, &object);
    let readiness = if is_managed {
        wait::check_once(cluster, operation, &resource, &live, &options).await
    } else {
        Ok(())
    };

    let mut live = Value::from(live);
    let mut inputs = refreshed_inputs(
        &object.gvk,
        if is_managed { &stored.inputs } else { &old.inputs },
        &old.live,
        &live,
    );
    if !stored.inputs.get(naming::AUTO_NAME).is_null() {
        inputs.set(&[naming::AUTO_NAME], stored.inputs.get(naming::AUTO_NAME).clone());
    }
    copy_secrets(&mut live, &old.live);
    let live = plugin.ledger.with_secrets(&object, live);
    let outputs = State { live, inputs: inputs.clone(), unconfirmed: None, ..old }.into_outputs();
    let refreshed = Stored { id: stored.id, outputs, inputs };
    match readiness {
        Ok(()) => Ok(Some(refreshed)),
        Err(reason) => Err(Error::Failed(reason).keeping(refreshed)),
    }
}

/// Reads an object under whichever version its kind is served.
pub(super) async fn find(
    cluster: &Cluster,
    operation: &Operation,
    object: &ObjectRef,
) -> Result<Option<(ApiResource, Json)>, ApiError> {
    let Some(resource) = cluster.resolve_any_version(operation, &object.gvk).await? else {
        return Ok(None);
    };
    Ok(cluster.get(operation, &resource, object).await?.map(|live| (resource, live)))
}

/// Reads an object for an import or, if `may_wait`, for a `.get`, which waits if a rule gives it a `waitFor`.
async fn fetch(
    plugin: &Plugin,
    operation: &Operation,
    mut object: ObjectRef,
    may_wait: bool,
) -> Result<Option<Value>, Error> {
    let cluster = plugin.cluster().map_err(|cause| Error::cannot("read", &object, cause))?;
    let mut resource = cluster
        .resolve(operation, &object.gvk)
        .await
        .map_err(|cause| Error::cannot("read", &object, cause))?;
    let is_namespaced = resource
        .as_ref()
        .map_or(kinds::scope(&object.gvk) == Some(kinds::Scope::Namespaced), |resource| {
            resource.namespaced
        });
    if is_namespaced {
        object.namespace.get_or_insert_with(|| "default".into());
    }
    let fail = |cause: ApiError| Error::cannot("read", &object, cause);
    let live = match &resource {
        Some(resource) => cluster.get(operation, resource, &object).await.map_err(fail)?,
        None => None,
    };
    let live = live.map(Value::from);
    let by_rule = options_of(plugin, &rule_subject(live.as_ref()), &object);
    if !may_wait || by_rule.wait_for.is_empty() || by_rule.skip_await {
        return Ok(live);
    }
    if plugin.ledger.is_previewing() {
        // What will make the object has not run, so all but its name is unknown.
        return Ok(Some(live.unwrap_or_else(|| identity(&object))));
    }
    let operation = &operation.or_timeout(by_rule.timeout);
    let mut backoff = Backoff::up_to(std::time::Duration::from_secs(1));
    let resource = loop {
        if let Some(resource) = resource {
            break resource;
        }
        operation.status(format!("Waiting: the cluster does not serve the kind {}", object.gvk));
        operation.within(tokio::time::sleep(backoff.delay())).await.map_err(|stop| {
            Error::cannot("read", &object, format!("{stop} before its kind was served"))
        })?;
        resource = cluster.resolve(operation, &object.gvk).await.map_err(fail)?;
    };
    let live = wait::until_exists(cluster, operation, &resource, &object, &by_rule).await;
    Ok(Some(live.map_err(|unready| unready.message)?.into()))
}

/// What a rule may match on. Option annotations on somebody else's object are not for us.
fn rule_subject(live: Option<&Value>) -> Value {
    let mut subject = Value::object();
    subject.set(
        &["metadata", "labels"],
        live.map(|live| live.at(&["metadata", "labels"]).clone()).unwrap_or_default(),
    );
    subject
}

fn identity(object: &ObjectRef) -> Value {
    let mut identity = Value::object();
    identity.set(&["apiVersion"], object.gvk.api_version().into());
    identity.set(&["kind"], object.gvk.kind.as_str().into());
    identity.set(&NAME, object.name.as_str().into());
    object
        .namespace
        .iter()
        .for_each(|namespace| identity.set(&NAMESPACE, namespace.as_str().into()));
    identity
}

/// The state of an object that the stack has not had before.
fn adopt(plugin: &Plugin, id: String, object: &ObjectRef, live: Value) -> Stored {
    let live = plugin.ledger.with_secrets(object, live);
    let inputs = imported_inputs(&live, &object.gvk);
    let manager = if plugin.config.apply_mode == ApplyMode::ClientSide {
        MANAGER_PREFIX.into()
    } else {
        unique_manager()
    };
    Stored { id, outputs: State::new(live, inputs.clone(), manager).into_outputs(), inputs }
}
