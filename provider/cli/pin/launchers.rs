//! The files that `pin` writes beside the project file.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use provider_core::project::Added;
use serde::{Deserialize, Serialize};

use super::super::cache::Cache;
use super::super::project::{Project, shown};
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

    /// `None` also for one that was spoilt, as by a merge, since pinning again must repair that.
    pub fn record(&self) -> Result<Option<Record>, Error> {
        let path = self.folder.join(RECORD);
        let bytes = if_present(fs::read(&path)).map_err(failed("read", &path))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Why the engine could not run the launchers, here or on a teammate's machine.
    pub fn fault(&self) -> Option<String> {
        let (script, batch_file) = (self.script(), self.folder.join(BATCH_FILE));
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
        Some(format!("{} {fault}", shown(&path)))
    }

    /// Why a launcher would get no archive on this machine, and what to do. No server is asked.
    pub fn missing_archive(&self, cache: &Cache) -> Option<String> {
        let (script, target) = (fs::read_to_string(self.script()).ok()?, this_target());
        let value = |before: &str, after: &str| {
            script.lines().find_map(|line| line.strip_prefix(before)?.strip_suffix(after))
        };
        let Some(sum) = value(&format!("{target}) pin_sum="), " ;;") else {
            return Some(format!(
                "it has no archive for this machine, {target}. Add one to the release, and run `pin` again"
            ));
        };
        let from = value("pin_from='", "'")?.replace(r"'\''", "'");
        let name = format!("{SCRIPT}-v{}-{target}.tar.gz", value("pin_version='", "'")?);
        let may_be_there = from.contains("://")
            || env::var_os(FROM_VARIABLE).is_some_and(|it| !it.is_empty())
            || cache.pinned_program(sum).is_file()
            || self.folder.parent()?.join(&from).join(&name).is_file();
        (!may_be_there).then(|| {
            format!(
                "{from} has no {name}. Put it there, or set {FROM_VARIABLE} to a URL or folder that has it"
            )
        })
    }

    /// Fails if a file that we would write over or remove is somebody else's, such as a plugin of their own.
    pub(super) fn refuse_strangers(&self) -> Result<(), Error> {
        let is_ours = match fs::read(self.script()) {
            Ok(script) => is_launcher(&script),
            Err(_) => self.record()?.is_some(),
        };
        match is_ours || FILES.iter().all(|name| !self.folder.join(name).exists()) {
            true => Ok(()),
            false => Err(Error::FolderInUse(self.folder.clone())),
        }
    }

    /// The record comes first, so that the folder is known as ours after an interruption.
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
            // A shell that is running the old file goes on reading that one.
            let written = remove_if_present(&path).and_then(|_| fs::write(&path, text));
            written.map_err(failed("write", &path))?;
        }
        make_executable(&self.script()).map_err(failed("write", &self.script()))
    }

    /// Leaves the folder if it holds anything else.
    pub(super) fn remove(&self) -> Result<(), Error> {
        for name in FILES {
            let path = self.folder.join(name);
            remove_if_present(&path).map_err(failed("remove", &path))?;
        }
        match if_present(fs::remove_dir(&self.folder)) {
            Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            other => other.map(drop).map_err(failed("remove", &self.folder)),
        }
    }
}

/// An empty one is what an interrupted write leaves.
fn is_launcher(script: &[u8]) -> bool {
    script.is_empty() || String::from_utf8_lossy(script).contains("\npin_version=")
}

fn script(release: &Release, from: &str) -> String {
    let template = include_str!("launcher.sh");
    let sum = |target: &str, sum: &str| format!("{target}) pin_sum={sum} ;;");
    fill(template, release, &from.replace('\'', r"'\''"), sum, "\n")
}

/// The launcher only ever expands the location between quotes, and a pair of quotes keeps it there.
fn batch_file(release: &Release, from: &str) -> String {
    let template = include_str!("launcher.cmd");
    let sum =
        |target: &str, sum: &str| format!(r#"if "%pin_target%"=="{target}" set "pin_sum={sum}""#);
    fill(template, release, &from.replace('%', "%%").replace('"', "\"\""), sum, "\r\n")
}

fn fill(
    template: &str,
    release: &Release,
    from: &str,
    sum_line: impl Fn(&str, &str) -> String,
    newline: &str,
) -> String {
    let lines = template.lines().flat_map(|line| match line.ends_with("@SUMS@") {
        true => release.sums.iter().map(|(target, sum)| sum_line(target, sum)).collect(),
        false => {
            vec![line.replace("@VERSION@", &release.version.to_string()).replace("@FROM@", from)]
        }
    });
    lines.map(|line| line + newline).collect()
}
