//! Plays the cloud: gives every Ingress, and every Service of type LoadBalancer, an address.
//!
//! An Ingress gets the hostname `<name>.<namespace>.lb.test`, and a Service the IP 127.0.0.1. Annotations change that:
//!
//! | Annotation | Value |
//! |---|---|
//! | `testbed/load-balancer` | `after:<seconds>`; `when:<signal>` (see [`crate::Bed::signal`]); `never`, which leaves the status to the test |
//! | `testbed/address` | An IP or a hostname; or empty, for the status `ingress: [{}]` |

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::gate::Gate;
use crate::{Client, Controller, Next, elements, text};

pub(crate) fn start(client: &Client) -> [Controller; 2] {
    [("/api/v1", "services"), ("/apis/networking.k8s.io/v1", "ingresses")].map(
        |(root, resource)| {
            Controller::start(client, &format!("{root}/{resource}"), move |client, object, age| {
                let (namespace, name) =
                    (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
                reconcile(
                    client,
                    &format!("{root}/namespaces/{namespace}/{resource}/{name}/status"),
                    object,
                    age,
                )
            })
        },
    )
}

fn reconcile(client: &Client, status_path: &str, object: &Value, age: Duration) -> Result<Next> {
    let metadata = &object["metadata"];
    let (namespace, script) =
        (text(&metadata["namespace"]), text(&metadata["annotations"]["testbed/load-balancer"]));
    let is_ingress = object["kind"] == "Ingress";
    let wants_address = is_ingress || object["spec"]["type"] == "LoadBalancer";
    if !wants_address
        || script == "never"
        || !elements(&object["status"]["loadBalancer"]["ingress"]).is_empty()
    {
        return Ok(Next::OnChange);
    }
    if !Gate::parse(script).unwrap_or(Gate::OPEN).is_open(client, namespace, age)? {
        return Ok(Next::Soon);
    }
    let entry = match metadata["annotations"]["testbed/address"].as_str() {
        Some("") => json!({}),
        Some(ip) if ip.parse::<IpAddr>().is_ok() => json!({"ip": ip}),
        Some(hostname) => json!({"hostname": hostname}),
        None if is_ingress => {
            json!({"hostname": format!("{}.{namespace}.lb.test", text(&metadata["name"]))})
        }
        None => json!({"ip": "127.0.0.1"}),
    };
    let patch = json!({"status": {"loadBalancer": {"ingress": [entry]}}});
    let path = format!("{status_path}?fieldManager=load-balancer");
    let reply =
        client.try_request("PATCH", &path, Some(("application/merge-patch+json", &patch)))?;
    ensure!(reply.status < 500, "{}", reply.body);
    Ok(Next::OnChange)
}
