//! Gets the new data of a release's ConfigMaps and Secrets to the workloads that use them.

use std::collections::HashSet;

use jiff::Timestamp;
use k8s::key::ObjectKey;
use k8s::object::{Json, Object, ObjectRef};
use k8s::workload::{config_references, has_rollouts};
use provider_core::helm::objects::{have_same_pod_template, replaces_pods_by_itself};
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::rollout::consumer::{has_other_data, is_config};
use provider_core::rollout::replaces_all_pods;

use super::Execution;
use super::wait::Awaited;
use crate::cluster::LiveObject;
use crate::features::restart::Consumers;
use crate::helm::release::Failure;
use crate::helm::release::render::ReleaseObject;

impl Execution<'_> {
    /// Says, in a preview, what [`Execution::restart_consumers`] will do.
    pub async fn announce_restarts(&self) {
        for config in self.configs_with_new_data() {
            self.announce_consumers_of(config).await;
        }
    }

    /// Names the workloads that use this ConfigMap or Secret, and that the upgrade itself does not
    /// give new pods. It restarts nothing.
    async fn announce_consumers_of(&self, config: &ReleaseObject) {
        // Restarts are no cure for random data, which has drawn a warning of its own.
        if config.has_random_data && !config.options.restart_consumers {
            return;
        }
        let call = &self.release.call_for_step();
        let is_covered = &|workload: &ObjectRef| self.will_get_new_pods(workload);
        let consumers = Consumers {
            context: self.release.cluster_context(call),
            config: &config.reference,
            options: &config.options,
            is_covered,
        };
        consumers.announce_in_release(&self.release.identity).await;
    }

    /// The release's own running workloads whose pods this operation will replace.
    pub fn workloads_to_restart(&self) -> Vec<&ReleaseObject> {
        let mut restarting_configs = self.configs_with_new_data();
        restarting_configs.retain(|config| config.options.restart_consumers);
        let mut workloads = Vec::new();
        for (index, (object, previous)) in self.with_previous_manifests().enumerate() {
            let is_new =
                previous.is_empty() || matches!(self.live_object(index), LiveObject::Absent);
            if is_new || !has_rollouts(&object.reference.gvk) {
                continue;
            }
            let has_new_template =
                previous.iter().any(|old| !have_same_pod_template(old, &object.manifest));
            let gets_new_config =
                config_references(&object.manifest["spec"]["template"]).any(|used| {
                    restarting_configs.iter().any(|ReleaseObject { reference, .. }| {
                        reference.gvk.kind == used.kind
                            && reference.name == used.name
                            && reference.namespace == object.reference.namespace
                    })
                });
            let rolls_out =
                (has_new_template || gets_new_config) && replaces_pods_by_itself(&object.manifest);
            if rolls_out || self.release.inputs.recreate_pods {
                workloads.push(object);
            }
        }
        workloads
    }

    /// Whether, by its manifests, this operation gives a workload new pods anyway.
    fn will_get_new_pods(&self, workload: &ObjectRef) -> bool {
        self.with_previous_manifests().any(|(object, previous)| {
            if object.reference.key() != workload.key() {
                return false;
            }
            let has_new_template =
                previous.iter().any(|old| !have_same_pod_template(old, &object.manifest));
            previous.is_empty() || has_new_template || self.release.inputs.recreate_pods
        })
    }

    /// After the writes, restarts the consumers of each ConfigMap or Secret that has new data and
    /// `restartConsumers`, and names the consumers of the others. Returns the restarted workloads.
    pub(super) async fn restart_consumers(&self) -> Result<Vec<Awaited>, Failure> {
        let release = self.release;
        let since = Timestamp::now();
        let has_new_pods = self.written_with_new_pods();
        let is_covered = &|workload: &ObjectRef| has_new_pods.contains(&workload.key());
        let call = &release.call_for_step();
        let mut with_restart = Vec::new();
        for config in self.configs_with_new_data() {
            if config.options.restart_consumers {
                // A Release waits for no ConfigMap to be ready, so only `awaits_deletion` shows
                // whether the user has set `skipAwait`.
                let options =
                    Options { skip_await: !config.awaits_deletion, ..config.options.clone() };
                with_restart.push((&config.reference, options));
            } else {
                self.announce_consumers_of(config).await;
            }
        }
        let context = release.cluster_context(call);
        let consumers: Vec<_> = with_restart
            .iter()
            .map(|(config, options)| Consumers { context, config, options, is_covered })
            .collect();
        let mut restarted: Vec<Awaited> = Vec::new();
        for (resource, live, options) in
            Consumers::restart_for_each(&consumers, &release.identity, since).await?
        {
            if restarted.iter().any(|(_, other, _)| other.uid() == live.uid()) {
                continue;
            }
            // A workload of this release is awaited by its own options.
            let own = self.written().find(|(_, written)| written.after.uid() == live.uid());
            let options = own.map_or(options, |(object, _)| object.options.clone());
            restarted.push((resource, live, options));
        }
        Ok(restarted)
    }

    /// The written objects that need no restart: they are new, or all of their pods are being replaced.
    fn written_with_new_pods(&self) -> HashSet<ObjectKey> {
        let mut keys = HashSet::new();
        for (object, written) in self.written() {
            let rolls_out = match &written.before {
                Some(before) => replaces_all_pods(before, &written.after),
                None => true,
            };
            if rolls_out || self.release.inputs.recreate_pods {
                keys.insert(object.reference.key());
            }
        }
        keys
    }

    /// The ConfigMaps and Secrets whose data differs from that in any previous manifest. The manifests
    /// decide, and not the live objects, so that an upgrade after a failed one finishes its restarts.
    fn configs_with_new_data(&self) -> Vec<&ReleaseObject> {
        let mut configs = Vec::new();
        for (object, previous) in self.with_previous_manifests() {
            if !is_config(&object.reference.gvk) {
                continue;
            }
            let new = Value::from(object.manifest.clone());
            if previous.iter().any(|&old| has_other_data(&old.clone().into(), &new)) {
                configs.push(object);
            }
        }
        configs
    }

    /// Each rendered object, with its manifests in the previous revisions.
    fn with_previous_manifests(&self) -> impl Iterator<Item = (&ReleaseObject, &[&Json])> {
        self.rendering.objects.iter().zip(self.previous_manifests.iter().map(Vec::as_slice))
    }
}
