//! An install or an upgrade, from its rendering to its last record.
//!
//! The record is `pending-…` from before the first write until the last hook has run, so whatever
//! ends a run early leaves no revision that says `deployed` and is not.

use std::collections::HashSet;

use futures_util::FutureExt;
use futures_util::future::join_all;
use k8s::kinds;
use k8s::refusal::Refusal;
use provider_core::helm::history::{Entry, History};
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{
    FAILED, INSTALLING, INTERRUPTED, OVERTAKEN, Record, Status, UPGRADING,
};
use provider_core::helm::state::Extras;
use serde_json::json;

use crate::helm::release::execution::{Execution, IfExists, PreviousObjects};
use crate::helm::release::render::{NextRevision, PreviousRecords, Rendering, Role};
use crate::helm::release::storage::{CurrentRevision, Lock, Records, check_size};
use crate::helm::release::{Failure, Release};
use crate::resource::{Error, Stored};

/// One install or upgrade.
pub struct ReleaseOperation<'a> {
    pub release: &'a Release<'a>,
    pub records: &'a Records<'a>,
    /// The revisions before this operation.
    pub history: History,
    /// The records of [`History::since_deployed`]: the base revision first, and the latest one last.
    pub recent: Vec<Record>,
    /// `Install` or `Upgrade`.
    pub operation: Operation,
}

/// The call from Pulumi's engine that an operation serves.
#[derive(Clone, Copy)]
pub enum EngineCall {
    /// It always installs. A Create that adopts its own release goes on as an `Update`.
    Create,
    /// It upgrades, or installs again if the release is gone or its install was interrupted.
    Update,
}

/// How a revision has ended, other than as deployed.
pub enum RevisionFailure {
    /// No record was made, and nothing was written.
    Unrecorded(Failure),
    /// The record says `failed`.
    Recorded(Failure),
    /// Somebody else has acted on the release, so nothing may be cleaned up or rolled back.
    Overtaken(Failure),
    /// The last write of the record has failed too, so the record may still be pending.
    Unconfirmed { cause: Failure, record_failure: Failure },
}

impl RevisionFailure {
    pub fn into_cause(self) -> Failure {
        match self {
            Self::Unrecorded(cause)
            | Self::Recorded(cause)
            | Self::Overtaken(cause)
            | Self::Unconfirmed { cause, .. } => cause,
        }
    }
}

impl<'a> ReleaseOperation<'a> {
    /// Reads the recent records, and decides between an install and an upgrade. It writes nothing.
    pub async fn open(
        records: &'a Records<'a>,
        history: History,
        call: EngineCall,
    ) -> Result<Self, Failure> {
        let recent = records.load_all(history.since_deployed()).await?;
        let operation = match call {
            EngineCall::Create => Operation::Install,
            EngineCall::Update => Operation::of_update(&history, recent.last()),
        };
        Ok(Self { release: records.release, records, history, recent, operation })
    }

    /// [Opens](Self::open) the operation for a real run, and closes the latest revision if that is
    /// unfinished. `history` must come from [`Records::wait_for_other_runs`], so that an unfinished
    /// revision in it is a dead run's. It fails if the release has become another resource's.
    pub async fn begin(
        records: &'a Records<'a>,
        history: History,
        call: EngineCall,
    ) -> Result<Self, Failure> {
        let release = records.release;
        let mut this = Self::open(records, history, call).await?;
        let Some((entry, record)) = this.history.latest().zip(this.recent.last_mut()) else {
            return Ok(this);
        };
        if this.history.belongs_to_another(&release.author) && release.was_reinstalled(record) {
            return Err(Failure::Refused(
                "it was uninstalled, and another Pulumi resource has installed a release of that name. \
                 Give this Release another name, or take it out of the program".into(),
            ));
        }
        if entry.status.is_unfinished() {
            let status = match (entry.status, this.operation) {
                // The uninstall has deleted no object, so `atomic` may go back to this revision.
                (Status::Uninstalling, Operation::Upgrade) => Status::Superseded,
                (Status::Uninstalling, _) => Status::Uninstalled,
                _ => Status::Failed,
            };
            let stored = records.close_interrupted(entry, record, status).await?;
            this.history.set_latest(&stored);
        }
        Ok(this)
    }

    /// The revision that this operation makes.
    pub fn next_revision(&self) -> NextRevision<'_> {
        let previous = match (self.recent.first(), self.recent.last()) {
            (Some(base), Some(latest)) if self.operation == Operation::Upgrade => {
                Some(PreviousRecords { base, latest })
            }
            _ => None,
        };
        NextRevision { release: self.release, number: self.history.next_number(), previous }
    }

    /// Renders the next revision, and meanwhile reads the objects of the previous ones.
    pub async fn new_and_old_objects(&self) -> Result<(Rendering, PreviousObjects), Failure> {
        tokio::try_join!(self.next_revision().render(), self.previous_objects())
    }

    /// The objects of the previous revisions. It also fetches the schemas that writing them will need.
    async fn previous_objects(&self) -> Result<PreviousObjects, Failure> {
        let release = self.release;
        // An install under the input `replace` inherits no objects from somebody else's revisions.
        let is_own_history = self.operation == Operation::Upgrade
            || self.history.latest().is_some_and(|latest| latest.has_urn_of(&release.author));
        let records = if is_own_history { self.recent.as_slice() } else { &[] };
        let mut previous = PreviousObjects::of(release, records).await?;
        if is_own_history {
            previous.started_jobs =
                self.history.latest().map(Entry::started_jobs).unwrap_or_default();
        }
        release.spare_upgraded_crds(&mut previous).await?;

        let built_in_kinds: HashSet<_> = previous
            .base
            .iter()
            .filter(|object| object.is_served && kinds::is_built_in(&object.reference.gvk))
            .map(|object| &object.reference.gvk)
            .collect();
        let budget = self.records.budget();
        let fetches: Vec<_> =
            built_in_kinds.into_iter().map(|gvk| release.api().openapi(&budget, gvk)).collect();
        // A write that needs a schema asks again if this has failed.
        join_all(fetches).await;
        Ok(previous)
    }

    /// Renders, checks and deploys the next revision, and returns the state to store.
    pub async fn run(&self) -> Result<Stored, Error> {
        let Self { release, operation, .. } = *self;
        let fail = |cause| release.error(operation.verb(), cause);
        let (pending_status, pending_description, deployed_description) = match operation {
            Operation::Install => (Status::PendingInstall, INSTALLING, "Install complete"),
            _ => (Status::PendingUpgrade, UPGRADING, "Upgrade complete"),
        };
        if operation == Operation::Upgrade {
            release.lint_if_requested().await.map_err(fail)?;
        }
        release.write_crds(operation).await.map_err(fail)?;

        let next = self.next_revision();
        let with_stand_ins = async { Ok(next.render_with_stand_ins().boxed().await) };
        let ((mut rendering, previous), with_stand_ins) =
            tokio::try_join!(self.new_and_old_objects(), with_stand_ins).map_err(fail)?;
        let secret_fields = next.learn_secrets(&rendering, &with_stand_ins).await.map_err(fail)?;
        next.find_random_data(&mut rendering, &previous.base).boxed().await;
        rendering.record.set_status(pending_status, Some(pending_description));

        check_size(&rendering.record).map_err(fail)?;

        let mut execution = Execution::for_revision(release, operation, &rendering, &previous);
        execution.check_objects().await.map_err(fail)?;
        execution.check_guard().await.map_err(fail)?;
        self.create_namespace().await.map_err(fail)?;
        // A first install has not taken the lock yet, since its Namespace may not have existed.
        Lock::of(self.records).acquire().await.map_err(fail)?;

        let description = release.inputs.description.unwrap_or(deployed_description);
        match self.deploy_revision(&mut execution, &self.history, description).await {
            Ok(()) => {
                let mut stored = self.finish(&execution);
                secret_fields.store_in(&mut stored.outputs);
                Ok(stored)
            }
            Err(failure) => Err(self.handle_failure(&execution, failure).boxed().await),
        }
    }

    /// Creates the release's Namespace, for an install with the input `createNamespace`.
    async fn create_namespace(&self) -> Result<(), Failure> {
        let release = self.release;
        if self.operation != Operation::Install || !release.inputs.create_namespace {
            return Ok(());
        }
        let name = release.id().namespace;
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": name, "labels": {"name": name}},
        });
        for namespace in release.resolve_objects(vec![manifest], &[], Role::Object).await? {
            // For a user who may not create Namespaces, it may exist all the same. If it does not,
            // the create of the record fails.
            if let Err(failure) = release.create_object(&namespace, IfExists::Keep).await
                && !failure.object_refusal().is_some_and(Refusal::is_unauthorized_verb)
            {
                return Err(failure);
            }
        }
        Ok(())
    }

    /// Creates the pending record, runs the plan, and records the revision as
    /// `deployed`, with this `description`, or as `failed`. `history` has the revisions before it.
    pub async fn deploy_revision(
        &self,
        execution: &mut Execution<'_>,
        history: &History,
        description: &str,
    ) -> Result<(), RevisionFailure> {
        let release = execution.release;
        let is_upgrade = execution.operation == Operation::Upgrade;
        let records = &self.records.for_release(release);
        let revision = CurrentRevision::new(records, execution.record.number());
        let result = match revision.create(&execution.record, history).await {
            Ok(()) => {
                let max_history = if is_upgrade { release.inputs.max_history } else { 0 };
                match records.delete(&history.excess(max_history as usize)).await {
                    Ok(()) => execution.run(&revision).boxed().await,
                    Err(error) => Err(error.into()),
                }
            }
            // The record may have been stored although no reply came.
            Err(cause @ Failure::Api(client::Error::Stopped { .. })) => Err(cause),
            Err(cause) => return Err(RevisionFailure::Unrecorded(cause)),
        };
        let (status, description) = match &result {
            Ok(()) => (Status::Deployed, description),
            Err(_) if release.is_cancelled() => (Status::Failed, INTERRUPTED),
            Err(Failure::Overtaken(_)) => (Status::Failed, OVERTAKEN),
            Err(_) => (Status::Failed, FAILED),
        };
        execution.record.set_status(status, Some(description));
        let closed = revision.close(&execution.record).await;
        match (result, closed) {
            (Ok(()), Ok(())) => {
                self.supersede(records, &history.to_supersede(is_upgrade)).await;
                Ok(())
            }
            (Err(cause @ Failure::Overtaken(_)), _)
            | (Ok(()), Err(cause @ Failure::Overtaken(_))) => {
                execution.record.set_status(Status::Failed, None);
                Err(RevisionFailure::Overtaken(cause))
            }
            (Err(cause), Ok(())) => Err(RevisionFailure::Recorded(cause)),
            // The create that got no reply has not stored the record after all.
            (Err(cause @ Failure::Api(_)), Err(Failure::Overtaken(_)))
                if !revision.was_stored() =>
            {
                Err(RevisionFailure::Unrecorded(cause))
            }
            (result, Err(record_failure)) => {
                execution.record.set_status(Status::Unknown, None);
                let cause = result.err().unwrap_or_else(|| {
                    Failure::Refused(
                        "its objects are ready, but its revision may still be pending.".into(),
                    )
                });
                Err(RevisionFailure::Unconfirmed { cause, record_failure })
            }
        }
    }

    /// Marks these revisions as `superseded`. The new revision is deployed by now, so a failure only
    /// logs a warning. The next update makes up for it.
    pub async fn supersede(&self, records: &Records<'_>, entries: &[&Entry]) {
        for entry in entries {
            if let Err(cause) = self.supersede_one(records, entry).await {
                let warning = format!(
                    "Revision {} could not be marked as superseded: {cause}\nThe next `pulumi up` tries that again.",
                    entry.number
                );
                records.release.call.warn(warning);
            }
        }
    }

    async fn supersede_one(&self, records: &Records<'_>, entry: &Entry) -> Result<(), Failure> {
        let mut record = match self.recent.iter().find(|record| record.number() == entry.number) {
            Some(record) => record.clone(),
            None => records.load(entry).await?,
        };
        record.set_status(Status::Superseded, None);
        // `maxHistory` may have removed the record, or the reply to a first attempt may have been lost.
        let is_harmless = |refusal: &Refusal| refusal.is_object_missing() || refusal.is_conflict();
        match records.update(&records.budget(), entry, &record, &json!({})).await {
            Err(error) if !error.is_refusal(is_harmless) => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Our own outputs after `execution`. An object that an earlier upgrade has left for its data is
    /// no longer listed as left once the chart has it again.
    pub fn extras_after(&self, execution: &Execution<'_>) -> Extras {
        let mut left = self.release.extras.left.clone();
        for object in &execution.rendering.objects {
            left.remove(&object.reference.key());
        }
        Extras {
            left,
            owner: self.release.author.owner.clone(),
            first_deployed: execution.record.first_deployed(),
            options: execution.rendering.option_stubs.clone(),
            ..Extras::default()
        }
    }

    /// The state to store for the revision that `execution` has made, deployed or not. After an
    /// install it also tells the run, so that the Delete of a replaced resource spares the release.
    pub fn finish(&self, execution: &Execution<'_>) -> Stored {
        let release = self.release;
        if self.operation == Operation::Install {
            release
                .context
                .run
                .state()
                .note_installed(&release.identity, execution.record.number());
        }
        release.state_for(
            &execution.record,
            execution.declared_names(),
            self.extras_after(execution),
        )
    }
}
