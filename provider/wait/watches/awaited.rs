//! Hands each change of an awaited object to its waits.
//!
//! The watch starts at the version that the first wait's write returned, so it needs no list and
//! misses nothing, not even a Job that is removed the moment it ends. Whenever it may have missed a
//! change since a wait's copy, it tells that wait to read the object itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use client::Collection;
use k8s::object::{Json, Object};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use super::account::EARNED_PER_WAIT;
use super::source::{Listed, POLL_SPACING, Sink, Source};
use super::{Handle, Interest, Watches};

/// How many names a watch remembers the last change of, for waits that are about to join.
const REMEMBERED: usize = 4096;

pub enum Notice {
    /// This copy may be older than one that the wait has.
    Seen(Json),
    Deleted(Json),
    /// Changes may have been missed.
    MustRead,
    /// A list has this metadata for it.
    Listed(Json),
    /// The watch was given up. The wait must subscribe again.
    Ended,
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
    /// How many waits the last list left to read their own objects.
    polling: usize,
    has_ended: bool,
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
    watch: Handle<Awaited>,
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
        is_returning: bool,
    ) -> Self {
        let number = version.and_then(|version| version.parse().ok());
        let sink =
            || Awaited { state: Mutex::new(State { complete_since: number, ..State::default() }) };
        let own = collection.named(name);
        let interest = Interest { whole: collection, own, version, is_returning };
        let watch = watches.awaited.join(interest, sink);
        let (sender, receiver) = unbounded_channel();
        let mailbox = Arc::new(Mailbox { sender, must_read: false.into(), listed: false.into() });
        {
            let mut state = watch.state.lock();
            let last_change = state.last_changes.get(name).copied();
            if state.has_ended {
                let _ = mailbox.sender.send(Notice::Ended);
            } else if state.complete_since.is_none()
                || number < state.complete_since.max(last_change)
            {
                mailbox.ask_to_read();
            }
            state.mailboxes.entry(name.into()).or_default().push(mailbox.clone());
        }
        Self { watch, name: name.into(), mailbox, receiver }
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
        let mut state = self.watch.state.lock();
        if let Some(mailboxes) = state.mailboxes.get_mut(&self.name) {
            mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
            if mailboxes.is_empty() {
                state.mailboxes.remove(&self.name);
            }
        }
    }
}

impl State {
    /// Says whether a wait wanted the object.
    fn deliver(&self, object: Json, notice: fn(Json) -> Notice) -> bool {
        let mailboxes = object.name().and_then(|name| self.mailboxes.get(name));
        let Some(mailboxes) = mailboxes else { return false };
        for (mailbox, object) in mailboxes.iter().zip(std::iter::repeat_n(object, mailboxes.len()))
        {
            mailbox.listed.store(true, Ordering::Relaxed);
            let _ = mailbox.sender.send(notice(object));
        }
        true
    }

    fn all_mailboxes(&self) -> impl Iterator<Item = &Arc<Mailbox>> {
        self.mailboxes.values().flatten()
    }
}

impl Sink for Awaited {
    /// A poll could miss a Job that is removed the moment it ends.
    const MAY_POLL_FOR_A_SLOT: bool = false;

    async fn relist(&self, source: &Source) -> Result<Listed, client::Error> {
        {
            let mut state = self.state.lock();
            state.complete_since = None;
            state.last_changes.clear();
            state.all_mailboxes().for_each(|it| it.listed.store(false, Ordering::Relaxed));
        }
        // A shared list has other objects too, which may be large.
        let metadata_only = source.account().is_some();
        let notice = if metadata_only { Notice::Listed } else { Notice::Seen };
        let deliver = |object| self.state.lock().deliver(object, notice);
        let listed = source.list(metadata_only, EARNED_PER_WAIT * self.waits(), deliver).await?;
        // An object that the list lacks is gone, newer than the list, or beyond where it stopped.
        let mut state = self.state.lock();
        let unlisted = state.all_mailboxes().filter(|it| !it.listed.load(Ordering::Relaxed));
        state.polling = unlisted.inspect(|it| it.ask_to_read()).count();
        state.complete_since = listed.version.parse().ok();
        Ok(listed)
    }

    fn observe(&self, object: Json, deleted: bool) -> bool {
        let mut state = self.state.lock();
        let version = object.resource_version().and_then(|version| version.parse().ok());
        if let Some((name, version)) = object.name().zip(version) {
            if state.last_changes.len() >= REMEMBERED {
                state.complete_since = state.complete_since.map(|_| version);
                state.last_changes.clear();
            }
            state.last_changes.insert(name.into(), version);
        }
        state.deliver(object, if deleted { Notice::Deleted } else { Notice::Seen })
    }

    fn on_list_error(&self, _: &client::Error, _: Instant) {
        let mut state = self.state.lock();
        state.all_mailboxes().for_each(|mailbox| mailbox.ask_to_read());
        state.polling = state.mailboxes.len();
    }

    fn least_pause(&self) -> Duration {
        POLL_SPACING * self.state.lock().polling as u32
    }

    fn waits(&self) -> usize {
        self.state.lock().mailboxes.len()
    }

    fn end(&self) {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.all_mailboxes().for_each(|mailbox| drop(mailbox.sender.send(Notice::Ended)));
    }

    fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }
}
