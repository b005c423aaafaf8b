//! The kinds and annotations that ordering looks for, and readers of their fields.

use k8s::object::{Json, items};

pub(super) type GroupKind<'a> = (&'a str, &'a str);

pub(super) const NAMESPACE: GroupKind = ("", "Namespace");
pub(super) const SERVICE: GroupKind = ("", "Service");
pub(super) const CRD: GroupKind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub(super) const CLUSTER_ROLE: GroupKind = (RBAC_GROUP, "ClusterRole");
pub(super) const API_SERVICE: GroupKind = ("apiregistration.k8s.io", "APIService");

pub(super) const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
pub(super) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

pub(super) const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
pub(super) const MUTATION: &str = "config.kubernetes.io/apply-time-mutation";

pub(super) fn string(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn strings(list: &Json) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Json::as_str)
}

/// Whether a list in an RBAC or webhook rule has this word, or `*`.
pub(super) fn rule_includes(list: &Json, word: &str) -> bool {
    strings(list).any(|entry| entry == word || entry == "*")
}

pub(super) fn pairs(map: &Json) -> impl Iterator<Item = (&str, &str)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), string(value)))
}

/// Evaluates a label selector. An empty one selects everything.
pub(super) fn selects<'a>(selector: &Json, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    let holds = |requirement: &Json| {
        let value = label(string(&requirement["key"]));
        let is_listed = strings(&requirement["values"]).any(|listed| Some(listed) == value);
        match string(&requirement["operator"]) {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    pairs(&selector["matchLabels"]).all(|(key, value)| label(key) == Some(value))
        && items(&selector["matchExpressions"]).iter().all(holds)
}
