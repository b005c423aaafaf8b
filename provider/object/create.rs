//! Create: writes a new object and waits until it is ready.

use std::panic::AssertUnwindSafe;

use client::ApiResource;
use futures_util::FutureExt;
use k8s::object::{Json, Object};
use provider_core::config::ApplyMode;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::{GENERATE_NAME, NAME, is_named};
use provider_core::resource::state::State;

use super::blocker::retry_while_blocked;
use super::write::{WriteError, Writer};
use super::{Context, Desired, Method};
use crate::resource::{Error, Stored};
use crate::run::Owner;

pub async fn create(context: Context<'_>, desired: &Desired) -> Result<Stored, Error> {
    let (Context { run, call, .. }, object) = (context, &desired.object);
    let body = desired.body().map_err(|cause| Error::cannot("create", object, cause))?;
    let _work = run.ledger.begin(object);
    let writer = Writer::new(context, desired, false);
    let written = write(&writer, body).await;
    match (written, writer.doubt()) {
        (Ok((resource, live)), _) => {
            finish(context, desired, &resource, live, desired.state(Value::Null)).await
        }
        (Err(cause @ WriteError::Exists(_)), _) => {
            run.ledger.note_owner(object, Owner::Wants { urn: call.urn().into() });
            Err(Error::cannot("create", object, cause))
        }
        (Err(cause), None) => Err(Error::cannot("create", object, cause)),
        (Err(cause), Some(unconfirmed)) => {
            let state = State {
                unconfirmed: Some(unconfirmed.clone()),
                ..desired.state(desired.as_object())
            };
            let is_namespaced = context.api().cached(&object.gvk).is_none_or(|it| it.namespaced);
            let id = if is_namespaced { object.id() } else { object.name.clone() };
            let cause = format!(
                "{cause}\nThe server may have created it, so it is in the state. The next `pulumi up` finds out."
            );
            Err(Error::cannot("confirm the creation of", object, cause)
                .keeping(Stored::new(id, state.into_outputs())))
        }
    }
}

/// The outputs come from a dry run if one is possible, and else from the inputs.
pub async fn preview_create(context: Context<'_>, desired: &Desired) -> Result<Stored, Error> {
    let live = dry_run(context, desired).await.or_else(|cause| match cause.is_inconclusive() {
        true => Ok(desired.as_object()),
        false => Err(Error::cannot("create", &desired.object, cause)),
    });
    Ok(desired.previewed(live?))
}

async fn dry_run(context: Context<'_>, desired: &Desired) -> Result<Value, WriteError> {
    let (Ok(body), Method::Object(mode)) = (desired.body(), desired.method) else {
        return Ok(desired.as_object());
    };
    let replacements = &context.run.replacements;
    let note_existing = || replacements.note_created_again(&desired.object, &desired.inputs);
    // In the other modes no refusal shows that the object exists, and only a replacement makes it matter.
    if mode != ApplyMode::ServerSide
        && replacements.has_dependents(context.call.urn())
        && context.api().find(context.budget(), &desired.object).await?.is_some()
    {
        note_existing();
    }
    if mode == ApplyMode::ClientSide {
        let mut object = desired.as_object();
        // A name from `generateName` will be another one next time.
        if desired.inputs.at(&GENERATE_NAME).text().is_some() && !is_named(&desired.inputs) {
            object.set(&NAME, Value::Unknown);
        }
        return Ok(object);
    }
    let written = write(&Writer::new(context, desired, true), body).await;
    if mode == ApplyMode::ServerSide && matches!(written, Err(WriteError::Exists(_))) {
        note_existing();
    }
    let mut live = Value::from(written?.1);
    live.remove(&["status"]);
    Ok(live)
}

async fn write(writer: &Writer<'_>, body: Json) -> Result<(ApiResource, Json), WriteError> {
    let create = |resource| {
        let body = body.clone();
        async move { writer.create(&resource, body).await }
    };
    retry_while_blocked(writer.context, writer.object(), writer.dry_run, create).await
}

/// Waits for an object that has been written. From here on, every outcome carries the object.
pub(super) async fn finish(
    Context { run, cluster, call }: Context<'_>,
    desired: &Desired,
    resource: &ApiResource,
    written: Json,
    state: State,
) -> Result<Stored, Error> {
    let object = written.object_ref().unwrap_or_else(|| desired.object.clone());
    if let Method::Object(_) = desired.method {
        let (manager, uid) = (desired.manager.clone(), written.uid().map(String::from));
        run.ledger.note_owner(&object, Owner::Holds { urn: call.urn().into(), manager, uid });
    }
    let stored = |live: Value| {
        let live = run.ledger.with_secrets(&object, live);
        Stored::new(object.id(), State { live, ..state }.into_outputs())
    };
    let waiting = cluster.waiter.until_ready(call, resource, written, &desired.options);
    match AssertUnwindSafe(waiting).catch_unwind().await {
        Ok(Ok(live)) => Ok(stored(live.into())),
        Ok(Err(unready)) => {
            Err(Error::Failed(unready.message).keeping(stored(unready.last_seen.into())))
        }
        Err(_) => Err(Error::cannot("wait for", &object, "the provider has a bug")
            .keeping(stored(desired.as_object()))),
    }
}
