//! Sets of objects: the three invokes behind the SDKs' own components, and the four components that
//! run in the plugin.

mod chart;
mod cluster_facts;
mod inputs;
mod invoke;
mod register;
mod sources;
mod starvation;
mod template;
pub mod values;

pub use invoke::invoke;
use provider_core::component::{self, Children, Draft, Scopes, Settings};
use provider_core::config::Config;
use provider_core::manifest::ManifestError;
use provider_core::options::{self, Layer};
use provider_core::value::Value;
pub use register::{Monitor, register};
pub use starvation::Handouts;

use self::inputs::Inputs;
use crate::cluster::{ApiError, Cluster};
use crate::ledger::Ledger;
use crate::operation::{Operation, Stop};
use crate::tools::{ToolError, Tools};

/// What invokes and components use of the configured provider.
pub struct Context<'a> {
    pub config: &'a Config,
    pub tools: &'a Tools,
    pub handouts: &'a Handouts,
    /// `None` in render mode, or if the kubeconfig can't be used.
    pub cluster: Option<&'a Cluster>,
    /// Why the kubeconfig can't be used, outside render mode.
    pub fault: Option<String>,
    pub default_namespace: &'a str,
    /// Knows the scope of a kind whose CRD is in the program, and may not be on the cluster yet.
    pub ledger: &'a Ledger,
}

impl Context<'_> {
    /// For a component whose children depend on what the cluster serves. A guess could delete some.
    fn require_cluster(&self) -> Result<(), Error> {
        self.fault.clone().map_or(Ok(()), |fault| Err(Error::Invalid(fault)))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error("cannot ask the cluster what it serves: {0}")]
    Discovery(#[from] ApiError),
    #[error(
        "the chart may ask which kinds {api_version} has, and without them it could lose objects. \
         Mend that API, or remove it. The cluster does not list them: {cause}"
    )]
    Unlisted { api_version: String, cause: ApiError },
    #[error("{0}")]
    Stopped(Stop),
    #[error("{0}")]
    Invalid(String),
    /// Only in a preview.
    #[error("{0}")]
    NotYetKnown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    ConfigFile,
    ConfigGroup,
    Directory,
    Chart,
}

impl Component {
    pub fn from_token(token: &str) -> Option<Self> {
        match token {
            "kubernetes:yaml/v2:ConfigFile" => Some(Self::ConfigFile),
            "kubernetes:yaml/v2:ConfigGroup" => Some(Self::ConfigGroup),
            "kubernetes:kustomize/v2:Directory" => Some(Self::Directory),
            "kubernetes:helm.sh/v4:Chart" => Some(Self::Chart),
            _ => None,
        }
    }

    /// Works out the children. `None` in a preview that does not know enough to name them.
    pub async fn children(
        self,
        context: &Context<'_>,
        operation: &Operation,
        name: &str,
        inputs: &Value,
    ) -> Result<Option<Children>, Error> {
        operation.learn_secrets(inputs);
        let work = async {
            let unknown = |key| Error::NotYetKnown(format!("the input {key} is not known yet"));
            if let Some(key) = Self::blinding_input(inputs) {
                return Err(unknown(key));
            }
            let drafts = self.drafts(context, operation, name, inputs).await?;
            if drafts.iter().any(Draft::has_unknown_identity) {
                return Err(unknown("objs"));
            }
            self.arrange(context, operation, name, inputs, drafts).await
        };
        match operation.within(work).await.map_err(Error::Stopped)? {
            Err(Error::NotYetKnown(cause)) => {
                operation.warn(format!(
                    "This preview can't show the component's objects, and lists existing ones as deleted, \
                     which the update will not do to those that the component still has. The cause: {cause}"
                ));
                Ok(None)
            }
            children => children.map(Some),
        }
    }

    /// An unknown input without which the children can't be named.
    fn blinding_input(inputs: &Value) -> Option<&str> {
        let is_blinding = |(key, value): &(&String, &Value)| match key.as_str() {
            "values" | "valueYamlFiles" | "skipAwait" | options::INPUT => false,
            "objs" => value.is_unknown(),
            _ => value.contains_unknown(),
        };
        inputs.as_object()?.iter().find(is_blinding).map(|(key, _)| key.as_str())
    }

    async fn drafts(
        self,
        context: &Context<'_>,
        operation: &Operation,
        name: &str,
        inputs: &Value,
    ) -> Result<Vec<Draft>, Error> {
        match self {
            Self::ConfigFile => sources::config_file(context, operation, inputs).await,
            Self::ConfigGroup => sources::config_group(context, operation, inputs).await,
            Self::Directory => sources::directory(context, operation, inputs).await,
            Self::Chart => chart::drafts(context, operation, name, inputs).await,
        }
    }

    async fn arrange(
        self,
        context: &Context<'_>,
        operation: &Operation,
        name: &str,
        inputs: &Value,
        drafts: Vec<Draft>,
    ) -> Result<Children, Error> {
        let mut read = Inputs::new(inputs);
        // An empty prefix is a choice of its own.
        let prefix = read.text_or_empty("resourcePrefix").unwrap_or(name);
        let namespace =
            matches!(self, Self::Directory | Self::Chart).then(|| read.text("namespace")).flatten();
        let mut options = inputs.get(options::INPUT).clone();
        let layer = Layer::of_map(&options, options::INPUT, &mut read.findings);
        if read.flag("skipAwait") && !layer.sets("skipAwait") {
            options.set(&["skipAwait"], true.into());
        }

        let mut scopes = Scopes::of_drafts(&drafts);
        let lacks_namespace =
            |draft: &&Draft| draft.object.at(&["metadata", "namespace"]).text().is_none();
        let kinds: Vec<_> = drafts.iter().filter(lacks_namespace).filter_map(Draft::gvk).collect();
        cluster_facts::add_scopes(context, operation, &mut scopes, kinds.clone()).await?;
        if !scopes.missing(kinds).is_empty() {
            context.require_cluster()?;
        }

        let namespace = namespace.unwrap_or(context.default_namespace);
        let settings = Settings {
            prefix,
            namespace,
            scopes: &scopes,
            options: &options,
            config: context.config,
        };
        let children = component::children(drafts, &settings, &mut read.findings);
        read.finish(operation).map(|()| children)
    }
}
