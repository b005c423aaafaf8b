//! An update that needs no new revision.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use k8s::key::ObjectKey;
use provider_core::helm::history::History;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::{self, Extras};
use provider_core::options;
use provider_core::resource::diff::Change;

use super::release_operation::ReleaseOperation;
use crate::helm::release::execution::{Execution, PreviousObjects};
use crate::helm::release::render::{NextRevision, PreviousRecords, ReleaseObject, Rendering, Role};
use crate::helm::release::storage::CurrentRevision;
use crate::helm::release::{Failure, Release};
use crate::resource::{Error, Stored};

/// What an update changes of a Release's inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputChange {
    Nothing,
    /// Only `pulumiOptions`, which are not in Helm's record.
    OptionsOnly,
    /// The chart, its values or any other input.
    NeedsRevision,
}

impl InputChange {
    pub fn of(changes: &[Change]) -> Self {
        if changes.is_empty() {
            Self::Nothing
        } else if changes.iter().all(|change| change.path.top_key() == Some(options::INPUT)) {
            Self::OptionsOnly
        } else {
            Self::NeedsRevision
        }
    }
}

impl Release<'_> {
    /// Whether the update needs no new revision: the latest one is deployed, it is the one in the
    /// state, and the inputs still ask for it.
    pub fn can_keep_revision(&self, history: &History, change: InputChange) -> bool {
        let Some(latest) = history.latest() else { return false };
        let state_agrees = match state::status(self.old_outputs) {
            Status::Deployed => true,
            // The reply to the record's last write was lost.
            Status::Unknown => latest.has_urn_of(&self.author),
            _ => false,
        };
        change != InputChange::NeedsRevision
            && latest.status == Status::Deployed
            && latest.number == self.stored_revision()
            && state_agrees
    }
}

impl ReleaseOperation<'_> {
    /// The objects of the deployed `record`: as the rendered objects, with the options that hold now, and
    /// as the previous ones.
    pub async fn deployed_objects(
        &self,
        record: &Record,
    ) -> Result<(Rendering, PreviousObjects), Failure> {
        let release = self.release;
        // The state has the chart's own options from this plugin's first write on. An import lacks
        // them, so they come from a rendering.
        let option_stubs = async {
            if release.extras.owner.is_some() {
                return Ok(release.extras.options.clone());
            }
            Ok(self.next_revision().render().await?.option_stubs)
        };
        let previous = PreviousObjects::of(release, std::slice::from_ref(record));
        let (option_stubs, previous) = tokio::try_join!(option_stubs, previous)?;
        let manifests = previous.base.iter().map(|object| object.manifest.clone()).collect();
        let objects = release.resolve_objects(manifests, &option_stubs, Role::Object).await?;
        Ok((Rendering { record: record.clone(), option_stubs, objects }, previous))
    }

    /// Whether the latest revision is deployed, and the inputs render what it holds. This is for a
    /// release that no state describes, so that its inputs can't be compared.
    pub async fn is_deployed_already(&self) -> Result<bool, Failure> {
        let Some(latest) = self.recent.last().filter(|record| record.status() == Status::Deployed)
        else {
            return Ok(false);
        };
        // A chart can see the revision's number and whether it is an install, so those stay the same.
        let previous = (!latest.is_install()).then_some(PreviousRecords { base: latest, latest });
        let again = NextRevision { release: self.release, number: latest.number(), previous };
        Ok(again.render().await?.record.deploys_the_same_as(latest))
    }

    /// Updates the release without a new revision. It labels the record as this resource's, repairs
    /// what has drifted, and waits by the options that hold now.
    pub async fn keep_revision(&self, change: InputChange) -> Result<Stored, Error> {
        let Self { release, records, .. } = *self;
        let fail = |cause| release.error("update", cause);
        let (Some(entry), Some(record)) = (self.history.latest(), self.recent.last()) else {
            return self.run().await;
        };
        release.write_crds(self.operation).await.map_err(fail)?;
        let (rendering, previous) = self.deployed_objects(record).await.map_err(fail)?;
        release.learn_stored_secrets(&rendering.objects, record).await.map_err(fail)?;
        let revision = CurrentRevision::existing(records, entry);
        if self.history.author() != Some(&release.author) {
            revision.label_as_ours(record).await.map_err(fail)?;
        }
        self.supersede(records, &self.history.not_superseded()).await;

        let mut repair = Execution::for_repair(release, &rendering, &previous);
        // An import passes whether or not the release is ready, and so must the update that only labels it.
        let only_labels = change == InputChange::Nothing
            && release.extras.is_only_imported()
            && !rendering.objects.iter().any(|object| release.wants_repair(object));
        let result = if only_labels { Ok(()) } else { repair.run(&revision).boxed().await };
        let drift = remaining_drift(release, &rendering.objects, &result);
        let extras = Extras { drift, is_unverified: result.is_err(), ..self.extras_after(&repair) };
        let state = release.state_for(record, repair.declared_names(), extras);
        match result {
            Ok(()) => Ok(state),
            Err(cause) => Err(fail(cause).keeping(state)),
        }
    }
}

/// The drifted objects that the `repair` has not mended, each with whether it is due for a repair now.
fn remaining_drift(
    release: &Release<'_>,
    objects: &[ReleaseObject],
    repair: &Result<(), Failure>,
) -> BTreeMap<ObjectKey, bool> {
    let mut drift = release.extras.drift.clone();
    for object in objects {
        let key = object.reference.key();
        let is_due = release.wants_repair(object);
        if is_due && repair.is_ok() {
            drift.remove(&key);
        } else if let Some(wants_repair) = drift.get_mut(&key) {
            *wants_repair = is_due;
        }
    }
    drift
}
