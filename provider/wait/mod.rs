//! Waits for objects to be ready, to go, or to appear.
//!
//! The rules are in [`provider_core::readiness`]. This module owns what they may not: watches, timers,
//! cancellation and the status line. An object that is ready as it was applied costs no request.
//! Related objects, events and logs are fetched only when a rule asks and the wait has gone on.
//!
//! Every wait ends when its [`Operation`] must stop, and its messages have that operation's secrets masked.

mod api;
mod feed;
mod gone;
mod probe;
mod ready;
mod sightings;
mod surroundings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use provider_core::object::{Json, Object, ObjectRef};
use provider_core::options::Options;
use provider_core::readiness::related::Need;
use provider_core::readiness::{Ending, Logs, Report, Verdict, is_awaited};

pub(crate) use feed::Feeds;

use self::api::Api;
use self::ready::Wait;
use self::sightings::Sighting;
use crate::cluster::{ApiError, ApiResource, Cluster};
use crate::operation::{Operation, Stop};

/// A wait that is over sooner shows no status line, and reads no pods to explain itself.
const DIAGNOSE_AFTER: Duration = Duration::from_millis(250);
/// A wait that is over sooner reads no events.
const DETAIL_AFTER: Duration = Duration::from_secs(2);

/// A wait that ended without success.
#[derive(Debug)]
pub struct Unready {
    /// The newest copy of the object, for the state. It is null if the object never appeared.
    pub last_seen: Json,
    pub message: String,
}

/// Waits until the object that a write returned is ready, and gives it as it then is.
pub async fn until_ready(
    cluster: &Cluster,
    operation: &Operation,
    resource: &ApiResource,
    applied: Json,
    options: &Options,
) -> Result<Json, Unready> {
    if !is_awaited(&resource.gvk, &applied, options) {
        return Ok(applied);
    }
    let subject = Subject::of(Arc::new(cluster.clone()), operation, resource, &applied);
    let result = subject.until_ready(applied, options, &|line| operation.status(line)).await;
    operation.status("");
    result
}

/// Waits for many objects under one status line. The first failure ends all the waits.
///
/// An object's own `timeoutSeconds` can shorten its wait, but not extend the operation's.
pub async fn until_all_ready(
    cluster: &Cluster,
    operation: &Operation,
    objects: Vec<(ApiResource, Json, Options)>,
) -> Result<(), Unready> {
    let total = objects.len();
    // The objects that are not ready yet, each with its line once it has one.
    let unready = Mutex::new((0..total).map(|index| (index, None)).collect::<BTreeMap<_, _>>());
    let update = |index, line: Option<String>| {
        let mut unready = unready.lock().unwrap_or_else(PoisonError::into_inner);
        match line {
            Some(line) => unready.insert(index, Some(line)),
            None => unready.remove(&index),
        };
        if let Some(Some(first)) = unready.values().next() {
            operation.status(format!("{} of {total} ready; {first}", total - unready.len()));
        }
    };
    let api: Arc<dyn Api> = Arc::new(cluster.clone());
    let waits = objects.into_iter().enumerate().map(|(index, (resource, applied, options))| {
        let api = api.clone();
        async move {
            let operation =
                operation.with_timeout(options.timeout.map(|it| it.min(operation.timeout())));
            let subject = Subject::of(api, &operation, &resource, &applied);
            let status = |line| update(index, Some(format!("{}: {line}", subject.object)));
            subject.until_ready(applied, &options, &status).await?;
            update(index, None);
            Ok(())
        }
    });
    let result = waits.collect::<FuturesUnordered<_>>().try_collect().await;
    operation.status("");
    result
}

/// Judges a live object once, for a refresh. The error says why it is not ready.
pub async fn check_once(
    cluster: &Cluster,
    operation: &Operation,
    resource: &ApiResource,
    live: &Json,
    options: &Options,
) -> Result<(), String> {
    if !is_awaited(&resource.gvk, live, options) {
        return Ok(());
    }
    let subject = Subject::of(Arc::new(cluster.clone()), operation, resource, live);
    Wait::new(&subject, options, live.clone()).look().boxed().await
}

/// Waits until a deleted object is gone, or another has its name.
///
/// `reply` is the body of the answer to the delete request, or null if there was none.
pub async fn until_gone(
    cluster: &Cluster,
    operation: &Operation,
    resource: &ApiResource,
    object: &ObjectRef,
    reply: Json,
) -> Result<(), Unready> {
    let subject = Subject::new(Arc::new(cluster.clone()), operation, resource, object.clone());
    let result = gone::until_gone(&subject, reply).boxed().await;
    operation.status("");
    result
}

/// Waits until an object exists and is ready, for a `.get` that has a `waitFor`.
pub async fn until_exists(
    cluster: &Cluster,
    operation: &Operation,
    resource: &ApiResource,
    object: &ObjectRef,
    options: &Options,
) -> Result<Json, Unready> {
    let subject = Subject::new(Arc::new(cluster.clone()), operation, resource, object.clone());
    until_ready(cluster, operation, resource, subject.until_exists().await?, options).await
}

/// The object that one wait is about, and the means to reach it and the user.
struct Subject<'a> {
    api: Arc<dyn Api>,
    operation: &'a Operation,
    resource: &'a ApiResource,
    object: ObjectRef,
}

impl<'a> Subject<'a> {
    fn new(
        api: Arc<dyn Api>,
        operation: &'a Operation,
        resource: &'a ApiResource,
        mut object: ObjectRef,
    ) -> Self {
        let namespace = object.namespace.take().unwrap_or_else(|| "default".into());
        object.namespace = resource.namespaced.then_some(namespace);
        Self { api, operation, resource, object }
    }

    fn of(
        api: Arc<dyn Api>,
        operation: &'a Operation,
        resource: &'a ApiResource,
        copy: &Json,
    ) -> Self {
        let object = ObjectRef {
            gvk: resource.gvk.clone(),
            namespace: copy.namespace().map(Into::into),
            name: copy.name().unwrap_or_default().into(),
        };
        Self::new(api, operation, resource, object)
    }

    /// Boxed, so that the operations that never wait don't carry the loop's state around.
    async fn until_ready(
        &self,
        applied: Json,
        options: &Options,
        status: &(dyn Fn(String) + Sync),
    ) -> Result<Json, Unready> {
        Wait::new(self, options, applied).until_ready(status).boxed().await
    }

    async fn until_exists(&self) -> Result<Json, Unready> {
        if let Some(found) = self.read().await.map_err(|it| self.unreadable(Json::Null, &it))? {
            return Ok(found);
        }
        self.operation.status("waiting for it to exist");
        let mut sightings = sightings::of(self, None);
        let result = loop {
            match self.operation.within(sightings.next()).await {
                Ok(Some(Sighting::Present(found))) => break Ok(found),
                Ok(Some(Sighting::Hidden(error))) => self.tolerate(&Json::Null, &error)?,
                Ok(Some(Sighting::Gone(_)) | None) => {}
                Err(stop) => {
                    let message = format!("{} still did not exist when {stop}", self.object);
                    break Err(Unready {
                        last_seen: Json::Null,
                        message: self.operation.mask(&message),
                    });
                }
            }
        };
        self.operation.status("");
        result
    }

    async fn read(&self) -> Result<Option<Json>, ApiError> {
        self.api.get(self.operation, self.resource, &self.object).await
    }

    /// A long wait outlives outages and credentials. Only a denial ends it early.
    fn tolerate(&self, last_seen: &Json, error: &ApiError) -> Result<(), Unready> {
        match error {
            ApiError::Stopped { .. } => {}
            _ if error.code() == Some(403) => return Err(self.unreadable(last_seen.clone(), error)),
            _ => self
                .operation
                .warn(format!("Cannot read {}, and will try again: {error}", self.object)),
        }
        Ok(())
    }

    fn unreadable(&self, last_seen: Json, error: &ApiError) -> Unready {
        let message = format!("Cannot read {} to wait for it: {error}", self.object);
        Unready { last_seen, message: self.operation.mask(&message) }
    }

    fn report(
        &self,
        verdict: &Verdict,
        logs: &Logs,
        write: impl FnOnce(Report) -> String,
    ) -> String {
        let mask = |text: &str| self.operation.mask(text);
        mask(&write(Report { object: &self.object, verdict, logs, mask: &mask }))
    }
}

impl From<Stop> for Ending {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => Self::Cancelled,
            Stop::TimedOut(timeout) => Self::TimedOut(timeout),
        }
    }
}

/// The least urgent thing that is worth fetching by now.
fn need_after(waited: Duration) -> Need {
    match waited {
        _ if waited >= DETAIL_AFTER => Need::Detail,
        _ if waited >= DIAGNOSE_AFTER => Need::Diagnose,
        _ => Need::Decide,
    }
}

fn next_need_in(waited: Duration) -> Option<Duration> {
    [DIAGNOSE_AFTER, DETAIL_AFTER].into_iter().find(|it| *it > waited).map(|it| it - waited)
}
