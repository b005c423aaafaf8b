//! The steps of an operation on a release. The provider carries them out in exactly this order.

use std::collections::HashSet;

use k8s::kinds;
use k8s::object::ObjectRef;

use super::history::History;
use super::hooks::{HookEvent, HookMode, hooks_to_run};
use super::record::{Record, Status};

/// One of Helm's four operations on a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Install,
    Upgrade,
    Rollback,
    Uninstall,
}

/// One step of a plan. A step that fails ends the operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Runs hooks one after the other. The numbers are indexes into the record's hooks.
    RunHooks { event: HookEvent, hooks: Vec<usize> },
    /// Stores the record, so that an uninstall that is resumed knows which hooks have succeeded.
    SaveRecord,
    /// Writes objects concurrently. The numbers are indexes into the rendered objects. As in Helm, an
    /// update that the server refuses does not keep the next objects from being written.
    Write(Vec<usize>),
    /// Fails if the server has refused an object in any of the `Write` steps before this one.
    FailOnRefusedUpdate,
    /// Deletes one group of objects after the other. The numbers are indexes into the old objects.
    Delete(Vec<Vec<usize>>),
    /// Deletes the pods of the workloads that were updated, for the input `recreatePods`.
    RecreatePods,
    /// Restarts, or warns about, the workloads that use a ConfigMap or a Secret whose data has changed.
    RestartConsumers,
    /// Waits until the objects that were written, and the workloads that were restarted, are ready.
    Wait,
    /// Waits like `Wait`, and then for these rendered objects too, which no step has written.
    WaitIncluding(Vec<usize>),
}

/// When an operation deletes the objects that the chart no longer has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pruning {
    /// Right after the writes, as Helm does.
    BeforeWait,
    /// For `rollbackOnFailure`. A workload that is rolled back needs what the chart has dropped,
    /// such as its old ConfigMap.
    AfterWait,
}

/// What a plan is made from.
pub struct Request<'a> {
    pub operation: Operation,
    /// The revision to deploy, or to uninstall.
    pub record: &'a Record,
    /// The objects of the release before the operation, in the order of their manifest.
    pub old: &'a [ObjectRef],
    /// The objects of the release after the operation, in the order of their manifest.
    pub new: &'a [ObjectRef],
    pub hooks: HookMode,
    pub pruning: Pruning,
    /// The input `recreatePods`.
    pub recreates_pods: bool,
}

/// The steps of an install, an upgrade, a rollback or an uninstall.
pub fn plan(request: &Request) -> Vec<Step> {
    match request.operation {
        Operation::Uninstall => plan_uninstall(request),
        Operation::Install | Operation::Upgrade | Operation::Rollback => plan_revision(request),
    }
}

/// The steps that deploy a new revision.
fn plan_revision(request: &Request) -> Vec<Step> {
    let operation = request.operation;
    let mut steps = Vec::new();
    steps.extend(hook_step(request, operation.event_before()));
    steps.extend(write_steps(request));
    if request.pruning == Pruning::BeforeWait {
        steps.extend(delete_step(request));
    }
    if request.recreates_pods && operation != Operation::Install {
        steps.push(Step::RecreatePods);
    }
    steps.push(Step::RestartConsumers);
    steps.push(Step::Wait);
    if request.pruning == Pruning::AfterWait {
        steps.extend(delete_step(request));
    }
    steps.extend(hook_step(request, operation.event_after()));
    steps
}

fn plan_uninstall(request: &Request) -> Vec<Step> {
    let mut steps = Vec::new();
    if let Some(hooks) = hook_step(request, HookEvent::PreDelete) {
        steps.push(hooks);
        steps.push(Step::SaveRecord);
    }
    steps.extend(delete_step(request));
    steps.extend(hook_step(request, HookEvent::PostDelete));
    steps
}

/// The steps of an update that makes no revision: it writes the `drifted` objects again, one at a
/// time, and waits for those and for the `others`.
pub fn plan_repair(drifted: &[usize], others: Vec<usize>) -> Vec<Step> {
    let mut steps = Vec::new();
    for &index in drifted {
        steps.push(Step::Write(vec![index]));
        steps.push(Step::FailOnRefusedUpdate);
    }
    steps.push(Step::WaitIncluding(others));
    steps
}

/// The steps of `rollbackOnFailure`, which gives `count` workloads their old manifests back.
pub fn plan_workload_rollback(count: usize) -> Vec<Step> {
    vec![Step::Write((0..count).collect()), Step::FailOnRefusedUpdate, Step::Wait]
}

/// The step that `runHelmTests` adds to the end of a plan, unless the chart has no tests.
pub fn test_step(record: &Record) -> Option<Step> {
    let hooks = hooks_to_run(record, HookEvent::Test);
    (!hooks.is_empty()).then_some(Step::RunHooks { event: HookEvent::Test, hooks })
}

/// The step that runs the hooks of `event`, unless there are none to run.
fn hook_step(request: &Request, event: HookEvent) -> Option<Step> {
    let hooks = hooks_to_run(request.record, event);
    if request.hooks == HookMode::Skip || hooks.is_empty() {
        return None;
    }
    Some(Step::RunHooks { event, hooks })
}

/// The steps that write the rendered objects, one kind at a time. Helm has sorted the manifest by kind, so
/// that each object follows those that it may need.
fn write_steps(request: &Request) -> Vec<Step> {
    let objects = request.new;
    let mut steps = Vec::new();
    for group in group_by_kind(objects, (0..objects.len()).collect()) {
        // If a manifest has one object twice, the later one must win.
        let keys: HashSet<_> = group.iter().map(|&index| objects[index].key()).collect();
        let has_duplicates = keys.len() < group.len();
        // One Service may take a port that another gives up.
        let may_swap_ports =
            request.operation != Operation::Install && objects[group[0]].gvk.kind == "Service";
        if has_duplicates || may_swap_ports {
            steps.extend(group.into_iter().map(|index| Step::Write(vec![index])));
        } else {
            steps.push(Step::Write(group));
        }
    }
    if !steps.is_empty() {
        steps.push(Step::FailOnRefusedUpdate);
    }
    steps
}

/// The step that deletes the old objects that are not among the new ones, unless there are none.
fn delete_step(request: &Request) -> Option<Step> {
    let groups = deletion_order(request.old, request.new);
    (!groups.is_empty()).then_some(Step::Delete(groups))
}

/// The indexes of the `old` objects that are not among the `new` ones, in the groups in which they
/// are deleted. That is the reverse of the manifest's order, except that custom resources go first,
/// while their operator still runs. An object that is in two old revisions is deleted once.
pub fn deletion_order(old: &[ObjectRef], new: &[ObjectRef]) -> Vec<Vec<usize>> {
    let mut seen: HashSet<_> = new.iter().map(ObjectRef::key).collect();
    let mut dropped: Vec<_> =
        (0..old.len()).rev().filter(|&index| seen.insert(old[index].key())).collect();
    dropped.sort_by_key(|&index| kinds::is_built_in(&old[index].gvk));
    group_by_kind(old, dropped)
}

/// Splits indexes into `objects` wherever the kind changes.
fn group_by_kind(objects: &[ObjectRef], indexes: Vec<usize>) -> Vec<Vec<usize>> {
    indexes.chunk_by(|&a, &b| objects[a].gvk.kind == objects[b].gvk.kind).map(Vec::from).collect()
}

impl Operation {
    /// Whether Pulumi's update installs or upgrades a release with this `latest` record. After an
    /// install that was interrupted it installs again, so that the install's hooks run.
    pub fn of_update(history: &History, latest: Option<&Record>) -> Self {
        let Some(latest) = latest else { return Self::Install };
        let installs = match latest.status() {
            Status::Uninstalled | Status::PendingInstall => true,
            // Until its hooks are done, an uninstall has deleted nothing.
            Status::Uninstalling => hooks_to_run(latest, HookEvent::PreDelete).is_empty(),
            _ => latest.was_interrupted() && !history.may_have_come_up(),
        };
        if installs { Self::Install } else { Self::Upgrade }
    }

    /// The event of the hooks that run before this operation.
    fn event_before(self) -> HookEvent {
        match self {
            Self::Install => HookEvent::PreInstall,
            Self::Upgrade => HookEvent::PreUpgrade,
            Self::Rollback => HookEvent::PreRollback,
            Self::Uninstall => HookEvent::PreDelete,
        }
    }

    /// The event of the hooks that run after this operation.
    fn event_after(self) -> HookEvent {
        match self {
            Self::Install => HookEvent::PostInstall,
            Self::Upgrade => HookEvent::PostUpgrade,
            Self::Rollback => HookEvent::PostRollback,
            Self::Uninstall => HookEvent::PostDelete,
        }
    }

    /// The operation as it follows "cannot" in a message.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "roll back",
            Self::Uninstall => "uninstall",
        }
    }
}
