//! Plays the storage provider: gives a PersistentVolume to each PersistentVolumeClaim whose
//! `storageClassName` starts with `testbed`. The real controller manager then binds the two.
//!
//! No StorageClass has to exist. A claim of any other class stays pending, unless its test makes a volume.
//!
//! It also plays the resizer, for a claim that requests more than its capacity. The API server takes such
//! a request only if the claim's StorageClass exists and has `allowVolumeExpansion`. The annotation
//! `testbed/resize`, which a claim gets from its template, says what happens then:
//!
//! | Value | The volume |
//! |---|---|
//! | None | Grows at once |
//! | `when:go` | Is `Resizing` until the test calls `bed.signal("go")` |
//! | `on-restart` | Stays at `FileSystemResizePending` |
//! | `at-most:10Gi` | Grows, but a larger size is infeasible |

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::gate::SIGNAL_PREFIX;
use crate::{Client, Controller, Next, text};

pub(crate) fn start(client: &Client) -> Controller {
    Controller::start(client, "/api/v1/persistentvolumeclaims", |client, claim, _| {
        provision(client, claim)
    })
}

fn provision(client: &Client, claim: &Value) -> Result<Next> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let has_volume = !text(&spec["volumeName"]).is_empty();
    if !text(&spec["storageClassName"]).starts_with("testbed") {
        return Ok(Next::OnChange);
    }
    if has_volume {
        return resize(client, claim);
    }
    let volume = json!({
        "metadata": {"name": format!("pvc-{}", text(&metadata["uid"]))},
        "spec": {
            "storageClassName": spec["storageClassName"],
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "hostPath": {"path": "/data"},
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
        },
    });
    let body = Some(("application/json", &volume));
    let reply = client.try_request("POST", "/api/v1/persistentvolumes", body)?;
    ensure!(reply.status < 500, "{}", reply.body);
    Ok(Next::OnChange)
}

fn resize(client: &Client, claim: &Value) -> Result<Next> {
    let metadata = &claim["metadata"];
    let requests = &claim["spec"]["resources"]["requests"];
    let capacity = &claim["status"]["capacity"];
    // Only sizes in whole Gi are compared, so a claim of any other size stays as it is.
    let gibibytes = |size: &str| size.strip_suffix("Gi")?.parse::<u64>().ok();
    let requested = gibibytes(text(&requests["storage"]));
    let present = gibibytes(text(&capacity["storage"]));
    if present.is_none() || requested <= present {
        return Ok(Next::OnChange);
    }
    let namespace = text(&metadata["namespace"]);
    let behavior = text(&metadata["annotations"]["testbed/resize"]);
    let is_held = behavior.strip_prefix("when:").is_some_and(|signal| {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{SIGNAL_PREFIX}{signal}");
        client.get(&path).is_none()
    });
    let limit = behavior.strip_prefix("at-most:").and_then(gibibytes);
    let (condition, state) = if is_held {
        (Some("Resizing"), Some("ControllerResizeInProgress"))
    } else if behavior == "on-restart" {
        (Some("FileSystemResizePending"), Some("NodeResizePending"))
    } else if limit.is_some() && requested > limit {
        (Some("ControllerResizeError"), Some("ControllerResizeInfeasible"))
    } else {
        (None, None)
    };
    let conditions = condition.map(|kind| {
        json!([{"type": kind, "status": "True", "message": format!("the test bed says {behavior}")}])
    });
    let patch = json!({
        "metadata": {"resourceVersion": metadata["resourceVersion"]},
        "status": {
            "capacity": if condition.is_none() { requests } else { capacity },
            "conditions": conditions,
            "allocatedResources": requests,
            "allocatedResourceStatuses": state.map(|state| json!({"storage": state})),
        },
    });
    let name = text(&metadata["name"]);
    let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}/status");
    let reply =
        client.try_request("PATCH", &path, Some(("application/merge-patch+json", &patch)))?;
    ensure!(reply.status < 500, "{}", reply.body);
    Ok(if is_held { Next::Soon } else { Next::OnChange })
}
