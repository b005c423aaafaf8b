//! The API server's own record of who asked for what.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::{Value, json};

use crate::{Identity, text};

/// The group of every identity handed to a test. Only its requests are logged.
pub(crate) const GROUP: &str = "testbed:audited";

#[derive(Clone, Debug)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// The path with its query.
    pub uri: String,
    /// The plural name, and empty for discovery and the like.
    pub resource: String,
    pub name: String,
    pub status: u16,
    pub user_agent: String,
    pub received: jiff::Timestamp,
}

impl Request {
    /// Whether it asked for a change. A dry run does not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun=")
    }
}

pub(crate) fn policy() -> Value {
    let rules = json!([
        {"level": "Metadata", "userGroups": [GROUP], "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
        {"level": "Metadata", "userGroups": [GROUP]},
        {"level": "None"},
    ]);
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules})
}

/// The requests of `user`, in the order received.
pub(crate) fn read(log: &Path, user: &str) -> Vec<Request> {
    parse(&std::fs::read_to_string(log).unwrap_or_default(), user)
}

/// A position in the audit log. A long test reads only what is new with it, and not the whole log each time.
pub struct AuditCursor(File);

impl AuditCursor {
    pub(crate) fn at_end(log: &Path) -> AuditCursor {
        let mut file = File::open(log).expect("the API server has an audit log");
        file.seek(SeekFrom::End(0)).expect("the audit log is a file");
        AuditCursor(file)
    }

    /// What each of these users has asked since the last call, in the order received.
    pub fn next_requests<const N: usize>(&mut self, users: [&Identity; N]) -> [Vec<Request>; N] {
        let marks = users.map(Identity::mark_audit_log);
        let mut log = Vec::new();
        crate::until("the audit log", || {
            self.0.read_to_end(&mut log).expect("the audit log is readable");
            let log = String::from_utf8_lossy(&log);
            log.ends_with('\n') && marks.iter().all(|mark| log.contains(mark))
        });
        users.map(|identity| parse(&String::from_utf8_lossy(&log), &identity.user))
    }
}

fn parse(log: &str, user: &str) -> Vec<Request> {
    let needle = format!(r#""username":"{user}""#);
    let events = log
        .lines()
        .filter(|line| line.contains(&needle))
        .filter_map(|line| serde_json::from_str(line).ok());
    let mut requests: Vec<_> = events
        .map(|event: Value| Request {
            verb: text(&event["verb"]).into(),
            uri: text(&event["requestURI"]).into(),
            resource: text(&event["objectRef"]["resource"]).into(),
            name: text(&event["objectRef"]["name"]).into(),
            status: event["responseStatus"]["code"].as_u64().unwrap_or_default() as u16,
            user_agent: text(&event["userAgent"]).into(),
            received: text(&event["requestReceivedTimestamp"]).parse().unwrap_or_default(),
        })
        .collect();
    requests.sort_by_key(|request| request.received);
    requests
}
