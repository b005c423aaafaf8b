//! Finds a chart's archive in a repository's index, which is read once in a run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s::object::{Json, items, text};
use provider_core::helm::index::{ChartVersion, Index, Versions};
use provider_core::manifest;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{Archive, Failure, parse_url};
use crate::helm::program::{ChartSource, Helm, parse_json};
use crate::sys::cache::{self, Cached};
use crate::sys::download::read_file;
use crate::sys::memo::Memo;
use crate::sys::server::{Download, Pem, Server, TlsFiles};
use crate::sys::temporary::TemporaryFolder;
use crate::sys::url::{Login, Url};
use crate::sys::{SysError, files};

/// A repository's URL, and the login and the TLS files with which a program reaches it.
type RepositoryAccess = (Url, Option<Login>, TlsFiles);

/// What a run has learnt of repositories.
#[derive(Default)]
pub struct Repositories {
    /// The index for each URL and login. A failure is remembered too, so that not every chart waits for it.
    served: Memo<RepositoryAccess, Result<Arc<Index>, Failure>>,
    /// The index that `helm repo update` has saved for each name.
    saved: Memo<String, Arc<Index>>,
    added: OnceCell<AddedRepositories>,
}

/// The repositories that the user has added with `helm repo add`.
struct AddedRepositories {
    /// The entries of Helm's `repositories.yaml`.
    entries: Vec<Json>,
    /// The folder in which Helm saves their indexes.
    index_folder: PathBuf,
}

/// One of the [`AddedRepositories`].
pub(super) struct NamedRepository {
    pub url: Url,
    /// Its entry in `repositories.yaml`.
    settings: Json,
    /// Where `helm repo update` saves its index.
    index_path: PathBuf,
}

impl Helm<'_> {
    pub(super) async fn download_from_repository(
        &self,
        source: &ChartSource,
        repository: Url,
        chart: &str,
    ) -> Result<Archive, Failure> {
        let tls = source.tls_files();
        let folder =
            folder_of(&repository).ok_or_else(|| Failure::left_to_helm("it has no index"))?;
        let key = (folder, source.login.clone(), tls.clone());
        let server = self.open_server(repository, source.login.as_ref(), &tls).await?;
        let fetch = async { Ok::<_, Failure>(fetch_index(&server).await) };
        let index = self.installation.repositories.served.get(key, fetch).await??;
        let entry = self.choose_version(source, &index, chart, "").await?;
        self.download_entry(source, &server, &entry).await
    }

    /// Like Helm, this takes the index as `helm repo update` has left it, unless the program gives a login.
    pub(super) async fn download_from_named_repository(
        &self,
        source: &ChartSource,
        name: &str,
        chart: &str,
    ) -> Result<Archive, Failure> {
        let named = self.named_repository(name).await;
        let NamedRepository { url, settings, index_path } =
            named.map_err(|error| Failure::Final(error.to_string()))?;
        let setting = |key| text(&settings[key]).filter(|value| !value.is_empty());
        if source.login.is_some() {
            return self.download_from_repository(source, url, chart).await;
        }

        let login = setting("username").zip(setting("password"));
        let login = login.map(|(username, password)| Login {
            username: username.into(),
            password: password.into(),
        });
        let file = |key| setting(key).map(|path| Pem::Path(path.into()));
        let mut tls =
            TlsFiles { ca: file("caFile"), certificate: file("certFile"), key: file("keyFile") };
        if tls == TlsFiles::default() {
            tls = source.tls_files();
        }
        let server = self.open_server(url, login.as_ref(), &tls).await?;
        let read = async {
            parse_index(read_file(&index_path).await?.into(), Index::read).await.map(Arc::new)
        };
        let index = self.installation.repositories.saved.get(name.into(), read).await?;
        let advice = " If it is new, run `helm repo update` first.";
        let entry = self.choose_version(source, &index, chart, advice).await?;
        self.download_entry(source, &server, &entry).await
    }

    /// The repository that the user has added under this name.
    pub(super) async fn named_repository(&self, name: &str) -> Result<NamedRepository, SysError> {
        let added = self.installation.repositories.added.get_or_try_init(|| self.added()).await?;
        let Some(settings) = added.entries.iter().find(|entry| entry["name"] == name) else {
            return Err(SysError::Invalid(format!(
                "there is no such local chart, and Helm has no repository named {name:?}. Correct the \
                 chart's path, or add the repository with `helm repo add`."
            )));
        };
        Ok(NamedRepository {
            url: parse_url(text(&settings["url"]).unwrap_or_default())?,
            settings: settings.clone(),
            index_path: added.index_folder.join(format!("{name}-index.yaml")),
        })
    }

    async fn added(&self) -> Result<AddedRepositories, SysError> {
        let path_in = async |variable| {
            let output = self.command(&["env"]).args([variable]).run().await?;
            Ok::<_, SysError>(PathBuf::from(String::from_utf8_lossy(&output).trim_end()))
        };
        let (config, index_folder) =
            tokio::try_join!(path_in("HELM_REPOSITORY_CONFIG"), path_in("HELM_REPOSITORY_CACHE"))?;
        if !config.exists() {
            return Ok(AddedRepositories { entries: Vec::new(), index_folder });
        }
        let contents = read_file(&config).await?;
        // The parser's error would quote the file, which has passwords.
        let file = manifest::read_value("", &String::from_utf8_lossy(&contents)).map_err(|_| {
            let path = config.display();
            SysError::Invalid(format!("Helm's list of repositories, {path}, is not valid YAML."))
        })?;
        Ok(AddedRepositories { entries: items(&file["repositories"]).to_vec(), index_folder })
    }

    /// The version that `source` asks for. If the index has none, the error ends with `advice`.
    async fn choose_version(
        &self,
        source: &ChartSource,
        index: &Index,
        chart: &str,
        advice: &str,
    ) -> Result<ChartVersion, Failure> {
        let versions = index.versions(chart);
        let versions = versions.ok_or_else(|| Failure::left_to_helm("it has an unusual entry"))?;
        let range = match source.version.as_deref() {
            Some(version) if !version.is_empty() => version,
            _ if source.devel => ">0.0.0-0",
            _ => "*",
        };
        let mut chosen = versions.find(range);
        if chosen.is_none() && !versions.0.is_empty() {
            chosen = self.newest_in_range(&versions, range).await?;
        }
        match chosen {
            Some(entry) if entry.is_semantic() => Ok(entry.clone()),
            Some(_) => Err(Failure::left_to_helm("its version is unusual")),
            None => Err(Failure::Final(no_such_version(source, &versions, chart) + advice)),
        }
    }

    /// Asks Helm which of these versions a range means.
    async fn newest_in_range<'v>(
        &self,
        versions: &'v Versions,
        range: &str,
    ) -> Result<Option<&'v ChartVersion>, Failure> {
        let files = TemporaryFolder::new()?;
        files.write("only-index.yaml", versions.to_index())?;
        let config = json!({"repositories": [{"name": "only"}]});
        let config = files.write("repositories.yaml", config.to_string())?;
        let found = self.search_newest(range, &config, files.path()).await;
        let found = found.map_err(|error| Failure::Final(error.to_string()))?;
        Ok(text(&found[0]["version"]).and_then(|version| versions.first_equal_to(version)))
    }

    /// Has Helm list the newest version in a range of each chart of the repositories in `config`.
    async fn search_newest(
        &self,
        range: &str,
        config: &Path,
        index_folder: &Path,
    ) -> Result<Json, SysError> {
        let search = self
            .command(&["search", "repo"])
            .args(["--output=json"])
            .option("--version", range)
            .env("HELM_REPOSITORY_CONFIG", config)
            .env("HELM_REPOSITORY_CACHE", index_folder);
        parse_json(&search.run().await?)
    }

    async fn download_entry(
        &self,
        source: &ChartSource,
        server: &Server,
        entry: &ChartVersion,
    ) -> Result<Archive, Failure> {
        let url = entry.urls.first().and_then(|location| resolve(&server.url, location));
        let url = url.ok_or_else(|| Failure::left_to_helm("the index has no URL for it"))?;
        if url.scheme() != "oci" {
            return self.download_archive(source, server, &url, entry.sha256().as_deref()).await;
        }
        // The repository's login and TLS files are not the registry's.
        let in_registry = ChartSource {
            chart: url.to_string(),
            version: (!url.path().contains(':')).then(|| entry.version.clone()),
            verify: source.verify,
            keyring: source.keyring.clone(),
            plain_http: source.plain_http,
            ..ChartSource::default()
        };
        Ok(self.download_from_registry(&in_registry, url).await?)
    }
}

/// Gets a repository's index from its server, or from the cache if the server says that it has not changed.
async fn fetch_index(server: &Server) -> Result<Arc<Index>, Failure> {
    let url = resolve(&server.url, "index.yaml").ok_or(Failure::left_to_helm("it has no index"))?;
    let address = server.address_of(&url);
    let cached = cache::load(address.clone()).await;
    let etag = cached.as_ref().map(|cached| cached.validator.as_str());
    let answer = server.get_if_changed(&url, "*/*", etag).await;
    let answer = answer.map_err(|error| Failure::of_request("the repository's index", &error))?;
    let Some(Download { contents, etag }) = answer else {
        let contents = cached.map(|cached| cached.contents).unwrap_or_default();
        return parse_index(contents, Index::from_json).await.map(Arc::new);
    };
    let mut index = parse_index(contents, Index::read).await?;
    // Some services put a token into the repository's path, and repeat it in the URL of each archive.
    if let Some(folder) = folder_of(&server.url) {
        index.make_relative_to(folder.as_str());
    }
    if let Some(validator) = etag
        && !index.may_hold_credentials()
    {
        cache::store(address, Cached { validator, contents: index.to_json() }).await;
    }
    Ok(Arc::new(index))
}

async fn parse_index(bytes: Vec<u8>, read: fn(&[u8]) -> Option<Index>) -> Result<Index, Failure> {
    let index = files::blocking(move || Ok(read(&bytes))).await.ok().flatten();
    index.ok_or_else(|| Failure::left_to_helm("the index is not plain YAML or JSON"))
}

/// The URL that a repository means by `location`. A relative one is below the repository's
/// own URL, and gets that one's query, which may be a token.
fn resolve(repository: &Url, location: &str) -> Option<Url> {
    if let Ok(absolute) = Url::parse(location) {
        return Some(absolute);
    }
    let mut url = folder_of(repository)?.join(location).ok()?;
    url.set_query(repository.query());
    Some(url)
}

/// The repository's URL with a slash at the end of its path.
fn folder_of(repository: &Url) -> Option<Url> {
    let mut folder = repository.clone();
    folder.path_segments_mut().ok()?.pop_if_empty().push("");
    Some(folder)
}

fn no_such_version(source: &ChartSource, Versions(versions): &Versions, chart: &str) -> String {
    if versions.is_empty() {
        return format!("the repository's index has no chart {chart:?}. Check its name.");
    }
    let first_few: Vec<_> = versions.iter().take(3).map(|entry| entry.version.as_str()).collect();
    let wanted = match source.version.as_deref() {
        Some(version) if !version.is_empty() => format!("version that matches {version:?}"),
        _ => "stable version".into(),
    };
    format!(
        "the repository's index has no {wanted}. Set `version` to one that it has, such as {}.",
        first_few.join(" or ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_is_below_the_repository_and_has_its_query() {
        for (repository, location, expected) in [
            ("https://a.test", "web.tgz", "https://a.test/web.tgz"),
            ("https://a.test/x", "charts/web.tgz", "https://a.test/x/charts/web.tgz"),
            ("https://a.test/x%2Fy/", "web.tgz", "https://a.test/x%2Fy/web.tgz"),
            ("https://a.test/x/y?t=1", "../web.tgz", "https://a.test/x/web.tgz?t=1"),
            ("https://a.test/x", "/web.tgz", "https://a.test/web.tgz"),
            ("https://a.test/x?t=1", "https://b.test/web.tgz", "https://b.test/web.tgz"),
        ] {
            let resolved = resolve(&Url::parse(repository).unwrap(), location).unwrap();
            assert_eq!(resolved.as_str(), expected);
        }
    }
}
