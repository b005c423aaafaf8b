//! Detects a typo in a Service's selector, as opposed to a selector whose pods don't exist yet.

use std::collections::BTreeMap;

use k8s::kinds;
use k8s::workload::pod_template;
use serde_json::json;

use crate::pulumi::value::Value;
use crate::resource::state::gvk_of;
use crate::suggest::nearest;

/// The labels that a Service selects its pods by.
pub struct Selector(BTreeMap<String, String>);

/// A label of a selector that looks like a misspelling of a pod's label. Each is a key and a value.
#[derive(Debug, PartialEq, Eq)]
pub struct Typo {
    pub written: (String, String),
    pub meant: (String, String),
}

impl Selector {
    /// Reads the selector of a Service. Returns `None` for another kind, and for a selector that is absent,
    /// unused, unknown or secret.
    pub fn of_service(object: &Value) -> Option<Self> {
        let spec = object.get("spec");
        let selector = object.at(&["spec", "selector"]);
        let is_service = gvk_of(object)?.group_kind() == ("", "Service");
        let is_unused = spec.get("type").as_str() == Some("ExternalName");
        let is_secret = spec.is_secret() || selector.contains_secret();
        if !is_service || is_unused || is_secret || selector.is_empty() {
            return None;
        }
        let mut labels = BTreeMap::new();
        for (key, value) in selector.as_object()? {
            labels.insert(key.clone(), value.as_str()?.into());
        }
        Some(Self(labels))
    }

    /// Whether the selector matches these labels, or may match them once they are known.
    pub fn may_match(&self, labels: &Value) -> bool {
        self.0.iter().all(|(key, value)| may_have_label(labels, key, value))
    }

    /// If the selector would match these labels but for one misspelt key or value, returns that typo.
    pub fn typo(&self, labels: &Value) -> Option<Typo> {
        let mut unmatched =
            self.0.iter().filter(|(key, value)| !may_have_label(labels, key, value));
        let (key, value) = unmatched.next()?;
        if unmatched.next().is_some() || labels.contains_secret() {
            return None;
        }
        for (pod_key, pod_value) in labels.as_object()? {
            let Some(pod_value) = pod_value.as_str() else { continue };
            let is_meant = if pod_key == key {
                is_misspelling(value, pod_value)
            } else {
                pod_value == value && !self.0.contains_key(pod_key) && is_misspelling(key, pod_key)
            };
            if is_meant {
                return Some(Typo {
                    written: (key.clone(), value.clone()),
                    meant: (pod_key.clone(), pod_value.into()),
                });
            }
        }
        None
    }
}

impl Typo {
    /// Whether the selector's value may be right after all, because it is or starts with the name of this
    /// custom resource. An operator may give such a label to the pods that it makes for the resource.
    pub fn may_stand_for(&self, custom_resource: &str) -> bool {
        let (_, written) = &self.written;
        let (_, meant) = &self.meant;
        let suffix = written.strip_prefix(custom_resource);
        written != meant
            && suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('-'))
    }
}

/// Whether the label `key` has this value, or is not known yet.
fn may_have_label(labels: &Value, key: &str, value: &str) -> bool {
    let label = labels.at(&[key]);
    label.is_unknown() || label.as_str() == Some(value)
}

/// Whether `written` looks like a typo for `meant`. Names that differ only in their numbers, as `v1` and
/// `v2` do, differ on purpose.
fn is_misspelling(written: &str, meant: &str) -> bool {
    let differs_only_in_numbers = written.contains(char::is_numeric)
        && meant.contains(char::is_numeric)
        && written.replace(char::is_numeric, "") == meant.replace(char::is_numeric, "");
    nearest(written, [meant]).is_some() && !differs_only_in_numbers
}

/// The labels of each sort of pod that an object makes. For a custom resource, that is a guess.
pub fn pod_labels(object: &Value) -> Vec<Value> {
    let Some(gvk) = gvk_of(object) else { return Vec::new() };
    let empty_object = json!({"apiVersion": gvk.api_version(), "kind": gvk.kind});
    let template: &[&str] = match gvk.group_kind() {
        ("", "Pod") => &[],
        ("batch", "CronJob") => &["spec", "jobTemplate", "spec", "template"],
        _ if pod_template(&empty_object).is_some() => &["spec", "template"],
        _ if kinds::is_built_in(&gvk) => return Vec::new(),
        _ => {
            let mut found = Vec::new();
            find_labels(object.get("spec"), false, &mut found);
            return found;
        }
    };
    let keys = [template, &["metadata", "labels"]].concat();
    let is_in_secret = (0..keys.len()).any(|depth| object.at(&keys[..depth]).is_secret());
    vec![object.at(&keys).clone().secret_if(is_in_secret)]
}

/// Adds to `found` every field of a custom resource that may hold the labels of pods. A `template` that is
/// not known yet counts as unknown labels.
fn find_labels(value: &Value, is_in_secret: bool, found: &mut Vec<Value>) {
    let is_in_secret = is_in_secret || value.is_secret();
    for element in value.as_array().unwrap_or_default() {
        find_labels(element, is_in_secret, found);
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        match key.as_str() {
            "labels" | "podLabels" => found.push(field.clone().secret_if(is_in_secret)),
            "template" if field.is_unknown() => found.push(Value::Unknown),
            _ => find_labels(field, is_in_secret, found),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn selector(spec: &str) -> Option<Selector> {
        Selector::of_service(&yaml(&format!("{{apiVersion: v1, kind: Service, spec: {spec}}}")))
    }

    #[test]
    fn only_a_slip_in_one_key_or_value_is_a_typo() {
        for (written, labels, expected) in [
            ("{app: web}", "{app: web, tier: a}", "matches"),
            ("{app: wbe}", "{app: '?'}", "matches"),
            ("{app: wbe}", "'?'", "matches"),
            ("{app: wbe}", "{app: web}", "app=web"),
            ("{app: Web, tier: a}", "{app: web, tier: a}", "app=web"),
            ("{ap: web}", "{app: web}", "app=web"),
            ("{app: wbe, tier: b}", "{app: web, tier: a}", "far"),
            ("{app: db}", "{app: web}", "far"),
            ("{app: web, role: primary}", "{app: web}", "far"),
            ("{app: web, version: v2}", "{app: web, version: v1}", "far"),
            ("{app: wbe}", "{app: {secret: web}}", "far"),
        ] {
            let (selector, labels) =
                (selector(&format!("{{selector: {written}}}")).unwrap(), yaml(labels));
            let found = match selector.typo(&labels) {
                _ if selector.may_match(&labels) => "matches".into(),
                Some(Typo { meant: (key, value), .. }) => format!("{key}={value}"),
                None => "far".into(),
            };
            assert_eq!(found, expected, "{written} and {labels:?}");
        }
    }

    #[test]
    fn a_selector_that_is_unused_unknown_or_secret_is_not_judged() {
        for spec in [
            "{}",
            "'?'",
            "{selector: {}}",
            "{selector: {app: '?'}}",
            "{selector: {app: {secret: a}}}",
            "{secret: {selector: {app: a}}}",
            "{type: ExternalName, selector: {app: a}}",
        ] {
            assert!(selector(spec).is_none(), "{spec}");
        }
    }

    #[test]
    fn each_kind_that_makes_pods_gives_their_labels() {
        let template = "{template: {metadata: {labels: {a: b}}}}";
        for (api_version, kind, spec, expected) in [
            ("apps/v1", "Deployment", template, "[{a: b}]"),
            ("apps/v1", "Deployment", "'?'", "['?']"),
            ("apps/v1", "Deployment", &format!("{{secret: {template}}}"), "[{secret: {a: b}}]"),
            ("batch/v1", "CronJob", &format!("{{jobTemplate: {{spec: {template}}}}}"), "[{a: b}]"),
            ("v1", "Pod", "{}", "[{own: label}]"),
            ("v1", "Service", "'?'", "[]"),
            ("example.com/v1", "Rollout", template, "[{a: b}]"),
            ("example.com/v1", "Database", "{pools: [{podLabels: {a: b}}]}", "[{a: b}]"),
        ] {
            let object = format!(
                "{{apiVersion: {api_version}, kind: {kind}, metadata: {{labels: {{own: label}}}}, spec: {spec}}}"
            );
            assert_eq!(Value::Array(pod_labels(&yaml(&object))), yaml(expected), "{object}");
        }
    }
}
