//! What a program says about where its chart is, and how to get it.

use std::path::PathBuf;

use crate::sys::SysError;
use crate::sys::server::{Pem, TlsFiles};
use crate::sys::temporary::TemporaryFolder;
use crate::sys::url::Login;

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

impl ChartSource {
    pub(super) fn tls_files(&self) -> TlsFiles {
        TlsFiles {
            ca: self.ca.clone(),
            certificate: self.certificate.clone(),
            key: self.key.clone(),
        }
    }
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

/// The path at which Helm can read a certificate or a key. One that is given by its contents is
/// first written to `files`, under this `name`.
pub(super) fn path_of_pem(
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
