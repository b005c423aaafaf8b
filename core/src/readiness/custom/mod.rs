//! `ready` for custom resources: one rule that reads what operators commonly write, and a table of exceptions.

mod conditions;
mod exceptions;
mod general;
#[cfg(test)]
mod tests;
mod vocabulary;

pub use general::by_convention;

use super::Readiness;
use crate::object::Json;

/// What a custom resource says about itself. A reason is a phrase that follows the object's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// It has no status, or none that says anything about readiness.
    Silent(String),
    /// Its controller isn't done, and reports nothing wrong.
    Working(String),
    /// Its controller reports a failure. Most controllers try again, so it may heal.
    Troubled(String),
    /// Its controller has given up.
    Failed(String),
}

impl Health {
    fn gravity(&self) -> u8 {
        match self {
            Self::Ready => 0,
            Self::Silent(_) => 1,
            Self::Working(_) => 2,
            Self::Troubled(_) => 3,
            Self::Failed(_) => 4,
        }
    }

    fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Ready => Self::Ready,
            Self::Silent(reason) => Self::Silent(reword(reason)),
            Self::Working(reason) => Self::Working(reword(reason)),
            Self::Troubled(reason) => Self::Troubled(reword(reason)),
            Self::Failed(reason) => Self::Failed(reword(reason)),
        }
    }
}

/// Judges by the table of exceptions where it has an entry, and otherwise by convention.
pub fn health(object: &Json) -> Health {
    exceptions::Exception::find(object)
        .map_or_else(|| by_convention(object), |entry| entry.judge(object))
}

/// [`health`], for callers that need no more than ready, waiting or failed.
pub fn judge(object: &Json) -> Readiness {
    match health(object) {
        Health::Ready => Readiness::Ready,
        Health::Silent(reason) | Health::Working(reason) | Health::Troubled(reason) => {
            Readiness::Waiting(reason)
        }
        Health::Failed(reason) => Readiness::Failed(reason),
    }
}
