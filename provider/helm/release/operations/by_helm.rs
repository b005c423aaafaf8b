//! A release whose records only Helm can reach, as with the `sql` driver. Helm does all the work, with its own `--wait`.

use std::time::Duration;

use k8s::object::ObjectRef;
use provider_core::helm::hooks::HookMode;
use provider_core::helm::objects;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::Extras;
use provider_core::options::Options;

use crate::helm::program::HelmCommand;
use crate::helm::release::render::Role;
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
    if latest(release).await?.is_some() {
        release.call.status("Helm is uninstalling");
        let helm = release.helm().await?;
        tokio::select! {
            result = helm.uninstall(waits(release), release.timeout()) => result?,
            stop = until_stopped(release) => return Err(stop.into()),
        }
    }
    Ok(())
}

/// Runs `helm install` or `helm upgrade`, and reads back the revision that it has made. An error
/// carries a state whenever Helm has left, or may have left, a revision.
pub async fn deploy(release: &Release<'_>) -> Result<Stored, Error> {
    let verb = if release.is_create() { "install" } else { "upgrade" };
    let fail = |cause: &dyn std::fmt::Display| release.error(verb, cause);
    let previous = latest(release).await.map_err(|cause| fail(&cause))?;
    let exists = previous.as_ref().is_some_and(|record| record.status() != Status::Uninstalled);
    let command =
        if exists && !release.is_create() { HelmCommand::Upgrade } else { HelmCommand::Install };
    let result = run_helm(release, command).await;

    match (result, read_back(release).await) {
        (Ok(()), Ok(Some((record, objects)))) => {
            if command == HelmCommand::Install {
                release.context.run.state().note_installed(&release.identity, record.number());
            }
            Ok(release.state_for(&record, objects, Extras::default()))
        }
        (Err(cause), Ok(Some((record, objects)))) => {
            let is_new = previous.is_none_or(|previous| record.number() > previous.number());
            if is_new && record.status() != Status::Deployed {
                return Err(fail(&cause).keeping(release.state_for(
                    &record,
                    objects,
                    Extras::default(),
                )));
            }
            Err(fail(&cause))
        }
        (Err(cause), Ok(None)) => Err(fail(&cause)),
        (result, read) => {
            let cause = match result.err().or(read.err()) {
                Some(cause) => cause.to_string(),
                None => "Helm has not recorded it".into(),
            };
            let error = fail(&format!(
                "{cause}\nThe release may exist, so it is in the state. The next `pulumi up` finds out."
            ));
            let unknown = Record::unknown(release.id());
            Err(error.keeping(release.state_for(&unknown, Vec::new(), Extras::default())))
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

/// Runs Helm, with the lint before an upgrade and `recreatePods` after it.
async fn run_helm(release: &Release<'_>, command: HelmCommand) -> Result<(), Failure> {
    let is_upgrade = command == HelmCommand::Upgrade;
    let chart = release.fetch_chart().await?;
    let values = release.values()?;
    let flags = helm_flags(release, command);
    if is_upgrade {
        release.lint_if_requested().await?;
    }
    release.call.status(if is_upgrade { "Helm is upgrading" } else { "Helm is installing" });
    let helm = release.helm().await?;
    let request = release.helm_request(&chart, &values, command);
    let mut stop = None;
    let stopped = async { stop = Some(until_stopped(release).await) };
    if let Err(error) = helm.deploy(&request, &flags, release.post_renderer(), stopped).await {
        return Err(match stop {
            Some(stop) => stop.into(),
            None => error.into(),
        });
    }
    if let Some(record) = latest(release).await?
        && is_upgrade
        && release.inputs.recreate_pods
    {
        let objects = release.objects_in(record.manifest(), &[], Role::Object).await?;
        let found = release.find_all(&objects.iter().collect::<Vec<_>>()).await?;
        let live_objects: Vec<_> = found.iter().flatten().map(|(_, live)| live).collect();
        release.recreate_pods(&live_objects).await?;
    }
    Ok(())
}

/// The inputs as flags of `helm upgrade` or `helm install`, spelt as for Helm 3.
fn helm_flags(release: &Release<'_>, command: HelmCommand) -> Vec<String> {
    let inputs = &release.inputs;
    let is_upgrade = command == HelmCommand::Upgrade;
    let mut switches = vec![
        ("--atomic", inputs.atomic),
        ("--disable-openapi-validation", inputs.disable_openapi_validation),
        ("--take-ownership", inputs.take_ownership),
    ];
    if is_upgrade {
        switches.extend([
            ("--cleanup-on-fail", inputs.cleanup_on_fail),
            ("--no-hooks", inputs.hook_mode(Operation::Upgrade) == HookMode::Skip),
            ("--force", inputs.force_update),
        ]);
    } else {
        switches.extend([
            ("--create-namespace", inputs.create_namespace),
            ("--no-hooks", inputs.hook_mode(Operation::Install) == HookMode::Skip),
            ("--replace", inputs.replace),
            ("--skip-crds", inputs.skip_crds),
        ]);
    }
    let mut flags: Vec<_> =
        switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned()).collect();
    flags.push(format!("--timeout={}s", release.timeout().as_secs()));
    if waits(release) {
        flags.push("--wait".into());
        if inputs.wait_for_jobs {
            flags.push("--wait-for-jobs".into());
        }
    }
    if let Some(description) = inputs.description {
        flags.push(format!("--description={description}"));
    }
    if is_upgrade {
        flags.push(format!("--history-max={}", inputs.max_history));
    }
    flags
}

/// Whether Helm gets `--wait`.
fn waits(release: &Release<'_>) -> bool {
    !Options::from(release.options.clone()).skip_await
}

/// Completes when Helm must be stopped: on Ctrl-C, or at a timeout of the whole call. Helm keeps to
/// the input `timeout` by itself.
async fn until_stopped(release: &Release<'_>) -> client::Stop {
    let practically_forever = Duration::from_secs(u32::MAX.into());
    release.call_for_object(Some(practically_forever)).budget.stopped().await
}
