//! Collects an extension's CRDs from manifests, a chart and a live cluster.

use std::fmt::Display;

use provider_core::config::Config;
use provider_core::findings::Findings;
use provider_core::manifest::{self, Document, Origin};
use provider_core::object::{Json, items};
use provider_core::options::wildcard;
use provider_core::value::Value;
use sdk_gen::crd;
use serde_json::json;

use super::SchemaError;
use super::arguments::{Arguments, ChartArguments, ClusterArguments};
use crate::cluster::{Cluster, Request};
use crate::connection::{Connection, Source};
use crate::operation::Operation;
use crate::tools::helm::{Capabilities, ChartSource, Dependencies, Render};
use crate::tools::{Tools, url};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Every source must have a CRD. Where two have the same one, a manifest's beats a chart's, and that a cluster's.
pub async fn read(
    operation: &Operation,
    arguments: &Arguments,
) -> Result<Vec<Document>, SchemaError> {
    // The provider is not configured when it is parameterized, so only the environment's settings apply.
    let config =
        Config::parse(&Value::Null, &|name| std::env::var(name).ok(), &mut Findings::default());
    let tools = Tools::new(&config);
    let mut crds = Vec::new();
    if let Some(cluster) = &arguments.cluster {
        crds.extend(from_cluster(operation, &config, cluster).await?);
    }
    if let Some(chart) = &arguments.chart {
        crds.extend(from_chart(&tools, chart).await?);
    }
    for location in &arguments.manifests {
        let source = url::shown(location);
        let bytes = tools.downloads.read(location).await.map_err(failed)?;
        crds.extend(crd::among(&source, manifest::read_bytes(&source, &bytes)?)?);
    }
    Ok(crds)
}

async fn from_cluster(
    operation: &Operation,
    config: &Config,
    arguments: &ClusterArguments,
) -> Result<Vec<Document>, SchemaError> {
    let source = Source {
        kubeconfig: arguments.kubeconfig.clone(),
        context: arguments.context.clone(),
        cluster: None,
    };
    let cluster = Cluster::new(Connection::open(&source).map_err(failed)?, &config.client);
    let origin = Origin::new(&format!("the cluster at {}", cluster.connection().server()));
    let get = async |request: Request| {
        let reply = cluster.send(operation, &request).await.and_then(|reply| reply.json());
        reply.map_err(|error| failed(format_args!("cannot read the CRDs of {origin}: {error}")))
    };

    // All CRDs of a cluster can come to hundreds of megabytes, so only the names are listed.
    let list = get(Request::get(CRDS).metadata_list()).await?;
    let mut names: Vec<_> =
        items(&list["items"]).iter().filter_map(|crd| crd["metadata"]["name"].as_str()).collect();
    if let Some(idle) =
        arguments.patterns.iter().find(|pattern| !names.iter().any(|name| wildcard(pattern, name)))
    {
        let hint = "A name is <plural>.<group>, so *.example.com matches all CRDs of that group";
        return Err(failed(format_args!(
            "no CRD of {origin} has a name that matches {idle:?}. {hint}"
        )));
    }
    names.retain(|name| arguments.patterns.iter().any(|pattern| wildcard(pattern, name)));
    let crds = futures_util::future::try_join_all(
        names.iter().map(|name| get(Request::get(format!("{CRDS}/{name}")))),
    );
    Ok(crds.await?.into_iter().map(|object| Document { object, origin: origin.clone() }).collect())
}

/// Renders the chart, since many keep their CRDs among the templates and not in `crds/`.
async fn from_chart(
    tools: &Tools,
    arguments: &ChartArguments,
) -> Result<Vec<Document>, SchemaError> {
    let source = ChartSource {
        chart: arguments.chart.clone(),
        repository: arguments.repository.clone(),
        version: arguments.version.clone(),
        dependencies: Dependencies::Locked,
        ..ChartSource::default()
    };
    let chart = tools.helm.fetch(&source).await.map_err(failed)?;
    let render = Render {
        chart: &chart,
        release: "release",
        namespace: "default",
        values: &values(tools, arguments).await?,
        capabilities: &Capabilities::default(),
        include_crds: true,
        kubeconfig: None,
    };
    let rendered = tools.helm.render(&render).await.map_err(failed)?;
    let source = format!("the chart {}", chart.metadata.name);
    crd::among(&source, manifest::read_text(&source, &rendered)?).map_err(|error| {
        failed(format_args!("{error}. If the chart has a value that turns its CRDs on, set it in chart-values=<file>"))
    })
}

async fn values(tools: &Tools, arguments: &ChartArguments) -> Result<Json, SchemaError> {
    let Some(location) = &arguments.values_file else { return Ok(json!({})) };
    let bytes = tools.downloads.read(location).await.map_err(failed)?;
    let documents = manifest::read_bytes(&url::shown(location), &bytes)?;
    Ok(documents.into_iter().next().map_or_else(|| json!({}), |document| document.object))
}

fn failed(cause: impl Display) -> SchemaError {
    SchemaError::Source(cause.to_string())
}
