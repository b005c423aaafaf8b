//! Diff: what new inputs would change, and whether that takes a new object.

use provider_core::diff::{Change, Kind, Mutable, Replace, changes, data_at_risk, replacement};
use provider_core::naming::{self, NAME, NAMESPACE};
use provider_core::normalize::is_extension;
use provider_core::object::{ObjectRef, items};
use provider_core::options::is_option_path;
use provider_core::path::{Path, Step};
use provider_core::state::State;
use provider_core::value::Value;

use super::desired::{Desired, open};
use super::write::Writer;
use super::{Edit, Error, release};
use crate::operation::Operation;
use crate::plugin::Plugin;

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
    if release::is_release(operation) {
        return Ok(release::diff(&edit));
    }
    let (object, old) = open(operation, &edit.old.id, edit.old.outputs, &edit.old.inputs)?;
    let desired = Desired::at(plugin, operation, edit.inputs, &object)?;
    let mutable = Mutable {
        config_maps: plugin.config.config_map_mutable,
        secrets: plugin.config.secret_mutable,
    };
    let judge = |change: &Change| {
        replacement(change, &object.gvk, desired.is_patch, &old.live, &desired.inputs, mutable)
    };

    let mut changes = changes(&object, &old, &edit.old.inputs, &desired.inputs, &edit.ignored);
    let is_undecided =
        |change: &Change| change.doubt.is_some() || judge(change) == Replace::UnlessAccepted;
    let result = if changes.iter().any(is_undecided) {
        dry_run(plugin, operation, &desired, &old, &edit.ignored).await
    } else {
        None
    };
    changes.retain(|change| {
        !(change.doubt.is_some()
            && result.as_ref().is_some_and(|result| change.is_void(&old.live, result)))
    });

    let entry = |change: Change| Entry {
        replaces: judge(&change) == Replace::Yes
            || (judge(&change) == Replace::UnlessAccepted && result.is_none()),
        // The outputs spell `x-kubernetes-*` keys differently, and only the inputs are sure to have an option.
        old_is_input: change.kind == Kind::Delete
            || is_option_path(&change.path)
            || change.path.0.iter().any(|step| matches!(step, Step::Key(key) if is_extension(key))),
        kind: change.kind,
        path: change.path,
    };
    let mut entries: Vec<Entry> = changes.into_iter().map(entry).collect();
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
    Ok(Difference {
        delete_first: cause.is_some() && keeps_its_name(&object, &desired.inputs),
        forced: plugin.render_directory.is_some() && plugin.config.always_render,
        entries,
    })
}

/// The object as it would be after an update. `None` if the server refuses it, or cannot be asked.
async fn dry_run(
    plugin: &Plugin,
    operation: &Operation,
    desired: &Desired,
    old: &State,
    ignored: &[Path],
) -> Option<Value> {
    let cluster = plugin.cluster().ok()?;
    let body = desired.body().ok()?;
    let resource = cluster.resolve(operation, &desired.object.gvk).await.ok()??;
    let manager = desired.manager(plugin, old.field_manager.as_deref());
    let writer = Writer::new(plugin, cluster, operation, desired, &manager, true);
    let mut result = Value::from(writer.try_out(&resource, body, old, ignored).await.ok()?);
    provider_core::options::put_back(&mut result, &old.inputs);
    Some(result)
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
