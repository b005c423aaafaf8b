//! The operations against scripted replies: what each asks, and what it makes of every kind of answer.

mod chart_hooks;
mod deleting;
mod planning;
mod reading;
mod releases;
mod restarts;
mod rollbacks;
mod writing;

use std::sync::Arc;

use client::FailedWrite;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::pulumi::token;
use serde_json::json;

use super::*;
use crate::call::Level;
use crate::testing::{Recorder, Server};

/// One resource in one run.
struct Rig {
    server: Arc<Server>,
    log: Arc<Recorder>,
    plugin: Plugin,
    call: Call,
    inputs: Json,
    created_at: Option<String>,
}

impl Rig {
    fn new(inputs: Json) -> Self {
        Self::with(Config::default(), "", inputs)
    }

    /// `suffix` follows the kind in the token.
    fn with(config: Config, suffix: &str, inputs: Json) -> Self {
        let (server, log) = (Arc::new(Server::default()), Arc::new(Recorder::default()));
        let run = Run::new(config, "shop".into());
        let plugin = Plugin::on(Ok(Cluster::of(server.clone())), run);
        let urn =
            format!("urn:pulumi:test::app::{}{suffix}::app", token::of(&inputs.gvk().unwrap()));
        Self {
            call: Call::new(&urn, log.clone(), Default::default()),
            server,
            log,
            plugin,
            inputs,
            created_at: None,
        }
    }

    /// The object as the server has it after our create.
    fn live(&self) -> Json {
        let mut live = self.inputs.clone();
        live["metadata"]["uid"] = "ours".into();
        if let Some(time) = &self.created_at {
            live["metadata"]["creationTimestamp"] = time.as_str().into();
        }
        live["metadata"]["managedFields"] =
            json!([{"manager": MANAGER, "operation": "Apply", "fieldsV1": {}}]);
        live
    }

    /// Puts the object on the server, and gives the state that its create left.
    fn stored(&self) -> Stored {
        self.stored_as(self.live())
    }

    /// The same for an object that the server has added to, as with a status.
    fn stored_as(&self, live: Json) -> Stored {
        let live = self.server.put(&live);
        let id = live.object_ref().unwrap().id();
        let state = provider_core::resource::state::State::new(
            live.into(),
            self.inputs.clone().into(),
            MANAGER.into(),
        );
        Stored { id, outputs: state.into_outputs(), inputs: self.inputs.clone().into() }
    }

    fn edit(&self, keys: &[&str], value: impl Into<Value>) -> Edit {
        let mut inputs = Value::from(self.inputs.clone());
        inputs.set(keys, value.into());
        Edit { old: self.stored(), inputs, ignored: Vec::new() }
    }

    async fn check(&self, inputs: Value) -> Checked {
        self.plugin.check(&self.call, Value::object(), inputs, Naming::Disabled).await
    }

    /// A call about another resource of the same run. `types` is the part of a URN before the name.
    fn call_for(&self, types: &str, name: &str) -> Call {
        let urn = format!("urn:pulumi:test::app::{types}::{name}");
        Call::new(&urn, self.log.clone(), Default::default())
    }

    fn warned(&self, needle: &str) -> bool {
        self.log.said(Level::Warning).iter().any(|warning| warning.contains(needle))
    }
}

/// Every scripted write must have been made.
impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.server.unused_script(), [""; 0]);
        }
    }
}

const MANAGER: &str = "pulumi-kubernetes-0000abcd";

fn object(api_version: &str, kind: &str, fields: Json) -> Json {
    let mut object = fields;
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    object["metadata"] = json!({"name": "app", "namespace": "shop"});
    object
}

/// A kind that has no wait, and that is updated in place.
fn account() -> Json {
    object("v1", "ServiceAccount", json!({}))
}

/// A Deployment with one replica, which takes its variables from the ConfigMap `app`.
fn deployment(image: &str) -> Json {
    let container =
        json!({"name": "main", "image": image, "envFrom": [{"configMapRef": {"name": "app"}}]});
    let template =
        json!({"metadata": {"labels": {"app": "app"}}, "spec": {"containers": [container]}});
    let spec =
        json!({"replicas": 1, "selector": {"matchLabels": {"app": "app"}}, "template": template});
    object("apps/v1", "Deployment", json!({"spec": spec}))
}

/// A Deployment as the server has it at this generation, with so many of its new pods ready.
fn with_rollout(mut deployment: Json, generation: u64, ready: u64) -> Json {
    deployment["metadata"]["uid"] = "ours".into();
    deployment["metadata"]["generation"] = generation.into();
    let fields = json!({"f:spec": {"f:replicas": {}}});
    deployment["metadata"]["managedFields"] =
        json!([{"manager": MANAGER, "operation": "Apply", "fieldsV1": fields}]);
    deployment["status"] = json!({
        "observedGeneration": generation, "replicas": 1, "updatedReplicas": 1,
        "readyReplicas": ready, "availableReplicas": ready,
    });
    deployment
}

/// A refusal with these fields of a `Status`.
fn refused(code: u16, mut status: Json) -> Result<Json, FailedWrite> {
    status["status"] = "Failure".into();
    let refusal = Box::new(Refusal::new(code, status.to_string().as_bytes(), &Default::default()));
    Err(FailedWrite {
        error: client::Error::Refused { refusal, retry_after: None },
        in_doubt: false,
    })
}

fn conflict() -> Result<Json, FailedWrite> {
    refused(409, json!({"reason": "AlreadyExists", "message": "it exists"}))
}

fn lost_reply() -> Result<Json, FailedWrite> {
    Err(FailedWrite {
        error: client::Error::Interrupted("the connection broke".into()),
        in_doubt: true,
    })
}

/// The message of an error that stores nothing.
#[track_caller]
fn plain_failure<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    match result {
        Err(Error::Failed(message)) => message,
        other => panic!("expected a plain failure, but got {other:?}"),
    }
}

/// The state of an error that makes the engine store the resource.
#[track_caller]
fn partial_state(result: Result<Stored, Error>) -> Stored {
    match result {
        Err(Error::Partial { stored, .. }) => *stored,
        other => panic!("expected partial state, but got {other:?}"),
    }
}
