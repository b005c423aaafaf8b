//! A chart's values, and what `helm template` prints.

use super::Draft;
use crate::findings::Findings;
use crate::manifest::order::Stage;
use crate::manifest::{self, Document, ManifestError};
use crate::object::{Json, Object};
use crate::release::objects::runs_on;
use crate::value::Value;

const HOOK: &str = "helm.sh/hook";

/// Lays values over others as Helm does: maps merge, and anything else replaces. Secrets stay secret.
pub fn merge_values(base: &mut Value, overlay: Value) {
    if base.as_object().is_none() || overlay.as_object().is_none() {
        *base = overlay;
        return;
    }
    let fields = |value: Value| {
        let is_secret = value.is_secret();
        let Value::Object(map) = value.into_plain() else { return Vec::new() };
        map.into_iter().map(|(key, field)| (key, field.secret_if(is_secret))).collect()
    };
    let mut merged: crate::value::Map = fields(std::mem::take(base)).into_iter().collect();
    for (key, field) in fields(overlay) {
        merge_values(merged.entry(key).or_default(), field);
    }
    *base = merged.into();
}

/// The output of `helm template`.
#[derive(Default)]
pub struct Rendered {
    /// CRDs and ordinary objects.
    pub manifests: Vec<Document>,
    /// The same as Helm printed them, for a post-renderer.
    pub manifest_text: String,
    pub hooks: Vec<Document>,
}

impl Rendered {
    /// Each document's origin is its template, and its line counts from the start of that document.
    pub fn read(output: &str) -> Result<Self, ManifestError> {
        let mut rendered = Self::default();
        let mut template = "";
        for part in output.strip_prefix("---\n").unwrap_or(output).split("\n---\n") {
            let header = part
                .strip_prefix("# Source: ")
                .map(|rest| rest.split_once('\n').unwrap_or((rest, "")));
            let body;
            (template, body) = header.unwrap_or((template, part));
            // The line break before the separator belongs to a block scalar that ends the document.
            let documents =
                manifest::read_text(&format!("{template} as rendered"), &format!("{body}\n"))?;
            let is_crd_file = template.contains("crds/") && !template.contains("/templates/");
            if !is_crd_file
                && documents.iter().any(|document| document.object.annotation(HOOK).is_some())
            {
                rendered.hooks.extend(documents);
            } else {
                rendered.manifests.extend(documents);
                rendered.manifest_text.extend(["---\n", part, "\n"]);
            }
        }
        Ok(rendered)
    }
}

pub fn is_test_hook(hook: &Json) -> bool {
    hook.annotation(HOOK).is_some_and(|events| events.contains("test"))
}

/// The hooks that an install or upgrade runs. One that runs both before and after runs before.
pub fn staged_hooks(hooks: Vec<Document>) -> Result<Vec<Draft>, ManifestError> {
    let mut drafts = Vec::new();
    for hook in hooks {
        let runs_on = |events: [&str; 2]| events.iter().any(|event| runs_on(&hook.object, event));
        let weight = &hook.object["metadata"]["annotations"]["helm.sh/hook-weight"];
        let weight = weight.as_i64().or_else(|| weight.as_str()?.parse().ok()).unwrap_or(0);
        let stage = if runs_on(["pre-install", "pre-upgrade"]) {
            Stage::Before(weight)
        } else if runs_on(["post-install", "post-upgrade"]) {
            Stage::After(weight)
        } else {
            continue;
        };
        for mut draft in Draft::from_documents(vec![hook])? {
            let wait_for = ["metadata", "annotations", "pulumi.com/waitFor"];
            // Helm waits for a hook's Pod to end, where we would wait for it to be ready.
            if draft.object.get("kind").as_str() == Some("Pod")
                && draft.object.at(&wait_for).is_null()
            {
                draft.object.set(&wait_for, "jsonpath={.status.phase}=Succeeded".into());
                let fail_when = ["metadata", "annotations", "pulumi.com/failWhen"];
                draft.object.set(&fail_when, "jsonpath={.status.phase}=Failed".into());
            }
            drafts.push(Draft { stage, ..draft });
        }
    }
    Ok(drafts)
}

pub fn apply_resource_policy(draft: &mut Draft, findings: &mut Findings) {
    let policy = draft.object.at(&["metadata", "annotations", "helm.sh/resource-policy"]);
    match policy.text() {
        Some(policy) if policy.trim().eq_ignore_ascii_case("keep") => draft.retain_on_delete = true,
        Some(_) => findings.warn(format!(
            "{}: helm.sh/resource-policy has no effect unless it is \"keep\".",
            draft.origin
        )),
        None => {}
    }
}
