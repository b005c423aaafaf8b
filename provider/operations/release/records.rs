//! The Secrets or ConfigMaps in which Helm keeps a release's revisions.
//!
//! Helm has no command that says who made a revision, or that marks one as failed.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use provider_core::object::{Gvk, Json, Object, ObjectRef, text};
use provider_core::ownership;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{AFTERMATH, Release};
use crate::cluster::{ApiResource, Request};
use crate::operation::Operation;

/// Says which resource made a record, and for which revision, since Helm copies labels to the next one.
const LABEL: &str = "pulumi-revision";

pub(super) struct Record {
    path: String,
    object: Json,
}

impl Record {
    /// In RFC 3339, by the server's clock.
    pub fn created(&self) -> Option<&str> {
        text(&self.object["metadata"]["creationTimestamp"])
    }

    /// Whether a run of this plugin or of the Go plugin made it.
    pub fn is_by_pulumi(&self, number: u64) -> bool {
        self.object.label(LABEL).is_some_and(|label| label.ends_with(&format!("-{number}")))
            || ownership::writers(&self.object).contains(&"pulumi-resource-kubernetes")
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.object.label(LABEL).is_some_and(|value| format!("{LABEL}={value}") == label)
    }

    /// The record's `data.release`, with another status.
    fn failed(&self, description: &str) -> Option<String> {
        let layers = if self.object["kind"] == "Secret" { 2 } else { 1 };
        let encoded = text(&self.object["data"]["release"])?.as_bytes().to_vec();
        let packed =
            (0..layers).try_fold(encoded, |bytes, _| BASE64_STANDARD.decode(bytes).ok())?;
        let mut json = Vec::new();
        GzDecoder::new(&packed[..]).read_to_end(&mut json).ok()?;
        let mut release: Json = serde_json::from_slice(&json).ok()?;
        let info = release.get_mut("info")?.as_object_mut()?;
        info.extend([
            ("status".into(), "failed".into()),
            ("description".into(), description.into()),
        ]);
        let mut packed = GzEncoder::new(Vec::new(), Compression::best());
        packed.write_all(release.to_string().as_bytes()).ok()?;
        let encoded = (0..layers)
            .fold(packed.finish().ok()?, |bytes, _| BASE64_STANDARD.encode(bytes).into());
        String::from_utf8(encoded).ok()
    }
}

impl Release<'_> {
    /// The label for the record of a revision that this resource makes.
    pub(super) fn label(&self, number: u64) -> String {
        let resource = Sha256::digest(self.operation.urn());
        let resource: String = resource[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{LABEL}={resource}-{number}")
    }

    pub(super) async fn record(
        &self,
        operation: &Operation,
        number: u64,
    ) -> Result<Record, String> {
        let driver =
            self.plugin.config.helm.driver.clone().or_else(|| std::env::var("HELM_DRIVER").ok());
        let (kind, plural) = match driver.as_deref().unwrap_or_default() {
            "" | "secret" | "secrets" => ("Secret", "secrets"),
            "configmap" | "configmaps" => ("ConfigMap", "configmaps"),
            other => {
                return Err(format!("the records of Helm's {other} driver are out of our reach"));
            }
        };
        let gvk = Gvk::new("v1", kind);
        let name = format!("sh.helm.release.v1.{}.v{number}", self.helm.name);
        let record =
            ObjectRef { gvk: gvk.clone(), namespace: Some(self.helm.namespace.clone()), name };
        let resource =
            ApiResource { gvk, plural: plural.into(), namespaced: true, has_status: false };
        let object =
            self.cluster.get(operation, &resource, &record).await.map_err(|it| it.to_string())?;
        Ok(Record {
            path: resource.object_path(&record),
            object: object.ok_or(format!("{record} has gone"))?,
        })
    }

    /// Whether a revision is known to be somebody else's, as when two resources race for one name.
    pub(super) async fn is_anothers(&self, number: u64) -> bool {
        let record = self.record(&self.operation.anew(AFTERMATH), number).await;
        record.is_ok_and(|record| !record.has_label(&self.label(number)))
    }

    pub(super) async fn mark_failed(&self, number: u64, description: &str) -> Result<(), String> {
        let operation = &self.operation.anew(AFTERMATH);
        let record = self.record(operation, number).await?;
        let release =
            record.failed(description).ok_or("Helm's record has a format that we don't know")?;
        let metadata = json!({"resourceVersion": record.object.resource_version(), "labels": {"status": "failed"}});
        let patch = Request::merge_patch(
            record.path,
            &json!({"metadata": metadata, "data": {"release": release}}),
        );
        self.cluster.send(operation, &patch).await.map(drop).map_err(|it| it.to_string())
    }
}
