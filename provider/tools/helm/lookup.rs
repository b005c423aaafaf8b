//! Tells whether a chart may read the cluster through the template function `lookup`.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;

/// Helm's own limit on an unpacked chart is a little lower.
const MAX_UNPACKED: u64 = 128 << 20;
const MAX_NESTING: usize = 32;
const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B, 0x08];
const TAR_BLOCK: usize = 512;

/// Looks through a chart's folder or archive, subcharts included.
pub(super) fn is_used_in(path: &Path) -> io::Result<bool> {
    search(path, MAX_NESTING)
}

fn search(path: &Path, nesting: usize) -> io::Result<bool> {
    if path.is_file() {
        return Ok(is_in_file(&std::fs::read(path)?, nesting));
    }
    if path.is_dir() && nesting > 0 {
        for entry in std::fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_name() != ".git" && search(&entry.path(), nesting - 1)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Files lie whole in a tar archive, each from the start of a block, so it needs no parsing.
fn is_in_file(bytes: &[u8], nesting: usize) -> bool {
    if !bytes.starts_with(GZIP_MAGIC) || nesting == 0 {
        return is_called_in(&String::from_utf8_lossy(bytes));
    }
    let mut tar = Vec::new();
    // What could be unpacked is searched, and Helm reports a damaged archive.
    let _ = GzDecoder::new(bytes).take(MAX_UNPACKED).read_to_end(&mut tar);
    let mut blocks = (0..tar.len()).step_by(TAR_BLOCK).map(|start| &tar[start..]);
    is_called_in(&String::from_utf8_lossy(&tar))
        || blocks.any(|rest| rest.starts_with(GZIP_MAGIC) && is_in_file(rest, nesting - 1))
}

/// Whether `lookup` stands as a word of its own in a template action that is not a comment.
pub(super) fn is_called_in(text: &str) -> bool {
    let actions = text.split("{{").skip(1).filter_map(|rest| rest.split_once("}}"));
    let is_code = |action: &&str| !action.trim_start_matches(['-', ' ']).starts_with("/*");
    let is_separator = |c: char| c.is_whitespace() || "(|=".contains(c);
    actions
        .map(|(action, _)| action)
        .filter(is_code)
        .any(|action| action.split(is_separator).any(|word| word == "lookup"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_a_call_counts() {
        for (text, expected) in [
            (r#"{{- $old := (lookup "v1" "Secret" "a" "b").data }}"#, true),
            ("{{lookup\n $version $kind $namespace $name}}", true),
            ("# a lookup table\n{{ .Values.lookup }} {{ include \"lookup\" . }} lookup", false),
            ("{{- /* no lookup here */ -}}", false),
        ] {
            assert_eq!(is_called_in(text), expected, "{text}");
        }
    }

    #[test]
    fn a_packed_subchart_of_a_packed_chart_is_searched() {
        let pack = |file: &[u8]| {
            let mut archive =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
            archive.write_all(&[&[0; TAR_BLOCK], file, &[0; TAR_BLOCK]].concat()).unwrap();
            archive.finish().unwrap()
        };
        assert!(is_in_file(&pack(&pack(b"{{ lookup 1 2 3 4 }}")), MAX_NESTING));
        assert!(!is_in_file(&pack(&pack(b"{{ print 1 2 3 4 }}")), MAX_NESTING));
    }
}
