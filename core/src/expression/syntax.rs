//! Syntax errors, and the limits on length and nesting that protect the parsers.

use std::fmt;

pub(super) const MAX_LENGTH: usize = 4096;

/// A longer expression is left out of its error. It is never cut, since half a secret can't be masked.
const MAX_QUOTED: usize = 300;

/// Why a text is not an expression, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// Counts characters of the whole text, from 1.
    pub position: usize,
    pub problem: String,
    quoted: Option<String>,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("invalid expression")?;
        if let Some(source) = &self.quoted {
            write!(f, " `{source}`")?;
        }
        write!(f, " at character {}: {}", self.position, self.problem)
    }
}

impl std::error::Error for ParseError {}

/// An error at a byte offset of the part being parsed.
#[derive(Debug)]
pub(super) struct SyntaxError {
    offset: usize,
    problem: String,
}

impl SyntaxError {
    pub(super) fn at(offset: usize, problem: impl Into<String>) -> Self {
        Self { offset, problem: problem.into() }
    }

    /// The same error, counted in a text that has this many more bytes in front.
    pub(super) fn shifted_by(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    pub(super) fn into_parse_error(self, source: &str) -> ParseError {
        ParseError {
            position: source.char_indices().take_while(|(offset, _)| *offset < self.offset).count()
                + 1,
            problem: self.problem,
            quoted: (source.len() <= MAX_QUOTED).then(|| source.to_owned()),
        }
    }
}

/// The characters that are outside string literals, with their offsets. Quotes count as inside.
pub(super) fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut quote = None;
    let mut escaped = false;
    text.char_indices().filter(move |&(_, character)| {
        match quote {
            Some(_) if escaped => escaped = false,
            Some(_) if character == '\\' => escaped = true,
            Some(opening) if character == opening => quote = None,
            Some(_) => {}
            None if matches!(character, '"' | '\'') => quote = Some(character),
            None => return true,
        }
        false
    })
}

/// The CEL and JSONPath parsers recurse and backtrack on every bracket, so depth costs stack and time.
pub(super) fn limit_nesting(text: &str, limit: usize) -> Result<(), SyntaxError> {
    let mut depth = 0_usize;
    for (offset, character) in unquoted(text) {
        match character {
            '(' | '[' | '{' if depth == limit => {
                return Err(SyntaxError::at(
                    offset,
                    format!("brackets may be nested at most {limit} deep"),
                ));
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}
