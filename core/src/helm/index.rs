//! A chart repository's `index.yaml`.
//!
//! An index has the whole `Chart.yaml` of every version of every chart, which can be tens of megabytes.
//! We keep three fields of each version, and never build the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::manifest::{Step, each_scalar};

/// What a download needs of an index. As JSON it is itself a small index.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    api_version: String,
    entries: BTreeMap<String, Vec<ChartVersion>>,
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
        let mut index = Self::default();
        each_scalar(text, |path, scalar| index.add(path, scalar))?;
        (!index.api_version.is_empty()).then_some(index)
    }

    /// Takes in one scalar of the YAML. `scalar` is `None` for an alias.
    fn add(&mut self, path: &[Step<'_>], scalar: Option<&str>) -> Option<()> {
        use Step::{Item, Key};
        match path {
            [Key(top)] if top == "apiVersion" => self.api_version = scalar?.into(),
            [Key(top), Key(chart), Item(position), Key(field), rest @ ..] if top == "entries" => {
                let text = || scalar.map(|text| if text == "null" { "" } else { text }.to_owned());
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
        let versions = self.entries.entry(chart.into()).or_default();
        if versions.len() <= position {
            versions.resize(position + 1, ChartVersion::default());
        }
        &mut versions[position]
    }

    /// The versions of a chart, in the index's order. There are none if the index lacks the chart.
    pub fn versions(&self, chart: &str) -> &[ChartVersion] {
        self.entries.get(chart).map_or(&[], Vec::as_slice)
    }

    /// The entry whose version is exactly this text. Helm too prefers that to reading the text as a range.
    pub fn find(&self, chart: &str, version: &str) -> Option<&ChartVersion> {
        self.versions(chart).iter().find(|entry| entry.version == version)
    }

    /// An index for Helm with nothing but the version numbers of one chart, so that Helm can choose one quickly.
    pub fn with_only_versions_of(&self, chart: &str) -> String {
        let entry = |entry: &ChartVersion| json!({"name": "chart", "version": entry.version});
        let entries: Vec<_> = self.versions(chart).iter().map(entry).collect();
        json!({"apiVersion": "v1", "entries": {"chart": entries}}).to_string()
    }

    /// Whether an archive's URL has a query or a login, and so may hold a credential.
    pub fn may_hold_credentials(&self) -> bool {
        let mut urls = self.entries.values().flatten().flat_map(|entry| &entry.urls);
        urls.any(|url| url.contains('?') || k8s::text::url::login(url).is_some())
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("maps with string keys are valid JSON")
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
