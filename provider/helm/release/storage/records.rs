//! The Secrets or ConfigMaps in which Helm keeps a release's revisions.

use base64::prelude::{BASE64_STANDARD, Engine};
use client::{ApiResource, Budget};
use futures_util::future::try_join_all;
use k8s::object::{Json, Object, ObjectRef, text};
use provider_core::helm::history::{Entry, History};
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::record::Record;
use provider_core::safety::Guard;
use provider_core::stored_text::{Compression, compress};
use serde_json::json;

use super::{Failure, Release};
use crate::cluster::{Deletion, Seen, Verb, WriteError, Writer, record_kind};

/// The records of one release.
pub(super) struct Records<'a> {
    pub release: &'a Release<'a>,
    resource: ApiResource,
}

impl<'a> Records<'a> {
    pub fn of(release: &'a Release<'a>) -> Option<Self> {
        Some(Self { release, resource: record_kind(&release.context.run.config)? })
    }

    /// The same records, for a release with another budget or owner.
    pub fn for_release<'r>(&self, release: &'r Release<'r>) -> Records<'r> {
        Records { release, resource: self.resource.clone() }
    }

    /// It is a call's first request, so it gives up soon on a cluster that can't be reached.
    pub async fn history(&self) -> Result<History, client::Error> {
        let release = self.release;
        let call =
            if release.api().has_answered() { &release.for_one_step() } else { &release.call };
        release.objects(call).release_history(&self.resource, release.id()).await
    }

    pub async fn load(&self, entry: &Entry) -> Result<Record, Failure> {
        let object = self.name(entry.number);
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

    pub async fn get(&self, budget: &Budget, number: u64) -> Result<Option<Json>, client::Error> {
        self.release.api().get(budget, self.resource.at(&self.name(number))).await
    }

    /// A record of that number that exists already is a conflict.
    pub async fn create(&self, record: &Record, labels: &Json) -> Result<Json, WriteError> {
        let (object, mut body) = (self.name(record.number()), json!({"metadata": {"labels": {}}}));
        json_patch::merge(&mut body["metadata"]["labels"], labels);
        let labels = json!({"name": self.release.id().name, "owner": "helm", "version": record.number().to_string()});
        let kind = &self.resource.gvk.kind;
        json_patch::merge(
            &mut body,
            &json!({
                "apiVersion": "v1",
                "kind": kind,
                "metadata": {"name": object.name, "labels": labels},
                "type": (kind == "Secret").then_some("helm.sh/release.v1"),
            }),
        );
        json_patch::merge(&mut body, &self.contents(record, "createdAt"));
        self.send(&self.budget(), Verb::Create, &object, &body).await
    }

    /// Changes the labels and, if there is one, the record. It is a conflict if the revision has changed since `entry`.
    pub async fn change(
        &self,
        budget: &Budget,
        entry: &Entry,
        record: Option<&Record>,
        labels: &Json,
    ) -> Result<Json, WriteError> {
        let mut body = record
            .map_or(json!({"metadata": {"labels": {}}}), |it| self.contents(it, "modifiedAt"));
        body["metadata"]["resourceVersion"] = entry.object.resource_version().into();
        for (key, value) in labels.as_object().into_iter().flatten() {
            body["metadata"]["labels"][key] = value.clone();
        }
        self.send(budget, Verb::MergePatch, &self.name(entry.number), &body).await
    }

    async fn send(
        &self,
        budget: &Budget,
        verb: Verb,
        object: &ObjectRef,
        body: &Json,
    ) -> Result<Json, WriteError> {
        let call = &self.release.call.with_budget(budget.clone());
        let writer = Writer::new(self.release.objects(call), object, false);
        writer.send(verb, &self.resource, body, MANAGER, None).await
    }

    pub async fn delete(&self, entries: &[&Entry]) -> Result<(), WriteError> {
        let call = &self.release.for_one_step();
        let delete = async |entry: &Entry| {
            let object = &self.name(entry.number);
            let deletion = Deletion::new(self.release.objects(call), &self.resource, object);
            Deletion { guard: Guard::Off, ..deletion }.run(Seen::JustNow(&entry.object)).await
        };
        try_join_all(entries.iter().map(|entry| delete(entry)).collect::<Vec<_>>()).await.map(drop)
    }

    pub fn budget(&self) -> Budget {
        self.release.for_one_step().budget
    }

    fn name(&self, number: u64) -> ObjectRef {
        let name = format!("sh.helm.release.v1.{}.v{number}", self.release.id().name);
        ObjectRef { gvk: self.resource.gvk.clone(), name, ..self.release.identity.clone() }
    }

    /// Helm encodes a record in base64, and a Secret its data once more.
    fn layers(&self) -> usize {
        if self.resource.gvk.kind == "Secret" { 2 } else { 1 }
    }

    fn contents(&self, record: &Record, time_label: &str) -> Json {
        let first = compress(record.json().to_string().as_bytes(), Compression::best());
        let encoded = (1..self.layers()).fold(first, |text, _| BASE64_STANDARD.encode(text));
        let labels = json!({"status": record.status().name(), time_label: jiff::Timestamp::now().as_second().to_string()});
        json!({"metadata": {"labels": labels}, "data": {"release": encoded}})
    }
}
