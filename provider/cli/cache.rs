//! Our place in Pulumi's plugin cache.
//!
//! The engine looks in one folder for each SDK version. We keep a single copy of the program beside
//! those folders and a link in each, so the link itself says which plugin serves a version.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use semver::Version;

use super::{Error, failed};
use crate::sys::bundled::{self, file_name};
use crate::sys::files::{copy_program, if_present, remove_if_present};
use crate::sys::os;

pub(super) const PROGRAM: &str = "pulumi-resource-kubernetes";
const KEPT_PROGRAM: &str = "pulumi-resource-kubernetes.original";
const FOLDER_PREFIX: &str = "resource-kubernetes-v";
/// The engine ignores a folder whose name has no version.
const OUR_FOLDER: &str = "kubernetes-rust";

pub(super) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn of_user() -> Result<Self, Error> {
        let configured =
            env::var_os("PULUMI_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = configured.or_else(|| Some(env::home_dir()?.join(".pulumi")));
        Ok(Self { root: home.ok_or(Error::NoHome)?.join("plugins") })
    }

    pub fn our_program(&self) -> PathBuf {
        self.root.join(OUR_FOLDER).join(file_name(PROGRAM))
    }

    /// Where a project's launcher keeps the plugin of the archive with this checksum.
    pub fn pinned_program(&self, sum: &str) -> PathBuf {
        self.root.join("kubernetes-rust-pinned").join(sum).join(file_name(PROGRAM))
    }

    pub fn slot(&self, version: &Version) -> Slot {
        Slot { folder: self.root.join(format!("{FOLDER_PREFIX}{version}")) }
    }

    pub fn versions(&self) -> Result<Vec<Version>, Error> {
        let entries = fs::read_dir(&self.root).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = if_present(entries).map_err(failed("read", &self.root))?;
        let folders = entries.into_iter().flatten().filter(|entry| entry.path().is_dir());
        let mut versions: Vec<Version> = folders
            .filter_map(|entry| {
                entry.file_name().to_str()?.strip_prefix(FOLDER_PREFIX)?.parse().ok()
            })
            .collect();
        versions.sort();
        Ok(versions)
    }

    /// Copies this program, and the Helm and kustomize that came with it.
    pub fn store_this_program(&self) -> Result<(), Error> {
        let folder = self.root.join(OUR_FOLDER);
        fs::create_dir_all(&folder).map_err(failed("write", &self.our_program()))?;
        for name in bundled::PROGRAMS {
            if let Some(program) = bundled::beside_plugin(name) {
                let copy = folder.join(file_name(name));
                copy_program(&program, &copy).map_err(failed("write", &copy))?;
            }
        }
        os::this_program()
            .and_then(|program| copy_program(&program, &self.our_program()))
            .map_err(failed("write", &self.our_program()))
    }

    /// Whether there was a copy.
    pub fn remove_our_program(&self) -> Result<bool, Error> {
        let folder = self.root.join(OUR_FOLDER);
        os::vacate(&self.our_program())
            .and_then(|()| if_present(fs::remove_dir_all(&folder)))
            .map(|it| it.is_some())
            .map_err(failed("remove", &folder))
    }
}

/// The folder of one SDK version.
pub(super) struct Slot {
    folder: PathBuf,
}

impl Slot {
    fn program(&self) -> PathBuf {
        self.folder.join(file_name(PROGRAM))
    }

    /// While this file exists, the engine takes the folder for a broken download, and downloads again.
    fn partial_marker(&self) -> PathBuf {
        self.folder.with_added_extension("partial")
    }

    /// Relative, so that a cache that is saved and restored elsewhere still works.
    fn link_target() -> PathBuf {
        Path::new("..").join(OUR_FOLDER).join(file_name(PROGRAM))
    }

    pub fn is_linked(&self) -> bool {
        os::is_linked(&self.program(), &Self::link_target())
    }

    pub fn is_served_by_us(&self) -> bool {
        self.is_linked()
            && self.folder.join(Self::link_target()).exists()
            && !self.partial_marker().exists()
    }

    pub fn kept_program(&self) -> Option<PathBuf> {
        Some(self.folder.join(KEPT_PROGRAM)).filter(|path| path.symlink_metadata().is_ok())
    }

    /// Links to our program. Running it again after an interruption finishes the job, and loses nothing.
    pub fn take_over(&self) -> Result<(), Error> {
        let steps = || {
            fs::create_dir_all(&self.folder)?;
            if !self.is_linked() {
                match self.partial_marker().exists() {
                    true => if_present(fs::remove_file(self.program()))?,
                    false => {
                        if_present(fs::rename(self.program(), self.folder.join(KEPT_PROGRAM)))?
                    }
                };
                os::link(&self.program(), &Self::link_target())?;
            }
            remove_if_present(&self.partial_marker()).map(drop)
        };
        steps().map_err(failed("write to", &self.folder))
    }

    /// Puts the kept program back. With none, the folder goes, since the engine would take it for a plugin.
    pub fn hand_back(&self) -> Result<(), Error> {
        match self.kept_program() {
            Some(kept) => os::replace_link(&self.program(), &kept),
            None => fs::remove_dir_all(&self.folder),
        }
        .map_err(failed("write to", &self.folder))
    }

    /// Whether `install` has been here, even if it was cut short.
    pub fn needs_handing_back(&self) -> bool {
        self.is_linked()
            || (self.kept_program().is_some() && self.program().symlink_metadata().is_err())
    }
}
