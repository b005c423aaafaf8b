//! A release's Jobs run once. Helm itself would create a Job again that has gone for its time to live.

use k8s::object::{Json, Object};
use provider_core::helm::history::job_label;
use provider_core::helm::objects::have_same_pod_template;
use provider_core::helm::plan::{Operation, Step};
use provider_core::readiness::is_failed_job;
use provider_core::rollout::job::has_time_to_live;

use super::Execution;
use crate::cluster::LiveObject;
use crate::features::jobs::{cause_of_failure, has_completion_event, is_job};
use crate::helm::release::Failure;
use crate::helm::release::storage::CurrentRevision;

impl Execution<'_> {
    /// Whether the rendered object with this index is a Job that an earlier revision has run with the
    /// same pod template, and that has gone for its time to live. Such a Job is not written.
    ///
    /// If that revision has failed or was killed, the Job may have failed too, so an event must show that it
    /// has completed. If `atomic` has undone the revision, the Job runs again, because the rollback or its
    /// hooks may have undone the Job's work too.
    pub async fn is_finished_job(&self, index: usize) -> Result<bool, Failure> {
        let release = self.release;
        let object = &self.rendering.objects[index];
        if !is_job(&object.reference) {
            return Ok(false);
        }
        let is_deployed = self.operation != Operation::Install
            && self.previous.deployed_jobs.iter().any(|deployed| {
                deployed.reference.key() == object.reference.key()
                    && have_same_pod_template(&deployed.manifest, &object.manifest)
            });
        let label = job_label(&object.reference, &object.manifest);
        let started_uid = self.previous.started_jobs.get(&label).map(String::as_str);
        if !is_deployed && started_uid.is_none() {
            return Ok(false);
        }
        // What was read before the first step may have gone since.
        if release.find_all(&[object]).await?.iter().any(Option::is_some) {
            return Ok(false);
        }
        let call = &release.call_for_step();
        let context = release.cluster_context(call);
        Ok(is_deployed || has_completion_event(context, &object.reference, started_uid).await?)
    }

    /// Labels the pending record with the UID of each Job with a time to live among the rendered objects
    /// with these indexes. If this run fails or is killed, the next one finds the Job's events by that UID.
    pub(super) async fn record_started_jobs(
        &self,
        indexes: &[usize],
        revision: &CurrentRevision<'_>,
    ) -> Result<(), Failure> {
        let mut labels = serde_json::Map::new();
        for (index, written) in &self.written {
            let job = &self.rendering.objects[*index];
            if indexes.contains(index) && has_time_to_live(&job.manifest) {
                labels.insert(job_label(&job.reference, &job.manifest), written.after.uid().into());
            }
        }
        if labels.is_empty() || self.is_repair() {
            return Ok(());
        }
        revision.save_with_labels(&self.record, &Json::Object(labels)).await
    }

    /// Those of these rendered objects that are no [finished Job](Self::is_finished_job).
    pub(super) async fn without_finished_jobs(
        &self,
        indexes: &[usize],
    ) -> Result<Vec<usize>, Failure> {
        let mut others = Vec::new();
        for &index in indexes {
            if !self.is_finished_job(index).await? {
                others.push(index);
            }
        }
        Ok(others)
    }

    /// For a preview: the failure of the upgrade's wait, if that includes a Job that has failed for
    /// good. It only warns if a hook comes first, since that may delete the Job.
    pub async fn failure_of_job(&self) -> Option<Failure> {
        let release = self.release;
        if release.is_create() {
            return None;
        }
        for (index, object) in self.rendering.objects.iter().enumerate() {
            let LiveObject::Exists(live) = self.live_object(index) else { continue };
            if !is_failed_job(live) {
                continue;
            }
            let call = &release.call_for_step();
            let context = release.cluster_context(call);
            let Ok(resource) = context.resolve(&object.reference.gvk).await else { continue };
            let Some(cause) = cause_of_failure(context, &resource, live, &object.options).await
            else {
                continue;
            };
            let message = format!(
                "{cause}\nA Job that has failed does not run again. Delete it, or give it another name in the chart."
            );
            if matches!(self.steps.first(), Some(Step::RunHooks { .. })) {
                release.call.warn(format!(
                    "{message} The upgrade will fail unless one of its hooks deletes the Job."
                ));
            } else {
                return Some(Failure::Unready(message));
            }
        }
        None
    }
}
