//! Where a provider's objects go.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use client::connection::{ConnectError, Connection};
use client::{Api, Budget, Client, Limits, Mutations};
use k8s::object::Gvk;
use provider_core::config::Config;

use super::WriteError;
use super::identity::Identity;
use super::lists::Lists;
use crate::call::Call;
use crate::wait::Waiter;

/// How long a call may have to wait behind an early request that gets no reply. A sign-in goes on after that.
const EARLY_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Cluster(&'a Cluster),
    /// Render mode, which asks no cluster anything.
    Directory(&'a Path),
    /// In a preview, config that names the target is unknown.
    NotYetKnown,
    /// The kubeconfig can't be used. Previews and invokes work all the same.
    Unreachable(&'a ConnectError),
}

#[derive(Debug, thiserror::Error)]
pub enum NoCluster {
    #[error("this needs a cluster, but the provider has renderYamlToDirectory set")]
    Directory,
    #[error("the provider's config is not known yet")]
    NotYetKnown,
    #[error(transparent)]
    Unreachable(ConnectError),
}

impl<'a> Target<'a> {
    pub fn cluster(self) -> Result<&'a Cluster, NoCluster> {
        match self {
            Self::Cluster(cluster) => Ok(cluster),
            Self::Directory(_) => Err(NoCluster::Directory),
            Self::NotYetKnown => Err(NoCluster::NotYetKnown),
            Self::Unreachable(error) => Err(NoCluster::Unreachable(error.clone())),
        }
    }
}

pub struct Cluster {
    pub api: Arc<dyn Api>,
    pub waiter: Waiter,
    pub lists: Lists,
    pub identity: Identity,
    mutations: Arc<dyn Mutations>,
    connection: Option<Connection>,
}

impl Cluster {
    /// Sends no request.
    pub fn connect(connection: Connection, config: &Config) -> Self {
        let settings = &config.client;
        let limits = Limits { qps: settings.qps, burst: settings.burst, timeout: settings.timeout };
        let client = Arc::new(Client::new(connection.clone(), &limits));
        let identity = Identity::of(&connection, config);
        Self { connection: Some(connection), identity, ..Self::of(client) }
    }

    pub fn of(client: Arc<impl Api + Mutations + 'static>) -> Self {
        Self {
            api: client.clone(),
            waiter: Waiter::new(client.clone()),
            lists: Lists::default(),
            identity: Identity::default(),
            mutations: client,
            connection: None,
        }
    }

    /// The verbs that change the cluster, unless the stack has turned out to belong to another one.
    pub(super) fn mutations(&self) -> Result<&dyn Mutations, WriteError> {
        self.identity.check_no_mismatch().map_err(WriteError::OtherCluster)?;
        Ok(&*self.mutations)
    }

    /// Starts to look a kind up, and so to sign in and to connect, for a call that is soon to come.
    ///
    /// That call finds the answer in the cache. If there is none, it asks again, and reports the fault.
    pub fn discover_early(&self, gvk: Gvk) {
        if self.api.cached(&gvk).is_none() {
            let api = self.api.clone();
            let budget = Budget::once().at_most(EARLY_LIMIT);
            tokio::spawn(async move { api.resolve(&budget, &gvk).await });
        }
    }

    /// For a Helm that is about to run. It holds fresh credentials.
    pub async fn kubeconfig(&self, call: &Call) -> Result<String, client::Error> {
        let Some(connection) = &self.connection else { return Ok(String::new()) };
        call.budget.within(connection.renew_for_tools()).await??;
        Ok(connection.kubeconfig_for_tools())
    }

    /// Whether `deleteUnreachable` drops a resource from the state for this error. If so, it warns.
    pub fn drop_if_unreachable(
        &self,
        config: &Config,
        call: &Call,
        resource: impl Display,
        error: &client::Error,
    ) -> bool {
        let is_dropped = config.delete_unreachable && self.api.is_unreachable(error);
        if is_dropped {
            call.warn(format!(
                "{resource} is dropped from the state, because deleteUnreachable is set and {error}"
            ));
        }
        is_dropped
    }

    /// Whether `skipUpdateUnreachable` leaves a resource unrefreshed for this error. If so, it warns.
    pub fn skip_if_unreachable(
        &self,
        config: &Config,
        call: &Call,
        resource: impl Display,
        error: &client::Error,
    ) -> bool {
        let is_skipped = config.skip_update_unreachable && self.api.is_unreachable(error);
        if is_skipped {
            call.warn(format!("{resource} is not refreshed, because {error}"));
        }
        is_skipped
    }
}
