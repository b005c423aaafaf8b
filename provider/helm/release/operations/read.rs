//! Read: refresh, import and `.get`.

use std::collections::BTreeMap;
use std::path::Path;

use provider_core::helm::history::History;
use provider_core::helm::inputs::{self, Defaults, ReleaseInputs};
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::{self, Extras};
use provider_core::helm::{Revision, objects};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;

use super::by_helm;
use crate::call::Call;
use crate::helm::release::storage::Records;
use crate::helm::release::{Context, Failure, Release};
use crate::resource::{Error, Stored};

/// The latest revision of a release.
struct Latest {
    record: Record,
    /// Whether the records name another Pulumi resource as the release's owner.
    belongs_to_another: bool,
    /// `None` for the `sql` driver.
    history: Option<History>,
}

/// The state of the release as its latest record has it, or `None` if the release is gone.
pub async fn read(
    context: &Context<'_>,
    call: &Call,
    stored: Stored,
) -> Result<Option<Stored>, Error> {
    let old_inputs = state::inputs_of(&stored.outputs);
    let is_refresh = !old_inputs.is_empty();
    let old_inputs = ReleaseInputs::parse(&old_inputs);
    let release = &Release::open(context, call, "read", &stored.id, old_inputs, &stored.outputs)?;
    let unchanged = || Stored::new(stored.id.clone(), stored.outputs.clone());
    let fail = |cause| release.error("read", cause);

    let latest = latest_revision(release).await;
    if is_refresh && let Err(Failure::Api(error)) = &latest {
        if release.drop_if_unreachable(error) {
            return Ok(None);
        }
        if release.cluster.skip_if_unreachable(&context.run.config, call, &release.identity, error)
        {
            return Ok(Some(unchanged()));
        }
    }
    let Some(Latest { record, belongs_to_another, history }) = latest.map_err(fail)? else {
        return Ok(None);
    };
    if record.status() == Status::Uninstalled {
        return Ok(None);
    }
    let manifests = release.parse_manifest(record.manifest()).await.map_err(fail)?;
    let names = manifests.iter().filter_map(objects::identify).collect();
    let values = release.recorded_values(&record, &manifests, history.as_ref(), &stored.inputs);
    let values = values.await.map_err(fail)?;
    if !is_refresh {
        let revision = record.revision(names);
        let inputs = imported_inputs(context, &revision, values).await;
        let extras = Extras { first_deployed: record.first_deployed(), ..Extras::default() };
        let outputs = extras.added_to(state::outputs(&inputs, Some(&revision), &Value::Null));
        let inputs = inputs::without_defaults(inputs);
        return Ok(Some(Stored { id: release.identity.id(), outputs, inputs }));
    }
    if belongs_to_another && release.was_reinstalled(&record) {
        call.warn(format!(
            "{} is not refreshed, because it was uninstalled and another Pulumi resource has installed \
             a release of that name. Deleting this resource will not uninstall that release.",
            release.identity
        ));
        return Ok(Some(unchanged()));
    }
    // A resource from `.get` has no inputs. Nor does drift matter in a revision that is not deployed,
    // because the next update writes all of its objects.
    let is_managed = !stored.inputs.is_empty();
    let drift = if is_managed && record.status() == Status::Deployed {
        release.detect_drift(&record, manifests).await.map_err(fail)?
    } else {
        BTreeMap::new()
    };
    let marked = state::with_secret_values(&stored.outputs, &values);
    context.run.state().note_secrets_of_release(&release.identity, &marked, &values);
    let marked_inputs = state::inputs_of(&marked);
    let inputs = ReleaseInputs::parse(&marked_inputs);
    let release = Release { inputs, old_outputs: &marked, ..release.clone() };
    let refreshed = release.state_for(&record, names, Extras { drift, ..release.extras.clone() });
    Ok(Some(Stored { id: stored.id.clone(), ..refreshed }))
}

/// `None` if the release has no revision.
async fn latest_revision(release: &Release<'_>) -> Result<Option<Latest>, Failure> {
    let Some(records) = Records::of(release) else {
        let record = by_helm::latest(release).await?;
        return Ok(record.map(|record| Latest {
            record,
            belongs_to_another: false,
            history: None,
        }));
    };
    let history = records.history().await?;
    let Some(entry) = history.latest() else { return Ok(None) };
    let record = records.load(entry).await?;
    let belongs_to_another = history.belongs_to_another(&release.author);
    Ok(Some(Latest { record, belongs_to_another, history: Some(history) }))
}

/// The inputs that would install this revision, as Check would return them.
async fn imported_inputs(context: &Context<'_>, revision: &Revision, values: Value) -> Value {
    let Revision { name, namespace, chart, version, .. } = revision;
    let source = guess_chart_source(context, chart, version).await;
    let given = serde_json::json!({"chart": source, "version": version}).into();
    let defaults = Defaults { name, namespace, keyring: "" };
    inputs::check(&given, values, &defaults, &mut Findings::default())
}

/// A value for the input `chart`. A release does not record where its chart came from, so this looks
/// in the program's folder and then in the user's repositories, and else gives the chart's bare name.
async fn guess_chart_source(context: &Context<'_>, chart: &str, version: &str) -> String {
    for path in [
        format!("{chart}-{version}"),
        format!("{chart}-{version}.tgz"),
        chart.to_owned(),
        format!("{chart}.tgz"),
    ] {
        let is_chart = if path.ends_with(".tgz") {
            Path::new(&path).is_file()
        } else {
            Path::new(&path).join("Chart.yaml").exists()
        };
        if is_chart {
            return path;
        }
    }
    context.helm.search(chart, version).await.unwrap_or_else(|| chart.to_owned())
}
