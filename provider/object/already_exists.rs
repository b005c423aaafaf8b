//! The error of a create whose object exists, with the way out that fits whoever made the object.

use std::fmt::Display;

use k8s::object::{Json, Object, ObjectRef};
use k8s::views::Metadata;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::resource::ownership::{is_written_by_pulumi, is_written_under_urn, writers};
use provider_core::safety::can_hold_data;

use crate::call::Call;
use crate::cluster::{Context, WriteError};
use crate::run::Run;

/// Says that the object exists, who made it, and what to do. `live` is the object that is in the
/// way, if it could be read.
pub(super) fn error(context: Context<'_>, live: Option<&Json>) -> WriteError {
    let Context { run, call, .. } = context;
    let mut message = String::from("it already exists.");
    let Some(live) = live else { return WriteError::Exists(message) };
    let Some(object) = live.object_ref() else { return WriteError::Exists(message) };
    let data = if can_hold_data(&object.gvk) { ", with any data that it holds" } else { "" };
    let delete_first = format!(
        "give the resource the option `deleteBeforeReplace`, which deletes the old object first{data}"
    );
    if is_own_replacement(run, call, &object, live) {
        message += &format!(
            " This is a replacement, and the new object has the name of the old one.\nTo replace it under that name, {delete_first}."
        );
        return WriteError::Exists(message);
    }
    let created = Metadata(live).creation_timestamp().unwrap_or("an unknown time");
    message += &format!(" It was created at {created}");
    if !writers(live).is_empty() {
        message += &format!(" and written by {}", writers(live).join(", "));
    }
    let if_replaced =
        format!("If you are replacing it, for example with `--replace`, {delete_first}.");
    // The engine derives a child's alias only while the state has no component of the new name.
    let of_component = if Urn::parse(call.urn()).parent_token.is_empty() {
        ""
    } else {
        " If its component was renamed, restore the old name, run `pulumi up`, and then rename the component \
         with an alias."
    };
    let adopt = advice_on_adoption(call, &object);
    let advice = if is_written_under_urn(live, call.urn()) == Some(true) {
        format!(
            ". That shows that this resource created it earlier.\n{if_replaced}\nIf the stack has lost track \
             of the object, after a killed update or with `retainOnDelete`, {adopt}"
        )
    } else if is_written_by_pulumi(live) || writers(live).is_empty() {
        let maker = if writers(live).is_empty() {
            "It has no field manager that would show whether Pulumi made it."
        } else {
            "That shows that Pulumi created it: under another resource name, in another stack, or in an \
             update that was killed."
        };
        format!(
            ". {maker}\n\
             If the resource was renamed, give it its old name in the `aliases` option.{of_component}\n{if_replaced}\nOtherwise, {adopt}"
        )
    } else {
        format!(".\nIf the stack is to manage it, {adopt}")
    };
    WriteError::Exists(message + &advice)
}

/// Whether the engine's calls show that it is replacing the resource whose object this is.
fn is_own_replacement(run: &Run, call: &Call, object: &ObjectRef, live: &Json) -> bool {
    let state = run.state();
    let was_own = match state.stored(call.urn()) {
        Some(stored) => stored.object.key() == object.key(),
        None => is_written_under_urn(live, call.urn()) != Some(false),
    };
    state.replacement(call.urn()).is_some() && was_own && !state.is_anothers(object, call.urn())
}

/// The ways to bring an existing object into the stack.
///
/// A child of a component is not told of `pulumi import`. That makes a resource with no parent,
/// which is another resource, and which the next update deletes with its object.
fn advice_on_adoption(call: &Call, object: &ObjectRef) -> String {
    let urn = Urn::parse(call.urn());
    let id = object.id();
    let by_option = format!("adopt it: give the resource the option `import: {id:?}`");
    if urn.parent_token.is_empty() {
        let command = urn.import_command(&token::of(&object.gvk), &id);
        format!("{by_option}, set the provider's upsertExistingObjects, or run:\n  {command}")
    } else {
        format!("{by_option}, or set the provider's upsertExistingObjects for one update.")
    }
}

/// For the preview of a create whose object or Helm release exists. Says whether the create is sure
/// to fail.
///
/// For `--replace`, the engine sends the calls of a new resource and nothing of the old one. So an
/// object that `may_be_own`, by who made it, gets no warning.
pub fn say_it_exists(
    run: &Run,
    call: &Call,
    object: &ObjectRef,
    cause: impl Display,
    may_be_own: bool,
) -> bool {
    let is_sure = {
        let state = run.state();
        !may_be_own || state.is_anothers(object, call.urn()) || state.stored(call.urn()).is_some()
    };
    if is_sure {
        call.warn(format!("The update will fail to create {object}: {cause}"));
    } else {
        call.info(format!(
            "The update can create {object} only if it deletes the old one first, as in a replacement: {cause}"
        ));
    }
    is_sure
}
