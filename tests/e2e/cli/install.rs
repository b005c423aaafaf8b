use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use testbed::{Bed, SDK_VERSION, Stack, repository, scratch_dir};

use super::*;

const PROGRAM: &str = "pulumi-resource-kubernetes";

/// A home folder, which is also the current one. Its `bin` is the whole `PATH`.
struct Home(PathBuf);

impl Home {
    fn new() -> Self {
        Self(scratch_dir("home"))
    }

    fn write(&self, path: &str, content: &str) {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn put_on_path(&self, name: &str) {
        fs::create_dir_all(self.0.join("bin")).unwrap();
        symlink(Plugin::Ours.path(), self.0.join("bin").join(name)).unwrap();
    }

    fn script_on_path(&self, name: &str, script: &str) {
        self.write(&format!("bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.0.join("bin").join(name), fs::Permissions::from_mode(0o755))
            .unwrap();
    }

    fn run(&self, arguments: &[&str]) -> (i32, String) {
        let (code, said) = run(plugin()
            .args(arguments)
            .current_dir(&self.0)
            .env("HOME", &self.0)
            .env("PATH", self.0.join("bin")));
        (
            code,
            said.replace(self.0.to_str().unwrap(), "~")
                .replace(env!("CARGO_PKG_VERSION"), "<ours>"),
        )
    }

    /// Each file of the cache with its content, and each empty folder.
    fn cache(&self) -> Vec<(PathBuf, Vec<u8>)> {
        fn walk(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            let inside: Vec<_> = fs::read_dir(path)
                .into_iter()
                .flatten()
                .flat_map(|entry| walk(&entry.unwrap().path()))
                .collect();
            if inside.is_empty() {
                vec![(path.into(), fs::read(path).unwrap_or_default())]
            } else {
                inside
            }
        }
        let mut files = walk(&self.0.join(".pulumi/plugins"));
        files.sort();
        files
    }

    fn plugin_for(&self, version: &str) -> PathBuf {
        self.0.join(format!(".pulumi/plugins/resource-kubernetes-v{version}/{PROGRAM}"))
    }
}

#[test]
fn uninstall_leaves_the_cache_as_install_found_it() {
    let home = Home::new();
    for folder in [
        "resource-kubernetes-v4.18.0",
        "resource-kubernetes-v3.30.2",
        "resource-kubernetes-ingress-nginx-v0.0.9",
    ] {
        home.write(&format!(".pulumi/plugins/{folder}/{PROGRAM}"), "the Go plugin");
        home.write(&format!(".pulumi/plugins/{folder}/LICENSE"), "its licence");
    }
    home.write("requirements.txt", "pulumi-kubernetes==4.20.1\n");
    home.script_on_path("helm", "echo v3.13.0+g825e86f");
    home.script_on_path("pulumi", "echo v3.90.0");
    let before = home.cache();
    assert_eq!(home.run(&["install", "--check"]).0, 1);
    assert_eq!(home.cache(), before);

    let installed = home.run(&["install", "--sdk-version", "v4.9.0"]);
    assert_eq!(installed.0, 0);
    insta::assert_snapshot!("install", installed.1);
    assert_eq!(
        home.run(&["install"]),
        installed,
        "a second run must not take ours for the former plugin"
    );
    assert_eq!(home.run(&["install", "--check"]).0, 0);
    for version in ["4.9.0", "4.18.0", "4.20.1"] {
        assert!(run(Command::new(home.plugin_for(version)).arg("--version")).1.contains("(rust)"));
    }

    insta::assert_snapshot!("uninstall", home.run(&["uninstall"]).1);
    assert_eq!(home.cache(), before);
    assert_eq!(home.run(&["uninstall"]).0, 0);
}

#[test]
fn a_broken_download_is_replaced_and_not_kept() {
    let home = Home::new();
    home.write(
        &format!(".pulumi/plugins/resource-kubernetes-v4.18.0/{PROGRAM}"),
        "half of the Go plu",
    );
    home.write(".pulumi/plugins/resource-kubernetes-v4.18.0.partial", "");
    home.run(&["install"]);
    assert_eq!(home.run(&["install", "--check"]).0, 0);
    home.run(&["uninstall"]);
    assert!(!home.plugin_for("4.18.0").parent().unwrap().exists());
}

#[test]
fn check_notices_whatever_would_let_another_plugin_run() {
    let home = Home::new();
    assert!(home.run(&["install"]).1.contains(&format!("SDK {SDK_VERSION}: runs")));

    home.write("go.mod", "require github.com/pulumi/pulumi-kubernetes/sdk/v4 v4.99.0\n");
    let (code, said) = home.run(&["install", "--check"]);
    assert!(code == 1 && said.contains("SDK 4.99.0: does NOT run"), "{said}");
    home.run(&["install"]);

    // As `pulumi plugin install --reinstall` does.
    fs::remove_file(home.plugin_for("4.99.0")).unwrap();
    fs::write(home.plugin_for("4.99.0"), "the Go plugin").unwrap();
    assert_eq!(home.run(&["install", "--check"]).0, 1);
    home.run(&["install"]);

    home.put_on_path(PROGRAM);
    let (code, said) = home.run(&["install", "--check"]);
    assert!(
        code == 1 && said.contains("warning: ~/bin/pulumi-resource-kubernetes is on $PATH"),
        "{said}"
    );
}

#[test]
fn check_fails_while_a_range_leaves_the_version_open() {
    let home = Home::new();
    home.write("package.json", r#"{"dependencies": {"@pulumi/kubernetes": "^4.0.0"}}"#);
    let warning = "NOT known, so the Go plugin may run: package.json asks for pulumi-kubernetes";
    assert!(matches!(home.run(&["install"]), (0, said) if said.contains(warning)));
    assert!(matches!(home.run(&["install", "--check"]), (1, said) if said.contains(warning)));
    assert_eq!(home.run(&["install", "--check", "--sdk-version", SDK_VERSION]).0, 0);
}

#[test]
fn check_says_who_asks_for_a_version_and_what_is_too_old() {
    let home = Home::new();
    home.run(&["install"]);
    home.write("Pulumi.yaml", "name: app\nruntime: nodejs\n");
    home.write("node_modules/@pulumi/eks/package.json", r#"{"version": "4.3.0"}"#);
    fs::create_dir(home.0.join("node_modules/@pulumi/eks/node_modules")).unwrap();
    symlink("..", home.0.join("node_modules/@pulumi/eks/node_modules/circle")).unwrap();
    home.script_on_path("helm", "echo v3.12.3+g3a31588");
    let pulumi = |version: &str| {
        let state = r#"{"deployment": {"resources": [
            {"type": "pulumi:providers:kubernetes", "inputs": {"version": "4.8.0"}},
            {"type": "pulumi:providers:random", "inputs": {"version": "4.16.0"}}]}}"#;
        let script = format!(
            r#"case "$*" in
            version*) echo {version} ;;
            "stack ls"*) echo '[{{"name": "dev"}}, {{"name": "prod"}}]' ;;
            *=dev*) echo '{state}' ;;
            *) echo 'error: forbidden' >&2; exit 1 ;;
            esac"#
        );
        home.script_on_path("pulumi", &script);
    };
    pulumi("v3.89.0");
    insta::assert_snapshot!("check", home.run(&["install", "--check"]).1);

    home.run(&["install"]);
    assert_eq!(home.run(&["install", "--check"]).0, 1, "the engine is still too old");
    pulumi("v3.90.0");
    let (code, said) = home.run(&["install", "--check", "--stack", "dev"]);
    assert!(code == 0 && !said.contains("prod"), "{said}");

    home.write("Pulumi.yaml", "plugins: {providers: [{name: kubernetes, path: go}]}");
    let (code, said) = home.run(&["install", "--check"]);
    assert!(code == 1 && said.contains("names the plugin in go"), "{said}");
}

#[test]
fn a_bad_version_or_an_unusable_cache_is_an_error() {
    let home = Home::new();
    for version in ["../../x", "3.30.2"] {
        assert_eq!(home.run(&["install", "--sdk-version", version]).0, 2);
    }
    home.write(".pulumi/plugins", "a file");
    let (code, said) = home.run(&["install"]);
    assert!(code == 1 && said.starts_with("error: can't read ~/.pulumi/plugins"), "{said}");
}

#[test]
fn the_plugin_from_a_release_archive_runs_an_example_with_no_warning() {
    let (bed, download) = (Bed::new(), super::archive::unpack());
    let stack = Stack::project(&bed, "examples/web-app/typescript");
    assert!(!stack.dir.starts_with(repository()) && !download.starts_with(repository()));
    fs::remove_dir_all(stack.root.join("home/plugins")).unwrap();
    stack.env("PULUMI_IGNORE_AMBIENT_PLUGINS", "false");
    let (code, said) = run(stack.command(download.join(PROGRAM)).arg("install"));
    assert!(code == 0 && said.contains("helm: found") && !said.contains("warning"), "{said}");
    fs::remove_dir_all(download).unwrap();

    let up = stack.up();
    assert!(up.ok().warnings().is_empty() && !up.output().contains("$PATH"), "{}", up.output());
    assert_eq!(bed.list("apps/v1", "Deployment")[0]["status"]["availableReplicas"], 2);
    assert!(bed.requests().iter().all(|request| request.user_agent.ends_with("(rust)")));
}
