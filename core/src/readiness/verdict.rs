//! The result of judging an object: its readiness, and the problems behind it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Readiness;
use super::causes::is_transient_pull_error;
use super::related::{Probe, Purpose, Query};
use k8s::text::Foreign;

/// An object's readiness, with what the rules found and what they asked for.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub readiness: Readiness,
    /// Whether a failure ends the wait even under `failFast: false`.
    pub conclusive: bool,
    /// Why it is not ready. This is empty for an object that is ready.
    pub problems: Vec<Problem>,
    pub notes: Vec<Note>,
    /// The related objects that the rules asked for, answered or not.
    pub queries: BTreeMap<Query, Purpose>,
    /// The connection that the wait loop should try, for `waitFor: reachable`.
    pub probe: Option<Probe>,
    /// The time after which the verdict may change though nothing else does.
    pub recheck_after: Option<Duration>,
}

impl From<Readiness> for Verdict {
    fn from(readiness: Readiness) -> Self {
        Self {
            readiness,
            conclusive: false,
            problems: Vec::new(),
            notes: Vec::new(),
            queries: BTreeMap::new(),
            probe: None,
            recheck_after: None,
        }
    }
}

/// Something that the user is told once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Note {
    /// Why there is nothing to wait for.
    Info(String),
    Warning(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// It cannot heal.
    Fatal,
    /// A failure that can heal: it draws a warning if it lasts, and counts towards `graceSeconds`.
    Healable,
    /// Not a failure, only the reason why the wait takes time.
    Delay,
}

/// The class of a problem, which stays the same while the wording of its cause changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ProblemCategory {
    Crash,
    Image,
    CannotStart,
    Unschedulable,
    CannotCreatePods,
    PodFailed,
    Unreadable,
    Other,
    /// What every pod goes through, such as starting. It is the cause of nothing.
    Progress,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub category: ProblemCategory,
    /// For a Deployment, the ReplicaSet that has the problem or owns the pod.
    pub replica_set: Option<String>,
    /// The pod that has the problem. With neither this nor a ReplicaSet, the object itself has it.
    pub pod: Option<String>,
    /// The pod's node. It is set for a DaemonSet, whose pods differ by node.
    pub node: Option<String>,
    pub container: Option<String>,
    /// A phrase that leaves out the pod's name, so that pods with the same problem can be grouped.
    pub cause: String,
    /// The cause in a few words, if `cause` does not start with them. A status line starts with it.
    pub summary: Option<String>,
    pub termination_message: Option<Foreign>,
    /// The run of the container whose log may say more.
    pub run: Option<ContainerRun>,
    pub events: Vec<String>,
}

impl Problem {
    pub fn new(severity: Severity, category: ProblemCategory, cause: impl Into<String>) -> Self {
        Self {
            severity,
            category,
            replica_set: None,
            pod: None,
            node: None,
            container: None,
            cause: cause.into(),
            summary: None,
            termination_message: None,
            run: None,
            events: Vec::new(),
        }
    }

    pub fn healable(category: ProblemCategory, cause: impl Into<String>) -> Self {
        Self::new(Severity::Healable, category, cause)
    }

    pub fn delay(cause: impl Into<String>) -> Self {
        Self::new(Severity::Delay, ProblemCategory::Other, cause)
    }

    pub fn progress(cause: impl Into<String>) -> Self {
        Self::new(Severity::Delay, ProblemCategory::Progress, cause)
    }

    pub fn summarized(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    /// Whether a healthy rollout often has this failure for some seconds: while a volume is provisioned, a
    /// node starts, or the same update has yet to make a Secret or start a database.
    pub fn usually_heals_soon(&self) -> bool {
        match self.category {
            _ if self.severity == Severity::Fatal => false,
            ProblemCategory::Image => is_transient_pull_error(&self.cause),
            ProblemCategory::PodFailed | ProblemCategory::Unreadable => false,
            _ => true,
        }
    }

    pub fn log_source(&self) -> Option<LogSource> {
        Some(LogSource {
            pod: self.pod.clone()?,
            container: self.container.clone()?,
            run: self.run?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContainerRun {
    /// Whether it is the run before the current one, as in `kubectl logs --previous`.
    pub previous: bool,
    pub restarts: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LogSource {
    pub pod: String,
    pub container: String,
    pub run: ContainerRun,
}
