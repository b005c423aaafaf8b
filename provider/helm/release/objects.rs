//! What we do to a release's objects ourselves: wait for them, and say why they are not ready.

use std::convert::Infallible;
use std::time::Duration;

use client::{ApiResource, Collection, DeleteOptions, ListOptions, Preconditions};
use futures_util::future::{join_all, try_join_all};
use k8s::object::{Json, Object, ObjectRef, text};
use k8s::refusal::Refusal;
use provider_core::helm::annotations::runs_on;
use provider_core::helm::{Revision, objects};
use provider_core::options::{self, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::readiness::is_awaited;
use serde_json::json;
use tokio::time::Instant;

use super::{CLEANUP_LIMIT, Release};
use crate::call::Call;

/// How often objects are looked for while Helm is at work.
const NARRATION_INTERVAL: Duration = Duration::from_secs(2);
/// How long an error waits for its explanation.
const EXPLANATION_LIMIT: Duration = Duration::from_secs(5);

type Awaited = (ApiResource, Json, Options);

impl Release<'_> {
    /// `stubs` have the options that were taken off the manifest.
    pub(super) async fn until_ready(&self, manifest: &str, stubs: &[Json]) -> Result<(), String> {
        let call = &self.for_one_step();
        let (awaited, missing) = self.awaited(call, manifest, stubs).await?;
        // A Job may be removed as soon as it has ended.
        if let Some(object) = missing.iter().find(|object| object.gvk.kind != "Job") {
            return Err(format!("{object} was deleted after Helm had applied it"));
        }
        let result = self.cluster.waiter.until_all_ready(call, awaited).await;
        let is_capped =
            !self.call.budget.has_own_timeout() && call.budget.deadline() <= Instant::now();
        let advice =
            if is_capped { "\nA Release waits no longer than its input `timeout`." } else { "" };
        result.map_err(|unready| unready.message + advice)
    }

    /// Shows what Helm's own wait is waiting for. It decides nothing, since the objects may not be applied yet.
    pub(super) async fn narrate(&self, manifest: Option<&str>, stubs: Vec<Json>) -> Infallible {
        let Some(manifest) = manifest else { return std::future::pending().await };
        let mut manifest = manifest.to_owned();
        loop {
            tokio::time::sleep(NARRATION_INTERVAL).await;
            if manifest.is_empty() {
                manifest = self
                    .helm
                    .latest()
                    .await
                    .ok()
                    .flatten()
                    .map(|it| it.manifest)
                    .unwrap_or_default();
            }
            let call = &self.with_new_timeout(self.timeout());
            let Ok((mut awaited, missing)) = self.awaited(call, &manifest, &stubs).await else {
                continue;
            };
            if missing.is_empty() {
                awaited.iter_mut().for_each(|(_, _, options)| options.fail_fast = false);
                let _ = self.cluster.waiter.until_all_ready(call, awaited).await;
            }
            self.call.status("Helm is running the chart's hooks");
        }
    }

    /// Adds to Helm's complaint what is wrong with the hooks and, if it waited for them, with the objects.
    pub(super) async fn explain(
        &self,
        complaint: String,
        manifest: Option<&str>,
        stubs: &[Json],
    ) -> String {
        let call = &self.with_new_timeout(EXPLANATION_LIMIT);
        let explanations = async {
            let hooks = objects::read(&self.helm.hooks().await.ok()?).into_iter();
            let hooks = hooks.filter(|(object, hook)| {
                matches!(object.gvk.kind.as_str(), "Job" | "Pod") && !runs_on(hook, "test")
            });
            let hooks = self.fetch(call, hooks.map(|(object, _)| object)).await.ok()?;
            let mut suspects: Vec<_> = hooks
                .into_iter()
                .flatten()
                .map(|(resource, live)| (resource, live, Options::default()))
                .collect();
            if manifest.is_some() {
                let manifest = self.helm.latest().await.ok()??.manifest;
                suspects.extend(self.awaited(call, &manifest, stubs).await.ok()?.0);
            }
            let look = async |(resource, live, options): &Awaited| {
                self.cluster
                    .waiter
                    .check_once(call, resource, live, options)
                    .await
                    .err()
                    .map(|it| it.message)
            };
            Some(join_all(suspects.iter().map(look).collect::<Vec<_>>()).await)
        };
        let explanations =
            call.budget.within(explanations).await.ok().flatten().unwrap_or_default();
        [complaint]
            .into_iter()
            .chain(explanations.into_iter().flatten().take(3))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Waits for the objects that are on their way out.
    pub(super) async fn until_gone(&self, manifest: &str) -> Result<(), String> {
        let call = &self.for_one_step();
        let left = self.fetch(call, objects::read(manifest).into_keys()).await?;
        for (resource, live) in
            left.into_iter().flatten().filter(|(_, live)| live.is_being_deleted())
        {
            let Some(object) = live.object_ref() else { continue };
            self.cluster
                .waiter
                .until_gone(call, &resource, &object, live)
                .await
                .map_err(|it| it.message)?;
        }
        Ok(())
    }

    /// `recreatePods`, which Helm 4 no longer has.
    pub(super) async fn recreate_pods(&self, manifest: &str) -> Result<(), String> {
        let call = &self.for_one_step();
        let failed = |error: client::Error| format!("cannot recreate the pods: {error}");
        let pods = ApiResource::built_in("v1", "Pod", "pods");
        let mut deleted = Vec::new();
        for (object, workload) in objects::read(manifest) {
            let Some(selector) = objects::pod_selector(&workload) else { continue };
            let namespace = object.namespace.unwrap_or_else(|| self.helm.namespace.clone());
            let collection =
                Collection { label_selector: Some(selector), ..pods.collection(Some(&namespace)) };
            let options = ListOptions { metadata_only: true, ..ListOptions::default() };
            let list =
                self.cluster.api.list(&call.budget, &collection, options).await.map_err(failed)?;
            for pod in &list.items {
                let name = pod.name().unwrap_or_default().into();
                let object =
                    ObjectRef { gvk: pods.gvk.clone(), namespace: Some(namespace.clone()), name };
                deleted.extend(
                    self.delete(call, &pods, &object, pod)
                        .await
                        .map_err(failed)?
                        .map(|reply| (object, reply)),
                );
            }
        }
        // Until then, a workload's status may still count them as ready.
        for (object, reply) in deleted {
            self.cluster
                .waiter
                .until_gone(call, &pods, &object, reply)
                .await
                .map_err(|it| it.message)?;
        }
        Ok(())
    }

    /// `cleanupOnFail`. An object that is older than the revision was adopted by it, and stays.
    pub(super) async fn delete_added(
        &self,
        revision: &Revision,
        old_manifest: &str,
    ) -> Result<(), String> {
        let call = &self.with_new_timeout(CLEANUP_LIMIT);
        let record = self.record(call, revision.number).await?;
        let old = objects::read(old_manifest);
        let added = objects::read(&revision.manifest)
            .into_keys()
            .filter(|object| !old.contains_key(object));
        for (resource, live) in self.fetch(call, added).await?.into_iter().flatten() {
            let is_new = text(&live["metadata"]["creationTimestamp"]) >= record.created();
            if let Some(object) = live.object_ref().filter(|_| is_new) {
                self.delete(call, &resource, &object, &live)
                    .await
                    .map_err(|error| format!("{object}: {error}"))?;
            }
        }
        Ok(())
    }

    /// The server's reply, unless the object has gone already.
    async fn delete(
        &self,
        call: &Call,
        resource: &ApiResource,
        object: &ObjectRef,
        live: &Json,
    ) -> Result<Option<Json>, client::Error> {
        let options = DeleteOptions {
            propagation_policy: Some("Background".into()),
            preconditions: Some(Preconditions {
                uid: live.uid().map(Into::into),
                resource_version: None,
            }),
            ..DeleteOptions::default()
        };
        match self.cluster.api.delete(&call.budget, resource.at(object), &options).await {
            Err(error) if error.is_refusal(Refusal::is_conflict) => Ok(None),
            reply => reply,
        }
    }

    /// The objects of a manifest that can hold a wait, as they are now, and those of them that don't exist.
    async fn awaited(
        &self,
        call: &Call,
        manifest: &str,
        stubs: &[Json],
    ) -> Result<(Vec<Awaited>, Vec<ObjectRef>), String> {
        let mut wanted = Vec::new();
        for (object, written) in objects::read(manifest) {
            let stub = stubs.iter().find(|stub| stub.object_ref().as_ref() == Some(&object));
            let options = self.options_of(&object, &written, stub);
            if objects::may_be_awaited(&object.gvk, &options, self.is_on("waitForJobs"))
                && is_awaited(&object.gvk, &written, &options)
            {
                wanted.push((object, options));
            }
        }
        let found = self
            .fetch(call, wanted.iter().map(|(object, _)| object.clone()).collect::<Vec<_>>())
            .await?;
        let (mut awaited, mut missing) = (Vec::new(), Vec::new());
        for ((object, options), found) in wanted.into_iter().zip(found) {
            match found {
                Some((resource, live)) => awaited.push((resource, live, options)),
                None => missing.push(object),
            }
        }
        Ok((awaited, missing))
    }

    fn options_of(&self, object: &ObjectRef, written: &Json, stub: Option<&Json>) -> Options {
        let namespace = object.namespace.as_deref().unwrap_or(&self.helm.namespace);
        let metadata = json!({"name": object.name, "namespace": namespace, "labels": written["metadata"]["labels"]});
        let mut subject = Value::from(
            json!({"apiVersion": written["apiVersion"], "kind": written["kind"], "metadata": metadata}),
        );
        options::put_back(&mut subject, &stub.cloned().unwrap_or_default().into());
        self.context.run.config.options_within(&self.options, &subject, &mut Findings::default())
    }

    async fn fetch(
        &self,
        call: &Call,
        objects: impl IntoIterator<Item = ObjectRef>,
    ) -> Result<Vec<Option<(ApiResource, Json)>>, String> {
        let fetch = async |mut object: ObjectRef| {
            object.namespace.get_or_insert_with(|| self.helm.namespace.clone());
            self.cluster
                .api
                .find(&call.budget, &object)
                .await
                .map_err(|error| format!("cannot read {object}: {error}"))
        };
        try_join_all(objects.into_iter().map(fetch).collect::<Vec<_>>()).await
    }
}
