//! Check to Delete of one Kubernetes object, or of a Patch.

mod blocker;
mod check;
mod compact;
mod consumers;
mod create;
mod delete;
mod desired;
mod diff;
pub mod directory;
mod existence;
pub mod guard;
mod hand_edits;
mod hook;
mod list;
mod new_data;
mod of_release;
pub mod patch;
mod plan;
mod preview;
mod read;
mod restart;
mod rollback;
mod stuck_pods;
mod update;
mod write;

use std::sync::Arc;

use client::{Api, ApiResource, Budget};
use k8s::object::{Gvk, ObjectRef};
use k8s::openapi::Document;

pub use self::check::Check;
pub use self::compact::{Compaction, Purpose, wait_again, was_ready};
pub use self::consumers::{Consumers, RestartError};
pub use self::create::create;
pub use self::delete::delete;
pub use self::desired::{Desired, Existing, Method, Update};
pub use self::diff::{diff, diff_offline};
pub use self::hand_edits::warn_of_lost_edits;
pub use self::hook::{Hook, delete_used_hooks};
pub use self::list::{Page, Query, list};
pub use self::preview::{preview_create, preview_update};
pub use self::read::{import, refresh};
pub use self::restart::note_dependent;
pub use self::stuck_pods::deleting_stuck_pods;
pub use self::update::update;
use self::write::Blocker;
pub use self::write::{HelmMethod, HelmWrite, HelmWritten, WriteError};
use crate::call::Call;
use crate::resource::Error;
use crate::run::{Cluster, Run};

/// A call whose target is a cluster.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub run: &'a Run,
    pub cluster: &'a Cluster,
    pub call: &'a Call,
}

impl<'a> Context<'a> {
    fn api(self) -> &'a dyn Api {
        &*self.cluster.api
    }

    fn budget(self) -> &'a Budget {
        &self.call.budget
    }

    async fn openapi(self, gvk: &Gvk) -> Result<Arc<Document>, client::Error> {
        self.api().openapi(self.budget(), gvk).await
    }

    /// Looks up the kind of an object that is to be written.
    async fn resolve(self, gvk: &Gvk) -> Result<ApiResource, WriteError> {
        self.api()
            .resolve(self.budget(), gvk)
            .await?
            .ok_or_else(|| Blocker::Kind(gvk.clone()).into())
    }

    /// An object that is to be deleted, under a version that is served. `None` if there is nothing to do.
    async fn served(self, old: &Existing) -> Result<Option<ObjectRef>, Error> {
        match self.api().resolve_any_version(self.budget(), &old.object.gvk).await {
            Ok(resource) => Ok(resource.map(|it| ObjectRef { gvk: it.gvk, ..old.object.clone() })),
            Err(error)
                if self.cluster.drop_if_unreachable(
                    &self.run.config,
                    self.call,
                    &old.object,
                    &error,
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(Error::cannot("delete", &old.object, error)),
        }
    }
}
