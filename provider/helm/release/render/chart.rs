//! A Release's chart: where it comes from, its lint, and the CRDs in its `crds/` folder.

use std::path::Path;
use std::sync::Arc;

use provider_core::helm::inputs::ChartInputs;

use super::objects::{ReleaseObject, Role};
use super::validate_options;
use crate::helm::program::{Chart, ChartSource, Dependencies, Pem};
use crate::helm::release::{Failure, Release};
use crate::sys::url::Login;

/// Where Helm finds the chart that these inputs name.
pub fn chart_source(inputs: &ChartInputs<'_>) -> ChartSource {
    let ChartInputs { reference, repository, .. } = *inputs;
    let path = Path::new(reference);
    let is_local = path.is_file() || path.join("Chart.yaml").exists();
    let (chart, repository_url) = match repository.repo {
        _ if reference.starts_with("oci://") => (reference.into(), None),
        Some(url) if url.contains("://") => (reference.into(), Some(url.into())),
        Some(name) if !reference.contains('/') && !is_local => {
            (format!("{name}/{reference}"), None)
        }
        _ => (reference.into(), None),
    };
    let login = Login {
        username: repository.username.unwrap_or_default().into(),
        password: repository.password.unwrap_or_default().into(),
    };
    let file = |path: Option<&str>| path.map(|path| Pem::Path(path.into()));
    ChartSource {
        chart,
        repository: repository_url,
        version: inputs.version.map(String::from),
        devel: inputs.devel,
        login: (login != Login::default()).then_some(login),
        ca: file(repository.ca_file),
        certificate: file(repository.cert_file),
        key: file(repository.key_file),
        verify: inputs.verify,
        keyring: file(inputs.keyring),
        plain_http: false,
        dependencies: if inputs.dependency_update {
            Dependencies::Update
        } else {
            Dependencies::Leave
        },
    }
}

impl Release<'_> {
    /// The chart on the local disk. It is downloaded only once in a run.
    pub async fn fetch_chart(&self) -> Result<Arc<Chart>, Failure> {
        let budget = self.call_for_step().budget;
        let source = chart_source(&self.inputs.chart);
        Ok(budget.within(self.context.helm.fetch(&source)).await??)
    }

    /// Runs `helm lint`, if the input `lint` asks for it.
    pub async fn lint_if_requested(&self) -> Result<(), Failure> {
        if self.inputs.lint {
            let chart = self.fetch_chart().await?;
            let values = self.values()?;
            self.call_for_step().budget.within(self.context.helm.lint(&chart, &values)).await??;
        }
        Ok(())
    }

    /// The objects that an install takes from the chart's `crds/`. There are none under `skipCrds`.
    pub async fn crds_to_install(&self) -> Result<Vec<ReleaseObject>, Failure> {
        let chart = self.fetch_chart().await?;
        if self.inputs.skip_crds || !chart.contents().await?.has_crds {
            return Ok(Vec::new());
        }
        let budget = self.call_for_step().budget;
        let values = self.values()?;
        let version = self.api().version(&budget).await?;
        let text = budget.within(self.context.helm.crds(&chart, &values, Some(&version))).await??;
        let objects = self.parse_manifest(&text).await?;
        validate_options(&objects, &self.call.redactor())?;
        self.resolve_objects(objects, &[], Role::Object).await
    }
}
