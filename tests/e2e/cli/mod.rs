//! The commands that a person runs.

mod archive;
mod explain;
mod install;
mod pin;

use std::process::{Command, Output};

use testbed::Plugin;

/// The plugin, with none of this process's environment.
fn plugin() -> Command {
    let mut command = Command::new(Plugin::Ours.path());
    command.env_clear();
    command
}

/// The exit code, and all that was printed.
fn result(output: Output) -> (i32, String) {
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn run(command: &mut Command) -> (i32, String) {
    result(command.output().unwrap())
}

#[test]
fn help_version_and_typos_do_not_start_a_server() {
    let (code, help) = run(plugin().arg("--help"));
    assert!(
        code == 0
            && ["explain", "import-file", "install", "uninstall", "pin", "unpin"]
                .iter()
                .all(|name| help.contains(name)),
        "{help}"
    );
    let version = format!("pulumi-resource-kubernetes {} (rust)\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(run(plugin().arg("--version")), (0, version));
    let (code, complaint) = run(plugin().arg("explian"));
    assert!(code == 2 && complaint.contains("'explain'"), "{complaint}");
}
