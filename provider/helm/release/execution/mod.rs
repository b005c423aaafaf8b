//! Carries out the plan of an install, an upgrade, a rollback or an uninstall.

use std::collections::{HashMap, HashSet};

use client::ApiResource;
use futures_util::future::{join_all, try_join_all};
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::openapi::Schema;
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::plan::{Operation, Request, Step, plan};
use provider_core::helm::record::{Record, Status};
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::readiness::is_awaited;
use provider_core::resource::hand_edits::Overwrite;
use provider_core::resource::naming::NAMESPACE;
use provider_core::resource::normalize::drop_nulls;
use provider_core::run::Holding;
use provider_core::safety::Guard;
use provider_core::suggest::some_of;
use tokio::time::Instant;

use super::members::{Member, Role};
use super::removal::Reason;
use super::render::Rendering;
use super::write::{HelmMethod, HelmWrite, HelmWritten};
use super::{Failure, Release};
use crate::cluster::WriteError;
use crate::object::warn_of_lost_edits;

pub(super) type Awaited = (ApiResource, Json, Options);

/// The objects that a release has before an operation.
#[derive(Default)]
pub(super) struct Earlier {
    /// Those of the revision that it starts from.
    pub base: Vec<Member>,
    /// Those of the revisions that have failed since, which may have written anything.
    pub failed: Vec<Member>,
    /// Whether the cluster may differ from `base`, for a revision that has not come up.
    pub is_uncertain: bool,
    /// Whether a killed run may have left a hook's object behind.
    pub was_interrupted: bool,
}

impl Earlier {
    /// `records` are those from the base on.
    pub async fn of(release: &Release<'_>, records: &[Record]) -> Result<Self, Failure> {
        let Some(latest) = records.last() else { return Ok(Self::default()) };
        let stubs = &release.extras.options;
        let all = records.iter().map(|it| release.members(it.manifest(), stubs, Role::Object));
        let mut all = try_join_all(all.collect::<Vec<_>>()).await?.into_iter();
        Ok(Self {
            base: all.next().unwrap_or_default(),
            failed: all.flatten().collect(),
            is_uncertain: latest.status() != Status::Deployed,
            was_interrupted: latest.was_interrupted() || latest.status().is_unfinished(),
        })
    }

    /// For each of these, what the earlier manifests have of it.
    pub fn of_each<'e>(&'e self, members: &[Member]) -> Vec<Vec<&'e Json>> {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for member in self.base.iter().chain(&self.failed) {
            by_key.entry(member.object.key()).or_default().push(&member.json);
        }
        members.iter().map(|it| by_key.get(&it.object.key()).cloned().unwrap_or_default()).collect()
    }
}

pub(super) struct Execution<'a> {
    pub release: &'a Release<'a>,
    pub operation: Operation,
    pub rendering: &'a Rendering,
    pub earlier: &'a Earlier,
    /// It gets the last run of each hook.
    pub record: Record,
    pub runs_hooks: bool,
    /// Whether the writes put back each value that somebody has changed, and do nothing else.
    pub is_repair: bool,
    /// For each new object, what the earlier manifests have of it.
    manifests: Vec<Vec<&'a Json>>,
    /// For each new object, whether the last deployed revision has it.
    is_in_base: Vec<bool>,
    /// For each new object, what [`Execution::inspect`] has found. It is empty once a hook may have changed that.
    pub found: Vec<Option<Json>>,
    written: Vec<(usize, HelmWritten)>,
}

impl<'a> Execution<'a> {
    pub fn new(
        release: &'a Release<'a>,
        operation: Operation,
        rendering: &'a Rendering,
        earlier: &'a Earlier,
    ) -> Self {
        // Go's inputs turn off all hooks under these names.
        let runs_hooks = match operation {
            Operation::Install => !release.is_on("disableWebhooks"),
            Operation::Upgrade | Operation::Rollback => !release.is_on("disableCRDHooks"),
            Operation::Uninstall => true,
        };
        let (record, manifests) = (rendering.record.clone(), earlier.of_each(&rendering.members));
        let base: HashSet<_> = earlier.base.iter().map(|it| it.object.key()).collect();
        let is_in_base = rendering.members.iter().map(|it| base.contains(&it.object.key()));
        Self {
            release,
            operation,
            rendering,
            earlier,
            record,
            runs_hooks,
            is_repair: false,
            manifests,
            is_in_base: is_in_base.collect(),
            found: Vec::new(),
            written: Vec::new(),
        }
    }

    pub fn steps(&self) -> Vec<Step> {
        let objects =
            |members: &[Member]| members.iter().map(|it| it.object.clone()).collect::<Vec<_>>();
        plan(&Request {
            operation: self.operation,
            record: &self.record,
            old: &objects(&self.earlier.base),
            new: &objects(&self.rendering.members),
            runs_hooks: self.runs_hooks,
            recreates_pods: self.release.is_on("recreatePods"),
        })
    }

    /// The groups of objects that the operation deletes.
    pub fn dropped(&self) -> Vec<Vec<&'a Member>> {
        let groups = self.steps().into_iter().flat_map(|step| match step {
            Step::Delete(groups) => groups,
            _ => Vec::new(),
        });
        groups.map(|group| group.iter().map(|it| &self.earlier.base[*it]).collect()).collect()
    }

    /// Reads the objects before anything is written, and fails for one that the release can't have.
    pub async fn inspect(&mut self) -> Result<(), Failure> {
        let (release, members) = (self.release, &self.rendering.members);
        let is_defined = |it: &Member| release.context.run.state().scope(&it.object.gvk).is_some();
        if let Some(Member { object, .. }) =
            members.iter().find(|it| !it.is_served && !is_defined(it))
        {
            return Err(Failure::of("write", object, WriteError::unserved(&object.gvk)));
        }
        if let Some(Member { object, .. }) = members.iter().find(|it| it.object.name.is_empty()) {
            return Err(Failure::Refused(format!(
                "a {} has no metadata.name, which only a hook may leave out",
                object.gvk.kind
            )));
        }
        for Member { object, json, .. } in
            members.iter().filter(|it| !kinds::is_crd(&it.object.gvk))
        {
            let (run, mut inputs) = (release.context.run, Value::from(json.clone()));
            inputs.set(&NAMESPACE, object.namespace.as_deref().map_or(Value::Null, Value::from));
            run.state().note_pods_of(release.call.urn(), &inputs);
            run.note_service(&release.call, object, &inputs);
        }
        let found = release.find_all(&members.iter().collect::<Vec<_>>()).await?;
        let found = members
            .iter()
            .zip(found)
            .map(|(member, it)| it.map(|it| (it.0.gvk == member.object.gvk, it.1)));
        // A read is of no use to a write in another version, or after another write to the same object.
        let keys: HashSet<_> = members.iter().map(|it| it.object.key()).collect();
        let (mut taken, mut is_reusable) = (Vec::new(), keys.len() == members.len());
        for (index, found) in found.enumerate() {
            if found.as_ref().is_some_and(|(_, live)| !self.may_overwrite(index, live)) {
                taken.push(members[index].object.to_string());
            }
            if found.as_ref().is_some_and(|(_, live)| !release.id().has_marked(live)) {
                self.note_wanted(&members[index].object);
            }
            is_reusable &= found.as_ref().is_none_or(|(is_same_version, _)| *is_same_version);
            self.found.push(found.map(|(_, live)| live));
        }
        if !is_reusable {
            self.found.clear();
        }
        if taken.is_empty() {
            return Ok(());
        }
        Err(Failure::Refused(format!(
            "what exists already without this release's label and annotations cannot be imported into it: {}. \
             To take it over, set takeOwnership",
            some_of(&taken, 10)
        )))
    }

    /// If this operation fails, the resource that has the object must not delete it.
    fn note_wanted(&self, object: &ObjectRef) {
        let mut state = self.release.context.run.state();
        if !state.is_preview() {
            state.note_holder(object.key(), self.release.call.urn(), Holding::Wanted);
        }
    }

    /// Fails, before anything is written, if `guardData` is true for an object that the upgrade would
    /// delete or scale down. Without the option, the upgrade leaves such data when it comes to it.
    pub async fn check_guard(&self) -> Result<(), Failure> {
        let is_strict = |member: &Member| member.options.guard_data == Guard::On;
        let mut dropped = self.dropped().concat();
        dropped.retain(|member| is_strict(member) && member.is_guarded());
        self.release.plan_deletions(&[dropped], &HashSet::new(), Reason::WillBeDropped).await?;
        for (index, member) in self.rendering.members.iter().enumerate() {
            if is_strict(member)
                && member.object.gvk.group_kind() == ("apps", "StatefulSet")
                && let Err(cause @ WriteError::WouldLose(_)) = self.send(index, true).await
            {
                return Err(Failure::of("update", &member.object, cause));
            }
        }
        Ok(())
    }

    fn may_overwrite(&self, index: usize, live: &Json) -> bool {
        let release = self.release;
        release.id().has_marked(live)
            || release.is_on("takeOwnership")
            || self.operation != Operation::Install && self.is_in_base[index]
    }

    pub async fn run(&mut self) -> Result<(), Failure> {
        // As in Helm, an object that can't be updated does not keep the others from being written.
        let mut refused = None;
        let mut steps = self.steps();
        // A workload that is rolled back needs what the chart has dropped, such as its old ConfigMap.
        if self.rendering.members.iter().any(|it| it.options.rollback_on_failure)
            && let Some(delete) = steps.iter().position(|it| matches!(it, Step::Delete(_)))
            && let Some(wait) = steps[delete..].iter().position(|it| matches!(it, Step::Wait))
        {
            steps[delete..=delete + wait].rotate_left(1);
        }
        for step in steps {
            if !matches!(step, Step::Write(_)) {
                refused.take().map_or(Ok(()), Err)?;
            }
            match step {
                Step::RunHooks { event, hooks } => self.run_hooks(event, &hooks).await?,
                Step::Write(indexes) => refused = refused.or(self.write(&indexes).await?),
                Step::Delete(_) => self.prune().await?,
                Step::RecreatePods => self.recreate_pods().await?,
                Step::Wait => self.wait(self.restart_consumers().await?).await?,
            }
        }
        Ok(())
    }

    pub async fn send(&self, index: usize, dry_run: bool) -> Result<HelmWritten, WriteError> {
        let (release, member) = (self.release, &self.rendering.members[index]);
        let (mut body, earlier) = (member.body(), &self.manifests[index]);
        let restore = self.is_repair || member.options.repair_drift;
        let replaces = release.is_on("forceUpdate") && self.operation != Operation::Install;
        if self.is_repair {
            // The server has stored such a null as "", which a merge would remove.
            drop_nulls(&mut body, Schema::default());
        }
        let as_it_is = [&body];
        let method = match self.record.is_server_side() {
            _ if replaces && !self.is_repair => HelmMethod::Replace,
            true => HelmMethod::Apply { earlier, restore },
            false if self.is_repair => HelmMethod::Merge { earlier: &as_it_is, restore },
            false => HelmMethod::Merge {
                earlier,
                restore: restore || earlier.is_empty() || self.earlier.is_uncertain,
            },
        };
        let write = HelmWrite {
            object: &member.object,
            body: &release.id().mark(body.clone()),
            options: &member.options,
            method,
            manifests: earlier,
            is_incidental: self.is_repair || self.operation == Operation::Rollback,
            may_overwrite: &|live| self.may_overwrite(index, live),
            awaits_deletion: self.operation == Operation::Install,
            found: self.found.get(index).map(Option::as_ref),
            dry_run,
        };
        let call = &release.for_object(member.options.timeout);
        let written = write.send(release.objects(call)).await?;
        if let (Some(live), Some(seen), false) = (&written.before, earlier.last(), self.is_repair) {
            let (written, inputs) = (&written.after, &Value::Null);
            let write =
                Overwrite { seen, live, written, inputs, own_manager: MANAGER, is_imported: false };
            warn_of_lost_edits(release.objects(call), &member.object, "upgrade", write).await;
        }
        Ok(written)
    }

    /// Gives the first update that the server has refused, after which the caller may go on.
    pub async fn write(&mut self, indexes: &[usize]) -> Result<Option<Failure>, Failure> {
        let Self { release, rendering, .. } = *self;
        let results =
            join_all(indexes.iter().map(|index| self.send(*index, false)).collect::<Vec<_>>())
                .await;
        let (mut refused, mut fatal, mut crds) = (None, None, Vec::new());
        for (&index, result) in indexes.iter().zip(results) {
            let Member { object, .. } = &rendering.members[index];
            let is_update =
                self.found.get(index).map_or(!self.manifests[index].is_empty(), Option::is_some);
            match result {
                Ok(written) => {
                    if written.after.is_being_deleted() {
                        release.call.warn(format!("{object} is being deleted."));
                    }
                    if kinds::is_crd(&object.gvk) {
                        let group = written.after["spec"]["group"].as_str();
                        release.api().forget_schemas(group.unwrap_or_default());
                        crds.push((
                            written.resource.clone(),
                            written.after.clone(),
                            Options { like_helm: true, ..Options::default() },
                        ));
                    }
                    self.written.push((index, written));
                }
                Err(cause) if is_update && cause.refusal().is_some() => {
                    refused = refused.or(Some(Failure::of("update", object, cause)))
                }
                Err(cause) => fatal = fatal.or(Some(Failure::of("write", object, cause))),
            }
        }
        fatal.map_or(Ok(()), Err)?;
        release.until_ready(crds).await?;
        Ok(refused)
    }

    /// Deletes the objects that the chart no longer has.
    async fn prune(&self) -> Result<(), Failure> {
        // One object may be served under two groups, or be named with a namespace that its kind has not.
        let written: HashSet<_> =
            self.written.iter().filter_map(|(_, it)| it.after.uid()).collect();
        self.release.plan_deletions(&self.dropped(), &written, Reason::Dropped).await?.prune().await
    }

    /// Waits for what was written, and for the workloads that were `restarted` since.
    pub async fn wait(&self, restarted: Vec<Awaited>) -> Result<(), Failure> {
        let written = self
            .written()
            .filter(|(_, it)| !restarted.iter().any(|(_, live, _)| live.uid() == it.after.uid()));
        let awaited = written
            .map(|(member, it)| (it.resource.clone(), it.after.clone(), member.options.clone()));
        let awaited = [awaited.collect(), restarted].concat();
        self.release.until_ready(awaited).await
    }

    pub fn written(&self) -> impl Iterator<Item = (&Member, &HelmWritten)> {
        self.written.iter().map(|(index, it)| (&self.rendering.members[*index], it))
    }

    /// Each new object, with what the earlier manifests have of it.
    pub fn with_manifests(&self) -> impl Iterator<Item = (&Member, &[&Json])> {
        self.rendering.members.iter().zip(self.manifests.iter().map(Vec::as_slice))
    }

    /// What a rollback of this failed operation starts from.
    pub fn undone(&self) -> Earlier {
        Earlier {
            base: self.rendering.members.clone(),
            failed: self.earlier.failed.iter().chain(&self.earlier.base).cloned().collect(),
            is_uncertain: true,
            ..*self.earlier
        }
    }

    async fn recreate_pods(&self) -> Result<(), Failure> {
        let updated: Vec<_> = self
            .written
            .iter()
            .filter(|(_, it)| it.before.is_some())
            .map(|(_, it)| &it.after)
            .collect();
        self.release.recreate_pods(&updated).await
    }

    /// The objects that did not exist before, newest first.
    pub fn created(&self) -> Vec<&'a Member> {
        let created = self.written.iter().rev().filter(|(_, it)| it.before.is_none());
        created.map(|(index, _)| &self.rendering.members[*index]).collect()
    }

    pub fn names(&self) -> Vec<ObjectRef> {
        self.rendering.members.iter().map(|it| it.written.clone()).collect()
    }
}

impl Release<'_> {
    /// Each object has the release's `timeout`, or else its own.
    pub(super) async fn until_ready(&self, mut objects: Vec<Awaited>) -> Result<(), Failure> {
        objects.retain(|(resource, live, options)| is_awaited(&resource.gvk, live, options));
        let (started, is_by_input) = (Instant::now(), !self.call.budget.has_own_timeout());
        let limits = objects
            .iter_mut()
            .map(|(_, _, options)| *options.timeout.get_or_insert(self.timeout()));
        let Some(longest) = limits.max() else { return Ok(()) };
        self.cluster.waiter.until_all_ready(&self.for_object(Some(longest)), objects).await.map_err(|unready| {
            let is_capped = is_by_input && started.elapsed() >= self.timeout();
            let advice = if is_capped { "\nA Release waits no longer than its input `timeout`, or an object's timeoutSeconds." } else { "" };
            Failure::Unready(unready.message + advice)
        })
    }
}
