//! A custom resource depends on its operator, so that it is deleted while the operator can still
//! clear its finalizers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::fields::{rule_includes, strings};
use super::graph::Graph;
use super::rbac::{Account, Grants, account_of};
use super::served::Served;
use super::set::ObjectSet;
use k8s::object::Json;

pub(super) fn add<'a>(
    set: &ObjectSet<'a>,
    grants: &Grants<'a>,
    graph: &mut Graph,
    served: &mut Served,
) {
    let writers = Writers::new(set, grants);
    for (kind, members) in set.by_kind.iter().filter(|(kind, _)| set.is_custom(**kind)) {
        let plural = set.plural(*kind);
        let mut operators = writers.of(kind.0, &plural);
        // A rule for every group is weak evidence, since the workload may only be a user of the kind.
        if operators.is_empty() && set.crd_of(*kind).is_some() {
            operators = writers.of("*", &plural);
        }
        let mut by_namespace: HashMap<_, Vec<_>> = HashMap::new();
        for &member in members {
            by_namespace.entry(set.namespace(member)).or_default().push(member);
        }
        for (namespace, accounts) in operators {
            let within = namespace.map_or(Some(members), |name| by_namespace.get(name));
            let Some(within) = within else { continue };
            let workloads = accounts.iter().flat_map(|account| &writers.workloads[account]);
            let workloads: Vec<_> = workloads.copied().collect();
            graph.infer_each(within, &workloads);
            served.add(&workloads, within);
        }
    }
}

/// The workloads that RBAC lets update or patch objects, which marks them as their operators.
/// The role `None` is `cluster-admin`.
#[derive(Default)]
struct Writers<'a> {
    workloads: BTreeMap<Account<'a>, Vec<usize>>,
    /// Who has each role, and in which namespace.
    holders: HashMap<Option<usize>, Vec<(Option<&'a str>, Account<'a>)>>,
    /// The roles that may write, by group and resource as their rules spell them.
    roles: HashMap<(&'a str, &'a str), BTreeSet<Option<usize>>>,
}

impl<'a> Writers<'a> {
    fn new(set: &ObjectSet<'a>, grants: &Grants<'a>) -> Self {
        let mut writers = Self::default();
        for &workload in set.workloads.iter().filter(|workload| !set.is_job(**workload)) {
            writers.workloads.entry(account_of(set, workload)).or_default().push(workload);
        }
        for &account in writers.workloads.keys() {
            for grant in grants.to(account) {
                let roles = [grant.role.map(Some), grant.is_cluster_admin.then_some(None)];
                for role in roles.into_iter().flatten() {
                    writers.holders.entry(role).or_default().push((grant.namespace, account));
                }
            }
        }
        writers.roles.entry(("*", "*")).or_default().insert(None);
        let writes =
            |rule: &&Json| ["update", "patch"].iter().any(|v| rule_includes(&rule["verbs"], v));
        for &role in writers.holders.keys().flatten() {
            for rule in grants.rules(set, role).filter(writes) {
                for group in strings(&rule["apiGroups"]) {
                    for resource in strings(&rule["resources"]) {
                        writers.roles.entry((group, resource)).or_default().insert(Some(role));
                    }
                }
            }
        }
        writers
    }

    /// The accounts that may write a resource, by namespace. `None` is the whole cluster.
    fn of(&self, group: &str, plural: &str) -> BTreeMap<Option<&'a str>, BTreeSet<Account<'a>>> {
        let roles = [plural, "*"].map(|resource| self.roles.get(&(group, resource)));
        let holders = roles.into_iter().flatten().flatten().filter_map(|it| self.holders.get(it));
        let mut accounts: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (namespace, account) in holders.flatten() {
            accounts.entry(*namespace).or_default().insert(*account);
        }
        accounts
    }
}
