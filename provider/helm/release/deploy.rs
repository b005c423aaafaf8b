//! Create and Update: an install or an upgrade, and what follows its failure.
//!
//! The record is `pending-…` from before the first write until the last hook has run, so whatever
//! ends a run early leaves no revision that says `deployed` and is not.

use std::collections::HashSet;

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use k8s::kinds;
use k8s::object::ObjectRef;
use k8s::refusal::Refusal;
use provider_core::helm::history::{Entry, History};
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{INTERRUPTED, Record, Status};
use provider_core::helm::state::{self, Extras};
use provider_core::options::{self, Options};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use serde_json::json;

use super::execution::{Earlier, Execution};
use super::lock::Lock;
use super::members::Role;
use super::records::Records;
use super::render::{Previous, Rendering};
use super::{Context, Failure, Release, by_helm, preview};
use crate::call::Call;
use crate::resource::{Edit, Error, Stored};
use crate::run::Owner;

pub async fn create(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
    preview: bool,
) -> Result<Stored, Error> {
    let [namespace, name] =
        ["namespace", "name"].map(|key| inputs.get(key).text().unwrap_or_default());
    let release = Release::open(
        context,
        call,
        "install",
        &format!("{namespace}/{name}"),
        inputs,
        &Value::Null,
    );
    if preview {
        return preview::preview(release.ok(), inputs, &Value::Null).await;
    }
    let release = &release?.into_owner(None);
    let _work = context.run.ledger.begin(&release.identity);
    let Some(records) = &Records::of(release) else { return by_helm::deploy(release).await };
    let begin = async {
        Deployment::begin(records, reclaim(records).await?, Some(Operation::Install)).await
    };
    begin.await.map_err(|cause| release.error("install", cause))?.run().await
}

pub async fn update(
    context: &Context<'_>,
    call: &Call,
    edit: Edit,
    preview: bool,
) -> Result<Stored, Error> {
    let Edit { old, mut inputs, ignored } = edit;
    if ignored.contains(&Path::of(&["version"])) && old.outputs.get("version").text().is_some() {
        inputs.set(&["version"], old.outputs.get("version").clone());
    }
    let changes = state::changes(&old.outputs, &old.inputs, &inputs, &ignored);
    let is_same_chart = changes.iter().all(|change| change.path.top_key() == Some(options::INPUT));
    let release = Release::open(context, call, "upgrade", &old.id, &inputs, &old.outputs)
        .map(|it| Release { is_same_chart, ..it });
    if preview {
        return preview::preview(release.ok(), &inputs, &old.outputs).await;
    }
    let release = release?;
    let _work = context.run.ledger.begin(&release.identity);
    let Some(records) = &Records::of(&release) else { return by_helm::deploy(&release).await };
    let fail = |cause: Failure| release.error("upgrade", cause);
    let history = async { records.settled(records.history().await?).await }.await.map_err(fail)?;
    let (is_current, owner) =
        (release.is_current(&history), &release.clone().into_owner(history.author()));
    let records = &records.for_release(owner);
    let deployment = Deployment::begin(records, history, None).await.map_err(fail)?;
    if is_current { deployment.keep_revision().await } else { deployment.run().await }
}

/// The history that a create may go on from: none, that of its own install which never came up, or what `replace` allows.
async fn reclaim(records: &Records<'_>) -> Result<History, Failure> {
    let Release { call, author, identity, .. } = records.release;
    let mut history = records.history().await?;
    if history.latest().is_some_and(|it| it.has_urn_of(author)) {
        history = records.settled(history).await?;
    }
    let Some(latest) = history.latest() else { return Ok(history) };
    let (is_own, is_free) =
        (latest.has_urn_of(author), matches!(latest.status, Status::Uninstalled | Status::Failed));
    let never_came_up = history.last_good().is_none() || latest.status == Status::Uninstalling;
    if is_own && never_came_up || is_free && records.release.is_on("replace") {
        return Ok(history);
    }
    let maker = if is_own { ", from a run of this resource that could not record it" } else { "" };
    let replace = if is_free { " set replace: true," } else { "" };
    Err(Failure::Refused(format!(
        "it already exists{maker} (revision {}, {}). Choose another name,{replace} or adopt it with\n  pulumi import {} {:?} {}",
        latest.number,
        latest.status,
        token::RELEASE,
        Urn::parse(call.urn()).name,
        identity.id(),
    )))
}

/// One install or upgrade.
pub(super) struct Deployment<'a> {
    pub release: &'a Release<'a>,
    records: &'a Records<'a>,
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
    async fn begin(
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
            records.abandon(entry, record).await?;
            deployment.history = records.history().await?;
        }
        Ok(deployment)
    }

    pub fn previous(&self) -> Option<Previous<'_>> {
        let (base, latest) = self.recent.first().zip(self.recent.last())?;
        (self.operation == Operation::Upgrade).then_some(Previous { base, latest })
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
        let values = release.values()?;
        tokio::try_join!(
            release.render(&values, self.history.next_number(), self.previous()),
            earlier
        )
    }

    async fn run(&self) -> Result<Stored, Error> {
        let Self { release, operation, .. } = *self;
        let fail = |cause| release.error(operation.verb(), cause);
        self.lay_ground().await.map_err(fail)?;
        let (mut rendering, earlier) = self.prepare().await.map_err(fail)?;
        let (status, [pending, complete]) = match operation {
            Operation::Install => {
                (Status::PendingInstall, ["Initial install underway", "Install complete"])
            }
            _ => (Status::PendingUpgrade, ["Preparing upgrade", "Upgrade complete"]),
        };
        rendering.record.set_status(status, Some(pending));
        let mut execution = Execution::new(release, operation, &rendering, &earlier);
        execution.inspect().await.map_err(fail)?;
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
        let (failure, stored) = (failure.to_string(), self.stored(&execution));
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
            None => self.clean_up(&self.records.for_release(release), &execution).boxed().await,
        };
        Err(match cleaned {
            Ok(Some(undone)) => error(format!("\nThe release was {undone}, since atomic is set.")),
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
    async fn deploy(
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
        let failure = match &result {
            Ok(()) => None,
            Err(_) if release.is_cancelled() => Some(INTERRUPTED.into()),
            Err(cause) => Some(release.call.mask(&format!(
                "Failed: {}",
                cause.to_string().lines().next().unwrap_or_default()
            ))),
        };
        match &failure {
            None => execution.record.set_status(Status::Deployed, Some(description)),
            Some(failure) => execution.record.set_status(Status::Failed, Some(failure)),
        }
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
    async fn supersede(&self, records: &Records<'_>, entries: &[&Entry]) {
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

    /// `cleanupOnFail` and `atomic`. Says what the latter has done.
    async fn clean_up(
        &self,
        records: &Records<'_>,
        failed: &Execution<'_>,
    ) -> Result<Option<String>, Failure> {
        let release = records.release;
        if self.operation == Operation::Upgrade && release.is_on("cleanupOnFail") {
            release.survey(&[failed.created()], &HashSet::new()).await?.prune().await?;
        }
        if !release.is_on("atomic") {
            return Ok(None);
        }
        let history = records.history().await?;
        if history.next_number() != failed.record.number() + 1 {
            return Err(Failure::LockLost(failed.record.number()));
        }
        if self.operation == Operation::Install {
            super::delete::uninstall(
                records,
                &history,
                failed.record.clone(),
                &failed.rendering.stubs,
                failed.runs_hooks,
            )
            .await?;
            return Ok(Some("uninstalled".into()));
        }
        let good = history
            .last_good()
            .ok_or_else(|| Failure::Refused("no earlier revision ever came up".into()))?;
        release.call.status(format!("Rolling back to revision {}", good.number));
        let (record, stubs) = (
            records.load(good).await?.restored(&failed.record, Timestamp::now()),
            release.extras.options.clone(),
        );
        let rendering = Rendering {
            members: release.members(record.manifest(), &stubs, Role::Object).await?,
            record,
            stubs,
        };
        let failed_since =
            failed.earlier.failed.iter().chain(&failed.earlier.base).cloned().collect();
        let earlier = Earlier {
            base: failed.rendering.members.clone(),
            failed: failed_since,
            is_uncertain: true,
            ..*failed.earlier
        };
        let mut rollback = Execution::new(release, Operation::Rollback, &rendering, &earlier);
        match self.deploy(&mut rollback, &history, &format!("Rollback to {}", good.number)).await {
            Ok(()) => Ok(Some(format!("rolled back to revision {}", good.number))),
            Err(
                Outcome::Unrecorded(cause)
                | Outcome::Failed(cause)
                | Outcome::Unconfirmed(cause, _),
            ) => Err(cause),
        }
    }

    /// The chart and its values are as they were, so no revision is made. It labels the record as
    /// this resource's, repairs what has drifted, and waits by today's options.
    async fn keep_revision(&self) -> Result<Stored, Error> {
        let Self { release, records, .. } = *self;
        let fail = |cause| release.error("update", cause);
        let (Some(entry), Some(record)) = (self.history.latest(), self.recent.last()) else {
            return self.run().await;
        };
        let (Rendering { stubs, .. }, earlier) = self.prepare().await.map_err(fail)?;
        let members =
            release.members(record.manifest(), &stubs, Role::Object).await.map_err(fail)?;
        let rendering = Rendering { record: record.clone(), stubs, members };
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
            match (drift.get_mut(&member.object.to_string()), member.options.repair_drift) {
                (Some(_), true) if result.is_ok() => drop(drift.remove(&member.object.to_string())),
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

    fn extras(&self, execution: &Execution<'_>) -> Extras {
        Extras {
            owner: self.release.author.owner.clone(),
            first_deployed: execution.record.first_deployed(),
            options: execution.rendering.stubs.clone(),
            ..Extras::default()
        }
    }

    fn stored(&self, execution: &Execution<'_>) -> Stored {
        let Release { context, identity, .. } = self.release;
        if self.operation == Operation::Install {
            context
                .run
                .ledger
                .note_owner(identity, Owner::Installed { revision: execution.record.number() });
        }
        self.release.stored(&execution.record, execution.names(), self.extras(execution))
    }
}

/// How a revision has ended, other than as deployed.
enum Outcome {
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

    /// Whether the cluster has deployed what the inputs ask for, by all that the state knows.
    pub(super) fn is_current(&self, history: &History) -> bool {
        let is_stored = |latest: &Entry| match state::status(self.old_outputs) {
            // The reply to the record's last write was lost.
            Status::Unknown => {
                latest.number == self.stored_revision() && latest.has_urn_of(&self.author)
            }
            status => status == Status::Deployed,
        };
        self.is_same_chart
            && history.latest().is_some_and(|it| it.status == Status::Deployed && is_stored(it))
            && !history.is_ahead_of(self.stored_revision(), &self.author)
    }
}
