//! Which changes may replace an object, before the server is asked.

use super::{Change, Kind};
use crate::options::is_option_path;
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::equality::KindSchema;
use crate::resource::naming::{NAME, NAMESPACE};
use k8s::kinds;
use k8s::object::Gvk;

/// What evidence a change needs to replace its object. [`DryRuns`](super::DryRuns) has that evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    /// The change never replaces the object.
    Never,
    /// It replaces the object if the server refuses the update and accepts the new object.
    IfRefused,
    /// As `IfRefused`, and also if this run has no way to ask the server. This is for an immutable field of an
    /// object that holds data.
    IfRefusedOrNotAsked,
    /// It replaces the object unless the server accepts the update, or refuses it for another field. This is
    /// for an immutable field of any other object.
    UnlessAccepted,
    /// It replaces the object whatever the server would do with the update.
    ByPolicy,
}

/// Whether the provider's config, or `restartConsumers`, lets the data of a ConfigMap or a Secret change in
/// place. By default the object is replaced, so that the workloads that use it roll their pods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mutable {
    pub config_maps: bool,
    pub secrets: bool,
}

/// Each row has a group, a kind, and some of the kind's paths with spaces between them.
type PathTable = &'static [(&'static str, &'static str, &'static str)];

/// The paths at or under which nothing can change. They decide when the server gives no answer.
const IMMUTABLE: PathTable = &[
    (
        "",
        "Pod",
        "spec.affinity spec.automountServiceAccountToken spec.dnsConfig spec.dnsPolicy \
         spec.enableServiceLinks spec.hostAliases spec.hostIPC spec.hostNetwork spec.hostPID spec.hostname \
         spec.imagePullSecrets spec.nodeName spec.nodeSelector spec.overhead \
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
    ("storage.k8s.io", "CSIDriver", "spec.attachRequired spec.volumeLifecycleModes"),
    ("storage.k8s.io", "StorageClass", "parameters provisioner reclaimPolicy volumeBindingMode"),
];

/// The kinds that hold data are replaced only for the paths in the next three tables, whatever else the server refuses.
const IMMUTABLE_WITH_DATA: PathTable = &[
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
const IMMUTABLE_ONCE_SET: PathTable = &[
    ("", "PersistentVolumeClaim", "spec.storageClassName spec.volumeName"),
    ("batch", "Job", "spec.completions"),
];

/// Paths that only newer servers let change.
const SOMETIMES_IMMUTABLE: PathTable = &[("apps", "StatefulSet", "spec.revisionHistoryLimit")];

/// Whether a change makes the inputs name another object, or may do so.
pub fn changes_identity(change: &Change, gvk: &Gvk, live: &Value) -> bool {
    let is_at = |keys: &[&str]| change.path == Path::of(keys);
    // In a preview all of `metadata` may be unknown. That is no reason to plan the loss of data.
    let may_be_renamed = is_at(&["metadata"]) && data_at_risk(gvk, live).is_none();
    is_at(&NAME) || is_at(&NAMESPACE) || is_at(&["kind"]) || may_be_renamed
}

/// Whether objects of this kind hold data, or may, so that only a few fields replace one.
pub fn holds_data(gvk: &Gvk) -> bool {
    !kinds::is_built_in(gvk)
        || kinds::is_crd(gvk)
        || gvk.group_kind() == ("", "Namespace")
        || IMMUTABLE_WITH_DATA.iter().any(|&(group, kind, _)| (group, kind) == gvk.group_kind())
}

/// Returns the rule that says when this change replaces the `live` object. `new` is the new inputs.
pub fn replacement(
    change: &Change,
    shape: KindSchema,
    live: &Value,
    new: &Value,
    mutable: Mutable,
) -> Replace {
    let gvk = shape.gvk;
    if changes_identity(change, gvk, live) {
        return Replace::ByPolicy;
    }
    let before = change.path.find(live);
    let after = change.path.find(new);
    let is_already_live = match (before, after) {
        (Some(before), Some(after)) => shape.same(&mut change.path.clone(), before, after),
        _ => false,
    };
    let is_metadata_or_version = matches!(change.path.top_key(), Some("metadata" | "apiVersion"));
    if !change.is_edit()
        || is_already_live
        || is_metadata_or_version
        || is_option_path(&change.path)
    {
        return Replace::Never;
    }
    let touches = |paths: &str| touches_any(change, paths, gvk, new);
    let is_listed_in = |table: PathTable| {
        table
            .iter()
            .any(|&(group, kind, paths)| (group, kind) == gvk.group_kind() && touches(paths))
    };
    let is_immutable = |object: &Value| object.get("immutable").as_bool() == Some(true);
    let needs_new_object_for_data = |may_change_in_place: bool| {
        touches("data binaryData stringData")
            && (!may_change_in_place || is_immutable(live) || is_immutable(new))
    };
    let is_indexed_job = live.at(&["spec", "completionMode"]).as_str() == Some("Indexed");
    let is_already_set = is_listed_in(IMMUTABLE_ONCE_SET) && before.is_some() && !is_indexed_job;
    match gvk.group_kind() {
        ("", "ConfigMap") if needs_new_object_for_data(mutable.config_maps) => Replace::ByPolicy,
        ("", "Secret") if needs_new_object_for_data(mutable.secrets) => Replace::ByPolicy,
        ("", "ConfigMap" | "Secret") if is_immutable(live) && touches("immutable") => {
            Replace::UnlessAccepted
        }
        ("", "Pod") if touches("spec.containers spec.initContainers") => Replace::ByPolicy,
        // The server keeps an address that it was once given, and leaves a headless Service headless.
        ("", "Service") if change.kind == Kind::Delete && touches("spec.clusterIP") => {
            let is_headless = before.and_then(Value::as_str) == Some("None");
            if is_headless { Replace::ByPolicy } else { Replace::Never }
        }
        // An update grows the volumes, or fails.
        ("apps", "StatefulSet") if is_size_in_claim_template(&change.path) => Replace::Never,
        _ if is_listed_in(IMMUTABLE) => Replace::UnlessAccepted,
        _ if is_listed_in(IMMUTABLE_WITH_DATA) || is_already_set => Replace::IfRefusedOrNotAsked,
        _ if is_listed_in(IMMUTABLE_ONCE_SET) || is_listed_in(SOMETIMES_IMMUTABLE) => {
            Replace::IfRefused
        }
        _ if holds_data(gvk) => Replace::Never,
        _ => Replace::IfRefused,
    }
}

fn is_size_in_claim_template(path: &Path) -> bool {
    Path::parse("spec.volumeClaimTemplates[*].spec.resources.requests.storage")
        .is_ok_and(|size| size.covers(path))
}

/// Whether the change alters, or is likely to alter, one of `paths`, which have spaces between them.
fn touches_any(change: &Change, paths: &str, gvk: &Gvk, new: &Value) -> bool {
    // Nearly all of a Job's or a Pod's spec is immutable, so an unknown one is likely to replace it.
    let is_unknown_spec =
        matches!(&*gvk.kind, "Job" | "Pod") && change.path.find(new).is_some_and(Value::is_unknown);
    paths.split_whitespace().filter_map(|path| Path::parse(path).ok()).any(|path| {
        let is_at_or_inside = path.covers(&change.path);
        let is_at_parent = change.path.covers(&path);
        let adds_path = change.kind == Kind::Add && path.find(new).is_some();
        is_at_or_inside || (is_at_parent && (adds_path || is_unknown_spec))
    })
}

/// Says what is lost when this object is deleted, for a message. Returns `None` if no loss is known.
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
            Some("its PersistentVolumeClaims and their data")
        }
        _ => None,
    }
}
