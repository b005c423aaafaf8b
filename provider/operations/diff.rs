//! Diff: what new inputs would change, and whether that takes a new object.

use provider_core::diff::{
    Answer, Change, DryRun, DryRuns, Kind, Mutable, Replace, changes, changes_identity,
    data_at_risk, free_allocations, replacement,
};
use provider_core::naming::{self, NAME, NAMESPACE};
use provider_core::normalize::is_extension;
use provider_core::object::{Json, Object, ObjectRef, items};
use provider_core::options::{is_option_path, put_back};
use provider_core::path::{Path, Step};
use provider_core::state::State;
use provider_core::value::Value;

use super::desired::{Desired, is_unreachable, open};
use super::read::find;
use super::write::{WriteError, Writer};
use super::{Edit, Error, release};
use crate::cluster::{ApiError, ApiResource};
use crate::operation::Operation;
use crate::plugin::Plugin;
use crate::replacements::Fate;

#[derive(Debug, Default)]
pub struct Difference {
    pub entries: Vec<Entry>,
    /// An update is wanted even without an entry.
    pub forced: bool,
    pub delete_first: bool,
}

#[derive(Debug)]
pub struct Entry {
    pub path: Path,
    pub kind: Kind,
    pub replaces: bool,
    /// Whether the engine should show the old value from the old inputs, and not from the outputs.
    pub old_is_input: bool,
}

impl Difference {
    pub fn of(entries: Vec<Entry>) -> Self {
        Self { entries, ..Self::default() }
    }
}

pub async fn diff(plugin: &Plugin, operation: &Operation, edit: Edit) -> Result<Difference, Error> {
    let is_dependent = plugin.replacements.note_diff(operation.urn(), &edit.inputs);
    if release::is_release(operation) {
        return release::diff(plugin, operation, &edit, is_dependent).await;
    }
    let (object, old) = open(operation, &edit.old.id, edit.old.outputs, &edit.old.inputs)?;
    let desired = Desired::at(plugin, operation, edit.inputs, &object)?;
    let changes = changes(&object, &old, &edit.old.inputs, &desired.inputs, &edit.ignored);
    if is_dependent {
        return Ok(Difference::of(
            changes.into_iter().map(|change| entry(change, false)).collect(),
        ));
    }
    let diff = Diff { plugin, operation, desired: &desired, old: &old, ignored: &edit.ignored };
    let fail = |cause| Error::cannot("plan the update of", &object, cause);

    let mut entries = diff.entries(changes).await.map_err(fail)?;
    if is_unready_job(plugin, operation, &desired).await {
        let path = Path::of(&["metadata", "annotations", "pulumi.com/replaceUnready"]);
        entries.retain(|entry| entry.path != path);
        entries.push(Entry { path, kind: Kind::Update, replaces: true, old_is_input: true });
    }
    let cause = entries.iter().find(|entry| entry.replaces).map(|entry| &entry.path);
    if let (Some(cause), Some(data), false) =
        (cause, data_at_risk(&object.gvk, &old.live), desired.is_patch)
    {
        operation.warn(format!("Changing {cause} replaces {object}. That deletes {data}."));
    }
    let fate = diff.fate(&object).await.map_err(fail)?;
    if fate == Fate::Gone {
        let path = Path::of(&["metadata", "uid"]);
        entries.push(Entry { path, kind: Kind::Update, replaces: true, old_is_input: false });
    }
    Ok(Difference {
        delete_first: entries.iter().any(|entry| entry.replaces)
            && keeps_its_name(&object, &desired.inputs),
        forced: fate == Fate::MadeAgain
            || plugin.render_directory.is_some() && plugin.config.always_render,
        entries,
    })
}

fn entry(change: Change, replaces: bool) -> Entry {
    // The outputs spell `x-kubernetes-*` keys differently, and only the inputs are sure to have an option.
    let old_is_input = change.kind == Kind::Delete
        || is_option_path(&change.path)
        || change.path.0.iter().any(|step| matches!(step, Step::Key(key) if is_extension(key)));
    Entry { path: change.path, kind: change.kind, replaces, old_is_input }
}

struct Diff<'a> {
    plugin: &'a Plugin,
    operation: &'a Operation,
    desired: &'a Desired,
    old: &'a State,
    ignored: &'a [Path],
}

impl Diff<'_> {
    async fn entries(&self, mut changes: Vec<Change>) -> Result<Vec<Entry>, ApiError> {
        let Self { plugin, desired, old, .. } = self;
        let gvk = &desired.object.gvk;
        let mutable = Mutable {
            config_maps: plugin.config.config_map_mutable,
            secrets: plugin.config.secret_mutable,
        };
        let is_identity = |change: &Change| changes_identity(change, gvk, &old.live);
        let known = |change: &Change| match desired.is_patch && !is_identity(change) {
            true => Replace::No,
            false => replacement(change, gvk, &old.live, &desired.inputs, mutable),
        };
        let mut dry_runs = DryRuns { update: Answer::NotAsked, create: Answer::NotAsked };
        let is_undecided = |change: &Change| change.doubt.is_some() || known(change) != Replace::No;
        if !changes.iter().any(is_identity) && changes.iter().any(is_undecided) {
            let update = async |writer: &Writer<'_>, resource: ApiResource, body| {
                writer.dry_run_update(&resource, body, old, self.ignored).await
            };
            let reply;
            (dry_runs.update, reply) = self.dry_run(update).await?;
            if let Some(DryRun::Accepted(result)) = reply {
                let mut result = Value::from(result);
                put_back(&mut result, &old.inputs);
                changes.retain(|it| it.doubt.is_none() || !it.is_void(gvk, &old.live, &result));
            }
            let may_replace = |change: &&Change| match known(change) {
                Replace::IfRefused => dry_runs.update.may_be_about(&change.path, &old.live),
                known => dry_runs.replace(known, change, &old.live),
            };
            if let Some(cause) = changes.iter().find(may_replace) {
                dry_runs.create = self.dry_run_create(&cause.path).await?;
            }
        }
        let entry = |change: Change| {
            let replaces = dry_runs.replace(known(&change), &change, &old.live);
            entry(change, replaces)
        };
        Ok(changes.into_iter().map(entry).collect())
    }

    async fn dry_run_create(&self, cause: &Path) -> Result<Answer, ApiError> {
        let create = async |writer: &Writer<'_>, resource: ApiResource, mut body| {
            free_allocations(&mut body, &self.old.live);
            writer.dry_run_create(&resource, body).await
        };
        let (answer, reply) = self.dry_run(create).await?;
        if let (
            Answer::Invalid(_) | Answer::Malformed | Answer::Denied,
            Some(DryRun::Refused(refusal)),
        ) = (&answer, reply)
        {
            self.operation.warn(format!(
                "{} is not replaced for the change to {cause}, because the server would refuse the new object: {refusal}",
                self.desired.object
            ));
        }
        Ok(answer)
    }

    /// Fails only if the call must stop.
    async fn dry_run(
        &self,
        send: impl AsyncFnOnce(&Writer<'_>, ApiResource, Json) -> Result<Json, WriteError>,
    ) -> Result<(Answer, Option<DryRun>), ApiError> {
        let Self { plugin, operation, desired, old, .. } = self;
        let (Ok(cluster), Ok(body)) = (plugin.cluster(), desired.body()) else {
            return Ok((Answer::NotAsked, None));
        };
        let manager = desired.manager(plugin, old.field_manager.as_deref());
        let writer = Writer::new(plugin, cluster, operation, desired, &manager, true);
        let result = match cluster.resolve(operation, &desired.object.gvk).await {
            Ok(Some(resource)) => send(&writer, resource, body).await,
            Ok(None) => return Ok((Answer::Unanswered, None)),
            Err(error) => Err(error.into()),
        };
        let reply = match result {
            Ok(object) => DryRun::Accepted(object),
            Err(WriteError::Api(ApiError::Refused { refusal, .. })) => DryRun::Refused(refusal),
            Err(WriteError::Api(error @ ApiError::Stopped { .. })) => return Err(error),
            Err(WriteError::Api(error)) if is_unreachable(cluster, &error) => {
                return Ok((Answer::NotAsked, None));
            }
            Err(_) => return Ok((Answer::Unanswered, None)),
        };
        Ok((Answer::from(&reply), Some(reply)))
    }

    async fn fate(&self, object: &ObjectRef) -> Result<Fate, ApiError> {
        let Self { plugin, operation, old, .. } = self;
        let planned = plugin.replacements.planned_fate(object);
        if planned != Fate::Untouched {
            return Ok(planned);
        }
        // A Job with a time to live goes by itself, and must not run again for that.
        let is_suspect = plugin.replacements.has_deleted(object)
            || plugin.replacements.is_dependent(operation.urn())
                && old.live.at(&["spec", "ttlSecondsAfterFinished"]).is_null();
        let Some(cluster) = plugin.cluster().ok().filter(|_| is_suspect) else {
            return Ok(Fate::Untouched);
        };
        Ok(match find(cluster, operation, object).await {
            Ok(Some((_, live))) if live.is_being_deleted() => Fate::Gone,
            Ok(Some((_, live))) if old.uid().is_none_or(|uid| live.uid() == Some(uid)) => {
                Fate::Untouched
            }
            Ok(Some(_)) => Fate::MadeAgain,
            Ok(None) => Fate::Gone,
            Err(error) if is_unreachable(cluster, &error) => Fate::Untouched,
            Err(error) => return Err(error),
        })
    }
}

/// Whether the new object would have the old one's name, so that the old one must go first.
fn keeps_its_name(object: &ObjectRef, inputs: &Value) -> bool {
    let namespace = inputs.at(&NAMESPACE);
    let stays = |old| !namespace.is_unknown() && namespace.text().unwrap_or("default") == old;
    inputs.at(&NAME).as_str() == Some(&object.name)
        && !naming::is_named_by_go(inputs)
        && object.namespace.as_deref().is_none_or(stays)
}

/// `replaceUnready`. A Job that cannot be read is left alone.
async fn is_unready_job(plugin: &Plugin, operation: &Operation, desired: &Desired) -> bool {
    let Desired { object, options, is_patch, .. } = desired;
    let applies =
        options.replace_unready && !is_patch && object.gvk.group_kind() == ("batch", "Job");
    let Some(cluster) = plugin.cluster().ok().filter(|_| applies) else { return false };
    let Ok(Some(resource)) = cluster.resolve(operation, &object.gvk).await else { return false };
    let Ok(Some(job)) = cluster.get(operation, &resource, object).await else { return false };
    !items(&job["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == "Complete" && condition["status"] == "True")
}
