//! The `sdk-gen` command.

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser};
use provider_core::manifest;
use sdk_gen::schema::{self, Sdks};
use sdk_gen::sdk::{self, Language};
use sdk_gen::{crd, facts, openapi};
use serde_json::Value;

/// Makes the Pulumi package schema and SDKs of the Kubernetes provider.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Print the package schema
    Schema(Sources),
    /// Generate SDKs with Pulumi's generators, which need Go
    Sdk {
        /// Where to write them: each goes in a folder named after its language
        #[arg(long, value_name = "FOLDER")]
        out: PathBuf,
        /// Only this language; may be repeated
        #[arg(long)]
        language: Vec<Language>,
        /// Use this package schema instead, such as an extension's from `pulumi package get-schema`
        #[arg(long, value_name = "FILE", conflicts_with_all = ["openapi", "crd"])]
        schema: Option<PathBuf>,
        #[command(flatten)]
        sources: Sources,
    },
}

#[derive(Args)]
struct Sources {
    /// Add the kinds of an OpenAPI document, as from `kubectl get --raw /openapi/v2`; may be repeated, oldest first
    #[arg(long, value_name = "FILE")]
    openapi: Vec<PathBuf>,
    /// Add the kinds of the CustomResourceDefinitions in a manifest; may be repeated
    #[arg(long, value_name = "FILE")]
    crd: Vec<PathBuf>,
}

/// Every error here is only printed.
type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Schema(sources) => Ok(writeln!(std::io::stdout(), "{:#}", sources.schema()?)?),
        Command::Sdk { out, language, schema, sources } => {
            let schema = schema.map_or_else(|| sources.schema(), |file| read_json(&file))?;
            for language in if language.is_empty() { Language::ALL.to_vec() } else { language } {
                let folder = out.join(language.name());
                eprintln!("Generating {}", folder.display());
                sdk::write(&folder, &sdk::generate(language, &schema)?)?;
            }
            Ok(())
        }
    }
}

impl Sources {
    fn schema(&self) -> Result<Value> {
        let mut api = facts::built_in();
        for file in &self.openapi {
            api.merge(
                openapi::read(&read_json(file)?)
                    .map_err(|invalid| format!("{}: {invalid}", file.display()))?,
            );
        }
        let mut crds = Vec::new();
        for file in &self.crd {
            let source = file.display().to_string();
            crds.extend(crd::among(&source, manifest::read_bytes(&source, &read(file)?)?)?);
        }
        api.merge(crd::read(&crds)?);
        api.prune();
        Ok(schema::base(&api, Sdks::Generated))
    }
}

fn read_json(file: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&read(file)?)
        .map_err(|cause| format!("{} is not JSON: {cause}", file.display()))?)
}

fn read(file: &Path) -> Result<Vec<u8>> {
    Ok(std::fs::read(file)
        .map_err(|cause| format!("could not read {}: {cause}", file.display()))?)
}
