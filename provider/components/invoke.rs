//! The invokes with which the SDKs' own components get their objects.

use k8s::object::{Json, Object};
use provider_core::component::decoded::{self, Collector};
use provider_core::component::{self, Scopes};
use provider_core::manifest::{self, Document};
use provider_core::pulumi::value::Value;

use super::kustomize::{self, Permissions};
use super::sources::KUSTOMIZE_OUTPUT;
use super::{Context, Error, chart_v3, discovery, report};
use crate::call::Call;
use provider_core::pulumi::inputs::Inputs;

/// Runs the function with this token, and returns the objects that it finds, each encoded by `encode`. An object
/// comes after those that it needs, such as its Namespace.
pub async fn invoke<T>(
    context: &Context<'_>,
    call: &Call,
    token: &str,
    arguments: Value,
    encode: fn(&Json) -> T,
) -> Result<Vec<T>, Error> {
    call.learn_secrets(&arguments);
    let work = async {
        let mut found = InvokeOutput::new(encode, context.run.config.invokes_omit_nulls);
        match token {
            "kubernetes:yaml:decode" => decode(context, call, &arguments, &mut found).await?,
            "kubernetes:kustomize:directory" => {
                found.extend(build_kustomization(context, call, &arguments).await?)
            }
            "kubernetes:helm:template" => {
                let (mut documents, namespace) =
                    chart_v3::render(context, call, arguments.get("jsonOpts")).await?;
                if let Some(namespace) = namespace {
                    set_default_namespace(context, call, &mut documents, &namespace).await?;
                }
                found.extend(documents);
            }
            _ => return Err(Error::Invalid(format!("this provider has no function {token:?}"))),
        }
        // The arguments may hold the whole text of a large manifest.
        drop(arguments);
        for warning in found.rounding_warnings.iter().chain(&found.left_out_warnings) {
            call.warn(warning);
        }
        let (objects, decoded) = found.objects.ordered();
        context.run.state().note_decoded(decoded);
        Ok(objects)
    };
    call.budget.within(work).await.map_err(Error::Stopped)?
}

/// Collects the objects of an invoke, and the warnings about its documents.
struct InvokeOutput<T> {
    objects: Collector<T>,
    omits_nulls: bool,
    rounding_warnings: Vec<String>,
    left_out_warnings: Vec<String>,
}

impl<T> InvokeOutput<T> {
    fn new(encode: fn(&Json) -> T, omits_nulls: bool) -> Self {
        Self {
            objects: Collector::new(encode),
            omits_nulls,
            rounding_warnings: Vec::new(),
            left_out_warnings: Vec::new(),
        }
    }

    /// Adds the document's object, or a warning if the document is no Kubernetes object.
    fn add(&mut self, mut document: Document) {
        if self.omits_nulls {
            decoded::remove_null_fields(&mut document.object);
        }
        self.rounding_warnings
            .extend(component::rounding_warnings(std::slice::from_ref(&document)));
        match document.object.gvk() {
            Some(_) => self.objects.add(document.object),
            None => self.left_out_warnings.push(format!(
                "{}: this document is left out, because it lacks apiVersion or kind.",
                document.origin
            )),
        }
    }

    fn extend(&mut self, documents: Vec<Document>) {
        documents.into_iter().for_each(|document| self.add(document));
    }
}

/// `kubernetes:yaml:decode`: adds to `found` the objects in the argument `text`.
async fn decode<T>(
    context: &Context<'_>,
    call: &Call,
    arguments: &Value,
    found: &mut InvokeOutput<T>,
) -> Result<(), Error> {
    // An SDK does not say which file it read.
    const SOURCE: &str = "the manifest";
    let mut input_reader = Inputs::new(arguments);
    let text = input_reader.text_or_empty("text");
    let namespace = input_reader.string("defaultNamespace");
    if arguments.get("text").is_null() {
        input_reader.findings.fail("text", "is required");
    }
    report(input_reader.findings, call)?;
    let text = text.unwrap_or_default();
    manifest::check_is_not_blank(SOURCE, text.as_bytes())?;
    let Some(namespace) = namespace else {
        return Ok(manifest::read_each(SOURCE, text, |document| found.add(document))?);
    };
    // The last document may be the CRD that gives the scope of the first.
    let mut documents = manifest::read_text(SOURCE, text)?;
    set_default_namespace(context, call, &mut documents, &namespace).await?;
    found.extend(documents);
    Ok(())
}

/// `kubernetes:kustomize:directory`: the documents that kustomize builds from the argument `directory`.
async fn build_kustomization(
    context: &Context<'_>,
    call: &Call,
    arguments: &Value,
) -> Result<Vec<Document>, Error> {
    let mut input_reader = Inputs::new(arguments);
    let directory = input_reader.required("directory");
    report(input_reader.findings, call)?;
    let permissions = if context.run.config.kustomize_helm {
        Permissions::PluginsAndHelm
    } else {
        Permissions::OwnFiles
    };
    let target = kustomize::target_for_web_url(call, directory).await?;
    let output = context.kustomize.build(call, &target, permissions).await?;
    Ok(manifest::read_bytes(KUSTOMIZE_OUTPUT, &output)?)
}

/// Puts each object of a namespaced kind that has no namespace into `namespace`.
async fn set_default_namespace(
    context: &Context<'_>,
    call: &Call,
    documents: &mut [Document],
    namespace: &str,
) -> Result<(), Error> {
    let scopes = find_scopes(context, call, documents).await?;
    let objects = documents.iter_mut().map(|document| &mut document.object);
    decoded::set_default_namespace(objects, namespace, &scopes);
    Ok(())
}

/// Finds out which kinds are namespaced, among the objects that have no namespace.
async fn find_scopes(
    context: &Context<'_>,
    call: &Call,
    documents: &[Document],
) -> Result<Scopes, Error> {
    let mut scopes = Scopes::default();
    if context.cluster().is_none() {
        return Ok(scopes);
    }
    // A CRD among the documents says what the cluster will say on every later run. Using it now keeps a
    // child's name from changing then.
    for document in documents {
        scopes.learn_crd(&document.object);
    }
    let objects = documents.iter().map(|document| &document.object);
    let kinds: Vec<_> = objects
        .filter(|object| object.namespace().is_none() && !manifest::is_list(object))
        .filter_map(Object::gvk)
        .collect();
    discovery::add_scopes(context, call, &mut scopes, kinds).await?;
    Ok(scopes)
}
