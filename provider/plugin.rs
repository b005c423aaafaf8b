//! What the operations of one configured provider share.

use std::path::PathBuf;

use provider_core::config::Config;
use provider_core::kinds::{self, Scope};
use provider_core::object::Gvk;

use crate::cluster::Cluster;
use crate::components::{self, Handouts};
use crate::connection::{ConnectError, Connection, Source};
use crate::ledger::Ledger;
use crate::operation::Operation;
use crate::tools::Tools;

pub struct Plugin {
    pub config: Config,
    pub target: Target,
    /// The namespace of objects that name none.
    pub default_namespace: String,
    pub ledger: Ledger,
    pub tools: Tools,
    pub handouts: Handouts,
}

/// Where objects go.
pub enum Target {
    Cluster(Cluster),
    /// Render mode, in which no cluster is asked anything.
    Directory(PathBuf),
    /// The kubeconfig cannot be used. Previews and invokes work all the same.
    Nowhere(ConnectError),
}

pub fn source_of(config: &Config) -> Source {
    Source {
        kubeconfig: config.kubeconfig.clone(),
        context: config.context.clone(),
        cluster: config.cluster.clone(),
    }
}

impl Plugin {
    /// Reads the kubeconfig, and makes no request.
    pub fn new(config: Config) -> Self {
        let connection = Connection::open(&source_of(&config));
        let of_context = connection.as_ref().ok().and_then(Connection::default_namespace);
        let default_namespace =
            config.namespace.as_deref().or(of_context).unwrap_or("default").into();
        let target = match (&config.render_directory, connection) {
            (Some(directory), _) => Target::Directory(directory.into()),
            (None, Ok(connection)) => Target::Cluster(Cluster::new(connection, &config.client)),
            (None, Err(error)) => Target::Nowhere(error),
        };
        let tools = Tools::new(&config);
        Self {
            config,
            target,
            default_namespace,
            ledger: Ledger::default(),
            tools,
            handouts: Handouts::default(),
        }
    }

    /// What invokes and components use of the provider.
    pub fn context(&self) -> components::Context<'_> {
        components::Context {
            config: &self.config,
            tools: &self.tools,
            handouts: &self.handouts,
            cluster: self.cluster().ok(),
            default_namespace: &self.default_namespace,
            ledger: &self.ledger,
        }
    }

    /// The cluster, or why there is none.
    pub fn cluster(&self) -> Result<&Cluster, String> {
        match &self.target {
            Target::Cluster(cluster) => Ok(cluster),
            Target::Directory(_) => {
                Err("this needs a cluster, but the provider has renderYamlToDirectory set".into())
            }
            Target::Nowhere(error) => Err(error.to_string()),
        }
    }

    /// A kind's scope, from the built-in table, the CRDs of this run or the server. `None` if none of them knows.
    pub async fn scope(&self, operation: &Operation, gvk: &Gvk) -> Option<Scope> {
        if let Some(scope) = kinds::scope(gvk).or_else(|| self.ledger.scope(gvk)) {
            return Some(scope);
        }
        // The engine checks one resource at a time, and the API's own server may be next in line.
        let cluster = self.cluster().ok()?.without_waiting_for_aggregated_apis();
        let resource = cluster.resolve(operation, gvk).await.ok()??;
        Some(if resource.namespaced { Scope::Namespaced } else { Scope::Cluster })
    }
}
