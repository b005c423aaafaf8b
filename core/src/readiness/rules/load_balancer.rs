//! The address of a LoadBalancer Service or an Ingress, which programs read as an output.

use std::time::Duration;

use super::common::waiting;
use super::endpoints;
use super::kind::{Awaited, KindRules};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::report_latest_warning;
use crate::readiness::evaluation::Evaluation;
use crate::readiness::related::Probe;
use k8s::object::{Json, items, text};

pub(super) const KINDS: &[KindRules] = &[KindRules {
    awaited: Awaited::If(is_load_balancer),
    endpoints: Some(endpoints::of_service),
    reachable: Some(service_reachable),
    ..KindRules::new(&[""], "Service", service)
}];

/// Some controllers publish an entry that never gets an address. Others add it within this time.
const BLANK_ENTRY_WAIT: Duration = Duration::from_secs(5);
const HINT_AFTER: Duration = Duration::from_secs(30);

fn is_load_balancer(service: &Json) -> bool {
    service["spec"]["type"] == "LoadBalancer"
}

/// A Service never waits for pods: they may be waiting for its name.
fn service(service: &Json, evaluation: &mut Evaluation) -> Readiness {
    if !is_load_balancer(service) {
        return Readiness::Ready;
    }
    address(service, evaluation, || match text(&service["spec"]["loadBalancerClass"]) {
        Some(class) => format!("is a controller for the load balancer class \"{class}\" running?"),
        None => "is a load balancer controller running in this cluster?".into(),
    })
}

fn service_reachable(service: &Json, evaluation: &mut Evaluation) -> Readiness {
    if !is_load_balancer(service) {
        evaluation.verdict.conclusive = true;
        return Readiness::Failed("waitFor: reachable needs a Service of type LoadBalancer".into());
    }
    reachable(service, evaluation, tcp_ports(&service["spec"]["ports"]))
}

pub fn address(
    object: &Json,
    evaluation: &mut Evaluation,
    likely_cause: impl FnOnce() -> String,
) -> Readiness {
    if !hosts(object).is_empty() {
        return Readiness::Ready;
    }
    if !entries(object).is_empty() && evaluation.status_unchanged_for(BLANK_ENTRY_WAIT) {
        evaluation.warn("its controller has accepted it, but published no hostname or IP".into());
        return Readiness::Ready;
    }
    report_latest_warning(evaluation, object);
    waiting(match evaluation.has_waited(HINT_AFTER) {
        true => format!(
            "no address yet: {} To go on without an address, set the annotation pulumi.com/skipAwait: \"true\"",
            likely_cause()
        ),
        false => "no address yet".into(),
    })
}

pub fn reachable(object: &Json, evaluation: &mut Evaluation, ports: Vec<u16>) -> Readiness {
    let hosts = hosts(object);
    if hosts.is_empty() {
        return waiting("no address to connect to");
    }
    let addresses = hosts.join(", ");
    match evaluation.probe(Probe { hosts, ports }) {
        Some(Ok(())) => Readiness::Ready,
        Some(Err(why)) => waiting(format!("not reachable yet: {why}")),
        None => waiting(format!("no connection has been made to {addresses}")),
    }
}

pub fn entries(object: &Json) -> &[Json] {
    items(&object["status"]["loadBalancer"]["ingress"])
}

pub fn tcp_ports(ports: &Json) -> Vec<u16> {
    items(ports)
        .iter()
        .filter(|port| text(&port["protocol"]).is_none_or(|protocol| protocol == "TCP"))
        .filter_map(|port| port["port"].as_u64()?.try_into().ok())
        .collect()
}

/// A hostname comes before an IP, since it is what clients will use and may take longer to work.
fn hosts(object: &Json) -> Vec<String> {
    let entries = entries(object).iter();
    entries.filter_map(|it| text(&it["hostname"]).or(text(&it["ip"]))).map(Into::into).collect()
}
