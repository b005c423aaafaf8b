//! Puts this program into Pulumi's plugin cache, and takes it out again.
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
/// The name under which `install` keeps the plugin that it has replaced.
const KEPT_PROGRAM: &str = "pulumi-resource-kubernetes.original";
const FOLDER_PREFIX: &str = "resource-kubernetes-v";
/// The folder of our one copy. The engine ignores it, since its name has no version.
const OUR_FOLDER: &str = "kubernetes-rust";

pub(super) struct Cache {
    root: PathBuf,
}

impl Cache {
    /// The cache under `$PULUMI_HOME`, or else under `~/.pulumi`.
    pub fn of_user() -> Result<Self, Error> {
        let configured =
            env::var_os("PULUMI_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = configured.or_else(|| Some(env::home_dir()?.join(".pulumi")));
        Ok(Self { root: home.ok_or(Error::NoHome)?.join("plugins") })
    }

    /// Where `install` puts its copy of this program.
    pub fn our_program(&self) -> PathBuf {
        self.root.join(OUR_FOLDER).join(file_name(PROGRAM))
    }

    /// Where a project's launcher keeps the plugin of the archive with this checksum.
    pub fn pinned_program(&self, sum: &str) -> PathBuf {
        self.root.join("kubernetes-rust-pinned").join(sum).join(file_name(PROGRAM))
    }

    /// The folder in which the engine looks for the plugin of this SDK version. It need not exist.
    pub fn slot(&self, version: &Version) -> Slot {
        Slot { folder: self.root.join(format!("{FOLDER_PREFIX}{version}")) }
    }

    /// The SDK versions that have a folder in the cache, in ascending order.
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

    /// Copies this program into the cache, with the Helm and kustomize that came with it.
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

    /// Removes our copy and its folder, and returns whether there was one.
    pub fn remove_our_program(&self) -> Result<bool, Error> {
        let folder = self.root.join(OUR_FOLDER);
        os::vacate(&self.our_program()).map_err(failed("remove", &folder))?;
        let removed = if_present(fs::remove_dir_all(&folder)).map_err(failed("remove", &folder))?;
        Ok(removed.is_some())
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

    /// The path from this folder to our program. It is relative, so that a cache that is saved and restored elsewhere
    /// still works.
    fn link_target() -> PathBuf {
        Path::new("..").join(OUR_FOLDER).join(file_name(PROGRAM))
    }

    /// Whether the folder has our link in the place of a plugin.
    pub fn is_linked(&self) -> bool {
        os::is_linked(&self.program(), &Self::link_target())
    }

    /// Whether the engine would run our program for this version.
    pub fn is_served_by_us(&self) -> bool {
        self.is_linked()
            && self.folder.join(Self::link_target()).exists()
            && !self.partial_marker().exists()
    }

    /// The plugin that `install` has replaced here, if it has kept one.
    pub fn kept_program(&self) -> Option<PathBuf> {
        Some(self.folder.join(KEPT_PROGRAM)).filter(|path| path.symlink_metadata().is_ok())
    }

    /// Puts a link to our program in the place of the plugin, and keeps that plugin under another name. Running it
    /// again after an interruption finishes the job, and loses nothing.
    pub fn take_over(&self) -> Result<(), Error> {
        let steps = || {
            fs::create_dir_all(&self.folder)?;
            if !self.is_linked() {
                if self.partial_marker().exists() {
                    // A broken download is not worth keeping.
                    remove_if_present(&self.program())?;
                } else {
                    if_present(fs::rename(self.program(), self.folder.join(KEPT_PROGRAM)))?;
                }
                os::link(&self.program(), &Self::link_target())?;
            }
            remove_if_present(&self.partial_marker())?;
            Ok(())
        };
        steps().map_err(failed("write to", &self.folder))
    }

    /// Puts the kept plugin back. If there is none, it removes the folder, which the engine would take for a plugin.
    pub fn hand_back(&self) -> Result<(), Error> {
        let result = match self.kept_program() {
            Some(kept) => os::replace_link(&self.program(), &kept),
            None => fs::remove_dir_all(&self.folder),
        };
        result.map_err(failed("write to", &self.folder))
    }

    /// Whether `install` has changed this folder, even if it was interrupted before it made the link.
    pub fn needs_handing_back(&self) -> bool {
        self.is_linked()
            || (self.kept_program().is_some() && self.program().symlink_metadata().is_err())
    }
}
