//! Keeps summaries of one collection of related objects, by the keys that rules ask for.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use client::{Api, ApiResource, Collection};
use k8s::object::{Json, Object};
use provider_core::readiness::related::{Answer, Relation, Summary};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Handle, Sink, Watches, is_refused, list_all, lock};

/// After lists have failed for this long, the rules are told that the related objects are unavailable.
const OUTAGE: Duration = Duration::from_secs(15);

pub struct Index {
    relation: Relation,
    state: Mutex<State>,
}

struct State {
    contents: Answer<Contents>,
    listeners: HashMap<String, Vec<Arc<Notify>>>,
}

#[derive(Default)]
struct Contents {
    keys_by_name: HashMap<String, Vec<String>>,
    by_key: HashMap<String, BTreeMap<String, Arc<Summary>>>,
}

impl Index {
    /// The events of objects without a namespace are kept in `default`.
    pub fn join(watches: &Watches, relation: Relation, namespace: Option<&str>) -> Handle<Self> {
        let resource = ApiResource {
            gvk: relation.gvk(),
            plural: relation.plural().into(),
            namespaced: relation != Relation::StorageClasses,
            has_status: false,
        };
        let collection = Collection {
            field_selector: relation.field_selector().map(Into::into),
            ..resource.collection(namespace.or(Some("default")))
        };
        let state = State { contents: Answer::Pending, listeners: HashMap::new() };
        watches.indexes.join(collection, None, || Self { relation, state: state.into() })
    }

    /// Wakes `notifier` whenever the answer for `key` may have changed.
    pub fn listen(self: &Arc<Self>, key: &str, notifier: &Arc<Notify>) -> Listener {
        lock(&self.state).listeners.entry(key.into()).or_default().push(notifier.clone());
        Listener { index: self.clone(), key: key.into(), notifier: notifier.clone() }
    }

    fn replace(&self, contents: Answer<Contents>) {
        let mut state = lock(&self.state);
        state.contents = contents;
        state.listeners.values().flatten().for_each(|notifier| notifier.notify_one());
    }
}

pub struct Listener {
    index: Arc<Index>,
    key: String,
    notifier: Arc<Notify>,
}

impl Listener {
    pub fn answer(&self) -> Answer<Vec<Arc<Summary>>> {
        match &lock(&self.index.state).contents {
            Answer::Found(contents) => {
                let found = contents.by_key.get(&self.key).into_iter().flat_map(BTreeMap::values);
                Answer::Found(found.cloned().collect())
            }
            Answer::Pending => Answer::Pending,
            Answer::Unavailable(why) => Answer::Unavailable(why.clone()),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = lock(&self.index.state);
        if let Some(notifiers) = state.listeners.get_mut(&self.key) {
            notifiers.retain(|notifier| !Arc::ptr_eq(notifier, &self.notifier));
            if notifiers.is_empty() {
                state.listeners.remove(&self.key);
            }
        }
    }
}

impl Contents {
    /// Gives the keys that the object was under.
    fn remove(&mut self, name: &str) -> Vec<String> {
        let keys = self.keys_by_name.remove(name).unwrap_or_default();
        for key in &keys {
            if let Some(objects) = self.by_key.get_mut(key) {
                objects.remove(name);
                if objects.is_empty() {
                    self.by_key.remove(key);
                }
            }
        }
        keys
    }

    /// Gives the keys that the object is now under.
    fn insert(&mut self, relation: Relation, object: &Json) -> Vec<String> {
        let (name, keys) = (object.name().unwrap_or_default(), relation.keys(object));
        let summary = Arc::new(relation.summarize(object));
        for key in &keys {
            self.by_key.entry(key.clone()).or_default().insert(name.into(), summary.clone());
        }
        self.keys_by_name.insert(name.into(), keys.clone());
        keys
    }
}

impl Sink for Index {
    async fn relist(
        &self,
        api: &dyn Api,
        collection: &Collection,
    ) -> Result<String, client::Error> {
        // Collected on the side, so that no rule sees half a list.
        let mut contents = Contents::default();
        let version =
            list_all(api, collection, |object| drop(contents.insert(self.relation, &object)))
                .await?;
        self.replace(Answer::Found(contents));
        Ok(version)
    }

    fn observe(&self, object: Json, deleted: bool) {
        let State { contents, listeners } = &mut *lock(&self.state);
        let Answer::Found(contents) = contents else { return };
        let mut keys = contents.remove(object.name().unwrap_or_default());
        if !deleted {
            keys.extend(contents.insert(self.relation, &object));
        }
        keys.iter()
            .filter_map(|key| listeners.get(key))
            .flatten()
            .for_each(|notifier| notifier.notify_one());
    }

    fn on_list_error(&self, error: &client::Error, since: Instant) -> Duration {
        let is_known = matches!(lock(&self.state).contents, Answer::Unavailable(_));
        if !is_known && (is_refused(error) || since.elapsed() >= OUTAGE) {
            self.replace(Answer::Unavailable(error.to_string()));
        }
        Duration::ZERO
    }
}
