//! Check: validates a resource's inputs, and completes them with a name and a namespace.

use client::Retries;
use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, ObjectRef};
use provider_core::config::ApplyMode;
use provider_core::helm::annotations::HOOK;
use provider_core::options::{self, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::{NotJson, Value};
use provider_core::resource::equality::same;
use provider_core::resource::naming::{self, GENERATE_NAME, NAME, NAMESPACE, Naming};
use provider_core::resource::normalize::{keep_emptied, normalize};
use provider_core::resource::state::{gvk_of, hide_secret_data};
use provider_core::resource::unknown_fields::remove_unknown_fields;
use provider_core::suggest::nearest;

use super::desired::options_of;
use crate::call::Call;
use crate::cluster::Target;
use crate::resource::Checked;
use crate::run::Run;

const MANAGED_BY: [&str; 3] = ["metadata", "labels", "app.kubernetes.io/managed-by"];

/// Check works without a cluster, and then knows less.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub run: &'a Run,
    pub call: &'a Call,
    pub target: Target<'a>,
    /// Empty for a new object.
    pub old_inputs: &'a Value,
}

impl Check<'_> {
    pub async fn object(self, inputs: Value, naming: &Naming<'_>) -> Checked {
        let name_and_label = |inputs: &mut Value, findings: &mut Findings| {
            self.name(inputs, naming, findings);
            self.label(inputs);
        };
        self.with_naming(inputs, name_and_label).await
    }

    pub(super) async fn with_naming(
        self,
        mut inputs: Value,
        name: impl FnOnce(&mut Value, &mut Findings),
    ) -> Checked {
        let mut findings = Findings::default();
        let Some(gvk) = identify(Urn::parse(self.call.urn()).token, &mut inputs, &mut findings)
        else {
            return Checked::new(self.call, inputs, findings);
        };
        for path in keep_emptied(&mut inputs, self.old_inputs, &gvk) {
            findings.warn(format!(
                "{path} is null, but stays \"\", as it was written. To remove it, leave the key out."
            ));
        }
        normalize(&mut inputs, &gvk);
        hide_secret_data(&mut inputs);
        name(&mut inputs, &mut findings);
        self.place(&gvk, &mut inputs).await;
        self.check_options(&gvk, &inputs, &mut findings);
        self.check_fields(&gvk, &mut inputs, &mut findings).await;
        if let Some(name) = self.old_inputs.at(&NAME).text() {
            self.run.state().note_arrival(&gvk, name, self.run.elapsed());
        }
        let guard = options_of(self.run, &inputs, &Self::object_of(&gvk, &inputs)).guard_data;
        self.run.state().on_checked(self.call.urn(), !self.old_inputs.is_empty(), &inputs, guard);
        self.run.state().note_pods_of(self.call.urn(), &inputs);
        if kinds::is_crd(&gvk) {
            self.run.state().note_crd(&inputs);
        }
        Checked::new(self.call, inputs, findings)
    }

    /// The object that checked inputs stand for, by which a rule of the provider matches them.
    fn object_of(gvk: &Gvk, inputs: &Value) -> ObjectRef {
        let name = inputs.at(&NAME).text().or(inputs.get(naming::AUTO_NAME).text());
        let namespace = inputs.at(&NAMESPACE).text().map(String::from);
        ObjectRef { gvk: gvk.clone(), namespace, name: name.unwrap_or_default().into() }
    }

    fn name(self, inputs: &mut Value, naming: &Naming, findings: &mut Findings) {
        if self.old_inputs.is_empty() && naming::is_named_by_go(inputs) {
            findings.warn("The annotation pulumi.com/autonamed is reserved for the provider. Take it out of the program.");
        }
        naming::assign(inputs, self.old_inputs, naming, findings);
        let can_generate = self.run.config.apply_mode == ApplyMode::ClientSide
            && !matches!(self.target, Target::Directory(_));
        // An object that exists keeps its name.
        let needs_name = !naming::is_named(inputs)
            && (self.old_inputs.is_empty() || naming::is_named(self.old_inputs));
        if needs_name && !inputs.at(&GENERATE_NAME).is_null() && !can_generate {
            findings.fail(
                "metadata.generateName",
                "works only with client-side apply on a cluster. Leave it out to have the object named after the resource, \
                 or set metadata.name",
            );
        }
    }

    /// Client-side apply labels new objects, and an object that has the label keeps it in either mode.
    fn label(self, inputs: &mut Value) {
        let value = self.run.config.managed_by.as_str();
        let is_new =
            self.old_inputs.is_empty() && self.run.config.apply_mode == ApplyMode::ClientSide;
        if is_new || self.old_inputs.at(&MANAGED_BY).as_str() == Some(value) {
            inputs.set(&MANAGED_BY, value.into());
        }
    }

    /// Writes the default namespace into the inputs, so that a later change of the default shows.
    async fn place(self, gvk: &Gvk, inputs: &mut Value) {
        if inputs.at(&NAMESPACE).text().is_some() || inputs.at(&NAMESPACE).is_unknown() {
            return;
        }
        // An unknown scope changes nothing for an existing object, and a write drops a needless namespace.
        let is_namespaced = match self.scope(gvk).await {
            Ok(Some(scope)) => scope == Scope::Namespaced,
            Ok(None) | Err(_) => {
                self.old_inputs.is_empty() || !self.old_inputs.at(&NAMESPACE).is_null()
            }
        };
        if is_namespaced {
            inputs.set(&NAMESPACE, self.run.default_namespace.as_str().into());
        }
    }

    /// A kind's scope, from the built-in table, the CRDs of this run or the server.
    async fn scope(self, gvk: &Gvk) -> Result<Option<Scope>, client::Error> {
        let known = kinds::scope(gvk).or_else(|| self.run.state().scope(gvk));
        let (None, Target::Cluster(cluster)) = (known, self.target) else { return Ok(known) };
        // The engine checks one resource at a time, and the API's own server may be next in line.
        let budget = self.call.budget.with_retries(Retries::ExceptApiServices);
        Ok(cluster.api.resolve(&budget, gvk).await?.map(|resource| resource.scope()))
    }

    fn check_options(self, gvk: &Gvk, inputs: &Value, findings: &mut Findings) {
        let config = &self.run.config;
        let own = options::Layer::of_resource(inputs, self.old_inputs, findings);
        if own.sets(Options::REPLACE_UNREADY) && gvk.group_kind() != ("batch", "Job") {
            findings
                .warn(format!("replaceUnready has no effect on a {}: it is for Jobs.", gvk.kind));
        }
        let hook = inputs.at(&["metadata", "annotations", HOOK]).text();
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
    async fn check_fields(self, gvk: &Gvk, inputs: &mut Value, findings: &mut Findings) {
        let (Target::Cluster(cluster), true) = (self.target, kinds::is_built_in(gvk)) else {
            return;
        };
        let is_strict = self.run.config.reject_unknown_fields;
        // The old inputs are the result of a Check, and the server has taken them.
        if !is_strict && same(inputs, self.old_inputs) {
            return;
        }
        // The write or the dry run that follows needs this.
        cluster.discover_early(gvk.clone());
        let document = match cluster.api.openapi(&self.call.budget, gvk).await {
            Ok(document) => document,
            // The cluster may not exist yet, and whatever needs it says why it can't be reached.
            Err(_) if !cluster.api.has_answered() => return,
            Err(error) => {
                let problem = format!(
                    "The fields of this {} can't be checked without the cluster's schema: {error}",
                    gvk.kind
                );
                return if is_strict { findings.fail("", problem) } else { findings.warn(problem) };
            }
        };
        let schema = document.schema(gvk);
        let own = [options::INPUT, naming::AUTO_NAME].map(|key| (key, inputs.remove(&[key])));
        for field in remove_unknown_fields(schema, inputs) {
            let top = field.path.top_key().unwrap_or_default();
            let meant = field.nearest.as_deref().or(nearest(top, [options::INPUT]));
            let meant = meant.map(|name| format!(" Did you mean {name:?}?")).unwrap_or_default();
            let problem = format!("This cluster's {gvk} has no field {}", field.path);
            match is_strict && !field.is_zero {
                true => findings.fail(field.path.to_string(), format!("{problem}.{meant}")),
                false => findings.warn(format!("{problem}, so it is left out.{meant}")),
            }
        }
        own.into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .for_each(|(key, value)| inputs.set(&[key], value));
    }
}

/// For the inputs of a skipped step, which have had no Check: fills in what it takes to name the object.
pub fn complete_unchecked(run: &Run, call: &Call, inputs: &mut Value) {
    let Some(gvk) = identify(Urn::parse(call.urn()).token, inputs, &mut Findings::default()) else {
        return;
    };
    let scope = kinds::scope(&gvk).or_else(|| run.state().scope(&gvk));
    if scope != Some(Scope::Cluster)
        && inputs.at(&NAMESPACE).is_null()
        && !inputs.get("metadata").is_unknown()
    {
        inputs.set(&NAMESPACE, run.default_namespace.as_str().into());
    }
}

/// Finds the kind, and refuses what can never be an object.
fn identify(token: &str, inputs: &mut Value, findings: &mut Findings) -> Option<Gvk> {
    // Pulumi YAML does not fill in constants as the SDKs do.
    if let Some(gvk) = token::object_gvk(token) {
        for (field, value) in [("apiVersion", gvk.api_version()), ("kind", gvk.kind)] {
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
