//! The part of Check that tries a Release's chart against `targetKubernetesVersion`. It runs for an
//! unchanged Release too, whose chart nothing else renders.

use client::Retries;
use futures_util::future::join_all;
use k8s::kinds::is_extension_group;
use k8s::object::Gvk;
use provider_core::component::known_json;
use provider_core::helm::annotations::is_test_hook;
use provider_core::helm::inputs::ReleaseInputs;
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::target_version::TargetVersion;

use crate::call::Call;
use crate::cluster::Cluster;
use crate::helm::program::{Capabilities, Kubeconfig, PostRenderer, Render};
use crate::helm::release::render::chart_source;
use crate::helm::release::{Context, Failure};
use crate::helm::target_version::ChartCheck;

/// Fails, with a whole message, if the Release with these checked inputs could not be upgraded on the `target`.
pub async fn check_target_version(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
    target: TargetVersion,
) -> Result<(), String> {
    let inputs = ReleaseInputs::parse(inputs);
    if inputs.has_unknown_chart() || inputs.values.is_unknown() {
        call.warn(format!(
            "{target}, but this Release is not checked, because its chart or its values are not known yet."
        ));
        return Ok(());
    }
    match call.budget.within(render_and_check(context, call, &inputs, target)).await {
        Ok(Ok(verdict)) => verdict,
        Ok(Err(cause)) => Err(format!("{target}, but the chart can't be checked: {cause}")),
        Err(stop) => Err(stop.to_string()),
    }
}

/// The outer error is a failure to check, and the inner one what the check has found.
async fn render_and_check(
    context: &Context<'_>,
    call: &Call,
    inputs: &ReleaseInputs<'_>,
    target: TargetVersion,
) -> Result<Result<(), String>, Failure> {
    let mut capabilities = Capabilities::default();
    let mut kubeconfig = None;
    if let Ok(cluster) = context.target.cluster() {
        match capabilities_of(cluster, call).await {
            Ok(found) => {
                capabilities = found;
                kubeconfig = Some(Kubeconfig::write(&cluster.kubeconfig(call).await?)?);
            }
            // A preview may be made before the cluster exists.
            Err(error) if cluster.api.is_unreachable(&error) => {}
            Err(error) => return Err(error.into()),
        }
    }
    // The real rendering of a Release gets its capabilities from the cluster alone.
    let chart = context.helm.fetch(&chart_source(&inputs.chart)).await?;
    let removed = target.removed_api_versions(&target.api_versions(&capabilities.api_versions));
    let copy = chart.without_api_versions(removed).await?;
    let post_renderer =
        inputs.postrender.map(|command| PostRenderer { command: command.into(), args: Vec::new() });
    let name = inputs.name.unwrap_or("release");
    let namespace = inputs.namespace.unwrap_or(&context.run.default_namespace);
    let identity = context.release_identity(&format!("{namespace}/{name}"));
    let options = context.options_of_release(&identity, &inputs.options(&mut Findings::default()));
    let check = ChartCheck {
        helm: &context.helm,
        call,
        target,
        request: Render {
            chart: copy.as_ref().unwrap_or(&chart),
            release: name,
            namespace,
            values: &known_json(inputs.values),
            capabilities: &capabilities,
            include_crds: !inputs.skip_crds,
            kubeconfig: kubeconfig.as_ref().map(Kubeconfig::path),
            capable_cluster: None,
        },
        post_renderer: post_renderer.as_ref(),
        uses_hook: &|hook| options.run_helm_tests || !is_test_hook(&hook.object),
    };
    Ok(check.run(&check.later_capabilities()).await)
}

/// The cluster's version and kinds. As Helm does, it goes on without the kinds of an extension API that is down.
async fn capabilities_of(cluster: &Cluster, call: &Call) -> Result<Capabilities, client::Error> {
    let kube_version = Some(cluster.api.version(&call.budget).await?);
    let listed = cluster.api.api_versions(&call.budget).await?;
    let budget = &call.budget.with_retries(Retries::ExceptApiServices);
    let requests: Vec<_> =
        listed.iter().map(|api_version| cluster.api.resources(budget, api_version)).collect();
    let mut api_versions = listed.clone();
    for (api_version, resources) in listed.iter().zip(join_all(requests).await) {
        let resources = match resources {
            Err(_) if is_extension_group(&Gvk::new(api_version, "").group) => continue,
            resources => resources?,
        };
        let kinds = resources.iter().map(|resource| &resource.gvk.kind);
        api_versions.extend(kinds.map(|kind| format!("{api_version}/{kind}")));
    }
    Ok(Capabilities { kube_version, api_versions })
}
