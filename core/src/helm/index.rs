//! A chart repository's `index.yaml`.
//!
//! An index has the whole `Chart.yaml` of every version of every chart, which can be tens of megabytes.
//! We keep three fields of each version, and never build the rest.
//!
//! Helm skips an entry that is not a valid `Chart.yaml`, and takes keys in any case. We only notice that a
//! chart may have such an entry, and then leave the choice of its version to Helm.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use k8s::object::Json;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::manifest::{Step, each_scalar};

/// The keys of an entry that decide which archive Helm takes.
const DECISIVE_KEYS: [&str; 7] =
    ["name", "version", "urls", "digest", "type", "maintainers", "dependencies"];

/// What a download needs of an index.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    entries: BTreeMap<String, PackedVersions>,
    /// The charts that have an entry which Helm may skip, or may read in another way than we do.
    #[serde(default)]
    unusual: BTreeSet<String>,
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
        let mut reader = Reader::default();
        if text.trim_start().starts_with('{') {
            reader.add_json(text)?;
        } else {
            each_scalar(text, |path, scalar| reader.add(path, scalar))?;
        }
        reader.finish_chart();
        reader.has_api_version.then_some(reader.index)
    }

    /// Reads what [`Self::to_json`] has written.
    pub fn from_json(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    /// The versions of a chart, which are none if the index lacks it. Returns `None` if only Helm can tell
    /// which of them count.
    pub fn versions(&self, chart: &str) -> Option<Versions> {
        if self.unusual.contains(chart) {
            return None;
        }
        Some(Versions(self.entries.get(chart).map(PackedVersions::unpack).unwrap_or_default()))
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

/// The versions of one chart, in the index's order.
pub struct Versions(pub Vec<ChartVersion>);

impl Versions {
    /// The entry whose version is exactly this text. Helm too prefers that to reading the text as a range.
    pub fn find(&self, version: &str) -> Option<&ChartVersion> {
        self.0.iter().find(|entry| entry.version == version)
    }

    /// The first entry that has this version, apart from a leading `v` and the build after a `+`. A range
    /// can't tell those apart. `helm pull` takes the first of them, whereas `helm search` lists any.
    pub fn first_equal_to(&self, version: &str) -> Option<&ChartVersion> {
        fn without_build(version: &str) -> Option<&str> {
            version.trim_start_matches('v').split('+').next()
        }
        let wanted = without_build(version);
        self.0.iter().find(|entry| without_build(&entry.version) == wanted)
    }

    /// An index for Helm with nothing but these version numbers, so that Helm can choose one quickly.
    pub fn to_index(&self) -> String {
        let entry = |entry: &ChartVersion| json!({"name": "chart", "version": entry.version});
        let entries: Vec<_> = self.0.iter().map(entry).collect();
        json!({"apiVersion": "v1", "entries": {"chart": entries}}).to_string()
    }
}

/// Builds an index from the scalars of its YAML or JSON, one chart after the other.
#[derive(Default)]
struct Reader {
    index: Index,
    has_api_version: bool,
    /// The chart that is being read, its versions so far, and how many of those have a name.
    chart: String,
    versions: Vec<ChartVersion>,
    name_count: usize,
}

impl Reader {
    /// Takes in one scalar of the index. `scalar` is `None` for an alias.
    fn add(&mut self, path: &[Step<'_>], scalar: Option<&str>) -> Option<()> {
        use Step::{Item, Key};
        // The parser gives "~" for a value that is left out.
        let scalar = scalar.map(|text| if matches!(text, "null" | "~") { "" } else { text });
        match path {
            [Key(top)] if top == "apiVersion" => self.has_api_version = !scalar?.is_empty(),
            [Key(top), Key(chart), Item(position), Key(field), rest @ ..] if top == "entries" => {
                match (field.as_ref(), rest) {
                    ("version", []) => self.entry(chart, *position).version = scalar?.into(),
                    ("digest", []) => self.entry(chart, *position).digest = scalar?.into(),
                    ("urls", [Item(0)]) => self.entry(chart, *position).urls = vec![scalar?.into()],
                    ("urls", []) => drop(scalar?),
                    ("name", []) if scalar.is_some_and(is_plain_name) => {
                        self.entry(chart, *position);
                        self.name_count += 1;
                    }
                    ("<<", _) => return None,
                    _ if is_unusual(field, rest, scalar) => {
                        self.index.unusual.insert(chart.to_string());
                    }
                    _ => {}
                }
            }
            [Key(top), ..] if top == "entries" => drop(scalar?),
            [Key(top), ..] if top.eq_ignore_ascii_case("entries") => return None,
            _ => {}
        }
        Some(())
    }

    /// Takes in a whole index in JSON. Only one chart at a time is built as a value.
    fn add_json(&mut self, text: &str) -> Option<()> {
        type Fields<'a> = BTreeMap<String, &'a serde_json::value::RawValue>;
        for (top, value) in serde_json::from_str::<Fields<'_>>(text).ok()? {
            let parse = |text| serde_json::from_str::<Json>(text).ok();
            if top != "entries" {
                self.add_value(&mut vec![Step::Key(top.into())], &parse(value.get())?)?;
                continue;
            }
            for (chart, versions) in serde_json::from_str::<Fields<'_>>(value.get()).ok()? {
                let versions = parse(versions.get())?;
                let mut path = vec![Step::Key("entries".into()), Step::Key(chart.into())];
                self.add_value(&mut path, &versions)?;
            }
        }
        Some(())
    }

    fn add_value<'a>(&mut self, path: &mut Vec<Step<'a>>, value: &'a Json) -> Option<()> {
        let members: Vec<_> = match value {
            Json::Object(map) => map.iter().map(|(key, it)| (Step::Key(key.into()), it)).collect(),
            Json::Array(list) => (0..).map(Step::Item).zip(list).collect(),
            Json::String(text) => return self.add(path, Some(text)),
            other => return self.add(path, Some(&other.to_string())),
        };
        for (step, member) in members {
            path.push(step);
            self.add_value(path, member)?;
            path.pop();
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
        if mem::take(&mut self.name_count) != versions.len() {
            self.index.unusual.insert(self.chart.clone());
        }
        if !versions.is_empty() {
            self.index.entries.insert(self.chart.clone(), versions.into());
        }
    }
}

/// Whether Helm may skip an entry for this scalar, which is at `rest` below the entry's `field`, or may take
/// the field for one that we read.
fn is_unusual(field: &str, rest: &[Step<'_>], scalar: Option<&str>) -> bool {
    use Step::{Item, Key};
    match (field, rest) {
        ("type", []) => !matches!(scalar, Some("" | "application" | "library")),
        ("maintainers" | "dependencies", []) => scalar != Some(""),
        // An element must be a map, and not null.
        ("maintainers" | "dependencies", [Item(_)]) => true,
        ("dependencies", [Item(_), Key(key)]) if key.eq_ignore_ascii_case("alias") => {
            !scalar.is_some_and(|alias| alias.chars().all(is_word_character))
        }
        _ => DECISIVE_KEYS.iter().any(|key| field != *key && field.eq_ignore_ascii_case(key)),
    }
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(is_word_character) && !name.contains(['/', '\\'])
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

impl ChartVersion {
    /// Whether the version is surely one that Helm accepts. It also accepts some others, such as `1.2`.
    pub fn is_semantic(&self) -> bool {
        semver::Version::parse(self.version.strip_prefix('v').unwrap_or(&self.version)).is_ok()
    }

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
    keywords: &words [shop]
    maintainers: [{name: ops}]
    name: web
    type: application
    urls:
    - web-1.10.tgz
    - mirror.tgz
    version: 1.10
  - {name: web, version: \"1.0.0\", digest: null, keywords: *words, urls: ['web-1.0.0.tgz']}
  'empty': []
generated: 2024-01-01T00:00:00Z
";

    fn summary(index: &Index) -> Vec<String> {
        let line = |it: &ChartVersion| format!("{} {:?} {:?}", it.version, it.urls, it.sha256());
        index.versions("web").unwrap().0.iter().map(line).collect()
    }

    #[test]
    fn only_the_fields_of_a_version_itself_are_read_however_the_file_was_saved() {
        let expected = [r#"1.10 ["web-1.10.tgz"] Some("ab")"#, r#"1.0.0 ["web-1.0.0.tgz"] None"#];
        for text in [
            INDEX.to_owned(),
            INDEX.replace('\n', "\r\n"),
            INDEX.replace("digest: null", "digest: "),
            format!("\u{FEFF}---\n# A comment.\n{INDEX}"),
        ] {
            let index = Index::read(text.as_bytes()).unwrap();
            assert_eq!(summary(&index), expected);
            assert!(index.versions("empty").unwrap().0.is_empty());
            assert_eq!(Index::from_json(&index.to_json()), Some(index));
        }
    }

    #[test]
    fn what_we_cannot_be_sure_of_is_left_to_helm() {
        for text in [
            "",
            "<html>Please sign in</html>",
            r#"{"message": "Please sign in"}"#,
            "entries: {}",
            "apiVersion: v1\nEntries: {web: [{name: web, version: 1.0.0}]}",
            r#"{"apiVersion": "v1", "Entries": {"web": [{"name": "web", "version": "1.0.0"}]}}"#,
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
    fn a_chart_is_left_to_helm_if_helm_may_skip_an_entry_or_read_it_in_another_way() {
        for (fields, is_left) in [
            (json!({"type": "library", "maintainers": null, "Description": "Shop"}), false),
            (json!({"dependencies": [{"name": "db", "alias": "main_db-2"}]}), false),
            (json!({"name": null}), true),
            (json!({"name": "a/web"}), true),
            (json!({"name": ".."}), true),
            (json!({"type": "plugin"}), true),
            (json!({"maintainers": [null]}), true),
            (json!({"dependencies": [null]}), true),
            (json!({"dependencies": [{"name": "db", "alias": "main.db"}]}), true),
            (json!({"URLs": ["other.tgz"]}), true),
            (json!({"Version": "3.0.0"}), true),
        ] {
            let mut entry = json!({"name": "web", "version": "2.0.0", "urls": ["web.tgz"]});
            entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            let entries = json!({"db": [{"name": "db", "version": "1.0.0"}], "web": [entry]});
            let as_json = json!({"apiVersion": "v1", "entries": entries}).to_string();
            for text in [as_json, format!("apiVersion: v1\nentries: {entries}")] {
                let cached = Index::read(text.as_bytes()).unwrap().to_json();
                let index = Index::from_json(&cached).unwrap();
                assert_eq!(index.versions("web").is_none(), is_left, "{text}");
                assert!(index.versions("db").unwrap().find("1.0.0").is_some(), "{text}");
            }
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
