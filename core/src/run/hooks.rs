//! The hooks of v4 Charts that exist only while their chart's Jobs run.
//!
//! Another process may have served the Chart itself, so its children are grouped by their URNs alone.

use k8s::object::ObjectRef;

use super::{PassiveHook, RunState};
use crate::pulumi::urn::Urn;

/// The prefix that a Chart gives to the names of its children: `<prefix>:<namespace>/<name>`.
fn chart_of(urn: &str, object: &ObjectRef) -> String {
    let name = Urn::parse(urn).name;
    let before_colon = || name.split_once(':').map_or("", |(prefix, _)| prefix);
    // A transform may have given the object another name or namespace than its resource has.
    let prefix = name.strip_suffix(&object.id()).unwrap_or_else(before_colon);
    prefix.trim_end_matches(':').into()
}

impl RunState {
    /// `urn` and `child` are those of any child of the hook's Chart.
    pub fn note_passive_hook(&mut self, urn: &str, child: &ObjectRef, hook: PassiveHook) {
        let siblings = self.passive_hooks.entry(chart_of(urn, child)).or_default();
        match siblings.iter_mut().find(|other| other.object.key() == hook.object.key()) {
            Some(noted) => *noted = hook,
            None => siblings.push(hook),
        }
    }

    /// The hooks that come before this child, and that an earlier run may have deleted.
    pub fn passive_hooks_missing_before(&self, urn: &str, child: &ObjectRef) -> Vec<PassiveHook> {
        let siblings = self.passive_hooks.get(&chart_of(urn, child)).into_iter().flatten();
        siblings.filter(|hook| !hook.exists).cloned().collect()
    }
}
