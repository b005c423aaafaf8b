//! The roles that a set's bindings need, and grant to each of its workloads.

use std::collections::HashMap;

use super::graph::Graph;
use super::set::{ObjectSet, selects, string};
use k8s::object::{Json, Object, items, text};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Each binding needs its role: without the verb `bind`, the server lets one grant only a role that it can check.
pub(super) fn add_roles(set: &ObjectSet<'_>, graph: &mut Graph) {
    for kind in ["RoleBinding", "ClusterRoleBinding"] {
        for &binding in set.of_kind((GROUP, kind)) {
            graph.infer(&[binding], bound_role(set, binding).as_slice());
        }
    }
}

/// The grants to each service account, by its namespace and name.
pub(super) struct Grants<'a>(HashMap<(&'a str, &'a str), Vec<Grant<'a>>>);

#[derive(Clone)]
pub(super) struct Grant<'a> {
    pub binding: usize,
    /// The bound role and those that it aggregates, as far as they are in the set.
    pub roles: Vec<usize>,
    /// `None` for the whole cluster.
    pub namespace: Option<&'a str>,
    pub is_cluster_admin: bool,
}

impl<'a> Grants<'a> {
    pub fn new(set: &ObjectSet<'a>) -> Self {
        let mut grants: HashMap<_, Vec<_>> = HashMap::new();
        for (kind, is_namespaced) in [("RoleBinding", true), ("ClusterRoleBinding", false)] {
            for &binding in set.of_kind((GROUP, kind)) {
                let object = set.object(binding);
                let grant = Grant {
                    binding,
                    roles: roles(set, binding),
                    namespace: is_namespaced.then(|| set.namespace(binding)),
                    is_cluster_admin: object["roleRef"]["name"] == "cluster-admin",
                };
                for subject in items(&object["subjects"]) {
                    if subject["kind"] == "ServiceAccount" {
                        let namespace =
                            text(&subject["namespace"]).unwrap_or(set.namespace(binding));
                        let account = (namespace, string(&subject["name"]));
                        grants.entry(account).or_default().push(grant.clone());
                    }
                }
            }
        }
        Self(grants)
    }

    pub fn to(&self, set: &ObjectSet<'a>, workload: usize) -> &[Grant<'a>] {
        let account = (set.namespace(workload), service_account(set.pod(workload)));
        self.0.get(&account).map_or(&[], Vec::as_slice)
    }
}

impl Grant<'_> {
    pub fn rules<'a>(&self, set: &ObjectSet<'a>) -> impl Iterator<Item = &'a Json> {
        self.roles.iter().flat_map(|role| items(&set.object(*role)["rules"]))
    }
}

pub(super) fn service_account(pod: &Json) -> &str {
    let spec = &pod["spec"];
    text(&spec["serviceAccountName"]).or(text(&spec["serviceAccount"])).unwrap_or("default")
}

fn bound_role(set: &ObjectSet<'_>, binding: usize) -> Option<usize> {
    let reference = &set.object(binding)["roleRef"];
    let name = string(&reference["name"]);
    match string(&reference["kind"]) {
        "Role" => set.find((GROUP, "Role"), set.namespace(binding), name),
        _ => set.find_cluster_wide((GROUP, "ClusterRole"), name),
    }
}

fn roles(set: &ObjectSet<'_>, binding: usize) -> Vec<usize> {
    let Some(role) = bound_role(set, binding) else { return Vec::new() };
    let selectors = items(&set.object(role)["aggregationRule"]["clusterRoleSelectors"]);
    let aggregated = selectors.iter().flat_map(|selector| {
        let candidates = set.of_kind((GROUP, "ClusterRole")).iter().copied();
        candidates.filter(|part| selects(selector, |key| set.object(*part).label(key)))
    });
    std::iter::once(role).chain(aggregated).collect()
}
