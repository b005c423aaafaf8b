//! The commands that a person runs: `explain`, `import-file`, `install`, `uninstall`, `pin` and `unpin`.

mod cache;
mod explain;
mod import_file;
mod install;
mod pin;
mod post_render;
mod programs;
mod project;
mod sdk_versions;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use provider_core::manifest::ManifestError;
use provider_core::project::ProjectError;
use provider_core::pulumi::findings::Failure;

use crate::sys::SysError;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("there is no home folder in which to find Pulumi's plugins; set $PULUMI_HOME")]
    NoHome,
    #[error("can't {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{name} can't be read: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{0} holds no objects")]
    NoObjects(String),
    #[error("{}", .0.reason)]
    BadOption(Failure),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("there is no Pulumi.yaml in this folder or above it. Run this in a Pulumi project")]
    NoProject,
    #[error(transparent)]
    Project(#[from] ProjectError),
    #[error("`pin` keeps its launcher scripts in {}, but that folder holds other files. Move them away, and try again", .0.display())]
    FolderInUse(PathBuf),
    #[error("can't pin from {location:?}: {cause}")]
    BadLocation { location: String, cause: &'static str },
    #[error("can't use the SHA256SUMS of {location}: {cause}")]
    BadSums { location: String, cause: String },
    /// A whole sentence about why a namespace could not be listed.
    #[error("{0}")]
    Listing(String),
    #[error(transparent)]
    Sys(#[from] SysError),
}

/// Returns a function for `map_err` that turns an I/O error into "can't `action` `path`: …".
fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.into();
    move |cause| Error::File { action, path, cause }
}

/// The exit code for input that can't be used, as for a bad flag.
const BAD_INPUT: u8 = 2;

/// A Kubernetes provider for Pulumi, written in Rust.
///
/// Pulumi starts this program by itself. The commands below are for you.
#[derive(Parser)]
#[command(name = "pulumi-resource-kubernetes", version = concat!(env!("CARGO_PKG_VERSION"), " (rust)"))]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say whether saved objects are ready, and why not, without asking a cluster
    ///
    /// Prints one line for each object. Exits with 0 if all are ready, 1 if any is not, and 2 for bad input.
    #[command(
        after_help = "Example:\n  kubectl get deploy,rs,pods -o yaml | pulumi-resource-kubernetes explain -"
    )]
    Explain(explain::Arguments),
    /// Print the JSON for `pulumi import --file`, with the objects and Helm releases of a namespace
    ///
    /// It only reads. What controllers, Kubernetes or Pulumi have made is skipped, and named on standard error.
    #[command(
        after_help = "Example:\n  pulumi-resource-kubernetes import-file --namespace shop > import.json\n  pulumi import --file import.json"
    )]
    ImportFile(import_file::Arguments),
    /// Put this program in Pulumi's plugin cache, in place of the Go plugin
    ///
    /// It will serve each 4.x version that is in the cache, or that this folder's project or its stacks use.
    /// A plugin that was there is kept, and `uninstall` puts it back.
    Install(install::Arguments),
    /// Take this program out of Pulumi's plugin cache, and put back what was there
    Uninstall,
    /// Make this folder's project run one release of this plugin, for everybody and every SDK version
    ///
    /// Adds an entry to Pulumi.yaml, and writes launchers that fetch, check and cache the release on
    /// first use. Commit the result. Run it again to move to another release.
    #[command(
        after_help = "Example:\n  pulumi-resource-kubernetes pin --from https://example.com/releases/v0.1.0"
    )]
    Pin(pin::Arguments),
    /// Take out of this folder's project what `pin` added
    Unpin,
    /// For Helm to run as a post-renderer, with the `sql` driver
    #[command(hide = true)]
    PostRender(post_render::Arguments),
}

/// Whether these arguments, the program's name first, come from a person.
///
/// The engine passes flags that we may never have heard of, then its address, or else nothing at all.
pub fn is_command(arguments: &[OsString]) -> bool {
    let Some(first) = arguments.get(1) else { return false };
    let first = first.to_string_lossy();
    let asks_for_help_or_version = matches!(&*first, "--help" | "-h" | "--version" | "-V");
    let is_flag_or_address = first.starts_with('-') || first.contains(':');
    asks_for_help_or_version || !is_flag_or_address
}

/// Runs the command in these arguments, and prints its error if it fails.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let command = Arguments::parse_from(arguments).command;
    let result = match &command {
        Command::Explain(arguments) => explain::run(arguments),
        Command::ImportFile(arguments) => import_file::run(arguments),
        Command::Install(arguments) => install::install(arguments),
        Command::Uninstall => install::uninstall(),
        Command::Pin(arguments) => pin::pin(arguments),
        Command::Unpin => pin::unpin(),
        Command::PostRender(arguments) => post_render::run(arguments),
    };
    result.unwrap_or_else(|problem| {
        let _ = writeln!(io::stderr(), "error: {problem}");
        // For `explain`, the exit code 1 means that an object is not ready.
        if matches!(command, Command::Explain(_)) {
            ExitCode::from(BAD_INPUT)
        } else {
            ExitCode::FAILURE
        }
    })
}

/// Runs async work to its end, for a command that is otherwise not async.
fn block_on<T>(work: impl Future<Output = Result<T, SysError>>) -> Result<T, SysError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(SysError::io("start a runtime"))?.block_on(work)
}

/// Prints the text as one line, with spaces in place of control characters. It is no error if the reader has
/// closed the pipe, as `head` does.
fn say(text: impl AsRef<str>) {
    let line = text.as_ref().replace(char::is_control, " ");
    let _ = writeln!(io::stdout(), "{line}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_engines_arguments_are_not_a_command() {
        let is_command =
            |line: &str| is_command(&line.split(' ').map(Into::into).collect::<Vec<_>>());
        for line in [
            "plugin",
            "plugin 127.0.0.1:1",
            "plugin --logtostderr -v=9 --tracing install [::1]:1",
            "plugin --new-flag",
        ] {
            assert!(!is_command(line), "{line}");
        }
        for line in ["plugin explain a:b", "plugin instal", "plugin --help", "plugin -V"] {
            assert!(is_command(line), "{line}");
        }
    }
}
