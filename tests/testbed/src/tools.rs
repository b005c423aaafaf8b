//! The outside programs that tests need, installed on first use into a cache that all checkouts share.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::stack::PLUGIN_FILE;
use crate::{Process, RELEASES, Release, Version};

/// The version of the official `@pulumi/kubernetes` and `pulumi-kubernetes` SDKs that programs run on.
pub const SDK_VERSION: &str = "4.34.2";

const GO_PROVIDER: &str = "github.com/pulumi/pulumi-kubernetes/provider/v4";
const GO_PROVIDER_VERSION: &str = "v4.0.0-20260115033456-f47bc2d6f199";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    /// `kube-apiserver`, `kube-controller-manager` and `kube-scheduler`.
    Kubernetes(Version),
    Kubectl,
    Helm3,
    Helm4,
    Kustomize,
    /// The PostgreSQL server, for Helm's `sql` driver.
    Postgres,
    /// `node` and `npm`.
    Node,
    /// A folder whose `node_modules` has Pulumi's SDKs, `tsx` and `typescript`.
    NodeSdks,
    /// A Python, with Pulumi's SDKs installed.
    PythonSdks,
    Pulumi,
    PulumiYaml,
    /// Pulumi's own Kubernetes provider.
    GoPlugin,
    /// Our own plugin as it was released, built from the git history.
    Released(Release),
    /// Pulumi's SDK generators. sdk-gen starts them with `go run`, so installing them only fills Go's own caches.
    SdkGenerators,
    /// The .NET SDK, for its C# compiler.
    Dotnet,
    /// `ruff`, `mypy` and `shellcheck`.
    Linters,
    /// A folder whose `node_modules` has Biome.
    Biome,
    /// `actionlint` for the GitHub workflows, and `cargo-deny` for the dependencies' licences.
    RepositoryLinters,
}

impl Tool {
    /// What the tests need, with the slow builds last.
    pub fn for_tests() -> impl Iterator<Item = Tool> {
        let others = [
            Tool::Etcd,
            Tool::Kubernetes(Version::Current),
            Tool::Kubernetes(Version::Old),
            Tool::Kubectl,
            Tool::Helm3,
            Tool::Helm4,
            Tool::Kustomize,
            Tool::Postgres,
            Tool::Node,
            Tool::NodeSdks,
            Tool::PythonSdks,
            Tool::Linters,
            Tool::Dotnet,
            Tool::Pulumi,
            Tool::PulumiYaml,
            Tool::SdkGenerators,
            Tool::GoPlugin,
        ];
        others.into_iter().chain(RELEASES.iter().copied().map(Tool::Released))
    }

    /// The tool's folder in the cache. Installs it first if need be, and panics if that fails.
    pub fn dir(self) -> PathBuf {
        self.install().unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// The folder of the tool's programs, to put on a `PATH`.
    pub fn bin_dir(self) -> PathBuf {
        if let Some(dir) = self.users_own() {
            return dir;
        }
        self.dir().join(if matches!(self, Tool::NodeSdks | Tool::Biome) {
            "node_modules/.bin"
        } else {
            "bin"
        })
    }

    /// One of the tool's programs, as in `Tool::Helm3.program("helm")`.
    pub fn program(self, name: &str) -> PathBuf {
        self.bin_dir().join(name)
    }

    /// This process's `PATH`, with the tools in front.
    pub fn path_with(tools: &[Tool]) -> OsString {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let folders =
            tools.iter().map(|tool| tool.bin_dir()).chain(std::env::split_paths(&inherited));
        std::env::join_paths(folders).expect("the cache's path holds no colon")
    }

    /// Installs the tool unless the cache has it. Safe to call from many threads and processes at once.
    pub fn install(self) -> Result<PathBuf> {
        if let Some(dir) = self.users_own() {
            return Ok(dir);
        }
        let name = self.folder_name();
        let cache = cache_dir()?;
        let dir = cache.join(&name);
        let marker = dir.join(".installed");
        if marker.exists() {
            return Ok(dir);
        }
        fs::create_dir_all(&cache).with_context(|| format!("creating {}", cache.display()))?;
        let lock = File::create(cache.join(format!("{name}.lock")))?;
        if lock.try_lock().is_err() {
            progress(&format!("waiting for {name}, which is being installed"));
            lock.lock()?;
        }
        if !marker.exists() {
            progress(&format!("installing {name} into {}", cache.display()));
            if dir.exists() {
                fs::remove_dir_all(&dir)?;
            }
            let installer =
                Installer { log: cache.join(format!("{name}.log")), name, dir: dir.clone() };
            self.recipe(&installer)
                .with_context(|| format!("could not install {}", installer.name))?;
            File::create(marker)?;
        }
        Ok(dir)
    }

    /// The folder of the `pulumi` that `$TESTBED_PULUMI` names, to use in place of our build.
    fn users_own(self) -> Option<PathBuf> {
        let program =
            PathBuf::from(std::env::var_os("TESTBED_PULUMI").filter(|_| self == Tool::Pulumi)?);
        Some(std::path::absolute(program).ok()?.parent()?.to_owned())
    }

    /// Change the name along with the recipe, so that old caches are not reused.
    fn folder_name(self) -> String {
        match self {
            Tool::Etcd => "etcd-3.4.16".into(),
            Tool::Kubernetes(version) => format!("kubernetes-{}", version.number()),
            Tool::Kubectl => "kubectl-1.34.3".into(),
            Tool::Helm3 => "helm-3.19.0".into(),
            Tool::Helm4 => "helm-4.2.0".into(),
            Tool::Kustomize => "kustomize-5.8.1".into(),
            Tool::Postgres => "postgresql-18.6".into(),
            Tool::Node => "nodejs-22".into(),
            Tool::NodeSdks => format!("node-sdks-{SDK_VERSION}"),
            Tool::PythonSdks => format!("python-sdks-{SDK_VERSION}"),
            Tool::Pulumi => "pulumi-3.277.0".into(),
            Tool::PulumiYaml => "pulumi-yaml-1.36.0".into(),
            Tool::GoPlugin => "go-plugin-f47bc2d6f199".into(),
            Tool::Released(release) => format!("released-{}", release.commit()),
            Tool::SdkGenerators => "sdk-generators-3.277.0-dotnet-3.107.1".into(),
            Tool::Dotnet => "dotnet-8.0.408".into(),
            Tool::Linters => "ruff-0.17.8-mypy-2.5.0-shellcheck-0.11.0".into(),
            Tool::Biome => "biome-2.6.11".into(),
            Tool::RepositoryLinters => "actionlint-1.7.12-cargo-deny-0.19.0".into(),
        }
    }

    fn recipe(self, to: &Installer) -> Result<()> {
        match self {
            Tool::Etcd => to.conda(&["etcd=3.4.16"]),
            Tool::Kubernetes(version) => {
                to.conda(&[&format!("kubernetes-server={}", version.number())])
            }
            Tool::Kubectl => to.conda(&["kubernetes-client=1.34.3"]),
            Tool::Helm3 => to.conda(&["kubernetes-helm=3.19.0"]),
            Tool::Helm4 => to.conda(&["kubernetes-helm=4.2.0"]),
            Tool::Kustomize => to.conda(&["kustomize=5.8.1"]),
            Tool::Postgres => to.conda(&["postgresql=18.6"]),
            Tool::Node => to.conda(&["nodejs=22"]),
            Tool::NodeSdks => to.npm(&[
                "@pulumi/pulumi@3.276.0",
                &format!("@pulumi/kubernetes@{SDK_VERSION}"),
                "tsx@4.23.16",
                "typescript@5.9.3",
                "@types/node@22.20.8",
            ]),
            Tool::PythonSdks => {
                to.python(&[], &["pulumi==3.272.0", &format!("pulumi-kubernetes=={SDK_VERSION}")])
            }
            Tool::Pulumi => to.go(
                "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
                "v3.277.0",
                "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0",
            ),
            Tool::PulumiYaml => {
                to.go("github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml", "v1.36.0", "")
            }
            Tool::GoPlugin => to.go_plugin(),
            Tool::Released(release) => to.released_plugin(release),
            Tool::SdkGenerators => to.sdk_generators(),
            Tool::Dotnet => to.conda(&["dotnet-sdk=8.0.408"]),
            Tool::Linters => to.python(&["shellcheck=0.11.0"], &["ruff==0.17.8", "mypy==2.5.0"]),
            Tool::Biome => to.npm(&["@biomejs/biome@2.6.11"]),
            Tool::RepositoryLinters => to.conda(&["actionlint=1.7.12", "cargo-deny=0.19.0"]),
        }
    }
}

/// `$TESTBED_CACHE`, or `pulumi-kubernetes-rs` in the user's cache folder.
fn cache_dir() -> Result<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache =
        || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let dir =
        variable("TESTBED_CACHE").or_else(|| Some(user_cache()?.join("pulumi-kubernetes-rs")));
    Ok(std::path::absolute(
        dir.context("set HOME or TESTBED_CACHE to say where tools are cached")?,
    )?)
}

/// Writes past the test harness's capture, which would hide a five-minute build.
fn progress(message: &str) {
    let _ = writeln!(std::io::stderr(), "testbed: {message}");
}

struct Installer {
    name: String,
    dir: PathBuf,
    log: PathBuf,
}

impl Installer {
    fn conda(&self, packages: &[&str]) -> Result<()> {
        let mut micromamba = prerequisite(
            "micromamba",
            "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html",
        )?;
        micromamba.args([
            "create",
            "--yes",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        self.run(micromamba.arg(&self.dir).args(packages))
    }

    fn python(&self, from_conda: &[&str], from_pypi: &[&str]) -> Result<()> {
        self.conda(&[&["python=3.12", "pip"], from_conda].concat())?;
        self.run(
            Command::new(self.dir.join("bin/python"))
                .args(["-m", "pip", "install", "--no-compile"])
                .args(from_pypi),
        )
    }

    fn npm(&self, packages: &[&str]) -> Result<()> {
        let mut npm = Command::new(Tool::Node.install()?.join("bin/npm"));
        fs::create_dir_all(&self.dir)?;
        fs::write(self.dir.join("package.json"), r#"{"private": true}"#)?;
        // The Kubernetes SDK's install script would download the Go plugin.
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact"])
            .args(packages);
        self.run(npm.current_dir(&self.dir).env("PATH", Tool::path_with(&[Tool::Node])))
    }

    fn go(&self, package: &str, version: &str, linker_flags: &str) -> Result<()> {
        self.go_command(&["mod", "init", "testbed/program"])?;
        self.go_command(&["get", "-tool", &format!("{package}@{version}")])?;
        self.go_build(package, package.rsplit('/').next().unwrap_or(package), linker_flags)
    }

    fn go_plugin(&self) -> Result<()> {
        self.go_command(&["mod", "init", "testbed/program"])?;
        self.go_command(&["get", &format!("{GO_PROVIDER}/pkg/provider@{GO_PROVIDER_VERSION}")])?;
        self.go_command(&["list", "-m", "-f", "{{.Dir}}", GO_PROVIDER])?;
        let module = PathBuf::from(
            fs::read_to_string(&self.log)?.lines().last().context("go named no folder")?,
        );
        // Compacted, as in the published binary.
        let schema = fs::read(module.join("cmd/pulumi-resource-kubernetes/schema.json"))?;
        fs::write(
            self.dir.join("src/schema.json"),
            serde_json::from_slice::<serde_json::Value>(&schema)?.to_string(),
        )?;
        fs::write(self.dir.join("src/main.go"), include_str!("../assets/go-plugin/main.go"))?;
        self.go_build(".", PLUGIN_FILE, "")
    }

    fn released_plugin(&self, release: Release) -> Result<()> {
        let (source, bin) = (self.dir.join("src"), self.dir.join("bin"));
        let archive = release.archive()?;
        fs::create_dir_all(&source)?;
        fs::write(source.join("source.tar"), archive)?;
        // With -m the files are new, so cargo cannot mistake an earlier build for theirs.
        self.run(Command::new("tar").args(["-x", "-m", "-f", "source.tar"]).current_dir(&source))?;
        // In a shared `CARGO_TARGET_DIR`, this binary would take the place of the one under test.
        let mut cargo = prerequisite("cargo", "https://rustup.rs")?;
        cargo.args(["build", "--locked", "--target-dir=target", "--bin", PLUGIN_FILE]);
        self.run(cargo.current_dir(&source).env("CARGO_INCREMENTAL", "0"))?;
        fs::create_dir(&bin)?;
        fs::copy(source.join("target/debug").join(PLUGIN_FILE), bin.join(PLUGIN_FILE))?;
        Ok(fs::remove_dir_all(source)?)
    }

    fn sdk_generators(&self) -> Result<()> {
        ["sdk-gen/codegen", "sdk-gen/codegen/dotnet"].into_iter().try_for_each(|module| {
            let module = format!("-C={}", crate::repository().join(module).display());
            self.go_command(&["list", &module, "-export", "-trimpath", "-gcflags=all=-dwarf=false"])
        })
    }

    fn go_build(&self, package: &str, program: &str, linker_flags: &str) -> Result<()> {
        let (linker_flags, output) =
            (format!("-ldflags=-s -w {linker_flags}"), format!("-o=../bin/{program}"));
        self.go_command(&[
            "build",
            "-trimpath",
            "-gcflags=all=-dwarf=false",
            &linker_flags,
            &output,
            package,
        ])
    }

    /// Each program gets a module of its own, because their dependencies clash.
    fn go_command(&self, arguments: &[&str]) -> Result<()> {
        let mut go = prerequisite("go", "https://go.dev/doc/install")?;
        let module = self.dir.join("src");
        fs::create_dir_all(&module)?;
        self.run(
            go.args(arguments).current_dir(module).env("CGO_ENABLED", "0").env("GOWORK", "off"),
        )
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        let mut process = Process::logging_to(command.stdin(Stdio::null()), &self.log)?;
        let start = Instant::now();
        loop {
            match process.wait_for(Duration::from_secs(30)) {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    bail!("{command:?} ended with {status}:\n{}", crate::process::tail(&self.log))
                }
                None => progress(&format!(
                    "still installing {} ({} s)",
                    self.name,
                    start.elapsed().as_secs()
                )),
            }
        }
    }
}

fn prerequisite(program: &str, instructions: &str) -> Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has_program = |folder: &Path| folder.join(program).is_file();
    if !std::env::split_paths(&path).any(|folder| has_program(&folder)) {
        bail!("`{program}` is needed, and is not on PATH. To install it, see {instructions}");
    }
    Ok(Command::new(program))
}
