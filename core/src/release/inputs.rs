//! A Release's checked inputs: a fixed set of keys, with zero values written out.

use std::time::Duration;

use crate::findings::Findings;
use crate::options::{self, Layer};
use crate::suggest::did_you_mean;
use crate::value::Value;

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
    "skipAwait",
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

const DEFAULT_TIMEOUT: u32 = 300;

/// What stands in for inputs that the program leaves out.
pub struct Defaults<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub keyring: &'a str,
}

/// `values` are those of the files and of the input, merged. Secrets and unknowns stay as they are.
pub fn shape(given: &Value, values: Value, defaults: &Defaults, findings: &mut Findings) -> Value {
    let mut reader = Reader { given, findings, checked: Value::object() };
    reader.copy_all();
    let Reader { mut checked, findings, .. } = reader;
    let is_on = |key| given.get(key).as_bool() == Some(true);
    let keyring = if is_on("verify") { defaults.keyring } else { "" };
    for (key, default) in
        [("name", defaults.name), ("namespace", defaults.namespace), ("keyring", keyring)]
    {
        if checked.get(key).as_str() == Some("") {
            checked.set(&[key], default.into());
        }
    }
    if checked.get("timeout").is_null() {
        let seconds = if is_on("skipAwait") { 0 } else { DEFAULT_TIMEOUT };
        checked.set(&["timeout"], Value::Number(seconds.into()));
    }
    checked.set(&["values"], values);

    if checked.get("chart").as_str() == Some("") {
        findings.fail("chart", "is required");
    }
    if let Some(name) = checked.get("name").as_str().filter(|name| !is_release_name(name)) {
        findings.fail(
            "name",
            format!(
                "Helm can't name a release {name:?}. Set a name of at most 53 lower-case letters, digits, \
                 hyphens and dots"
            ),
        );
    }
    if is_on("allowNullValues") {
        findings.warn("allowNullValues has no effect: null values are always kept.");
    }
    options(&checked, findings);
    checked
}

/// The options that a Release gives to each of its objects.
pub fn options(inputs: &Value, findings: &mut Findings) -> Layer {
    let mut flags = Value::object();
    // As in Helm, `atomic` waits: it could not tell a failure otherwise.
    if is_on(inputs, "skipAwait") && !is_on(inputs, "atomic") {
        flags.set(&["skipAwait"], true.into());
    }
    Layer::of_map(inputs.get(options::INPUT), options::INPUT, findings)
        .or(&Layer::of_map(&flags, "", findings))
}

pub fn is_on(inputs: &Value, flag: &str) -> bool {
    inputs.get(flag).as_bool() == Some(true)
}

/// How long each hook, and the wait, may take.
pub fn timeout(inputs: &Value) -> Duration {
    let seconds = inputs.get("timeout").as_f64().map_or(0, |seconds| seconds as u32);
    Duration::from_secs(if seconds == 0 { DEFAULT_TIMEOUT } else { seconds }.into())
}

fn is_release_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|c| is_plain(c) || c == '-')
    };
    name.len() <= 53 && name.split('.').all(is_label)
}

struct Reader<'a> {
    given: &'a Value,
    findings: &'a mut Findings,
    checked: Value,
}

impl Reader<'_> {
    fn copy_all(&mut self) {
        let is_flag = |value: &Value| value.as_bool().is_some();
        let is_text = |value: &Value| value.as_str().is_some();
        let is_count = |value: &Value| value.as_f64().is_some_and(|n| n >= 0.0 && n.fract() == 0.0);
        for key in FLAGS {
            self.copy(&[key], Some(false.into()), is_flag, "true or false");
        }
        self.copy(&[TAKE_OWNERSHIP], None, is_flag, "true or false");
        for key in TEXTS {
            self.copy(&[key], Some("".into()), is_text, "text");
        }
        for key in COUNTS {
            self.copy(&[key], None, is_count, "a whole number, 0 or more");
        }
        self.copy(&[options::INPUT], None, |_| true, "");
        self.copy(&["repositoryOpts"], None, |value| value.as_object().is_some(), "an object");
        if self.checked.get("repositoryOpts").as_object().is_some() {
            for key in REPOSITORY {
                self.copy(&["repositoryOpts", key], Some("".into()), is_text, "text");
            }
        }
        if let Some(password) = self.checked.at_mut(&["repositoryOpts", "password"]) {
            let is_set = password.text().is_some();
            *password = std::mem::take(password).secret_if(is_set);
        }

        let known = || FLAGS.into_iter().chain(TEXTS).chain(COUNTS).chain(OTHERS);
        for (key, value) in self.given.as_object().into_iter().flatten() {
            if !value.is_null() && !key.starts_with("__") && !known().any(|known| known == key) {
                let meant = did_you_mean(key, known());
                self.findings.warn(format!("A Release has no input {key:?}.{meant}"));
            }
        }
    }

    fn copy(&mut self, keys: &[&str], zero: Option<Value>, fits: fn(&Value) -> bool, what: &str) {
        let value = self.given.at(keys);
        if value.is_null() {
            zero.into_iter().for_each(|zero| self.checked.set(keys, zero));
        } else if value.is_unknown() || fits(value) {
            self.checked.set(keys, value.clone());
        } else {
            self.findings.fail(keys.join("."), format!("must be {what}"));
        }
    }
}
