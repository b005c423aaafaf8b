//! Finds the objects of a release that somebody has edited or deleted, and makes the body of their repair.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use k8s::key::ObjectKey;
use k8s::managed_fields::manager;
use k8s::object::Json;
use k8s::openapi::{Document, Schema};
use k8s::refusal::Refusal;
use provider_core::helm::ownership::{MANAGER, ReleaseId, is_helm};
use provider_core::helm::record::Record;
use provider_core::helm::repair::{Finding, Restore};
use provider_core::helm::state;
use provider_core::options;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::path_set::PathSet;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::Comparison;
use provider_core::resource::drift::additions::added_by_kubectl;
use provider_core::resource::drift::controllers::Takeover;
use provider_core::resource::drift::pairing::Pairing;
use provider_core::resource::drift::report::{Report, SecretKeys};
use provider_core::resource::field_change::changed_fields;
use provider_core::resource::naming::NAMESPACE;
use provider_core::resource::normalize::normalize;
use provider_core::resource::ownership::adopter;
use provider_core::resource::state::{State, without_bookkeeping};
use provider_core::rollout::job::has_time_to_live;

use super::previous::PreviousObjects;
use super::{Execution, LiveObjects};
use crate::cluster::{LiveObject, WriteError};
use crate::helm::release::render::{ReleaseObject, Rendering, Role};
use crate::helm::release::{Failure, Release};

impl Release<'_> {
    /// Compares the `manifests` of a deployed `record` with the cluster. It warns of the objects that
    /// have drifted, and returns each with whether the next update repairs it.
    pub async fn detect_drift(
        &self,
        record: &Record,
        manifests: Vec<Json>,
    ) -> Result<BTreeMap<ObjectKey, bool>, Failure> {
        let objects = self.resolve_objects(manifests, &self.extras.options, Role::Object).await?;
        let found = match self.find_all(&objects.iter().collect::<Vec<_>>()).await {
            Ok(found) => found,
            Err(failure) if failure.object_refusal().is_some_and(Refusal::is_forbidden) => {
                self.call.warn(format!(
                    "The objects of {} are not checked for drift: {failure}",
                    self.identity
                ));
                return Ok(self.extras.drift.clone());
            }
            Err(failure) => return Err(failure),
        };
        // The repair is never run. Its writes are only sent as dry runs.
        let previous = PreviousObjects { base: objects.clone(), ..PreviousObjects::default() };
        let rendering = Rendering { record: record.clone(), option_stubs: Vec::new(), objects };
        let mut repair = Execution::for_repair(self, &rendering, &previous);
        repair.live_objects = LiveObjects::from_reads(found);
        let checks: Vec<_> =
            (0..rendering.objects.len()).map(|index| repair.find_drift(index)).collect();
        let results = join_all(checks).await;

        let mut drift = BTreeMap::new();
        let mut repaired = Vec::new();
        let mut only_named = Vec::new();
        for (object, result) in rendering.objects.iter().zip(results) {
            let reference = &object.reference;
            let found = result.map_err(|cause| Failure::cannot("read", reference, cause))?;
            let is_repaired =
                found.finding.is_repaired(object.options.repair_drift, self.extras.owner.is_some());
            if found.to_write.is_some() || found.by_others.is_some() {
                drift.insert(reference.key(), is_repaired);
            }
            let line = |what: String| format!("  {reference} {}", self.call.show(&what.into()));
            let lines = if is_repaired { &mut repaired } else { &mut only_named };
            lines.extend(found.to_write.map(line));
            only_named.extend(found.by_others.into_iter().chain(found.added).map(line));
        }
        if !repaired.is_empty() {
            let lines = repaired.join("\n");
            self.call.warn(format!(
                "{} has drifted, and the next `pulumi up` repairs it:\n{lines}",
                self.identity
            ));
        }
        if !only_named.is_empty() {
            let mut warning = format!(
                "{} differs from its chart in ways that `pulumi up` will not repair:\n{}",
                self.identity,
                only_named.join("\n")
            );
            if drift.values().any(|is_repaired| !is_repaired) {
                warning += "\nTo have `pulumi up` put back what the chart declares, set the option `repairDrift: true`.";
            }
            self.call.warn(warning);
        }
        Ok(drift)
    }

    /// Whether the last refresh has found that the object has drifted, and it is to be repaired. A
    /// `repairDrift` that was set since that refresh counts.
    pub fn wants_repair(&self, object: &ReleaseObject) -> bool {
        let stored = self.extras.drift.get(&object.reference.key());
        stored.is_some_and(|&is_due| object.options.repair_drift.unwrap_or(is_due))
    }
}

/// How one object differs from its manifest. Each text follows the object's name in a message.
#[derive(Default)]
struct ObjectDrift {
    finding: Finding,
    /// What a repair would put back.
    to_write: Option<String>,
    /// The declared fields that another field manager has changed, and that a repair would leave.
    by_others: Option<String>,
    /// What kubectl has added, which no update of a Release removes.
    added: Option<String>,
}

/// The fields that a write would change.
struct Changes {
    paths: Vec<Path>,
    /// Whether the server refuses that write.
    is_refused: bool,
}

impl Execution<'_> {
    /// Compares the object with this index with its manifest.
    async fn find_drift(&self, index: usize) -> Result<ObjectDrift, WriteError> {
        let object = &self.rendering.objects[index];
        let LiveObject::Exists(live) = self.live_object(index) else {
            // A Job with a time to live goes by itself, and must not run again for that.
            if has_time_to_live(&object.manifest) {
                return Ok(ObjectDrift::default());
            }
            return Ok(ObjectDrift {
                finding: Finding { needs_write: true, cannot_be_repaired: !object.is_served },
                to_write: Some("was deleted".into()),
                ..ObjectDrift::default()
            });
        };
        if !object.is_served {
            return Ok(ObjectDrift::default());
        }
        let Changes { paths, is_refused } = self.changes_of_write(index, live).await?;
        let document = self.openapi(object).await?;
        let schema = document.schema(&object.reference.gvk);
        let manifest = object.body();
        let secret_keys = SecretKeys::of(state::values(self.release.old_outputs));
        let shown = |path: &Path| secret_keys.hide_in(path, schema);

        let mut to_write = Report::new(&manifest, live, MANAGER);
        for path in &paths {
            to_write.changed(path, &shown(path));
        }
        let written = PathSet::from_iter(&paths);
        let mut by_others = Report::new(&manifest, live, MANAGER);
        for (path, takeover) in self.restore(index, live, schema).takeovers(&manifest) {
            if takeover == Takeover::Changed && !written.overlaps(&path) {
                by_others.changed(&path, &shown(&path));
            }
        }
        let mut added = Report::new(&manifest, live, MANAGER);
        for path in added_by_kubectl(&manifest, live, MANAGER, schema) {
            if !written.overlaps(&path) {
                added.added(&path, &shown(&path));
            }
        }

        let is_taken_over = adopter(live).is_some_and(|manager| manager != MANAGER)
            || (ReleaseId::named_by(live).is_some() && !self.release.id().has_marked(live));
        let refusal = if is_refused { ". The server refuses to change that back" } else { "" };
        Ok(ObjectDrift {
            finding: Finding {
                needs_write: !paths.is_empty(),
                cannot_be_repaired: is_refused || is_taken_over,
            },
            to_write: to_write.line().map(|fields| format!("was edited: {fields}{refusal}")),
            by_others: by_others.line().map(|fields| format!("was edited: {fields}")),
            added: added.line().map(|fields| format!("has added fields: {fields}")),
        })
    }

    /// The paths at which a write would change the `live` object.
    pub async fn paths_to_write(
        &self,
        index: usize,
        live: &Json,
    ) -> Result<Vec<String>, WriteError> {
        let changes = self.changes_of_write(index, live).await?;
        Ok(changes.paths.iter().map(ToString::to_string).collect())
    }

    /// Asks the server for a dry run, which knows the defaults and the webhooks. If that is refused, it
    /// compares the `live` object with the manifest.
    async fn changes_of_write(&self, index: usize, live: &Json) -> Result<Changes, WriteError> {
        let object = &self.rendering.objects[index];
        if !object.is_served {
            return Ok(Changes { paths: Vec::new(), is_refused: false });
        }
        match self.dry_run(index).await {
            Ok(written) => {
                let before = without_server_fields(object, written.before.unwrap_or_default());
                let after = without_server_fields(object, written.after);
                let fields = changed_fields(&before, &after);
                Ok(Changes {
                    paths: fields.into_iter().map(|field| field.path).collect(),
                    is_refused: false,
                })
            }
            Err(error) if rules_out_dry_run(&error) => {
                let mut body = object.body();
                if self.restores(index) {
                    body = self.body_to_restore(index, &body).await?;
                }
                let is_refused = matches!(error, WriteError::WouldLose(_))
                    || error.is_refusal(|refusal| refusal.is_invalid() || refusal.is_denial());
                Ok(Changes { paths: paths_that_differ(object, body, live), is_refused })
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the write of the object with this index puts back what somebody has changed, also where
    /// Helm would leave it.
    pub(super) fn restores(&self, index: usize) -> bool {
        let object = &self.rendering.objects[index];
        self.is_repair()
            || object.options.repair_drift == Some(true)
            || self.release.wants_repair(object)
    }

    /// The `manifest` of the object with this index, with the live values that its restore must leave.
    pub(super) async fn body_to_restore(
        &self,
        index: usize,
        manifest: &Json,
    ) -> Result<Json, WriteError> {
        let object = &self.rendering.objects[index];
        let read;
        let live = match self.live_object(index) {
            LiveObject::Exists(live) => live,
            LiveObject::Absent => return Ok(manifest.clone()),
            LiveObject::Unknown => {
                let budget = &self.release.call_for_step().budget;
                read = self.release.api().find(budget, &object.reference).await?;
                let Some((_, live)) = &read else { return Ok(manifest.clone()) };
                live
            }
        };
        let document = self.openapi(object).await?;
        Ok(self.restore(index, live, document.schema(&object.reference.gvk)).body(manifest))
    }

    fn restore<'r>(&'r self, index: usize, live: &'r Json, schema: Schema<'r>) -> Restore<'r> {
        let last_manifest = self.previous_manifests[index].last().copied().unwrap_or(&Json::Null);
        Restore {
            live,
            upgraded_from: (!self.is_repair()).then_some(last_manifest),
            repair_drift: self.rendering.objects[index].options.repair_drift,
            is_server_side: self.record.is_server_side(),
            schema,
        }
    }

    async fn openapi(&self, object: &ReleaseObject) -> Result<Arc<Document>, client::Error> {
        let call = &self.release.call_for_step();
        self.release.cluster_context(call).openapi(&object.reference.gvk).await
    }
}

/// Whether this error means that no dry run of the object can be had, and not that a request has failed.
fn rules_out_dry_run(error: &WriteError) -> bool {
    !error.is_conclusive()
        || error.is_refusal(|refusal| !refusal.is_transient())
        || matches!(error, WriteError::WouldLose(_))
}

/// The paths at which the `live` object differs from the `body` of its write, without asking the server.
fn paths_that_differ(object: &ReleaseObject, body: Json, live: &Json) -> Vec<Path> {
    let reference = &object.reference;
    let mut inputs = without_server_fields(object, body.clone());
    inputs.set(&NAMESPACE, reference.namespace.as_deref().map_or(Value::Null, Value::from));
    let comparison = Comparison {
        object: reference,
        old: &State::new(live.clone().into(), inputs.clone(), String::new()),
        old_inputs: &inputs,
        ignored: &[],
        schema: Schema::default(),
        is_patch: false,
    };
    let paths = comparison.changes(&inputs).into_iter().map(|change| change.path);
    // Whoever edits a field takes it from Helm. So where Helm still has it, admission has made the difference.
    let mut in_live = Pairing::new(&body, live, Schema::default());
    let mut is_only_helms = |path: &Path| {
        let owners = in_live.at(path).owners();
        !owners.is_empty() && owners.iter().all(|entry| is_helm(manager(entry)))
    };
    paths.filter(|path| !is_only_helms(path)).collect()
}

/// A `version` of the object in its normal form, without our options and what only the server sets.
fn without_server_fields(object: &ReleaseObject, version: Json) -> Value {
    let mut version = Value::from(version);
    normalize(&mut version, &object.reference.gvk);
    version.remove(&["status"]);
    options::take_off(&mut version);
    without_bookkeeping(version)
}
