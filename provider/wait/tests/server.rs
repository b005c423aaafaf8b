//! An API server in memory, with one namespace, that can be made to misbehave.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use futures_util::{FutureExt, StreamExt, future, stream};
use provider_core::object::{Json, Object, ObjectRef};
use provider_core::readiness::LogSource;
use provider_core::readiness::deletion::Contents;
use provider_core::refusal::Refusal;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::cluster::{ApiError, ApiResource};
use crate::operation::Operation;
use crate::wait::Feeds;
use crate::wait::api::{Api, Collection, Events, Reply};

#[derive(Default)]
pub struct Server {
    feeds: Feeds,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    objects: BTreeMap<(String, String), Json>,
    /// The event at index `n` has the version `n + 1`.
    history: Vec<Json>,
    /// A watch can't start before this version.
    compacted: usize,
    watches: Vec<(String, UnboundedSender<Json>)>,
    /// Requests such as `watch Pod` or `log`, in order.
    requests: Vec<String>,
    /// The status code for each request that starts so. With 0 there is never an answer.
    pub faults: Vec<(&'static str, u16)>,
    /// Whether watches stay open but deliver nothing.
    pub mute: bool,
}

impl Server {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn put(&self, object: &Json) -> Json {
        self.record("MODIFIED", object.clone())
    }

    pub fn delete(&self, object: &Json) {
        self.record("DELETED", object.clone());
    }

    /// Ends every watch, and forgets the changes so far.
    pub fn restart(&self) {
        let mut state = self.state();
        state.watches.clear();
        state.compacted = state.history.len();
    }

    pub fn count(&self, request: &str) -> usize {
        self.state().requests.iter().filter(|it| it.starts_with(request)).count()
    }

    pub fn open_watches(&self) -> usize {
        self.state().watches.iter().filter(|(_, watch)| !watch.is_closed()).count()
    }

    fn record(&self, change: &str, mut object: Json) -> Json {
        let mut state = self.state();
        object["metadata"]["resourceVersion"] = (state.history.len() + 1).to_string().into();
        let ObjectRef { gvk, name, .. } = object.object_ref().unwrap();
        let event = json!({"type": change, "object": object});
        for (_, watch) in state.watches.iter().filter(|(kind, _)| *kind == gvk.kind && !state.mute)
        {
            let _ = watch.send(event.clone());
        }
        state.history.push(event);
        match change {
            "DELETED" => state.objects.remove(&(gvk.kind, name)),
            _ => state.objects.insert((gvk.kind, name), object.clone()),
        };
        object
    }

    fn answer<T: Send + 'static>(
        &self,
        request: String,
        reply: impl FnOnce(&mut State) -> T,
    ) -> Reply<'_, T> {
        let mut state = self.state();
        let fault =
            state.faults.iter().find(|(start, _)| request.starts_with(start)).map(|it| it.1);
        state.requests.push(request);
        match fault {
            None => future::ok(reply(&mut state)).boxed(),
            Some(0) => future::pending().boxed(),
            Some(code) => {
                let refusal = Box::new(Refusal::new(code, b"no"));
                future::err(ApiError::Refused { refusal, retry_after: None }).boxed()
            }
        }
    }
}

impl Api for Server {
    fn feeds(&self) -> &Feeds {
        &self.feeds
    }

    fn get<'a>(
        &'a self,
        _: &Operation,
        _: &ApiResource,
        object: &ObjectRef,
    ) -> Reply<'a, Option<Json>> {
        let key = (object.gvk.kind.clone(), object.name.clone());
        self.answer(format!("get {}", key.0), |state| state.objects.get(&key).cloned())
    }

    fn list<'a>(&'a self, collection: &Collection, limit: usize, token: &str) -> Reply<'a, Json> {
        let kind = &collection.resource.gvk.kind;
        let only =
            collection.field_selector.as_ref().and_then(|it| it.strip_prefix("metadata.name="));
        self.answer(format!("list {kind}"), |state| {
            let all = state.objects.iter().filter(|((its_kind, name), _)| {
                its_kind == kind && name.as_str() > token && only.is_none_or(|only| only == name)
            });
            let items: Vec<_> = all.map(|(_, object)| object).take(limit).collect();
            let next = items.get(limit - 1).and_then(|last| last.name());
            json!({"items": items, "metadata": {"resourceVersion": state.history.len().to_string(), "continue": next}})
        })
    }

    fn watch<'a>(&'a self, collection: &Collection, version: &str) -> Reply<'a, Events> {
        let (kind, version) = (&collection.resource.gvk.kind, version.parse().unwrap());
        self.answer(format!("watch {kind}"), |state| {
            let (sender, mut receiver) = unbounded_channel();
            let missed =
                state.history[version..].iter().filter(|it| it["object"]["kind"] == **kind);
            match version < state.compacted {
                true => sender.send(json!({"type": "ERROR", "object": {"code": 410}})).unwrap(),
                false if state.mute => {}
                false => missed.for_each(|event| sender.send(event.clone()).unwrap()),
            }
            state.watches.push((kind.clone(), sender));
            stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed()
        })
    }

    fn log<'a>(&'a self, _: Option<&str>, _: &LogSource) -> Reply<'a, String> {
        self.answer("log".into(), |_| "the password hunter22 was refused\n".into())
    }

    fn sample<'a>(&'a self, _: &Operation, _: &Contents) -> Reply<'a, Vec<Json>> {
        self.answer("sample".into(), |_| Vec::new())
    }
}
