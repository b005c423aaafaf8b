//! Which changes an update cannot make.

use super::{Change, Doubt, Kind};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::equality::same_field;
use crate::resource::naming::{NAME, NAMESPACE};
use k8s::object::Gvk;

/// What is known of a change before the server is asked. See [`DryRuns::replace`](super::DryRuns::replace).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    No,
    /// The field never changes, or we replace for it by policy.
    Yes,
    /// The field never changes, but the object may hold data, so the server must confirm it if it can be asked.
    UnlessAccepted,
    /// Some servers, or some objects, let the field change.
    IfRefused,
}

/// Whether the provider's config lets data change in place. By default it is replaced, to roll its users.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mutable {
    pub config_maps: bool,
    pub secrets: bool,
}

/// Group, kind, and the paths at or under which a change cannot be applied.
const IMMUTABLE: &[(&str, &str, &str)] = &[
    (
        "",
        "Pod",
        "spec.affinity spec.automountServiceAccountToken spec.containers spec.dnsConfig spec.dnsPolicy \
         spec.enableServiceLinks spec.hostAliases spec.hostIPC spec.hostNetwork spec.hostPID spec.hostname \
         spec.imagePullSecrets spec.initContainers spec.nodeName spec.nodeSelector spec.overhead \
         spec.preemptionPolicy spec.priority spec.priorityClassName spec.readinessGates spec.restartPolicy \
         spec.runtimeClassName spec.schedulerName spec.securityContext spec.serviceAccount spec.serviceAccountName \
         spec.shareProcessNamespace spec.subdomain spec.terminationGracePeriodSeconds spec.topologySpreadConstraints \
         spec.volumes",
    ),
    ("", "ResourceQuota", "spec.scopes"),
    ("", "Secret", "type"),
    ("", "Service", "spec.clusterIP"),
    ("apps", "DaemonSet", "spec.selector"),
    ("apps", "Deployment", "spec.selector"),
    ("apps", "ReplicaSet", "spec.selector"),
    ("batch", "Job", "spec.completionMode spec.selector spec.template"),
    ("networking.k8s.io", "IngressClass", "spec.controller"),
    ("node.k8s.io", "RuntimeClass", "handler"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding", "roleRef"),
    ("rbac.authorization.k8s.io", "RoleBinding", "roleRef"),
    ("scheduling.k8s.io", "PriorityClass", "value preemptionPolicy"),
    ("storage.k8s.io", "StorageClass", "parameters provisioner reclaimPolicy volumeBindingMode"),
];

/// The same for the kinds that may hold data.
const IMMUTABLE_WITH_DATA: &[(&str, &str, &str)] = &[
    (
        "",
        "PersistentVolume",
        "spec.awsElasticBlockStore spec.azureDisk spec.azureFile spec.cephfs spec.cinder spec.csi spec.fc \
         spec.flexVolume spec.flocker spec.gcePersistentDisk spec.glusterfs spec.hostPath spec.iscsi spec.local \
         spec.nfs spec.photonPersistentDisk spec.portworxVolume spec.quobyte spec.rbd spec.scaleIO spec.storageos \
         spec.vsphereVolume",
    ),
    ("", "PersistentVolumeClaim", "spec.accessModes spec.selector"),
    (
        "apps",
        "StatefulSet",
        "spec.podManagementPolicy spec.selector spec.serviceName spec.volumeClaimTemplates",
    ),
];

/// Paths that may get a value once. A Job's `completions` may change too if the Job is indexed.
const IMMUTABLE_ONCE_SET: &[(&str, &str, &str)] = &[
    ("", "PersistentVolumeClaim", "spec.storageClassName spec.volumeName"),
    ("batch", "Job", "spec.completions"),
];

/// Paths that only newer servers let change.
const SOMETIMES_IMMUTABLE: &[(&str, &str, &str)] =
    &[("apps", "StatefulSet", "spec.revisionHistoryLimit")];

/// Whether a change makes the inputs name another object, or may do so.
pub fn changes_identity(change: &Change, gvk: &Gvk, live: &Value) -> bool {
    // In a preview all of `metadata` may be unknown. That is no reason to plan the loss of data.
    [&NAME[..], &NAMESPACE, &["kind"]].iter().any(|keys| change.path == Path::of(keys))
        || change.path == Path::of(&["metadata"]) && data_at_risk(gvk, live).is_none()
}

/// Whether a change needs a new object.
pub fn replacement(
    change: &Change,
    gvk: &Gvk,
    live: &Value,
    new: &Value,
    mutable: Mutable,
) -> Replace {
    if changes_identity(change, gvk, live) {
        return Replace::Yes;
    }
    let matches_live = || match (change.path.find(live), change.path.find(new)) {
        (Some(live), Some(new)) => same_field(gvk, &mut change.path.clone(), live, new),
        // The server keeps an address that it was once given, but a headless Service cannot get one.
        (Some(live), None) => {
            change.path == Path::of(&["spec", "clusterIP"]) && live.as_str() != Some("None")
        }
        _ => false,
    };
    if change.doubt == Some(Doubt::Rewritten) || matches_live() {
        return Replace::No;
    }
    let touches = |paths: &str| {
        paths.split_whitespace().filter_map(|path| Path::parse(path).ok()).any(|path| {
            path.covers(&change.path)
                || (change.kind == Kind::Add
                    && change.path.covers(&path)
                    && path.find(new).is_some())
        })
    };
    let listed = |table: &[(&str, &str, &str)]| {
        table.iter().any(|row| (row.0, row.1) == gvk.group_kind() && touches(row.2))
    };
    let is_immutable = |object: &Value| object.get("immutable").as_bool() == Some(true);
    let data_changes = |allowed: bool| {
        (touches("data binaryData stringData")
            && (!allowed || is_immutable(live) || is_immutable(new)))
            || (is_immutable(live) && touches("immutable"))
    };
    let is_fixed = change.path.find(live).is_some()
        && live.at(&["spec", "completionMode"]).as_str() != Some("Indexed");
    match gvk.group_kind() {
        ("", "ConfigMap") if data_changes(mutable.config_maps) => Replace::Yes,
        ("", "Secret") if data_changes(mutable.secrets) => Replace::Yes,
        _ if listed(IMMUTABLE) => Replace::Yes,
        _ if listed(IMMUTABLE_WITH_DATA) => Replace::UnlessAccepted,
        _ if listed(IMMUTABLE_ONCE_SET) && is_fixed => Replace::UnlessAccepted,
        _ if listed(IMMUTABLE_ONCE_SET) || listed(SOMETIMES_IMMUTABLE) => Replace::IfRefused,
        _ => Replace::No,
    }
}

/// What is lost when this object is deleted, if anything.
pub fn data_at_risk(gvk: &Gvk, live: &Value) -> Option<&'static str> {
    let spec = |keys: &[&str]| live.get("spec").at(keys).as_str();
    match gvk.group_kind() {
        ("", "Namespace") => Some("every object in it"),
        ("", "PersistentVolumeClaim") => {
            Some("the data on its volume, unless the volume's reclaim policy is Retain")
        }
        ("", "PersistentVolume") if spec(&["persistentVolumeReclaimPolicy"]) != Some("Retain") => {
            Some("the data on it")
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            Some("every custom resource of its kind")
        }
        ("apps", "StatefulSet")
            if spec(&["persistentVolumeClaimRetentionPolicy", "whenDeleted"]) == Some("Delete") =>
        {
            Some("its volume claims and their data")
        }
        _ => None,
    }
}
