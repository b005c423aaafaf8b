//! `helm pull`.
//!
//! Helm takes a password only as an argument, which every user of the machine can read, or from its
//! own configuration files. So each download with a login gets private copies of those.

use std::path::PathBuf;

use k8s::object::Json;
use serde_json::json;

use super::{Archive, Location, describe};
use crate::helm::program::source::path_of_pem;
use crate::helm::program::{ChartSource, Helm, yaml_safe_json};
use crate::sys::SysError;
use crate::sys::program::Program;
use crate::sys::temporary::TemporaryFolder;
use crate::sys::url::{Login, Url};

/// The name of the one repository in a private configuration.
const PRIVATE: &str = "repository";

pub(super) struct Pulled {
    pub archive: Archive,
    /// For a chart from a registry, the digest of the OCI manifest that Helm has followed.
    pub manifest_digest: Option<String>,
}

impl Helm<'_> {
    pub(super) async fn pull(&self, source: &ChartSource) -> Result<Pulled, SysError> {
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
        let pulled = async {
            self.with_address(pull, source, &tls, &files).await?.run_for_both_outputs().await
        };
        let printed = pulled.await.map_err(|error| match error {
            SysError::Failed { mut message, .. } => {
                if message.contains("401 Unauthorized") {
                    message += "\nCheck the repository's user name and password.";
                }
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
        let archive = archive.ok_or_else(|| {
            SysError::Invalid(format!(
                "{} failed: Helm reported success, but saved no file.",
                describe(source)
            ))
        })?;
        let digest = printed.lines().find_map(|line| line.strip_prefix("Digest: "));
        Ok(Pulled {
            archive: Archive { path: archive, folder: destination },
            manifest_digest: digest.map(String::from),
        })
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
        let (mut url, name) = match Location::of(source)? {
            Location::Url(url) => (url, None),
            Location::InRepository { repository, chart } => (repository, Some(chart)),
            Location::InNamedRepository { repository, chart } if source.login.is_some() => {
                (self.named_repository(repository).await?.url, Some(chart))
            }
            Location::InNamedRepository { .. } => return Ok(pull.operands([&source.chart])),
        };
        let login = Login::given_or_taken_from(source.login.as_ref(), &mut url);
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
        let update =
            private(self.command(&["repo", "update"])).with_errors_on_stdout(update_errors);
        update.switch("--fail-on-repo-update-fail", self.version().await?.major == 3).run().await?;
        Ok(private(pull).operands([format!("{PRIVATE}/{name}")]))
    }
}

/// The causes among the progress lines of `helm repo update`, which indents them.
fn update_errors(output: &str) -> Vec<&str> {
    output.lines().filter_map(|line| line.strip_prefix('\t')).collect()
}

/// The paths of the TLS files for a repository.
struct Tls {
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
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
