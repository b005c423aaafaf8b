//! What the rules make of an object.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Readiness;
use super::related::{Need, Probe, Query};

/// An object's readiness, with all that was noticed on the way.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub readiness: Readiness,
    /// Whether a failure ends the wait even under `failFast: false`.
    pub conclusive: bool,
    /// What is in the way. It is empty for an object that is ready.
    pub problems: Vec<Problem>,
    pub notes: Vec<Note>,
    /// The related objects that the rules asked for, answered or not.
    pub wants: BTreeMap<Query, Need>,
    pub probe: Option<Probe>,
    /// The time after which the verdict may change though nothing else does.
    pub review_in: Option<Duration>,
}

impl From<Readiness> for Verdict {
    fn from(readiness: Readiness) -> Self {
        Self {
            readiness,
            conclusive: false,
            problems: Vec::new(),
            notes: Vec::new(),
            wants: BTreeMap::new(),
            probe: None,
            review_in: None,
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
    /// A failure that can heal: it draws a warning, and counts towards `graceSeconds`.
    Healable,
    /// Nothing is known to be wrong. This is what is taking the time.
    Delay,
}

/// The class of a problem, which stays the same while the wording of its cause changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trouble {
    Crash,
    Image,
    CannotStart,
    Unschedulable,
    CannotCreatePods,
    PodFailed,
    Unreadable,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub trouble: Trouble,
    /// The ReplicaSet between a Deployment and the problem.
    pub replica_set: Option<String>,
    /// The pod that has the problem. With neither this nor a ReplicaSet, the object itself has it.
    pub pod: Option<String>,
    /// The pod's node, where that is what tells pods apart.
    pub node: Option<String>,
    pub container: Option<String>,
    /// A phrase that leaves out the pod's name, so that pods with the same problem can be grouped.
    pub cause: String,
    pub termination_message: Option<String>,
    /// The run of the container whose log may say more.
    pub run: Option<Run>,
    pub events: Vec<String>,
}

impl Problem {
    pub fn new(severity: Severity, trouble: Trouble, cause: impl Into<String>) -> Self {
        Self {
            severity,
            trouble,
            replica_set: None,
            pod: None,
            node: None,
            container: None,
            cause: cause.into(),
            termination_message: None,
            run: None,
            events: Vec::new(),
        }
    }

    pub fn healable(trouble: Trouble, cause: impl Into<String>) -> Self {
        Self::new(Severity::Healable, trouble, cause)
    }

    pub fn delay(cause: impl Into<String>) -> Self {
        Self::new(Severity::Delay, Trouble::Other, cause)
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
pub struct Run {
    /// Whether it is the run before the current one.
    pub previous: bool,
    pub restarts: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LogSource {
    pub pod: String,
    pub container: String,
    pub run: Run,
}
