//! Diff: what new inputs would change, and whether that takes a new object.

use client::ApiResource;
use k8s::object::{Json, Object, items};
use provider_core::options::{Options, is_option_path, put_back};
use provider_core::pulumi::path::{Path, Step};
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{
    Change, DryRun, DryRunResult, DryRuns, Kind, Mutable, Replace, changes_identity, data_at_risk,
    omit_collisions, replacement,
};
use provider_core::resource::naming::{self, NAME, NAMESPACE};
use provider_core::resource::normalize::is_extension;

use super::write::{WriteError, Writer};
use super::{Context, Method, Update};
use crate::call::Call;
use crate::resource::{Difference, Entry, Error};
use crate::run::{Removal, Run};

pub async fn diff(context: Context<'_>, update: &Update) -> Result<Difference, Error> {
    let fail = |cause| Error::cannot("plan the update of", &update.old.object, cause);
    let mut plan = Plan::new(context.run, update);
    plan.ask_server(context).await.map_err(fail)?;
    let mut entries = plan.entries();
    if is_unready_job(context, update).await.map_err(fail)? {
        let path = Path::of(&["metadata", "annotations", &Options::REPLACE_UNREADY.annotation()]);
        entries.retain(|entry| entry.path != path);
        entries.push(Entry { path, kind: Kind::Update, replaces: true, old_is_input: true });
    }
    warn_of_data_loss(context.call, update, &entries);
    let (replacements, old) = (&context.run.replacements, &update.old);
    replacements.note_stored(&old.object, &old.state.live);
    if entries.iter().any(|entry| entry.replaces) {
        replacements.note_replaced(context.call.urn(), &old.object, &old.state.inputs);
    }
    let removal = removal(context, update).await.map_err(fail)?;
    if removal == Some(Removal::Deleted) {
        let path = Path::of(&["metadata", "uid"]);
        entries.push(Entry { path, kind: Kind::Update, replaces: true, old_is_input: false });
    }
    Ok(Difference { forced: removal == Some(Removal::Recreated), ..difference(update, entries) })
}

/// With no cluster to ask, the fields that never change give the plan.
pub fn diff_offline(run: &Run, call: &Call, update: &Update) -> Difference {
    let entries = Plan::new(run, update).entries();
    warn_of_data_loss(call, update, &entries);
    difference(update, entries)
}

/// The changes, and what the server has said about them.
struct Plan<'a> {
    update: &'a Update,
    mutable: Mutable,
    changes: Vec<Change>,
    dry_runs: DryRuns,
}

impl<'a> Plan<'a> {
    fn new(Run { config, .. }: &Run, update: &'a Update) -> Self {
        Self {
            update,
            mutable: Mutable {
                config_maps: config.config_map_mutable,
                secrets: config.secret_mutable,
            },
            changes: update.changes(),
            dry_runs: DryRuns { update: DryRunResult::NotAsked, create: DryRunResult::NotAsked },
        }
    }

    fn live(&self) -> &'a Value {
        &self.update.old.state.live
    }

    fn changes_identity(&self, change: &Change) -> bool {
        changes_identity(change, &self.update.old.object.gvk, self.live())
    }

    fn by_table(&self, change: &Change) -> Replace {
        let Update { old, desired, .. } = self.update;
        match desired.method {
            Method::Object(_) => {
                replacement(change, &old.object.gvk, self.live(), &desired.inputs, self.mutable)
            }
            Method::Patch if self.changes_identity(change) => Replace::Yes,
            Method::Patch => Replace::No,
        }
    }

    /// Spends a dry run only on a change that may be none, or that may replace the object under its name.
    async fn ask_server(&mut self, context: Context<'_>) -> Result<(), client::Error> {
        let (update, live) = (self.update, self.live());
        let is_undecided =
            |change: &Change| change.doubt.is_some() || self.by_table(change) != Replace::No;
        if self.changes.iter().any(|it| self.changes_identity(it))
            || !self.changes.iter().any(is_undecided)
        {
            return Ok(());
        }
        let Ok(body) = update.desired.body() else { return Ok(()) };
        let writer = Writer::new(context, &update.desired, true);

        let reply = dry_run(&writer, async |resource| {
            writer.dry_run_update(&resource, body.clone(), update).await
        })
        .await;
        self.dry_runs.update = result_of(context, &reply)?;
        if let Ok(DryRun::Accepted(result)) = reply {
            let mut result = Value::from(result);
            put_back(&mut result, &update.old.state.inputs);
            self.changes.retain(|it| {
                it.doubt.is_none() || !it.is_void(&update.old.object.gvk, live, &result)
            });
        }

        let may_replace = |change: &&Change| {
            let by_table = self.by_table(change);
            self.dry_runs.replace(by_table, change, live)
                || by_table != Replace::No && self.dry_runs.update.may_be_about(&change.path, live)
        };
        let Some(change) = self.changes.iter().find(may_replace) else { return Ok(()) };
        let mut body = body;
        omit_collisions(&mut body, live);
        let reply =
            dry_run(&writer, async |resource| writer.dry_run_create(&resource, body).await).await;
        self.dry_runs.create = result_of(context, &reply)?;
        if self.dry_runs.replace(self.by_table(change), change, live) {
            return Ok(());
        }
        let cause = match reply {
            Ok(DryRun::Accepted(_)) => return Ok(()),
            Ok(DryRun::Refused(refusal)) if refusal.is_already_exists() => return Ok(()),
            Ok(DryRun::Refused(refusal)) => {
                format!("the server would refuse the new object: {refusal}")
            }
            Err(error) => format!("the dry run of the new object failed: {error}"),
        };
        context.call.warn(format!(
            "{} is not replaced for the change to {}, because {cause}",
            update.old.object, change.path
        ));
        Ok(())
    }

    fn entries(&self) -> Vec<Entry> {
        let replaces = |change| self.dry_runs.replace(self.by_table(change), change, self.live());
        self.changes.iter().map(|change| entry(change.clone(), replaces(change))).collect()
    }
}

async fn dry_run(
    writer: &Writer<'_>,
    send: impl AsyncFnOnce(ApiResource) -> Result<Json, WriteError>,
) -> Result<DryRun, WriteError> {
    match send(writer.context.resolve(&writer.object().gvk).await?).await {
        Ok(object) => Ok(DryRun::Accepted(object)),
        Err(WriteError::Api(client::Error::Refused { refusal, .. })) => {
            Ok(DryRun::Refused(refusal))
        }
        Err(error) => Err(error),
    }
}

/// A failed request is inconclusive, and never a refusal. Only Ctrl-C or a timeout fails the Diff.
fn result_of(
    context: Context<'_>,
    reply: &Result<DryRun, WriteError>,
) -> Result<DryRunResult, client::Error> {
    match reply {
        // The server's own admission may want what a preview has not really written, such as a PriorityClass.
        Ok(dry_run @ DryRun::Refused(refusal))
            if context.run.ledger.is_previewing()
                && !refusal.is_denial()
                && DryRunResult::from(dry_run) == DryRunResult::Denied =>
        {
            Ok(DryRunResult::Inconclusive)
        }
        Ok(dry_run) => Ok(dry_run.into()),
        Err(WriteError::Api(error @ client::Error::Stopped { .. })) => Err(error.clone()),
        Err(WriteError::Api(error)) if context.api().is_unreachable(error) => {
            Ok(DryRunResult::NotAsked)
        }
        Err(_) => Ok(DryRunResult::Inconclusive),
    }
}

fn entry(change: Change, replaces: bool) -> Entry {
    // The outputs spell `x-kubernetes-*` keys differently, and only the inputs are sure to have an option.
    let old_is_input = change.kind == Kind::Delete
        || is_option_path(&change.path)
        || change.path.0.iter().any(|step| matches!(step, Step::Key(key) if is_extension(key)));
    Entry { path: change.path, kind: change.kind, replaces, old_is_input }
}

fn difference(update: &Update, entries: Vec<Entry>) -> Difference {
    let delete_first = entries.iter().any(|entry| entry.replaces) && keeps_its_name(update);
    Difference { delete_first, ..Difference::of(entries) }
}

fn warn_of_data_loss(call: &Call, Update { old, desired, .. }: &Update, entries: &[Entry]) {
    let cause = entries.iter().find(|entry| entry.replaces);
    if let (Some(cause), Some(data), Method::Object(_)) =
        (cause, data_at_risk(&old.object.gvk, &old.state.live), desired.method)
    {
        call.warn(format!("Changing {} replaces {}. That deletes {data}.", cause.path, old.object));
    }
}

/// Whether the new object would have the old one's name, so that the old one must go first.
fn keeps_its_name(Update { old, desired, .. }: &Update) -> bool {
    let namespace = desired.inputs.at(&NAMESPACE);
    let stays = |old| !namespace.is_unknown() && namespace.text().unwrap_or("default") == old;
    desired.inputs.at(&NAME).as_str() == Some(&old.object.name)
        && !naming::is_named_by_go(&desired.inputs)
        && old.object.namespace.as_deref().is_none_or(stays)
}

/// Asks the server only about an object that a replacement may have taken with it.
async fn removal(
    context: Context<'_>,
    Update { old, .. }: &Update,
) -> Result<Option<Removal>, client::Error> {
    let replacements = &context.run.replacements;
    // A Job with a time to live goes by itself, and must not run again for that.
    let may_be_gone = replacements.has_deleted(&old.object)
        || replacements.predates_its_parent(&old.object, &old.state.live)
        || replacements.is_dependent(context.call.urn())
            && old.state.live.at(&["spec", "ttlSecondsAfterFinished"]).is_null();
    let planned = replacements.planned_removal(&old.object);
    if planned.is_some() || !may_be_gone {
        return Ok(planned);
    }
    Ok(match context.api().find(context.budget(), &old.object).await {
        Ok(Some((_, live))) if live.is_being_deleted() => Some(Removal::Deleted),
        Ok(Some((_, live))) if old.state.uid().is_none_or(|uid| live.uid() == Some(uid)) => None,
        Ok(Some(_)) => Some(Removal::Recreated),
        Ok(None) => Some(Removal::Deleted),
        Err(error) if context.api().is_unreachable(&error) => None,
        Err(error) => return Err(error),
    })
}

/// For `replaceUnready`. A preview may be made without its cluster.
async fn is_unready_job(
    context: Context<'_>,
    Update { desired, .. }: &Update,
) -> Result<bool, client::Error> {
    let is_job = desired.object.gvk.group_kind() == ("batch", "Job");
    if !desired.options.replace_unready || !is_job || desired.method == Method::Patch {
        return Ok(false);
    }
    let is_complete = |it: &Json| it["type"] == "Complete" && it["status"] == "True";
    match context.api().find(context.budget(), &desired.object).await {
        Ok(found) => Ok(found
            .is_some_and(|(_, job)| !items(&job["status"]["conditions"]).iter().any(is_complete))),
        Err(error) if context.api().is_unreachable(&error) => Ok(false),
        Err(error) => Err(error),
    }
}
