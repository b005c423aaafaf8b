//! Makes an SDK from a package schema, by running Pulumi's own generators, which are Go libraries.

mod csharp;
mod files;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub use self::files::Files;
use crate::facts;
use crate::schema::{self, BASE, Sdks};

/// This file marks a folder that sdk-gen wrote, and may therefore replace.
const MARKER: &str = ".sdk-gen";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Language {
    TypeScript,
    Python,
    CSharp,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "could not run `go`, which Pulumi's generators need: {0}. To install it, see https://go.dev/doc/install"
    )]
    NoGo(io::Error),
    #[error("Pulumi's generator failed:\n{0}")]
    Generator(String),
    #[error(
        "Pulumi's C# generator can't make extensions. Pass the CRDs with --crd instead, to add them to the SDK"
    )]
    CSharpExtension,
    #[error("{0} holds files that sdk-gen did not write. Move them away, or choose another --out")]
    NotOurs(PathBuf),
    #[error("could not write {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
}

impl Language {
    pub const ALL: [Self; 3] = [Self::TypeScript, Self::Python, Self::CSharp];

    pub fn name(self) -> &'static str {
        match self {
            Self::TypeScript => "typescript",
            Self::Python => "python",
            Self::CSharp => "csharp",
        }
    }

    /// The Go module that runs this language's generator.
    fn generator(self) -> [(&'static str, &'static str); 4] {
        macro_rules! module {
            ($folder:literal: $($file:literal),*) => { [$(($file, include_str!(concat!($folder, $file)))),*] };
        }
        match self {
            Self::CSharp => {
                module!("../../codegen/dotnet/": "go.mod", "go.sum", "main.go", "languages.go")
            }
            _ => module!("../../codegen/": "go.mod", "go.sum", "main.go", "languages.go"),
        }
    }
}

/// The first run downloads and compiles the generator. Go's own cache keeps it after that.
pub fn generate(language: Language, schema: &Value) -> Result<Files, Error> {
    let base = schema::base(&facts::built_in(), Sdks::Official);
    let mut request = json!({"language": language.name(), "schema": schema, "base": base});
    match language {
        Language::CSharp if schema.get("extensionParameterization").is_some() => {
            Err(Error::CSharpExtension)
        }
        Language::CSharp => {
            csharp::remove_structured_config(&mut request["schema"]);
            let placeholders = csharp::Placeholders::substitute_in(&mut request["schema"]);
            let mut files = run_generator(language, &request)?;
            placeholders.restore_in(&mut files);
            csharp::add_base_class(&mut files, schema);
            Ok(files)
        }
        Language::Python if schema["name"] == BASE => {
            run_generator(language, &request).map(share_registration)
        }
        Language::Python | Language::TypeScript => run_generator(language, &request),
    }
}

fn run_generator(language: Language, request: &Value) -> Result<Files, Error> {
    let module =
        tempfile::tempdir().map_err(|cause| Error::Write { path: std::env::temp_dir(), cause })?;
    let request = request.to_string();
    for (name, content) in
        language.generator().into_iter().chain([("request.json", request.as_str())])
    {
        write_file(&module.path().join(name), content.as_bytes())?;
    }
    let mut go = Command::new("go");
    // With -trimpath the build is cached wherever the module is.
    go.args(["run", "-trimpath", "-gcflags=all=-dwarf=false", "."]).current_dir(&module);
    go.env("CGO_ENABLED", "0").env("GOWORK", "off");
    let output = File::open(module.path().join("request.json"))
        .and_then(|request| go.stdin(request).output());
    let output = output.map_err(Error::NoGo)?;
    if !output.status.success() {
        return Err(Error::Generator(String::from_utf8_lossy(&output.stderr).into_owned()));
    }
    let garbled = |cause: &dyn std::error::Error| {
        Error::Generator(format!("its output can't be read: {cause}"))
    };
    let encoded: BTreeMap<String, Option<String>> =
        serde_json::from_slice(&output.stdout).map_err(|cause| garbled(&cause))?;
    let decode = |content: Option<String>| BASE64_STANDARD.decode(content.unwrap_or_default());
    encoded
        .into_iter()
        .map(|(path, content)| Ok((path, decode(content).map_err(|cause| garbled(&cause))?)))
        .collect()
}

/// Python's runtime refuses a second package that registers the same tokens at the same version.
fn share_registration(mut files: Files) -> Files {
    for (_, content) in files.iter_mut().filter(|(path, _)| path.ends_with("/_utilities.py")) {
        content.extend_from_slice(include_bytes!("../../overlays/utilities.py.txt"));
    }
    files
}

/// Makes `folder` hold just `files`. It must be missing, empty, or the result of an earlier call.
pub fn write(folder: &Path, files: &Files) -> Result<(), Error> {
    if folder.join(MARKER).exists() {
        fs::remove_dir_all(folder)
            .map_err(|cause| Error::Write { path: folder.to_owned(), cause })?;
    } else if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::NotOurs(folder.to_owned()));
    }
    write_file(
        &folder.join(MARKER),
        b"sdk-gen wrote this folder, and replaces all of it on each run.\n",
    )?;
    files.iter().try_for_each(|(path, content)| write_file(&folder.join(path), content))
}

fn write_file(path: &Path, content: &[u8]) -> Result<(), Error> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.map_err(|cause| Error::Write { path: path.to_owned(), cause })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_that_sdk_gen_wrote_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        let sdk = root.path().join("sdk");
        let only = |name: &str| Files::from([(name.to_owned(), Vec::new())]);
        write(&sdk, &only("a/old.ts")).unwrap();
        write(&sdk, &only("new.ts")).unwrap();
        assert!(sdk.join("new.ts").exists() && !sdk.join("a").exists());

        assert!(matches!(write(root.path(), &only("other.ts")), Err(Error::NotOurs(_))));
        assert!(sdk.join("new.ts").exists() && !root.path().join("other.ts").exists());
    }
}
