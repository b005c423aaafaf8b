//! Which config the pods of `Web` have. A pod keeps what it started with, and no container runs that could be asked.

use std::collections::BTreeMap;

use serde_json::Value;
use testbed::Outcome;

use crate::checks::{Checked, ensure};
use crate::cluster::{self, Snapshot};
use crate::program::{Item, Program};

const CONFIGS: [Item; 2] = [Item::Settings, Item::Login];

#[derive(Default)]
pub struct Pods {
    /// By a pod's UID and a config, the value that was on the cluster when the pod was first seen running.
    started_with: BTreeMap<(String, Item), String>,
}

impl Pods {
    /// Takes note of new pods. Where the provider promises no restart, a successful `up` must have named
    /// the workload whose pods it leaves on old config, and the user is taken to restart those.
    pub fn observe(
        &mut self,
        program: &Program,
        cluster: &Snapshot,
        up: Option<&Outcome>,
    ) -> Checked {
        for pod in running_pods(cluster) {
            for config in CONFIGS {
                let key = (cluster::uid(pod).to_owned(), config);
                let Some(current) = value_that_pod_refers_to(cluster, pod, config) else {
                    continue;
                };
                let known = self.started_with.entry(key).or_insert_with(|| current.clone());
                if *known == current || is_restart_promised(program, config) {
                    continue;
                }
                *known = current;
                if let Some(up) = up.filter(|up| up.success) {
                    let is_named =
                        up.warnings().iter().any(|warning| warning.contains(Item::Web.name()));
                    ensure(is_named, "a warning names the pods that keep old config", || {
                        format!("{config:?} has changed, and {} still runs", cluster::describe(pod))
                    })?;
                }
            }
        }
        Ok(())
    }

    pub fn have_current_config(&self, program: &Program, cluster: &Snapshot) -> Checked {
        const RULE: &str = "the pods have the current config";
        if !program.declares(Item::Web) {
            return Ok(());
        }
        let pods = running_pods(cluster);
        ensure(!pods.is_empty(), RULE, || "no pod of Web is running".to_owned())?;
        for pod in pods {
            for config in CONFIGS {
                let objects = cluster.objects_of(config);
                let current =
                    objects.first().and_then(|object| cluster::value_of_key(object, "VALUE"));
                let known = self.started_with.get(&(cluster::uid(pod).to_owned(), config));
                ensure(known == current.as_ref(), RULE, || {
                    format!(
                        "{} has {known:?}, and {config:?} has {current:?}",
                        cluster::describe(pod)
                    )
                })?;
            }
        }
        Ok(())
    }
}

/// Whether a rollout of `Web` is under way.
pub fn are_rolling(cluster: &Snapshot) -> bool {
    cluster.objects_of(Item::Web).into_iter().any(|web| {
        let (status, replicas) = (&web["status"], &web["spec"]["replicas"]);
        let pod_count = cluster.objects.iter().filter(|object| is_pod_of_web(object)).count();
        status["observedGeneration"] != web["metadata"]["generation"]
            || status["updatedReplicas"] != *replicas
            || *replicas != pod_count
    })
}

/// The cases of "New config" in `docs/resources.md`. An auto-named config is always used through its outputs.
fn is_restart_promised(program: &Program, config: Item) -> bool {
    program.restart_consumers || program.web_takes_output_of(config)
}

fn is_pod_of_web(object: &Value) -> bool {
    object["kind"] == "Pod" && object["metadata"]["labels"]["app"] == "web"
}

fn running_pods(cluster: &Snapshot) -> Vec<&Value> {
    let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
    cluster.lasting().filter(|object| is_pod_of_web(object) && is_ready(object)).collect()
}

fn value_that_pod_refers_to(cluster: &Snapshot, pod: &Value, config: Item) -> Option<String> {
    let field = if config == Item::Settings { "configMapRef" } else { "secretRef" };
    let sources = cluster::elements(&pod["spec"]["containers"][0]["envFrom"]);
    let name = sources.iter().find_map(|source| source[field]["name"].as_str())?;
    cluster::value_of_key(cluster.find(config.kind(), name)?, "VALUE")
}
