//! `helm template`.

use std::path::Path;
use std::sync::Arc;

use k8s::object::Json;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Chart, Helm, Kubeconfig, Version, parse_json, with_records, with_values};
use crate::sys::program::Program;
use crate::sys::temporary::TemporaryFolder;
use crate::sys::{SysError, os};

/// The first Helm whose `template` can reach a cluster for `lookup` without validating against it.
const HAS_LOOKUP: Version = Version::new(3, 13, 0);

/// The first Helm 3 whose `--kube-version` drops a suffix such as `-gke.100`. Helm 4 keeps it.
const DROPS_SUFFIX: Version = Version::new(3, 19, 0);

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
    /// The text of a kubeconfig, if `capabilities` are exactly those of that cluster. Helm may then
    /// ask the cluster for them itself.
    pub capable_cluster: Option<&'a str>,
}

/// What templates see as `.Capabilities`, beyond Helm's own defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    /// Each `<group>/<version>` and `<group>/<version>/<Kind>`.
    pub api_versions: Vec<String>,
}

impl Helm<'_> {
    /// Runs `helm template`, which prints the CRDs, then the manifests in Helm's install order, and
    /// then the hooks. Equal requests are rendered only once.
    pub async fn render(&self, request: &Render<'_>) -> Result<Arc<str>, SysError> {
        let key = (
            &request.chart.path,
            request.release,
            request.namespace,
            request.values,
            request.capabilities,
            request.include_crds,
            request.kubeconfig.is_some(),
        );
        let key = Sha256::digest(format!("{key:?}")).into();
        self.installation.renderings.get(key, self.render_uncached(request)).await
    }

    /// Renders without the cluster, unless the chart or this version of Helm needs it.
    async fn render_uncached(&self, request: &Render<'_>) -> Result<Arc<str>, SysError> {
        let chart = request.chart;
        let version = self.version().await?;
        let kube_version = request.capabilities.kube_version.as_deref();
        let has_suffix = kube_version.is_some_and(|version| version.contains(['-', '+']));
        let loses_suffix = has_suffix && version.major == 3 && version >= DROPS_SUFFIX;
        let output = if loses_suffix && request.capable_cluster.is_some() {
            self.render_by_discovery(request).await?
        } else if let Some(kubeconfig) = request.kubeconfig
            && chart.uses_lookup(request.values).await?
        {
            self.render_with_lookup(request, kubeconfig).await?
        } else {
            self.template(request, Path::new(os::NULL_DEVICE), &[]).run().await?
        };
        let problem = || {
            format!(
                "The chart {} renders text that is not UTF-8. Binary data must go through `b64enc`.",
                chart.metadata.name
            )
        };
        String::from_utf8(output).map(Arc::from).map_err(|_| SysError::Invalid(problem()))
    }

    /// Renders a chart that reads the cluster with `lookup`. It never falls back to an empty
    /// `lookup`, with which charts invent new passwords.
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
                 but Helm {}.{} is installed. Upgrade Helm, or give the path of a newer one in the provider's helmPath.",
                version.major, version.minor
            )));
        }
        if version.major == 3 {
            return self.template(request, kubeconfig, &["--dry-run=server"]).run().await;
        }
        let flags = ["--dry-run=server", "--take-ownership", "--disable-openapi-validation"];
        self.template(request, kubeconfig, &flags).run().await.map_err(|error| match error {
            SysError::Failed { message, .. } if message.contains("no matches for kind") => SysError::Invalid(format!(
                "The chart {name} reads the cluster with `lookup`, and Helm 4 can render such a chart only \
                 when the cluster already serves all of its kinds. Install their CRDs first, or point \
                 helmPath at Helm 3.13 or a later Helm 3. Helm said: {message}"
            )),
            other => other,
        })
    }

    /// Has Helm ask the cluster for its version and its kinds, which keeps the version's suffix.
    async fn render_by_discovery(&self, request: &Render<'_>) -> Result<Vec<u8>, SysError> {
        let kubeconfig = Kubeconfig::write(request.capable_cluster.unwrap_or_default())?;
        let lookup =
            if request.kubeconfig.is_some() { "--dry-run=server" } else { "--dry-run=client" };
        with_records(self.template(request, kubeconfig.path(), &["--validate", lookup]), &[])?
            .run()
            .await
    }

    /// Reads a YAML document as Helm does. `None` if Helm can't either.
    pub async fn read_document(&self, text: &str) -> Result<Option<Json>, SysError> {
        let chart = TemporaryFolder::new()?;
        chart.write("Chart.yaml", "{apiVersion: v2, name: document, version: 1.0.0}")?;
        chart.write("templates/a.yaml", r#"{{ dict "read" (fromYaml .Values.text) | toJson }}"#)?;
        let command = with_values(self.command(&["template"]), &json!({"text": text}));
        let output = command.operands([Path::new("document"), chart.path()]).run().await?;
        let line = output.split(|byte| *byte == b'\n').find(|line| line.starts_with(b"{"));
        let read = parse_json(line.unwrap_or_default())?["read"].take();
        // `fromYaml` reports a failure as a map with the key `Error`.
        let is_read = read.is_object() && read["Error"].is_null();
        Ok(is_read.then_some(read))
    }

    fn template(&self, request: &Render<'_>, kubeconfig: &Path, flags: &[&str]) -> Program {
        let command = self
            .command_in(&["template"], kubeconfig, request.namespace)
            .args(flags)
            .switch("--include-crds", request.include_crds)
            .options("--kube-version", &request.capabilities.kube_version)
            .options("--api-versions", &request.capabilities.api_versions);
        with_values(command, request.values)
            .operands([request.release.as_ref(), request.chart.path.as_os_str()])
    }
}
