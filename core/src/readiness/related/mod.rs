//! The other objects that a rule may look at.
//!
//! A rule asks with a [`Query`]. The wait loop learns from the verdict what was asked, fetches it and
//! judges again, so nothing is fetched that no rule wants. Only a small [`Summary`] of each object is kept.

mod pod;
mod summary;

use std::collections::HashMap;
use std::sync::Arc;

pub use pod::{Container, Exit, Pod, State};
pub use summary::{Endpoints, Event, ReplicaSet, Service, StorageClass, Summary};
pub(super) use summary::{View, template_hash};

use crate::object::Gvk;

/// A collection in the object's namespace, and the key that finds things in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relation {
    /// By the UID of their controller, and by name.
    Pods,
    /// By the UID of their controller.
    ReplicaSets,
    /// Warning events, by the UID of the object that they are about.
    Warnings,
    /// All events of PersistentVolumeClaims, by the claim's UID.
    ClaimEvents,
    /// All events of Jobs, by the Job's UID.
    JobEvents,
    /// By the name of their Service.
    EndpointSlices,
    /// By name.
    Endpoints,
    /// By name.
    Services,
    /// By name.
    StorageClasses,
}

impl Relation {
    pub fn gvk(self) -> Gvk {
        match self {
            Self::Pods => Gvk::new("v1", "Pod"),
            Self::ReplicaSets => Gvk::new("apps/v1", "ReplicaSet"),
            Self::Warnings | Self::ClaimEvents | Self::JobEvents => Gvk::new("v1", "Event"),
            Self::EndpointSlices => Gvk::new("discovery.k8s.io/v1", "EndpointSlice"),
            Self::Endpoints => Gvk::new("v1", "Endpoints"),
            Self::Services => Gvk::new("v1", "Service"),
            Self::StorageClasses => Gvk::new("storage.k8s.io/v1", "StorageClass"),
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Pods => "pods",
            Self::ReplicaSets => "replicasets",
            Self::Warnings | Self::ClaimEvents | Self::JobEvents => "events",
            Self::EndpointSlices => "endpointslices",
            Self::Endpoints => "endpoints",
            Self::Services => "services",
            Self::StorageClasses => "storageclasses",
        }
    }

    pub fn field_selector(self) -> Option<&'static str> {
        match self {
            Self::Warnings => Some("type=Warning"),
            Self::ClaimEvents => Some("involvedObject.kind=PersistentVolumeClaim"),
            Self::JobEvents => Some("involvedObject.kind=Job"),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub relation: Relation,
    pub key: String,
}

/// Why a rule asked, which says how soon the answer is worth a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The verdict depends on it.
    Decide,
    /// It may show a failure, or its cause.
    Diagnose,
    /// It adds detail to a wait that drags on.
    Detail,
}

#[derive(Clone, Debug)]
pub enum Answer<T> {
    Found(T),
    /// Not fetched yet.
    Pending,
    /// It can't be had, and why not.
    Unavailable(String),
}

/// Where `reachable` connects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The object's own addresses. Each port must be open on one of them.
    pub hosts: Vec<String>,
    /// TCP ports. With none, it is enough that a host resolves.
    pub ports: Vec<u16>,
}

/// What is known besides the object. The default knows nothing and never will, as without a cluster.
#[derive(Clone, Debug, Default)]
pub struct Related {
    /// Whether a query that has no answer here may get one later.
    pub connected: bool,
    pub answers: HashMap<Query, Answer<Vec<Arc<Summary>>>>,
    /// The last probe, and its result.
    pub probed: Option<(Probe, Result<(), String>)>,
}

impl Related {
    pub(super) fn find<T: View>(&self, query: &Query) -> Answer<Vec<&T>> {
        match self.answers.get(query) {
            Some(Answer::Found(all)) => {
                Answer::Found(all.iter().filter_map(|summary| T::of(summary)).collect())
            }
            Some(Answer::Unavailable(why)) => Answer::Unavailable(why.clone()),
            None if !self.connected => Answer::Unavailable("that needs a cluster".into()),
            Some(Answer::Pending) | None => Answer::Pending,
        }
    }
}
