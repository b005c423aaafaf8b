//! Deletes that the engine asks for although the program has not really let go of the object.

use k8s::object::ObjectRef;

use super::RunState;
use crate::component::known_json;
use crate::pulumi::value::Value;
use crate::resource::state::gvk_of;
use crate::rollout::consumer::{Consumer, is_config};

impl RunState {
    /// An Update has begun, of a resource whose state has these outputs.
    pub fn note_outputs_before_update(&mut self, urn: &str, outputs: &Value) {
        if gvk_of(outputs).is_some_and(|gvk| k8s::workload::has_rollouts(&gvk)) {
            self.resource_mut(urn).workload_before_update = Consumer::of(&known_json(outputs));
        }
    }

    /// A workload whose update has failed or been skipped, and whose old pods use this ConfigMap or Secret.
    /// `urn` is that of the resource whose Delete asks.
    pub fn workload_stuck_with(&self, config: &ObjectRef, urn: &str) -> Option<&ObjectRef> {
        // A replacement that has not created another object yet brings this one back.
        let has_successor = self.resources.get(urn).is_some_and(|own| !own.held.is_empty());
        let comes_back = self.is_being_replaced(urn) && !has_successor;
        if !is_config(&config.gvk) || comes_back {
            return None;
        }
        let failed = self.resources.values().filter(|resource| resource.has_failed);
        let mut workloads = failed.filter_map(|resource| resource.workload_before_update.as_ref());
        workloads.find(|workload| workload.uses(config)).map(|workload| &workload.object)
    }
}
