//! Explains why a deleted object still exists: its finalizers, its contents or its dependents.

use super::Readiness;
use super::evaluation::{Context, Evaluation};
use super::fields::{foreign, string, true_condition};
use super::related::{Purpose, Related};
use super::rules::{self, Dependents};
use super::verdict::{Problem, Verdict};
use k8s::object::{Json, Object, items, text};
use k8s::text::Secrets;

const FOREGROUND: &str = "foregroundDeletion";

/// A collection whose objects must be deleted before a Namespace or a CRD can be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    pub group: String,
    pub plural: String,
    pub namespace: Option<String>,
}

/// Why the object is still there. `remaining` holds the objects found in its [`contents`].
pub fn explain(object: &Json, remaining: &[Json], related: &Related, secrets: &Secrets) -> Verdict {
    let mut evaluation = Evaluation::new(Context { secrets, ..Context::without_wait(related) });
    let mut blocking: Vec<_> = remaining.iter().collect();
    // Objects with finalizers come first, since the others will soon be gone.
    blocking.sort_by_key(|it| finalizers(it).is_empty());
    for object in blocking {
        let name = object.object_ref().map(|it| it.to_string()).unwrap_or_default();
        evaluation.report(Problem::delay(format!("{name}: {}", reason(object))));
    }
    let failures = [
        "NamespaceDeletionDiscoveryFailure",
        "NamespaceDeletionGroupVersionParsingFailure",
        "NamespaceDeletionContentFailure",
    ];
    let summaries = ["NamespaceContentRemaining", "NamespaceFinalizersRemaining"];
    let conditions = failures.iter().chain(summaries.iter().filter(|_| remaining.is_empty()));
    for condition in conditions.filter_map(|kind| true_condition(object, kind)) {
        evaluation.report(Problem::delay(evaluation.show(&foreign(&condition["message"]))));
    }
    if finalizers(object).contains(&FOREGROUND) {
        report_dependents(object, &mut evaluation);
    }
    Verdict { readiness: Readiness::Waiting(reason(object)), ..evaluation.verdict }
}

/// The collections that a Namespace says it has left, or the one that a CRD defines.
pub fn contents(object: &Json) -> Vec<Contents> {
    if object["kind"] == "CustomResourceDefinition" {
        let (group, plural) = (&object["spec"]["group"], &object["spec"]["names"]["plural"]);
        return vec![Contents { group: string(group), plural: string(plural), namespace: None }];
    }
    // "Some resources are remaining: pods. has 2 resource instances, widgets.example.com has 1 ..."
    let remaining = true_condition(object, "NamespaceContentRemaining");
    let list = remaining.and_then(|it| text(&it["message"])?.split_once(": "));
    list.into_iter()
        .flat_map(|(_, list)| list.split(", "))
        .filter_map(|entry| entry.split_once(' ')?.0.split_once('.'))
        .map(|(plural, group)| Contents {
            group: group.into(),
            plural: plural.into(),
            namespace: object.name().map(Into::into),
        })
        .collect()
}

fn finalizers(object: &Json) -> Vec<&str> {
    items(&object["metadata"]["finalizers"]).iter().filter_map(text).collect()
}

fn reason(object: &Json) -> String {
    match (&finalizers(object)[..], text(&object["kind"])) {
        ([] | [FOREGROUND], Some("Namespace")) => "waiting for its contents to be deleted".into(),
        ([], Some("Pod")) => "waiting for its containers to stop".into(),
        (finalizers, _) => held_by(finalizers),
    }
}

/// Starts with what the finalizers wait for, where that is known.
fn held_by(finalizers: &[&str]) -> String {
    let held = match finalizers {
        [] => return "waiting for it to be deleted".into(),
        [one] => format!("held by the finalizer {one}"),
        all => format!("held by the finalizers {}", all.join(", ")),
    };
    let meanings: Vec<_> = finalizers.iter().copied().filter_map(meaning_of).collect();
    if meanings.is_empty() { held } else { format!("{} ({held})", meanings.join(", and ")) }
}

fn meaning_of(finalizer: &str) -> Option<&'static str> {
    match finalizer {
        FOREGROUND => Some("the objects that it owns must be deleted first"),
        "kubernetes.io/pvc-protection" => Some("a pod still uses it"),
        "kubernetes.io/pv-protection" => Some("it is still bound to a PVC"),
        "service.kubernetes.io/load-balancer-cleanup" => {
            Some("its load balancer must be deleted first")
        }
        "customresourcecleanup.apiextensions.k8s.io" => {
            Some("its custom resources must be deleted first")
        }
        _ => None,
    }
}

fn report_dependents(object: &Json, evaluation: &mut Evaluation) {
    let uid = object.uid().unwrap_or_default();
    let owners = match text(&object["kind"]).and_then(rules::dependents_of) {
        Some(Dependents::ReplicaSets) => {
            let sets = evaluation.replica_sets(Purpose::Detail, object).or_empty();
            sets.iter().map(|set| (Some(set.name.clone()), set.uid.as_str())).collect()
        }
        Some(Dependents::Pods) => vec![(None, uid)],
        None => Vec::new(),
    };
    for (replica_set, uid) in owners {
        for pod in evaluation.pods(Purpose::Detail, object, uid).or_empty() {
            let finalizers: Vec<_> = pod.finalizers.iter().map(String::as_str).collect();
            let problem = if finalizers.is_empty() {
                Problem::progress("stopping")
            } else {
                let cause = held_by(&finalizers);
                Problem::delay(&cause).summarized(format!("Pod {}: {cause}", pod.name))
            };
            let pod = Some(pod.name.clone());
            evaluation.report(Problem { replica_set: replica_set.clone(), pod, ..problem });
        }
    }
}
