//! One configured provider, and the way in for each call of the engine.
//!
//! A call about a resource tells the run that it has begun, has the resource's cluster checked, and
//! goes on to `dispatch`. The operations on an object get and give typed state, which `encoding`
//! reads and writes. None of them sees what `cluster_record` and `compaction` add to it.

mod cluster_record;
mod compaction;
pub mod config;
mod dispatch;
mod encoding;
mod target_version;
#[cfg(test)]
mod tests;
mod unknown_get;

use std::path::Path;

use client::connection::{ConnectError, Connection};
use futures_util::FutureExt;
use k8s::object::Gvk;
use provider_core::config::Config;
use provider_core::pulumi::token::Resource;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::Naming;
use provider_core::resource::state::keys::IMPORT_MARK;
use provider_core::resource::state::{add_import_mark, is_stored, take_import_mark};
use provider_core::run::StepKind;

use self::cluster_record::{state_in, with_record};
use crate::call::Call;
use crate::chart_hooks::delete_used_hooks;
use crate::cluster::{Cluster, Context, Target};
use crate::components::{self, Kustomize, Registered};
use crate::features::restart::finish_postponed_restarts;
use crate::features::selector_warning::warn_of_misspelt_selectors;
use crate::helm::program::Installation;
use crate::object::{self, Page, Query};
use crate::resource::{Checked, Difference, Edit, Error, Stored};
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
        let context_namespace = connection.as_ref().ok().and_then(Connection::default_namespace);
        let default_namespace =
            config.namespace.as_deref().or(context_namespace).unwrap_or("default").into();
        let cluster = connection.map(|connection| Cluster::connect(connection, &config));
        let plugin = Self::on(cluster, Run::new(config, default_namespace));
        // These two keys hold only for a cluster that has not answered yet when it is needed.
        let Config { delete_unreachable, skip_update_unreachable, .. } = plugin.run.config;
        let may_connect_early = !delete_unreachable && !skip_update_unreachable;
        if may_connect_early && let Target::Cluster(cluster) = plugin.target() {
            cluster.discover_early(Gvk::new("v1", "ConfigMap"));
        }
        plugin
    }

    /// A provider for this cluster, or for a kubeconfig that could not be used.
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
        mut old_inputs: Value,
        mut inputs: Value,
        naming: Naming<'_>,
    ) -> Checked {
        old_inputs.remove(&[IMPORT_MARK]);
        inputs.remove(&[IMPORT_MARK]);
        self.run.state().on_check(call.urn(), !old_inputs.is_empty());
        let mut checked = self.check_resource(call, old_inputs, inputs, naming).await;
        self.check_target_version(call, &mut checked).await;
        if !checked.failures.is_empty() {
            self.note_failure(call);
        }
        checked
    }

    pub async fn diff(&self, call: &Call, mut edit: Edit) -> Result<Difference, Error> {
        self.locate_for_diff(call, &mut edit.old.outputs).await?;
        take_import_mark(&mut edit.old.outputs, &mut edit.old.inputs);
        // After a refresh, the new inputs are the stored ones.
        edit.inputs.remove(&[IMPORT_MARK]);
        self.diff_resource(call, edit).await
    }

    pub async fn create(&self, call: &Call, inputs: Value, preview: bool) -> Result<Stored, Error> {
        let step = self.run.state().on_step(call.urn(), preview);
        let located = self.locate(call, &mut Value::Null).await?;
        let create = self.create_resource(call, inputs, step).boxed();
        if step != StepKind::Real {
            let result = create.await;
            self.run.state().note_config_settled(call.urn());
            return result;
        }
        let (record, result) = tokio::join!(located.next_record(call), create);
        self.run.state().on_step_ended(call.urn(), result.is_ok());
        with_record(result, record)
    }

    /// `None` means that the resource does not exist, and drops a refreshed one from the state.
    pub async fn read(&self, call: &Call, mut stored: Stored) -> Result<Option<Stored>, Error> {
        let is_new = !is_stored(&stored.outputs);
        if is_new {
            self.check_target_version_of_read(call)?;
        }
        let was_marked = take_import_mark(&mut stored.outputs, &mut stored.inputs);
        let located = self.locate(call, &mut stored.outputs).await?;
        // The engine compares the outputs of what a program only reads, so a new record would show
        // as a change.
        let is_only_read = is_stored(&stored.outputs) && stored.inputs.is_empty();
        let record = async {
            if is_only_read { located.recorded.clone() } else { located.next_record(call).await }
        };
        let (record, found) = tokio::join!(record, self.read_resource(call, stored).boxed());
        match found.transpose() {
            Some(mut result) => {
                if (is_new || was_marked)
                    && let Some(found) = state_in(&mut result)
                {
                    add_import_mark(&mut found.outputs, &mut found.inputs);
                }
                with_record(result, record).map(Some)
            }
            None => Ok(None),
        }
    }

    pub async fn update(
        &self,
        call: &Call,
        mut edit: Edit,
        preview: bool,
    ) -> Result<Stored, Error> {
        let step = self.run.state().on_step(call.urn(), preview);
        self.run.state().note_outputs_before_update(call.urn(), &edit.old.outputs);
        let located = self.locate(call, &mut edit.old.outputs).await?;
        take_import_mark(&mut edit.old.outputs, &mut edit.old.inputs);
        edit.inputs.remove(&[IMPORT_MARK]);
        let update = self.update_resource(call, edit, step).boxed();
        if step != StepKind::Real {
            let result = update.await;
            self.run.state().note_config_settled(call.urn());
            return with_record(result, located.recorded);
        }
        let (record, result) = tokio::join!(located.next_record(call), update);
        self.run.state().on_step_ended(call.urn(), result.is_ok());
        with_record(result, record)
    }

    pub async fn delete(&self, call: &Call, mut stored: Stored) -> Result<(), Error> {
        self.run.state().on_delete(call.urn());
        self.locate(call, &mut stored.outputs).await?;
        take_import_mark(&mut stored.outputs, &mut stored.inputs);
        self.delete_resource(call, stored).await
    }

    pub async fn list(&self, call: &Call, query: Query) -> Result<Page, Error> {
        Ok(object::list(self.target(), call, query).await?)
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
        let have_succeeded = hooks.clone().all(|hook| hook.has_succeeded);
        if have_succeeded && let Target::Cluster(cluster) = self.target() {
            let outputs = hooks.filter_map(|hook| hook.hook_outputs.clone());
            let states: Vec<_> = outputs.map(encoding::decode_child).collect();
            delete_used_hooks(self.context(cluster, call), &states).await;
        }
    }

    /// Tells the run whether it is a preview, for the calls that the engine does not tell.
    pub fn note_preview(&self, preview: bool) {
        self.run.state().note_preview(preview);
    }

    /// The program has objects that this run will not see.
    pub fn note_incomplete(&self) {
        self.run.state().note_incomplete();
    }

    /// A call has failed, or has been cancelled, so the engine will not get through the program.
    pub fn note_failure(&self, call: &Call) {
        let mut state = self.run.state();
        state.note_stopped_early();
        state.note_config_settled(call.urn());
    }

    /// The engine is sure to call [`Plugin::finish`], unless it is killed.
    pub fn note_end_is_announced(&self) {
        self.run.state().note_end_is_announced();
    }

    pub fn note_provider_name(&self, name: &str) {
        self.run.state().note_provider_name(name);
    }

    /// Does what needs the whole program: the last restarts, the last field managers to rename, and warnings. Says whether it may have
    /// logged anything.
    pub async fn finish(&self) -> bool {
        let Target::Cluster(cluster) = self.target() else { return false };
        if cluster.identity.warn_if_in_doubt() {
            return true;
        }
        let has_warned = warn_of_misspelt_selectors(&self.run);
        let (has_logged, ()) = tokio::join!(
            finish_postponed_restarts(&self.run, cluster),
            object::remove_marks_of_creates(&self.run, cluster)
        );
        has_logged || has_warned
    }

    /// Where the provider's objects go.
    fn target(&self) -> Target<'_> {
        match &self.run.config.render_directory {
            Some(folder) => Target::Directory(Path::new(folder)),
            None => self.cluster_target(),
        }
    }

    /// The target without regard to render mode, which a Release ignores.
    fn cluster_target(&self) -> Target<'_> {
        if self.run.config.is_target_unknown {
            return Target::NotYetKnown;
        }
        match &self.cluster {
            Ok(cluster) => Target::Cluster(cluster),
            Err(error) => Target::Unreachable(error),
        }
    }

    /// What the operations of an object or a Patch use.
    fn context<'a>(&'a self, cluster: &'a Cluster, call: &'a Call) -> Context<'a> {
        Context { run: &self.run, cluster, call }
    }
}

/// Whether a call is about an object, a Patch or a Release. `properties` are its inputs or its outputs.
fn resource_of(call: &Call, properties: &Value) -> Resource {
    Resource::of(Urn::parse(call.urn()).token, properties.get("kind").text())
}
