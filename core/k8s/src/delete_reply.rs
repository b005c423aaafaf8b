//! What the body of the server's answer to a delete request says about the object.

use crate::kinds;
use crate::object::{Gvk, Json, Object, items};

/// The body of the answer to a delete request: a `Status`, or the object itself.
#[derive(Clone, Copy)]
pub struct DeleteReply<'a>(pub &'a Json);

/// Whether an object still exists after a delete request that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterDelete {
    /// The server has removed the object.
    Gone,
    /// Finalizers or a grace period keep the object for now. The reply is the object.
    Terminating,
    /// The reply does not say, so the object must be read.
    Unknown,
}

impl DeleteReply<'_> {
    /// What has become of the deleted object, which is of the kind `gvk`.
    pub fn outcome(self, gvk: &Gvk) -> AfterDelete {
        let reply = self.0;
        let is_status = reply["kind"] == "Status" && reply["apiVersion"] == "v1";
        let is_still_in_progress = reply["code"] == 202;
        // Up to Kubernetes 1.20, a Service gets a "Success" even if finalizers hold it.
        if is_status && !is_still_in_progress && gvk.kind != "Service" {
            return AfterDelete::Gone;
        }
        if self.has_reason_to_stay() && reply.is_being_deleted() {
            return AfterDelete::Terminating;
        }
        // Some kinds answer with the object that they have just removed, and no watch event will follow.
        // The API server marks any object that it keeps.
        let is_built_in_object = reply["kind"] == *gvk.kind && kinds::is_built_in(gvk);
        let is_marked = self.has_reason_to_stay() || reply.is_being_deleted();
        if is_built_in_object && !is_marked { AfterDelete::Gone } else { AfterDelete::Unknown }
    }

    /// Whether the reply is an object that has finalizers or a grace period.
    fn has_reason_to_stay(self) -> bool {
        let reply = self.0;
        let has_finalizers = !items(&reply["metadata"]["finalizers"]).is_empty();
        let has_grace_period = reply["metadata"]["deletionGracePeriodSeconds"].as_i64() > Some(0);
        let has_namespace_finalizers =
            reply["kind"] == "Namespace" && !items(&reply["spec"]["finalizers"]).is_empty();
        has_finalizers || has_grace_period || has_namespace_finalizers
    }
}
