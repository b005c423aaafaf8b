//! `targetKubernetesVersion`: which APIs a later Kubernetes no longer serves, and what a chart sees of it.
//!
//! The key is only a check. Nothing that is deployed depends on it, because `pulumi preview -c` saves the
//! key in the stack's config, where the next update finds it.

use std::collections::BTreeSet;
use std::fmt;

use k8s::kinds;
use k8s::object::{Gvk, ObjectRef};

/// The last sentence of each failure.
pub const WAY_OUT: &str = "To deploy without this check, run `pulumi config rm kubernetes:targetKubernetesVersion`, \
     or unset it where else it is set.";

/// A version of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetVersion {
    minor: u32,
    patch: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "must be a Kubernetes version such as \"1.34\" or \"v1.34.2\". In YAML, put it in quotes, \
     since 1.30 would be read as 1.3"
)]
pub struct BadVersion;

impl TargetVersion {
    /// A suffix such as `-gke.100` is ignored.
    pub fn parse(text: &str) -> Result<Self, BadVersion> {
        let numbers = text.trim().trim_start_matches('v').split(['-', '+']).next();
        let numbers: Result<Vec<u32>, _> =
            numbers.unwrap_or_default().split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[1, minor]) if minor >= 10 => Ok(Self { minor, patch: 0 }),
            Ok(&[1, minor, patch]) if minor >= 10 => Ok(Self { minor, patch }),
            _ => Err(BadVersion),
        }
    }

    /// A warning if this version is newer than our table of removed APIs, so that a pass proves less.
    pub fn warning(self) -> Option<String> {
        let newest = kinds::NEWEST_MINOR;
        (self.minor > newest).then(|| {
            format!(
                "{self}, but this provider knows only the removals that Kubernetes 1.{newest} has made \
                 or announced. Read the release notes of the later versions too."
            )
        })
    }

    /// For Helm's `--kube-version`.
    pub fn in_full(self) -> String {
        format!("v1.{}.{}", self.minor, self.patch)
    }

    /// If this version no longer serves the kind, says since when, and what to use.
    pub fn removal_of(self, gvk: &Gvk) -> Option<String> {
        let kinds::Removal { minor, successor } = kinds::removal_up_to(gvk, self.minor)?;
        Some(format!("Kubernetes 1.{minor} removes {}; use {successor}", gvk.api_version()))
    }

    /// A list of those `objects` that this version no longer serves, with a line for each.
    pub fn list_removed(self, objects: impl IntoIterator<Item = ObjectRef>) -> Option<String> {
        let lines: BTreeSet<_> = objects
            .into_iter()
            .filter_map(|object| Some(format!("\n  {object}: {}", self.removal_of(&object.gvk)?)))
            .collect();
        (!lines.is_empty()).then(|| lines.into_iter().collect())
    }

    /// What a cluster that has now `served` these `<group>/<version>` and `<group>/<version>/<Kind>` will
    /// serve in this version: the removed kinds go, and their successors come.
    pub fn api_versions(self, served: &[String]) -> Vec<String> {
        let mut remaining: BTreeSet<String> = served.iter().cloned().collect();
        for gvk in kinds::removed_up_to(self.minor) {
            let successor = kinds::removal_up_to(&gvk, self.minor).map(|removal| removal.successor);
            if let Some(successor) = successor.filter(|successor| successor.contains('/')) {
                remaining.extend([successor.into(), format!("{successor}/{}", gvk.kind)]);
            }
        }
        remaining.retain(|entry| {
            let kind = entry.rsplit_once('/').map(|(version, kind)| Gvk::new(version, kind));
            kind.is_none_or(|gvk| self.removal_of(&gvk).is_none())
        });
        for api_version in self.removed_api_versions(&Vec::from_iter(remaining.clone())) {
            remaining.remove(&api_version);
        }
        remaining.into_iter().collect()
    }

    /// Each `<group>/<version>` that has lost kinds by this version, and has none among the `remaining` ones.
    pub fn removed_api_versions(self, remaining: &[String]) -> BTreeSet<String> {
        let mut removed: BTreeSet<_> =
            kinds::removed_up_to(self.minor).map(|gvk| gvk.api_version()).collect();
        removed.retain(|api_version| {
            let prefix = format!("{api_version}/");
            !remaining.iter().any(|entry| entry.starts_with(&prefix))
        });
        removed
    }
}

impl fmt::Display for TargetVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "targetKubernetesVersion is 1.{}", self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> TargetVersion {
        TargetVersion::parse(text).unwrap()
    }

    #[test]
    fn a_version_has_a_minor_of_two_digits() {
        for (text, in_full) in
            [("1.30", "v1.30.0"), ("v1.30.2", "v1.30.2"), ("1.33.1-gke.100", "v1.33.1")]
        {
            assert_eq!(version(text).in_full(), in_full);
        }
        for text in ["1.3", "1", "30", "2.30", "1.30.x", "latest", "1.30.1.1", "1.99999999999"] {
            assert_eq!(TargetVersion::parse(text), Err(BadVersion), "{text}");
        }
    }

    #[test]
    fn the_successor_is_one_that_the_target_serves() {
        let schema = Gvk::new("flowcontrol.apiserver.k8s.io/v1beta1", "FlowSchema");
        assert_eq!(version("1.25").removal_of(&schema), None);
        for (target, successor) in [("1.26", "/v1beta3"), ("1.31", "/v1beta3"), ("1.32", "/v1")] {
            let advice = version(target).removal_of(&schema).unwrap();
            assert!(advice.contains("1.26 removes") && advice.ends_with(successor), "{advice}");
        }
    }

    #[test]
    fn a_chart_sees_successors_in_the_place_of_removed_kinds() {
        let served = [
            "example.com/v1beta1",
            "policy/v1beta1",
            "policy/v1beta1/PodDisruptionBudget",
            "storage.k8s.io/v1beta1",
            "storage.k8s.io/v1beta1/CSIStorageCapacity",
            "storage.k8s.io/v1beta1/StorageClass",
            "v1/Pod",
        ]
        .map(String::from);
        let later = version("1.25").api_versions(&served);
        let has = |entry: &str| later.iter().any(|known| known == entry);
        assert_eq!(
            served.each_ref().map(|entry| has(entry)),
            [true, false, false, true, true, false, true]
        );
        assert!(has("policy/v1") && has("policy/v1/PodDisruptionBudget"));
        assert!(!version("1.20").api_versions(&served).contains(&"policy/v1".into()));
    }
}
