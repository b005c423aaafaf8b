//! Why pods are not ready, or were never created.

use jiff::Timestamp;

use super::causes;
use super::evaluation::Evaluation;
use super::fields::spec_written_at;
use super::related::{Container, ContainerState, Event, Exit, Pod};
use super::verdict::{ContainerRun, Problem, ProblemCategory, Severity};
use k8s::object::{Json, Object};
use k8s::text::{Foreign, MASK, Secrets};

/// Events are looked up for no more pods than this. The rest almost always have the same problem.
const PODS_WITH_EVENTS: usize = 20;
const EVENTS_PER_POD: usize = 3;

type Show<'a> = &'a dyn Fn(&Foreign) -> String;

/// Reports the problems of each pod that is not ready.
pub fn report_pods(evaluation: &mut Evaluation, pods: &[&Pod]) {
    for problem in pod_problems(evaluation, pods) {
        evaluation.report(problem);
    }
}

pub fn pod_problems(evaluation: &mut Evaluation, pods: &[&Pod]) -> Vec<Problem> {
    let unready = pods.iter().filter(|pod| !pod.ready || pod.is_marked_uninitialized());
    let (mut problems, secrets) = (Vec::new(), evaluation.context.secrets);
    for (index, pod) in unready.enumerate() {
        let wants_events = index < PODS_WITH_EVENTS && !pod.containers_ready;
        let events = if wants_events { evaluation.warnings(&pod.uid) } else { Vec::new() };
        for mut problem in diagnose(pod, &events, secrets) {
            problem.pod = Some(pod.name.clone());
            problem.events = events
                .iter()
                .filter(|event| adds_to(event, &problem, pod, secrets))
                .take(EVENTS_PER_POD)
                .map(|event| describe(event, secrets))
                .collect();
            problems.push(problem);
        }
    }
    problems
}

/// Reports the controller's latest `FailedCreate` event, unless a write or a new pod came after it.
pub fn report_failed_create(evaluation: &mut Evaluation, owner: &Json, pods: &[&Pod]) {
    let newest_pod = pods.iter().filter_map(|pod| pod.created).max();
    let is_current = |time: Option<Timestamp>| time >= spec_written_at(owner) && time > newest_pod;
    let events = evaluation.warnings(owner.uid().unwrap_or_default());
    if let Some(event) =
        events.iter().find(|it| it.reason == "FailedCreate" && is_current(it.last_seen))
    {
        evaluation.report(cannot_create_pods(&event.message, evaluation));
    }
}

pub fn cannot_create_pods(message: &Foreign, evaluation: &Evaluation) -> Problem {
    let message = message.unmasked();
    let message = evaluation.show(&message.trim_start_matches("Error creating: ").into());
    Problem::healable(ProblemCategory::CannotCreatePods, format!("cannot create pods: {message}"))
        .summarized(causes::of_refused_pod(&message))
}

/// Reports the object's own latest warning event, if it came after the write.
pub fn report_latest_warning(evaluation: &mut Evaluation, object: &Json) {
    let events = evaluation.warnings(object.uid().unwrap_or_default());
    if let Some(event) = events.first().filter(|it| it.last_seen >= spec_written_at(object)) {
        let message = evaluation.show(&event.message);
        let problem = Problem::delay(describe(event, evaluation.context.secrets));
        evaluation.report(problem.summarized(causes::unwrapped(&message)));
    }
}

fn describe(event: &Event, secrets: &Secrets) -> String {
    Foreign::from(format!("{}: {}", event.reason, event.message.unmasked())).show(secrets)
}

pub fn warn_of_invalid_initialized(evaluation: &mut Evaluation, pod: &Pod) {
    let is_invalid = |value: &&str| !["true", "false"].contains(&value.to_lowercase().as_str());
    if let Some(value) = pod.initialized.as_deref().filter(is_invalid) {
        let key = Pod::INITIALIZED;
        evaluation.warn(format!(
            "a pod has the annotation {key}: {value:?}, which is ignored: only \"true\" and \"false\" have a meaning"
        ));
    }
}

fn diagnose(pod: &Pod, events: &[&Event], secrets: &Secrets) -> Vec<Problem> {
    let show = &|text: &Foreign| show_without_name(text, pod, secrets);
    let finished = pod.phase == "Failed";
    // The kubelet kills sidecars when the others are done, so their exit codes mean nothing then.
    let mut main = pod.containers.iter().filter(|it| !it.init);
    let is_ending = finished || main.all(|it| matches!(it.state, ContainerState::Terminated(_)));
    let containers = pod.containers.iter().filter(|it| !(is_ending && it.sidecar));
    let mut problems: Vec<_> =
        containers.filter_map(|it| container_problem(it, events, show)).collect();
    if let Some(failure) = pod.failure.as_ref().filter(|_| finished) {
        problems.insert(0, Problem::healable(ProblemCategory::PodFailed, show(failure)));
    }
    if problems.is_empty() && !finished {
        problems.push(pod_problem(pod, events, show));
    }
    problems
}

fn container_problem(container: &Container, events: &[&Event], show: Show) -> Option<Problem> {
    let label = label(container);
    // An image such as `postgres:16` stays readable, although a part of it may be a password too.
    let masked_image = show(&container.image.as_str().into());
    let image = if masked_image == MASK { MASK } else { &container.image };
    let problem = match &container.state {
        ContainerState::Terminated(exit) if exit.code != 0 => crash(container, exit, false, show),
        ContainerState::Terminated(_) | ContainerState::Running => return None,
        ContainerState::Waiting { reason, message } => match reason.as_str() {
            "InvalidImageName" => {
                let cause = format!("{label} has the invalid image name \"{image}\"");
                Problem::new(
                    Severity::Fatal,
                    ProblemCategory::Image,
                    with_detail(cause, &show(message)),
                )
                .summarized(format!("invalid image name \"{image}\""))
            }
            "ErrImagePull"
            | "ImagePullBackOff"
            | "ErrImageNeverPull"
            | "ImageInspectError"
            | "RegistryUnavailable"
            | "SignatureValidationFailed" => {
                let cause = format!("{label} cannot pull \"{image}\"");
                let error = show(&pull_error(&container.image, message.unmasked(), events).into());
                // The summary cuts the name, and what is left of a secret could no longer be masked.
                Problem::healable(ProblemCategory::Image, with_detail(cause, &error))
                    .summarized(causes::of_pull(&masked_image, &error))
            }
            "CrashLoopBackOff" => match &container.last_exit {
                Some(exit) => crash(container, exit, true, show),
                None => {
                    Problem::healable(ProblemCategory::Crash, format!("{label} keeps crashing"))
                        .summarized("keeps crashing")
                }
            },
            reason if reason.ends_with("Error") => {
                let detail = if message.is_empty() { reason.into() } else { show(message) };
                Problem::healable(
                    ProblemCategory::CannotStart,
                    format!("{label} cannot start: {detail}"),
                )
                .summarized(causes::of_start(&detail))
            }
            _ => return None,
        },
    };
    Some(Problem { container: Some(container.name.clone()), ..problem })
}

fn crash(container: &Container, exit: &Exit, previous: bool, show: Show) -> Problem {
    let mut cause = format!("{} exited with code {}", label(container), exit.code);
    if !["", "Error", "Completed"].contains(&exit.reason.as_str()) {
        cause += &format!(" ({})", exit.reason);
    }
    let exited = format!("exited with code {}", exit.code);
    let summary = match exit.reason.as_str() {
        "OOMKilled" => "out of memory (OOMKilled)".into(),
        "StartError" | "ContainerCannotRun" if !exit.message.is_empty() => {
            causes::of_start(&show(&exit.message))
        }
        _ => exited,
    };
    Problem {
        summary: Some(summary),
        termination_message: Some(exit.message.clone()).filter(|it| !it.is_empty()),
        run: Some(ContainerRun { previous, restarts: container.restarts }),
        ..Problem::healable(ProblemCategory::Crash, cause)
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
        Some("") => events
            .iter()
            .find_map(|it| after("Failed to pull", it.message.unmasked()))
            .unwrap_or_default(),
        Some(detail) => detail.trim_start_matches("ErrImagePull: "),
    }
}

/// Why a pod is not ready although none of its containers is failing.
fn pod_problem(pod: &Pod, events: &[&Event], show: Show) -> Problem {
    if let Some((reason, message)) = &pod.unscheduled {
        // What follows is about preemption, and repeats the node counts.
        let message =
            show(&message.unmasked().split(" preemption: ").next().unwrap_or_default().into());
        return match reason.as_str() {
            "SchedulingGated" => Problem::delay("held by a scheduling gate"),
            _ => Problem::healable(
                ProblemCategory::Unschedulable,
                with_detail("cannot be scheduled".into(), &message),
            )
            .summarized(match causes::of_scheduling(&message) {
                reasons if reasons.is_empty() => "cannot be scheduled".into(),
                reasons => format!("{reasons}, so it cannot be scheduled"),
            }),
        };
    }
    if pod.containers_ready {
        let gates: Vec<_> = pod.unmet_readiness_gates.iter().map(show).collect();
        return Problem::delay(match &gates[..] {
            [] if pod.is_marked_uninitialized() => format!("{} is \"false\"", Pod::INITIALIZED),
            [] => "its containers are ready, but it is not marked Ready".into(),
            [gate] => format!("waiting for readiness gate {gate}"),
            gates => format!("waiting for readiness gates {}", gates.join(", ")),
        });
    }
    let latest = |reasons: &[&str]| events.iter().find(|it| reasons.contains(&it.reason.as_str()));
    if let Some(container) =
        pod.containers.iter().find(|it| it.state == ContainerState::Running && !it.ready)
    {
        let mut cause = format!("{} is running but not ready", label(container));
        if let Some(exit) = &container.last_exit {
            cause += &format!(", and last exited with code {}", exit.code);
        }
        let probe = latest(&["Unhealthy"]).map(|event| show(&event.message)).unwrap_or_default();
        let summary = match &container.last_exit {
            _ if !probe.is_empty() => causes::of_probe(&probe),
            Some(exit) => format!("restarted after exit code {}, and is not ready", exit.code),
            None => "running but not ready".into(),
        };
        // Until a probe has failed or the container has exited, it may only be starting.
        let has_cause = !probe.is_empty() || container.last_exit.is_some();
        return Problem {
            category: if has_cause { ProblemCategory::Other } else { ProblemCategory::Progress },
            summary: Some(summary),
            container: Some(container.name.clone()),
            run: Some(ContainerRun {
                previous: container.last_exit.is_some(),
                restarts: container.restarts,
            }),
            ..Problem::delay(with_detail(cause, &probe))
        };
    }
    let has_started =
        |it: &Container| it.restarts > 0 || !matches!(it.state, ContainerState::Waiting { .. });
    match latest(&["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"]) {
        Some(event) if !pod.containers.iter().any(has_started) => Problem::healable(
            ProblemCategory::CannotStart,
            format!("cannot start: {}", show(&event.message)),
        )
        .summarized(causes::of_start(&show(&event.message))),
        _ if pod.phase == "Running" => Problem::progress("not ready yet"),
        _ => Problem::progress("starting"),
    }
}

/// Whether an event says something that the problem doesn't.
fn adds_to(event: &Event, problem: &Problem, pod: &Pod, secrets: &Secrets) -> bool {
    let repeats = match problem.category {
        ProblemCategory::Image | ProblemCategory::CannotStart => {
            ["Failed", "InspectFailed"].contains(&event.reason.as_str())
        }
        _ => false,
    };
    // A back-off only repeats the cause. A scheduling failure either is the cause or has been resolved.
    !repeats
        && !["BackOff", "FailedScheduling"].contains(&event.reason.as_str())
        && !problem.cause.contains(&show_without_name(&event.message, pod, secrets))
}

/// The kubelet names a pod as `<name>_<namespace>(<uid>)`, which would keep equal problems from being grouped.
fn show_without_name(text: &Foreign, pod: &Pod, secrets: &Secrets) -> String {
    let (start, end) = (format!("{}_", pod.name), format!("({})", pod.uid));
    let parts = text
        .unmasked()
        .split_once(&start)
        .and_then(|(head, rest)| Some((head, rest.split_once(&end)?.1)));
    parts.map_or_else(|| text.clone(), |(head, tail)| format!("{head}…{tail}").into()).show(secrets)
}

fn label(container: &Container) -> String {
    format!("{}container \"{}\"", if container.init { "init " } else { "" }, container.name)
}

fn with_detail(cause: String, detail: &str) -> String {
    if detail.is_empty() { cause } else { format!("{cause}: {detail}") }
}
