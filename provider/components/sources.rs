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

pub(super) async fn config_file(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut read = Inputs::new(inputs);
    let file = read.required("file");
    report(read.findings, call)?;
    read_locations(context, call, &[file.into()]).await
}

pub(super) async fn config_group(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut read = Inputs::new(inputs);
    let (files, yaml, objects) = (read.strings("files"), read.text("yaml"), read.list("objs"));
    report(read.findings, call)?;

    let locations =
        files.iter().map(|file| expand(call, file)).collect::<Result<Vec<_>, _>>()?.concat();
    if !files.is_empty() && locations.is_empty() && yaml.is_none() && objects.is_empty() {
        return Err(Error::Invalid(
            "files: no pattern matches any file, as after a failed download or export. Restore the files. If the \
             group is meant to have no objects, so that any that it had are deleted, add a file that has \
             only a comment"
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

pub(super) async fn directory(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut read = Inputs::new(inputs);
    let directory = read.required("directory");
    report(read.findings, call)?;
    let output = context.kustomize.build(call, directory, Permissions::AnyFile).await?;
    to_drafts(call, manifest::read_bytes(KUSTOMIZE_OUTPUT, &output)?)
}

pub(super) const KUSTOMIZE_OUTPUT: &str = "the output of kustomize";

const DOWNLOADS_AHEAD: usize = 8;

pub(super) fn to_drafts(call: &Call, documents: Vec<Document>) -> Result<Vec<Draft>, Error> {
    component::rounding_warnings(&documents).for_each(|warning| call.warn(warning));
    Ok(Draft::from_documents(documents)?)
}

async fn read_locations(
    context: &Context<'_>,
    call: &Call,
    locations: &[String],
) -> Result<Vec<Draft>, Error> {
    let (mut reader, mut drafts) = (manifest::Reader::default(), Vec::new());
    let downloads = &context.run.downloads;
    for some in locations.chunks(DOWNLOADS_AHEAD) {
        // Downloads are kept. A file is read only once those before it have been within the limit.
        let urls =
            some.iter().filter(|location| url::parse(location).is_some_and(|url| url.has_host()));
        try_join_all(urls.map(|location| downloads.read(location))).await?;
        for location in some {
            let bytes = downloads.read(location).await?;
            manifest::check_is_not_blank(&url::shown(location), &bytes)?;
            drafts.extend(to_drafts(call, reader.read_bytes(&url::shown(location), &bytes)?)?);
        }
    }
    Ok(drafts)
}

/// The sorted matches of a pattern, and anything else as it is.
fn expand(call: &Call, file: &str) -> Result<Vec<String>, Error> {
    let Some(pattern) = as_pattern(file).filter(|_| url::parse(file).is_none()) else {
        return Ok(vec![file.into()]);
    };
    let matches = glob::glob(&pattern).map_err(|error| {
        Error::Invalid(format!("files: {file:?} is not a valid pattern: {}", error.msg))
    })?;
    let paths: Vec<_> = matches
        .map(|path| Ok(path?.to_string_lossy().into_owned()))
        .collect::<Result<_, glob::GlobError>>()
        .map_err(|error| SysError::io(format!("read {}", error.path().display()))(error.into()))?;
    if paths.is_empty() {
        call.warn(format!("No file matches {file:?}."));
    }
    Ok(paths)
}

/// Translates from the Go language's patterns, in which `**` is just `*`, `[^a]` negates and `\` escapes,
/// unless it separates folders.
fn as_pattern(file: &str) -> Option<String> {
    let (mut pattern, mut has_wildcard) = (String::new(), false);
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
