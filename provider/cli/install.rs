//! `install` and `uninstall`.

use std::env;
use std::process::ExitCode;

use provider_core::project::PluginSource;
use semver::Version;

use super::cache::{Cache, PROGRAM};
use super::pin::launchers::Launchers;
use super::programs::{report_engine, report_tools, versions_in_state};
use super::project::{Project, current_folder, relative_path};
use super::sdk_versions::{self, Wanted, is_supported};
use super::{Error, say};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Serve this version of the SDK as well, such as one that only the program's code names
    #[arg(long, value_name = "VERSION", value_parser = supported_version)]
    sdk_version: Vec<Version>,
    /// Read the state of this stack, and of no others. [default: all of the project's]
    #[arg(long, value_name = "NAME")]
    stack: Vec<String>,
    /// Change nothing. Say which plugin serves each version, and exit with 1 unless it is always this one,
    /// and Pulumi is new enough
    #[arg(long)]
    check: bool,
}

/// Parses the value of `--sdk-version`.
fn supported_version(text: &str) -> Result<Version, &'static str> {
    let version = sdk_versions::parse(text).ok_or("expected a version such as 4.34.2")?;
    if !is_supported(&version) {
        return Err("only the 4.x SDKs are supported");
    }
    Ok(version)
}

/// Makes this program serve each SDK version that may be asked for, or with `--check` reports whether it does.
pub(super) fn install(arguments: &Arguments) -> Result<ExitCode, Error> {
    let cache = Cache::of_user()?;
    if arguments.check {
        let is_ready = check(&cache, Project::find()?.as_ref(), arguments)?;
        return Ok(if is_ready { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let project = Project::find().unwrap_or_else(|error| {
        say(format!("warning: the project could not be read, so it may use an SDK version that is not listed below: {error}"));
        None
    });
    let ToServe { versions, .. } = versions_to_serve(&cache, project.as_ref(), arguments)?;
    cache.store_this_program()?;
    say(format!(
        "Installed version {} as {}",
        env!("CARGO_PKG_VERSION"),
        cache.our_program().display()
    ));
    for version in versions.keys() {
        let slot = cache.slot(version);
        slot.take_over()?;
        match slot.kept_program() {
            Some(kept) => say(format!(
                "SDK {version}: runs this plugin; the former one is kept as {}",
                kept.display()
            )),
            None => say(format!("SDK {version}: runs this plugin")),
        }
    }
    say("Any other SDK version gets the Go plugin, so run this again after changing the SDK.");
    report_tools(&cache.our_program());
    report_engine(false);
    warn_of_plugin_on_path();
    if let Some(project) = project
        && project.file.plugin_source() != PluginSource::Installed
    {
        let file = relative_path(&project.path);
        say(format!(
            "warning: {file} names a Kubernetes plugin, which runs in place of the installed one."
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Undoes `install`, for every version in the cache.
pub(super) fn uninstall() -> Result<ExitCode, Error> {
    let cache = Cache::of_user()?;
    for version in cache.versions()? {
        let slot = cache.slot(&version);
        if slot.needs_handing_back() {
            let had_another = slot.kept_program().is_some();
            slot.hand_back()?;
            if had_another {
                say(format!("SDK {version}: the former plugin is back"));
            } else {
                say(format!(
                    "SDK {version}: removed; Pulumi will download the Go plugin when it needs it"
                ));
            }
        }
    }
    if cache.remove_our_program()? {
        say(format!("Removed {}", cache.our_program().display()));
    } else {
        say(format!("There is no {} to remove", cache.our_program().display()));
    }
    warn_of_plugin_on_path();
    Ok(ExitCode::SUCCESS)
}

/// The result of [`versions_to_serve`].
struct ToServe {
    versions: Wanted,
    /// Whether the project may ask for a version that we can't serve, or can't find out.
    may_need_go: bool,
}

/// Collects the supported SDK versions that the cache, the flags, the stacks and the project's packages ask for.
/// It prints a line for each version that is unsupported or unknown.
fn versions_to_serve(
    cache: &Cache,
    project: Option<&Project>,
    arguments: &Arguments,
) -> Result<ToServe, Error> {
    const CACHE: &str = "the cache";
    // Where several sources ask for a version, the last one to be added here is named.
    let mut versions = Wanted::new();
    for version in cache.versions()? {
        versions.insert(version, CACHE.into());
    }
    for version in &arguments.sdk_version {
        versions.insert(version.clone(), "--sdk-version".into());
    }
    let found = match project {
        Some(project) => {
            versions.extend(versions_in_state(&arguments.stack));
            sdk_versions::of_project(project)
        }
        None => sdk_versions::of_folder(&current_folder()?),
    };
    versions.extend(found.wanted);

    let mut may_need_go = false;
    // With --sdk-version, the user has told us what we can't find out.
    if arguments.sdk_version.is_empty() {
        for cause in &found.unknown {
            say(format!(
                "warning: the SDK's version is NOT known, so the Go plugin may run: {cause}."
            ));
            may_need_go = true;
        }
    }
    for (version, source) in versions.extract_if(.., |version, _| !is_supported(version)) {
        may_need_go |= source != CACHE;
        say(format!("SDK {version}: left to the Go plugin, since only 4.x is supported"));
    }
    if versions.is_empty()
        && let Some(default) = sdk_versions::parse(sdk_gen::schema::BASE_VERSION)
    {
        versions.insert(default, "the default".into());
    }
    Ok(ToServe { versions, may_need_go })
}

/// `install --check`: prints which plugin serves each version. Returns whether it is always this one, under an
/// engine that is new enough.
fn check(cache: &Cache, project: Option<&Project>, arguments: &Arguments) -> Result<bool, Error> {
    let mut is_always_ours = true;
    if let Some(project) = project {
        match project.file.plugin_source() {
            PluginSource::Pinned => return check_pin(cache, project),
            PluginSource::Other(path) => {
                let file = relative_path(&project.path);
                say(format!(
                    "{file} names the plugin in {path}, which runs in place of the installed one"
                ));
                is_always_ours = false;
            }
            PluginSource::Installed => {}
        }
    }
    let ToServe { versions, may_need_go } = versions_to_serve(cache, project, arguments)?;
    for (version, source) in versions {
        if cache.slot(&version).is_served_by_us() {
            say(format!("SDK {version}: runs this plugin"));
        } else {
            say(format!(
                "SDK {version}: does NOT run this plugin, so run `install`. The version comes from {source}"
            ));
            is_always_ours = false;
        }
    }
    report_tools(&cache.our_program());
    let is_engine_too_old = report_engine(false);
    let has_plugin_on_path = warn_of_plugin_on_path();
    Ok(is_always_ours && !may_need_go && !is_engine_too_old && !has_plugin_on_path)
}

/// [`check`] for a pinned project, which only needs working launchers. Neither the cache nor `$PATH` matters to
/// it, and its release brings Helm and kustomize.
fn check_pin(cache: &Cache, project: &Project) -> Result<bool, Error> {
    let launchers = Launchers::of(project);
    let release = match launchers.record()? {
        Some(record) => format!(" to version {}", record.version),
        None => String::new(),
    };
    let file = relative_path(&project.path);
    let fault = match launchers.fault() {
        Some(fault) => Some(format!("{fault}. Run `pin` again, and commit as it says")),
        None => launchers.missing_archive(cache),
    };
    say(match &fault {
        None => format!("{file} is pinned{release}: every SDK version runs this plugin"),
        Some(fault) => format!("{file} is pinned, but {fault}."),
    });
    let is_engine_too_old = report_engine(true);
    Ok(!is_engine_too_old && fault.is_none())
}

/// Warns of a plugin on `$PATH`, which the engine prefers to its whole cache. Returns whether there is one.
fn warn_of_plugin_on_path() -> bool {
    let is_true = |value: String| value == "1" || value.eq_ignore_ascii_case("true");
    if env::var("PULUMI_IGNORE_AMBIENT_PLUGINS").is_ok_and(is_true) {
        return false;
    }
    let Ok(path) = which::which(PROGRAM) else { return false };
    say(format!(
        "warning: {} is on $PATH, so Pulumi runs it in place of any installed plugin, and warns each time. \
         Move or delete it, or set PULUMI_IGNORE_AMBIENT_PLUGINS=true.",
        path.display()
    ));
    true
}
