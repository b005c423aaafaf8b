//! Picks versions out of lock files and source code, without parsing their many formats.

use semver::Version;

use super::parse;

/// Finds each exact version that directly follows `before` in the text. Blanks, quotes and case are ignored in
/// looking for `before`.
pub(super) fn versions_after(text: &str, before: &str) -> Vec<Version> {
    // The characters that count, each with its offset in the text.
    let significant: Vec<(usize, char)> = text
        .char_indices()
        .filter(|(_, character)| !character.is_whitespace() && !"\"'".contains(*character))
        .collect();
    let before: Vec<char> = before.chars().collect();
    let mut versions = Vec::new();
    for window in significant.windows(before.len() + 1) {
        let starts_with_before = window
            .iter()
            .zip(&before)
            .all(|((_, found), wanted)| found.eq_ignore_ascii_case(wanted));
        if starts_with_before {
            // The version is read from the text itself, where a blank or a quote still ends it.
            let (version_offset, _) = window[before.len()];
            versions.extend(leading_version(&text[version_offset..]));
        }
    }
    versions
}

/// The version that the text starts with, unless it is the start of a range such as `4.1.0 - 4.9.0`.
fn leading_version(text: &str) -> Option<Version> {
    let is_of_version =
        |character: char| character.is_ascii_alphanumeric() || "-+.".contains(character);
    let end = text.find(|character| !is_of_version(character)).unwrap_or(text.len());
    let (word, rest) = text.split_at(end);
    let rest = rest.trim_start_matches(' ');
    if rest.starts_with("- ") || rest.starts_with("||") {
        return None;
    }
    parse(word.trim_end_matches(".tgz"))
}

/// Whether the text has this name as a whole word, outside a `#` comment. Case is ignored, and `_` counts as `-`.
pub(super) fn contains_name(text: &str, name: &str) -> bool {
    let text = text.to_lowercase().replace('_', "-");
    let name = name.to_lowercase();
    let is_of_name = |character: char| character.is_alphanumeric() || "-.".contains(character);
    text.lines().filter_map(|line| line.split('#').next()).any(|line| {
        line.match_indices(&name).any(|(at, _)| {
            !line[..at].ends_with(is_of_name) && !line[at + name.len()..].starts_with(is_of_name)
        })
    })
}
