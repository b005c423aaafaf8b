//! What a container is doing, going by its image name.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::gate::{Gate, exists};
use crate::{Client, Next, elements, text};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Waiting { reason: &'static str, message: String },
    Running { ready: bool },
    Exited(i64),
}

impl State {
    pub(super) fn waiting(reason: &'static str, message: &str) -> State {
        State::Waiting { reason, message: message.into() }
    }
}

/// A container is in the first state until the gate opens, and then in the second.
type Script = (State, Gate, State);

/// The container's state, and whether it may change while the pod does not.
pub(super) fn observe(
    client: &Client,
    pod: &Value,
    container: &Value,
    is_init: bool,
    age: Duration,
) -> Result<(State, Next)> {
    let namespace = text(&pod["metadata"]["namespace"]);
    if matches!(text(&pod["status"]["phase"]), "Pending" | "") {
        for (kind, name, is_volume) in needs(pod, container) {
            if !exists(client, namespace, &format!("{kind}s"), name)? {
                let error = State::waiting(
                    "CreateContainerConfigError",
                    &format!("{kind} \"{name}\" not found"),
                );
                return Ok((
                    if is_volume { State::waiting("ContainerCreating", "") } else { error },
                    Next::Soon,
                ));
            }
        }
    }
    let (before, gate, after) = script(container, is_init);
    Ok(if gate.is_open(client, namespace, age)? {
        (after, Next::OnChange)
    } else {
        (before, Next::Soon)
    })
}

fn script(container: &Value, is_init: bool) -> Script {
    let image = text(&container["image"]);
    let words = image.strip_prefix("testbed/").unwrap_or_default();
    let gate = words.split_once('-').and_then(|(_, gate)| Gate::parse(gate)).unwrap_or(Gate::OPEN);
    let (unready, ready) = (State::Running { ready: false }, State::Running { ready: true });
    let up = if is_init { State::Exited(0) } else { ready.clone() };
    let always = |state: State| (state.clone(), Gate::OPEN, state);
    let no_pull = State::waiting(
        "ImagePullBackOff",
        &format!("Back-off pulling image \"{image}\": manifest unknown"),
    );
    let invalid =
        format!("Failed to apply default image tag \"{image}\": invalid reference format");
    match words.split_once(':').unwrap_or((words, "")) {
        ("never-ready", _) => always(unready),
        ("pull-error", _) => always(no_pull),
        ("pull-error-until", signal) => (no_pull, Gate::Signal(signal.into()), up),
        ("invalid-name", _) => always(State::waiting("InvalidImageName", &invalid)),
        ("complete" | "complete-after" | "complete-when", _) => (ready, gate, State::Exited(0)),
        ("crash" | "crash-after" | "crash-when", _) => (
            ready,
            gate,
            State::Exited(
                variable(container, "EXIT_CODE").and_then(|code| code.parse().ok()).unwrap_or(1),
            ),
        ),
        _ => (unready, gate, up),
    }
}

pub(super) fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    elements(&container["env"]).iter().find(|variable| variable["name"] == name)?["value"].as_str()
}

/// The kind and name of each object that the container can't start without, and whether it is needed for a volume.
fn needs<'a>(pod: &'a Value, container: &'a Value) -> Vec<(&'static str, &'a str, bool)> {
    let mut sources = Vec::new();
    for volume in elements(&pod["spec"]["volumes"]) {
        sources.extend([
            ("secret", &volume["secret"], true),
            ("configmap", &volume["configMap"], true),
        ]);
    }
    for from in elements(&container["envFrom"]) {
        sources.extend([
            ("secret", &from["secretRef"], false),
            ("configmap", &from["configMapRef"], false),
        ]);
    }
    for from in elements(&container["env"]).iter().map(|variable| &variable["valueFrom"]) {
        sources.extend([
            ("secret", &from["secretKeyRef"], false),
            ("configmap", &from["configMapKeyRef"], false),
        ]);
    }
    let required = sources.into_iter().filter(|(_, source, _)| source["optional"] != true);
    let name = |source: &'a Value| source["name"].as_str().or(source["secretName"].as_str());
    required
        .filter_map(|(kind, source, is_volume)| Some((kind, name(source)?, is_volume)))
        .collect()
}
