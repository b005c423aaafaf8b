//! Brings a chart to the local disk: from a folder, an archive, a repository or an OCI registry.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s::object::{Json, text};
use provider_core::helm::secrets::templates;
use provider_core::manifest;
use tokio::sync::OnceCell;

use super::download::Archive;
use super::source::{ChartSource, Dependencies, path_of_pem};
use super::{Contents, Helm, contents};
use crate::sys::download::read_file;
use crate::sys::temporary::TemporaryFolder;
use crate::sys::url;
use crate::sys::{SysError, files};

/// A chart on the local disk. A downloaded one stays until the plugin exits.
#[derive(Debug)]
pub struct Chart {
    /// The absolute path of a folder or an archive.
    pub path: PathBuf,
    pub metadata: Metadata,
    contents: OnceCell<Contents>,
    download: Option<TemporaryFolder>,
}

impl Chart {
    pub fn is_local(&self) -> bool {
        self.download.is_none()
    }

    pub async fn contents(&self) -> Result<&Contents, SysError> {
        self.contents.get_or_try_init(|| self.read(Contents::read)).await
    }

    /// Whether rendering may read the cluster. Values count too, since charts pass them to `tpl`.
    pub async fn uses_lookup(&self, values: &Json) -> Result<bool, SysError> {
        Ok(self.contents().await?.calls_lookup
            || templates::calls_lookup(&values.to_string().replace("\\n", " ")))
    }

    /// Whether two renderings with these values may differ by chance.
    pub async fn may_be_random(&self, values: &Json) -> Result<bool, SysError> {
        Ok(self.contents().await?.calls_random_function
            || templates::calls_random_function(&values.to_string().replace("\\n", " ")))
    }

    /// The copy of this chart that is at `path`, in a `folder` that goes with it.
    pub(super) fn copied_to(&self, path: PathBuf, folder: TemporaryFolder) -> Self {
        let metadata = self.metadata.clone();
        Self { path, metadata, contents: OnceCell::new(), download: Some(folder) }
    }

    /// Whether a template may ask `.Capabilities` for a kind of this API version.
    pub async fn may_ask_about(&self, api_version: &str, values: &Json) -> Result<bool, SysError> {
        let api_version = api_version.to_owned();
        let values = values.to_string();
        self.read(move |path| contents::may_ask_about(path, &values, &api_version)).await
    }

    /// Runs `read` on the chart's path, on a thread that may block.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Path) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, SysError> {
        let path = self.path.clone();
        files::blocking(move || read(&path)).await.map_err(SysError::io("read the chart"))
    }
}

/// What we use of a chart's `Chart.yaml`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata {
    pub name: String,
    pub version: String,
    pub app_version: String,
    pub is_deprecated: bool,
}

impl Helm<'_> {
    /// Finds or downloads a chart, once for each source.
    pub async fn fetch(&self, source: &ChartSource) -> Result<Arc<Chart>, SysError> {
        // Helm is asked for its version meanwhile, so that a missing or old one is the first error.
        let fetch = async {
            let (version, chart) = tokio::join!(self.version(), self.fetch_anew(source));
            version.and(chart).map(Arc::new)
        };
        // The temporary folder may have been cleaned.
        let is_gone = |chart: &Arc<Chart>| !chart.path.exists();
        let charts = &self.installation.charts;
        charts.forget_if(source, is_gone);
        let chart = charts.get(source.clone(), fetch).await?;
        // A Release asks again, for the version that it found here.
        let exact = ChartSource { version: Some(chart.metadata.version.clone()), ..source.clone() };
        charts.forget_if(&exact, is_gone);
        charts.get(exact, async { Ok(chart) }).await
    }

    async fn fetch_anew(&self, source: &ChartSource) -> Result<Chart, SysError> {
        let (path, download) = match local_path(source)? {
            Some(path) => (self.prepare_local(source, path).await?, None),
            None => {
                let Archive { path, folder } = self.download(source).await?;
                (path, Some(folder))
            }
        };
        if path.is_dir() {
            let chart_yaml = read_file(&path.join("Chart.yaml")).await.unwrap_or_default();
            let metadata = self.metadata(&path, &chart_yaml).await?;
            return Ok(Chart { metadata, path, contents: OnceCell::new(), download });
        }
        // This also checks the archive's size. Helm unpacks it into memory, and only its newer versions have a limit.
        let archive = path.clone();
        let contents = files::blocking(move || Contents::read(&archive)).await;
        let contents = contents
            .map_err(SysError::io(format!("read the chart {}", url::redacted(&source.chart))))?;
        let metadata = self.metadata(&path, &contents.archived_chart_yaml).await?;
        Ok(Chart { metadata, path, contents: contents.into(), download })
    }

    /// The chart's own `values.yaml`.
    pub async fn default_values(&self, chart: &Chart) -> Result<Json, SysError> {
        self.show("values", &chart.path).await
    }

    /// Runs `helm show <part>` for a local chart, and parses the YAML that it prints.
    async fn show(&self, part: &str, path: &Path) -> Result<Json, SysError> {
        let output = self.command(&["show", part]).operands([path]).run().await?;
        let value =
            manifest::read_value(&format!("helm show {part}"), &String::from_utf8_lossy(&output));
        value.map_err(|error| SysError::Invalid(error.to_string()))
    }

    /// Reads a chart's `Chart.yaml`. If that is missing or unusual, as with a version that YAML takes for
    /// a number, Helm reads the chart, or says what is wrong with it.
    async fn metadata(&self, path: &Path, chart_yaml: &[u8]) -> Result<Metadata, SysError> {
        let is_usual = |chart: &Json| {
            let is_semantic =
                |version: &str| semver::Version::parse(version.trim_start_matches('v')).is_ok();
            chart["name"].is_string()
                && text(&chart["version"]).is_some_and(is_semantic)
                && (chart["appVersion"].is_string() || chart["appVersion"].is_null())
        };
        let chart = match manifest::read_value("Chart.yaml", &String::from_utf8_lossy(chart_yaml)) {
            Ok(chart) if is_usual(&chart) => chart,
            _ => self.show("chart", path).await?,
        };
        let field = |key| text(&chart[key]).unwrap_or_default().to_owned();
        Ok(Metadata {
            name: field("name"),
            version: field("version"),
            app_version: field("appVersion"),
            is_deprecated: chart["deprecated"] == true,
        })
    }

    /// Runs `helm verify`, which wants the provenance file beside the archive.
    pub(super) async fn verify(
        &self,
        source: &ChartSource,
        archive: &Path,
    ) -> Result<(), SysError> {
        let files = TemporaryFolder::new()?;
        let keyring = path_of_pem(&files, "keyring", &source.keyring)?;
        self.command(&["verify"]).options("--keyring", &keyring).operands([archive]).run().await?;
        Ok(())
    }

    /// Verifies a local chart and downloads its missing dependencies, as far as `source` asks for
    /// that.
    async fn prepare_local(
        &self,
        source: &ChartSource,
        path: PathBuf,
    ) -> Result<PathBuf, SysError> {
        if source.verify {
            self.verify(source, &path).await?;
        }
        let is_locked =
            ["Chart.lock", "requirements.lock"].iter().any(|lock| path.join(lock).exists());
        let verb = match source.dependencies {
            Dependencies::Update if path.is_dir() => "update",
            Dependencies::Locked if is_locked => "build",
            _ => return Ok(path),
        };
        let listing = self.command(&["dependency", "list"]).operands([&path]).run().await?;
        let listing = String::from_utf8_lossy(&listing);
        let has_missing_dependency =
            listing.lines().any(|line| line.trim_end().ends_with("\tmissing"));
        if has_missing_dependency {
            let files = TemporaryFolder::new()?;
            let keyring = path_of_pem(&files, "keyring", &source.keyring)?;
            let command = self
                .command(&["dependency", verb])
                .with_errors_on_stdout(dependency_errors)
                .switch("--plain-http", source.plain_http);
            command.options("--keyring", &keyring).operands([&path]).run().await?;
        }
        Ok(path)
    }
}

/// Why `helm dependency` could not read a repository that the chart names by its URL. Its own error then only
/// says that it has no cached index. It also updates all of the user's named repositories, under other headings,
/// but their failures may have nothing to do with the chart, and their URLs may hold tokens.
fn dependency_errors(output: &str) -> Vec<&str> {
    let lines_with_next = output.lines().zip(output.lines().skip(1));
    let failures = lines_with_next.filter(|(heading, _)| heading.ends_with(" chart repository:"));
    failures.map(|(_, cause)| cause.trim()).collect()
}

/// The chart's absolute path if it is on the local disk, or `None` if it must be downloaded. A
/// folder that has no `Chart.yaml`, and merely shares a chart's name, is not taken for it.
fn local_path(source: &ChartSource) -> Result<Option<PathBuf>, SysError> {
    let path = Path::new(&source.chart);
    if source.repository.is_some() || source.chart.contains("://") {
        return Ok(None);
    }
    if path.is_file() || path.join("Chart.yaml").exists() {
        return std::path::absolute(path).map(Some).map_err(SysError::io("find the chart"));
    }
    if path.has_root() || source.chart.starts_with('.') || !source.chart.contains('/') {
        return Err(SysError::Invalid(format!(
            "The chart {:?} was not found: that path is neither an archive nor a folder with a Chart.yaml. Put the \
             chart there, or set `chart` to its path. For a chart in a repository, give the repository's URL too.",
            source.chart
        )));
    }
    Ok(None)
}
