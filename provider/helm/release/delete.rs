//! Delete: has Helm uninstall the release, and waits until its objects are gone.

use provider_core::helm::annotations::runs_on;
use provider_core::helm::{objects, state};

use super::Context;
use super::Release;
use crate::call::Call;
use crate::helm::program::HelmWait;
use crate::resource::{Error, Stored};
use crate::run::Owner;

pub async fn delete(context: &Context<'_>, call: &Call, stored: Stored) -> Result<(), Error> {
    let inputs = state::inputs_of(&stored.outputs);
    let release = Release::open(context, call, "uninstall", &stored.id, &inputs).await?;
    // The replacement of an install that failed takes over its name.
    let own = stored.outputs.at(&["status", "revision"]).as_f64().unwrap_or_default() as u64;
    if matches!(context.run.ledger.owner_of(&release.identity), Some(Owner::Installed { revision }) if revision > own)
    {
        call.warn(format!(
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
    let has_hooks = hooks.values().any(|hook| runs_on(hook, "post-delete"));
    release.call.status("Helm is uninstalling");
    let wait = HelmWait { objects: waits && has_hooks, jobs: false, timeout: release.timeout() };
    if let Err(complaint) = release.until_stopped(release.helm.uninstall(wait)).await {
        return Err(release.explain(complaint, None, &[]).await);
    }
    if waits { release.until_gone(&revision.manifest).await } else { Ok(()) }
}
