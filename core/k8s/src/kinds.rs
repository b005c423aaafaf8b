//! What is known about the built-in kinds without asking a server.

use crate::object::Gvk;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Namespaced,
    Cluster,
}

/// Each built-in group with its namespaced kinds and its cluster-scoped ones, in any version.
const GROUPS: &[(&str, &str, &str)] = &[
    (
        "",
        "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("auditregistration.k8s.io", "", "AuditSink"),
    ("authentication.k8s.io", "", "SelfSubjectReview TokenReview"),
    (
        "authorization.k8s.io",
        "LocalSubjectAccessReview",
        "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    ),
    ("autoscaling", "HorizontalPodAutoscaler", ""),
    ("batch", "CronJob Job", ""),
    (
        "certificates.k8s.io",
        "PodCertificateRequest",
        "CertificateSigningRequest ClusterTrustBundle",
    ),
    ("coordination.k8s.io", "Lease LeaseCandidate", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    ("events.k8s.io", "Event", ""),
    ("extensions", "DaemonSet Deployment Ingress NetworkPolicy ReplicaSet", "PodSecurityPolicy"),
    ("flowcontrol.apiserver.k8s.io", "", "FlowSchema PriorityLevelConfiguration"),
    ("internal.apiserver.k8s.io", "", "StorageVersion"),
    (
        "networking.k8s.io",
        "Ingress NetworkPolicy",
        "ClusterCIDR IPAddress IngressClass ServiceCIDR",
    ),
    ("node.k8s.io", "", "RuntimeClass"),
    ("policy", "PodDisruptionBudget", "PodSecurityPolicy"),
    ("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    (
        "resource.k8s.io",
        "PodScheduling PodSchedulingContext ResourceClaim ResourceClaimParameters ResourceClaimTemplate \
         ResourceClassParameters",
        "DeviceClass DeviceTaintRule ResourceClass ResourceSlice",
    ),
    ("scheduling.k8s.io", "PodGroup Workload", "PriorityClass"),
    ("settings.k8s.io", "PodPreset", ""),
    (
        "storage.k8s.io",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
    ("storagemigration.k8s.io", "", "StorageVersionMigration"),
];

/// The newest release that [`REMOVED`] knows. Later removals are those that this release announces.
pub const NEWEST_MINOR: u32 = 35;

/// API versions that Kubernetes removes: version, kind (empty for all), the 1.x release, the successor.
const REMOVED: &[(&str, &str, u32, &str)] = &[
    (
        "admissionregistration.k8s.io/v1beta1",
        "MutatingWebhookConfiguration",
        22,
        "admissionregistration.k8s.io/v1",
    ),
    (
        "admissionregistration.k8s.io/v1beta1",
        "ValidatingWebhookConfiguration",
        22,
        "admissionregistration.k8s.io/v1",
    ),
    (
        "admissionregistration.k8s.io/v1alpha1",
        "ValidatingAdmissionPolicy",
        32,
        "admissionregistration.k8s.io/v1",
    ),
    (
        "admissionregistration.k8s.io/v1alpha1",
        "ValidatingAdmissionPolicyBinding",
        32,
        "admissionregistration.k8s.io/v1",
    ),
    (
        "admissionregistration.k8s.io/v1alpha1",
        "MutatingAdmissionPolicy",
        38,
        "admissionregistration.k8s.io/v1beta1",
    ),
    (
        "admissionregistration.k8s.io/v1alpha1",
        "MutatingAdmissionPolicyBinding",
        38,
        "admissionregistration.k8s.io/v1beta1",
    ),
    (
        "admissionregistration.k8s.io/v1beta1",
        "ValidatingAdmissionPolicy",
        34,
        "admissionregistration.k8s.io/v1",
    ),
    (
        "admissionregistration.k8s.io/v1beta1",
        "ValidatingAdmissionPolicyBinding",
        34,
        "admissionregistration.k8s.io/v1",
    ),
    (
        "admissionregistration.k8s.io/v1beta1",
        "MutatingAdmissionPolicy",
        40,
        "admissionregistration.k8s.io/v1",
    ),
    (
        "admissionregistration.k8s.io/v1beta1",
        "MutatingAdmissionPolicyBinding",
        40,
        "admissionregistration.k8s.io/v1",
    ),
    ("apiextensions.k8s.io/v1beta1", "", 22, "apiextensions.k8s.io/v1"),
    ("apiregistration.k8s.io/v1beta1", "", 22, "apiregistration.k8s.io/v1"),
    ("apps/v1beta1", "", 16, "apps/v1"),
    ("apps/v1beta2", "", 16, "apps/v1"),
    ("autoscaling/v2beta1", "", 25, "autoscaling/v2"),
    ("autoscaling/v2beta2", "", 26, "autoscaling/v2"),
    ("batch/v1beta1", "", 25, "batch/v1"),
    ("certificates.k8s.io/v1beta1", "CertificateSigningRequest", 22, "certificates.k8s.io/v1"),
    ("certificates.k8s.io/v1alpha1", "ClusterTrustBundle", 37, "certificates.k8s.io/v1beta1"),
    ("coordination.k8s.io/v1beta1", "Lease", 22, "coordination.k8s.io/v1"),
    ("discovery.k8s.io/v1beta1", "", 25, "discovery.k8s.io/v1"),
    ("events.k8s.io/v1beta1", "", 25, "events.k8s.io/v1"),
    ("extensions/v1beta1", "Ingress", 22, "networking.k8s.io/v1"),
    ("extensions/v1beta1", "NetworkPolicy", 16, "networking.k8s.io/v1"),
    ("extensions/v1beta1", "PodSecurityPolicy", 16, "Pod Security Admission"),
    ("extensions/v1beta1", "", 16, "apps/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta1", "", 26, "flowcontrol.apiserver.k8s.io/v1beta3"),
    ("flowcontrol.apiserver.k8s.io/v1beta2", "", 29, "flowcontrol.apiserver.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta3", "", 32, "flowcontrol.apiserver.k8s.io/v1"),
    ("networking.k8s.io/v1beta1", "Ingress", 22, "networking.k8s.io/v1"),
    ("networking.k8s.io/v1beta1", "IngressClass", 22, "networking.k8s.io/v1"),
    ("networking.k8s.io/v1beta1", "IPAddress", 37, "networking.k8s.io/v1"),
    ("networking.k8s.io/v1beta1", "ServiceCIDR", 37, "networking.k8s.io/v1"),
    ("node.k8s.io/v1beta1", "", 25, "node.k8s.io/v1"),
    ("policy/v1beta1", "PodDisruptionBudget", 25, "policy/v1"),
    ("policy/v1beta1", "PodSecurityPolicy", 25, "Pod Security Admission"),
    ("rbac.authorization.k8s.io/v1beta1", "", 22, "rbac.authorization.k8s.io/v1"),
    ("resource.k8s.io/v1beta1", "", 38, "resource.k8s.io/v1"),
    ("resource.k8s.io/v1beta2", "DeviceClass", 39, "resource.k8s.io/v1"),
    ("resource.k8s.io/v1beta2", "ResourceClaim", 39, "resource.k8s.io/v1"),
    ("resource.k8s.io/v1beta2", "ResourceClaimTemplate", 39, "resource.k8s.io/v1"),
    ("resource.k8s.io/v1beta2", "ResourceSlice", 39, "resource.k8s.io/v1"),
    ("scheduling.k8s.io/v1beta1", "PriorityClass", 22, "scheduling.k8s.io/v1"),
    ("storage.k8s.io/v1alpha1", "CSIStorageCapacity", 24, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1alpha1", "VolumeAttachment", 24, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1alpha1", "VolumeAttributesClass", 35, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", "VolumeAttributesClass", 37, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", "CSIDriver", 22, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", "CSINode", 22, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", "CSIStorageCapacity", 27, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", "StorageClass", 22, "storage.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", "VolumeAttachment", 22, "storage.k8s.io/v1"),
];

fn kinds_of(group: &str) -> impl Iterator<Item = (&'static str, Scope)> {
    GROUPS.iter().filter(move |row| row.0 == group).flat_map(|(_, namespaced, cluster)| {
        let namespaced = namespaced.split_ascii_whitespace().map(|kind| (kind, Scope::Namespaced));
        namespaced.chain(cluster.split_ascii_whitespace().map(|kind| (kind, Scope::Cluster)))
    })
}

/// The scope of a built-in kind, and `None` for any other.
pub fn scope(gvk: &Gvk) -> Option<Scope> {
    kinds_of(&gvk.group).find(|(kind, _)| *kind == gvk.kind).map(|(_, scope)| scope)
}

pub fn is_built_in(gvk: &Gvk) -> bool {
    scope(gvk).is_some()
}

/// Whether the API server itself owns the group, so that waiting will not make a missing kind appear.
pub fn is_built_in_group(group: &str) -> bool {
    GROUPS.iter().any(|row| row.0 == group)
}

/// Whether a CRD or an APIService may add the group, whose name must then have a dot.
pub fn is_extension_group(group: &str) -> bool {
    group.contains('.') && !is_built_in_group(group)
}

/// Whether this is a built-in list such as `ConfigMapList`, which is no object of its own.
pub fn is_built_in_list(gvk: &Gvk) -> bool {
    gvk.kind.strip_suffix("List").is_some_and(|item| {
        (item.is_empty() && gvk.group.is_empty())
            || kinds_of(&gvk.group).any(|(kind, _)| kind == item)
    })
}

/// Whether Kubernetes gives an object of this kind no dependents that run or hold anything. Those of
/// a Service are its EndpointSlices.
pub fn has_no_dependents_to_await(gvk: &Gvk) -> bool {
    match gvk.group_kind() {
        ("", kind) => matches!(
            kind,
            "ConfigMap"
                | "Endpoints"
                | "LimitRange"
                | "ResourceQuota"
                | "Secret"
                | "Service"
                | "ServiceAccount"
        ),
        ("autoscaling" | "policy" | "rbac.authorization.k8s.io", _) => is_built_in(gvk),
        other => other == ("networking.k8s.io", "NetworkPolicy"),
    }
}

pub fn is_crd(gvk: &Gvk) -> bool {
    gvk.group_kind() == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

pub fn is_beta_crd(gvk: &Gvk) -> bool {
    is_crd(gvk) && gvk.version == "v1beta1"
}

pub fn is_claim(gvk: &Gvk) -> bool {
    gvk.group_kind() == ("", "PersistentVolumeClaim")
}

pub fn is_namespace(gvk: &Gvk) -> bool {
    gvk.group_kind() == ("", "Namespace")
}

pub fn is_secret(gvk: &Gvk) -> bool {
    gvk.group_kind() == ("", "Secret")
}

/// Whether a field of this name in a built-in kind holds JSON of the user's own, in which a key may have any name.
pub fn is_free_form(gvk: &Gvk, field: &str) -> bool {
    is_crd(gvk) && field == "spec"
        || gvk.kind == "ControllerRevision" && field == "data"
        || gvk.group == "resource.k8s.io" && field == "opaque"
}

/// The built-in kinds of a group.
pub fn in_group(group: &str) -> impl Iterator<Item = &'static str> {
    kinds_of(group).map(|(kind, _)| kind)
}

/// The groups that have a built-in kind of this name, the obsolete `extensions` last.
pub fn groups_of(kind: &str) -> Vec<&'static str> {
    let mut groups: Vec<_> = GROUPS
        .iter()
        .map(|row| row.0)
        .filter(|group| kinds_of(group).any(|(known, _)| known == kind))
        .collect();
    groups.sort_by_key(|group| *group == "extensions");
    groups
}

/// When Kubernetes stopped serving an API version, and what took its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Removal {
    pub minor: u32,
    pub successor: &'static str,
}

/// The removal of a kind's API version, by a release that is out.
pub fn removal(gvk: &Gvk) -> Option<Removal> {
    removal_up_to(gvk, NEWEST_MINOR)
}

/// The removal of a kind's API version, if Kubernetes 1.`last_minor` no longer serves it. The successor is
/// one that this release does serve.
pub fn removal_up_to(gvk: &Gvk, last_minor: u32) -> Option<Removal> {
    let api_version = gvk.api_version();
    let &(_, _, minor, successor) = REMOVED
        .iter()
        .find(|row| row.0 == api_version && (row.1.is_empty() || row.1 == gvk.kind))?;
    if minor > last_minor {
        return None;
    }
    let later = removal_up_to(&Gvk::new(successor, &gvk.kind), last_minor);
    Some(Removal { minor, successor: later.map_or(successor, |later| later.successor) })
}

/// Each kind, in each API version, that Kubernetes 1.`last_minor` no longer serves.
pub fn removed_up_to(last_minor: u32) -> impl Iterator<Item = Gvk> {
    let kinds_of_row = |row: &(&'static str, &str, u32, &str)| {
        let api_version = row.0;
        let kinds: Vec<_> = in_group(&Gvk::new(api_version, "").group).collect();
        kinds.into_iter().map(move |kind| Gvk::new(api_version, kind))
    };
    REMOVED
        .iter()
        .flat_map(kinds_of_row)
        .filter(move |gvk| removal_up_to(gvk, last_minor).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_built_in_kinds_have_a_known_scope() {
        assert_eq!(scope(&Gvk::new("v1", "ResourceQuota")), Some(Scope::Namespaced));
        assert_eq!(scope(&Gvk::new("policy/v1beta1", "PodSecurityPolicy")), Some(Scope::Cluster));
        assert_eq!(scope(&Gvk::new("serving.knative.dev/v1", "Service")), None);
    }

    #[test]
    fn a_custom_kind_may_end_in_list() {
        assert!(is_built_in_list(&Gvk::new("v1", "ConfigMapList")));
        assert!(is_built_in_list(&Gvk::new("v1", "List")));
        assert!(!is_built_in_list(&Gvk::new("example.com/v1", "AccessList")));
    }

    #[test]
    fn a_wrong_kind_or_version_has_a_way_out() {
        assert!(in_group("apps").any(|kind| kind == "Deployment"));
        assert_eq!(groups_of("Ingress"), ["networking.k8s.io", "extensions"]);
        assert_eq!(removal(&Gvk::new("extensions/v1beta1", "Ingress")).unwrap().minor, 22);
        assert_eq!(
            removal(&Gvk::new("extensions/v1beta1", "Deployment")).unwrap().successor,
            "apps/v1"
        );
    }
}
