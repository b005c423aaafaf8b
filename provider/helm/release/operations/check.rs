//! Check: gives the inputs their fixed shape, and finds the chart.

use client::{Collection, ListOptions};
use k8s::object::Object;
use provider_core::component::chart::Rendered;
use provider_core::component::known_json;
use provider_core::helm::history::{Author, Entry};
use provider_core::helm::inputs::{self, Defaults, ReleaseInputs};
use provider_core::helm::record::Status;
use provider_core::helm::{CHECKSUM, lock, objects};
use provider_core::options::Options;
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::redact::Redactor;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::{Naming, with_suffix};

use crate::call::Call;
use crate::cluster::{Cluster, record_kind};
use crate::helm::program::{Capabilities, Chart, Render};
use crate::helm::release::Context;
use crate::helm::release::render::chart_source;
use crate::helm::values;
use crate::resource::Checked;
use crate::sys::SysError;

/// Validates the `given` inputs, and fills in the merged values, the name and the chart's version.
/// `old` are the inputs that Check returned last time, if the resource exists.
pub async fn check(
    context: &Context<'_>,
    call: &Call,
    old: &Value,
    given: &Value,
    naming: &Naming<'_>,
) -> Checked {
    let old = ReleaseInputs::parse(old);
    let given = ReleaseInputs::parse(given);
    let mut findings = Findings::default();
    call.learn_secret_text(given.chart.repository.password.unwrap_or_default());
    let values = merged_values(context, call, &given, &mut findings).await;
    if given.name.is_some() {
        context.run.state().note_named_by_program(call.urn());
    }
    let defaults = Defaults {
        name: &default_name(context, call, &old, &given, naming, &mut findings).await,
        namespace: &context.run.default_namespace,
        keyring: &format!("{}/.gnupg/pubring.gpg", std::env::var("HOME").unwrap_or_default()),
    };
    let mut checked = inputs::check(given.raw, values, &defaults, &mut findings);

    let inputs = ReleaseInputs::parse(&checked);
    if inputs.has_unknown_chart() {
        if inputs.chart.version.is_none() {
            checked.set(&["version"], Value::Unknown);
        }
    } else if findings.failures.is_empty() {
        match call.budget.within(resolve_chart(context, &old, &mut checked, &mut findings)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => findings.fail("chart", error.to_string()),
            Err(stop) => findings.fail("chart", stop.to_string()),
        }
    }
    if given.skip_crds && Options::from(given.options(&mut Findings::default())).upgrade_crds {
        findings.warn("upgradeCrds has no effect, because skipCrds is set.");
    }
    let guard = ReleaseInputs::parse(&checked).guard_data();
    context.run.state().on_checked(call.urn(), !old.raw.is_empty(), &checked, guard);
    Checked::new(call, checked, findings)
}

/// The values files with the input `values` over them. If they can't be read, that is reported and
/// the values are empty.
async fn merged_values(
    context: &Context<'_>,
    call: &Call,
    given: &ReleaseInputs<'_>,
    findings: &mut Findings,
) -> Value {
    if given.has_unknown_values() {
        return Value::Unknown;
    }
    match values::merged(&context.run.downloads, call, given.raw).await {
        Ok(values) => values,
        Err(error) => {
            findings.fail("", error.to_string());
            Value::object()
        }
    }
}

/// The name of a release that the program does not name: the one that it has already, or else the one
/// that a killed install gave it, or else a new one by the stack's auto-naming settings.
async fn default_name(
    context: &Context<'_>,
    call: &Call,
    old: &ReleaseInputs<'_>,
    given: &ReleaseInputs<'_>,
    naming: &Naming<'_>,
    findings: &mut Findings,
) -> String {
    if let Some(name) = old.name {
        return name.into();
    }
    if given.is_named() {
        return String::new();
    }
    let namespace = given.namespace.unwrap_or(&context.run.default_namespace);
    match name_of_killed_install(context, call, namespace).await {
        Ok(Some(name)) => return name,
        Ok(None) => {}
        Err(error) => findings.fail(
            "name",
            format!("cannot choose a name without listing the releases in {namespace}: {error}"),
        ),
    }
    match naming {
        Naming::Suffix { resource, seed } => with_suffix(resource, seed),
        Naming::Proposed(name) => (*name).into(),
        Naming::Disabled => {
            findings.fail("name", "a name is required, because auto-naming is disabled");
            String::new()
        }
    }
}

/// The name that a killed run gave to this resource's release, which no state has.
async fn name_of_killed_install(
    context: &Context<'_>,
    call: &Call,
    namespace: &str,
) -> Result<Option<String>, client::Error> {
    let Ok(Cluster { api, .. }) = context.target.cluster() else { return Ok(None) };
    let Some(resource) = record_kind(&context.run.config) else { return Ok(None) };
    let author = Author::new(call.urn(), None);
    let list = async |selector: String| {
        let label_selector = Some(selector);
        let collection = Collection { label_selector, ..resource.collection(Some(namespace)) };
        let options = ListOptions { metadata_only: true, ..ListOptions::default() };
        api.list(&call.budget, &collection, options).await
    };
    // A release that is deployed may be the old half of a replacement, unless its Create has left its lock.
    let pending = list(format!("owner=helm,status={}", Status::PendingInstall));
    let (pending, locks) =
        match tokio::try_join!(pending, list(lock::selector_for_creator(&author))) {
            // A preview may be made without the cluster, or without the right to read Secrets.
            Err(error) if !api.has_answered() || error.code() == Some(403) => return Ok(None),
            pages => pages?,
        };
    let own = pending
        .items
        .iter()
        .find(|stored| Entry::of(stored).is_some_and(|entry| entry.has_urn_of(&author)));
    let of_record = own.and_then(|stored| stored.label("name"));
    let of_lock = locks.items.first().and_then(|stored| stored.label(lock::RELEASE));
    Ok(of_record.or(of_lock).map(String::from))
}

/// Fetches the chart, and writes its exact version and its checksum into the `checked` inputs, so that
/// an unpinned or edited chart upgrades by itself. It also checks the chart's option annotations.
async fn resolve_chart(
    context: &Context<'_>,
    old: &ReleaseInputs<'_>,
    checked: &mut Value,
    findings: &mut Findings,
) -> Result<(), SysError> {
    let helm = &context.helm;
    let source = chart_source(&ReleaseInputs::parse(checked).chart);
    let chart = helm.fetch(&source).await?;
    if chart.metadata.is_deprecated {
        findings.warn(format!("The chart {} is deprecated.", chart.metadata.name));
    }
    checked.set(&["version"], chart.metadata.version.as_str().into());
    let contents = chart.contents().await?;
    let checksum = if chart.is_local() { contents.checksum() } else { String::new() };
    checked.set(&[CHECKSUM], checksum.into());

    let inputs = ReleaseInputs::parse(checked);
    let values = known_json(inputs.values);
    if contents.mentions_options || values.to_string().contains("pulumi.com") {
        check_option_annotations(context, &chart, &inputs, findings).await;
    }
    // The run learns of the chart's CRDs, because objects of their kinds may be checked before the
    // release is installed. If anything is wrong with the CRDs, the install reports it.
    let is_new_version = old.chart.version != inputs.chart.version;
    if is_new_version && contents.has_crds && !inputs.skip_crds {
        let text = helm.crds(&chart, &values, None).await.unwrap_or_default();
        for crd in objects::documents(&text).flat_map(objects::read).flatten() {
            context.run.state().note_crd(&crd.into());
        }
    }
    Ok(())
}

/// Renders the chart without its cluster, and reports wrong option annotations on its objects. A chart
/// that can't be rendered like this has them checked later, when it is rendered for its install.
async fn check_option_annotations(
    context: &Context<'_>,
    chart: &Chart,
    inputs: &ReleaseInputs<'_>,
    findings: &mut Findings,
) {
    let Ok(values) = inputs.values.to_json() else { return };
    let request = Render {
        chart,
        release: inputs.name.unwrap_or("release"),
        namespace: inputs.namespace.unwrap_or(&context.run.default_namespace),
        values: &values,
        capabilities: &Capabilities::default(),
        include_crds: false,
        kubeconfig: None,
        capable_cluster: None,
    };
    let Ok(output) = context.helm.render(&request).await else { return };
    let mut secrets = Redactor::default();
    secrets.learn(inputs.values);
    for document in Rendered::read(&output).unwrap_or_default().manifests {
        objects::check_options(&document.object, &secrets, findings);
    }
}
