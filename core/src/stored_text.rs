//! Bytes as the text that a state, a label or a Helm record has of them.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
pub use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::manifest::MAX_BYTES;

/// The first `length` bytes of the SHA-256, in hex.
pub fn digest(bytes: impl AsRef<[u8]>, length: usize) -> String {
    Sha256::digest(bytes)[..length].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Base64 of gzip. The same bytes always give the same text, as an update plan needs.
pub fn compress(bytes: &[u8], level: Compression) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    let packed = encoder.write_all(bytes).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(packed.expect("a write to memory does not fail"))
}

/// `None` for a text that somebody has damaged, or that holds more than the largest manifest.
pub fn decompress(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let (packed, mut bytes) = (BASE64_STANDARD.decode(text).ok()?, Vec::new());
    GzDecoder::new(&packed[..]).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() <= MAX_BYTES).then_some(bytes)
}
