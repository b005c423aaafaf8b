//! The lock on a release, which is its unfinished revision. A heartbeat in the revision's labels lets
//! other runs detect whether the run that holds the lock is still alive.

use std::time::Duration;

use client::Budget;
use futures_util::FutureExt;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use parking_lot::Mutex;
use provider_core::helm::history::{Entry, HEARTBEAT, History, STOPPED};
use provider_core::helm::record::{Record, Status};
use serde_json::json;
use tokio::time::sleep;

use super::records::Records;
use crate::helm::release::Failure;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
/// A run is dead once we have watched its heartbeat stand still for this long. No two clocks are compared.
pub(super) const LEASE: Duration = Duration::from_secs(12);
/// How long the last write of a record may take.
const CLOSING_LIMIT: Duration = Duration::from_secs(60);
/// How long that write may go on after Ctrl-C.
const CLOSING_GRACE_PERIOD: Duration = Duration::from_secs(3);

/// This run's hold on one revision. All writes to that revision's record go through it.
pub struct Lock<'a> {
    records: &'a Records<'a>,
    number: u64,
    /// A random ID, with which each heartbeat of this run starts.
    run_id: String,
    /// The revision as we last wrote it. `None` while we don't know whether the first write has
    /// arrived.
    entry: Mutex<Option<Entry>>,
}

impl<'a> Lock<'a> {
    /// Sends no request. The lock is taken by [`create`](Self::create) or [`take`](Self::take).
    pub fn new(records: &'a Records<'a>, number: u64) -> Self {
        Self {
            records,
            number,
            run_id: format!("{:08x}", fastrand::u32(..)),
            entry: Mutex::default(),
        }
    }

    /// Takes the lock by creating the pending record of a new revision.
    pub async fn create(&self, record: &Record, history: &History) -> Result<(), Failure> {
        let mut labels = history.latest().map_or(json!({}), Entry::custom_labels);
        json_patch::merge(&mut labels, &self.labels(record));
        let error = match self.records.create(record, &labels).await {
            Ok(stored) => return self.remember(&stored),
            Err(error) => error,
        };
        if let Some(name) = error.refusal().and_then(Refusal::missing_namespace) {
            return Err(Failure::Refused(format!(
                "the Namespace {name} does not exist. Create it, or set createNamespace"
            )));
        }
        if !error.is_refusal(Refusal::is_already_exists) {
            return Err(error.into());
        }
        // It is ours if the reply to a first attempt was lost.
        match self.records.get(&self.records.budget(), self.number).await? {
            Some(stored) if self.has_our_heartbeat(&stored) => self.remember(&stored),
            _ => Err(self.taken_by_another_run()),
        }
    }

    /// Takes the lock for an uninstall, by writing `record` over the latest revision, `entry`.
    pub async fn take(&self, entry: &Entry, record: &Record) -> Result<(), Failure> {
        *self.entry.lock() = Some(entry.clone());
        match self.write(&self.records.budget(), Some(record), &self.labels(record)).await {
            Err(Failure::LockLost(_)) => Err(self.taken_by_another_run()),
            result => result,
        }
    }

    /// Runs `work` with a heartbeat, and drops it if the lock is lost.
    pub async fn hold<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            result = work => result,
            () = self.beat_until_lost() => Err(Failure::LockLost(self.number)),
        }
    }

    /// Changes the heartbeat label at each interval, and returns only when the lock is lost. After any
    /// other fault, the next beat tries again.
    async fn beat_until_lost(&self) {
        for beat in 1_u64.. {
            sleep(HEARTBEAT_INTERVAL).await;
            let budget = self.records.release.call.budget.renewed(LEASE);
            let labels = json!({HEARTBEAT: format!("{}-{beat}", self.run_id)});
            let written = self.write(&budget, None, &labels).await;
            // An uninstall may delete its own records, along with their Namespace.
            let is_uninstall = self
                .entry
                .lock()
                .as_ref()
                .is_some_and(|entry| entry.status == Status::Uninstalling);
            if matches!(written, Err(Failure::LockLost(_))) && !is_uninstall {
                return;
            }
        }
    }

    /// Whether this run is known to have had the lock at any time.
    pub fn was_held(&self) -> bool {
        self.entry.lock().is_some()
    }

    /// Stores the record, and keeps the lock.
    pub async fn save(&self, record: &Record) -> Result<(), Failure> {
        self.write(&self.records.budget(), Some(record), &json!({})).await
    }

    /// Writes the record for the last time and ends the heartbeat, even after a timeout or Ctrl-C.
    pub async fn close(&self, record: &Record) -> Result<(), Failure> {
        let budget = &self.records.release.call.budget;
        let labels = json!({HEARTBEAT: record.status().is_unfinished().then_some(STOPPED)});
        let closing = budget.uncancelled(CLOSING_LIMIT);
        tokio::select! {
            result = self.write(&closing, Some(record), &labels) => result,
            () = budget.cancelled().then(|()| sleep(CLOSING_GRACE_PERIOD)) => Err(client::Stop::Cancelled.into()),
        }
    }

    /// Patches the revision's labels and, if one is given, its record. The patch holds only for the
    /// version that we last saw, so it never undoes what another run has recorded.
    async fn write(
        &self,
        budget: &Budget,
        record: Option<&Record>,
        labels: &Json,
    ) -> Result<(), Failure> {
        loop {
            let known = self.entry.lock().clone();
            if let Some(entry) = &known {
                let is_stale =
                    |refusal: &Refusal| refusal.is_conflict() || refusal.is_object_missing();
                match self.records.patch(budget, entry, record, labels).await {
                    Ok(stored) => return self.remember(&stored),
                    Err(error) if error.is_refusal(is_stale) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            // The reply to this write, or to an earlier one of ours, may have been lost.
            let is_written = |stored: &Json| known.is_some() && shows_write(stored, record, labels);
            match self.records.get(budget, self.number).await? {
                Some(stored) if self.has_our_heartbeat(&stored) => self.remember(&stored)?,
                Some(stored) if is_written(&stored) => return self.remember(&stored),
                _ => return Err(Failure::LockLost(self.number)),
            }
        }
    }

    /// The labels that name this resource as the revision's author, and the first heartbeat.
    fn labels(&self, record: &Record) -> Json {
        let mut labels = self.records.release.author.labels(self.number, record.status());
        labels[HEARTBEAT] = format!("{}-0", self.run_id).into();
        labels
    }

    fn has_our_heartbeat(&self, stored: &Json) -> bool {
        stored.label(HEARTBEAT).is_some_and(|heartbeat| heartbeat.starts_with(&self.run_id))
    }

    /// Notes the revision as the server has it now, for the next write to start from.
    fn remember(&self, stored: &Json) -> Result<(), Failure> {
        *self.entry.lock() = Some(Entry::of(stored).ok_or(Failure::LockLost(self.number))?);
        Ok(())
    }

    fn taken_by_another_run(&self) -> Failure {
        Failure::Refused(format!(
            "its name is still in use: somebody else has just begun work on revision {}. Try again",
            self.number
        ))
    }
}

/// Whether the `stored` revision has the status and the heartbeat that a write of `record` and `labels` sets.
fn shows_write(stored: &Json, record: Option<&Record>, labels: &Json) -> bool {
    let has_status =
        record.is_some_and(|record| stored.label("status") == Some(record.status().name()));
    let has_heartbeat = labels
        .get(HEARTBEAT)
        .is_some_and(|heartbeat| heartbeat.as_str() == stored.label(HEARTBEAT));
    has_status && has_heartbeat
}
