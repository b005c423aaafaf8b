//! A Pulumi project and its stack, run by the real engine on the file backend.

mod language;
mod outcome;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use self::language::Language;
pub use self::outcome::{Outcome, Running, Step};
use crate::{Bed, Release, SDK_VERSION, Tool, elements, scratch_dir, text};

pub(crate) const PLUGIN_FILE: &str = "pulumi-resource-kubernetes";

/// Which binary serves the package `kubernetes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plugin {
    Ours,
    Go,
    /// Ours, as it was released.
    Released(Release),
    At(PathBuf),
}

impl Plugin {
    /// The binary. Ours is `$TESTBED_PLUGIN`, or the one that cargo built along with the running test or command.
    pub fn path(&self) -> PathBuf {
        match self {
            Plugin::Ours => {
                if let Some(path) = std::env::var_os("TESTBED_PLUGIN").filter(|it| !it.is_empty()) {
                    return path.into();
                }
                let running = std::env::current_exe().expect("the running program's path");
                let built = running
                    .ancestors()
                    .skip(1)
                    .take(2)
                    .map(|dir| dir.join(PLUGIN_FILE))
                    .find(|path| path.exists());
                built.unwrap_or_else(|| {
                    panic!("{PLUGIN_FILE} is not beside {}: run `cargo build`", running.display())
                })
            }
            Plugin::Go => Tool::GoPlugin.program(PLUGIN_FILE),
            Plugin::Released(release) => Tool::Released(*release).program(PLUGIN_FILE),
            Plugin::At(path) => path.clone(),
        }
    }
}

/// The stack `test` of the project `app`, deploying to a bed's namespace through our plugin, with Helm 3 and kustomize at hand.
pub struct Stack {
    /// The project's folder, and the working directory of the program and the plugin.
    pub dir: PathBuf,
    /// Holds the project, and beside it `home` (`PULUMI_HOME`), `backend`, `tmp` (`TMPDIR`) and `runs` (output and events).
    pub root: PathBuf,
    language: Language,
    logs_events: AtomicBool,
    environment: Mutex<BTreeMap<OsString, OsString>>,
}

impl Stack {
    /// `source` may use `k8s` and `pulumi` without importing them.
    pub fn typescript(bed: &Bed, source: &str) -> Stack {
        Stack::new(bed, Language::TypeScript, |stack| stack.program(source))
    }

    /// `source` may use `k8s` and `pulumi` without importing them, and may be indented as a whole.
    pub fn python(bed: &Bed, source: &str) -> Stack {
        Stack::new(bed, Language::Python, |stack| stack.program(source))
    }

    /// `source` is the `resources`, `variables` and `outputs` of a Pulumi YAML program, as YAML or JSON.
    pub fn yaml(bed: &Bed, source: &str) -> Stack {
        Stack::new(bed, Language::Yaml, |stack| stack.program(source))
    }

    /// A copy of a project, whose path is relative to the checkout, as in `examples/web-app/python`.
    pub fn project(bed: &Bed, path: impl AsRef<Path>) -> Stack {
        let source = crate::repository().join(path);
        Stack::new(bed, Language::of_project(&source), |stack| copy_tree(&source, &stack.dir))
    }

    fn new(bed: &Bed, language: Language, fill: impl FnOnce(&Stack)) -> Stack {
        let root = scratch_dir("stack");
        let stack = Stack {
            dir: root.join("project"),
            root,
            language,
            logs_events: true.into(),
            environment: Mutex::default(),
        };
        for folder in ["project", "backend", "tmp", "runs"] {
            fs::create_dir(stack.root.join(folder)).expect("the scratch folder is writable");
        }
        language.prepare(&stack);
        fill(&stack);
        stack
            .plugin(Plugin::Ours)
            .tools(&[Tool::Helm3, Tool::Kustomize])
            .env("KUBECONFIG", &bed.admin.kubeconfig_path);
        stack.run(&["stack", "init", "test"]).ok();
        stack
    }

    /// Replaces the program, as a user's edit does.
    pub fn program(&self, source: &str) {
        let (file, content) = self.language.main_file(source);
        self.write(file, content);
    }

    /// Replaces text in the program. Panics if it is not there.
    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) -> &Stack {
        let file = self.language.main_file("").0;
        let source = fs::read_to_string(self.dir.join(file)).expect("the program's file");
        assert!(source.contains(from), "{file} does not contain {from:?}");
        self.write(file, source.replace(from, to))
    }

    /// Writes a file of the project, with its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Stack {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().expect("a file in the project"))
            .expect("the project is writable");
        fs::write(path, content).expect("the project is writable");
        self
    }

    /// Chooses the plugin for the runs that follow.
    pub fn plugin(&self, plugin: Plugin) -> &Stack {
        self.install(&format!("resource-kubernetes-v{SDK_VERSION}"), PLUGIN_FILE, &plugin.path());
        self
    }

    fn install(&self, folder: &str, file: &str, binary: &Path) {
        let folder = self.root.join("home/plugins").join(folder);
        fs::create_dir_all(&folder).expect("the scratch folder is writable");
        let _ = fs::remove_file(folder.join(file));
        symlink(binary, folder.join(file)).expect("the scratch folder is writable");
    }

    /// Sets a variable for the engine, the program and the plugin.
    pub fn env(&self, name: &str, value: impl AsRef<OsStr>) -> &Stack {
        self.environment.lock().unwrap().insert(name.into(), value.as_ref().into());
        self
    }

    /// Chooses the tools on `PATH`, in place of Helm 3 and kustomize.
    pub fn tools(&self, tools: &[Tool]) -> &Stack {
        self.env("PATH", Tool::path_with(&[tools, self.language.tools()].concat()))
    }

    /// Spares the engine the writing of its events, which a user's run does not do. Outcomes then have only the output.
    pub fn without_events(&self) -> &Stack {
        self.logs_events.store(false, Ordering::Relaxed);
        self
    }

    /// Sets stack config, such as `kubernetes:enableServerSideApply`. Give an object or a list as JSON text.
    pub fn config(&self, key: &str, value: &str) -> &Stack {
        self.run(&["config", "set", "--plaintext", key, "--", value]).ok();
        self
    }

    pub fn secret_config(&self, key: &str, value: &str) -> &Stack {
        self.run(&["config", "set", "--secret", key, "--", value]).ok();
        self
    }

    pub fn preview(&self) -> Outcome {
        self.run(&["preview"])
    }

    pub fn up(&self) -> Outcome {
        self.run(&["up"])
    }

    pub fn refresh(&self) -> Outcome {
        self.run(&["refresh"])
    }

    pub fn destroy(&self) -> Outcome {
        self.run(&["destroy"])
    }

    /// `pulumi import`, leaving the resource unprotected.
    pub fn import(&self, token: &str, name: &str, id: &str) -> Outcome {
        self.run(&["import", token, name, id, "--protect=false", "--generate-code=false"])
    }

    /// Any `pulumi` command, as in `run(&["up", "--parallel", "2"])`. Operations neither ask nor preview first,
    /// since a driver can run its program only once.
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.start(arguments).wait()
    }

    /// Like [`Stack::run`], without waiting for the end.
    pub fn start(&self, arguments: &[&str]) -> Running {
        let operation = arguments.first().copied().unwrap_or_default();
        let number = fs::read_dir(self.root.join("runs")).expect("the folder of runs").count();
        let files = self.root.join(format!("runs/{number:03}-{operation}"));
        fs::create_dir(&files).expect("the scratch folder is writable");

        let mut pulumi = self.command(Tool::Pulumi.program("pulumi"));
        pulumi.args(["--non-interactive", "--color=never", operation]);
        if matches!(operation, "preview" | "up" | "refresh" | "destroy" | "import") {
            if self.logs_events.load(Ordering::Relaxed) {
                pulumi.arg("--event-log").arg(files.join(outcome::EVENTS));
            }
            pulumi.args(["--yes", "--skip-preview"].iter().filter(|_| operation != "preview"));
        }
        let host = matches!(operation, "preview" | "up")
            .then(|| self.language.start_host(self, &files))
            .flatten();
        pulumi.args(host.as_ref().map(|(_, port)| format!("--client=127.0.0.1:{port}")));
        Running::start(
            pulumi.args(arguments.iter().skip(1)),
            files,
            host.map(|(process, _)| process),
        )
    }

    /// A command that runs in the project with the stack's environment, and with none of the user's own Pulumi,
    /// Kubernetes, Helm or proxy settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env_clear().envs([
            ("HOME", self.root.join("home")),
            ("PULUMI_HOME", self.root.join("home")),
            ("TMPDIR", self.root.join("tmp")),
        ]);
        command
            .env("PULUMI_BACKEND_URL", format!("file://{}", self.root.join("backend").display()))
            .envs([
                ("USER", "testbed"),
                ("PULUMI_CONFIG_PASSPHRASE", "testbed"),
                ("PULUMI_SKIP_UPDATE_CHECK", "true"),
                ("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true"),
                ("PULUMI_IGNORE_AMBIENT_PLUGINS", "true"),
                // For --event-log.
                ("PULUMI_DEBUG_COMMANDS", "true"),
            ]);
        command.envs(self.environment.lock().unwrap().iter());
        command
    }

    /// The stack's outputs, with secrets in clear.
    pub fn outputs(&self) -> Value {
        self.run(&["stack", "output", "--json", "--show-secrets"]).ok().json()
    }

    /// The file that the engine keeps the state in.
    pub fn checkpoint_path(&self) -> PathBuf {
        let projects = fs::read_dir(self.root.join("backend/.pulumi/stacks"));
        projects
            .ok()
            .and_then(|mut projects| projects.next()?.ok())
            .expect("a stack")
            .path()
            .join("test.json")
    }

    /// The deployment as `pulumi stack export` gives it, with secrets encrypted.
    pub fn state(&self) -> Value {
        let checkpoint = fs::read(self.checkpoint_path()).expect("the stack's checkpoint");
        crate::client::parse(&checkpoint).expect("a checkpoint is JSON")["checkpoint"]["latest"]
            .take()
    }

    /// The state of each resource of this package, providers left out.
    pub fn resources(&self) -> Vec<Value> {
        let is_ours = |resource: &&Value| text(&resource["type"]).starts_with("kubernetes:");
        elements(&self.state()["resources"]).iter().filter(is_ours).cloned().collect()
    }

    /// The state of the first of [`Stack::resources`] with this name: `id`, `inputs`, `outputs`, `initErrors` and so on.
    #[track_caller]
    pub fn resource(&self, name: &str) -> Value {
        let resources = self.resources();
        let found = resources
            .iter()
            .find(|resource| text(&resource["urn"]).ends_with(&format!("::{name}")));
        let urns = || json!(resources.iter().map(|resource| &resource["urn"]).collect::<Vec<_>>());
        found.unwrap_or_else(|| panic!("the state has no {name:?}, only {:#}", urns())).clone()
    }
}

/// Copies a project, but not what running it in place leaves behind.
fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).expect("the scratch folder is writable");
    for entry in
        fs::read_dir(from).unwrap_or_else(|error| panic!("{}: {error}", from.display())).flatten()
    {
        if ["node_modules", "venv", "__pycache__"].iter().any(|name| entry.file_name() == *name) {
            continue;
        }
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).expect("the project is readable");
        }
    }
}
