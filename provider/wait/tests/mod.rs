//! The loop and its watches, on a paused clock.

mod crowds;
mod deadlines;
mod timers;
mod watches;

use provider_core::expression::Expression;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::call::Level;
use crate::testing::{Recorder, Server};

const CLAIM: &str = "v1 PersistentVolumeClaim";
const POD: &str = "v1 Pod";
const JOB: &str = "batch/v1 Job";

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn object(kind: &str, name: &str, status: Json) -> Json {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    json!({
        "apiVersion": api_version, "kind": kind, "status": status,
        "metadata": {"name": name, "namespace": "shop", "uid": name, "generation": 1},
    })
}

fn claim(name: &str, phase: &str) -> Json {
    object(CLAIM, name, json!({"phase": phase}))
}

fn with_condition(kind: &str, condition: &str, status: &str) -> Json {
    object(kind, "app", json!({"conditions": [{"type": condition, "status": status}]}))
}

fn waiting_for(expression: &str) -> Options {
    Options { wait_for: vec![Expression::parse(expression).unwrap()], ..Options::default() }
}

struct Scene {
    server: Arc<Server>,
    waiter: Arc<Waiter>,
    log: Arc<Recorder>,
    cancellation: CancellationToken,
    timeout: Duration,
}

/// How a wait ended, and after how long.
type Ended<T> = JoinHandle<(Result<T, Unready>, Duration)>;

impl Scene {
    fn new() -> Self {
        let server = Arc::new(Server::default());
        Self {
            waiter: Arc::new(Waiter::new(server.clone())),
            server,
            log: Arc::default(),
            cancellation: CancellationToken::new(),
            timeout: seconds(600),
        }
    }

    fn spawn<T: Send + 'static>(
        &self,
        copy: Json,
        wait: impl for<'a> FnOnce(
            &'a Subject<'a>,
            Json,
        ) -> futures_util::future::BoxFuture<'a, Result<T, Unready>>
        + Send
        + 'static,
    ) -> Ended<T> {
        let call = Call::new("urn", self.log.clone(), self.cancellation.clone());
        let call = call.with_timeout(Some(self.timeout));
        call.learn_secret_text("hunter22");
        let gvk = copy.gvk().unwrap();
        let resource =
            ApiResource { plural: gvk.kind.clone(), gvk, namespaced: true, has_status: true };
        let waiter = self.waiter.clone();
        tokio::spawn(async move {
            let started = Instant::now();
            (
                wait(&Subject::from_json(&waiter, &call, &resource, &copy), copy).await,
                started.elapsed(),
            )
        })
    }

    /// Writes the object and waits for it.
    fn apply(&self, object: &Json, options: Options) -> Ended<Json> {
        self.wait_on(self.server.put(object), options)
    }

    fn wait_on(&self, applied: Json, options: Options) -> Ended<Json> {
        self.spawn(applied, |subject, applied| {
            async move {
                subject
                    .until_ready(applied, &options, &|it| subject.call.status(it.to_string()))
                    .await
            }
            .boxed()
        })
    }

    fn delete(&self, mut object: Json) -> Ended<()> {
        object["metadata"]["deletionTimestamp"] = "now".into();
        object["metadata"]["finalizers"] = json!(["example.com/keep"]);
        self.spawn(self.server.put(&object), |subject, reply| {
            gone::until_gone(subject, reply).boxed()
        })
    }

    async fn later(&self, delay: u64, object: &Json) {
        sleep(seconds(delay)).await;
        self.server.put(object);
    }

    fn said(&self, level: Level) -> Vec<String> {
        self.log.said(level)
    }
}

async fn succeeds<T>(wait: Ended<T>) -> Duration {
    let (result, time) = wait.await.unwrap();
    assert_eq!(result.err().map(|it| it.message), None);
    time
}

async fn fails<T>(wait: Ended<T>) -> (String, Duration) {
    let (result, time) = wait.await.unwrap();
    (result.err().expect("the wait succeeded").message, time)
}
