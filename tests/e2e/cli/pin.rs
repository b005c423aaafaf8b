//! `pin`, `unpin` and the launcher for Linux and macOS.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Barrier};

use sha2::{Digest, Sha256};
use testbed::{
    Bed, PATIENCE, Process, Stack, Tool, WebReply, WebServer, free_port, scratch_dir, until,
};

use super::*;

const LAUNCHER: &str = "kubernetes-plugin/pulumi-resource-kubernetes";
const CACHE: &str = "plugins/kubernetes-rust-pinned";
const PROJECT: &str = "\u{feff}# Ours.\r\nname: app\r\nruntime: nodejs";

/// Stands in for the plugin, and says how it was started.
const ECHO: &str = r#"echo "$$ $PULUMI_K8S_PREFER_BUNDLED $PWD"; printf '<%s>' "$@""#;

/// Writes a release for Linux and macOS whose plugin is a shell script, which is quick to pack.
fn publish(folder: &Path, version: &str, script: &str) {
    let script = format!("#!/bin/sh\n{script}\n");
    let mut header = tar::Header::new_gnu();
    header.set_size(script.len() as u64);
    header.set_mode(0o755);
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(vec![], Default::default()));
    archive.append_data(&mut header, "pulumi-resource-kubernetes", script.as_bytes()).unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let sum: String = Sha256::digest(&archive).iter().map(|byte| format!("{byte:02x}")).collect();
    fs::create_dir_all(folder).unwrap();
    let lines = ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"].map(|target| {
        let name = format!("pulumi-resource-kubernetes-v{version}-{target}.tar.gz");
        fs::write(folder.join(&name), &archive).unwrap();
        format!("{sum}  {name}\n")
    });
    fs::write(folder.join("SHA256SUMS"), lines.concat()).unwrap();
}

/// Serves a folder's files under any path. `before_archive` runs before it sends an archive.
fn serve(folder: &Path, before_archive: impl Fn() + Send + Sync + 'static) -> WebServer {
    let folder = folder.to_owned();
    WebServer::start(None, move |request| {
        let name = request.target.split('?').next().unwrap().rsplit('/').next().unwrap();
        if name.ends_with(".tar.gz") {
            before_archive();
        }
        fs::read(folder.join(name)).map_or(WebReply::new(404, ""), |it| WebReply::new(200, it))
    })
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A project, with a release and a home folder beside it.
struct Team {
    project: PathBuf,
    release: PathBuf,
    home: PathBuf,
}

impl Team {
    fn new() -> Self {
        let root = scratch_dir("team");
        let [project, release, home] = ["a project", "release", "a home"].map(|it| root.join(it));
        fs::create_dir_all(project.join("src")).unwrap();
        fs::write(project.join("Pulumi.yml"), PROJECT).unwrap();
        publish(&release, "1.0.0", ECHO);
        Self { project, release, home }
    }

    fn run(&self, arguments: &[&str]) -> (i32, String) {
        let mut plugin = plugin();
        plugin.args(arguments).current_dir(&self.project).env("PULUMI_HOME", &self.home);
        run(plugin.env("PATH", &self.home))
    }

    #[track_caller]
    fn pin(&self, from: &str) -> String {
        let (code, said) = self.run(&["pin", "--from", from]);
        assert_eq!(code, 0, "{said}");
        said
    }

    /// In another folder than the project's, as when that sets `main`.
    fn launcher(&self) -> Command {
        let mut launcher = Command::new(self.project.join(LAUNCHER));
        launcher.env_clear().env("PATH", Tool::path_with(&[])).env("PULUMI_HOME", &self.home);
        launcher.current_dir(self.project.join("src"));
        launcher
    }

    fn cached(&self) -> Vec<String> {
        names_in(&self.home.join(CACHE))
    }
}

#[test]
fn a_fresh_clone_runs_ours_for_two_sdk_versions_or_fails_with_the_cause() {
    let (bed, release) = (Bed::new(), scratch_dir("release"));
    let stack = Stack::typescript(
        &bed,
        r#"new k8s.core.v1.ConfigMap("today", {});
           new k8s.core.v1.ConfigMap("eks", {}, { version: "4.19.0" });
           new k8s.core.v1.ConfigMap("future", {}, { version: "4.99.0" });
           const provider = new k8s.Provider("future", {}, { version: "4.99.0" });
           new k8s.core.v1.ConfigMap("explicit", {}, { provider });"#,
    );
    let ours = format!(r#"exec '{}' "$@""#, Plugin::Ours.path().display());
    publish(&release, "1.0.0", &ours);
    let server = serve(&release, || ());
    let succeed = |command: &mut Command| assert_eq!(run(command).0, 0, "{command:?}");
    succeed(stack.command(Plugin::Ours.path()).args(["pin", "--from", &server.url]));

    let origin = stack.root.join("origin");
    let git = |words: &str| succeed(stack.command("git").args(words.split(' ')));
    git("init");
    git("add .");
    git("-c user.name=a -c user.email=a@example.com commit -m pin");
    fs::rename(&stack.dir, &origin).unwrap();
    fs::create_dir(&stack.dir).unwrap();
    git("-c core.autocrlf=true clone ../origin .");
    fs::remove_dir_all(stack.root.join("home/plugins")).unwrap();

    stack.env("PULUMI_K8S_PIN_FROM", format!("http://127.0.0.1:{}", free_port()));
    stack.preview().failed(&["the pinned Kubernetes plugin can't be fetched"]);
    stack.env("PULUMI_K8S_PIN_FROM", "");
    publish(&release, "1.0.0", "echo tampered");
    stack.preview().failed(&["the pinned Kubernetes plugin was not run", "has the checksum"]);
    assert!(names_in(&stack.root.join("home").join(CACHE)).is_empty());

    publish(&release, "1.0.0", &ours);
    assert_eq!(stack.up().ok().warnings(), [""; 0], "a newer SDK draws no warning");
    assert_eq!(bed.list("v1", "ConfigMap").iter().filter(|it| it["data"].is_null()).count(), 4);
    assert!(bed.requests().iter().all(|request| request.user_agent.ends_with("(rust)")));
    assert_eq!(names_in(&stack.root.join("home/plugins")), ["kubernetes-rust-pinned"]);
    drop(server);
    stack.preview().ok().assert_no_changes();

    let check = || run(stack.command(Plugin::Ours.path()).args(["install", "--check"]));
    assert!(matches!(check(), (0, said) if said.contains("pinned to version 1.0.0")));
    succeed(stack.command(Plugin::Ours.path()).arg("unpin"));
    let (code, said) = check();
    for version in ["4.19.0", "4.99.0"] {
        let line = format!(
            "SDK {version}: does NOT run this plugin, so run `install`. The version comes from the state of test"
        );
        assert!(code == 1 && said.contains(&line), "{said}");
    }
}

#[test]
fn pinning_again_moves_to_a_new_release_and_unpin_gives_the_original_back() {
    let team = Team::new();
    let file = team.project.join("Pulumi.yml");
    let original = format!("{PROJECT}\r\nplugins:");
    fs::write(&file, &original).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o664)).unwrap();
    insta::assert_snapshot!("pin", team.pin("../release"));
    let pinned = fs::read(&file).unwrap();
    assert_eq!(run(&mut team.launcher()).0, 0);

    publish(&team.release, "1.1.0", "echo newer");
    team.pin("../release");
    assert_eq!(fs::read(&file).unwrap(), pinned);
    assert_eq!(run(&mut team.launcher()), (0, "newer\n".into()));

    fs::set_permissions(team.project.join(LAUNCHER), fs::Permissions::from_mode(0o644)).unwrap();
    let (code, said) = team.run(&["install", "--check"]);
    assert!(code == 1 && said.contains("is not executable"), "{said}");

    for _ in 0..2 {
        assert_eq!(team.run(&["unpin"]).0, 0);
        assert_eq!(fs::read_to_string(&file).unwrap(), original);
        assert_eq!(names_in(&team.project), ["Pulumi.yml", "src"]);
    }
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o664);
}

#[test]
fn check_notices_that_this_machine_would_get_no_archive() {
    let team = Team::new();
    let check = || team.run(&["install", "--check"]);
    team.pin("../release");
    assert_eq!(check().0, 0);

    let away = team.release.with_extension("away");
    fs::rename(&team.release, &away).unwrap();
    let (code, said) = check();
    assert!(code == 1 && said.contains("release has no pulumi-resource-kubernetes-v1"), "{said}");
    fs::rename(&away, &team.release).unwrap();
    assert_eq!(run(&mut team.launcher()).0, 0);
    fs::rename(&team.release, &away).unwrap();
    assert_eq!(check().0, 0, "the cache has it now");

    let sums = fs::read_to_string(away.join("SHA256SUMS")).unwrap();
    fs::write(away.join("SHA256SUMS"), sums.replace("linux", "windows")).unwrap();
    team.pin("../release.away");
    let (code, said) = check();
    assert!(code == 1 && said.contains("no archive for this machine, linux-"), "{said}");
}

#[test]
fn a_pin_that_is_refused_changes_nothing() {
    let team = Team::new();
    let refused = |from: &str, cause: &str| {
        let before = names_in(&team.project);
        let (code, said) = team.run(&["pin", "--from", from]);
        assert!(code == 1 && said.contains(cause) && !said.contains("hunter2"), "{said}");
        assert_eq!(names_in(&team.project), before);
        assert_eq!(fs::read_to_string(team.project.join("Pulumi.yml")).unwrap(), PROJECT);
    };
    refused("src", "SHA256SUMS");
    refused("../release/SHA256SUMS", "Give the folder");
    let server = serve(&team.home, || ());
    refused(&server.url.replace("//", "//me:hunter2@"), "404");
    fs::create_dir(team.project.join("kubernetes-plugin")).unwrap();
    fs::write(team.project.join(LAUNCHER), "a plugin of the user's own").unwrap();
    refused("../release", "holds other files");
}

#[test]
fn the_launcher_becomes_the_plugin_and_a_folder_stays_text() {
    let team = Team::new();
    let folder = r#"../-it's "$(touch a)" `touch b` \ %PATH% & @FROM@ *;"#;
    fs::rename(&team.release, team.project.join(folder)).unwrap();
    team.pin(folder);
    let mut launcher = team.launcher();
    let child =
        launcher.args(["a b", "", "*"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let expected = format!("{} true {}/src\n<a b><><*>", child.id(), team.project.display());
    assert_eq!(result(child.wait_with_output().unwrap()), (0, expected));
    assert!(names_in(&team.project.join("src")).is_empty());

    let mut shellcheck = Command::new(Tool::Linters.program("shellcheck"));
    assert_eq!(run(shellcheck.arg(team.project.join(LAUNCHER))), (0, String::new()));
    let batch_file = fs::read_to_string(team.project.join(format!("{LAUNCHER}.cmd"))).unwrap();
    let line = r#"set "pin_from=./../-it's ""$(touch a)"" `touch b` \ %%PATH%% & @FROM@ *;""#;
    assert!(batch_file.contains(&format!("{line}\r\n")), "{batch_file}");

    // As a cleaner of old files may leave it.
    let cached = team.home.join(CACHE).join(&team.cached()[0]);
    fs::rename(cached.join("pulumi-resource-kubernetes"), cached.join("other")).unwrap();
    assert_eq!(run(&mut team.launcher()).0, 0);
}

#[test]
fn credentials_stay_out_of_the_files_and_come_from_each_machine() {
    let team = Team::new();
    let server = serve(&team.release, || ());
    let url = format!("{}/$(id)'[a]/?sig=hunter2", server.url.replace("//", "//me:hunter2@"));
    let said = team.pin(&url);
    assert!(said.contains(".netrc") && !said.contains("hunter2"), "{said}");
    let folder = team.project.join("kubernetes-plugin");
    for name in names_in(&folder) {
        assert!(!fs::read_to_string(folder.join(name)).unwrap().contains("hunter2"));
    }
    assert_eq!(run(team.launcher().env("PULUMI_K8S_PIN_FROM", &url)).0, 0);

    fs::remove_dir_all(team.home.join(CACHE)).unwrap();
    fs::write(team.home.join(".netrc"), "machine 127.0.0.1 login me password hunter2\n").unwrap();
    assert_eq!(run(team.launcher().env("HOME", &team.home)).0, 0);
    let requests = server.requests();
    let has_query: Vec<_> = requests.iter().map(|it| it.target.ends_with("?sig=hunter2")).collect();
    assert_eq!(has_query, [true, true, false]);
    for request in requests {
        assert!(request.target.starts_with("/$(id)'[a]/"), "{}", request.target);
        assert_eq!(request.authorization, "Basic bWU6aHVudGVyMg==");
    }

    fs::remove_dir_all(team.home.join(CACHE)).unwrap();
    fs::remove_dir_all(&team.release).unwrap();
    let output = team.launcher().env("PULUMI_K8S_PIN_FROM", &url).output().unwrap();
    assert!(output.stdout.is_empty());
    let (code, said) = result(output);
    assert!(code == 1 && said.contains("404") && !said.contains("hunter2"), "{said}");
}

#[test]
fn first_runs_at_the_same_time_share_one_folder() {
    let team = Team::new();
    let all_downloading = Barrier::new(4);
    let server = serve(&team.release, move || _ = all_downloading.wait());
    team.pin(&server.url);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                assert!(matches!(run(&mut team.launcher()), (0, said) if said.ends_with("<>")))
            });
        }
    });
    let [folder] = &team.cached()[..] else { panic!("{:?}", team.cached()) };
    assert_eq!(names_in(&team.home.join(CACHE).join(folder)), ["pulumi-resource-kubernetes"]);
}

#[test]
fn an_interrupted_download_leaves_nothing_to_trip_over() {
    let team = Team::new();
    let gate = Arc::new(std::sync::RwLock::new(()));
    let closed = gate.write().unwrap();
    let server = serve(&team.release, {
        let gate = gate.clone();
        move || drop(gate.read())
    });
    team.pin(&server.url);
    let interrupt = |signal: &dyn Fn(&mut Process)| {
        let before = server.requests().len();
        let mut launcher = Process::spawn(&mut team.launcher()).unwrap();
        until("the download", || server.requests().len() > before);
        signal(&mut launcher);
        assert!(!launcher.wait_for(PATIENCE).unwrap().success());
    };
    interrupt(&|launcher| launcher.signal_group(libc::SIGINT));
    interrupt(&|launcher| launcher.signal(libc::SIGTERM));
    assert_eq!(team.cached(), [""; 0]);

    interrupt(&|launcher| launcher.signal_group(libc::SIGKILL));
    let left = fs::File::open(team.home.join(CACHE).join(&team.cached()[0])).unwrap();
    left.set_modified(std::time::UNIX_EPOCH).unwrap();
    drop(closed);
    assert_eq!(run(&mut team.launcher()).0, 0);
    assert_eq!(team.cached().len(), 1);
}
