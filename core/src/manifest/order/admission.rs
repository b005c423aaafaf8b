//! Servers that the API server calls when an object is written: webhooks and extension APIs.

use std::collections::HashSet;

use super::graph::Graph;
use super::set::{
    CRD, GroupKind, NAMESPACE, ObjectSet, SERVICE, rule_includes, selects, string, strings,
};
use k8s::object::{Json, items};

const GROUP: &str = "admissionregistration.k8s.io";
const CONFIGURATIONS: [GroupKind; 2] =
    [(GROUP, "MutatingWebhookConfiguration"), (GROUP, "ValidatingWebhookConfiguration")];

/// Returns each workload with the objects for which it is called.
pub(super) fn add(set: &ObjectSet<'_>, graph: &mut Graph) -> HashSet<(usize, usize)> {
    let mut served = HashSet::new();
    let mut order_after_server =
        |registration: usize, service: &Json, covered: &dyn Fn() -> Vec<usize>| {
            let (namespace, name) = (string(&service["namespace"]), string(&service["name"]));
            // A server outside the set is not waited for, since it may be waiting for an object in it.
            let Some(service) = set.find(SERVICE, namespace, name) else { return };
            let servers = set.selected_workloads(service);
            if servers.is_empty() {
                return;
            }
            let covered = covered();
            served.extend(servers.iter().flat_map(|server| covered.iter().map(|m| (*server, *m))));
            let needs = [&[registration, service], &servers[..]].concat();
            // A webhook would block the objects that its own server needs, so those come before its
            // configuration. The server itself does not, since many only get ready once that exists.
            for part in graph.infer(&covered, &needs) {
                if CONFIGURATIONS.contains(&set.kind(registration))
                    && !set.members[part].has_own_wait
                {
                    graph.infer(&[registration], &[part]);
                }
            }
        };

    let plurals: Vec<_> = set.by_kind.keys().map(|kind| (*kind, set.plural(*kind))).collect();
    for &configuration in CONFIGURATIONS.iter().flat_map(|kind| set.of_kind(*kind)) {
        let object = set.object(configuration);
        for webhook in items(&object["webhooks"]).iter().filter(|hook| fails_closed(object, hook)) {
            order_after_server(configuration, &webhook["clientConfig"]["service"], &|| {
                covered(set, &plurals, webhook)
            });
        }
    }
    for &api in set.of_kind(("apiregistration.k8s.io", "APIService")) {
        let spec = &set.object(api)["spec"];
        order_after_server(api, &spec["service"], &|| {
            let kinds = set.by_kind.iter().filter(|((group, _), _)| spec["group"] == *group);
            kinds.flat_map(|(_, members)| members).copied().collect()
        });
    }
    for &crd in set.of_kind(CRD) {
        let spec = &set.object(crd)["spec"];
        order_after_server(crd, &spec["conversion"]["webhook"]["clientConfig"]["service"], &|| {
            converted(set, spec)
        });
    }
    served
}

/// A webhook that fails open holds nothing up, so waiting for it could only do harm.
fn fails_closed(configuration: &Json, webhook: &Json) -> bool {
    match webhook["failurePolicy"].as_str() {
        Some(policy) => policy == "Fail",
        None => !string(&configuration["apiVersion"]).ends_with("/v1beta1"),
    }
}

/// The objects that are written in another version than their CRD stores.
fn converted<'a>(set: &ObjectSet<'a>, spec: &'a Json) -> Vec<usize> {
    let stored = items(&spec["versions"]).iter().find(|version| version["storage"] == true);
    let stored = stored.map(|version| string(&version["name"]));
    let members = set.of_kind((string(&spec["group"]), string(&spec["names"]["kind"])));
    let version = |member: usize| string(&set.object(member)["apiVersion"]).rsplit('/').next();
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
                |member: &&usize| selected(set, webhook, **member, set.object(**member));
            covered.extend(set.of_kind(*kind).iter().filter(is_selected));
        }
    }
    if has_rule_for(webhook, "", "pods") && !has_conditions {
        let is_selected =
            |workload: &&usize| selected(set, webhook, **workload, set.pod(**workload));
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
fn selected(set: &ObjectSet<'_>, webhook: &Json, member: usize, labelled: &Json) -> bool {
    let name = if set.kind(member) == NAMESPACE { set.name(member) } else { set.namespace(member) };
    let namespace = set.find_cluster_wide(NAMESPACE, name).map_or(&Json::Null, |n| set.object(n));
    let namespace_label = |key: &str| match key {
        "kubernetes.io/metadata.name" => Some(name),
        _ => namespace["metadata"]["labels"][key].as_str(),
    };
    (name.is_empty() || selects(&webhook["namespaceSelector"], namespace_label))
        && selects(&webhook["objectSelector"], |key| labelled["metadata"]["labels"][key].as_str())
}
