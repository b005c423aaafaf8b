//! Private temporary files, which go even if the plugin is killed.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::SysError;
use super::shell::background_script;

/// A folder that only the user can enter. Dropping it deletes it.
#[derive(Debug)]
pub struct TemporaryFolder(TempDir);

impl TemporaryFolder {
    pub fn new() -> Result<Self, SysError> {
        let folder = root().and_then(|root| private_folder("", &root));
        folder.map(Self).map_err(SysError::io("make a temporary folder"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a new file, and any folders on the way to it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, SysError> {
        let path = self.path().join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(self.path()))?;
            let mut file =
                fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            file.write_all(contents.as_ref())
        };
        write().map_err(SysError::io("write a temporary file"))?;
        Ok(path)
    }
}

/// The folder of all others, and a shell that deletes it when this process ends and its pipe closes.
static ROOT: Mutex<Option<(PathBuf, Option<Child>)>> = Mutex::new(None);

fn root() -> io::Result<PathBuf> {
    let mut root = ROOT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((path, _)) = &*root {
        return Ok(path.clone());
    }
    let path = private_folder("pulumi-kubernetes-", &std::env::temp_dir())?.keep();
    let script = r#"read -r _; rm -rf -- "$1" || { sleep 5; rm -rf -- "$1"; }"#;
    // Without a shell, each folder still goes when it is dropped.
    let remover = background_script(script).arg(&path).spawn();
    *root = Some((path.clone(), remover.ok()));
    Ok(path)
}

fn private_folder(prefix: &str, parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}
