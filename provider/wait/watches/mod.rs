//! Starts the watches that waits need, and decides when waits share one.
//!
//! A wait usually has a watch of its own, which a selector narrows to what it needs. Many waits on one
//! kind in one namespace share a watch of that whole collection, for as long as its [`Account`] says that
//! this is cheaper.
//!
//! A [`Source`] runs a watch, and passes its events to one of two sinks. [`Awaited`] hands the objects that
//! are being waited for to their waits, and keeps none. [`Index`] keeps summaries of related objects, such
//! as pods. Each sink wakes only the waits that an event concerns.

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
    /// The whole collection, which a shared watch covers.
    whole: Collection,
    /// The part of it that this wait needs, which a watch of its own covers.
    own: Collection,
    /// The `resourceVersion` that a new watch starts at. Without one, the watch starts with a list.
    version: Option<&'a str>,
    /// Whether the wait comes from a shared watch that was given up. The account has then counted it already.
    is_rejoining: bool,
}

/// The running watches that have the sink `S`, and the account of each collection.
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

    /// Joins a running watch that covers the interest, or else starts one with the sink that `new_sink` makes.
    fn join(&self, interest: Interest, new_sink: impl FnOnce() -> S) -> Handle<S> {
        let Interest { whole, own, version, is_rejoining } = interest;
        let account = self.accounts.lock().entry(whole.clone()).or_default().clone();
        let mut running = self.running.lock();
        let find_running = |collection| {
            running.get(collection).and_then(Weak::upgrade).filter(|watch| !watch.sink.has_ended())
        };
        if let Some(watch) = find_running(&own) {
            return Handle(watch);
        }
        if !is_rejoining {
            account.add_wait();
        }
        if let Some(watch) = find_running(&whole) {
            return Handle(watch);
        }

        let slot = self.slots.take();
        let is_shared = if account.can_start_sharing() {
            true
        } else if slot.is_none() {
            // With no slot free, the choice is between sharing and polling.
            account.fund_first_try() || !S::MAY_POLL_FOR_A_SLOT
        } else {
            false
        };
        let collection = if is_shared { whole } else { own };
        let scope =
            if is_shared { Scope::Shared(account) } else { self.slots.own_scope(slot, &account) };
        let sink = Arc::new(new_sink());
        let source = Source {
            api: self.api.clone(),
            slots: self.slots.clone(),
            collection: collection.clone(),
            scope,
        };
        let task = tokio::spawn(source.run(sink.clone(), version.map(Into::into))).abort_handle();
        let watch = Arc::new(Running { sink, task, is_shared });
        running.insert(collection, Arc::downgrade(&watch));
        Handle(watch)
    }
}

/// A watch's task and its sink. Dropping this stops the task.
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

/// Keeps a watch running, and gives access to its sink. A shared watch runs on for [`LINGER`] after its last
/// handle is dropped.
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
