//! Servers that the API server calls when an object is written: webhooks and extension APIs.

use std::collections::HashMap;

use super::fields::{
    ADMISSION_GROUP, API_SERVICE, CRD, GroupKind, NAMESPACE, SERVICE, rule_includes, selects,
    string, strings,
};
use super::graph::Graph;
use super::outline::Labels;
use super::served::Served;
use super::set::ObjectSet;
use k8s::object::{Json, items};

const CONFIGURATIONS: [GroupKind; 2] = [
    (ADMISSION_GROUP, "MutatingWebhookConfiguration"),
    (ADMISSION_GROUP, "ValidatingWebhookConfiguration"),
];

pub(super) fn add(set: &ObjectSet<'_>, graph: &mut Graph, served: &mut Served) {
    let plurals: Vec<_> = set.by_kind.keys().map(|kind| (*kind, set.plural(*kind))).collect();
    for (webhook, servers) in webhooks(set) {
        order_after(set, &servers, covered(set, &plurals, webhook), graph, served);
    }
    for &api in set.of_kind(API_SERVICE) {
        let spec = &set.fields(api)["spec"];
        let Some(server) = Server::find(set, api, &spec["service"]) else { continue };
        let kinds = set.by_kind.iter().filter(|((group, _), _)| spec["group"] == *group);
        let covered = kinds.flat_map(|(_, members)| members).copied().collect();
        order_after(set, &[server], covered, graph, served);
    }
    for &crd in set.of_kind(CRD) {
        let spec = &set.fields(crd)["spec"];
        let service = &spec["conversion"]["webhook"]["clientConfig"]["service"];
        let Some(server) = Server::find(set, crd, service) else { continue };
        order_after(set, &[server], converted(set, spec), graph, served);
    }
}

#[derive(PartialEq)]
struct Server {
    /// The object that tells the API server to call it.
    registration: usize,
    service: usize,
    workloads: Vec<usize>,
}

impl Server {
    /// A server outside the set is not waited for, since it may be waiting for an object in it.
    fn find(set: &ObjectSet<'_>, registration: usize, service: &Json) -> Option<Self> {
        let service = set.find(SERVICE, string(&service["namespace"]), string(&service["name"]))?;
        let workloads = set.selected_workloads(service);
        (!workloads.is_empty()).then_some(Self { registration, service, workloads })
    }

    fn parts(&self) -> Vec<usize> {
        [&[self.registration, self.service], &self.workloads[..]].concat()
    }
}

/// The webhooks that hold writes up. Of those that cover the same objects, one stands for all.
fn webhooks<'a>(set: &ObjectSet<'a>) -> Vec<(&'a Json, Vec<Server>)> {
    let (mut webhooks, mut positions) = (Vec::<(_, Vec<_>)>::new(), HashMap::new());
    for &configuration in CONFIGURATIONS.iter().flat_map(|kind| set.of_kind(*kind)) {
        let object = set.object(configuration);
        let all = items(&object.fields["webhooks"]).iter();
        for webhook in all.filter(|hook| fails_closed(&object.api_version, hook)) {
            let service = &webhook["clientConfig"]["service"];
            let Some(server) = Server::find(set, configuration, service) else { continue };
            let coverage = ["rules", "namespaceSelector", "objectSelector", "matchConditions"];
            let position =
                *positions.entry(coverage.map(|key| &webhook[key])).or_insert_with(|| {
                    webhooks.push((webhook, Vec::new()));
                    webhooks.len() - 1
                });
            webhooks[position].1.push(server);
        }
    }
    webhooks.iter_mut().for_each(|(_, servers)| servers.dedup());
    webhooks
}

/// Puts the objects for which the servers are called after those.
fn order_after(
    set: &ObjectSet<'_>,
    servers: &[Server],
    mut covered: Vec<usize>,
    graph: &mut Graph,
    served: &mut Served,
) {
    let workloads: Vec<_> = servers.iter().flat_map(|it| &it.workloads).copied().collect();
    served.add(&workloads, &covered);
    covered = graph.infer(&covered, &servers.iter().flat_map(Server::parts).collect::<Vec<_>>());
    for server in servers {
        // A webhook would block the objects that its own server needs, so those come before its
        // configuration. The server itself does not, since many only get ready once that exists.
        let mut parts = graph.infer(&covered, &server.parts());
        if CONFIGURATIONS.contains(&set.kind(server.registration)) {
            parts.retain(|part| !set.members[*part].has_own_wait);
            graph.infer_each(&[server.registration], &parts);
        }
    }
}

/// A webhook that fails open holds nothing up, so waiting for it could only do harm.
fn fails_closed(api_version: &str, webhook: &Json) -> bool {
    match webhook["failurePolicy"].as_str() {
        Some(policy) => policy == "Fail",
        None => !api_version.ends_with("/v1beta1"),
    }
}

/// The objects that are written in another version than their CRD stores.
fn converted<'a>(set: &ObjectSet<'a>, spec: &'a Json) -> Vec<usize> {
    let stored = items(&spec["versions"]).iter().find(|version| version["storage"] == true);
    let stored = stored.map(|version| string(&version["name"]));
    let members = set.of_kind((string(&spec["group"]), string(&spec["names"]["kind"])));
    let version = |member: usize| set.object(member).api_version.rsplit('/').next();
    members.iter().copied().filter(|member| version(*member) != stored).collect()
}

/// The objects for which the webhook is called, and the workloads for whose pods it is.
fn covered<'a>(
    set: &ObjectSet<'a>,
    plurals: &[(GroupKind<'a>, String)],
    webhook: &Json,
) -> Vec<usize> {
    // `matchConditions` are not evaluated. They mostly exempt the built-in objects that a server needs.
    let has_conditions = !items(&webhook["matchConditions"]).is_empty();
    let mut covered = Vec::new();
    for (kind, plural) in plurals {
        if has_rule_for(webhook, kind.0, plural)
            && !CONFIGURATIONS.contains(kind)
            && (!has_conditions || set.is_custom(*kind))
        {
            let is_selected =
                |member: &&usize| selected(set, webhook, **member, &set.object(**member).labels);
            covered.extend(set.of_kind(*kind).iter().filter(is_selected));
        }
    }
    if has_rule_for(webhook, "", "pods") && !has_conditions {
        let is_selected =
            |workload: &&usize| selected(set, webhook, **workload, &set.pod(**workload).labels);
        covered.extend(set.workloads.iter().filter(is_selected));
    }
    covered
}

fn has_rule_for(webhook: &Json, group: &str, plural: &str) -> bool {
    items(&webhook["rules"]).iter().any(|rule| {
        let mut resources = strings(&rule["resources"]).map(|name| name.trim_end_matches("/*"));
        rule_includes(&rule["apiGroups"], group)
            && resources.any(|resource| resource == plural || resource == "*")
            && strings(&rule["operations"]).any(|operation| operation != "CONNECT")
    })
}

/// A namespace outside the set is taken to have no label but the one that holds its name.
fn selected(set: &ObjectSet<'_>, webhook: &Json, member: usize, labels: &Labels) -> bool {
    let name = if set.kind(member) == NAMESPACE { set.name(member) } else { set.namespace(member) };
    let namespace = set.find_cluster_wide(NAMESPACE, name).map(|it| set.object(it));
    let namespace_label = |key: &str| match key {
        "kubernetes.io/metadata.name" => Some(name),
        _ => namespace?.labels.get(key),
    };
    (name.is_empty() || selects(&webhook["namespaceSelector"], namespace_label))
        && selects(&webhook["objectSelector"], |key| labels.get(key))
}
