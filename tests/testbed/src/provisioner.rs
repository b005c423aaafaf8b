//! Plays the storage provider: gives a PersistentVolume to each PersistentVolumeClaim whose
//! `storageClassName` starts with `testbed`. The real controller manager then binds the two.
//!
//! No StorageClass has to exist. A claim of any other class stays pending, unless its test makes a volume.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{Client, Controller, Next, text};

pub(crate) fn start(client: &Client) -> Controller {
    Controller::start(client, "/api/v1/persistentvolumeclaims", |client, claim, _| {
        provision(client, claim)
    })
}

fn provision(client: &Client, claim: &Value) -> Result<Next> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let has_volume = !text(&spec["volumeName"]).is_empty();
    if has_volume || !text(&spec["storageClassName"]).starts_with("testbed") {
        return Ok(Next::OnChange);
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
