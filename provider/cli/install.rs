//! `install` and `uninstall`.

use std::env;
use std::process::ExitCode;

use provider_core::project::PluginSource;
use semver::Version;

use super::cache::{Cache, PROGRAM};
use super::pin::launchers::Launchers;
use super::programs::{report_engine, report_tools, versions_in_state};
use super::project::{Project, current_folder, shown};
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
    /// under an engine that is new enough
    #[arg(long)]
    check: bool,
}

fn supported_version(text: &str) -> Result<Version, &'static str> {
    let version = sdk_versions::parse(text).ok_or("expected a version such as 4.34.2")?;
    Some(version).filter(is_supported).ok_or("only the 4.x SDKs are supported")
}

pub(super) fn install(arguments: &Arguments) -> Result<ExitCode, Error> {
    let cache = Cache::of_user()?;
    if arguments.check {
        let is_ready = check(&cache, Project::find()?.as_ref(), arguments)?;
        return Ok(if is_ready { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let project = Project::find().unwrap_or_else(|error| {
        say(format!("warning: the project and its stacks may ask for other versions: {error}"));
        None
    });
    let (versions, _) = versions_to_serve(&cache, project.as_ref(), arguments)?;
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
                "SDK {version}: served by this plugin; the former one is kept as {}",
                kept.display()
            )),
            None => say(format!("SDK {version}: served by this plugin")),
        }
    }
    say("Any other SDK version gets the Go plugin, so run this again after changing the SDK.");
    report_tools(&cache.our_program());
    report_engine(false);
    report_shadow();
    if let Some(project) = project.filter(|it| it.file.plugin_source() != PluginSource::Installed) {
        let file = shown(&project.path);
        say(format!(
            "warning: {file} names a Kubernetes plugin, which runs in place of the installed one."
        ));
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn uninstall() -> Result<ExitCode, Error> {
    let cache = Cache::of_user()?;
    for version in cache.versions()? {
        let slot = cache.slot(&version);
        if slot.needs_handing_back() {
            let had_another = slot.kept_program().is_some();
            slot.hand_back()?;
            say(match had_another {
                true => format!("SDK {version}: the former plugin is back"),
                false => format!(
                    "SDK {version}: removed; Pulumi will download the Go plugin when it needs it"
                ),
            });
        }
    }
    say(match cache.remove_our_program()? {
        true => format!("Removed {}", cache.our_program().display()),
        false => format!("There is no {} to remove", cache.our_program().display()),
    });
    report_shadow();
    Ok(ExitCode::SUCCESS)
}

/// Also says whether the project may ask for a version that we can't serve, or can't know.
fn versions_to_serve(
    cache: &Cache,
    project: Option<&Project>,
    arguments: &Arguments,
) -> Result<(Wanted, bool), Error> {
    let from = |source: &str| {
        let source = source.to_owned();
        move |version| (version, source.clone())
    };
    // Where several ask for a version, the last of these is named.
    let mut versions: Wanted = cache.versions()?.into_iter().map(from("the cache")).collect();
    versions.extend(arguments.sdk_version.iter().cloned().map(from("--sdk-version")));
    let found = match project {
        Some(project) => {
            versions.extend(versions_in_state(&arguments.stack));
            sdk_versions::of_project(project)
        }
        None => sdk_versions::of_folder(&current_folder()?),
    };
    versions.extend(found.wanted);
    let mut may_need_go = false;
    // With --sdk-version, the user has said what we can't know.
    for cause in found.unknown.iter().filter(|_| arguments.sdk_version.is_empty()) {
        say(format!("warning: the SDK's version is NOT known, so the Go plugin may run: {cause}."));
        may_need_go = true;
    }
    for (version, source) in versions.extract_if(.., |version, _| !is_supported(version)) {
        may_need_go |= source != "the cache";
        say(format!("SDK {version}: left to the Go plugin, since only 4.x is supported"));
    }
    if versions.is_empty() {
        let default = sdk_versions::parse(sdk_gen::schema::BASE_VERSION);
        versions.extend(default.map(from("the default")));
    }
    Ok((versions, may_need_go))
}

/// Whether this plugin runs for every version, under an engine that is new enough.
fn check(cache: &Cache, project: Option<&Project>, arguments: &Arguments) -> Result<bool, Error> {
    let mut is_always_ours = true;
    match project.map(|project| (project, project.file.plugin_source())) {
        Some((project, PluginSource::Pinned)) => return check_pin(cache, project),
        Some((project, PluginSource::Other(path))) => {
            let file = shown(&project.path);
            say(format!(
                "{file} names the plugin in {path}, which runs in place of the installed one"
            ));
            is_always_ours = false;
        }
        Some((_, PluginSource::Installed)) | None => {}
    }
    let (versions, may_need_go) = versions_to_serve(cache, project, arguments)?;
    for (version, source) in versions {
        let is_ours = cache.slot(&version).is_served_by_us();
        say(match is_ours {
            true => format!("SDK {version}: served by this plugin"),
            false => format!("SDK {version}: NOT served by this plugin. It comes from {source}"),
        });
        is_always_ours &= is_ours;
    }
    report_tools(&cache.our_program());
    let (is_too_old, is_shadowed) = (report_engine(false), report_shadow());
    Ok(is_always_ours && !may_need_go && !is_too_old && !is_shadowed)
}

/// Neither the cache nor `$PATH` matters to a pinned project, and its release brings Helm and kustomize.
fn check_pin(cache: &Cache, project: &Project) -> Result<bool, Error> {
    let launchers = Launchers::of(project);
    let release = launchers.record()?.map(|it| format!(" to version {}", it.version));
    let (file, release) = (shown(&project.path), release.unwrap_or_default());
    let fault = launchers.fault();
    let fault = fault.map(|it| format!("{it}. Run `pin` again, and commit as it says"));
    let fault = fault.or_else(|| launchers.missing_archive(cache));
    say(match &fault {
        None => format!("{file} is pinned{release}: every SDK version is served by this plugin"),
        Some(fault) => format!("{file} is pinned, but {fault}."),
    });
    Ok(!report_engine(true) && fault.is_none())
}

/// Warns of a plugin on `$PATH`, which the engine prefers to its whole cache. Whether there is one.
fn report_shadow() -> bool {
    let is_true = |value: String| value == "1" || value.eq_ignore_ascii_case("true");
    let is_ignored = env::var("PULUMI_IGNORE_AMBIENT_PLUGINS").is_ok_and(is_true);
    let shadow = which::which(PROGRAM).ok().filter(|_| !is_ignored);
    if let Some(path) = &shadow {
        say(format!(
            "warning: {} is on $PATH, so Pulumi runs it in place of any installed plugin, and warns each time. \
             Move or delete it, or set PULUMI_IGNORE_AMBIENT_PLUGINS=true.",
            path.display()
        ));
    }
    shadow.is_some()
}
