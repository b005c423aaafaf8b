//! Explains a write that waits for a sibling which the engine has no worker left to create.
//!
//! An SDK registers the objects of its own components all at once, and each one that retries holds
//! one of the engine's workers. The invoke that decoded them knows what they are waiting for.
//!
//! We can only explain. The program may change or drop a decoded object before it registers it, so
//! we must not create it ourselves, and a create that returned early would be a false success.

use std::time::Duration;

use k8s::key::ObjectKey;
use k8s::object::{Gvk, ObjectRef};

use super::RunState;
use crate::component::decoded::Decoded;

/// If the engine sends no new object for this long, we take it to have no free worker.
const STALLED_AFTER: Duration = Duration::from_secs(5);

fn without_namespace(gvk: &Gvk, name: &str) -> ObjectKey {
    ObjectKey { kind: gvk.into(), namespace: None, name: name.into() }
}

impl RunState {
    pub fn note_decoded(&mut self, decoded: Decoded) {
        self.invokes.sets.push(decoded);
    }

    /// An object has got a worker, or is in the stack already. `now` counts from the start of the run.
    pub fn note_arrival(&mut self, gvk: &Gvk, name: &str, now: Duration) {
        self.invokes.arrived.insert(without_namespace(gvk, name));
        self.invokes.last_arrival = Some(now);
    }

    /// The way out for an object that waits for one of its own manifest which the engine has not sent yet.
    pub fn advice_on_workers(
        &self,
        object: &ObjectRef,
        may_end_the_wait: impl Fn(&ObjectRef) -> bool,
    ) -> Option<String> {
        let sets = &self.invokes.sets;
        let has_arrived = |need: &ObjectRef| {
            self.invokes.arrived.contains(&without_namespace(&need.gvk, &need.name))
        };
        let needs = sets.iter().find_map(|set| set.needs_of(object))?;
        let absent = needs.into_iter().find(|need| may_end_the_wait(need) && !has_arrived(need))?;
        let workers = 1 + sets.iter().map(Decoded::max_waiting).sum::<usize>();
        Some(format!(
            "{absent} is in the same manifest, but Pulumi has not begun to create it. Unless the program leaves \
             it out, the objects that are waiting have used up Pulumi's limit on parallel operations.\n\
             Run `pulumi up --parallel {workers}`. The components of yaml/v2, kustomize/v2 and helm.sh/v4 \
             don't have this problem."
        ))
    }

    /// Whether the engine has stalled. It is true only once in a run, so that there is one warning.
    pub fn take_stall(&mut self, now: Duration) -> bool {
        let invokes = &mut self.invokes;
        invokes.last_arrival.is_some_and(|last| now.saturating_sub(last) >= STALLED_AFTER)
            && !std::mem::replace(&mut invokes.has_reported_stall, true)
    }
}
