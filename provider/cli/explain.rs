//! `explain`: the rules of a wait, applied once to saved objects.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use k8s::object::{Json, Object, ObjectRef};
use provider_core::expression::Expression;
use provider_core::manifest::{self, Document};
use provider_core::options::{Definition, Layer, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::readiness::related::{Answer, Query, Relation, Summary};
use provider_core::readiness::{Context, Logs, Note, Readiness, Related, Report, Verdict, judge};

use super::{Error, say};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An expression that must hold. [default: the object's pulumi.com/waitFor annotation, or else `ready`]
    #[arg(long, value_name = "EXPR")]
    wait_for: Vec<String>,
    /// An expression that means failure. [default: the object's pulumi.com/failWhen annotation]
    #[arg(long, value_name = "EXPR")]
    fail_when: Vec<String>,
    /// Objects or lists of them, in YAML or JSON. `-` is standard input
    file: PathBuf,
}

/// Prints a verdict for each object, and succeeds if all are ready.
pub(super) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let flags = read_flags(arguments)?;
    let documents = read_objects(&arguments.file)?;
    // All input is checked first, so that bad input never comes with half an answer.
    let mut cases = Vec::new();
    for document in &documents {
        cases.push((&document.object, name_of(document)?, options_of(document, &flags)?));
    }
    let mut all_ready = true;
    for (object, name, options) in cases {
        let verdict = judge_among(object, &options, &documents);
        all_ready &= verdict.readiness == Readiness::Ready;
        say(describe(&name, &verdict));
    }
    Ok(if all_ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Reads `--wait-for` and `--fail-when` as options.
fn read_flags(arguments: &Arguments) -> Result<Layer, Error> {
    let mut flags = Layer::default();
    let given =
        [(Options::WAIT_FOR, &arguments.wait_for), (Options::FAIL_WHEN, &arguments.fail_when)];
    for (option, texts) in given.into_iter().filter(|(_, texts)| !texts.is_empty()) {
        // A single text may itself be a JSON list, as in an annotation.
        let value = match &texts[..] {
            [list] if list.starts_with('[') => Json::from(list.as_str()),
            texts => texts.into(),
        };
        flags = flags.or(&parse_option(option, value)?);
    }
    Ok(flags)
}

/// A layer of options that sets just this option to this value.
fn parse_option(option: Definition, value: Json) -> Result<Layer, Error> {
    let mut findings = Findings::default();
    let layer =
        Layer::of_map(&Value::from(serde_json::json!({option.name: value})), "", &mut findings);
    match findings.failures.pop() {
        Some(failure) => Err(Error::BadOption(failure)),
        None => Ok(layer),
    }
}

/// The `waitFor` and `failWhen` for one object: those of the flags, or else those of its annotations.
///
/// Other options, `skipAwait` among them, are left out, since the question is whether the object is ready.
fn options_of(document: &Document, flags: &Layer) -> Result<Options, Error> {
    let mut all = flags.clone();
    for option in [Options::WAIT_FOR, Options::FAIL_WHEN] {
        if !flags.sets(option)
            && let Some(text) = document.object.annotation(&option.annotation())
        {
            let annotated = parse_option(option, text.into())
                .map_err(|problem| document.origin.error(problem.to_string()))?;
            all = all.or(&annotated);
        }
    }
    let mut options = Options::from(all);
    if options.wait_for.is_empty() {
        options.wait_for.push(Expression::Ready);
    }
    Ok(options)
}

/// Reads the objects in a file, or on standard input if the path is `-`. A List gives its items.
fn read_objects(path: &Path) -> Result<Vec<Document>, Error> {
    let is_standard_input = path == Path::new("-");
    let source =
        if is_standard_input { "standard input".into() } else { path.display().to_string() };
    let bytes = if is_standard_input {
        read_limited(io::stdin())
    } else {
        File::open(path).and_then(read_limited)
    };
    let bytes = bytes.map_err(|cause| Error::Unreadable { name: source.clone(), cause })?;
    let documents = manifest::expand_lists(manifest::read_bytes(&source, &bytes)?)?;
    // A `kubectl get` that has failed leaves nothing in the pipe, and that must not pass for ready.
    if documents.is_empty() {
        return Err(Error::NoObjects(source));
    }
    Ok(documents)
}

/// Reads at most one byte more than a manifest may have, which is enough for the parser to refuse it.
fn read_limited(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(manifest::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The kind and name by which the output calls this object.
fn name_of(document: &Document) -> Result<ObjectRef, Error> {
    let object = &document.object;
    let not_an_object = || document.origin.error("an object needs an apiVersion and a kind");
    Ok(ObjectRef {
        gvk: object.gvk().ok_or_else(not_an_object)?,
        namespace: object.namespace().map(Into::into),
        name: object.name().unwrap_or("(unnamed)").into(),
    })
}

/// Judges one object. The other documents stand in for the cluster when a rule asks for related objects, so a
/// Deployment's pods explain it if they are in the input.
fn judge_among(object: &Json, options: &Options, documents: &[Document]) -> Verdict {
    let mut related = Related::default();
    loop {
        let verdict = judge(object, options, Context::without_wait(&related));
        let unanswered: Vec<_> =
            verdict.queries.keys().filter(|query| !related.answers.contains_key(query)).collect();
        if unanswered.is_empty() {
            return verdict;
        }
        for query in unanswered {
            related
                .answers
                .insert(query.clone(), answer_from(documents, query, object.namespace()));
        }
    }
}

/// Answers a rule's query with the documents that are in this namespace, or in none.
fn answer_from(
    documents: &[Document],
    query: &Query,
    namespace: Option<&str>,
) -> Answer<Vec<Arc<Summary>>> {
    let mut found = Vec::new();
    for Document { object, .. } in documents {
        let is_in_scope = object.namespace().is_none() || object.namespace() == namespace;
        if is_in_scope && matches_query(object, query) {
            found.push(Arc::new(query.relation.summarize(object)));
        }
    }
    if found.is_empty() {
        return Answer::Unavailable(format!(
            "the input has no {} for it",
            query.relation.gvk().kind
        ));
    }
    Answer::Found(found)
}

/// Whether a list of the cluster would return this object for the query.
fn matches_query(object: &Json, query: &Query) -> bool {
    let is_of_kind =
        object.gvk().is_some_and(|gvk| gvk.group_kind() == query.relation.gvk().group_kind());
    let is_unwanted_event = query.relation == Relation::Warnings && object["type"] != "Warning";
    is_of_kind && !is_unwanted_event && query.relation.keys(object).contains(&query.key)
}

/// The line that is printed for one object.
fn describe(name: &ObjectRef, verdict: &Verdict) -> String {
    let reason = || {
        Report { object: name, verdict, logs: &Logs::new(), redactor: &Default::default() }
            .explanation()
    };
    match verdict.readiness {
        Readiness::Waiting(_) => format!("{name}: not ready: {}", reason()),
        Readiness::Failed(_) => format!("{name}: failed: {}", reason()),
        Readiness::Ready => {
            let mut line = format!("{name}: ready");
            for Note::Info(note) | Note::Warning(note) in &verdict.notes {
                line += ": ";
                line += note;
            }
            line
        }
    }
}
