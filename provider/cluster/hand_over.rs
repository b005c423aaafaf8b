//! What a resource does with its fields when it leaves an object on the cluster.

use k8s::managed_fields::{entries, manager};
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::helm::ownership as helm;
use provider_core::resource::ownership::{
    MANAGER_PREFIX, entries_after_hand_over, secret_manager, writers,
};
use serde_json::json;

use super::required_fields::remove_all_but_required;
use super::{Context, LiveObject, Verb, WriteError, Writer, retry_while_blocked};

/// Applies nothing under a field manager, which removes the fields that it alone owns. A value that the
/// object can't do without stays.
pub async fn give_up_fields(
    context: Context<'_>,
    object: &ObjectRef,
    own_manager: &str,
) -> Result<(), WriteError> {
    leave_fields(context, object, own_manager, None).await
}

/// Leaves the object to the field manager `successor`, which could otherwise neither change nor
/// remove the fields that both have set.
///
/// A resource that has applied the object has all the fields that it wants. One that has only
/// imported it counts on ours, and so does Helm. Those get our fields.
pub async fn hand_over(
    context: Context<'_>,
    object: &ObjectRef,
    own_manager: &str,
    successor: &str,
) -> Result<(), WriteError> {
    leave_fields(context, object, own_manager, Some(successor)).await
}

async fn leave_fields(
    context: Context<'_>,
    object: &ObjectRef,
    own_manager: &str,
    successor: Option<&str>,
) -> Result<(), WriteError> {
    let writer = &Writer::new(context, object, false);
    let attempt = |resource| async move {
        let resource = &resource;
        let write = |live: Option<Json>| async move {
            let Some(live) = &live else { return Ok(()) };
            // An update that failed may have renamed the manager.
            let is_own = |name: &&str| *name == own_manager || *name == secret_manager(own_manager);
            let Some(own) = writers(live).into_iter().find(is_own) else { return Ok(()) };
            if let Some(successor) =
                successor.filter(|name| *name == helm::MANAGER || !has_applied(live, name))
            {
                let merges = [helm::MANAGER, MANAGER_PREFIX].contains(&successor)
                    && !has_applied(live, successor);
                let operation = if merges { "Update" } else { "Apply" };
                let Some(entries) = entries_after_hand_over(live, own, successor, operation) else {
                    return Ok(());
                };
                return writer.set_field_managers(resource, live, entries, own).await.map(drop);
            }
            // With the UID, an object that was deleted a moment ago is not created again.
            let metadata = json!({"name": live.name(), "uid": live.uid()});
            let body = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata});
            match writer.send(Verb::Apply { force: false }, resource, &body, own, Some(live)).await
            {
                Err(error) if error.is_refusal(Refusal::is_invalid) => {
                    remove_all_but_required(writer, resource, live, &body, own).await
                }
                result => result.map(drop),
            }
        };
        writer.on_latest(resource, LiveObject::Unknown, write).await
    };
    let result = retry_while_blocked(context, object, false, attempt).await;
    context.warn_of_write(writer.take_warnings());
    result.map(drop)
}

fn has_applied(object: &Json, name: &str) -> bool {
    entries(object).iter().any(|entry| manager(entry) == name && entry["operation"] == "Apply")
}
