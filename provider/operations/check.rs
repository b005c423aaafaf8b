//! Check: validates a resource's inputs, and completes them with a name and a namespace.

use futures_util::FutureExt;
use provider_core::config::ApplyMode;
use provider_core::findings::{Failure, Findings};
use provider_core::kinds::{self, Scope};
use provider_core::naming::{self, GENERATE_NAME, NAME, NAMESPACE, Naming};
use provider_core::normalize::normalize;
use provider_core::object::Gvk;
use provider_core::options;
use provider_core::state::{gvk_of, hide_secret_data};
use provider_core::urn::Urn;
use provider_core::value::{NotJson, Value};

use super::desired::is_unreachable;
use super::release;
use crate::operation::Operation;
use crate::plugin::Plugin;

const MANAGED_BY: [&str; 3] = ["metadata", "labels", "app.kubernetes.io/managed-by"];

pub struct Checked {
    pub inputs: Value,
    pub failures: Vec<Failure>,
}

impl Checked {
    /// Shows the warnings, and keeps the failures for the reply.
    pub fn new(operation: &Operation, inputs: Value, findings: Findings) -> Self {
        findings.warnings.iter().for_each(|warning| operation.warn(warning));
        Self { inputs, failures: findings.failures }
    }
}

/// `old_inputs` is empty for a new object. Check works without a cluster, and then knows less.
pub async fn check(
    plugin: &Plugin,
    operation: &Operation,
    old_inputs: Value,
    mut inputs: Value,
    naming: Naming<'_>,
) -> Checked {
    plugin.replacements.note_check(operation.urn());
    let mut findings = Findings::default();
    if !old_inputs.is_empty() && is_skipped(plugin, operation).await {
        return Checked::new(operation, old_inputs, findings);
    }
    if release::is_release(operation) {
        return release::check(plugin, operation, &old_inputs, &inputs).boxed().await;
    }
    let urn = Urn::parse(operation.urn());
    let Some(gvk) = identify(urn, &mut inputs, &mut findings) else {
        return Checked::new(operation, inputs, findings);
    };
    normalize(&mut inputs, &gvk);
    hide_secret_data(&mut inputs);
    if urn.is_patch_of(&gvk) {
        check_patch(plugin, &inputs, &mut findings);
    } else {
        name(plugin, &mut inputs, &old_inputs, &naming, &mut findings);
        label(plugin, &mut inputs, &old_inputs);
    }
    place(plugin, operation, &gvk, &mut inputs, &old_inputs).await;
    check_options(plugin, &gvk, &inputs, &mut findings);
    check_fields(plugin, operation, &gvk, &mut inputs, &mut findings).await;
    if let Some(name) = old_inputs.at(&NAME).text() {
        plugin.handouts.note_arrival(&gvk, name);
    }
    if kinds::is_crd(&gvk) {
        plugin.ledger.note_crd(&inputs);
    }
    Checked::new(operation, inputs, findings)
}

async fn is_skipped(plugin: &Plugin, operation: &Operation) -> bool {
    match plugin.cluster() {
        Ok(cluster) if plugin.config.skip_update_unreachable => {
            cluster.version(operation).await.is_err_and(|error| is_unreachable(cluster, &error))
        }
        _ => false,
    }
}

/// Finds the kind, and refuses what can never be an object.
fn identify(urn: Urn, inputs: &mut Value, findings: &mut Findings) -> Option<Gvk> {
    if let Some(of_token) = Gvk::from_token(urn.token) {
        // Pulumi YAML does not fill in constants as the SDKs do.
        let patched = of_token
            .kind
            .strip_suffix("Patch")
            .map(|kind| Gvk { kind: kind.into(), ..of_token.clone() });
        let kind = patched
            .filter(kinds::is_built_in)
            .map_or(of_token.kind.clone(), |patched| patched.kind);
        for (field, value) in [("apiVersion", of_token.api_version()), ("kind", kind)] {
            if inputs.get(field).is_null() || inputs.get(field).as_str() == Some("core/v1") {
                inputs.set(&[field], value.into());
            }
        }
    }
    let gvk = gvk_of(inputs);
    match &gvk {
        None => {
            findings.fail("kind", "an object needs an apiVersion and a kind, both known strings")
        }
        Some(gvk) if kinds::is_built_in_list(gvk) => {
            findings.fail(
                "kind",
                format!(
                    "a {} is no object; declare its items, or pass it to a ConfigGroup",
                    gvk.kind
                ),
            );
        }
        Some(_) => {}
    }
    let metadata = inputs.get("metadata");
    if metadata.as_object().is_none() && !metadata.is_null() && !metadata.is_unknown() {
        findings.fail("metadata", "must be an object");
    }
    for keys in [NAME, NAMESPACE, GENERATE_NAME] {
        let value = inputs.at(&keys);
        if !value.is_null()
            && !value.is_unknown()
            && value.as_str().is_none_or(|text| text.contains(['/', '%']))
        {
            findings.fail(keys.join("."), "must be a string without \"/\" or \"%\"; in YAML, quote one that looks like a number");
        }
    }
    if inputs.any(&|value| matches!(value, Value::Asset(_) | Value::Archive(_))) {
        findings.fail("", NotJson::Asset.to_string());
    }
    gvk.filter(|_| findings.failures.is_empty())
}

fn check_patch(plugin: &Plugin, inputs: &Value, findings: &mut Findings) {
    if plugin.config.apply_mode == ApplyMode::ClientSide {
        findings.fail("", "a Patch resource needs server-side apply, but the provider's enableServerSideApply is false");
    }
    if !naming::is_named(inputs) {
        findings.fail("metadata.name", "a Patch resource needs the name of the object to patch");
    }
}

fn name(
    plugin: &Plugin,
    inputs: &mut Value,
    old_inputs: &Value,
    naming: &Naming,
    findings: &mut Findings,
) {
    if old_inputs.is_empty() && naming::is_named_by_go(inputs) {
        findings.warn("The annotation pulumi.com/autonamed is reserved for the provider. Take it out of the program.");
    }
    naming::assign(inputs, old_inputs, naming, findings);
    let can_generate =
        plugin.config.apply_mode == ApplyMode::ClientSide && plugin.render_directory.is_none();
    if !naming::is_named(inputs) && !inputs.at(&GENERATE_NAME).is_null() && !can_generate {
        findings.fail(
            "metadata.generateName",
            "works only with client-side apply on a cluster. Leave it out to have the object named after the resource, \
             or set metadata.name",
        );
    }
}

/// Client-side apply labels new objects, and an object that has the label keeps it in either mode.
fn label(plugin: &Plugin, inputs: &mut Value, old_inputs: &Value) {
    let value = plugin.config.managed_by.as_str();
    let is_new = old_inputs.is_empty() && plugin.config.apply_mode == ApplyMode::ClientSide;
    if is_new || old_inputs.at(&MANAGED_BY).as_str() == Some(value) {
        inputs.set(&MANAGED_BY, value.into());
    }
}

/// Writes the default namespace into the inputs, so that a later change of the default shows.
async fn place(
    plugin: &Plugin,
    operation: &Operation,
    gvk: &Gvk,
    inputs: &mut Value,
    old_inputs: &Value,
) {
    if inputs.at(&NAMESPACE).text().is_some() || inputs.at(&NAMESPACE).is_unknown() {
        return;
    }
    let is_namespaced = match plugin.scope(operation, gvk).await {
        Some(scope) => scope == Scope::Namespaced,
        None => old_inputs.is_empty() || !old_inputs.at(&NAMESPACE).is_null(),
    };
    if is_namespaced {
        inputs.set(&NAMESPACE, plugin.default_namespace.as_str().into());
    }
}

fn check_options(plugin: &Plugin, gvk: &Gvk, inputs: &Value, findings: &mut Findings) {
    let config = &plugin.config;
    let own = options::Layer::of_object(inputs, findings);
    if own.sets("replaceUnready") && gvk.group_kind() != ("batch", "Job") {
        findings.warn(format!("replaceUnready has no effect on a {}: it is for Jobs.", gvk.kind));
    }
    let hook = inputs.at(&["metadata", "annotations", "helm.sh/hook"]).text();
    if let Some(hook) =
        hook.filter(|_| !config.suppress_helm_hook_warnings && !config.run_helm_hooks)
    {
        findings.warn(format!(
            "This is a Helm hook ({hook}), but is applied as an ordinary object. To run it as a hook, use a Release, or \
             a v4 Chart with runHelmHooks. suppressHelmHookWarnings hides this warning."
        ));
    }
}

/// Leaves out of a built-in kind the fields that the server does not know, since applying one fails.
///
/// A custom resource keeps all of its fields: its CRD may be changing in this very run.
async fn check_fields(
    plugin: &Plugin,
    operation: &Operation,
    gvk: &Gvk,
    inputs: &mut Value,
    findings: &mut Findings,
) {
    let Some(cluster) = plugin.cluster().ok().filter(|_| kinds::is_built_in(gvk)) else { return };
    let document = cluster.openapi(operation, gvk).await.ok().flatten();
    let Some(schema) = document.as_ref().and_then(|document| document.schema(gvk)) else { return };
    let own = [options::INPUT, naming::AUTO_NAME].map(|key| (key, inputs.remove(&[key])));
    for field in schema.remove_unknown_fields(inputs) {
        let top = field.path.top_key().unwrap_or_default();
        let meant =
            field.nearest.as_deref().or(provider_core::suggest::nearest(top, [options::INPUT]));
        let meant = meant.map(|name| format!(" Did you mean {name:?}?")).unwrap_or_default();
        let problem = format!("This cluster's {gvk} has no field {}", field.path);
        if plugin.config.reject_unknown_fields {
            findings.fail(field.path.to_string(), format!("{problem}.{meant}"));
        } else {
            findings.warn(format!("{problem}, so it is left out.{meant}"));
        }
    }
    own.into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .for_each(|(key, value)| inputs.set(&[key], value));
}
