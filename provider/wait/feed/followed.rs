//! Hands each change of an awaited object to its waits.
//!
//! The watch starts at the version that the first wait's write returned, so it needs no list and
//! misses nothing, not even a Job that is removed the moment it ends. Whenever the feed can't vouch
//! for having seen every change since a wait's copy, it tells that wait to read the object itself.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use provider_core::object::{Json, Object};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use super::{Share, Sink, list_all, lock};
use crate::cluster::ApiError;
use crate::wait::api::{Api, Collection};

/// How many names the feed remembers the last change of, for waits that are about to join.
const REMEMBERED: usize = 4096;
/// Where each wait polls for itself, they make one request in this time between them.
const POLL_SPACING: Duration = Duration::from_millis(20);

pub enum News {
    /// This copy may be older than one that the wait has.
    Seen(Json),
    Deleted(Json),
    /// Changes may have been missed.
    Unsure,
}

pub struct Followed {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Every change after this version has been, or will be, observed.
    horizon: Option<u64>,
    last_changes: HashMap<String, u64>,
    mailboxes: HashMap<String, Vec<Arc<Mailbox>>>,
}

struct Mailbox {
    sender: UnboundedSender<News>,
    /// Whether an `Unsure` is on its way, so that they don't pile up behind a slow read.
    unsure: AtomicBool,
    listed: AtomicBool,
}

impl Mailbox {
    fn doubt(&self) {
        if !self.unsure.swap(true, Ordering::Relaxed) {
            let _ = self.sender.send(News::Unsure);
        }
    }
}

/// One wait's subscription to one name.
pub struct Follower {
    feed: Share<Followed>,
    name: String,
    mailbox: Arc<Mailbox>,
    receiver: UnboundedReceiver<News>,
}

impl Follower {
    /// `version` is that of the copy that the wait has, if it has one.
    pub fn new(
        api: &Arc<dyn Api>,
        collection: Collection,
        name: &str,
        version: Option<&str>,
    ) -> Self {
        let number = version.and_then(|version| version.parse().ok());
        let sink = || Followed { state: Mutex::new(State { horizon: number, ..State::default() }) };
        let feed = api.feeds().followed.join(api, collection, version, sink);
        let (sender, receiver) = unbounded_channel();
        let mailbox = Arc::new(Mailbox { sender, unsure: false.into(), listed: false.into() });
        {
            let mut state = lock(&feed.state);
            let last_change = state.last_changes.get(name).copied();
            if state.horizon.is_none() || number < state.horizon.max(last_change) {
                mailbox.doubt();
            }
            state.mailboxes.entry(name.into()).or_default().push(mailbox.clone());
        }
        Self { feed, name: name.into(), mailbox, receiver }
    }

    pub async fn next(&mut self) -> News {
        // The channel never closes, since the sender is in our own mailbox.
        let news = self.receiver.recv().await.unwrap_or(News::Unsure);
        if matches!(news, News::Unsure) {
            self.mailbox.unsure.store(false, Ordering::Relaxed);
        }
        news
    }

    /// Makes an `Unsure` follow.
    pub fn doubt(&self) {
        self.mailbox.doubt();
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut state = lock(&self.feed.state);
        if let Some(mailboxes) = state.mailboxes.get_mut(&self.name) {
            mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
            if mailboxes.is_empty() {
                state.mailboxes.remove(&self.name);
            }
        }
    }
}

impl State {
    fn deliver(&self, object: Json, news: fn(Json) -> News) {
        let mailboxes = object.name().and_then(|name| self.mailboxes.get(name));
        let Some(mailboxes) = mailboxes else { return };
        for (mailbox, object) in mailboxes.iter().zip(std::iter::repeat_n(object, mailboxes.len()))
        {
            mailbox.listed.store(true, Ordering::Relaxed);
            let _ = mailbox.sender.send(news(object));
        }
    }

    fn all_mailboxes(&self) -> impl Iterator<Item = &Arc<Mailbox>> {
        self.mailboxes.values().flatten()
    }
}

impl Sink for Followed {
    async fn relist(&self, api: &dyn Api, collection: &Collection) -> Result<String, ApiError> {
        let (awaited, only_name) = {
            let mut state = lock(&self.state);
            state.horizon = None;
            state.last_changes.clear();
            state.all_mailboxes().for_each(|it| it.listed.store(false, Ordering::Relaxed));
            let only_name = state.mailboxes.keys().next().filter(|_| state.mailboxes.len() == 1);
            (state.mailboxes.len(), only_name.cloned())
        };
        let version = if awaited == 0 {
            api.list(collection, 1, "").await?.resource_version().unwrap_or_default().into()
        } else {
            let field_selector = only_name.map(|name| format!("metadata.name={}", escape(&name)));
            let narrowed = Collection { field_selector, ..collection.clone() };
            list_all(api, &narrowed, |object| lock(&self.state).deliver(object, News::Seen)).await?
        };
        // An object that the list lacks is gone, or else newer than the list.
        let mut state = lock(&self.state);
        state
            .all_mailboxes()
            .filter(|it| !it.listed.load(Ordering::Relaxed))
            .for_each(|it| it.doubt());
        state.horizon = version.parse().ok();
        Ok(version)
    }

    fn observe(&self, object: Json, deleted: bool) {
        let mut state = lock(&self.state);
        let version = object.resource_version().and_then(|version| version.parse().ok());
        if let Some((name, version)) = object.name().zip(version) {
            if state.last_changes.len() >= REMEMBERED {
                state.horizon = state.horizon.map(|_| version);
                state.last_changes.clear();
            }
            state.last_changes.insert(name.into(), version);
        }
        state.deliver(object, if deleted { News::Deleted } else { News::Seen });
    }

    fn cut_off(&self, _: &ApiError, _: Instant) -> Duration {
        let state = lock(&self.state);
        state.all_mailboxes().for_each(|mailbox| mailbox.doubt());
        POLL_SPACING * state.mailboxes.len() as u32
    }
}

/// A value in a field selector.
fn escape(name: &str) -> String {
    name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")
}
