//! The status that a real kubelet would report for containers in given states.

use serde_json::{Value, json};

use super::script::State;
use crate::{elements, text};

pub(super) fn of_pod(
    pod: &Value,
    init: &[State],
    main: &[State],
    initialized: bool,
    ip: &str,
) -> Value {
    let now = json!(jiff::Timestamp::now().strftime("%FT%TZ").to_string());
    let started = pod["status"].get("startTime").unwrap_or(&now);
    let statuses = |field: &str, states: &[State]| -> Vec<Value> {
        let containers = elements(&pod["spec"][field]).iter().zip(states);
        containers
            .map(|(container, state)| {
                of_container(pod, container, state, field != "containers", started)
            })
            .collect()
    };
    let phase = phase(pod, init, main);

    let unready: Vec<_> = (elements(&pod["spec"]["containers"]).iter().zip(main))
        .filter(|(_, state)| **state != State::Running { ready: true })
        .map(|(container, _)| text(&container["name"]))
        .collect();
    let containers_problem = match phase {
        "Succeeded" => Some(("PodCompleted", String::new())),
        "Failed" => Some(("PodFailed", String::new())),
        _ if unready.is_empty() => None,
        _ => Some((
            "ContainersNotReady",
            format!("containers with unready status: [{}]", unready.join(" ")),
        )),
    };
    let mut gates =
        elements(&pod["spec"]["readinessGates"]).iter().map(|gate| text(&gate["conditionType"]));
    let closed_gate =
        gates.find(|gate| reported_condition(&pod["status"], gate)["status"] != "True");
    let gate_problem = closed_gate.map(|gate| {
        (
            "ReadinessGatesNotReady",
            format!("the status of pod readiness gate \"{gate}\" is not \"True\""),
        )
    });
    let init_problem = (!initialized)
        .then(|| ("ContainersNotInitialized", "containers with incomplete status".into()));

    let condition = |name: &str, problem: Option<(&str, String)>| {
        let status = if problem.is_none() { "True" } else { "False" };
        let old = reported_condition(&pod["status"], name);
        let since = if old["status"] == status { &old["lastTransitionTime"] } else { &now };
        let (reason, message) = problem.unzip();
        let message = message.filter(|message| !message.is_empty());
        json!({"type": name, "status": status, "lastTransitionTime": since, "reason": reason, "message": message})
    };
    json!({
        "phase": phase,
        "startTime": started,
        "hostIP": "127.0.0.1",
        "podIP": ip,
        "conditions": [
            condition("PodScheduled", None),
            condition("Initialized", init_problem),
            condition("ContainersReady", containers_problem.clone()),
            condition("Ready", containers_problem.or(gate_problem)),
        ],
        "initContainerStatuses": Some(statuses("initContainers", init)).filter(|statuses| !statuses.is_empty()),
        "containerStatuses": statuses("containers", main),
    })
}

/// Whether the server has `status` already. Others' conditions, and what the server adds, don't count.
pub(super) fn is_reported(status: &Value, reported: &Value) -> bool {
    let states = |status: &Value| -> Vec<Value> {
        let containers = ["initContainerStatuses", "containerStatuses"]
            .into_iter()
            .flat_map(|key| elements(&status[key]));
        containers
            .map(|container| json!([container["state"], container["ready"], container["image"]]))
            .collect()
    };
    let has_condition = |condition: &Value| {
        let old = reported_condition(reported, text(&condition["type"]));
        ["status", "reason", "message"].iter().all(|key| old[key] == condition[key])
    };
    status["phase"] == reported["phase"]
        && states(status) == states(reported)
        && elements(&status["conditions"]).iter().all(has_condition)
}

fn reported_condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    elements(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}

fn restarts(pod: &Value, exit_code: i64, is_init: bool) -> bool {
    match text(&pod["spec"]["restartPolicy"]) {
        "Never" => false,
        "OnFailure" => exit_code != 0,
        _ => exit_code != 0 || !is_init,
    }
}

fn phase(pod: &Value, init: &[State], main: &[State]) -> &'static str {
    let failed = |state: &State| matches!(state, State::Exited(code) if *code != 0 && !restarts(pod, *code, true));
    let finished =
        |state: &State| matches!(state, State::Exited(code) if !restarts(pod, *code, false));
    if init.iter().any(failed) || (main.iter().all(finished) && main.iter().any(failed)) {
        "Failed"
    } else if main.iter().all(finished) {
        "Succeeded"
    } else if main.iter().any(|state| matches!(state, State::Waiting { .. })) {
        "Pending"
    } else {
        "Running"
    }
}

fn of_container(
    pod: &Value,
    container: &Value,
    state: &State,
    is_init: bool,
    started: &Value,
) -> Value {
    let name = text(&container["name"]);
    let mut status = json!({"name": name, "image": container["image"], "imageID": "", "ready": false, "restartCount": 0});
    match state {
        State::Waiting { reason, message } if message.is_empty() => {
            status["state"] = json!({"waiting": {"reason": reason}})
        }
        State::Waiting { reason, message } => {
            status["state"] = json!({"waiting": {"reason": reason, "message": message}})
        }
        State::Running { ready } => {
            status["state"] = json!({"running": {"startedAt": started}});
            status["ready"] = json!(*ready && (!is_init || container["restartPolicy"] == "Always"));
            status["started"] = json!(true);
        }
        State::Exited(code) => {
            let reason = if *code == 0 { "Completed" } else { "Error" };
            let exit = json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": started}});
            if restarts(pod, *code, is_init) {
                let message = format!(
                    "back-off 10s restarting failed container={name} pod={}",
                    text(&pod["metadata"]["name"])
                );
                status["state"] =
                    json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}});
                status["lastState"] = exit;
                status["restartCount"] = json!(1);
            } else {
                status["state"] = exit;
                status["ready"] = json!(is_init && *code == 0);
            }
        }
    }
    status
}
