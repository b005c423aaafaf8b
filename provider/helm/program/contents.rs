//! Reads the files of a chart, to learn what no Helm command reports.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use client::files;
use flate2::read::GzDecoder;
use glob::{MatchOptions, Pattern};
use provider_core::helm::secrets::templates::{calls_lookup, calls_random_function};
use provider_core::manifest::MAX_BYTES;
use sha2::{Digest, Sha256};

use crate::sys::files::if_present;

/// Helm's own limit on an unpacked chart is a little lower.
const MAX_UNPACKED: u64 = 128 << 20;
const MAX_NESTING: usize = 32;

/// What is in a chart's folder or archive, subcharts included.
#[derive(Debug, Default)]
pub struct Contents {
    /// Whether a template may read the cluster through `lookup`.
    pub calls_lookup: bool,
    /// Whether a template may make something at random, such as a password.
    pub calls_random_function: bool,
    /// Whether a template may set an option.
    pub mentions_options: bool,
    /// Whether the chart may have a `crds/` folder. If this is false, it certainly has none.
    pub has_crds: bool,
    /// The chart's own `Chart.yaml`, if the chart is an archive.
    pub(super) archived_chart_yaml: Vec<u8>,
    /// The digest of each file. Packing a chart anew changes none of them.
    files: BTreeMap<String, [u8; 32]>,
}

impl Contents {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        each_file(path, &mut |name, bytes| contents.add_file(name, bytes))?;
        Ok(contents)
    }

    /// A digest of the chart's files, which changes when any of them is edited.
    pub fn checksum(&self) -> String {
        provider_core::stored_text::digest(format!("{:?}", self.files), 16)
    }

    fn add_file(&mut self, name: String, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        self.calls_lookup |= calls_lookup(&text);
        self.calls_random_function |= calls_random_function(&text);
        self.mentions_options |= text.contains("pulumi.com");
        self.has_crds |= name.contains("crds/");
        if name.split_once('/').is_some_and(|(_top_folder, file)| file == "Chart.yaml") {
            self.archived_chart_yaml = bytes.to_vec();
        }
        // A lock file has the time at which it was made, and the subcharts themselves count.
        if !name.ends_with("Chart.lock") && !name.ends_with("requirements.lock") {
            self.files.insert(name, Sha256::digest(bytes).into());
        }
    }
}

/// Whether the chart at `path`, or a template among its `values`, may ask for a kind of `api_version`.
pub(super) fn may_ask_about(path: &Path, values: &str, api_version: &str) -> io::Result<bool> {
    let mut texts = vec![values.replace("\\\"", "\"")];
    each_file(path, &mut |name, bytes| {
        if !name.ends_with(".md") {
            texts.push(String::from_utf8_lossy(bytes).into_owned());
        }
    })?;
    Ok(asks_about(&texts, api_version))
}

/// Whether any of the texts may ask `.Capabilities.APIVersions` for a kind of `api_version`. A question
/// that is not a plain string may be about any group that the texts name.
fn asks_about(texts: &[String], api_version: &str) -> bool {
    let kind_prefix = format!("{api_version}/");
    let group = api_version.split('/').next().unwrap_or_default();
    let with_group: Vec<_> = texts.iter().filter(|text| names_group(text, group)).collect();
    // A chart that serves the group names it for that reason, and must be able to mend it.
    let serves_group = with_group.iter().any(|text| text.contains("kind: APIService"));
    let may_compute_question = if serves_group {
        texts.iter().any(|text| text.contains(&kind_prefix))
    } else {
        !with_group.is_empty()
    };
    let mut uses = texts.iter().flat_map(|text| text.split(".APIVersions").skip(1));
    uses.any(|rest| {
        match rest.strip_prefix(".Has").and_then(|rest| rest.trim_start().strip_prefix('"')) {
            Some(plain_question) => plain_question.starts_with(&kind_prefix),
            None => may_compute_question,
        }
    })
}

/// Whether the text has the name of an API group as a word of its own.
fn names_group(text: &str, group: &str) -> bool {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c);
    text.split(is_separator).any(|word| word == group)
}

/// Gets the name and the bytes of a file.
pub(super) type Visit<'a> = &'a mut dyn FnMut(String, &[u8]);

/// Visits the name and the bytes of each file of a chart's folder or archive, and of its subcharts.
pub(super) fn each_file(path: &Path, visit: Visit) -> io::Result<()> {
    let mut walk = Walk { visit, bytes_left: MAX_UNPACKED };
    if !path.is_dir() {
        return walk.archive("", &files::read(path, MAX_BYTES)?, 0);
    }
    let rules = if_present(files::read(&path.join(".helmignore"), MAX_BYTES))?.unwrap_or_default();
    walk.folder(path, "", &Ignored::parse(&String::from_utf8_lossy(&rules)))
}

/// One visit of all of a chart's files, through its folders and nested archives.
struct Walk<'a> {
    visit: Visit<'a>,
    /// How many more bytes the chart's archives may unpack to, all together.
    bytes_left: u64,
}

impl Walk<'_> {
    /// Visits the files in a folder and below it. `prefix` is the folder's path within the chart.
    fn folder(&mut self, folder: &Path, prefix: &str, ignored: &Ignored) -> io::Result<()> {
        // The folder is closed before those in it are opened.
        let entries = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
        for entry in entries.collect::<io::Result<Vec<_>>>()? {
            let path = folder.join(&entry);
            let name = format!("{prefix}{}", entry.display());
            if entry == ".git" || ignored.covers(&name, path.is_dir()) {
                continue;
            }
            if path.is_file() {
                let named =
                    |cause: io::Error| io::Error::new(cause.kind(), format!("{name}: {cause}"));
                let bytes = files::read(&path, MAX_BYTES).map_err(named)?;
                self.file(name, &bytes, 0)?;
            } else if path.is_dir() && name.matches('/').count() < MAX_NESTING {
                self.folder(&path, &format!("{name}/"), ignored)?;
            }
        }
        Ok(())
    }

    /// Visits the files of a `.tgz`, as far as it can be unpacked. It is Helm that reports a
    /// damaged archive.
    fn archive(&mut self, prefix: &str, bytes: &[u8], nesting: usize) -> io::Result<()> {
        let mut unpacked = Vec::new();
        let _ = GzDecoder::new(bytes).take(self.bytes_left + 1).read_to_end(&mut unpacked);
        self.bytes_left = self.bytes_left.checked_sub(unpacked.len() as u64).ok_or_else(|| {
            let limit = MAX_UNPACKED >> 20;
            io::Error::other(format!("it unpacks to more than the limit of {limit} MiB"))
        })?;
        let mut archive = tar::Archive::new(&unpacked[..]);
        for mut entry in archive.entries().into_iter().flatten().map_while(Result::ok) {
            let mut file = Vec::new();
            if entry.header().entry_type().is_file() && entry.read_to_end(&mut file).is_ok() {
                let name = format!("{prefix}{}", String::from_utf8_lossy(&entry.path_bytes()));
                self.file(name, &file, nesting + 1)?;
            }
        }
        Ok(())
    }

    /// Visits one file, or the files in it if it is a subchart's archive.
    fn file(&mut self, name: String, bytes: &[u8], nesting: usize) -> io::Result<()> {
        if name.ends_with(".tgz") && name.contains("charts/") && nesting < MAX_NESTING {
            return self.archive(&format!("{name}/"), bytes, nesting);
        }
        (self.visit)(name, bytes);
        Ok(())
    }
}

/// The rules of a `.helmignore`.
struct Ignored(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    /// Whether the pattern is matched against the whole path, and not only against its last part.
    is_for_paths: bool,
    is_for_folders: bool,
}

impl Ignored {
    /// Reads a `.helmignore`. A negated or malformed rule is left out. That makes more files count
    /// towards the checksum, which costs an upgrade at worst.
    fn parse(text: &str) -> Self {
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', '!']));
        let rule = |line: &str| {
            let pattern = line.trim_end_matches('/');
            Some(Rule {
                pattern: Pattern::new(pattern.trim_start_matches('/')).ok()?,
                is_for_paths: pattern.contains('/'),
                is_for_folders: line.ends_with('/'),
            })
        };
        Self(lines.filter_map(rule).collect())
    }

    fn covers(&self, path: &str, is_folder: bool) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let name = path.rsplit('/').next().unwrap_or(path);
        self.0.iter().any(|rule| {
            let applies = is_folder || !rule.is_for_folders;
            let subject = if rule.is_for_paths { path } else { name };
            applies && rule.pattern.matches_with(subject, options)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(name: &str, file: &[u8], time: u64) -> Vec<u8> {
        let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        let (mut archive, mut header) = (tar::Builder::new(gzip), tar::Header::new_gnu());
        header.set_size(file.len() as u64);
        header.set_mtime(time);
        archive.append_data(&mut header, name, file).unwrap();
        archive.into_inner().unwrap().finish().unwrap()
    }

    fn with_subchart(template: &str, time: u64) -> Contents {
        let mut contents = Contents::default();
        let subchart = pack("b/templates/a.yaml", template.as_bytes(), time);
        let chart = pack("a/charts/b.tgz", &subchart, time);
        let visit = &mut |name, bytes: &[u8]| contents.add_file(name, bytes);
        Walk { visit, bytes_left: MAX_UNPACKED }.archive("", &chart, 0).unwrap();
        contents
    }

    #[test]
    fn subcharts_count_towards_the_limit_of_their_chart() {
        let chart = pack("a/charts/b.tgz", &pack("b/zeros", &[0; 7000], 0), 0);
        let walk = |bytes_left| Walk { visit: &mut |_, _| (), bytes_left }.archive("", &chart, 0);
        assert!(walk(11_000).is_ok());
        assert!(walk(10_000).unwrap_err().to_string().contains("unpacks to more than the limit"));
    }

    #[test]
    fn only_a_call_counts() {
        for (text, expected) in [
            (r#"{{- $old := (lookup "v1" "Secret" "a" "b").data }}"#, true),
            ("{{lookup\n $version $kind $namespace $name}}", true),
            ("# a lookup table\n{{ .Values.lookup }} {{ include \"lookup\" . }} lookup", false),
            ("{{- /* no lookup here */ -}}", false),
        ] {
            assert_eq!(with_subchart(text, 0).calls_lookup, expected, "{text}");
        }
    }

    #[test]
    fn a_chart_asks_about_a_group_by_a_plain_string_or_by_any_computed_one() {
        for (text, expected) in [
            (r#"{{ if .Capabilities.APIVersions.Has "a.io/v1/Widget" }}"#, true),
            (r#"{{ if $.Capabilities.APIVersions.Has (printf "%s/v1/Widget" "a.io") }}"#, true),
            (r#"{{ if has "a.io/v1/Widget" .Capabilities.APIVersions }}"#, true),
            (r#"{{ if .Capabilities.APIVersions.Has "a.io/v1" }}"#, false),
            (r#"{{ if .Capabilities.APIVersions.Has "b.io/v1/Widget" }} a.io"#, false),
            ("{{ if .Capabilities.APIVersions.Has .Values.other }}", false),
            ("apiVersion: a.io/v1", false),
            ("{{ .Capabilities.APIVersions.Has .Values.other }} custom.a.io", false),
            ("{{ .Capabilities.APIVersions.Has $a }} kind: APIService, group: a.io", false),
            ("{{ .Capabilities.APIVersions.Has $a }} kind: APIService, a: a.io/v1/Widget", true),
        ] {
            assert_eq!(asks_about(&[text.into()], "a.io/v1"), expected, "{text}");
        }
    }

    #[test]
    fn the_checksum_follows_the_files_and_not_their_packing() {
        assert_eq!(with_subchart("a", 1).checksum(), with_subchart("a", 2).checksum());
        assert_ne!(with_subchart("a", 1).checksum(), with_subchart("b", 1).checksum());
    }

    #[test]
    fn helmignore_is_read_as_helm_reads_it() {
        let ignored = Ignored::parse("# notes\n\n*.bak\n/top\ndocs/*.md\nbuild/\n");
        for (path, is_folder, expected) in [
            ("templates/a.bak", false, true),
            ("top", false, true),
            ("templates/top", false, false),
            ("docs/a.md", false, true),
            ("docs/more/a.md", false, false),
            ("src/build", true, true),
            ("build", false, false),
        ] {
            assert_eq!(ignored.covers(path, is_folder), expected, "{path}");
        }
    }
}
