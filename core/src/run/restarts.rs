//! What the calls about a ConfigMap or Secret, and those about its consumers, must know of each other.

use jiff::Timestamp;
use k8s::object::ObjectRef;

use super::{ConfigDiff, Dependent, RunState};
use crate::component::{Child, Children, known_json};
use crate::resource::naming::{NAME, NAMESPACE};
use crate::resource::state::{NewData, gvk_of};
use crate::rollout::consumer::{Consumer, is_config};

impl RunState {
    pub fn note_config_diff(&mut self, config: &ObjectRef, diff: ConfigDiff) {
        self.object_mut(config).config_diff = Some(diff);
    }

    pub fn config_diff(&self, config: &ObjectRef) -> Option<ConfigDiff> {
        self.object(config)?.config_diff.clone()
    }

    pub fn note_updated_for_added_keys(&mut self, config: &ObjectRef) {
        self.object_mut(config).is_updated_for_added_keys = true;
    }

    pub fn is_updated_for_added_keys(&self, config: &ObjectRef) -> bool {
        self.object(config).is_some_and(|record| record.is_updated_for_added_keys)
    }

    /// The engine has asked about this workload, as a dependent of the resource that it has just checked.
    pub fn note_dependent_workload(&mut self, dependent: Dependent) {
        if let Some(replaced) = self.resources.get_mut(&self.last_checked) {
            replaced.dependent_workloads.push(dependent);
        }
    }

    /// Those dependents of a resource that use its object.
    pub fn dependent_consumers(&self, urn: &str, config: &ObjectRef) -> Vec<Dependent> {
        let all = self.resources.get(urn).into_iter().flat_map(|it| &it.dependent_workloads);
        all.filter(|dependent| dependent.consumer.uses(config)).cloned().collect()
    }

    /// Notes which of a component's children use its ConfigMaps and Secrets.
    pub fn note_children(&mut self, Children { members, .. }: &Children) {
        let config_of = |Child { inputs, .. }: &Child| {
            let gvk = gvk_of(inputs).filter(is_config)?;
            let namespace = inputs.at(&NAMESPACE).text().map(String::from);
            Some(ObjectRef { gvk, namespace, name: inputs.at(&NAME).text()?.into() })
        };
        for child in members {
            let configs: Vec<_> =
                child.needs.iter().filter_map(|need| config_of(&members[*need])).collect();
            let consumer = configs.first().and_then(|_| Consumer::of(&known_json(&child.inputs)));
            let Some(consumer) = consumer else { continue };
            for config in configs.iter().filter(|config| consumer.uses(config)) {
                self.object_mut(config).sibling_consumers.push(consumer.object.clone());
            }
        }
    }

    /// The consumers that the engine comes to after this object, as children of the same component.
    pub fn sibling_consumers(&self, config: &ObjectRef) -> Vec<ObjectRef> {
        self.object(config).map(|record| record.sibling_consumers.clone()).unwrap_or_default()
    }

    pub fn note_new_data(&mut self, config: &ObjectRef, new_data: &NewData) {
        for dependent in &new_data.dependents {
            let due = self.restarts_due.entry(dependent.clone()).or_default();
            due.retain(|(other, _)| other.key() != config.key());
            due.push((config.clone(), new_data.since));
        }
    }

    /// The objects whose new data a dependent must have, each with the time of its change.
    pub fn new_data_for(&self, dependent: &str) -> Vec<(ObjectRef, Timestamp)> {
        self.restarts_due.get(dependent).cloned().unwrap_or_default()
    }

    pub fn note_passed_over(&mut self, workload: &ObjectRef, config: &ObjectRef) {
        self.object_mut(workload).configs_passed_over.push(config.clone());
    }

    pub fn take_passed_over(&mut self, workload: &ObjectRef) -> Vec<ObjectRef> {
        let record = self.objects.get_mut(&workload.key());
        record.map(|record| std::mem::take(&mut record.configs_passed_over)).unwrap_or_default()
    }
}
