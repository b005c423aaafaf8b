//! Where Helm and kustomize are found. A release archive has them beside the plugin.

use std::env;
use std::path::{Path, PathBuf};

use super::os;

/// The programs that an archive carries.
pub const PROGRAMS: [&str; 2] = ["helm", "kustomize"];

/// A pinned project's launcher sets this to `true`, so that a whole team renders alike.
const PREFER: &str = "PULUMI_K8S_PREFER_BUNDLED";

/// Finds the program to run: the configured one, or else the one on `PATH` or the one beside the plugin.
///
/// A configured program is always used, even if it is missing. If no program is found, this returns the
/// bare name, and the error comes when that is run.
pub fn locate(name: &str, configured: Option<&str>) -> PathBuf {
    locate_for(&os::this_program().unwrap_or_default(), name, configured)
}

/// Like [`locate`], for the plugin at a path.
pub fn locate_for(plugin: &Path, name: &str, configured: Option<&str>) -> PathBuf {
    if let Some(program) = configured {
        return program.into();
    }
    let on_path = || which::which(name).ok();
    let prefers_bundled = env::var(PREFER).is_ok_and(|value| value == "true");
    let found = if prefers_bundled {
        beside(plugin, name).or_else(on_path)
    } else {
        on_path().or_else(|| beside(plugin, name))
    };
    found.unwrap_or_else(|| name.into())
}

/// The program of this name that came with the running plugin, if there is one.
pub fn beside_plugin(name: &str) -> Option<PathBuf> {
    beside(&os::this_program().ok()?, name)
}

/// The name of a program's file.
pub fn file_name(name: &str) -> String {
    format!("{name}{}", os::PROGRAM_SUFFIX)
}

/// The program of this name in the plugin's folder, if it has the same owner as the plugin. In a folder such as
/// `/tmp`, anybody could have put a program there.
fn beside(plugin: &Path, name: &str) -> Option<PathBuf> {
    let program = plugin.with_file_name(file_name(name));
    let owner = |file: &Path| file.symlink_metadata().ok().map(|found| os::owner(&found));
    (program.is_file() && owner(&program) == owner(plugin)).then_some(program)
}
