//! The address of a LoadBalancer Service or an Ingress, which programs read as an output.

use std::time::Duration;

use super::waiting;
use crate::object::{Json, items, text};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::report_latest_warning;
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::Probe;

/// Some controllers publish an entry without an address and leave it at that. Others fill it in.
const BLANK_ENTRY_WAIT: Duration = Duration::from_secs(5);
const HINT_AFTER: Duration = Duration::from_secs(30);

/// A Service never waits for pods: they may be waiting for its name.
pub fn service(service: &Json, inquiry: &mut Inquiry) -> Readiness {
    if service["spec"]["type"] != "LoadBalancer" {
        return Readiness::Ready;
    }
    address(service, inquiry, || match text(&service["spec"]["loadBalancerClass"]) {
        Some(class) => format!("is a controller for the load balancer class \"{class}\" running?"),
        None => "does this cluster have a load balancer controller?".into(),
    })
}

pub fn service_reachable(service: &Json, inquiry: &mut Inquiry) -> Readiness {
    if service["spec"]["type"] != "LoadBalancer" {
        inquiry.verdict.conclusive = true;
        return Readiness::Failed("waitFor: reachable needs a Service of type LoadBalancer".into());
    }
    reachable(service, inquiry, tcp_ports(&service["spec"]["ports"]))
}

pub fn address(
    object: &Json,
    inquiry: &mut Inquiry,
    likely_cause: impl FnOnce() -> String,
) -> Readiness {
    if !hosts(object).is_empty() {
        return Readiness::Ready;
    }
    if !entries(object).is_empty() && inquiry.status_has_stood(BLANK_ENTRY_WAIT) {
        inquiry.warn("its controller has accepted it, but published no hostname or IP".into());
        return Readiness::Ready;
    }
    report_latest_warning(inquiry, object);
    waiting(match inquiry.has_waited(HINT_AFTER) {
        true => format!(
            "no address yet: {} To go on without one, set the annotation pulumi.com/skipAwait: \"true\"",
            likely_cause()
        ),
        false => "no address yet".into(),
    })
}

pub fn reachable(object: &Json, inquiry: &mut Inquiry, ports: Vec<u16>) -> Readiness {
    let hosts = hosts(object);
    if hosts.is_empty() {
        return waiting("no address to connect to");
    }
    let addresses = hosts.join(", ");
    match inquiry.probe(Probe { hosts, ports }) {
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
