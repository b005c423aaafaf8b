//! The errors of the operations on a release.

use k8s::object::ObjectRef;
use k8s::refusal::Refusal;
use provider_core::helm::hooks::HookEvent;
use provider_core::manifest::ManifestError;

use crate::cluster::WriteError;
use crate::features::restart::RestartError;
use crate::sys::SysError;

/// Why an operation on a release has not succeeded.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error(transparent)]
    Helm(#[from] SysError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Restart(#[from] RestartError),
    #[error(transparent)]
    Stopped(#[from] client::Stop),
    #[error("cannot {verb} {object}: {cause}")]
    Object { verb: &'static str, object: Box<ObjectRef>, cause: Box<WriteError> },
    #[error("the {event} hook failed: {cause}")]
    Hook { event: HookEvent, cause: Box<Failure> },
    /// Somebody else has acted on the release, or has taken its lock. The message says who.
    #[error(
        "{0}.\nThis run has stopped so that it does not undo their work. Check `helm history` before you run \
         Pulumi again, because the next run overrides what they have done."
    )]
    Overtaken(String),
    /// A wait has failed, with this message.
    #[error("{0}")]
    Unready(String),
    /// The inputs, the chart or the cluster don't allow the operation. The message says what to do.
    #[error("{0}")]
    Refused(String),
    /// The revision's record would not fit into a Secret or a ConfigMap.
    #[error("{0}")]
    TooLarge(String),
    /// The operation would lose data that must stay. The message says what to do.
    #[error("{0}")]
    Guarded(String),
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Api(error) => Self::Api(error),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl Failure {
    /// The failure "cannot `verb` `object`: `cause`".
    pub fn cannot(verb: &'static str, object: &ObjectRef, cause: impl Into<WriteError>) -> Self {
        Self::Object { verb, object: Box::new(object.clone()), cause: Box::new(cause.into()) }
    }

    /// The server's reply, if the failure is that it has refused a request about one object.
    pub fn object_refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Object { cause, .. } => cause.refusal(),
            _ => None,
        }
    }
}
