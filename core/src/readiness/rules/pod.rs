//! A pod is ready when its containers and its readiness gates are, or when it has succeeded.

use super::waiting;
use crate::object::{Json, Object};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{report_pods, warn_of_odd_initialized};
use crate::readiness::fields::condition;
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::Pod;

pub fn ready(object: &Json, inquiry: &mut Inquiry) -> Readiness {
    let pod = Pod::read(object);
    warn_of_odd_initialized(inquiry, &pod);
    let readiness = match pod.phase.as_str() {
        "Succeeded" => return Readiness::Ready,
        "Failed" => Readiness::Failed("its phase is Failed".into()),
        _ if is_stale(object) => return waiting("the kubelet has not seen the latest change yet"),
        _ if pod.ready && !pod.is_held_uninitialized() => return Readiness::Ready,
        "" => waiting("it has no status yet"),
        phase => waiting(format!("its phase is {phase}")),
    };
    report_pods(inquiry, &[&pod]);
    readiness
}

pub fn containers_ready(object: &Json, _: &mut Inquiry) -> bool {
    let pod = Pod::read(object);
    pod.containers_ready && !pod.is_held_uninitialized() && !is_stale(object)
}

/// Only recent kubelets say which generation they mean. The scheduler writes `status.observedGeneration`
/// too, and an older kubelet would never move that on.
fn is_stale(pod: &Json) -> bool {
    let observed = condition(pod, "Ready").and_then(|it| it["observedGeneration"].as_i64());
    observed.is_some() && observed < pod.generation()
}
