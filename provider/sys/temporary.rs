//! Private temporary files, which are deleted even if the plugin is killed.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Child;

use parking_lot::Mutex;

use super::{SysError, os};

/// Starts the name of each plugin process's folder in the system's temporary folder.
const ROOT_PREFIX: &str = "pulumi-kubernetes-";

/// A folder that only the user can enter. Dropping it deletes it.
#[derive(Debug)]
pub struct TemporaryFolder(PathBuf);

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        // Whatever can't be deleted now is deleted with the root folder, when the plugin ends.
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl TemporaryFolder {
    pub fn new() -> Result<Self, SysError> {
        let folder = root().and_then(|root| private_folder("", &root));
        folder.map(Self).map_err(unwritable)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes a new file, and any folders on the way to it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, SysError> {
        let path = self.path().join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(self.path()))?;
            let mut file = os::private_file().write(true).create_new(true).open(&path)?;
            file.write_all(contents.as_ref())
        };
        match write() {
            Ok(()) => Ok(path),
            Err(cause) if is_full_or_read_only(&cause) => Err(unwritable(cause)),
            Err(cause) => Err(SysError::io("write a temporary file")(cause)),
        }
    }
}

/// Writes a file that the user's other plugin processes can read for as long as this one lives.
pub fn share(name: &str, contents: &str) -> Result<(), SysError> {
    fs::write(root().map_err(unwritable)?.join(name), contents).map_err(unwritable)
}

/// The contents of each file of this name that another of the user's plugin processes [shares](share).
pub fn shared_by_others(name: &str) -> Vec<String> {
    let is_of_a_plugin =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(ROOT_PREFIX);
    let read = |entry: fs::DirEntry| {
        let contents = fs::read_to_string(entry.path().join(name)).ok()?;
        let own_root = root().ok()?;
        let is_the_users =
            os::owner(&entry.metadata().ok()?) == os::owner(&own_root.metadata().ok()?);
        (is_the_users && entry.path() != own_root).then_some(contents)
    };
    let entries = fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
    entries.filter(is_of_a_plugin).filter_map(read).collect()
}

/// The error for a temporary folder that takes no more files.
pub(super) fn unwritable(cause: io::Error) -> SysError {
    SysError::Temporary { folder: std::env::temp_dir(), cause }
}

/// Whether the error is one that the user can put right by making room, or by choosing another folder.
fn is_full_or_read_only(cause: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem | PermissionDenied)
}

/// The folder that holds all of this process's temporary folders.
struct Root {
    path: PathBuf,
    owner: Option<u32>,
    /// A shell that deletes the folder when this process ends and its pipe closes. Without a shell,
    /// each folder in it still goes when it is dropped.
    _remover: Option<Child>,
}

static ROOT: Mutex<Option<Root>> = Mutex::new(None);

/// The path of the [`Root`] folder. It is created on first use, and again if something has deleted it.
fn root() -> io::Result<PathBuf> {
    let mut root = ROOT.lock();
    let parent = std::env::temp_dir();
    if let Some(Root { path, owner, .. }) = &*root {
        // Once the folder has been cleaned away, another user could make one of its name.
        if path.symlink_metadata().is_ok_and(|found| os::owner(&found) == *owner) {
            return Ok(path.clone());
        }
        fs::create_dir_all(&parent)?;
    }
    let path = private_folder(ROOT_PREFIX, &parent)?;
    let _remover = os::start_remover(&path).ok();
    *root = Some(Root { path: path.clone(), owner: os::owner(&path.metadata()?), _remover });
    Ok(path)
}

/// Creates a folder in `parent` that only the user can enter. Its name is `prefix` and a random part.
fn private_folder(prefix: &str, parent: &Path) -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    let folder =
        builder.prefix(prefix).disable_cleanup(true).make_in(parent, os::create_private)?;
    Ok(folder.path().into())
}
