//! Downloads a chart from a repository, a URL or an OCI registry.
//!
//! `helm pull` reads a repository's whole index for each chart, which takes seconds, and keeps nothing for
//! the next run. So we make the usual requests ourselves, and cache what we get. If they fail, `helm pull`
//! tries. It knows downloader plugins, credential helpers and the user's other repositories, and so it
//! either gets the chart or says what is wrong.

mod archive;
mod pull;
mod registry;
mod repository;

use std::path::PathBuf;

pub(super) use repository::Repositories;

use super::{ChartSource, Helm};
use crate::sys::SysError;
use crate::sys::http::HttpError;
use crate::sys::server::{Server, TlsFiles};
use crate::sys::temporary::TemporaryFolder;
use crate::sys::url::{self, Login, Url};

/// A chart's archive in a private temporary folder. The cache may lose its own copy at any time.
pub(super) struct Archive {
    pub path: PathBuf,
    pub folder: TemporaryFolder,
}

impl Archive {
    fn write(name: &str, contents: &[u8]) -> Result<Self, SysError> {
        let folder = TemporaryFolder::new()?;
        Ok(Self { path: folder.write(name, contents)?, folder })
    }
}

/// Why our own requests have not brought the chart.
#[derive(Clone)]
enum Failure {
    /// `helm pull` may still get it. The text is for the debug log.
    LeftToHelm(String),
    /// It would do no better. The text is for the user.
    Final(String),
}

impl Failure {
    fn left_to_helm(reason: &str) -> Self {
        Self::LeftToHelm(reason.into())
    }

    /// The failure of a request for `what`, such as "its archive".
    fn of_request(what: &str, error: &HttpError) -> Self {
        match error {
            HttpError::TooLarge => Self::Final(format!("{what} can't be used, because {error}.")),
            _ => Self::LeftToHelm(format!("cannot get {what}: {error}")),
        }
    }
}

impl From<SysError> for Failure {
    fn from(error: SysError) -> Self {
        Self::LeftToHelm(error.to_string())
    }
}

/// Where a chart is, if it is not on the local disk. A URL here may still have a login in it.
enum Location<'a> {
    /// An archive's URL, or an `oci://` reference.
    Url(Url),
    InRepository {
        repository: Url,
        chart: &'a str,
    },
    /// In a repository that the user has added with `helm repo add`.
    InNamedRepository {
        repository: &'a str,
        chart: &'a str,
    },
}

impl<'a> Location<'a> {
    fn of(source: &'a ChartSource) -> Result<Self, SysError> {
        let chart = source.chart.as_str();
        if let Some(url) = url::parse(chart) {
            return Ok(Self::Url(url));
        }
        match source.repository.as_deref() {
            Some(registry) if registry.starts_with("oci://") => {
                Ok(Self::Url(parse_url(&format!("{}/{chart}", registry.trim_end_matches('/')))?))
            }
            Some(repository) => {
                Ok(Self::InRepository { repository: parse_url(repository)?, chart })
            }
            None => {
                let (repository, chart) = chart.split_once('/').unwrap_or(("", chart));
                Ok(Self::InNamedRepository { repository, chart })
            }
        }
    }
}

impl Helm<'_> {
    pub(super) async fn download(&self, source: &ChartSource) -> Result<Archive, SysError> {
        let downloaded = match Location::of(source)? {
            Location::Url(url) if url.scheme() == "oci" => {
                return self.download_from_registry(source, url).await;
            }
            Location::Url(url) => self.download_from_url(source, url).await,
            Location::InRepository { repository, chart } => {
                self.download_from_repository(source, repository, chart).await
            }
            Location::InNamedRepository { repository, chart } => {
                self.download_from_named_repository(source, repository, chart).await
            }
        };
        match downloaded {
            Ok(archive) => Ok(archive),
            Err(Failure::Final(message)) => {
                Err(SysError::Failed { command: describe(source), message })
            }
            Err(Failure::LeftToHelm(reason)) => {
                tracing::debug!("{} is left to Helm: {reason}", describe(source));
                Ok(self.pull(source).await?.archive)
            }
        }
    }

    async fn download_from_url(&self, source: &ChartSource, url: Url) -> Result<Archive, Failure> {
        let server = self.open_server(url, source.login.as_ref(), &source.tls_files()).await?;
        self.download_archive(source, &server, &server.url, None).await
    }

    /// The HTTP server at `url`. A `login` takes the place of one in the URL.
    async fn open_server(
        &self,
        mut url: Url,
        login: Option<&Login>,
        tls: &TlsFiles,
    ) -> Result<Server, Failure> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Failure::left_to_helm("its scheme needs a downloader plugin"));
        }
        let login = Login::given_or_taken_from(login, &mut url);
        Ok(self.installation.servers.open(url, login, tls).await?)
    }
}

fn parse_url(text: &str) -> Result<Url, SysError> {
    let problem = || {
        format!(
            "The chart repository {:?} is not a URL. Give one that starts with https:// or oci://.",
            url::redacted(text)
        )
    };
    url::parse(text).ok_or_else(|| SysError::Invalid(problem()))
}

/// How a message names the download of this chart.
fn describe(source: &ChartSource) -> String {
    let from = source.repository.as_deref().map(|url| format!(" from {}", url::redacted(url)));
    format!("Downloading the chart {}{}", url::redacted(&source.chart), from.unwrap_or_default())
}
