//! Checks that the run is on a resource's cluster, and records that cluster in the outputs. No
//! operation sees the record.

use futures_util::FutureExt;
use k8s::object::{Gvk, Object, ObjectRef};
use provider_core::component::known_json;
use provider_core::helm::ownership::ReleaseId;
use provider_core::helm::state::Extras;
use provider_core::pulumi::token::Resource;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::gvk_of;
use provider_core::rollout::job::has_time_to_live;
use provider_core::safety::cluster::ClusterRecord;

use super::{Plugin, resource_of};
use crate::call::Call;
use crate::cluster::{Cluster, Context, Presence, first_deployed};
use crate::resource::{Error, Stored};

/// What a call knows of the cluster of its resource.
pub(super) struct Located<'a> {
    /// `None` in render mode, and while the provider has no usable config.
    cluster: Option<&'a Cluster>,
    /// The record that the outputs had.
    pub recorded: Option<ClusterRecord>,
}

impl Plugin {
    /// Takes the record out of a resource's outputs, and fails unless this run is on the stack's cluster.
    pub(super) async fn locate(
        &self,
        call: &Call,
        outputs: &mut Value,
    ) -> Result<Located<'_>, Error> {
        let located = self.locate_for_diff(call, outputs).await?;
        if let Some(cluster) = located.cluster
            && !self.run.state().is_moving(call.urn())
        {
            let confirmed = cluster.identity.wait_for_evidence(call, located.recorded.as_ref());
            confirmed.boxed().await.map_err(Error::Failed)?;
        }
        Ok(located)
    }

    /// The same, but it fails only if this run is known to be on another cluster. A Diff writes nothing, and
    /// the engine sends one at a time, so a Diff that waited would hold up those that can bring the evidence.
    pub(super) async fn locate_for_diff(
        &self,
        call: &Call,
        outputs: &mut Value,
    ) -> Result<Located<'_>, Error> {
        let recorded = ClusterRecord::take_from(outputs);
        let is_release = resource_of(call, outputs) == Resource::Release;
        let target = if is_release { self.cluster_target() } else { self.target() };
        let Ok(cluster) = target.cluster() else { return Ok(Located { cluster: None, recorded }) };
        cluster.identity.check_no_mismatch().map_err(Error::Failed)?;
        // A resource that moves to another provider is meant to change its cluster.
        let is_moving = self.run.state().is_moving(call.urn());
        if let Some(recorded) = recorded.as_ref().filter(|_| !is_moving) {
            let context = self.context(cluster, call);
            let object = &stored_object(outputs, is_release);
            let presence = if is_release {
                find_release(context, object, outputs).boxed()
            } else {
                find_object(context, object, outputs).boxed()
            };
            let verified = cluster.identity.verify(context.api(), call, recorded, object, presence);
            verified.boxed().await.map_err(Error::Failed)?;
        }
        Ok(Located { cluster: Some(cluster), recorded })
    }
}

/// The object or the Helm release that these outputs describe.
fn stored_object(outputs: &Value, is_release: bool) -> ObjectRef {
    let identity = outputs.get(if is_release { "status" } else { "metadata" });
    ObjectRef {
        gvk: gvk_of(outputs).unwrap_or_else(|| Gvk::new("helm.sh/v3", "Release")),
        namespace: identity.get("namespace").text().map(String::from),
        name: identity.get("name").text().unwrap_or_default().into(),
    }
}

/// Whether the cluster has the object with the UID that is in the `outputs`.
async fn find_object(
    context: Context<'_>,
    object: &ObjectRef,
    outputs: &Value,
) -> Result<Presence, client::Error> {
    let Some(uid) = outputs.at(&["metadata", "uid"]).text() else { return Ok(Presence::Missing) };
    let found = context.api().find(context.budget(), object).await?;
    Ok(match found {
        Some((_, live)) if live.uid() == Some(uid) => Presence::Found,
        None if has_time_to_live(&known_json(outputs)) => Presence::Expired,
        _ => Presence::Missing,
    })
}

/// Whether the cluster has the release with the time of installation that is in the `outputs`.
async fn find_release(
    context: Context<'_>,
    release: &ObjectRef,
    outputs: &Value,
) -> Result<Presence, client::Error> {
    let Some(stored) = Extras::of(outputs).first_deployed else { return Ok(Presence::Missing) };
    let namespace = release.namespace.as_deref().unwrap_or_default();
    let id = ReleaseId { name: &release.name, namespace };
    let is_found = first_deployed(context, id).await? == Some(stored);
    Ok(if is_found { Presence::Found } else { Presence::Missing })
}

impl Located<'_> {
    /// The record to store after a write or a refresh.
    pub async fn next_record(&self, call: &Call) -> Option<ClusterRecord> {
        let recorded = self.recorded.clone();
        let Some(Cluster { identity, api, .. }) = self.cluster else { return recorded };
        identity.next_record(&**api, call, recorded).boxed().await
    }
}

/// The state that a result has for the engine, also if that is partial state.
pub(super) fn state_in(result: &mut Result<Stored, Error>) -> Option<&mut Stored> {
    match result {
        Ok(stored) => Some(stored),
        Err(Error::Partial { stored, .. }) => Some(stored),
        Err(_) => None,
    }
}

/// Adds the record to the outputs of a result, also if they are partial state.
pub(super) fn with_record(
    mut result: Result<Stored, Error>,
    record: Option<ClusterRecord>,
) -> Result<Stored, Error> {
    if let Some(stored) = state_in(&mut result)
        && let Some(record) = record
    {
        record.add_to(&mut stored.outputs);
    }
    result
}
