//! The Secrets or ConfigMaps in which Helm keeps a release's revisions.

use base64::prelude::{BASE64_STANDARD, Engine};
use client::{ApiResource, Budget};
use futures_util::future::try_join_all;
use k8s::object::{Json, ObjectRef};
use provider_core::helm::history::{Entry, History};
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::record::Record;
use provider_core::safety::Guard;
use provider_core::stored_text::{Compression, compress};
use serde_json::json;

use crate::cluster::{Deleted, Deletion, Intent, Seen, Verb, WriteError, Writer, record_kind};
use crate::helm::release::{Failure, Release};

/// The most data that a Secret or a ConfigMap can hold.
const MAX_BYTES: usize = 1 << 20;

/// The records of one release.
pub struct Records<'a> {
    pub release: &'a Release<'a>,
    pub(super) resource: ApiResource,
}

impl<'a> Records<'a> {
    /// `None` if the provider's Helm driver keeps the records where only Helm can reach them, as
    /// `sql` does.
    pub fn of(release: &'a Release<'a>) -> Option<Self> {
        Some(Self { release, resource: record_kind(&release.context.run.config)? })
    }

    /// The same records, for a release with another budget or owner.
    pub fn for_release<'r>(&self, release: &'r Release<'r>) -> Records<'r> {
        Records { release, resource: self.resource.clone() }
    }

    /// Lists the revisions, without their records. This is a call's first request, so it gives up
    /// soon on a cluster that can't be reached.
    pub async fn history(&self) -> Result<History, client::Error> {
        let release = self.release;
        let call =
            if release.api().has_answered() { &release.call_for_step() } else { &release.call };
        self.history_within(&call.budget).await
    }

    pub(super) async fn history_within(&self, budget: &Budget) -> Result<History, client::Error> {
        let call = &self.release.call.with_budget(budget.clone());
        self.release.cluster_context(call).release_history(&self.resource, self.release.id()).await
    }

    /// Lists the revisions, and fails unless the latest is still `ours`.
    pub async fn history_ending_with(&self, ours: &Record) -> Result<History, Failure> {
        let history = self.history().await?;
        if history.next_number() != ours.number() + 1 {
            return Err(Failure::Overtaken(format!(
                "somebody else has acted on the release since revision {} failed",
                ours.number()
            )));
        }
        Ok(history)
    }

    /// Fetches and decodes the record of a revision.
    pub async fn load(&self, entry: &Entry) -> Result<Record, Failure> {
        let object = self.object_of(entry.number);
        let stored = self.get(&self.budget(), entry.number).await?;
        let stored = stored.ok_or_else(|| {
            Failure::Refused(format!("somebody has just deleted {object}. Try again"))
        })?;
        Record::from_stored(&stored).ok_or_else(|| {
            Failure::Refused(format!(
                "Helm's record in {object} is damaged. Restore it from a backup, or else delete it, which removes \
                 that revision from the release's history"
            ))
        })
    }

    pub async fn load_all(&self, entries: &[Entry]) -> Result<Vec<Record>, Failure> {
        try_join_all(entries.iter().map(|entry| self.load(entry)).collect::<Vec<_>>()).await
    }

    /// Fetches the Secret or ConfigMap of a revision, if it exists.
    pub async fn get(&self, budget: &Budget, number: u64) -> Result<Option<Json>, client::Error> {
        self.release.api().get(budget, self.resource.at(&self.object_of(number))).await
    }

    /// Stores the record of a new revision, with these `labels` besides Helm's own. The server
    /// refuses it if that revision exists already.
    pub(super) async fn create(&self, record: &Record, labels: &Json) -> Result<Json, WriteError> {
        let object = self.object_of(record.number());
        let metadata = json!({
            "name": object.name,
            "labels": {
                "name": self.release.id().name,
                "owner": "helm",
                "version": record.number().to_string(),
            },
        });
        let body = self.manifest(metadata, record, labels, "createdAt");
        self.send(&self.budget(), Verb::Create, &object, &body, MANAGER).await
    }

    /// Replaces the record of a revision, and applies a merge patch to its labels. The server answers with
    /// a conflict if the revision has changed since `entry` was read. Helm needs no right to patch, so nor do we.
    pub async fn update(
        &self,
        budget: &Budget,
        entry: &Entry,
        record: &Record,
        labels: &Json,
    ) -> Result<Json, WriteError> {
        let mut metadata = entry.object["metadata"].clone();
        json_patch::merge(&mut metadata, &json!({"managedFields": null}));
        let body = self.manifest(metadata, record, labels, "modifiedAt");
        self.send(budget, Verb::Update, &self.object_of(entry.number), &body, MANAGER).await
    }

    /// Writes a record or the lock, which hold none of the user's data.
    pub(super) async fn send(
        &self,
        budget: &Budget,
        verb: Verb,
        object: &ObjectRef,
        body: &Json,
        manager: &str,
    ) -> Result<Json, WriteError> {
        let call = &self.release.call.with_budget(budget.clone());
        let writer = Writer::new(self.release.cluster_context(call), object, false)
            .with_intent(Intent::Incidental, Guard::Off);
        writer.send(verb, &self.resource, body, manager, None).await
    }

    /// Deletes these revisions concurrently.
    pub async fn delete(&self, entries: &[&Entry]) -> Result<(), WriteError> {
        let budget = &self.budget();
        let delete = async |entry: &Entry| {
            let object = &self.object_of(entry.number);
            self.delete_one(budget, object, Seen::JustNow(&entry.object)).await
        };
        try_join_all(entries.iter().map(|entry| delete(entry)).collect::<Vec<_>>()).await?;
        Ok(())
    }

    /// Deletes a record or the lock.
    pub(super) async fn delete_one(
        &self,
        budget: &Budget,
        object: &ObjectRef,
        seen: Seen<'_>,
    ) -> Result<Deleted, WriteError> {
        let call = &self.release.call.with_budget(budget.clone());
        let deletion = Deletion::new(self.release.cluster_context(call), &self.resource, object);
        Deletion { guard: Guard::Off, ..deletion }.run(seen).await
    }

    /// The budget of one request about a record.
    pub fn budget(&self) -> Budget {
        self.release.call_for_step().budget
    }

    /// The Secret or ConfigMap of a revision.
    fn object_of(&self, number: u64) -> ObjectRef {
        self.object_named(format!("sh.helm.release.v1.{}.v{number}", self.release.id().name))
    }

    /// An object of the records' kind, in the release's namespace.
    pub(super) fn object_named(&self, name: String) -> ObjectRef {
        ObjectRef { gvk: self.resource.gvk.clone(), name, ..self.release.identity.clone() }
    }

    /// The Secret or ConfigMap of a record. Its labels are those of `metadata` after the merge patch
    /// `labels`, with the record's status, and with the present time in the label `time_label`.
    fn manifest(
        &self,
        mut metadata: Json,
        record: &Record,
        labels: &Json,
        time_label: &str,
    ) -> Json {
        let now = jiff::Timestamp::now().as_second().to_string();
        json_patch::merge(&mut metadata["labels"], labels);
        json_patch::merge(
            &mut metadata["labels"],
            &json!({"status": record.status().name(), time_label: now}),
        );
        let kind = &self.resource.gvk.kind;
        let mut manifest = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        // Helm encodes a record in base64, and a Secret encodes its data once more.
        let mut encoded = encode(&record.json().to_string());
        if kind == "Secret" {
            encoded = BASE64_STANDARD.encode(encoded);
            manifest["type"] = "helm.sh/release.v1".into();
        }
        manifest["data"] = json!({"release": encoded});
        manifest
    }
}

/// Fails if the server would refuse to store this record for its size.
pub fn check_size(record: &Record) -> Result<(), Failure> {
    let text = record.json().to_string();
    // Base64 adds a third, so most records fit even if they can't be compressed.
    if text.len() < MAX_BYTES / 2 {
        return Ok(());
    }
    let size = encode(&text).len();
    if size <= MAX_BYTES {
        return Ok(());
    }
    Err(Failure::TooLarge(format!(
        "Helm's record of the revision would have {size} bytes, and a Secret or a ConfigMap holds at most \
         {MAX_BYTES} (1 MiB). The record has the manifest, the values and all files of the chart. List the files \
         that the chart does not need in its .helmignore, or use a v4 Chart, which has no record"
    )))
}

fn encode(record: &str) -> String {
    compress(record.as_bytes(), Compression::best())
}
