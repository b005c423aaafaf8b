//! Helm's record of one revision. It stays JSON, so that the fields that we don't know are kept.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s::object::{Json, ObjectRef, items, text};
use serde_json::json;

use super::Revision;
use super::ownership::ReleaseId;

/// The description of a revision that was killed or cancelled, as opposed to one that failed by itself.
pub const INTERRUPTED: &str = "Interrupted";
/// The description of a revision that has failed by itself. The cause stays out, since it may quote a secret.
pub const FAILED: &str = "Failed. The output of Pulumi says why";
/// The description of a revision whose run has given way to somebody else.
pub const OVERTAKEN: &str = "Stopped, since somebody else took over";
/// The descriptions of a pending install and a pending upgrade, in Helm's words.
pub const INSTALLING: &str = "Initial install underway";
pub const UPGRADING: &str = "Preparing upgrade";

/// The status of a revision, as `helm history` shows it.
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
    /// The status that Helm spells like this. Any other text, or none, is `Unknown`.
    pub fn named(name: Option<&str>) -> Self {
        let found = STATUSES.iter().find(|(_, spelling)| Some(*spelling) == name);
        found.map_or(Self::Unknown, |(status, _)| *status)
    }

    /// The status as Helm spells it.
    pub fn name(self) -> &'static str {
        let found = STATUSES.iter().find(|(status, _)| *status == self);
        found.map_or("unknown", |(_, spelling)| spelling)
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

/// Helm's record of one revision: its chart, values, manifest, hooks and status.
#[derive(Clone)]
pub struct Record(Json);

/// One of a record's hooks. Helm has read its annotations.
#[derive(Clone, Copy)]
pub struct Hook<'a>(&'a Json);

impl Record {
    /// Wraps a release as Helm prints or stores it. `None` unless it has the shape of a record.
    pub fn new(release: Json) -> Option<Self> {
        let has_shape = release["info"].is_object()
            && release["version"].is_u64()
            && items(&release["hooks"]).iter().all(Json::is_object);
        has_shape.then_some(Self(release))
    }

    /// Stands for a release that may exist, but of which nothing is known. Its number is 0.
    pub fn unknown(release: ReleaseId<'_>) -> Self {
        Self(
            json!({"name": release.name, "namespace": release.namespace, "version": 0, "info": {}}),
        )
    }

    /// Reads the record in a Secret or a ConfigMap. Helm encodes it in base64, and a Secret its data once more.
    pub fn from_stored(stored: &Json) -> Option<Self> {
        let mut packed = stored["data"]["release"].as_str()?.as_bytes().to_vec();
        if stored["kind"] == "Secret" {
            packed = BASE64_STANDARD.decode(packed).ok()?;
        }
        Self::new(k8s::object::parse_json(&crate::stored_text::decompress(packed)?).ok()?)
    }

    pub fn json(&self) -> &Json {
        &self.0
    }

    /// The number of the revision.
    pub fn number(&self) -> u64 {
        self.0["version"].as_u64().unwrap_or_default()
    }

    pub fn status(&self) -> Status {
        Status::named(text(&self.0["info"]["status"]))
    }

    /// What `helm history` says of the revision, such as "Rollback to 1".
    pub fn description(&self) -> &str {
        text(&self.0["info"]["description"]).unwrap_or_default()
    }

    /// Whether both revisions deploy the same objects and hooks, from the same chart and values.
    pub fn deploys_the_same_as(&self, other: &Self) -> bool {
        let hooks = self.hooks().into_iter().map(Hook::manifest);
        self.manifest() == other.manifest()
            && hooks.eq(other.hooks().into_iter().map(Hook::manifest))
            && self.values() == other.values()
            && self.0["chart"]["metadata"] == other.0["chart"]["metadata"]
    }

    /// Whether the run that worked on this revision was killed or cancelled, and did not fail by
    /// itself.
    pub fn was_interrupted(&self) -> bool {
        self.0["info"]["description"] == INTERRUPTED && self.status() != Status::Deployed
    }

    /// Whether the revision has failed, or was superseded before it had finished. Of a superseded one,
    /// only the description says so. Helm's own starts with words such as `Upgrade "web" failed`.
    pub fn has_failed(&self) -> bool {
        if self.status() != Status::Superseded {
            return self.status() == Status::Failed;
        }
        let description = self.description();
        let is_helms_failure = ["Release", "Upgrade", "Rollback"]
            .iter()
            .any(|noun| description.starts_with(&format!("{noun} {} failed", self.0["name"])));
        is_helms_failure || [FAILED, OVERTAKEN, INSTALLING, UPGRADING].contains(&description)
    }

    /// Whether an install has made this deployed revision, and no upgrade or rollback.
    pub fn is_install(&self) -> bool {
        self.number() == 1 || self.0["info"]["description"] == "Install complete"
    }

    /// Whether the revision goes back to an earlier one, by `helm rollback` or by `atomic`.
    pub fn is_rollback(&self) -> bool {
        text(&self.0["info"]["description"]).is_some_and(|text| text.starts_with("Rollback"))
    }

    /// When the release was installed. It is the same in all revisions since that install, and so
    /// distinguishes it from another install of the same name.
    pub fn first_deployed(&self) -> Option<Timestamp> {
        text(&self.0["info"]["first_deployed"])?.parse().ok()
    }

    /// Whether the release's objects are written by server-side apply. Helm 4 does that unless it
    /// is told not to, and later revisions follow the first.
    pub fn is_server_side(&self) -> bool {
        self.0["apply_method"] == "ssa"
    }

    /// Whether Helm 4 has rendered this revision or an earlier one. Helm 3 records no apply method.
    pub fn is_of_helm_4(&self) -> bool {
        self.0["apply_method"].is_string()
    }

    pub fn manifest(&self) -> &str {
        text(&self.0["manifest"]).unwrap_or_default()
    }

    /// The values that the user gave, without the chart's defaults.
    pub fn values(&self) -> &Json {
        &self.0["config"]
    }

    pub fn hooks(&self) -> Vec<Hook<'_>> {
        items(&self.0["hooks"]).iter().map(Hook).collect()
    }

    /// Sets the status. Without a `description`, the record keeps the one that it has.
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

    /// Records when the hook with this index ran, and how it ended.
    pub fn set_last_run(
        &mut self,
        hook: usize,
        started: Timestamp,
        completed: Timestamp,
        has_succeeded: bool,
    ) {
        self.0["hooks"][hook]["last_run"] = json!({
            "started_at": started.to_string(),
            "completed_at": completed.to_string(),
            "phase": if has_succeeded { "Succeeded" } else { "Failed" },
        });
    }

    /// Records that the hook with this index has not run.
    pub fn clear_last_run(&mut self, hook: usize) {
        self.0["hooks"][hook]["last_run"] = json!({"phase": ""});
    }

    /// Gives the record its revision number. After a `previous` revision, it also inherits the time
    /// of the install and the apply method.
    pub fn place_in_history(&mut self, number: u64, previous: Option<&Self>) {
        self.0["version"] = number.into();
        let Some(Self(previous)) = previous else { return };
        self.0["info"]["first_deployed"] = previous["info"]["first_deployed"].clone();
        if let Some(method) = previous.get("apply_method") {
            self.0["apply_method"] = method.clone();
        }
    }

    /// The pending revision that rolls back to this one, after the `failed` one.
    pub fn rollback_after(&self, failed: &Self, now: Timestamp) -> Self {
        let mut restored = self.clone();
        restored.place_in_history(failed.number() + 1, Some(failed));
        restored.0["info"]["last_deployed"] = now.to_string().into();
        restored
            .set_status(Status::PendingRollback, Some(&format!("Rollback to {}", self.number())));
        restored
    }

    /// As much of this record as Helm needs in order to render an upgrade from it. Helm sees it as
    /// the deployed revision `number`. It needs the values only if the upgrade reuses them.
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

    /// What a Release's outputs say of this revision. `objects` are those of its manifest.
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

    /// Such as `Job migrate`. A chart often gives one name to a Job, its ServiceAccount and its Role.
    pub fn kind_and_name(self) -> String {
        format!("{} {}", text(&self.0["kind"]).unwrap_or_default(), self.name())
    }

    pub fn manifest(self) -> &'a str {
        text(&self.0["manifest"]).unwrap_or_default()
    }

    pub fn weight(self) -> i64 {
        self.0["weight"].as_i64().unwrap_or_default()
    }

    /// How often the hook's annotation names the event.
    pub fn times_run_on(self, event: &str) -> usize {
        items(&self.0["events"]).iter().filter(|name| *name == event).count()
    }

    pub fn has_succeeded(self) -> bool {
        self.0["last_run"]["phase"] == "Succeeded"
    }

    /// The names in its `helm.sh/hook-delete-policy`.
    pub fn delete_policies(self) -> Vec<&'a str> {
        items(&self.0["delete_policies"]).iter().filter_map(Json::as_str).collect()
    }
}
