//! Asks the server which changes are none, and which an update can't make.

use k8s::object::Json;
use k8s::openapi::Schema;
use k8s::refusal::Refusal;
use provider_core::options::put_back;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{
    Change, DryRun, DryRunResult, DryRuns, EarlierWrites, Forecast, Mutable, Replace,
    changes_identity, has_no_effect_in, holds_data, replacement,
};
use provider_core::resource::equality::KindSchema;
use provider_core::resource::state::without_bookkeeping;
use provider_core::run::KeptDryRun;

use super::write::ObjectWriter;
use crate::cluster::{Context, WriteError};
use crate::model::{Method, Update};

/// The changes, and what the server has said about them.
pub struct Plan<'a> {
    update: &'a Update,
    shape: KindSchema<'a>,
    /// Each change, with the rule for when it replaces the object.
    changes: Vec<(Change, Replace)>,
    dry_runs: DryRuns,
}

impl<'a> Plan<'a> {
    /// Lists the changes. The server is not asked until [`Plan::ask_server`].
    pub fn new(update: &'a Update, schema: Schema<'a>, mutable: Mutable) -> Self {
        let shape = update.comparison(schema).shape();
        let live = &update.old.state.live;
        let with_rule = |change: Change| {
            let rule = match update.desired.method {
                Method::Object(_) => {
                    replacement(&change, shape, live, &update.desired.inputs, mutable)
                }
                Method::Patch if changes_identity(&change, shape.gvk, live) => Replace::ByPolicy,
                Method::Patch => Replace::Never,
            };
            (change, rule)
        };
        let changes = update.changes(schema).into_iter().map(with_rule).collect();
        let dry_runs = DryRuns { update: DryRunResult::NotAsked, create: DryRunResult::NotAsked };
        Self { update, shape, changes, dry_runs }
    }

    /// Each change, and whether it replaces the object.
    pub fn decide(self) -> impl Iterator<Item = (Change, bool)> {
        let replaces = self.replaces(&self.dry_runs);
        self.changes.into_iter().map(|(change, _)| change).zip(replaces)
    }

    fn live(&self) -> &'a Value {
        &self.update.old.state.live
    }

    /// For each change, whether it replaces the object if the dry runs have these results.
    fn replaces(&self, dry_runs: &DryRuns) -> Vec<bool> {
        dry_runs.replace(&self.changes, self.shape.gvk, self.live())
    }

    /// The changes that replace the object if the dry runs have these results.
    fn replacing(&self, dry_runs: &DryRuns) -> impl Iterator<Item = &(Change, Replace)> {
        self.changes
            .iter()
            .zip(self.replaces(dry_runs))
            .filter_map(|(change, replaces)| replaces.then_some(change))
    }

    /// Whether the dry runs so far mean a replacement.
    fn is_replacement(&self) -> bool {
        self.replacing(&self.dry_runs).next().is_some()
    }

    fn any_change(&self, test: impl Fn(&Change, Replace) -> bool) -> bool {
        self.changes.iter().any(|(change, rule)| test(change, *rule))
    }

    /// Spends a dry run only on a change that may be none, or that may replace the object under its name.
    pub async fn ask_server(&mut self, context: Context<'_>) -> Result<(), client::Error> {
        let is_other_object =
            self.any_change(|change, _| changes_identity(change, self.shape.gvk, self.live()));
        let has_question = self
            .any_change(|change, rule| change.needs_dry_run.is_some() || rule != Replace::Never);
        if is_other_object || !has_question {
            return Ok(());
        }
        let inputs = &self.update.desired.inputs;
        // The known changes alone may replace the object, so the server is asked about those.
        if inputs.contains_unknown() {
            let is_known =
                |change: &Change| !change.path.find(inputs).is_some_and(Value::contains_unknown);
            let may_replace =
                self.any_change(|change, rule| rule != Replace::Never && is_known(change));
            if !may_replace || self.is_replacement() {
                return Ok(());
            }
        }
        let Ok(body) = self.update.known_body() else { return Ok(()) };
        let is_replaced_by_policy = self
            .any_change(|change, rule| rule == Replace::ByPolicy && change.needs_dry_run.is_none());
        if !is_replaced_by_policy {
            self.ask_about_update(context, &body).await?;
        }
        self.ask_about_create(context, body).await
    }

    /// Sends the update as a dry run, and drops each doubtful change that turns out to change nothing.
    /// The run keeps the reply, so that the preview of the update need not ask again.
    async fn ask_about_update(
        &mut self,
        context: Context<'_>,
        body: &Json,
    ) -> Result<(), client::Error> {
        let update = self.update;
        let writer = ObjectWriter::for_update(context, update, true);
        let send = async |writer: &ObjectWriter<'_>| {
            let resource = context.resolve(&update.desired.object.gvk).await?;
            writer.update(&resource, body.clone(), update).await
        };
        let mut reply = send(&writer).await;
        let warnings = writer.writer.take_warnings();
        let reusable = reply.as_ref().ok().cloned();
        // A conflict hides whether the object could take the change.
        let has_conflicts = |refusal: &Refusal| !refusal.conflicts().is_empty();
        if reply.as_ref().is_err_and(|error| error.refusal().is_some_and(has_conflicts)) {
            reply = send(&writer.forced()).await;
        }
        let reply = as_dry_run(reply);
        self.dry_runs.update = result_of(context, &reply)?;
        if let Ok(DryRun::Accepted(result)) = reply {
            let mut result = Value::from(result);
            put_back(&mut result, &update.old.state.inputs);
            let seen = without_bookkeeping(self.live().clone());
            let result = without_bookkeeping(result);
            let mut is_void = has_no_effect_in(self.shape, &seen, &result);
            self.changes.retain(|(change, _)| change.needs_dry_run.is_none() || !is_void(change));
        }
        if let Some(reply) = reusable
            && !self.changes.is_empty()
        {
            let dry_run = KeptDryRun { body: body.clone(), reply, warnings };
            context.run.state().keep_dry_run(context.call.urn(), dry_run);
        }
        Ok(())
    }

    /// Sends a create as a dry run, if a valid new object would replace the old one. It warns if the
    /// answer stops that replacement.
    async fn ask_about_create(
        &mut self,
        context: Context<'_>,
        body: Json,
    ) -> Result<(), client::Error> {
        let if_valid =
            DryRuns { update: self.dry_runs.update.clone(), create: DryRunResult::Valid };
        let Some(path) = self.replacing(&if_valid).next().map(|(change, _)| change.path.clone())
        else {
            return Ok(());
        };
        let writer = ObjectWriter::for_update(context, self.update, true);
        let live = self.live();
        let resolve = || context.resolve(&self.update.desired.object.gvk);

        // The update may be invalid only together with a field that another manager has set.
        let is_only_refused =
            self.replacing(&if_valid).all(|(_, rule)| *rule == Replace::IfRefused);
        if is_only_refused && !holds_data(self.shape.gvk) {
            let send_whole = async { writer.dry_run_whole(&resolve().await?, body.clone()).await };
            let reply = as_dry_run(send_whole.await);
            let result = result_of(context, &reply)?;
            if !matches!(result, DryRunResult::Invalid(_)) {
                self.dry_runs.update = result;
                return Ok(());
            }
        }
        let send_create = async { writer.dry_run_create(&resolve().await?, body, live).await };
        let reply = as_dry_run(send_create.await);
        self.dry_runs.create = result_of(context, &reply)?;
        if self.is_replacement() {
            return Ok(());
        }
        let cause = match reply {
            Ok(DryRun::Accepted(_)) => return Ok(()),
            // The update fails with the same words.
            Ok(DryRun::Refused(_)) if self.dry_runs.is_invalid_either_way() => return Ok(()),
            Ok(DryRun::Refused(refusal)) if refusal.exceeds_quota() => format!(
                "a quota has no room for the new object beside the old one: {refusal}. To delete the old one \
                 first, with any data that it holds, list the field in the resource's `replaceOnChanges` option"
            ),
            Ok(DryRun::Refused(refusal)) => {
                format!("the server would refuse the new object: {refusal}")
            }
            Err(error) => format!("the dry run of the new object failed: {error}"),
        };
        let object = &self.update.old.object;
        context
            .call
            .warn(format!("{object} is not replaced for the change to {path}, because {cause}"));
        Ok(())
    }
}

/// Takes a refusal for an answer, and leaves any other error one.
fn as_dry_run(reply: Result<Json, WriteError>) -> Result<DryRun, WriteError> {
    match reply {
        Ok(object) => Ok(DryRun::Accepted(object)),
        Err(WriteError::Api(client::Error::Refused { refusal, .. })) => {
            Ok(DryRun::Refused(refusal))
        }
        Err(error) => Err(error),
    }
}

/// What a reply means for the plan. A failed request is inconclusive, and never a refusal.
/// Only Ctrl-C or a timeout fails the Diff.
fn result_of(
    context: Context<'_>,
    reply: &Result<DryRun, WriteError>,
) -> Result<DryRunResult, client::Error> {
    match reply {
        // The server's own admission may want what a preview has not really written, such as a
        // PriorityClass.
        Ok(dry_run @ DryRun::Refused(refusal))
            if context.run.state().is_preview()
                && !refusal.is_denial()
                && Forecast::of(refusal, EarlierWrites::Unrelated) == Forecast::MayFail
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
