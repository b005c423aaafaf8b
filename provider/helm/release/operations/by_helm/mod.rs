//! A release whose records only Helm can reach, as with the `sql` driver. So Helm writes its objects,
//! runs its hooks and waits.
//!
//! Before that we render the chart ourselves, and [`guard`] the data that Helm would delete. After it
//! we wait by our own rules, run the chart's tests, and undo a failure under `atomic`.

mod guard;
mod revision;

use std::time::Duration;

use futures_util::FutureExt;
use k8s::object::ObjectRef;
use provider_core::helm::objects;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::Extras;
use provider_core::options::Options;

use self::revision::Revision;
use crate::helm::release::execution::Reason;
use crate::helm::release::{Failure, Release};
use crate::resource::{Error, Stored};

/// Asks Helm for the latest revision. `None` if there is no release.
pub async fn latest(release: &Release<'_>) -> Result<Option<Record>, Failure> {
    // Our own request comes first, because our errors and retries are better than Helm's.
    if let Err(error) = release.api().version(&release.call.budget).await
        && error.code() != Some(403)
    {
        return Err(error.into());
    }
    let budget = release.call_for_step().budget;
    Ok(budget.within(release.helm().await?.latest()).await??)
}

/// Runs `helm uninstall`, if the release exists.
pub async fn uninstall(release: &Release<'_>) -> Result<(), Failure> {
    let Some(record) = latest(release).await? else { return Ok(()) };
    let left = release.find_left().await?;
    guard::check_uninstall(release, &record, Reason::Uninstall).await?;
    run_uninstall(release).await?;
    release.warn_of_left(&left);
    Ok(())
}

/// Fails if the uninstall that ends a replacement would lose data.
pub async fn check_replacement(release: &Release<'_>) -> Result<(), Failure> {
    let Some(record) = latest(release).await? else { return Ok(()) };
    guard::check_uninstall(release, &record, Reason::Replacement).await
}

async fn run_uninstall(release: &Release<'_>) -> Result<(), Failure> {
    release.call.status("Helm is uninstalling");
    let helm = release.helm().await?;
    tokio::select! {
        result = helm.uninstall(waits(release), release.timeout()) => Ok(result?),
        stop = until_stopped(release) => Err(stop.into()),
    }
}

/// Says what an install or an upgrade does about CRDs, data and tests. It fails only if the real one will.
pub async fn preview(release: &Release<'_>) -> Result<(), Error> {
    if release.inputs.raw.contains_unknown() {
        return Ok(());
    }
    let verb = if release.is_create() { "install" } else { "upgrade" };
    let work = async {
        let previous = latest(release).await?;
        let operation = operation_after(release, previous.as_ref());
        if let Some(refusal) = release.preview_crds(operation).await? {
            return Ok(Some(refusal));
        }
        Revision::render(release, operation, previous.as_ref()).await?.preview().await?;
        Ok::<_, Failure>(None)
    };
    match work.boxed().await {
        Ok(None) => {}
        Ok(Some(refusal)) | Err(refusal @ Failure::Guarded(_)) => {
            return Err(release.error(verb, refusal));
        }
        Err(Failure::Api(error)) if release.is_create() && release.api().is_unreachable(&error) => {
        }
        Err(cause) => release.call.warn(format!("Cannot tell what the {verb} will do: {cause}")),
    }
    Ok(())
}

/// Whether the call installs or upgrades a release with this `latest` revision.
fn operation_after(release: &Release<'_>, latest: Option<&Record>) -> Operation {
    let exists = latest.is_some_and(|record| record.status() != Status::Uninstalled);
    if exists && !release.is_create() { Operation::Upgrade } else { Operation::Install }
}

/// Runs `helm install` or `helm upgrade`, and reads back the revision that it has made. An error
/// carries a state whenever Helm has left, or may have left, a revision.
pub async fn deploy(release: &Release<'_>) -> Result<Stored, Error> {
    let verb = if release.is_create() { "install" } else { "upgrade" };
    let fail = |cause: &dyn std::fmt::Display| release.error(verb, cause);
    let previous = latest(release).await.map_err(|cause| fail(&cause))?;
    let operation = operation_after(release, previous.as_ref());
    let prepare = async {
        if operation == Operation::Upgrade {
            release.lint_if_requested().await?;
        }
        release.write_crds(operation).await?;
        Revision::render(release, operation, previous.as_ref()).await
    };
    let revision = prepare.boxed().await.map_err(|cause| fail(&cause))?;
    let mut result = revision.deploy().boxed().await;
    let has_helm_succeeded = result.is_ok();
    if has_helm_succeeded {
        result = revision.verify().boxed().await;
    }

    let (mut record, objects) = match (read_back(release).await, &result) {
        (Ok(Some(found)), _) => found,
        (Ok(None), Err(cause)) => return Err(fail(cause)),
        (read, _) => {
            let cause = match result.err().or(read.err()) {
                Some(cause) => cause.to_string(),
                None => "Helm has succeeded, but shows no revision of the release".into(),
            };
            let error = fail(&format!(
                "{cause}\nThe release may exist all the same, so it is in the state. Run `pulumi up` again to finish the {verb}."
            ));
            let unknown = Record::unknown(release.id());
            return Err(error.keeping(release.state_for(&unknown, Vec::new(), revision.extras())));
        }
    };
    if has_helm_succeeded && operation == Operation::Install {
        release.context.run.state().note_installed(&release.identity, record.number());
    }
    let Err(cause) = result else {
        return Ok(release.state_for(&record, objects, revision.extras()));
    };
    if has_helm_succeeded {
        // Helm's record can't be changed, but this in the state has the next `pulumi up` try again.
        record.set_status(Status::Failed, None);
    }
    let is_new = previous.is_none_or(|previous| record.number() > previous.number());
    if !is_new || record.status() == Status::Deployed {
        return Err(fail(&cause));
    }
    let extras = Extras { is_unverified: has_helm_succeeded, ..revision.extras() };
    let state = release.state_for(&record, objects, extras);
    if !release.inputs.atomic || release.is_cancelled() || record.status() != Status::Failed {
        return Err(fail(&cause).keeping(state));
    }
    match revision.undo(&record).boxed().await {
        Ok(undone) => Err(fail(&format!("{cause}\n{undone}"))),
        Err(second) => {
            Err(fail(&format!("{cause}\nUndoing the failed revision has failed too: {second}"))
                .keeping(state))
        }
    }
}

/// The latest revision and its objects. They are read even after a timeout or Ctrl-C.
async fn read_back(release: &Release<'_>) -> Result<Option<(Record, Vec<ObjectRef>)>, Failure> {
    let budget = release.call.budget.uncancelled(release.timeout());
    let release = &Release { call: release.call.with_budget(budget), ..release.clone() };
    let Some(record) = latest(release).await? else { return Ok(None) };
    let manifests = release.parse_manifest(record.manifest()).await?;
    Ok(Some((record, manifests.iter().filter_map(objects::identify).collect())))
}

/// Whether the Release waits at all.
fn waits(release: &Release<'_>) -> bool {
    !Options::from(release.options.clone()).skip_await
}

/// Completes when Helm must be stopped: on Ctrl-C, or at a timeout of the whole call. Helm keeps to
/// the input `timeout` by itself.
async fn until_stopped(release: &Release<'_>) -> client::Stop {
    let practically_forever = Duration::from_secs(u32::MAX.into());
    release.call_for_object(Some(practically_forever)).budget.stopped().await
}
