//! Finds the versions of the official SDK that a project uses. The engine asks for exactly those.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use semver::Version;

use super::say;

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

/// Reads a version such as `4.34.2` or `v4.35.0-alpha.1`. It is safe in a file's name.
pub(super) fn parse(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok()
}

/// Earlier SDKs expect other defaults and another shape of state.
pub(super) fn is_supported(version: &Version) -> bool {
    version.major == 4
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
    let versions = |path: std::path::PathBuf| match fs::read(&path) {
        // PowerShell saves the output of `pip freeze` as UTF-16.
        Ok(bytes) => mentioned(&encoding_rs::UTF_8.decode(&bytes).0, before),
        Err(error) => {
            say(format!(
                "warning: {} may name an SDK version, but can't be read: {error}",
                path.display()
            ));
            Vec::new()
        }
    };
    files.flat_map(versions).collect()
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
        .next()
        .and_then(parse)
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
            .filter(|version| version.minor < 9 || version.minor == 99)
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
            assert!(parse(text).is_none(), "{text}");
        }
    }
}
