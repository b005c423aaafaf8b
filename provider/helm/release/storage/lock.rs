//! An unfinished revision is the lock on its release. A heartbeat in its labels tells a live run from a dead one.

use std::time::Duration;

use client::Budget;
use futures_util::FutureExt;
use jiff::Timestamp;
use k8s::object::{Json, Object, text};
use k8s::refusal::Refusal;
use parking_lot::Mutex;
use provider_core::helm::history::{Entry, HEARTBEAT, History, Liveness, STOPPED};
use provider_core::helm::record::{INTERRUPTED, Record, Status};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::records::Records;
use super::{Failure, Release};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
/// A run is dead once we have watched its heartbeat stand still for this long. No two clocks are compared.
const SILENCE: Duration = Duration::from_secs(12);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long the last write of a record may take, and how long after Ctrl-C.
const CLOSING_LIMIT: Duration = Duration::from_secs(60);
const CLOSING_GRACE_PERIOD: Duration = Duration::from_secs(3);

pub(super) struct Lock<'a> {
    records: &'a Records<'a>,
    number: u64,
    /// Starts each heartbeat of this run.
    run: String,
    /// As we last wrote it. `None` while we don't know whether the first write has arrived.
    entry: Mutex<Option<Entry>>,
}

impl<'a> Lock<'a> {
    pub fn new(records: &'a Records<'a>, number: u64) -> Self {
        Self { records, number, run: format!("{:08x}", fastrand::u32(..)), entry: Mutex::default() }
    }

    /// Creates the pending record of a new revision.
    pub async fn create(&self, record: &Record, history: &History) -> Result<(), Failure> {
        let mut labels = history.latest().map_or(json!({}), Entry::custom_labels);
        json_patch::merge(&mut labels, &self.labels(record));
        let error = match self.records.create(record, &labels).await {
            Ok(stored) => return self.keep(&stored),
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
            Some(stored) if self.holds(&stored) => self.keep(&stored),
            _ => Err(self.taken()),
        }
    }

    /// Turns the latest revision into one that we are uninstalling.
    pub async fn take(&self, entry: &Entry, record: &Record) -> Result<(), Failure> {
        *self.entry.lock() = Some(entry.clone());
        self.write(&self.records.budget(), Some(record), &self.labels(record)).await.map_err(
            |failure| match failure {
                Failure::LockLost(_) => self.taken(),
                failure => failure,
            },
        )
    }

    /// Runs `work` with a heartbeat, and drops it if the lock is lost.
    pub async fn hold<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let heartbeat = async {
            for beat in 1_u64.. {
                sleep(HEARTBEAT_INTERVAL).await;
                let budget = self.records.release.call.budget.renewed(SILENCE);
                let written = self
                    .write(&budget, None, &json!({HEARTBEAT: format!("{}-{beat}", self.run)}))
                    .await;
                // An uninstall may delete its records along with their Namespace. After any other fault, the next beat tries again.
                let is_uninstall =
                    self.entry.lock().as_ref().is_some_and(|it| it.status == Status::Uninstalling);
                if matches!(written, Err(Failure::LockLost(_))) && !is_uninstall {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            result = work => result,
            () = heartbeat => Err(Failure::LockLost(self.number)),
        }
    }

    pub fn was_held(&self) -> bool {
        self.entry.lock().is_some()
    }

    pub async fn save(&self, record: &Record) -> Result<(), Failure> {
        self.write(&self.records.budget(), Some(record), &json!({})).await
    }

    /// Writes the record for the last time, also after a timeout or Ctrl-C.
    pub async fn close(&self, record: &Record) -> Result<(), Failure> {
        let budget = &self.records.release.call.budget;
        let labels = json!({HEARTBEAT: record.status().is_unfinished().then_some(STOPPED)});
        let closing = budget.uncancelled(CLOSING_LIMIT);
        tokio::select! {
            result = self.write(&closing, Some(record), &labels) => result,
            () = budget.cancelled().then(|()| sleep(CLOSING_GRACE_PERIOD)) => Err(client::Stop::Cancelled.into()),
        }
    }

    /// Each write holds only for the version that we last saw, so none undoes what another run has recorded.
    async fn write(
        &self,
        budget: &Budget,
        record: Option<&Record>,
        labels: &Json,
    ) -> Result<(), Failure> {
        loop {
            let known = self.entry.lock().clone();
            if let Some(entry) = &known {
                match self.records.change(budget, entry, record, labels).await {
                    Err(error)
                        if error.is_refusal(|it| it.is_conflict() || it.is_object_missing()) => {}
                    stored => return self.keep(&stored?),
                }
            }
            // The reply to this write, or to an earlier one of ours, may have been lost.
            let is_written = |stored: &Json| {
                let has_status =
                    record.is_some_and(|it| stored.label("status") == Some(it.status().name()));
                has_status
                    && known.is_some()
                    && labels
                        .get(HEARTBEAT)
                        .is_some_and(|it| it.as_str() == stored.label(HEARTBEAT))
            };
            match self.records.get(budget, self.number).await? {
                Some(stored) if self.holds(&stored) => self.keep(&stored)?,
                Some(stored) if is_written(&stored) => return self.keep(&stored),
                _ => return Err(Failure::LockLost(self.number)),
            }
        }
    }

    fn labels(&self, record: &Record) -> Json {
        let mut labels = self.records.release.author.labels(self.number, record.status());
        labels[HEARTBEAT] = format!("{}-0", self.run).into();
        labels
    }

    fn holds(&self, stored: &Json) -> bool {
        stored.label(HEARTBEAT).is_some_and(|it| it.starts_with(&self.run))
    }

    fn keep(&self, stored: &Json) -> Result<(), Failure> {
        *self.entry.lock() = Some(Entry::of(stored).ok_or(Failure::LockLost(self.number))?);
        Ok(())
    }

    fn taken(&self) -> Failure {
        Failure::Refused(format!(
            "its name is still in use: somebody else has just begun work on revision {}. Try again",
            self.number
        ))
    }
}

impl Records<'_> {
    /// The history, once no run is at work on the release. The revision of one that has died is still unfinished in it.
    pub async fn settled(&self, mut history: History) -> Result<History, Failure> {
        let Release { call, author, .. } = self.release;
        let step = self.release.for_one_step();
        let mut last_sign: Option<(Json, Instant)> = None;
        while let Some(latest) = history.latest().filter(|it| it.status.is_unfinished()) {
            let Entry { number, status, object, .. } = latest;
            let version = &object["metadata"]["resourceVersion"];
            let since =
                last_sign.filter(|(seen, _)| seen == version).map_or_else(Instant::now, |it| it.1);
            last_sign = Some((version.clone(), since));
            let created = text(&object["metadata"]["creationTimestamp"])
                .and_then(|it| it.parse::<Timestamp>().ok());
            let age = created
                .and_then(|it| Timestamp::now().duration_since(it).try_into().ok())
                .unwrap_or_default();
            let why = match latest.liveness(author) {
                Liveness::Dead => break,
                Liveness::ByHeartbeat if since.elapsed() >= SILENCE => break,
                Liveness::ByAge
                    if since.elapsed().max(age) + 2 * POLL_INTERVAL >= self.release.timeout() =>
                {
                    break;
                }
                Liveness::ByHeartbeat | Liveness::ByAge => {
                    "another run of Pulumi may be at work on it"
                }
                Liveness::Unknown => "Pulumi did not start it",
            };
            call.status(format!("Waiting: revision {number} is {status}, and {why}"));
            // However short the timeout, a dead run can be told.
            let is_silent = latest.liveness(author) == Liveness::ByHeartbeat
                && since <= step.budget.started() + POLL_INTERVAL;
            let budget = if is_silent { step.budget.renewed(SILENCE) } else { step.budget.clone() };
            if let Err(stop) = budget.within(sleep(POLL_INTERVAL)).await {
                let (id, verb) = (
                    self.release.id(),
                    if *status == Status::Uninstalling { "uninstall" } else { "rollback" },
                );
                let verb = if *status == Status::PendingInstall { "uninstall" } else { verb };
                let deleted = if verb == "uninstall" {
                    "the release's objects"
                } else {
                    "any object that only this revision has"
                };
                return Err(Failure::Refused(format!(
                    "{stop} while revision {number} was {status}, and {why}. If nobody is at work on it, end it with the command \
                     below. That deletes {deleted}, so first save any data there that you need.\n  helm {verb} --namespace {} {}",
                    id.namespace, id.name
                )));
            }
            history = self.history().await?;
        }
        call.status("");
        Ok(history)
    }

    /// Records that the run behind an unfinished revision has died, and gives the object that holds the record.
    pub async fn abandon(
        &self,
        entry: &Entry,
        record: &mut Record,
        status: Status,
    ) -> Result<Json, Failure> {
        let Entry { number, status: left, .. } = entry;
        record.set_status(status, Some(INTERRUPTED));
        let stored =
            match self.change(&self.budget(), entry, Some(record), &json!({HEARTBEAT: null})).await
            {
                Err(error) if error.is_refusal(Refusal::is_conflict) => {
                    return Err(Failure::Refused(format!(
                        "somebody else is at work on revision {number}. Try again"
                    )));
                }
                changed => changed?,
            };
        self.release.call.warn(format!(
            "An interrupted run left revision {number} {left}. It now counts as {status}."
        ));
        Ok(stored)
    }
}
