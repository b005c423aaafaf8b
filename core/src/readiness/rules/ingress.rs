//! An Ingress of any API version is ready when it has a hostname or an IP.

use std::collections::BTreeSet;
use std::fmt;

use super::common::waiting;
use super::kind::KindRules;
use super::{endpoints, load_balancer};
use crate::readiness::Readiness;
use crate::readiness::evaluation::Evaluation;
use crate::readiness::related::{Relation, Service};
use k8s::object::{Json, Object, items, text};

pub(super) const KINDS: &[KindRules] = &[KindRules {
    endpoints: Some(endpoints),
    reachable: Some(reachable),
    ..KindRules::new(&["networking.k8s.io", "extensions"], "Ingress", ready)
}];

fn ready(object: &Json, evaluation: &mut Evaluation) -> Readiness {
    load_balancer::address(object, evaluation, || match Ingress::read(object).class {
        Some(class) => format!(
            "is a controller for the class \"{class}\" running, and set to publish its address?"
        ),
        None => "no ingressClassName and no default class, so is any controller serving it?".into(),
    })
}

fn endpoints(object: &Json, evaluation: &mut Evaluation) -> Readiness {
    // Every backend is judged before any result is used, so that their objects are fetched together.
    let backends = Ingress::read(object).backends;
    let verdicts: Vec<_> = backends.iter().map(|backend| backend.judge(evaluation)).collect();
    verdicts.into_iter().find(|it| *it != Readiness::Ready).unwrap_or(Readiness::Ready)
}

fn reachable(object: &Json, evaluation: &mut Evaluation) -> Readiness {
    load_balancer::reachable(object, evaluation, Ingress::read(object).ports)
}

/// What `extensions/v1beta1`, `networking.k8s.io/v1beta1` and `networking.k8s.io/v1` have in common.
struct Ingress<'a> {
    class: Option<&'a str>,
    /// Only the backends that are Services.
    backends: BTreeSet<Backend<'a>>,
    /// The TCP ports that clients connect to.
    ports: Vec<u16>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Backend<'a> {
    service: &'a str,
    port: Port<'a>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Port<'a> {
    Number(i64),
    Name(&'a str),
}

impl<'a> Ingress<'a> {
    fn read(object: &'a Json) -> Self {
        let spec = &object["spec"];
        let paths = items(&spec["rules"]).iter().flat_map(|rule| items(&rule["http"]["paths"]));
        let backends = [&spec["defaultBackend"], &spec["backend"]]
            .into_iter()
            .chain(paths.map(|path| &path["backend"]));
        Self {
            class: text(&spec["ingressClassName"])
                .or_else(|| object.annotation("kubernetes.io/ingress.class")),
            backends: backends.filter_map(Backend::read).collect(),
            ports: stated_ports(object).unwrap_or_else(|| usual_ports(object)),
        }
    }
}

impl<'a> Backend<'a> {
    /// A resource backend is no Service, and neither is the name of an AWS load balancer's action.
    fn read(backend: &'a Json) -> Option<Self> {
        let service = text(&backend["service"]["name"]).or(text(&backend["serviceName"]))?;
        let port = &backend["service"]["port"];
        let port = [&port["name"], &port["number"], &backend["servicePort"]]
            .into_iter()
            .find_map(|port| port.as_i64().map(Port::Number).or(text(port).map(Port::Name)))?;
        (port != Port::Name("use-annotation")).then_some(Self { service, port })
    }

    fn judge(&self, evaluation: &mut Evaluation) -> Readiness {
        let Self { service: name, port } = self;
        let service = match evaluation.query_required::<Service>(Relation::Services, name) {
            Ok(found) if found.is_empty() => {
                return waiting(format!("Service {name} does not exist"));
            }
            Ok(found) => found[0],
            Err(unknown) => return unknown,
        };
        let has_port = service
            .ports
            .iter()
            .any(|(number, name)| *port == Port::Number(*number) || *port == Port::Name(name));
        if !has_port && !service.external_name {
            return waiting(format!("Service {name} has no port {port}"));
        }
        match endpoints::judge(service, evaluation) {
            Readiness::Waiting(why) => waiting(format!("Service {name}: {why}")),
            other => other,
        }
    }
}

impl fmt::Display for Port<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "\"{name}\""),
        }
    }
}

/// The ports in an AWS load balancer's annotation, such as `[{"HTTPS": 443}]`, or else in the status.
fn stated_ports(object: &Json) -> Option<Vec<u16>> {
    let listeners = object.annotation("alb.ingress.kubernetes.io/listen-ports");
    let listeners: Json = listeners.and_then(|it| it.parse().ok()).unwrap_or_default();
    let annotated = items(&listeners).iter().filter_map(Json::as_object).flat_map(|it| it.values());
    let annotated = annotated.filter_map(|port| port.as_u64()?.try_into().ok()).collect();
    let published = load_balancer::entries(object).first();
    let published = published.map(|entry| load_balancer::tcp_ports(&entry["ports"]));
    [annotated, published.unwrap_or_default()]
        .into_iter()
        .find(|ports: &Vec<u16>| !ports.is_empty())
}

/// 443 if anything is served over TLS, and 80 if anything is not.
fn usual_ports(object: &Json) -> Vec<u16> {
    let tls = items(&object["spec"]["tls"]);
    let is_covered = |rule: &Json| {
        let host = text(&rule["host"]).unwrap_or_default();
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        tls.iter().map(|entry| items(&entry["hosts"])).any(|hosts| {
            hosts.is_empty()
                || hosts.iter().any(|it| it == host || it.as_str() == wildcard.as_deref())
        })
    };
    let only_tls = object.annotation("alb.ingress.kubernetes.io/certificate-arn").is_some()
        || object.annotation("kubernetes.io/ingress.allow-http") == Some("false")
        || !tls.is_empty() && items(&object["spec"]["rules"]).iter().all(is_covered);
    match (only_tls, tls.is_empty()) {
        (true, _) => vec![443],
        (false, true) => vec![80],
        (false, false) => vec![80, 443],
    }
}
