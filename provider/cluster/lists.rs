//! The lists that a run asks for once, however many resources need them.

use std::collections::HashMap;
use std::sync::Arc;

use client::{Address, ApiResource, Collection, ListOptions};
use k8s::object::{Json, Object};
use provider_core::resource::ownership::{creating_manager, unfinished_create};
use provider_core::resource::replicas::Autoscaler;
use provider_core::rollout::consumer::Consumer;

use super::Context;
use crate::sys::memo::Memo;

/// If more objects than this could be a resource's orphan, a list of their metadata is cheaper than reading each.
const MAX_READ: usize = 8;

#[derive(Default)]
pub struct Lists {
    /// By namespace, the workloads that use ConfigMaps or Secrets, for messages.
    pub consumers: Memo<String, Arc<Vec<Consumer>>>,
    /// The same, but kept even if a kind could not be listed.
    pub readable_consumers: Memo<String, Arc<Vec<Consumer>>>,
    /// By namespace, the claims and the StatefulSets that own any, for messages.
    pub(super) owned_claims: Memo<Option<String>, Arc<Vec<Json>>>,
    autoscalers: Memo<String, Option<Arc<[Autoscaler]>>>,
    names: Memo<Collection, Arc<Vec<String>>>,
    /// For each collection, the objects that have the field manager of an unfinished create, by that manager.
    unfinished: Memo<Collection, Arc<HashMap<String, Vec<Json>>>>,
}

impl Context<'_> {
    /// The HorizontalPodAutoscalers of a namespace. `None` if the identity may not list them.
    pub async fn autoscalers(
        self,
        namespace: &str,
    ) -> Result<Option<Arc<[Autoscaler]>>, client::Error> {
        let list = async {
            let kind = "HorizontalPodAutoscaler";
            let resource =
                ApiResource::built_in("autoscaling/v1", kind, "horizontalpodautoscalers");
            let collection = resource.collection(Some(namespace));
            match self.api().list(self.budget(), &collection, ListOptions::default()).await {
                Err(error) if error.is_forbidden_or_unserved() => Ok(None),
                page => Ok(Some(page?.items.iter().map(Autoscaler::read).collect())),
            }
        };
        self.cluster.lists.autoscalers.get(namespace.into(), list).await
    }

    /// The name of the object that a killed run of the call's resource has created, and that no state has.
    ///
    /// Such an object still has the [field manager](creating_manager) of its create. A run
    /// lists the names in each collection once, and reads only those that the resource could have chosen.
    pub async fn find_orphan(
        self,
        collection: Collection,
        is_candidate: impl Fn(&str) -> bool,
    ) -> Result<Option<String>, client::Error> {
        let lists = &self.cluster.lists;
        let urn = self.call.urn();
        let is_orphan = |object: &Json| self.run.state().is_orphan_of(urn, object);
        let names =
            async { or_none(self.api().names(self.budget(), &collection).await).map(Arc::new) };
        let names = lists.names.get(collection.clone(), names).await?;
        let candidates: Vec<_> = names.iter().filter(|name| is_candidate(name)).collect();
        if candidates.len() <= MAX_READ {
            for name in candidates {
                let namespace = collection.namespace.as_deref();
                let address = Address { resource: &collection.resource, namespace, name };
                let found = or_none(self.api().get(self.budget(), address).await)?;
                if found.is_some_and(|object| is_orphan(&object)) {
                    return Ok(Some(name.clone()));
                }
            }
            return Ok(None);
        }
        let found =
            lists.unfinished.get(collection.clone(), self.list_unfinished(&collection)).await?;
        let mut candidates = found.get(&creating_manager(urn)).into_iter().flatten();
        Ok(candidates.find(|object| is_orphan(object)).and_then(Object::name).map(Into::into))
    }

    async fn list_unfinished(
        self,
        collection: &Collection,
    ) -> Result<Arc<HashMap<String, Vec<Json>>>, client::Error> {
        let mut found = HashMap::<_, Vec<_>>::new();
        let mut keep = |object: Json| {
            if let Some(manager) = unfinished_create(&object).map(String::from) {
                found.entry(manager).or_default().push(object);
            }
        };
        or_none(self.api().list_each(self.budget(), collection, true, &mut keep).await)?;
        Ok(Arc::new(found))
    }
}

/// An identity that may not read can still create. It adopts nothing.
fn or_none<T: Default>(result: Result<T, client::Error>) -> Result<T, client::Error> {
    match result {
        Err(error) if matches!(error.code(), Some(403 | 405)) => Ok(T::default()),
        result => result,
    }
}
