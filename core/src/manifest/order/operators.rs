//! A custom resource follows its operator, so that it is deleted while the operator can still
//! clear its finalizers.

use std::collections::HashMap;

use super::graph::Graph;
use super::rbac::Grants;
use super::set::{Set, admits, strings};
use crate::object::Json;

/// A workload's right to change objects.
struct Right<'a> {
    workload: usize,
    namespace: Option<&'a str>,
    /// `None` for every resource.
    rule: Option<&'a Json>,
}

/// Returns each operator with its custom resources.
pub(super) fn add(set: &Set<'_>, grants: &Grants<'_>, graph: &mut Graph) -> Vec<(usize, usize)> {
    let rights = rights_by_group(set, grants);
    let mut served = Vec::new();
    for (kind, members) in set.by_kind.iter().filter(|(kind, _)| set.is_custom(**kind)) {
        let plural = set.plural(*kind);
        let covers = |right: &&Right| right.rule.is_none_or(|r| admits(&r["resources"], &plural));
        let holders = |group| rights.get(group).into_iter().flatten().filter(covers).collect();
        let mut operators: Vec<_> = holders(kind.0);
        // Rights to everything are weak evidence: their holder may as well be a client of the kind.
        if operators.is_empty() && set.crd_of(*kind).is_some() {
            operators = holders("*");
        }
        let mut by_namespace: HashMap<_, Vec<_>> = HashMap::new();
        for &member in members {
            by_namespace.entry(set.namespace(member)).or_default().push(member);
        }
        for right in operators {
            let within = right.namespace.map_or(Some(members), |name| by_namespace.get(name));
            let within = within.map_or(&[][..], Vec::as_slice);
            graph.infer(within, &[right.workload]);
            served.extend(within.iter().map(|member| (right.workload, *member)));
        }
    }
    served
}

fn rights_by_group<'a>(set: &Set<'a>, grants: &Grants<'a>) -> HashMap<&'a str, Vec<Right<'a>>> {
    let mut rights: HashMap<_, Vec<_>> = HashMap::new();
    for &workload in set.workloads.iter().filter(|workload| !set.is_job(**workload)) {
        for grant in grants.to(set, workload) {
            let right = |rule| Right { workload, namespace: grant.namespace, rule };
            if grant.is_cluster_admin {
                rights.entry("*").or_default().push(right(None));
            }
            let writes =
                |rule: &&Json| ["update", "patch"].iter().any(|v| admits(&rule["verbs"], v));
            for rule in grant.rules(set).filter(writes) {
                for group in strings(&rule["apiGroups"]) {
                    rights.entry(group).or_default().push(right(Some(rule)));
                }
            }
        }
    }
    rights
}
