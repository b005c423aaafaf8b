//! What an update does about the values that others have set: it leaves an ignored field and an
//! autoscaler's replicas as they are, and names the edits by hand that it undoes.

use k8s::object::{Json, Object};
use provider_core::pulumi::path::Path;
use provider_core::resource::claims::keep_expanded_size;
use provider_core::resource::drift::controllers::keep_filled_fields;
use provider_core::resource::ignore::keep_live_values;
use provider_core::resource::ownership::{FieldManager, Owners};
use provider_core::resource::replicas::{Replicas, Strategy, count_in};
use provider_core::safety::added_keys::{AddedKey, added_keys};
use provider_core::safety::{Guard, WriteForm};

use super::ObjectWriter;
use super::existing::Attempt;
use crate::cluster::WriteError;
use crate::features::autoscaling::keep_replicas;
use crate::features::hand_edits;
use crate::model::{Method, Update};

impl ObjectWriter<'_> {
    /// The keys of a Secret or a ConfigMap that stay with whoever added them, so that an apply of
    /// `body` leaves them.
    pub(super) fn added_keys(&self, body: &Json, live: &Json, ignored: &[Path]) -> Vec<AddedKey> {
        let declared: Vec<_> = self.writer.declared_before().iter().chain([body]).collect();
        let mut keys = added_keys(live, &declared);
        if self.desired.options.guard_data == Guard::Off {
            keys.retain(|key| ignored.iter().any(|path| path.covers(&Path::of(&key.path()))));
        }
        keys
    }

    /// Changes `body` to keep the live values of ignored fields, the size of an expanded
    /// PersistentVolumeClaim, and an autoscaler's replicas. Gives a warning if the program's size or
    /// replicas are therefore not applied.
    pub(super) async fn leave_to_others(
        &self,
        body: &mut Json,
        live: &Json,
        update: &Update,
        added_keys: &[AddedKey],
    ) -> Result<Option<String>, client::Error> {
        let state = &update.old.state;
        let gvk = &self.object().gvk;
        let owners = if self.is_client_side() {
            Owners::default()
        } else {
            update.field_manager().owners(live)
        };
        let strategy = if self.is_client_side() { Strategy::Merge } else { Strategy::Apply };
        if !update.ignored.is_empty() {
            let document = self.context.openapi(gvk).await?;
            keep_live_values(body, live, &update.ignored, &owners, document.schema(gvk));
            // If the body had the added keys, they would become ours, and would go once they are no
            // longer ignored.
            for key in added_keys {
                if let Some(keys) = body.get_mut(key.map).and_then(Json::as_object_mut) {
                    keys.remove(&key.name);
                }
            }
        }
        if !self.force && self.desired.method != Method::Patch {
            keep_filled_fields(body, live, &state.inputs, update.old.manager(), &owners);
        }
        if let Some(size) = keep_expanded_size(body, live, &state.inputs) {
            let object = self.object();
            return Ok(Some(format!(
                "{object} stays at {size}, because a PersistentVolumeClaim can't shrink. Put that size in the program."
            )));
        }
        let last_declared = |keys: &[&str]| count_in(&state.inputs, keys);
        let Some(replicas) = Replicas::changed_by(body, live, last_declared, &owners, strategy)
        else {
            return Ok(None);
        };
        let program_insists =
            replicas.is_newly_declared() || (self.force && replicas.is_declared());
        if program_insists {
            return Ok(None);
        }
        keep_replicas(self.context, body, replicas, live, &state.metadata()).await
    }

    /// Gives the `warning` of [`Self::leave_to_others`], and names the edits by hand that the
    /// update undoes.
    pub(super) async fn report(
        &self,
        update: &Update,
        live: &Json,
        written: &Json,
        warning: Option<String>,
    ) {
        if let Some(warning) = warning {
            self.context.call.warn(warning);
        }
        hand_edits::warn_for_update(self.context, update, live, written).await;
    }

    /// Gives in a preview the warnings that the update will give. Without the result of a `dry_run`,
    /// it works out what the update would write.
    pub async fn report_ahead(
        &self,
        update: &Update,
        dry_run: Option<&Json>,
    ) -> Result<(), WriteError> {
        let Ok(body) = update.known_body() else { return Ok(()) };
        let resource = &self.context.resolve(&self.object().gvk).await?;
        let seen = &update.old.state.live;
        // A dry run leaves the version as it is, and so shows whether the state is up to date.
        let version = seen.at(&["metadata", "resourceVersion"]).text();
        let is_up_to_date =
            version.is_some() && dry_run.and_then(Object::resource_version) == version;
        let live = &if is_up_to_date {
            seen.to_json().unwrap_or_default()
        } else {
            self.read_and_check_owner(resource, update).await?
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
