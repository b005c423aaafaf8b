//! Whether an object is ready, and if not, why.

pub mod custom;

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
