//! Diff: compares the inputs with the state, and the state with Helm's records. It renders nothing.

use std::collections::HashSet;

use k8s::openapi::Schema;
use k8s::refusal::Refusal;
use provider_core::helm::inputs::ReleaseInputs;
use provider_core::helm::record::Status;
use provider_core::helm::state::{self, Extras};
use provider_core::pulumi::value::Value;
use provider_core::run::{Removal, Replacement, StoredObject};

use super::{by_helm, note_as_held, postponed_restarts};
use crate::call::Call;
use crate::helm::release::execution::Reason;
use crate::helm::release::render::Role;
use crate::helm::release::storage::Records;
use crate::helm::release::{Context, Failure, Release};
use crate::resource::{Difference, Edit, Entry, Error, Stored};

/// Says whether the release needs an update or a replacement. `is_planned` is false for the Diff of a
/// refresh, which must neither refuse anything nor tell the run what the program has.
pub async fn diff(
    context: &Context<'_>,
    call: &Call,
    edit: &Edit,
    is_planned: bool,
) -> Result<Difference, Error> {
    let run = context.run;
    let outputs = &edit.old.outputs;
    let inputs = ReleaseInputs::parse(&edit.inputs);
    let identity = context.release_identity(&edit.old.id);
    let entries: Vec<_> = state::changes(outputs, &edit.old.inputs, &edit.inputs, &edit.ignored)
        .into_iter()
        .map(|change| Entry {
            replaces: matches!(change.path.top_key(), Some("name" | "namespace")),
            old_is_input: change.path.find(outputs).is_none(),
            kind: change.kind,
            path: change.path,
        })
        .collect();
    let is_replaced = entries.iter().any(|entry| entry.replaces);
    if is_planned {
        run.state()
            .note_stored(call.urn(), StoredObject { object: identity.clone(), is_imported: false });
        run.state().note_guard(identity.key(), inputs.guard_data());
        if is_replaced {
            check_replacement(context, call, edit, &entries).await?;
            run.state().note_replacement(call.urn(), Replacement::Planned);
        } else {
            note_as_held(run, call, &identity, &inputs, outputs);
        }
    }

    let extras = Extras::of(outputs);
    let is_not_deployed = state::status(outputs) != Status::Deployed || extras.is_unverified;
    let wants_repair = extras.drift.values().any(|wants_repair| *wants_repair);
    // An update installs a release again that has gone with its Namespace.
    let will_be_deleted = run.state().planned_removal(&identity) == Some(Removal::Deleted);
    let was_deleted = run.state().has_deleted(&identity);
    let mut forced = is_not_deployed || wants_repair || will_be_deleted || was_deleted;
    forced |= is_planned && postponed_restarts::note_diff(context, call, &extras).await;
    if !forced && entries.is_empty() {
        forced = records_need_update(context, call, &edit.old, inputs).await?;
    }
    // If the engine decides on a replacement by itself, a release that keeps its name must be
    // uninstalled first. A generated name is another one next time.
    let keeps_its_name = !is_replaced && run.state().is_named_by_program(call.urn());
    let mut difference =
        Difference { forced, delete_first: keeps_its_name, ..Difference::of(entries) };
    difference.hide_secret_keys(Schema::default(), &[&edit.old.inputs, &edit.inputs]);
    Ok(difference)
}

/// Fails if the uninstall that ends a replacement would lose data. It only warns if the new name or
/// namespace is unknown, and so may turn out to be the old one.
async fn check_replacement(
    context: &Context<'_>,
    call: &Call,
    edit: &Edit,
    entries: &[Entry],
) -> Result<(), Error> {
    if context.target.cluster().is_err() {
        return Ok(());
    }
    let old_inputs = state::inputs_of(&edit.old.outputs);
    let old_inputs = ReleaseInputs::parse(&old_inputs);
    let release =
        Release::open(context, call, "replace", &edit.old.id, old_inputs, &edit.old.outputs)?;
    let release = &release.with_present_guard();
    let checked = match Records::of(release) {
        Some(records) => check_uninstall_keeps_data(&records).await,
        None => by_helm::check_replacement(release).await,
    };
    let Err(cause) = checked else { return Ok(()) };
    if has_no_access(release, &cause) {
        return Ok(());
    }
    let is_known = |entry: &Entry| !entry.path.find(&edit.inputs).is_some_and(Value::is_unknown);
    if entries.iter().any(|entry| entry.replaces && is_known(entry)) {
        return Err(release.error("replace", cause));
    }
    call.warn(format!(
        "The name or the namespace of {} is not known yet. If it turns out to have changed, the \
         update will fail: {cause}",
        release.identity
    ));
    Ok(())
}

/// Fails if the data guard would refuse to delete any of the release's objects for a replacement.
async fn check_uninstall_keeps_data(records: &Records<'_>) -> Result<(), Failure> {
    let release = records.release;
    let history = records.history().await?;
    if history.belongs_to_another(&release.author) {
        return Ok(());
    }
    let mut objects = Vec::new();
    for record in records.load_all(history.since_deployed()).await? {
        let option_stubs = &release.extras.options;
        objects.extend(release.objects_in(record.manifest(), option_stubs, Role::Object).await?);
    }
    let groups = [objects.iter().filter(|object| object.is_guarded()).collect()];
    release.plan_deletions(&groups, &HashSet::new(), Reason::Replacement).await?;
    Ok(())
}

/// Whether Helm's records need an update although the inputs have not changed, as after a killed run,
/// which leaves the state as it was. The answer is no if the records can't be accessed.
async fn records_need_update(
    context: &Context<'_>,
    call: &Call,
    old: &Stored,
    inputs: ReleaseInputs<'_>,
) -> Result<bool, Error> {
    if context.target.cluster().is_err() {
        return Ok(false);
    }
    let release = &Release::open(context, call, "read", &old.id, inputs, &old.outputs)?;
    match records_differ_from_state(release).await {
        Ok(differ) => Ok(differ),
        Err(cause) if has_no_access(release, &cause) => Ok(false),
        Err(cause) => Err(release.error("read", cause)),
    }
}

/// Whether the release is gone, or its records are ahead of the state, unfinished or not labelled as ours.
async fn records_differ_from_state(release: &Release<'_>) -> Result<bool, Failure> {
    let Some(records) = Records::of(release) else {
        // Helm is asked only if the release may have gone with a resource that it depends on.
        let is_dependent = release.context.run.state().is_dependent(release.call.urn());
        return Ok(is_dependent && by_helm::latest(release).await?.is_none());
    };
    let history = records.history().await?;
    // An import only reads, so its first update labels the record. Until then the former stack could
    // uninstall it. A release that only Helm has written shows no sign of a former stack, and gets no
    // such update, so that its import is followed by a preview with no changes.
    let is_labelled_as_ours =
        history.author().is_some_and(|author| author.is_same_resource(&release.author));
    let may_be_in_another_stack = history.is_made_by_pulumi() && !is_labelled_as_ours;
    Ok((release.extras.is_only_imported() && may_be_in_another_stack)
        || !history.not_superseded().is_empty()
        || history.is_ahead_of(release.stored_revision(), &release.author))
}

/// Whether the failure is that the cluster can't be reached, or that the user may not read Helm's
/// records. A preview may be made like that.
fn has_no_access(release: &Release<'_>, failure: &Failure) -> bool {
    let Failure::Api(error) = failure else { return false };
    release.api().is_unreachable(error) || error.is_refusal(Refusal::is_unauthorized_verb)
}
