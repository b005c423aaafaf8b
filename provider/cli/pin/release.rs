//! A release, as its `SHA256SUMS` describes it.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};

use semver::Version;

use super::super::{Error, block_on};
use super::location::Location;
use crate::sys::download::Downloads;

/// The systems that a release may have an archive for.
pub(super) const TARGETS: [&str; 6] = [
    "linux-amd64",
    "linux-arm64",
    "darwin-amd64",
    "darwin-arm64",
    "windows-amd64",
    "windows-arm64",
];

/// This machine, spelled as in [`TARGETS`].
pub(super) fn this_target() -> String {
    let architecture = ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    format!("{}-{architecture}", OS.replace("macos", "darwin"))
}

/// A version of this plugin, and the checksums of its archives. All of that is safe to put in a script or in a file's
/// name.
#[derive(Debug, PartialEq)]
pub(super) struct Release {
    pub version: Version,
    /// Each target's checksum, in lowercase.
    pub sums: BTreeMap<&'static str, String>,
}

impl Release {
    /// Reads the `SHA256SUMS` at this location, and returns the newest release in it.
    pub fn at(location: &Location) -> Result<Self, Error> {
        let bytes = block_on(Downloads::default().read(&location.sums))?;
        // PowerShell saves a command's output as UTF-16.
        Self::newest_in(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|cause| Error::BadSums { location: location.shown.clone(), cause })
    }

    /// The newest release among the lines of a `SHA256SUMS` file. Comments and other files' lines are skipped.
    fn newest_in(text: &str) -> Result<Self, String> {
        let mut releases: BTreeMap<Version, BTreeMap<_, _>> = BTreeMap::new();
        for (line, number) in text.lines().zip(1..) {
            let Some((sum, name)) = line.trim().split_once([' ', '\t']) else { continue };
            if sum.starts_with('#') {
                continue;
            }
            let Some((version, target)) = parse_archive_name(name) else { continue };
            if sum.len() != 64 || !sum.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                return Err(format!("line {number} does not begin with a SHA-256 sum"));
            }
            let sum = sum.to_lowercase();
            let earlier = releases.entry(version).or_default().insert(target, sum.clone());
            if earlier.is_some_and(|earlier| earlier != sum) {
                return Err(format!("line {number} gives an archive a second checksum"));
            }
        }
        let newest = releases.pop_last().map(|(version, sums)| Self { version, sums });
        newest.ok_or_else(|| {
            "it lists no archive named like pulumi-resource-kubernetes-v1.0.0-linux-amd64.tar.gz"
                .into()
        })
    }
}

/// The version and the target in the name of one of our archives. Returns `None` for any other file.
fn parse_archive_name(name: &str) -> Option<(Version, &'static str)> {
    // `sha256sum` puts a star before a file that it read as binary.
    let name = name.trim_start().trim_start_matches('*').trim_start_matches("./");
    let name = name.strip_prefix("pulumi-resource-kubernetes-v")?.strip_suffix(".tar.gz")?;
    TARGETS.into_iter().find_map(|target| {
        Some((name.strip_suffix(target)?.strip_suffix('-')?.parse().ok()?, target))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(digit: &str, star: &str, name: &str) -> String {
        format!("{} {star}pulumi-resource-kubernetes-v{name}.tar.gz\r\n", digit.repeat(64))
    }

    #[test]
    fn the_newest_release_is_taken_and_other_files_are_passed_over() {
        let lines = [
            line("1", " ", "0.9.0-linux-arm64"),
            line("A", "*", "0.10.0-rc.1-linux-amd64"),
            line("2", " ./", "0.10.0-rc.1-windows-arm64"),
            line("3", " ", "1.0.0-plan9-amd64"),
            line("4", " ", "1.0.0'$(id)-linux-amd64"),
            format!("\n{}  helpers.tgz", "5".repeat(64)),
        ];
        let sums = [("linux-amd64", "a".repeat(64)), ("windows-arm64", "2".repeat(64))].into();
        let expected = Release { version: "0.10.0-rc.1".parse().unwrap(), sums };
        assert_eq!(Release::newest_in(&lines.concat()), Ok(expected));
    }

    #[test]
    fn checksums_that_cannot_be_trusted_are_refused() {
        let good = line("1", " ", "1.0.0-linux-amd64");
        for (text, cause) in [
            ("<html>Please log in</html>".into(), "lists no archive"),
            (good[1..].into(), "line 1 does not begin"),
            (good.replacen('1', "'", 1), "line 1 does not begin"),
            (good.clone() + &line("2", " ", "1.0.0-linux-amd64"), "line 2 gives"),
        ] {
            let error = Release::newest_in(&text as &String).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
