//! The Secrets or ConfigMaps in which Helm keeps a release's revisions.

use base64::prelude::{BASE64_STANDARD, Engine};
use client::{ApiResource, Budget};
use futures_util::future::try_join_all;
use k8s::object::{Json, Object, ObjectRef};
use provider_core::helm::history::{Entry, History};
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::record::Record;
use provider_core::safety::Guard;
use provider_core::stored_text::{Compression, compress};
use serde_json::json;

use crate::cluster::{Deletion, Seen, Verb, WriteError, Writer, record_kind};
use crate::helm::release::{Failure, Release};

/// The records of one release.
pub struct Records<'a> {
    pub release: &'a Release<'a>,
    resource: ApiResource,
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
        release.cluster_context(call).release_history(&self.resource, release.id()).await
    }

    /// Lists the revisions, and fails unless the latest is still `ours`.
    pub async fn history_ending_with(&self, ours: &Record) -> Result<History, Failure> {
        let history = self.history().await?;
        if history.next_number() != ours.number() + 1 {
            return Err(Failure::LockLost(ours.number()));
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
                "{object} holds no record of Helm's that can be read. Restore it from a backup. Or delete it, and the release forgets that revision"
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
    pub async fn create(&self, record: &Record, labels: &Json) -> Result<Json, WriteError> {
        let object = self.object_of(record.number());
        let mut body = json!({"metadata": {"labels": {}}});
        json_patch::merge(&mut body["metadata"]["labels"], labels);
        let helm_labels = json!({
            "name": self.release.id().name,
            "owner": "helm",
            "version": record.number().to_string(),
        });
        let kind = &self.resource.gvk.kind;
        json_patch::merge(
            &mut body,
            &json!({
                "apiVersion": "v1",
                "kind": kind,
                "metadata": {"name": object.name, "labels": helm_labels},
                "type": (kind == "Secret").then_some("helm.sh/release.v1"),
            }),
        );
        json_patch::merge(&mut body, &self.contents(record, "createdAt"));
        self.send(&self.budget(), Verb::Create, &object, &body).await
    }

    /// Patches the labels of a revision and, if one is given, its record. The server answers with a
    /// conflict if the revision has changed since `entry` was read.
    pub async fn patch(
        &self,
        budget: &Budget,
        entry: &Entry,
        record: Option<&Record>,
        labels: &Json,
    ) -> Result<Json, WriteError> {
        let mut body = match record {
            Some(record) => self.contents(record, "modifiedAt"),
            None => json!({"metadata": {"labels": {}}}),
        };
        body["metadata"]["resourceVersion"] = entry.object.resource_version().into();
        for (key, value) in labels.as_object().into_iter().flatten() {
            body["metadata"]["labels"][key] = value.clone();
        }
        self.send(budget, Verb::MergePatch, &self.object_of(entry.number), &body).await
    }

    async fn send(
        &self,
        budget: &Budget,
        verb: Verb,
        object: &ObjectRef,
        body: &Json,
    ) -> Result<Json, WriteError> {
        let call = &self.release.call.with_budget(budget.clone());
        let writer = Writer::new(self.release.cluster_context(call), object, false);
        writer.send(verb, &self.resource, body, MANAGER, None).await
    }

    /// Deletes these revisions concurrently.
    pub async fn delete(&self, entries: &[&Entry]) -> Result<(), WriteError> {
        let call = &self.release.call_for_step();
        let delete = async |entry: &Entry| {
            let object = &self.object_of(entry.number);
            let deletion =
                Deletion::new(self.release.cluster_context(call), &self.resource, object);
            Deletion { guard: Guard::Off, ..deletion }.run(Seen::JustNow(&entry.object)).await
        };
        try_join_all(entries.iter().map(|entry| delete(entry)).collect::<Vec<_>>()).await?;
        Ok(())
    }

    /// The budget of one request about a record.
    pub fn budget(&self) -> Budget {
        self.release.call_for_step().budget
    }

    /// The Secret or ConfigMap of a revision.
    fn object_of(&self, number: u64) -> ObjectRef {
        let name = format!("sh.helm.release.v1.{}.v{number}", self.release.id().name);
        ObjectRef { gvk: self.resource.gvk.clone(), name, ..self.release.identity.clone() }
    }

    /// The part of a Secret or ConfigMap that changes with its record: the data, the label `status`,
    /// and the present time in the label `time_label`.
    fn contents(&self, record: &Record, time_label: &str) -> Json {
        // Helm encodes a record in base64, and a Secret encodes its data once more.
        let mut encoded = compress(record.json().to_string().as_bytes(), Compression::best());
        if self.resource.gvk.kind == "Secret" {
            encoded = BASE64_STANDARD.encode(encoded);
        }
        let now = jiff::Timestamp::now().as_second().to_string();
        let labels = json!({"status": record.status().name(), time_label: now});
        json!({"metadata": {"labels": labels}, "data": {"release": encoded}})
    }
}
