//! Deletes objects of a release, but none that the chart keeps, that somebody has taken over, or
//! that holds data which the program has not asked to lose.

use std::collections::HashSet;
use std::time::Duration;

use client::{ApiResource, Collection, ListOptions};
use futures_util::future::{join_all, try_join_all};
use k8s::key::GroupKind;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use provider_core::helm::objects;
use provider_core::helm::ownership::{MANAGER, handover};
use provider_core::safety::{Cause, Guard, Loss, can_hold_data};
use provider_core::suggest::some_of;

use crate::call::Call;
use crate::cluster::{Decision, Deleted, Deletion, LiveObject, Owner, Seen, Spared, Verb, Writer};
use crate::helm::release::render::ReleaseObject;
use crate::helm::release::{Failure, Release};

/// How long an operator gets to finalize the release's custom resources, before it is deleted itself.
const FINALIZER_LIMIT: Duration = Duration::from_secs(30);

/// Why objects leave a release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Uninstall,
    /// Our Diff is about to replace the Release, for a new name or namespace.
    Replacement,
    /// `atomic` uninstalls the release.
    FailedInstall,
    /// An upgrade that has not begun will drop them.
    WillBeDropped,
    /// An upgrade, a rollback or `cleanupOnFail` is dropping them now.
    Dropped,
}

impl Reason {
    /// What the data guard is told about the deletes.
    fn cause(self) -> Cause {
        match self {
            Self::Uninstall => Cause::Requested,
            Self::Replacement => Cause::Replacement,
            Self::WillBeDropped => Cause::SideEffect,
            Self::FailedInstall | Self::Dropped => Cause::UnforeseenSideEffect,
        }
    }

    /// Whether the object's `helm.sh/resource-policy` leaves it on the cluster.
    fn keeps(self, manifest: &Json, live: &Json) -> bool {
        let is_uninstall = !matches!(self, Self::WillBeDropped | Self::Dropped);
        objects::is_kept(live)
            || objects::is_kept(manifest)
            || (is_uninstall && objects::is_kept_by_uninstall(manifest))
    }
}

/// An object of the manifest that exists on the cluster.
struct ExistingObject<'a> {
    declared: &'a ReleaseObject,
    resource: ApiResource,
    live: Json,
}

impl ExistingObject<'_> {
    /// Whether this is a Namespace or a CRD whose deletion would take the `other` object along.
    fn contains(&self, other: &ObjectRef) -> bool {
        let container = &self.declared.reference;
        if kinds::is_namespace(&container.gvk) {
            return other.namespace.as_ref() == Some(&container.name);
        }
        kinds::is_crd(&container.gvk) && objects::defines(&self.live, &other.gvk)
    }
}

/// What becomes of some objects that leave a release.
pub struct Removal<'a> {
    release: &'a Release<'a>,
    reason: Reason,
    /// To be deleted, one group after the other.
    groups: Vec<Vec<ExistingObject<'a>>>,
    /// The UIDs of the custom resources among those. Their CRD need not stay for them.
    deleted_uids: Vec<String>,
    /// What a resource or another release has taken over.
    taken_over: Vec<ExistingObject<'a>>,
    /// What stays for its data, or for an object in it.
    left: Vec<(&'a ObjectRef, Spared)>,
    /// What the release has not made.
    foreign: Vec<&'a ObjectRef>,
    /// The Namespaces and CRDs that hold an object which stays.
    containers: Vec<&'a ObjectRef>,
    /// What stays for its `helm.sh/resource-policy`.
    kept: Vec<&'a ObjectRef>,
    /// The StatefulSets that an upgrade deletes, each with the claims that no pod will use afterwards.
    unused_claims: Vec<(&'a ObjectRef, Loss)>,
}

impl<'a> Release<'a> {
    /// Reads the objects, and sorts out which of them may be deleted. It deletes nothing, and
    /// passes over any object whose UID is in `written`.
    ///
    /// It fails if the data guard refuses to delete any of them, and so before the first is
    /// deleted.
    pub async fn plan_deletions(
        &'a self,
        groups: &[Vec<&'a ReleaseObject>],
        written: &HashSet<&str>,
        reason: Reason,
    ) -> Result<Removal<'a>, Failure> {
        self.finish_growths(&groups.concat(), reason).await?;
        let mut lives = self.find_all(&groups.concat()).await?.into_iter();
        let mut candidates = Vec::new();
        for (position, group) in groups.iter().enumerate() {
            for &declared in group {
                let Some((resource, live)) = lives.next().flatten() else { continue };
                if !live.uid().is_some_and(|uid| written.contains(uid)) {
                    candidates.push((position, ExistingObject { declared, resource, live }));
                }
            }
        }
        // A CRD is judged once it is known which of its objects go anyway.
        candidates.sort_by_key(|(_, found)| kinds::is_crd(&found.resource.gvk));
        let mut removal = Removal {
            release: self,
            reason,
            groups: groups.iter().map(|_| Vec::new()).collect(),
            deleted_uids: Vec::new(),
            taken_over: Vec::new(),
            left: Vec::new(),
            foreign: Vec::new(),
            containers: Vec::new(),
            kept: Vec::new(),
            unused_claims: Vec::new(),
        };
        let mut refused = Vec::new();
        for (position, found) in candidates {
            refused.extend(removal.classify(position, found).await?);
        }
        if !refused.is_empty() {
            return Err(refusal(reason, &refused));
        }
        removal.spare_containers();
        Ok(removal)
    }

    /// Deletes whatever has the names of a hook's objects, as Helm does, and waits until each has
    /// gone. Returns whether any of them has stayed for its data.
    pub async fn delete_hook_objects(
        &self,
        objects: &[&ReleaseObject],
        cause: Cause,
    ) -> Result<bool, Failure> {
        let mut has_stayed = false;
        for ReleaseObject { reference: object, options, manifest, .. } in objects {
            let call = &self.call_for_object(options.timeout);
            let Some(resource) = &self.api().resolve_any_version(&call.budget, &object.gvk).await?
            else {
                continue;
            };
            let deletion = Deletion {
                propagation: options.propagation,
                cause,
                guard: options.guard_data,
                declared: &[manifest],
                ..Deletion::new(self.cluster_context(call), resource, object)
            };
            let deleted = deletion.run(Seen::Never).await;
            match deleted.map_err(|error| Failure::cannot("delete", object, error))? {
                Deleted::Accepted(reply) => self.until_gone(call, resource, object, reply).await?,
                Deleted::Absent => {}
                Deleted::Spared(spared) => {
                    call.warn(spared.warning(object));
                    has_stayed = true;
                }
            }
        }
        Ok(has_stayed)
    }

    /// Deletes the pods of these workloads, for the input `recreatePods`, and waits until they have
    /// gone.
    pub async fn recreate_pods(&self, workloads: &[&Json]) -> Result<(), Failure> {
        let call = &self.call_for_step();
        let pods = ApiResource::built_in("v1", "Pod", "pods");
        let mut deleted = Vec::new();
        for workload in workloads {
            let Some(selector) = objects::pod_selector(workload) else { continue };
            let collection = Collection {
                label_selector: Some(selector),
                ..pods.collection(workload.namespace())
            };
            let options = ListOptions { metadata_only: true, ..ListOptions::default() };
            for pod in self.api().list(&call.budget, &collection, options).await?.items {
                let Some(object) = pod.object_ref() else { continue };
                let result = Deletion::new(self.cluster_context(call), &pods, &object)
                    .run(Seen::JustNow(&pod))
                    .await;
                if let Deleted::Accepted(reply) =
                    result.map_err(|error| Failure::cannot("delete", &object, error))?
                {
                    deleted.push((object, reply));
                }
            }
        }
        // Until then, a workload's status may still count them as ready.
        for (object, reply) in deleted {
            self.until_gone(call, &pods, &object, reply).await?;
        }
        Ok(())
    }

    async fn until_gone(
        &self,
        call: &Call,
        resource: &ApiResource,
        object: &ObjectRef,
        reply: Json,
    ) -> Result<(), Failure> {
        self.cluster
            .waiter
            .until_gone(call, resource, object, reply)
            .await
            .map_err(|unready| Failure::Unready(unready.message))
    }
}

/// The failure that names the data that would be lost, and the edit that lets the operation go
/// ahead.
fn refusal(reason: Reason, losses: &[Loss]) -> Failure {
    let losses: Vec<_> = losses.iter().map(Loss::to_string).collect();
    let losses = losses.join(", and ");
    let option = "set the option `guardData: false`, in the Release's pulumiOptions or in a rule of awaitRules";
    Failure::Guarded(match reason {
        Reason::Replacement => format!(
            "a new name or namespace needs a new release, and uninstalling the old one would {losses}.\n\
             To keep that data, undo the change. To go ahead without the data, {option}."
        ),
        Reason::Uninstall => format!(
            "guardData is true, and that would {losses}.\nTo go ahead and lose that data, {option}, and run \
             `pulumi up` while the program still has the Release. Then try again."
        ),
        _ => format!(
            "guardData is true, and that would {losses}.\nTo go ahead and lose that data, {option}."
        ),
    })
}

impl<'a> Removal<'a> {
    /// Decides what becomes of an object of the group at `position`, and adds it to the list for
    /// that. If the data guard refuses to delete it, returns the data that would be lost.
    async fn classify(
        &mut self,
        position: usize,
        found: ExistingObject<'a>,
    ) -> Result<Option<Loss>, Failure> {
        let declared = found.declared;
        let call = &self.release.call_for_step();
        let object = &declared.reference;
        let is_kept = self.reason.keeps(&declared.manifest, &found.live);
        let manifests = [&declared.manifest];
        let mut deletion = self.deletion(call, &found, &manifests);
        if is_kept {
            // It stays anyway, so it only matters who has it now.
            deletion.guard = Guard::Off;
        }
        let decision = deletion.decide(&found.live).await;
        match decision.map_err(|error| {
            Failure::cannot("check for data that would be deleted with", object, error)
        })? {
            Decision::Delete(_) if is_kept => self.kept.push(object),
            Decision::Delete(_) => {
                if !kinds::is_built_in(&object.gvk) {
                    self.deleted_uids.extend(found.live.uid().map(String::from));
                }
                if let Some(loss) = self.claims_left_unused(call, &found).await {
                    self.unused_claims.push((object, loss));
                }
                self.groups[position].push(found);
            }
            Decision::Spare(Spared::TakenOver { .. }) => self.taken_over.push(found),
            Decision::Spare(Spared::Foreign) => self.foreign.push(object),
            Decision::Spare(spared) => self.left.push((object, spared)),
            Decision::Refuse(loss) => return Ok(Some(loss)),
            Decision::NotNow(error) => return Err(Failure::cannot("delete", object, error)),
        }
        Ok(None)
    }

    /// A chart that renames a StatefulSet drops the old one, and the new one starts on empty volumes.
    async fn claims_left_unused(&self, call: &Call, found: &ExistingObject<'_>) -> Option<Loss> {
        let is_dropped = matches!(self.reason, Reason::WillBeDropped | Reason::Dropped);
        let is_stateful_set = found.resource.gvk.group_kind() == ("apps", "StatefulSet");
        if !is_dropped || !is_stateful_set || !found.declared.is_guarded() {
            return None;
        }
        // With this cause and guard, the answer only names the claims.
        let as_replacement = Deletion {
            cause: Cause::Requested,
            guard: Guard::Unset,
            is_replacement: true,
            ..self.deletion(call, found, &[])
        };
        match as_replacement.decide(&found.live).await {
            Ok(Decision::Delete(loss)) => loss,
            _ => None,
        }
    }

    /// The delete of one object, as the `cluster` module judges and sends it.
    fn deletion<'d>(
        &'d self,
        call: &'d Call,
        found: &'d ExistingObject<'_>,
        declared: &'d [&'d Json],
    ) -> Deletion<'d> {
        let ReleaseObject { reference, options, .. } = found.declared;
        Deletion {
            owner: Owner::Release(self.release.id()),
            propagation: options.propagation,
            cause: self.reason.cause(),
            guard: options.guard_data,
            declared,
            is_replacement: self.reason == Reason::Replacement,
            deleted_anyway: &self.deleted_uids,
            ..Deletion::new(self.release.cluster_context(call), &found.resource, reference)
        }
    }

    /// Keeps each Namespace or CRD whose deletion would take along an object that stays.
    fn spare_containers(&mut self) {
        let mut staying: Vec<_> =
            self.taken_over.iter().map(|found| &found.declared.reference).collect();
        staying.extend(self.left.iter().map(|(object, _)| *object));
        let kept_data: Vec<_> = self
            .kept
            .iter()
            .filter(|object| GroupKind::from(&object.gvk).may_have_volumes())
            .collect();
        let must_stay = |found: &mut ExistingObject| {
            let contains_staying = staying.iter().any(|object| found.contains(object));
            let contains_kept_data = kept_data.iter().any(|object| found.contains(object));
            contains_staying || (contains_kept_data && found.declared.is_guarded())
        };
        for group in &mut self.groups {
            self.containers
                .extend(group.extract_if(.., must_stay).map(|found| &found.declared.reference));
        }
    }

    /// Whether a resource or another release has taken over any of the objects.
    pub fn has_taken_over_objects(&self) -> bool {
        !self.taken_over.is_empty()
    }

    /// The objects that are to be deleted.
    pub fn deleted(&self) -> impl Iterator<Item = &ReleaseObject> {
        self.groups.iter().flatten().map(|found| found.declared)
    }

    /// Warns of each object that stays for its data. A preview says the same as the upgrade.
    pub fn warn_of_data_that_stays(&self) {
        for (object, spared) in &self.left {
            self.release.call.warn(spared.warning(object));
        }
        for (set, loss) in &self.unused_claims {
            self.release.call.warn(format!(
                "The chart no longer has {set}. Its data stays on the cluster, unused: {}.\nA StatefulSet of \
                 another name starts on empty volumes. To use that data, give the StatefulSet its old name again.",
                loss.what
            ));
        }
    }

    /// Deletes the objects for an upgrade. As in Helm, it waits for nothing, and an object that the
    /// server won't delete only logs a warning.
    pub async fn prune(self) -> Result<(), Failure> {
        self.hand_over().await?;
        for group in &self.groups {
            for result in self.delete(group).await {
                let Err(failure) = result else { continue };
                let is_refused_for_good =
                    failure.object_refusal().is_some_and(|refusal| !refusal.is_transient());
                if !is_refused_for_good {
                    return Err(failure);
                }
                self.release.call.warn(format!(
                    "An object that has left the chart stays on the cluster: {failure}"
                ));
            }
        }
        Ok(())
    }

    /// Deletes the objects for an uninstall, and waits until each one without `skipAwait` has gone.
    pub async fn uninstall(self) -> Result<(), Failure> {
        let release = self.release;
        self.hand_over().await?;
        let is_built_in = |found: &ExistingObject<'_>| kinds::is_built_in(&found.resource.gvk);
        let mut terminating: Vec<(&ExistingObject<'_>, Json)> = Vec::new();
        for group in &self.groups {
            // Before the first built-in objects go, which may be an operator, it gets some time to
            // finalize its custom resources.
            let are_all_custom = terminating.iter().all(|(found, _)| !is_built_in(found));
            if are_all_custom && group.first().is_none_or(is_built_in) {
                let budget = release.call_for_step().budget.at_most(FINALIZER_LIMIT);
                let call = &release.call.with_budget(budget);
                let waits: Vec<_> = terminating
                    .iter()
                    .map(|(found, reply)| self.until_gone(call, found, reply))
                    .collect();
                // Those that have not gone by then are waited for again below.
                join_all(waits).await;
            }
            for (found, reply) in group.iter().zip(self.delete(group).await) {
                if let Some(reply) = reply?
                    && found.declared.awaits_deletion
                {
                    terminating.push((found, reply));
                }
            }
        }
        let until_gone = async |found: &ExistingObject<'_>, reply: &Json| {
            let call = &release.call_for_object(found.declared.options.timeout);
            self.until_gone(call, found, reply).await
        };
        let waits: Vec<_> =
            terminating.iter().map(|(found, reply)| until_gone(found, reply)).collect();
        try_join_all(waits).await?;
        Ok(())
    }

    /// Deletes a group concurrently. Returns the server's reply for each object, or `None` if it
    /// had gone already or has turned out to stay.
    async fn delete(&self, group: &[ExistingObject<'_>]) -> Vec<Result<Option<Json>, Failure>> {
        let call = &self.release.call_for_step();
        let delete = async |found: &ExistingObject<'_>| {
            let ReleaseObject { reference: object, manifest, .. } = found.declared;
            let deleted =
                self.deletion(call, found, &[manifest]).run(Seen::JustNow(&found.live)).await;
            match deleted.map_err(|error| Failure::cannot("delete", object, error))? {
                Deleted::Accepted(reply) => return Ok(Some(reply)),
                Deleted::Spared(spared) => call.warn(spared.warning(object)),
                Deleted::Absent => {}
            }
            Ok(None)
        };
        join_all(group.iter().map(delete).collect::<Vec<_>>()).await
    }

    async fn until_gone(
        &self,
        call: &Call,
        found: &ExistingObject<'_>,
        reply: &Json,
    ) -> Result<(), Failure> {
        self.release
            .until_gone(call, &found.resource, &found.declared.reference, reply.clone())
            .await
    }

    /// Warns of every object that stays, and leaves those that have been taken over to their new
    /// owners.
    async fn hand_over(&self) -> Result<(), Failure> {
        let Release { context, call, .. } = self.release;
        let taken_over: Vec<_> =
            self.taken_over.iter().map(|found| &found.declared.reference).collect();
        for (objects, cause) in [
            (&taken_over, "another resource or release has taken it over"),
            (&self.foreign, "it lacks the release's annotations"),
            (&self.containers, "deleting it would also delete an object that must stay"),
            (&self.kept, "it has the annotation helm.sh/resource-policy"),
        ] {
            let names: Vec<_> = objects.iter().map(|object| object.to_string()).collect();
            if !names.is_empty() {
                let names = some_of(&names, 10);
                call.warn(format!(
                    "Each of these objects stays on the cluster, because {cause}: {names}."
                ));
            }
        }
        self.warn_of_data_that_stays();
        for (object, _) in &self.left {
            context.run.state().note_left(call.urn(), object);
        }
        if self.reason == Reason::Dropped {
            for object in self.kept.iter().filter(|object| can_hold_data(&object.gvk)) {
                context.run.state().note_left(call.urn(), object);
            }
        }
        let given_up = self.taken_over.iter().map(|found| self.give_up_fields(found));
        try_join_all(given_up.collect::<Vec<_>>()).await?;
        Ok(())
    }

    /// Removes Helm's field managers and annotations from an object that a resource has adopted.
    async fn give_up_fields(
        &self,
        ExistingObject { declared, resource, live }: &ExistingObject<'_>,
    ) -> Result<(), Failure> {
        let call = &self.release.call_for_step();
        let writer = &Writer::new(self.release.cluster_context(call), &declared.reference, false);
        let give_up = |live: Option<Json>| async move {
            let Some(patch) = &live.as_ref().and_then(handover) else { return Ok(()) };
            writer.send(Verb::MergePatch, resource, patch, MANAGER, live.as_ref()).await.map(drop)
        };
        let result = writer.on_latest(resource, LiveObject::Exists(live), give_up).await;
        result.map_err(|error| {
            Failure::cannot("remove the release's annotations from", &declared.reference, error)
        })
    }
}
