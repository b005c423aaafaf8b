//! Lists what [`safety`](provider_core::safety) needs to know, and asks it for its verdict.

use std::sync::Arc;
use std::time::Duration;

use client::{ApiResource, Collection, Retries};
use k8s::object::{Json, Object, items};
use provider_core::helm::annotations::RESOURCE_POLICY;
use provider_core::safety::pruning::{CrdUpdate, PrunedFields};
use provider_core::safety::{Cause, Guard, Lookup, Loss, Stake, Verdict, is_loss_decisive, judge};

use super::Context;

/// How long a list that only serves a message may hold up its call.
const NAMING_LIMIT: Duration = Duration::from_secs(10);

/// The data that one request could take from a live object, and why it would.
pub(super) struct Risk<'a> {
    pub live: &'a Json,
    pub stake: &'a Stake,
    pub cause: Cause,
    pub guard: Guard,
    /// The UIDs of objects that are deleted in their own right, and so are no loss of this request.
    pub deleted_anyway: &'a [String],
}

impl Risk<'_> {
    pub async fn verdict(&self, context: Context<'_>) -> Result<Verdict, client::Error> {
        let loss = if self.guard == Guard::Off {
            None
        } else if is_loss_decisive(self.cause, self.guard) {
            match self.loss(context).await {
                Err(error) if error.refusal().is_some() => Some(Loss::unknown(error)),
                loss => loss?,
            }
        } else {
            let budget = context.budget().at_most(NAMING_LIMIT).with_retries(Retries::None);
            let call = &context.call.with_budget(budget);
            self.loss(Context { call, ..context }).await.unwrap_or_default()
        };
        Ok(judge(loss, self.cause, self.guard))
    }

    async fn loss(&self, context: Context<'_>) -> Result<Option<Loss>, client::Error> {
        let found = match self.stake.lookup(self.live) {
            Lookup::Nothing => Arc::default(),
            Lookup::Claims(namespace) => {
                list(context, claims(Some(namespace)), false).await?.into()
            }
            Lookup::ClaimsAndTheirSets(namespace) => {
                let fresh = claims_and_their_sets(context, namespace);
                if is_loss_decisive(self.cause, self.guard) {
                    fresh.await?
                } else {
                    // A destroy may delete thousands of custom resources, and this only serves to name their claims.
                    let listed = async { Ok::<_, client::Error>(fresh.await.unwrap_or_default()) };
                    context
                        .cluster
                        .lists
                        .owned_claims
                        .get(namespace.map(Into::into), listed)
                        .await?
                }
            }
            Lookup::FieldsPrunedBy(update) => return pruned_fields(context, update).await,
            Lookup::ObjectsOf(gvk) => {
                match context.api().resolve_any_version(context.budget(), gvk).await? {
                    Some(resource) => list(context, resource.collection(None), true).await?.into(),
                    None => return Ok(Loss::of_unserved_kind(self.live)),
                }
            }
        };
        let is_deleted_anyway = |object: &Json| {
            matches!(self.stake, Stake::CustomObjects(_))
                && self.deleted_anyway.iter().any(|uid| object.uid() == Some(uid))
        };
        let found: Vec<_> = found.iter().filter(|object| !is_deleted_anyway(object)).collect();
        Ok(self.stake.loss(self.live, &found, self.guard))
    }
}

async fn pruned_fields(
    context: Context<'_>,
    update: CrdUpdate<'_>,
) -> Result<Option<Loss>, client::Error> {
    let resource = match update.kind_to_read() {
        Some(gvk) => context.api().resolve(context.budget(), &gvk).await?,
        None => None,
    };
    let Some(resource) = resource else {
        let loss = Loss::of_unserved_kind(update.old);
        return Ok(loss.map(|loss| Loss { what: format!("fields of {}", loss.what), ..loss }));
    };
    let mut pruned = PrunedFields::default();
    let mut visit = |live: Json| {
        let state = context.run.state();
        let next_manifest = live.object_ref().and_then(|object| state.next_manifest(&object));
        pruned.add(update, &live, next_manifest);
    };
    context
        .api()
        .list_each(context.budget(), &resource.collection(None), false, &mut visit)
        .await?;
    Ok(pruned.in_words().map(Loss::deletion_of))
}

fn claims(namespace: Option<&str>) -> Collection {
    ApiResource::built_in("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
        .collection(namespace)
}

async fn claims_and_their_sets(
    context: Context<'_>,
    namespace: Option<&str>,
) -> Result<Arc<Vec<Json>>, client::Error> {
    let mut found = list(context, claims(namespace), false).await?;
    let mut owners = found.iter().flat_map(|claim| items(&claim["metadata"]["ownerReferences"]));
    if owners.any(|owner| owner["kind"] == "StatefulSet") {
        let sets = ApiResource::built_in("apps/v1", "StatefulSet", "statefulsets");
        found.extend(list(context, sets.collection(namespace), true).await?);
    }
    Ok(found.into())
}

async fn list(
    context: Context<'_>,
    collection: Collection,
    metadata_only: bool,
) -> Result<Vec<Json>, client::Error> {
    let mut found = Vec::new();
    let mut keep = |mut object: Json| {
        // These are most of an object's metadata, and a CRD may have very many objects.
        object["metadata"]["managedFields"].take();
        if let Some(annotations) = object["metadata"]["annotations"].as_object_mut() {
            annotations.retain(|name, _| name == RESOURCE_POLICY);
        }
        found.push(object);
    };
    context.api().list_each(context.budget(), &collection, metadata_only, &mut keep).await?;
    Ok(found)
}
