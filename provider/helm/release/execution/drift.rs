//! Finds the objects of a release that somebody has edited or deleted.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use k8s::key::ObjectKey;
use k8s::object::Json;
use k8s::openapi::Schema;
use k8s::refusal::Refusal;
use provider_core::helm::objects::has_time_to_live;
use provider_core::helm::record::Record;
use provider_core::options;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::Comparison;
use provider_core::resource::field_change::changed_fields;
use provider_core::resource::naming::NAMESPACE;
use provider_core::resource::normalize::normalize;
use provider_core::resource::state::{State, without_bookkeeping};
use provider_core::suggest::some_of;

use super::previous::PreviousObjects;
use super::{Execution, LiveObjects};
use crate::cluster::{LiveObject, WriteError};
use crate::helm::release::render::{ReleaseObject, Rendering, Role};
use crate::helm::release::{Failure, Release};

impl Release<'_> {
    /// Compares the `manifests` of a deployed `record` with the cluster. It warns of the objects that
    /// have drifted, and returns each with whether it has `repairDrift`.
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
            (0..rendering.objects.len()).map(|index| repair.describe_drift(index)).collect();
        let descriptions = join_all(checks).await;

        let mut drift = BTreeMap::new();
        let mut lines = String::new();
        for (object, description) in rendering.objects.iter().zip(descriptions) {
            let reference = &object.reference;
            let description =
                description.map_err(|cause| Failure::cannot("read", reference, cause))?;
            if let Some(description) = description {
                drift.insert(reference.key(), object.options.repair_drift);
                lines += &format!("\n  {reference} {description}");
            }
        }
        if !drift.is_empty() {
            let advice = if drift.values().all(|wants_repair| *wants_repair) {
                "The next `pulumi up` writes them again."
            } else {
                "To have `pulumi up` write them again, set the option repairDrift."
            };
            self.call.warn(format!("Objects of {} have drifted:{lines}\n{advice}", self.identity));
        }
        Ok(drift)
    }

    /// Whether the last refresh has found that the object has drifted, and it has `repairDrift` now.
    pub fn wants_repair(&self, object: &ReleaseObject) -> bool {
        object.options.repair_drift && self.extras.drift.contains_key(&object.reference.key())
    }
}

impl Execution<'_> {
    /// Says how the object with this index has drifted, if writing it again would change it.
    async fn describe_drift(&self, index: usize) -> Result<Option<String>, WriteError> {
        let LiveObject::Exists(live) = self.live_object(index) else {
            // A Job with a time to live goes by itself, and must not run again for that.
            if has_time_to_live(&self.rendering.objects[index].manifest) {
                return Ok(None);
            }
            return Ok(Some("was deleted".into()));
        };
        let paths = self.paths_to_write(index, live).await?;
        Ok((!paths.is_empty()).then(|| format!("was edited: {}", some_of(&paths, 5))))
    }

    /// The paths at which a write would change the `live` object. It asks the server for a dry run,
    /// which knows the defaults and the webhooks. If that is refused, it compares with the manifest.
    pub async fn paths_to_write(
        &self,
        index: usize,
        live: &Json,
    ) -> Result<Vec<String>, WriteError> {
        let object = &self.rendering.objects[index];
        let dry_run = self.dry_run(index).await;
        if !object.is_served {
            return Ok(Vec::new());
        }
        let paths = match dry_run {
            Ok(written) => {
                let before = without_server_fields(object, written.before.unwrap_or_default());
                let after = without_server_fields(object, written.after);
                changed_fields(&before, &after).into_iter().map(|field| field.path).collect()
            }
            Err(error) if rules_out_dry_run(&error) => paths_that_differ(object, live),
            Err(error) => return Err(error),
        };
        Ok(paths.iter().map(ToString::to_string).collect())
    }
}

/// Whether this error means that no dry run of the object can be had, and not that a request has failed.
fn rules_out_dry_run(error: &WriteError) -> bool {
    !error.is_conclusive()
        || error.is_refusal(|refusal| !refusal.is_transient())
        || matches!(error, WriteError::WouldLose(_))
}

/// The paths at which the `live` object differs from its manifest, without asking the server.
fn paths_that_differ(object: &ReleaseObject, live: &Json) -> Vec<Path> {
    let reference = &object.reference;
    let mut inputs = without_server_fields(object, object.body());
    inputs.set(&NAMESPACE, reference.namespace.as_deref().map_or(Value::Null, Value::from));
    let comparison = Comparison {
        object: reference,
        old: &State::new(live.clone().into(), inputs.clone(), String::new()),
        old_inputs: &inputs,
        ignored: &[],
        schema: Schema::default(),
        is_patch: false,
    };
    comparison.changes(&inputs).into_iter().map(|change| change.path).collect()
}

/// A `version` of the object in its normal form, without our options and what only the server sets.
fn without_server_fields(object: &ReleaseObject, version: Json) -> Value {
    let mut version = Value::from(version);
    normalize(&mut version, &object.reference.gvk);
    version.remove(&["status"]);
    options::take_off(&mut version);
    without_bookkeeping(version)
}
