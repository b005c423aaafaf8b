//! What the calls about a ConfigMap or Secret, and those about its consumers, must know of each other.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s::object::ObjectRef;
use k8s::workload::has_rollouts;

use super::{ConfigDiff, Dependent, DueRestart, Holding, PostponedRestart, RunState};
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

    pub fn note_unknown_dependents(&mut self, config: &ObjectRef) {
        self.object_mut(config).has_unknown_dependents = true;
    }

    pub fn has_unknown_dependents(&self, config: &ObjectRef) -> bool {
        self.object(config).is_some_and(|record| record.has_unknown_dependents)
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
        for workload in new_data.dependents.iter().chain(&new_data.postponed) {
            let is_postponed = new_data.postponed.contains(workload);
            let due = self.restarts_due.entry(workload.clone()).or_default();
            due.retain(|other| other.config.key() != config.key());
            due.push(DueRestart {
                config: config.clone(),
                since: new_data.since,
                is_postponed,
                is_missing_on_cluster: false,
            });
        }
    }

    /// Call it after [`Self::note_new_data`], with the workloads whose restart this run has postponed.
    pub fn note_restarts_missing(&mut self, config: &ObjectRef, workloads: &[String]) {
        for workload in workloads {
            for due in self.restarts_due.get_mut(workload).into_iter().flatten() {
                due.is_missing_on_cluster |= due.config.key() == config.key();
            }
        }
    }

    /// The new data that a dependent must have.
    pub fn new_data_for(&self, dependent: &str) -> Vec<DueRestart> {
        self.restarts_due.get(dependent).cloned().unwrap_or_default()
    }

    /// Whether the engine has come to the resource or the Release that has this workload.
    pub fn has_come_to(&self, workload: &ObjectRef) -> bool {
        self.object(workload).is_some_and(|record| {
            let mut holdings = record.holders.iter().map(|holder| &holder.holding);
            record.is_stored || holdings.any(|holding| !matches!(holding, Holding::Fields { .. }))
        })
    }

    /// Whether a resource of this run has created the object, or is about to.
    pub fn is_new(&self, object: &ObjectRef) -> bool {
        self.object(object).is_some_and(|record| {
            let mut holdings = record.holders.iter().map(|holder| &holder.holding);
            !record.is_stored
                && holdings.any(|holding| matches!(holding, Holding::Object(_) | Holding::Wanted))
        })
    }

    pub fn note_postponed_restarts(
        &mut self,
        urn: &str,
        config: &ObjectRef,
        restarts: Vec<PostponedRestart>,
    ) {
        self.postponed_restarts.insert((urn.into(), config.clone()), restarts);
    }

    /// By a resource's URN and a ConfigMap or Secret of it.
    pub fn take_postponed_restarts(
        &mut self,
    ) -> BTreeMap<(String, ObjectRef), Vec<PostponedRestart>> {
        std::mem::take(&mut self.postponed_restarts)
    }

    /// The upgrade of a Release has written new data by `since`, and has not restarted this consumer.
    pub fn note_postponed_by_release(
        &mut self,
        urn: &str,
        config: &ObjectRef,
        since: Timestamp,
        consumer: &Consumer,
    ) {
        let nothing_postponed =
            NewData { since, dependents: Vec::new(), postponed: Vec::new(), is_unfinished: false };
        let by_config = &mut self.resource_mut(urn).new_data_in_release;
        let new_data = by_config.entry(config.clone()).or_insert(nothing_postponed);
        new_data.postponed.push(consumer.uid.clone());
    }

    pub fn take_postponed_by_release(&mut self, urn: &str) -> BTreeMap<ObjectRef, NewData> {
        std::mem::take(&mut self.resource_mut(urn).new_data_in_release)
    }

    pub fn note_restarting_config(&mut self, urn: &str, config: &ObjectRef) {
        self.restarting_configs.insert(config.clone(), urn.into());
    }

    /// Each with the URN of its resource.
    pub fn take_restarting_configs(&mut self) -> BTreeMap<ObjectRef, String> {
        std::mem::take(&mut self.restarting_configs)
    }

    /// Whether the workload is in a Release of the program that the engine has come to.
    pub fn has_come_to_release_of(&self, consumer: &Consumer) -> bool {
        consumer.release.as_ref().is_some_and(|release| self.has_come_to(release))
    }

    /// The engine's next step for this resource writes the ConfigMap or Secret.
    pub fn note_config_changing(&mut self, urn: &str, config: &ObjectRef) {
        if is_config(&config.gvk) {
            self.changing_configs.insert(urn.into(), config.clone());
        }
    }

    /// The resource has dealt with its consumers, has failed, or turns out to have nothing to write.
    pub fn note_config_settled(&mut self, urn: &str) {
        self.changing_configs.remove(urn);
    }

    /// Whether the object is a workload, and any ConfigMap or Secret is about to be written.
    pub fn is_any_config_changing(&self, object: &ObjectRef) -> bool {
        has_rollouts(&object.gvk) && !self.changing_configs.is_empty()
    }

    pub fn is_config_changing_for(&self, consumer: &Consumer) -> bool {
        self.changing_configs.values().any(|config| consumer.uses(config))
    }

    pub fn note_stopped_early(&mut self) {
        self.has_stopped_early = true;
    }

    /// Whether the run is known to end before the whole program is done. The failure of another
    /// provider or of the program itself does not show here.
    pub fn has_stopped_early(&self) -> bool {
        self.has_stopped_early || self.resources.values().any(|resource| resource.has_failed)
    }

    pub fn note_provider_name(&mut self, name: &str) {
        // A default provider's name has the version of the SDK, which is no part of its identity.
        let is_default = name
            .strip_prefix("default_")
            .is_some_and(|version| version.starts_with(|first: char| first.is_ascii_digit()));
        self.provider_name = if is_default { "default" } else { name }.into();
    }

    /// The stack and the project of a resource's URN, and the name of this provider.
    pub fn provider_identity(&self, urn: &str) -> String {
        let mut parts: Vec<_> = urn.split("::").take(2).collect();
        parts.push(&self.provider_name);
        parts.join("::")
    }

    pub fn note_passed_over(&mut self, workload: &ObjectRef, config: &ObjectRef) {
        self.object_mut(workload).configs_passed_over.push(config.clone());
    }

    pub fn take_passed_over(&mut self, workload: &ObjectRef) -> Vec<ObjectRef> {
        let record = self.objects.get_mut(&workload.key());
        record.map(|record| std::mem::take(&mut record.configs_passed_over)).unwrap_or_default()
    }
}
