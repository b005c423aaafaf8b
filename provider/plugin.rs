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
use crate::replacements::Replacements;
use crate::tools::Tools;

pub struct Plugin {
    pub config: Config,
    /// In render mode, where objects go. No cluster is then asked anything, except for a Release.
    pub render_directory: Option<PathBuf>,
    /// If the kubeconfig cannot be used, previews and invokes work all the same.
    cluster: Result<Cluster, ConnectError>,
    /// The namespace of objects that name none.
    pub default_namespace: String,
    pub ledger: Ledger,
    pub replacements: Replacements,
    pub tools: Tools,
    pub handouts: Handouts,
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
        let tools = Tools::new(&config);
        Self {
            render_directory: config.render_directory.as_ref().map(PathBuf::from),
            cluster: connection.map(|connection| Cluster::new(connection, &config.client)),
            config,
            default_namespace,
            ledger: Ledger::default(),
            replacements: Replacements::default(),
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
            fault: self.cluster().err().filter(|_| self.render_directory.is_none()),
            default_namespace: &self.default_namespace,
            ledger: &self.ledger,
        }
    }

    /// The cluster, or why there is none.
    pub fn cluster(&self) -> Result<&Cluster, String> {
        if self.render_directory.is_some() {
            return Err(
                "this needs a cluster, but the provider has renderYamlToDirectory set".into()
            );
        }
        self.cluster_in_any_mode().map_err(ToString::to_string)
    }

    pub fn cluster_in_any_mode(&self) -> Result<&Cluster, &ConnectError> {
        self.cluster.as_ref()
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
