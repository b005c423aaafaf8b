//! Finds the versions of the official SDK that a project uses. The engine asks for exactly those.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;
use std::{env, fmt, fs};

/// A file that names the SDK's version, and the text that comes just before the version.
/// Blanks and quotes are taken out of the file first.
const MENTIONS: [(&str, &str); 9] = [
    ("node_modules/@pulumi/kubernetes/package.json", "version:"),
    ("package-lock.json", "node_modules/@pulumi/kubernetes:{version:"),
    ("pnpm-lock.yaml", "@pulumi/kubernetes@"),
    ("requirements*.txt", "pulumi-kubernetes=="),
    ("requirements*.txt", "pulumi_kubernetes=="),
    ("*.lock", "name=pulumi-kubernetesversion="),
    ("*venv/lib/python*/site-packages/pulumi_kubernetes/pulumi-plugin.json", "version:"),
    ("go.mod", "pulumi-kubernetes/sdk/v4v"),
    ("*.*proj", "Include=Pulumi.KubernetesVersion="),
];

/// A version of the SDK, such as `4.34.2` or `4.35.0-alpha.1`. It is safe in a file's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    numbers: [u32; 3],
    suffix: String,
}

impl Version {
    /// Earlier SDKs expect other defaults and another shape of state.
    pub fn is_supported(&self) -> bool {
        self.numbers[0] == 4
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let numbers: Option<Vec<u32>> =
            numbers.split('.').map(|number| number.parse().ok()).collect();
        let is_plain = suffix
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-+.".contains(character));
        match numbers.and_then(|numbers| numbers.try_into().ok()) {
            Some(numbers) if is_plain => Ok(Self { numbers, suffix: suffix.into() }),
            _ => Err("expected a version such as 4.34.2"),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}{}", self.suffix)
    }
}

/// Looks in the folder and in those above it, where a workspace keeps its packages and lock files.
pub(super) fn of_project(folder: &Path) -> BTreeSet<Version> {
    let in_folder = |folder: &Path| {
        let folder = glob::Pattern::escape(&folder.to_string_lossy());
        MENTIONS
            .iter()
            .flat_map(move |(files, before)| in_files(&format!("{folder}/{files}"), before))
    };
    let active_environment = env::var("VIRTUAL_ENV").into_iter().flat_map(|root| {
        let root = glob::Pattern::escape(&root);
        in_files(
            &format!("{root}/lib/python*/site-packages/pulumi_kubernetes/pulumi-plugin.json"),
            "version:",
        )
    });
    folder.ancestors().flat_map(in_folder).chain(active_environment).collect()
}

fn in_files(pattern: &str, before: &str) -> Vec<Version> {
    let files = glob::glob(pattern).into_iter().flatten().flatten().filter(|path| path.is_file());
    files
        .filter_map(|path| fs::read_to_string(path).ok())
        .flat_map(|text| mentioned(&text, before))
        .collect()
}

fn mentioned(text: &str, before: &str) -> Vec<Version> {
    let kept: Vec<(usize, char)> = text
        .char_indices()
        .filter(|(_, character)| !character.is_whitespace() && !"\"'".contains(*character))
        .collect();
    let before: Vec<char> = before.chars().collect();
    let is_mention = |window: &&[(usize, char)]| {
        window.iter().zip(&before).all(|((_, found), wanted)| found == wanted)
    };
    // The version is read from the text itself, where a blank or a quote still ends it.
    let version_after = |window: &[(usize, char)]| {
        let rest = &text[window[before.len()].0..];
        rest.split(|character: char| {
            !character.is_ascii_alphanumeric() && !"-+.".contains(character)
        })
        .next()?
        .parse()
        .ok()
    };
    kept.windows(before.len() + 1).filter(is_mention).filter_map(version_after).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_languages_files_are_read() {
        let root = tempfile::Builder::new().prefix("a [project]").tempdir().unwrap();
        for (file, text) in [
            (
                "node_modules/@pulumi/kubernetes/package.json",
                r#"{"name": "@pulumi/kubernetes", "version": "4.1.0"}"#,
            ),
            (
                "package-lock.json",
                "\"node_modules/@pulumi/kubernetes\": {\n \"version\": \"4.2.0-alpha.1\",",
            ),
            (
                "pnpm-lock.yaml",
                "  '@pulumi/kubernetes@4.3.0(typescript@5.0.0)':\n  '@pulumi/kubernetesx@4.99.0':",
            ),
            (
                "app/requirements.txt",
                "pulumi==3.99.0\npulumi-kubernetes == 4.4.0\nrequests\npulumi_kubernetes>=4.99.0",
            ),
            ("app/uv.lock", "[[package]]\nname = \"pulumi-kubernetes\"\nversion = \"4.5.0\"\n"),
            (
                "app/.venv/lib/python3.13/site-packages/pulumi_kubernetes/pulumi-plugin.json",
                r#"{"version": "4.6.0"}"#,
            ),
            (
                "app/go.mod",
                "require (\n\tgithub.com/pulumi/pulumi-kubernetes/sdk/v4 v4.7.0\n\texample.com/x v1.0.0\n)",
            ),
            (
                "app/App.csproj",
                r#"<PackageReference Include="Pulumi.Kubernetes" Version="4.8.0" />"#,
            ),
            ("other/go.mod", "github.com/pulumi/pulumi-kubernetes/sdk/v4 v4.99.0"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let found = of_project(&root.path().join("app"));
        let found: Vec<_> = found
            .iter()
            .filter(|version| version.numbers[1] < 9 || version.numbers[1] == 99)
            .map(Version::to_string)
            .collect();
        assert_eq!(
            found,
            ["4.1.0", "4.2.0-alpha.1", "4.3.0", "4.4.0", "4.5.0", "4.6.0", "4.7.0", "4.8.0"]
        );
    }

    #[test]
    fn a_version_cannot_leave_its_folder() {
        for text in
            ["", "4", "4.1", "4.1.0.0", "4.1.0/../..", "4.1.0-a/../..", "../4.1.0", "4.1.0.partial"]
        {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
