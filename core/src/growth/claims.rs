//! The PVCs that a growth expands, and how far the storage driver has come with each.

use k8s::managed_fields::{entries, manager};
use k8s::object::{Json, Object, items, text};
use k8s::text::Foreign;
use serde_json::json;

use super::saved::MANAGER;
use super::sizes::{Size, SizeChange};
use crate::readiness::fields::{condition_message, count, true_condition, wanted_replicas};

/// What drivers answer if they can only expand a volume that no node has attached.
const IN_USE: [&str; 4] = ["FailedPrecondition", "in use", "in-use", "offline"];

/// A PVC of a claim template that grows.
#[derive(Clone, Debug)]
pub struct Claim {
    pub live: Json,
    /// The size that the claim template now has.
    pub wanted: Size,
    /// The name of the pod that uses it. `None` for a PVC that a scale-down has left behind.
    pub pod: Option<String>,
}

/// How far the expansion of a PVC has come.
#[derive(Debug)]
pub enum Progress {
    Done,
    /// The storage driver has not finished. It may have reported an error, and then tries again.
    Resizing(Option<Foreign>),
    /// The volume has grown, and its file system has not. The kubelet grows that under the running
    /// pod if the driver allows it, and else when a pod mounts the volume again.
    FileSystemPending,
    /// The storage driver expands the volume only while no pod uses it.
    InUse,
    /// The storage driver has given up.
    Infeasible(Foreign),
}

/// Picks the PVCs of the `grown` claim templates of `set` from those of its namespace.
pub fn claims_of(set: &Json, grown: &[SizeChange], in_namespace: Vec<Json>) -> Vec<Claim> {
    let set_name = set.name().unwrap_or_default();
    let first = count(&set["spec"]["ordinals"]["start"]);
    let ordinals = first..first + wanted_replicas(set);
    let mut claims = Vec::new();
    for live in in_namespace {
        let found = grown.iter().find_map(|change| {
            let prefix = format!("{}-{set_name}-", change.template);
            let digits = live.name()?.strip_prefix(&prefix)?;
            let ordinal = digits.parse::<u32>().ok().filter(|it| it.to_string() == digits)?;
            Some((change, i64::from(ordinal)))
        });
        let Some((change, ordinal)) = found else { continue };
        let pod = ordinals.contains(&ordinal).then(|| format!("{set_name}-{ordinal}"));
        // A pod uses whichever PVC has the name. Without a pod, the name alone may be a coincidence.
        if !live.is_being_deleted() && (pod.is_some() || has_labels_of(set, &live)) {
            claims.push(Claim { live, wanted: change.declared.clone(), pod });
        }
    }
    claims
}

/// Whether a growth has expanded this PVC of `set` beyond its claim template. If the set is missing,
/// that growth has most likely deleted it.
pub fn has_outgrown(set: &Json, claim: &Json) -> bool {
    let is_too_small = |template: &Json| {
        let prefix =
            format!("{}-{}-", template.name().unwrap_or_default(), set.name().unwrap_or_default());
        let ordinal = claim.name().and_then(|name| name.strip_prefix(&prefix));
        let sizes = Size::requested_by(template).zip(Size::requested_by(claim));
        ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
            && sizes.is_some_and(|(declared, requested)| declared.is_less_than(&requested))
    };
    entries(claim).iter().any(|entry| manager(entry) == MANAGER)
        && items(&set["spec"]["volumeClaimTemplates"]).iter().any(is_too_small)
}

/// The StatefulSet controller gives each PVC that it creates the labels of the set's selector.
fn has_labels_of(set: &Json, claim: &Json) -> bool {
    let mut labels = set["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    labels.all(|(key, value)| claim["metadata"]["labels"][key] == *value)
}

impl Claim {
    pub fn name(&self) -> &str {
        self.live.name().unwrap_or_default()
    }

    pub fn storage_class(&self) -> Option<&str> {
        let annotation = self.live.annotation("volume.beta.kubernetes.io/storage-class");
        annotation.or(text(&self.live["spec"]["storageClassName"]))
    }

    /// The server expands only a PVC that is bound.
    pub fn is_bound(&self) -> bool {
        self.live["status"]["phase"] == "Bound"
    }

    /// Whether it requests less than the claim template does.
    pub fn requests_too_little(&self) -> bool {
        Size::requested_by(&self.live).is_some_and(|request| request.is_less_than(&self.wanted))
    }

    /// The size that its volume has now.
    pub fn capacity(&self) -> Option<Size> {
        Size::parse(&self.live["status"]["capacity"]["storage"])
    }

    /// The merge patch that requests the new size. `None` if the PVC needs none, or can't take one.
    ///
    /// A larger request stays, unless the storage driver has given up on it. Kubernetes then lets a
    /// smaller one take its place, from version 1.32 on.
    pub fn expansion(&self) -> Option<Json> {
        let request = Size::requested_by(&self.live)?;
        let corrects_request = self.wanted.is_less_than(&request)
            && matches!(self.progress(), Progress::Infeasible(_));
        if !self.is_bound() || !(self.requests_too_little() || corrects_request) {
            return None;
        }
        Some(json!({
            "metadata": {"uid": self.live.uid()},
            "spec": {"resources": {"requests": {"storage": self.wanted.to_string()}}},
        }))
    }

    pub fn progress(&self) -> Progress {
        if self.capacity().is_some_and(|capacity| !capacity.is_less_than(&self.wanted)) {
            return Progress::Done;
        }
        let status = &self.live["status"];
        // The status may still be about an earlier request.
        if let Some(allocated) = Size::parse(&status["allocatedResources"]["storage"])
            && let Some(request) = Size::requested_by(&self.live)
        {
            let is_corrected = request.is_less_than(&allocated) && self.has_given_up();
            if allocated.is_less_than(&request) || is_corrected {
                return Progress::Resizing(None);
            }
        }
        let error = true_condition(&self.live, "ControllerResizeError")
            .or(true_condition(&self.live, "NodeResizeError"));
        let message = error.map(condition_message);
        if self.has_given_up() {
            return Progress::Infeasible(message.unwrap_or_else(|| "it gives no reason".into()));
        }
        let error_text = error.and_then(|error| text(&error["message"])).unwrap_or_default();
        if true_condition(&self.live, "FileSystemResizePending").is_some() {
            Progress::FileSystemPending
        } else if IN_USE.iter().any(|words| error_text.contains(words)) {
            Progress::InUse
        } else {
            Progress::Resizing(message)
        }
    }

    /// Kubernetes 1.31 renamed these states from `…Failed` to `…Infeasible`.
    fn has_given_up(&self) -> bool {
        let state = text(&self.live["status"]["allocatedResourceStatuses"]["storage"]);
        state.is_some_and(|state| state.ends_with("Infeasible") || state.ends_with("Failed"))
    }
}
