//! The revision that this run is at work on: the writes of its record, and the check that nobody else
//! has acted on the release meanwhile. Helm knows nothing of our lock, and `helm rollback` and
//! `helm uninstall` don't stop for a pending record either.

use std::time::Duration;

use client::{Budget, Retries};
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use parking_lot::Mutex;
use provider_core::helm::history::{self, Entry, History, OutsideChange, RUN};
use provider_core::helm::record::Record;
use serde_json::json;
use tokio::time::sleep;

use super::lock::{ATTEMPT_LIMIT, Lock, is_outdated};
use super::records::Records;
use super::standstill::POLL_INTERVAL;
use crate::cluster::WriteError;
use crate::helm::release::Failure;

/// How long the quota controller may take to notice that the lock has gone.
const QUOTA_DELAY: Duration = Duration::from_secs(15);

/// The latest revision of the release, as far as this run knows. All writes to its record go through it.
pub struct CurrentRevision<'a> {
    records: &'a Records<'a>,
    number: u64,
    /// The revision as we last saw it. `None` until its record is known to exist.
    entry: Mutex<Option<Entry>>,
}

impl<'a> CurrentRevision<'a> {
    /// A revision whose record is yet to be [created](Self::create).
    pub fn new(records: &'a Records<'a>, number: u64) -> Self {
        Self { records, number, entry: Mutex::default() }
    }

    pub fn existing(records: &'a Records<'a>, entry: &Entry) -> Self {
        Self { records, number: entry.number, entry: Mutex::new(Some(entry.clone())) }
    }

    /// Creates the pending record. `history` has the revisions before it.
    pub async fn create(&self, record: &Record, history: &History) -> Result<(), Failure> {
        let error = match self.create_within_quota(record, history).await {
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
            Some(stored) if self.is_labelled_as_ours(&stored) => self.remember(&stored),
            _ => Err(Failure::Refused(format!(
                "somebody else has just begun work on revision {}. Try again once they have finished",
                self.number
            ))),
        }
    }

    /// A quota that is enough for Helm may have no room for both the lock and the record. Then the
    /// lock goes, and the pending record is the only lock, as for Helm.
    async fn create_within_quota(
        &self,
        record: &Record,
        history: &History,
    ) -> Result<Json, WriteError> {
        let create = async || {
            let mut labels = history.latest().map_or(json!({}), Entry::inherited_labels);
            json_patch::merge(&mut labels, &self.labels_while_unfinished(record));
            self.records.create(record, &labels).await
        };
        let exceeds_quota = |result: &Result<Json, WriteError>| {
            result.as_ref().is_err_and(|error| error.is_refusal(Refusal::exceeds_quota))
        };
        let lock = Lock::of(self.records);
        let mut result = create().await;
        if exceeds_quota(&result) && lock.is_held() {
            lock.go_on_without().await?;
            let budget = self.records.budget().at_most(QUOTA_DELAY);
            while exceeds_quota(&result) && budget.within(sleep(POLL_INTERVAL)).await.is_ok() {
                result = create().await;
            }
        }
        result
    }

    /// Stores the unfinished record of an uninstall, as its first write or between its steps.
    pub async fn save(&self, record: &Record) -> Result<(), Failure> {
        self.write(&self.records.budget(), record, &self.labels_while_unfinished(record)).await
    }

    /// Labels a finished record as this resource's.
    pub async fn label_as_ours(&self, record: &Record) -> Result<(), Failure> {
        let labels = self.records.release.author.labels(self.number, record.status());
        self.write(&self.records.budget(), record, &labels).await
    }

    /// Stores the record and merges in these labels, even after a timeout or Ctrl-C.
    pub async fn save_with_labels(&self, record: &Record, labels: &Json) -> Result<(), Failure> {
        let budget = &self.records.closing_budget();
        self.records.despite_cancellation(self.write(budget, record, labels)).await?
    }

    /// Writes the record for the last time, even after a timeout or Ctrl-C.
    pub async fn close(&self, record: &Record) -> Result<(), Failure> {
        // The next run goes on with an uninstall that has given up, and needs to know that it was ours.
        let labels =
            if record.status().is_unfinished() { json!({}) } else { history::without_run_labels() };
        self.save_with_labels(record, &labels).await
    }

    /// Whether the record is known to have existed at any time.
    pub fn was_stored(&self) -> bool {
        self.entry.lock().is_some()
    }

    /// Runs `work`, and drops it once the lock is lost or somebody else has acted on the release.
    pub async fn unless_overtaken<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let state = &self.records.release.lock;
        let mut overtaken = state.overtaken.subscribe();
        *state.watched.lock() = self.entry.lock().clone();
        let result = tokio::select! {
            biased;
            Ok(cause) = overtaken.wait_for(Option::is_some) => {
                Err(Failure::Overtaken(cause.clone().unwrap_or_default()))
            }
            result = work => result,
        };
        *state.watched.lock() = None;
        result
    }

    /// Fails if somebody else has acted on the release since we last saw this revision.
    pub async fn check_is_latest(&self) -> Result<(), Failure> {
        self.check_is_latest_within(&self.records.budget()).await
    }

    /// The same with one short attempt, for a run that has failed already.
    pub async fn check_is_latest_once(&self) -> Result<(), Failure> {
        let budget = self.records.budget().renewed(ATTEMPT_LIMIT).with_retries(Retries::None);
        self.check_is_latest_within(&budget).await
    }

    async fn check_is_latest_within(&self, budget: &Budget) -> Result<(), Failure> {
        let Some(entry) = self.entry.lock().clone() else { return Ok(()) };
        match self.records.describe_outside_change(budget, &entry).await? {
            Some(change) => Err(Failure::Overtaken(change)),
            None => Ok(()),
        }
    }

    /// Replaces the record and merges in these labels. The write holds only for the version that we
    /// last saw, so it never undoes what somebody else has recorded.
    async fn write(&self, budget: &Budget, record: &Record, labels: &Json) -> Result<(), Failure> {
        loop {
            let known = self.entry.lock().clone();
            if let Some(entry) = &known {
                match self.records.update(budget, entry, record, labels).await {
                    Ok(stored) => return self.remember(&stored),
                    Err(WriteError::Api(error)) if is_outdated(&error) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            // The reply to this write, or to an earlier one of ours, may have been lost.
            let stored = self.records.get(budget, self.number).await?.unwrap_or_default();
            if known.is_some() && history::shows_write(&stored, record.status(), labels) {
                return self.remember(&stored);
            }
            let has_known_status =
                known.is_none_or(|entry| stored.label("status") == Some(entry.status.name()));
            if !has_known_status || !self.is_labelled_as_ours(&stored) {
                self.check_is_latest_within(budget).await?;
                return Err(self.changed_by_another());
            }
            self.remember(&stored)?;
        }
    }

    /// The labels that name this resource as the revision's author, and this call as the one at work on it.
    fn labels_while_unfinished(&self, record: &Record) -> Json {
        let release = self.records.release;
        let is_locked = Lock::of(self.records).is_held();
        let mut labels = history::run_labels(&release.lock.run_id, is_locked);
        for (key, value) in
            release.author.labels(self.number, record.status()).as_object().into_iter().flatten()
        {
            labels[key] = value.clone();
        }
        labels
    }

    fn is_labelled_as_ours(&self, stored: &Json) -> bool {
        stored.label(RUN) == Some(&self.records.release.lock.run_id)
    }

    /// Notes the revision as the server has it now, for the next write to start from.
    fn remember(&self, stored: &Json) -> Result<(), Failure> {
        *self.entry.lock() = Some(Entry::of(stored).ok_or_else(|| self.changed_by_another())?);
        Ok(())
    }

    fn changed_by_another(&self) -> Failure {
        Failure::Overtaken(format!(
            "somebody else has changed or deleted the record of revision {}",
            self.number
        ))
    }
}

impl Records<'_> {
    /// Lists the revisions, and says who has done what, unless `ours` is still the latest as we saw it.
    pub(super) async fn describe_outside_change(
        &self,
        budget: &Budget,
        ours: &Entry,
    ) -> Result<Option<String>, client::Error> {
        let history = self.history_within(budget).await?;
        let description = match history.outside_change(ours) {
            None => return Ok(None),
            Some(OutsideChange::Deleted) => format!(
                "somebody has deleted revision {} meanwhile, as `helm uninstall` does",
                ours.number
            ),
            Some(OutsideChange::Recorded(entry)) => {
                let stored = self.get(budget, entry.number).await.ok().flatten();
                let record = stored.as_ref().and_then(Record::from_stored);
                let note = record.map(|record| format!(" ({:?})", record.description()));
                format!(
                    "{} has acted on the release meanwhile, and recorded revision {} as {}{}",
                    entry.last_writer(),
                    entry.number,
                    entry.status,
                    note.unwrap_or_default()
                )
            }
        };
        Ok(Some(description))
    }
}
