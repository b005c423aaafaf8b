//! Chooses the operation for a call, by its [`Resource`] and then by its [`Target`].
//!
//! A Release has operations of its own. For an object or a Patch, the state is expanded and decoded
//! on the way in, and compacted on the way out. For a resource with no inputs, see [`unknown_get`].

use std::fmt::Display;

use futures_util::FutureExt;
use provider_core::pulumi::token::Resource;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::Naming;
use provider_core::resource::state::is_stored;
use provider_core::run::{DiffKind, StepKind};

use super::compaction::{Compaction, Purpose};
use super::encoding::{decode, decode_edit, encode};
use super::{Plugin, resource_of, unknown_get};
use crate::call::Call;
use crate::chart_hooks::Hook;
use crate::cluster::{Cluster, Context, Target};
use crate::features::restart;
use crate::helm::release;
use crate::model::{self, Desired, Method, NewState, Update};
use crate::object::{self, directory, patch, waiting_patch};
use crate::resource::{Checked, Difference, Edit, Error, Stored};

impl Plugin {
    pub(super) async fn check_resource(
        &self,
        call: &Call,
        old_inputs: Value,
        mut inputs: Value,
        naming: Naming<'_>,
    ) -> Checked {
        if inputs.is_empty() {
            return Checked { inputs, failures: Vec::new() };
        }
        let target = self.target();
        if !old_inputs.is_empty() && self.skips_updates(call).await {
            return Checked { inputs: old_inputs, failures: Vec::new() };
        }
        let mut compaction = Compaction::new(&self.run, call);
        let failures = compaction.expand_unchecked(&mut inputs, &old_inputs);
        if !failures.is_empty() {
            return Checked { inputs, failures };
        }
        let check = object::Check { run: &self.run, call, target, old_inputs: &old_inputs };
        match resource_of(call, &inputs) {
            Resource::Object => compaction.compact_checked(check.object(inputs, &naming).await),
            Resource::Patch => compaction.compact_checked(patch::check(check, inputs).await),
            Resource::Release => {
                if inputs.contains_unknown() {
                    self.note_incomplete();
                }
                if let Target::Directory(_) = target {
                    call.warn("This Release is installed on the cluster although renderYamlToDirectory is \
                        set. To render its chart to files, use a Chart.");
                }
                release::check(&self.releases(call), call, &old_inputs, &inputs, &naming)
                    .boxed()
                    .await
            }
        }
    }

    pub(super) async fn diff_resource(
        &self,
        call: &Call,
        mut edit: Edit,
    ) -> Result<Difference, Error> {
        let kind = self.run.state().on_diff(call.urn(), &edit.inputs);
        let is_planned = kind == DiffKind::Plan;
        if is_planned && edit.inputs.is_empty() {
            return Ok(Difference { forced: true, ..Difference::default() });
        }
        let mut compaction = Compaction::new(&self.run, call);
        if kind == DiffKind::Dependent {
            compaction.expand_stored(&mut edit.old);
            return self.diff_dependent(call, edit);
        }
        let Some(method) = self.method(call, &edit.inputs) else {
            return release::diff(&self.releases(call), call, &edit, is_planned).boxed().await;
        };
        compaction.expand_edit(&mut edit, self.target(), Purpose::Diff).await?;
        let update = decode_edit(&self.run, call, method, edit)?;
        let mut difference = self.diff_object(call, &update, is_planned).await?;
        compaction.show_schemas(&update, &mut difference, is_planned);
        let is_unchanged = is_planned && difference.entries.is_empty() && !difference.forced;
        if is_unchanged && compaction.needs_update(&update) && self.can_update(call).await {
            self.run.state().note_only_state_form_changes(call.urn());
            difference.forced = true;
        }
        Ok(difference)
    }

    async fn diff_object(
        &self,
        call: &Call,
        update: &Update,
        is_planned: bool,
    ) -> Result<Difference, Error> {
        match self.target() {
            Target::Cluster(cluster) => {
                let context = self.context(cluster, call);
                let difference = object::diff(context, update, is_planned).await?;
                match Hook::of(context, &update.desired.inputs) {
                    Some(hook) => Ok(hook.diff(update, difference)),
                    None => Ok(difference),
                }
            }
            Target::Directory(_) => Ok(directory::diff(&self.run, call, update)),
            Target::NotYetKnown | Target::Unreachable(_) => {
                Ok(object::diff_offline(&self.run, call, update))
            }
        }
    }

    /// For the engine's question about a dependent: see [`DiffKind::Dependent`].
    fn diff_dependent(&self, call: &Call, edit: Edit) -> Result<Difference, Error> {
        let Some(method) = self.method(call, &edit.inputs) else {
            return Ok(object::diff_dependent(&self.run, call, &edit, "namespace"));
        };
        let difference = object::diff_dependent(&self.run, call, &edit, "metadata");
        if let Target::Cluster(_) = self.target() {
            restart::note_dependent(&self.run, method, &decode(call, method, edit.old)?);
        }
        Ok(difference)
    }

    pub(super) async fn create_resource(
        &self,
        call: &Call,
        mut inputs: Value,
        step: StepKind,
    ) -> Result<Stored, Error> {
        if inputs.is_empty() {
            return unknown_get::step(String::new(), step);
        }
        let Some(method) = self.method(call, &inputs) else {
            return release::create(&self.releases(call), call, &inputs, step).boxed().await;
        };
        let mut compaction = Compaction::new(&self.run, call);
        compaction.expand_inputs(&mut inputs);
        if step == StepKind::Skipped {
            object::complete_unchecked(&self.run, call, &mut inputs);
        }
        let desired = Desired::new(&self.run, call, method, inputs)?;
        if step != StepKind::Preview {
            desired.note_as_wanted(&self.run, call);
        }
        let result = if step == StepKind::Skipped {
            Ok(desired.previewed(desired.as_object()))
        } else {
            self.create_object(call, desired, step == StepKind::Preview).await
        };
        compaction.compact_result(encode(result))
    }

    async fn create_object(
        &self,
        call: &Call,
        desired: Desired,
        preview: bool,
    ) -> Result<NewState, model::Error> {
        self.run.note_service(call, &desired.object, &desired.inputs);
        let call = &call.with_timeout(desired.options.timeout);
        if !preview && let Target::Cluster(cluster) = self.target() {
            object::check_before_create(self.context(cluster, call), &desired).boxed().await?;
        }
        if let Some(hook) = self.hook(call, &desired.inputs) {
            return hook.create(&desired, preview).boxed().await;
        }
        match self.target() {
            _ if preview && desired.only_waits() => {
                Ok(desired.previewed(waiting_patch::previewed_object(&desired)))
            }
            Target::Cluster(cluster) if desired.only_waits() => {
                waiting_patch::create(self.context(cluster, call), &desired).boxed().await
            }
            Target::Cluster(cluster) if preview => {
                let context = self.context(cluster, call);
                let desired = object::with_name_of_orphan(context, desired).boxed().await;
                object::preview_create(context, &desired).await
            }
            _ if preview => Ok(desired.previewed(desired.as_object())),
            Target::Directory(folder) => directory::create(&self.run, call, folder, &desired),
            _ => {
                let context = self.require_cluster(call, "create", &desired.object)?;
                object::create(context, desired).await
            }
        }
    }

    pub(super) async fn read_resource(
        &self,
        call: &Call,
        mut stored: Stored,
    ) -> Result<Option<Stored>, Error> {
        let is_refresh = is_stored(&stored.outputs);
        if let Target::Unreachable(error) = self.target()
            && is_refresh
            && self.run.config.skip_update_unreachable
        {
            call.warn(format!("{} is not refreshed, because {error}", stored.id));
            return Ok(Some(Stored { inputs: Value::Null, ..stored }));
        }
        let Some(method) = self.method(call, &stored.outputs) else {
            return release::read(&self.releases(call), call, stored).boxed().await;
        };
        if is_refresh && let Target::Directory(_) = self.target() {
            return Ok(Some(stored));
        }
        // `.get` sends its arguments, which are mostly empty. An import sends nothing at all, or
        // under newer engines the same as `.get`.
        let may_be_get = !is_refresh && !stored.outputs.is_null();
        // What a program only reads has no inputs, and its state stays plain, like that of an import.
        let is_managed = is_refresh && !stored.inputs.is_empty();
        let mut compaction = Compaction::new(&self.run, call);
        compaction.expand_for_refresh(&mut stored);
        let existing = decode(call, method, stored)?;
        let context = self.require_cluster(call, "read", &existing.object)?;
        let found = if !is_refresh {
            object::import(context, method, existing, may_be_get).await
        } else if let Some(hook) = Hook::of(context, existing.inputs()) {
            hook.refresh(method, existing).boxed().await
        } else {
            object::refresh(context, method, existing).await
        };
        match found.transpose().map(encode) {
            Some(result) if is_managed => compaction.compact_result(result).map(Some),
            Some(result) => result.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn update_resource(
        &self,
        call: &Call,
        mut edit: Edit,
        step: StepKind,
    ) -> Result<Stored, Error> {
        if edit.inputs.is_empty() && step != StepKind::Skipped {
            return unknown_get::step(edit.old.id, step);
        }
        let Some(method) = self.method(call, &edit.inputs) else {
            return release::update(&self.releases(call), call, edit, step).boxed().await;
        };
        if step == StepKind::Skipped {
            return Ok(Stored::new(edit.old.id, edit.old.outputs));
        }
        let preview = step == StepKind::Preview;
        let mut compaction = Compaction::new(&self.run, call);
        compaction.expand_edit(&mut edit, self.target(), Purpose::Update).await?;
        let only_state_form_changes = self.run.state().take_only_state_form_changes(call.urn());
        let old_outputs = only_state_form_changes.then(|| edit.old.outputs.clone());
        let mut update = decode_edit(&self.run, call, method, edit)?;
        let call = &call.with_timeout(update.desired.options.timeout);

        if let Some(outputs) = old_outputs
            && let Target::Cluster(cluster) = self.target()
        {
            if preview || object::was_ready(self.context(cluster, call), &update).boxed().await? {
                return compaction.compact_result(Ok(Stored::new(update.old.id, outputs)));
            }
            // An object that was not ready is only awaited again, but a hook that has failed runs again.
            update.only_state_form_changes = self.hook(call, &update.desired.inputs).is_none();
        }
        compaction.compact_result(encode(self.update_object(call, &update, preview).await))
    }

    async fn update_object(
        &self,
        call: &Call,
        update: &Update,
        preview: bool,
    ) -> Result<NewState, model::Error> {
        if !update.only_state_form_changes {
            self.run.note_service(call, &update.desired.object, &update.desired.inputs);
        }
        if let Some(hook) = self.hook(call, &update.desired.inputs) {
            return hook.update(update, preview).boxed().await;
        }
        match self.target() {
            _ if preview && update.desired.only_waits() => {
                Ok(update.stored(waiting_patch::previewed_object(&update.desired)))
            }
            Target::Cluster(cluster) if update.desired.only_waits() => {
                waiting_patch::update(self.context(cluster, call), update).boxed().await
            }
            Target::Cluster(cluster) if preview => {
                object::preview_update(self.context(cluster, call), update).await
            }
            _ if preview => Ok(update.stored(update.desired.as_object())),
            Target::Directory(folder) => directory::update(&self.run, call, folder, update),
            _ => {
                let context = self.require_cluster(call, "update", &update.old.object)?;
                object::update(context, update).await
            }
        }
    }

    pub(super) async fn delete_resource(
        &self,
        call: &Call,
        mut stored: Stored,
    ) -> Result<(), Error> {
        let Some(method) = self.method(call, &stored.outputs) else {
            return release::delete(&self.releases(call), call, stored).boxed().await;
        };
        Compaction::new(&self.run, call).expand_stored(&mut stored);
        let existing = decode(call, method, stored)?;
        let options = existing.options(&self.run);
        let call = &call.with_timeout(options.timeout);
        if let Target::Directory(folder) = self.target() {
            return Ok(directory::delete(&self.run, call, folder, &existing)?);
        }
        let context = self.require_cluster(call, "delete", &existing.object)?;
        match method {
            Method::Object(_) => object::delete(context, &existing, &options).await?,
            Method::Patch => patch::delete(context, &existing).await?,
        }
        Ok(())
    }

    /// How the call's resource writes its object. `None` for a Release, which has many.
    fn method(&self, call: &Call, properties: &Value) -> Option<Method> {
        match resource_of(call, properties) {
            Resource::Object => Some(Method::Object(self.run.config.apply_mode)),
            Resource::Patch => Some(Method::Patch),
            Resource::Release => None,
        }
    }

    /// The call's resource as a v4 Chart's hook, if it is one and the target is a cluster.
    fn hook<'a>(&'a self, call: &'a Call, inputs: &Value) -> Option<Hook<'a>> {
        let Target::Cluster(cluster) = self.target() else { return None };
        Hook::of(self.context(cluster, call), inputs)
    }

    /// The context for a call that can't do without a cluster. If the target is none, the error says
    /// that we cannot `verb` the `object`.
    fn require_cluster<'a>(
        &'a self,
        call: &'a Call,
        verb: &str,
        object: impl Display,
    ) -> Result<Context<'a>, model::Error> {
        let cluster =
            self.target().cluster().map_err(|cause| model::Error::cannot(verb, object, cause))?;
        Ok(self.context(cluster, call))
    }

    /// What the operations of a Release use.
    pub(super) fn releases<'a>(&'a self, call: &'a Call) -> release::Context<'a> {
        release::Context {
            run: &self.run,
            target: self.cluster_target(),
            helm: self.helm.for_call(call),
        }
    }

    /// Whether an Update would get to a cluster or to a directory.
    async fn can_update(&self, call: &Call) -> bool {
        matches!(self.target(), Target::Cluster(_) | Target::Directory(_))
            && !self.skips_updates(call).await
    }

    /// Whether `skipUpdateUnreachable` is set and the cluster is unreachable.
    async fn skips_updates(&self, call: &Call) -> bool {
        if !self.run.config.skip_update_unreachable {
            return false;
        }
        match self.target() {
            Target::Cluster(Cluster { api, .. }) => {
                api.version(&call.budget).await.is_err_and(|error| api.is_unreachable(&error))
            }
            Target::Unreachable(_) => true,
            Target::Directory(_) | Target::NotYetKnown => false,
        }
    }
}
