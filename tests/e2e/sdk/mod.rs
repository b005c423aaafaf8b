//! The package schema, the generated SDKs, the helpers for the official SDKs, and typed CRDs.

mod committed;
mod csharp;
mod helpers;
mod official;
mod old_versions;
mod programs;
mod schema;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use sdk_gen::sdk::{self, Language};
use serde_json::Value;
use sha2::{Digest, Sha256};
use testbed::{Bed, Stack, Tool};

fn generate(language: Language, schema: &Value) -> sdk::Files {
    Tool::SdkGenerators.dir();
    sdk::generate(language, schema).unwrap_or_else(|error| panic!("{error}"))
}

/// Applies the project's `crd.yaml`.
fn install_crd(bed: &Bed, stack: &Stack) {
    let crd = fs::read_to_string(stack.dir.join("crd.yaml")).unwrap();
    bed.apply(provider_core::manifest::read_value("crd.yaml", &crd).unwrap());
}

/// A folder in the test bed's cache, which `fill` makes once for each set of `inputs`.
fn cached(name: &str, inputs: &[&[u8]], fill: impl FnOnce(&Path)) -> PathBuf {
    let hash = inputs
        .iter()
        .fold(Sha256::new(), |hash, input| hash.chain_update(Sha256::digest(input)))
        .finalize();
    let all = Tool::Pulumi.dir().with_file_name("generated").join(name);
    let folder = all.join(&format!("{hash:x}")[..16]);
    fs::create_dir_all(&all).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let done = folder.with_extension("done");
    if !done.exists() {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        fill(&folder);
        File::create(done).unwrap();
    }
    folder
}

/// Whether the command succeeded, and all that it printed.
fn attempt(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    )
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let (success, output) = attempt(command);
    assert!(success, "{command:?} failed:\n{output}");
    output
}
