//! Private temporary files, which go even if the plugin is killed.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::ToolError;

/// A folder that only the user can enter. Dropping it deletes it.
#[derive(Debug)]
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self, ToolError> {
        let folder = root().and_then(|root| private_folder("", &root));
        folder.map(Self).map_err(ToolError::io("make a temporary folder"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a new file, and any folders on the way to it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, ToolError> {
        let path = self.path().join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(self.path()))?;
            let mut file =
                fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            file.write_all(contents.as_ref())
        };
        write().map_err(ToolError::io("write a temporary file"))?;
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
    let janitor = Command::new("/bin/sh")
        .args(["-c", r#"read -r _; rm -rf -- "$1" || { sleep 5; rm -rf -- "$1"; }"#, "sh"])
        .arg(&path)
        .env("PATH", super::program::system_path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    *root = Some((path.clone(), janitor.ok()));
    Ok(path)
}

fn private_folder(prefix: &str, parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}
