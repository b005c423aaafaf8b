//! Waits for objects to be ready, to go, or to appear.
//!
//! The rules that judge an object are in [`provider_core::readiness`]. They are pure, so this module has
//! the watches, the timers, the cancellation and the status line. An object that is ready as it was
//! applied costs no request. Related objects, events and logs are fetched only when a rule asks for them
//! and the wait has lasted a while.
//!
//! Every wait ends when its [`Call`] is cancelled or times out. At a timeout it first reads the object
//! once more. Its messages have that call's secrets masked.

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
use provider_core::readiness::{
    Ending, Logs, Report, StatusLine, Verdict, has_finished, is_awaited,
};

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

    /// Waits until the object that a write returned is ready, and returns its latest state.
    ///
    /// `manager` is the field manager of that write. The wait notices if somebody else undoes the write.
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
            Subject { writer: Some(manager), ..Subject::from_json(self, call, resource, &applied) };
        subject.until_ready_with_status_line(applied, options).await
    }

    /// Waits for many objects under one status line. The first failure ends all the waits.
    ///
    /// An object's own `timeoutSeconds` can shorten its wait, but not extend the call's.
    pub async fn until_all_ready(
        &self,
        call: &Call,
        objects: Vec<(ApiResource, Json, Options)>,
    ) -> Result<(), Unready> {
        let progress = &Progress::new(call, objects.len());
        let waits = FuturesUnordered::new();
        for (index, (resource, applied, options)) in objects.into_iter().enumerate() {
            waits.push(async move {
                let call = match options.timeout {
                    Some(timeout) => call.with_budget(call.budget.at_most(timeout)),
                    None => call.clone(),
                };
                let subject = Subject::from_json(self, &call, &resource, &applied);
                let status =
                    |line: StatusLine| progress.set_line(index, line.naming(&subject.object));
                subject.until_ready(applied, &options, &status).await?;
                progress.set_ready(index);
                Ok(())
            });
        }
        let result = waits.try_collect().await;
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
        let subject = Subject::from_json(self, call, resource, live);
        Wait::new(&subject, options, live.clone()).check_once().boxed().await
    }

    /// Waits until a deleted object is gone, or another object has its name.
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

    /// Waits until an object exists and is ready, for a Patch that only waits or a `.get`.
    ///
    /// Somebody else makes the object, and may delete it and make it again. So a deletion does not end the wait.
    pub async fn until_exists(
        &self,
        call: &Call,
        resource: &ApiResource,
        object: &ObjectRef,
        options: &Options,
    ) -> Result<Json, Unready> {
        let subject = Subject::new(self, call, resource, object.clone());
        loop {
            let found = subject.until_exists().await?;
            if found.is_being_deleted() && !has_finished(&found) {
                self.until_gone(call, resource, &subject.object, found).await?;
                continue;
            }
            match subject.until_ready_with_status_line(found, options).await {
                Err(unready) if subject.was_deleted_unfinished(&unready.last_seen).await => {}
                result => return result,
            }
        }
    }
}

/// The one status line of many waits, such as `Insufficient cpu, …; Deployment web; 3 of 5 objects ready`.
struct Progress<'a> {
    call: &'a Call,
    total: usize,
    /// The objects that are not ready yet, by their index. Each has its own status once it has reported one.
    unready: Mutex<BTreeMap<usize, Option<StatusLine>>>,
}

impl<'a> Progress<'a> {
    fn new(call: &'a Call, total: usize) -> Self {
        let unready = (0..total).map(|index| (index, None)).collect();
        Self { call, total, unready: Mutex::new(unready) }
    }

    /// Records why the object with this index is not ready.
    fn set_line(&self, index: usize, line: StatusLine) {
        let mut unready = self.unready.lock();
        unready.insert(index, Some(line));
        self.show(&unready);
    }

    fn set_ready(&self, index: usize) {
        let mut unready = self.unready.lock();
        unready.remove(&index);
        self.show(&unready);
    }

    /// Shows the status of the object with the worst cause, and how many objects are ready.
    fn show(&self, unready: &BTreeMap<usize, Option<StatusLine>>) {
        if let Some(worst) = unready.values().flatten().min_by_key(|line| line.rank()) {
            let line = worst.clone().counting(self.total - unready.len(), self.total);
            self.call.status(line.to_string());
        }
    }
}

/// The object that one wait is about, with its cluster and its call.
struct Subject<'a> {
    waiter: &'a Waiter,
    call: &'a Call,
    resource: &'a ApiResource,
    object: ObjectRef,
    /// Our field manager, if the wait follows a write of ours. It is used to detect that somebody else has
    /// undone the write.
    writer: Option<&'a str>,
}

impl<'a> Subject<'a> {
    /// An object of a namespaced kind that has no namespace is taken to be in `default`.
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

    /// The subject that has the name and namespace of this `copy` of an object.
    fn from_json(
        waiter: &'a Waiter,
        call: &'a Call,
        resource: &'a ApiResource,
        copy: &Json,
    ) -> Self {
        let object = ObjectRef {
            gvk: resource.gvk.clone(),
            namespace: copy.namespace().map(Into::into),
            name: copy.name().unwrap_or_default().into(),
        };
        Self::new(waiter, call, resource, object)
    }

    /// Waits until the object is ready, and meanwhile shows why it is not in the call's status line.
    async fn until_ready_with_status_line(
        &self,
        applied: Json,
        options: &Options,
    ) -> Result<Json, Unready> {
        let result =
            self.until_ready(applied, options, &|line| self.call.status(line.to_string())).await;
        self.call.status("");
        result
    }

    /// Waits until the object is ready, and meanwhile passes `status` each line that says why it is not.
    ///
    /// The future is boxed, so that the operations that never wait don't carry the loop's state around.
    async fn until_ready(
        &self,
        applied: Json,
        options: &Options,
        status: &(dyn Fn(StatusLine) + Sync),
    ) -> Result<Json, Unready> {
        Wait::new(self, options, applied).until_ready(status).boxed().await
    }

    /// Waits until an object of this name exists, and returns it.
    async fn until_exists(&self) -> Result<Json, Unready> {
        let existing = self.read().await.map_err(|error| self.read_failure(Json::Null, &error))?;
        if let Some(found) = existing {
            return Ok(found);
        }
        self.call.status("waiting for it to exist");
        let mut changes = changes::follow(self, None);
        let result = loop {
            match self.call.budget.within(changes.next()).await {
                Ok(Some(Change::Present(found))) => break Ok(found),
                Ok(Some(Change::Unreadable(error))) => {
                    self.handle_read_error(&Json::Null, &error)?
                }
                Ok(Some(Change::Gone(_)) | None) => {}
                Err(stop) => {
                    if let LastRead::Found(found) = self.read_at_deadline(stop).await {
                        break Ok(found);
                    }
                    let mut message = format!("{} still did not exist when {stop}.", self.object);
                    if let Stop::TimedOut(_) = stop {
                        message += "\nCheck its name and namespace, and that whatever creates it is running.";
                    }
                    break Err(Unready { last_seen: Json::Null, message });
                }
            }
        };
        self.call.status("");
        result
    }

    /// Whether the object that was `last_seen` is gone or going, without having run to its end as a Job does.
    /// The answer is no once the call has stopped.
    async fn was_deleted_unfinished(&self, last_seen: &Json) -> bool {
        if has_finished(last_seen) {
            return false;
        }
        match self.read().await {
            Ok(Some(current)) => current.uid() != last_seen.uid() || current.is_being_deleted(),
            Ok(None) => true,
            Err(_) => false,
        }
    }

    /// Gets the object from the server. Returns `None` if it does not exist.
    async fn read(&self) -> Result<Option<Json>, client::Error> {
        self.waiter.api.get(&self.call.budget, self.resource.at(&self.object)).await
    }

    /// Reads the object once more when a wait has timed out, since a watch can lag or die unnoticed.
    async fn read_at_deadline(&self, stop: Stop) -> LastRead {
        let Stop::TimedOut(_) = stop else { return LastRead::NoAnswer };
        let budget = self.call.budget.renewed(LAST_READ_LIMIT).with_retries(Retries::None);
        match self.waiter.api.get(&budget, self.resource.at(&self.object)).await {
            Ok(Some(object)) => LastRead::Found(object),
            Ok(None) => LastRead::Absent,
            Err(_) => LastRead::NoAnswer,
        }
    }

    /// Decides whether the wait goes on after a failed read. A 403 ends it. An outage or an expired credential
    /// only logs a warning, since the wait may outlast that.
    fn handle_read_error(&self, last_seen: &Json, error: &client::Error) -> Result<(), Unready> {
        if matches!(error, client::Error::Stopped { .. }) {
            // The wait's own loop notices that the call has stopped, and reports it.
            return Ok(());
        }
        if error.code() == Some(403) {
            return Err(self.read_failure(last_seen.clone(), error));
        }
        self.call.warn(format!("Cannot read {}, and will try again: {error}", self.object));
        Ok(())
    }

    /// The result of a wait that ends because the object can't be read.
    fn read_failure(&self, last_seen: Json, error: &client::Error) -> Unready {
        let message = format!("Cannot read {} to wait for it: {error}", self.object);
        Unready { last_seen, message }
    }

    /// Makes a message about the object. `write` chooses which of the report's messages that is.
    fn report<T>(&self, verdict: &Verdict, logs: &Logs, write: impl FnOnce(Report) -> T) -> T {
        write(Report { object: &self.object, verdict, logs, redactor: &self.call.redactor() })
    }
}

/// The result of [`Subject::read_at_deadline`].
enum LastRead {
    Found(Json),
    Absent,
    /// The wait was cancelled, so nothing was asked, or the server gave no answer.
    NoAnswer,
}

fn ending_of(stop: Stop) -> Ending {
    match stop {
        Stop::Cancelled => Ending::Cancelled,
        Stop::TimedOut(timeout) => Ending::TimedOut(timeout),
    }
}

/// What a wait fetches related objects for, once it has lasted this long. A longer wait fetches more.
fn purpose_after(waited: Duration) -> Purpose {
    if waited >= DETAIL_AFTER {
        Purpose::Detail
    } else if waited >= DIAGNOSE_AFTER {
        Purpose::Diagnose
    } else {
        Purpose::Decide
    }
}

/// The time until [`purpose_after`] gives the next purpose, or `None` if it gives the last one already.
fn next_purpose_in(waited: Duration) -> Option<Duration> {
    let next = [DIAGNOSE_AFTER, DETAIL_AFTER].into_iter().find(|threshold| *threshold > waited)?;
    Some(next - waited)
}
