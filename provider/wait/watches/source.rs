//! Lists and watches one collection, and passes the objects to a sink. It carries on through missed events,
//! outages and refusals.

use std::sync::Arc;
use std::time::Duration;

use client::{Api, Backoff, Budget, Collection, Event, ListOptions};
use futures_util::StreamExt;
use k8s::object::Json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::account::{Account, Tally};

/// A connection can die without a sign, so after this long without an event we list again.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// How long a refused list or watch is not tried again.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A wait that may not watch polls instead. All such waits together send one request in this time.
pub const POLL_SPACING: Duration = Duration::from_millis(20);
/// Like [`POLL_SPACING`], for the waits that poll because they have no slot. It is longer because the server
/// searches a crowded namespace for each of their requests.
const SLOTLESS_SPACING: Duration = Duration::from_millis(100);
/// How many unshared watches may be open at once. Over HTTP/1.1 each watch takes a socket, and a process may
/// have as few as 256 open files.
const SLOTS: usize = 100;
/// The most objects that one request of a list asks for.
const PAGE: usize = 500;

/// Receives the objects of one watch, and passes them on to the waits that use it.
pub trait Sink: Send + Sync + 'static {
    /// Whether its waits poll in a crowded collection when no slot is free. Otherwise they share a watch.
    const MAY_POLL_FOR_A_SLOT: bool;

    /// Lists the collection through `source`, to catch up with events that the watch may have missed.
    fn relist(&self, source: &Source)
    -> impl Future<Output = Result<Listed, client::Error>> + Send;

    /// Takes in one watch event, and returns whether a wait wanted its object.
    fn observe(&self, object: Json, deleted: bool) -> bool;

    /// The source calls this before each pause while lists are failing, as they have been since `since`.
    fn on_list_error(&self, error: &client::Error, since: Instant);

    /// The shortest pause that the sink needs before the next list.
    fn least_pause(&self) -> Duration;

    /// How many names or keys the waits are interested in. Each would need a watch if this one ended.
    fn waits(&self) -> usize;

    /// Tells its waits that nothing more will come, so that they join another watch.
    fn end(&self);

    /// Whether [`Sink::end`] has been called.
    fn has_ended(&self) -> bool;
}

/// The outcome of a list.
pub struct Listed {
    /// The version to watch from.
    pub version: String,
    /// Whether it has all of the collection. A shared list stops when it has cost too much.
    pub is_whole: bool,
}

/// Limits how many unshared watches are open. Each needs a slot.
pub struct Slots {
    free: Arc<Semaphore>,
    /// Counts the unshared sources: those that have a slot, and those that poll for want of one.
    unshared: Tally,
}

impl Default for Slots {
    fn default() -> Self {
        Self { free: Arc::new(Semaphore::new(SLOTS)), unshared: Tally::default() }
    }
}

impl Slots {
    /// Takes a slot, if one is free.
    pub fn take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_owned().ok()
    }

    /// The scope of a new unshared source. The source is counted, here and in `account`, until that is dropped.
    pub fn own_scope(&self, slot: Option<OwnedSemaphorePermit>, account: &Account) -> Scope {
        Scope::Own { slot, _entries: [self.unshared.enter(), account.own_watches.enter()] }
    }

    fn unshared_sources(&self) -> u32 {
        self.unshared.count() as u32
    }
}

/// Whether a source serves one wait or many.
pub enum Scope {
    /// It covers what one wait needs. It polls for as long as it has no slot.
    Own { slot: Option<OwnedSemaphorePermit>, _entries: [Arc<()>; 2] },
    /// It covers a whole collection, for as long as this account can pay for that.
    Shared(Arc<Account>),
}

/// Sends the list and watch requests for one collection.
pub struct Source {
    pub api: Arc<dyn Api>,
    pub slots: Arc<Slots>,
    pub collection: Collection,
    pub scope: Scope,
}

impl Source {
    /// Lists and watches in turn, until the task is aborted or a shared watch is given up. With a `version`, it
    /// skips the first list and watches from there.
    ///
    /// While it can't watch, the repeated lists amount to polling.
    pub async fn run<S: Sink>(mut self, sink: Arc<S>, mut version: Option<String>) {
        let mut backoff = Backoff::up_to(POLL_INTERVAL);
        // The error of the last list, and since when lists have been failing.
        let mut list_error: Option<(client::Error, Instant)> = None;
        let mut no_list_before = Instant::now();
        let mut no_watch_before = Instant::now();
        loop {
            if version.is_none() && Instant::now() >= no_list_before {
                match sink.relist(&self).await {
                    Ok(listed) => {
                        if !listed.is_whole && self.try_give_up(&*sink) {
                            return;
                        }
                        version = Some(listed.version);
                        list_error = None;
                    }
                    Err(error) => {
                        no_list_before = Instant::now() + retry_after(&error);
                        let since = list_error.map_or_else(Instant::now, |(_, since)| since);
                        list_error = Some((error, since));
                    }
                }
            }

            let started = Instant::now();
            if let Some(version) = version.take()
                && started >= no_watch_before
                && self.acquire_slot().await
                && let Err(error) = self.watch(&version, &*sink).await
            {
                let plural = &self.collection.resource.plural;
                tracing::debug!(code = error.code(), "a watch of {plural} ended");
                no_watch_before = Instant::now() + retry_after(&error);
            }
            if sink.has_ended() {
                return;
            }

            // A round that took this long needs no pause before the next list.
            if started.elapsed() > POLL_INTERVAL {
                backoff = Backoff::up_to(POLL_INTERVAL);
                continue;
            }
            if let Some((error, since)) = &list_error {
                sink.on_list_error(error, *since);
            }
            let pollers = if self.account().is_none() { self.slots.unshared_sources() } else { 0 };
            sleep(backoff.delay().max(sink.least_pause()).max(POLL_SPACING * pollers)).await;
        }
    }

    /// Lists the collection a page at a time, and passes each object to `deliver`, which returns whether a wait
    /// wanted it.
    ///
    /// A shared list stops after `max_objects`, or when its account is empty.
    pub async fn list(
        &self,
        metadata_only: bool,
        max_objects: usize,
        mut deliver: impl FnMut(Json) -> bool + Send,
    ) -> Result<Listed, client::Error> {
        let affordable = |remaining: usize| match self.account() {
            Some(account) => account.balance().min(remaining),
            None => PAGE,
        };
        let mut remaining = max_objects;
        let mut token = None;
        loop {
            let limit = Some(affordable(remaining).clamp(1, PAGE));
            let options = ListOptions { limit, continue_token: token.as_deref(), metadata_only };
            let page = self.api.list(&Budget::once(), &self.collection, options).await?;
            remaining = remaining.saturating_sub(page.items.len());
            for object in page.items {
                let is_wanted = deliver(object);
                self.count_object(is_wanted);
            }
            token = page.continue_token;
            if token.is_none() || affordable(remaining) == 0 {
                return Ok(Listed { version: page.resource_version, is_whole: token.is_none() });
            }
        }
    }

    /// The account that pays for this source, if it is shared.
    pub fn account(&self) -> Option<&Account> {
        match &self.scope {
            Scope::Own { .. } => None,
            Scope::Shared(account) => Some(account),
        }
    }

    /// Returns whether this source may watch. An unshared source without a slot waits for one, but only until
    /// it is time to poll.
    async fn acquire_slot(&mut self) -> bool {
        let Scope::Own { slot, .. } = &mut self.scope else { return true };
        if slot.is_some() {
            return true;
        }
        let sources_without_slot = self.slots.unshared_sources().saturating_sub(SLOTS as u32);
        let next_poll = POLL_INTERVAL + SLOTLESS_SPACING * sources_without_slot;
        if let Ok(Ok(permit)) = timeout(next_poll, self.slots.free.clone().acquire_owned()).await {
            *slot = Some(permit);
        }
        slot.is_some()
    }

    /// Watches from `version` on, and passes each event to the sink. It returns when the watch ends, is silent
    /// for too long or is given up. The caller must then list again, since events may have been missed.
    async fn watch(&self, version: &str, sink: &impl Sink) -> Result<(), client::Error> {
        let Ok(events) = timeout(SILENCE_LIMIT, self.api.watch(&self.collection, version)).await
        else {
            return Ok(());
        };
        let mut events = events?;
        while let Ok(Some(event)) = timeout(SILENCE_LIMIT, events.next()).await {
            let is_wanted = match event? {
                Event::Changed(object) => sink.observe(object, false),
                Event::Deleted(object) => sink.observe(object, true),
            };
            self.count_object(is_wanted);
            let is_account_empty = self.account().is_some_and(|account| account.balance() == 0);
            if is_account_empty && self.try_give_up(sink) {
                break;
            }
        }
        Ok(())
    }

    /// Records in the account, if there is one, that an object has been read.
    fn count_object(&self, is_wanted: bool) {
        if let Some(account) = self.account() {
            account.count_object(is_wanted);
        }
    }

    /// Ends a shared watch, unless its waits would then need more slots than are free. Returns whether it has.
    fn try_give_up<S: Sink>(&self, sink: &S) -> bool {
        let Some(account) = self.account() else { return false };
        let can_waits_manage =
            S::MAY_POLL_FOR_A_SLOT || sink.waits() <= self.slots.free.available_permits();
        if !can_waits_manage {
            return false;
        }
        account.give_up();
        sink.end();
        true
    }
}

/// How long a list or a watch is not tried again after this error.
fn retry_after(error: &client::Error) -> Duration {
    if error.is_forbidden_or_unserved() {
        PAUSE_AFTER_REFUSAL
    } else if let client::Error::Refused { retry_after, .. } = error {
        retry_after.unwrap_or_default().min(SILENCE_LIMIT)
    } else {
        Duration::ZERO
    }
}
