//! Shows a long text by the parts that have changed.

use similar::{Algorithm, ChangeTag, DiffOp, capture_diff_slices, group_diff_ops};

use super::essential;

/// A text of one line that is longer than this is shown only in parts.
const MAX_CHARACTERS: usize = 200;

/// How many unchanged lines are shown before and after a changed one.
const CONTEXT_LINES: usize = 2;

/// The same for the words of a long line.
const CONTEXT_WORDS: usize = 4;

/// A longer word is compared in pieces of so many bytes.
const MAX_WORD: usize = 40;

/// One line of a preview.
pub struct Line {
    pub text: String,
    pub is_essential: bool,
}

pub fn is_long(text: &str) -> bool {
    text.trim_end().contains('\n') || text.chars().count() > MAX_CHARACTERS
}

/// The changed lines of a text, each after `-` or `+`, with a few unchanged ones around them.
pub fn changed_lines(old: &str, new: &str, is_all_essential: bool) -> Vec<Line> {
    let old_lines: Vec<_> = old.lines().collect();
    let new_lines: Vec<_> = new.lines().collect();
    let operations = capture_diff_slices(Algorithm::Patience, &old_lines, &new_lines);
    let has_many_lines = old_lines.len().max(new_lines.len()) > 1;
    let mut lines = Vec::new();
    for hunk in group_diff_ops(operations, CONTEXT_LINES) {
        if has_many_lines {
            let first_line = hunk[0].new_range().start + 1;
            lines.push(Line { text: format!("@@ line {first_line}"), is_essential: false });
        }
        for operation in hunk {
            let removed = &old_lines[operation.old_range()];
            let added = &new_lines[operation.new_range()];
            let has_long_line = removed.iter().chain(added).any(|line| is_long(line));
            if matches!(operation, DiffOp::Replace { .. }) && has_long_line {
                lines.extend(changed_words(&removed.join("\n"), &added.join("\n")));
                continue;
            }
            // A line that takes the place of an essential one is essential too.
            let is_one_for_one = removed.len() == added.len();
            let has_essential_twin = |position: usize| {
                let position = position % removed.len();
                essential::is_in(removed[position]) || essential::is_in(added[position])
            };
            let is_in_essential_block = is_all_essential
                || follows_essential_key(&new_lines[..operation.new_range().start]);
            for (position, change) in operation.iter_changes(&old_lines, &new_lines).enumerate() {
                let text = change.value();
                let is_essential = change.tag() != ChangeTag::Equal
                    && (is_in_essential_block
                        || essential::is_in(text)
                        || (is_one_for_one && has_essential_twin(position)));
                let shown = if is_essential { essential_parts(text) } else { cut(text) };
                lines.push(Line { text: format!("{} {shown}", change.tag()), is_essential });
            }
        }
    }
    if lines.is_empty() {
        lines.push(Line { text: "Only its line endings change.".into(), is_essential: false });
    }
    lines
}

/// Whether the last block that these lines open is one such as `ports:` or `"verbs": [`.
fn follows_essential_key(lines: &[&str]) -> bool {
    let opening = lines.iter().rfind(|line| line.trim_end().ends_with([':', '[', '{']));
    opening.is_some_and(|line| essential::is_in(line))
}

/// A line `old => new` for each changed place in a long line.
fn changed_words(old: &str, new: &str) -> Vec<Line> {
    let old_words = short_words(old);
    let new_words = short_words(new);
    let operations = capture_diff_slices(Algorithm::Patience, &old_words, &new_words);
    let mut lines = Vec::new();
    for hunk in group_diff_ops(operations, CONTEXT_WORDS) {
        let (first, last) = (hunk[0], hunk[hunk.len() - 1]);
        let before = old_words[first.old_range().start..last.old_range().end].concat();
        let after = new_words[first.new_range().start..last.new_range().end].concat();
        let is_essential = essential::is_in(&before) || essential::is_in(&after);
        let show = |text: &str| {
            let shown = if is_essential { essential_parts(text) } else { cut(text) };
            format!("…{}…", shown.replace('\n', " "))
        };
        lines.push(Line { text: format!("{} => {}", show(&before), show(&after)), is_essential });
    }
    lines
}

/// The pieces of a line, each up to and with a space, a comma or a semicolon.
fn words(line: &str) -> Vec<&str> {
    line.split_inclusive([' ', ',', ';', '\n']).collect()
}

/// The same, with each very long word, such as one of base64, in several pieces.
fn short_words(line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    for mut word in words(line) {
        while !word.is_empty() {
            let (piece, rest) = word.split_at(word.ceil_char_boundary(MAX_WORD));
            pieces.push(piece);
            word = rest;
        }
    }
    pieces
}

/// All of a text of ordinary length. Of a longer one, its start and the words around all that is essential.
pub fn essential_parts(text: &str) -> String {
    if text.chars().count() <= 5 * MAX_CHARACTERS {
        return text.into();
    }
    let words = words(text);
    let is_essential: Vec<_> = words.iter().map(|word| essential::is_in(word)).collect();
    let mut parts = String::new();
    for (position, word) in words.iter().enumerate() {
        let nearby = position.saturating_sub(CONTEXT_WORDS)..words.len().min(position + 2);
        if position < CONTEXT_WORDS || is_essential[nearby].contains(&true) {
            parts += &cut(word);
        } else if !parts.ends_with('…') {
            parts.push('…');
        }
    }
    parts
}

/// The start of a text that has nothing essential.
pub fn cut(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
