//! The loop behind the kubelet and the load balancer, with which a test can also play an operator.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{Client, text};

const TICK: Duration = Duration::from_millis(50);

/// When an object wants to be looked at again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    OnChange,
    Soon,
}

/// Watches a collection on threads of its own, until dropped.
pub struct Controller {
    stopped: Arc<AtomicBool>,
}

impl Controller {
    /// Calls `reconcile` with each object of `collection` (a path such as `/api/v1/pods`) when it changes, and with
    /// how long ago the object was first seen. An error is taken to be passing, and the object is tried again.
    pub fn start(
        client: &Client,
        collection: &str,
        mut reconcile: impl FnMut(&Client, &Value, Duration) -> anyhow::Result<Next> + Send + 'static,
    ) -> Controller {
        let stopped = Arc::new(AtomicBool::new(false));
        let events = watch_forever(client.clone(), collection.to_owned(), stopped.clone());
        let (client, is_stopped) = (client.clone(), stopped.clone());
        thread::spawn(move || {
            let mut first_seen = HashMap::new();
            let mut due: HashMap<String, (Value, Instant)> = HashMap::new();
            while !is_stopped.load(Ordering::Relaxed) {
                let patience = if due.is_empty() { Duration::from_secs(1) } else { TICK };
                for mut event in events.recv_timeout(patience).into_iter().chain(events.try_iter())
                {
                    let uid = text(&event["object"]["metadata"]["uid"]).to_owned();
                    if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                        first_seen.entry(uid.clone()).or_insert_with(Instant::now);
                        due.insert(uid, (event["object"].take(), Instant::now()));
                    } else {
                        first_seen.remove(&uid);
                        due.remove(&uid);
                    }
                }
                due.retain(|uid, (object, at)| {
                    if *at > Instant::now() {
                        return true;
                    }
                    *at = Instant::now() + TICK;
                    !is_stopped.load(Ordering::Relaxed)
                        && !matches!(
                            reconcile(&client, object, first_seen[uid].elapsed()),
                            Ok(Next::OnChange)
                        )
                });
            }
        });
        Controller { stopped }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
    }
}

fn watch_forever(
    client: Client,
    collection: String,
    stopped: Arc<AtomicBool>,
) -> mpsc::Receiver<Value> {
    let (sender, events) = mpsc::channel();
    thread::spawn(move || {
        while !stopped.load(Ordering::Relaxed) {
            // A test may have stopped the API server, so a watch that cannot start is no news.
            for event in client.watch(&collection).into_iter().flatten() {
                if event["type"] == "ERROR" {
                    eprintln!("testbed: the watch of {collection} failed: {}", event["object"]);
                } else if sender.send(event).is_err() {
                    return;
                }
            }
            thread::sleep(TICK * 4);
        }
    });
    events
}
