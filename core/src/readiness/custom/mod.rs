//! `ready` for custom resources: one rule that reads what operators commonly write, and a table of exceptions.

mod conditions;
mod exceptions;
mod general;
mod state_words;
#[cfg(test)]
mod tests;

pub use general::by_convention;

use k8s::object::Json;

/// What a custom resource says about itself. A reason is a phrase that follows the object's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// It has no status, or none that says anything about readiness.
    Unknown(String),
    /// Its controller isn't done, and reports nothing wrong.
    InProgress(String),
    /// Its controller reports a failure. Most controllers try again, so it may heal.
    Degraded(String),
    /// Its controller has given up.
    Failed(String),
}

impl Health {
    fn severity(&self) -> u8 {
        match self {
            Self::Ready => 0,
            Self::Unknown(_) => 1,
            Self::InProgress(_) => 2,
            Self::Degraded(_) => 3,
            Self::Failed(_) => 4,
        }
    }

    fn map_reason(self, map: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Ready => Self::Ready,
            Self::Unknown(reason) => Self::Unknown(map(reason)),
            Self::InProgress(reason) => Self::InProgress(map(reason)),
            Self::Degraded(reason) => Self::Degraded(map(reason)),
            Self::Failed(reason) => Self::Failed(map(reason)),
        }
    }
}

/// Judges by the table of exceptions where it has an entry, and otherwise by convention.
pub(super) fn health(object: &Json) -> Health {
    exceptions::Exception::find(object)
        .map_or_else(|| by_convention(object), |entry| entry.judge(object))
}
