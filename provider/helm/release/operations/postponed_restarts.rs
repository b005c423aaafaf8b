//! Where a Release calls [`in_release`], for the workloads outside it that use its ConfigMaps and Secrets.

use provider_core::helm::state::Extras;
use provider_core::options::Options;

use crate::call::Call;
use crate::cluster;
use crate::features::restart::in_release;
use crate::helm::release::{Context, Release};
use crate::resource::{Error, Stored};

/// For a Diff: whether an update must finish a restart that an earlier run has postponed.
pub async fn note_diff(context: &Context<'_>, call: &Call, extras: &Extras) -> bool {
    let Ok(cluster) = context.target.cluster() else { return false };
    let context = cluster::Context { run: context.run, cluster, call };
    in_release::note_diff(context, &extras.new_data).await
}

/// Says what [`deliver`] will do. Call it after the preview of the upgrade.
pub async fn preview(release: &Release<'_>) {
    let context = release.cluster_context(&release.call);
    in_release::preview(context, in_release::collect(context, &release.extras.new_data)).await;
}

/// Hands on the restarts that the upgrade with this `result` has postponed, and keeps them in its state.
/// `call` is the engine's, since the release's own may write only while it holds the lock.
pub async fn deliver(
    release: &Release<'_>,
    call: &Call,
    result: Result<Stored, Error>,
) -> Result<Stored, Error> {
    let call = &call.with_budget(call.budget.renewed(call.budget.timeout()));
    let context = release.cluster_context(call);
    let mut new_data = in_release::collect(context, &release.extras.new_data);
    let (mut stored, failure) = match result {
        Ok(stored) => {
            let options = Options::from(release.options.clone());
            let delivered = in_release::deliver(context, options, &mut new_data).await;
            (stored, delivered.err().map(|cause| release.error("finish the upgrade of", cause)))
        }
        Err(Error::Partial { stored, reason }) => (*stored, Some(Error::Failed(reason))),
        Err(error) => return Err(error),
    };
    stored.outputs = Extras { new_data, ..Extras::of(&stored.outputs) }.added_to(stored.outputs);
    match failure {
        None => Ok(stored),
        Some(failure) => Err(failure.keeping(stored)),
    }
}
