//! New inputs for an object that the state has.

use k8s::kinds;
use k8s::object::Json;
use k8s::openapi::Schema;
use provider_core::config::Config;
use provider_core::options;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::{NotJson, Value};
use provider_core::resource::crd_schemas;
use provider_core::resource::diff::{Change, Comparison, Mutable, NeedsDryRun};
use provider_core::resource::naming::{self, NAME, NAMESPACE};
use provider_core::resource::normalize::keep_empty_strings;
use provider_core::resource::ownership::{FieldManager, Inheritance};
use provider_core::resource::state::State;
use provider_core::resource::update_kind::{Circumstances, UpdateKind, UpdateRequest};

use super::desired::Desired;
use super::existing::Existing;
use super::method::Method;
use super::new_state::{Error, NewState};
use crate::call::Call;
use crate::run::Run;

/// What a Diff compares, and an Update carries out.
pub struct Update {
    pub old: Existing,
    /// It has the old object's name and namespace, whatever the inputs say.
    pub desired: Desired,
    /// The paths in `ignoreChanges`.
    pub ignored: Vec<Path>,
    /// The nulls of the program that stay `""`, as the Go plugin may have written them.
    pub kept_empty_strings: Vec<Path>,
    /// Whether the inputs are earlier ones that a rollback puts back, and not the program's.
    pub is_rollback: bool,
    /// Whether the Diff asked for this update only because `compactState` has changed.
    pub only_state_form_changes: bool,
}

impl Update {
    /// The update that gives the `old` resource these `inputs`, except under the `ignored` paths.
    pub fn new(
        run: &Run,
        call: &Call,
        method: Method,
        old: Existing,
        mut inputs: Value,
        ignored: Vec<Path>,
    ) -> Result<Self, Error> {
        if kinds::is_crd(&old.object.gvk) {
            crd_schemas::ignore_changes(&mut inputs, &old.state.live, &ignored);
        }
        let kept_empty_strings = if old.state.has_exact_inputs {
            Vec::new()
        } else {
            keep_empty_strings(&mut inputs, &old.state.inputs, &old.object.gvk)
        };
        let namespace = old.object.namespace.clone();
        let name = old.object.name.clone();
        let stored_manager = old.state.field_manager.as_deref();
        let desired = Desired::named(run, call, method, inputs, namespace, name, stored_manager)?;
        Ok(Self {
            old,
            desired,
            ignored,
            kept_empty_strings,
            is_rollback: false,
            only_state_form_changes: false,
        })
    }

    /// Asks the core what this update has to do.
    pub fn kind(&self, circumstances: Circumstances) -> UpdateKind {
        let request = UpdateRequest {
            comparison: self.comparison(Schema::default()),
            new_inputs: &self.desired.inputs,
            field_manager: &self.desired.manager,
            guard: self.desired.options.guard_data,
        };
        UpdateKind::of(request, circumstances)
    }

    /// Whether a new object would have the old one's name, so that the old one would have to go first.
    pub fn keeps_its_name(&self) -> bool {
        let Self { old, desired, .. } = self;
        let namespace = desired.inputs.at(&NAMESPACE);
        let keeps_namespace = old.object.namespace.as_deref().is_none_or(|old_namespace| {
            !namespace.is_unknown() && namespace.text().unwrap_or("default") == old_namespace
        });
        let declares_old_name = desired.inputs.at(&NAME).as_str() == Some(&old.object.name);
        declares_old_name && !naming::has_autonamed_annotation(&desired.inputs) && keeps_namespace
    }

    /// Whether the provider's config, or `restartConsumers`, lets the data of a ConfigMap or a
    /// Secret change in place.
    pub fn mutable(&self, config: &Config) -> Mutable {
        let restarts = self.desired.options.restart_consumers;
        Mutable {
            config_maps: config.config_map_mutable || restarts,
            secrets: config.secret_mutable || restarts,
        }
    }

    /// The old state, ready to be compared with inputs.
    pub fn comparison<'a>(&'a self, schema: Schema<'a>) -> Comparison<'a> {
        let Self { old: Existing { object, state, engine_inputs, .. }, ignored, .. } = self;
        Comparison {
            object,
            old: state,
            old_inputs: engine_inputs,
            ignored,
            schema,
            is_patch: self.desired.method == Method::Patch,
        }
    }

    /// How the new inputs differ from the old state.
    pub fn changes(&self, schema: Schema) -> Vec<Change> {
        self.comparison(schema).changes(&self.desired.inputs)
    }

    /// The new body, with the old inputs in the place of those that are unknown.
    pub fn known_body(&self) -> Result<Json, NotJson> {
        self.desired.known_body(&self.old.state.inputs)
    }

    /// The paths at which the program wants another value than the `live` object has, since it or
    /// somebody else has made an edit. What admission did in our last write is not among them.
    pub fn edits(&self, changes: &[Change], live: &Json, schema: Schema) -> Vec<Change> {
        let mut present = State { live: live.clone().into(), ..self.old.state.clone() };
        options::put_back(&mut present.live, &present.inputs);
        let comparison = Comparison { old: &present, ..self.comparison(schema) };
        let mut edits_by_others = comparison.changes(&self.desired.inputs);
        edits_by_others.retain(|change| {
            change.needs_dry_run == Some(NeedsDryRun::Rewritten) && !changes.contains(change)
        });
        let edits_by_program = changes.iter().filter(|change| change.is_edit()).cloned();
        edits_by_program.chain(edits_by_others).collect()
    }

    /// The inputs that admission changed in our last write. Go's state shows them only as changes.
    pub fn rewritten(&self, changes: &[Change]) -> Vec<Path> {
        let rewritten =
            changes.iter().filter(|change| change.needs_dry_run == Some(NeedsDryRun::Rewritten));
        let mut paths: Vec<_> = rewritten.map(|change| change.path.clone()).collect();
        paths.extend_from_slice(&self.old.state.admitted);
        paths
    }

    /// The field manager that this update writes with, and the managers whose fields it takes over.
    pub fn field_manager(&self) -> FieldManager<'_> {
        let name = &self.desired.manager;
        let old = &self.old.state;
        let inherits = match self.desired.method {
            Method::Patch => Inheritance::Nothing,
            Method::Object(_) if old.imported.is_some() => Inheritance::Imported,
            Method::Object(_) => Inheritance::Legacy,
        };
        let former = old.field_manager.as_deref().unwrap_or(name);
        FieldManager { name, former, inherits, leaves: &[] }
    }

    /// The state after the update, with this `live` object.
    pub fn state(&self, live: Value) -> State {
        let state = self.desired.state(live);
        State {
            has_exact_inputs: state.has_exact_inputs && self.kept_empty_strings.is_empty(),
            initial_api_version: self.old.state.initial_api_version.clone(),
            new_data: self.old.state.new_data.clone(),
            restarted_for: self.old.state.restarted_for,
            ..state
        }
    }

    /// The result of the update, with this `live` object.
    pub fn stored(&self, live: Value) -> NewState {
        NewState::new(self.old.id.clone(), self.state(live))
    }
}
