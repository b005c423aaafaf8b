//! Needs that are certain, and the order of `resources`, which depends on those alone.

use super::fields::{CRD, DEPENDS_ON, GroupKind, MUTATION, NAMESPACE, string};
use super::graph::{Graph, needs_first};
use super::set::ObjectSet;
use super::{OrderError, Stage};
use crate::manifest::read_value;
use k8s::object::{Json, text};

/// Each text follows the annotation's key.
#[derive(Debug, thiserror::Error)]
enum AnnotationError {
    #[error(
        "has the invalid entry {entry:?}; write <group>/<Kind>/<name> or \
         <group>/namespaces/<namespace>/<Kind>/<name>, with an empty group for core kinds"
    )]
    ParseReference { entry: String },
    #[error("is not a YAML list")]
    ParseMutations,
    #[error(
        "names {kind} {id} of group {group:?}, which is not in this component; \
         use the dependsOn resource option for anything outside it"
    )]
    ObjectNotFound { group: String, kind: String, id: String },
}

/// Each object needs its Namespace and its CRD.
pub(super) fn add_namespaces_and_crds(set: &ObjectSet<'_>, graph: &mut Graph) {
    for member in set.indexes().filter(|member| set.kind(*member) != NAMESPACE) {
        let namespace = Some(set.namespace(member)).filter(|name| !name.is_empty());
        let namespace = namespace.and_then(|name| set.find_cluster_wide(NAMESPACE, name));
        let crd = set.crd_of(set.kind(member)).filter(|_| set.kind(member) != CRD);
        namespace.into_iter().chain(crd).for_each(|need| graph.declare(member, need));
    }
}

pub(super) fn add_annotated(set: &ObjectSet<'_>, graph: &mut Graph) -> Result<(), OrderError> {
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

type Reader = fn(&ObjectSet<'_>, usize, &str) -> Result<Vec<usize>, AnnotationError>;

fn depends_on(
    set: &ObjectSet<'_>,
    _member: usize,
    annotation: &str,
) -> Result<Vec<usize>, AnnotationError> {
    let need = |entry: &str| match entry.split('/').collect::<Vec<_>>()[..] {
        [group, kind, name] => find_referenced(set, (group, kind), "", name),
        [group, "namespaces", namespace, kind, name] => {
            find_referenced(set, (group, kind), namespace, name)
        }
        _ => Err(AnnotationError::ParseReference { entry: entry.into() }),
    };
    annotation.split(',').map(str::trim).map(need).collect()
}

fn mutation_sources(
    set: &ObjectSet<'_>,
    member: usize,
    annotation: &str,
) -> Result<Vec<usize>, AnnotationError> {
    let Ok(Json::Array(mutations)) = read_value("", annotation) else {
        return Err(AnnotationError::ParseMutations);
    };
    let need = |mutation: &Json| {
        let source = &mutation["sourceRef"];
        let in_version = string(&source["apiVersion"]).split_once('/').map(|(group, _)| group);
        let group = text(&source["group"]).or(in_version).unwrap_or_default();
        let namespace = text(&source["namespace"]).unwrap_or(set.namespace(member));
        find_referenced(set, (group, string(&source["kind"])), namespace, string(&source["name"]))
    };
    mutations.iter().map(need).collect()
}

fn find_referenced(
    set: &ObjectSet<'_>,
    kind: GroupKind,
    namespace: &str,
    name: &str,
) -> Result<usize, AnnotationError> {
    set.find(kind, namespace, name).ok_or_else(|| {
        let id = if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") };
        AnnotationError::ObjectNotFound { group: kind.0.into(), kind: kind.1.into(), id }
    })
}

/// Sorts by depth in the graph, then by kind, namespace and name. Hooks come last, so that turning them on
/// moves nothing else.
pub(super) fn listing(set: &ObjectSet<'_>, graph: &Graph) -> Result<Vec<usize>, OrderError> {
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
        (is_hook, layers[member], kind_rank(kind), kind, set.namespace(member), set.name(member))
    });
    Ok(listing)
}

fn cycle(set: &ObjectSet<'_>, member: usize, need: usize) -> OrderError {
    let (from, to) = (set.describe(member), set.describe(need));
    let problem = format!(
        "{from} depends on {to}, which leads back to it; break the cycle in the {DEPENDS_ON} annotations"
    );
    OrderError { member, problem }
}

fn kind_rank(kind: GroupKind) -> u8 {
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
