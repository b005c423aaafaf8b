//! Helm's record of one revision. It stays JSON, so that the fields that we don't know are kept.

use std::fmt;

use super::annotations::DeletePolicy;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s::object::{Json, ObjectRef, items, text};
use serde_json::json;

use super::Revision;

/// The description of a revision that was killed or cancelled, as opposed to one that failed by itself.
pub const INTERRUPTED: &str = "Interrupted";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[default]
    Unknown,
}

const STATUSES: [(Status, &str); 8] = [
    (Status::Deployed, "deployed"),
    (Status::Superseded, "superseded"),
    (Status::Failed, "failed"),
    (Status::PendingInstall, "pending-install"),
    (Status::PendingUpgrade, "pending-upgrade"),
    (Status::PendingRollback, "pending-rollback"),
    (Status::Uninstalling, "uninstalling"),
    (Status::Uninstalled, "uninstalled"),
];

impl Status {
    pub fn named(name: Option<&str>) -> Self {
        STATUSES.iter().find(|it| Some(it.1) == name).map_or(Self::Unknown, |it| it.0)
    }

    pub fn name(self) -> &'static str {
        STATUSES.iter().find(|it| it.0 == self).map_or("unknown", |it| it.1)
    }

    /// Whether an operation is in progress, or was killed.
    pub fn is_unfinished(self) -> bool {
        matches!(
            self,
            Self::PendingInstall
                | Self::PendingUpgrade
                | Self::PendingRollback
                | Self::Uninstalling
        )
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone)]
pub struct Record(Json);

/// One of a record's hooks. Helm has read its annotations.
#[derive(Clone, Copy)]
pub struct Hook<'a>(&'a Json);

impl Record {
    /// `None` unless it has the shape of a record.
    pub fn new(release: Json) -> Option<Self> {
        let has_shape = release["info"].is_object()
            && release["version"].is_u64()
            && items(&release["hooks"]).iter().all(Json::is_object);
        has_shape.then_some(Self(release))
    }

    /// Reads the record in a Secret or a ConfigMap. Helm encodes it in base64, and a Secret its data once more.
    pub fn from_stored(stored: &Json) -> Option<Self> {
        let mut packed = stored["data"]["release"].as_str()?.as_bytes().to_vec();
        if stored["kind"] == "Secret" {
            packed = BASE64_STANDARD.decode(packed).ok()?;
        }
        Self::new(serde_json::from_slice(&crate::stored_text::decompress(packed)?).ok()?)
    }

    pub fn json(&self) -> &Json {
        &self.0
    }

    pub fn number(&self) -> u64 {
        self.0["version"].as_u64().unwrap_or_default()
    }

    pub fn status(&self) -> Status {
        Status::named(text(&self.0["info"]["status"]))
    }

    pub fn was_interrupted(&self) -> bool {
        self.0["info"]["description"] == INTERRUPTED && self.status() != Status::Deployed
    }

    /// It is the same in all revisions since one install, and so tells that install from another.
    pub fn first_deployed(&self) -> Option<Timestamp> {
        text(&self.0["info"]["first_deployed"])?.parse().ok()
    }

    /// Helm 4 applies on the server side unless it is told not to, and later revisions follow the first.
    pub fn is_server_side(&self) -> bool {
        self.0["apply_method"] == "ssa"
    }

    pub fn manifest(&self) -> &str {
        text(&self.0["manifest"]).unwrap_or_default()
    }

    pub fn values(&self) -> &Json {
        &self.0["config"]
    }

    pub fn hooks(&self) -> Vec<Hook<'_>> {
        items(&self.0["hooks"]).iter().map(Hook).collect()
    }

    pub fn set_status(&mut self, status: Status, description: Option<&str>) {
        self.0["info"]["status"] = status.name().into();
        if let Some(description) = description {
            self.0["info"]["description"] = description.into();
        }
    }

    pub fn set_manifest(&mut self, manifest: String) {
        self.0["manifest"] = manifest.into();
    }

    pub fn set_hook_manifest(&mut self, hook: usize, manifest: String) {
        self.0["hooks"][hook]["manifest"] = manifest.into();
    }

    pub fn set_last_run(
        &mut self,
        hook: usize,
        [started, completed]: [Timestamp; 2],
        has_succeeded: bool,
    ) {
        self.0["hooks"][hook]["last_run"] = json!({
            "started_at": started.to_string(),
            "completed_at": completed.to_string(),
            "phase": if has_succeeded { "Succeeded" } else { "Failed" },
        });
    }

    pub fn clear_last_run(&mut self, hook: usize) {
        self.0["hooks"][hook]["last_run"] = json!({"phase": ""});
    }

    /// Makes a rendering the revision with this number. An upgrade has a `previous` one.
    pub fn follow(&mut self, number: u64, previous: Option<&Self>) {
        self.0["version"] = number.into();
        let Some(Self(previous)) = previous else { return };
        self.0["info"]["first_deployed"] = previous["info"]["first_deployed"].clone();
        if let Some(method) = previous.get("apply_method") {
            self.0["apply_method"] = method.clone();
        }
    }

    /// The revision that brings this one back after the `failed` one.
    pub fn restored(&self, failed: &Self, now: Timestamp) -> Self {
        let mut restored = self.clone();
        restored.follow(failed.number() + 1, Some(failed));
        restored.0["info"]["last_deployed"] = now.to_string().into();
        restored
            .set_status(Status::PendingRollback, Some(&format!("Rollback to {}", self.number())));
        restored
    }

    /// As much as Helm needs in order to render the revision after `number` as an upgrade from this one.
    pub fn for_rendering(&self, number: u64, with_values: bool) -> Json {
        let Self(own) = self;
        let mut release = json!({
            "name": own["name"],
            "namespace": own["namespace"],
            "version": number,
            "info": {"status": Status::Deployed.name()},
            "chart": {"metadata": own["chart"]["metadata"]},
        });
        if with_values {
            release["config"] = own["config"].clone();
            release["chart"]["values"] = own["chart"]["values"].clone();
        }
        release
    }

    /// `objects` are those of its manifest.
    pub fn revision(&self, objects: Vec<ObjectRef>) -> Revision {
        let string = |value| text(value).unwrap_or_default().to_owned();
        let chart = &self.0["chart"]["metadata"];
        Revision {
            name: string(&self.0["name"]),
            namespace: string(&self.0["namespace"]),
            number: self.number(),
            status: self.status(),
            chart: string(&chart["name"]),
            version: string(&chart["version"]),
            app_version: string(&chart["appVersion"]),
            values: self.values().clone(),
            objects,
        }
    }
}

impl<'a> Hook<'a> {
    pub fn name(self) -> &'a str {
        text(&self.0["name"]).unwrap_or_default()
    }

    pub fn manifest(self) -> &'a str {
        text(&self.0["manifest"]).unwrap_or_default()
    }

    pub fn weight(self) -> i64 {
        self.0["weight"].as_i64().unwrap_or_default()
    }

    pub fn runs_on(self, event: &str) -> bool {
        items(&self.0["events"]).iter().any(|it| it == event)
    }

    pub fn has_succeeded(self) -> bool {
        self.0["last_run"]["phase"] == "Succeeded"
    }

    pub fn has_policy(self, policy: DeletePolicy) -> bool {
        policy.is_among(items(&self.0["delete_policies"]).iter().filter_map(Json::as_str))
    }
}
