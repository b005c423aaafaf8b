//! How a program in each language is laid out and run.
//!
//! Pulumi's language hosts for Node.js and Python can't be built from the Go module proxy, so a driver serves those
//! programs to the engine the way the Automation API does.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;

use crate::{Process, SDK_VERSION, Stack, Tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    TypeScript,
    Python,
    Yaml,
}

impl Language {
    pub(super) fn of_project(dir: &Path) -> Language {
        let has_main_file = |language: &Language| dir.join(language.main_file("").0).exists();
        [Language::TypeScript, Language::Python]
            .into_iter()
            .find(has_main_file)
            .unwrap_or(Language::Yaml)
    }

    pub(super) fn tools(self) -> &'static [Tool] {
        match self {
            Language::TypeScript => &[Tool::Pulumi, Tool::Node],
            Language::Python => &[Tool::Pulumi, Tool::PythonSdks],
            Language::Yaml => &[Tool::Pulumi],
        }
    }

    /// Writes the project file, and the driver beside the project.
    pub(super) fn prepare(self, stack: &Stack) {
        let put = |name: &str, content: &str| {
            fs::write(stack.root.join(name), content).expect("a writable folder")
        };
        let runtime = match self {
            Language::TypeScript => {
                put("driver.ts", include_str!("../../assets/drivers/driver.ts"));
                // Above the project, which may so have packages of its own.
                symlink(Tool::NodeSdks.dir().join("node_modules"), stack.root.join("node_modules"))
                    .expect("a writable folder");
                "nodejs"
            }
            Language::Python => {
                put("driver.py", include_str!("../../assets/drivers/driver.py"));
                "python"
            }
            Language::Yaml => {
                // Among the plugins, since the engine warns about one on PATH.
                stack.install(
                    "language-yaml-v1.36.0",
                    "pulumi-language-yaml",
                    &Tool::PulumiYaml.program("pulumi-language-yaml"),
                );
                "yaml"
            }
        };
        stack.write("Pulumi.yaml", format!("name: app\nruntime: {runtime}\n"));
    }

    /// The name of the program's file, and its content for a test's source.
    pub(super) fn main_file(self, source: &str) -> (&'static str, String) {
        let imports = |lines: [(&str, &str); 2]| -> String {
            lines
                .iter()
                .filter(|(sign, _)| !source.contains(sign))
                .map(|(_, line)| format!("{line}\n"))
                .collect()
        };
        match self {
            Language::TypeScript => {
                let k8s = ("import * as k8s ", r#"import * as k8s from "@pulumi/kubernetes";"#);
                let pulumi =
                    ("import * as pulumi ", r#"import * as pulumi from "@pulumi/pulumi";"#);
                ("index.ts", imports([k8s, pulumi]) + source)
            }
            Language::Python => {
                let lines = [
                    ("import pulumi\n", "import pulumi"),
                    (" as k8s\n", "import pulumi_kubernetes as k8s"),
                ];
                ("__main__.py", imports(lines) + &dedent(source))
            }
            Language::Yaml => match serde_json::from_str::<serde_json::Map<_, _>>(source) {
                Ok(mut project) => {
                    project
                        .extend([("name".into(), "app".into()), ("runtime".into(), "yaml".into())]);
                    ("Pulumi.yaml", format!("{:#}", serde_json::Value::Object(project)))
                }
                Err(_) => ("Pulumi.yaml", format!("name: app\nruntime: yaml\n{}", dedent(source))),
            },
        }
    }

    /// Starts the driver, if the language needs one, and gives its port.
    pub(super) fn start_host(self, stack: &Stack, files: &Path) -> Option<(Process, u16)> {
        let mut command = match self {
            Language::TypeScript => {
                let mut node = stack.command(Tool::Node.program("node"));
                node.args(["--require", "tsx/cjs"]).arg(stack.root.join("driver.ts"));
                node.env("NODE_COMPILE_CACHE", Tool::NodeSdks.dir().join("compile-cache"));
                node
            }
            Language::Python => {
                let mut python = stack.command(Tool::PythonSdks.program("python"));
                python.arg(stack.root.join("driver.py"));
                python
            }
            Language::Yaml => return None,
        };
        let log = files.join("host");
        command
            .arg(SDK_VERSION)
            .stdout(Stdio::piped())
            .stderr(File::create(&log).expect("a writable folder"));
        let mut process = Process::spawn(&mut command).unwrap_or_else(|error| panic!("{error:#}"));
        let port = process
            .announced_port()
            .unwrap_or_else(|| panic!("the driver failed:\n{}", crate::process::tail(&log)));
        Some((process, port))
    }
}

fn dedent(source: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let common =
        source.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or_default();
    source.lines().map(|line| format!("{}\n", line.get(common..).unwrap_or_default())).collect()
}
