//! Finds the objects of a release that somebody has edited or deleted, and writes them again.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use k8s::key::ObjectKey;
use k8s::object::Json;
use k8s::openapi::Schema;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::Record;
use provider_core::options;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::Comparison;
use provider_core::resource::field_change::changed_fields;
use provider_core::resource::normalize::normalize;
use provider_core::resource::state::{State, without_bookkeeping};
use provider_core::suggest::some_of;

use super::execution::{Earlier, Execution};
use super::members::{Member, Role};
use super::render::Rendering;
use super::{Failure, Release};
use crate::cluster::WriteError;

impl Release<'_> {
    /// Warns of each object that has drifted, and gives it with its `repairDrift`.
    pub(super) async fn drift(
        &self,
        record: &Record,
        objects: Vec<Json>,
    ) -> Result<BTreeMap<ObjectKey, bool>, Failure> {
        let members = self.place(objects, &self.extras.options, Role::Object).await?;
        let found = match self.find_all(&members.iter().collect::<Vec<_>>()).await {
            Err(failure) if matches!(&failure, Failure::Object { cause, .. } if cause.refusal().is_some_and(|it| it.is_forbidden())) =>
            {
                self.call.warn(format!(
                    "The objects of {} are not checked for drift: {failure}",
                    self.identity
                ));
                return Ok(self.extras.drift.clone());
            }
            found => found?,
        };
        let earlier = Earlier { base: members.clone(), ..Earlier::default() };
        let rendering = Rendering { record: record.clone(), stubs: Vec::new(), members };
        let mut execution = Execution::new(self, Operation::Upgrade, &rendering, &earlier);
        execution.is_repair = true;
        execution.found = found.into_iter().map(|it| it.map(|(_, live)| live)).collect();
        let looks = (0..rendering.members.len()).map(|index| execution.drift_of(index));
        let (mut drift, mut lines) = (BTreeMap::new(), Vec::new());
        for (member, what) in
            rendering.members.iter().zip(join_all(looks.collect::<Vec<_>>()).await)
        {
            let Some(what) = what.map_err(|cause| Failure::of("read", &member.object, cause))?
            else {
                continue;
            };
            drift.insert(member.object.key(), member.options.repair_drift);
            lines.push(format!("\n  {} {what}", member.object));
        }
        let advice = match drift.values().all(|wants_repair| *wants_repair) {
            true => "The next `pulumi up` writes them again.",
            false => "To have `pulumi up` write them again, set the option repairDrift.",
        };
        if !drift.is_empty() {
            self.call.warn(format!(
                "Objects of {} have drifted:{}\n{advice}",
                self.identity,
                lines.concat()
            ));
        }
        Ok(drift)
    }
}

impl Execution<'_> {
    /// An object has drifted if writing it again would change it.
    async fn drift_of(&self, index: usize) -> Result<Option<String>, WriteError> {
        let member = &self.rendering.members[index];
        let Some(live) = &self.found[index] else {
            // A Job with a time to live goes by itself, and must not run again for that.
            return Ok(member.json["spec"]["ttlSecondsAfterFinished"]
                .is_null()
                .then(|| "was deleted".into()));
        };
        let paths = self.paths_to_write(index, live).await?;
        Ok((!paths.is_empty()).then(|| format!("was edited: {}", some_of(&paths, 5))))
    }

    /// Where a write would change the `live` object. The server's dry run knows its defaults and its webhooks.
    pub(super) async fn paths_to_write(
        &self,
        index: usize,
        live: &Json,
    ) -> Result<Vec<String>, WriteError> {
        let member = &self.rendering.members[index];
        let paths: Vec<_> = match self.send(index, true).await {
            _ if !member.is_served => Vec::new(),
            Ok(written) => {
                let [before, after] = [written.before.unwrap_or_default(), written.after]
                    .map(|it| declarable(member, it));
                changed_fields(&before, &after).into_iter().map(|it| it.path).collect()
            }
            Err(error)
                if !error.is_conclusive()
                    || error.is_refusal(|it| !it.is_transient())
                    || matches!(error, WriteError::WouldLose(_)) =>
            {
                let (object, mut inputs) = (&member.object, declarable(member, member.body()));
                inputs.set(
                    &["metadata", "namespace"],
                    object.namespace.as_deref().map_or(Value::Null, Value::from),
                );
                let old = &State::new(live.clone().into(), inputs.clone(), String::new());
                let comparison = Comparison {
                    object,
                    old,
                    old_inputs: &inputs,
                    ignored: &[],
                    schema: Schema::default(),
                    is_patch: false,
                };
                comparison.changes(&inputs).into_iter().map(|it| it.path).collect()
            }
            Err(error) => return Err(error),
        };
        Ok(paths.iter().map(ToString::to_string).collect())
    }

    /// Writes the objects that have drifted and have `repairDrift`, and waits for all.
    pub(super) async fn repair(&mut self) -> Result<(), Failure> {
        let Self { release, rendering, .. } = *self;
        let (repaired, others): (Vec<_>, Vec<_>) = (0..rendering.members.len())
            .partition(|it| release.wants_repair(&rendering.members[*it]));
        self.is_repair = true;
        for index in repaired {
            self.write(&[index]).await?.map_or(Ok(()), Err)?;
        }
        let others: Vec<_> = others
            .iter()
            .map(|it| &rendering.members[*it])
            .filter(|it| !it.options.skip_await)
            .collect();
        let found = others.iter().zip(release.find_all(&others).await?);
        let awaited = found.filter_map(|(member, it)| {
            it.map(|(resource, live)| (resource, live, member.options.clone()))
        });
        self.wait(Vec::new()).await?;
        release.until_ready(awaited.collect()).await
    }
}

impl Release<'_> {
    pub(super) fn wants_repair(&self, member: &Member) -> bool {
        member.options.repair_drift && self.extras.drift.contains_key(&member.object.key())
    }
}

/// An object without what only the server sets.
fn declarable(member: &Member, object: Json) -> Value {
    let mut object = Value::from(object);
    normalize(&mut object, &member.object.gvk);
    object.remove(&["status"]);
    options::take_off(&mut object);
    without_bookkeeping(object)
}
