//! Render mode, which needs no cluster.

use serde_json::json;
use testbed::{Bed, Plugin, Stack};

use super::*;
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed};

fn files(directory: &Path) -> Vec<String> {
    let folders =
        ["0-crd", "1-manifest"].map(|folder| fs::read_dir(directory.join(folder)).unwrap());
    let paths = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut names: Vec<_> =
        paths.map(|path| path.strip_prefix(directory).unwrap().display().to_string()).collect();
    names.sort();
    names
}

#[test]
fn an_object_becomes_a_file_without_its_options() {
    let launch = |config| {
        Launch::of(Plugin::Ours).config(json!({"renderYamlToDirectory": "out"}).with(config))
    };
    let provider = launch(json!({})).start();
    let (resource, out) = (provider.resource("web"), provider.scratch().join("out"));
    let plain = objects::config_map("web", json!({"on": "yes"}));
    let inputs = plain
        .clone()
        .annotated("pulumi.com/skipAwait", "true")
        .with(json!({"pulumiOptions": {"patchForce": true}}));
    resource.preview(inputs.clone()).unwrap();
    assert!(!out.exists());
    resource.up(inputs.clone()).unwrap();
    assert_eq!(files(&out), ["1-manifest/v1-configmap-default-web.yaml"]);
    let written =
        provider_core::manifest::read_bytes("", &fs::read(out.join(&files(&out)[0])).unwrap())
            .unwrap();
    assert_eq!(written[0].object, plain.with(json!({"metadata": {"namespace": "default"}})));
    assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
    assert_eq!(
        resource.on(&launch(json!({"alwaysRender": true})).start()).diff(inputs).unwrap().change,
        Change::Update
    );
    resource.destroy().unwrap();
    assert_eq!(files(&out), [""; 0]);
    launch(json!({"context": "a"}))
        .try_start()
        .map(drop)
        .failed(&["context", "renderYamlToDirectory"]);
}

#[test]
fn our_files_have_gos_names_and_contents() {
    let rendered = [Plugin::Go, Plugin::Ours].map(|plugin| {
        let bed = Bed::new();
        let out = testbed::scratch_dir("rendered");
        let program = r#"
            new k8s.yaml.v2.ConfigFile("file", {file: "file.yaml"});
            new k8s.helm.v4.Chart("chart", {chart: "./chart", namespace: "shop"});"#;
        let stack = Stack::typescript(&bed, program);
        let widget =
            objects::object("example.com/v1", "Widget", "a").with(json!({"spec": {"size": 1}}));
        stack.write("file.yaml", manifest(&[widget, objects::crd("example.com", "Widget")]));
        stack.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
        stack.write("chart/templates/a.yaml", config_map("a", "release: {{ .Release.Name }}"));
        stack
            .config("kubernetes:renderYamlToDirectory", out.to_str().unwrap())
            .config("kubernetes:namespace", "default");
        stack.plugin(plugin).up().ok();
        assert!(bed.writes().is_empty());
        let read = |name: String| {
            let object =
                provider_core::manifest::read_bytes("", &fs::read(out.join(&name)).unwrap())
                    .unwrap()
                    .remove(0)
                    .object;
            (name, object)
        };
        files(&out).into_iter().map(read).collect::<Vec<_>>()
    });
    assert_eq!(rendered[0].len(), 3);
    assert_eq!(rendered[0], rendered[1]);
}
