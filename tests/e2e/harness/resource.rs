//! One resource, taken through the engine's steps, with the state that the engine would keep.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use provider::grpc::proto;
use serde_json::{Value, json};

use super::{Failure, Message, Provider, Severity, block_on, from_struct, objects, to_struct};

/// Clones share the state. Each `with…` and `on` gives such a clone with one setting changed.
#[derive(Clone)]
pub struct Resource {
    provider: Provider,
    name: String,
    token: Arc<Mutex<Token>>,
    state: Arc<Mutex<Option<State>>>,
    timeout: f64,
    ignore_changes: Vec<String>,
}

enum Token {
    FromInputs(String),
    Given(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub id: String,
    /// As Check or Read returned them.
    pub inputs: Value,
    pub outputs: Value,
    pub init_errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Create,
    Same,
    Update,
    Replace,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    /// `Same`, `Update` or `Replace`.
    pub change: Change,
    /// The detailed diff: for each path `ADD`, `DELETE` or `UPDATE`, perhaps with `_REPLACE`.
    pub paths: BTreeMap<String, &'static str>,
    pub replaces: Vec<String>,
    pub delete_before_replace: bool,
}

/// Work under way on another thread.
pub struct Pending<T>(JoinHandle<T>);

pub fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
    Pending(std::thread::spawn(work))
}

impl<T> Pending<T> {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    #[track_caller]
    pub fn wait(self) -> T {
        testbed::until("the call to return", || self.is_finished());
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl From<proto::DiffResponse> for Diff {
    fn from(reply: proto::DiffResponse) -> Diff {
        let kinds = reply
            .detailed_diff
            .iter()
            .map(|(path, diff)| (path.clone(), diff.kind().as_str_name()));
        let paths: BTreeMap<_, _> = kinds.collect();
        let replaces =
            !reply.replaces.is_empty() || paths.values().any(|kind| kind.ends_with("_REPLACE"));
        let change = match reply.changes() {
            proto::diff_response::DiffChanges::DiffSome if replaces => Change::Replace,
            proto::diff_response::DiffChanges::DiffSome => Change::Update,
            _ => Change::Same,
        };
        Diff {
            change,
            paths,
            replaces: reply.replaces,
            delete_before_replace: reply.delete_before_replace,
        }
    }
}

impl Resource {
    pub(super) fn new(provider: &Provider, name: &str) -> Resource {
        Resource {
            provider: provider.clone(),
            name: name.into(),
            token: Arc::new(Mutex::new(Token::FromInputs(String::new()))),
            state: Arc::default(),
            timeout: 0.0,
            ignore_changes: Vec::new(),
        }
    }

    /// For a Patch, a Release or an import, whose token does not follow from the inputs.
    pub fn with_token(&self, token: &str) -> Resource {
        Resource { token: Arc::new(Mutex::new(Token::Given(token.into()))), ..self.clone() }
    }

    /// The option `customTimeouts`.
    pub fn with_timeout(&self, seconds: f64) -> Resource {
        Resource { timeout: seconds, ..self.clone() }
    }

    /// The option `ignoreChanges`. The engine also puts the old inputs back at these paths; here the test must.
    pub fn with_ignore_changes(&self, paths: &[&str]) -> Resource {
        Resource {
            ignore_changes: paths.iter().map(|path| path.to_string()).collect(),
            ..self.clone()
        }
    }

    /// The same resource under another plugin process, as in a later run.
    pub fn on(&self, provider: &Provider) -> Resource {
        Resource { provider: provider.clone(), ..self.clone() }
    }

    pub fn urn(&self) -> String {
        let (Token::FromInputs(token) | Token::Given(token)) = &*self.token.lock().unwrap();
        format!("urn:pulumi:test::app::{token}::{}", self.name)
    }

    /// `None` if the engine would not be tracking the resource.
    pub fn tracked(&self) -> Option<State> {
        self.state.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn state(&self) -> State {
        self.tracked().expect("the resource is in the state")
    }

    pub fn set_state(&self, state: Option<State>) {
        state.iter().for_each(|state| self.learn_token(&state.inputs));
        *self.state.lock().unwrap() = state;
    }

    /// `pulumi up`: Check, Diff, and then whichever of Create, Update and Delete they call for.
    pub fn up(&self, inputs: Value) -> Result<Change, Failure> {
        self.step(&inputs, false).map(|(change, _)| change)
    }

    pub fn start_up(&self, inputs: Value) -> Pending<Result<Change, Failure>> {
        // Known from here on, so that the resource's messages can be told from others'.
        self.learn_token(&inputs);
        let resource = self.clone();
        in_background(move || resource.up(inputs))
    }

    /// `pulumi preview`: the change, and the outputs that the program would see.
    pub fn preview(&self, inputs: Value) -> Result<(Change, Value), Failure> {
        self.step(&inputs, true)
    }

    /// The checked inputs.
    pub fn check(&self, inputs: Value) -> Result<Value, Failure> {
        self.check_against(&self.tracked().map_or(json!({}), |state| state.inputs), &inputs)
    }

    /// Check, then Diff against the state.
    pub fn diff(&self, inputs: Value) -> Result<Diff, Failure> {
        self.diff_checked(&self.state(), &self.check(inputs)?)
    }

    /// `pulumi refresh`: the drift that it would show, or `None` if the object is gone and has left the state.
    /// An object that is not ready is no failure: see [`State::init_errors`].
    pub fn refresh(&self) -> Result<Option<Diff>, Failure> {
        let old = self.state();
        let mut new = match self.read(&old) {
            Err(Failure { partial: Some(state), .. }) => Some(*state),
            other => other?,
        };
        if let Some(new) = new.as_mut().filter(|new| new.inputs.is_null()) {
            new.inputs = old.inputs.clone();
        }
        self.set_state(new.clone());
        new.map(|new| self.diff_checked(&new, &old.inputs)).transpose()
    }

    /// Reads by ID alone, as `pulumi import` and `.get` do, and tracks what it finds. Needs [`Resource::with_token`].
    pub fn import(&self, id: &str) -> Result<Option<State>, Failure> {
        let state = self.read(&State { id: id.into(), ..State::default() })?;
        self.set_state(state.clone());
        Ok(state)
    }

    pub fn destroy(&self) -> Result<(), Failure> {
        self.delete(&self.state()).map(|()| self.set_state(None))
    }

    pub fn start_destroy(&self) -> Pending<Result<(), Failure>> {
        let resource = self.clone();
        in_background(move || resource.destroy())
    }

    /// What the plugin has logged about this resource.
    pub fn messages(&self) -> Vec<Message> {
        let urn = self.urn();
        self.provider.messages().into_iter().filter(|message| message.urn == urn).collect()
    }

    /// The texts of its status line.
    pub fn statuses(&self) -> Vec<String> {
        self.texts(|message| message.ephemeral && !message.text.is_empty())
    }

    pub fn warnings(&self) -> Vec<String> {
        self.texts(|message| message.severity == Severity::Warning)
    }

    /// Waits until a message about this resource contains `needle`, and gives that message.
    #[track_caller]
    pub fn wait_for_message(&self, needle: &str) -> Message {
        let start = std::time::Instant::now();
        testbed::eventually(needle, || {
            assert!(
                start.elapsed() < testbed::PATIENCE / 2,
                "{needle:?} is not among {:#?}",
                self.texts(|_| true)
            );
            self.messages().into_iter().find(|message| message.text.contains(needle))
        })
    }

    fn texts(&self, wanted: impl Fn(&Message) -> bool) -> Vec<String> {
        self.messages().into_iter().filter(wanted).map(|message| message.text).collect()
    }

    fn learn_token(&self, inputs: &Value) {
        if let (Token::FromInputs(token), Some(learnt)) =
            (&mut *self.token.lock().unwrap(), objects::token(inputs))
        {
            *token = learnt;
        }
    }

    fn step(&self, program: &Value, preview: bool) -> Result<(Change, Value), Failure> {
        let Some(old) = self.tracked() else {
            return Ok((
                Change::Create,
                self.create(self.check_against(&json!({}), program)?, preview)?,
            ));
        };
        let inputs = self.check_against(&old.inputs, program)?;
        let diff = self.diff_checked(&old, &inputs)?;
        match diff.change {
            Change::Replace => {
                let inputs = self.check_against(&json!({}), program)?;
                if diff.delete_before_replace && !preview {
                    self.destroy()?;
                }
                let outputs = self.create(inputs, preview)?;
                if !diff.delete_before_replace && !preview {
                    self.delete(&old)?;
                }
                Ok((Change::Replace, outputs))
            }
            Change::Same if old.init_errors.is_empty() => {
                Ok((Change::Same, self.record(Ok((old.id, old.outputs)), inputs, preview)?))
            }
            _ => Ok((Change::Update, self.update(old, inputs, preview)?)),
        }
    }

    /// Keeps what a step gave, be it partial state, and gives the outputs.
    fn record(
        &self,
        result: Result<(String, Value), Failure>,
        inputs: Value,
        preview: bool,
    ) -> Result<Value, Failure> {
        let state = match &result {
            Ok((id, outputs)) => Some(State {
                id: id.clone(),
                inputs,
                outputs: outputs.clone(),
                init_errors: Vec::new(),
            }),
            Err(failure) => failure.partial.clone().map(|state| State { inputs, ..*state }),
        };
        if let Some(state) = state.filter(|_| !preview) {
            assert!(!state.id.is_empty(), "the plugin gave no ID");
            self.set_state(Some(state));
        }
        result.map(|(_, outputs)| outputs)
    }

    fn check_against(&self, old: &Value, new: &Value) -> Result<Value, Failure> {
        self.learn_token(new);
        let random_seed = std::iter::repeat_with(|| fastrand::u8(..)).take(32).collect();
        let request = proto::CheckRequest {
            urn: self.urn(),
            olds: to_struct(old),
            news: to_struct(new),
            random_seed,
            autonaming: None,
        };
        let reply = block_on(self.provider.client().check(request))?.into_inner();
        Failure::unless_empty(reply.failures).map(|()| from_struct(reply.inputs))
    }

    pub fn diff_checked(&self, old: &State, inputs: &Value) -> Result<Diff, Failure> {
        let request = proto::DiffRequest {
            id: old.id.clone(),
            urn: self.urn(),
            olds: to_struct(&old.outputs),
            old_inputs: to_struct(&old.inputs),
            news: to_struct(inputs),
            ignore_changes: self.ignore_changes.clone(),
        };
        Ok(block_on(self.provider.client().diff(request))?.into_inner().into())
    }

    fn create(&self, inputs: Value, preview: bool) -> Result<Value, Failure> {
        let request = proto::CreateRequest {
            urn: self.urn(),
            properties: to_struct(&inputs),
            timeout: self.timeout,
            preview,
        };
        let reply =
            block_on(self.provider.client().create(request)).map(tonic::Response::into_inner);
        self.record(
            reply.map(|reply| (reply.id, from_struct(reply.properties))).map_err(Failure::from),
            inputs,
            preview,
        )
    }

    fn update(&self, old: State, inputs: Value, preview: bool) -> Result<Value, Failure> {
        let request = proto::UpdateRequest {
            id: old.id.clone(),
            urn: self.urn(),
            olds: to_struct(&old.outputs),
            old_inputs: to_struct(&old.inputs),
            news: to_struct(&inputs),
            timeout: self.timeout,
            ignore_changes: self.ignore_changes.clone(),
            preview,
        };
        let reply =
            block_on(self.provider.client().update(request)).map(tonic::Response::into_inner);
        self.record(
            reply.map(|reply| (old.id, from_struct(reply.properties))).map_err(Failure::from),
            inputs,
            preview,
        )
    }

    fn read(&self, old: &State) -> Result<Option<State>, Failure> {
        let (properties, inputs) = (to_struct(&old.outputs), to_struct(&old.inputs));
        let request = proto::ReadRequest {
            id: old.id.clone(),
            urn: self.urn(),
            properties,
            inputs,
            timeout: self.timeout,
        };
        let reply = block_on(self.provider.client().read(request))?.into_inner();
        let (inputs, outputs) = (from_struct(reply.inputs), from_struct(reply.properties));
        Ok((!reply.id.is_empty()).then_some(State {
            id: reply.id,
            inputs,
            outputs,
            init_errors: Vec::new(),
        }))
    }

    fn delete(&self, old: &State) -> Result<(), Failure> {
        let (properties, old_inputs) = (to_struct(&old.outputs), to_struct(&old.inputs));
        let request = proto::DeleteRequest {
            id: old.id.clone(),
            urn: self.urn(),
            properties,
            old_inputs,
            timeout: self.timeout,
        };
        Ok(block_on(self.provider.client().delete(request)).map(drop)?)
    }
}
