//! The way in for each call about a stored resource. It checks that the run is on the resource's
//! cluster, and records that cluster in the outputs. No operation sees the record.

use futures_util::FutureExt;
use provider_core::pulumi::token::Resource;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::is_stored;
use provider_core::run::StepKind;
use provider_core::safety::cluster::ClusterRecord;

use super::{Plugin, resource_of};
use crate::call::Call;
use crate::cluster::Cluster;
use crate::resource::{Difference, Edit, Error, Stored};

/// What a call knows of the cluster of its resource.
struct Located<'a> {
    /// `None` in render mode, and while the provider has no usable config.
    cluster: Option<&'a Cluster>,
    recorded: Option<ClusterRecord>,
}

impl Plugin {
    pub async fn diff(&self, call: &Call, mut edit: Edit) -> Result<Difference, Error> {
        self.locate(call, &mut edit.old.outputs).await?;
        self.diff_resource(call, edit).await
    }

    pub async fn create(&self, call: &Call, inputs: Value, preview: bool) -> Result<Stored, Error> {
        let step = self.run.state().on_step(call.urn(), preview);
        let located = self.locate(call, &mut Value::Null).await?;
        let create = self.create_resource(call, inputs, step).boxed();
        if step != StepKind::Real {
            return create.await;
        }
        let (record, result) = tokio::join!(located.next_record(call), create);
        self.run.state().on_step_ended(call.urn(), result.is_ok());
        with_record(result, record)
    }

    /// `None` means that the resource does not exist, and drops a refreshed one from the state.
    pub async fn read(&self, call: &Call, mut stored: Stored) -> Result<Option<Stored>, Error> {
        let located = self.locate(call, &mut stored.outputs).await?;
        // The engine compares the outputs of what a program only reads, so a new record would show as a change.
        let is_only_read = is_stored(&stored.outputs) && stored.inputs.is_empty();
        let record = async {
            if is_only_read { located.recorded.clone() } else { located.next_record(call).await }
        };
        let (record, found) = tokio::join!(record, self.read_resource(call, stored).boxed());
        found.transpose().map(|result| with_record(result, record)).transpose()
    }

    pub async fn update(
        &self,
        call: &Call,
        mut edit: Edit,
        preview: bool,
    ) -> Result<Stored, Error> {
        let step = self.run.state().on_step(call.urn(), preview);
        let located = self.locate(call, &mut edit.old.outputs).await?;
        let update = self.update_resource(call, edit, step).boxed();
        if step != StepKind::Real {
            return with_record(update.await, located.recorded);
        }
        let (record, result) = tokio::join!(located.next_record(call), update);
        self.run.state().on_step_ended(call.urn(), result.is_ok());
        with_record(result, record)
    }

    pub async fn delete(&self, call: &Call, mut stored: Stored) -> Result<(), Error> {
        self.run.state().on_delete(call.urn());
        self.locate(call, &mut stored.outputs).await?;
        self.delete_resource(call, stored).await
    }

    /// Takes the record out of a resource's outputs, and fails if this run is on another cluster.
    async fn locate(&self, call: &Call, outputs: &mut Value) -> Result<Located<'_>, Error> {
        let recorded = ClusterRecord::take_from(outputs);
        let is_release = resource_of(call, outputs) == Resource::Release;
        let cluster = if is_release { self.cluster_target() } else { self.target() }.cluster().ok();
        let is_moving = self.run.state().is_moving(call.urn());
        if let Some(Cluster { identity, api, .. }) = cluster {
            let checked = recorded.as_ref().filter(|_| !is_moving);
            identity.verify(&**api, call, checked).boxed().await.map_err(Error::Failed)?;
        }
        Ok(Located { cluster, recorded })
    }
}

impl Located<'_> {
    async fn next_record(&self, call: &Call) -> Option<ClusterRecord> {
        let recorded = self.recorded.clone();
        let Some(Cluster { identity, api, .. }) = self.cluster else { return recorded };
        identity.next_record(&**api, call, recorded).boxed().await
    }
}

fn with_record(
    mut result: Result<Stored, Error>,
    record: Option<ClusterRecord>,
) -> Result<Stored, Error> {
    let stored = match &mut result {
        Ok(stored) => Some(stored),
        Err(Error::Partial { stored, .. }) => Some(&mut **stored),
        Err(_) => None,
    };
    if let Some((stored, record)) = stored.zip(record) {
        record.add_to(&mut stored.outputs);
    }
    result
}
