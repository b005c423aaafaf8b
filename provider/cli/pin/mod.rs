//! `pin` and `unpin`. A pinned project names launchers of its own as its Kubernetes plugin. A launcher is a script
//! that fetches, checks, caches and runs one release of this plugin.

pub(super) mod launchers;
mod location;
mod release;

use std::process::ExitCode;

use k8s::text::command;
use provider_core::project::PluginSource;

use self::launchers::Launchers;
use self::location::Location;
use self::release::{Release, TARGETS};
use super::project::{Project, relative_path};
use super::{Error, say};

/// The environment variable that gives a launcher another place to fetch the release from.
const FROM_VARIABLE: &str = "PULUMI_K8S_PIN_FROM";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Where a release's archives and their SHA256SUMS are, for everybody who runs the project
    #[arg(long, value_name = "URL_OR_FOLDER")]
    from: String,
}

/// Writes the launchers for the release at `--from`, and names them in the project file.
pub(super) fn pin(arguments: &Arguments) -> Result<ExitCode, Error> {
    let project = Project::find()?.ok_or(Error::NoProject)?;
    let launchers = Launchers::of(&project);
    // Every check that can fail comes before the first write.
    let edit = project.file.pinned()?;
    let earlier = launchers.record()?;
    launchers.check_files_are_ours()?;
    let location = Location::parse(&arguments.from, &project.folder)?;
    let release = Release::at(&location)?;

    // The record says what `pin` has added to the project file, now or earlier, so that `unpin` can take it out.
    let added = match &edit {
        Some((_, added)) => *added,
        None => earlier.map(|record| record.added).unwrap_or_default(),
    };
    launchers.write(&release, &location, added)?;
    if let Some((text, _)) = &edit {
        project.save(text)?;
    }

    say(format!("Pinned version {}, from {}", release.version, location.shown));
    warn_of_other_machines(&release, &location);
    say("Add these files to your next commit, with the launcher marked as executable:");
    say(format!(
        "  {}",
        command(["git", "add", &relative_path(&project.path), &relative_path(&launchers.folder)])
    ));
    say(format!("  git add --chmod=+x {}", command([&*relative_path(&launchers.script())])));
    Ok(ExitCode::SUCCESS)
}

/// Takes the entry out of the project file, and removes the launchers.
pub(super) fn unpin() -> Result<ExitCode, Error> {
    let project = Project::find()?.ok_or(Error::NoProject)?;
    let launchers = Launchers::of(&project);
    let record = launchers.record()?;
    let added = record.as_ref().map(|record| record.added).unwrap_or_default();
    let edit = project.file.unpinned(added)?;
    let names_other_plugin = matches!(project.file.plugin_source(), PluginSource::Other(_));
    match &edit {
        Some(text) => {
            launchers.check_files_are_ours()?;
            project.save(text)?;
        }
        // There is a record but no entry if an earlier run was interrupted, or the entry was taken out by hand.
        None if record.is_some() && !names_other_plugin => {}
        None => {
            say(format!("{} is not pinned", relative_path(&project.path)));
            return Ok(ExitCode::SUCCESS);
        }
    }
    launchers.remove()?;
    say(
        "Unpinned. Pulumi now runs the plugin in its cache, which is the Go plugin unless you have run `install`.",
    );
    Ok(ExitCode::SUCCESS)
}

/// Warns of each reason why the launchers may not work on a teammate's machine.
fn warn_of_other_machines(release: &Release, location: &Location) {
    let missing: Vec<_> =
        TARGETS.into_iter().filter(|target| !release.sums.contains_key(target)).collect();
    if !missing.is_empty() {
        say(format!(
            "warning: SHA256SUMS lists no archive for {}, so the project won't run there.",
            missing.join(", ")
        ));
    }
    if location.has_credentials {
        say(format!(
            "warning: the URL's login and query are left out of the launchers. Each machine needs \
             the login in its .netrc, or the whole URL in ${FROM_VARIABLE}."
        ));
    }
    let has_windows_archive = release.sums.keys().any(|target| target.starts_with("windows"));
    if has_windows_archive && !location.committed.is_ascii() {
        say(format!(
            "warning: Windows may misread the folder's name, which is not ASCII. If it does, set {FROM_VARIABLE} to that folder."
        ));
    }
}
