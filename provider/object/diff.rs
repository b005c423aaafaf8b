//! Diff: what new inputs would change, and whether that takes a new object.

use futures_util::FutureExt;
use k8s::kinds;
use k8s::object::Object;
use k8s::openapi::Schema;
use k8s::views::ConfigObject;
use provider_core::component::known_json;
use provider_core::options::{Options, is_option_path};
use provider_core::pulumi::path::{Path, Step};
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{Change, Kind, Mutable, align_lists, data_at_risk};
use provider_core::resource::drift::report::up_to_secret;
use provider_core::resource::normalize::is_extension;
use provider_core::resource::ownership::{MANAGER_PREFIX, unfinished_create};
use provider_core::resource::state::has_secret_in_clear;
use provider_core::rollout::consumer::is_config;
use provider_core::run::{Holding, Removal, Replacement, StoredObject};
use provider_core::safety::can_hold_data;

use super::guard;
use super::plan::Plan;
use crate::call::Call;
use crate::cluster::{Context, announce_import};
use crate::features::drift;
use crate::features::jobs::is_unready_job;
use crate::features::restart::{Restart, new_data, wait_for_configs, warn_of_old_data};
use crate::features::volume_growth;
use crate::model::{Error, Existing, Method, Update};
use crate::resource::{Difference, Entry};
use crate::run::Run;

/// Lists the changes, says which of them replace the object, and tells the run of the plan.
///
/// `is_planned` is false in a refresh, which must neither show a restart as drift nor refuse anything.
pub async fn diff(
    context: Context<'_>,
    update: &Update,
    is_planned: bool,
) -> Result<Difference, Error> {
    let Context { run, call, .. } = context;
    let old = &update.old;
    let fail = |cause| Error::cannot("plan the update of", &old.object, cause);
    run.state().note_no_orphan(&old.object, &old.state.metadata());
    run.state().note_age(&old.object, &old.state.live);
    if is_planned {
        wait_for_configs(context, old).await;
    }
    let mut entries =
        changed_entries(context, update, update.mutable(&run.config)).await.map_err(fail)?;
    if is_planned && replaces(&entries) {
        entries = guard_replacement(context, update, entries).boxed().await?;
    }
    if is_unready_job(context, update).await.map_err(fail)? {
        let path = Path::of(&["metadata", "annotations", &Options::REPLACE_UNREADY.annotation()]);
        entries.retain(|entry| entry.path != path);
        entries.push(Entry { path, kind: Kind::Update, replaces: true, old_is_input: true });
    }
    warn_of_data_loss(call, update, &entries);
    // Without a change the engine keeps the outputs as they are.
    if entries.is_empty() && has_secret_in_clear(&old.state.inputs, &update.desired.inputs) {
        call.warn(format!("A value of {} is now secret, but the state still has it in plain text. Run `pulumi up --refresh` to encrypt it.", old.object));
    }
    let removal = find_removal(context, update).await.map_err(fail)?;
    if is_planned {
        note_plan(run, call, update, replaces(&entries), removal);
    }
    if removal == Some(Removal::Deleted) {
        let path = Path::of(&["metadata", "uid"]);
        entries.push(Entry { path, kind: Kind::Update, replaces: true, old_is_input: false });
    }
    warn_of_old_data(context, old, &entries);
    for path in update.kept_empty_strings.iter().filter(|_| is_planned) {
        call.warn(format!(
            "{path} is null in the program, but stays \"\" on the cluster, as an earlier update wrote it. To \
             remove it, leave the key out."
        ));
    }
    let restart = Restart::due(context, update);
    let restarts = match &restart {
        Some(restart) => entries.is_empty() && !restart.is_done().await,
        None => is_planned && new_data::note_diff(context, update, &entries).await,
    };
    if !is_planned {
        drift::report(call, update, &entries);
    }
    let additions = old.state.additions_to_remove(&update.ignored);
    let forced = removal == Some(Removal::Recreated)
        || (is_planned && has_mark_of_create(update))
        || !additions.is_empty()
        || restarts
        || (is_planned && entries.is_empty() && volume_growth::needs_update(context, update).await)
        || (is_planned && declares_kept_replicas(update));
    let mut difference = Difference { forced, ..difference(update, entries) };
    show_other_reasons(update, &mut difference.entries, &additions, restarts && restart.is_some());
    if has_change_in_secret(update, &difference) {
        let document = context.openapi(&old.object.gvk).await.unwrap_or_default();
        difference.hide_secret_keys(document.schema(&old.object.gvk), &both_inputs(update));
    }
    Ok(difference)
}

/// Whether the path of an entry may have a key of a secret map. The keys of a Secret stay readable, as
/// they are in `kubectl describe`: its data is a secret map whatever the program says.
fn has_change_in_secret(update: &Update, difference: &Difference) -> bool {
    let is_in_secret =
        |entry: &Entry| both_inputs(update).iter().any(|inputs| entry.path.is_secret_in(inputs));
    !kinds::is_secret(&update.old.object.gvk) && difference.entries.iter().any(is_in_secret)
}

/// The old inputs and the new.
fn both_inputs(update: &Update) -> [&Value; 2] {
    [&update.old.engine_inputs, &update.desired.inputs]
}

/// Adds entries for the `additions` that the update removes, and for a restart. For an update without
/// any entry, the engine prints all of the inputs.
///
/// `replaceOnChanges` can turn any entry into a replacement, and the engine does not tell us of that option.
/// So an object whose replacement could lose data gets none of these, and a restart gets a path that only `*` covers.
fn show_other_reasons(
    update: &Update,
    entries: &mut Vec<Entry>,
    additions: &[&Path],
    restarts: bool,
) {
    let old = &update.old;
    let keeps_its_claims = old.object.gvk.group_kind() == ("apps", "StatefulSet")
        && update.keeps_its_name()
        && data_at_risk(&old.object.gvk, &old.state.live).is_none();
    if can_hold_data(&old.object.gvk) && !keeps_its_claims {
        return;
    }
    let entry = |path, kind| Entry { path, kind, replaces: false, old_is_input: false };
    for &path in additions {
        if !entries.iter().any(|entry| entry.path.overlaps(path)) {
            let shown = up_to_secret(path, &[&old.state.live]);
            let kind = if shown == *path { Kind::Delete } else { Kind::Update };
            entries.push(entry(shown, kind));
        }
    }
    if restarts {
        entries.push(entry(Path::of(&["restart"]), Kind::Update));
    }
}

/// Whether the stored object still has the field manager of a create that was interrupted, or that
/// was killed before an import. It takes an update to remove that.
fn has_mark_of_create(update: &Update) -> bool {
    let Update { old, desired, .. } = update;
    // Under client-side apply, an identity that may not patch leaves the mark for good.
    let can_be_removed = old.state.imported.is_some() || old.manager() != MANAGER_PREFIX;
    desired.method != Method::Patch
        && can_be_removed
        && unfinished_create(&old.state.metadata()).is_some()
}

/// Whether any of the changes replaces the object.
fn replaces(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.replaces)
}

/// Tells the later calls of the run what the program has made of this resource.
fn note_plan(run: &Run, call: &Call, update: &Update, replaces: bool, removal: Option<Removal>) {
    let Update { old, desired, .. } = update;
    let urn = call.urn();
    let mut state = run.state();
    if desired.method == Method::Patch {
        let manager = desired.manager.clone();
        state.note_holder(old.object.key(), urn, Holding::Fields { manager });
        return;
    }
    let is_imported = old.state.imported.is_some();
    state.note_stored(urn, StoredObject { object: old.object.clone(), is_imported });
    state.note_guard(old.object.key(), desired.options.guard_data);
    if replaces {
        state.note_replacement(urn, Replacement::Planned);
        if is_config(&old.object.gvk) {
            state.note_successor(&old.object, known_json(&desired.inputs));
        }
    } else if removal == Some(Removal::Deleted) {
        state.note_replacement(urn, Replacement::ObjectIsGone);
    } else {
        state.note_holder(old.object.key(), urn, Holding::Object(old.identity()));
        if is_imported
            && can_hold_data(&old.object.gvk)
            && let Some(uid) = old.state.uid()
        {
            announce_import(call, uid, old.manager());
        }
    }
}

/// Takes the `entries` of a replacement, and fails if that would lose data. A Secret or a ConfigMap
/// of fixed name that has added keys is updated in place instead, if it can be.
async fn guard_replacement(
    context: Context<'_>,
    update: &Update,
    mut entries: Vec<Entry>,
) -> Result<Vec<Entry>, Error> {
    let fail = |cause| Error::cannot("plan the replacement of", &update.old.object, cause);
    let Some(live) = guard::read_if_guarded(context, update).await.map_err(fail)? else {
        return Ok(entries);
    };
    // The state may be older than the edit that made the object immutable.
    let can_be_updated = update.keeps_its_name() && !ConfigObject(&live).is_immutable();
    if can_be_updated && guard::has_added_keys(update, &live) {
        let in_place = Mutable { config_maps: true, secrets: true };
        entries = changed_entries(context, update, in_place).await.map_err(fail)?;
    }
    if replaces(&entries) {
        guard::check_planned_replacement(context, update, &entries, &live).await?;
    }
    Ok(entries)
}

/// Whether the program now declares the replicas that an update has kept for their data. The object
/// stays as it is, but the state must learn that lowering them again is a change.
fn declares_kept_replicas(update: &Update) -> bool {
    const REPLICAS: [&str; 2] = ["spec", "replicas"];
    let Update { old, desired, .. } = update;
    old.state.admitted.contains(&Path::of(&REPLICAS))
        && old.state.inputs.at(&REPLICAS) != desired.inputs.at(&REPLICAS)
}

/// The changes, once the server's dry runs have shown which are real and which replace the object.
/// An object that has not changed costs no request, not even for its schema.
async fn changed_entries(
    context: Context<'_>,
    update: &Update,
    mutable: Mutable,
) -> Result<Vec<Entry>, client::Error> {
    if update.changes(Schema::default()).is_empty() {
        return Ok(Vec::new());
    }
    // Without the schema, a diff can only show more than there is.
    let document = match context.openapi(&update.old.object.gvk).await {
        Err(error @ client::Error::Stopped { .. }) => return Err(error),
        document => document.unwrap_or_default(),
    };
    let mut plan = Plan::new(update, document.schema(&update.old.object.gvk), mutable);
    plan.ask_server(context).await?;
    Ok(plan.decide().map(entry).collect())
}

/// A Diff with no cluster to ask. Only a field that is known to be immutable replaces the object.
pub fn diff_offline(run: &Run, call: &Call, update: &Update) -> Difference {
    let plan = Plan::new(update, Schema::default(), update.mutable(&run.config));
    let entries: Vec<_> = plan.decide().map(entry).collect();
    warn_of_data_loss(call, update, &entries);
    let mut difference = difference(update, entries);
    if has_change_in_secret(update, &difference) {
        difference.hide_secret_keys(Schema::default(), &both_inputs(update));
    }
    difference
}

/// The entry for a change, and whether it replaces the object.
fn entry((change, replaces): (Change, bool)) -> Entry {
    // The outputs spell `x-kubernetes-*` keys differently, and only the inputs are sure to have an
    // option.
    let old_is_input = change.kind == Kind::Delete
        || is_option_path(&change.path)
        || change.path.0.iter().any(|step| matches!(step, Step::Key(key) if is_extension(key)));
    Entry { path: change.path, kind: change.kind, replaces, old_is_input }
}

/// Sets `delete_first` even if no entry replaces the object. The engine may decide on a replacement
/// itself, as for `replaceOnChanges`, and then it goes by that flag too.
fn difference(update: &Update, entries: Vec<Entry>) -> Difference {
    let entries = with_aligned_lists(update, entries);
    Difference { delete_first: update.keeps_its_name(), ..Difference::of(entries) }
}

/// The entries, with a single one for each element that is inserted into a list or removed from it.
fn with_aligned_lists(update: &Update, mut entries: Vec<Entry>) -> Vec<Entry> {
    let paths: Vec<_> = entries.iter().map(|entry| &entry.path).collect();
    for alignment in align_lists(&paths, &update.old.engine_inputs, &update.desired.inputs) {
        let superseded: Vec<_> =
            entries.extract_if(.., |entry| alignment.supersedes(&entry.path)).collect();
        let replaces = replaces(&superseded);
        for (path, kind) in alignment.elements {
            entries.push(Entry { path, kind, replaces, old_is_input: true });
        }
    }
    entries
}

/// Warns if the entries replace an object that holds data.
fn warn_of_data_loss(call: &Call, update: &Update, entries: &[Entry]) {
    let Update { old, desired, .. } = update;
    if desired.method != Method::Patch
        && let Some(cause) = entries.iter().find(|entry| entry.replaces)
        && let Some(data) = data_at_risk(&old.object.gvk, &old.state.live)
    {
        call.warn(format!("Changing {} replaces {}. That deletes {data}.", cause.path, old.object));
    }
}

/// Whether the object has gone, or will go, with a replaced resource such as its Namespace or its
/// CRD. The server is asked only about an object that a replacement may have taken with it.
async fn find_removal(
    context: Context<'_>,
    update: &Update,
) -> Result<Option<Removal>, client::Error> {
    let old = &update.old;
    let planned = context.run.state().planned_removal(&old.object);
    if planned.is_some() || !may_be_gone(context, old) {
        return Ok(planned);
    }
    Ok(match context.api().find(context.budget(), &old.object).await {
        // A replacement would leave the volumes of an auto-named StatefulSet behind.
        Ok(_) if volume_growth::needs_update(context, update).boxed().await => None,
        Ok(Some((_, live))) if live.is_being_deleted() => Some(Removal::Deleted),
        Ok(Some((_, live))) if old.state.uid().is_none_or(|uid| live.uid() == Some(uid)) => None,
        Ok(Some(_)) => Some(Removal::Recreated),
        Ok(None) => Some(Removal::Deleted),
        Err(error) if context.api().is_unreachable(&error) => None,
        Err(error) => return Err(error),
    })
}

/// Whether the run has seen anything that may have deleted the object.
fn may_be_gone(context: Context<'_>, old: &Existing) -> bool {
    // A Job with a time to live goes by itself, and must not run again for that.
    let goes_by_itself = !old.state.live.at(&["spec", "ttlSecondsAfterFinished"]).is_null();
    let state = context.run.state();
    state.has_deleted(&old.object)
        || state.predates_its_parent(&old.object, &old.state.live)
        || (state.is_dependent(context.call.urn()) && !goes_by_itself)
}
