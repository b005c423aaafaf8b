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

/// Each key, whether it may repeat, and the key without which it has no effect.
const KEYS: [(&str, bool, Option<&str>); 10] = [
    (NAME, false, None),
    (VERSION, false, None),
    (MANIFEST, true, None),
    (CLUSTER, true, None),
    (KUBECONFIG, false, Some(CLUSTER)),
    (CONTEXT, false, Some(CLUSTER)),
    (CHART, false, None),
    (CHART_REPO, false, Some(CHART)),
    (CHART_VERSION, false, Some(CHART)),
    (CHART_VALUES, false, Some(CHART)),
];

/// The flags that the Go plugin took before 4.34, which a project file may still hold.
const FLAGS: [([&str; 2], &str); 3] = [
    (["-n", "--name"], NAME),
    (["-v", "--version"], VERSION),
    (["-c", "--crd-manifests"], MANIFEST),
];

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
    pub fn parse(words: &[String]) -> Result<Self, ArgumentError> {
        let pairs = pairs(words)?;
        let all = |key| {
            pairs
                .iter()
                .filter(|pair| pair.0 == key)
                .map(|pair| pair.1.to_owned())
                .collect::<Vec<_>>()
        };
        let one = |key| all(key).pop();
        for (key, repeats, needs) in KEYS {
            if !repeats && all(key).len() > 1 {
                return Err(ArgumentError::Repeated(key));
            }
            if let Some(needed) = needs.filter(|needed| one(key).is_some() && one(needed).is_none())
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

fn pairs(words: &[String]) -> Result<Vec<(&'static str, &str)>, ArgumentError> {
    let mut words = words.iter().map(String::as_str);
    let mut pairs = Vec::new();
    while let Some(word) = words.next() {
        let (key, value) =
            word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
        let flag =
            FLAGS.iter().find(|(spellings, _)| spellings.contains(&key)).map(|(_, key)| *key);
        let value =
            value.or_else(|| flag.and_then(|_| words.next())).filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| ArgumentError::Form(url::shown(word)))?;
        let known = KEYS.map(|(key, ..)| key);
        let found = flag.or(known.into_iter().find(|known| *known == key));
        let unknown =
            || ArgumentError::Unknown { key: url::shown(key), hint: did_you_mean(key, known) };
        pairs.push((found.ok_or_else(unknown)?, value));
    }
    Ok(pairs)
}

fn default_name(key: &str, source: &str) -> String {
    let shown = url::shown(source);
    let stem = Path::new(&shown).file_stem().and_then(|stem| stem.to_str());
    extension::name_from(if key == CLUSTER { source } else { stem.unwrap_or_default() })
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
