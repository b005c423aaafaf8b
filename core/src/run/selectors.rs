//! Collects the program's Services and workloads, to find a selector that matches none of its pods.
//!
//! A workload may be registered after its Service, so the answer is known only when the run is over.

use k8s::kinds;
use k8s::object::ObjectRef;

use super::{RunState, Service, UnmatchedService, Workload};
use crate::pulumi::urn::Urn;
use crate::pulumi::value::Value;
use crate::resource::naming::{AUTO_NAME, NAME, NAMESPACE};
use crate::resource::selector::{Selector, pod_labels};
use crate::resource::state::gvk_of;

impl RunState {
    /// For each object of the program, changed or not.
    pub fn note_pods_of(&mut self, urn: &str, object: &Value) {
        let Some(gvk) = gvk_of(object) else { return };
        let name = object.at(&NAME).text().or(object.get(AUTO_NAME).text());
        let name = name.unwrap_or(Urn::parse(urn).name);
        for labels in pod_labels(object) {
            self.pods.workloads.push(Workload {
                title: format!("{} {name}", gvk.kind),
                namespace: object.at(&NAMESPACE).text().map(String::from),
                labels,
            });
        }
        if !kinds::is_built_in(&gvk) {
            self.pods.custom_resources.push(name.into());
        }
    }

    /// For each object that the run writes. Says whether it is a Service with a selector.
    pub fn note_service(&mut self, urn: &str, object: &ObjectRef, inputs: &Value) -> bool {
        let Some(selector) = Selector::of_service(inputs) else { return false };
        self.pods.services.push(Service { urn: urn.into(), object: object.clone(), selector });
        true
    }

    /// At most `limit` of them, and none if the program may have workloads that we have not seen.
    pub fn take_unmatched_services(&mut self, limit: usize) -> Vec<UnmatchedService> {
        let pods = std::mem::take(&mut self.pods);
        if self.is_incomplete || !self.being_written.is_empty() {
            return Vec::new();
        }
        let unmatched = |service: Service| {
            let namespace = service.object.namespace.as_ref();
            let beside = pods.workloads.iter().filter(|workload| {
                namespace.zip(workload.namespace.as_ref()).is_none_or(|(own, other)| own == other)
            });
            if beside.clone().any(|workload| service.selector.may_match(&workload.labels)) {
                return None;
            }
            let workloads = beside.cloned().collect();
            let custom_resources = pods.custom_resources.clone();
            Some(UnmatchedService { service, workloads, custom_resources })
        };
        pods.services.into_iter().filter_map(unmatched).take(limit).collect()
    }
}
