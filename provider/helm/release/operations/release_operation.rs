//! An install or an upgrade, from its rendering to its last record.
//!
//! The record is `pending-…` from before the first write until the last hook has run, so whatever
//! ends a run early leaves no revision that says `deployed` and is not.

use std::collections::HashSet;

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use k8s::kinds;
use k8s::object::ObjectRef;
use k8s::refusal::Refusal;
use provider_core::helm::history::{Entry, History};
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{INTERRUPTED, Record, Status};
use provider_core::helm::state::{self, Extras};
use provider_core::options::Options;
use serde_json::json;

use super::execution::{Earlier, Execution};
use super::lock::Lock;
use super::members::Role;
use super::records::Records;
use super::render::{Previous, Rendering};
use super::secrets::NextRevision;
use super::{Failure, Release};
use crate::resource::{Error, Stored};

/// One install or upgrade.
pub(super) struct Deployment<'a> {
    pub release: &'a Release<'a>,
    pub records: &'a Records<'a>,
    pub history: History,
    /// The records of [`History::since_deployed`].
    pub recent: Vec<Record>,
    pub operation: Operation,
}

impl<'a> Deployment<'a> {
    /// Reads the records. It writes nothing.
    pub async fn open(
        records: &'a Records<'a>,
        history: History,
        operation: Option<Operation>,
    ) -> Result<Self, Failure> {
        let recent = records.load_all(history.since_deployed()).await?;
        let operation = operation.unwrap_or_else(|| Operation::of_update(&history, recent.last()));
        Ok(Self { release: records.release, records, history, recent, operation })
    }

    /// `history` is [settled](Records::settled), so an unfinished revision in it is a dead run's.
    pub async fn begin(
        records: &'a Records<'a>,
        history: History,
        operation: Option<Operation>,
    ) -> Result<Self, Failure> {
        let mut deployment = Self::open(records, history, operation).await?;
        let (release, history) = (records.release, &deployment.history);
        let Some((entry, record)) = history.latest().zip(deployment.recent.last_mut()) else {
            return Ok(deployment);
        };
        if history.is_anothers(&release.author) && release.is_other_install(record) {
            return Err(Failure::Refused(
                "the release of this resource is gone, and another resource has installed one of that name. \
                 Choose another name, or take this resource out of the program".into(),
            ));
        }
        if entry.status.is_unfinished() {
            let status = match (entry.status, deployment.operation) {
                // It has lost no object, so it is a revision that `atomic` may go back to.
                (Status::Uninstalling, Operation::Upgrade) => Status::Superseded,
                (Status::Uninstalling, _) => Status::Uninstalled,
                _ => Status::Failed,
            };
            let stored = records.abandon(entry, record, status).await?;
            deployment.history.set_latest(&stored);
        }
        Ok(deployment)
    }

    pub fn previous(&self) -> Option<Previous<'_>> {
        let (base, latest) = self.recent.first().zip(self.recent.last())?;
        (self.operation == Operation::Upgrade).then_some(Previous { base, latest })
    }

    pub fn next_revision(&self) -> NextRevision<'_> {
        NextRevision {
            release: self.release,
            number: self.history.next_number(),
            previous: self.previous(),
        }
    }

    /// Renders, and meanwhile fetches what the writes will need.
    pub async fn prepare(&self) -> Result<(Rendering, Earlier), Failure> {
        let release = self.release;
        let is_own = self.operation == Operation::Upgrade
            || self.history.latest().is_some_and(|it| it.has_urn_of(&release.author));
        let earlier = async {
            let earlier = Earlier::of(release, if is_own { &self.recent } else { &[] }).await?;
            let built_in =
                earlier.base.iter().filter(|it| it.is_served && kinds::is_built_in(&it.object.gvk));
            let (gvks, budget): (HashSet<_>, _) =
                (built_in.map(|it| &it.object.gvk).collect(), self.records.budget());
            // A write that needs a schema asks again if this has failed.
            join_all(
                gvks.into_iter().map(|gvk| release.api().openapi(&budget, gvk)).collect::<Vec<_>>(),
            )
            .await;
            Ok(earlier)
        };
        tokio::try_join!(release.render(self.history.next_number(), self.previous()), earlier)
    }

    pub async fn run(&self) -> Result<Stored, Error> {
        let Self { release, operation, .. } = *self;
        let fail = |cause| release.error(operation.verb(), cause);
        self.lay_ground().await.map_err(fail)?;
        let next = self.next_revision();
        let others = async { Ok(next.other_renderings().boxed().await) };
        let ((mut rendering, earlier), others) =
            tokio::try_join!(self.prepare(), others).map_err(fail)?;
        next.learn_secrets(&rendering.members, &others);
        let (status, [pending, complete]) = match operation {
            Operation::Install => {
                (Status::PendingInstall, ["Initial install underway", "Install complete"])
            }
            _ => (Status::PendingUpgrade, ["Preparing upgrade", "Upgrade complete"]),
        };
        rendering.record.set_status(status, Some(pending));
        let mut execution = Execution::new(release, operation, &rendering, &earlier);
        execution.inspect().await.map_err(fail)?;
        execution.check_guard().await.map_err(fail)?;
        self.create_namespace().await.map_err(fail)?;

        let description = release.inputs.get("description").text().unwrap_or(complete);
        let Err(failure) = self.deploy(&mut execution, &self.history, description).await else {
            return Ok(self.stored(&execution));
        };
        let (failure, lost) = match failure {
            Outcome::Unrecorded(cause) => return Err(fail(cause)),
            Outcome::Failed(cause) => (cause, None),
            Outcome::Unconfirmed(cause, second) => (cause, Some(second)),
        };
        let stored = self.stored(&execution);
        let error = |more: String| release.error(operation.verb(), format!("{failure}{more}"));
        let release = &release.with_new_timeout();
        let cleaned = match lost {
            Some(second) => {
                return Err(error(format!(
                    "\nThe next `pulumi up` finds out what Helm's record says: {second}"
                ))
                .keeping(stored));
            }
            None if release.is_cancelled() => {
                let more = "\nSince the update was cancelled, its revision is recorded as failed.";
                return Err(error(more.into()).keeping(stored));
            }
            None => {
                self.clean_up(&self.records.for_release(release), &execution, &failure)
                    .boxed()
                    .await
            }
        };
        Err(match cleaned {
            Ok(Some(undone)) => error(format!("\n{undone}")),
            Ok(None) => error(String::new()).keeping(stored),
            Err(second) => error(format!("\nCleaning up failed too: {second}")).keeping(stored),
        })
    }

    /// What comes before the rendering: a lint, or the CRDs that templates may ask about.
    async fn lay_ground(&self) -> Result<(), Failure> {
        let release = self.release;
        if self.operation == Operation::Upgrade {
            return release.lint().await;
        }
        let crds = release.crds().await?;
        let created =
            try_join_all(crds.iter().map(|it| release.create_object(it, true)).collect::<Vec<_>>())
                .await?;
        let awaited = created.into_iter().flatten().map(|(resource, live, options)| {
            (resource, live, Options { skip_await: false, ..options })
        });
        release.until_ready(awaited.collect()).await?;
        // Helm asks the server which kinds it has, and discovery lags a little behind a CRD.
        release.until_served(&crds).await
    }

    async fn create_namespace(&self) -> Result<(), Failure> {
        let (release, name) = (self.release, self.release.id().namespace);
        if self.operation != Operation::Install || !release.is_on("createNamespace") {
            return Ok(());
        }
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}});
        for member in release.place(vec![namespace], &[], Role::Object).await? {
            match release.create_object(&member, true).await {
                // It may exist all the same, and the record's create tells.
                Err(Failure::Object { cause, .. })
                    if cause.refusal().is_some_and(Refusal::is_unauthorized_verb) => {}
                created => drop(created?),
            }
        }
        Ok(())
    }

    /// Takes the revision from `pending-…` to `deployed` or `failed`. `history` is what came before it.
    pub async fn deploy(
        &self,
        execution: &mut Execution<'_>,
        history: &History,
        description: &str,
    ) -> Result<(), Outcome> {
        let release = execution.release;
        let records = &self.records.for_release(release);
        let lock = Lock::new(records, execution.record.number());
        let result = match lock.create(&execution.record, history).await {
            // The record may have been stored although no reply came.
            Err(cause @ Failure::Api(client::Error::Stopped { .. })) => Err(cause),
            Err(cause) => return Err(Outcome::Unrecorded(cause)),
            Ok(()) => {
                let is_upgrade = execution.operation == Operation::Upgrade;
                let limit = release
                    .inputs
                    .get("maxHistory")
                    .as_f64()
                    .filter(|_| is_upgrade)
                    .unwrap_or_default();
                let work = async {
                    records.delete(&history.excess(limit as usize)).await?;
                    execution.run().boxed().await
                };
                lock.hold(work).await
            }
        };
        // The cause stays out of the record, since it may quote a secret.
        let (status, description) = match &result {
            Ok(()) => (Status::Deployed, description),
            Err(_) if release.is_cancelled() => (Status::Failed, INTERRUPTED),
            Err(_) => (Status::Failed, "Failed. The output of Pulumi says why"),
        };
        execution.record.set_status(status, Some(description));
        match (result, lock.close(&execution.record).await) {
            (Ok(()), Ok(())) => {
                self.supersede(
                    records,
                    &history.superseded_by(execution.operation == Operation::Upgrade),
                )
                .await;
                Ok(())
            }
            (Err(cause), Ok(())) => Err(Outcome::Failed(cause)),
            (Err(cause @ Failure::Api(_)), Err(Failure::LockLost(_))) if !lock.was_held() => {
                Err(Outcome::Unrecorded(cause))
            }
            (result, Err(second)) => {
                execution.record.set_status(Status::Unknown, None);
                let cause = result.err().unwrap_or_else(|| {
                    Failure::Refused("its objects are ready, but that may not be recorded".into())
                });
                Err(Outcome::Unconfirmed(cause, second))
            }
        }
    }

    /// The new revision is deployed by now, so a failure here only warns. The next update makes up for it.
    pub async fn supersede(&self, records: &Records<'_>, entries: &[&Entry]) {
        for entry in entries {
            let supersede = async {
                let mut record = match self.recent.iter().find(|it| it.number() == entry.number) {
                    Some(record) => record.clone(),
                    None => records.load(entry).await?,
                };
                record.set_status(Status::Superseded, None);
                match records.change(&records.budget(), entry, Some(&record), &json!({})).await {
                    // `maxHistory` has removed it, or the reply to a first attempt was lost.
                    Err(error)
                        if error.is_refusal(|it| it.is_object_missing() || it.is_conflict()) =>
                    {
                        Ok(())
                    }
                    changed => changed.map(drop).map_err(Failure::from),
                }
            };
            if let Err(cause) = supersede.await {
                records.release.call.warn(format!(
                    "Revision {} is not marked as superseded: {cause}",
                    entry.number
                ));
            }
        }
    }

    pub fn extras(&self, execution: &Execution<'_>) -> Extras {
        let mut left = self.release.extras.left.clone();
        for member in &execution.rendering.members {
            left.remove(&member.object.key());
        }
        Extras {
            left,
            owner: self.release.author.owner.clone(),
            first_deployed: execution.record.first_deployed(),
            options: execution.rendering.stubs.clone(),
            ..Extras::default()
        }
    }

    fn stored(&self, execution: &Execution<'_>) -> Stored {
        let Release { context, identity, .. } = self.release;
        if self.operation == Operation::Install {
            context.run.state().note_installed(identity, execution.record.number());
        }
        self.release.stored(&execution.record, execution.names(), self.extras(execution))
    }
}

/// How a revision has ended, other than as deployed.
pub(super) enum Outcome {
    /// No record was made, and nothing was written.
    Unrecorded(Failure),
    Failed(Failure),
    /// The record may still be pending, for the second reason.
    Unconfirmed(Failure, Failure),
}

impl Release<'_> {
    pub(super) fn stored(
        &self,
        record: &Record,
        objects: Vec<ObjectRef>,
        extras: Extras,
    ) -> Stored {
        let outputs =
            state::outputs(self.inputs, Some(&record.revision(objects)), self.old_outputs);
        Stored::new(self.identity.id(), extras.added_to(outputs))
    }
}
