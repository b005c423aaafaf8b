//! Gets a chart's archive over HTTP, or from the cache if the server says that it has not changed.

use percent_encoding::percent_decode_str;

use super::{Archive, Failure};
use crate::helm::program::{ChartSource, Helm};
use crate::sys::cache::{self, Cached};
use crate::sys::server::{Download, Server};
use crate::sys::url::{self, Url};

/// Some servers describe a file in JSON unless they are asked for the file itself.
const ACCEPT: &str = "application/gzip,application/octet-stream";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

impl Helm<'_> {
    /// Gets the archive at `url`, and has Helm verify it if `source` asks for that. `sha256` is
    /// the digest that a repository's index gives for it.
    pub(super) async fn download_archive(
        &self,
        source: &ChartSource,
        server: &Server,
        url: &Url,
        sha256: Option<&str>,
    ) -> Result<Archive, Failure> {
        let contents = self.archive_contents(source, server, url, sha256).await?;
        if !source.verify {
            return Ok(Archive::write("chart.tgz", &contents)?);
        }
        // The provenance file signs the archive under its name.
        let last_segment = url.path().rsplit('/').next().unwrap_or_default();
        let name = percent_decode_str(last_segment).decode_utf8_lossy();
        if !name.ends_with(".tgz") || name.contains(['/', '\\', ':']) {
            return Err(Failure::left_to_helm("its URL does not end in a file's name"));
        }
        let mut provenance_url = url.clone();
        provenance_url.set_path(&format!("{}.prov", url.path()));
        let provenance = server.get_if_changed(&provenance_url, "*/*", None).await;
        let provenance =
            provenance.map_err(|error| Failure::of_request("its provenance file", &error))?;
        let archive = Archive::write(&name, &contents)?;
        let provenance = provenance.map(|file| file.contents).unwrap_or_default();
        archive.folder.write(&format!("{name}.prov"), provenance)?;
        let verified = self.verify(source, &archive.path).await;
        verified.map_err(|error| Failure::Final(error.to_string()))?;
        Ok(archive)
    }

    /// The server is asked even if the cache has the index's digest. A version can be pushed again
    /// without a new index, and a login can be revoked.
    async fn archive_contents(
        &self,
        source: &ChartSource,
        server: &Server,
        url: &Url,
        sha256: Option<&str>,
    ) -> Result<Vec<u8>, Failure> {
        let matches_index =
            |contents: &[u8]| sha256.is_none_or(|expected| cache::sha256(contents) == expected);
        let address = server.address_of(url);
        let cached = cache::load(address.clone()).await;
        let cached = cached.filter(|cached| matches_index(&cached.contents));
        let etag = cached.as_ref().map(|cached| cached.validator.as_str());
        let answer = server.get_if_changed(url, ACCEPT, etag).await;
        let answer = answer.map_err(|error| Failure::of_request("its archive", &error))?;
        let Some(Download { contents, etag }) = answer else {
            return Ok(cached.map(|cached| cached.contents).unwrap_or_default());
        };
        if !contents.starts_with(&GZIP_MAGIC) {
            return Err(Failure::left_to_helm(
                "the server has sent something else than an archive",
            ));
        }
        if !matches_index(&contents) {
            self.call.warn(format!(
                "The archive of the chart {} does not have the digest that the repository's index gives \
                 for it, as when a version is pushed again without a new index. Like Helm, the provider \
                 uses the archive, but it does not cache it. If you don't expect this, ask the \
                 repository's owner before you deploy it.",
                url::redacted(&source.chart)
            ));
        } else if let Some(validator) = etag {
            cache::store(address, Cached { validator, contents: contents.clone() }).await;
        }
        Ok(contents)
    }
}
