//! A chart repository's `index.yaml`.
//!
//! An index has the whole `Chart.yaml` of every version of every chart, which can be tens of megabytes.
//! We keep three fields of each version, and never build the rest.

use std::collections::BTreeMap;
use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::manifest::{Step, each_scalar};

/// What a download needs of an index. As JSON it is itself a small index.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    api_version: String,
    entries: BTreeMap<String, PackedVersions>,
}

/// The versions of one chart as JSON text, which takes half the memory. Few charts are ever unpacked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<ChartVersion>", into = "Vec<ChartVersion>")]
struct PackedVersions(Box<[u8]>);

impl PackedVersions {
    fn unpack(&self) -> Vec<ChartVersion> {
        serde_json::from_slice(&self.0).expect("we have written this JSON")
    }
}

impl From<Vec<ChartVersion>> for PackedVersions {
    fn from(versions: Vec<ChartVersion>) -> Self {
        let json = serde_json::to_vec(&versions).expect("strings are valid JSON");
        // A copy has no spare capacity.
        Self(json.as_slice().into())
    }
}

impl From<PackedVersions> for Vec<ChartVersion> {
    fn from(packed: PackedVersions) -> Self {
        packed.unpack()
    }
}

/// One version of a chart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChartVersion {
    pub version: String,
    /// Where the archive is. Helm tries only the first.
    pub urls: Vec<String>,
    /// The archive's SHA-256, if the repository gives it.
    pub digest: String,
}

impl Index {
    /// Reads an index in YAML or JSON. It returns `None` for anything else, and for YAML that takes one of
    /// our fields from an anchor. Helm then gets to read it, and says what is wrong.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{FEFF}');
        if text.trim_start().starts_with('{') {
            return serde_json::from_str(text).ok();
        }
        let mut reader = YamlReader::default();
        each_scalar(text, |path, scalar| reader.add(path, scalar))?;
        reader.finish_chart();
        (!reader.index.api_version.is_empty()).then_some(reader.index)
    }

    /// The versions of a chart, in the index's order. There are none if the index lacks the chart.
    pub fn versions(&self, chart: &str) -> Vec<ChartVersion> {
        self.entries.get(chart).map(PackedVersions::unpack).unwrap_or_default()
    }

    /// The entry whose version is exactly this text. Helm too prefers that to reading the text as a range.
    pub fn find(&self, chart: &str, version: &str) -> Option<ChartVersion> {
        self.versions(chart).into_iter().find(|entry| entry.version == version)
    }

    /// The first entry that has this version, apart from a leading `v` and the build after a `+`. A range
    /// can't tell those apart. `helm pull` takes the first of them, whereas `helm search` lists any.
    pub fn first_equal_to(&self, chart: &str, version: &str) -> Option<ChartVersion> {
        fn without_build(version: &str) -> Option<&str> {
            version.trim_start_matches('v').split('+').next()
        }
        let wanted = without_build(version);
        self.versions(chart).into_iter().find(|entry| without_build(&entry.version) == wanted)
    }

    /// An index for Helm with nothing but the version numbers of one chart, so that Helm can choose one quickly.
    pub fn with_only_versions_of(&self, chart: &str) -> String {
        let entry = |entry: &ChartVersion| json!({"name": "chart", "version": entry.version});
        let entries: Vec<_> = self.versions(chart).iter().map(entry).collect();
        json!({"apiVersion": "v1", "entries": {"chart": entries}}).to_string()
    }

    /// Makes the URLs that start with `folder`, which ends in a slash, relative to it.
    pub fn make_relative_to(&mut self, folder: &str) {
        for packed in self.entries.values_mut() {
            let mut versions = packed.unpack();
            for url in versions.iter_mut().flat_map(|entry| &mut entry.urls) {
                // A relative URL would lose its query.
                if let Some(rest) = url.strip_prefix(folder).filter(|rest| !rest.contains('?')) {
                    *url = format!("./{rest}");
                }
            }
            *packed = versions.into();
        }
    }

    /// Whether an archive's URL has a query or a login, and so may hold a credential.
    pub fn may_hold_credentials(&self) -> bool {
        let mut urls =
            self.entries.values().flat_map(PackedVersions::unpack).flat_map(|entry| entry.urls);
        urls.any(|url| url.contains('?') || k8s::text::url::login(&url).is_some())
    }

    pub fn to_json(&self) -> Vec<u8> {
        // A buffer that grows has its contents in memory twice. This one is large enough.
        let size: usize =
            self.entries.iter().map(|(name, packed)| name.len() + packed.0.len()).sum();
        let mut json = Vec::with_capacity(2 * size);
        serde_json::to_writer(&mut json, self).expect("maps with string keys are valid JSON");
        json
    }
}

/// Builds an index from the scalars of its YAML, one chart after the other.
#[derive(Default)]
struct YamlReader {
    index: Index,
    /// The chart that is being read, and its versions so far.
    chart: String,
    versions: Vec<ChartVersion>,
}

impl YamlReader {
    /// Takes in one scalar of the YAML. `scalar` is `None` for an alias.
    fn add(&mut self, path: &[Step<'_>], scalar: Option<&str>) -> Option<()> {
        use Step::{Item, Key};
        match path {
            [Key(top)] if top == "apiVersion" => self.index.api_version = scalar?.into(),
            [Key(top), Key(chart), Item(position), Key(field), rest @ ..] if top == "entries" => {
                // The parser gives "~" for a value that is left out.
                let is_null = |text| matches!(text, "null" | "~");
                let text = || scalar.map(|text| if is_null(text) { "" } else { text }.to_owned());
                match (field.as_ref(), rest) {
                    ("version", []) => self.entry(chart, *position).version = text()?,
                    ("digest", []) => self.entry(chart, *position).digest = text()?,
                    ("urls", [Item(0)]) => self.entry(chart, *position).urls = vec![text()?],
                    ("urls", []) => drop(scalar?),
                    ("<<", _) => return None,
                    _ => {}
                }
            }
            [Key(top), ..] if top == "entries" => drop(scalar?),
            _ => {}
        }
        Some(())
    }

    fn entry(&mut self, chart: &str, position: usize) -> &mut ChartVersion {
        if self.chart != chart {
            self.finish_chart();
            self.chart = chart.into();
        }
        if self.versions.len() <= position {
            self.versions.resize(position + 1, ChartVersion::default());
        }
        &mut self.versions[position]
    }

    fn finish_chart(&mut self) {
        let versions = mem::take(&mut self.versions);
        if !versions.is_empty() {
            self.index.entries.insert(self.chart.clone(), versions.into());
        }
    }
}

impl ChartVersion {
    /// The digest as lower-case hex, or `None` if the repository gives none.
    pub fn sha256(&self) -> Option<String> {
        let hex = self.digest.trim_start_matches("sha256:").to_ascii_lowercase();
        (!hex.is_empty()).then_some(hex)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INDEX: &str = "\
apiVersion: v1
entries:
  web:
  - annotations:
      changes: |
        version: 9.9.9
        urls:
        - wrong.tgz
    dependencies:
    - {name: db, version: 8.8.8}
    digest: sha256:AB
    maintainers: &team [{name: ops}]
    urls:
    - web-1.10.tgz
    - mirror.tgz
    version: 1.10
  - null
  - {version: \"1.0.0\", digest: null, maintainers: *team, urls: ['web-1.0.0.tgz']}
  'empty': []
generated: 2024-01-01T00:00:00Z
";

    fn summary(index: &Index) -> Vec<String> {
        let line = |it: &ChartVersion| format!("{} {:?} {:?}", it.version, it.urls, it.sha256());
        index.versions("web").iter().map(line).collect()
    }

    #[test]
    fn only_the_fields_of_a_version_itself_are_read_however_the_file_was_saved() {
        let expected =
            [r#"1.10 ["web-1.10.tgz"] Some("ab")"#, " [] None", r#"1.0.0 ["web-1.0.0.tgz"] None"#];
        for text in [
            INDEX.to_owned(),
            INDEX.replace('\n', "\r\n"),
            INDEX.replace("digest: null", "digest: "),
            format!("\u{FEFF}---\n# A comment.\n{INDEX}"),
        ] {
            let index = Index::read(text.as_bytes()).unwrap();
            assert_eq!(summary(&index), expected);
            assert!(index.versions("empty").is_empty());
            assert_eq!(Index::read(&index.to_json()), Some(index));
        }
    }

    #[test]
    fn what_we_cannot_be_sure_of_is_left_to_helm() {
        for text in [
            "",
            "<html>Please sign in</html>",
            r#"{"message": "Please sign in"}"#,
            "entries: {}",
            "apiVersion: v1\nentries: {web: [",
            "apiVersion: &a v1\nentries: {web: [{version: *a}]}",
            "apiVersion: v1\nentries: {a: &a [{version: 1.0.0}], web: *a}",
            "apiVersion: v1\nentries: {web: [{urls: &a [a.tgz]}, {urls: *a}]}",
            "apiVersion: v1\nentries: {web: [&a {version: 1.0.0}, {<<: *a}]}",
        ] {
            assert_eq!(Index::read(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_url_with_a_query_or_a_login_may_hold_a_credential() {
        for (url, expected) in [
            ("https://example.com/web@1.tgz", false),
            ("web.tgz?signature=s", true),
            ("https://me:pw@example.com/web.tgz", true),
        ] {
            let index = Index::read(INDEX.replace("web-1.10.tgz", url).as_bytes()).unwrap();
            assert_eq!(index.may_hold_credentials(), expected, "{url}");
        }
    }
}
