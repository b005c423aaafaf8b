//! Why pods are not ready, or were never made.

use jiff::Timestamp;

use super::fields::spec_written;
use super::inquiry::Inquiry;
use super::related::{Container, Event, Exit, Pod, State};
use super::verdict::{Problem, Run, Severity, Trouble};
use crate::object::{Json, Object};

/// Events are looked up for no more pods than this. The others are almost always the same story.
const PODS_WITH_EVENTS: usize = 20;
const EVENTS_PER_POD: usize = 3;

/// Reports what holds up each of the pods that is not ready.
pub fn report_pods(inquiry: &mut Inquiry, pods: &[&Pod]) {
    for problem in pod_problems(inquiry, pods) {
        inquiry.report(problem);
    }
}

pub fn pod_problems(inquiry: &mut Inquiry, pods: &[&Pod]) -> Vec<Problem> {
    let unready = pods.iter().filter(|pod| !pod.ready || pod.is_held_uninitialized());
    let mut problems = Vec::new();
    for (index, pod) in unready.enumerate() {
        let wants_events = index < PODS_WITH_EVENTS && !pod.containers_ready;
        let events = if wants_events { inquiry.warnings(&pod.uid) } else { Vec::new() };
        for mut problem in diagnose(pod, &events) {
            problem.pod = Some(pod.name.clone());
            problem.cause = without_name(&problem.cause, pod);
            problem.events = events
                .iter()
                .filter(|event| adds_to(event, &problem, pod))
                .take(EVENTS_PER_POD)
                .map(|event| format!("{}: {}", event.reason, event.message))
                .collect();
            problems.push(problem);
        }
    }
    problems
}

/// Reports the controller's latest refusal to create a pod, unless a write or a new pod came after it.
pub fn report_refused_pods(inquiry: &mut Inquiry, owner: &Json, pods: &[&Pod]) {
    let newest_pod = pods.iter().filter_map(|pod| pod.created).max();
    let is_current = |time: Option<Timestamp>| time >= spec_written(owner) && time > newest_pod;
    let events = inquiry.warnings(owner.uid().unwrap_or_default());
    if let Some(event) =
        events.iter().find(|it| it.reason == "FailedCreate" && is_current(it.last_seen))
    {
        inquiry.report(cannot_create_pods(&event.message));
    }
}

pub fn cannot_create_pods(message: &str) -> Problem {
    let message = message.strip_prefix("Error creating: ").unwrap_or(message);
    Problem::healable(Trouble::CannotCreatePods, format!("cannot create pods: {message}"))
}

/// Reports the object's own latest warning event, if it came after the write.
pub fn report_latest_warning(inquiry: &mut Inquiry, object: &Json) {
    let events = inquiry.warnings(object.uid().unwrap_or_default());
    if let Some(event) = events.first().filter(|it| it.last_seen >= spec_written(object)) {
        inquiry.report(Problem::delay(format!("{}: {}", event.reason, event.message)));
    }
}

pub fn warn_of_odd_initialized(inquiry: &mut Inquiry, pod: &Pod) {
    let is_odd = |value: &&str| !["true", "false"].contains(&value.to_lowercase().as_str());
    if let Some(value) = pod.initialized.as_deref().filter(is_odd) {
        let key = Pod::INITIALIZED;
        inquiry.warn(format!(
            "a pod has the annotation {key}: {value:?}, which is ignored: only \"true\" and \"false\" have a meaning"
        ));
    }
}

fn diagnose(pod: &Pod, events: &[&Event]) -> Vec<Problem> {
    let finished = pod.phase == "Failed";
    // The kubelet kills sidecars when the others are done, so their exit codes mean nothing then.
    let mut main = pod.containers.iter().filter(|it| !it.init);
    let is_ending = finished || main.all(|it| matches!(it.state, State::Terminated(_)));
    let containers = pod.containers.iter().filter(|it| !(is_ending && it.sidecar));
    let mut problems: Vec<_> = containers.filter_map(|it| container_problem(it, events)).collect();
    if let Some(failure) = pod.failure.as_ref().filter(|_| finished) {
        problems.insert(0, Problem::healable(Trouble::PodFailed, failure));
    }
    if problems.is_empty() && !finished {
        problems.push(pod_problem(pod, events));
    }
    problems
}

fn container_problem(container: &Container, events: &[&Event]) -> Option<Problem> {
    let label = label(container);
    let image = &container.image;
    let problem = match &container.state {
        State::Terminated(exit) if exit.code != 0 => crash(container, exit, false),
        State::Terminated(_) | State::Running => return None,
        State::Waiting { reason, message } => match reason.as_str() {
            "InvalidImageName" => {
                let cause = format!("{label} has the invalid image name \"{image}\"");
                Problem::new(Severity::Fatal, Trouble::Image, with_detail(cause, message))
            }
            "ErrImagePull"
            | "ImagePullBackOff"
            | "ErrImageNeverPull"
            | "ImageInspectError"
            | "RegistryUnavailable"
            | "SignatureValidationFailed" => {
                let cause = format!("{label} cannot pull \"{image}\"");
                Problem::healable(
                    Trouble::Image,
                    with_detail(cause, pull_error(image, message, events)),
                )
            }
            "CrashLoopBackOff" => match &container.last_exit {
                Some(exit) => crash(container, exit, true),
                None => Problem::healable(Trouble::Crash, format!("{label} keeps crashing")),
            },
            reason if reason.ends_with("Error") => {
                let detail = if message.is_empty() { reason } else { message };
                Problem::healable(Trouble::CannotStart, format!("{label} cannot start: {detail}"))
            }
            _ => return None,
        },
    };
    Some(Problem { container: Some(container.name.clone()), ..problem })
}

fn crash(container: &Container, exit: &Exit, previous: bool) -> Problem {
    let mut cause = format!("{} exited with code {}", label(container), exit.code);
    if !["", "Error", "Completed"].contains(&exit.reason.as_str()) {
        cause += &format!(" ({})", exit.reason);
    }
    Problem {
        termination_message: Some(exit.message.clone()).filter(|it| !it.trim().is_empty()),
        run: Some(Run { previous, restarts: container.restarts }),
        ..Problem::healable(Trouble::Crash, cause)
    }
}

/// Between tries the kubelet says only that it is backing off, and the registry's answer is in an event.
fn pull_error<'a>(image: &str, message: &'a str, events: &[&'a Event]) -> &'a str {
    let quoted = format!(" image \"{image}\"");
    let after = |verb: &str, text: &'a str| {
        Some(text.strip_prefix(verb)?.strip_prefix(&quoted)?.trim_start_matches([':', ' ']))
    };
    match after("Back-off pulling", message) {
        None => message,
        Some("") => {
            events.iter().find_map(|it| after("Failed to pull", &it.message)).unwrap_or_default()
        }
        Some(detail) => detail.trim_start_matches("ErrImagePull: "),
    }
}

/// What holds up a pod none of whose containers is failing.
fn pod_problem(pod: &Pod, events: &[&Event]) -> Problem {
    if let Some((reason, message)) = &pod.unscheduled {
        // What follows is about preemption, and repeats the node counts.
        let message = message.split(" preemption: ").next().unwrap_or(message);
        return match reason.as_str() {
            "SchedulingGated" => Problem::delay("held by a scheduling gate"),
            _ => Problem::healable(
                Trouble::Unschedulable,
                with_detail("cannot be scheduled".into(), message),
            ),
        };
    }
    if pod.containers_ready {
        return Problem::delay(match &pod.closed_gates[..] {
            [] if pod.is_held_uninitialized() => format!("{} is \"false\"", Pod::INITIALIZED),
            [] => "its containers are ready, but it is not marked Ready".into(),
            [gate] => format!("waiting for readiness gate {gate}"),
            gates => format!("waiting for readiness gates {}", gates.join(", ")),
        });
    }
    let latest = |reasons: &[&str]| events.iter().find(|it| reasons.contains(&it.reason.as_str()));
    if let Some(container) =
        pod.containers.iter().find(|it| it.state == State::Running && !it.ready)
    {
        let mut cause = format!("{} is running but not ready", label(container));
        if let Some(exit) = &container.last_exit {
            cause += &format!(", and last exited with code {}", exit.code);
        }
        let probe = latest(&["Unhealthy"]).map_or("", |event| &event.message);
        return Problem {
            container: Some(container.name.clone()),
            run: Some(Run {
                previous: container.last_exit.is_some(),
                restarts: container.restarts,
            }),
            ..Problem::delay(with_detail(cause, probe))
        };
    }
    let has_started =
        |it: &Container| it.restarts > 0 || !matches!(it.state, State::Waiting { .. });
    match latest(&["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"]) {
        Some(event) if !pod.containers.iter().any(has_started) => {
            Problem::healable(Trouble::CannotStart, format!("cannot start: {}", event.message))
        }
        _ if pod.phase == "Running" => Problem::delay("not ready yet"),
        _ => Problem::delay("starting"),
    }
}

/// Whether an event says something that the problem doesn't.
fn adds_to(event: &Event, problem: &Problem, pod: &Pod) -> bool {
    let repeats = match problem.trouble {
        Trouble::Image | Trouble::CannotStart => {
            ["Failed", "InspectFailed"].contains(&event.reason.as_str())
        }
        _ => false,
    };
    // Scheduling is either the cause already, or over.
    !repeats
        && !["BackOff", "FailedScheduling"].contains(&event.reason.as_str())
        && !problem.cause.contains(&without_name(&event.message, pod))
}

/// The kubelet names a pod as `<name>_<namespace>(<uid>)`, which would keep like problems apart.
fn without_name(cause: &str, pod: &Pod) -> String {
    let (start, end) = (format!("{}_", pod.name), format!("({})", pod.uid));
    let parts =
        cause.split_once(&start).and_then(|(head, rest)| Some((head, rest.split_once(&end)?.1)));
    parts.map_or_else(|| cause.into(), |(head, tail)| format!("{head}…{tail}"))
}

fn label(container: &Container) -> String {
    format!("{}container \"{}\"", if container.init { "init " } else { "" }, container.name)
}

fn with_detail(cause: String, detail: &str) -> String {
    if detail.is_empty() { cause } else { format!("{cause}: {detail}") }
}
