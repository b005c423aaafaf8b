//! An update as a merge patch: in client-side apply, and where the server's own apply can't make it.

use client::ApiResource;
use k8s::kinds;
use k8s::managed_fields::entries;
use k8s::object::Json;
use k8s::openapi::Schema;
use k8s::refusal::Refusal;
use k8s::views::Metadata;
use provider_core::options;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::path_set::PathSet;
use provider_core::resource::diff::Change;
use provider_core::resource::ownership::{Owners, SECRET_PATHS};
use provider_core::resource::patch::{entries_without, restore_removed};
use provider_core::resource::state::{LAST_APPLIED, State};
use provider_core::resource::three_way::{self, InvalidFieldRepair, patch_to};

use super::ObjectWriter;
use super::existing::Attempt;
use crate::cluster::{LiveObject, Verb, WriteError};
use crate::model::Method;

impl ObjectWriter<'_> {
    /// Works out the updated object, and patches the live one into it. If the server finds that
    /// invalid, or has `refused` an apply for that, each field that it names gets its [`InvalidFieldRepair`].
    pub(super) async fn merge(
        &self,
        attempt: Attempt<'_>,
        refused: Option<WriteError>,
    ) -> Result<Json, WriteError> {
        let Attempt { resource, body, live, manager, update } = attempt;
        let document = self.context.openapi(&resource.gvk).await?;
        let schema = document.schema(&resource.gvk);
        let migrated = manager.migrate(live, body);
        let owners = manager.owners_after(migrated.as_deref().unwrap_or(entries(live)));
        let mut merged = self.merged(attempt, &owners, schema);
        // A dry run can't migrate field managers, so this patch stands in for the apply that will follow that.
        let stands_in_for_apply = self.is_dry_run() && migrated.is_some() && !self.is_client_side();
        if stands_in_for_apply && !kinds::is_built_in(&resource.gvk) {
            three_way::default_emptied_objects(&mut merged, body, &owners, schema);
        }
        let was_apply_refused = refused.is_some();
        let error = match refused {
            Some(error) => error,
            None => match self.patch(attempt, &merged).await {
                Err(error) if error.is_refusal(Refusal::is_invalid) => error,
                result => return result,
            },
        };

        // The state says nothing about an object that somebody has deleted and created again.
        let update =
            update.filter(|update| live["metadata"]["uid"] == update.old.state.uid().unwrap_or(""));
        let changes = update.map(|update| update.changes(schema)).unwrap_or_default();
        let edited: Option<PathSet> = update.map(|update| {
            update.edits(&changes, live, schema).iter().map(Change::pattern).collect()
        });
        let fields = error.refusal().into_iter().flat_map(Refusal::fields);
        let mut paths: Vec<_> = fields.filter_map(|field| Path::parse(field).ok()).collect();
        // The server may blame a whole `spec` for one field in it.
        let blamed = PathSet::from_iter(&paths);
        let rewritten = update.map(|update| update.rewritten(&changes)).unwrap_or_default();
        paths.extend(rewritten.into_iter().filter(|path| blamed.covers(path)));
        let remedy =
            InvalidFieldRepair { new: body, live, owners, schema, edited: edited.as_ref() };
        // An apply that removes the last field that anybody owns in an object leaves a null in its place.
        let has_left_null = was_apply_refused
            && error.is_refusal(|refusal| refusal.says("Invalid value: \"null\""));
        let required = match self.desired.method {
            Method::Patch => restore_removed(&mut merged, live, &paths, schema),
            Method::Object(_) => Vec::new(),
        };
        paths.retain(|path| !required.contains(path));
        let is_mended = remedy.apply(&mut merged, &paths.iter().collect())
            || has_left_null
            || !required.is_empty();
        if !is_mended {
            return Err(error);
        }
        match self.patch(attempt, &merged).await {
            // The first refusal is of what the program asks for.
            Err(again) if again.is_refusal(Refusal::is_invalid) => Err(error),
            Ok(patched) if !required.is_empty() && !self.is_dry_run() => {
                self.writer.say_values_stay(&required);
                self.own_only_the_body(attempt, &patched).await
            }
            result => result,
        }
    }

    /// Makes a Patch give up the fields that it no longer sets, but whose values had to stay.
    async fn own_only_the_body(
        &self,
        attempt: Attempt<'_>,
        patched: &Json,
    ) -> Result<Json, WriteError> {
        let Attempt { resource, manager, .. } = attempt;
        let disown = |latest: Option<Json>| async move {
            let latest = latest.ok_or(WriteError::Missing)?;
            let others = entries_without(&latest, manager.name);
            self.writer.set_field_managers(resource, &latest, others, manager.name).await
        };
        let disowned = self.writer.on_latest(resource, LiveObject::Exists(patched), disown).await?;
        self.apply(Attempt { live: &disowned, ..attempt }).await
    }

    /// What the update makes of the live object, apart from defaults and admission.
    pub(super) fn merged(&self, attempt: Attempt<'_>, owners: &Owners, schema: Schema) -> Json {
        let Attempt { body, live, update, .. } = attempt;
        match update.map(|update| &update.old.state).filter(|old| old.imported.is_none()) {
            Some(old) if self.is_client_side() || entries(live).is_empty() => {
                three_way::merge(&last_applied(old, live), body, live, schema)
            }
            _ => three_way::apply(body, live, owners, schema),
        }
    }

    /// Turns the live object into the `merged` one.
    async fn patch(&self, attempt: Attempt<'_>, merged: &Json) -> Result<Json, WriteError> {
        let Attempt { resource, body, live, manager, .. } = attempt;
        let mut with_nulls = merged.clone();
        three_way::set_nulls(&mut with_nulls, body);
        // A merge patch can't set a null, which an apply would have.
        let patched = if self.is_client_side() || with_nulls == *merged {
            let patch = patch_to(merged, live);
            self.writer.send(Verb::MergePatch, resource, &patch, manager.name, Some(live)).await?
        } else {
            self.writer.send(Verb::Update, resource, &with_nulls, manager.name, Some(live)).await?
        };
        if self.is_client_side() || manager.name != self.desired.manager {
            return Ok(patched);
        }
        // The patch has left an Update entry, but a later apply removes only the fields of an Apply
        // entry.
        Ok(self.take_own_manager(resource, manager.name, patched).await)
    }

    /// An apply removes nothing from what all versions of a `v1beta1` CRD share. So this takes out of
    /// the `applied` CRD what the last inputs had there, and the new ones lack.
    pub(super) async fn remove_dropped(
        &self,
        attempt: Attempt<'_>,
        applied: Json,
    ) -> Result<Json, WriteError> {
        let Attempt { resource, body, manager, update, .. } = attempt;
        let Some(update) = update else { return Ok(applied) };
        let owns_beta_crd =
            kinds::is_beta_crd(&resource.gvk) && self.desired.method != Method::Patch;
        if !owns_beta_crd || update.old.state.imported.is_some() {
            return Ok(applied);
        }
        let old = last_applied(&update.old.state, &applied);
        let mut wanted = applied.clone();
        for field in ["additionalPrinterColumns", "subresources", "validation"] {
            three_way::remove_dropped(&mut wanted["spec"], field, &old["spec"], &body["spec"]);
        }
        if self.is_dry_run() || wanted == applied {
            return Ok(wanted);
        }
        let patch = &patch_to(&wanted, &applied);
        self.writer.send(Verb::MergePatch, resource, patch, manager.name, Some(&applied)).await
    }

    /// A dry run that gives the object the body's fields and no others, whoever owns them.
    pub async fn dry_run_whole(
        &self,
        resource: &ApiResource,
        body: Json,
    ) -> Result<Json, WriteError> {
        let body = &self.prepare(resource, body).await?;
        let write = |live: Json| async move {
            let mut whole = body.clone();
            whole["metadata"] = live["metadata"].clone();
            if let Some(status) = live.get("status") {
                whole["status"] = status.clone();
            }
            let patch = &patch_to(&whole, &live);
            self.writer
                .send(Verb::MergePatch, resource, patch, &self.desired.manager, Some(&live))
                .await
        };
        self.on_latest(resource, write).await
    }
}

/// The old side of the three-way merge.
fn last_applied(old: &State, live: &Json) -> Json {
    let mut applied = old.inputs.clone();
    applied.remove(&[options::INPUT]);
    let mut applied = applied.to_json().unwrap_or_default();
    // These count as ours, so that they go: Go wrote options to the cluster, kubectl's copy
    // would be stale, and the new body lists the secret paths again if there are any.
    for (key, value) in Metadata(live).annotations() {
        if key == LAST_APPLIED || key == SECRET_PATHS || options::is_option_annotation(key) {
            applied["metadata"]["annotations"][key] = value.clone();
        }
    }
    applied
}
