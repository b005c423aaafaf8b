//! The steps of a refresh that ask the cluster what the next update would do about an edit.

use std::collections::BTreeMap;

use k8s::managed_fields::{entries, is_of_kubectl};
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::component::known_json;
use provider_core::config::ApplyMode;
use provider_core::helm::annotations;
use provider_core::options::{Guard, Options};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::drift::additions::{NextUpdate, added_by_kubectl, judge};
use provider_core::resource::drift::controllers::filled_fields;
use provider_core::resource::drift::replicas::{
    KeptReplicas, OtherReplicas, keep_declared_replicas,
};
use provider_core::resource::state::State;

use super::write::ObjectWriter;
use crate::cluster::{Context, WriteError};
use crate::model::{Error, Existing, Method, Update};

/// A resource that is being refreshed.
pub struct Refresh<'a> {
    pub context: Context<'a>,
    pub method: Method,
    /// The resource as it was before the refresh.
    pub old: &'a Existing,
    pub old_inputs: &'a Value,
    pub options: &'a Options,
    /// The live object, with its secrets marked.
    pub live: &'a Value,
}

impl Refresh<'_> {
    /// Keeps out of the refreshed `inputs` the replicas that no update would change. Gives the paths of the
    /// declared fields that an autoscaler or another controller maintains.
    pub async fn leave_to_controllers(&self, inputs: &mut Value) -> Result<Vec<Path>, Error> {
        let Self { context, old, old_inputs, options, .. } = *self;
        let live = known_json(self.live);
        let mut paths = filled_fields(&known_json(inputs), &live, old.manager());
        if !options.patch_force
            && inputs != old_inputs
            && let Some(replicas) = OtherReplicas::of(old_inputs, &live)
            && let Some(namespace) = live.namespace()
        {
            let autoscalers = context.autoscalers(namespace).await;
            let autoscalers = autoscalers.map_err(|cause| self.cannot_read(cause))?;
            let seen = old.state.metadata();
            paths.extend(replicas.leave_to_autoscaler(inputs, autoscalers.as_deref(), &seen));
        }
        if options.guard_data == Guard::Unset
            && let Some(KeptReplicas { found, declared }) =
                keep_declared_replicas(inputs, old_inputs, self.live)
        {
            context.call.warn(format!(
                "{} has {found} replicas, and the program declares {declared}. Updates keep all {found}, so \
                 that their data stays on the cluster. Declare `replicas: {found}`.",
                old.object
            ));
        }
        Ok(paths)
    }

    /// The fields that kubectl has added, each with whether it is drift. `refreshed` is the new state.
    /// An object that kubectl has not written costs no request.
    pub async fn find_additions(&self, refreshed: &State) -> Result<BTreeMap<Path, bool>, Error> {
        let Self { context, method, old, .. } = *self;
        let owns_object = method != Method::Patch && !old.engine_inputs.is_empty();
        if !owns_object || !entries(&refreshed.metadata()).iter().any(is_of_kubectl) {
            return Ok(BTreeMap::new());
        }
        let existing = Existing {
            id: old.id.clone(),
            object: old.object.clone(),
            state: refreshed.clone(),
            engine_inputs: refreshed.inputs.clone(),
        };
        let inputs = refreshed.inputs.clone();
        let update = Update::new(context.run, context.call, method, existing, inputs, Vec::new())?;
        let Ok(body) = update.desired.body() else { return Ok(BTreeMap::new()) };
        let gvk = &old.object.gvk;
        let document = context.openapi(gvk).await.map_err(|cause| self.cannot_read(cause))?;
        let schema = document.schema(gvk);

        let live = known_json(self.live);
        let added = added_by_kubectl(&body, &live, old.manager(), schema);
        if added.is_empty() {
            return Ok(BTreeMap::new());
        }
        let next_update = self.try_update(&update, body).await?;
        Ok(judge(added, &live, &old.state, &next_update, schema))
    }

    /// Sends as a dry run the update that changes no declared field.
    async fn try_update(&self, update: &Update, body: Json) -> Result<NextUpdate, Error> {
        // The update of a chart's hook would run it again, which an added field is no reason for.
        let is_hook = body.annotation(annotations::HOOK).is_some();
        if is_hook || self.method == Method::Object(ApplyMode::ClientSide) {
            return Ok(NextUpdate::KeepsAdditions);
        }
        // A conflict over another field would hide what becomes of the added ones.
        let writer = ObjectWriter::for_update(self.context, update, true).forced();
        let dry_run = async {
            let resource = self.context.resolve(&self.old.object.gvk).await?;
            writer.update(&resource, body, update).await
        };
        let is_refused_for_good = |refusal: &Refusal| refusal.is_invalid() || refusal.is_denial();
        match dry_run.await {
            Ok(result) => Ok(NextUpdate::Gives(result)),
            Err(WriteError::Api(stop @ client::Error::Stopped { .. })) => {
                Err(self.cannot_read(stop))
            }
            Err(WriteError::WouldLose(_)) => Ok(NextUpdate::KeepsAdditions),
            Err(error) if error.is_refusal(is_refused_for_good) => Ok(NextUpdate::KeepsAdditions),
            // A nightly job may have no right to write, which a dry run needs too.
            Err(_) => Ok(NextUpdate::Untried),
        }
    }

    fn cannot_read(&self, cause: client::Error) -> Error {
        Error::cannot("read", &self.old.object, cause)
    }
}
