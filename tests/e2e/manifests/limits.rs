//! Crowds of calls and input without an end, for a plugin with little memory and few descriptors.

use std::process::Command;

use testbed::{WebReply, WebServer};

use super::construct::construct;
use super::*;
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, in_background};

const RELEASE: &str = "kubernetes:helm.sh/v3:Release";

fn limited(bed: &Bed, limit: &str) -> Launch {
    Launch::limited(bed, limit).tools(&[Tool::Helm3])
}

fn at_once(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for number in 0..count {
            let work = &work;
            scope.spawn(move || work(number));
        }
    });
}

fn file_asset(path: &str) -> Value {
    json!({"4dabf18193072939515e22adb298388d": "c44067f5952c0a294b673a41bacd8c17", "path": path})
}

#[test]
fn a_wait_ends_while_a_large_manifest_is_decoded() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let web = provider.resource("web");
    let creating = web.start_up(objects::deployment("web", "testbed/ready-when:go"));
    web.wait_for_message("0 of 1");

    // The write to a pipe returns when the plugin starts to decode.
    let pipe = provider.scratch().join("large.yaml");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let (inputs, plugin) = (json!({"file": pipe}), provider.clone());
    let decoding = in_background(move || construct(&plugin, CONFIG_FILE, inputs).map(drop));
    fs::write(pipe, format!("a: [{}}}", "1, ".repeat(3_000_000))).unwrap();
    bed.signal("go");
    assert_eq!(creating.wait().unwrap(), Change::Create);
    assert!(!decoding.is_finished());
    provider.process().signal_group(libc::SIGKILL);
}

#[test]
fn many_releases_and_programs_share_256_descriptors() {
    let bed = Bed::new();
    let scratch = testbed::scratch_dir("programs");
    let script = format!("sleep 1; echo '{}'", config_map("built", ""));
    let config = json!({"kustomizePath": write_script(&scratch, "kustomize", &script)});
    let provider = limited(&bed, "-n 256").config(config).start();
    at_once(64, |number| {
        let directory = json!({"directory": format!("overlay-{number}")});
        let built = objects(provider.invoke("kubernetes:kustomize:directory", directory));
        assert_eq!(ids(&built.unwrap()), ["built"]);
    });

    let settings = config_map("{{ .Release.Name }}", "");
    let chart = write_chart(&scratch, "web", &[("templates/settings.yaml", &settings)]);
    let release = |number| provider.resource(&format!("web-{number}")).with_token(RELEASE);
    let releases: Vec<_> = (0..32).map(release).collect();
    at_once(32, |number| {
        let inputs = json!({"name": format!("web-{number}"), "chart": chart});
        assert_eq!(releases[number].up(inputs).unwrap(), Change::Create);
    });
    let next_run = limited(&bed, "-n 256").start();
    at_once(32, |number| assert!(releases[number].on(&next_run).refresh().unwrap().is_some()));
}

#[test]
fn input_without_an_end_is_refused_with_its_limit() {
    let bed = Bed::new();
    let provider = limited(&bed, "-d 1048576").start();
    let dir = provider.scratch();
    let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000));
    let aliases = write(dir, "aliases.yaml", aliases);
    let chart = write_chart(dir, "web", &[("templates/a.yaml", &config_map("a", ""))]);
    for (path, limit) in [("/dev/zero", "128 MiB"), (aliases.to_str().unwrap(), "64 MiB")] {
        construct(&provider, CONFIG_FILE, json!({"file": path})).failed(&[path, limit]);
        let inputs = json!({"chart": chart, "valueYamlFiles": [file_asset(path)]});
        construct(&provider, CHART, inputs).failed(&[path, limit]);
    }
    let inputs = json!({"chart": chart, "postRenderer": {"command": "cat", "args": ["/dev/zero"]}});
    construct(&provider, CHART, inputs).failed(&["post-renderer", "128 MiB"]);

    let user = |number| format!("- {{name: u{number}, user: {{token: *a}}}}\n");
    let users: String = (0..10_000).map(user).collect();
    let kubeconfig = format!("kind: &a {}\nusers:\n{users}", "x".repeat(100_000));
    for kubeconfig in [Path::new("/dev/zero"), &write(dir, "kubeconfig", kubeconfig)] {
        let provider = limited(&bed, "-d 1048576").env("KUBECONFIG", kubeconfig).start();
        let settings = provider.resource("settings");
        settings.up(objects::config_map("settings", json!({}))).failed(&["kubeconfig", "64 MiB"]);
    }
}

#[test]
fn a_temporary_folder_that_is_unusable_is_named_and_one_that_is_cleaned_is_made_again() {
    let (bed, dir) = (Bed::new(), testbed::scratch_dir("temporary"));
    let chart = write_chart(&dir, "web", &[("templates/a.yaml", &config_map("a", ""))]);
    let packed = Command::new(Tool::Helm3.program("helm"))
        .arg("package")
        .arg(chart)
        .current_dir(&dir)
        .output();
    assert!(packed.unwrap().status.success());
    let archive = fs::read(dir.join("web-1.0.0.tgz")).unwrap();
    let server = WebServer::start(None, move |_| WebReply::new(200, archive.clone()));
    let inputs = json!({"chart": format!("{}/web-1.0.0.tgz", server.url)});

    let folder = write(&dir, "tmp", "not a folder");
    let provider = Launch::new(&bed).tools(&[Tool::Helm3]).env("TMPDIR", &folder).start();
    construct(&provider, CHART, inputs.clone()).failed(&[folder.to_str().unwrap(), "set TMPDIR"]);
    fs::remove_file(&folder).unwrap();
    fs::create_dir(&folder).unwrap();
    for name in ["first", "second"] {
        let children = construct(&provider, CHART, inputs.clone().with(json!({"name": name})));
        assert_eq!(children.unwrap().len(), 1);
        fs::remove_dir_all(&folder).unwrap();
    }
}
