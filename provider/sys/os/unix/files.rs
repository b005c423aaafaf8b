//! File names, permissions and links.

use std::fs::{self, Metadata, OpenOptions, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

/// A file that is always empty.
pub const NULL_DEVICE: &str = "/dev/null";

/// The environment variable that names the folder for temporary files.
pub const TEMPORARY_VARIABLE: &str = "TMPDIR";

/// How a program's message says that a disk is full, in lower case.
pub const DISK_FULL: &str = "no space left";

/// What follows a program's name in that of its file.
pub const PROGRAM_SUFFIX: &str = "";

/// Whether a file's name may have this character. A backslash would be a separator elsewhere.
pub fn is_allowed_in_a_name(character: char) -> bool {
    !matches!(character, '/' | '\\')
}

/// Creates one folder that only the user can enter. It must not exist.
pub fn create_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(folder)
}

/// The options that create a file which only the user can read. It must be in a private folder.
pub fn private_file() -> OpenOptions {
    OpenOptions::new().mode(0o600).clone()
}

/// The user who owns a file. That matters where users share folders such as `/tmp`.
pub fn owner(file: &Metadata) -> Option<u32> {
    Some(file.uid())
}

/// Whether nobody but its owner can enter the folder.
pub fn is_private(folder: &Metadata) -> bool {
    folder.mode() & 0o077 == 0
}

pub fn make_executable(file: &Path) -> io::Result<()> {
    fs::set_permissions(file, Permissions::from_mode(0o755))
}

/// The path of the running program, with links resolved. macOS would otherwise give the path of a link to it.
pub fn this_program() -> io::Result<PathBuf> {
    env::current_exe()?.canonicalize()
}

/// Prepares for replacing or deleting a program that may be running. Unix needs nothing.
pub fn vacate(_program: &Path) -> io::Result<()> {
    Ok(())
}

/// Makes an engine that looks for `program` run `target`, which is relative to the folder of `program`.
pub fn link(program: &Path, target: &Path) -> io::Result<()> {
    symlink(target, program)
}

/// Whether `program` is the link to `target` that [`link`] makes, and has not been replaced since.
pub fn is_linked(program: &Path, target: &Path) -> bool {
    fs::read_link(program).is_ok_and(|found| found == target)
}

/// Moves `file` to `program`, in the place of any link.
pub fn replace_link(program: &Path, file: &Path) -> io::Result<()> {
    fs::rename(file, program)
}
