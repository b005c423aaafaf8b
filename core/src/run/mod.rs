//! What the calls of one run of the engine know of each other.
//!
//! The engine may skip a call, repeat it, send it to another process, or kill us between two calls.
//! So a note in here may make a later call more careful, or save it a request, but it is never the
//! only reason for a deletion. What has to outlive the run is in the state or on the cluster.

mod events;
mod holders;
mod hooks;
mod manifests;
pub mod missing_files;
mod premature;
mod previews;
mod replacements;
mod restarts;
mod secrets;
mod selectors;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use k8s::key::{GroupKind, ObjectKey};
use k8s::kinds::Scope;
use k8s::object::{Gvk, Json, ObjectRef};

use crate::component::UnmarkedSecrets;
use crate::component::decoded::Decoded;
use crate::options::Guard;
use crate::pulumi::value::Value;
use crate::resource::selector::Selector;
use crate::resource::state::NewData;
use crate::rollout::consumer::Consumer;

/// One record for each resource, object and kind that the run has met.
#[derive(Default)]
pub struct RunState {
    /// By URN.
    resources: HashMap<String, ResourceRecord>,
    /// A Helm release counts as an object of the kind `Release`.
    objects: HashMap<ObjectKey, ObjectRecord>,
    kinds: HashMap<GroupKind, KindRecord>,
    /// The URN of the last Check. The engine asks about a resource's dependents right after that.
    last_checked: String,
    is_preview: bool,
    /// Whether the engine has checked a resource that it had not just imported.
    is_program_running: bool,
    /// Whether the program may have objects that this run has not seen.
    is_incomplete: bool,
    /// The objects that are being created or updated, once for each call that is at work on them.
    being_written: Vec<ObjectRef>,
    /// The API groups whose CRDs the previewed update will change.
    changing_groups: HashSet<String>,
    /// Whether a call has failed, or the user has pressed Ctrl-C.
    has_stopped_early: bool,
    /// Whether the engine is known to tell the provider when the run ends. Older ones don't.
    is_end_announced: bool,
    /// The name of the provider resource that this process serves.
    provider_name: String,
    /// By the keys in [`NewData`], the ConfigMaps and Secrets for whose new data a workload must restart.
    restarts_due: HashMap<String, Vec<DueRestart>>,
    /// By a resource's URN and a ConfigMap or Secret of it, the restarts that its step has left for later.
    postponed_restarts: BTreeMap<(String, ObjectRef), Vec<PostponedRestart>>,
    /// The ConfigMaps and Secrets with `restartConsumers` that the run has written, each with its resource's URN.
    restarting_configs: BTreeMap<ObjectRef, String>,
    /// By URN, the ConfigMaps and Secrets that the engine is about to write.
    changing_configs: HashMap<String, ObjectRef>,
    /// By Chart, its hooks that exist only while its Jobs run.
    passive_hooks: HashMap<String, Vec<PassiveHook>>,
    /// By URN, the ConfigGroups that have a pattern which matches no file.
    incomplete_groups: BTreeMap<String, IncompleteGroup>,
    /// The objects that keep the field manager of their create until the run ends.
    marked_creates: Vec<MarkedCreate>,
    invokes: InvokeResults,
    pods: ProgramPods,
}

#[derive(Default)]
struct ResourceRecord {
    progress: Progress,
    /// Whether the engine has read it by its ID alone, for an import or a `.get`.
    was_read_by_id: bool,
    /// Whether its Create or Update has failed, or has been skipped.
    has_failed: bool,
    /// What the last Check has seen of `guardData`, which a Delete is not told.
    guard: Option<Guard>,
    /// Whether the engine deletes the resource ahead of its Namespace, for which `guardData` is true.
    goes_with_guarded_namespace: bool,
    /// Whether the last Check has chosen a new name for the object.
    has_new_auto_name: bool,
    /// Set if the resource has had a Diff. A create that follows is then half of a replacement.
    stored: Option<StoredObject>,
    replacement: Option<Replacement>,
    /// Set if the resource is a Namespace, and its last Check came without old inputs.
    new_namespace: Option<NewNamespace>,
    /// The objects in whose records the resource is a [`Holder`].
    held: Vec<ObjectKey>,
    /// Whether the engine has asked about this resource as a dependent of one that it replaces.
    is_dependent: bool,
    /// Whether the engine has asked about the dependents of this resource.
    has_dependents: bool,
    /// The workloads among those dependents.
    dependent_workloads: Vec<Dependent>,
    /// Whether the program has given the resource a provider with another kubeconfig, context or cluster.
    is_moving: bool,
    /// For a workload: what its state had when its Update began.
    workload_before_update: Option<Consumer>,
    /// For a Release: the objects that it has left on the cluster for their data.
    left: Vec<ObjectRef>,
    /// For a Release: its ConfigMaps and Secrets for whose new data it has postponed restarts.
    new_data_in_release: BTreeMap<ObjectRef, NewData>,
    /// For a Release: whether the program gives its name.
    is_named_by_program: bool,
    /// Whether the update that follows is only for the form of the state.
    changes_only_state_form: bool,
    /// For a CRD: its old inputs, if they are compact.
    compact_old_inputs: Option<Value>,
    dry_run: Option<Box<KeptDryRun>>,
}

#[derive(Default)]
struct ObjectRecord {
    /// The resources that have the object, or want it.
    holders: Vec<Holder>,
    /// What the program now has for `guardData`.
    guard: Option<Guard>,
    /// Whether the state has the object, for a resource that has had a Diff.
    is_stored: bool,
    /// Whether a Release has left the object on the cluster for its data, and has said so.
    is_left: bool,
    removals: Removals,
    /// In a preview: whether the upgrade of a Release will delete the object.
    is_dropped: bool,
    /// In a preview: the URNs of the resources that will write the object.
    planned_writers: Vec<String>,
    /// For a Namespace: its `creationTimestamp` in the state.
    created_at: Option<String>,
    /// The UID of the object that a resource has in its state, or has just created.
    tracked_uid: Option<String>,
    /// The UID of the object, if a create has taken it for that of a killed run.
    adopted_uid: Option<String>,
    /// The fields that are secret in the object's own resource, and in its Patches.
    secrets: Vec<Value>,
    /// For a Helm release: whether the run has the `secrets` of all its objects.
    has_known_secrets: bool,
    /// For a Helm release: the revision to which an install of this run has brought it.
    installed_revision: Option<u64>,
    /// For a Helm release: a Create of this run has adopted it, since the same resource made it earlier.
    is_adopted: bool,
    /// In render mode: the resource that last wrote the object's file.
    rendered: Option<Rendered>,
    /// For a StatefulSet with claim templates that this run has deleted: what its state had.
    deleted_set: Option<Json>,
    /// For a ConfigMap or Secret: what its Diff has seen.
    config_diff: Option<ConfigDiff>,
    /// For a ConfigMap or Secret that our Diff replaces: the manifest of the new one.
    successor: Option<Json>,
    /// For a custom resource whose CRD is in the same chart or component: the manifest that it is about to get.
    next_manifest: Option<Json>,
    /// For a ConfigMap or Secret: whether its write has the effect of a replacement, although the
    /// engine has asked about no dependents.
    has_unknown_dependents: bool,
    /// For a component's ConfigMap or Secret: the children that use it, and that wait for it.
    sibling_consumers: Vec<ObjectRef>,
    /// For a component's workload: the siblings whose new data does not restart it.
    configs_passed_over: Vec<ObjectRef>,
}

/// For a kind whose CRD is in the program.
#[derive(Default)]
struct KindRecord {
    scope: Option<Scope>,
    /// What has become of the CRD.
    removals: Removals,
    /// The CRD's `creationTimestamp` in the state.
    created_at: Option<String>,
}

/// How far the engine has got with a resource.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    NotChecked,
    /// It has had a Check, and no Diff since.
    Checked,
    Diffed,
}

/// Why the engine replaces a resource, as far as its calls show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Our Diff has asked for it, for a changed field.
    Planned,
    /// Our Diff has asked for it, because the object has gone or will go with its Namespace or its CRD.
    ObjectIsGone,
    /// The engine has decided on it, as for `replaceOnChanges` or `replacementTrigger`.
    ByEngine,
}

#[derive(Default)]
struct Removals {
    /// Whether this run has deleted the object.
    is_deleted: bool,
    /// In a preview, which calls no Delete: whether the update creates the object although it exists.
    is_created_again: bool,
}

/// A ConfigGroup that may lack some of its files.
#[derive(Default)]
struct IncompleteGroup {
    /// The first of its patterns that matches no file.
    pattern: String,
    /// Its `resourcePrefix`.
    prefix: String,
    /// The token and the name of each child that it has in this run, also under its aliases.
    children: HashSet<(String, String)>,
    /// The URNs that, by the stack's state, belong to other groups.
    children_of_others: HashSet<String>,
}

/// A Namespace that the engine is about to create, either anew or in the place of an old one.
struct NewNamespace {
    name: String,
    is_auto_named: bool,
}

/// What a Diff is for. The engine does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiffKind {
    /// It follows a Check, and decides what the update does.
    Plan,
    /// It decides whether a refresh shows drift.
    Refresh,
    /// The engine is about to delete a resource that this one depends on, and asks whether this one must go first.
    Dependent,
}

/// What a Create or an Update is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    Real,
    Preview,
    /// A real update skips the step, because something that it depends on has failed.
    Skipped,
}

/// What has become of an object that the state still has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Deleted,
    /// Another object has its name.
    Recreated,
}

#[derive(Clone)]
pub struct StoredObject {
    pub object: ObjectRef,
    /// Whether we have not written the object since its import.
    pub is_imported: bool,
}

/// A resource that has an object, or wants it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub urn: String,
    pub holding: Holding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holding {
    /// The object is the resource's own.
    Object(ResourceIdentity),
    /// The resource is a Patch, and has fields of the object under this field manager.
    Fields { manager: String },
    /// The resource is a Release, and the object is its Helm release.
    Release,
    /// The resource is a Release, and the object is in its manifest.
    InManifest,
    /// The resource is to create the object, and has not succeeded.
    Wanted,
}

/// Tells two resources of one object apart if they have the same URN, as the halves of a replacement do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceIdentity {
    pub manager: String,
    pub uid: Option<String>,
    /// Whether the resource has not written the object since its import.
    pub is_imported: bool,
}

/// A create that has returned, and whose object a later run would still take for that of a killed one.
pub struct MarkedCreate {
    pub urn: String,
    /// The `apiVersion`, `kind` and `metadata` of the object, as the server has returned them.
    pub created: Json,
    /// The field manager that the resource goes on with.
    pub manager: String,
}

#[derive(Clone)]
pub struct Rendered {
    pub urn: String,
    pub manager: String,
    pub file: PathBuf,
}

/// A Diff's dry run, for the Update that follows it in a preview.
pub struct KeptDryRun {
    pub body: Json,
    pub reply: Json,
    pub warnings: Vec<String>,
}

/// What the Diff of a ConfigMap or Secret has seen, for the Create of a replacement, which gets no old state.
#[derive(Clone)]
pub struct ConfigDiff {
    pub changes_data: bool,
    pub earlier: Option<NewData>,
}

/// A workload that depends on a replaced resource.
#[derive(Clone)]
pub struct Dependent {
    /// Its entry in [`NewData::dependents`].
    pub key: String,
    pub consumer: Consumer,
}

/// New data that a workload must restart for in its own step.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct DueRestart {
    pub config: ObjectRef,
    pub since: jiff::Timestamp,
    /// Whether the workload is among [`NewData::postponed`].
    pub is_postponed: bool,
    /// Whether this run has found no sign of the restart on the cluster. `kubectl rollout undo` removes
    /// that sign, and each later run would postpone the restart again if the workload's state overruled it.
    pub is_missing_on_cluster: bool,
}

/// A workload that may get a step of its own later in the run, and that needs a look at the end.
pub struct PostponedRestart {
    pub config: ObjectRef,
    pub since: jiff::Timestamp,
    /// The workload as it was when the data changed.
    pub consumer: Consumer,
    /// Whether `restartConsumers` is set. Without it, a workload that gets no step is only named.
    pub is_asked_for: bool,
}

/// A v4 Chart's hook with the policy `hook-succeeded` that is no Job or Pod, such as a Job's ServiceAccount.
#[derive(Clone)]
pub struct PassiveHook {
    pub object: ObjectRef,
    pub inputs: Value,
    pub manager: String,
    /// Whether this run has seen to it that the object exists.
    pub exists: bool,
}

/// The sets of objects that invokes have returned, and which of them the engine has sent us.
#[derive(Default)]
struct InvokeResults {
    sets: Vec<Decoded>,
    /// For each `helm.v3.Chart` that is likely to have secret values.
    secrets: Vec<UnmarkedSecrets>,
    /// Without their namespaces, which are often filled in after the invoke.
    arrived: HashSet<ObjectKey>,
    /// Counted from the start of the run.
    last_arrival: Option<std::time::Duration>,
    has_reported_stall: bool,
}

/// The pods that the program makes, and the Services that select them.
#[derive(Default)]
struct ProgramPods {
    /// Only those that the run creates or updates.
    services: Vec<Service>,
    workloads: Vec<Workload>,
    /// The names of the program's custom resources, whose operators may make pods of that name.
    custom_resources: Vec<String>,
}

pub struct Service {
    pub urn: String,
    /// It has no namespace while that is unknown.
    pub object: ObjectRef,
    pub selector: Selector,
}

#[derive(Clone)]
pub struct Workload {
    /// Its kind and name.
    pub title: String,
    /// `None` while it is unknown.
    pub namespace: Option<String>,
    pub labels: Value,
}

/// A Service that selects no workload of the program.
pub struct UnmatchedService {
    pub service: Service,
    /// The program's workloads in its namespace.
    pub workloads: Vec<Workload>,
    pub custom_resources: Vec<String>,
}

impl RunState {
    fn resource_mut(&mut self, urn: &str) -> &mut ResourceRecord {
        self.resources.entry(urn.into()).or_default()
    }

    fn object(&self, object: &ObjectRef) -> Option<&ObjectRecord> {
        self.objects.get(&object.key())
    }

    fn object_mut(&mut self, object: &ObjectRef) -> &mut ObjectRecord {
        self.objects.entry(object.key()).or_default()
    }

    /// The record of the kind that a CRD defines.
    fn kind_mut(&mut self, crd: &Value) -> Option<&mut KindRecord> {
        let (group, kind) = (crd.at(&["spec", "group"]), crd.at(&["spec", "names", "kind"]));
        Some(self.kinds.entry(GroupKind::new(group.text()?, kind.text()?)).or_default())
    }

    /// Learns the scope of the kind that a CRD defines, which no server may know yet.
    pub fn note_crd(&mut self, crd: &Value) {
        let is_cluster_wide = crd.at(&["spec", "scope"]).text() == Some("Cluster");
        if let Some(kind) = self.kind_mut(crd) {
            kind.scope = Some(if is_cluster_wide { Scope::Cluster } else { Scope::Namespaced });
        }
    }

    /// The scope of a kind whose CRD is in the program.
    pub fn scope(&self, gvk: &Gvk) -> Option<Scope> {
        self.kinds.get(&gvk.into())?.scope
    }
}
