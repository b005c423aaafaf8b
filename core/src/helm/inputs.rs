//! A Release's inputs. [`check`] gives them the shape that is stored, which is a fixed set of keys
//! with zero values written out. [`ReleaseInputs`] is the typed view from which all other code reads.

use std::time::Duration;

use super::hooks::HookMode;
use super::plan::Operation;
use crate::options::{self, Guard, Layer, Options};
use crate::pulumi::findings::Findings;
use crate::pulumi::inputs::{Input, InputType};
use crate::pulumi::value::{Map, Value};
use crate::resource::state::hide_secret_data;
use crate::suggest::did_you_mean;

/// A Release takes this option as an input of its own too.
const SKIP_AWAIT: &str = Options::SKIP_AWAIT.name;
const FLAGS: [&str; 20] = [
    "allowNullValues",
    "atomic",
    "cleanupOnFail",
    "createNamespace",
    "dependencyUpdate",
    "devel",
    "disableCRDHooks",
    "disableOpenapiValidation",
    "disableWebhooks",
    "forceUpdate",
    "lint",
    "recreatePods",
    "renderSubchartNotes",
    "replace",
    "resetValues",
    "reuseValues",
    SKIP_AWAIT,
    "skipCrds",
    "verify",
    "waitForJobs",
];
const TEXTS: [&str; 7] =
    ["chart", "description", "keyring", "name", "namespace", "postrender", "version"];
const COUNTS: [&str; 2] = ["maxHistory", "timeout"];
const REPOSITORY: [&str; 6] = ["caFile", "certFile", "keyFile", "password", "repo", "username"];
/// Older Go plugins don't know it and would show it as removed, so it is not written out.
const TAKE_OWNERSHIP: &str = "takeOwnership";
const OTHERS: [&str; 9] = [
    "compat",
    "manifest",
    "repositoryOpts",
    "resourceNames",
    "status",
    "valueYamlFiles",
    "values",
    TAKE_OWNERSHIP,
    options::INPUT,
];

/// The inputs that decide which chart is fetched.
const CHART_SOURCE: [&str; 7] =
    ["chart", "dependencyUpdate", "devel", "keyring", "repositoryOpts", "verify", "version"];

/// In seconds.
const DEFAULT_TIMEOUT: u32 = 300;

/// The inputs of a Release, read once into their types.
///
/// A secret input reads as its plain value, so this type is not `Debug`. An input that is unknown,
/// of another type or empty text reads as unset. So a caller that may see unknown inputs, as Check and
/// a preview do, must ask [`has_unknown_chart`](Self::has_unknown_chart) or look at `raw` first.
#[derive(Clone, Copy)]
pub struct ReleaseInputs<'a> {
    /// All inputs with their secrets and unknowns, for the outputs and for comparing with the state.
    pub raw: &'a Value,
    pub name: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub chart: ChartInputs<'a>,
    /// The chart's values, with their secrets and unknowns.
    pub values: &'a Value,
    /// Takes the place of Helm's own description of a deployed revision.
    pub description: Option<&'a str>,
    /// The command that filters the rendered manifest.
    pub postrender: Option<&'a str>,
    /// How many revisions an upgrade keeps. 0 keeps all.
    pub max_history: u64,
    /// How long each hook, and the wait, may take.
    pub timeout: Duration,
    pub allow_null_values: bool,
    /// Uninstall after a failed install, and roll back after a failed upgrade.
    pub atomic: bool,
    /// Delete the objects that a failed upgrade has created.
    pub cleanup_on_fail: bool,
    pub create_namespace: bool,
    pub disable_openapi_validation: bool,
    /// Replace each object with a PUT, and don't patch it.
    pub force_update: bool,
    pub lint: bool,
    pub recreate_pods: bool,
    pub render_subchart_notes: bool,
    /// Let an install reuse the name of a release that has failed or was uninstalled.
    pub replace: bool,
    pub reset_values: bool,
    pub reuse_values: bool,
    pub skip_crds: bool,
    /// Write over objects that exist without the release's label and annotations.
    pub take_ownership: bool,
    pub wait_for_jobs: bool,
    /// Read through [`options`](Self::options).
    skip_await: bool,
    /// Despite its name, this input turns off all hooks of an install, as it does in the Go plugin.
    disable_webhooks: bool,
    /// Despite its name, this input turns off all hooks of an upgrade and of a rollback.
    disable_crd_hooks: bool,
}

/// The inputs that say which chart a Release has, and how to fetch it.
#[derive(Clone, Copy)]
pub struct ChartInputs<'a> {
    /// The input `chart`: a path, a URL, or a name in a repository.
    pub reference: &'a str,
    pub version: Option<&'a str>,
    pub repository: RepositoryInputs<'a>,
    pub dependency_update: bool,
    pub devel: bool,
    pub verify: bool,
    pub keyring: Option<&'a str>,
}

/// The input `repositoryOpts`.
#[derive(Clone, Copy)]
pub struct RepositoryInputs<'a> {
    /// The repository's URL, or the name under which Helm knows it.
    pub repo: Option<&'a str>,
    pub username: Option<&'a str>,
    pub password: Option<&'a str>,
    pub ca_file: Option<&'a str>,
    pub cert_file: Option<&'a str>,
    pub key_file: Option<&'a str>,
}

impl<'a> ReleaseInputs<'a> {
    /// Reads the inputs. It never fails, since [`check`] reports what is wrong with them.
    pub fn parse(raw: &'a Value) -> Self {
        let flag = |key| raw.get(key).as_bool() == Some(true);
        let text = |key| raw.get(key).text();
        let number = |key| raw.get(key).as_f64().unwrap_or_default();
        let in_repository = |key| raw.at(&["repositoryOpts", key]).text();
        let timeout_seconds = match number("timeout") as u32 {
            0 => DEFAULT_TIMEOUT,
            seconds => seconds,
        };
        Self {
            raw,
            name: text("name"),
            namespace: text("namespace"),
            chart: ChartInputs {
                reference: text("chart").unwrap_or_default(),
                version: text("version"),
                repository: RepositoryInputs {
                    repo: in_repository("repo"),
                    username: in_repository("username"),
                    password: in_repository("password"),
                    ca_file: in_repository("caFile"),
                    cert_file: in_repository("certFile"),
                    key_file: in_repository("keyFile"),
                },
                dependency_update: flag("dependencyUpdate"),
                devel: flag("devel"),
                verify: flag("verify"),
                keyring: text("keyring"),
            },
            values: raw.get("values"),
            description: text("description"),
            postrender: text("postrender"),
            max_history: number("maxHistory") as u64,
            timeout: Duration::from_secs(timeout_seconds.into()),
            allow_null_values: flag("allowNullValues"),
            atomic: flag("atomic"),
            cleanup_on_fail: flag("cleanupOnFail"),
            create_namespace: flag("createNamespace"),
            disable_openapi_validation: flag("disableOpenapiValidation"),
            force_update: flag("forceUpdate"),
            lint: flag("lint"),
            recreate_pods: flag("recreatePods"),
            render_subchart_notes: flag("renderSubchartNotes"),
            replace: flag("replace"),
            reset_values: flag("resetValues"),
            reuse_values: flag("reuseValues"),
            skip_crds: flag("skipCrds"),
            take_ownership: flag(TAKE_OWNERSHIP),
            wait_for_jobs: flag("waitForJobs"),
            skip_await: flag(SKIP_AWAIT),
            disable_webhooks: flag("disableWebhooks"),
            disable_crd_hooks: flag("disableCRDHooks"),
        }
    }

    /// Whether any input that decides which chart to fetch is not known yet.
    pub fn has_unknown_chart(&self) -> bool {
        CHART_SOURCE.iter().any(|key| self.raw.get(key).contains_unknown())
    }

    /// Whether the values can't be merged yet, because `values` as a whole or a values file is unknown.
    pub fn has_unknown_values(&self) -> bool {
        self.values.is_unknown() || self.raw.get("valueYamlFiles").contains_unknown()
    }

    /// Whether the program gives the release a name, which may not be known yet.
    pub fn is_named(&self) -> bool {
        self.name.is_some() || self.raw.get("name").is_unknown()
    }

    /// Whether `operation` runs the chart's hooks. No input turns off those of an uninstall.
    pub fn hook_mode(&self, operation: Operation) -> HookMode {
        let is_disabled = match operation {
            Operation::Install => self.disable_webhooks,
            Operation::Upgrade | Operation::Rollback => self.disable_crd_hooks,
            Operation::Uninstall => false,
        };
        if is_disabled { HookMode::Skip } else { HookMode::Run }
    }

    /// The options that the Release gives to each of its objects: `pulumiOptions`, over the input `skipAwait`.
    pub fn options(&self, findings: &mut Findings) -> Layer {
        let mut from_inputs = Value::object();
        // As in Helm, `atomic` implies a wait, since it has to see a failure in order to roll back.
        if self.skip_await && !self.atomic {
            from_inputs.set(&[SKIP_AWAIT], true.into());
        }
        let explicit = Layer::of_map(self.raw.get(options::INPUT), options::INPUT, findings);
        explicit.or(&Layer::of_map(&from_inputs, "", findings))
    }

    /// The value of `guardData` that the Release gives to its objects.
    pub fn guard_data(&self) -> Guard {
        Options::from(self.options(&mut Findings::default())).guard_data
    }
}

/// The values of inputs that the program leaves out.
pub struct Defaults<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub keyring: &'a str,
}

/// Validates a Release's inputs and fills in their defaults. Secrets and unknowns stay as they are.
///
/// `values` is the merge of the inputs `valueYamlFiles` and `values`.
pub fn check(given: &Value, values: Value, defaults: &Defaults, findings: &mut Findings) -> Value {
    let mut checked = copy_inputs(given, findings);
    warn_of_unrecognized_inputs(given, findings);
    let inputs = ReleaseInputs::parse(given);
    let keyring = if inputs.chart.verify { defaults.keyring } else { "" };
    for (key, default) in
        [("name", defaults.name), ("namespace", defaults.namespace), ("keyring", keyring)]
    {
        if checked.get(key).as_str() == Some("") {
            checked.set(&[key], default.into());
        }
    }
    if checked.get("timeout").is_null() {
        let seconds = if inputs.skip_await { 0 } else { DEFAULT_TIMEOUT };
        checked.set(&["timeout"], Value::Number(seconds.into()));
    }
    checked.set(&["values"], values);
    hide_secret_data(&mut checked);

    if checked.get("chart").as_str() == Some("") {
        findings.fail("chart", "is required");
    }
    if let Some(name) = checked.get("name").text().filter(|name| !is_release_name(name)) {
        findings.fail(
            "name",
            format!(
                "Helm can't name a release {name:?}. Set a name of at most 53 lower-case letters, digits, \
                 hyphens and dots"
            ),
        );
    }
    if inputs.allow_null_values {
        findings.warn("allowNullValues has no effect: null values are always kept.");
    }
    // Reading the options reports those that are wrong.
    ReleaseInputs::parse(&checked).options(findings);
    checked
}

/// The inputs without those that [`check`] would fill in, for the code of an imported Release.
pub fn without_defaults(mut inputs: Value) -> Value {
    if let Some(fields) = inputs.as_object_mut() {
        fields.retain(|key, value| match value {
            Value::Bool(flag) => *flag,
            Value::String(text) => !text.is_empty(),
            Value::Number(seconds) if key == "timeout" => *seconds != f64::from(DEFAULT_TIMEOUT),
            Value::Object(map) => !map.is_empty(),
            _ => true,
        });
    }
    inputs
}

/// Whether Helm accepts this name: DNS labels that are joined by dots, of at most 53 characters in all.
fn is_release_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|c| is_plain(c) || c == '-')
    };
    name.len() <= 53 && name.split('.').all(is_label)
}

/// The inputs that a Release stores. One that is unset gets its zero value where the Go plugin writes one.
fn copy_inputs(given: &Value, findings: &mut Findings) -> Value {
    let mut checked = Value::object();
    let mut set = |keys: &[&str], value: Option<Value>| {
        if let Some(value) = value {
            checked.set(keys, value);
        }
    };
    for key in FLAGS {
        set(&[key], copy::<bool>(given, key, Some(false.into()), findings));
    }
    set(&[TAKE_OWNERSHIP], copy::<bool>(given, TAKE_OWNERSHIP, None, findings));
    for key in TEXTS {
        set(&[key], copy::<&str>(given, key, Some("".into()), findings));
    }
    for key in COUNTS {
        set(&[key], copy::<u64>(given, key, None, findings));
    }
    let options = given.at(&[options::INPUT]);
    if !options.is_null() {
        set(&[options::INPUT], Some(options.clone()));
    }
    set(&["repositoryOpts"], copy::<&Map>(given, "repositoryOpts", None, findings));
    if given.get("repositoryOpts").as_object().is_some() {
        for key in REPOSITORY {
            let path = format!("repositoryOpts.{key}");
            set(&["repositoryOpts", key], copy::<&str>(given, &path, Some("".into()), findings));
        }
    }
    if let Some(password) = checked.at_mut(&["repositoryOpts", "password"])
        && password.text().is_some()
    {
        password.hide();
    }
    checked
}

/// The input at `path` as it was given, even if it is secret or unknown, or `zero` if it is unset.
/// An input that is not a `T` is reported, and gives `None`.
fn copy<'a, T: InputType<'a>>(
    given: &'a Value,
    path: &str,
    zero: Option<Value>,
    findings: &mut Findings,
) -> Option<Value> {
    let input = Input::at(given, path);
    if input.value.is_null() {
        return zero;
    }
    let is_valid = input.value.is_unknown() || input.read::<T>(findings).is_some();
    is_valid.then(|| input.value.clone())
}

fn warn_of_unrecognized_inputs(given: &Value, findings: &mut Findings) {
    let known = || FLAGS.into_iter().chain(TEXTS).chain(COUNTS).chain(OTHERS);
    for (key, value) in given.as_object().into_iter().flatten() {
        if !value.is_null() && !key.starts_with("__") && !known().any(|known| known == key) {
            let meant = did_you_mean(key, known());
            findings.warn(format!("A Release has no input {key:?}.{meant}"));
        }
    }
}
