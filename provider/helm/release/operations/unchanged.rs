//! An update that needs no new revision.

use provider_core::helm::history::{Entry, History};
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::{self, Extras};

use super::deployment::Deployment;
use super::execution::{Earlier, Execution};
use super::members::Role;
use super::render::Rendering;
use super::{Failure, Release};
use crate::resource::{Error, Stored};

impl Release<'_> {
    /// Whether the cluster has deployed what the inputs ask for, by all that the state knows.
    pub(super) fn is_current(&self, history: &History) -> bool {
        let is_stored = |latest: &Entry| match state::status(self.old_outputs) {
            _ if latest.number != self.stored_revision() => false,
            // The reply to the record's last write was lost.
            Status::Unknown => latest.has_urn_of(&self.author),
            status => status == Status::Deployed,
        };
        self.is_same_chart
            && history.latest().is_some_and(|it| it.status == Status::Deployed && is_stored(it))
    }
}

impl Deployment<'_> {
    /// The deployed `record`, with today's options for its objects.
    pub(super) async fn kept(&self, record: &Record) -> Result<(Rendering, Earlier), Failure> {
        let release = self.release;
        // The state has the chart's own options from this plugin's first write on. An import lacks them.
        let stubs = async {
            Ok(match release.extras.owner {
                Some(_) => release.extras.options.clone(),
                None => release.render(self.history.next_number(), self.previous()).await?.stubs,
            })
        };
        let (stubs, earlier) =
            tokio::try_join!(stubs, Earlier::of(release, std::slice::from_ref(record)))?;
        let objects = earlier.base.iter().map(|member| member.json.clone()).collect();
        let members = release.place(objects, &stubs, Role::Object).await?;
        Ok((Rendering { record: record.clone(), stubs, members }, earlier))
    }

    /// The chart and its values are as they were, so no revision is made. It labels the record as
    /// this resource's, repairs what has drifted, and waits by today's options.
    pub(super) async fn keep_revision(&self) -> Result<Stored, Error> {
        let Self { release, records, .. } = *self;
        let fail = |cause| release.error("update", cause);
        let (Some(entry), Some(record)) = (self.history.latest(), self.recent.last()) else {
            return self.run().await;
        };
        let (rendering, earlier) = self.kept(record).await.map_err(fail)?;
        let mut execution = Execution::new(release, Operation::Upgrade, &rendering, &earlier);
        if self.history.author() != Some(&release.author) {
            let labels = release.author.labels(entry.number, entry.status);
            records
                .change(&records.budget(), entry, None, &labels)
                .await
                .map_err(|error| fail(error.into()))?;
        }
        self.supersede(records, &self.history.not_superseded()).await;
        let result = execution.repair().await;
        let mut drift = release.extras.drift.clone();
        for member in &rendering.members {
            match (drift.get_mut(&member.object.key()), member.options.repair_drift) {
                (Some(_), true) if result.is_ok() => drop(drift.remove(&member.object.key())),
                (Some(wants_repair), is_on) => *wants_repair = is_on,
                (None, _) => {}
            }
        }
        let stored =
            release.stored(record, execution.names(), Extras { drift, ..self.extras(&execution) });
        match result {
            Ok(()) => Ok(stored),
            Err(cause) => Err(fail(cause).keeping(stored)),
        }
    }
}
