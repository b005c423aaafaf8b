//! A quick way to read the YAML that most manifests are: maps and lists in block style.
//!
//! It follows the indentation, and reads by itself only a scalar that is on one line and has no
//! escapes. Any other entry goes to the parser. It reports no errors: at the first doubt it gives
//! up, and the parser reads the whole document.

use serde_json::Map;

use super::limits::MAX_DEPTH;
use super::problem::line_after;
use super::scalar::{self, Hint};
use k8s::object::Json;

/// YAML allows a key of 1,024 characters.
const LONGEST_KEY: usize = 1000;

/// Reads one entry of a map or a list, as a document of its own.
pub(super) type Parse = fn(&str) -> Option<Json>;

/// The number of a document's first line, and its value.
pub(super) fn read(text: &str, parse: Parse) -> Option<(usize, Json)> {
    if !has_only_usual_characters(text) {
        return None;
    }
    let mut reader = Reader { text, parse, line: None, next: 0 };
    reader.advance();
    let first = line_after(&text.as_bytes()[..reader.line?.start]);
    let value = reader.collection(1)?;
    reader.line.is_none().then_some((first, value))
}

fn has_only_usual_characters(text: &str) -> bool {
    let is_usual = |it: char| match it {
        '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' => false,
        _ => it == '\n' || !it.is_control(),
    };
    // With no early exit, the compiler checks many bytes at once.
    let is_ascii = text.bytes().fold(true, |all, it| all & matches!(it, b'\n' | b' '..=b'~'));
    text.ends_with('\n') && (is_ascii || text.chars().all(is_usual))
}

struct Reader<'a> {
    text: &'a str,
    parse: Parse,
    /// `None` at the end.
    line: Option<Line<'a>>,
    /// Where the line after it starts.
    next: usize,
}

/// What is left to read of a line that is neither blank nor a comment.
#[derive(Clone, Copy)]
struct Line<'a> {
    content: &'a str,
    start: usize,
    column: usize,
}

impl<'a> Line<'a> {
    /// What follows the dash, if this starts an item of a list.
    fn item(self) -> Option<Self> {
        let rest = self.content.strip_prefix('-').filter(|rest| ends_word(rest))?;
        let content = rest.trim_ascii_start();
        let skipped = self.content.len() - content.len();
        Some(Self { content, start: self.start + skipped, column: self.column + skipped })
    }

    /// The key and what follows its colon, if this starts an entry of a map.
    fn entry(self) -> Option<(&'a str, Hint, &'a str)> {
        let (key, hint, rest) = leading_scalar(self.content)?;
        let value = rest.strip_prefix(':').filter(|value| ends_word(value))?;
        let is_marker = self.column == 0 && (key.starts_with("---") || key.starts_with("..."));
        (key.len() <= LONGEST_KEY && key != "<<" && !is_marker).then_some((key, hint, value))
    }
}

impl<'a> Reader<'a> {
    fn advance(&mut self) {
        self.line = None;
        while self.line.is_none()
            && let Some((whole, _)) = self.text[self.next..].split_once('\n')
        {
            let content = whole.trim_ascii_start();
            let column = whole.len() - content.len();
            if !content.is_empty() && !content.starts_with('#') {
                self.line = Some(Line { content, start: self.next + column, column });
            }
            self.next += whole.len() + 1;
        }
    }

    fn line_at(&self, column: usize) -> Option<Line<'a>> {
        self.line.filter(|line| line.column == column)
    }

    fn is_beyond(&self, column: usize) -> bool {
        self.line.is_some_and(|line| line.column > column)
    }

    /// Reads the map or list that starts on this line. A line that belongs to none is left for
    /// [`read`] to find.
    fn collection(&mut self, depth: usize) -> Option<Json> {
        let line = self.line.filter(|_| depth < MAX_DEPTH)?;
        match line.item() {
            Some(_) => self.list(line.column, depth),
            None => self.map(line.column, depth),
        }
    }

    fn map(&mut self, column: usize, depth: usize) -> Option<Json> {
        let mut fields = Map::new();
        while let Some(line) = self.line_at(column) {
            let (key, hint, rest) = line.entry()?;
            self.advance();
            // A list may be indented no more than its key.
            let value = match is_blank(rest) && self.line_at(column).and_then(Line::item).is_some()
            {
                true => self.collection(depth + 1)?,
                false => self.value(line, rest, depth)?,
            };
            fields.insert(scalar::key(key, hint).ok()?, value);
        }
        (!self.is_beyond(column)).then_some(fields.into())
    }

    fn list(&mut self, column: usize, depth: usize) -> Option<Json> {
        let mut items = Vec::new();
        while let Some(line) = self.line_at(column)
            && let Some(item) = line.item()
        {
            items.push(if item.item().is_some() || item.entry().is_some() {
                self.line = Some(item);
                self.collection(depth + 1)?
            } else {
                self.advance();
                self.value(line, &line.content[1..], depth)?
            });
        }
        (!self.is_beyond(column)).then_some(items.into())
    }

    /// Reads the value that follows the colon or the dash of the line before this one.
    fn value(&mut self, line: Line<'a>, rest: &str, depth: usize) -> Option<Json> {
        match (is_blank(rest), self.is_beyond(line.column)) {
            (true, true) => self.collection(depth + 1),
            (true, false) => Some(Json::Null),
            (false, false) => {
                one_line_value(rest.trim_ascii_start()).or_else(|| self.parsed(line, depth))
            }
            (false, true) => self.parsed(line, depth),
        }
    }

    /// Has the parser read the entry or item that starts on a line.
    fn parsed(&mut self, line: Line<'a>, depth: usize) -> Option<Json> {
        while self.is_beyond(line.column) {
            self.advance();
        }
        let end = self.line.map_or(self.text.len(), |next| next.start - next.column);
        let value = match (self.parse)(&(" ".repeat(line.column) + &self.text[line.start..end]))? {
            Json::Object(entry) if entry.len() == 1 => entry.into_values().next()?,
            Json::Array(mut item) if item.len() == 1 => item.pop()?,
            _ => return None,
        };
        (depth + depth_of(&value) < MAX_DEPTH).then_some(value)
    }
}

fn one_line_value(text: &str) -> Option<Json> {
    match text {
        "{}" => Some(Map::new().into()),
        "[]" => Some(Json::Array(Vec::new())),
        _ => {
            let (text, hint, _) = leading_scalar(text).filter(|(_, _, rest)| is_blank(rest))?;
            scalar::value(text.into(), hint).ok()
        }
    }
}

/// The scalar that a text starts with, and the rest.
fn leading_scalar(text: &str) -> Option<(&str, Hint, &str)> {
    match *text.as_bytes().first()? {
        quote @ (b'"' | b'\'') => {
            let (quoted, rest) = text[1..].split_once(char::from(quote))?;
            (!quoted.contains('\\')).then_some((quoted, Hint::Text, rest))
        }
        b'-' if ends_word(&text[1..]) => None,
        b'?' | b':' | b',' | b'[' | b']' | b'{' | b'}' | b'#' | b'&' | b'*' | b'!' | b'|'
        | b'>' | b'%' | b'@' | b'`' => None,
        _ => {
            let bytes = text.as_bytes();
            let is_end = |index: &usize| match bytes[*index] {
                b':' => ends_word(&text[index + 1..]),
                b'#' => bytes[index - 1] == b' ',
                _ => false,
            };
            let end = (1..bytes.len()).find(is_end).unwrap_or(bytes.len());
            let (plain, rest) = text.split_at(text[..end].trim_ascii_end().len());
            Some((plain, Hint::Plain, rest))
        }
    }
}

fn ends_word(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with(' ')
}

/// Whether the rest of a line has no more than a comment.
fn is_blank(rest: &str) -> bool {
    ends_word(rest) && rest.trim_ascii_start().bytes().next().is_none_or(|first| first == b'#')
}

fn depth_of(value: &Json) -> usize {
    match value {
        Json::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Json::Object(fields) => 1 + fields.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}
