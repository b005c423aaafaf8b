//! Read: refresh, import and `.get`.

use std::path::Path;

use provider_core::helm::inputs::{self, Defaults};
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::{self, Extras};
use provider_core::helm::{Revision, objects};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;

use super::records::Records;
use super::{Context, Failure, Release, by_helm};
use crate::call::Call;
use crate::resource::{Error, Stored};

pub async fn read(
    context: &Context<'_>,
    call: &Call,
    stored: Stored,
) -> Result<Option<Stored>, Error> {
    let old_inputs = state::inputs_of(&stored.outputs);
    let release = &Release::open(context, call, "read", &stored.id, &old_inputs, &stored.outputs)?;
    let is_refresh = !old_inputs.is_empty();
    let unchanged = || Ok(Some(Stored::new(stored.id.clone(), stored.outputs.clone())));
    let fail = |cause| release.error("read", cause);
    let (record, is_anothers) = match latest(release).await {
        Err(Failure::Api(error)) if is_refresh && release.is_dropped_for(&error) => {
            return Ok(None);
        }
        Err(Failure::Api(error))
            if is_refresh
                && release.cluster.skip_if_unreachable(
                    &context.run.config,
                    call,
                    &release.identity,
                    &error,
                ) =>
        {
            return unchanged();
        }
        latest => match latest.map_err(fail)? {
            Some((record, is_anothers)) if record.status() != Status::Uninstalled => {
                (record, is_anothers)
            }
            _ => return Ok(None),
        },
    };
    let objects = release.objects_of(record.manifest()).await.map_err(fail)?;
    let names = objects.iter().filter_map(objects::identify).collect();
    if !is_refresh {
        let revision = record.revision(names);
        let inputs = imported_inputs(context, &revision).await;
        let extras = Extras { first_deployed: record.first_deployed(), ..Extras::default() };
        let outputs = extras.added_to(state::outputs(&inputs, Some(&revision), &Value::Null));
        return Ok(Some(Stored { id: release.identity.id(), outputs, inputs }));
    }
    if is_anothers && release.is_other_install(&record) {
        call.warn(format!(
            "{} is not refreshed: the release of this resource is gone, and another resource has \
             installed one of that name. Deleting this resource leaves that one alone.",
            release.identity
        ));
        return unchanged();
    }
    // Only a managed resource has inputs. The next update writes all of a revision that is not deployed.
    let drift = match record.status() == Status::Deployed && !stored.inputs.is_empty() {
        true => release.drift(&record, objects).await.map_err(fail)?,
        false => Default::default(),
    };
    let refreshed = release.stored(&record, names, Extras { drift, ..release.extras.clone() });
    Ok(Some(Stored { id: stored.id.clone(), ..refreshed }))
}

/// The latest revision, and whether another resource owns it.
async fn latest(release: &Release<'_>) -> Result<Option<(Record, bool)>, Failure> {
    let Some(records) = Records::of(release) else {
        return Ok(by_helm::latest(release).await?.map(|record| (record, false)));
    };
    let history = records.history().await?;
    let Some(latest) = history.latest() else { return Ok(None) };
    Ok(Some((records.load(latest).await?, history.is_anothers(&release.author))))
}

/// A release does not record where its chart came from, so this looks where charts usually are.
async fn imported_inputs(context: &Context<'_>, revision: &Revision) -> Value {
    let Revision { name, namespace, chart, version, values, .. } = revision;
    let places = [
        format!("{chart}-{version}"),
        format!("{chart}-{version}.tgz"),
        chart.clone(),
        format!("{chart}.tgz"),
    ];
    let is_chart = |place: &String| match place.ends_with(".tgz") {
        true => Path::new(place).is_file(),
        false => Path::new(place).join("Chart.yaml").exists(),
    };
    let source = match places.into_iter().find(is_chart) {
        Some(place) => place,
        None => context.helm.search(chart, version).await.unwrap_or_else(|| chart.clone()),
    };
    let given = serde_json::json!({"chart": source, "version": version}).into();
    let values = if values.is_object() { values.clone().into() } else { Value::object() };
    inputs::check(
        &given,
        values,
        &Defaults { name, namespace, keyring: "" },
        &mut Findings::default(),
    )
}
