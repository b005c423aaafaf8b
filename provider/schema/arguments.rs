//! The `key=value` words of `pulumi package add kubernetes --extension "…"`.

use std::path::Path;

use provider_core::suggest::did_you_mean;
use sdk_gen::extension::{self, DEFAULT_VERSION, Identity, IdentityError};

use crate::sys::url;

const NAME: &str = "name";
const VERSION: &str = "version";
const MANIFEST: &str = "crd-manifest";
const CLUSTER: &str = "crd-cluster";
const CHART: &str = "crd-chart";
const KUBECONFIG: &str = "kubeconfig";
const CONTEXT: &str = "context";
const CHART_REPO: &str = "chart-repo";
const CHART_VERSION: &str = "chart-version";
const CHART_VALUES: &str = "chart-values";

/// A key that the user may give.
struct Parameter {
    key: &'static str,
    may_repeat: bool,
    /// The key without which this one has no effect.
    needs: Option<&'static str>,
}

const PARAMETERS: [Parameter; 10] = [
    Parameter { key: NAME, may_repeat: false, needs: None },
    Parameter { key: VERSION, may_repeat: false, needs: None },
    Parameter { key: MANIFEST, may_repeat: true, needs: None },
    Parameter { key: CLUSTER, may_repeat: true, needs: None },
    Parameter { key: KUBECONFIG, may_repeat: false, needs: Some(CLUSTER) },
    Parameter { key: CONTEXT, may_repeat: false, needs: Some(CLUSTER) },
    Parameter { key: CHART, may_repeat: false, needs: None },
    Parameter { key: CHART_REPO, may_repeat: false, needs: Some(CHART) },
    Parameter { key: CHART_VERSION, may_repeat: false, needs: Some(CHART) },
    Parameter { key: CHART_VALUES, may_repeat: false, needs: Some(CHART) },
];

/// The flags that the Go plugin took before 4.34, which a project file may still hold.
const FLAGS: [([&str; 2], &str); 3] = [
    (["-n", "--name"], NAME),
    (["-v", "--version"], VERSION),
    (["-c", "--crd-manifests"], MANIFEST),
];

/// An extension's name and version, and where its CRDs come from.
#[derive(Debug, PartialEq)]
pub struct Arguments {
    pub identity: Identity,
    /// Paths or URLs.
    pub manifests: Vec<String>,
    pub cluster: Option<ClusterArguments>,
    pub chart: Option<ChartArguments>,
}

#[derive(Debug, PartialEq)]
pub struct ClusterArguments {
    /// Names of CRDs, in which `*` stands for any text.
    pub patterns: Vec<String>,
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct ChartArguments {
    pub chart: String,
    pub repository: Option<String>,
    pub version: Option<String>,
    pub values_file: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ArgumentError {
    #[error("{0:?} is not of the form key=value. Quote a value that has spaces")]
    Form(String),
    #[error("{key:?} is not a parameter of an extension.{hint}")]
    Unknown { key: String, hint: String },
    #[error("{0}= is given twice")]
    Repeated(&'static str),
    #[error("{0}= has no effect without {1}=")]
    Alone(&'static str, &'static str),
    #[error(
        "an extension needs CRDs: give {MANIFEST}=<file or URL>, {CLUSTER}=<names> or {CHART}=<chart>"
    )]
    NoSource,
    #[error(transparent)]
    Identity(#[from] IdentityError),
}

impl Arguments {
    /// Reads and checks the words that the user has given to `--extension`.
    pub fn parse(words: &[String]) -> Result<Self, ArgumentError> {
        let pairs = parse_pairs(words)?;
        let all = |wanted| -> Vec<String> {
            pairs
                .iter()
                .filter(|(key, _)| *key == wanted)
                .map(|(_, value)| (*value).to_owned())
                .collect()
        };
        let one = |key| all(key).pop();
        for Parameter { key, may_repeat, needs } in PARAMETERS {
            let count = all(key).len();
            if count > 1 && !may_repeat {
                return Err(ArgumentError::Repeated(key));
            }
            if count > 0
                && let Some(needed) = needs
                && one(needed).is_none()
            {
                return Err(ArgumentError::Alone(key, needed));
            }
        }
        let first_source = pairs.iter().find(|(key, _)| [MANIFEST, CLUSTER, CHART].contains(key));
        let (key, source) = first_source.ok_or(ArgumentError::NoSource)?;
        let name = one(NAME).unwrap_or_else(|| default_name(key, source));
        Ok(Self {
            identity: Identity::new(&name, one(VERSION).as_deref().unwrap_or(DEFAULT_VERSION))?,
            manifests: all(MANIFEST),
            cluster: one(CLUSTER).map(|_| ClusterArguments {
                patterns: all(CLUSTER),
                kubeconfig: one(KUBECONFIG),
                context: one(CONTEXT),
            }),
            chart: one(CHART).map(|chart| ChartArguments {
                chart,
                repository: one(CHART_REPO),
                version: one(CHART_VERSION),
                values_file: one(CHART_VALUES),
            }),
        })
    }
}

/// Splits the words into keys and values. One of the old [`FLAGS`] gives the key that has replaced it, and its
/// value may be the next word.
fn parse_pairs(words: &[String]) -> Result<Vec<(&'static str, &str)>, ArgumentError> {
    let known_keys = PARAMETERS.map(|parameter| parameter.key);
    let mut words = words.iter().map(String::as_str);
    let mut pairs = Vec::new();
    while let Some(word) = words.next() {
        let (written_key, mut value) = match word.split_once('=') {
            Some((key, value)) => (key, Some(value)),
            None => (word, None),
        };
        let key_of_flag = FLAGS
            .iter()
            .find(|(spellings, _)| spellings.contains(&written_key))
            .map(|(_, key)| *key);
        if value.is_none() && key_of_flag.is_some() {
            value = words.next();
        }
        let Some(value) = value.filter(|value| !value.is_empty()) else {
            return Err(ArgumentError::Form(url::redacted(word)));
        };
        let Some(key) = key_of_flag.or(known_keys.into_iter().find(|key| *key == written_key))
        else {
            let hint = did_you_mean(written_key, known_keys);
            return Err(ArgumentError::Unknown { key: url::redacted(written_key), hint });
        };
        pairs.push((key, value));
    }
    Ok(pairs)
}

/// The name of an extension that is given none. It comes from its first source of CRDs: the pattern for a
/// cluster, or the name of a file or a chart.
fn default_name(key: &str, source: &str) -> String {
    if key == CLUSTER {
        return extension::name_from(source);
    }
    let shown = url::redacted(source);
    let stem = Path::new(&shown).file_stem().and_then(|stem| stem.to_str());
    extension::name_from(stem.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Arguments, ArgumentError> {
        Arguments::parse(&line.split_whitespace().map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_name_comes_from_the_first_source_unless_it_is_given() {
        for (line, name, version) in [
            ("crd-manifest=crds/gateway-api.yaml crd-manifest=b.yaml", "gateway-api", "1.0.0"),
            (
                "crd-manifest=https://me:pw@example.com/v1/issuers.yaml?token=a.b",
                "issuers",
                "1.0.0",
            ),
            ("crd-cluster=*.cert-manager.io", "cert-manager-io", "1.0.0"),
            ("crd-cluster=*", "crds", "1.0.0"),
            ("crd-chart=oci://example.com/charts/keda version=v2.1.0", "keda", "2.1.0"),
            ("name=mine crd-manifest=a=b.yaml", "mine", "1.0.0"),
            ("-n old --version=0.2.0 -c a.yaml", "old", "0.2.0"),
        ] {
            assert_eq!(
                parse(line).unwrap().identity,
                Identity::new(name, version).unwrap(),
                "{line}"
            );
        }
        assert_eq!(
            parse("crd-manifest=a=b.yaml -c c.yaml").unwrap().manifests,
            ["a=b.yaml", "c.yaml"]
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (line, message) in [
            ("", "an extension needs CRDs"),
            ("crds.yaml", "\"crds.yaml\" is not of the form key=value"),
            ("crd-manifest=", "is not of the form key=value"),
            ("crd-manifests=a.yaml", "Did you mean \"crd-manifest\"?"),
            ("name=a name=b crd-manifest=a.yaml", "name= is given twice"),
            ("context=prod crd-manifest=a.yaml", "context= has no effect without crd-cluster="),
            ("version=latest crd-manifest=a.yaml", "must be a semantic version"),
        ] {
            let error = parse(line).unwrap_err().to_string();
            assert!(error.contains(message), "{line}: {error}");
        }
    }
}
