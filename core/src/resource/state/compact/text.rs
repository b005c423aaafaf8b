//! JSON as the text that the state has of it: base64 of gzip.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

/// Far more than a server stores in one object.
const MAX_BYTES: u64 = 64 << 20;

/// The same bytes always give the same text, as an update plan needs.
pub fn compress(json: &[u8]) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let bytes = encoder.write_all(json).and_then(|()| encoder.finish());
    STANDARD.encode(bytes.expect("a write to memory does not fail"))
}

/// `None` for a text that somebody has damaged.
pub fn decompress(text: &str) -> Option<Vec<u8>> {
    let (bytes, mut json) = (STANDARD.decode(text).ok()?, Vec::new());
    GzDecoder::new(&bytes[..]).take(MAX_BYTES).read_to_end(&mut json).ok()?;
    Some(json)
}
