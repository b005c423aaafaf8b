//! Manifests: files of Kubernetes objects, read as kubectl reads them, and written back as YAML.

mod document;
mod encoding;
mod limits;
mod list;
pub mod order;
mod problem;
mod scalar;
mod scalars;
mod split;
mod stream;
mod usage;
mod yaml;

#[cfg(test)]
mod tests;

pub use document::{Document, ManifestError, Origin};
pub use limits::{MAX_ALIASED_VALUES, MAX_BYTES, MAX_DEPTH};
pub use list::{expand_lists, is_list};
pub(crate) use scalars::{Step, each_scalar};
pub(crate) use split::{Separator, split};

use k8s::object::Json;
use usage::Usage;

/// Reads manifests that count towards the limits together, such as the templates of one chart.
#[derive(Default)]
pub struct Reader(Usage);

impl Reader {
    /// Reads a file's bytes, in UTF-8, or in UTF-16 with a byte order mark. See [`Self::read_text`].
    pub fn read_bytes(
        &mut self,
        source: &str,
        bytes: &[u8],
    ) -> Result<Vec<Document>, ManifestError> {
        let origin = self.count(source, bytes.len())?;
        stream::read(&origin, &encoding::decode(&origin, bytes)?, &mut self.0)
    }

    /// Reads a stream of YAML documents or JSON values, each a map. Empty documents are skipped, and
    /// Lists are left whole: see [`expand_lists`]. `source` names the text in errors.
    pub fn read_text(&mut self, source: &str, text: &str) -> Result<Vec<Document>, ManifestError> {
        let origin = self.count(source, text.len())?;
        stream::read(&origin, &encoding::repair(&origin, text)?, &mut self.0)
    }

    /// Whether the last error was for the size of what has been read, or of what its aliases copy.
    pub fn is_over_limit(&self) -> bool {
        self.0.is_over_limit()
    }

    fn count(&mut self, source: &str, bytes: usize) -> Result<Origin, ManifestError> {
        let origin = Origin::new(source);
        self.0.count_text(bytes).map_err(|problem| origin.error(problem))?;
        Ok(origin)
    }
}

/// Fails for a file with nothing in it but white space and a byte order mark, as a failed download or
/// export leaves it. As an empty set of objects, it would have the engine delete all that it had before.
pub fn check_is_not_blank(source: &str, bytes: &[u8]) -> Result<(), ManifestError> {
    const IN_A_BLANK_FILE: &[u8] = b" \t\r\n\0\xEF\xBB\xBF\xBD\xFE\xFF";
    if bytes.iter().all(|byte| IN_A_BLANK_FILE.contains(byte)) {
        return Err(Origin::new(source).error(problem::Problem::Blank));
    }
    Ok(())
}

/// [`Reader::read_bytes`], for one manifest.
pub fn read_bytes(source: &str, bytes: &[u8]) -> Result<Vec<Document>, ManifestError> {
    Reader::default().read_bytes(source, bytes)
}

/// [`Reader::read_text`], for one manifest.
pub fn read_text(source: &str, text: &str) -> Result<Vec<Document>, ManifestError> {
    Reader::default().read_text(source, text)
}

/// Like [`read_text`], but hands each document over as soon as it is read, so also ahead of an error.
pub fn read_each(
    source: &str,
    text: &str,
    mut take: impl FnMut(Document),
) -> Result<(), ManifestError> {
    let mut reader = Reader::default();
    let origin = reader.count(source, text.len())?;
    stream::read_each(&origin, &encoding::repair(&origin, text)?, &mut reader.0, &mut take)
}

/// Reads YAML of any shape, as Helm reads a values file: the value of each document that has one.
pub fn read_values(source: &str, bytes: &[u8]) -> Result<Vec<Json>, ManifestError> {
    let mut reader = Reader::default();
    let origin = reader.count(source, bytes.len())?;
    let values = yaml::Reader::new(&mut reader.0).read(&encoding::decode(&origin, bytes)?);
    let values = values.map_err(|error| origin.at(error.line).error(error.problem))?;
    Ok(values.into_iter().map(|(_, value)| value).collect())
}

/// The first of [`read_values`], or null.
pub fn read_value(source: &str, text: &str) -> Result<Json, ManifestError> {
    Ok(read_values(source, text.as_bytes())?.into_iter().next().unwrap_or_default())
}

/// Writes one document in block style. Text that YAML 1.1 would take for something else is quoted.
pub fn to_yaml(value: &Json) -> String {
    let mut value = value.clone();
    scalar::normalize_numbers(&mut value);
    let mut options = serde_saphyr::SerializerOptions::default();
    // A line that is never folded shows up whole in a diff.
    options.folded_wrap_chars = usize::MAX;
    // Should the YAML writer fail, JSON is valid YAML too.
    serde_saphyr::to_string_with_options(&value, options).unwrap_or_else(|_| format!("{value:#}\n"))
}
