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
use self::text::{contains_name, versions_after};
use super::project::{Project, relative_path};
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

/// Where exact versions are written. Each row has a pattern for a file that lists packages, and the text that
/// comes just before the version of the package `{}` in that file.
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

/// Where a program may ask for a package by a range of versions. Each row has a pattern for a file, and the name
/// of the package `{}` in that file.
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

/// pulumi-eks is a plugin with a Kubernetes SDK built in. Each row has a release of pulumi-eks, and the SDK version
/// that it has from that release on. An installed package also names its SDK version, as the lowest that it
/// accepts, which covers releases that are newer than this table.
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

/// Whether this plugin can serve this SDK version. Those before 4 expect other defaults and another shape of state.
pub(super) fn is_supported(version: &Version) -> bool {
    version.major == 4
}

/// The result of a search for SDK versions.
#[derive(Default)]
pub(super) struct SdkVersions {
    pub wanted: Wanted,
    /// For each version that can't be known, why not and what to do.
    pub unknown: Vec<String>,
}

/// Searches the project file, the project's folder and its program's folder.
pub(super) fn of_project(project: &Project) -> SdkVersions {
    let mut search = Search::default();
    search.add(&project.path, project.file.versions().filter_map(parse));
    let program = project.program_folder();
    if project.file.is_yaml_program() {
        search.read_yaml_program(project, &program);
    }
    search.search_around(&BTreeSet::from([&*project.folder, &program]))
}

/// Searches a folder that is in no Pulumi project.
pub(super) fn of_folder(folder: &Path) -> SdkVersions {
    Search::default().search_around(&BTreeSet::from([folder]))
}

#[derive(Default)]
struct Search {
    found: SdkVersions,
    /// The packages of which some file gives an exact version, and for which programs that holds.
    resolved: BTreeSet<(Language, &'static str, Reach)>,
    /// The reach of the file that is being read.
    reach: Reach,
    /// The Node.js packages that have been read. Links between packages may form circles.
    visited: BTreeSet<PathBuf>,
}

/// The programs for which a file's version holds.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// Any program, since its Python environment may be anywhere.
    #[default]
    All,
    /// The programs in or below this folder. A lock file and installed packages serve a whole workspace.
    Below(PathBuf),
    /// The program in this folder. What one program asks for says nothing about another.
    Only(PathBuf),
}

impl Reach {
    /// Whether this reaches the program in `folder`.
    fn includes(&self, folder: &Path) -> bool {
        match self {
            Self::All => true,
            Self::Below(root) => folder.starts_with(root),
            Self::Only(own) => folder == own,
        }
    }
}

impl Search {
    /// Looks in each folder, below it, and above it, where a workspace keeps its packages and lock files.
    fn search_around(mut self, folders: &BTreeSet<&Path>) -> SdkVersions {
        for folder in folders {
            self.search_tree(folder, DEPTH);
        }
        let parents: BTreeSet<_> =
            folders.iter().flat_map(|folder| folder.ancestors().skip(1)).collect();
        for parent in parents.into_iter().rev() {
            if !folders.contains(parent) {
                self.search_folder(parent);
            }
        }
        if let Some(environment) = env::var_os("VIRTUAL_ENV") {
            self.search_python_environment(Path::new(&environment));
        }
        for folder in folders {
            self.report_unresolved_ranges(folder);
        }
        self.found
    }

    /// Adds the versions that the Pulumi YAML program in `folder` names.
    fn read_yaml_program(&mut self, project: &Project, folder: &Path) {
        if project.file.has_compiler() {
            let file = relative_path(&project.path);
            self.found.unknown.push(format!(
                "{file} sets a `compiler`, whose output `install` does not read. Give the SDK's version with --sdk-version"
            ));
            return;
        }
        let mut paths = YAML_PROGRAMS.iter().map(|name| folder.join(name));
        let Some(path) = paths.find(|path| path.is_file()) else { return };
        match manifest::read_values(&relative_path(&path), read_text(&path).as_bytes()) {
            Ok(documents) => {
                let versions = documents.iter().take(1).flat_map(versions_in_program);
                self.add(&path, versions.filter_map(parse));
            }
            Err(error) => self.found.unknown.push(format!("{error}. Correct that file")),
        }
    }

    /// Reports as unknown each package that the program in `folder` asks for, and whose exact version the search has
    /// not found. Only the package manager knows which version a range will give.
    fn report_unresolved_ranges(&mut self, folder: &Path) {
        for (language, files, name) in REQUIREMENTS {
            // Node.js takes its packages from the nearest folder that lists any.
            let listing_folder = if language == Node {
                folder.ancestors().find(|ancestor| ancestor.join(files).is_file()).unwrap_or(folder)
            } else {
                folder
            };
            for path in glob_in(listing_folder, files) {
                let text = read_text(&path);
                for package in [SDK, EKS] {
                    let is_resolved = self.is_resolved(language, package, folder)
                        || self.is_resolved(language, package, listing_folder);
                    if !is_resolved && contains_name(&text, &name.replace("{}", package)) {
                        // This keeps the package from being reported twice.
                        self.resolved.insert((language, package, Reach::All));
                        self.found.unknown.push(format!(
                            "{} asks for pulumi-{package}, but no installed package or lock file \
                             gives its exact version. Install the program's packages and run \
                             `install` again, or name the SDK's version with --sdk-version",
                            relative_path(&path)
                        ));
                    }
                }
            }
        }
    }

    /// Whether some file has given the exact version of this package for the program in `folder`.
    fn is_resolved(&self, language: Language, package: &str, folder: &Path) -> bool {
        self.resolved.iter().any(|(resolved_language, resolved_package, reach)| {
            *resolved_language == language && *resolved_package == package && reach.includes(folder)
        })
    }

    /// Searches a folder, and its subfolders down to `depth`.
    fn search_tree(&mut self, folder: &Path, depth: usize) {
        self.search_folder(folder);
        self.read_crd2pulumi_output(folder);
        if depth == 0 {
            return;
        }
        for inner in glob_in(folder, "[!.]*").filter(|path| path.is_dir()) {
            // `search_folder` has been through these.
            let holds_packages =
                inner.ends_with("node_modules") || inner.join("pyvenv.cfg").exists();
            if !holds_packages {
                self.search_tree(&inner, depth - 1);
            }
        }
    }

    /// Adds the versions in one folder's package lists and lock files, its `node_modules` and its Python environments.
    fn search_folder(&mut self, folder: &Path) {
        for (language, files, before) in MENTIONS {
            let is_of_one_program = matches!(language, Node | Python)
                && REQUIREMENTS.iter().any(|(_, requirement_files, _)| *requirement_files == files);
            self.reach = if is_of_one_program {
                Reach::Only(folder.into())
            } else {
                Reach::Below(folder.into())
            };
            for path in glob_in(folder, files) {
                let text = read_text(&path);
                let versions = |package| versions_after(&text, &before.replace("{}", package));
                self.add_sdk(language, &path, versions(SDK));
                for eks in versions(EKS) {
                    self.add_eks(language, &path, &eks, None);
                }
            }
        }
        self.reach = Reach::Below(folder.into());
        self.search_node_modules(&folder.join("node_modules"));

        let mut environments: BTreeSet<PathBuf> = glob_in(folder, "*venv").collect();
        environments.extend(
            glob_in(folder, "*/pyvenv.cfg").filter_map(|marker| marker.parent().map(PathBuf::from)),
        );
        for environment in environments {
            self.search_python_environment(&environment);
        }
    }

    /// Reads each package in a `node_modules` folder, to any depth, and in pnpm's store there.
    fn search_node_modules(&mut self, folder: &Path) {
        for package in glob_in(folder, "[!.@]*").chain(glob_in(folder, "@*/*")) {
            let Ok(real) = package.canonicalize() else { continue };
            if self.visited.insert(real) {
                self.read_node_package(&package);
                self.search_node_modules(&package.join("node_modules"));
            }
        }
        for store in glob_in(folder, ".pnpm/*/node_modules") {
            self.search_node_modules(&store);
        }
    }

    /// Adds the version that an installed Node.js package asks for, if it is our SDK, an extension of it,
    /// pulumi-eks or the output of crd2pulumi.
    fn read_node_package(&mut self, folder: &Path) {
        let path = folder.join("package.json");
        let package: Json = serde_json::from_str(&read_text(&path)).unwrap_or_default();
        let version_in =
            |value: &Json| parse(value.as_str()?.trim_start_matches(['^', '~', '>', '=']));
        let version =
            version_in(&package["pulumi"]["version"]).or_else(|| version_in(&package["version"]));
        if folder.ends_with("@pulumi/kubernetes") || package["pulumi"]["name"] == "kubernetes" {
            self.add_sdk(Node, &path, version);
        } else if folder.ends_with("@pulumi/eks")
            && let Some(eks) = version
        {
            let lowest = version_in(&package["dependencies"]["@pulumi/kubernetes"]);
            self.add_eks(Node, &path, &eks, lowest);
        }
        if package["pulumi"].is_object() {
            self.read_crd2pulumi_output(folder);
            self.read_crd2pulumi_output(&folder.join("bin"));
        }
    }

    /// Adds the versions that the packages in a Python virtual environment ask for.
    fn search_python_environment(&mut self, root: &Path) {
        self.reach = Reach::All;
        let on_windows = glob_in(root, "Lib/site-packages");
        for packages in glob_in(root, "lib/python*/site-packages").chain(on_windows) {
            for path in glob_in(&packages, "*/pulumi-plugin.json") {
                let plugin: Json = serde_json::from_str(&read_text(&path)).unwrap_or_default();
                let Some(package) = path.parent() else { continue };
                if package.ends_with("pulumi_kubernetes") || plugin["name"] == "kubernetes" {
                    self.add_sdk(Python, &path, plugin["version"].as_str().and_then(parse));
                }
                self.read_crd2pulumi_output(package);
            }
            for path in glob_in(&packages, "pulumi_eks-*.dist-info/METADATA") {
                let text = read_text(&path);
                let is_requirement =
                    |line: &&str| line.replace('_', "-").contains(": pulumi-kubernetes");
                let lowest = text
                    .lines()
                    .find(is_requirement)
                    .and_then(|line| versions_after(line, ">=").pop());
                if let Some(eks) = versions_after(&text, "Version:").first() {
                    self.add_eks(Python, &path, eks, lowest);
                }
            }
        }
    }

    /// Adds the version that code generated by crd2pulumi asks for, if the folder has such code.
    ///
    /// Its TypeScript and Java have a version written into them, and its Python asks for the generated package's own
    /// version. Its Go and C# ask for the SDK's version, and need nothing here.
    fn read_crd2pulumi_output(&mut self, folder: &Path) {
        const MARK: &str = "generated by crd2pulumi";
        for (name, before) in [
            ("utilities.ts", "getVersion:()=>string=()=>"),
            ("utilities.js", "getVersion=()=>"),
            ("Utilities.java", "static{version="),
        ] {
            let path = folder.join(name);
            let text = read_text(&path);
            if text.contains(MARK) {
                self.add(&path, versions_after(&text, before));
            }
        }
        if read_text(&folder.join("_utilities.py")).contains(MARK)
            && let (Some(parent), Some(name)) = (folder.parent(), folder.file_name())
        {
            let installed =
                glob::Pattern::escape(&name.to_string_lossy()) + "-*.dist-info/METADATA";
            for (files, before) in [("pyproject.toml", "version="), (&installed, "Version:")] {
                for path in glob_in(parent, files) {
                    self.add(&path, versions_after(&read_text(&path), before).into_iter().next());
                }
            }
        }
    }

    /// Records exact versions of our SDK that the file `source` gives.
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

    /// Records the SDK version that is built into this release of pulumi-eks. `lowest_accepted` is the lowest SDK
    /// version that the installed package accepts, which is used if it is newer than the one in [`BUILT_INTO_EKS`].
    fn add_eks(
        &mut self,
        language: Language,
        source: &Path,
        eks: &Version,
        lowest_accepted: Option<Version>,
    ) {
        self.resolved.insert((language, EKS, self.reach.clone()));
        let Some(from_table) = built_into_eks(eks) else { return };
        let version = match lowest_accepted {
            Some(lowest) => from_table.max(lowest),
            None => from_table,
        };
        self.add(source, [version]);
    }

    /// Records that the file `source` asks for these versions.
    fn add(&mut self, source: &Path, versions: impl IntoIterator<Item = Version>) {
        for version in versions {
            self.found.wanted.entry(version).or_insert_with(|| relative_path(source));
        }
    }
}

/// The SDK version in this release of pulumi-eks. Before version 3 it had none: it was a library, and used the
/// program's own SDK.
fn built_into_eks(eks: &Version) -> Option<Version> {
    BUILT_INTO_EKS.into_iter().find(|(since, _)| eks >= since).map(|(_, version)| version)
}

/// The paths under `folder` that match a glob pattern. Those that can't be read are left out.
fn glob_in(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    glob::glob(&Path::new(&folder).join(pattern).to_string_lossy()).into_iter().flatten().flatten()
}

/// The text of a file. It is empty if there is no such file or, with a warning, if the file can't be read.
fn read_text(path: &Path) -> String {
    if !path.is_file() {
        return String::new();
    }
    match fs::read(path) {
        // PowerShell saves the output of `pip freeze` as UTF-16, which `decode` detects by its byte order mark.
        Ok(bytes) => encoding_rs::UTF_8.decode(&bytes).0.into(),
        Err(error) => {
            say(format!(
                "warning: {} may name an SDK version, but can't be read: {error}",
                path.display()
            ));
            String::new()
        }
    }
}

#[cfg(test)]
mod tests;
