//! What `helm template` prints, as the children of a Chart.

use std::borrow::Cow;

use super::draft::Draft;
use crate::helm::annotations::{self, RESOURCE_POLICY, SOURCE_COMMENT, is_hook, runs_on};
use crate::manifest::order::Stage;
use crate::manifest::{self, Document, ManifestError, Separator};
use crate::options::Options;
use crate::pulumi::findings::Findings;

/// The output of `helm template`.
#[derive(Default)]
pub struct Rendered {
    /// CRDs and ordinary objects.
    pub manifests: Vec<Document>,
    /// The text of `manifests` as Helm printed it, for a post-renderer.
    pub manifest_text: String,
    pub hooks: Vec<Document>,
}

impl Rendered {
    /// Each document's origin is its template, and its line counts from the start of that document.
    pub fn read(output: &str) -> Result<Self, ManifestError> {
        let mut rendered = Self::default();
        let (mut reader, mut template) = (manifest::Reader::default(), "");
        // Every body ends with a line break, which a block scalar at the end of a document needs.
        let mut bodies: Vec<Cow<str>> = manifest::split(output, Separator::HelmTemplate)
            .iter()
            .map(|part| part.body.into())
            .collect();
        if let Some(last) = bodies.last_mut() {
            last.to_mut().push('\n');
        }
        for body in &bodies {
            // A file in `crds/` may hold several documents, and only the first has the comment.
            let header = body.strip_prefix(SOURCE_COMMENT).and_then(|rest| rest.split_once('\n'));
            let text;
            (template, text) = header.unwrap_or((template, body));
            let documents = reader.read_text(&format!("{template} as rendered"), text)?;
            let is_crd_file = template.contains("crds/") && !template.contains("/templates/");
            if !is_crd_file && documents.iter().any(|document| is_hook(&document.object)) {
                rendered.hooks.extend(documents);
            } else {
                rendered.manifests.extend(documents);
                rendered.manifest_text.extend(["---\n", body]);
            }
        }
        Ok(rendered)
    }
}

/// The hooks that an install or upgrade runs. One that runs both before and after runs before.
pub fn staged_hooks(hooks: Vec<Document>) -> Result<Vec<Draft>, ManifestError> {
    let mut drafts = Vec::new();
    for hook in hooks {
        let runs_on = |events: [&str; 2]| events.iter().any(|event| runs_on(&hook.object, event));
        let weight = annotations::hook_weight(&hook.object);
        let stage = if runs_on(["pre-install", "pre-upgrade"]) {
            Stage::Before(weight)
        } else if runs_on(["post-install", "post-upgrade"]) {
            Stage::After(weight)
        } else {
            continue;
        };
        for mut draft in Draft::from_documents(vec![hook])? {
            let wait_for = ["metadata", "annotations", &Options::WAIT_FOR.annotation()];
            // Helm waits for a hook's Pod to end, where we would wait for it to be ready.
            if draft.object.get("kind").as_str() == Some("Pod")
                && draft.object.at(&wait_for).is_null()
            {
                draft.object.set(&wait_for, "jsonpath={.status.phase}=Succeeded".into());
                let fail_when = ["metadata", "annotations", &Options::FAIL_WHEN.annotation()];
                draft.object.set(&fail_when, "jsonpath={.status.phase}=Failed".into());
            }
            drafts.push(Draft { stage, ..draft });
        }
    }
    Ok(drafts)
}

/// Turns Helm's `keep` policy into Pulumi's `retainOnDelete`.
pub fn apply_resource_policy(draft: &mut Draft, findings: &mut Findings) {
    let policy = draft.object.at(&["metadata", "annotations", RESOURCE_POLICY]);
    match policy.text() {
        Some(policy) if annotations::is_keep_policy(policy) => draft.retain_on_delete = true,
        Some(_) => findings.warn(format!(
            "{}: {RESOURCE_POLICY} has no effect unless it is \"keep\", so this object can be deleted.",
            draft.origin
        )),
        None => {}
    }
}
