//! Grows the volumes of a StatefulSet that is replaced under its own name.
//!
//! The new StatefulSet goes on using the PersistentVolumeClaims (PVCs) of the old one, and Kubernetes
//! never compares those with its claim templates. So the create requests the larger size for each,
//! and warns of any other change that they can't follow.
//! The old StatefulSet is gone by then, so a PVC that can't grow does not hold up the new one.

use futures_util::FutureExt;
use k8s::object::Json;
use provider_core::component::known_json;
use provider_core::growth::sizes::{
    fields_kept_by_claims, grown_by_replacement, has_claim_templates,
};

use super::expansion::Expansion;
use super::has_volumes;
use super::recreation::Recreation;
use crate::cluster::Context;
use crate::model::{Desired, Existing};

/// Keeps the sizes of a StatefulSet that is being deleted, for [`before_create`].
pub fn note_delete(context: Context<'_>, old: &Existing) {
    if has_volumes(old) {
        context.run.state().note_deleted_set(&old.object, known_json(&old.state.live));
    }
}

/// Expands the PVCs, if this run has deleted a StatefulSet of this name with smaller claim templates.
pub async fn before_create(context: Context<'_>, desired: &Desired, body: &Json) {
    if !has_claim_templates(&desired.object.gvk, body) {
        return;
    }
    let deleted = context.run.state().take_deleted_set(&desired.object);
    if let Some(old) = deleted {
        grow(context, desired, &old, body, false).boxed().await;
    }
}

/// Says what [`before_create`] will do, for a create whose name is still taken.
pub async fn preview(context: Context<'_>, desired: &Desired) {
    let Ok(body) = desired.body() else { return };
    if has_claim_templates(&desired.object.gvk, &body)
        && let Ok(Some(old)) = Recreation::new(context, &desired.object).read_set().await
    {
        grow(context, desired, &old, &body, true).boxed().await;
    }
}

async fn grow(context: Context<'_>, desired: &Desired, old: &Json, new: &Json, dry_run: bool) {
    let kept_fields = fields_kept_by_claims(old, new);
    if !kept_fields.is_empty() {
        context.call.warn(format!(
            "Replacing {} stops all of its pods, but its existing PersistentVolumeClaims keep their {}, and no \
             data is moved. Only the PVCs of new replicas follow the new claim template.",
            desired.object,
            kept_fields.join(" and ")
        ));
    }
    let grown = grown_by_replacement(old, new);
    if grown.is_empty() {
        return;
    }
    let expansion = Expansion { context, set: old, grown: &grown };
    if let Err(cause) = expansion.expand_where_possible(dry_run).await {
        context.call.warn(format!(
            "The PersistentVolumeClaims of {} keep their size, since they can't be listed: {cause}\n\
             Raise their sizes with `kubectl edit pvc`.",
            desired.object
        ));
    }
}
