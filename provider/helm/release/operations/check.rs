//! Check: gives the inputs their fixed shape, and finds the chart.

use std::path::Path;

use client::{Collection, ListOptions};
use k8s::object::Object;
use provider_core::component::chart::Rendered;
use provider_core::component::known_json;
use provider_core::helm::history::{Author, Entry};
use provider_core::helm::inputs::{self, Defaults, is_on};
use provider_core::helm::record::Status;
use provider_core::helm::{CHECKSUM, objects};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming;

use super::{Context, guard_of};
use crate::call::Call;
use crate::cluster::{Cluster, record_kind};
use crate::helm::program::{Capabilities, Chart, ChartSource, Dependencies, Pem, Render};
use crate::helm::values;
use crate::resource::Checked;
use crate::sys::SysError;
use crate::sys::url::Login;

/// The inputs that decide which chart it is.
const SOURCE: [&str; 7] =
    ["chart", "dependencyUpdate", "devel", "keyring", "repositoryOpts", "verify", "version"];

pub async fn check(context: &Context<'_>, call: &Call, old: &Value, given: &Value) -> Checked {
    let mut findings = Findings::default();
    call.learn_secret_text(given.at(&["repositoryOpts", "password"]).text().unwrap_or_default());
    let values =
        match given.get("values").is_unknown() || given.get("valueYamlFiles").contains_unknown() {
            true => Ok(Value::Unknown),
            false => values::merged(&context.run.downloads, call, given).await,
        };
    let values = values.unwrap_or_else(|error| {
        findings.fail("", error.to_string());
        Value::object()
    });
    if given.get("name").text().is_some() {
        context.run.state().note_named_by_program(call.urn());
    }
    let name = naming::with_suffix(Urn::parse(call.urn()).name, &fastrand::u128(..).to_be_bytes());
    let is_unnamed = old.get("name").text().is_none()
        && given.get("name").text().is_none()
        && !given.get("name").is_unknown();
    let namespace = given.get("namespace").text().unwrap_or(&context.run.default_namespace);
    let killed = match is_unnamed {
        true => killed_install(context, call, namespace).await,
        false => Ok(None),
    };
    let name = killed
        .unwrap_or_else(|error| {
            findings.fail(
                "name",
                format!("cannot look for an install that a killed run has left: {error}"),
            );
            None
        })
        .unwrap_or(name);
    let defaults = Defaults {
        name: old.get("name").text().unwrap_or(&name),
        namespace: &context.run.default_namespace,
        keyring: &format!("{}/.gnupg/pubring.gpg", std::env::var("HOME").unwrap_or_default()),
    };
    let mut inputs = inputs::check(given, values, &defaults, &mut findings);

    if SOURCE.iter().any(|key| inputs.get(key).contains_unknown()) {
        if inputs.get("version").text().is_none() {
            inputs.set(&["version"], Value::Unknown);
        }
    } else if findings.failures.is_empty() {
        match call.budget.within(resolve(context, old, &mut inputs, &mut findings)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => findings.fail("chart", error.to_string()),
            Err(stop) => findings.fail("chart", stop.to_string()),
        }
    }
    context.run.state().on_checked(call.urn(), !old.is_empty(), &inputs, guard_of(&inputs));
    Checked::new(call, inputs, findings)
}

/// The name that a killed run gave to this resource's release, which no state has.
async fn killed_install(
    context: &Context<'_>,
    call: &Call,
    namespace: &str,
) -> Result<Option<String>, client::Error> {
    let (Ok(Cluster { api, .. }), Some(resource)) =
        (context.target.cluster(), record_kind(&context.run.config))
    else {
        return Ok(None);
    };
    let label_selector = Some(format!("owner=helm,status={}", Status::PendingInstall));
    let collection = Collection { label_selector, ..resource.collection(Some(namespace)) };
    let pending = match api
        .list(
            &call.budget,
            &collection,
            ListOptions { metadata_only: true, ..ListOptions::default() },
        )
        .await
    {
        // A preview may be made without the cluster, or without the right to read Secrets.
        Err(error) if !api.has_answered() || error.code() == Some(403) => return Ok(None),
        page => page?.items,
    };
    let author = Author::new(call.urn(), None);
    let own =
        pending.iter().find(|it| Entry::of(it).is_some_and(|entry| entry.has_urn_of(&author)));
    Ok(own.and_then(|it| it.label("name")).map(String::from))
}

/// Writes the chart's exact version into the inputs, so that an unpinned chart upgrades by itself.
async fn resolve(
    context: &Context<'_>,
    old: &Value,
    inputs: &mut Value,
    findings: &mut Findings,
) -> Result<(), SysError> {
    let helm = &context.helm;
    let chart = helm.fetch(&source(inputs)).await?;
    if chart.metadata.is_deprecated {
        findings.warn(format!("The chart {} is deprecated.", chart.metadata.name));
    }
    inputs.set(&["version"], chart.metadata.version.as_str().into());
    let (contents, values) = (chart.contents().await?, known_json(inputs.get("values")));
    let checksum = if chart.is_local() { contents.checksum() } else { String::new() };
    inputs.set(&[CHECKSUM], checksum.into());
    if contents.mentions_options || values.to_string().contains("pulumi.com") {
        check_options(context, &chart, inputs, findings).await;
    }
    // Objects of these kinds may be checked before the release is installed.
    // The install reports what is wrong with them.
    if old.get("version").text() != inputs.get("version").text()
        && !is_on(inputs, "skipCrds")
        && contents.has_crds
    {
        let text = helm.crds(&chart, &values, None).await.unwrap_or_default();
        for crd in objects::documents(&text).flat_map(objects::read).flatten() {
            context.run.state().note_crd(&crd.into());
        }
    }
    Ok(())
}

/// A chart that can't be rendered without its cluster has its options checked when Helm renders it.
async fn check_options(
    context: &Context<'_>,
    chart: &Chart,
    inputs: &Value,
    findings: &mut Findings,
) {
    let Ok(values) = inputs.get("values").to_json() else { return };
    let request = Render {
        chart,
        release: inputs.get("name").text().unwrap_or("release"),
        namespace: inputs.get("namespace").text().unwrap_or(&context.run.default_namespace),
        values: &values,
        capabilities: &Capabilities::default(),
        include_crds: false,
        kubeconfig: None,
        capable_cluster: None,
    };
    let Ok(output) = context.helm.render(&request).await else { return };
    for document in Rendered::read(&output).unwrap_or_default().manifests {
        objects::check_options(&document.object, findings);
    }
}

pub(super) fn source(inputs: &Value) -> ChartSource {
    let repository = |key| inputs.at(&["repositoryOpts", key]).text();
    let file = |path: Option<&str>| path.map(|path| Pem::Path(path.into()));
    let chart = inputs.get("chart").text().unwrap_or_default();
    let is_local = Path::new(chart).is_file() || Path::new(chart).join("Chart.yaml").exists();
    let (chart, url) = match repository("repo") {
        _ if chart.starts_with("oci://") => (chart.into(), None),
        Some(url) if url.contains("://") => (chart.into(), Some(url.into())),
        Some(name) if !chart.contains('/') && !is_local => (format!("{name}/{chart}"), None),
        _ => (chart.into(), None),
    };
    let [username, password] =
        ["username", "password"].map(|key| repository(key).unwrap_or_default().into());
    ChartSource {
        chart,
        repository: url,
        version: inputs.get("version").text().map(String::from),
        devel: is_on(inputs, "devel"),
        login: Some(Login { username, password }).filter(|login| *login != Login::default()),
        ca: file(repository("caFile")),
        certificate: file(repository("certFile")),
        key: file(repository("keyFile")),
        verify: is_on(inputs, "verify"),
        keyring: file(inputs.get("keyring").text()),
        plain_http: false,
        dependencies: match is_on(inputs, "dependencyUpdate") {
            true => Dependencies::Update,
            false => Dependencies::Leave,
        },
    }
}
