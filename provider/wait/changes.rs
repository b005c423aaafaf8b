//! Follows one object, and gives its states in order: never one that is older than the one before.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use k8s::object::{Json, Object};

use super::Subject;
use super::watches::{Notice, Subscription};

/// How long to pause after a failed read before the next one.
pub const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);

/// News about the object that is being followed.
pub enum Change {
    /// The object exists, and this is its newest state.
    Present(Json),
    /// It was deleted, or replaced by another of its name. This is its last state, if we saw that.
    Gone(Option<Json>),
    /// It could not be read. Further tries follow.
    Unreadable(client::Error),
}

/// Follows the object that `known` is a copy of. Without `known`, it follows the first object that has the
/// subject's name.
///
/// Nothing is requested before the stream is first polled.
pub fn follow<'a>(subject: &'a Subject, known: Option<&Json>) -> BoxStream<'a, Change> {
    let tracker = Tracker {
        subject,
        subscription: None,
        existed_at_start: known.is_some(),
        uid: known.and_then(Object::uid).map(Into::into),
        version: known.and_then(Object::resource_version).map(Into::into),
        last_read_failed: false,
        is_rejoining: false,
    };
    stream::unfold(tracker, |mut tracker| async { Some((tracker.next().await, tracker)) }).boxed()
}

/// Turns the notices of a watch into the changes of one object.
struct Tracker<'a> {
    subject: &'a Subject<'a>,
    subscription: Option<Subscription>,
    /// Whether the object existed when we started to follow it.
    existed_at_start: bool,
    /// The UID and the `resourceVersion` of the newest copy so far.
    uid: Option<String>,
    version: Option<String>,
    last_read_failed: bool,
    /// Whether an earlier subscription ended because its shared watch was given up.
    is_rejoining: bool,
}

impl Tracker<'_> {
    /// Waits for the next change. It skips the notices that bring nothing new, and reads the object when a
    /// notice is not enough.
    async fn next(&mut self) -> Change {
        if self.last_read_failed {
            self.last_read_failed = false;
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            self.subscription().ask_to_read();
        }
        loop {
            let change = match self.subscription().next().await {
                Notice::Deleted(last) => {
                    let is_our_object = self.uid.is_some() && last.uid() == self.uid.as_deref();
                    is_our_object.then_some(Change::Gone(Some(last)))
                }
                Notice::Seen(copy) => match self.is_newer(&copy) {
                    Some(true) => Some(self.accept(copy)),
                    Some(false) => None,
                    None => self.read().await,
                },
                Notice::Listed(metadata) if self.is_newer(&metadata) == Some(false) => None,
                Notice::Listed(_) | Notice::MustRead => self.read().await,
                Notice::Ended => {
                    self.subscription = None;
                    self.is_rejoining = true;
                    None
                }
            };
            if let Some(change) = change {
                return change;
            }
        }
    }

    /// The subscription to the object's changes. It is made on first use, and again after one has ended.
    fn subscription(&mut self) -> &mut Subscription {
        let Subject { waiter, resource, object, .. } = self.subject;
        self.subscription.get_or_insert_with(|| {
            let collection = resource.collection(object.namespace.as_deref());
            let version = self.version.as_deref();
            Subscription::new(&waiter.watches, collection, &object.name, version, self.is_rejoining)
        })
    }

    /// Whether `copy` is newer than the newest copy so far.
    ///
    /// Returns `None` if the resource versions can't be compared: there is no earlier copy, or the versions
    /// come from an aggregated API server and are not numbers. The caller then reads the object.
    fn is_newer(&self, copy: &Json) -> Option<bool> {
        let known_version = self.version.as_deref()?;
        let copy_version = copy.resource_version()?;
        if copy_version == known_version {
            return Some(false);
        }
        Some(copy_version.parse::<u64>().ok()? > known_version.parse::<u64>().ok()?)
    }

    /// Reads the object from the server. Returns `None` if it has yet to appear.
    async fn read(&mut self) -> Option<Change> {
        match self.subject.read().await {
            Ok(Some(current)) => Some(self.accept(current)),
            Ok(None) => self.existed_at_start.then_some(Change::Gone(None)),
            Err(error) => {
                self.last_read_failed = true;
                Some(Change::Unreadable(error))
            }
        }
    }

    /// Takes `copy` as the newest state. If it has another UID, the object that we follow is gone.
    fn accept(&mut self, copy: Json) -> Change {
        if self.uid.is_some() && copy.uid() != self.uid.as_deref() {
            return Change::Gone(None);
        }
        self.uid = copy.uid().map(Into::into);
        self.version = copy.resource_version().map(Into::into);
        Change::Present(copy)
    }
}
