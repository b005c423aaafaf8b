//! Why a write failed, and the ways out.

use std::fmt::Write;

use provider_core::object::{Json, Object, text};
use provider_core::ownership::{MANAGER_PREFIX, writers};
use provider_core::refusal::{Conflict, Refusal};
use provider_core::urn::Urn;

use crate::cluster::ApiError;
use crate::operations::blocker::Blocker;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{}", .0.refusal().map(Refusal::conflicts).filter(|all| !all.is_empty()).map_or_else(|| .0.to_string(), |all| conflicts(&all)))]
    Api(#[from] ApiError),
    /// Something that the write needs is not there, but may come.
    #[error("{message}")]
    Blocked { blocker: Blocker, message: String },
    /// The kind is not served, and waiting would not change that.
    #[error("{0}")]
    Unserved(String),
    #[error("{0}")]
    Exists(String),
    #[error("it no longer exists. Run `pulumi refresh`, and the next `pulumi up` creates it again")]
    Missing,
}

impl From<Blocker> for WriteError {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked { message: blocker.to_string(), blocker }
    }
}

impl WriteError {
    /// `live` is the object that is in the way, if it could be read.
    pub(super) fn exists(urn: &str, live: Option<&Json>) -> Self {
        let mut message = String::from("it already exists.");
        let Some((live, object)) = live.and_then(|live| Some((live, live.object_ref()?))) else {
            return Self::Exists(message);
        };
        let writers = writers(live);
        let created = text(&live["metadata"]["creationTimestamp"]).unwrap_or("an unknown time");
        let _ = write!(message, " It was created at {created}");
        if !writers.is_empty() {
            let _ = write!(message, " and written by {}", writers.join(", "));
        }
        if writers.iter().any(|name| name.starts_with(MANAGER_PREFIX)) {
            message += ". So Pulumi made it: in an update that was killed, in another stack, or under another resource name. \
                        If the resource was renamed, give it its old name in the `aliases` option";
        }
        let (id, name) = (object.id(), Urn::parse(urn).name.replace('\'', "'\\''"));
        let _ = write!(
            message,
            ".\nTo adopt it, give the resource the option `import: {id:?}`, set the provider's upsertExistingObjects, or run:\n  \
             pulumi import {} '{name}' {id}",
            object.gvk.token()
        );
        Self::Exists(message)
    }

    /// Whether a dry run that failed like this says nothing about the real write, which comes after others.
    pub fn is_inconclusive(&self) -> bool {
        match self {
            Self::Api(ApiError::Unreachable(_))
            | Self::Blocked { .. }
            | Self::Exists(_)
            | Self::Missing => true,
            Self::Api(error) => error.is_refusal(|refusal| {
                matches!(refusal.code, 403 | 404) || refusal.is_dry_run_unsupported()
            }),
            Self::Unserved(_) => false,
        }
    }
}

fn conflicts(conflicts: &[Conflict]) -> String {
    let mut message = String::from("the apply conflicts with other field managers:");
    for Conflict { field, manager } in conflicts {
        let _ = write!(message, "\n  {field} is owned by {manager:?}");
    }
    message
        + "\nTo leave a field to its owner, take it out of the program or list it in `ignoreChanges`. To take it over, set \
           the annotation pulumi.com/patchForce: \"true\", or the provider's enablePatchForce."
}
