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
use provider_core::resource::normalize::{normalize, nulls_after_empty_strings, set_in_maps};
use provider_core::resource::state::{gvk_of, hide_secret_data};
use provider_core::resource::unknown_fields::remove_unknown_fields;
use provider_core::suggest::nearest;

use crate::call::Call;
use crate::cluster::Target;
use crate::model::options_of;
use crate::resource::Checked;
use crate::run::Run;

const MANAGED_BY: [&str; 3] = ["metadata", "labels", "app.kubernetes.io/managed-by"];

/// What one Check has to go by. It works without a cluster too, and then finds fewer problems.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub run: &'a Run,
    pub call: &'a Call,
    pub target: Target<'a>,
    /// Empty for a new object.
    pub old_inputs: &'a Value,
}

impl Check<'_> {
    /// Checks the inputs of a whole object, as opposed to a Patch.
    pub async fn object(self, inputs: Value, naming: &Naming<'_>) -> Checked {
        let name_and_label = |inputs: &mut Value, findings: &mut Findings| {
            self.assign_name(inputs, naming, findings);
            self.add_managed_by_label(inputs);
        };
        self.with_naming(inputs, name_and_label).await
    }

    /// The steps of a Check. `name` is the one in which an object and a Patch differ.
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
        let nulls = nulls_after_empty_strings(&inputs, self.old_inputs, &gvk);
        normalize(&mut inputs, &gvk);
        self.run.state().hide_secrets_of_v3_charts(&mut inputs);
        hide_secret_data(&mut inputs);
        name(&mut inputs, &mut findings);
        self.add_default_namespace(&gvk, &mut inputs).await;
        self.check_options(&gvk, &inputs, &mut findings);
        self.check_fields(&gvk, &mut inputs, &mut findings).await;
        self.note_checked(&gvk, &inputs);
        set_in_maps(&mut inputs, &nulls, &Value::Null);
        Checked::new(self.call, inputs, findings)
    }

    /// Tells the run what later calls need to know of the checked inputs.
    fn note_checked(self, gvk: &Gvk, inputs: &Value) {
        let Self { run, call, old_inputs, .. } = self;
        if let Some(name) = old_inputs.at(&NAME).text() {
            run.state().note_arrival(gvk, name, run.elapsed());
        }
        let guard = options_of(run, inputs, &Self::object_of(gvk, inputs)).guard_data;
        run.state().on_checked(call.urn(), !old_inputs.is_empty(), inputs, guard);
        if old_inputs.is_empty() {
            run.state().note_config_changing(call.urn(), &Self::object_of(gvk, inputs));
        }
        run.state().note_pods_of(call.urn(), inputs);
        if kinds::is_crd(gvk) {
            run.state().note_crd(inputs);
        }
    }

    /// The object that checked inputs stand for, by which a rule of the provider matches them.
    pub(super) fn object_of(gvk: &Gvk, inputs: &Value) -> ObjectRef {
        let name = inputs.at(&NAME).text().or(inputs.get(naming::AUTO_NAME).text());
        let namespace = inputs.at(&NAMESPACE).text().map(String::from);
        ObjectRef { gvk: gvk.clone(), namespace, name: name.unwrap_or_default().into() }
    }

    /// Chooses a name if the inputs have none, and refuses a `generateName` that can't work.
    fn assign_name(self, inputs: &mut Value, naming: &Naming, findings: &mut Findings) {
        if self.old_inputs.is_empty() && naming::has_autonamed_annotation(inputs) {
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
    fn add_managed_by_label(self, inputs: &mut Value) {
        let value = self.run.config.managed_by.as_str();
        let is_new =
            self.old_inputs.is_empty() && self.run.config.apply_mode == ApplyMode::ClientSide;
        if is_new || self.old_inputs.at(&MANAGED_BY).as_str() == Some(value) {
            inputs.set(&MANAGED_BY, value.into());
        }
    }

    /// Writes the default namespace into the inputs, so that a later change of the default shows.
    async fn add_default_namespace(self, gvk: &Gvk, inputs: &mut Value) {
        if inputs.at(&NAMESPACE).text().is_some() || inputs.at(&NAMESPACE).is_unknown() {
            return;
        }
        // An unknown scope changes nothing for an existing object, and a write drops a needless
        // namespace.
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
        if known.is_some() {
            return Ok(known);
        }
        let Target::Cluster(cluster) = self.target else { return Ok(None) };
        // The engine checks one resource at a time, and the API's own server may be next in line.
        let budget = self.call.budget.with_retries(Retries::ExceptApiServices);
        Ok(cluster.api.resolve(&budget, gvk).await?.map(|resource| resource.scope()))
    }

    /// Validates the resource's options, and warns of an option or a Helm hook that will have no effect.
    fn check_options(self, gvk: &Gvk, inputs: &Value, findings: &mut Findings) {
        let config = &self.run.config;
        let own = options::Layer::of_resource(inputs, self.old_inputs, findings);
        if own.sets(Options::REPLACE_UNREADY) && gvk.group_kind() != ("batch", "Job") {
            findings
                .warn(format!("replaceUnready has no effect on a {}: it is for Jobs.", gvk.kind));
        }
        let hook = inputs.at(&["metadata", "annotations", HOOK]).text();
        let warns_of_hooks = !config.suppress_helm_hook_warnings && !config.run_helm_hooks;
        if warns_of_hooks && let Some(hook) = hook {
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
        let Target::Cluster(cluster) = self.target else { return };
        if !kinds::is_built_in(gvk) {
            return;
        }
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
                if is_strict {
                    findings.fail("", problem);
                } else {
                    findings.warn(problem);
                }
                return;
            }
        };
        let schema = document.schema(gvk);
        // No schema has the provider's own inputs, so they are set aside meanwhile.
        let mut own_inputs = Vec::new();
        for key in [options::INPUT, naming::AUTO_NAME] {
            if let Some(value) = inputs.remove(&[key]) {
                own_inputs.push((key, value));
            }
        }
        for field in remove_unknown_fields(schema, inputs) {
            let top = field.path.top_key().unwrap_or_default();
            let meant = field.nearest.as_deref().or(nearest(top, [options::INPUT]));
            let meant = meant.map(|name| format!(" Did you mean {name:?}?")).unwrap_or_default();
            let problem = format!("This cluster's {gvk} has no field {}", field.path);
            if is_strict && !field.is_zero {
                findings.fail(field.path.to_string(), format!("{problem}.{meant}"));
            } else {
                findings.warn(format!("{problem}, so it is left out.{meant}"));
            }
        }
        for (key, value) in own_inputs {
            inputs.set(&[key], value);
        }
    }
}

/// For the inputs of a skipped step, which have had no Check: fills in what it takes to name the object.
pub fn complete_unchecked(run: &Run, call: &Call, inputs: &mut Value) {
    let Some(gvk) = identify(Urn::parse(call.urn()).token, inputs, &mut Findings::default()) else {
        return;
    };
    let scope = kinds::scope(&gvk).or_else(|| run.state().scope(&gvk));
    let lacks_namespace = inputs.at(&NAMESPACE).is_null() && !inputs.get("metadata").is_unknown();
    if lacks_namespace && scope != Some(Scope::Cluster) {
        inputs.set(&NAMESPACE, run.default_namespace.as_str().into());
    }
}

/// Gives the object's kind, and fills in `apiVersion` and `kind` from the token. `None`, with a
/// failure, for inputs that can never be an object.
fn identify(token: &str, inputs: &mut Value, findings: &mut Findings) -> Option<Gvk> {
    // The SDKs and Pulumi YAML fill these in from the schema, but not every caller does.
    if let Some(gvk) = token::object_gvk(token) {
        for (field, value) in [("apiVersion", gvk.api_version()), ("kind", gvk.kind)] {
            if inputs.get(field).is_null() || inputs.get(field).as_str() == Some("core/v1") {
                inputs.set(&[field], value.into());
            }
        }
    }
    let gvk = gvk_of(inputs);
    match &gvk {
        None => findings.fail(
            "kind",
            "an object needs an apiVersion and a kind, and both must be strings that \
                are known in the preview",
        ),
        Some(gvk) if kinds::is_built_in_list(gvk) => {
            findings.fail(
                "kind",
                format!(
                    "a {} is not a single object. Declare each of its items as a resource, or pass the list \
                     to a ConfigGroup",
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
        let is_given = !value.is_null() && !value.is_unknown();
        let is_valid = value.as_str().is_some_and(|text| !text.contains(['/', '%']));
        if is_given && !is_valid {
            findings.fail(keys.join("."), "must be a string without \"/\" or \"%\"; in YAML, quote one that looks like a number");
        }
    }
    if inputs.any(&|value| matches!(value, Value::Asset(_) | Value::Archive(_))) {
        findings.fail("", NotJson::Asset.to_string());
    }
    gvk.filter(|_| findings.failures.is_empty())
}
