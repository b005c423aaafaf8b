//! Pulumi's calls on a Release: Check, Diff, Create, Read, Update and Delete.

mod after_failure;
mod by_helm;
mod check;
mod delete;
mod deploy;
mod diff;
mod existence;
mod postponed_restarts;
mod preview;
mod read;
mod recorded_values;
mod release_operation;
mod target_version;
mod unchanged;
mod workload_rollback;

use k8s::object::ObjectRef;
use provider_core::helm::inputs::ReleaseInputs;
use provider_core::helm::state;
use provider_core::pulumi::value::Value;
use provider_core::run::Holding;

pub use self::check::check;
pub use self::delete::delete;
pub use self::deploy::{create, update};
pub use self::diff::diff;
pub use self::read::read;
pub use self::target_version::check_target_version;
use crate::call::Call;
use crate::run::Run;

/// Tells the later calls of the run that the program has this release, and with it the objects in
/// `outputs` that may hold data.
fn note_as_held(
    run: &Run,
    call: &Call,
    release: &ObjectRef,
    inputs: &ReleaseInputs<'_>,
    outputs: &Value,
) {
    let urn = call.urn();
    let guard = inputs.guard_data();
    let mut state = run.state();
    state.forget_holdings(urn);
    state.note_secrets_of_release(release, outputs, inputs.values);
    state.note_holder(release.key(), urn, Holding::Release);
    for object in state::objects_with_data(outputs, release.namespace.as_deref()) {
        state.note_guard(object.clone(), guard);
        state.note_holder(object, urn, Holding::InManifest);
    }
}
