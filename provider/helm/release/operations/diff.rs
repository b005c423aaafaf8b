//! Diff: compares the inputs with the state, and the state with Helm's records. It renders nothing.

use std::collections::HashSet;

use k8s::refusal::Refusal;
use provider_core::helm::record::Status;
use provider_core::helm::state::{self, Extras};
use provider_core::run::{Removal, Replacement, StoredObject};

use super::members::Role;
use super::records::Records;
use super::removal::Reason;
use super::{Context, Failure, Release, by_helm, guard_of, identity, note_as_held};
use crate::call::Call;
use crate::resource::{Difference, Edit, Entry, Error};

/// `is_planned` is false for the Diff of a refresh.
pub async fn diff(
    context: &Context<'_>,
    call: &Call,
    edit: &Edit,
    is_planned: bool,
) -> Result<Difference, Error> {
    let (run, outputs) = (context.run, &edit.old.outputs);
    let changes = state::changes(outputs, &edit.old.inputs, &edit.inputs, &edit.ignored);
    let entries = changes.into_iter().map(|change| Entry {
        replaces: matches!(change.path.top_key(), Some("name" | "namespace")),
        old_is_input: change.path.find(outputs).is_none(),
        kind: change.kind,
        path: change.path,
    });
    let entries: Vec<_> = entries.collect();
    let (identity, is_replaced) =
        (identity(context, &edit.old.id), entries.iter().any(|it| it.replaces));
    if is_planned {
        run.state()
            .note_stored(call.urn(), StoredObject { object: identity.clone(), is_imported: false });
        run.state().note_guard(identity.key(), guard_of(&edit.inputs));
        if is_replaced {
            check_replacement(context, call, edit, &entries).await?;
            run.state().note_replacement(call.urn(), Replacement::Planned);
        } else {
            note_as_held(run, call, &identity, &edit.inputs, outputs);
        }
    }
    // An update installs a release again that has gone with its Namespace.
    let forced = state::status(outputs) != Status::Deployed
        || Extras::of(outputs).drift.values().any(|wants_repair| *wants_repair)
        || run.state().planned_removal(&identity) == Some(Removal::Deleted)
        || run.state().has_deleted(&identity)
        || entries.is_empty() && is_out_of_step(context, call, edit).await?;
    // For a replacement that the engine decides on. A generated name is another one next time.
    let keeps_its_name = !is_replaced && run.state().is_named_by_program(call.urn());
    Ok(Difference { forced, delete_first: keeps_its_name, ..Difference::of(entries) })
}

/// Fails if the uninstall that ends a replacement would lose data.
async fn check_replacement(
    context: &Context<'_>,
    call: &Call,
    edit: &Edit,
    entries: &[Entry],
) -> Result<(), Error> {
    if context.target.cluster().is_err() {
        return Ok(());
    }
    let inputs = state::inputs_of(&edit.old.outputs);
    let release =
        Release::open(context, call, "replace", &edit.old.id, &inputs, &edit.old.outputs)?;
    let release = &release.with_present_guard();
    let Some(records) = Records::of(release) else { return Ok(()) };
    let check = async {
        let history = records.history().await?;
        if history.is_anothers(&release.author) {
            return Ok(());
        }
        let mut members = Vec::new();
        for record in records.load_all(history.since_deployed()).await? {
            members.extend(
                release.members(record.manifest(), &release.extras.options, Role::Object).await?,
            );
        }
        let groups = [members.iter().filter(|member| member.is_guarded()).collect()];
        release.plan_deletions(&groups, &HashSet::new(), Reason::Replacement).await.map(drop)
    };
    let is_known = |entry: &Entry| !entry.path.find(&edit.inputs).is_some_and(|it| it.is_unknown());
    let is_sure = entries.iter().any(|entry| entry.replaces && is_known(entry));
    match check.await {
        Ok(()) => Ok(()),
        // A preview may be made without the cluster, or without the right to read Secrets.
        Err(Failure::Api(error))
            if release.api().is_unreachable(&error)
                || error.is_refusal(Refusal::is_unauthorized_verb) =>
        {
            Ok(())
        }
        Err(cause) if is_sure => Err(release.error("replace", cause)),
        Err(cause) => {
            call.warn(format!(
                "If the name or the namespace, which is not known yet, turns out to have changed, the update \
                 will refuse to replace {}: {cause}",
                release.identity
            ));
            Ok(())
        }
    }
}

/// Whether the records need an update that the inputs don't. A killed run leaves the state as it was.
async fn is_out_of_step(context: &Context<'_>, call: &Call, edit: &Edit) -> Result<bool, Error> {
    if context.target.cluster().is_err() {
        return Ok(false);
    }
    let release =
        &Release::open(context, call, "read", &edit.old.id, &edit.inputs, &edit.old.outputs)?;
    let look = async {
        let Some(records) = Records::of(release) else {
            let is_dependent = context.run.state().is_dependent(call.urn());
            return Ok(is_dependent && by_helm::latest(release).await?.is_none());
        };
        let history = records.history().await?;
        let is_anothers = history.author().is_some_and(|it| !it.is(&release.author));
        // An import only reads, so its first update labels the record. Until then the former stack could uninstall it.
        let is_imported = release.extras.owner.is_none() && release.extras.first_deployed.is_some();
        Ok(is_anothers && is_imported
            || !history.not_superseded().is_empty()
            || history.is_ahead_of(release.stored_revision(), &release.author))
    };
    match look.await {
        // A preview may be made without the cluster, or without the right to read Secrets.
        Err(Failure::Api(error))
            if release.api().is_unreachable(&error)
                || error.is_refusal(Refusal::is_unauthorized_verb) =>
        {
            Ok(false)
        }
        result => result.map_err(|cause| release.error("read", cause)),
    }
}
