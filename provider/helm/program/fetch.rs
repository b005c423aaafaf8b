//! Brings a chart to the local disk: from a folder, an archive, a repository or an OCI registry.
//!
//! Helm takes a password only as an argument, which every user of the machine can read, or from its
//! own configuration files. So each download with a login gets private copies of those.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s::object::{Json, items, text};
use provider_core::helm::secrets::templates;
use provider_core::manifest;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{Contents, Helm, contents, parse_json, yaml_safe_json};
use crate::sys::program::Program;
use crate::sys::temporary::TemporaryFolder;
use crate::sys::url::{self, Login, Url};
use crate::sys::{SysError, files};

/// The name of the one repository in a private configuration.
const PRIVATE: &str = "repository";

/// Where a chart comes from. Not `Debug`, since it holds credentials.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ChartSource {
    /// A path, `<repository name>/<chart>`, a URL, an `oci://` reference, or a name in `repository`.
    pub chart: String,
    /// A repository's URL.
    pub repository: Option<String>,
    /// A version or a range.
    pub version: Option<String>,
    pub devel: bool,
    pub login: Option<Login>,
    pub ca: Option<Pem>,
    pub certificate: Option<Pem>,
    pub key: Option<Pem>,
    pub verify: bool,
    pub keyring: Option<Pem>,
    pub plain_http: bool,
    pub dependencies: Dependencies,
}

/// A certificate, key or keyring.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Pem {
    Path(PathBuf),
    Contents(Vec<u8>),
}

/// What to do about dependencies that are missing from a chart folder's `charts/`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Dependencies {
    #[default]
    Leave,
    /// Download the versions in `Chart.lock`, if there is one.
    Locked,
    Update,
}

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
        let fetch = async {
            self.version().await?;
            let (path, download) = match local_path(source)? {
                Some(path) => (self.prepare_local(source, path).await?, None),
                None => self.download(source).await.map(|(path, files)| (path, Some(files)))?,
            };
            // Helm unpacks an archive into memory, and only its newer versions have a limit.
            let archive = path.clone();
            files::blocking(move || contents::check_size(&archive)).await.map_err(SysError::io(
                format!("read the chart {}", url::redacted(&source.chart)),
            ))?;
            let metadata = self.metadata(&path).await?;
            Ok(Arc::new(Chart { metadata, path, contents: OnceCell::new(), download }))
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

    async fn metadata(&self, path: &Path) -> Result<Metadata, SysError> {
        let chart = self.show("chart", path).await?;
        let field = |key| text(&chart[key]).unwrap_or_default().to_owned();
        Ok(Metadata {
            name: field("name"),
            version: field("version"),
            app_version: field("appVersion"),
            is_deprecated: chart["deprecated"] == true,
        })
    }

    /// Verifies a local chart and downloads its missing dependencies, as far as `source` asks for
    /// that.
    async fn prepare_local(
        &self,
        source: &ChartSource,
        path: PathBuf,
    ) -> Result<PathBuf, SysError> {
        let files = TemporaryFolder::new()?;
        let keyring = path_of_pem(&files, "keyring", &source.keyring)?;
        if source.verify {
            self.command(&["verify"])
                .options("--keyring", &keyring)
                .operands([&path])
                .run()
                .await?;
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
            let command =
                self.command(&["dependency", verb]).switch("--plain-http", source.plain_http);
            command.options("--keyring", &keyring).operands([&path]).run().await?;
        }
        Ok(path)
    }

    /// Runs `helm pull`. Returns the path of the archive, and the temporary folder that it is in.
    async fn download(&self, source: &ChartSource) -> Result<(PathBuf, TemporaryFolder), SysError> {
        let files = TemporaryFolder::new()?;
        let destination = TemporaryFolder::new()?;
        let tls = Tls {
            ca: path_of_pem(&files, "ca", &source.ca)?,
            certificate: path_of_pem(&files, "certificate", &source.certificate)?,
            key: path_of_pem(&files, "key", &source.key)?,
        };
        let pull = self
            .command(&["pull"])
            .option("--destination", destination.path())
            .options("--version", &source.version)
            .switch("--devel", source.devel)
            .switch("--plain-http", source.plain_http)
            .switch("--verify", source.verify)
            .options("--keyring", path_of_pem(&files, "keyring", &source.keyring)?)
            .options("--ca-file", &tls.ca)
            .options("--cert-file", &tls.certificate)
            .options("--key-file", &tls.key);
        let pulled = async { self.with_address(pull, source, &tls, &files).await?.run().await };
        pulled.await.map_err(|error| match error {
            SysError::Failed { message, .. } => {
                SysError::Failed { command: describe(source), message }
            }
            other => other,
        })?;
        let entries =
            std::fs::read_dir(destination.path()).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.map_err(SysError::io("read the chart"))?;
        // With `--verify`, Helm puts the chart's provenance file beside it.
        let is_archive =
            |path: &PathBuf| path.extension().is_none_or(|extension| extension != "prov");
        let archive = entries.iter().map(|entry| entry.path()).find(is_archive);
        let archive = archive
            .ok_or_else(|| SysError::Invalid(format!("{} gave no file", describe(source))))?;
        Ok((archive, destination))
    }

    /// Completes `helm pull` with the chart's address. A password, and a URL's query, which may be
    /// a token, go into private configuration files in `files` and never into an argument.
    async fn with_address(
        &self,
        pull: Program,
        source: &ChartSource,
        tls: &Tls,
        files: &TemporaryFolder,
    ) -> Result<Program, SysError> {
        let (mut url, name) = match (url::parse(&source.chart), &source.repository) {
            (Some(url), _) => (url, None),
            (None, Some(repository)) if repository.starts_with("oci://") => (
                parse_url(&format!("{}/{}", repository.trim_end_matches('/'), source.chart))?,
                None,
            ),
            (None, Some(repository)) => (parse_url(repository)?, Some(source.chart.as_str())),
            (None, None) => match source.chart.split_once('/').filter(|_| source.login.is_some()) {
                Some((repository, name)) => (self.repository_url(repository).await?, Some(name)),
                None => return Ok(pull.operands([&source.chart])),
            },
        };
        let in_url = Login::take_from(&mut url);
        let login = source.login.clone().or(in_url);
        if login.is_none() && url.query().is_none() {
            return Ok(match name {
                Some(name) => pull.option("--repo", url.as_str()).operands([name]),
                None => pull.operands([url.as_str()]),
            });
        }
        let login = login.unwrap_or_default();
        let hide = |program: Program| {
            program.hiding(&login.password).hiding(url.query().unwrap_or_default())
        };
        if url.scheme() == "oci" {
            let config = files.write("registry.json", registry_config(&url, &login).to_string())?;
            return Ok(hide(pull).env("HELM_REGISTRY_CONFIG", config).operands([url.as_str()]));
        }

        let config = files
            .write("repositories.yaml", yaml_safe_json(&repository_config(&url, &login, tls)))?;
        let private = |program: Program| {
            hide(program)
                .env("HELM_REPOSITORY_CONFIG", &config)
                .env("HELM_REPOSITORY_CACHE", files.path())
        };
        let Some(name) = name else {
            files.write(&format!("{PRIVATE}-index.yaml"), index_of_one(&url))?;
            return Ok(private(pull)
                .args(["--version=1.0.0"])
                .operands([format!("{PRIVATE}/chart")]));
        };
        let update = private(self.command(&["repo", "update"])).with_errors_on_stdout();
        update.switch("--fail-on-repo-update-fail", self.version().await?.major == 3).run().await?;
        Ok(private(pull).operands([format!("{PRIVATE}/{name}")]))
    }

    /// The URL of a repository that the user has added with `helm repo add`.
    async fn repository_url(&self, name: &str) -> Result<Url, SysError> {
        let listing = self.command(&["repo", "list"]).args(["--output=json"]).run().await?;
        let listing: Json = parse_json(&listing)?;
        let entry = items(&listing).iter().find(|entry| entry["name"] == name);
        parse_url(entry.and_then(|entry| text(&entry["url"])).ok_or_else(|| {
            SysError::Invalid(format!(
                "Helm knows no repository {name:?}. Give its URL, or run `helm repo add`."
            ))
        })?)
    }
}

/// The paths of the TLS files for a repository.
struct Tls {
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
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
            "The chart {:?} is neither an archive nor a folder with a Chart.yaml. \
             For a chart in a repository, give the repository's URL too.",
            source.chart
        )));
    }
    Ok(None)
}

/// The path at which Helm can read a certificate or a key. One that is given by its contents is
/// first written to `files`, under this `name`.
fn path_of_pem(
    files: &TemporaryFolder,
    name: &str,
    pem: &Option<Pem>,
) -> Result<Option<PathBuf>, SysError> {
    match pem {
        Some(Pem::Contents(contents)) => files.write(name, contents).map(Some),
        Some(Pem::Path(path)) => Ok(Some(path.clone())),
        None => Ok(None),
    }
}

fn parse_url(text: &str) -> Result<Url, SysError> {
    let problem = || format!("The chart repository {:?} is not a URL.", url::redacted(text));
    url::parse(text).ok_or_else(|| SysError::Invalid(problem()))
}

/// How a message names the download of this chart.
fn describe(source: &ChartSource) -> String {
    let from = source.repository.as_deref().map(|url| format!(" from {}", url::redacted(url)));
    format!("Downloading the chart {}{}", url::redacted(&source.chart), from.unwrap_or_default())
}

/// Helm's registry configuration, with only this login.
fn registry_config(url: &Url, login: &Login) -> Json {
    let host = match url.authority() {
        "docker.io" | "registry-1.docker.io" => "https://index.docker.io/v1/",
        host => host,
    };
    json!({"auths": {host: {"auth": login.encoded()}}})
}

/// Helm's `repositories.yaml`, with only this repository. Helm sends the login only to this URL's
/// host, wherever the index points.
fn repository_config(url: &Url, login: &Login, tls: &Tls) -> Json {
    let path =
        |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
    json!({"repositories": [{
        "name": PRIVATE,
        "url": url.as_str(),
        "username": login.username,
        "password": login.password,
        "caFile": path(&tls.ca),
        "certFile": path(&tls.certificate),
        "keyFile": path(&tls.key),
    }]})
}

/// An index whose only chart is the archive at a URL.
fn index_of_one(url: &Url) -> String {
    let entry =
        json!({"apiVersion": "v2", "name": "chart", "version": "1.0.0", "urls": [url.as_str()]});
    json!({"apiVersion": "v1", "entries": {"chart": [entry]}}).to_string()
}
