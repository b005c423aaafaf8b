//! What an update does about the values that others have set: it leaves an ignored field and an
//! autoscaler's count as they are, and names the edits by hand that it undoes.

use k8s::object::{Json, Object};
use provider_core::pulumi::path::Path;
use provider_core::resource::claims::keep_expanded_size;
use provider_core::resource::hand_edits::Overwrite;
use provider_core::resource::ignore::keep_live_values;
use provider_core::resource::ownership::{FieldManager, Owners};
use provider_core::resource::replicas::{Replicas, Strategy, count_in};
use provider_core::safety::added_keys::{AddedKey, added_keys};
use provider_core::safety::{Guard, WriteForm};

use super::ObjectWriter;
use super::existing::Attempt;
use crate::cluster::{Context, WriteError};
use crate::object::{Update, warn_of_lost_edits};

/// Changes `body` to keep a number of replicas that is not the program's to set. Gives a warning if the program has one.
///
/// `seen` has the object's field managers as the state knows them.
pub async fn keep_replicas(
    context: Context<'_>,
    body: &mut Json,
    replicas: Replicas<'_>,
    live: &Json,
    seen: &Json,
) -> Result<Option<String>, client::Error> {
    if replicas.is_undeclared() {
        replicas.keep(body);
        return Ok(None);
    }
    let (Some(namespace), Some(object)) = (live.namespace(), live.object_ref()) else {
        return Ok(None);
    };
    let autoscalers = context.autoscalers(namespace).await?;
    let Some(autoscaler) = replicas.autoscaler(autoscalers.as_deref(), seen) else {
        return Ok(None);
    };
    replicas.keep(body);
    Ok(replicas.warning(&autoscaler).map(|warning| format!("{object}: {warning}")))
}

impl ObjectWriter<'_> {
    /// The keys of a Secret or a ConfigMap that stay with whoever added them, so that an apply of `body` leaves them.
    pub(super) fn added_keys(&self, body: &Json, live: &Json, ignored: &[Path]) -> Vec<AddedKey> {
        let declared: Vec<_> = self.writer.declared_before().iter().chain([body]).collect();
        let mut keys = added_keys(live, &declared);
        if self.desired.options.guard_data == Guard::Off {
            keys.retain(|key| ignored.iter().any(|path| path.covers(&Path::of(&key.path()))));
        }
        keys
    }

    /// Gives the warning of [`keep_replicas`].
    pub(super) async fn leave_to_others(
        &self,
        body: &mut Json,
        live: &Json,
        update: &Update,
        added_keys: &[AddedKey],
    ) -> Result<Option<String>, client::Error> {
        let (state, gvk) = (&update.old.state, &self.object().gvk);
        let (owners, strategy) = match self.is_client_side() {
            true => (Owners::default(), Strategy::Merge),
            false => (update.field_manager().owners(live), Strategy::Apply),
        };
        if !update.ignored.is_empty() {
            let document = self.context.openapi(gvk).await?;
            keep_live_values(body, live, &update.ignored, &owners, document.schema(gvk));
            // Sent along, they would become ours, and would go once they are no longer ignored.
            for key in added_keys {
                body.get_mut(key.map)
                    .and_then(Json::as_object_mut)
                    .map(|keys| keys.remove(&key.name));
            }
        }
        if let Some(size) = keep_expanded_size(body, live, &state.inputs) {
            let object = self.object();
            return Ok(Some(format!(
                "{object} stays at {size}, since a claim can't shrink. Put that size in the program."
            )));
        }
        let last = |keys: &[&str]| count_in(&state.inputs, keys);
        match Replicas::changed_by(body, live, last, &owners, strategy) {
            Some(it) if !(it.is_newly_declared() || self.force && it.is_declared()) => {
                keep_replicas(self.context, body, it, live, &state.metadata()).await
            }
            _ => Ok(None),
        }
    }

    pub(super) async fn report(
        &self,
        update: &Update,
        live: &Json,
        written: &Json,
        warning: Option<String>,
    ) {
        warning.into_iter().for_each(|warning| self.context.call.warn(warning));
        let Update { old, desired, .. } = update;
        let write = Overwrite {
            seen: &old.state.live.to_json().unwrap_or_default(),
            live,
            written,
            inputs: &desired.inputs,
            own_manager: old.manager(),
            is_imported: old.state.imported.is_some(),
        };
        warn_of_lost_edits(self.context, &old.object, "update", write).await;
    }

    /// Says in a preview what the update will. Without the result of a `dry_run`, it works one out.
    pub async fn report_ahead(
        &self,
        update: &Update,
        dry_run: Option<&Json>,
    ) -> Result<(), WriteError> {
        let Ok(body) = update.known_body() else { return Ok(()) };
        let (resource, seen) =
            (&self.context.resolve(&self.object().gvk).await?, &update.old.state.live);
        // A dry run leaves the version as it is, and so shows whether the state is up to date.
        let version = seen.at(&["metadata", "resourceVersion"]).text();
        let live = &match version.is_some() && dry_run.and_then(Object::resource_version) == version
        {
            true => seen.to_json().unwrap_or_default(),
            false => self.read_own(resource, update).await?,
        };
        let body = &mut self.prepare(resource, body).await?;
        let added_keys = self.added_keys(body, live, &update.ignored);
        let warning = self.leave_to_others(body, live, update, &added_keys).await?;
        let written = match dry_run {
            Some(written) => written,
            None => {
                let document = self.context.openapi(&resource.gvk).await?;
                let leaves: Vec<_> = added_keys.iter().map(AddedKey::path).collect();
                let manager = FieldManager { leaves: &leaves, ..update.field_manager() };
                let attempt = Attempt { resource, body, live, manager, update: Some(update) };
                let merged =
                    self.merged(attempt, &manager.owners(live), document.schema(&resource.gvk));
                let spared =
                    self.writer.judge(WriteForm::Whole, resource, &merged, Some(live)).await?;
                self.context.warn_of_write(self.writer.take_warnings());
                &spared.unwrap_or(merged)
            }
        };
        self.report(update, live, written, warning).await;
        Ok(())
    }
}
