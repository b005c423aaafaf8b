//! Renders a chart once more, for `targetKubernetesVersion`, only to see which APIs it would use there.

use k8s::object::ObjectRef;
use provider_core::component::chart::Rendered;
use provider_core::helm::objects;
use provider_core::manifest::{self, Document};
use provider_core::target_version::{TargetVersion, WAY_OUT};

use super::program::{Capabilities, Helm, PostRenderer, Render};
use crate::call::Call;
use crate::sys::SysError;

/// The check of one chart.
pub struct ChartCheck<'a> {
    pub helm: &'a Helm<'a>,
    pub call: &'a Call,
    pub target: TargetVersion,
    /// The rendering for the cluster as it is.
    pub request: Render<'a>,
    pub post_renderer: Option<&'a PostRenderer>,
    /// Whether a hook is ever sent to the cluster.
    pub uses_hook: &'a (dyn Fn(&Document) -> bool + Sync),
}

impl ChartCheck<'_> {
    /// What the chart will see of the cluster after its upgrade.
    pub fn later_capabilities(&self) -> Capabilities {
        Capabilities {
            kube_version: Some(self.target.in_full()),
            api_versions: self.target.api_versions(&self.request.capabilities.api_versions),
        }
    }

    /// Fails, with a whole message, if the chart uses a removed API under these `later` capabilities, or
    /// can't be rendered for them.
    pub async fn run(&self, later: &Capabilities) -> Result<(), String> {
        let target = self.target;
        let name = &self.request.chart.metadata.name;
        let problem = match self.objects(later).await {
            Ok(objects) => match target.list_removed(objects) {
                Some(list) => format!("still has these objects:{list}"),
                None => return Ok(()),
            },
            // The fault may lie with values that are not known yet, or with a CRD that is still to come.
            Err(cause) if self.objects(self.request.capabilities).await.is_err() => {
                self.call.warn(format!(
                    "{target}, but the chart {name} is not checked, because it can't be rendered yet: {cause}"
                ));
                return Ok(());
            }
            Err(cause) => format!("fails: {cause}"),
        };
        Err(format!("{target}. Rendered for that version, the chart {name} {problem}\n{WAY_OUT}"))
    }

    /// The chart's CRDs, objects and hooks under these capabilities.
    async fn objects(&self, capabilities: &Capabilities) -> Result<Vec<ObjectRef>, SysError> {
        // With a cluster for `lookup`, Helm 4 takes that cluster's capabilities too.
        let is_helm_3 = self.helm.version().await?.major == 3;
        let kubeconfig = self.request.kubeconfig.filter(|_| is_helm_3);
        let request = Render { capabilities, kubeconfig, capable_cluster: None, ..self.request };
        let output = self.helm.render(&request).await?;
        let invalid = |error: manifest::ManifestError| SysError::Invalid(error.to_string());
        let Rendered { mut manifests, manifest_text, hooks } =
            Rendered::read(&output).map_err(invalid)?;
        if let Some(post_renderer) = self.post_renderer
            && !manifests.is_empty()
        {
            let filtered = post_renderer.filter(self.call, manifest_text).await?;
            manifests =
                manifest::read_bytes("the post-renderer's output", &filtered).map_err(invalid)?;
        }
        manifests.extend(hooks.into_iter().filter(self.uses_hook));
        let documents = manifest::expand_lists(manifests).map_err(invalid)?;
        Ok(documents.iter().filter_map(|document| objects::identify(&document.object)).collect())
    }
}
