//! The objects that a release has before an operation.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::try_join_all;
use k8s::object::Json;
use provider_core::helm::record::{Record, Status};
use provider_core::rollout::job::has_time_to_live;

use crate::helm::release::render::{ReleaseObject, Role};
use crate::helm::release::{Failure, Release};

/// The objects of the revisions that an operation follows. For a first install there are none.
#[derive(Default)]
pub struct PreviousObjects {
    /// The objects of the revision that the operation starts from.
    pub base: Vec<ReleaseObject>,
    /// The objects of the revisions that have failed since. Any of them may have been written.
    pub failed: Vec<ReleaseObject>,
    /// The Jobs with a time to live in the revision that is deployed.
    pub deployed_jobs: Vec<ReleaseObject>,
    /// The [`started_jobs`](provider_core::helm::history::Entry::started_jobs) of the latest revision.
    pub started_jobs: BTreeMap<String, String>,
    pub last_outcome: LastOutcome,
}

/// How the last operation on the release has ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LastOutcome {
    /// Its revision is deployed, or there was no operation.
    #[default]
    Deployed,
    /// Its revision has not come up, so the cluster may differ from [`PreviousObjects::base`].
    Failed,
    /// As `Failed`, and the run was killed or cancelled, so it may have left a hook's object behind.
    Interrupted,
}

impl PreviousObjects {
    /// Reads the manifests of `records`, which are the base revision and those after it.
    pub async fn of(release: &Release<'_>, records: &[Record]) -> Result<Self, Failure> {
        let Some(latest) = records.last() else { return Ok(Self::default()) };
        let option_stubs = &release.extras.options;
        let reads: Vec<_> = records
            .iter()
            .map(|record| release.objects_in(record.manifest(), option_stubs, Role::Object))
            .collect();
        let mut revisions = try_join_all(reads).await?;
        // Helm 4 records an object that has a `generateName` without its name, so nobody can find it again.
        for objects in &mut revisions {
            objects.retain(|object| !object.reference.name.is_empty());
        }
        let mut revisions = revisions.into_iter();
        let last_outcome = if latest.was_interrupted() || latest.status().is_unfinished() {
            LastOutcome::Interrupted
        } else if latest.status() == Status::Deployed {
            LastOutcome::Deployed
        } else {
            LastOutcome::Failed
        };
        let base = revisions.next().unwrap_or_default();
        let is_base_deployed = records[0].status() == Status::Deployed;
        let jobs = base.iter().filter(|old| is_base_deployed && has_time_to_live(&old.manifest));
        Ok(Self {
            deployed_jobs: jobs.cloned().collect(),
            started_jobs: BTreeMap::new(),
            base,
            failed: revisions.flatten().collect(),
            last_outcome,
        })
    }

    /// What a rollback starts from, after an operation has failed to get from these objects to the
    /// `attempted` ones.
    pub fn after_failed_attempt(&self, attempted: &[ReleaseObject]) -> Self {
        Self {
            base: attempted.to_vec(),
            deployed_jobs: self.deployed_jobs.clone(),
            started_jobs: self.started_jobs.clone(),
            failed: self.failed.iter().chain(&self.base).cloned().collect(),
            last_outcome: match self.last_outcome {
                LastOutcome::Interrupted => LastOutcome::Interrupted,
                LastOutcome::Deployed | LastOutcome::Failed => LastOutcome::Failed,
            },
        }
    }

    /// For each of the `new` objects, its manifests in the base revision and then in the failed ones.
    pub fn manifests_of_each(&self, new: &[ReleaseObject]) -> Vec<Vec<&Json>> {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for old in self.base.iter().chain(&self.failed) {
            by_key.entry(old.reference.key()).or_default().push(&old.manifest);
        }
        new.iter()
            .map(|new| by_key.get(&new.reference.key()).cloned().unwrap_or_default())
            .collect()
    }

    /// The objects that a plan's groups of indexes into `base` stand for.
    pub fn in_groups(&self, groups: &[Vec<usize>]) -> Vec<Vec<&ReleaseObject>> {
        groups.iter().map(|group| group.iter().map(|&index| &self.base[index]).collect()).collect()
    }
}
