//! Writes an object of a Release, with the result that Helm's own write would have.

use client::{ApiResource, Backoff};
use k8s::managed_fields::is_kubectl;
use k8s::object::{Json, Object, ObjectRef};
use k8s::openapi::Schema;
use k8s::refusal::Refusal;
use provider_core::helm::annotations::is_hook;
use provider_core::helm::body::remove_server_fields;
use provider_core::helm::merge::{Patch, Restore, Update, is_merged_three_way};
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::repair::keep_injected_ca_bundles;
use provider_core::options::Options;
use provider_core::resource::ownership::{
    FieldManager, Owners, adopter, is_written_by_pulumi, mark_adopted,
};
use provider_core::resource::replicas::{Replicas, Strategy, count_at};
use provider_core::safety::{Write, WriteForm, deletes_claims_when_scaled};
use tokio::time::{Instant, sleep};

use super::wait::Awaited;
use crate::cluster::{
    Blocker, Context, Intent, LiveObject, SCHEMA_LAG, Verb, WriteError, Writer, retry_while_blocked,
};
use crate::features::autoscaling::keep_replicas;
use crate::helm::release::render::ReleaseObject;
use crate::helm::release::{Failure, Release};

/// One write of one object.
pub struct HelmWrite<'a> {
    pub object: &'a ObjectRef,
    pub body: &'a Json,
    pub options: &'a Options,
    pub method: HelmMethod<'a>,
    /// The object in the release's earlier manifests.
    pub manifests: &'a [&'a Json],
    /// Whether the write is part of a rollback or a repair, which no program spells out.
    pub is_incidental: bool,
    /// Whether an object that is there already may be written over.
    pub may_overwrite: &'a (dyn Fn(&Json) -> bool + Sync),
    /// Whether to wait until an object that is being deleted has gone.
    pub awaits_deletion: bool,
    pub found: LiveObject<'a>,
    /// When this operation has changed the CRD of the object's kind, if it has.
    pub crd_changed_at: Option<Instant>,
    pub dry_run: bool,
}

/// How an object is written. `earlier` are its manifests in the previous revisions.
#[derive(Clone, Copy)]
pub enum HelmMethod<'a> {
    /// A POST, for a hook and for what is in `crds/`.
    Create,
    /// Helm 3's client-side merge. See [`Update`].
    Merge { earlier: &'a [&'a Json], restore: Restore },
    /// A PUT, for `forceUpdate`.
    Replace,
    /// Helm 4's server-side apply. With `restore`, it takes its fields from whoever owns them.
    Apply { earlier: &'a [&'a Json], restore: bool },
}

/// What a create does if its object exists already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    /// Leave the object as it is, and succeed.
    Keep,
    /// Apply over it on the server side, as Helm 4 does with a hook.
    Apply,
}

/// The result of a [`HelmWrite`].
pub struct HelmWritten {
    pub resource: ApiResource,
    /// `None` if the write has created the object.
    pub before: Option<Json>,
    pub after: Json,
}

impl Release<'_> {
    /// Creates a hook, an object of `crds/` or the release's Namespace, none of which gets the
    /// release's label and annotations. Returns `None` if the object exists and is kept.
    pub async fn create_object(
        &self,
        object: &ReleaseObject,
        if_exists: IfExists,
    ) -> Result<Option<Awaited>, Failure> {
        let method = match if_exists {
            IfExists::Fail | IfExists::Keep => HelmMethod::Create,
            IfExists::Apply => HelmMethod::Apply { earlier: &[], restore: false },
        };
        let write = HelmWrite {
            object: &object.reference,
            body: &object.body(),
            options: &object.options,
            method,
            manifests: &[],
            is_incidental: false,
            may_overwrite: &|_| if_exists == IfExists::Apply,
            awaits_deletion: false,
            found: LiveObject::Unknown,
            crd_changed_at: None,
            dry_run: false,
        };
        let call = &self.call_for_object(object.options.timeout);
        let error = match write.send(self.cluster_context(call)).await {
            Ok(written) => {
                return Ok(Some((written.resource, written.after, object.options.clone())));
            }
            Err(error) => error,
        };
        if if_exists == IfExists::Keep && error.refusal().is_some_and(Refusal::is_already_exists) {
            return Ok(None);
        }
        Err(Failure::cannot("create", &object.reference, error))
    }
}

impl HelmWrite<'_> {
    /// Writes the object. Like any other write, it is retried while a kind, a namespace or a
    /// webhook is not there yet.
    pub async fn send(&self, context: Context<'_>) -> Result<HelmWritten, WriteError> {
        context.call.learn_name(self.object);
        self.wait_for_new_schema(context).await;
        let intent = if self.is_incidental {
            Intent::Incidental
        } else {
            Intent::Declared { before: self.manifests.iter().copied().cloned().collect() }
        };
        let writer = Writer::new(context, self.object, self.dry_run);
        let writer = &writer.with_intent(intent, self.options.guard_data);
        let write = |resource| async move { self.write(writer, &resource).await };
        let written = retry_while_blocked(context, self.object, self.dry_run, write).await;
        context.warn_of_write(writer.take_warnings());
        let (resource, (before, after)) = written?;
        if before.as_ref().is_some_and(|live| self.takes_from_a_resource(live)) {
            mark_as_taken_over(writer, &resource, &after).await;
        }
        Ok(HelmWritten { resource, before, after })
    }

    /// For a moment after a CRD has changed, the server still validates and prunes by its old schema. So
    /// this waits, for up to [`SCHEMA_LAG`], while a dry run is invalid or would lose a field.
    async fn wait_for_new_schema(&self, context: Context<'_>) {
        let Some(changed_at) = self.crd_changed_at else { return };
        let mut backoff = Backoff::up_to(SCHEMA_LAG / 10);
        while changed_at.elapsed() < SCHEMA_LAG {
            let Ok(resource) = context.resolve(&self.object.gvk).await else { return };
            let probe = Writer::new(context, self.object, true);
            let is_stale = match self.write(&probe, &resource).await {
                Ok(_) => probe.take_warnings().iter().any(|text| text.contains("unknown field")),
                Err(error) => error.is_refusal(Refusal::is_invalid),
            };
            if !is_stale {
                return;
            }
            sleep(backoff.delay()).await;
        }
    }

    /// Whether this write takes into the release an object that another Pulumi resource has had.
    fn takes_from_a_resource(&self, live: &Json) -> bool {
        !self.dry_run
            && !is_hook(self.body)
            && self.manifests.is_empty()
            && (is_written_by_pulumi(live) || adopter(live).is_some())
    }

    /// Creates the object or writes over it. Returns it as it was before, if it existed, and as it
    /// is after.
    async fn write(
        &self,
        writer: &Writer<'_>,
        resource: &ApiResource,
    ) -> Result<(Option<Json>, Json), WriteError> {
        let mut body = self.body.clone();
        remove_server_fields(&mut body);
        if !resource.namespaced
            && let Some(metadata) = body["metadata"].as_object_mut()
        {
            metadata.remove("namespace");
        }
        let body = &body;
        if let HelmMethod::Create = self.method {
            return match writer.send(Verb::Create, resource, body, MANAGER, None).await {
                // The first attempt's reply was lost.
                Err(error)
                    if error.is_refusal(Refusal::is_already_exists) && writer.is_in_doubt() =>
                {
                    Ok((None, writer.read(resource).await?.ok_or(error)?))
                }
                created => Ok((None, created?)),
            };
        }
        let attempt = |live: Option<Json>| async move {
            let written = match &live {
                Some(live) if live.is_being_deleted() && self.awaits_deletion => {
                    return Err(Blocker::Predecessor.into());
                }
                Some(live) if !(self.may_overwrite)(live) => {
                    return Err(WriteError::Exists("somebody else has just created it".into()));
                }
                Some(live) => self.write_over(writer, resource, body, live).await?,
                None => {
                    let is_apply = matches!(self.method, HelmMethod::Apply { .. });
                    let verb = if is_apply { Verb::Apply { force: false } } else { Verb::Create };
                    writer.send(verb, resource, body, MANAGER, None).await?
                }
            };
            Ok((live, written))
        };
        let known = match self.found {
            // It may have gone by now, so the writer reads it again.
            LiveObject::Exists(live) if live.is_being_deleted() => LiveObject::Unknown,
            found => found,
        };
        writer.on_latest(resource, known, attempt).await
    }

    /// Updates the `live` object by this write's method. A merge or an apply keeps a number of
    /// replicas that an autoscaler has set and a CA that was injected. A merge that would change nothing is not sent.
    async fn write_over(
        &self,
        writer: &Writer<'_>,
        resource: &ApiResource,
        body: &Json,
        live: &Json,
    ) -> Result<Json, WriteError> {
        let body = &mut body.clone();
        let (earlier, restore, strategy) = match self.method {
            HelmMethod::Merge { earlier, restore } => (earlier, restore, Strategy::Merge),
            HelmMethod::Apply { earlier, restore } => {
                let force = restore || self.options.patch_force;
                let strategy = if force { Strategy::ForcedApply } else { Strategy::Apply };
                (earlier, Restore::Everything, strategy)
            }
            HelmMethod::Create | HelmMethod::Replace => {
                body["metadata"]["resourceVersion"] = live.resource_version().into();
                return writer.send(Verb::Update, resource, body, MANAGER, Some(live)).await;
            }
        };
        let last_declared =
            |keys: &[&str]| earlier.iter().rev().find_map(|manifest| count_at(manifest, keys));
        let owners = FieldManager::renamed(MANAGER, MANAGER).owners(live);
        // Any other merge writes only what differs between two manifests.
        if (strategy != Strategy::Merge || is_merged_three_way(&resource.gvk))
            && let Some(last_manifest) = earlier.last()
        {
            let owners = if strategy == Strategy::Merge { &Owners::default() } else { &owners };
            keep_injected_ca_bundles(body, live, last_manifest, owners);
        }
        if let Some(replicas) = Replicas::changed_by(body, live, last_declared, &owners, strategy) {
            let is_forced = self.options.patch_force && replicas.is_declared();
            if !replicas.is_edited()
                && !is_forced
                && let Some(warning) =
                    keep_replicas(writer.context, body, replicas, live, &Json::Null).await?
            {
                writer.context.call.warn(warning);
            }
        }
        if strategy != Strategy::Merge {
            let verb = Verb::Apply { force: strategy == Strategy::ForcedApply };
            return match writer.send(verb, resource, body, MANAGER, Some(live)).await {
                Err(error)
                    if error.is_refusal(|refusal| refusal.conflicts_only_with(is_kubectl)) =>
                {
                    writer.apply_over_hand_edits(resource, body, live, MANAGER).await
                }
                result => result,
            };
        }
        let gvk = &resource.gvk;
        let document =
            if is_merged_three_way(gvk) { Some(writer.context.openapi(gvk).await?) } else { None };
        let schema = document.as_ref().map_or(Schema::default(), |document| document.schema(gvk));
        let update = Update { gvk, earlier, new: body, live, schema, restore };
        let (verb, mut patch) = match update.patch() {
            None => return Ok(live.clone()),
            Some(Patch::Strategic(patch)) => (Verb::StrategicPatch, patch),
            Some(Patch::Merge(patch)) => (Verb::MergePatch, patch),
        };
        if needs_precondition(resource, &patch, body, live) {
            patch["metadata"]["resourceVersion"] = live.resource_version().into();
        }
        writer.send(verb, resource, &patch, MANAGER, Some(live)).await
    }
}

/// Whether a patch could lose data if the object has changed since `live`, by which the data guard
/// judges it. No other patch has a precondition, so that a busy controller can't make it fail.
fn needs_precondition(resource: &ApiResource, patch: &Json, body: &Json, live: &Json) -> bool {
    let write = Write { form: WriteForm::MergePatch, body: patch, declared_before: &[] };
    let keeps_its_claims = resource.gvk.kind == "StatefulSet"
        && !deletes_claims_when_scaled(body)
        && !deletes_claims_when_scaled(live);
    write.may_lose_data(&resource.gvk) && !keeps_its_claims
}

/// Keeps the resource that had the `written` object before from deleting it, in any stack.
async fn mark_as_taken_over(writer: &Writer<'_>, resource: &ApiResource, written: &Json) {
    let mark = |live: Option<Json>| async move {
        let live = live.ok_or(WriteError::Missing)?;
        writer.set_field_managers(resource, &live, mark_adopted(&live, MANAGER), MANAGER).await
    };
    if let Err(error) = writer.on_latest(resource, LiveObject::Exists(written), mark).await {
        let warning = format!(
            "Could not mark {} as taken over by this release: {error}\nThe resource that had it before may \
             still delete it, so give that resource `retainOnDelete` before you remove it.",
            writer.object
        );
        writer.context.call.warn(warning);
    }
}
