//! The invoke behind the SDKs' `helm.v3.Chart`.

use k8s::object::{Json, parse_json};
use provider_core::component::chart::Rendered;
use provider_core::component::{UnmarkedSecrets, known_json};
use provider_core::helm::annotations::is_test_hook;
use provider_core::helm::secrets::values::hide_likely_secrets;
use provider_core::manifest::Document;
use provider_core::pulumi::value::Value;

use super::discovery::Served;
use super::{Context, Error, report};
use crate::call::Call;
use crate::cluster::Target;
use crate::helm::program::{Capabilities, ChartSource, Pem, Render};
use crate::helm::target_version::ChartCheck;
use provider_core::pulumi::inputs::Inputs;

/// Renders the chart that `json_options` describes. Returns its CRDs, manifests and hooks, in that order, and
/// the namespace if the options give one.
pub(super) async fn render(
    context: &Context<'_>,
    call: &Call,
    json_options: &Value,
) -> Result<(Vec<Document>, Option<String>), Error> {
    let options = json_options.as_str().and_then(|text| parse_json(text.as_bytes()).ok());
    let options = options
        .filter(Json::is_object)
        .ok_or_else(|| Error::Invalid("jsonOpts: must be a JSON object, as text".into()))?;
    let options = Value::from(options);
    // The official SDKs send the values without their marks, and Helm's errors may quote a value.
    let mut marked_values = options.get("values").clone().secret_if(json_options.is_secret());
    hide_likely_secrets(&mut marked_values, &[]);
    call.learn_secrets(&marked_values);

    let mut input_reader = Inputs::new(&options);
    let source = read_source(call, &mut input_reader);
    let release = input_reader.text("release_name").unwrap_or("release-name");
    let namespace = input_reader.string("namespace");
    let given = Capabilities {
        kube_version: input_reader.string("kube_version"),
        api_versions: input_reader.strings("api_versions"),
    };
    let include_crds = !input_reader.flag("skip_crd_rendering");
    let keep_tests = input_reader.flag("include_test_hook_resources");
    report(input_reader.findings, call)?;

    let takes_capabilities_from_cluster = given == Capabilities::default();
    let pinned = given.clone();
    let (chart, (mut capabilities, served)) = tokio::try_join!(
        async { Ok::<_, Error>(context.helm.fetch(&source).await?) },
        complete_capabilities(context, call, given),
    )?;
    let mut values = known_json(options.get("values"));
    if values.is_null() {
        values = Json::Object(Default::default());
    }
    if let Some(cluster) = context.cluster()
        && let Some(served) = served
    {
        capabilities.api_versions = served.for_chart(cluster, call, &chart, &values).await?;
    }
    let capable_cluster = match context.cluster() {
        Some(cluster) if takes_capabilities_from_cluster => Some(cluster.kubeconfig(call).await?),
        _ => None,
    };
    let request = Render {
        chart: &chart,
        release,
        namespace: namespace.as_deref().unwrap_or("default"),
        values: &values,
        capabilities: &capabilities,
        include_crds,
        kubeconfig: None,
        capable_cluster: capable_cluster.as_deref(),
    };
    let Rendered { mut manifests, hooks, .. } =
        Rendered::read(&context.helm.render(&request).await?)?;
    manifests.extend(hooks.into_iter().filter(|hook| keep_tests || !is_test_hook(&hook.object)));
    let objects: Vec<_> = manifests.iter().map(|document| &document.object).collect();
    if let Some(secrets) = UnmarkedSecrets::find(&marked_values, &objects) {
        context.run.state().note_secrets_of_v3_chart(secrets);
    }
    if let Some(target) = context.run.config.target_version {
        let uses_hook = &|hook: &Document| keep_tests || !is_test_hook(&hook.object);
        let helm = &context.helm;
        let check = ChartCheck { helm, call, target, request, post_renderer: None, uses_hook };
        // What the program gives stays as it is after the cluster's upgrade.
        let mut later = check.later_capabilities();
        later.kube_version = pinned.kube_version.or(later.kube_version);
        if !pinned.api_versions.is_empty() {
            later.api_versions = pinned.api_versions;
        }
        check.run(&later).await.map_err(Error::Invalid)?;
    }
    Ok((manifests, namespace))
}

/// Reads the options that say where the chart comes from.
fn read_source(call: &Call, input_reader: &mut Inputs<'_>) -> ChartSource {
    if let Some(path) = input_reader.text("path") {
        // Only a leading dot or slash keeps Helm from taking a missing `a/b` for a repository's chart.
        let chart = if path.starts_with(['.', '/']) { path.into() } else { format!("./{path}") };
        return ChartSource { chart, ..ChartSource::default() };
    }
    let repository = input_reader.string("fetch_opts.repo");
    let mut chart = input_reader.required("chart").to_owned();
    if let Some(name) = input_reader.text("repo") {
        let prefix = format!("{name}/");
        let is_chart_located =
            repository.is_some() || chart.contains("://") || chart.starts_with(&prefix);
        if name.starts_with("http://") || name.starts_with("https://") {
            input_reader
                .findings
                .fail("repo", "is the name of a repository; its URL goes in fetchOpts.repo");
        } else if !is_chart_located {
            chart.insert_str(0, &prefix);
        }
    }
    // The TypeScript SDK leaves these keys in camel case.
    let mut file = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| input_reader.text(&format!("fetch_opts.{key}")))
            .map(|path| Pem::Path(path.into()))
    };
    ChartSource {
        chart,
        repository,
        ca: file(&["ca_file", "caFile"]),
        certificate: file(&["cert_file", "certFile"]),
        key: file(&["key_file", "keyFile"]),
        keyring: file(&["keyring"]),
        version: input_reader
            .string("version")
            .or_else(|| input_reader.string("fetch_opts.version")),
        devel: input_reader.flag("fetch_opts.devel"),
        verify: input_reader.flag("fetch_opts.verify"),
        login: super::chart::read_login(call, input_reader, "fetch_opts"),
        ..ChartSource::default()
    }
}

/// Asks the cluster for the capabilities that the program has not `given`.
///
/// It fails if the cluster does not answer. With Helm's defaults the chart could render fewer objects, and the
/// engine would delete the others.
async fn complete_capabilities(
    context: &Context<'_>,
    call: &Call,
    given: Capabilities,
) -> Result<(Capabilities, Option<Served>), Error> {
    let lacks_any = given.kube_version.is_none() || given.api_versions.is_empty();
    // Without a kubeconfig, the provider can neither create nor delete a child. So only a preview can be wrong.
    if let Target::Unreachable(cause) = context.target
        && lacks_any
    {
        call.warn(format!(
            "The chart is rendered with Helm's default capabilities, so its objects may differ from those that it has on the cluster. The cause: {cause}"
        ));
    }
    let Some(cluster) = context.cluster() else { return Ok((given, None)) };
    let mut capabilities = given;
    let mut served = None;
    if capabilities.kube_version.is_none() {
        capabilities.kube_version = Some(cluster.api.version(&call.budget).await?);
    }
    if capabilities.api_versions.is_empty() {
        served = Some(Served::fetch(cluster, call).await?);
    }
    Ok((capabilities, served))
}
