//! The decisions for growing a StatefulSet's volumes.
//!
//! Kubernetes lets a PersistentVolumeClaim (PVC) grow, but refuses any change to a StatefulSet's
//! `volumeClaimTemplates`. So the provider expands the PVCs itself, and then creates the StatefulSet
//! again around its running pods.
//!
//! - [`sizes`] says whether a write asks for larger volumes.
//! - [`claims`] says which PVCs must be expanded, and how far each has come.
//! - [`saved`] has the copy of the StatefulSet from which it is created again.

pub mod claims;
pub mod saved;
pub mod sizes;
#[cfg(test)]
mod tests;
