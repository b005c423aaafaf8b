//! A revision that another run has left unfinished: waits while that run is alive, and closes the
//! revision once it is dead.

use std::time::Duration;

use jiff::Timestamp;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::helm::history::{Entry, HEARTBEAT, History, Liveness};
use provider_core::helm::record::{INTERRUPTED, Record, Status};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::lock::LEASE;
use super::records::Records;
use crate::helm::release::{Failure, Release};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Records<'_> {
    /// Polls until no run is at work on the release, and returns the history then. If a run has died,
    /// its revision is still unfinished in that history.
    pub async fn wait_for_other_runs(&self, mut history: History) -> Result<History, Failure> {
        let Release { call, author, .. } = self.release;
        let step = self.release.call_for_step();
        let mut last_version = None;
        let mut unchanged_since = Instant::now();
        while let Some(latest) = history.latest().filter(|entry| entry.status.is_unfinished()) {
            let version = latest.object.resource_version().map(String::from);
            if version != last_version {
                last_version = version;
                unchanged_since = Instant::now();
            }
            let liveness = latest.liveness(author);
            if self.is_run_dead(latest, liveness, unchanged_since.elapsed()) {
                break;
            }
            let why = if liveness == Liveness::Unknown {
                "Pulumi did not start it"
            } else {
                "another run of Pulumi may be at work on it"
            };
            let Entry { number, status, .. } = latest;
            call.status(format!("Waiting: revision {number} is {status}, and {why}"));
            // Watch the lock for a whole lease, even under a shorter timeout, so that a dead run is detected.
            let has_seen_no_heartbeat = liveness == Liveness::ByHeartbeat
                && unchanged_since <= step.budget.started() + POLL_INTERVAL;
            let budget = if has_seen_no_heartbeat {
                step.budget.renewed(LEASE)
            } else {
                step.budget.clone()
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
                    .created_at()
                    .and_then(|created| Timestamp::now().duration_since(created).try_into().ok())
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
        let labels = json!({HEARTBEAT: null});
        let stored = match self.patch(&self.budget(), entry, Some(record), &labels).await {
            Ok(stored) => stored,
            Err(error) if error.is_refusal(Refusal::is_conflict) => {
                return Err(Failure::Refused(format!(
                    "somebody else is at work on revision {number}. Try again"
                )));
            }
            Err(error) => return Err(error.into()),
        };
        self.release.call.warn(format!(
            "An interrupted run left revision {number} {old_status}. It now counts as {status}."
        ));
        Ok(stored)
    }
}
