//! The Secrets or ConfigMaps in which Helm keeps a release's revisions.
//!
//! Helm has no command that says who made a revision, or that marks one as failed.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use client::ApiResource;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s::object::{Json, Object, ObjectRef, text};
use provider_core::resource::ownership;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{CLEANUP_LIMIT, Release};
use crate::call::Call;

/// Says which resource made a record, and for which revision, since Helm copies labels to the next one.
const LABEL: &str = "pulumi-revision";

pub(super) struct Record {
    resource: ApiResource,
    identity: ObjectRef,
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
        let resource = Sha256::digest(self.call.urn());
        let resource: String = resource[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{LABEL}={resource}-{number}")
    }

    /// The kind of object that Helm's driver keeps its records in.
    pub(super) fn record_kind(&self) -> Result<ApiResource, String> {
        let driver = self
            .context
            .run
            .config
            .helm
            .driver
            .clone()
            .or_else(|| std::env::var("HELM_DRIVER").ok());
        match driver.as_deref().unwrap_or_default() {
            "" | "secret" | "secrets" => Ok(ApiResource::built_in("v1", "Secret", "secrets")),
            "configmap" | "configmaps" => {
                Ok(ApiResource::built_in("v1", "ConfigMap", "configmaps"))
            }
            other => Err(format!("the records of Helm's {other} driver are out of our reach")),
        }
    }

    pub(super) async fn record(&self, call: &Call, number: u64) -> Result<Record, String> {
        let resource = self.record_kind()?;
        let name = format!("sh.helm.release.v1.{}.v{number}", self.helm.name);
        let identity = ObjectRef {
            gvk: resource.gvk.clone(),
            namespace: Some(self.helm.namespace.clone()),
            name,
        };
        let object = self
            .cluster
            .api
            .get(&call.budget, resource.at(&identity))
            .await
            .map_err(|it| it.to_string())?;
        Ok(Record { object: object.ok_or(format!("{identity} has gone"))?, resource, identity })
    }

    /// Whether a revision may be somebody else's, as when two resources race for one name. `atomic` must not undo that.
    pub(super) async fn is_anothers(&self, number: u64) -> bool {
        match self.record(&self.with_new_timeout(CLEANUP_LIMIT), number).await {
            Ok(record) => !record.has_label(&self.label(number)),
            Err(_) => self.is_on("atomic") && self.record_kind().is_ok(),
        }
    }

    pub(super) async fn mark_failed(&self, number: u64, description: &str) -> Result<(), String> {
        let call = &self.with_new_timeout(CLEANUP_LIMIT);
        let record = self.record(call, number).await?;
        let release =
            record.failed(description).ok_or("Helm's record has a format that we don't know")?;
        let metadata = json!({"resourceVersion": record.object.resource_version(), "labels": {"status": "failed"}});
        let body = &json!({"metadata": metadata, "data": {"release": release}});
        let write = client::Write {
            object: record.resource.at(&record.identity),
            body,
            manager: None,
            dry_run: false,
        };
        self.cluster.api.patch(&call.budget, write).await.map(drop).map_err(|it| it.to_string())
    }
}
