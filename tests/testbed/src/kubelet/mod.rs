//! Plays the kubelet of every node. No container runs: its image name says what it seems to do.
//!
//! | Image | The container |
//! |---|---|
//! | Any other name | Is ready at once. As an init container, completes at once |
//! | `testbed/ready-after:3` | Runs, and is ready after 3 s |
//! | `testbed/ready-when:go` | Runs, and is ready after `bed.signal("go")` |
//! | `testbed/never-ready` | Runs, and is never ready |
//! | `testbed/complete`, `complete-after:3`, `complete-when:go` | Is ready until it exits with 0 |
//! | `testbed/crash`, `crash-after:3`, `crash-when:go` | Is ready until it exits with `$EXIT_CODE`, or 1 |
//! | `testbed/pull-error`, `pull-error-until:go` | Can't be pulled; or is ready after the signal |
//! | `testbed/invalid-name` | Has an invalid image name |
//!
//! A tag, or a suffix after the seconds, makes another image that does the same: `crash:v2`, `ready-after:3-v2`.
//! After an exit, the pod's `restartPolicy` decides between a crash loop and a finished pod. A container's log is its
//! variable `LOG`, or a line that names it. It does not start before the Secrets and ConfigMaps that it needs exist.
//! Readiness gates hold the pod's `Ready` until the test sets their conditions.

mod logs;
mod script;
mod status;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use self::script::State;
use crate::{Authority, Client, Controller, Next, elements, text};

/// The node that every cluster starts with. Pods bound to nodes that a test adds are run too.
pub const NODE: &str = "node-1";

pub(crate) struct Kubelet {
    _pods: Controller,
    _logs: crate::WebServer,
}

impl Kubelet {
    pub(crate) fn start(client: &Client, authority: &Authority) -> Kubelet {
        let logs = logs::serve(client, authority);
        client.post("/api/v1/nodes", &node(logs.address.port())).ok();
        let mut addresses = HashMap::new();
        let pods = Controller::start(client, "/api/v1/pods", move |client, pod, age| {
            let next = addresses.len() as u32 + 1;
            let number = *addresses.entry(text(&pod["metadata"]["uid"]).to_owned()).or_insert(next);
            // Endpoints refuse loopback addresses, so these come from the range for benchmarks. Nothing dials them.
            reconcile(
                client,
                pod,
                age,
                &std::net::Ipv4Addr::from_bits(0xC612_0000 + number).to_string(),
            )
        });
        Kubelet { _pods: pods, _logs: logs }
    }
}

fn node(kubelet_port: u16) -> Value {
    let room = json!({"cpu": "10000", "memory": "10000Gi", "pods": "100000", "ephemeral-storage": "10000Gi"});
    json!({
        "metadata": {"name": NODE, "labels": {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    })
}

fn reconcile(client: &Client, pod: &Value, age: Duration, ip: &str) -> Result<Next> {
    let metadata = &pod["metadata"];
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}",
        text(&metadata["namespace"]),
        text(&metadata["name"])
    );
    if pod["spec"]["nodeName"].is_null() {
        return Ok(Next::OnChange);
    }
    if metadata["deletionTimestamp"].is_string() {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
        client.try_request("DELETE", &path, Some(("application/json", &options)))?;
        return Ok(Next::OnChange);
    }
    if matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed") {
        return Ok(Next::OnChange);
    }

    let mut next = Next::OnChange;
    let mut observe = |container, is_init| {
        let (state, again) = script::observe(client, pod, container, is_init, age)?;
        next = if again == Next::Soon { again } else { next };
        anyhow::Ok(state)
    };
    let mut initialized = true;
    let mut states = [Vec::new(), Vec::new()];
    for (is_init, field) in [(true, "initContainers"), (false, "containers")] {
        for container in elements(&pod["spec"][field]) {
            let is_sidecar = container["restartPolicy"] == "Always";
            let state = if initialized {
                observe(container, is_init && !is_sidecar)?
            } else {
                State::waiting("PodInitializing", "")
            };
            initialized &= !is_init || is_sidecar || state == State::Exited(0);
            states[usize::from(!is_init)].push(state);
        }
    }

    let status = status::of_pod(pod, &states[0], &states[1], initialized, ip);
    if !status::is_reported(&status, &pod["status"]) {
        // With the version, a patch made from a stale pod is refused, and the newer pod is on its way here.
        let patch =
            json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
        let body = Some(("application/strategic-merge-patch+json", &patch));
        let reply =
            client.try_request("PATCH", &format!("{path}/status?fieldManager=kubelet"), body)?;
        if !matches!(reply.status, 200 | 404 | 409) {
            eprintln!("testbed: the kubelet could not update {path}: {}", reply.body);
        }
        ensure!(reply.status < 500, "{}", reply.body);
        if reply.status == 404 {
            return Ok(Next::OnChange);
        }
    }
    Ok(next)
}
