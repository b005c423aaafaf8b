//! The steps of an operation on a release, in their order.

use std::collections::HashSet;

use k8s::kinds;
use k8s::object::ObjectRef;

use super::history::History;
use super::record::{Record, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Install,
    Upgrade,
    Rollback,
    Uninstall,
}

/// Each number is an index: into the record's hooks, the new objects or the old ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// One after the other.
    RunHooks {
        event: &'static str,
        hooks: Vec<usize>,
    },
    /// All at once.
    Write(Vec<usize>),
    /// One group after the other.
    Delete(Vec<Vec<usize>>),
    RecreatePods,
    Wait,
}

/// What a plan is made from.
pub struct Request<'a> {
    pub operation: Operation,
    /// The revision to bring about, or to uninstall.
    pub record: &'a Record,
    /// The objects of the release before and after, in the order of their manifests.
    pub old: &'a [ObjectRef],
    pub new: &'a [ObjectRef],
    pub runs_hooks: bool,
    pub recreates_pods: bool,
}

pub fn plan(request: &Request) -> Vec<Step> {
    let Request { operation, record, old, new, runs_hooks, recreates_pods } = *request;
    let hooks = |event| {
        let hooks = hooks_to_run(record, event);
        (runs_hooks && !hooks.is_empty()).then_some(Step::RunHooks { event, hooks })
    };
    let [before, after] = operation.events();
    let mut steps = Vec::from_iter(hooks(before));

    // Helm has sorted the manifest by kind, so that each object follows those that it may need.
    let is_change = matches!(operation, Operation::Upgrade | Operation::Rollback);
    for group in by_kind(new, (0..new.len()).collect()) {
        let keys: HashSet<_> = group.iter().map(|it| new[*it].key()).collect();
        // The later of two manifests of one object wins, and one Service may take a port that another gives up.
        let is_serial =
            keys.len() < group.len() || is_change && new[group[0]].gvk.kind == "Service";
        steps.extend(
            group.chunks(if is_serial { 1 } else { group.len() }).map(|it| Step::Write(it.into())),
        );
    }
    // An object that is in two revisions goes once. A custom resource goes while its operator still runs.
    let mut seen: HashSet<_> = new.iter().map(ObjectRef::key).collect();
    let mut dropped: Vec<_> =
        (0..old.len()).rev().filter(|it| seen.insert(old[*it].key())).collect();
    dropped.sort_by_key(|index| kinds::is_built_in(&old[*index].gvk));
    steps.extend((!dropped.is_empty()).then(|| Step::Delete(by_kind(old, dropped))));

    steps.extend((recreates_pods && is_change).then_some(Step::RecreatePods));
    steps.extend((operation != Operation::Uninstall).then_some(Step::Wait));
    steps.extend(hooks(after));
    steps
}

/// By weight and name. An uninstall that goes on does not repeat a hook, whose ServiceAccount may have gone.
pub fn hooks_to_run(record: &Record, event: &str) -> Vec<usize> {
    let hooks = record.hooks();
    let mut chosen: Vec<_> = (0..hooks.len()).filter(|it| hooks[*it].runs_on(event)).collect();
    let is_resumed = event == "pre-delete" && record.status() == Status::Uninstalling;
    if is_resumed && chosen.iter().all(|it| hooks[*it].has_succeeded()) {
        chosen.clear();
    }
    chosen.sort_by_key(|it| (hooks[*it].weight(), hooks[*it].name()));
    chosen
}

fn by_kind(objects: &[ObjectRef], order: Vec<usize>) -> Vec<Vec<usize>> {
    order.chunk_by(|a, b| objects[*a].gvk.kind == objects[*b].gvk.kind).map(Vec::from).collect()
}

impl Operation {
    /// What an update does to a release with this `latest` record. After an install that was
    /// interrupted it installs again, so that the install's hooks run.
    pub fn of_update(history: &History, latest: Option<&Record>) -> Self {
        let Some(latest) = latest else { return Self::Install };
        let installs = match latest.status() {
            Status::Uninstalled | Status::PendingInstall => true,
            // Until its hooks are done, an uninstall has deleted nothing.
            Status::Uninstalling => hooks_to_run(latest, "pre-delete").is_empty(),
            _ => latest.was_interrupted() && history.last_good().is_none(),
        };
        if installs { Self::Install } else { Self::Upgrade }
    }

    /// The events of the hooks that run before it, and after it.
    pub fn events(self) -> [&'static str; 2] {
        match self {
            Self::Install => ["pre-install", "post-install"],
            Self::Upgrade => ["pre-upgrade", "post-upgrade"],
            Self::Rollback => ["pre-rollback", "post-rollback"],
            Self::Uninstall => ["pre-delete", "post-delete"],
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "roll back",
            Self::Uninstall => "uninstall",
        }
    }
}
