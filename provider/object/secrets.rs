//! Marks the secrets of a live object that the resource's own inputs don't show, before it is stored.

use k8s::object::ObjectRef;
use provider_core::helm::ownership::is_helm;
use provider_core::pulumi::value::Value;
use provider_core::resource::ownership::{
    MANAGER_PREFIX, creating_manager, is_manager_of, secret_manager,
};
use provider_core::resource::state::{
    copy_secrets, hide_listed_secrets, hide_secret_patches, hide_unstored_writes, hide_values_of,
    known_to_patch, known_to_reader,
};

use crate::cluster::Context;
use crate::model::{Desired, Error, Existing, Method, NewState, Update};

/// The object that a create or an update has got from the server, with the secrets of its other resources.
///
/// A Patch also hides the values of each Release or resource that this run knows nothing of.
pub(super) fn after_write(
    context: Context<'_>,
    desired: &Desired,
    object: &ObjectRef,
    live: Value,
) -> Value {
    let run = context.run.state();
    let mut live = run.with_secrets(object, live);
    if desired.method == Method::Patch {
        let metadata = live.get("metadata").clone();
        let known = known_to_patch(&live, &desired.inputs);
        hide_values_of(&mut live, &known, |manager| {
            manager != desired.manager
                && may_write_secrets(manager)
                && !run.knows_secrets_of(object, &metadata, manager)
        });
        hide_listed_secrets(&mut live);
    }
    live
}

/// The object that a resource has read and not written. What was secret stays so, and what may be a
/// new secret becomes one, until an update writes the object.
pub(super) fn after_read(
    context: Context<'_>,
    method: Method,
    old: &Existing,
    mut live: Value,
) -> Value {
    let urn = context.call.urn();
    let seen = &old.state.live;
    let own_manager = old.manager();
    // A killed update may have written under another field manager than the state has.
    let is_own_manager = |manager: &str| {
        manager == own_manager
            || manager == secret_manager(own_manager)
            || manager == creating_manager(urn)
            || is_manager_of(manager, urn)
            || (manager == MANAGER_PREFIX && method != Method::Patch)
    };
    context.call.learn_secrets(&hide_unstored_writes(&mut live, seen, is_own_manager));
    copy_secrets(&mut live, seen);
    hide_secret_patches(&mut live, old.state.field_manager.as_deref());
    // The object's owner may be refreshed later, or be in another stack.
    let is_only_read = old.engine_inputs.is_empty();
    if method == Method::Patch || is_only_read {
        hide_values_of(&mut live, seen, |manager| {
            !is_own_manager(manager) && may_write_secrets(manager)
        });
        hide_listed_secrets(&mut live);
    }
    context.run.state().with_secrets(&old.object, live)
}

/// [`after_read`], for the result of an update that has not written the inputs.
pub(super) fn after_update_without_write(
    context: Context<'_>,
    update: &Update,
    mut result: Result<NewState, Error>,
) -> Result<NewState, Error> {
    let stored = match &mut result {
        Ok(stored) => stored,
        Err(Error::Partial { stored, .. }) => stored.as_mut(),
        Err(_) => return result,
    };
    let live = std::mem::take(&mut stored.state.live);
    stored.state.live = after_read(context, update.desired.method, &update.old, live);
    result
}

/// The object that an import or a `.get` has found. Where a Release or a resource that this run knows
/// nothing of may have written a secret, the value is hidden.
pub(super) fn after_import(
    context: Context<'_>,
    object: &ObjectRef,
    engine_inputs: &Value,
    mut live: Value,
) -> Value {
    // The engine has the program's inputs for the option `import`, and for `--import-pending-creates`.
    copy_secrets(&mut live, engine_inputs);
    if engine_inputs.is_empty() {
        let killed_create = creating_manager(context.call.urn());
        let known = known_to_patch(&live, &Value::Null);
        hide_values_of(&mut live, &known, |manager| manager == killed_create);

        let metadata = live.get("metadata").clone();
        let known = known_to_reader(&live);
        hide_values_of(&mut live, &known, |manager| {
            may_write_secrets(manager)
                && !context.run.state().knows_secrets_of(object, &metadata, manager)
        });
    }
    hide_secret_patches(&mut live, None);
    hide_listed_secrets(&mut live);
    context.run.state().with_secrets(object, live)
}

/// Whether a program's secrets may be among the values of this field manager.
fn may_write_secrets(manager: &str) -> bool {
    manager.starts_with(MANAGER_PREFIX) || is_helm(manager)
}
