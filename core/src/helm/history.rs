//! A release's revisions, by the labels of the Secrets or ConfigMaps that hold their records.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s::managed_fields::{entries, manager, owns_field};
use k8s::object::{Json, Object, ObjectRef, text};
use serde_json::json;

use super::ownership::is_go_record_writer;
use super::record::Status;

/// The label whose value is `<digest of the URN>-<revision>`. Helm copies labels to its next
/// record, where the number no longer fits. So a record that Helm has made is not taken for ours.
const RESOURCE: &str = "pulumi-revision";
/// The label with [`Author::owner`].
const OWNER: &str = "pulumi-owner";
/// How the [`Author::owner`] of a create starts that has adopted a release.
const ADOPTED: &str = "adopted-";
/// The label that marks a revision which `atomic` has made to roll back.
const ROLLBACK: &str = "pulumi-rollback";
/// The label with the random ID of the run that is at work on an unfinished revision, or that holds a lock.
pub const RUN: &str = "pulumi-run";
/// The label of an unfinished revision whose run holds the release's lock for as long as it is alive.
const LOCKED: &str = "pulumi-locked";
/// The label that released format 2 changes every few seconds while it is at work on a revision.
const HEARTBEAT: &str = "pulumi-heartbeat";
/// The [`HEARTBEAT`] of an uninstall that has given up.
const STOPPED: &str = "stopped";
/// How each [`job_label`] starts.
const JOB: &str = "pulumi-job-";

/// The label in which a revision keeps the UID of this Job, with this pod template, once it has written it.
pub fn job_label(job: &ObjectRef, manifest: &Json) -> String {
    let identity = format!("{} {}", job.key(), manifest["spec"]["template"]);
    format!("{JOB}{}", crate::stored_text::digest(identity, 16))
}

/// The labels of a revision that this run is at work on, as a merge patch.
pub fn run_labels(run_id: &str, is_locked: bool) -> Json {
    json!({RUN: run_id, LOCKED: is_locked.then_some("true"), HEARTBEAT: null})
}

/// The merge patch for the labels of a revision that no run is at work on any more.
pub fn without_run_labels() -> Json {
    json!({RUN: null, LOCKED: null, HEARTBEAT: null})
}

/// Whether the `stored` revision is as a write of this status and this merge patch of its labels leaves it.
pub fn shows_write(stored: &Json, status: Status, labels: &Json) -> bool {
    let mut labels = labels.as_object().into_iter().flatten();
    stored.label("status") == Some(status.name())
        && labels.all(|(key, value)| stored.label(key) == value.as_str())
}

/// The Pulumi resource that has made a revision, or that is about to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    /// A digest of its URN, which is all that a create has to go by.
    resource: String,
    /// A random ID in its outputs, which outlasts a new URN. State that the Go plugin or an older
    /// version of this one wrote has none.
    pub owner: Option<String>,
}

impl Author {
    pub fn new(urn: &str, owner: Option<String>) -> Self {
        Self { resource: crate::stored_text::digest(urn, 6), owner }
    }

    /// The same resource, as a create that adopts a release which was installed under its URN.
    pub fn adopting(self) -> Self {
        Self { owner: self.owner.map(|id| format!("{ADOPTED}{id}")), ..self }
    }

    /// Whether both are the same resource: by their owner IDs if both have one, and else by their
    /// URNs. The URN proves nothing after an adoption, since the old half of a replacement has it too.
    pub fn is_same_resource(&self, other: &Self) -> bool {
        match (&self.owner, &other.owner) {
            (Some(own), Some(others)) => own == others,
            (Some(id), None) | (None, Some(id)) if id.starts_with(ADOPTED) => false,
            _ => self.has_urn_of(other),
        }
    }

    pub fn has_urn_of(&self, other: &Self) -> bool {
        self.resource == other.resource
    }

    pub fn digest_of_urn(&self) -> &str {
        &self.resource
    }

    /// Our labels for a record, as a merge patch.
    pub fn labels(&self, number: u64, status: Status) -> Json {
        let is_rollback = (status == Status::PendingRollback).then_some("true");
        json!({RESOURCE: format!("{}-{number}", self.resource), OWNER: self.owner, ROLLBACK: is_rollback})
    }
}

/// One revision, as the labels of its Secret or ConfigMap describe it. The record itself is not
/// loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub number: u64,
    pub status: Status,
    /// `None` if Helm itself, or the Go plugin, has made the revision.
    pub author: Option<Author>,
    /// The Secret or ConfigMap, with only its `metadata`.
    pub object: Json,
}

/// How to detect whether the run behind an unfinished revision is still alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// The run is known to have ended.
    Dead,
    /// Released format 2 is alive for as long as it keeps changing the record's labels.
    ByHeartbeat,
    /// The Go plugin and older versions of this one give up after the release's timeout.
    ByAge,
    /// There is no way to detect it, since Helm may have been given any timeout.
    Unknown,
}

/// What somebody else has done to a release, while this run was at work on its latest revision.
#[derive(Debug, PartialEq, Eq)]
pub enum OutsideChange<'a> {
    /// They have made this revision, or have given ours this status.
    Recorded(&'a Entry),
    Deleted,
}

impl Entry {
    /// Reads the labels of a Secret or a ConfigMap. `None` if it has no revision number.
    pub fn of(stored: &Json) -> Option<Self> {
        let number = stored.label("version")?.parse().ok()?;
        let resource =
            stored.label(RESOURCE).and_then(|label| label.strip_suffix(&format!("-{number}")));
        let owner = stored.label(OWNER).map(String::from);
        Some(Self {
            number,
            status: Status::named(stored.label("status")),
            author: resource.map(|resource| Author { resource: resource.into(), owner }),
            object: json!({"metadata": stored["metadata"]}),
        })
    }

    /// Whether a resource with the URN of `author` has made this revision.
    pub fn has_urn_of(&self, author: &Author) -> bool {
        self.author.as_ref().is_some_and(|own| own.has_urn_of(author))
    }

    /// One of our labels, unless Helm has only copied it from an earlier revision.
    fn own_label(&self, key: &str) -> Option<&str> {
        self.author.as_ref().and(self.object.label(key))
    }

    /// Whether a Pulumi program has written the revision, with this plugin or with the Go plugin.
    fn is_made_by_pulumi(&self) -> bool {
        self.author.is_some()
            || entries(&self.object).iter().any(|entry| is_go_record_writer(manager(entry)))
    }

    /// Whether the Go plugin has given the revision its status.
    fn is_last_written_by_go(&self) -> bool {
        entries(&self.object).iter().any(|entry| {
            is_go_record_writer(manager(entry))
                && owns_field(entry, &["metadata", "labels", "status"])
        })
    }

    /// Who has given the revision its status, as the subject of a sentence.
    pub fn last_writer(&self) -> &'static str {
        let is_uninstall = matches!(self.status, Status::Uninstalling | Status::Uninstalled);
        if self.is_last_written_by_go() {
            "a run of Pulumi with the Go plugin"
        } else if self.author.is_some() && !is_uninstall {
            "another run of Pulumi"
        } else {
            "somebody with `helm`"
        }
    }

    /// When the Secret or ConfigMap was last written, by the server's clock.
    pub fn written_at(&self) -> Option<Timestamp> {
        let writes = entries(&self.object).iter().map(|entry| &entry["time"]);
        let times = writes.chain([&self.object["metadata"]["creationTimestamp"]]);
        times.filter_map(|time| text(time)?.parse().ok()).max()
    }

    /// How the resource `own` can detect whether somebody still works on this unfinished revision,
    /// once no other run holds the release's lock.
    pub fn liveness(&self, own: &Author) -> Liveness {
        match self.own_label(HEARTBEAT) {
            Some(STOPPED) => return Liveness::Dead,
            Some(_) => return Liveness::ByHeartbeat,
            None => {}
        }
        // An uninstall keeps the labels of the revision, whoever runs it.
        let names_its_run = self.status != Status::Uninstalling || self.own_label(RUN).is_some();
        if self.is_last_written_by_go() {
            Liveness::ByAge
        } else if self.author.is_none() || !names_its_run {
            Liveness::Unknown
        } else if self.own_label(LOCKED).is_some() || self.has_urn_of(own) {
            // The run has given up its lock, or was of this stack, of which Pulumi runs one update at a time.
            Liveness::Dead
        } else {
            Liveness::ByAge
        }
    }

    /// If this is an install or an upgrade of ours that has failed or is still pending: the UID of each Job
    /// with a time to live that it or the failed ones before it have written, by its [`job_label`].
    pub fn started_jobs(&self) -> BTreeMap<String, String> {
        let may_be_retried =
            matches!(self.status, Status::Failed | Status::PendingInstall | Status::PendingUpgrade);
        if !may_be_retried || self.author.is_none() || self.object.label(ROLLBACK).is_some() {
            return BTreeMap::new();
        }
        let labels = self.object["metadata"]["labels"].as_object().into_iter().flatten();
        labels
            .filter(|(key, _)| key.starts_with(JOB))
            .filter_map(|(key, uid)| Some((key.clone(), uid.as_str()?.into())))
            .collect()
    }

    /// The labels that the next record inherits: those that a user gave to `helm --labels`, and those of
    /// the [started Jobs](Self::started_jobs).
    pub fn inherited_labels(&self) -> Json {
        const OF_HELM: [&str; 6] =
            ["name", "owner", "status", "version", "createdAt", "modifiedAt"];
        let mut labels = self.object["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        labels.retain(|key, _| !OF_HELM.contains(&key.as_str()) && !key.starts_with(JOB));
        labels.extend(self.started_jobs().into_iter().map(|(key, uid)| (key, uid.into())));
        labels.into()
    }
}

/// All revisions of a release, oldest first.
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

    /// Replaces the latest entry, after a write to its Secret or ConfigMap has returned `stored`.
    pub fn set_latest(&mut self, stored: &Json) {
        if let (Some(latest), Some(entry)) = (self.0.last_mut(), Entry::of(stored)) {
            *latest = entry;
        }
    }

    pub fn next_number(&self) -> u64 {
        self.latest().map_or(0, |entry| entry.number) + 1
    }

    /// What has happened since `ours` was the latest revision, if anything.
    pub fn outside_change(&self, ours: &Entry) -> Option<OutsideChange<'_>> {
        let Some(latest) = self.latest().filter(|latest| latest.number >= ours.number) else {
            // An uninstall may delete its own records, along with their Namespace.
            let is_own_work = ours.status == Status::Uninstalling;
            return (!is_own_work).then_some(OutsideChange::Deleted);
        };
        let is_same = latest.object.uid() == ours.object.uid()
            && latest.number == ours.number
            && latest.status == ours.status;
        (!is_same).then_some(OutsideChange::Recorded(latest))
    }

    /// The last Pulumi resource that has made a revision. Helm's own upgrades and rollbacks leave a
    /// release with the resource that had it.
    pub fn author(&self) -> Option<&Author> {
        self.0.iter().rev().find_map(|entry| entry.author.as_ref())
    }

    /// Whether a Pulumi program has written any of the revisions.
    pub fn is_made_by_pulumi(&self) -> bool {
        self.0.iter().any(Entry::is_made_by_pulumi)
    }

    /// Whether another resource has installed the release, or has updated it since an import.
    pub fn belongs_to_another(&self, own: &Author) -> bool {
        self.author().is_some_and(|author| author.owner.is_some() && !author.is_same_resource(own))
    }

    /// The revision that an upgrade starts from, and the failed ones since. An upgrade starts from the
    /// last deployed revision, or from the latest one if none is deployed.
    pub fn since_deployed(&self) -> &[Entry] {
        let deployed = self.0.iter().rposition(|entry| entry.status == Status::Deployed);
        let latest = self.0.len().saturating_sub(1);
        &self.0[deployed.unwrap_or(latest)..]
    }

    /// The revisions that become `superseded` once a new one is deployed: each deployed one, and the
    /// one that the operation starts from if that is uninstalled or the operation is an upgrade.
    pub fn to_supersede(&self, is_upgrade: bool) -> Vec<&Entry> {
        let base = self.since_deployed().first();
        let base = base.filter(|base| is_upgrade || base.status == Status::Uninstalled);
        let is_base = |entry: &Entry| base.is_some_and(|base| base.number == entry.number);
        self.0.iter().filter(|entry| entry.status == Status::Deployed || is_base(entry)).collect()
    }

    /// The older revisions that still say `deployed`, because our run was killed after it had
    /// deployed the latest one and before it had superseded them.
    pub fn not_superseded(&self) -> Vec<&Entry> {
        let Some((latest, older)) = self.0.split_last() else { return Vec::new() };
        if latest.status != Status::Deployed || latest.author.is_none() {
            return Vec::new();
        }
        older.iter().filter(|entry| entry.status == Status::Deployed).collect()
    }

    /// Whether any revision may have come up.
    pub fn may_have_come_up(&self) -> bool {
        !self.rollback_candidates().is_empty()
    }

    /// The revisions to which `atomic` may roll back, newest first: the deployed one, or else the
    /// superseded ones.
    ///
    /// A `helm rollback` that fails marks the revision before it as superseded, even if that has
    /// failed too. Only its [record](super::record::Record::has_failed) still shows that.
    pub fn rollback_candidates(&self) -> Vec<&Entry> {
        match self.0.iter().rfind(|entry| entry.status == Status::Deployed) {
            Some(deployed) => vec![deployed],
            None => {
                self.0.iter().rev().filter(|entry| entry.status == Status::Superseded).collect()
            }
        }
    }

    /// The oldest revisions, which must be deleted so that one more fits within `limit`. A limit of 0
    /// keeps all, and the deployed revision always stays.
    pub fn excess(&self, limit: usize) -> Vec<&Entry> {
        if limit == 0 {
            return Vec::new();
        }
        let deployed = self.since_deployed().first().filter(|base| base.status == Status::Deployed);
        let may_delete = |entry: &&Entry| deployed.is_none_or(|kept| kept.number != entry.number);
        let count = (self.0.len() + 1).saturating_sub(limit);
        self.0.iter().filter(may_delete).take(count).collect()
    }

    /// Whether a killed run of the resource `own` has taken the release past the revision that is
    /// `stored` in the state, or the release is gone.
    pub fn is_ahead_of(&self, stored: u64, own: &Author) -> bool {
        let Some(latest) = self.latest() else { return true };
        let is_own = latest.author.as_ref().is_some_and(|author| author.is_same_resource(own));
        match latest.status {
            Status::Uninstalling | Status::Uninstalled => true,
            Status::Deployed if latest.object.label(ROLLBACK).is_some() => false,
            Status::Deployed => is_own && latest.number > stored,
            _ => is_own,
        }
    }
}
