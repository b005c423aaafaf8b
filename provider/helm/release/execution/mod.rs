//! Carries out a plan from [`provider_core::helm::plan`]. [`Execution::run`] is the only interpreter
//! of its steps, for an install, an upgrade, a rollback, a repair and an uninstall.

mod chart_tests;
mod consumers;
mod crd_upgrade;
mod crds;
mod drift;
mod hooks;
mod jobs;
pub mod left;
mod preflight;
mod previous;
mod removal;
mod volumes;
mod wait;
mod write;
mod write_step;

use std::collections::HashSet;

use client::ApiResource;
use k8s::object::{Json, Object, ObjectRef};
use provider_core::helm::hooks::HookMode;
use provider_core::helm::plan::{self, Operation, Pruning, Request, Step};
use provider_core::helm::record::Record;
use tokio::time::Instant;

pub use self::previous::PreviousObjects;
pub use self::removal::Reason;
use self::removal::Removal;
use self::write::HelmWritten;
pub use self::write::IfExists;
use self::write_step::WriteOutcome;
use super::render::{ReleaseObject, Rendering};
use super::storage::CurrentRevision;
use super::{Failure, Release};
use crate::cluster::LiveObject;

/// One plan, and what its steps have done so far.
pub struct Execution<'a> {
    pub release: &'a Release<'a>,
    pub operation: Operation,
    /// The revision to deploy, with the rendered objects. For an uninstall it has no objects.
    pub rendering: &'a Rendering,
    /// The old objects.
    pub previous: &'a PreviousObjects,
    /// The record to store. It starts as that of `rendering`, and gets the last run of each hook.
    pub record: Record,
    steps: Vec<Step>,
    mode: Mode<'a>,
    /// For each rendered object, its manifests in the previous revisions.
    previous_manifests: Vec<Vec<&'a Json>>,
    /// For each rendered object, whether the revision that the operation starts from has it.
    is_in_base: Vec<bool>,
    live_objects: LiveObjects,
    /// The indexes of the rendered objects that exist, and that the release takes from somebody else.
    taken_over: HashSet<usize>,
    /// Whether this is an install none of whose objects exists yet.
    only_creates: bool,
    /// When the last step that has written CRDs has ended.
    crds_written_at: Option<Instant>,
    /// The results of the writes so far, each with the index of its rendered object.
    written: Vec<(usize, HelmWritten)>,
}

/// How the steps write and delete.
enum Mode<'a> {
    /// The writes are those that Helm would make, and the deletes are not awaited.
    Deploy,
    /// The writes put back each value that somebody has changed, and do nothing else.
    Repair,
    /// The deletes are awaited.
    Uninstall(Uninstall<'a>),
}

/// What only an uninstall needs.
struct Uninstall<'a> {
    reason: Reason,
    /// The deletions as they were planned before the first step, until a hook may have changed the objects.
    planned_removal: Option<Box<Removal<'a>>>,
    has_begun_deleting: bool,
}

/// What is known of the rendered objects on the cluster, before they are written.
enum LiveObjects {
    /// They have not been read, or what was read can't be relied on. So each write reads for itself.
    Unknown,
    /// Each rendered object as it was read, or `None` if it does not exist.
    Read(Vec<Option<Json>>),
}

impl LiveObjects {
    /// Takes the result of [`Release::find_all`] for the rendered objects.
    fn from_reads(found: Vec<Option<(ApiResource, Json)>>) -> Self {
        Self::Read(found.into_iter().map(|found| found.map(|(_, live)| live)).collect())
    }
}

impl<'a> Execution<'a> {
    /// The install, upgrade or rollback that deploys `rendering` as a new revision.
    pub fn for_revision(
        release: &'a Release<'a>,
        operation: Operation,
        rendering: &'a Rendering,
        previous: &'a PreviousObjects,
    ) -> Self {
        let may_roll_back = rendering.objects.iter().any(|new| new.options.rollback_on_failure);
        let steps = plan::plan(&Request {
            operation,
            record: &rendering.record,
            old: &references(&previous.base),
            new: &references(&rendering.objects),
            hooks: release.inputs.hook_mode(operation),
            pruning: if may_roll_back { Pruning::AfterWait } else { Pruning::BeforeWait },
            recreates_pods: release.inputs.recreate_pods,
        });
        Self::new(release, operation, rendering, previous, steps, Mode::Deploy).with_tests()
    }

    /// The update that keeps the deployed revision `rendering`. It writes the objects that are
    /// due for a repair, and waits for all objects.
    pub fn for_repair(
        release: &'a Release<'a>,
        rendering: &'a Rendering,
        previous: &'a PreviousObjects,
    ) -> Self {
        let (drifted, others): (Vec<_>, Vec<_>) = (0..rendering.objects.len())
            .partition(|&index| release.wants_repair(&rendering.objects[index]));
        let steps = plan::plan_repair(&drifted, others);
        Self::new(release, Operation::Upgrade, rendering, previous, steps, Mode::Repair)
            .with_tests()
    }

    /// The rollback of `rollbackOnFailure`, which writes the workloads in `rendering` and waits for them.
    pub fn for_workload_rollback(
        release: &'a Release<'a>,
        rendering: &'a Rendering,
        previous: &'a PreviousObjects,
    ) -> Self {
        let steps = plan::plan_workload_rollback(rendering.objects.len());
        Self::new(release, Operation::Rollback, rendering, previous, steps, Mode::Deploy)
    }

    /// The uninstall of the `previous` objects. It reads them at once, and fails if deleting any of
    /// them is refused. So that happens before a record is written or a hook has run.
    pub async fn for_uninstall(
        release: &'a Release<'a>,
        rendering: &'a Rendering,
        previous: &'a PreviousObjects,
        reason: Reason,
        hooks: HookMode,
    ) -> Result<Self, Failure> {
        let old = references(&previous.base);
        let groups = previous.in_groups(&plan::deletion_order(&old, &[]));
        let removal = release.plan_deletions(&groups, &HashSet::new(), reason).await?;
        let steps = plan::plan(&Request {
            operation: Operation::Uninstall,
            record: &rendering.record,
            old: &old,
            new: &[],
            hooks: release.delete_hook_mode(hooks, &rendering.record, &removal),
            pruning: Pruning::BeforeWait,
            recreates_pods: false,
        });
        let uninstall = Uninstall {
            reason,
            planned_removal: Some(Box::new(removal)),
            has_begun_deleting: false,
        };
        let mode = Mode::Uninstall(uninstall);
        Ok(Self::new(release, Operation::Uninstall, rendering, previous, steps, mode))
    }

    fn new(
        release: &'a Release<'a>,
        operation: Operation,
        rendering: &'a Rendering,
        previous: &'a PreviousObjects,
        steps: Vec<Step>,
        mode: Mode<'a>,
    ) -> Self {
        rendering.note_custom_resources(release);
        let base: HashSet<_> = previous.base.iter().map(|old| old.reference.key()).collect();
        let is_in_base = rendering.objects.iter().map(|new| base.contains(&new.reference.key()));
        Self {
            release,
            operation,
            rendering,
            previous,
            record: rendering.record.clone(),
            steps,
            mode,
            previous_manifests: previous.manifests_of_each(&rendering.objects),
            is_in_base: is_in_base.collect(),
            live_objects: LiveObjects::Unknown,
            taken_over: HashSet::new(),
            only_creates: false,
            crds_written_at: None,
            written: Vec::new(),
        }
    }

    /// Carries out the steps in their order. It stops at the first that fails, and as soon as
    /// somebody else has acted on the release since this `revision`.
    pub async fn run(&mut self, revision: &CurrentRevision<'_>) -> Result<(), Failure> {
        let result = revision.unless_overtaken(self.run_steps(revision)).await;
        if result.as_ref().is_err_and(|cause| !matches!(cause, Failure::Overtaken(_)))
            && let Err(overtaken @ Failure::Overtaken(_)) = revision.check_is_latest_once().await
        {
            // What somebody else has done may well be why the step has failed.
            return Err(overtaken);
        }
        result
    }

    async fn run_steps(&mut self, revision: &CurrentRevision<'_>) -> Result<(), Failure> {
        let mut first_refusal = None;
        let mut restarted = Vec::new();
        for step in self.steps.clone() {
            let may_take_long =
                matches!(step, Step::RunHooks { .. } | Step::Wait | Step::WaitIncluding(_));
            match step {
                Step::RunHooks { event, hooks } => {
                    self.forget_reads();
                    let result = self.run_hooks(event, &hooks).await;
                    result.map_err(|cause| Failure::Hook { event, cause: Box::new(cause) })?;
                }
                Step::SaveRecord => revision.save(&self.record).await?,
                Step::Write(indexes) => {
                    let indexes = self.without_finished_jobs(&indexes).await?;
                    let outcome = self.write_objects(&indexes).await;
                    // Some Jobs may have started although the write of another has failed.
                    let recorded = self.record_started_jobs(&indexes, revision).await;
                    if let WriteOutcome::Refused(refusal) = outcome? {
                        first_refusal.get_or_insert(refusal);
                    }
                    recorded?;
                }
                Step::FailOnRefusedUpdate => {
                    if let Some(refusal) = first_refusal.take() {
                        return Err(refusal);
                    }
                }
                Step::Delete(groups) => self.delete_objects(&groups).await?,
                Step::RecreatePods => self.recreate_pods().await?,
                Step::RestartConsumers => restarted = self.restart_consumers().await?,
                Step::Wait => self.wait(std::mem::take(&mut restarted)).await?,
                Step::WaitIncluding(indexes) => self.wait_including(&indexes).await?,
            }
            if may_take_long {
                revision.check_is_latest().await?;
            }
        }
        Ok(())
    }

    /// Discards what was read of the cluster before the first step, because a hook may change it.
    fn forget_reads(&mut self) {
        self.live_objects = LiveObjects::Unknown;
        if let Mode::Uninstall(uninstall) = &mut self.mode {
            uninstall.planned_removal = None;
        }
    }

    /// Deletes these groups of old objects, except for those that must stay.
    async fn delete_objects(&mut self, groups: &[Vec<usize>]) -> Result<(), Failure> {
        let release = self.release;
        let groups = self.previous.in_groups(groups);
        if let Mode::Uninstall(uninstall) = &mut self.mode {
            uninstall.has_begun_deleting = true;
            let removal = match uninstall.planned_removal.take() {
                Some(removal) => *removal,
                None => release.plan_deletions(&groups, &HashSet::new(), uninstall.reason).await?,
            };
            return removal.uninstall().await;
        }
        // An old object may be one that was just written: it may be served under two groups, or be
        // named with a namespace that its kind does not have.
        let written_uids: HashSet<_> =
            self.written.iter().filter_map(|(_, written)| written.after.uid()).collect();
        release.plan_deletions(&groups, &written_uids, Reason::Dropped).await?.prune().await
    }

    /// Deletes the pods of the workloads that existed before they were written.
    async fn recreate_pods(&self) -> Result<(), Failure> {
        let updated: Vec<_> = self
            .written()
            .filter(|(_, written)| written.before.is_some())
            .map(|(_, written)| &written.after)
            .collect();
        self.release.recreate_pods(&updated).await
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The old objects that the plan deletes.
    pub fn dropped_objects(&self) -> Vec<&'a ReleaseObject> {
        let mut dropped = Vec::new();
        for step in &self.steps {
            if let Step::Delete(groups) = step {
                dropped.extend(self.previous.in_groups(groups).concat());
            }
        }
        dropped
    }

    /// Whether this is an uninstall that has come to the step that deletes its objects.
    pub fn has_begun_deleting(&self) -> bool {
        matches!(&self.mode, Mode::Uninstall(uninstall) if uninstall.has_begun_deleting)
    }

    /// What is known of the rendered object with this index, as it was before any write.
    pub fn live_object(&self, index: usize) -> LiveObject<'_> {
        match &self.live_objects {
            LiveObjects::Unknown => LiveObject::Unknown,
            LiveObjects::Read(objects) => match &objects[index] {
                Some(live) => LiveObject::Exists(live),
                None => LiveObject::Absent,
            },
        }
    }

    /// Each rendered object that has been written, with the result.
    pub fn written(&self) -> impl Iterator<Item = (&ReleaseObject, &HelmWritten)> {
        self.written.iter().map(|(index, written)| (&self.rendering.objects[*index], written))
    }

    /// The objects that the writes have created, newest first.
    pub fn created_objects(&self) -> Vec<&'a ReleaseObject> {
        let created = self.written.iter().rev().filter(|(_, written)| written.before.is_none());
        created.map(|(index, _)| &self.rendering.objects[*index]).collect()
    }

    /// The rendered objects as the manifest names them, for the output `resourceNames`.
    pub fn declared_names(&self) -> Vec<ObjectRef> {
        self.rendering.objects.iter().map(|object| object.as_declared.clone()).collect()
    }
}

fn references(objects: &[ReleaseObject]) -> Vec<ObjectRef> {
    objects.iter().map(|object| object.reference.clone()).collect()
}
