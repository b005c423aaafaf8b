//! A release's Jobs run once. Helm itself would create a Job again that has gone for its time to live.

use std::collections::BTreeMap;

use k8s::object::Object;
use provider_core::helm::objects::have_same_pod_template;
use provider_core::helm::plan::{Operation, Step};
use provider_core::helm::record::Status;
use provider_core::helm::state::job_digest;
use provider_core::readiness::is_failed_job;
use provider_core::rollout::job::has_time_to_live;

use super::Execution;
use crate::cluster::LiveObject;
use crate::features::jobs::{cause_of_failure, has_completion_event, is_job};
use crate::helm::release::Failure;

impl Execution<'_> {
    /// Whether the rendered object with this index is a Job that an earlier revision has run with the
    /// same pod template, and that has gone for its time to live. Such a Job is not written.
    ///
    /// If that revision has failed, the Job may have failed too, so an event must show that it has completed.
    pub async fn is_finished_job(&self, index: usize) -> Result<bool, Failure> {
        let release = self.release;
        let object = &self.rendering.objects[index];
        if !is_job(&object.reference) || self.operation == Operation::Install {
            return Ok(false);
        }
        let is_deployed = self.previous.deployed_jobs.iter().any(|deployed| {
            deployed.reference.key() == object.reference.key()
                && have_same_pod_template(&deployed.manifest, &object.manifest)
        });
        let digest = job_digest(&object.reference, &object.manifest);
        let started_uid = release.extras.started_jobs.get(&digest).map(String::as_str);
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

    /// For the state of a revision that has failed: the UIDs of its Jobs that will go by themselves. It
    /// or an earlier failed revision has written them.
    pub fn started_jobs(&self) -> BTreeMap<String, String> {
        let mut uids = BTreeMap::new();
        if self.record.status() == Status::Deployed {
            return uids;
        }
        for job in self.rendering.objects.iter().filter(|job| has_time_to_live(&job.manifest)) {
            let digest = job_digest(&job.reference, &job.manifest);
            let written = self.written().find(|(other, _)| other.reference == job.reference);
            let uid = match written {
                Some((_, written)) => written.after.uid().map(String::from),
                None => self.release.extras.started_jobs.get(&digest).cloned(),
            };
            uids.extend(uid.map(|uid| (digest, uid)));
        }
        uids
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
                release.call.warn(format!("{message} Unless a hook does that, the upgrade fails."));
            } else {
                return Some(Failure::Unready(message));
            }
        }
        None
    }
}
