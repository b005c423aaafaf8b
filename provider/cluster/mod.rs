//! The cluster that a provider deploys to, and the only code that changes it.
//!
//! Every write goes through a [`Writer`], and every delete through a [`Deletion`]. Both ask
//! [`provider_core::safety`] what the request would lose, with the live object and the very body
//! that they are about to send. Neither sends anything once the run has found itself on another
//! cluster than the stack's. So a feature is safe without doing anything for it.

mod blocker;
mod deleter;
mod error;
mod guard;
mod hand_over;
mod helm_records;
mod identity;
mod imports;
mod lists;
mod required_fields;
mod target;
mod writer;

use std::sync::Arc;

use client::{Api, ApiResource, Budget};
use k8s::object::Gvk;
use k8s::openapi::Document;

pub use self::blocker::{SCHEMA_LAG, retry_while_blocked};
pub use self::deleter::{Decision, Deleted, Deletion, Owner, Seen, Spared};
pub use self::error::{Blocker, WriteError};
pub use self::hand_over::{give_up_fields, hand_over};
pub use self::helm_records::{first_deployed, is_in_release, record_kind};
pub use self::identity::Presence;
pub use self::imports::announce_import;
pub use self::target::{Cluster, NoCluster, Target};
pub use self::writer::{Intent, LiveObject, Verb, Writer};
use crate::call::Call;
use crate::run::Run;

/// A call whose target is a cluster.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub run: &'a Run,
    pub cluster: &'a Cluster,
    pub call: &'a Call,
}

impl<'a> Context<'a> {
    /// The verbs that only read.
    pub fn api(self) -> &'a dyn Api {
        &*self.cluster.api
    }

    pub fn budget(self) -> &'a Budget {
        &self.call.budget
    }

    pub async fn openapi(self, gvk: &Gvk) -> Result<Arc<Document>, client::Error> {
        self.api().openapi(self.budget(), gvk).await
    }

    /// Looks up the kind of an object that is to be written.
    pub async fn resolve(self, gvk: &Gvk) -> Result<ApiResource, WriteError> {
        let resource = self.api().resolve(self.budget(), gvk).await?;
        resource.ok_or_else(|| Blocker::Kind(gvk.clone()).into())
    }

    /// Gives the warnings that a [`Writer`] has collected.
    pub fn warn_of_write(self, warnings: Vec<String>) {
        for warning in warnings {
            self.call.warn(warning);
        }
    }
}
