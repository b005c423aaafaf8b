//! The objects of `yaml/v2` ConfigFile and ConfigGroup, and of `kustomize/v2` Directory.

use futures_util::future::try_join_all;
use provider_core::component::{self, Draft};
use provider_core::manifest::{self, Document, Origin};
use provider_core::pulumi::value::Value;

use super::kustomize::Permissions;
use super::{Context, Error, report};
use crate::call::Call;
use crate::sys::{SysError, url};
use provider_core::pulumi::inputs::Inputs;

/// The objects in a ConfigFile's `file`.
pub(super) async fn config_file(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut input_reader = Inputs::new(inputs);
    let file = input_reader.required("file");
    report(input_reader.findings, call)?;
    read_locations(context, call, &[file.into()]).await
}

/// The objects in a ConfigGroup's `files`, `yaml` and `objs`, in that order.
pub(super) async fn config_group(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut input_reader = Inputs::new(inputs);
    let files = input_reader.strings("files");
    let yaml = input_reader.text_or_empty("yaml");
    let objects = input_reader.list("objs");
    report(input_reader.findings, call)?;

    let mut locations = Vec::new();
    let mut matched = Vec::new();
    let mut unmatched = Vec::new();
    for file in &files {
        let matches = expand_glob(file)?;
        if matches.is_empty() {
            unmatched.push(file);
        } else {
            matched.push(file);
        }
        locations.extend(matches);
    }
    for file in unmatched {
        // Programs list `*.yml` beside `*.yaml` in case somebody adds such a file. None is missing then.
        if matched.iter().any(|other| differ_only_in_extension(file, other)) {
            continue;
        }
        call.warn(format!("No file matches the pattern {file:?} in `files`."));
        context.run.state().note_unmatched_pattern(call.urn(), file);
    }
    if !files.is_empty() && locations.is_empty() && yaml.is_none() && objects.is_empty() {
        return Err(Error::Invalid(
            "files: no pattern matches any file, as after a failed download or export. Restore the files. If the group's objects are meant to be deleted, add a matching file that has only a comment"
                .into(),
        ));
    }
    let mut drafts = read_locations(context, call, &locations).await?;
    if let Some(yaml) = yaml {
        manifest::check_is_not_blank("the input yaml", yaml.as_bytes())?;
        let from_text = to_drafts(call, manifest::read_text("the input yaml", yaml)?)?;
        let is_secret = inputs.get("yaml").is_secret();
        drafts.extend(
            from_text.into_iter().map(|draft| if is_secret { draft.into_secret() } else { draft }),
        );
    }
    for (index, object) in objects.iter().enumerate() {
        let object = object.clone().secret_if(inputs.get("objs").is_secret());
        drafts.extend(Draft::from_value(&object, &Origin::new(&format!("objs[{index}]"))));
    }
    Ok(drafts)
}

/// The objects that kustomize builds from a Directory's `directory`.
pub(super) async fn directory(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut input_reader = Inputs::new(inputs);
    let directory = input_reader.required("directory");
    report(input_reader.findings, call)?;
    let output = context.kustomize.build(call, directory, Permissions::AnyFile).await?;
    to_drafts(call, manifest::read_bytes(KUSTOMIZE_OUTPUT, &output)?)
}

/// What messages call the text that kustomize has printed.
pub(super) const KUSTOMIZE_OUTPUT: &str = "the output of kustomize";

/// How many of a ConfigGroup's URLs are downloaded at once.
const DOWNLOADS_AHEAD: usize = 8;

/// Turns parsed documents into drafts of children, and warns of each number that Pulumi will round.
pub(super) fn to_drafts(call: &Call, documents: Vec<Document>) -> Result<Vec<Draft>, Error> {
    component::rounding_warnings(&documents).for_each(|warning| call.warn(warning));
    Ok(Draft::from_documents(documents)?)
}

/// Reads the objects in these files and URLs, in order.
async fn read_locations(
    context: &Context<'_>,
    call: &Call,
    locations: &[String],
) -> Result<Vec<Draft>, Error> {
    let mut reader = manifest::Reader::default();
    let mut drafts = Vec::new();
    let downloads = &context.run.downloads;
    for batch in locations.chunks(DOWNLOADS_AHEAD) {
        // Downloads are cached, so a batch's URLs can be fetched together first. A local file is read only
        // once those before it have turned out to be within the size limit.
        let urls =
            batch.iter().filter(|location| url::parse(location).is_some_and(|url| url.has_host()));
        try_join_all(urls.map(|location| downloads.read(location))).await?;
        for location in batch {
            let bytes = downloads.read(location).await?;
            manifest::check_is_not_blank(&url::redacted(location), &bytes)?;
            drafts.extend(to_drafts(call, reader.read_bytes(&url::redacted(location), &bytes)?)?);
        }
    }
    Ok(drafts)
}

fn differ_only_in_extension(pattern: &str, other: &str) -> bool {
    let without_extension = |pattern| std::path::Path::new(pattern).with_extension("");
    without_extension(pattern) == without_extension(other)
}

/// If `file` is a glob pattern, returns the sorted paths that match it. A URL or a plain path is returned as it is.
fn expand_glob(file: &str) -> Result<Vec<String>, Error> {
    let pattern = match as_pattern(file) {
        Some(pattern) if url::parse(file).is_none() => pattern,
        _ => return Ok(vec![file.into()]),
    };
    let matches = glob::glob(&pattern).map_err(|error| {
        Error::Invalid(format!("files: {file:?} is not a valid pattern: {}", error.msg))
    })?;
    let mut paths = Vec::new();
    for path in matches {
        let path = path.map_err(|error| {
            let to_sys_error = SysError::io(format!("read {}", error.path().display()));
            to_sys_error(error.into())
        })?;
        paths.push(path.to_string_lossy().into_owned());
    }
    Ok(paths)
}

/// Translates a glob of the Go language into one of the `glob` crate. Returns `None` if it has no wildcard.
///
/// In Go's syntax, `**` is just `*`, `[^a]` negates, and `\` escapes unless it separates folders.
fn as_pattern(file: &str) -> Option<String> {
    let mut pattern = String::new();
    let mut has_wildcard = false;
    let mut characters = file.chars().peekable();
    while let Some(character) = characters.next() {
        has_wildcard |= matches!(character, '*' | '?' | '[');
        match character {
            '\\' if !std::path::is_separator('\\') => {
                pattern += &glob::Pattern::escape(&String::from_iter(characters.next()))
            }
            '[' if characters.next_if_eq(&'^').is_some() => pattern += "[!",
            '*' if characters.peek() == Some(&'*') => {}
            _ => pattern.push(character),
        }
    }
    has_wildcard.then_some(pattern)
}

#[cfg(test)]
mod tests {
    use super::as_pattern;

    #[test]
    fn patterns_keep_their_meaning() {
        for (file, pattern) in [
            ("a/**/*.yaml", Some("a/*/*.yaml")),
            ("[^a]?.yaml", Some("[!a]?.yaml")),
            (r"\[x\]*", Some("[[]x[]]*")),
            (r"plain\*.yaml", None),
        ] {
            assert_eq!(as_pattern(file).as_deref(), pattern, "{file}");
        }
    }
}
