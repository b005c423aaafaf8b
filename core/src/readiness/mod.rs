//! Whether an object is ready, and if not, why.
//!
//! [`judge`] turns an object, the user's options and its [`Context`] into a [`Verdict`].
//! [`WaitTimers`] decides when a series of verdicts ends a wait, and [`Report`] puts one into words.

mod causes;
pub mod custom;
pub mod deletion;
mod diagnosis;
mod evaluation;
pub(crate) mod fields;
mod judge;
mod like_helm;
mod outside_change;
pub mod related;
mod report;
mod rules;
mod status_line;
#[cfg(test)]
mod tests;
mod timers;
mod verdict;

pub use evaluation::Context;
pub use judge::{has_finished, has_succeeded, is_awaited, judge};
pub use outside_change::judge_outside_change;
pub use related::Related;
pub use report::{Ending, Logs, ProblemGroup, Report, format_duration};
pub use rules::is_failed_job;
pub use status_line::StatusLine;
pub use timers::{Step, WaitTimers};
pub use verdict::{ContainerRun, LogSource, Note, Problem, ProblemCategory, Severity, Verdict};

/// Whether an object is ready, in the manner of kstatus.
///
/// A reason is a phrase that follows the object's name, as in `Deployment shop/api: 1 of 3 replicas available`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Not ready yet. This includes a failure that can heal.
    Waiting(String),
    /// It will not become ready unless somebody changes it.
    Failed(String),
}
