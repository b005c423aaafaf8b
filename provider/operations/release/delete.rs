//! Delete: has Helm uninstall the release, and waits until its objects are gone.

use provider_core::release::{objects, state};

use super::Release;
use crate::ledger::Claim;
use crate::operation::Operation;
use crate::operations::{Error, Stored};
use crate::plugin::Plugin;
use crate::tools::helm::Pace;

pub async fn delete(plugin: &Plugin, operation: &Operation, stored: Stored) -> Result<(), Error> {
    let inputs = state::inputs_of(&stored.outputs);
    let release = Release::open(plugin, operation, "uninstall", &stored.id, &inputs).await?;
    // The replacement of an install that failed takes over its name.
    let own = stored.outputs.at(&["status", "revision"]).as_f64().unwrap_or_default() as u64;
    if matches!(plugin.ledger.claim_on(&release.identity), Some(Claim::Installed { revision }) if revision > own)
    {
        operation.warn(format!(
            "{} stays on the cluster: this run has just installed it.",
            release.identity
        ));
        return Ok(());
    }
    match release.contact().await {
        Err(error) if release.is_dropped_for(&error) => Ok(()),
        Err(error) => Err(Error::cannot("uninstall", &release.identity, error)),
        Ok(()) => uninstall(&release)
            .await
            .map_err(|cause| Error::cannot("uninstall", &release.identity, cause)),
    }
}

async fn uninstall(release: &Release<'_>) -> Result<(), String> {
    let Some(revision) = release.until_stopped(release.latest()).await? else { return Ok(()) };
    let waits = release.waits();
    // Helm starts these hooks when its own wait is over.
    let hooks = objects::read(&release.until_stopped(release.helm.hooks()).await?);
    let has_hooks = hooks.values().any(|hook| objects::runs_on(hook, "post-delete"));
    release.operation.status("Helm is uninstalling");
    let pace = Pace { objects: waits && has_hooks, jobs: false, timeout: release.timeout() };
    if let Err(complaint) = release.until_stopped(release.helm.uninstall(pace)).await {
        return Err(release.explain(complaint, None, &[]).await);
    }
    if waits { release.until_gone(&revision.manifest).await } else { Ok(()) }
}
