//! Picks versions out of lock files and source code, without parsing their many formats.

use semver::Version;

use super::parse;

/// Each version that follows `before`. Blanks, quotes and case are ignored.
pub(super) fn mentioned(text: &str, before: &str) -> Vec<Version> {
    let kept: Vec<(usize, char)> = text
        .char_indices()
        .filter(|(_, character)| !character.is_whitespace() && !"\"'".contains(*character))
        .collect();
    let before: Vec<char> = before.chars().collect();
    let is_mention = |window: &&[(usize, char)]| {
        window.iter().zip(&before).all(|((_, found), wanted)| found.eq_ignore_ascii_case(wanted))
    };
    // The version is read from the text itself, where a blank or a quote still ends it.
    let version_after = |window: &[(usize, char)]| {
        let rest = &text[window[before.len()].0..];
        let is_of_version = |it: char| it.is_ascii_alphanumeric() || "-+.".contains(it);
        let (word, after) = rest.split_at(rest.find(|it| !is_of_version(it)).unwrap_or(rest.len()));
        let is_range = ["- ", "||"].iter().any(|it| after.trim_start_matches(' ').starts_with(it));
        parse(word.trim_end_matches(".tgz")).filter(|_| !is_range)
    };
    kept.windows(before.len() + 1).filter(is_mention).filter_map(version_after).collect()
}

/// Whether the text has this name as a whole, outside a `#` comment. Case is ignored, and `_` is `-`.
pub(super) fn names(text: &str, name: &str) -> bool {
    let (text, name) = (text.to_lowercase().replace('_', "-"), name.to_lowercase());
    let is_of_name = |character: char| character.is_alphanumeric() || "-.".contains(character);
    text.lines().filter_map(|line| line.split('#').next()).any(|line| {
        line.match_indices(&name).any(|(at, _)| {
            !line[..at].ends_with(is_of_name) && !line[at + name.len()..].starts_with(is_of_name)
        })
    })
}
