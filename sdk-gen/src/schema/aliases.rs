//! The other tokens under which the same object may be in a stack, so that changing between them is an update.

use std::collections::BTreeSet;

use super::base_package::BASE;
use crate::api::{Api, TypeName};

/// Early SDKs left `.k8s.io` off this group, in the tokens of its lists too.
const API_REGISTRATION: &str = "apiregistration.k8s.io";

/// Modules that the official SDKs have these kinds in, and that `api/kubernetes.txt` does not.
const UNSERVED: [(&str, &[&str]); 20] = [
    (
        "admissionregistration.k8s.io/v1",
        &["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"],
    ),
    (
        "admissionregistration.k8s.io/v1alpha1",
        &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"],
    ),
    (
        "admissionregistration.k8s.io/v1beta1",
        &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"],
    ),
    ("apps/v1beta1", &["ControllerRevision", "Deployment", "StatefulSet"]),
    (
        "apps/v1beta2",
        &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"],
    ),
    ("certificates.k8s.io/v1", &["ClusterTrustBundle", "PodCertificateRequest"]),
    ("certificates.k8s.io/v1beta1", &["PodCertificateRequest"]),
    ("coordination.k8s.io/v1alpha1", &["LeaseCandidate"]),
    (
        "extensions/v1beta1",
        &["DaemonSet", "Deployment", "NetworkPolicy", "PodSecurityPolicy", "ReplicaSet"],
    ),
    ("flowcontrol.apiserver.k8s.io/v1beta2", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("flowcontrol.apiserver.k8s.io/v1beta3", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io/v1alpha1", &["IPAddress", "ServiceCIDR"]),
    ("resource.k8s.io/v1", &["DeviceTaintRule"]),
    ("resource.k8s.io/v1alpha1", &["ResourceClaim", "ResourceClaimTemplate"]),
    ("resource.k8s.io/v1alpha2", &["ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"]),
    (
        "resource.k8s.io/v1alpha3",
        &["DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"],
    ),
    ("resource.k8s.io/v1beta2", &["DeviceTaintRule"]),
    ("storage.k8s.io/v1beta1", &["CSIStorageCapacity"]),
    ("storagemigration.k8s.io/v1", &["StorageVersionMigration"]),
    ("storagemigration.k8s.io/v1beta1", &["StorageVersionMigration"]),
];

/// Kinds have moved between these groups. Anywhere else, kinds of the same name in two groups are unrelated.
const RELATED_GROUPS: [&[&str]; 2] =
    [&["apps", "extensions", "networking.k8s.io", "policy"], &["core", "events.k8s.io"]];

pub fn of(package: &str, api: &Api, kind: &TypeName) -> BTreeSet<String> {
    let mut names = BTreeSet::from([kind.clone()]);
    if !api.is_list(kind) {
        let served =
            api.kinds().map(|(name, _)| name).filter(|name| name.name == kind.name).cloned();
        let unserved = UNSERVED.iter().filter(|(_, kinds)| kinds.contains(&kind.name.as_str()));
        let all = served.chain(unserved.map(|(module, _)| TypeName::new(*module, &kind.name)));
        names.extend(all.filter(|other| are_related(kind.group(), other.group())));
    }
    if kind.group() == API_REGISTRATION {
        names.extend(
            names
                .clone()
                .iter()
                .map(|name| TypeName::of_kind("apiregistration", name.version(), &name.name)),
        );
    }
    // A `CustomResource` and the classes of crd2pulumi have their tokens in the base package.
    let mut tokens: BTreeSet<_> = names
        .iter()
        .flat_map(|name| [format!("{package}:{name}"), format!("{BASE}:{name}")])
        .collect();
    tokens.remove(&format!("{package}:{kind}"));
    tokens
}

fn are_related(one: &str, other: &str) -> bool {
    one == other
        || RELATED_GROUPS.iter().any(|groups| groups.contains(&one) && groups.contains(&other))
}
