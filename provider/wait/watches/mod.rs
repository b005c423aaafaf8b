//! The watches that waits use, and which of them a wait gets.
//!
//! A wait has a watch of its own, which a selector narrows to what it needs. Many waits on one kind
//! in one namespace share a watch, while its [`Account`] says that this is cheaper.
//!
//! A watch runs into one of two sinks. [`Awaited`] hands awaited objects to their waits and
//! keeps none. [`Index`] keeps summaries of related objects. Each wakes only the waits that an event concerns.

mod account;
mod awaited;
mod index;
mod source;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use client::{Api, Collection};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use self::account::Account;
use self::awaited::Awaited;
pub use self::awaited::{Notice, Subscription};
use self::index::Index;
pub use self::index::Listener;
use self::source::{Scope, Sink, Slots, Source};

/// A shared watch outlives its last wait by this much, since the next is often a moment away.
const LINGER: Duration = Duration::from_secs(5);

/// The watches of one cluster.
pub struct Watches {
    awaited: Registry<Awaited>,
    indexes: Registry<Index>,
}

impl Watches {
    pub fn new(api: Arc<dyn Api>) -> Self {
        let slots = Arc::new(Slots::default());
        Self {
            awaited: Registry::new(api.clone(), slots.clone()),
            indexes: Registry::new(api, slots),
        }
    }
}

/// What one wait needs of a collection.
struct Interest<'a> {
    whole: Collection,
    own: Collection,
    /// Where a new watch starts. Without a version, it starts with a list.
    version: Option<&'a str>,
    /// Whether the wait comes from a shared watch that was given up, and so has been counted.
    is_returning: bool,
}

struct Registry<S> {
    api: Arc<dyn Api>,
    slots: Arc<Slots>,
    accounts: Mutex<HashMap<Collection, Arc<Account>>>,
    running: Mutex<HashMap<Collection, Weak<Running<S>>>>,
}

impl<S: Sink> Registry<S> {
    fn new(api: Arc<dyn Api>, slots: Arc<Slots>) -> Self {
        Self { api, slots, accounts: Mutex::default(), running: Mutex::default() }
    }

    /// Joins a watch that covers the interest, or starts one.
    fn join(&self, interest: Interest, sink: impl FnOnce() -> S) -> Handle<S> {
        let Interest { whole, own, version, is_returning } = interest;
        let account = self.accounts.lock().entry(whole.clone()).or_default().clone();
        let mut running = self.running.lock();
        let find = |collection| {
            running.get(collection).and_then(Weak::upgrade).filter(|it| !it.sink.has_ended())
        };
        if let Some(watch) = find(&own) {
            return Handle(watch);
        }
        if !is_returning {
            account.add_wait();
        }
        if let Some(watch) = find(&whole) {
            return Handle(watch);
        }
        let slot = self.slots.take();
        let is_shared = account.can_start_sharing()
            || slot.is_none() && (account.advance_first_try() || !S::MAY_POLL_FOR_A_SLOT);
        let (collection, scope) = match is_shared {
            true => (whole, Scope::Shared(account)),
            false => (own, self.slots.own_scope(slot, &account)),
        };
        let (api, slots, sink) = (self.api.clone(), self.slots.clone(), Arc::new(sink()));
        let source = Source { api, slots, collection: collection.clone(), scope };
        let task = tokio::spawn(source.run(sink.clone(), version.map(Into::into))).abort_handle();
        let watch = Arc::new(Running { sink, task, is_shared });
        running.insert(collection, Arc::downgrade(&watch));
        Handle(watch)
    }
}

struct Running<S> {
    sink: Arc<S>,
    task: AbortHandle,
    is_shared: bool,
}

impl<S> Drop for Running<S> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Keeps a watch running.
struct Handle<S: Send + Sync + 'static>(Arc<Running<S>>);

impl<S: Send + Sync> Deref for Handle<S> {
    type Target = Arc<S>;

    fn deref(&self) -> &Arc<S> {
        &self.0.sink
    }
}

impl<S: Send + Sync> Drop for Handle<S> {
    fn drop(&mut self) {
        if self.0.is_shared
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let watch = self.0.clone();
            runtime.spawn(async move {
                sleep(LINGER).await;
                drop(watch);
            });
        }
    }
}
