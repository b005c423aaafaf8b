//! From the bytes that editors and shells save to text.

use std::borrow::Cow;

use super::{ManifestError, Origin};

pub(super) fn decode<'a>(origin: &Origin, bytes: &'a [u8]) -> Result<Cow<'a, str>, ManifestError> {
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] => {
            Err(origin.error("this is neither UTF-8 nor UTF-16 text; save it as UTF-8"))
        }
        [0xFF, 0xFE, rest @ ..] => utf16(origin, rest, u16::from_le_bytes).map(Cow::Owned),
        [0xFE, 0xFF, rest @ ..] => utf16(origin, rest, u16::from_be_bytes).map(Cow::Owned),
        [_, 0, ..] => utf16(origin, bytes, u16::from_le_bytes).map(Cow::Owned),
        [0, _, ..] => utf16(origin, bytes, u16::from_be_bytes).map(Cow::Owned),
        _ => str::from_utf8(bytes).map(Cow::Borrowed).map_err(|error| {
            let line = line_after(&bytes[..error.valid_up_to()]);
            origin.at(line).error("this is not UTF-8 text; save the file as UTF-8")
        }),
    }
}

/// Undoes an SDK's reading of a UTF-16 file as UTF-8, which turns the byte order mark into two
/// replacement characters. A third one means that a character was lost on the way.
pub(super) fn repair<'a>(origin: &Origin, text: &'a str) -> Result<Cow<'a, str>, ManifestError> {
    match text.strip_prefix("\u{FFFD}\u{FFFD}") {
        Some(rest) if rest.contains('\u{FFFD}') && rest.contains('\0') => Err(origin.error(
            "the file is in UTF-16, and the SDK read it as UTF-8; save it as UTF-8, or use yaml/v2",
        )),
        Some(rest) if rest.contains('\0') => decode(origin, rest.as_bytes()),
        _ => Ok(Cow::Borrowed(text)),
    }
}

fn utf16(origin: &Origin, bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, ManifestError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    let broken = |text: &str| {
        origin.at(line_after(text.as_bytes())).error("this UTF-16 text is damaged or cut short")
    };
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| broken(&text))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(broken(&text)) }
}

/// The number of the line on which `prefix` ends.
pub(super) fn line_after(prefix: &[u8]) -> usize {
    1 + prefix.iter().filter(|byte| **byte == b'\n').count()
}
