//! The roles that a set's bindings need, and grant to each of its workloads.

use std::collections::HashMap;

use super::fields::{CLUSTER_ROLE, RBAC_GROUP, pairs, selects, string};
use super::graph::Graph;
use super::set::ObjectSet;
use k8s::object::{Json, items, text};

/// Each binding needs its role: without the verb `bind`, the server lets one grant only a role that it can check.
pub(super) fn add_roles(set: &ObjectSet<'_>, graph: &mut Graph) {
    for kind in ["RoleBinding", "ClusterRoleBinding"] {
        for &binding in set.of_kind((RBAC_GROUP, kind)) {
            graph.infer(&[binding], bound_role(set, binding).as_slice());
        }
    }
}

/// A service account's namespace and name.
pub(super) type Account<'a> = (&'a str, &'a str);

pub(super) struct Grants<'a> {
    by_account: HashMap<Account<'a>, Vec<Grant<'a>>>,
    /// Each bound role, followed by those that it aggregates.
    roles: HashMap<usize, Vec<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Grant<'a> {
    pub binding: usize,
    /// `None` if the bound role is not in the set.
    pub role: Option<usize>,
    /// `None` for the whole cluster.
    pub namespace: Option<&'a str>,
    pub is_cluster_admin: bool,
}

impl<'a> Grants<'a> {
    pub fn new(set: &ObjectSet<'a>) -> Self {
        let (mut by_account, mut roles) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        let cluster_roles = ClusterRoles::new(set);
        for (kind, is_namespaced) in [("RoleBinding", true), ("ClusterRoleBinding", false)] {
            for &binding in set.of_kind((RBAC_GROUP, kind)) {
                let object = set.fields(binding);
                let grant = Grant {
                    binding,
                    role: bound_role(set, binding),
                    namespace: is_namespaced.then(|| set.namespace(binding)),
                    is_cluster_admin: object["roleRef"]["name"] == "cluster-admin",
                };
                if let Some(role) = grant.role {
                    roles.entry(role).or_insert_with(|| cluster_roles.with_aggregated(set, role));
                }
                for subject in items(&object["subjects"]) {
                    if subject["kind"] == "ServiceAccount" {
                        let namespace =
                            text(&subject["namespace"]).unwrap_or(set.namespace(binding));
                        let account = (namespace, string(&subject["name"]));
                        by_account.entry(account).or_default().push(grant);
                    }
                }
            }
        }
        Self { by_account, roles }
    }

    pub fn to(&self, account: Account<'a>) -> &[Grant<'a>] {
        self.by_account.get(&account).map_or(&[], Vec::as_slice)
    }

    /// A bound role and those that it aggregates, as far as they are in the set.
    pub fn roles(&self, role: usize) -> &[usize] {
        self.roles.get(&role).map_or(&[], Vec::as_slice)
    }

    pub fn rules(&self, set: &ObjectSet<'a>, role: usize) -> impl Iterator<Item = &'a Json> {
        self.roles(role).iter().flat_map(|role| items(&set.fields(*role)["rules"]))
    }
}

pub(super) fn account_of<'a>(set: &ObjectSet<'a>, workload: usize) -> Account<'a> {
    (set.namespace(workload), set.pod(workload).account.as_deref().unwrap_or("default"))
}

fn bound_role(set: &ObjectSet<'_>, binding: usize) -> Option<usize> {
    let reference = &set.fields(binding)["roleRef"];
    let name = string(&reference["name"]);
    match string(&reference["kind"]) {
        "Role" => set.find((RBAC_GROUP, "Role"), set.namespace(binding), name),
        _ => set.find_cluster_wide(CLUSTER_ROLE, name),
    }
}

/// The set's ClusterRoles, by each of their labels.
struct ClusterRoles<'a>(HashMap<(&'a str, &'a str), Vec<usize>>);

impl<'a> ClusterRoles<'a> {
    fn new(set: &ObjectSet<'a>) -> Self {
        let mut by_label: HashMap<_, Vec<_>> = HashMap::new();
        for &role in set.of_kind(CLUSTER_ROLE) {
            for label in set.object(role).labels.pairs() {
                by_label.entry(label).or_default().push(role);
            }
        }
        Self(by_label)
    }

    fn with_aggregated(&self, set: &ObjectSet<'a>, role: usize) -> Vec<usize> {
        let mut roles = vec![role];
        for selector in items(&set.fields(role)["aggregationRule"]["clusterRoleSelectors"]) {
            let with_label = |label| self.0.get(&label).map_or(&[][..], Vec::as_slice);
            let fewest = pairs(&selector["matchLabels"]).map(with_label).min_by_key(|it| it.len());
            let candidates = fewest.unwrap_or(set.of_kind(CLUSTER_ROLE)).iter();
            let label =
                |role, key: &str| set.object(role).labels.get(key).filter(|it| !it.is_empty());
            roles.extend(candidates.filter(|it| selects(selector, |key| label(**it, key))));
        }
        roles
    }
}
