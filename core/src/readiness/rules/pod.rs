//! A pod is ready when its containers and its readiness gates are, or when it has succeeded.

use super::common::waiting;
use super::kind::KindRules;
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{report_pods, warn_of_invalid_initialized};
use crate::readiness::evaluation::Evaluation;
use crate::readiness::fields::condition;
use crate::readiness::related::Pod;
use k8s::object::{Json, Object};

pub(super) const KINDS: &[KindRules] = &[KindRules {
    containers_ready: Some(containers_ready),
    has_finished,
    ..KindRules::new(&[""], "Pod", ready)
}];

fn ready(object: &Json, evaluation: &mut Evaluation) -> Readiness {
    let pod = Pod::read(object);
    warn_of_invalid_initialized(evaluation, &pod);
    let readiness = match pod.phase.as_str() {
        "Succeeded" => return Readiness::Ready,
        "Failed" => Readiness::Failed("its phase is Failed".into()),
        _ if is_stale(object) => return waiting("the kubelet has not seen the latest change yet"),
        _ if pod.ready && !pod.is_marked_uninitialized() => return Readiness::Ready,
        "" => waiting("it has no status yet"),
        phase => waiting(format!("its phase is {phase}")),
    };
    report_pods(evaluation, &[&pod]);
    readiness
}

fn containers_ready(object: &Json, _: &mut Evaluation) -> bool {
    let pod = Pod::read(object);
    pod.containers_ready && !pod.is_marked_uninitialized() && !is_stale(object)
}

fn has_finished(pod: &Json) -> bool {
    ["Succeeded", "Failed"].iter().any(|it| pod["status"]["phase"] == *it)
}

/// Only recent kubelets put `observedGeneration` in a condition. The scheduler writes `status.observedGeneration`
/// too, and an older kubelet would never update that.
fn is_stale(pod: &Json) -> bool {
    let observed = condition(pod, "Ready").and_then(|it| it["observedGeneration"].as_i64());
    observed.is_some() && observed < pod.generation()
}
