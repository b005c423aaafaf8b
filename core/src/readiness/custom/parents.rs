//! Reads the answers of the gateways that a route or a policy attaches to.

use super::Health;
use super::conditions::Conditions;
use super::generations::stale_status;
use super::workload::Workload;
use k8s::object::{Json, Object, items, text};

/// Routes and policies in the style of the Gateway API have conditions for each thing that they attach to.
/// An entry of an earlier generation is about a parent that the object may no longer name.
pub(super) fn findings(object: &Json) -> Vec<Health> {
    let entries = ["parents", "ancestors"].iter().flat_map(|key| items(&object["status"][key]));
    let (stale, current): (Vec<_>, Vec<_>) = entries
        .map(|entry| (entry, Conditions::of(entry, object.generation())))
        .partition(|(_, conditions)| conditions.stale_generation().is_some());
    if current.is_empty() {
        return stale
            .iter()
            .filter_map(|(_, old)| old.stale_generation())
            .map(|observed| stale_status(observed, object))
            .collect();
    }
    let name_of = |entry: &'_ Json| {
        text(&entry["parentRef"]["name"])
            .or(text(&entry["ancestorRef"]["name"]))
            .unwrap_or("a parent")
            .to_owned()
    };
    let unanswered = items(&object["spec"]["parentRefs"])
        .iter()
        .filter(|parent| {
            !current.iter().any(|(entry, _)| is_same_parent(parent, &entry["parentRef"], object))
        })
        .map(|parent| {
            Health::InProgress(format!(
                "{} has not answered yet",
                text(&parent["name"]).unwrap_or("a parent")
            ))
        });
    let answers = current.iter().flat_map(|(entry, conditions)| {
        let mut findings = conditions.findings(Workload::None);
        if findings.is_empty() {
            findings.push(Health::InProgress("there is no condition yet".into()));
        }
        findings.into_iter().map(move |finding| {
            finding.map_reason(|reason| format!("for {}, {reason}", name_of(entry)))
        })
    });
    answers.chain(unanswered).collect()
}

/// A gateway that has answered for this generation has seen all of it, so sections aren't compared.
/// Controllers fill in the namespace.
fn is_same_parent(asked: &Json, answered: &Json, object: &Json) -> bool {
    let namespace =
        |parent: &'_ Json| text(&parent["namespace"]).or(object.namespace()).map(str::to_owned);
    asked["name"] == answered["name"] && namespace(asked) == namespace(answered)
}
