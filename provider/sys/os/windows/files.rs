//! File names, access lists, and batch files in the place of links.

use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, ptr};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW as parse_descriptor, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;
use windows_sys::core::{PCWSTR, w};

use super::check;

pub const NULL_DEVICE: &str = "NUL";
pub const TEMPORARY_VARIABLE: &str = "TMP";
pub const DISK_FULL: &str = "not enough space";
pub const PROGRAM_SUFFIX: &str = ".exe";

/// Full access for the owner, the system and administrators, to the folder and all that is made in
/// it. Nothing is inherited from above.
const PRIVATE: PCWSTR = w!("D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)");

/// Whether a file's name may have this character. A colon, as in the ClusterRole `system:node`, would name a
/// hidden stream of another file.
pub fn is_allowed_in_a_name(character: char) -> bool {
    !character.is_ascii_control() && !r#"/\<>:"|?*"#.contains(character)
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    let name: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
    if name[..name.len() - 1].contains(&0) {
        return Err(ErrorKind::InvalidFilename.into());
    }
    let mut descriptor = ptr::null_mut();
    // SAFETY: Both strings end with a zero, and the descriptor is freed once, after its last use.
    unsafe {
        check(parse_descriptor(PRIVATE, SDDL_REVISION_1, &mut descriptor, ptr::null_mut()))?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor,
            bInheritHandle: 0,
        };
        let created = check(CreateDirectoryW(name.as_ptr(), &attributes));
        LocalFree(descriptor);
        created
    }
}

/// The file inherits its folder's access list.
pub fn private_file() -> OpenOptions {
    OpenOptions::new()
}

/// The owner does not matter on Windows, where each user has a temporary folder of their own.
pub fn owner(_file: &Metadata) -> Option<u32> {
    None
}

/// The folders that we ask about are in the user's profile, which Windows keeps from other users.
pub fn is_private(_folder: &Metadata) -> bool {
    true
}

/// There is nothing to do on Windows, where a file's name says whether it is a program.
pub fn make_executable(_file: &Path) -> io::Result<()> {
    Ok(())
}

pub fn this_program() -> io::Result<PathBuf> {
    env::current_exe()
}

/// Clears the way for replacing or deleting a program. One that is running can be moved, but not replaced or
/// deleted, so it is moved out of its folder and left beside that.
pub fn vacate(program: &Path) -> io::Result<()> {
    if program.exists() && fs::remove_file(program).is_err() {
        let folder = program.parent().unwrap_or(program);
        fs::rename(program, folder.with_added_extension(format!("{}.old", fastrand::u32(..))))?;
    }
    Ok(())
}

/// Writes a batch file that runs `target`, since a symbolic link takes a privilege that most users lack. The
/// engine runs the `.cmd` file when there is no `.exe`.
pub fn link(program: &Path, target: &Path) -> io::Result<()> {
    fs::write(program.with_extension("cmd"), batch_file(target))
}

pub fn is_linked(program: &Path, target: &Path) -> bool {
    let found = fs::read_to_string(program.with_extension("cmd"));
    !program.exists() && found.is_ok_and(|text| text == batch_file(target))
}

pub fn replace_link(program: &Path, file: &Path) -> io::Result<()> {
    fs::rename(file, program)?;
    match fs::remove_file(program.with_extension("cmd")) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// The text of a batch file that runs `target` and passes on its exit code.
///
/// The engine ends a plugin with Ctrl+Break. The `call` keeps the shell from then asking whether to
/// end the batch file too, for which the engine would wait 5 seconds.
fn batch_file(target: &Path) -> String {
    let run = format!(r#""%~dp0{}" %* & call set "code=%%ERRORLEVEL%%""#, target.display());
    format!("@echo off\r\nsetlocal\r\n{run}\r\nexit /b %code%\r\n")
}
