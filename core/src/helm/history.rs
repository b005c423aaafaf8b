//! A release's revisions, by the labels of the Secrets or ConfigMaps that hold their records.

use k8s::object::{Json, Object};
use serde_json::json;

use super::ownership::GO_MANAGER;
use super::record::Status;
use crate::resource::ownership::writers;

/// `<digest of the URN>-<revision>`. Helm copies labels to its next record, where the number no longer fits.
const RESOURCE: &str = "pulumi-revision";
const OWNER: &str = "pulumi-owner";
const ROLLBACK: &str = "pulumi-rollback";
/// It changes every few seconds while a run is at work on the revision.
pub const HEARTBEAT: &str = "pulumi-heartbeat";
/// The [`HEARTBEAT`] of an uninstall that has given up.
pub const STOPPED: &str = "stopped";

/// The resource that has made a revision, or that is about to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    /// A digest of its URN, which is all that a create has to go by.
    resource: String,
    /// A random ID in its outputs, which outlasts a new URN. Go and older releases have none.
    pub owner: Option<String>,
}

impl Author {
    pub fn new(urn: &str, owner: Option<String>) -> Self {
        Self { resource: crate::stored_text::digest(urn, 6), owner }
    }

    pub fn is(&self, other: &Self) -> bool {
        match (&self.owner, &other.owner) {
            (Some(own), Some(others)) => own == others,
            _ => self.has_urn_of(other),
        }
    }

    pub fn has_urn_of(&self, other: &Self) -> bool {
        self.resource == other.resource
    }

    /// Our labels for a record, as a merge patch.
    pub fn labels(&self, number: u64, status: Status) -> Json {
        let is_rollback = (status == Status::PendingRollback).then_some("true");
        json!({RESOURCE: format!("{}-{number}", self.resource), OWNER: self.owner, ROLLBACK: is_rollback})
    }
}

/// One revision, without its record.
#[derive(Clone, Debug)]
pub struct Entry {
    pub number: u64,
    pub status: Status,
    /// `None` for Helm itself, or Go.
    pub author: Option<Author>,
    /// An object with only the `metadata`.
    pub object: Json,
}

/// How to tell whether the run behind an unfinished revision is still alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Dead,
    ByHeartbeat,
    /// Go and older releases give up after the release's timeout.
    ByAge,
    /// Helm may have been given any timeout.
    Unknown,
}

impl Entry {
    pub fn of(stored: &Json) -> Option<Self> {
        let number = stored.label("version")?.parse().ok()?;
        let resource = stored.label(RESOURCE).and_then(|it| it.strip_suffix(&format!("-{number}")));
        let owner = stored.label(OWNER).map(String::from);
        Some(Self {
            number,
            status: Status::named(stored.label("status")),
            author: resource.map(|resource| Author { resource: resource.into(), owner }),
            object: json!({"metadata": stored["metadata"]}),
        })
    }

    pub fn has_urn_of(&self, author: &Author) -> bool {
        self.author.as_ref().is_some_and(|it| it.has_urn_of(author))
    }

    pub fn heartbeat(&self) -> Option<&str> {
        self.author.as_ref().and(self.object.label(HEARTBEAT))
    }

    pub fn liveness(&self, own: &Author) -> Liveness {
        match self.heartbeat() {
            Some(STOPPED) => Liveness::Dead,
            Some(_) => Liveness::ByHeartbeat,
            // An uninstall keeps the labels of the revision, whoever runs it.
            None if self.status == Status::Uninstalling => Liveness::Unknown,
            // Pulumi runs one update of a stack at a time.
            None if self.has_urn_of(own) => Liveness::Dead,
            None if self.author.is_some() || writers(&self.object).contains(&GO_MANAGER) => {
                Liveness::ByAge
            }
            None => Liveness::Unknown,
        }
    }

    /// The labels that the next record inherits: those that a user gave to `helm --labels`.
    pub fn custom_labels(&self) -> Json {
        const OF_HELM: [&str; 6] =
            ["name", "owner", "status", "version", "createdAt", "modifiedAt"];
        let mut labels = self.object["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        labels.retain(|key, _| !OF_HELM.contains(&key.as_str()));
        labels.into()
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default)]
pub struct History(Vec<Entry>);

impl History {
    pub fn of(stored: &[Json]) -> Self {
        let mut entries: Vec<_> = stored.iter().filter_map(Entry::of).collect();
        entries.sort_by_key(|entry| entry.number);
        Self(entries)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    pub fn latest(&self) -> Option<&Entry> {
        self.0.last()
    }

    /// Takes note of a write to the latest revision.
    pub fn set_latest(&mut self, stored: &Json) {
        if let (Some(latest), Some(entry)) = (self.0.last_mut(), Entry::of(stored)) {
            *latest = entry;
        }
    }

    pub fn next_number(&self) -> u64 {
        self.latest().map_or(0, |entry| entry.number) + 1
    }

    /// Helm's own upgrades and rollbacks leave a release with the resource that had it.
    pub fn author(&self) -> Option<&Author> {
        self.0.iter().rev().find_map(|entry| entry.author.as_ref())
    }

    /// Whether another resource has installed the release, or has updated it since an import.
    pub fn is_anothers(&self, own: &Author) -> bool {
        self.author().is_some_and(|it| it.owner.is_some() && !it.is(own))
    }

    /// The revision that an upgrade starts from, and the failed ones since.
    pub fn since_deployed(&self) -> &[Entry] {
        let deployed = self.0.iter().rposition(|entry| entry.status == Status::Deployed);
        &self.0[deployed.unwrap_or(self.0.len().saturating_sub(1))..]
    }

    /// The revisions whose place a new one takes. For an upgrade, that is also a failed one that it starts from.
    pub fn superseded_by(&self, is_upgrade: bool) -> Vec<&Entry> {
        let base = self
            .since_deployed()
            .first()
            .filter(|it| is_upgrade || it.status == Status::Uninstalled);
        let is_base = |entry: &Entry| base.is_some_and(|it| it.number == entry.number);
        self.0.iter().filter(|it| it.status == Status::Deployed || is_base(it)).collect()
    }

    /// Those that a run has left deployed, which was killed between its last two writes.
    pub fn not_superseded(&self) -> Vec<&Entry> {
        let Some((_, older)) = self
            .0
            .split_last()
            .filter(|(it, _)| it.status == Status::Deployed && it.author.is_some())
        else {
            return Vec::new();
        };
        older.iter().filter(|it| it.status == Status::Deployed).collect()
    }

    /// What `atomic` goes back to.
    pub fn last_good(&self) -> Option<&Entry> {
        self.0.iter().rev().find(|it| matches!(it.status, Status::Deployed | Status::Superseded))
    }

    /// The oldest revisions, which make room for one more. A limit of 0 keeps all, and the deployed one always stays.
    pub fn excess(&self, limit: usize) -> Vec<&Entry> {
        let deployed = self.since_deployed().first().filter(|it| it.status == Status::Deployed);
        let count = if limit == 0 { 0 } else { (self.0.len() + 1).saturating_sub(limit) };
        self.0
            .iter()
            .filter(|it| deployed.is_none_or(|kept| kept.number != it.number))
            .take(count)
            .collect()
    }

    /// Whether a killed run has taken the release past the `stored` revision, or it is gone.
    pub fn is_ahead_of(&self, stored: u64, own: &Author) -> bool {
        let Some(latest) = self.latest() else { return true };
        let is_own = latest.author.as_ref().is_some_and(|it| it.is(own));
        match latest.status {
            Status::Uninstalling | Status::Uninstalled => true,
            Status::Deployed if latest.object.label(ROLLBACK).is_some() => false,
            Status::Deployed => is_own && latest.number > stored,
            _ => is_own,
        }
    }
}
