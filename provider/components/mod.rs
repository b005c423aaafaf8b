//! Resources that stand for many objects: the four components that run in the plugin, and the three invokes
//! that give objects to the components built into the SDKs.

mod chart;
mod chart_v3;
mod discovery;
mod invoke;
mod kustomize;
mod missing_files;
mod register;
mod sources;

use client::Stop;
use k8s::kinds;
use k8s::object::Object;
use provider_core::component::{self, Children, Draft, Scopes, Settings};
use provider_core::manifest::ManifestError;
use provider_core::options::{self, Layer, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::inputs::Inputs;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::NAMESPACE;
use provider_core::resource::state::gvk_of;

pub use self::invoke::invoke;
pub use self::kustomize::Kustomize;
pub use self::missing_files::check_for_missing_files;
pub use self::register::{Monitor, RegisterError, Registered, register};
use crate::call::Call;
use crate::cluster::{Cluster, NoCluster, Target};
use crate::helm::program::Helm;
use crate::helm::values;
use crate::run::Run;
use crate::sys::SysError;

/// What invokes and components use of the configured provider.
pub struct Context<'a> {
    pub run: &'a Run,
    pub target: Target<'a>,
    pub helm: Helm<'a>,
    pub kustomize: &'a Kustomize,
}

impl Context<'_> {
    /// The cluster, unless the provider renders to a directory, or its cluster is unknown or unreachable.
    fn cluster(&self) -> Option<&Cluster> {
        match self.target {
            Target::Cluster(cluster) => Some(cluster),
            Target::Directory(_) | Target::NotYetKnown | Target::Unreachable(_) => None,
        }
    }

    /// Fails unless the provider has a cluster or renders to a directory. This is for a component whose children
    /// depend on what the cluster serves, since a guess could drop some children, and so delete them.
    fn require_cluster(&self) -> Result<(), Error> {
        match self.target.cluster() {
            Ok(_) | Err(NoCluster::Directory) => Ok(()),
            Err(cause @ NoCluster::NotYetKnown) => Err(Error::NotYetKnown(cause.to_string())),
            Err(cause @ NoCluster::Unreachable(_)) => Err(Error::Invalid(cause.to_string())),
        }
    }
}

/// Shows the warnings, or fails with all of the failures.
fn report(findings: Findings, call: &Call) -> Result<(), Error> {
    let warnings =
        findings.into_result().map_err(|failures| Error::Invalid(failures.to_string()))?;
    warnings.into_iter().for_each(|warning| call.warn(warning));
    Ok(())
}

/// Tells the run of the CRDs among the children, and of the custom resources that come with them.
/// Another process may serve the children, so their Checks may not tell this one.
fn note_crds(context: &Context<'_>, children: &Children) {
    let manifests = || children.members.iter().map(|child| &child.inputs);
    let mut has_crds = false;
    for crd in manifests().filter(|inputs| gvk_of(inputs).is_some_and(|gvk| kinds::is_crd(&gvk))) {
        context.run.state().note_crd(crd);
        has_crds = true;
    }
    if !has_crds {
        return;
    }
    let is_custom = |inputs: &&Value| gvk_of(inputs).is_some_and(|gvk| !kinds::is_built_in(&gvk));
    for manifest in manifests().filter(is_custom).map(component::known_json) {
        if let Some(object) = manifest.object_ref() {
            context.run.state().note_next_manifest(&object, manifest);
        }
    }
}

/// Why an invoke or a component has failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Sys(#[from] SysError),
    #[error(transparent)]
    Values(#[from] values::Error),
    #[error("cannot ask the cluster what it serves: {0}")]
    Discovery(#[from] client::Error),
    #[error(
        "the cluster does not list the kinds of {api_version}: {cause}. The chart may check for those kinds, and without them it could lose objects. Repair that API, and try again."
    )]
    Unlisted { api_version: String, cause: client::Error },
    #[error("{0}")]
    Stopped(Stop),
    #[error("{0}")]
    Invalid(String),
    /// Something that the children depend on is not known yet. This happens only in a preview.
    #[error("{0}")]
    NotYetKnown(String),
}

/// The components that run in the plugin.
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
            provider_core::pulumi::token::CHART => Some(Self::Chart),
            _ => None,
        }
    }

    /// Works out the component's children. Returns `None`, with a warning, in a preview that does not know enough
    /// to name them.
    pub async fn children(
        self,
        context: &Context<'_>,
        call: &Call,
        name: &str,
        inputs: &Value,
    ) -> Result<Option<Children>, Error> {
        call.learn_secrets(inputs);
        let work = async {
            let unknown = |key| Error::NotYetKnown(format!("the input {key} is not known yet"));
            if let Some(key) = Self::unknown_input_that_names_children(inputs) {
                return Err(unknown(key));
            }
            let drafts = self.drafts(context, call, name, inputs).await?;
            if drafts.iter().any(Draft::has_unknown_identity) {
                return Err(unknown("objs"));
            }
            self.warn_of_removed_apis(context, call, &drafts);
            let children = self.children_from_drafts(context, call, name, inputs, drafts).await?;
            context.run.state().note_children(&children);
            note_crds(context, &children);
            Ok(children)
        };
        match call.budget.within(work).await.map_err(Error::Stopped)? {
            Err(Error::NotYetKnown(cause)) => {
                call.warn(format!(
                    "This preview can't show the component's objects. It lists the existing ones as deleted, but the update keeps those that the component still has. The cause: {cause}"
                ));
                Ok(None)
            }
            children => children.map(Some),
        }
    }

    /// The name of an input that is not known yet, and without which the children can't be named.
    fn unknown_input_that_names_children(inputs: &Value) -> Option<&str> {
        for (key, value) in inputs.as_object()? {
            let prevents_naming = match key.as_str() {
                "values" | "valueYamlFiles" | "skipAwait" | options::INPUT => false,
                "objs" => value.is_unknown(),
                _ => value.contains_unknown(),
            };
            if prevents_naming {
                return Some(key);
            }
        }
        None
    }

    /// Names all objects that `targetKubernetesVersion` no longer serves. Their own Checks fail, after any
    /// transforms, but the engine stops at the first of those. A Chart has a check of its own.
    fn warn_of_removed_apis(self, context: &Context<'_>, call: &Call, drafts: &[Draft]) {
        let Some(target) = context.run.config.target_version else { return };
        let objects =
            drafts.iter().filter_map(|draft| component::known_json(&draft.object).object_ref());
        if self != Self::Chart
            && let Some(list) = target.list_removed(objects)
        {
            call.warn(format!("{target}, where these objects would not be served:{list}"));
        }
    }

    /// Reads, builds or renders the component's objects.
    async fn drafts(
        self,
        context: &Context<'_>,
        call: &Call,
        name: &str,
        inputs: &Value,
    ) -> Result<Vec<Draft>, Error> {
        match self {
            Self::ConfigFile => sources::config_file(context, call, inputs).await,
            Self::ConfigGroup => sources::config_group(context, call, inputs).await,
            Self::Directory => sources::directory(context, call, inputs).await,
            Self::Chart => chart::drafts(context, call, name, inputs).await,
        }
    }

    /// Turns the objects into children: it gives each a name, a namespace, options and its dependencies.
    async fn children_from_drafts(
        self,
        context: &Context<'_>,
        call: &Call,
        name: &str,
        inputs: &Value,
        drafts: Vec<Draft>,
    ) -> Result<Children, Error> {
        let mut input_reader = Inputs::new(inputs);
        // An empty prefix means no prefix, and not the default one.
        let prefix = input_reader.text_or_empty("resourcePrefix").unwrap_or(name);
        let namespace = match self {
            Self::Directory | Self::Chart => input_reader.text("namespace"),
            Self::ConfigFile | Self::ConfigGroup => None,
        };
        let mut options = inputs.get(options::INPUT).clone();
        let layer = Layer::of_map(&options, options::INPUT, &mut input_reader.findings);
        if input_reader.flag("skipAwait") && !layer.sets(Options::SKIP_AWAIT) {
            options.set(&[Options::SKIP_AWAIT.name], true.into());
        }

        // An object without a namespace gets the default one only if its kind is namespaced.
        let mut scopes = Scopes::of_drafts(&drafts);
        let lacks_namespace = |draft: &&Draft| draft.object.at(&NAMESPACE).text().is_none();
        let kinds: Vec<_> = drafts.iter().filter(lacks_namespace).filter_map(Draft::gvk).collect();
        discovery::add_scopes(context, call, &mut scopes, kinds.clone()).await?;
        if !scopes.missing(kinds).is_empty() {
            context.require_cluster()?;
        }

        let namespace = namespace.unwrap_or(&context.run.default_namespace);
        let settings = Settings {
            prefix,
            namespace,
            scopes: &scopes,
            options: &options,
            config: &context.run.config,
        };
        let children = component::children(drafts, &settings, &mut input_reader.findings);
        report(input_reader.findings, call)?;
        context.run.state().note_children_of_group(call.urn(), prefix, &children);
        Ok(children)
    }
}
