//! Shared watches: one for each kind and namespace, however many waits use it.
//!
//! Each runs into one of two sinks. [`Awaited`] hands awaited objects to their waits and
//! keeps none. [`Index`] keeps summaries of related objects. Each wakes only the waits that an event concerns.

mod awaited;
mod index;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use client::{Api, Backoff, Budget, Collection, Event, ListOptions};
use futures_util::StreamExt;
use k8s::object::Json;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

pub use awaited::{Awaited, Notice, Subscription};
pub use index::{Index, Listener};

/// A connection can die without a sign, so after this long without an event the shared watch lists again.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// How long a refused list or watch is not tried again.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A shared watch outlives its last wait by this much, since the next is often a moment away.
const LINGER: Duration = Duration::from_secs(5);
const PAGE: usize = 500;

/// The watches of one cluster.
pub struct Watches {
    awaited: Registry<Awaited>,
    indexes: Registry<Index>,
}

impl Watches {
    pub fn new(api: Arc<dyn Api>) -> Self {
        Self { awaited: Registry::new(api.clone()), indexes: Registry::new(api) }
    }
}

struct Registry<S> {
    api: Arc<dyn Api>,
    running: Mutex<HashMap<Collection, Weak<SharedWatch<S>>>>,
}

impl<S: Sink> Registry<S> {
    fn new(api: Arc<dyn Api>) -> Self {
        Self { api, running: Mutex::default() }
    }

    /// Joins the collection's shared watch, or starts one: at `version` if there is one, and else with a list.
    fn join(
        &self,
        collection: Collection,
        version: Option<&str>,
        sink: impl FnOnce() -> S,
    ) -> Handle<S> {
        let mut watches = lock(&self.running);
        if let Some(shared) = watches.get(&collection).and_then(Weak::upgrade) {
            return Handle(shared);
        }
        let sink = Arc::new(sink());
        let task = run(self.api.clone(), collection.clone(), sink.clone(), version.map(Into::into));
        let shared = Arc::new(SharedWatch { sink, task: tokio::spawn(task).abort_handle() });
        watches.insert(collection, Arc::downgrade(&shared));
        Handle(shared)
    }
}

struct SharedWatch<S> {
    sink: Arc<S>,
    task: AbortHandle,
}

impl<S> Drop for SharedWatch<S> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Keeps a shared watch running.
pub struct Handle<S: Send + Sync + 'static>(Arc<SharedWatch<S>>);

impl<S: Send + Sync> Deref for Handle<S> {
    type Target = Arc<S>;

    fn deref(&self) -> &Arc<S> {
        &self.0.sink
    }
}

impl<S: Send + Sync> Drop for Handle<S> {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let shared = self.0.clone();
            runtime.spawn(async move {
                sleep(LINGER).await;
                drop(shared);
            });
        }
    }
}

trait Sink: Send + Sync + 'static {
    /// Catches up with the server, and gives the version to watch from.
    fn relist(
        &self,
        api: &dyn Api,
        collection: &Collection,
    ) -> impl Future<Output = Result<String, client::Error>> + Send;

    fn observe(&self, object: Json, deleted: bool);

    /// Lists have been failing since `since`. Gives the shortest pause before the next call of this.
    fn on_list_error(&self, error: &client::Error, since: Instant) -> Duration;
}

async fn run<S: Sink>(
    api: Arc<dyn Api>,
    collection: Collection,
    sink: Arc<S>,
    mut version: Option<String>,
) {
    let mut backoff = Backoff::up_to(POLL_INTERVAL);
    let mut list_error: Option<(client::Error, Instant)> = None;
    let (mut next_list, mut next_watch) = (Instant::now(), Instant::now());
    loop {
        if version.is_none() && Instant::now() >= next_list {
            match sink.relist(&*api, &collection).await {
                Ok(listed) => (version, list_error) = (Some(listed), None),
                Err(error) => {
                    next_list = Instant::now() + retry_after(&error);
                    let since = list_error.map_or_else(Instant::now, |(_, since)| since);
                    list_error = Some((error, since));
                }
            }
        }
        let started = Instant::now();
        if let Some(version) = version.take().filter(|_| started >= next_watch)
            && let Err(error) = watch(&*api, &collection, &version, &*sink).await
        {
            tracing::debug!(code = error.code(), "a watch of {} ended", collection.resource.plural);
            next_watch = Instant::now() + retry_after(&error);
        }
        if started.elapsed() > POLL_INTERVAL {
            backoff = Backoff::up_to(POLL_INTERVAL);
            continue;
        }
        let least = list_error.as_ref().map(|(error, since)| sink.on_list_error(error, *since));
        sleep(backoff.delay().max(least.unwrap_or_default())).await;
    }
}

/// Returns when events may have been missed, or might be from here on.
async fn watch(
    api: &dyn Api,
    collection: &Collection,
    version: &str,
    sink: &impl Sink,
) -> Result<(), client::Error> {
    let Ok(events) = timeout(SILENCE_LIMIT, api.watch(collection, version)).await else {
        return Ok(());
    };
    let mut events = events?;
    while let Ok(Some(event)) = timeout(SILENCE_LIMIT, events.next()).await {
        match event? {
            Event::Changed(object) => sink.observe(object, false),
            Event::Deleted(object) => sink.observe(object, true),
        }
    }
    Ok(())
}

/// Hands over every object of a collection, a page at a time, and gives the version of the list.
async fn list_all(
    api: &dyn Api,
    collection: &Collection,
    mut each: impl FnMut(Json) + Send,
) -> Result<String, client::Error> {
    let mut token = None;
    loop {
        let options = ListOptions {
            limit: Some(PAGE),
            continue_token: token.as_deref(),
            metadata_only: false,
        };
        let page = api.list(&Budget::once(), collection, options).await?;
        page.items.into_iter().for_each(&mut each);
        token = page.continue_token;
        if token.is_none() {
            return Ok(page.resource_version);
        }
    }
}

/// Whether the identity may not do this, or the server can't.
fn is_refused(error: &client::Error) -> bool {
    matches!(error.code(), Some(403..=405))
}

fn retry_after(error: &client::Error) -> Duration {
    match error {
        _ if is_refused(error) => PAUSE_AFTER_REFUSAL,
        client::Error::Refused { retry_after, .. } => {
            retry_after.unwrap_or_default().min(SILENCE_LIMIT)
        }
        _ => Duration::ZERO,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
