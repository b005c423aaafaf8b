//! Keeps summaries of one collection of related objects, by the keys that rules ask for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use client::{ApiResource, Collection};
use k8s::object::{Json, Object};
use parking_lot::Mutex;
use provider_core::readiness::related::{Answer, Query, Relation, Summary};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::source::{Listed, Sink, Source};
use super::{Handle, Interest, Watches};

/// After lists have failed for this long, the rules are told that the related objects are unavailable.
const OUTAGE: Duration = Duration::from_secs(15);

/// The sink of a watch of related objects, such as the pods of workloads.
pub struct Index {
    relation: Relation,
    state: Mutex<IndexState>,
}

struct IndexState {
    contents: Answer<Contents>,
    /// What to wake when the objects under a key change.
    listeners: HashMap<String, Vec<Arc<Notify>>>,
    has_ended: bool,
}

/// The summaries of a collection's objects. An object may be under several keys.
#[derive(Default)]
struct Contents {
    keys_by_name: HashMap<String, Vec<String>>,
    /// For each key, the summaries by their object's name.
    by_key: HashMap<String, BTreeMap<String, Arc<Summary>>>,
}

impl Index {
    /// Replaces all of the contents, and wakes every listener.
    fn replace(&self, contents: Answer<Contents>) {
        let mut state = self.state.lock();
        state.contents = contents;
        state.listeners.values().flatten().for_each(|notifier| notifier.notify_one());
    }
}

/// One wait's interest in the answer to one query.
pub struct Listener {
    index: Handle<Index>,
    key: String,
    notifier: Arc<Notify>,
}

impl Listener {
    /// Starts to listen for the answer to `query`. It wakes `notifier` whenever the answer may have changed, and
    /// when the watch is given up.
    ///
    /// The events of objects without a namespace are kept in `default`.
    pub fn new(
        watches: &Watches,
        query: &Query,
        namespace: Option<&str>,
        notifier: &Arc<Notify>,
        is_rejoining: bool,
    ) -> Self {
        let Query { relation, key, .. } = query.clone();
        let resource = ApiResource {
            gvk: relation.gvk(),
            plural: relation.plural().into(),
            namespaced: relation != Relation::StorageClasses,
            has_status: false,
        };
        let whole = Collection {
            field_selector: relation.field_selector().map(Into::into),
            ..resource.collection(namespace.or(Some("default")))
        };
        let own = match relation.key_field() {
            Some(path) => whole.with_field(path, &key),
            None => Collection { label_selector: query.label_selector(), ..whole.clone() },
        };
        let state =
            IndexState { contents: Answer::Pending, listeners: HashMap::new(), has_ended: false };
        let interest = Interest { whole, own, version: None, is_rejoining };
        let index = watches.indexes.join(interest, || Index { relation, state: state.into() });
        index.state.lock().listeners.entry(key.clone()).or_default().push(notifier.clone());
        if index.has_ended() {
            notifier.notify_one();
        }
        Self { index, key, notifier: notifier.clone() }
    }

    /// Whether its watch was given up, so that a new listener must take its place.
    pub fn has_ended(&self) -> bool {
        self.index.has_ended()
    }

    /// The summaries of the objects that match the query, as far as they are known now.
    pub fn answer(&self) -> Answer<Vec<Arc<Summary>>> {
        match &self.index.state.lock().contents {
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
        let mut state = self.index.state.lock();
        if let Some(notifiers) = state.listeners.get_mut(&self.key) {
            notifiers.retain(|notifier| !Arc::ptr_eq(notifier, &self.notifier));
            if notifiers.is_empty() {
                state.listeners.remove(&self.key);
            }
        }
    }
}

impl Contents {
    /// Removes the object with this name, and returns the keys that it was under.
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

    /// Adds a summary of the object, and returns the keys that it is now under.
    fn insert(&mut self, relation: Relation, object: &Json) -> Vec<String> {
        let name = object.name().unwrap_or_default();
        let keys = relation.keys(object);
        let summary = Arc::new(relation.summarize(object));
        for key in &keys {
            self.by_key.entry(key.clone()).or_default().insert(name.into(), summary.clone());
        }
        self.keys_by_name.insert(name.into(), keys.clone());
        keys
    }
}

impl Sink for Index {
    const MAY_POLL_FOR_A_SLOT: bool = true;

    async fn relist(&self, source: &Source) -> Result<Listed, client::Error> {
        // Collected on the side, so that no rule sees half a list.
        let mut contents = Contents::default();
        let insert = |object| {
            let keys = contents.insert(self.relation, &object);
            keys.iter().any(|key| self.state.lock().listeners.contains_key(key))
        };
        let listed = source.list(false, usize::MAX, insert).await?;
        if listed.is_whole {
            self.replace(Answer::Found(contents));
        }
        Ok(listed)
    }

    fn observe(&self, object: Json, deleted: bool) -> bool {
        let IndexState { contents, listeners, .. } = &mut *self.state.lock();
        let Answer::Found(contents) = contents else { return false };
        let mut keys = contents.remove(object.name().unwrap_or_default());
        if !deleted {
            keys.extend(contents.insert(self.relation, &object));
        }
        let mut is_wanted = false;
        for notifier in keys.iter().filter_map(|key| listeners.get(key)).flatten() {
            notifier.notify_one();
            is_wanted = true;
        }
        is_wanted
    }

    fn on_list_error(&self, error: &client::Error, since: Instant) {
        let is_already_reported = matches!(self.state.lock().contents, Answer::Unavailable(_));
        let is_lasting = error.is_forbidden_or_unserved() || since.elapsed() >= OUTAGE;
        if is_lasting && !is_already_reported {
            self.replace(Answer::Unavailable(error.to_string()));
        }
    }

    fn least_pause(&self) -> Duration {
        Duration::ZERO
    }

    fn waits(&self) -> usize {
        self.state.lock().listeners.len()
    }

    fn end(&self) {
        self.state.lock().has_ended = true;
        self.replace(Answer::Pending);
    }

    fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }
}
