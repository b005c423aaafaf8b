//! Decodes the bytes that editors and shells save.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, UTF_8};

use super::document::{ManifestError, Origin};
use super::problem::{Problem, line_after};

/// Reads UTF-8, or UTF-16 if a byte order mark says so. The mark is not part of the result.
pub(super) fn decode(origin: &Origin, bytes: &[u8]) -> Result<String, ManifestError> {
    let mut decoder = UTF_8.new_decoder();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.ok_or_else(|| origin.error(Problem::TooLarge))?);
    // The decoder stops at the first malformed sequence, so the end of `text` gives its line.
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    let (end, problem) = match (text.find('\0'), result) {
        (None, DecoderResult::InputEmpty) => return Ok(text),
        (Some(nul), _) => (nul, Problem::NulCharacter),
        (None, _) if decoder.encoding() == UTF_8 => (text.len(), Problem::InvalidUtf8),
        (None, _) => (text.len(), Problem::InvalidUtf16),
    };
    Err(origin.at(line_after(&text.as_bytes()[..end])).error(problem))
}

/// Undoes an SDK's reading of a UTF-16 file as UTF-8, which turns the byte order mark into two
/// replacement characters. A third one means that a character was lost on the way.
pub(super) fn repair<'a>(origin: &Origin, text: &'a str) -> Result<Cow<'a, str>, ManifestError> {
    let Some(rest) = text.strip_prefix("\u{FFFD}\u{FFFD}").filter(|rest| rest.contains('\0'))
    else {
        return Ok(Cow::Borrowed(text));
    };
    // Both marks turn into the same two characters. The zero byte of the first character tells which it was.
    let mark = match rest.as_bytes() {
        _ if rest.contains('\u{FFFD}') => return Err(origin.error(Problem::Utf16ReadAsUtf8)),
        [_, 0, ..] => [0xFF, 0xFE],
        [0, ..] => [0xFE, 0xFF],
        _ => return Err(origin.error(Problem::Utf16ReadAsUtf8)),
    };
    decode(origin, &[&mark, rest.as_bytes()].concat()).map(Cow::Owned)
}
