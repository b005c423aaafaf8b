//! A revision that another run has left unfinished: waits while that run is alive, and closes the
//! revision once it is dead.

use std::time::Duration;

use jiff::Timestamp;
use k8s::object::Json;
use k8s::refusal::Refusal;
use provider_core::helm::history::{self, Entry, History, Liveness};
use provider_core::helm::record::{INTERRUPTED, Record, Status};
use tokio::time::sleep;

use super::lock::{Acquired, Lock};
use super::records::Records;
use super::standstill::{LEASE, POLL_INTERVAL, Standstill};
use crate::helm::release::{Failure, Release};

impl Records<'_> {
    /// Takes the lock, and returns the history then. `history` is the one from before.
    pub async fn lock(&self, history: History) -> Result<History, Failure> {
        let acquired = Lock::of(self).acquire().await?;
        // The run behind an unfinished revision may have finished it just before it deleted its lock.
        let was_unfinished = history.latest().is_some_and(|latest| latest.status.is_unfinished());
        if acquired == Acquired::AtOnce && !was_unfinished {
            return Ok(history);
        }
        Ok(self.history().await?)
    }

    /// Takes the lock, polls until nobody who ignores it is at work on the release either, and returns
    /// the history then. If a run has died, its revision is still unfinished in that history.
    pub async fn wait_for_other_runs(&self, history: History) -> Result<History, Failure> {
        let Release { call, author, .. } = self.release;
        let mut history = self.lock(history).await?;
        let step = self.budget();
        let mut standstill = Standstill::new();
        while let Some(latest) = history.latest().filter(|entry| entry.status.is_unfinished()) {
            let liveness = latest.liveness(author);
            if self.is_run_dead(latest, liveness, standstill.observe(&latest.object)) {
                break;
            }
            let why = if liveness == Liveness::Unknown {
                "Pulumi did not start it"
            } else {
                "another run of Pulumi may be at work on it"
            };
            let Entry { number, status, .. } = latest;
            call.status(format!("Waiting: revision {number} is {status}, and {why}"));
            let budget = if liveness == Liveness::ByHeartbeat {
                standstill.at_least_one_lease(&step)
            } else {
                step.clone()
            };
            if let Err(stop) = budget.within(sleep(POLL_INTERVAL)).await {
                return Err(self.still_unfinished(latest, why, stop));
            }
            history = self.history().await?;
        }
        call.status("");
        Ok(history)
    }

    /// Whether the run behind an unfinished revision is dead, now that we have watched its record
    /// stay the same for `unchanged_for`.
    fn is_run_dead(&self, revision: &Entry, liveness: Liveness, unchanged_for: Duration) -> bool {
        match liveness {
            Liveness::Dead => true,
            Liveness::ByHeartbeat => unchanged_for >= LEASE,
            Liveness::ByAge => {
                let age = revision
                    .written_at()
                    .and_then(|written| Timestamp::now().duration_since(written).try_into().ok())
                    .unwrap_or_default();
                unchanged_for.max(age) + 2 * POLL_INTERVAL >= self.release.timeout()
            }
            Liveness::Unknown => false,
        }
    }

    /// The failure of a wait that was stopped, with the Helm command that ends the revision by hand.
    fn still_unfinished(&self, revision: &Entry, why: &str, stop: client::Stop) -> Failure {
        let Entry { number, status, .. } = revision;
        let (verb, deleted) = match status {
            Status::PendingInstall | Status::Uninstalling => ("uninstall", "the release's objects"),
            _ => ("rollback", "any object that only this revision has"),
        };
        let id = self.release.id();
        Failure::Refused(format!(
            "{stop} while revision {number} was {status}, and {why}. If nobody is at work on it, end it with the command \
             below. That deletes {deleted}, so first save any data there that you need.\n  helm {verb} --namespace {} {}",
            id.namespace, id.name
        ))
    }

    /// Gives the unfinished revision of a dead run its final `status`, and warns of that. Returns the
    /// Secret or ConfigMap as it is then.
    pub async fn close_interrupted(
        &self,
        entry: &Entry,
        record: &mut Record,
        status: Status,
    ) -> Result<Json, Failure> {
        let Entry { number, status: old_status, .. } = entry;
        record.set_status(status, Some(INTERRUPTED));
        let labels = history::without_run_labels();
        let stored = match self.update(&self.budget(), entry, record, &labels).await {
            Ok(stored) => stored,
            Err(error) if error.is_refusal(Refusal::is_conflict) => {
                return Err(Failure::Refused(format!(
                    "somebody else is at work on revision {number}. Try again once they have finished"
                )));
            }
            Err(error) => return Err(error.into()),
        };
        self.release.call.warn(format!(
            "Revision {number} of {} was still {old_status} after an interrupted run, and is now marked as {status}.",
            self.release.identity
        ));
        Ok(stored)
    }
}
