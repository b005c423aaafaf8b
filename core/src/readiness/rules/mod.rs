//! One rule for each built-in kind that has readiness. A rule reads every API version of its kind.

mod cluster;
mod daemon_set;
mod deployment;
mod endpoints;
mod ingress;
mod job;
mod load_balancer;
mod pod;
mod replica_set;
mod stateful_set;
mod storage;

pub(super) use job::judge_by_events as vanished_job;

use super::Readiness;
use super::inquiry::Inquiry;
use super::related::Pod;
use crate::object::{Gvk, Json};

const ON_DELETE: &str =
    "its update strategy is OnDelete, so a pod changes only when someone deletes it";

pub(super) type Rule = fn(&Json, &mut Inquiry) -> Readiness;

/// What each keyword of `waitFor` means for a kind.
#[derive(Clone, Copy, Default)]
pub(super) struct Rules {
    pub ready: Option<Rule>,
    /// Whether `ready` applies only when the user asks for it.
    pub on_request: bool,
    // Each of the rest is asked only about an object that `ready` has passed...
    pub endpoints: Option<Rule>,
    pub reachable: Option<Rule>,
    // ...or, for this one, is holding.
    pub containers_ready: Option<fn(&Json, &mut Inquiry) -> bool>,
}

pub(super) fn of(gvk: &Gvk) -> Rules {
    let plain = |ready: Rule| Rules { ready: Some(ready), ..Rules::default() };
    let on_request = |ready| Rules { on_request: true, ..plain(ready) };
    let workload = |ready, containers| Rules { containers_ready: Some(containers), ..plain(ready) };
    let exposed = |ready, endpoints, reachable| Rules {
        endpoints: Some(endpoints),
        reachable: Some(reachable),
        ..plain(ready)
    };
    match gvk.group_kind() {
        ("apps" | "extensions", "Deployment") => {
            workload(deployment::ready, deployment::containers_ready)
        }
        ("apps" | "extensions", "DaemonSet") => {
            workload(daemon_set::ready, daemon_set::containers_ready)
        }
        ("apps" | "extensions", "ReplicaSet") | ("", "ReplicationController") => {
            workload(replica_set::ready, replica_set::containers_ready)
        }
        ("apps", "StatefulSet") => workload(stateful_set::ready, stateful_set::containers_ready),
        ("batch", "Job") => workload(job::ready, job::containers_ready),
        ("", "Pod") => workload(pod::ready, pod::containers_ready),
        ("", "Service") => {
            exposed(load_balancer::service, endpoints::of_service, load_balancer::service_reachable)
        }
        ("networking.k8s.io" | "extensions", "Ingress") => {
            exposed(ingress::ready, ingress::endpoints, ingress::reachable)
        }
        ("", "PersistentVolumeClaim") => plain(storage::claim),
        ("", "PersistentVolume") => plain(storage::volume),
        ("", "ResourceQuota") => plain(cluster::quota),
        ("", "Secret") => plain(cluster::secret),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => plain(cluster::definition),
        ("apiregistration.k8s.io", "APIService") => on_request(cluster::api_service),
        ("policy", "PodDisruptionBudget") => on_request(cluster::disruption_budget),
        _ => Rules::default(),
    }
}

/// Whether it is a Job or a Pod that has ended, so that its status will not change again.
pub(super) fn has_finished(gvk: &Gvk, object: &Json) -> bool {
    match gvk.group_kind() {
        ("batch", "Job") => job::has_finished(object),
        ("", "Pod") => ["Succeeded", "Failed"].iter().any(|it| object["status"]["phase"] == *it),
        _ => false,
    }
}

fn waiting(reason: impl Into<String>) -> Readiness {
    Readiness::Waiting(reason.into())
}

fn unobserved() -> Readiness {
    waiting("its controller has not seen the latest change yet")
}

fn active<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Vec<&'a Pod> {
    pods.into_iter().filter(|pod| pod.is_active()).collect()
}

fn count_of(pods: &[&Pod], holds: impl Fn(&Pod) -> bool) -> i64 {
    pods.iter().filter(|pod| holds(pod)).count() as i64
}

/// Whether at least `expected` pods, and at least one, have ready containers.
fn have_ready_containers(pods: &[&Pod], expected: i64) -> bool {
    count_of(pods, |pod| pod.containers_ready) >= expected.max(1)
}
