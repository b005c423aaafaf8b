//! Finds the versions of the plugin that a project's packages ask for. The engine asks for exactly those.

mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use k8s::object::Json;
use provider_core::manifest;
use provider_core::project::versions_in_program;
use semver::Version;

use self::Language::{DotNet, Go, Java, Node, Python};
use self::text::{mentioned, names};
use super::project::{Project, shown};
use super::say;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Language {
    Node,
    Python,
    Go,
    DotNet,
    Java,
}

const SDK: &str = "kubernetes";
const EKS: &str = "eks";

/// A file that lists packages, and the text that comes just before the version of the package `{}`.
const MENTIONS: [(Language, &str, &str); 18] = [
    (Node, "package-lock.json", "node_modules/@pulumi/{}:{version:"),
    (Node, "pnpm-lock.yaml", "@pulumi/{}@"),
    (Node, "yarn.lock", "@pulumi/{}/-/{}-"),
    (Node, "yarn.lock", "resolution:@pulumi/{}@npm:"),
    (Node, "bun.lock", "[@pulumi/{}@"),
    (Node, "package.json", "@pulumi/{}:"),
    (Python, "requirements*.txt", "pulumi-{}=="),
    (Python, "requirements*.txt", "pulumi_{}=="),
    (Python, "*.lock", "name=pulumi-{}version="),
    (Python, "pyproject.toml", "pulumi-{}=="),
    (Python, "pyproject.toml", "pulumi_{}=="),
    (Go, "go.mod", "pulumi-{}/sdk/v3v"),
    (Go, "go.mod", "pulumi-{}/sdk/v4v"),
    (DotNet, "*.*proj", "Include=Pulumi.{}Version="),
    (DotNet, "Directory.Packages.props", "Include=Pulumi.{}Version="),
    (DotNet, "obj/project.assets.json", "Pulumi.{}/"),
    (Java, "pom.xml", "com.pulumi</groupId><artifactId>{}</artifactId><version>"),
    (Java, "build.gradle*", "com.pulumi:{}:"),
];

/// A file in which a program may ask for the package `{}` by a range of versions, and its name there.
const REQUIREMENTS: [(Language, &str, &str); 7] = [
    (Node, "package.json", "@pulumi/{}"),
    (Python, "requirements*.txt", "pulumi-{}"),
    (Python, "pyproject.toml", "pulumi-{}"),
    (Python, "Pipfile", "pulumi-{}"),
    (DotNet, "*.*proj", "Pulumi.{}"),
    (Java, "pom.xml", "<artifactId>{}</artifactId>"),
    (Java, "build.gradle*", "com.pulumi:{}"),
];

/// The YAML host runs the first of these that the program's folder has.
const YAML_PROGRAMS: [&str; 3] = ["Main.json", "Main.yaml", "Pulumi.yaml"];

/// pulumi-eks is a plugin with a Kubernetes SDK built in. From each release on, it has this one.
/// An installed package names that version as the lowest that it accepts, which covers later releases.
const BUILT_INTO_EKS: [(Version, Version); 3] = [
    (Version::new(3, 7, 0), Version::new(4, 19, 0)),
    (Version::new(3, 1, 0), Version::new(4, 18, 3)),
    (Version::new(3, 0, 0), Version::new(4, 15, 0)),
];

/// How far below the program's folder packages and generated code are looked for.
const DEPTH: usize = 4;

/// Each version, with the first file or stack that was seen to ask for it.
pub(super) type Wanted = BTreeMap<Version, String>;

/// Reads a version such as `4.34.2` or `v4.35.0-alpha.1`. It is safe in a file's name.
pub(super) fn parse(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok()
}

/// Earlier SDKs expect other defaults and another shape of state.
pub(super) fn is_supported(version: &Version) -> bool {
    version.major == 4
}

#[derive(Default)]
pub(super) struct Found {
    pub wanted: Wanted,
    /// For each version that can't be known, why not and what to do.
    pub unknown: Vec<String>,
}

pub(super) fn of_project(project: &Project) -> Found {
    let mut search = Search::default();
    search.add(&project.path, project.file.versions().filter_map(parse));
    let program = project.program_folder();
    if project.file.is_yaml_program() {
        search.yaml_program(project, &program);
    }
    search.around(&BTreeSet::from([&*project.folder, &program]))
}

pub(super) fn of_folder(folder: &Path) -> Found {
    Search::default().around(&BTreeSet::from([folder]))
}

#[derive(Default)]
struct Search {
    found: Found,
    /// The packages of which some file gives an exact version, and for which programs.
    resolved: BTreeSet<(Language, &'static str, Reach)>,
    /// That of the file that is being read.
    reach: Reach,
    /// Links between Node.js packages may form circles.
    visited: BTreeSet<PathBuf>,
}

/// The programs for which a file's version holds.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// A Python environment may be anywhere.
    #[default]
    All,
    /// A lock file and installed packages serve a whole workspace.
    Below(PathBuf),
    /// What another program asks for says nothing.
    Only(PathBuf),
}

impl Reach {
    fn has(&self, folder: &Path) -> bool {
        match self {
            Self::All => true,
            Self::Below(root) => folder.starts_with(root),
            Self::Only(own) => folder == own,
        }
    }
}

impl Search {
    /// Looks in each folder, below it, and above it, where a workspace keeps its packages and lock files.
    fn around(mut self, folders: &BTreeSet<&Path>) -> Found {
        folders.iter().for_each(|folder| self.tree(folder, DEPTH));
        let above: BTreeSet<_> = folders.iter().flat_map(|it| it.ancestors().skip(1)).collect();
        above.iter().rev().filter(|it| !folders.contains(*it)).for_each(|it| self.folder(it));
        if let Some(environment) = env::var_os("VIRTUAL_ENV") {
            self.python_environment(Path::new(&environment));
        }
        folders.iter().for_each(|folder| self.ranges(folder));
        self.found
    }

    fn yaml_program(&mut self, project: &Project, folder: &Path) {
        if project.file.has_compiler() {
            let file = shown(&project.path);
            return self.found.unknown.push(format!(
                "{file} has a compiler make the program. Name its version with --sdk-version"
            ));
        }
        let mut paths = YAML_PROGRAMS.iter().map(|name| folder.join(name));
        let Some(path) = paths.find(|path| path.is_file()) else { return };
        match manifest::read_values(&shown(&path), read(&path).as_bytes()) {
            Ok(documents) => {
                let versions = documents.iter().take(1).flat_map(versions_in_program);
                self.add(&path, versions.filter_map(parse));
            }
            Err(error) => self.found.unknown.push(format!("{error}. Correct that file")),
        }
    }

    /// Only the package manager knows which version a range will give.
    fn ranges(&mut self, folder: &Path) {
        for (language, files, name) in REQUIREMENTS {
            // Node.js takes its packages from the nearest folder that lists any.
            let nearest = folder.ancestors().find(|it| it.join(files).is_file());
            let listing = nearest.filter(|_| language == Node).unwrap_or(folder);
            for path in matches(listing, files) {
                let text = read(&path);
                for package in [SDK, EKS] {
                    let is_resolved = (self.resolved.iter()).any(|it| {
                        (it.0, it.1) == (language, package)
                            && (it.2.has(folder) || it.2.has(listing))
                    });
                    if names(&text, &name.replace("{}", package)) && !is_resolved {
                        self.resolved.insert((language, package, Reach::All));
                        self.found.unknown.push(format!(
                            "{} asks for pulumi-{package}, but no installed package or lock file \
                             gives its exact version. Install the program's packages and run \
                             `install` again, or name the SDK's version with --sdk-version",
                            shown(&path)
                        ));
                    }
                }
            }
        }
    }

    fn tree(&mut self, folder: &Path, depth: usize) {
        self.folder(folder);
        self.generated_by_crd2pulumi(folder);
        for inner in matches(folder, "[!.]*").filter(|path| depth > 0 && path.is_dir()) {
            if !inner.ends_with("node_modules") && !inner.join("pyvenv.cfg").exists() {
                self.tree(&inner, depth - 1);
            }
        }
    }

    fn folder(&mut self, folder: &Path) {
        for (language, files, before) in MENTIONS {
            let is_of_one_program = matches!(language, Node | Python)
                && REQUIREMENTS.iter().any(|requirement| requirement.1 == files);
            self.reach = if is_of_one_program { Reach::Only } else { Reach::Below }(folder.into());
            for path in matches(folder, files) {
                let text = read(&path);
                let versions = |package| mentioned(&text, &before.replace("{}", package));
                self.add_sdk(language, &path, versions(SDK));
                for eks in versions(EKS) {
                    self.add_eks(language, &path, &eks, None);
                }
            }
        }
        self.reach = Reach::Below(folder.into());
        self.node_modules(&folder.join("node_modules"));
        let marked = matches(folder, "*/pyvenv.cfg").filter_map(|path| Some(path.parent()?.into()));
        for environment in matches(folder, "*venv").chain(marked).collect::<BTreeSet<_>>() {
            self.python_environment(&environment);
        }
    }

    fn node_modules(&mut self, folder: &Path) {
        for package in matches(folder, "[!.@]*").chain(matches(folder, "@*/*")) {
            let Ok(real) = package.canonicalize() else { continue };
            if self.visited.insert(real) {
                self.node_package(&package);
                self.node_modules(&package.join("node_modules"));
            }
        }
        for store in matches(folder, ".pnpm/*/node_modules") {
            self.node_modules(&store);
        }
    }

    fn node_package(&mut self, folder: &Path) {
        let path = folder.join("package.json");
        let package: Json = serde_json::from_str(&read(&path)).unwrap_or_default();
        let version =
            |value: &Json| parse(value.as_str()?.trim_start_matches(['^', '~', '>', '=']));
        let own = version(&package["pulumi"]["version"]).or_else(|| version(&package["version"]));
        if folder.ends_with("@pulumi/kubernetes") || package["pulumi"]["name"] == "kubernetes" {
            self.add_sdk(Node, &path, own);
        } else if let Some(eks) = own.filter(|_| folder.ends_with("@pulumi/eks")) {
            let lowest = version(&package["dependencies"]["@pulumi/kubernetes"]);
            self.add_eks(Node, &path, &eks, lowest);
        }
        if package["pulumi"].is_object() {
            self.generated_by_crd2pulumi(folder);
            self.generated_by_crd2pulumi(&folder.join("bin"));
        }
    }

    fn python_environment(&mut self, root: &Path) {
        self.reach = Reach::All;
        let on_windows = matches(root, "Lib/site-packages");
        for packages in matches(root, "lib/python*/site-packages").chain(on_windows) {
            for path in matches(&packages, "*/pulumi-plugin.json") {
                let plugin: Json = serde_json::from_str(&read(&path)).unwrap_or_default();
                let Some(package) = path.parent() else { continue };
                if package.ends_with("pulumi_kubernetes") || plugin["name"] == "kubernetes" {
                    self.add_sdk(Python, &path, plugin["version"].as_str().and_then(parse));
                }
                self.generated_by_crd2pulumi(package);
            }
            for path in matches(&packages, "pulumi_eks-*.dist-info/METADATA") {
                let text = read(&path);
                let is_requirement =
                    |line: &&str| line.replace('_', "-").contains(": pulumi-kubernetes");
                let lowest =
                    text.lines().find(is_requirement).and_then(|it| mentioned(it, ">=").pop());
                if let Some(eks) = mentioned(&text, "Version:").first() {
                    self.add_eks(Python, &path, eks, lowest);
                }
            }
        }
    }

    /// Its TypeScript and Java have a version written in, and its Python asks for the package's own.
    /// Its Go and C# ask for the SDK's.
    fn generated_by_crd2pulumi(&mut self, folder: &Path) {
        let generated = |name| {
            let path = folder.join(name);
            Some((read(&path), path)).filter(|(text, _)| text.contains("generated by crd2pulumi"))
        };
        for (name, before) in [
            ("utilities.ts", "getVersion:()=>string=()=>"),
            ("utilities.js", "getVersion=()=>"),
            ("Utilities.java", "static{version="),
        ] {
            if let Some((text, path)) = generated(name) {
                self.add(&path, mentioned(&text, before));
            }
        }
        if generated("_utilities.py").is_some()
            && let (Some(parent), Some(name)) = (folder.parent(), folder.file_name())
        {
            let installed =
                glob::Pattern::escape(&name.to_string_lossy()) + "-*.dist-info/METADATA";
            for (files, before) in [("pyproject.toml", "version="), (&installed, "Version:")] {
                for path in matches(parent, files) {
                    self.add(&path, mentioned(&read(&path), before).into_iter().next());
                }
            }
        }
    }

    fn add_sdk(
        &mut self,
        language: Language,
        source: &Path,
        versions: impl IntoIterator<Item = Version>,
    ) {
        for version in versions {
            self.resolved.insert((language, SDK, self.reach.clone()));
            self.add(source, [version]);
        }
    }

    fn add_eks(
        &mut self,
        language: Language,
        source: &Path,
        eks: &Version,
        lowest_accepted: Option<Version>,
    ) {
        self.resolved.insert((language, EKS, self.reach.clone()));
        let asked = |known| lowest_accepted.into_iter().fold(known, Version::max);
        self.add(source, built_into_eks(eks).map(asked));
    }

    fn add(&mut self, source: &Path, versions: impl IntoIterator<Item = Version>) {
        for version in versions {
            self.found.wanted.entry(version).or_insert_with(|| shown(source));
        }
    }
}

/// Before version 3, pulumi-eks was a library, and used the program's own SDK.
fn built_into_eks(eks: &Version) -> Option<Version> {
    BUILT_INTO_EKS.into_iter().find(|(since, _)| eks >= since).map(|(_, version)| version)
}

fn matches(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    glob::glob(&Path::new(&folder).join(pattern).to_string_lossy()).into_iter().flatten().flatten()
}

/// Empty where there is no such file.
fn read(path: &Path) -> String {
    match path.is_file().then(|| fs::read(path)) {
        // PowerShell saves the output of `pip freeze` as UTF-16.
        Some(Ok(bytes)) => encoding_rs::UTF_8.decode(&bytes).0.into(),
        Some(Err(error)) => {
            say(format!(
                "warning: {} may name an SDK version, but can't be read: {error}",
                path.display()
            ));
            String::new()
        }
        None => String::new(),
    }
}

#[cfg(test)]
mod tests;
