//! `helm template`.

use std::path::Path;
use std::sync::Arc;

use k8s::object::Json;
use sha2::{Digest, Sha256};

use super::{Chart, Helm, Version, contents, with_values};
use crate::sys::SysError;

/// The first Helm whose `template` can reach a cluster for `lookup` without validating against it.
const HAS_LOOKUP: Version = Version::new(3, 13, 0);

/// One rendering, always as a first install.
pub struct Render<'a> {
    pub chart: &'a Chart,
    pub release: &'a str,
    pub namespace: &'a str,
    pub values: &'a Json,
    pub capabilities: &'a Capabilities,
    pub include_crds: bool,
    /// The kubeconfig file with which `lookup` reads the cluster. Without one, it finds nothing.
    pub kubeconfig: Option<&'a Path>,
}

/// What templates see as `.Capabilities`, beyond Helm's own defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    /// Each `<group>/<version>` and `<group>/<version>/<Kind>`.
    pub api_versions: Vec<String>,
}

impl Helm {
    /// Returns CRDs, then manifests in Helm's install order, then hooks. Equal requests render once.
    pub async fn render(&self, request: &Render<'_>) -> Result<Arc<str>, SysError> {
        let Render { chart, release, namespace, values, capabilities, include_crds, kubeconfig } =
            request;
        let key = (
            &chart.path,
            release,
            namespace,
            values,
            capabilities,
            include_crds,
            kubeconfig.is_some(),
        );
        let render = async {
            let output = match kubeconfig {
                Some(kubeconfig) if uses_lookup(request).await? => {
                    self.render_with_lookup(request, kubeconfig).await?
                }
                _ => self.template(request, Path::new("/dev/null"), &[]).await?,
            };
            let problem =
                || format!("The chart {} renders text that is not UTF-8.", chart.metadata.name);
            String::from_utf8(output).map(Arc::from).map_err(|_| SysError::Invalid(problem()))
        };
        self.renderings.get(Sha256::digest(format!("{key:?}")).into(), render).await
    }

    /// Never falls back to an empty `lookup`, with which charts invent new passwords.
    async fn render_with_lookup(
        &self,
        request: &Render<'_>,
        kubeconfig: &Path,
    ) -> Result<Vec<u8>, SysError> {
        let name = &request.chart.metadata.name;
        let version = self.version().await?;
        if version < HAS_LOOKUP {
            return Err(SysError::Invalid(format!(
                "The chart {name} reads the cluster with `lookup`, which needs Helm 3.13 or later, \
                 but Helm {}.{} is installed.",
                version.major, version.minor
            )));
        }
        if version.major == 3 {
            return self.template(request, kubeconfig, &["--dry-run=server"]).await;
        }
        let flags = ["--dry-run=server", "--take-ownership", "--disable-openapi-validation"];
        self.template(request, kubeconfig, &flags).await.map_err(|error| match error {
            SysError::Failed { message, .. } if message.contains("no matches for kind") => SysError::Invalid(format!(
                "The chart {name} reads the cluster with `lookup`, and Helm 4 can render such a chart only \
                 when the cluster already serves all of its kinds. Install their CRDs first, or point \
                 helmPath at Helm 3.13 or a later Helm 3. Helm said: {message}"
            )),
            other => other,
        })
    }

    async fn template(
        &self,
        request: &Render<'_>,
        kubeconfig: &Path,
        flags: &[&str],
    ) -> Result<Vec<u8>, SysError> {
        let command = self
            .command_in(&["template"], kubeconfig, request.namespace)
            .args(flags)
            .switch("--include-crds", request.include_crds)
            .options("--kube-version", &request.capabilities.kube_version)
            .options("--api-versions", &request.capabilities.api_versions);
        with_values(command, request.values)
            .operands([request.release.as_ref(), request.chart.path.as_os_str()])
            .run()
            .await
    }
}

/// Values count too, since charts pass them to `tpl`.
async fn uses_lookup(request: &Render<'_>) -> Result<bool, SysError> {
    Ok(request.chart.contents().await?.calls_lookup
        || contents::calls_lookup(&request.values.to_string().replace("\\n", " ")))
}
