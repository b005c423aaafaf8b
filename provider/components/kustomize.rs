//! Builds kustomizations with the `kustomize` program.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use provider_core::config::Config;

use crate::call::Call;
use crate::sys::memo::Memo;
use crate::sys::program::Program;
use crate::sys::url::{self, Login, Url};
use crate::sys::{SysError, bundled};

const ADVICE: &str = "Install kustomize (https://kubectl.docs.kubernetes.io/installation/kustomize/) \
    and put it on PATH, or give its path in the provider's kustomizePath or in PULUMI_K8S_KUSTOMIZE_PATH.";
const GIT_ADVICE: &str = "Install git, which kustomize needs for a remote directory.";

/// Runs kustomize, and remembers the output of each build for the rest of the run.
pub struct Kustomize {
    program: PathBuf,
    helm: PathBuf,
    builds: Memo<(String, Permissions), Bytes>,
}

/// What a kustomization may do. Each level includes the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Hash)]
pub enum Permissions {
    /// It may read the files in its own folder.
    OwnFiles,
    /// It may also run plugins and Helm.
    PluginsAndHelm,
    /// It may also read files anywhere.
    AnyFile,
}

impl Kustomize {
    pub fn new(config: &Config) -> Self {
        let program = bundled::locate("kustomize", config.kustomize_path.as_deref());
        let helm = bundled::locate("helm", config.helm_path.as_deref());
        Self { program, helm, builds: Memo::default() }
    }

    /// Builds a folder, or a remote target in kustomize's own syntax.
    pub async fn build(
        &self,
        call: &Call,
        target: &str,
        permissions: Permissions,
    ) -> Result<Bytes, SysError> {
        let build = async {
            let label = format!("kustomize build {}", url::redacted(target));
            let (program, target) =
                with_git_login(Program::new(&self.program, label, ADVICE, call.secrets()), target);
            let has_plugins = permissions >= Permissions::PluginsAndHelm;
            let program = program
                .args(["build"])
                .switch(
                    "--load-restrictor=LoadRestrictionsNone",
                    permissions == Permissions::AnyFile,
                )
                .switch("--enable-alpha-plugins", has_plugins)
                .switch("--enable-helm", has_plugins)
                .option("--helm-command", &self.helm);
            program.operands([target]).run().await.map(Bytes::from)
        };
        self.builds.get((target.into(), permissions), build).await
    }
}

/// Translates a folder as a git host shows it, `https://<host>/<owner>/<repo>[/tree/<ref>]/<folder>`,
/// to kustomize's syntax. Anything else is returned as it is.
///
/// A repository may lie deeper, as in a GitLab subgroup, if `.git` or GitLab's `/-/` marks its end.
pub async fn target_for_web_url(call: &Call, directory: &str) -> Result<String, SysError> {
    let url = url::parse(directory).filter(|_| !Path::new(directory).exists());
    let Some((repository, path)) = url.and_then(split_web_url) else { return Ok(directory.into()) };
    let Some(path) = path.strip_prefix("tree/") else { return Ok(format!("{repository}//{path}")) };
    let label = format!("git ls-remote {}", url::redacted(repository.as_str()));
    let (git, remote) =
        with_git_login(Program::new("git", label, GIT_ADVICE, call.secrets()), repository.as_str());
    let listing = git.args(["ls-remote", "--heads", "--tags"]).operands([remote]).run().await?;
    let (reference, folder) = split_reference(path, &String::from_utf8_lossy(&listing));
    let mut target = repository;
    target.set_path(&format!("{}//{folder}", target.path()));
    target.query_pairs_mut().append_pair("ref", reference);
    Ok(target.into())
}

/// Splits a web URL into the URL of its repository, which ends in `.git`, and the path after that. Returns
/// `None` for a URL that is in kustomize's syntax already, or is no web URL.
fn split_web_url(mut url: Url) -> Option<(Url, String)> {
    let path = url.path().trim_matches('/').to_owned();
    if url.query().is_some() || path.contains("//") || !url.scheme().starts_with("http") {
        return None;
    }
    let segments: Vec<_> = path.split('/').collect();
    let ends_repository =
        |index: &usize| segments[*index].ends_with(".git") || segments.get(index + 1) == Some(&"-");
    let last_of_repository = (1..segments.len()).find(ends_repository).unwrap_or(1);
    let (repository, folder) = segments.split_at_checked(last_of_repository + 1)?;
    url.set_path(&format!("{}.git", repository.join("/").trim_end_matches(".git")));
    Some((url, folder.strip_prefix(&["-"]).unwrap_or(folder).join("/")))
}

/// Splits `<ref>/<folder>` into its two parts, given the `listing` that `git ls-remote` has printed.
///
/// A branch or a tag may have slashes in its name, so the longest one that `path` starts with wins. If there is
/// none, the first segment is taken for a commit.
fn split_reference<'a>(path: &'a str, listing: &str) -> (&'a str, &'a str) {
    // Each line is `<commit> refs/heads/<name>` or `<commit> refs/tags/<name>`.
    let names = listing.lines().filter_map(|line| line.splitn(3, '/').nth(2));
    let starts_path = |name: &&str| {
        path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let longest_name = names.filter(starts_path).map(str::len).max();
    let end = longest_name.or(path.find('/')).unwrap_or(path.len());
    (&path[..end], path[end..].trim_start_matches('/'))
}

/// Moves a URL's login into git's environment, where other users of the machine can't see it. Returns the
/// program with that environment, and the URL without the login.
fn with_git_login(program: Program, target: &str) -> (Program, String) {
    let Some(mut url) = url::parse(target).filter(|url| url.scheme().starts_with("http")) else {
        return (program, target.into());
    };
    let Some(login) = Login::take_from(&mut url) else { return (program, target.into()) };
    // The user's environment may have settings for git already, so ours goes after those.
    let index =
        std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0u32);
    let origin = url.origin().ascii_serialization();
    let program = program
        .env("GIT_CONFIG_COUNT", (index + 1).to_string())
        .env(&format!("GIT_CONFIG_KEY_{index}"), format!("http.{origin}.extraHeader"))
        .env(
            &format!("GIT_CONFIG_VALUE_{index}"),
            format!("Authorization: Basic {}", login.encoded()),
        )
        .hiding(&login.encoded());
    (program, url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_web_url_becomes_a_kustomize_target() {
        for (directory, target) in [
            (
                "https://example.com/team/app/deploy/prod",
                "https://example.com/team/app.git//deploy/prod",
            ),
            ("https://example.com/team/app.git", "https://example.com/team/app.git//"),
            (
                "https://example.com/team/app//deploy?ref=v1",
                "https://example.com/team/app//deploy?ref=v1",
            ),
            ("https://example.com/a/b/app.git/deploy", "https://example.com/a/b/app.git//deploy"),
            ("overlays/prod", "overlays/prod"),
        ] {
            assert_eq!(
                target_for_web_url(&crate::testing::call(), directory).await.unwrap(),
                target
            );
        }
        let in_subgroup = url::parse("https://example.com/a/b/app/-/tree/main/deploy").unwrap();
        let (repository, path) = split_web_url(in_subgroup).unwrap();
        assert_eq!((repository.path(), &*path), ("/a/b/app.git", "tree/main/deploy"));
    }

    #[test]
    fn the_longest_branch_or_tag_is_the_reference() {
        let listing = "a\trefs/heads/release\nb\trefs/tags/release/1.0\nc\trefs/heads/release/1\n";
        assert_eq!(split_reference("release/1.0/deploy", listing), ("release/1.0", "deploy"));
        assert_eq!(split_reference("release/10", listing), ("release", "10"));
        assert_eq!(split_reference("0a1b2c/deploy/prod", listing), ("0a1b2c", "deploy/prod"));
    }
}
