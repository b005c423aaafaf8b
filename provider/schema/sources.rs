//! Collects an extension's CRDs from manifests, a chart and a live cluster.

use std::fmt::Display;

use k8s::object::Json;
use provider_core::config::Config;
use provider_core::manifest::{self, Document, Origin};
use provider_core::options::wildcard;
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use sdk_gen::crd;
use serde_json::json;

use super::SchemaError;
use super::arguments::{Arguments, ChartArguments, ClusterArguments};
use crate::call::Call;
use crate::cluster::Cluster;
use crate::helm::program::{Capabilities, ChartSource, Dependencies, Helm, Installation, Render};
use crate::sys::download::Downloads;
use crate::sys::url;
use client::connection::{Connection, Source};
use client::{Address, ApiResource};

/// Reads the CRDs of each source. A source that has none is an error.
///
/// The cluster's come first, then the chart's and then the manifests', since of two CRDs with one name the later
/// one is used.
pub async fn read(call: &Call, arguments: &Arguments) -> Result<Vec<Document>, SchemaError> {
    // The provider is not configured when it is parameterized, so only the environment's settings apply.
    let config =
        Config::parse(&Value::Null, &|name| std::env::var(name).ok(), &mut Findings::default());
    let downloads = Downloads::default();
    let mut crds = Vec::new();
    if let Some(cluster) = &arguments.cluster {
        crds.extend(from_cluster(call, &config, cluster).await?);
    }
    if let Some(chart) = &arguments.chart {
        let installation = Installation::new(&config);
        crds.extend(from_chart(installation.for_call(call), &downloads, chart).await?);
    }
    for location in &arguments.manifests {
        let source = url::redacted(location);
        let bytes = downloads.read(location).await.map_err(failed)?;
        crds.extend(crd::among(&source, manifest::read_bytes(&source, &bytes)?)?);
    }
    Ok(crds)
}

/// Reads the CRDs whose names match the patterns. A pattern that matches none is an error.
async fn from_cluster(
    call: &Call,
    config: &Config,
    arguments: &ClusterArguments,
) -> Result<Vec<Document>, SchemaError> {
    let source = Source {
        kubeconfig: arguments.kubeconfig.clone(),
        context: arguments.context.clone(),
        cluster: None,
    };
    let connection = Connection::open(&source).map_err(failed)?;
    let origin = Origin::new(&format!("the cluster at {}", connection.server()));
    let api = Cluster::connect(connection, config).api;
    let unreadable = |error| failed(format_args!("cannot read the CRDs of {origin}: {error}"));
    let resource = &ApiResource::built_in(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );

    // All CRDs of a cluster can come to hundreds of megabytes, so only the names are listed.
    let mut names =
        api.names(&call.budget, &resource.collection(None)).await.map_err(unreadable)?;
    let matches_nothing = |pattern: &&String| !names.iter().any(|name| wildcard(pattern, name));
    if let Some(unmatched) = arguments.patterns.iter().find(matches_nothing) {
        let hint = "A name is <plural>.<group>, so *.example.com matches all CRDs of that group";
        return Err(failed(format_args!(
            "no CRD of {origin} has a name that matches {unmatched:?}. {hint}"
        )));
    }
    names.retain(|name| arguments.patterns.iter().any(|pattern| wildcard(pattern, name)));
    let reads =
        names.iter().map(|name| api.get(&call.budget, Address { resource, namespace: None, name }));
    let crds = futures_util::future::try_join_all(reads).await.map_err(unreadable)?;
    Ok(crds
        .into_iter()
        .flatten()
        .map(|object| Document { object, origin: origin.clone() })
        .collect())
}

/// Reads a chart's CRDs. It renders the chart, since many keep their CRDs among the templates and not in `crds/`.
async fn from_chart(
    helm: Helm<'_>,
    downloads: &Downloads,
    arguments: &ChartArguments,
) -> Result<Vec<Document>, SchemaError> {
    let source = ChartSource {
        chart: arguments.chart.clone(),
        repository: arguments.repository.clone(),
        version: arguments.version.clone(),
        dependencies: Dependencies::Locked,
        ..ChartSource::default()
    };
    let chart = helm.fetch(&source).await.map_err(failed)?;
    let render = Render {
        capable_cluster: None,
        chart: &chart,
        release: "release",
        namespace: "default",
        values: &read_values(downloads, arguments).await?,
        capabilities: &Capabilities::default(),
        include_crds: true,
        kubeconfig: None,
    };
    let rendered = helm.render(&render).await.map_err(failed)?;
    let source = format!("the chart {}", chart.metadata.name);
    crd::among(&source, manifest::read_text(&source, &rendered)?).map_err(|error| {
        failed(format_args!("{error}. If the chart has a value that turns its CRDs on, set it in chart-values=<file>"))
    })
}

/// The first document of the `chart-values` file, or else no values.
async fn read_values(
    downloads: &Downloads,
    arguments: &ChartArguments,
) -> Result<Json, SchemaError> {
    let Some(location) = &arguments.values_file else { return Ok(json!({})) };
    let bytes = downloads.read(location).await.map_err(failed)?;
    let documents = manifest::read_bytes(&url::redacted(location), &bytes)?;
    Ok(documents.into_iter().next().map_or_else(|| json!({}), |document| document.object))
}

fn failed(cause: impl Display) -> SchemaError {
    SchemaError::Source(cause.to_string())
}
