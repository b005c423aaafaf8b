//! A custom resource depends on its operator, so that it is deleted while the operator can still
//! clear its finalizers.

use std::collections::HashMap;

use super::graph::Graph;
use super::rbac::Grants;
use super::set::{ObjectSet, rule_includes, strings};
use k8s::object::Json;

/// An RBAC rule that lets a workload update or patch objects, which marks it as their operator.
struct WritePermission<'a> {
    workload: usize,
    namespace: Option<&'a str>,
    /// `None` for every resource.
    rule: Option<&'a Json>,
}

/// Returns each operator with its custom resources.
pub(super) fn add(
    set: &ObjectSet<'_>,
    grants: &Grants<'_>,
    graph: &mut Graph,
) -> Vec<(usize, usize)> {
    let permissions = permissions_by_group(set, grants);
    let mut served = Vec::new();
    for (kind, members) in set.by_kind.iter().filter(|(kind, _)| set.is_custom(**kind)) {
        let plural = set.plural(*kind);
        let covers = |permission: &&WritePermission| {
            permission.rule.is_none_or(|r| rule_includes(&r["resources"], &plural))
        };
        let holders = |group| permissions.get(group).into_iter().flatten().filter(covers).collect();
        let mut operators: Vec<_> = holders(kind.0);
        // A rule for every group is weak evidence, since the workload may only be a user of the kind.
        if operators.is_empty() && set.crd_of(*kind).is_some() {
            operators = holders("*");
        }
        let mut by_namespace: HashMap<_, Vec<_>> = HashMap::new();
        for &member in members {
            by_namespace.entry(set.namespace(member)).or_default().push(member);
        }
        for permission in operators {
            let within = permission.namespace.map_or(Some(members), |name| by_namespace.get(name));
            let within = within.map_or(&[][..], Vec::as_slice);
            graph.infer(within, &[permission.workload]);
            served.extend(within.iter().map(|member| (permission.workload, *member)));
        }
    }
    served
}

fn permissions_by_group<'a>(
    set: &ObjectSet<'a>,
    grants: &Grants<'a>,
) -> HashMap<&'a str, Vec<WritePermission<'a>>> {
    let mut permissions: HashMap<_, Vec<_>> = HashMap::new();
    for &workload in set.workloads.iter().filter(|workload| !set.is_job(**workload)) {
        for grant in grants.to(set, workload) {
            let permission = |rule| WritePermission { workload, namespace: grant.namespace, rule };
            if grant.is_cluster_admin {
                permissions.entry("*").or_default().push(permission(None));
            }
            let writes =
                |rule: &&Json| ["update", "patch"].iter().any(|v| rule_includes(&rule["verbs"], v));
            for rule in grant.rules(set).filter(writes) {
                for group in strings(&rule["apiGroups"]) {
                    permissions.entry(group).or_default().push(permission(Some(rule)));
                }
            }
        }
    }
    permissions
}
