//! Why a write or a delete failed, and the ways out.

use std::fmt::{self, Write};

use k8s::kinds;
use k8s::object::{Gvk, ObjectRef};
use k8s::refusal::{Conflict, Refusal};
use provider_core::resource::diff::{EarlierWrites, Forecast};
use provider_core::suggest::nearest;

#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{}", .0.refusal().map(Refusal::conflicts).filter(|all| !all.is_empty()).map_or_else(|| .0.to_string(), |all| conflicts(&all)))]
    Api(#[from] client::Error),
    /// Something that the write needs is not there, but may come.
    #[error("{message}")]
    Blocked { blocker: Box<Blocker>, message: String },
    /// The kind is not served, and waiting would not change that.
    #[error("{0}")]
    Unserved(String),
    #[error("{0}")]
    Exists(String),
    #[error("it no longer exists. Run `pulumi refresh`, and the next `pulumi up` creates it again")]
    Missing,
    #[error(
        "it was deleted, and another Pulumi resource has since created an object of the same name. Remove \
         this resource from the program, or set the provider's upsertExistingObjects to take the new object \
         over"
    )]
    MadeAnew,
    #[error(
        "a killed update created it, and the server refuses to change it to what the program now declares: \
         {0}\nUndo that change in the program. Or, if the object holds no data that you need, delete it with \
         kubectl and run `pulumi up` again"
    )]
    Orphan(client::Error),
    /// The request would lose data that must stay, so it was not sent. The message has the way out.
    #[error("{0}")]
    WouldLose(String),
    /// A StatefulSet's volumes can't get the size that the write asks for. The message has the way out.
    #[error("{0}")]
    CannotGrow(String),
    /// The stack belongs to another cluster, so nothing was sent.
    #[error("{0}")]
    OtherCluster(String),
}

/// Something that a write needs, and that is not there yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    Kind(Gvk),
    Namespace(String),
    /// The ID of the account.
    ServiceAccount(String),
    /// The Role or ClusterRole that a binding grants.
    Role(String),
    Webhook {
        name: String,
        service: Option<ObjectRef>,
        fault: String,
    },
    /// An aggregated API that is down, in the server's words.
    ApiService(String),
    /// The CRD lacks a field of the object, but this run may be about to add it.
    Schema {
        gvk: Gvk,
        fault: String,
    },
    /// An earlier object of the same name is still being deleted.
    Predecessor,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kind(gvk) => write!(f, "the cluster does not serve the kind {gvk}"),
            Self::Namespace(name) => write!(f, "the Namespace {name} does not exist"),
            Self::ServiceAccount(id) => write!(f, "the ServiceAccount {id} does not exist"),
            Self::Role(name) => write!(f, "the role {name} does not exist"),
            Self::Webhook { name, fault, .. } => {
                write!(f, "the webhook {name} does not answer ({fault})")
            }
            Self::ApiService(fault) | Self::Schema { fault, .. } => f.write_str(fault),
            Self::Predecessor => {
                f.write_str("an earlier object of that name is still being deleted")
            }
        }
    }
}

impl From<Blocker> for WriteError {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked { message: blocker.to_string(), blocker: blocker.into() }
    }
}

impl WriteError {
    /// For the delete of what another resource of the program, which has this name, has failed to create.
    pub fn wanted_by(name: &str) -> Self {
        Self::WouldLose(format!(
            "the resource {name:?} declares the same object, and could not be created. If you have renamed \
             this resource to {name:?}, put the old name in its `aliases` option"
        ))
    }

    pub fn unserved(gvk: &Gvk) -> Self {
        Self::Unserved(format!("{}. {}", Blocker::Kind(gvk.clone()), advice_on_kind(gvk)))
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Api(error) => error.refusal(),
            _ => None,
        }
    }

    pub fn is_refusal(&self, test: impl FnOnce(&Refusal) -> bool) -> bool {
        self.refusal().is_some_and(test)
    }

    /// What a dry run that has failed like this says about the real write, which comes after others.
    pub fn forecast(&self, earlier: EarlierWrites) -> Forecast {
        match self {
            Self::Api(client::Error::Refused { refusal, .. }) => Forecast::of(refusal, earlier),
            Self::Api(client::Error::Unreachable(_))
            | Self::Blocked { .. }
            | Self::Exists(_)
            | Self::Missing => Forecast::Unknown,
            Self::Api(_)
            | Self::Unserved(_)
            | Self::MadeAnew
            | Self::Orphan(_)
            | Self::WouldLose(_)
            | Self::CannotGrow(_)
            | Self::OtherCluster(_) => Forecast::WillFail,
        }
    }

    /// Whether a dry run that has failed like this shows that the real write will, if nothing comes before it.
    pub fn is_conclusive(&self) -> bool {
        self.forecast(EarlierWrites::Unrelated) == Forecast::WillFail
    }
}

/// The API server's own groups do not gain kinds while we wait.
pub fn can_never_appear(gvk: &Gvk) -> bool {
    !kinds::is_extension_group(&gvk.group)
}

pub fn advice_on_kind(gvk: &Gvk) -> String {
    if !can_never_appear(gvk) {
        return "Install its CRD, or correct the apiVersion and kind.".into();
    }
    let groups = kinds::groups_of(&gvk.kind);
    match (kinds::removal(gvk), nearest(&gvk.kind, kinds::in_group(&gvk.group)), groups.first()) {
        (Some(removal), ..) => {
            format!("Kubernetes 1.{} removed it; use {}.", removal.minor, removal.successor)
        }
        (_, _, Some(_)) if groups.contains(&gvk.group.as_str()) => {
            "`kubectl api-versions` lists the versions that the cluster serves.".into()
        }
        (_, _, Some(&"")) => format!("A {} has the apiVersion v1.", gvk.kind),
        (_, _, Some(group)) => format!("A {} is in the group {group}.", gvk.kind),
        (_, Some(kind), None) => format!("Did you mean {kind:?}?"),
        _ => "`kubectl api-resources` lists the kinds that the cluster serves.".into(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_can_never_appear_gets_a_way_out() {
        for (api_version, kind, advice) in [
            ("apps/v1", "Deploymnet", "Did you mean \"Deployment\"?"),
            ("v1", "Deployment", "A Deployment is in the group apps."),
            ("app/v1", "Deployment", "A Deployment is in the group apps."),
            ("apps/v1", "Service", "A Service has the apiVersion v1."),
            ("batch/v1beta1", "CronJob", "Kubernetes 1.25 removed it; use batch/v1."),
        ] {
            assert_eq!(advice_on_kind(&Gvk::new(api_version, kind)), advice);
        }
        assert!(!can_never_appear(&Gvk::new("gateway.networking.k8s.io/v1", "Gateway")));
    }
}
