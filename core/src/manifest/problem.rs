//! What can be wrong with a manifest. No message quotes a value, since any of them may be a secret.

use super::limits::{MAX_ALIASED_BYTES, MAX_ALIASED_VALUES, MAX_BYTES, MAX_DEPTH};

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("it is over the limit of {} MiB; split it up", MAX_BYTES >> 20)]
    TooLarge,
    #[error("maps and lists are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("anchors and aliases copy more than the limit of {MAX_ALIASED_VALUES} values or {} MiB", MAX_ALIASED_BYTES >> 20)]
    TooManyAliases,

    #[error(
        "it is empty, as after a failed download or export. Restore it. If its objects are meant to be deleted, put a comment such as `# No objects` in it"
    )]
    Blank,
    #[error("this is not UTF-8 text; save the file as UTF-8")]
    InvalidUtf8,
    #[error("this UTF-16 text is damaged or cut short; restore the file, and save it as UTF-8")]
    InvalidUtf16,
    #[error("this has a NUL character, so it may be in UTF-16 or UTF-32; save the file as UTF-8")]
    NulCharacter,
    #[error(
        "the file is in UTF-16, and the SDK read it as UTF-8; save it as UTF-8, or use yaml/v2"
    )]
    Utf16ReadAsUtf8,

    #[error("only a comment may follow `---` on its line")]
    TextAfterSeparator,
    #[error("a second document starts here; put a `---` line before it")]
    MissingSeparator,
    #[error("expected a map of keys and values, but this document is a list")]
    DocumentIsList,
    #[error("expected a map of keys and values, but this document is a single value")]
    DocumentIsScalar,
    #[error("items[{0}] is not a map")]
    ItemIsNotMap(usize),

    #[error("invalid JSON: {0}")]
    InvalidJson(String),
    #[error("invalid YAML: {0}")]
    InvalidYaml(String),
    #[error(
        "YAML readers disagree on the invisible separators U+2028 and U+2029; \
         remove this one, or write it as \\u2028 or \\u2029 in double quotes"
    )]
    UnicodeSeparator,
    #[error("an anchor contains itself")]
    RecursiveAnchor,
    #[error("`<<` takes a map or a list of maps")]
    InvalidMerge,

    #[error("a key is empty or null; put it in quotes")]
    NullKey,
    #[error("a key is a map or a list; is this a template that was not rendered?")]
    CollectionKey,
    #[error("JSON has no infinity or NaN; put the value in quotes")]
    NotFinite,
    #[error("the value is not of the type that its `!!` tag names")]
    WrongTag,
    #[error("a `!!binary` value must be UTF-8 text in base64")]
    InvalidBinary,
}

/// A problem, and its line within the text that was being read.
pub(super) struct LineError {
    pub line: usize,
    pub problem: Problem,
}

/// The number of the line on which `prefix` ends.
pub(super) fn line_after(prefix: &[u8]) -> usize {
    1 + prefix.iter().filter(|byte| **byte == b'\n').count()
}
