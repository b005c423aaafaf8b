//! Explains a write that waits for a sibling which the engine has no worker left to create.
//!
//! An SDK registers the objects of its own components all at once, and each one that retries holds
//! one of the engine's workers. The invoke that decoded them knows what they are waiting for.
//!
//! We can only explain. The program may change or drop a decoded object before it registers it, so
//! we must not create it ourselves, and a create that returned early would be a false success.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s::object::{Gvk, ObjectRef};
use provider_core::component::decoded::Decoded;
use tokio::time::Instant;

/// If the engine sends no new object for this long, we take it to have no free worker.
const STALLED_AFTER: Duration = Duration::from_secs(5);

/// The sets of objects that invokes have returned in this run, and which of them the engine has sent us.
#[derive(Default)]
pub struct DecodedManifests(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    sets: Vec<Decoded>,
    /// Without namespaces, which are often filled in after the invoke.
    arrived: HashSet<(Gvk, String)>,
    last_arrival: Option<Instant>,
    has_reported: bool,
}

impl DecodedManifests {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, decoded: Decoded) {
        self.entries().sets.push(decoded);
    }

    /// Takes note of an object that has got a worker, or is in the stack already.
    pub fn note_arrival(&self, gvk: &Gvk, name: &str) {
        let mut entries = self.entries();
        entries.arrived.insert((gvk.clone(), name.into()));
        entries.last_arrival = Some(Instant::now());
    }

    /// What the object needs of the set that it came in.
    pub fn needs_of(&self, object: &ObjectRef) -> Vec<ObjectRef> {
        let entries = self.entries();
        let needs = entries.sets.iter().find_map(|set| set.needs_of(object));
        needs.into_iter().flatten().cloned().collect()
    }

    pub fn has_arrived(&self, object: &ObjectRef) -> bool {
        self.entries().arrived.contains(&(object.gvk.clone(), object.name.clone()))
    }

    /// Whether the engine has stalled. It is true only once in a run, so that there is one warning.
    pub fn take_stall(&self) -> bool {
        let mut entries = self.entries();
        entries.last_arrival.is_some_and(|last| last.elapsed() >= STALLED_AFTER)
            && !std::mem::replace(&mut entries.has_reported, true)
    }

    /// The way out for an object that waits for one which has not arrived.
    pub fn advice(&self, absent: &ObjectRef) -> String {
        let workers = 1 + self.entries().sets.iter().map(Decoded::max_waiting).sum::<usize>();
        format!(
            "{absent} is in the same manifest, but unless the program leaves it out, the engine has no \
             worker left for it: each object that waits holds one. Run `pulumi up --parallel {workers}`, \
             or use yaml/v2, kustomize/v2 or helm.sh/v4, which create objects in the order of their needs."
        )
    }
}
