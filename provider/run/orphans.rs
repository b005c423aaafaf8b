//! Objects that a killed run created, and that no state has.
//!
//! A create that waits has a [field manager](provider_core::resource::ownership::creating_manager)
//! of its own until it returns. An object that still has one is an orphan of that resource.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use client::{Address, Api, Budget, Collection};
use k8s::object::{Json, Object};
use provider_core::resource::ownership::{creating_manager, unfinished_create};

use crate::sys::memo::Memo;

/// If more objects than this could be a resource's orphan, a list of their metadata is cheaper than reading each.
const MOST_READ: usize = 8;

#[derive(Default)]
pub struct Orphans {
    names: Memo<Collection, Arc<Vec<String>>>,
    /// For each collection, the objects with such a manager, by that manager.
    found: Memo<Collection, Arc<HashMap<String, Vec<Json>>>>,
    /// The UIDs of objects that a state has all the same, since their create could not rename its manager.
    in_state: Mutex<HashSet<String>>,
}

impl Orphans {
    /// `stored` is an object in the state.
    pub fn note_stored(&self, stored: &Json) {
        let uid = stored.uid().filter(|_| unfinished_create(stored).is_some());
        self.in_state.lock().unwrap_or_else(PoisonError::into_inner).extend(uid.map(Into::into));
    }

    pub fn is_orphan_of(&self, urn: &str, object: &Json) -> bool {
        let in_state = self.in_state.lock().unwrap_or_else(PoisonError::into_inner);
        unfinished_create(object) == Some(&creating_manager(urn))
            && !object.is_being_deleted()
            && !object.uid().is_some_and(|uid| in_state.contains(uid))
    }

    /// The name of a resource's orphan. A run lists the names in each collection once, and reads
    /// only the objects whose name the resource could have chosen.
    pub async fn find(
        &self,
        api: &dyn Api,
        budget: &Budget,
        collection: Collection,
        urn: &str,
        is_candidate: impl Fn(&str) -> bool,
    ) -> Result<Option<String>, client::Error> {
        let names = async { or_none(api.names(budget, &collection).await).map(Arc::new) };
        let names = self.names.get(collection.clone(), names).await?;
        let candidates: Vec<_> = names.iter().filter(|name| is_candidate(name)).collect();
        if candidates.len() <= MOST_READ {
            let (resource, namespace) = (&collection.resource, collection.namespace.as_deref());
            for name in candidates {
                let found = or_none(api.get(budget, Address { resource, namespace, name }).await)?;
                if found.is_some_and(|it| self.is_orphan_of(urn, &it)) {
                    return Ok(Some(name.clone()));
                }
            }
            return Ok(None);
        }
        let found = self.found.get(collection.clone(), list(api, budget, &collection)).await?;
        let mut candidates = found.get(&creating_manager(urn)).into_iter().flatten();
        Ok(candidates.find(|it| self.is_orphan_of(urn, it)).and_then(Object::name).map(Into::into))
    }
}

/// An identity that may not read can still create. It adopts nothing.
fn or_none<T: Default>(result: Result<T, client::Error>) -> Result<T, client::Error> {
    match result {
        Err(error) if matches!(error.code(), Some(403 | 405)) => Ok(T::default()),
        result => result,
    }
}

async fn list(
    api: &dyn Api,
    budget: &Budget,
    collection: &Collection,
) -> Result<Arc<HashMap<String, Vec<Json>>>, client::Error> {
    let mut found = HashMap::<_, Vec<_>>::new();
    let mut keep = |object: Json| {
        if let Some(manager) = unfinished_create(&object).map(String::from) {
            found.entry(manager).or_default().push(object);
        }
    };
    or_none(api.list_each(budget, collection, true, &mut keep).await)?;
    Ok(Arc::new(found))
}
