//! How Helm and kustomize are found, called and ended.

use std::fs;

use serde_json::json;
use testbed::{Bed, ControlPlane, Tool, Version, scratch_dir, until};

use super::construct::{construct, names};
use super::*;
use crate::harness::{Failed, in_background};

/// A provider whose Helm runs a script first, and logs its arguments to the returned file.
pub fn spied(bed: &Bed, helm: Tool, first: &str) -> (Provider, PathBuf) {
    let dir = scratch_dir("spy");
    let (log, real) = (dir.join("log"), helm.program("helm"));
    let script =
        format!("echo \"$*\" >> '{}'\n{first}\nexec '{}' \"$@\"", log.display(), real.display());
    (Launch::new(bed).config(json!({"helmPath": write_script(&dir, "helm", &script)})).start(), log)
}

fn temporary_folders(provider: &Provider) -> Vec<PathBuf> {
    let paths = fs::read_dir(provider.scratch()).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| {
            path.file_name().unwrap().to_string_lossy().starts_with("pulumi-kubernetes-")
        })
        .collect()
}

#[test]
fn a_missing_program_comes_with_a_way_to_install_it() {
    let provider = Launch::new(&Bed::new()).env("PATH", scratch_dir("empty")).start();
    construct(&provider, CHART, json!({"chart": "web"})).failed(&[
        "\"helm\" was not found",
        "helm.sh/docs",
        "helmPath",
    ]);
    construct(&provider, DIRECTORY, json!({"directory": "."}))
        .failed(&["\"kustomize\" was not found", "kustomizePath"]);
}

#[test]
fn a_chart_is_rendered_once_and_its_values_are_no_arguments() {
    // A CRD that another test adds would change what the chart is rendered with.
    let bed = Bed::on(ControlPlane::api_server_alone(Version::Current, &[]).into());
    let (provider, log) = spied(&bed, Tool::Helm3, "");
    write_chart(
        provider.scratch(),
        "web",
        &[("templates/a.yaml", &config_map("a", "v: {{ .Values.v }}"))],
    );
    for _ in 0..2 {
        let children =
            construct(&provider, CHART, json!({"chart": "web", "values": {"v": "hunter22"}}))
                .unwrap();
        assert_eq!(children[0].inputs["data"]["v"], "hunter22");
    }
    let log = fs::read_to_string(log).unwrap();
    assert_eq!(
        log.lines().map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>(),
        ["version", "template"]
    );
    assert!(!log.contains("hunter22"));
}

#[test]
fn names_and_paths_that_look_like_flags_stay_text() {
    for helm in HELMS {
        let provider = start(&Bed::new(), helm);
        let chart =
            write_chart(provider.scratch(), "web", &[("templates/a.yaml", &config_map("a", ""))]);
        fs::rename(chart, provider.scratch().join("--help $(x), 'y'")).unwrap();
        let inputs = json!({"chart": "--help $(x), 'y'"});
        assert_eq!(names(&construct(&provider, CHART, inputs).unwrap()), ["a"]);
        construct(&provider, CHART, json!({"chart": "--help $(x), 'y'", "name": "--help"}))
            .failed(&["invalid release name"]);
        construct(&provider, CHART, json!({"chart": "--help/x"}))
            .failed(&["Helm has no repository named \"--help\""]);
    }
}

#[test]
fn helm_and_its_files_go_when_the_update_is_cancelled_or_the_plugin_is_killed() {
    let bed = Bed::new();
    let hang =
        r#"[ "$1" = template ] && { trap ': > ended; exit' TERM; : > started; sleep 200 & wait; }"#;
    for is_killed in [false, true] {
        let (provider, _) = spied(&bed, Tool::Helm3, hang);
        write_chart(provider.scratch(), "web", &[]);
        let caller = provider.clone();
        let call = in_background(move || construct(&caller, CHART, json!({"chart": "web"})));
        until("Helm to start", || provider.scratch().join("started").exists());
        assert_eq!(
            fs::metadata(&temporary_folders(&provider)[0]).unwrap().permissions().mode() & 0o777,
            0o700
        );
        if is_killed {
            provider.process().signal(libc::SIGKILL);
            until("the temporary files to go", || temporary_folders(&provider).is_empty());
        } else {
            provider.cancel();
            call.wait().failed(&["cancelled"]);
        }
        until("Helm to end", || provider.scratch().join("ended").exists());
    }
}

/// Every path on Windows has one.
#[test]
fn a_release_installs_and_upgrades_with_a_colon_in_the_temporary_folder() {
    let (bed, folder) = (Bed::new(), testbed::scratch_dir("temporary").join("c:"));
    std::fs::create_dir(&folder).unwrap();
    let provider = Launch::new(&bed).tools(&[Tool::Helm3]).env("TMPDIR", &folder).start();
    let template = config_map("revision-{{ .Release.Revision }}", "");
    let chart = write_chart(provider.scratch(), "app", &[("templates/a.yaml", &template)]);
    let release = provider.resource("app").with_token("kubernetes:helm.sh/v3:Release");
    for revision in [1, 2] {
        release.up(json!({"name": "app", "chart": chart, "values": {"a": revision}})).unwrap();
        assert!(bed.get("v1", "ConfigMap", &format!("revision-{revision}")).is_some());
    }
}
