//! The Pulumi project that the current folder belongs to.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use provider_core::project::{LAUNCHER_FOLDER, ProjectFile};

use super::{Error, failed};
use crate::sys::files::write_whole;

/// The names that a project file may have, in the order in which the engine tries them.
const FILE_NAMES: [&str; 3] = ["Pulumi.json", "Pulumi.yaml", "Pulumi.yml"];

pub(super) struct Project {
    pub folder: PathBuf,
    pub path: PathBuf,
    pub file: ProjectFile,
}

impl Project {
    /// Finds the nearest project, in the current folder or above it.
    pub fn find() -> Result<Option<Self>, Error> {
        current_folder()?.ancestors().find_map(Self::in_folder).transpose()
    }

    /// Reads the project in this folder. Returns `None` if the folder has no project file.
    pub fn in_folder(folder: &Path) -> Option<Result<Self, Error>> {
        let path = FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file())?;
        Some(Self::read(folder, path))
    }

    fn read(folder: &Path, path: PathBuf) -> Result<Self, Error> {
        let bytes = fs::read(&path).map_err(failed("read", &path))?;
        let file = ProjectFile::read(&path.display().to_string(), &bytes)?;
        Ok(Self { folder: folder.into(), path, file })
    }

    /// The folder in which the engine runs the program: that of `main`, or else the project's.
    pub fn program_folder(&self) -> PathBuf {
        let Some(main) = self.file.main() else { return self.folder.clone() };
        let mut path = self.folder.join(main);
        if path.is_file() {
            path.pop();
        }
        // The caller searches the folders above this one too, so each `..` must be resolved.
        let mut folder = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                folder.pop();
            } else {
                folder.push(part);
            }
        }
        folder
    }

    /// The folder that `pin` writes its launchers to.
    pub fn launcher_folder(&self) -> PathBuf {
        self.folder.join(LAUNCHER_FOLDER)
    }

    /// Replaces the project file in one step. The file keeps its permissions, and a link to it stays a link.
    pub fn save(&self, text: &str) -> Result<(), Error> {
        let save = || {
            let path = self.path.canonicalize()?;
            let permissions = path.metadata()?.permissions();
            write_whole(&path, text.as_bytes())?;
            fs::set_permissions(&path, permissions)
        };
        save().map_err(failed("write", &self.path))
    }
}

pub(super) fn current_folder() -> Result<PathBuf, Error> {
    env::current_dir()
        .map_err(|cause| Error::Unreadable { name: "the current folder".into(), cause })
}

/// A path as messages show it: relative to the current folder, if it is inside that.
pub(super) fn relative_path(path: &Path) -> String {
    let folder = env::current_dir().unwrap_or_default();
    path.strip_prefix(folder).unwrap_or(path).display().to_string()
}
