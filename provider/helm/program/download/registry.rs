//! Gets a chart from an OCI registry by `helm pull`, or from the cache if its tag has not moved.

use super::{Archive, Failure};
use crate::helm::program::{ChartSource, Helm};
use crate::sys::SysError;
use crate::sys::cache::{self, Cached};
use crate::sys::download::read_file;
use crate::sys::url::{Login, Url};

impl Helm<'_> {
    pub(super) async fn download_from_registry(
        &self,
        source: &ChartSource,
        mut reference: Url,
    ) -> Result<Archive, SysError> {
        let login = Login::given_or_taken_from(source.login.as_ref(), &mut reference);
        // Helm chooses the tag for a range, and checks a chart's provenance while it pulls.
        let Some(manifest) = manifest_url(source, &reference).filter(|_| !source.verify) else {
            return Ok(self.pull(source).await?.archive);
        };
        if let Some(cached) = cache::load(manifest.to_string()).await
            && let Ok(digest) = self.digest_of(source, &manifest, login.as_ref()).await
            && digest.as_ref() == Some(&cached.validator)
        {
            return Archive::write("chart.tgz", &cached.contents);
        }
        let pulled = self.pull(source).await?;
        if let Some(validator) = pulled.manifest_digest {
            let contents = read_file(&pulled.archive.path).await?.into();
            cache::store(manifest.to_string(), Cached { validator, contents }).await;
        }
        Ok(pulled.archive)
    }

    /// Asks the registry which manifest a tag names now. That fails if it wants a login that only Helm knows.
    async fn digest_of(
        &self,
        source: &ChartSource,
        manifest: &Url,
        login: Option<&Login>,
    ) -> Result<Option<String>, Failure> {
        let registry = self.open_server(manifest.clone(), login, &source.tls_files()).await?;
        let digest = registry.manifest_digest(manifest).await;
        digest.map_err(|error| Failure::of_request("its tag", &error))
    }
}

/// Where the registry serves the manifest of the chart's tag. There is no such URL for a range of versions,
/// or for a reference that has both a version and a tag or a digest, which Helm must compare.
fn manifest_url(source: &ChartSource, reference: &Url) -> Option<Url> {
    let path = reference.path().trim_matches('/');
    let (repository, tag) = match (path.split_once(':'), source.version.as_deref()) {
        (Some((repository, tag)), None) => (repository, tag),
        (None, Some(version)) => (path, version),
        _ => return None,
    };
    if repository.contains('@') || semver::Version::parse(tag.trim_start_matches('v')).is_err() {
        return None;
    }
    let scheme = if source.plain_http { "http" } else { "https" };
    let host = match reference.authority() {
        "docker.io" => "registry-1.docker.io",
        host => host,
    };
    // A tag can't have a plus sign, so Helm writes an underscore.
    let tag = tag.replace('+', "_");
    Url::parse(&format!("{scheme}://{host}/v2/{repository}/manifests/{tag}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_version_names_a_tag() {
        for (reference, version, expected) in [
            ("charts/web", Some("1.2.3"), Some("1.2.3")),
            ("charts/web", Some("v1.2.3+b"), Some("v1.2.3_b")),
            ("charts/web:1.2.3", None, Some("1.2.3")),
            ("charts/web", None, None),
            ("charts/web", Some("~1.2.3"), None),
            ("charts/web", Some("1.2.3/../x"), None),
            ("charts/web:1.2.3", Some("1.2.4"), None),
            ("charts/web@sha256:ab", None, None),
        ] {
            let source = ChartSource { version: version.map(String::from), ..Default::default() };
            let url = Url::parse(&format!("oci://example.com:5000/{reference}")).unwrap();
            let expected = expected
                .map(|tag| format!("https://example.com:5000/v2/charts/web/manifests/{tag}"));
            assert_eq!(manifest_url(&source, &url).map(String::from), expected, "{reference}");
        }
    }
}
