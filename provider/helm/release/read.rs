//! Read: refresh, import and `.get`.

use std::path::Path;

use provider_core::helm::inputs::{self, Defaults};
use provider_core::helm::{Revision, state};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;

use super::Context;
use super::Release;
use crate::call::Call;
use crate::resource::{Error, Stored};

pub async fn read(
    context: &Context<'_>,
    call: &Call,
    stored: Stored,
) -> Result<Option<Stored>, Error> {
    let old_inputs = state::inputs_of(&stored.outputs);
    let release = Release::open(context, call, "read", &stored.id, &old_inputs).await?;
    if let (Err(error), false) = (release.contact().await, old_inputs.is_empty()) {
        if release.is_dropped_for(&error) {
            return Ok(None);
        }
        if release.cluster.skip_if_unreachable(&context.run.config, call, &release.identity, &error)
        {
            return Ok(Some(Stored { inputs: Value::Null, ..stored }));
        }
        return Err(Error::cannot("read", &release.identity, error));
    }
    let latest = release.until_stopped(release.latest()).await;
    let latest = latest.map_err(|cause| Error::cannot("read", &release.identity, cause))?;
    let Some(revision) = latest.filter(|revision| revision.status != "uninstalled") else {
        return Ok(None);
    };
    if old_inputs.is_empty() {
        let inputs = imported_inputs(context, &revision).await;
        let outputs = state::outputs(&inputs, Some(&revision), &Value::Null);
        return Ok(Some(Stored { id: release.identity.id(), outputs, inputs }));
    }
    let outputs = state::outputs(&old_inputs, Some(&revision), &stored.outputs);
    Ok(Some(Stored { id: stored.id, outputs, inputs: Value::Null }))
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
