//! Hands each change of an awaited object to its waits.
//!
//! The watch starts at the version that the first wait's write returned, so it needs no list and
//! misses nothing, not even a Job that is removed the moment it ends. Whenever it may have missed a
//! change since a wait's copy, it tells that wait to read the object itself.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use client::{Api, Budget, Collection, ListOptions};
use k8s::object::{Json, Object};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use super::{Handle, Sink, Watches, list_all, lock};

/// How many names the shared watch remembers the last change of, for waits that are about to join.
const REMEMBERED: usize = 4096;
/// If the collection can't be listed, each wait reads its own object. Together they send one request in this time.
const POLL_SPACING: Duration = Duration::from_millis(20);

pub enum Notice {
    /// This copy may be older than one that the wait has.
    Seen(Json),
    Deleted(Json),
    /// Changes may have been missed.
    MustRead,
}

pub struct Awaited {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Every change after this version has been, or will be, observed.
    complete_since: Option<u64>,
    last_changes: HashMap<String, u64>,
    mailboxes: HashMap<String, Vec<Arc<Mailbox>>>,
}

struct Mailbox {
    sender: UnboundedSender<Notice>,
    /// Whether a `MustRead` is on its way, so that they don't pile up behind a slow read.
    must_read: AtomicBool,
    listed: AtomicBool,
}

impl Mailbox {
    fn ask_to_read(&self) {
        if !self.must_read.swap(true, Ordering::Relaxed) {
            let _ = self.sender.send(Notice::MustRead);
        }
    }
}

/// One wait's subscription to one name.
pub struct Subscription {
    shared: Handle<Awaited>,
    name: String,
    mailbox: Arc<Mailbox>,
    receiver: UnboundedReceiver<Notice>,
}

impl Subscription {
    /// `version` is that of the copy that the wait has, if it has one.
    pub fn new(
        watches: &Watches,
        collection: Collection,
        name: &str,
        version: Option<&str>,
    ) -> Self {
        let number = version.and_then(|version| version.parse().ok());
        let sink =
            || Awaited { state: Mutex::new(State { complete_since: number, ..State::default() }) };
        let shared = watches.awaited.join(collection, version, sink);
        let (sender, receiver) = unbounded_channel();
        let mailbox = Arc::new(Mailbox { sender, must_read: false.into(), listed: false.into() });
        {
            let mut state = lock(&shared.state);
            let last_change = state.last_changes.get(name).copied();
            if state.complete_since.is_none() || number < state.complete_since.max(last_change) {
                mailbox.ask_to_read();
            }
            state.mailboxes.entry(name.into()).or_default().push(mailbox.clone());
        }
        Self { shared, name: name.into(), mailbox, receiver }
    }

    pub async fn next(&mut self) -> Notice {
        // The channel never closes, since the sender is in our own mailbox.
        let notice = self.receiver.recv().await.unwrap_or(Notice::MustRead);
        if matches!(notice, Notice::MustRead) {
            self.mailbox.must_read.store(false, Ordering::Relaxed);
        }
        notice
    }

    /// Makes a `MustRead` follow.
    pub fn ask_to_read(&self) {
        self.mailbox.ask_to_read();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
        if let Some(mailboxes) = state.mailboxes.get_mut(&self.name) {
            mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
            if mailboxes.is_empty() {
                state.mailboxes.remove(&self.name);
            }
        }
    }
}

impl State {
    fn deliver(&self, object: Json, notice: fn(Json) -> Notice) {
        let mailboxes = object.name().and_then(|name| self.mailboxes.get(name));
        let Some(mailboxes) = mailboxes else { return };
        for (mailbox, object) in mailboxes.iter().zip(std::iter::repeat_n(object, mailboxes.len()))
        {
            mailbox.listed.store(true, Ordering::Relaxed);
            let _ = mailbox.sender.send(notice(object));
        }
    }

    fn all_mailboxes(&self) -> impl Iterator<Item = &Arc<Mailbox>> {
        self.mailboxes.values().flatten()
    }
}

impl Sink for Awaited {
    async fn relist(
        &self,
        api: &dyn Api,
        collection: &Collection,
    ) -> Result<String, client::Error> {
        let (awaited, only_name) = {
            let mut state = lock(&self.state);
            state.complete_since = None;
            state.last_changes.clear();
            state.all_mailboxes().for_each(|it| it.listed.store(false, Ordering::Relaxed));
            let only_name = state.mailboxes.keys().next().filter(|_| state.mailboxes.len() == 1);
            (state.mailboxes.len(), only_name.cloned())
        };
        let version = if awaited == 0 {
            let options = ListOptions { limit: Some(1), ..ListOptions::default() };
            api.list(&Budget::once(), collection, options).await?.resource_version
        } else {
            let narrowed =
                only_name.map_or_else(|| collection.clone(), |name| collection.named(&name));
            list_all(api, &narrowed, |object| lock(&self.state).deliver(object, Notice::Seen))
                .await?
        };
        // An object that the list lacks is gone, or else newer than the list.
        let mut state = lock(&self.state);
        state
            .all_mailboxes()
            .filter(|it| !it.listed.load(Ordering::Relaxed))
            .for_each(|it| it.ask_to_read());
        state.complete_since = version.parse().ok();
        Ok(version)
    }

    fn observe(&self, object: Json, deleted: bool) {
        let mut state = lock(&self.state);
        let version = object.resource_version().and_then(|version| version.parse().ok());
        if let Some((name, version)) = object.name().zip(version) {
            if state.last_changes.len() >= REMEMBERED {
                state.complete_since = state.complete_since.map(|_| version);
                state.last_changes.clear();
            }
            state.last_changes.insert(name.into(), version);
        }
        state.deliver(object, if deleted { Notice::Deleted } else { Notice::Seen });
    }

    fn on_list_error(&self, _: &client::Error, _: Instant) -> Duration {
        let state = lock(&self.state);
        state.all_mailboxes().for_each(|mailbox| mailbox.ask_to_read());
        POLL_SPACING * state.mailboxes.len() as u32
    }
}
