//! Waits for objects to be ready, to go, or to appear.
//!
//! The rules are in [`provider_core::readiness`]. They are pure, so this module has the watches, timers,
//! cancellation and the status line. An object that is ready as it was applied costs no request.
//! Related objects, events and logs are fetched only when a rule asks and the wait has gone on.
//!
//! Every wait ends when its [`Call`] must stop, at a timeout after a last look, and its messages have that call's secrets masked.

mod changes;
mod expressions;
mod gone;
mod probe;
mod ready;
mod related;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiResource, Retries, Stop};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use k8s::object::{Json, Object, ObjectRef};
use parking_lot::Mutex;
use provider_core::options::Options;
use provider_core::readiness::related::Purpose;
use provider_core::readiness::{Ending, Logs, Report, Verdict, is_awaited};

use self::changes::Change;
use self::expressions::Evaluator;
use self::ready::Wait;
use self::watches::Watches;
use crate::call::Call;

/// A wait that is over sooner shows no status line, and reads no pods to explain itself.
const DIAGNOSE_AFTER: Duration = Duration::from_millis(250);
/// A wait that is over sooner reads no events.
const DETAIL_AFTER: Duration = Duration::from_secs(2);
/// How long the read at a wait's deadline may take.
const LAST_READ_LIMIT: Duration = Duration::from_secs(2);

/// A wait that ended without success.
#[derive(Debug)]
pub struct Unready {
    /// The newest copy of the object, for the state. It is null if the object never appeared.
    pub last_seen: Json,
    pub message: String,
}

/// Waits on one cluster, and holds the watches that its waits share.
pub struct Waiter {
    api: Arc<dyn Api>,
    watches: Watches,
    evaluator: Evaluator,
}

impl Waiter {
    pub fn new(api: Arc<dyn Api>) -> Self {
        Self { watches: Watches::new(api.clone()), evaluator: Evaluator::default(), api }
    }

    /// Waits until the object that a write returned is ready, and gives it as it then is.
    pub async fn until_ready(
        &self,
        call: &Call,
        resource: &ApiResource,
        applied: Json,
        manager: &str,
        options: &Options,
    ) -> Result<Json, Unready> {
        if !is_awaited(&resource.gvk, &applied, options) {
            return Ok(applied);
        }
        let subject =
            Subject { writer: Some(manager), ..Subject::of(self, call, resource, &applied) };
        subject.until_ready_alone(applied, options).await
    }

    /// Waits for many objects under one status line. The first failure ends all the waits.
    ///
    /// An object's own `timeoutSeconds` can shorten its wait, but not extend the call's.
    pub async fn until_all_ready(
        &self,
        call: &Call,
        objects: Vec<(ApiResource, Json, Options)>,
    ) -> Result<(), Unready> {
        let total = objects.len();
        // The objects that are not ready yet, each with its line once it has one.
        let unready = Mutex::new((0..total).map(|index| (index, None)).collect::<BTreeMap<_, _>>());
        let update = |index, line: Option<String>| {
            let mut unready = unready.lock();
            match line {
                Some(line) => unready.insert(index, Some(line)),
                None => unready.remove(&index),
            };
            if let Some(Some(first)) = unready.values().next() {
                call.status(format!("{} of {total} ready; {first}", total - unready.len()));
            }
        };
        let waits = objects.into_iter().enumerate().map(
            |(index, (resource, applied, options))| async move {
                let call = options
                    .timeout
                    .map_or_else(|| call.clone(), |it| call.with_budget(call.budget.at_most(it)));
                let subject = Subject::of(self, &call, &resource, &applied);
                let status = |line| update(index, Some(format!("{}: {line}", subject.object)));
                subject.until_ready(applied, &options, &status).await?;
                update(index, None);
                Ok(())
            },
        );
        let result = waits.collect::<FuturesUnordered<_>>().try_collect().await;
        call.status("");
        result
    }

    /// Judges a live object once, for a refresh. The error says why it is not ready.
    pub async fn check_once(
        &self,
        call: &Call,
        resource: &ApiResource,
        live: &Json,
        options: &Options,
    ) -> Result<(), Unready> {
        if !is_awaited(&resource.gvk, live, options) {
            return Ok(());
        }
        let subject = Subject::of(self, call, resource, live);
        Wait::new(&subject, options, live.clone()).check_once().boxed().await
    }

    /// Waits until a deleted object is gone, or another has its name.
    ///
    /// `reply` is the body of the answer to the delete request, or null if there was none.
    pub async fn until_gone(
        &self,
        call: &Call,
        resource: &ApiResource,
        object: &ObjectRef,
        reply: Json,
    ) -> Result<(), Unready> {
        let subject = Subject::new(self, call, resource, object.clone());
        let result = gone::until_gone(&subject, reply).boxed().await;
        call.status("");
        result
    }

    /// Waits until an object exists and is ready, for a `.get` that has a `waitFor`.
    pub async fn until_exists(
        &self,
        call: &Call,
        resource: &ApiResource,
        object: &ObjectRef,
        options: &Options,
    ) -> Result<Json, Unready> {
        let subject = Subject::new(self, call, resource, object.clone());
        subject.until_ready_alone(subject.until_exists().await?, options).await
    }
}

/// The object that one wait is about, with its cluster and its call.
struct Subject<'a> {
    waiter: &'a Waiter,
    call: &'a Call,
    resource: &'a ApiResource,
    object: ObjectRef,
    /// Our field manager, if the wait starts from the reply to its write, which others must not undo.
    writer: Option<&'a str>,
}

impl<'a> Subject<'a> {
    fn new(
        waiter: &'a Waiter,
        call: &'a Call,
        resource: &'a ApiResource,
        mut object: ObjectRef,
    ) -> Self {
        let namespace = object.namespace.take().unwrap_or_else(|| "default".into());
        object.namespace = resource.namespaced.then_some(namespace);
        call.learn_name(&object);
        Self { waiter, call, resource, object, writer: None }
    }

    fn of(waiter: &'a Waiter, call: &'a Call, resource: &'a ApiResource, copy: &Json) -> Self {
        let object = ObjectRef {
            gvk: resource.gvk.clone(),
            namespace: copy.namespace().map(Into::into),
            name: copy.name().unwrap_or_default().into(),
        };
        Self::new(waiter, call, resource, object)
    }

    /// With the call's status line to itself.
    async fn until_ready_alone(&self, applied: Json, options: &Options) -> Result<Json, Unready> {
        let result = self.until_ready(applied, options, &|line| self.call.status(line)).await;
        self.call.status("");
        result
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
        self.call.status("waiting for it to exist");
        let mut changes = changes::of(self, None);
        let result = loop {
            match self.call.budget.within(changes.next()).await {
                Ok(Some(Change::Present(found))) => break Ok(found),
                Ok(Some(Change::Unreadable(error))) => self.tolerate(&Json::Null, &error)?,
                Ok(Some(Change::Gone(_)) | None) => {}
                Err(stop) => {
                    if let Some(Some(found)) = self.read_at_deadline(stop).await {
                        break Ok(found);
                    }
                    let message = format!("{} still did not exist when {stop}", self.object);
                    break Err(Unready { last_seen: Json::Null, message });
                }
            }
        };
        self.call.status("");
        result
    }

    async fn read(&self) -> Result<Option<Json>, client::Error> {
        self.waiter.api.get(&self.call.budget, self.resource.at(&self.object)).await
    }

    /// A watch can lag, or die unnoticed, so a wait reads its object before it reports a timeout.
    ///
    /// `None` if the wait was cancelled or the server gave no answer, so that `stop` stands.
    async fn read_at_deadline(&self, stop: Stop) -> Option<Option<Json>> {
        let Stop::TimedOut(_) = stop else { return None };
        let budget = self.call.budget.renewed(LAST_READ_LIMIT).with_retries(Retries::None);
        self.waiter.api.get(&budget, self.resource.at(&self.object)).await.ok()
    }

    /// An outage or an expired credential only draws a warning, since the wait may outlast it. A 403 ends the wait.
    fn tolerate(&self, last_seen: &Json, error: &client::Error) -> Result<(), Unready> {
        match error {
            client::Error::Stopped { .. } => {}
            _ if error.code() == Some(403) => return Err(self.unreadable(last_seen.clone(), error)),
            _ => {
                self.call.warn(format!("Cannot read {}, and will try again: {error}", self.object))
            }
        }
        Ok(())
    }

    fn unreadable(&self, last_seen: Json, error: &client::Error) -> Unready {
        let message = format!("Cannot read {} to wait for it: {error}", self.object);
        Unready { last_seen, message }
    }

    fn report(
        &self,
        verdict: &Verdict,
        logs: &Logs,
        write: impl FnOnce(Report) -> String,
    ) -> String {
        write(Report { object: &self.object, verdict, logs, redactor: &self.call.redactor() })
    }
}

fn ending_of(stop: Stop) -> Ending {
    match stop {
        Stop::Cancelled => Ending::Cancelled,
        Stop::TimedOut(timeout) => Ending::TimedOut(timeout),
    }
}

/// The longer a wait has lasted, the more related objects it fetches.
fn purpose_after(waited: Duration) -> Purpose {
    match waited {
        _ if waited >= DETAIL_AFTER => Purpose::Detail,
        _ if waited >= DIAGNOSE_AFTER => Purpose::Diagnose,
        _ => Purpose::Decide,
    }
}

fn next_purpose_in(waited: Duration) -> Option<Duration> {
    [DIAGNOSE_AFTER, DETAIL_AFTER].into_iter().find(|it| *it > waited).map(|it| it - waited)
}
