//! What the calls of one configured provider share during one run of the engine.

use std::collections::HashMap;
use std::time::Duration;

use k8s::object::ObjectRef;
use parking_lot::{Mutex, MutexGuard};
use provider_core::config::Config;
use provider_core::pulumi::value::Value;
use provider_core::run::RunState;
use tokio::time::Instant;

use crate::call::Call;
use crate::sys::download::Downloads;

pub struct Run {
    pub config: Config,
    /// The namespace of objects that name none.
    pub default_namespace: String,
    pub downloads: Downloads,
    /// Held from a list of workloads to their restarts, so that the consumer of two changed objects
    /// is restarted once.
    pub restart_turn: tokio::sync::Mutex<()>,
    state: Mutex<RunState>,
    /// By URN, the calls that may have a message at the end of the run.
    kept_calls: Mutex<HashMap<String, Call>>,
    started: Instant,
}

/// Counts an object as being written, until it is dropped.
pub struct WriteInProgress<'a> {
    run: &'a Run,
    object: ObjectRef,
}

impl Run {
    pub fn new(config: Config, default_namespace: String) -> Self {
        Self {
            config,
            default_namespace,
            downloads: Downloads::default(),
            restart_turn: tokio::sync::Mutex::default(),
            state: Mutex::default(),
            kept_calls: Mutex::default(),
            started: Instant::now(),
        }
    }

    /// Locks the state until the end of the statement. A second call in the same statement would
    /// wait for ever.
    pub fn state(&self) -> MutexGuard<'_, RunState> {
        self.state.lock()
    }

    /// The time since the provider was configured.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Tells the other calls that this object is being written, so that one which needs it can wait.
    pub fn begin_write(&self, object: &ObjectRef) -> WriteInProgress<'_> {
        self.state().begin_write(object);
        WriteInProgress { run: self, object: object.clone() }
    }

    /// Call it for each object that the run writes. If that is a Service, its selector is checked
    /// when the run ends.
    pub fn note_service(&self, call: &Call, object: &ObjectRef, inputs: &Value) {
        let is_service = self.state().note_service(call.urn(), object, inputs);
        if is_service {
            self.keep_call(call);
        }
    }

    /// Keeps a call for a message at the end of the run. It knows the secrets that the message must hide.
    pub fn keep_call(&self, call: &Call) {
        self.kept_calls.lock().insert(call.urn().into(), call.clone());
    }

    pub fn kept_call(&self, urn: &str) -> Option<Call> {
        self.kept_calls.lock().get(urn).cloned()
    }
}

impl Drop for WriteInProgress<'_> {
    fn drop(&mut self) {
        self.run.state().end_write(&self.object);
    }
}
