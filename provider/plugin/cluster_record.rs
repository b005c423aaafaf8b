//! Checks that the run is on a resource's cluster, and records that cluster in the outputs. No
//! operation sees the record.

use futures_util::FutureExt;
use provider_core::pulumi::token::Resource;
use provider_core::pulumi::value::Value;
use provider_core::safety::cluster::ClusterRecord;

use super::{Plugin, resource_of};
use crate::call::Call;
use crate::cluster::Cluster;
use crate::resource::{Error, Stored};

/// What a call knows of the cluster of its resource.
pub(super) struct Located<'a> {
    /// `None` in render mode, and while the provider has no usable config.
    cluster: Option<&'a Cluster>,
    /// The record that the outputs had.
    pub recorded: Option<ClusterRecord>,
}

impl Plugin {
    /// Takes the record out of a resource's outputs, and fails if this run is on another cluster.
    pub(super) async fn locate(
        &self,
        call: &Call,
        outputs: &mut Value,
    ) -> Result<Located<'_>, Error> {
        let recorded = ClusterRecord::take_from(outputs);
        let is_release = resource_of(call, outputs) == Resource::Release;
        let target = if is_release { self.cluster_target() } else { self.target() };
        let cluster = target.cluster().ok();
        // A resource that moves to another provider is meant to change its cluster.
        let is_moving = self.run.state().is_moving(call.urn());
        if let Some(Cluster { identity, api, .. }) = cluster {
            let checked = recorded.as_ref().filter(|_| !is_moving);
            identity.verify(&**api, call, checked).boxed().await.map_err(Error::Failed)?;
        }
        Ok(Located { cluster, recorded })
    }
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
