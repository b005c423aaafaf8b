//! Create: writes a new object and waits until it is ready.

use std::panic::AssertUnwindSafe;

use client::ApiResource;
use futures_util::FutureExt;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::options::Options;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::readiness::{is_awaited, is_failed_job};
use provider_core::resource::naming::{could_be_chosen, is_named};
use provider_core::resource::ownership::unfinished_create;
use provider_core::resource::state::State;
use provider_core::rollout::consumer::is_config;
use provider_core::run::{Holding, ResourceIdentity};
use serde_json::json;

use super::write::{self, ObjectWriter};
use super::{Desired, Method, guard, new_data};
use crate::cluster::Context;
use crate::cluster::WriteError;
use crate::cluster::Writer;
use crate::cluster::retry_while_blocked;
use crate::resource::{Error, Stored};

/// Comes before any real create, also that of a hook.
pub async fn check_before_create(context: Context<'_>, desired: &Desired) -> Result<(), Error> {
    guard::check_engines_replacement(context, desired, false, false).await
}

pub async fn create(context: Context<'_>, mut desired: Desired) -> Result<Stored, Error> {
    let orphan = find_orphan(context, &desired).await;
    if let Some(name) = orphan.map_err(|cause| Error::cannot("create", &desired.object, cause))? {
        desired.object.name = name;
    }
    create_named(context, &desired).await
}

/// What a killed run of this resource created, under another name than we have chosen now.
async fn find_orphan(
    context: Context<'_>,
    desired: &Desired,
) -> Result<Option<String>, WriteError> {
    // The killed run may have waited although this one won't.
    let options = Options { skip_await: false, ..desired.options.clone() };
    if is_named(&desired.inputs)
        || !desired.body().is_ok_and(|body| waits(desired, &body, &options))
    {
        return Ok(None);
    }
    let find = |resource: ApiResource| async move {
        let collection =
            resource.collection(Some(desired.object.namespace.as_deref().unwrap_or("default")));
        let (urn, name) = (context.call.urn(), &desired.object.name);
        let is_candidate =
            |other: &str| could_be_chosen(other, name, &desired.inputs, Urn::parse(urn).name);
        let found = context.find_orphan(collection, is_candidate).await?;
        let Some(name) = found else { return Ok(None) };
        // An identity that may not patch leaves the mark on the objects that its state has too.
        let object = ObjectRef { name, ..desired.object.clone() };
        let probed = Writer::new(context, &object, true).probe(&resource, &json!({})).await;
        match probed {
            Err(error) if error.is_refusal(Refusal::is_unauthorized_verb) => Ok(None),
            _ => Ok(Some(object.name)),
        }
    };
    Ok(retry_while_blocked(context, &desired.object, false, find).await?.1)
}

/// Whether a create lasts long enough for a kill to be likely. A CRD is established within milliseconds.
fn waits(desired: &Desired, body: &Json, options: &Options) -> bool {
    let gvk = &desired.object.gvk;
    let restarts = options.restart_consumers && is_config(gvk);
    desired.method != Method::Patch
        && !kinds::is_crd(gvk)
        && (restarts || is_awaited(gvk, body, options))
}

pub(super) async fn create_named(context: Context<'_>, desired: &Desired) -> Result<Stored, Error> {
    let (run, object) = (context.run, &desired.object);
    let body = desired.body().map_err(|cause| Error::cannot("create", object, cause))?;
    let _work = run.begin_write(object);
    let writer = ObjectWriter::new(context, desired, false);
    let writer =
        if waits(desired, &body, &desired.options) { writer.recoverable() } else { writer };
    let written = write(&writer, body).await;
    let mut new_data = new_data::of_create(context, desired);
    match (written, writer.unconfirmed_write()) {
        (Ok((resource, live)), _) => {
            let delivered = new_data::deliver(context, desired, &mut new_data).await;
            let admitted = desired.admitted(&live, &[]);
            let state = State { admitted, new_data, ..desired.state(Value::Null) };
            finish(&writer, desired, &resource, live, state).await?.unless(delivered)
        }
        (Err(cause @ WriteError::Exists(_)), _) | (Err(cause), None) => {
            Err(Error::cannot("create", object, cause))
        }
        (Err(cause), Some(unconfirmed)) => {
            let state = State {
                unconfirmed: Some(unconfirmed.clone()),
                new_data,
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

pub(super) async fn write(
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

/// Waits for an object that has been written. From here on, every outcome carries the object.
pub(super) async fn finish(
    writer: &ObjectWriter<'_>,
    desired: &Desired,
    resource: &ApiResource,
    written: Json,
    state: State,
) -> Result<Stored, Error> {
    let Context { run, cluster, call } = writer.context;
    let object = written.object_ref().unwrap_or_else(|| desired.object.clone());
    let manager = desired.manager.clone();
    let holding = match desired.method {
        Method::Object(_) => {
            let (uid, is_imported) = (written.uid().map(String::from), state.imported.is_some());
            Holding::Object(ResourceIdentity { manager, uid, is_imported })
        }
        Method::Patch => Holding::Fields { manager },
    };
    // The create may have wanted the object under another name or namespace than it has got.
    run.state().forget_holdings(call.urn());
    run.state().note_holder(object.key(), call.urn(), holding);
    if kinds::is_crd(&object.gvk) {
        let group = written["spec"]["group"].as_str().unwrap_or_default();
        cluster.api.forget_schemas(group);
    }
    let stored = |live: Value| {
        let live = run.state().with_secrets(&object, live);
        Stored::new(object.id(), State { live, ..state }.into_outputs())
    };
    let deletion = write::check_not_deleted(writer.context, desired, &written);
    let waiting = async {
        match deletion {
            Ok(()) => cluster
                .waiter
                .until_ready(call, resource, written, &desired.manager, &desired.options)
                .await
                .map_or_else(
                    |unready| {
                        let message = unready.message + advice(desired, &unready.last_seen);
                        (unready.last_seen, Some(Error::Failed(message)))
                    },
                    |live| (live, None),
                ),
            Err(error) => (written, Some(error)),
        }
    };
    let Ok((mut live, failure)) = AssertUnwindSafe(waiting).catch_unwind().await else {
        let error = Error::cannot("wait for", &object, "the provider has a bug");
        return Err(error.keeping(stored(desired.as_object())));
    };
    let creating = unfinished_create(&live).filter(|_| desired.method != Method::Patch);
    if let Some(former) = creating.map(String::from) {
        live = writer.take_own_manager(resource, &former, live).await;
    }
    match failure {
        None => Ok(stored(live.into())),
        Some(error) => Err(error.keeping(stored(live.into()))),
    }
}

/// The way out of a failed wait that the next `up` would only repeat.
fn advice(desired: &Desired, live: &Json) -> &'static str {
    match is_failed_job(live) && !desired.options.replace_unready && desired.method != Method::Patch
    {
        true => {
            "\nA Job that has failed does not run again. To have `pulumi up` replace it, change its pod \
             template, or set the annotation pulumi.com/replaceUnready: \"true\"."
        }
        false => "",
    }
}
