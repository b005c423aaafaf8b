//! Deletes that the engine asks for although the program has not really let go of the object.

use k8s::object::ObjectRef;

use super::{IncompleteGroup, RunState};
use crate::component::{Children, known_json};
use crate::pulumi::urn::Urn;
use crate::pulumi::value::Value;
use crate::resource::state::gvk_of;
use crate::rollout::consumer::{Consumer, is_config};

impl RunState {
    /// One of the `files` of the ConfigGroup with this URN is a pattern that matches no file.
    pub fn note_unmatched_pattern(&mut self, urn: &str, pattern: &str) {
        let group = IncompleteGroup { pattern: pattern.into(), ..IncompleteGroup::default() };
        self.incomplete_groups.entry(urn.into()).or_insert(group);
    }

    /// The component with this URN has these children, whose names start with this `resourcePrefix`.
    pub fn note_children_of_group(&mut self, urn: &str, prefix: &str, children: &Children) {
        let Some(group) = self.incomplete_groups.get_mut(urn) else { return };
        group.prefix = prefix.into();
        group.children = children
            .members
            .iter()
            .map(|child| (child.token.clone(), child.name.clone()))
            .collect();
    }

    /// A pattern that matches no file, if this resource has left a ConfigGroup that has one. The resource
    /// may have come from a file that is only missing, as after a failed download.
    pub fn unmatched_pattern_of(&self, urn: &str) -> Option<&str> {
        let Urn { token, name, .. } = Urn::parse(urn);
        let has_left = |group_urn: &str, group: &IncompleteGroup| {
            // A child's URN has that of its parent, up to the parent's name.
            let parent = group_urn.strip_suffix(&format!("::{}", Urn::parse(group_urn).name));
            parent.is_some_and(|parent| urn.starts_with(&format!("{parent}${token}::")))
                && (group.prefix.is_empty() || name.starts_with(&format!("{}:", group.prefix)))
                && !group.children.contains(&(token.into(), name.into()))
        };
        let mut groups = self.incomplete_groups.iter();
        let (_, group) = groups.find(|(group_urn, group)| has_left(group_urn, group))?;
        Some(&group.pattern)
    }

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
