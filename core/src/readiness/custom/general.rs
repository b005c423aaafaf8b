//! The rule for operators that we know nothing about.
//!
//! Each convention yields findings, and the worst finding decides. So an object is ready only when
//! something says that it is, and nothing says otherwise.

use super::Health;
use super::conditions::Conditions;
use super::state_words::{Meaning, is_early_milestone, meaning, words};
use crate::readiness::fields::{boolean, number};
use k8s::object::{Json, Object, items, text};

const STATE_WORDS: [&str; 5] = ["phase", "state", "status", "health", "compliant"];
const READY_FLAGS: [&str; 5] = ["ready", "readyToUse", "isReady", "healthy", "available"];
const ERROR_FIELDS: [&str; 5] =
    ["error", "errors", "errorMessage", "failureMessage", "failureReason"];
const GENERATION_VERBS: [&str; 6] =
    ["observed", "reconciled", "evaluated", "applied", "processed", "synced"];

/// Judges by convention alone, with no regard for the table of exceptions.
pub fn by_convention(object: &Json) -> Health {
    let status = &object["status"];
    if let Some(health) = stale_or_terminating(object) {
        return health;
    }
    let conditions = Conditions::of(status, object.generation());
    if let Some(observed) = conditions.stale_generation() {
        return stale_status(observed, object);
    }
    let mut findings = conditions.findings();
    findings.extend(parent_statuses(object));
    findings.extend(states(status, conditions.has_ready()));
    findings.extend(flags(status));
    if !conditions.has_ready() {
        findings.extend(errors(status));
        findings.extend(replicas(object));
        findings.extend(fractions(status));
    }
    // Of equally bad findings the first is kept: it is the summary's, where there is one.
    findings
        .into_iter()
        .rev()
        .max_by_key(Health::severity)
        .unwrap_or_else(|| unknown_status(status))
}

/// `InProgress` if the object is terminating or its status describes an earlier generation.
pub(super) fn stale_or_terminating(object: &Json) -> Option<Health> {
    if object.is_being_deleted() {
        return Some(Health::InProgress("it is being deleted".into()));
    }
    let is_generation =
        |key: &str| match &words(key).iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [verb, "generation"] | ["last", verb, "generation"] => GENERATION_VERBS.contains(verb),
            _ => false,
        };
    let observed = fields(&object["status"])
        .filter(|(key, _)| is_generation(key))
        .filter_map(|(_, value)| number(value));
    observed
        .min()
        .filter(|observed| Some(*observed) < object.generation())
        .map(|observed| stale_status(observed, object))
}

fn stale_status(observed: i64, object: &Json) -> Health {
    let generation = object.generation().unwrap_or_default();
    Health::InProgress(format!("its status describes generation {observed}, not yet {generation}"))
}

fn unknown_status(status: &Json) -> Health {
    Health::Unknown(match fields(status).next() {
        None => "it has no status yet; is its controller running?".into(),
        Some(_) => "nothing in its status says that it is ready; if nothing ever will, name a field in waitFor".into(),
    })
}

/// Routes and policies in the style of the Gateway API have conditions for each thing that they attach to.
/// An entry of an earlier generation is about a parent that the object may no longer name.
fn parent_statuses(object: &Json) -> Vec<Health> {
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
        let mut findings = conditions.findings();
        if findings.is_empty() {
            findings.push(Health::InProgress("no verdict yet".into()));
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

/// `phase`, `state`, `health.status`, `applicationState.state` and the like. A field with a longer name may be
/// about just one part, so a `Ready` condition overrules it, and beside a plain field it never shows readiness.
fn states(status: &Json, has_ready_condition: bool) -> Vec<Health> {
    let is_state =
        |key: &str| words(key).last().is_some_and(|last| STATE_WORDS.contains(&last.as_str()));
    let (plain, longer): (Vec<_>, Vec<_>) = fields(status)
        .filter(|(key, _)| {
            is_state(key) && !key.starts_with("previous") && !key.starts_with("desired")
        })
        .filter_map(|(key, value)| {
            Some((
                key,
                text(value).or_else(|| STATE_WORDS.iter().find_map(|inner| text(&value[inner])))?,
            ))
        })
        .partition(|(key, _)| STATE_WORDS.contains(key));

    let finding = |(key, state): (&str, &str)| {
        let detail = text(&status["message"])
            .or(text(&status["reason"]))
            .map(|detail| format!(": {detail}"));
        let description = format!("its {key} is {state}{}", detail.unwrap_or_default());
        match meaning(state) {
            Some(Meaning::Good) => (!is_early_milestone(state)).then_some(Health::Ready),
            Some(Meaning::Busy) => Some(Health::InProgress(description)),
            Some(Meaning::Bad) => Some(Health::Degraded(description)),
            // An unknown word is more likely to mean "in progress" than "ready".
            None if STATE_WORDS.contains(&key) && !has_ready_condition && !is_paused(state) => {
                Some(Health::Unknown(format!(
                    "{description}, a word that isn't known to mean ready; if it does, name it in waitFor"
                )))
            }
            None => None,
        }
    };
    let can_show_ready = plain.is_empty();
    let of_parts = longer
        .into_iter()
        .filter_map(finding)
        .filter(|found| !has_ready_condition && (can_show_ready || *found != Health::Ready));
    plain.into_iter().filter_map(finding).chain(of_parts).collect()
}

fn is_paused(state: &str) -> bool {
    ["paused", "suspended"].iter().any(|word| state.eq_ignore_ascii_case(word))
}

/// Counts written for `kubectl get`, such as `tasksReady: 2/3`.
fn fractions(status: &Json) -> impl Iterator<Item = Health> {
    fields(status).filter(|(key, _)| words(key).iter().any(|word| word == "ready")).filter_map(
        |(key, value)| {
            let (ready, wanted) = value.as_str()?.split_once('/')?;
            let (ready, wanted): (u64, u64) =
                (ready.trim().parse().ok()?, wanted.trim().parse().ok()?);
            match ready < wanted {
                true => Some(Health::InProgress(format!("its {key} is {ready}/{wanted}"))),
                false => (wanted > 0).then_some(Health::Ready),
            }
        },
    )
}

fn flags(status: &Json) -> impl Iterator<Item = Health> {
    READY_FLAGS.into_iter().filter_map(|key| match boolean(&status[key])? {
        true => Some(Health::Ready),
        false => Some(Health::InProgress(format!("status.{key} is false"))),
    })
}

fn errors(status: &Json) -> impl Iterator<Item = Health> {
    ERROR_FIELDS.into_iter().filter_map(|key| {
        let error = items(&status[key]).first().unwrap_or(&status[key]);
        let message = text(error).or(text(&error["message"]))?;
        Some(Health::Degraded(format!("it reports an error: {message}")))
    })
}

/// A count that is absent may be zero or may not be kept at all, so it says nothing.
fn replicas(object: &Json) -> Option<Health> {
    let status = &object["status"];
    let wanted = [&status["desiredReplicas"], &object["spec"]["replicas"], &status["replicas"]]
        .into_iter()
        .find_map(number)?;
    let ready = ["readyReplicas", "availableReplicas"]
        .iter()
        .filter_map(|key| number(&status[key]))
        .min()?;
    Some(match number(&status["updatedReplicas"]) {
        _ if ready < wanted => {
            Health::InProgress(format!("{ready} of {wanted} replicas are ready"))
        }
        Some(updated) if updated < wanted => {
            Health::InProgress(format!("{updated} of {wanted} replicas are up to date"))
        }
        // A controller that hasn't begun may write zeros throughout.
        _ if wanted == 0 && object["spec"]["replicas"] != 0 => return None,
        _ => Health::Ready,
    })
}

fn fields(status: &Json) -> impl Iterator<Item = (&str, &Json)> {
    status.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}
