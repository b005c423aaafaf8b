//! Whether an object is ready, and if not, why.
//!
//! [`judge`] turns an object, the user's options and its [`Circumstances`] into a [`Verdict`].
//! [`Patience`] decides when a series of verdicts ends a wait, and [`Report`] puts one into words.

pub mod custom;
pub mod deletion;
mod diagnosis;
mod fields;
mod inquiry;
mod judge;
mod patience;
pub mod related;
mod report;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;

pub use inquiry::Circumstances;
pub use judge::{has_finished, is_awaited, judge};
pub use patience::{Patience, Step};
pub use related::Related;
pub use report::{Ending, Group, Logs, Report, spell};
pub use verdict::{LogSource, Note, Problem, Run, Severity, Trouble, Verdict};

/// Where an object stands.
///
/// A reason is a phrase that follows the object's name, as in `Deployment shop/api: 1 of 3 replicas available`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Not ready yet. This includes trouble that can heal.
    Waiting(String),
    /// It will not become ready unless somebody changes it.
    Failed(String),
}
