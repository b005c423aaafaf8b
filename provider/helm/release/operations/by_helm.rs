//! A release whose records only Helm can reach, as with the `sql` driver. Helm does it all, with its own `--wait`.

use provider_core::helm::objects;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::Extras;
use provider_core::options::Options;
use serde_json::json;

use super::members::Role;
use super::{Failure, Release};
use crate::resource::{Error, Stored};

pub(super) async fn latest(release: &Release<'_>) -> Result<Option<Record>, Failure> {
    // Our errors and retries are better than Helm's.
    match release.api().version(&release.call.budget).await {
        Err(error) if error.code() != Some(403) => return Err(error.into()),
        _ => {}
    }
    Ok(release.for_one_step().budget.within(release.helm().await?.latest()).await??)
}

pub(super) async fn uninstall(release: &Release<'_>) -> Result<(), Failure> {
    if latest(release).await?.is_some() {
        release.call.status("Helm is uninstalling");
        let helm = release.helm().await?;
        tokio::select! {
            result = helm.uninstall(waits(release), release.timeout()) => result?,
            stop = stopped(release) => return Err(stop.into()),
        }
    }
    Ok(())
}

pub(super) async fn deploy(release: &Release<'_>) -> Result<Stored, Error> {
    let is_create = release.old_outputs.is_null();
    let fail = |cause: &dyn std::fmt::Display| {
        release.error(if is_create { "install" } else { "upgrade" }, cause)
    };
    let previous = latest(release).await.map_err(|cause| fail(&cause))?;
    let is_upgrade =
        !is_create && previous.as_ref().is_some_and(|it| it.status() != Status::Uninstalled);
    let result = run(release, is_upgrade).await;

    // From here on, every outcome that leaves a revision carries it.
    let after = Release {
        call: release.call.with_budget(release.call.budget.uncancelled(release.timeout())),
        ..release.clone()
    };
    let read = async {
        let Some(record) = latest(&after).await? else { return Ok(None) };
        let objects = after.objects_of(record.manifest()).await?;
        Ok::<_, Failure>(Some((record, objects.iter().filter_map(objects::identify).collect())))
    };
    let is_new = |record: &Record| previous.as_ref().is_none_or(|it| record.number() > it.number());
    match (result, read.await) {
        (Ok(()), Ok(Some((record, objects)))) => {
            if !is_upgrade {
                release.context.run.state().note_installed(&release.identity, record.number());
            }
            Ok(release.stored(&record, objects, Extras::default()))
        }
        (Err(cause), Ok(Some((record, objects))))
            if is_new(&record) && record.status() != Status::Deployed =>
        {
            Err(fail(&cause).keeping(release.stored(&record, objects, Extras::default())))
        }
        (Err(cause), Ok(_)) => Err(fail(&cause)),
        (result, read) => {
            let cause = result
                .err()
                .or(read.err())
                .map_or("Helm has not recorded it".into(), |it| it.to_string());
            let error = fail(&format!(
                "{cause}\nThe release may exist, so it is in the state. The next `pulumi up` finds out."
            ));
            let id = release.id();
            let unknown = Record::new(
                json!({"name": id.name, "namespace": id.namespace, "version": 0, "info": {}}),
            );
            Err(unknown.into_iter().fold(error, |error, it| {
                error.keeping(release.stored(&it, Vec::new(), Extras::default()))
            }))
        }
    }
}

async fn run(release: &Release<'_>, is_upgrade: bool) -> Result<(), Failure> {
    let (chart, values) = (release.chart().await?, release.values()?);
    let of_either = [
        ("atomic", "--atomic"),
        ("disableOpenapiValidation", "--disable-openapi-validation"),
        ("takeOwnership", "--take-ownership"),
    ];
    let own = match is_upgrade {
        true => &[
            ("cleanupOnFail", "--cleanup-on-fail"),
            ("disableCRDHooks", "--no-hooks"),
            ("forceUpdate", "--force"),
        ][..],
        false => &[
            ("createNamespace", "--create-namespace"),
            ("disableWebhooks", "--no-hooks"),
            ("replace", "--replace"),
            ("skipCrds", "--skip-crds"),
        ],
    };
    let switches = of_either.iter().chain(own).filter(|(input, _)| release.is_on(input));
    let mut flags: Vec<_> = switches.map(|(_, flag)| flag.to_string()).collect();
    flags.push(format!("--timeout={}s", release.timeout().as_secs()));
    flags.extend(waits(release).then(|| "--wait".into()));
    flags
        .extend((waits(release) && release.is_on("waitForJobs")).then(|| "--wait-for-jobs".into()));
    flags.extend(release.inputs.get("description").text().map(|it| format!("--description={it}")));
    if is_upgrade {
        flags.push(format!(
            "--history-max={}",
            release.inputs.get("maxHistory").as_f64().unwrap_or_default()
        ));
        release.lint().await?;
    }
    release.call.status(if is_upgrade { "Helm is upgrading" } else { "Helm is installing" });
    let (helm, request, mut stop) =
        (release.helm().await?, release.request(&chart, &values, is_upgrade), None);
    let result = helm
        .deploy(&request, &flags, release.post_renderer(), async {
            stop = Some(stopped(release).await)
        })
        .await;
    result.map_err(|error| stop.map_or(error.into(), Failure::from))?;
    if let Some(record) =
        latest(release).await?.filter(|_| is_upgrade && release.is_on("recreatePods"))
    {
        let members = release.members(record.manifest(), &[], Role::Object).await?;
        let found = release.find_all(&members.iter().collect::<Vec<_>>()).await?;
        release
            .recreate_pods(&found.iter().flatten().map(|(_, live)| live).collect::<Vec<_>>())
            .await?;
    }
    Ok(())
}

fn waits(release: &Release<'_>) -> bool {
    !Options::from(release.options.clone()).skip_await
}

/// Completes when Helm must be stopped. Helm keeps the input `timeout` by itself.
async fn stopped(release: &Release<'_>) -> client::Stop {
    release.for_object(Some(std::time::Duration::from_secs(u32::MAX.into()))).budget.stopped().await
}
