//! Persistent volumes and their claims.

use super::waiting;
use crate::object::{Json, Object, text};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::report_latest_warning;
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::{Answer, Event, Need, Relation, StorageClass};
use crate::readiness::verdict::{Problem, Trouble};

const BINDS_LATE: &str = "its storage class binds it only once a pod uses it";

pub fn claim(claim: &Json, inquiry: &mut Inquiry) -> Readiness {
    match text(&claim["status"]["phase"]) {
        Some("Bound") => return Readiness::Ready,
        Some("Lost") => return Readiness::Failed("the volume that it was bound to is gone".into()),
        _ => {}
    }
    let class = claim
        .annotation("volume.beta.kubernetes.io/storage-class")
        .or(text(&claim["spec"]["storageClassName"]))
        // A claim that names its volume binds at once, whatever its class.
        .filter(|_| text(&claim["spec"]["volumeName"]).is_none());
    let mut need = Need::Detail;
    if let Some(class) = class {
        match inquiry.ask::<StorageClass>(Need::Decide, Relation::StorageClasses, class) {
            Answer::Found(found) if found.iter().any(|class| class.binds_late) => {
                return inquiry.ready_because(BINDS_LATE);
            }
            // Few roles may read storage classes, but the controller says as much in an event.
            Answer::Unavailable(_) => need = Need::Decide,
            Answer::Found(_) | Answer::Pending => {}
        }
    }
    let events: Vec<&Event> =
        inquiry.consult(need, Relation::ClaimEvents, claim.uid().unwrap_or_default());
    let is_late =
        |it: &&Event| ["WaitForFirstConsumer", "WaitForPodScheduled"].contains(&&*it.reason);
    if events.iter().any(is_late) {
        return inquiry.ready_because(BINDS_LATE);
    }
    let is_failure = |event: &Event| event.reason == "ProvisioningFailed";
    // A provisioner's failure alternates with reminders that it is being waited for.
    if let Some(event) = events.iter().max_by_key(|it| (is_failure(it), it.last_seen)) {
        inquiry.report(match is_failure(event) {
            true => Problem::healable(Trouble::Other, &event.message),
            false => Problem::delay(&event.message),
        });
    }
    waiting("not bound to a volume yet")
}

pub fn volume(volume: &Json, inquiry: &mut Inquiry) -> Readiness {
    let status = &volume["status"];
    match text(&status["phase"]) {
        Some("Available" | "Bound") => Readiness::Ready,
        // Taking the claim off a volume is how it is made available again, and the status lags that.
        Some("Failed") if volume["spec"]["claimRef"].is_object() => Readiness::Failed(format!(
            "reclaiming it failed: {}",
            text(&status["message"]).unwrap_or("no reason is given")
        )),
        Some("Released") => waiting("its claim is gone, and spec.claimRef still reserves it"),
        _ => {
            report_latest_warning(inquiry, volume);
            waiting("not available yet")
        }
    }
}
