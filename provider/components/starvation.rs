//! Explains a write that waits for a sibling which the engine has no worker left to create.
//!
//! An SDK registers the objects of its own components all at once, and each one that retries holds
//! one of the engine's workers. The invoke that decoded them knows what they are waiting for.

use std::sync::{Mutex, PoisonError};

use provider_core::component::decoded::Decoded;
use provider_core::object::ObjectRef;

/// The sets of objects that invokes have handed out in this run.
#[derive(Default)]
pub struct Handouts(Mutex<Vec<Decoded>>);

impl Handouts {
    pub(super) fn record(&self, decoded: Decoded) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(decoded);
    }

    pub fn needs_of(&self, object: &ObjectRef) -> Vec<ObjectRef> {
        let sets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        sets.iter().find_map(|set| set.needs_of(object)).into_iter().flatten().cloned().collect()
    }
}
