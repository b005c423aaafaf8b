//! Objects that are paused, suspended or stopped.

use super::conditions::Conditions;
use super::state_words::Name;
use super::{Health, fields, states};
use k8s::object::{Json, Object, text};

/// Deep enough for a spec that embeds another.
const MAX_DEPTH: usize = 4;

const SWITCHES: &str =
    "halted hibernate hibernated hibernation pause paused stop stopped suspend suspended";

/// Whether the spec or an annotation asks for it. Kueue suspends the objects of its queues only until there is room.
pub fn is_requested(object: &Json) -> bool {
    let is_switched_on = |(key, value): (&str, &Json)| {
        Name::new(key).has(SWITCHES) && text(value).is_some_and(|it| !Name::new(it).is("false off"))
    };
    object.label("kueue.x-k8s.io/queue-name").is_none()
        && (asks(&object["spec"], MAX_DEPTH)
            || fields(&object["metadata"]["annotations"]).any(is_switched_on))
}

fn asks(spec: &Json, depth: usize) -> bool {
    fields(spec).any(|(key, value)| match value {
        Json::Bool(true) => Name::new(key).is(SWITCHES),
        Json::Bool(false) => key == "running",
        Json::String(state) => {
            Name::new(key).ends_with("phase state strategy") && Name::new(state).is_suspended()
        }
        _ => depth > 1 && asks(value, depth - 1),
    })
}

/// An object passes once its controller confirms the suspension that was asked for, unless it reports a failure too.
pub(super) fn apply(health: Health, object: &Json, conditions: &Conditions) -> Health {
    let states = states::of(&object["status"]);
    let state = states.iter().find(|it| it.is_of_whole() && it.name.is_suspended());
    let confirmation = state.map(ToString::to_string).or_else(|| {
        let condition = conditions.applying().find(|it| it.name.is_suspended())?;
        Some(format!("{} is True", condition.written_type))
    });
    match confirmation {
        Some(seen)
            if is_requested(object)
                && !matches!(health, Health::Degraded(_) | Health::Failed(_)) =>
        {
            Health::Suspended(format!("{seen}, as the program asks"))
        }
        _ => health,
    }
}

/// Many controllers skip a suspended object, and leave its status as it is.
pub(super) fn explain(health: Health, object: &Json) -> Health {
    let is_on = |key: &&str| object["spec"][key] == true;
    match ["suspend", "suspended", "paused"].into_iter().find(is_on) {
        Some(key) if matches!(health, Health::Unknown(_) | Health::InProgress(_)) => health
            .map_reason(|reason| {
                format!("spec.{key} is true, so its controller may skip it; {reason}")
            }),
        _ => health,
    }
}
