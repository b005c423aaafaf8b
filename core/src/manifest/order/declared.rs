//! Needs that are certain, and the order of `resources`, which depends on those alone.

use super::graph::Graph;
use super::set::{CRD, GroupKind, NAMESPACE, Set, string};
use super::{OrderError, Stage, needs_first};
use crate::manifest::read_value;
use crate::object::{Json, Object, text};

const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
const MUTATION: &str = "config.kubernetes.io/apply-time-mutation";

/// Each object needs its Namespace and its CRD.
pub(super) fn add_containers(set: &Set<'_>, graph: &mut Graph) {
    for member in set.indexes().filter(|member| set.kind(*member) != NAMESPACE) {
        let namespace = set.object(member).namespace();
        let namespace = namespace.and_then(|name| set.find_cluster_wide(NAMESPACE, name));
        let crd = set.crd_of(set.kind(member)).filter(|_| set.kind(member) != CRD);
        namespace.into_iter().chain(crd).for_each(|need| graph.declare(member, need));
    }
}

pub(super) fn add_annotated(set: &Set<'_>, graph: &mut Graph) -> Result<(), OrderError> {
    for member in set.indexes() {
        for (key, read) in [(DEPENDS_ON, depends_on as Reader), (MUTATION, mutation_sources)] {
            let Some(annotation) = set.object(member).annotation(key) else { continue };
            let needs = read(set, member, annotation).map_err(|problem| OrderError {
                member,
                problem: format!("{}: the annotation {key} {problem}", set.describe(member)),
            })?;
            needs.into_iter().for_each(|need| graph.declare(member, need));
        }
    }
    Ok(())
}

type Reader = fn(&Set<'_>, usize, &str) -> Result<Vec<usize>, String>;

fn depends_on(set: &Set<'_>, _member: usize, annotation: &str) -> Result<Vec<usize>, String> {
    let need = |entry: &str| match entry.split('/').collect::<Vec<_>>()[..] {
        [group, kind, name] => sibling(set, (group, kind), "", name),
        [group, "namespaces", namespace, kind, name] => {
            sibling(set, (group, kind), namespace, name)
        }
        _ => Err(format!(
            "has the entry {entry:?}; write <group>/<Kind>/<name> or \
             <group>/namespaces/<namespace>/<Kind>/<name>, with an empty group for core kinds"
        )),
    };
    annotation.split(',').map(str::trim).map(need).collect()
}

fn mutation_sources(set: &Set<'_>, member: usize, annotation: &str) -> Result<Vec<usize>, String> {
    let Ok(Json::Array(mutations)) = read_value("", annotation) else {
        return Err("is not a YAML list".into());
    };
    let need = |mutation: &Json| {
        let source = &mutation["sourceRef"];
        let in_version = string(&source["apiVersion"]).split_once('/').map(|(group, _)| group);
        let group = text(&source["group"]).or(in_version).unwrap_or_default();
        let namespace = text(&source["namespace"]).unwrap_or(set.namespace(member));
        sibling(set, (group, string(&source["kind"])), namespace, string(&source["name"]))
    };
    mutations.iter().map(need).collect()
}

fn sibling(set: &Set<'_>, kind: GroupKind, namespace: &str, name: &str) -> Result<usize, String> {
    set.find(kind, namespace, name).ok_or_else(|| {
        let id = if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") };
        format!(
            "names {} {id} of group {:?}, which is not in this component; \
             use the dependsOn resource option for anything outside it",
            kind.1, kind.0
        )
    })
}

/// By layer of need, then by kind, namespace and name. Hooks come last, so that turning them on
/// moves nothing else.
pub(super) fn listing(set: &Set<'_>, graph: &Graph) -> Result<Vec<usize>, OrderError> {
    let needs = graph.needs();
    let mut layers: Vec<Option<usize>> = vec![None; needs.len()];
    let mut listing = needs_first(needs);
    for &member in &listing {
        let mut layer = 0;
        for &need in &needs[member] {
            let below = layers[need].ok_or_else(|| cycle(set, member, need))?;
            layer = layer.max(below + 1);
        }
        layers[member] = Some(layer);
    }
    listing.sort_by_cached_key(|&member| {
        let kind = set.kind(member);
        let is_hook = set.members[member].stage != Stage::Main;
        (is_hook, layers[member], rank(kind), kind, set.namespace(member), set.name(member))
    });
    Ok(listing)
}

fn cycle(set: &Set<'_>, member: usize, need: usize) -> OrderError {
    let (from, to) = (set.describe(member), set.describe(need));
    let problem = format!(
        "{from} depends on {to}, which leads back to it; break the cycle in the {DEPENDS_ON} annotations"
    );
    OrderError { member, problem }
}

fn rank(kind: GroupKind) -> u8 {
    match kind {
        NAMESPACE => 0,
        ("", "ResourceQuota") => 1,
        ("storage.k8s.io", "StorageClass") => 2,
        CRD => 3,
        ("admissionregistration.k8s.io", "MutatingWebhookConfiguration") => 4,
        ("", "ServiceAccount") => 5,
        ("extensions" | "policy", "PodSecurityPolicy") => 6,
        ("rbac.authorization.k8s.io", "Role") => 7,
        ("rbac.authorization.k8s.io", "ClusterRole") => 8,
        ("rbac.authorization.k8s.io", "RoleBinding") => 9,
        ("rbac.authorization.k8s.io", "ClusterRoleBinding") => 10,
        ("", "ConfigMap") => 11,
        ("", "Secret") => 12,
        ("", "Service") => 13,
        ("", "LimitRange") => 14,
        ("scheduling.k8s.io", "PriorityClass") => 15,
        ("extensions" | "apps", "Deployment") => 16,
        ("apps", "StatefulSet") => 17,
        ("batch", "CronJob") => 18,
        ("policy", "PodDisruptionBudget") => 19,
        ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration") => 21,
        _ => 20,
    }
}
