//! Shared watches: one for each kind and namespace, however many waits use it.
//!
//! A feed runs one watch into one of two sinks. [`Followed`] hands awaited objects to their waits and
//! keeps none. [`Index`] keeps summaries of related objects. Each wakes only the waits that an event concerns.

mod followed;
mod index;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use provider_core::object::{Json, Object, text};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

pub use followed::{Followed, Follower, News};
pub use index::{Index, Listener};

use super::api::{Api, Collection};
use crate::cluster::{ApiError, Backoff};

/// A connection can die without a sign, so after this long without an event the feed lists again.
const SILENCE: Duration = Duration::from_secs(30);
/// How long a refused list or watch is not tried again.
const REFUSAL_STANDS: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A feed outlives its last wait by this much, since the next is often a moment away.
const LINGER: Duration = Duration::from_secs(5);
const PAGE: usize = 500;

/// The feeds of one cluster.
#[derive(Default)]
pub struct Feeds {
    followed: Registry<Followed>,
    indexes: Registry<Index>,
}

struct Registry<S>(Mutex<HashMap<Collection, Weak<Feed<S>>>>);

impl<S> Default for Registry<S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S: Sink> Registry<S> {
    /// Joins the collection's feed, or starts one: at `version` if there is one, and else with a list.
    fn join(
        &self,
        api: &Arc<dyn Api>,
        collection: Collection,
        version: Option<&str>,
        sink: impl FnOnce() -> S,
    ) -> Share<S> {
        let mut feeds = lock(&self.0);
        if let Some(feed) = feeds.get(&collection).and_then(Weak::upgrade) {
            return Share(feed);
        }
        let sink = Arc::new(sink());
        let task = run(api.clone(), collection.clone(), sink.clone(), version.map(Into::into));
        let feed = Arc::new(Feed { sink, task: tokio::spawn(task).abort_handle() });
        feeds.insert(collection, Arc::downgrade(&feed));
        Share(feed)
    }
}

struct Feed<S> {
    sink: Arc<S>,
    task: AbortHandle,
}

impl<S> Drop for Feed<S> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Keeps a feed running.
pub struct Share<S: Send + Sync + 'static>(Arc<Feed<S>>);

impl<S: Send + Sync> Deref for Share<S> {
    type Target = Arc<S>;

    fn deref(&self) -> &Arc<S> {
        &self.0.sink
    }
}

impl<S: Send + Sync> Drop for Share<S> {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let feed = self.0.clone();
            runtime.spawn(async move {
                sleep(LINGER).await;
                drop(feed);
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
    ) -> impl Future<Output = Result<String, ApiError>> + Send;

    fn observe(&self, object: Json, deleted: bool);

    /// The feed can't catch up for now. Gives the least time to leave before it says so again.
    fn cut_off(&self, error: &ApiError, since: Instant) -> Duration;
}

async fn run<S: Sink>(
    api: Arc<dyn Api>,
    collection: Collection,
    sink: Arc<S>,
    mut version: Option<String>,
) {
    let mut backoff = Backoff::up_to(POLL_INTERVAL);
    let mut list_error: Option<(ApiError, Instant)> = None;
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
        let least = list_error.as_ref().map(|(error, since)| sink.cut_off(error, *since));
        sleep(backoff.delay().max(least.unwrap_or_default())).await;
    }
}

/// Returns when events may have been missed, or might be from here on.
async fn watch(
    api: &dyn Api,
    collection: &Collection,
    version: &str,
    sink: &impl Sink,
) -> Result<(), ApiError> {
    let Ok(events) = timeout(SILENCE, api.watch(collection, version)).await else { return Ok(()) };
    let mut events = events?;
    while let Ok(Some(event)) = timeout(SILENCE, events.next()).await {
        let mut event = event?;
        let deleted = match text(&event["type"]) {
            Some("ADDED" | "MODIFIED") => false,
            Some("DELETED") => true,
            _ => break,
        };
        sink.observe(event["object"].take(), deleted);
    }
    Ok(())
}

/// Hands over every object of a collection, a page at a time, and gives the version of the list.
async fn list_all(
    api: &dyn Api,
    collection: &Collection,
    mut each: impl FnMut(Json) + Send,
) -> Result<String, ApiError> {
    let mut token = String::new();
    loop {
        let mut page = api.list(collection, PAGE, &token).await?;
        collection.take_items(&mut page).for_each(&mut each);
        match text(&page["metadata"]["continue"]) {
            Some(next) => token = next.into(),
            None => return Ok(page.resource_version().unwrap_or_default().into()),
        }
    }
}

/// Whether the identity may not do this, or the server can't.
fn is_refused(error: &ApiError) -> bool {
    matches!(error.code(), Some(403..=405))
}

fn retry_after(error: &ApiError) -> Duration {
    match error {
        _ if is_refused(error) => REFUSAL_STANDS,
        ApiError::Refused { retry_after, .. } => retry_after.unwrap_or_default().min(SILENCE),
        _ => Duration::ZERO,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
