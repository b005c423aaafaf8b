//! One configured provider, and the one place that classifies a call by its [`Resource`] and its [`Target`].

mod cluster_record;
pub mod config;
#[cfg(test)]
mod tests;

use std::path::Path;

use client::connection::{ConnectError, Connection};
use futures_util::FutureExt;
use k8s::object::Gvk;
use provider_core::config::Config;
use provider_core::pulumi::token::Resource;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::Kind;
use provider_core::resource::naming::Naming;
use provider_core::resource::state::is_stored;
use provider_core::run::{DiffKind, StepKind};

use crate::call::Call;
use crate::cluster::{Cluster, Context, Target};
use crate::components::{self, Kustomize, Registered};
use crate::helm::program::Installation;
use crate::helm::release;
use crate::object::{
    self, Compaction, Desired, Existing, Hook, Method, Page, Purpose, Query, Update, directory,
    patch,
};
use crate::resource::{Checked, Difference, Edit, Entry, Error, Stored};
use crate::run::Run;

pub struct Plugin {
    run: Run,
    cluster: Result<Cluster, ConnectError>,
    helm: Installation,
    kustomize: Kustomize,
}

impl Plugin {
    /// Reads the kubeconfig, and starts to connect without waiting for that.
    pub fn new(config: Config) -> Self {
        let connection = Connection::open(&config::source_of(&config));
        let of_context = connection.as_ref().ok().and_then(Connection::default_namespace);
        let default_namespace =
            config.namespace.as_deref().or(of_context).unwrap_or("default").into();
        let cluster = connection.map(|connection| Cluster::connect(connection, &config));
        let plugin = Self::on(cluster, Run::new(config, default_namespace));
        // These two hold only for a cluster that has not answered yet when it is needed.
        let Config { delete_unreachable, skip_update_unreachable, .. } = plugin.run.config;
        if let (Target::Cluster(cluster), false) =
            (plugin.target(), delete_unreachable || skip_update_unreachable)
        {
            cluster.discover_early(Gvk::new("v1", "ConfigMap"));
        }
        plugin
    }

    pub fn on(cluster: Result<Cluster, ConnectError>, run: Run) -> Self {
        Self {
            cluster,
            helm: Installation::new(&run.config),
            kustomize: Kustomize::new(&run.config),
            run,
        }
    }

    /// `old_inputs` is empty for a new resource.
    pub async fn check(
        &self,
        call: &Call,
        old_inputs: Value,
        mut inputs: Value,
        naming: Naming<'_>,
    ) -> Checked {
        self.run.state().on_check(call.urn(), !old_inputs.is_empty());
        let target = self.target();
        if !old_inputs.is_empty() && self.skips_updates(call, target).await {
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
                    call.warn("A Release is installed on the cluster even with renderYamlToDirectory. A Chart is rendered.");
                }
                release::check(&self.releases(call), call, &old_inputs, &inputs).boxed().await
            }
        }
    }

    async fn diff_resource(&self, call: &Call, mut edit: Edit) -> Result<Difference, Error> {
        let kind = self.run.state().on_diff(call.urn(), &edit.inputs);
        let is_planned = kind == DiffKind::Plan;
        let mut compaction = Compaction::new(&self.run, call);
        if kind == DiffKind::Dependent {
            compaction.expand_stored(&mut edit.old);
            return self.diff_dependent(call, edit);
        }
        let Some(method) = self.method(call, &edit.inputs) else {
            return release::diff(&self.releases(call), call, &edit, is_planned).boxed().await;
        };
        compaction.expand_edit(&mut edit, self.target(), Purpose::Diff).await?;
        let update = Update::new(&self.run, call, method, edit)?;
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
                let context = self.objects(cluster, call);
                let difference = object::diff(context, update, is_planned).await?;
                Ok(match Hook::of(context, &update.desired.inputs) {
                    Some(hook) => hook.diff(update, difference),
                    None => difference,
                })
            }
            Target::Directory(_) => Ok(directory::diff(&self.run, call, update)),
            Target::NotYetKnown | Target::Unreachable(_) => {
                Ok(object::diff_offline(&self.run, call, update))
            }
        }
    }

    /// For the engine's question about a dependent: see [`DiffKind::Dependent`].
    /// It gets no other change, since `replaceOnChanges` would make a replacement of that.
    fn diff_dependent(&self, call: &Call, edit: Edit) -> Result<Difference, Error> {
        let key = match resource_of(call, &edit.inputs) {
            Resource::Object | Resource::Patch => "metadata",
            Resource::Release => "namespace",
        };
        let namespace = edit.old.id.split_once('/').map(|(namespace, _)| namespace);
        let moves = edit.inputs.get(key).is_unknown()
            && namespace.is_some_and(|it| self.run.state().is_replacing_namespace(it));
        if moves {
            self.run.state().note_goes_with_namespace(call.urn());
        }
        if let (Some(method), Target::Cluster(_)) = (self.method(call, &edit.inputs), self.target())
        {
            object::note_dependent(&self.run, method, &Existing::open(call, method, edit.old)?);
        }
        let path = provider_core::pulumi::path::Path::of(&[key]);
        let entry = Entry { path, kind: Kind::Update, replaces: true, old_is_input: true };
        Ok(Difference::of(moves.then_some(entry).into_iter().collect()))
    }

    async fn create_resource(
        &self,
        call: &Call,
        mut inputs: Value,
        step: StepKind,
    ) -> Result<Stored, Error> {
        let Some(method) = self.method(call, &inputs) else {
            return release::create(&self.releases(call), call, &inputs, step).boxed().await;
        };
        let mut compaction = Compaction::new(&self.run, call);
        compaction.expand_inputs(&mut inputs);
        if step == StepKind::Skipped {
            object::complete_unchecked(&self.run, call, &mut inputs);
        }
        let desired = Desired::new(&self.run, call, method, inputs)?;
        compaction.compact_result(self.create_object(call, desired, step).await)
    }

    async fn create_object(
        &self,
        call: &Call,
        desired: Desired,
        step: StepKind,
    ) -> Result<Stored, Error> {
        if step != StepKind::Preview {
            desired.note_as_wanted(&self.run, call);
        }
        if step == StepKind::Skipped {
            return Ok(desired.previewed(desired.as_object()));
        }
        let preview = step == StepKind::Preview;
        self.run.note_service(call, &desired.object, &desired.inputs);
        let call = &call.with_timeout(desired.options.timeout);
        if let (Target::Cluster(cluster), false) = (self.target(), preview) {
            object::check_before_create(self.objects(cluster, call), &desired).boxed().await?;
        }
        if let Some(hook) = self.hook(call, &desired.inputs) {
            return hook.create(&desired, preview).boxed().await;
        }
        match (self.target(), preview) {
            (Target::Cluster(cluster), true) => {
                object::preview_create(self.objects(cluster, call), &desired).await
            }
            (_, true) => Ok(desired.previewed(desired.as_object())),
            (Target::Directory(folder), false) => {
                directory::create(&self.run, call, folder, &desired)
            }
            (target, false) => {
                object::create(self.reach(target, call, "create", &desired.object)?, desired).await
            }
        }
    }

    async fn read_resource(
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
        // `.get` sends its arguments, which are mostly empty. An import sends nothing at all, or under newer engines the same.
        let may_be_get = !is_refresh && !stored.outputs.is_null();
        if let (Target::Directory(_), true) = (self.target(), is_refresh) {
            return Ok(Some(stored));
        }
        // What a program only reads has no inputs, and stays plain like an import.
        let is_managed = is_refresh && !stored.inputs.is_empty();
        let mut compaction = Compaction::new(&self.run, call);
        compaction.expand_for_refresh(&mut stored);
        let existing = Existing::open(call, method, stored)?;
        let context = self.reach(self.target(), call, "read", &existing.object)?;
        let found = match (is_refresh, Hook::of(context, existing.inputs())) {
            (true, Some(hook)) => hook.refresh(method, existing).boxed().await,
            (true, None) => object::refresh(context, method, existing).await,
            (false, _) => object::import(context, method, existing, may_be_get).await,
        };
        match is_managed {
            true => found.transpose().map(|it| compaction.compact_result(it)).transpose(),
            false => found,
        }
    }

    async fn update_resource(
        &self,
        call: &Call,
        mut edit: Edit,
        step: StepKind,
    ) -> Result<Stored, Error> {
        let Some(method) = self.method(call, &edit.inputs) else {
            return release::update(&self.releases(call), call, edit, step).boxed().await;
        };
        if step == StepKind::Skipped {
            return Ok(Stored::new(edit.old.id, edit.old.outputs));
        }
        let preview = step == StepKind::Preview;
        let mut compaction = Compaction::new(&self.run, call);
        compaction.expand_edit(&mut edit, self.target(), Purpose::Update).await?;
        let is_unchanged = self.run.state().take_only_state_form_changes(call.urn());
        let unchanged =
            is_unchanged.then(|| Stored::new(edit.old.id.clone(), edit.old.outputs.clone()));
        let update = Update::new(&self.run, call, method, edit)?;
        compaction.compact_result(self.update_object(call, &update, unchanged, preview).await)
    }

    /// `unchanged` is the stored resource, if the update is only for the form of its state.
    async fn update_object(
        &self,
        call: &Call,
        update: &Update,
        unchanged: Option<Stored>,
        preview: bool,
    ) -> Result<Stored, Error> {
        let call = &call.with_timeout(update.desired.options.timeout);
        let hook = self.hook(call, &update.desired.inputs);
        if let (Some(stored), Target::Cluster(cluster)) = (unchanged, self.target()) {
            let context = self.objects(cluster, call);
            if preview || object::was_ready(context, update).boxed().await? {
                return Ok(stored);
            }
            // A hook that has failed runs again.
            if hook.is_none() {
                return object::wait_again(context, update).boxed().await;
            }
        }
        self.run.note_service(call, &update.desired.object, &update.desired.inputs);
        if let Some(hook) = hook {
            return hook.update(update, preview).boxed().await;
        }
        match (self.target(), preview) {
            (Target::Cluster(cluster), true) => {
                object::preview_update(self.objects(cluster, call), update).await
            }
            (_, true) => Ok(update.stored(update.desired.as_object())),
            (Target::Directory(folder), false) => {
                directory::update(&self.run, call, folder, update)
            }
            (target, false) => {
                object::update(self.reach(target, call, "update", &update.old.object)?, update)
                    .await
            }
        }
    }

    async fn delete_resource(&self, call: &Call, mut stored: Stored) -> Result<(), Error> {
        let Some(method) = self.method(call, &stored.outputs) else {
            return release::delete(&self.releases(call), call, stored).boxed().await;
        };
        Compaction::new(&self.run, call).expand_stored(&mut stored);
        let existing = Existing::open(call, method, stored)?;
        let options = existing.options(&self.run);
        let call = &call.with_timeout(options.timeout);
        let reach = |target| self.reach(target, call, "delete", &existing.object);
        match (self.target(), method) {
            (Target::Directory(folder), _) => directory::delete(&self.run, call, folder, &existing),
            (target, Method::Object(_)) => {
                object::delete(reach(target)?, &existing, &options).await
            }
            (target, Method::Patch) => patch::delete(reach(target)?, &existing).await,
        }
    }

    pub async fn list(&self, call: &Call, query: Query) -> Result<Page, Error> {
        object::list(self.target(), call, query).await
    }

    /// What invokes and components use.
    pub fn components<'a>(&'a self, call: &'a Call) -> components::Context<'a> {
        components::Context {
            run: &self.run,
            target: self.target(),
            helm: self.helm.for_call(call),
            kustomize: &self.kustomize,
        }
    }

    /// Call it once a real update has dealt with a v4 Chart's children, whether they came up or not.
    pub async fn finish_chart(&self, call: &Call, children: &[Registered]) {
        let hooks = children.iter().filter(|child| child.hook_outputs.is_some());
        if let (Target::Cluster(cluster), true) =
            (self.target(), hooks.clone().all(|it| it.has_succeeded))
        {
            let outputs: Vec<_> = hooks.filter_map(|child| child.hook_outputs.clone()).collect();
            object::delete_used_hooks(self.objects(cluster, call), &outputs).await;
        }
    }

    pub fn note_preview(&self, preview: bool) {
        self.run.state().note_preview(preview);
    }

    /// The program has objects that this run will not see.
    pub fn note_incomplete(&self) {
        self.run.state().note_incomplete();
    }

    /// Gives the warnings that need the whole program, and says whether there were any.
    pub async fn finish(&self) -> bool {
        match self.target() {
            Target::Cluster(cluster) => {
                object::warn_of_misspelt_selectors(&self.run, &*cluster.api).await
            }
            _ => false,
        }
    }

    fn target(&self) -> Target<'_> {
        match &self.run.config.render_directory {
            Some(folder) => Target::Directory(Path::new(folder)),
            None => self.cluster_target(),
        }
    }

    /// The target without regard to render mode, which a Release ignores.
    fn cluster_target(&self) -> Target<'_> {
        match &self.cluster {
            _ if self.run.config.is_target_unknown => Target::NotYetKnown,
            Ok(cluster) => Target::Cluster(cluster),
            Err(error) => Target::Unreachable(error),
        }
    }

    /// How the call's resource writes its object. `None` for a Release, which has many.
    fn method(&self, call: &Call, properties: &Value) -> Option<Method> {
        match resource_of(call, properties) {
            Resource::Object => Some(Method::Object(self.run.config.apply_mode)),
            Resource::Patch => Some(Method::Patch),
            Resource::Release => None,
        }
    }

    fn objects<'a>(&'a self, cluster: &'a Cluster, call: &'a Call) -> Context<'a> {
        Context { run: &self.run, cluster, call }
    }

    fn hook<'a>(&'a self, call: &'a Call, inputs: &Value) -> Option<Hook<'a>> {
        let Target::Cluster(cluster) = self.target() else { return None };
        Hook::of(self.objects(cluster, call), inputs)
    }

    /// For a call that can't do without a cluster.
    fn reach<'a>(
        &'a self,
        target: Target<'a>,
        call: &'a Call,
        verb: &str,
        what: impl std::fmt::Display,
    ) -> Result<Context<'a>, Error> {
        Ok(self.objects(target.cluster().map_err(|cause| Error::cannot(verb, what, cause))?, call))
    }

    fn releases<'a>(&'a self, call: &'a Call) -> release::Context<'a> {
        release::Context {
            run: &self.run,
            target: self.cluster_target(),
            helm: self.helm.for_call(call),
        }
    }

    async fn can_update(&self, call: &Call) -> bool {
        let target = self.target();
        matches!(target, Target::Cluster(_) | Target::Directory(_))
            && !self.skips_updates(call, target).await
    }

    async fn skips_updates(&self, call: &Call, target: Target<'_>) -> bool {
        match target {
            Target::Cluster(Cluster { api, .. }) if self.run.config.skip_update_unreachable => {
                api.version(&call.budget).await.is_err_and(|error| api.is_unreachable(&error))
            }
            Target::Unreachable(_) => self.run.config.skip_update_unreachable,
            _ => false,
        }
    }
}

fn resource_of(call: &Call, properties: &Value) -> Resource {
    Resource::of(Urn::parse(call.urn()).token, properties.get("kind").text())
}
