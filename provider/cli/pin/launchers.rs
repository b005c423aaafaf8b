//! The files that `pin` writes beside the project file.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use provider_core::project::Added;
use serde::{Deserialize, Serialize};

use super::super::cache::Cache;
use super::super::project::{Project, relative_path};
use super::super::{Error, failed};
use super::FROM_VARIABLE;
use super::location::Location;
use super::release::{Release, this_target};
use crate::sys::files::{if_present, remove_if_present};
use crate::sys::os::make_executable;

/// The engine runs this one on Linux and macOS, and the next on Windows.
const SCRIPT: &str = "pulumi-resource-kubernetes";
const BATCH_FILE: &str = "pulumi-resource-kubernetes.cmd";
const ATTRIBUTES: &str = ".gitattributes";
const RECORD: &str = "pin.json";
const FILES: [&str; 4] = [SCRIPT, BATCH_FILE, ATTRIBUTES, RECORD];

/// The folder of a project's launchers, which need not exist.
pub(in super::super) struct Launchers {
    pub folder: PathBuf,
}

/// What later commands need to know of a pin.
#[derive(Serialize, Deserialize)]
pub(in super::super) struct Record {
    pub version: String,
    pub added: Added,
}

impl Launchers {
    pub fn of(project: &Project) -> Self {
        Self { folder: project.launcher_folder() }
    }

    pub fn script(&self) -> PathBuf {
        self.folder.join(SCRIPT)
    }

    /// Reads the record of the pin. Returns `None` if there is none, and also if it is corrupt, as after a bad merge,
    /// since pinning again must be able to repair that.
    pub fn record(&self) -> Result<Option<Record>, Error> {
        let path = self.folder.join(RECORD);
        let bytes = if_present(fs::read(&path)).map_err(failed("read", &path))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Says why the engine could not run the launchers, here or on a teammate's machine. Returns `None` if it could.
    pub fn fault(&self) -> Option<String> {
        let script = self.script();
        let batch_file = self.folder.join(BATCH_FILE);
        let (path, fault) = match fs::read(&script) {
            Err(cause) => (script, format!("can't be read: {cause}")),
            Ok(text) if text.is_empty() || !is_launcher(&text) => {
                (script, "is not one that `pin` wrote".into())
            }
            Ok(text) if text.contains(&b'\r') => (script, "has Windows line endings".into()),
            Ok(text) if String::from_utf8_lossy(&text).contains("\n<<<<<<< ") => {
                (script, "has a merge conflict".into())
            }
            Ok(_) if !batch_file.is_file() => (batch_file, "is missing".into()),
            Ok(_) if which::which(&script).is_err() => (script, "is not executable".into()),
            Ok(_) => return None,
        };
        Some(format!("{} {fault}", relative_path(&path)))
    }

    /// Says why a launcher would find no archive on this machine, and what to do. Returns `None` if it may find one.
    /// No server is asked.
    pub fn missing_archive(&self, cache: &Cache) -> Option<String> {
        let script = fs::read_to_string(self.script()).ok()?;
        let target = this_target();
        let script_value = |before: &str, after: &str| {
            script.lines().find_map(|line| line.strip_prefix(before)?.strip_suffix(after))
        };
        let Some(sum) = script_value(&format!("{target}) pin_sum="), " ;;") else {
            return Some(format!(
                "it has no archive for this machine, {target}. Add one to the release, and run `pin` again"
            ));
        };
        let from = script_value("pin_from='", "'")?.replace(r"'\''", "'");
        let name = format!("{SCRIPT}-v{}-{target}.tar.gz", script_value("pin_version='", "'")?);
        let is_url = from.contains("://");
        let is_overridden = env::var_os(FROM_VARIABLE).is_some_and(|location| !location.is_empty());
        let is_cached = cache.pinned_program(sum).is_file();
        let is_in_folder = self.folder.parent()?.join(&from).join(&name).is_file();
        if is_url || is_overridden || is_cached || is_in_folder {
            return None;
        }
        Some(format!(
            "{from} has no {name}. Put it there, or set {FROM_VARIABLE} to a URL or folder that has it"
        ))
    }

    /// Fails if a file that we would write over or remove is somebody else's, such as a plugin of their own.
    pub(super) fn check_files_are_ours(&self) -> Result<(), Error> {
        let is_ours = match fs::read(self.script()) {
            Ok(script) => is_launcher(&script),
            Err(_) => self.record()?.is_some(),
        };
        if !is_ours && FILES.iter().any(|name| self.folder.join(name).exists()) {
            return Err(Error::FolderInUse(self.folder.clone()));
        }
        Ok(())
    }

    /// Writes the launchers for this release. The record is written first, so that the folder is recognised as ours
    /// after an interruption.
    pub(super) fn write(
        &self,
        release: &Release,
        location: &Location,
        added: Added,
    ) -> Result<(), Error> {
        let record = serde_json::json!(Record { version: release.version.to_string(), added });
        fs::create_dir_all(&self.folder).map_err(failed("create", &self.folder))?;
        for (name, text) in [
            (RECORD, format!("{record:#}\n")),
            // Neither shell can read a script with the other's line endings.
            (ATTRIBUTES, format!("{SCRIPT} text eol=lf\n{BATCH_FILE} text eol=crlf\n")),
            (SCRIPT, script(release, &location.committed)),
            (BATCH_FILE, batch_file(release, &location.committed)),
        ] {
            let path = self.folder.join(name);
            // The old file is removed and not overwritten, so that a shell that is running it can go on reading it.
            remove_if_present(&path).map_err(failed("write", &path))?;
            fs::write(&path, text).map_err(failed("write", &path))?;
        }
        make_executable(&self.script()).map_err(failed("write", &self.script()))
    }

    /// Removes the files that `pin` wrote, and their folder unless it holds anything else.
    pub(super) fn remove(&self) -> Result<(), Error> {
        for name in FILES {
            let path = self.folder.join(name);
            remove_if_present(&path).map_err(failed("remove", &path))?;
        }
        match if_present(fs::remove_dir(&self.folder)) {
            Ok(_) => Ok(()),
            Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            Err(cause) => Err(failed("remove", &self.folder)(cause)),
        }
    }
}

/// Whether `pin` wrote this script. An empty file counts, since that is what an interrupted write leaves.
fn is_launcher(script: &[u8]) -> bool {
    script.is_empty() || String::from_utf8_lossy(script).contains("\npin_version=")
}

/// The launcher for Linux and macOS.
fn script(release: &Release, from: &str) -> String {
    let template = include_str!("launcher.sh");
    let sum = |target: &str, sum: &str| format!("{target}) pin_sum={sum} ;;");
    fill(template, release, &from.replace('\'', r"'\''"), sum, "\n")
}

/// The launcher for Windows. It only ever expands the location between quotes, and doubling a quote in the location
/// keeps it from ending those.
fn batch_file(release: &Release, from: &str) -> String {
    let template = include_str!("launcher.cmd");
    let sum =
        |target: &str, sum: &str| format!(r#"if "%pin_target%"=="{target}" set "pin_sum={sum}""#);
    fill(template, release, &from.replace('%', "%%").replace('"', "\"\""), sum, "\r\n")
}

/// Fills in a launcher's template. The line with `@SUMS@` becomes one `sum_line` for each archive.
fn fill(
    template: &str,
    release: &Release,
    from: &str,
    sum_line: impl Fn(&str, &str) -> String,
    newline: &str,
) -> String {
    let mut lines = Vec::new();
    for line in template.lines() {
        if line.ends_with("@SUMS@") {
            lines.extend(release.sums.iter().map(|(target, sum)| sum_line(target, sum)));
        } else {
            lines.push(
                line.replace("@VERSION@", &release.version.to_string()).replace("@FROM@", from),
            );
        }
    }
    lines.into_iter().map(|line| line + newline).collect()
}
