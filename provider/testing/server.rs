//! An API server in memory, with one namespace. It serves reads and watches from its objects, and
//! answers each write from a script, since only a real server knows what a write does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use client::*;
use futures_util::{StreamExt, future, stream};
use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, Json, Object, ObjectRef};
use k8s::openapi::Document;
use k8s::refusal::Refusal;
use k8s::text::Foreign;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

#[derive(Default)]
pub struct Server(Mutex<State>);

#[derive(Default)]
pub struct State {
    objects: BTreeMap<(String, String), Json>,
    /// The event at index `n` has the version `n + 1`.
    history: Vec<Event>,
    /// A watch can't start before this version.
    compacted: usize,
    watches: Vec<(Collection, UnboundedSender<Event>)>,
    /// Requests such as `watch Pod` or `log`, in order.
    requests: Vec<String>,
    script: VecDeque<(String, Outcome)>,
    /// The name of each object that a list or a watch has returned.
    pub returned: Vec<String>,
    /// The body of each write, in order.
    pub bodies: Vec<Json>,
    /// The status code for each read that starts so. With 0 there is never an answer.
    pub faults: Vec<(&'static str, u16)>,
    /// Whether watches stay open but deliver nothing.
    pub mute: bool,
}

/// What the server does with a scripted write.
enum Outcome {
    /// It gives this reply, and its objects stay as they are.
    Reply(Result<Json, FailedWrite>),
    /// It stores the object that this function makes of the request's body, and replies with that.
    Store(Box<dyn FnOnce(&Json) -> Json + Send>),
    /// It removes this object, and replies with a Status of success.
    Remove(Json),
}

impl State {
    fn send(&mut self, collection: &Collection, watch: &UnboundedSender<Event>, event: &Event) {
        let (Event::Changed(object) | Event::Deleted(object)) = event;
        if !self.mute && selects(collection, object) && watch.send(event.clone()).is_ok() {
            self.returned.extend(object.name().map(Into::into));
        }
    }
}

/// It knows only selectors of the form `a=b,c=d`.
fn selects(collection: &Collection, object: &Json) -> bool {
    fn terms(selector: &Option<String>) -> impl Iterator<Item = (&str, &str)> {
        selector.iter().flat_map(|it| it.split(',')).map(|it| it.split_once('=').unwrap())
    }
    let field = |path: &str| path.split('.').fold(object, |value, key| &value[key]);
    object["kind"] == collection.resource.gvk.kind
        && terms(&collection.label_selector).all(|(key, value)| object.label(key) == Some(value))
        && terms(&collection.field_selector).all(|(path, value)| field(path) == value)
}

impl Server {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn put(&self, object: &Json) -> Json {
        self.record(Event::Changed, object.clone())
    }

    pub fn remove(&self, object: &Json) {
        self.record(Event::Deleted, object.clone());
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

    /// Expects a write such as `dry-run apply Service` after those that are scripted already.
    pub fn script(&self, request: &str, reply: Result<Json, FailedWrite>) {
        self.state().script.push_back((request.into(), Outcome::Reply(reply)));
    }

    /// Expects a write, and then has the object that `result` makes of the request's body.
    pub fn script_stored(
        &self,
        request: &str,
        result: impl FnOnce(&Json) -> Json + Send + 'static,
    ) {
        self.state().script.push_back((request.into(), Outcome::Store(Box::new(result))));
    }

    /// Expects the delete of this object, and then no longer has it.
    pub fn script_deleted(&self, object: &Json) {
        let request = format!("delete {}", object["kind"].as_str().unwrap());
        self.state().script.push_back((request, Outcome::Remove(object.clone())));
    }

    /// The scripted writes that have not been made.
    pub fn unused_script(&self) -> Vec<String> {
        self.state().script.iter().map(|(request, _)| request.clone()).collect()
    }

    fn record(&self, change: fn(Json) -> Event, mut object: Json) -> Json {
        let mut state = self.state();
        object["metadata"]["resourceVersion"] = (state.history.len() + 1).to_string().into();
        let ObjectRef { gvk, name, .. } = object.object_ref().unwrap();
        let event = change(object.clone());
        for (collection, watch) in state.watches.clone() {
            state.send(&collection, &watch, &event);
        }
        state.history.push(event.clone());
        match event {
            Event::Deleted(_) => state.objects.remove(&(gvk.kind, name)),
            Event::Changed(object) => state.objects.insert((gvk.kind, name), object),
        };
        object
    }

    /// Takes note of a request, and fails it if a fault is set for it.
    async fn receive(&self, budget: &Budget, request: String) -> Result<(), Error> {
        let fault = self.state().faults.iter().find(|it| request.starts_with(it.0)).map(|it| it.1);
        self.state().requests.push(request);
        match fault {
            None => Ok(()),
            Some(0) => budget.within(future::pending()).await?,
            Some(code) => Err(Error::Refused {
                refusal: Box::new(Refusal::new(code, b"no", &Default::default())),
                retry_after: None,
            }),
        }
    }

    fn scripted(&self, request: String, body: Json) -> Result<Json, FailedWrite> {
        let mut state = self.state();
        let (expected, outcome) =
            state.script.pop_front().unwrap_or_else(|| panic!("{request} is not scripted"));
        assert_eq!(request, expected);
        state.requests.push(request);
        state.bodies.push(body.clone());
        drop(state);
        match outcome {
            Outcome::Reply(reply) => reply,
            Outcome::Store(result) => Ok(self.put(&result(&body))),
            Outcome::Remove(object) => {
                self.remove(&object);
                Ok(serde_json::json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}))
            }
        }
    }

    fn write(&self, verb: &str, write: Write) -> Result<Written, FailedWrite> {
        let prefix = if write.dry_run { "dry-run " } else { "" };
        let request = format!("{prefix}{verb} {}", write.object.resource.gvk.kind);
        Ok(Written { object: self.scripted(request, write.body.clone())?, warnings: Vec::new() })
    }
}

#[async_trait]
impl Api for Server {
    async fn get(&self, budget: &Budget, object: Address<'_>) -> Result<Option<Json>, Error> {
        let key = (object.resource.gvk.kind.clone(), object.name.into());
        self.receive(budget, format!("get {}", key.0)).await?;
        Ok(self.state().objects.get(&key).cloned())
    }

    async fn list(
        &self,
        budget: &Budget,
        collection: &Collection,
        options: ListOptions<'_>,
    ) -> Result<Page, Error> {
        let (kind, limit) = (&collection.resource.gvk.kind, options.limit.unwrap_or(usize::MAX));
        self.receive(budget, format!("list {kind}")).await?;
        let mut state = self.state();
        let mut all = (state.objects.values())
            .filter(|it| it.name() > options.continue_token && selects(collection, it));
        let mut items: Vec<_> = all.by_ref().take(limit).cloned().collect();
        let continue_token = all.next().and(items.last()).and_then(Object::name).map(Into::into);
        if options.metadata_only {
            let is_kept = |key: &str| ["apiVersion", "kind", "metadata"].contains(&key);
            let objects = items.iter_mut().filter_map(Json::as_object_mut);
            objects.for_each(|object| object.retain(|key, _| is_kept(key)));
        }
        state.returned.extend(items.iter().filter_map(Object::name).map(Into::into));
        Ok(Page { items, continue_token, resource_version: state.history.len().to_string() })
    }

    async fn names(&self, budget: &Budget, collection: &Collection) -> Result<Vec<String>, Error> {
        let page = self.list(budget, collection, ListOptions::default()).await?;
        Ok(page.items.iter().filter_map(Object::name).map(Into::into).collect())
    }

    async fn watch(&self, collection: &Collection, version: &str) -> Result<Events, Error> {
        let (kind, version) = (&collection.resource.gvk.kind, version.parse().unwrap());
        self.receive(&Budget::once(), format!("watch {kind}")).await?;
        let mut state = self.state();
        if version < state.compacted {
            return Ok(stream::empty().boxed());
        }
        let (sender, mut receiver) = unbounded_channel();
        let missed = state.history[version..].to_vec();
        for event in missed {
            state.send(collection, &sender, &event);
        }
        state.watches.retain(|(_, watch)| !watch.is_closed());
        state.watches.push((collection.clone(), sender));
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed())
    }

    async fn logs(
        &self,
        budget: &Budget,
        _: &ObjectRef,
        _: LogOptions<'_>,
    ) -> Result<Foreign, Error> {
        self.receive(budget, "log".into()).await?;
        Ok("the password hunter22 was refused\n".into())
    }

    async fn api_versions(&self, _: &Budget) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    async fn resources(&self, _: &Budget, _: &str) -> Result<Vec<ApiResource>, Error> {
        Ok(Vec::new())
    }

    async fn resolve(&self, budget: &Budget, gvk: &Gvk) -> Result<Option<ApiResource>, Error> {
        self.receive(budget, format!("resolve {}", gvk.kind)).await?;
        Ok(self.cached(gvk))
    }

    /// It serves the built-in kinds, and no others.
    fn cached(&self, gvk: &Gvk) -> Option<ApiResource> {
        let namespaced = kinds::scope(gvk)? == Scope::Namespaced;
        Some(ApiResource {
            gvk: gvk.clone(),
            plural: gvk.kind.clone(),
            namespaced,
            has_status: true,
        })
    }

    fn forget(&self, _: &Gvk) {}

    fn forget_schemas(&self, _: &str) {}

    async fn version(&self, budget: &Budget) -> Result<String, Error> {
        self.receive(budget, "version".into()).await.map(|()| "v1.34.0".into())
    }

    async fn openapi(&self, budget: &Budget, _: &Gvk) -> Result<Arc<Document>, Error> {
        self.receive(budget, "openapi".into()).await.map(|()| Arc::default())
    }

    async fn is_local(&self, _: &Budget, _: &Gvk) -> Result<bool, Error> {
        Ok(true)
    }

    fn has_answered(&self) -> bool {
        true
    }
}

#[async_trait]
impl Mutations for Server {
    async fn create(&self, _: &Budget, write: Write<'_>) -> Result<Written, FailedWrite> {
        self.write("create", write)
    }

    async fn apply(&self, _: &Budget, write: Write<'_>, _: bool) -> Result<Written, FailedWrite> {
        self.write("apply", write)
    }

    async fn update(&self, _: &Budget, write: Write<'_>) -> Result<Written, FailedWrite> {
        self.write("update", write)
    }

    async fn patch(&self, _: &Budget, write: Write<'_>) -> Result<Written, FailedWrite> {
        self.write("patch", write)
    }

    async fn strategic_patch(&self, _: &Budget, write: Write<'_>) -> Result<Written, FailedWrite> {
        self.write("strategic patch", write)
    }

    async fn delete(
        &self,
        _: &Budget,
        object: Address<'_>,
        options: &DeleteOptions,
    ) -> Result<Option<Json>, Error> {
        let reply = self
            .scripted(format!("delete {}", object.resource.gvk.kind), serde_json::json!(options))?;
        Ok(Some(reply).filter(|reply| !reply.is_null()))
    }
}
