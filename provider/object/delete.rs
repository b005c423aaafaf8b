//! Delete: removes an object, unless it has become somebody else's, and waits until it is gone.

use std::convert::Infallible;
use std::time::Duration;

use client::{Backoff, Retries};
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use k8s::views::Metadata;
use provider_core::component::known_json;
use provider_core::options::{Options, Propagation};
use provider_core::rollout::consumer::is_config;
use provider_core::run::Replacement;
use provider_core::safety::{Cause, Guard, can_hold_data};
use serde_json::json;

use crate::cluster::{
    Context, Deleted, Deletion, Owner, Seen, Spared, WriteError, Writer, hand_over,
    retry_while_blocked,
};
use crate::features::volume_growth;
use crate::model::{Error, Existing};

/// How long the garbage collector may take over a foreground delete before we ask whether it can finish.
const COLLECTOR_DELAY: Duration = Duration::from_secs(2);

/// The garbage collector removes this finalizer to end a foreground delete.
const FOREGROUND_FINALIZER: &str = "foregroundDeletion";

/// Deletes the object and waits until it is gone. `options` are those of the stored inputs.
pub async fn delete(context: Context<'_>, old: &Existing, options: &Options) -> Result<(), Error> {
    let Context { run, cluster, call } = context;
    let Some(object) = &served(context, old).await? else { return Ok(()) };
    volume_growth::finish_for_resource(context, old).await?;
    volume_growth::replacement::note_delete(context, old);
    let guard = run.state().present_guard(call.urn(), object).unwrap_or(options.guard_data);
    // If this delete is refused, the object's Namespace must not take it along.
    run.state().note_guard(object.key(), guard);
    let request = |resource| async move {
        let deletion = Deletion { guard, ..Deletion::new(context, &resource, object) };
        send(deletion, old, options).await
    };
    let sent = retry_while_blocked(context, object, false, request).await;
    let (resource, deleted) = sent.map_err(|cause| Error::cannot("delete", object, cause))?;
    match deleted {
        Deleted::Absent => {}
        // The create of this resource got no reply, and has turned out to have made nothing.
        Deleted::Spared(Spared::Foreign) => return Ok(()),
        Deleted::Spared(spared) => return leave(context, old, object, &spared).await,
        Deleted::Accepted(_) if skips_wait(object, options) => {}
        Deleted::Accepted(reply) => {
            // The data has been judged, and goes whatever becomes of the first request.
            let background =
                Deletion { guard: Guard::Off, ..Deletion::new(context, &resource, object) };
            tokio::select! {
                gone = cluster.waiter.until_gone(call, &resource, object, reply) => {
                    gone.map_err(|unready| Error::Failed(unready.message))?
                }
                never = bypass_dead_webhook(background, options.propagation) => match never {},
            }
        }
    }
    run.state().note_deleted(object, &old.state.inputs);
    Ok(())
}

/// An object that is to be deleted, under a version that is served. `None` if there is nothing to do.
pub(super) async fn served(
    context: Context<'_>,
    old: &Existing,
) -> Result<Option<ObjectRef>, Error> {
    let Context { run, cluster, call } = context;
    match context.api().resolve_any_version(context.budget(), &old.object.gvk).await {
        Ok(resource) => {
            Ok(resource.map(|resource| ObjectRef { gvk: resource.gvk, ..old.object.clone() }))
        }
        Err(error) if cluster.drop_if_unreachable(&run.config, call, &old.object, &error) => {
            Ok(None)
        }
        Err(error) => Err(Error::cannot("delete", &old.object, error)),
    }
}

/// Completes the deletion with what the state knows of the object's owner and its data, and runs it.
async fn send(
    deletion: Deletion<'_>,
    old: &Existing,
    options: &Options,
) -> Result<Deleted, WriteError> {
    let Deletion { context, resource, object, .. } = deletion;
    let replacement = context.run.state().replacement(context.call.urn());
    if replacement == Some(Replacement::ObjectIsGone) {
        return check_is_gone(context, deletion).await;
    }
    // For a kind that can hold no data, the deletion needs only the object's identity and its owners.
    let can_hold_data = can_hold_data(&object.gvk);
    let stored = if can_hold_data {
        known_json(&old.state.live)
    } else {
        let mut identity = old.state.metadata();
        identity["apiVersion"] = resource.gvk.api_version().into();
        identity["kind"] = resource.gvk.kind.as_str().into();
        identity
    };
    let successor = context.run.state().successor(object).unwrap_or_default();
    let has_new_name = context.run.state().is_replaced_under_new_name(context.call.urn());
    // After an import, `ignoreChanges` keeps in the inputs the keys that the program never had, and a Delete
    // is not told of it. So the guard counts each key that kubectl has written, unless a new object follows.
    let counts_all_keys = deletion.guard == Guard::On
        && is_config(&object.gvk)
        && successor.is_null()
        && !has_new_name;
    let declared =
        if can_hold_data && !counts_all_keys { known_json(&old.state.inputs) } else { Json::Null };
    let deletion = Deletion {
        owner: Owner::Resource {
            identity: &old.identity(),
            stored: &stored,
            unconfirmed: old.state.unconfirmed.as_ref(),
        },
        propagation: options.propagation,
        // Our Diff has found nothing to lose, but somebody may have added something since.
        cause: if replacement == Some(Replacement::Planned) {
            Cause::Replacement
        } else {
            Cause::Requested
        },
        declared: &[&declared, &successor],
        is_replacement: has_new_name,
        ..deletion
    };
    deletion.run(Seen::InState(&stored)).await
}

/// Takes the place of the delete in a replacement whose only reason is that the object had gone. If
/// the object exists after all, this fails and deletes nothing.
async fn check_is_gone(
    context: Context<'_>,
    deletion: Deletion<'_>,
) -> Result<Deleted, WriteError> {
    match context.api().get(context.budget(), deletion.resource.at(deletion.object)).await? {
        None => Ok(Deleted::Absent),
        Some(live) if live.is_being_deleted() => Ok(Deleted::Accepted(live)),
        Some(_) => Err(WriteError::WouldLose(
            "the update planned to create it again because it seemed to have been deleted, but it still \
             exists. Run `pulumi up` again"
                .into(),
        )),
    }
}

/// Lets the resource leave the state although its object stays, and says why. Its fields go to the
/// resource that has taken the object over. A replacement fails if the object holds data that stays, or
/// if its create has adopted this very object.
async fn leave(
    context: Context<'_>,
    old: &Existing,
    object: &ObjectRef,
    spared: &Spared,
) -> Result<(), Error> {
    let Context { run, call, .. } = context;
    let is_being_replaced = run.state().is_being_replaced(call.urn());
    if is_being_replaced && let Spared::HoldsStaying(staying) = spared {
        let cause = format!(
            "that would also delete the {} {}, which is being kept. To go ahead and lose its data, set \
             the option `guardData: false` on this resource",
            staying.kind.kind, staying.name
        );
        return Err(Error::cannot("replace", object, cause));
    }
    if is_being_replaced && run.state().has_adopted_as_orphan(object, &old.state.metadata()) {
        let cause = format!(
            "an interrupted update had created it, so this update has adopted it, and has made no new \
             object.\nTo replace it, run `pulumi up --replace '{}'`.",
            call.urn()
        );
        return Err(Error::cannot("replace", object, cause));
    }
    call.warn(spared.warning(object));
    if let Spared::TakenOver { manager: Some(successor) } = spared
        && successor != old.manager()
        && let Err(error) = hand_over(context, object, old.manager(), successor).await
    {
        call.warn(format!(
            "The fields that this resource set on {object} could not be handed to its new \
            owner, whose updates may conflict with them: {error}"
        ));
    }
    Ok(())
}

/// Whether `skipAwait` also skips the wait for the delete, which it does only for some kinds.
fn skips_wait(object: &ObjectRef, options: &Options) -> bool {
    options.skip_await
        && matches!(
            object.gvk.group_kind(),
            ("", "Namespace" | "Pod" | "ReplicationController")
                | ("batch", "Job")
                | ("apps", "Deployment" | "DaemonSet" | "StatefulSet")
        )
}

/// A foreground delete ends with a write by the garbage collector. If a dead webhook refuses
/// that write, this deletes in the `background` instead. It runs until it is dropped, and
/// whatever fails is tried again in the next round.
async fn bypass_dead_webhook(background: Deletion<'_>, propagation: Propagation) -> Infallible {
    if propagation != Propagation::Foreground {
        return std::future::pending().await;
    }
    let Deletion { context, resource, object, .. } = background;
    let without_retries = &context.call.with_budget(context.budget().with_retries(Retries::None));
    let probe = Writer::new(Context { call: without_retries, ..context }, object, true);
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    loop {
        tokio::time::sleep(COLLECTOR_DELAY + backoff.delay() * 4).await;
        let Ok(Some(live)) = context.api().get(context.budget(), resource.at(object)).await else {
            continue;
        };
        let finalizers = Metadata(&live).finalizers();
        if !finalizers.contains(&FOREGROUND_FINALIZER) {
            break;
        }
        // This is a dry run of the garbage collector's write.
        let others: Vec<_> =
            finalizers.into_iter().filter(|name| *name != FOREGROUND_FINALIZER).collect();
        let body = &json!({"metadata": {"finalizers": others}});
        let Err(refused) = probe.probe(resource, body).await else { continue };
        let Some((webhook, _)) = refused.refusal().and_then(Refusal::dead_webhook) else {
            continue;
        };
        context.call.warn(format!(
            "The webhook {webhook} does not answer, which stops a foreground delete. {object} is deleted \
             in the background instead."
        ));
        if let Err(error) = background.run(Seen::JustNow(&live)).await {
            context.call.warn(format!("The background delete of {object} failed: {error}"));
        }
    }
    std::future::pending().await
}
