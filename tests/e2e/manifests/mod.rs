//! Files, kustomizations and charts: the invokes, the components and render mode.

mod capabilities;
mod chart_cache;
mod charts;
mod construct;
mod convergence;
mod engine_charts;
mod files;
mod limits;
mod programs;
pub mod releases;
mod rendering;
mod repositories;
mod retries;
mod secrets;
mod target_version;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testbed::{Bed, Tool};

use crate::harness::{Failure, Launch, Provider};

const CHART: &str = "kubernetes:helm.sh/v4:Chart";
const CONFIG_FILE: &str = "kubernetes:yaml/v2:ConfigFile";
const CONFIG_GROUP: &str = "kubernetes:yaml/v2:ConfigGroup";
const DIRECTORY: &str = "kubernetes:kustomize/v2:Directory";

const HELMS: [Tool; 2] = [Tool::Helm3, Tool::Helm4];

fn start(bed: &Bed, tool: Tool) -> Provider {
    Launch::new(bed).tools(&[tool]).start()
}

fn write(dir: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

fn write_script(dir: &Path, name: &str, body: &str) -> PathBuf {
    let path = write(dir, name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Writes the chart `<dir>/<name>`, of version 1.0.0.
fn write_chart(dir: &Path, name: &str, files: &[(&str, &str)]) -> PathBuf {
    let chart = dir.join(name);
    write(&chart, "Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
    for (file, content) in files {
        write(&chart, file, content);
    }
    chart
}

/// A ConfigMap as YAML. `data` is the inside of a flow map, and may be a template.
fn config_map(name: &str, data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata: {{ {data} }}\n")
}

fn manifest(objects: &[Value]) -> String {
    objects.iter().map(provider_core::manifest::to_yaml).collect::<Vec<_>>().join("---\n")
}

fn text_asset(text: &str) -> Value {
    json!({"4dabf18193072939515e22adb298388d": "c44067f5952c0a294b673a41bacd8c17", "text": text})
}

/// The invoke behind `helm.v3.Chart`.
fn template(provider: &Provider, options: Value) -> Result<Vec<Value>, Failure> {
    objects(provider.invoke("kubernetes:helm:template", json!({"jsonOpts": options.to_string()})))
}

fn objects(reply: Result<Value, Failure>) -> Result<Vec<Value>, Failure> {
    Ok(reply?["result"].as_array().expect("a result").clone())
}

/// `[<namespace>/]<name>` of each object, as the SDKs name their children.
fn ids(objects: &[Value]) -> Vec<String> {
    let id = |metadata: &Value| match (
        metadata["namespace"].as_str(),
        metadata["name"].as_str().unwrap(),
    ) {
        (Some(namespace), name) => format!("{namespace}/{name}"),
        (None, name) => name.to_owned(),
    };
    objects.iter().map(|object| id(&object["metadata"])).collect()
}

fn said(provider: &Provider, needle: &str) -> bool {
    provider.messages().iter().any(|message| message.text.contains(needle))
}
