//! Lists and watches one collection into a sink, through gaps, outages and refusals.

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
/// Waits that may not watch poll. Together they send one request in this time.
pub const POLL_SPACING: Duration = Duration::from_millis(20);
/// The same for those that have no slot. The server searches a crowded namespace for each request.
const SLOTLESS_SPACING: Duration = Duration::from_millis(100);
/// Over HTTP/1.1 each watch takes a socket, and a process may have as few as 256 open files.
const SLOTS: usize = 100;
const PAGE: usize = 500;

pub trait Sink: Send + Sync + 'static {
    /// Whether its waits poll in a crowded collection when no slot is free. Otherwise they share a watch.
    const MAY_POLL_FOR_A_SLOT: bool;

    /// Catches up with the server.
    fn relist(&self, source: &Source)
    -> impl Future<Output = Result<Listed, client::Error>> + Send;

    /// Says whether a wait wanted the object.
    fn observe(&self, object: Json, deleted: bool) -> bool;

    /// Lists have been failing since `since`.
    fn on_list_error(&self, error: &client::Error, since: Instant);

    /// The shortest pause before the next list.
    fn least_pause(&self) -> Duration;

    fn waits(&self) -> usize;

    /// Tells its waits that nothing more will come, so that they join another watch.
    fn end(&self);

    fn has_ended(&self) -> bool;
}

pub struct Listed {
    /// The version to watch from.
    pub version: String,
    /// Whether it has all of the collection. A shared list stops when it has cost too much.
    pub is_whole: bool,
}

/// Bounds the watches that waits have to themselves.
pub struct Slots {
    free: Arc<Semaphore>,
    /// Those that have a slot, and those that poll.
    owners: Tally,
}

impl Default for Slots {
    fn default() -> Self {
        Self { free: Arc::new(Semaphore::new(SLOTS)), owners: Tally::default() }
    }
}

impl Slots {
    pub fn take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_owned().ok()
    }

    pub fn own_scope(&self, slot: Option<OwnedSemaphorePermit>, account: &Account) -> Scope {
        Scope::Own { slot, _entries: [self.owners.enter(), account.own_watches.enter()] }
    }

    fn owners(&self) -> u32 {
        self.owners.count() as u32
    }
}

pub enum Scope {
    /// What one wait needs. It is polled for as long as it has no slot.
    Own { slot: Option<OwnedSemaphorePermit>, _entries: [Arc<()>; 2] },
    /// A whole collection.
    Shared(Arc<Account>),
}

pub struct Source {
    pub api: Arc<dyn Api>,
    pub slots: Arc<Slots>,
    pub collection: Collection,
    pub scope: Scope,
}

impl Source {
    /// Returns only when a shared watch is given up.
    pub async fn run<S: Sink>(mut self, sink: Arc<S>, mut version: Option<String>) {
        let mut backoff = Backoff::up_to(POLL_INTERVAL);
        let mut list_error: Option<(client::Error, Instant)> = None;
        let (mut next_list, mut next_watch) = (Instant::now(), Instant::now());
        loop {
            if version.is_none() && Instant::now() >= next_list {
                match sink.relist(&self).await {
                    Ok(listed) if !listed.is_whole && self.give_up(&*sink) => return,
                    Ok(listed) => (version, list_error) = (Some(listed.version), None),
                    Err(error) => {
                        next_list = Instant::now() + retry_after(&error);
                        let since = list_error.map_or_else(Instant::now, |(_, since)| since);
                        list_error = Some((error, since));
                    }
                }
            }
            let started = Instant::now();
            if let Some(version) = version.take().filter(|_| started >= next_watch)
                && self.gets_slot().await
                && let Err(error) = self.watch(&version, &*sink).await
            {
                let plural = &self.collection.resource.plural;
                tracing::debug!(code = error.code(), "a watch of {plural} ended");
                next_watch = Instant::now() + retry_after(&error);
            }
            if sink.has_ended() {
                return;
            }
            if started.elapsed() > POLL_INTERVAL {
                backoff = Backoff::up_to(POLL_INTERVAL);
                continue;
            }
            if let Some((error, since)) = &list_error {
                sink.on_list_error(error, *since);
            }
            let owners = if self.account().is_none() { self.slots.owners() } else { 0 };
            sleep(backoff.delay().max(sink.least_pause()).max(POLL_SPACING * owners)).await;
        }
    }

    /// Hands over the objects a page at a time. `each` says whether a wait wanted the object.
    ///
    /// A shared list stops after `most` objects, or when its account is empty.
    pub async fn list(
        &self,
        metadata_only: bool,
        mut most: usize,
        mut each: impl FnMut(Json) -> bool + Send,
    ) -> Result<Listed, client::Error> {
        let affordable = |most: usize| self.account().map_or(PAGE, |it| it.balance().min(most));
        let mut token = None;
        loop {
            let limit = Some(affordable(most).clamp(1, PAGE));
            let options = ListOptions { limit, continue_token: token.as_deref(), metadata_only };
            let page = self.api.list(&Budget::once(), &self.collection, options).await?;
            most = most.saturating_sub(page.items.len());
            page.items.into_iter().for_each(|object| self.count(each(object)));
            token = page.continue_token;
            if token.is_none() || affordable(most) == 0 {
                return Ok(Listed { version: page.resource_version, is_whole: token.is_none() });
            }
        }
    }

    pub fn account(&self) -> Option<&Account> {
        match &self.scope {
            Scope::Own { .. } => None,
            Scope::Shared(account) => Some(account),
        }
    }

    /// Waits for a slot until it is time to poll.
    async fn gets_slot(&mut self) -> bool {
        let Scope::Own { slot: slot @ None, .. } = &mut self.scope else { return true };
        let slotless = self.slots.owners().saturating_sub(SLOTS as u32);
        let next_poll = POLL_INTERVAL + SLOTLESS_SPACING * slotless;
        let acquired = timeout(next_poll, self.slots.free.clone().acquire_owned()).await;
        *slot = acquired.ok().and_then(Result::ok);
        slot.is_some()
    }

    /// Returns when events may have been missed, or might be from here on.
    async fn watch(&self, version: &str, sink: &impl Sink) -> Result<(), client::Error> {
        let Ok(events) = timeout(SILENCE_LIMIT, self.api.watch(&self.collection, version)).await
        else {
            return Ok(());
        };
        let mut events = events?;
        while let Ok(Some(event)) = timeout(SILENCE_LIMIT, events.next()).await {
            self.count(match event? {
                Event::Changed(object) => sink.observe(object, false),
                Event::Deleted(object) => sink.observe(object, true),
            });
            if self.account().is_some_and(|it| it.balance() == 0) && self.give_up(sink) {
                break;
            }
        }
        Ok(())
    }

    fn count(&self, is_wanted: bool) {
        if let Some(account) = self.account() {
            account.count(is_wanted);
        }
    }

    /// Ends a shared watch, unless its waits need more slots than are free.
    fn give_up<S: Sink>(&self, sink: &S) -> bool {
        let can_end = S::MAY_POLL_FOR_A_SLOT || sink.waits() <= self.slots.free.available_permits();
        let Some(account) = self.account().filter(|_| can_end) else { return false };
        account.give_up();
        sink.end();
        true
    }
}

fn retry_after(error: &client::Error) -> Duration {
    match error {
        _ if error.is_forbidden_or_unserved() => PAUSE_AFTER_REFUSAL,
        client::Error::Refused { retry_after, .. } => {
            retry_after.unwrap_or_default().min(SILENCE_LIMIT)
        }
        _ => Duration::ZERO,
    }
}
