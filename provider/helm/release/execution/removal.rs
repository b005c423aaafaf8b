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
use provider_core::safety::{Cause, Guard, Loss};
use provider_core::suggest::some_of;

use super::members::Member;
use super::{Failure, Release};
use crate::call::Call;
use crate::cluster::{Decision, Deleted, Deletion, Owner, Seen, Spared, Verb, Writer};

/// How long an operator gets to finalize the release's custom resources, before it is deleted itself.
const FINALIZER_LIMIT: Duration = Duration::from_secs(30);

/// Why objects leave a release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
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
            || is_uninstall && objects::is_kept_by_uninstall(manifest)
    }
}

/// An object that exists.
struct Found<'a> {
    member: &'a Member,
    resource: ApiResource,
    live: Json,
}

impl Found<'_> {
    /// Whether this is a Namespace or a CRD whose deletion would take the `other` object along.
    fn contains(&self, other: &ObjectRef) -> bool {
        let (object, spec) = (&self.member.object, &self.live["spec"]);
        if kinds::is_namespace(&object.gvk) {
            return other.namespace.as_ref() == Some(&object.name);
        }
        kinds::is_crd(&object.gvk)
            && spec["group"] == other.gvk.group
            && spec["names"]["kind"] == other.gvk.kind
    }
}

/// What becomes of some objects that leave a release.
pub(super) struct Removal<'a> {
    release: &'a Release<'a>,
    reason: Reason,
    /// To be deleted, one group after the other.
    groups: Vec<Vec<Found<'a>>>,
    /// The UIDs of the custom resources among those. Their CRD need not stay for them.
    deleted_uids: Vec<String>,
    /// What a resource or another release has taken over.
    taken_over: Vec<Found<'a>>,
    /// What stays for its data, or for an object in it.
    left: Vec<(&'a ObjectRef, Spared)>,
    /// What the release has not made, and what holds an object that stays for another reason than its data.
    foreign: Vec<&'a ObjectRef>,
    /// What stays for its `helm.sh/resource-policy`.
    kept: Vec<&'a ObjectRef>,
    /// The StatefulSets that an upgrade deletes, each with the claims that no pod will use afterwards.
    unused_claims: Vec<(&'a ObjectRef, Loss)>,
}

impl<'a> Release<'a> {
    /// Reads the objects, and sorts out which may go. Those with a UID in `written` don't.
    ///
    /// It fails if deleting any of them is refused, and so before the first is deleted.
    pub(super) async fn plan_deletions(
        &'a self,
        groups: &[Vec<&'a Member>],
        written: &HashSet<&str>,
        reason: Reason,
    ) -> Result<Removal<'a>, Failure> {
        let mut lives = self.find_all(&groups.concat()).await?.into_iter();
        let mut candidates = Vec::new();
        for (position, group) in groups.iter().enumerate() {
            for &member in group {
                let Some((resource, live)) = lives.next().flatten() else { continue };
                if !live.uid().is_some_and(|uid| written.contains(uid)) {
                    candidates.push((position, Found { member, resource, live }));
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
            kept: Vec::new(),
            unused_claims: Vec::new(),
        };
        let mut refused = Vec::new();
        for (position, found) in candidates {
            refused.extend(removal.sort(position, found).await?);
        }
        if !refused.is_empty() {
            return Err(refusal(reason, &refused));
        }
        removal.spare_containers();
        Ok(removal)
    }

    /// Deletes whatever has these names, as Helm does with a hook, and waits until it has gone.
    /// Says whether any of them has stayed for its data.
    pub(super) async fn delete_at_once(
        &self,
        members: &[&Member],
        cause: Cause,
    ) -> Result<bool, Failure> {
        let mut has_stayed = false;
        for Member { object, options, json, .. } in members {
            let call = &self.for_object(options.timeout);
            let Some(resource) = &self.api().resolve_any_version(&call.budget, &object.gvk).await?
            else {
                continue;
            };
            let deletion = Deletion {
                propagation: options.propagation,
                cause,
                guard: options.guard_data,
                declared: &[json],
                ..Deletion::new(self.objects(call), resource, object)
            };
            match deletion
                .run(Seen::Never)
                .await
                .map_err(|error| Failure::of("delete", object, error))?
            {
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

    /// `recreatePods`.
    pub(super) async fn recreate_pods(&self, workloads: &[&Json]) -> Result<(), Failure> {
        let (call, pods) = (&self.for_one_step(), ApiResource::built_in("v1", "Pod", "pods"));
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
                let result = Deletion::new(self.objects(call), &pods, &object)
                    .run(Seen::JustNow(&pod))
                    .await;
                if let Deleted::Accepted(reply) =
                    result.map_err(|error| Failure::of("delete", &object, error))?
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
            .map_err(|it| Failure::Unready(it.message))
    }
}

fn refusal(reason: Reason, losses: &[Loss]) -> Failure {
    let losses: Vec<_> = losses.iter().map(Loss::to_string).collect();
    let losses = losses.join(", and ");
    let option = "set the option `guardData: false`, in the Release's pulumiOptions or in a rule of awaitRules";
    Failure::Guarded(match reason {
        Reason::Replacement => format!(
            "a new name or namespace takes a new release, and uninstalling the old one would {losses}.\n\
             To keep that data, take the change back. To go ahead without the data, {option}."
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
    /// Files an object under what becomes of it. Gives what it would lose, if its deletion is refused.
    async fn sort(&mut self, position: usize, found: Found<'a>) -> Result<Option<Loss>, Failure> {
        let (member, call) = (found.member, &self.release.for_one_step());
        let object = &member.object;
        let is_kept = self.reason.keeps(&member.json, &found.live);
        let declared = [&member.json];
        let mut deletion = self.deletion(call, &found, &declared);
        if is_kept {
            // Only whose it is matters.
            deletion.guard = Guard::Off;
        }
        let decision = deletion.decide(&found.live).await;
        match decision.map_err(|error| Failure::of("tell what would go with", object, error))? {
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
            Decision::NotNow(error) => return Err(Failure::of("delete", object, error)),
        }
        Ok(None)
    }

    /// A chart that renames a StatefulSet drops the old one, and the new one starts on empty volumes.
    async fn claims_left_unused(&self, call: &Call, found: &Found<'_>) -> Option<Loss> {
        let is_dropped = matches!(self.reason, Reason::WillBeDropped | Reason::Dropped);
        let is_stateful_set = found.resource.gvk.group_kind() == ("apps", "StatefulSet");
        if !is_dropped || !is_stateful_set || !found.member.is_guarded() {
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

    fn deletion<'d>(
        &'d self,
        call: &'d Call,
        found: &'d Found<'_>,
        declared: &'d [&'d Json],
    ) -> Deletion<'d> {
        let Member { object, options, .. } = found.member;
        Deletion {
            owner: Owner::Release(self.release.id()),
            propagation: options.propagation,
            cause: self.reason.cause(),
            guard: options.guard_data,
            declared,
            is_replacement: self.reason == Reason::Replacement,
            deleted_anyway: &self.deleted_uids,
            ..Deletion::new(self.release.objects(call), &found.resource, object)
        }
    }

    /// A Namespace or a CRD stays if it would take along an object that stays.
    fn spare_containers(&mut self) {
        let mut staying: Vec<_> =
            self.taken_over.iter().map(|found| &found.member.object).collect();
        staying.extend(self.left.iter().map(|(object, _)| *object));
        let kept_data: Vec<_> = self
            .kept
            .iter()
            .filter(|object| GroupKind::from(&object.gvk).may_have_volumes())
            .collect();
        let must_stay = |found: &mut Found| {
            staying.iter().any(|object| found.contains(object))
                || found.member.is_guarded()
                    && kept_data.iter().any(|object| found.contains(object))
        };
        for group in &mut self.groups {
            self.foreign.extend(group.extract_if(.., must_stay).map(|found| &found.member.object));
        }
    }

    pub fn is_handover(&self) -> bool {
        !self.taken_over.is_empty()
    }

    pub fn deleted(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flatten().map(|it| it.member)
    }

    /// A preview says the same as the upgrade.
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

    /// For an upgrade. As in Helm, it waits for nothing, and an object that the server won't delete does not fail it.
    pub async fn prune(self) -> Result<(), Failure> {
        self.hand_over().await?;
        for group in &self.groups {
            for result in self.delete(group).await {
                match result {
                    Err(failure) if matches!(&failure, Failure::Object { cause, .. } if cause.refusal().is_some_and(|it| !it.is_transient())) =>
                    {
                        self.release.call.warn(format!(
                            "The chart no longer has an object that stays on the cluster: {failure}"
                        ));
                    }
                    result => drop(result?),
                }
            }
        }
        Ok(())
    }

    /// For an uninstall. It waits for each object without `skipAwait`.
    pub async fn uninstall(self) -> Result<(), Failure> {
        let release = self.release;
        self.hand_over().await?;
        let mut leaving = Vec::new();
        for group in &self.groups {
            let is_custom = group.first().is_some_and(|it| !kinds::is_built_in(&it.resource.gvk));
            if !is_custom
                && leaving.iter().all(|(it, _): &(&Found, _)| !kinds::is_built_in(&it.resource.gvk))
            {
                let call = &release
                    .call
                    .with_budget(release.for_one_step().budget.at_most(FINALIZER_LIMIT));
                // Those that have not gone by then are waited for again below.
                join_all(
                    leaving
                        .iter()
                        .map(|(it, reply)| self.until_gone(call, it, reply))
                        .collect::<Vec<_>>(),
                )
                .await;
            }
            for (found, reply) in group.iter().zip(self.delete(group).await) {
                leaving.extend(
                    reply?.filter(|_| found.member.awaits_deletion).map(|reply| (found, reply)),
                );
            }
        }
        let gone = async |found: &Found<'_>, reply: &Json| {
            self.until_gone(&release.for_object(found.member.options.timeout), found, reply).await
        };
        try_join_all(leaving.iter().map(|(found, reply)| gone(found, reply)).collect::<Vec<_>>())
            .await
            .map(drop)
    }

    /// For each object the server's reply, unless it has gone already or has turned out to stay.
    async fn delete(&self, group: &[Found<'_>]) -> Vec<Result<Option<Json>, Failure>> {
        let call = &self.release.for_one_step();
        let delete = async |found: &Found<'_>| {
            let Member { object, json, .. } = found.member;
            let deleted = self.deletion(call, found, &[json]).run(Seen::JustNow(&found.live)).await;
            match deleted.map_err(|error| Failure::of("delete", object, error))? {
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
        found: &Found<'_>,
        reply: &Json,
    ) -> Result<(), Failure> {
        self.release.until_gone(call, &found.resource, &found.member.object, reply.clone()).await
    }

    /// Names all that stays, and leaves what has been taken over to its new owner.
    async fn hand_over(&self) -> Result<(), Failure> {
        let Release { context, call, .. } = self.release;
        let taken_over: Vec<_> = self.taken_over.iter().map(|found| &found.member.object).collect();
        for (what, objects) in [
            ("What another resource or release has taken over", &taken_over),
            ("What the release has not made, or what holds an object that stays,", &self.foreign),
            ("What has a helm.sh/resource-policy", &self.kept),
        ] {
            let names: Vec<_> = objects.iter().map(|object| object.to_string()).collect();
            if !names.is_empty() {
                call.warn(format!("{what} stays on the cluster: {}.", some_of(&names, 10)));
            }
        }
        self.warn_of_data_that_stays();
        for (object, _) in &self.left {
            context.run.state().note_left(call.urn(), object);
        }
        let given_up = self.taken_over.iter().map(|found| self.give_up_fields(found));
        try_join_all(given_up.collect::<Vec<_>>()).await.map(drop)
    }

    async fn give_up_fields(
        &self,
        Found { member, resource, live }: &Found<'_>,
    ) -> Result<(), Failure> {
        let call = &self.release.for_one_step();
        let writer = &Writer::new(self.release.objects(call), &member.object, false);
        let give_up = |live: Option<Json>| async move {
            let Some(patch) = &live.as_ref().and_then(handover) else { return Ok(()) };
            writer.send(Verb::MergePatch, resource, patch, MANAGER, live.as_ref()).await.map(drop)
        };
        let result = writer.on_latest(resource, Some(Some(live.clone())), give_up).await;
        result.map_err(|error| Failure::of("hand over", &member.object, error))
    }
}
