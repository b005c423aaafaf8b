//! A release archive, and the Helm and kustomize that it carries.

use std::ffi::OsString;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::json;
use testbed::{Bed, SDK_VERSION, Stack, repository, scratch_dir};

use super::*;
use crate::harness::Launch;

const PLUGIN: &str = "pulumi-resource-kubernetes";

const PROGRAM: &str = r#"
resources:
  chart:
    type: kubernetes:helm.sh/v4:Chart
    properties: {chart: ./charts/app, name: chart}
  release:
    type: kubernetes:helm.sh/v3:Release
    properties: {chart: ./charts/app, name: release}
  directory:
    type: kubernetes:kustomize/v2:Directory
    properties: {directory: .}
"#;

const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  helm: {{ .Capabilities.HelmVersion.Version }}
"#;

/// The archive that `TESTBED_ARCHIVE` names, or else one that has the plugin under test.
static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os("TESTBED_ARCHIVE").map(|it| fs::canonicalize(it).unwrap()).unwrap_or_else(|| {
        let mut package = Command::new(repository().join("scripts/package"));
        let output = package.arg(scratch_dir("dist")).arg(Plugin::Ours.path()).output().unwrap();
        assert!(output.status.success(), "{}", result(output).1);
        String::from_utf8(output.stdout).unwrap().trim().into()
    })
});

/// A new folder with the archive's files.
pub(super) fn unpack() -> PathBuf {
    let folder = scratch_dir("download");
    assert_eq!(run(Command::new("tar").arg("-xzf").arg(&*ARCHIVE).current_dir(&folder)).0, 0);
    folder
}

#[test]
fn an_archive_deploys_a_chart_a_release_and_a_kustomization_with_nothing_on_the_path() {
    let (bed, archive, download) = (Bed::new(), &*ARCHIVE, unpack());
    let mut verify = Command::new("sha256sum");
    let (code, said) =
        run(verify.args(["-c", "SHA256SUMS"]).current_dir(archive.parent().unwrap()));
    assert!(code == 0 && said.contains(archive.file_name().unwrap().to_str().unwrap()), "{said}");
    for program in [PLUGIN, "helm", "kustomize"] {
        let licences = fs::read_to_string(download.join(format!("licenses/{program}.txt")));
        assert!(licences.unwrap().contains("Apache License"), "{program}");
    }

    let stack = Stack::yaml(&bed, PROGRAM);
    assert!(!stack.dir.starts_with(repository()) && !download.starts_with(repository()));
    stack
        .write("charts/app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
        .write("charts/app/values.yaml", "{}")
        // Helm 3.19 fails for such a reference, and the Helm inside the Go plugin does not.
        .write("charts/app/values.schema.json", r#"{"$ref": "urn:example:values"}"#)
        .write("charts/app/templates/map.yaml", TEMPLATE)
        .write("kustomization.yaml", "helmCharts: [{name: app, releaseName: directory}]")
        .env("PATH", "");
    fs::remove_dir_all(stack.root.join(format!("home/plugins/resource-kubernetes-v{SDK_VERSION}")))
        .unwrap();
    let (code, said) = run(stack.command(download.join(PLUGIN)).arg("install"));
    assert!(code == 0 && said.contains("kubernetes-rust/helm"), "{said}");
    fs::remove_dir_all(download).unwrap();

    let up = stack.up();
    assert!(up.ok().warnings().is_empty(), "{}", up.output());
    let maps = bed.list("v1", "ConfigMap");
    for name in ["chart", "release", "directory"] {
        let map = maps.iter().find(|map| map["metadata"]["name"] == name).expect(name);
        assert!(map["data"]["helm"].as_str().unwrap().starts_with("v3."), "{map}");
    }
    stack.destroy().ok();
}

/// A folder with a kustomize whose one object says which folder that is, and which Helm it was given.
fn folder_of_programs(root: &Path, name: &str) -> PathBuf {
    let object = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {run: '$0 $*'}}"#;
    let folder = root.join(name);
    fs::create_dir(&folder).unwrap();
    for program in ["helm", "kustomize"].map(|program| folder.join(program)) {
        fs::write(&program, format!("#!/bin/sh\necho \"{object}\"")).unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder
}

#[test]
fn a_configured_program_comes_first_and_the_path_beats_the_archive_unless_pinned() {
    let root = scratch_dir("programs").canonicalize().unwrap();
    let [configured, path, archive] =
        ["configured", "path", "archive"].map(|name| folder_of_programs(&root, name));
    assert_eq!(run(Command::new("cp").arg(Plugin::Ours.path()).arg(&archive)).0, 0);
    symlink(archive.join(PLUGIN), root.join("link")).unwrap();
    let both =
        json!({"helmPath": configured.join("helm"), "kustomizePath": configured.join("kustomize")});

    for (config, on_path, is_pinned, expected) in [
        (json!({}), OsString::new(), false, &archive),
        (json!({}), path.clone().into(), false, &path),
        (json!({}), path.clone().into(), true, &archive),
        (both, path.clone().into(), true, &configured),
    ] {
        let provider = Launch::of(Plugin::At(root.join("link")))
            .env("PATH", on_path)
            .env("PULUMI_K8S_PREFER_BUNDLED", is_pinned.to_string())
            .config(config)
            .start();
        let built = provider.invoke("kubernetes:kustomize:directory", json!({"directory": "."}));
        let built = built.unwrap();
        let (line, folder) =
            (built["result"][0]["data"]["run"].as_str().unwrap(), expected.display());
        assert!(line.starts_with(&format!("{folder}/kustomize ")), "{line}");
        assert!(line.contains(&format!("--helm-command={folder}/helm ")), "{line}");
    }
}
