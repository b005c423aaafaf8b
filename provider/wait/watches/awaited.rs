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

/// What a watch tells a wait about the wait's object.
pub enum Notice {
    /// The watch has seen this copy. It may be older than one that the wait has.
    Seen(Json),
    /// The object was deleted, and this is its last state.
    Deleted(Json),
    /// Changes may have been missed, so the wait must read the object itself.
    MustRead,
    /// A list has found the object, with this metadata.
    Listed(Json),
    /// The watch was given up. The wait must subscribe again.
    Ended,
}

/// The sink of a watch of objects that are being waited for.
pub struct Awaited {
    state: Mutex<AwaitedState>,
}

#[derive(Default)]
struct AwaitedState {
    /// Every change after this version has been, or will be, observed.
    complete_since: Option<u64>,
    /// The version of the last observed change of each name.
    last_changes: HashMap<String, u64>,
    /// The waits for each name.
    mailboxes: HashMap<String, Vec<Arc<Mailbox>>>,
    /// How many waits the last list left to read their own objects.
    polling: usize,
    has_ended: bool,
}

/// Where the notices for one wait are sent.
struct Mailbox {
    sender: UnboundedSender<Notice>,
    /// Whether a `MustRead` is on its way, so that they don't pile up behind a slow read.
    must_read: AtomicBool,
    /// Whether the list that is under way has found the wait's object.
    listed: AtomicBool,
}

impl Mailbox {
    /// Sends a `MustRead`, unless one is on its way already.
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
    /// Subscribes to the changes of the object with this name. `version` is the `resourceVersion` of the copy
    /// that the wait has, if it has one.
    pub fn new(
        watches: &Watches,
        collection: Collection,
        name: &str,
        version: Option<&str>,
        is_rejoining: bool,
    ) -> Self {
        let version_number = version.and_then(|version| version.parse().ok());
        let new_sink = || Awaited {
            state: Mutex::new(AwaitedState {
                complete_since: version_number,
                ..AwaitedState::default()
            }),
        };
        let own = collection.named(name);
        let interest = Interest { whole: collection, own, version, is_rejoining };
        let watch = watches.awaited.join(interest, new_sink);
        let (sender, receiver) = unbounded_channel();
        let mailbox = Arc::new(Mailbox { sender, must_read: false.into(), listed: false.into() });
        {
            let mut state = watch.state.lock();
            if state.has_ended {
                let _ = mailbox.sender.send(Notice::Ended);
            } else if state.may_have_changed_since(name, version_number) {
                mailbox.ask_to_read();
            }
            state.mailboxes.entry(name.into()).or_default().push(mailbox.clone());
        }
        Self { watch, name: name.into(), mailbox, receiver }
    }

    /// Waits for the next notice.
    pub async fn next(&mut self) -> Notice {
        // The channel never closes, since the sender is in our own mailbox.
        let notice = self.receiver.recv().await.unwrap_or(Notice::MustRead);
        if matches!(notice, Notice::MustRead) {
            self.mailbox.must_read.store(false, Ordering::Relaxed);
        }
        notice
    }

    /// Sends this subscription a [`Notice::MustRead`].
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

impl AwaitedState {
    /// Whether the object may have had a change after `version` that a wait which joins now will not be sent.
    fn may_have_changed_since(&self, name: &str, version: Option<u64>) -> bool {
        let (Some(version), Some(complete_since)) = (version, self.complete_since) else {
            return true;
        };
        let has_observed_change =
            self.last_changes.get(name).is_some_and(|changed| *changed > version);
        version < complete_since || has_observed_change
    }

    /// Sends `notice(object)` to each wait for this object, and returns whether there is any.
    fn deliver(&self, object: Json, notice: fn(Json) -> Notice) -> bool {
        let mailboxes = object.name().and_then(|name| self.mailboxes.get(name));
        let Some(mailboxes) = mailboxes else { return false };
        let copies = std::iter::repeat_n(object, mailboxes.len());
        for (mailbox, object) in mailboxes.iter().zip(copies) {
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
            for mailbox in state.all_mailboxes() {
                mailbox.listed.store(false, Ordering::Relaxed);
            }
        }
        // A shared list has other objects too, which may be large.
        let metadata_only = source.account().is_some();
        let notice = if metadata_only { Notice::Listed } else { Notice::Seen };
        let deliver = |object| self.state.lock().deliver(object, notice);
        let listed = source.list(metadata_only, EARNED_PER_WAIT * self.waits(), deliver).await?;
        // An object that the list lacks is gone, newer than the list, or beyond where it stopped.
        let mut state = self.state.lock();
        let mut unlisted = 0;
        for mailbox in state.all_mailboxes() {
            if !mailbox.listed.load(Ordering::Relaxed) {
                mailbox.ask_to_read();
                unlisted += 1;
            }
        }
        state.polling = unlisted;
        state.complete_since = listed.version.parse().ok();
        Ok(listed)
    }

    fn observe(&self, object: Json, deleted: bool) -> bool {
        let mut state = self.state.lock();
        let version = object.resource_version().and_then(|version| version.parse().ok());
        if let Some(name) = object.name()
            && let Some(version) = version
        {
            if state.last_changes.len() >= REMEMBERED {
                // With the earlier changes forgotten, the record is complete only from here on.
                if state.complete_since.is_some() {
                    state.complete_since = Some(version);
                }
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
        for mailbox in state.all_mailboxes() {
            let _ = mailbox.sender.send(Notice::Ended);
        }
    }

    fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }
}
