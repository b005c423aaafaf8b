//! The annotations and comments with which a chart tells Helm how to treat an object.

use k8s::object::{Json, Object};

/// The annotation that makes an object a hook. It lists the events that the hook runs on.
pub const HOOK: &str = "helm.sh/hook";
const HOOK_WEIGHT: &str = "helm.sh/hook-weight";
pub const HOOK_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Starts the comment in which Helm names the template that a document came from.
pub(crate) const SOURCE_COMMENT: &str = "# Source: ";

/// Whether the object has the annotation [`HOOK`].
pub fn is_hook(object: &Json) -> bool {
    object.annotation(HOOK).is_some()
}

/// Whether a hook runs on an event such as `post-install`.
pub fn runs_on(hook: &Json, event: &str) -> bool {
    events(hook).any(|name| name.eq_ignore_ascii_case(event))
}

/// Whether a hook is one for `helm test`. Helm 2's events `test-success` and `test-failure` count
/// too.
pub fn is_test_hook(hook: &Json) -> bool {
    events(hook).any(|event| event.contains("test"))
}

/// The weight by which hooks are ordered. As in Helm, one that is not an integer counts as 0.
pub fn hook_weight(hook: &Json) -> i64 {
    let weight = &hook["metadata"]["annotations"][HOOK_WEIGHT];
    weight.as_i64().or_else(|| weight.as_str()?.parse().ok()).unwrap_or(0)
}

/// Whether a value of [`RESOURCE_POLICY`] leaves the object on the cluster when the chart no longer has it.
pub fn is_keep_policy(policy: &str) -> bool {
    policy.trim().eq_ignore_ascii_case("keep")
}

fn events(hook: &Json) -> impl Iterator<Item = &str> {
    hook.annotation(HOOK).into_iter().flat_map(|events| events.split(',')).map(str::trim)
}
