//! Decides what an Update of an object or a Patch has to do.
//!
//! The engine does not say why it calls Update, and several of its reasons need no write.

use crate::options::{self, Guard};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::diff::Comparison;
use crate::resource::equality::same;
use crate::resource::state::State;

/// What an Update has to do. If several kinds fit, the first one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateKind {
    /// `compactState` has changed, so the same state is stored in the other form. Nothing is written.
    StateFormOnly,
    /// An earlier create got no reply and made nothing, so the object is created now.
    FinishCreate,
    /// The workload is unchanged, but its pods need the new data of a ConfigMap or Secret. The
    /// update applies nothing, so it can't conflict or undo an edit.
    RestartOnly,
    /// Only options have changed. They are not on the cluster, so the object is read and awaited.
    OptionsOnly,
    /// The new inputs are written.
    Apply,
}

/// What the run and the cluster have shown about an update, beyond its state and its inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    /// The Diff found no change, and asked for the update only because `compactState` has changed.
    pub only_state_form_changes: bool,
    /// The state is of a create that got no reply, and the cluster has no object from that create.
    pub was_never_created: bool,
    /// A ConfigMap or Secret that the workload depends on has data that its pods have not got.
    pub is_restart_due: bool,
}

/// A stored resource, and what the program now wants of it.
#[derive(Clone, Copy)]
pub struct UpdateRequest<'a> {
    /// Has the old state.
    pub comparison: Comparison<'a>,
    pub new_inputs: &'a Value,
    /// The field manager that the update would write with.
    pub field_manager: &'a str,
    /// The new value of `guardData`.
    pub guard: Guard,
}

impl UpdateKind {
    pub fn of(request: UpdateRequest, circumstances: Circumstances) -> Self {
        if circumstances.only_state_form_changes {
            Self::StateFormOnly
        } else if circumstances.was_never_created {
            Self::FinishCreate
        } else if request.removes_added_fields() {
            Self::Apply
        } else if circumstances.is_restart_due && request.changes_nothing() {
            Self::RestartOnly
        } else if request.changes_only_options() {
            Self::OptionsOnly
        } else {
            Self::Apply
        }
    }
}

impl UpdateRequest<'_> {
    /// Whether a refresh has found fields that kubectl added, and that only a write removes.
    fn removes_added_fields(self) -> bool {
        !self.comparison.old.additions_to_remove(self.comparison.ignored).is_empty()
    }

    /// Whether the inputs and the field manager both stay as they are.
    fn changes_nothing(self) -> bool {
        let old_manager = self.comparison.old.field_manager.as_deref();
        let keeps_manager = old_manager.is_none_or(|name| name == self.field_manager);
        keeps_manager && self.comparison.changes(self.new_inputs).is_empty()
    }

    /// Whether the options differ and nothing else does, so that there is nothing to write.
    ///
    /// If nothing differs at all, the engine is retrying a failed update, which may not have been
    /// applied.
    fn changes_only_options(self) -> bool {
        let old = self.comparison.old;
        // The last write may have kept replicas for their data, which `guardData: false` now lets go.
        let may_have_kept_replicas = old.admitted.contains(&Path::of(&["spec", "replicas"]));
        if self.guard == Guard::Off && may_have_kept_replicas {
            return false;
        }
        let keeps_manager = old.field_manager.as_deref() == Some(self.field_manager);
        if !keeps_manager || same(&only_options(&old.inputs), &only_options(self.new_inputs)) {
            return false;
        }
        let old = State { inputs: without_options(&old.inputs), ..old.clone() };
        let comparison = Comparison { old: &old, old_inputs: &old.inputs, ..self.comparison };
        comparison.changes(&without_options(self.new_inputs)).is_empty()
    }
}

fn only_options(inputs: &Value) -> Value {
    let mut object = Value::object();
    options::put_back(&mut object, inputs);
    object
}

fn without_options(inputs: &Value) -> Value {
    let mut object = inputs.clone();
    options::take_off(&mut object);
    object
}

#[cfg(test)]
mod tests {
    use k8s::object::{Gvk, ObjectRef};
    use k8s::openapi::Schema;

    use super::UpdateKind::*;
    use super::*;
    use crate::testing::yaml;

    const MANAGER: &str = "pulumi-kubernetes-0000abcd";

    /// Classifies an update of a StatefulSet with one replica. `facts` lists what is special about it.
    fn kind_of(facts: &str) -> UpdateKind {
        let has = |fact: &str| facts.split(", ").any(|listed| listed == fact);
        let inputs = yaml(
            "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a, namespace: default}, spec: {replicas: 1}}",
        );
        let mut old = State::new(inputs.clone(), inputs.clone(), MANAGER.into());
        if has("no stored manager") {
            old.field_manager = None;
        }
        if has("kept replicas") {
            old.admitted.push(Path::of(&["spec", "replicas"]));
        }
        if has("added field") {
            old.added.insert(Path::of(&["spec", "paused"]), true);
        }
        let mut new_inputs = inputs;
        if has("new spec") {
            new_inputs.set(&["spec", "replicas"], yaml("2"));
        }
        if has("new option") {
            new_inputs.set(&["metadata", "annotations", "pulumi.com/skipAwait"], "true".into());
        }
        let comparison = Comparison {
            object: &ObjectRef::from_id(Gvk::new("apps/v1", "StatefulSet"), "default/a"),
            old: &old,
            old_inputs: &old.inputs,
            ignored: &[],
            schema: Schema::default(),
            is_patch: false,
        };
        let request = UpdateRequest {
            comparison,
            new_inputs: &new_inputs,
            field_manager: if has("new manager") { "other" } else { MANAGER },
            guard: if has("guard off") { Guard::Off } else { Guard::Unset },
        };
        let circumstances = Circumstances {
            only_state_form_changes: has("state form"),
            was_never_created: has("never created"),
            is_restart_due: has("restart"),
        };
        UpdateKind::of(request, circumstances)
    }

    #[test]
    fn an_update_writes_unless_it_is_known_to_need_no_write() {
        for (facts, expected) in [
            // With no change at all, the engine is retrying a failed update.
            ("", Apply),
            ("new spec", Apply),
            ("state form", StateFormOnly),
            ("state form, restart", StateFormOnly),
            ("never created", FinishCreate),
            ("never created, restart", FinishCreate),
            ("never created, new option", FinishCreate),
            ("restart", RestartOnly),
            ("restart, no stored manager", RestartOnly),
            ("restart, new manager", Apply),
            ("restart, new spec", Apply),
            ("restart, new option", OptionsOnly),
            ("restart, added field", Apply),
            ("new option", OptionsOnly),
            ("new option, added field", Apply),
            ("new option, new spec", Apply),
            ("new option, new manager", Apply),
            ("new option, no stored manager", Apply),
            ("new option, guard off", OptionsOnly),
            ("new option, kept replicas", OptionsOnly),
            ("new option, kept replicas, guard off", Apply),
        ] {
            assert_eq!(kind_of(facts), expected, "{facts}");
        }
    }
}
