//! The released commits of this project, whose promises every later build must keep.

use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Oldest first. To release a commit, add its full hash.
pub const RELEASES: &[Release] = &[
    Release("0a8e4aee8e3c590f2e1a553af8bc5e142e91f1ad"),
    Release("60fe59dcae8d30b4569273adba1bc44dfc00e722"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release(&'static str);

impl Release {
    pub fn commit(self) -> &'static str {
        self.0
    }

    /// The text of a file as it was released, or of all files in a folder. Panics if there is none.
    #[track_caller]
    pub fn read(self, path: &str) -> String {
        let text =
            self.git(&["grep", "-h", "-I", "--no-line-number", "-e", "", self.0, "--", path]);
        let text = text.unwrap_or_else(|error| panic!("reading {path} of {self:?}: {error:#}"));
        String::from_utf8_lossy(&text).into_owned()
    }

    /// All files of the commit, as a tar archive.
    pub(crate) fn archive(self) -> Result<Vec<u8>> {
        self.git(&["archive", "--format=tar", self.0])
    }

    fn git(self, arguments: &[&str]) -> Result<Vec<u8>> {
        let run = |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.current_dir(crate::repository()).args(arguments).output().context("running git")
        };
        let found = run(&["cat-file", "-e", &format!("{}^{{commit}}", self.0)])?;
        ensure!(
            found.status.success(),
            "this checkout's history lacks the released commit {}. In a shallow clone, run `git fetch --unshallow`.\n{}",
            self.0,
            String::from_utf8_lossy(&found.stderr)
        );
        let output = run(arguments)?;
        ensure!(
            output.status.success(),
            "git {arguments:?} ended with {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(output.stdout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_that_the_history_lacks_is_named_with_the_way_out() {
        let commit = "0123456789012345678901234567890123456789";
        let error = Release(commit).archive().unwrap_err().to_string();
        assert!(error.contains(commit) && error.contains("--unshallow"), "{error}");
    }
}
