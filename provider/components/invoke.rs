//! The invokes with which the SDKs' own components get their objects.

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;

use provider_core::component::decoded::{self, Decoded};
use provider_core::component::{self, Scopes};
use provider_core::manifest::{self, Document};
use provider_core::object::{Json, Object};
use provider_core::value::Value;

use super::inputs::Inputs;
use super::sources::KUSTOMIZE_OUTPUT;
use super::{Context, Error, cluster_facts, template};
use crate::operation::Operation;
use crate::tools::kustomize::{self, Freedom};

/// Returns `{result: [object, …]}`, with what an object needs ahead of it.
pub async fn invoke(
    context: &Context<'_>,
    operation: &Operation,
    token: &str,
    arguments: &Value,
) -> Result<Value, Error> {
    operation.learn_secrets(arguments);
    let work = async {
        let (documents, namespace) = match token {
            "kubernetes:yaml:decode" => decode(operation, arguments)?,
            "kubernetes:kustomize:directory" => (build(context, operation, arguments).await?, None),
            "kubernetes:helm:template" => {
                template::render(context, operation, arguments.get("jsonOpts")).await?
            }
            _ => return Err(Error::Invalid(format!("this provider has no function {token:?}"))),
        };
        let mut objects = keep_objects(operation, documents);
        if let Some(namespace) = namespace {
            let scopes = scopes(context, operation, &objects).await?;
            decoded::set_default_namespace(&mut objects, &namespace, &scopes);
        }
        let (objects, decoded) = Decoded::ordered(objects);
        context.handouts.record(decoded);
        Ok(Value::Object([("result".into(), Json::Array(objects).into())].into()))
    };
    operation.within(work).await.map_err(Error::Stopped)?
}

fn decode(
    operation: &Operation,
    arguments: &Value,
) -> Result<(Vec<Document>, Option<String>), Error> {
    let mut read = Inputs::new(arguments);
    let (text, namespace) = (read.text_or_empty("text"), read.string("defaultNamespace"));
    if arguments.get("text").is_null() {
        read.findings.fail("text", "is required");
    }
    read.finish(operation)?;
    let text = text.unwrap_or_default();
    let documents = manifest::read_text("the manifest", text).map_err(|mut error| {
        if let Some(file) = file_with(text) {
            error.origin.source = file.to_string_lossy().into();
        }
        error
    })?;
    Ok((documents, namespace))
}

/// An SDK does not say which file it read, so errors name a file of the program that has that text.
fn file_with(text: &str) -> Option<PathBuf> {
    const MAX_FOLDERS: usize = 500;
    let mut folders = VecDeque::from([PathBuf::from(".")]);
    for _ in 0..MAX_FOLDERS {
        for entry in fs::read_dir(folders.pop_front()?).into_iter().flatten().flatten() {
            let (name, Ok(metadata)) = (entry.file_name(), entry.metadata()) else { continue };
            if metadata.is_dir()
                && name != "node_modules"
                && name != "venv"
                && !name.to_string_lossy().starts_with('.')
            {
                folders.push_back(entry.path());
            }
            // Python reads each CRLF as one character.
            let may_match = metadata.is_file()
                && (text.len()..=2 * text.len()).contains(&(metadata.len() as usize));
            if may_match
                && fs::read_to_string(entry.path())
                    .is_ok_and(|found| found.lines().eq(text.lines()))
            {
                return entry.path().strip_prefix(".").ok().map(PathBuf::from);
            }
        }
    }
    None
}

async fn build(
    context: &Context<'_>,
    operation: &Operation,
    arguments: &Value,
) -> Result<Vec<Document>, Error> {
    let mut read = Inputs::new(arguments);
    let directory = read.required("directory");
    read.finish(operation)?;
    let freedom =
        if context.config.kustomize_helm { Freedom::PluginsAndHelm } else { Freedom::OwnFiles };
    let output = context
        .tools
        .kustomize
        .build(&kustomize::target_for_web_url(directory).await?, freedom)
        .await?;
    Ok(manifest::read_bytes(KUSTOMIZE_OUTPUT, &output)?)
}

fn keep_objects(operation: &Operation, documents: Vec<Document>) -> Vec<Json> {
    component::rounding_warnings(&documents).for_each(|warning| operation.warn(warning));
    let (objects, others): (Vec<_>, Vec<_>) =
        documents.into_iter().partition(|document| document.object.gvk().is_some());
    for other in others {
        operation.warn(format!(
            "{}: this document is left out, because it lacks apiVersion or kind.",
            other.origin
        ));
    }
    objects.into_iter().map(|document| document.object).collect()
}

async fn scopes(
    context: &Context<'_>,
    operation: &Operation,
    objects: &[Json],
) -> Result<Scopes, Error> {
    let mut scopes = Scopes::default();
    let Some(cluster) = context.cluster else { return Ok(scopes) };
    // The cluster will say the same on every later run, and a child's name must not change then.
    objects.iter().for_each(|object| scopes.learn_crd(object));
    let kinds =
        objects.iter().filter(|object| object.namespace().is_none() && !manifest::is_list(object));
    match cluster_facts::add_scopes(
        context,
        operation,
        &mut scopes,
        kinds.filter_map(Object::gvk).collect(),
    )
    .await
    {
        Err(error) if cluster.has_answered() => Err(error.into()),
        // The cluster may not exist yet.
        _ => Ok(scopes),
    }
}
