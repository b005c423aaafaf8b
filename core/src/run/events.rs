//! Follows the engine's calls, to work out what each is for.

use k8s::kinds;
use k8s::object::ObjectRef;

use super::{DiffKind, NewNamespace, Progress, Replacement, RunState, StepKind};
use crate::options::Guard;
use crate::pulumi::value::Value;
use crate::resource::naming::{AUTO_NAME, NAME, is_named};
use crate::resource::state::gvk_of;

impl RunState {
    /// A Check has begun. The engine sends no old inputs for a new resource, for `--replace`, and
    /// in a second Check once it has decided on any other replacement.
    pub fn on_check(&mut self, urn: &str, has_old_inputs: bool) {
        self.is_program_running |= !self.resource_mut(urn).was_read_by_id;
        if has_old_inputs {
            self.resource_mut(urn).replacement = None;
        } else {
            // The old half of a replacement is about to lose its object, perhaps under an older URN.
            self.forget_holdings(urn);
            let resource = self.resource_mut(urn);
            if resource.progress != Progress::NotChecked {
                resource.replacement.get_or_insert(Replacement::ByEngine);
            }
        }
        let resource = self.resource_mut(urn);
        resource.progress = Progress::Checked;
        resource.goes_with_guarded_namespace = false;
        resource.new_namespace = None;
        self.last_checked = urn.into();
    }

    /// A Read by ID has begun, which looks the same for an import and for a `.get`. Returns whether a
    /// program is known to be running, as none is under `pulumi import`.
    pub fn on_import(&mut self, urn: &str) -> bool {
        self.resource_mut(urn).was_read_by_id = true;
        self.is_program_running
    }

    /// A Check has ended with these inputs, which have this value for `guardData`.
    pub fn on_checked(&mut self, urn: &str, has_old_inputs: bool, inputs: &Value, guard: Guard) {
        let resource = self.resource_mut(urn);
        resource.guard = Some(guard);
        resource.has_new_auto_name = !has_old_inputs && !is_named(inputs);
        if !has_old_inputs && gvk_of(inputs).is_some_and(|gvk| kinds::is_namespace(&gvk)) {
            let given = inputs.at(&NAME).text();
            let name = given.or(inputs.get(AUTO_NAME).text());
            resource.new_namespace =
                name.map(|name| NewNamespace { name: name.into(), is_auto_named: given.is_none() });
        }
    }

    /// Between the Check and the Diff of a resource, the engine has compared its old provider with
    /// this one, and the two have another kubeconfig, context or cluster.
    pub fn on_other_provider(&mut self) {
        if let Some(resource) = self.resources.get_mut(&self.last_checked) {
            resource.is_moving = true;
        }
    }

    pub fn is_moving(&self, urn: &str) -> bool {
        self.resources.get(urn).is_some_and(|resource| resource.is_moving)
    }

    /// A Diff has begun. For a dependent, each input that comes from the replaced resource is unknown.
    pub fn on_diff(&mut self, urn: &str, inputs: &Value) -> DiffKind {
        let resource = self.resource_mut(urn);
        resource.dry_run = None;
        if resource.progress == Progress::Checked {
            resource.progress = Progress::Diffed;
            resource.replacement = None;
            resource.new_namespace = None;
            return DiffKind::Plan;
        }
        if !inputs.as_object().into_iter().flatten().any(|(_, input)| input.is_unknown()) {
            return DiffKind::Refresh;
        }
        resource.is_dependent = true;
        if let Some(replaced) = self.resources.get_mut(&self.last_checked) {
            replaced.has_dependents = true;
        }
        DiffKind::Dependent
    }

    /// A Create or an Update has begun. The engine also flags as a preview, and sends without a
    /// Check, each step that a real update skips.
    pub fn on_step(&mut self, urn: &str, is_flagged_as_preview: bool) -> StepKind {
        let resource = self.resource_mut(urn);
        resource.new_namespace = None;
        if is_flagged_as_preview && resource.progress == Progress::NotChecked {
            resource.has_failed = true;
            self.is_incomplete = true;
            return StepKind::Skipped;
        }
        self.is_preview = is_flagged_as_preview;
        if is_flagged_as_preview { StepKind::Preview } else { StepKind::Real }
    }

    /// A real Create or Update has ended.
    pub fn on_step_ended(&mut self, urn: &str, has_succeeded: bool) {
        self.resource_mut(urn).has_failed = !has_succeeded;
        self.note_config_settled(urn);
    }

    /// The URN of another resource whose step has failed or been skipped. With `--continue-on-error` the
    /// engine deletes all the same, also what a component that it has skipped was to take over.
    pub fn other_failed_step(&self, own_urn: &str) -> Option<String> {
        let failed =
            self.resources.iter().filter(|(urn, resource)| resource.has_failed && *urn != own_urn);
        failed.map(|(urn, _)| urn).min().cloned()
    }

    /// A Delete has begun. So the engine has asked about all the dependents that it will.
    pub fn on_delete(&mut self, urn: &str) {
        self.resource_mut(urn).new_namespace = None;
    }

    /// For Configure, Invoke and Construct, whose flag speaks for the whole run.
    pub fn note_preview(&mut self, is_preview: bool) {
        self.is_preview = is_preview;
    }

    /// Read and Diff are not told whether the run is a preview, but some of the calls before them are.
    pub fn is_preview(&self) -> bool {
        self.is_preview
    }

    /// For a chart or a manifest that can't be rendered yet, and for a run that stops early.
    pub fn note_incomplete(&mut self) {
        self.is_incomplete = true;
    }

    pub fn note_end_is_announced(&mut self) {
        self.is_end_announced = true;
    }

    pub fn is_end_announced(&self) -> bool {
        self.is_end_announced
    }

    pub fn begin_write(&mut self, object: &ObjectRef) {
        self.being_written.push(object.clone());
    }

    pub fn end_write(&mut self, object: &ObjectRef) {
        if let Some(position) = self.being_written.iter().position(|other| other == object) {
            self.being_written.swap_remove(position);
        }
    }

    /// Whether a create or an update is at work on an object that passes this test.
    pub fn is_writing(&self, test: impl Fn(&ObjectRef) -> bool) -> bool {
        self.being_written.iter().any(test)
    }

    pub fn note_named_by_program(&mut self, urn: &str) {
        self.resource_mut(urn).is_named_by_program = true;
    }

    pub fn is_named_by_program(&self, urn: &str) -> bool {
        self.resources.get(urn).is_some_and(|resource| resource.is_named_by_program)
    }

    pub fn note_compact_old_inputs(&mut self, urn: &str, old_inputs: &Value) {
        self.resource_mut(urn).compact_old_inputs = Some(old_inputs.clone());
    }

    /// For the Check of a CRD's replacement, which gets no old inputs.
    pub fn compact_old_inputs(&self, urn: &str) -> Option<Value> {
        self.resources.get(urn)?.compact_old_inputs.clone()
    }

    pub fn note_only_state_form_changes(&mut self, urn: &str) {
        self.resource_mut(urn).changes_only_state_form = true;
    }

    /// Whether the Diff before this update asked for it only because `compactState` has changed.
    pub fn take_only_state_form_changes(&mut self, urn: &str) -> bool {
        std::mem::take(&mut self.resource_mut(urn).changes_only_state_form)
    }
}
