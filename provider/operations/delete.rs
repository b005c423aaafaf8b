//! Delete: removes an object, unless it has become another resource's, and waits until it is gone.

use std::time::Duration;

use futures_util::FutureExt;
use provider_core::object::{Json, Object, ObjectRef, items};
use provider_core::options::{Options, Propagation};
use provider_core::ownership::{self, is_taken_over, was_made_by};
use provider_core::refusal::Refusal;
use provider_core::state::State;
use provider_core::urn::Urn;
use serde_json::json;

use super::blocker::unblocked;
use super::desired::{is_unreachable, open, options_of};
use super::write::WriteError;
use super::{Error, Stored, release, render};
use crate::cluster::{ApiError, ApiResource, Backoff, Cluster, Request};
use crate::ledger::Claim;
use crate::operation::Operation;
use crate::plugin::Plugin;
use crate::wait;

/// How long the garbage collector may take over a foreground delete before we ask whether it can finish.
const COLLECTOR_DELAY: Duration = Duration::from_secs(2);

pub async fn delete(plugin: &Plugin, operation: &Operation, stored: Stored) -> Result<(), Error> {
    if release::is_release(operation) {
        return release::delete(plugin, operation, stored).boxed().await;
    }
    let (object, old) = open(operation, &stored.id, stored.outputs, &stored.inputs)?;
    let options = options_of(plugin, &old.inputs, &object);
    let operation = &operation.or_timeout(options.timeout);
    if let Some(directory) = &plugin.render_directory {
        render::remove(directory, &object);
        return Ok(());
    }
    let cluster = plugin.cluster().map_err(|cause| Error::cannot("delete", &object, cause))?;
    let resource = match cluster.resolve_any_version(operation, &object.gvk).await {
        Ok(Some(resource)) => resource,
        Ok(None) => return Ok(()),
        Err(error) if is_unreachable(cluster, &error) && plugin.config.delete_unreachable => {
            operation.warn(format!(
                "{object} is dropped from the state, because deleteUnreachable is set and {error}"
            ));
            return Ok(());
        }
        Err(error) => return Err(Error::cannot("delete", &object, error)),
    };
    let deletion = Deletion {
        plugin,
        cluster,
        operation,
        resource: &resource,
        object: &object,
        old: &old,
        options: &options,
    };
    if Urn::parse(operation.urn()).is_patch_of(&object.gvk) {
        return deletion
            .release()
            .await
            .map_err(|cause| Error::cannot("take back the patch of", &object, cause));
    }
    deletion.run().await?;
    plugin.replacements.note_deleted(&object, &old.inputs);
    Ok(())
}

struct Deletion<'a> {
    plugin: &'a Plugin,
    cluster: &'a Cluster,
    operation: &'a Operation,
    resource: &'a ApiResource,
    object: &'a ObjectRef,
    old: &'a State,
    options: &'a Options,
}

enum Outcome {
    Accepted(Json),
    /// There is no object, or none that this resource ever had.
    Absent,
    TakenOver,
}

impl Deletion<'_> {
    async fn run(&self) -> Result<(), Error> {
        let outcome = match self.plugin.ledger.claim_on(self.object) {
            Some(Claim::Wants { urn }) if urn != self.operation.urn() => {
                let cause = format!(
                    "the resource {:?} wants the same object. If that is its new name, give it an alias",
                    Urn::parse(&urn).name
                );
                return Err(Error::cannot("delete", self.object, cause));
            }
            Some(claim @ Claim::Holds { .. }) if claim != self.own_claim() => Outcome::TakenOver,
            _ => {
                let request = self.unblocked(|_| self.request());
                request.await.map_err(|cause| Error::cannot("delete", self.object, cause))?
            }
        };
        match outcome {
            Outcome::Absent => {}
            Outcome::TakenOver => {
                self.operation.warn(format!(
                    "{} stays on the cluster: another Pulumi resource has taken it over.",
                    self.object
                ));
                // Otherwise the new owner could neither change nor remove the fields that both have set.
                if let Err(error) = self.hand_over().await {
                    self.operation
                        .warn(format!("This resource's fields stay on {}: {error}", self.object));
                }
            }
            Outcome::Accepted(_) if self.skips_wait() => {}
            Outcome::Accepted(reply) => tokio::select! {
                gone = wait::until_gone(self.cluster, self.operation, self.resource, self.object, reply) => gone.map_err(|stuck| stuck.message)?,
                never = self.unstick() => match never {},
            },
        }
        Ok(())
    }

    async fn unblocked<T, F>(&self, write: impl Fn(ApiResource) -> F) -> Result<T, WriteError>
    where
        F: Future<Output = Result<T, WriteError>>,
    {
        let served = ObjectRef { gvk: self.resource.gvk.clone(), ..self.object.clone() };
        Ok(unblocked(self.plugin, self.cluster, self.operation, &served, false, write).await?.1)
    }

    fn manager(&self) -> &str {
        self.old.field_manager.as_deref().unwrap_or(ownership::MANAGER_PREFIX)
    }

    fn own_claim(&self) -> Claim {
        Claim::Holds {
            urn: self.operation.urn().into(),
            manager: self.manager().into(),
            uid: self.old.uid().map(String::from),
        }
    }

    fn skips_wait(&self) -> bool {
        self.options.skip_await
            && matches!(
                self.object.gvk.group_kind(),
                ("", "Namespace" | "Pod" | "ReplicationController")
                    | ("batch", "Job")
                    | ("apps", "Deployment" | "DaemonSet" | "StatefulSet")
            )
    }

    /// An object that nobody has touched since the state was stored goes in one request. Any other is looked at first.
    async fn request(&self) -> Result<Outcome, WriteError> {
        let mut preconditions = self
            .old
            .live
            .at(&["metadata", "resourceVersion"])
            .text()
            .filter(|_| self.is_surely_ours())
            .map(|version| json!({"uid": self.old.uid(), "resourceVersion": version}));
        loop {
            let known = match preconditions.take() {
                Some(known) => known,
                None => match self.cluster.get(self.operation, self.resource, self.object).await? {
                    None => return Ok(Outcome::Absent),
                    Some(live)
                        if self
                            .old
                            .unconfirmed
                            .as_ref()
                            .is_some_and(|attempt| !was_made_by(&live, attempt)) =>
                    {
                        return Ok(Outcome::Absent);
                    }
                    Some(live) if is_taken_over(&live, self.manager(), self.old.uid()) => {
                        return Ok(Outcome::TakenOver);
                    }
                    Some(live) if live.is_being_deleted() => return Ok(Outcome::Accepted(live)),
                    Some(live) => json!({"uid": live.uid()}),
                },
            };
            let is_guess = known.get("resourceVersion").is_some();
            match self.send(self.options.propagation, known).await {
                Ok(reply) => return Ok(Outcome::Accepted(reply)),
                Err(error)
                    if self.cluster.means_gone(self.operation, self.resource, &error).await? =>
                {
                    return Ok(Outcome::Absent);
                }
                Err(error) if is_guess && error.is_refusal(Refusal::is_conflict) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// A refresh stores the object as it is, even after another resource has taken it over.
    fn is_surely_ours(&self) -> bool {
        let metadata = self.old.live.get("metadata").to_json().unwrap_or_default();
        self.old.unconfirmed.is_none()
            && !is_taken_over(&json!({"metadata": metadata}), self.manager(), None)
    }

    async fn send(&self, propagation: Propagation, preconditions: Json) -> Result<Json, ApiError> {
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": format!("{propagation:?}"), "preconditions": preconditions});
        self.cluster
            .send(
                self.operation,
                &Request::delete(self.resource.object_path(self.object), &options),
            )
            .await?
            .json()
    }

    /// A foreground delete ends with a write by the garbage collector. If a dead webhook refuses
    /// that write, this deletes in the background instead. It runs until it is dropped.
    async fn unstick(&self) -> std::convert::Infallible {
        if self.options.propagation != Propagation::Foreground {
            return std::future::pending().await;
        }
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        loop {
            tokio::time::sleep(COLLECTOR_DELAY + backoff.delay() * 4).await;
            let Ok(Some(live)) = self.cluster.get(self.operation, self.resource, self.object).await
            else {
                continue;
            };
            let (own, others): (Vec<_>, Vec<_>) = items(&live["metadata"]["finalizers"])
                .iter()
                .partition(|name| *name == "foregroundDeletion");
            if own.is_empty() {
                break;
            }
            let probe = Request::merge_patch(
                self.resource.object_path(self.object),
                &json!({"metadata": {"finalizers": others}}),
            );
            let refused = self.cluster.attempt(&probe.dry_run(true)).await.err();
            if let Some((webhook, _)) =
                refused.as_ref().and_then(ApiError::refusal).and_then(Refusal::dead_webhook)
            {
                self.operation.warn(format!(
                    "The webhook {webhook} does not answer, which stops a foreground delete. {} is deleted in the background instead.",
                    self.object
                ));
                let _ = self.send(Propagation::Background, json!({"uid": live.uid()})).await;
            }
        }
        std::future::pending().await
    }

    /// Gives up this resource's fields, unless the new owner goes by the same manager.
    async fn hand_over(&self) -> Result<(), WriteError> {
        match self.plugin.ledger.claim_on(self.object) {
            Some(Claim::Holds { manager, .. }) if manager == self.manager() => Ok(()),
            _ => self.release().await,
        }
    }

    /// Applies nothing under the resource's manager, which removes the fields that it alone owns.
    async fn release(&self) -> Result<(), WriteError> {
        let release = |resource: ApiResource| async move {
            let Some(live) = self.cluster.get(self.operation, &resource, self.object).await? else {
                return Ok(());
            };
            if !ownership::writers(&live).contains(&self.manager()) {
                return Ok(());
            }
            // With the UID, an object that was deleted a moment ago is not created again.
            let metadata = json!({"name": live.name(), "uid": live.uid()});
            let nothing = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata});
            self.cluster
                .send(
                    self.operation,
                    &Request::apply(resource.object_path(self.object), &nothing, self.manager()),
                )
                .await?;
            Ok(())
        };
        self.unblocked(release).await
    }
}
