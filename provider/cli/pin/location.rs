//! Where a release is: what `pin` reads, and what the launchers are told.

use std::path::{Component, Path};

use super::super::{Error, failed};
use crate::sys::url::{self, Login, Url};

const SUMS: &str = "SHA256SUMS";

pub(super) struct Location {
    /// The path or URL of the checksums, with any credentials.
    pub sums: String,
    /// The location that is written into the launchers, and so is committed: a URL without credentials, an absolute
    /// folder, or a folder relative to the project's.
    pub committed: String,
    /// The location as messages show it.
    pub shown: String,
    /// Whether the URL had a login or a query, which the launchers don't get.
    pub has_credentials: bool,
}

impl Location {
    /// Parses the value of `--from`, for the project in the folder `project`.
    pub fn parse(from: &str, project: &Path) -> Result<Self, Error> {
        let shown = url::redacted(from);
        let refused = |cause| Error::BadLocation { location: shown.clone(), cause };
        let location = match url::parse(from) {
            None if from.contains("://") => return Err(refused("it is not a valid URL")),
            None => Self::of_folder(Path::new(from), project)?,
            Some(url) => match (url.scheme(), url.to_file_path()) {
                ("http" | "https", _) => Self::of_url(url),
                ("file", Ok(folder)) => Self::of_folder(&folder, project)?,
                _ => return Err(refused("only an http or https URL, or a folder, can be used")),
            },
        };
        // The replacement character stands for bytes that were not text.
        let is_unwritable =
            |character: char| character.is_control() || character == char::REPLACEMENT_CHARACTER;
        if location.committed.contains(is_unwritable) {
            return Err(refused(
                "its path has characters that can't be written in a launcher script. Rename the folder",
            ));
        }
        Ok(location)
    }

    fn of_url(mut url: Url) -> Self {
        url.set_fragment(None);
        let mut sums = url.clone();
        sums.set_path(&format!("{}/{SUMS}", url.path().trim_end_matches('/')));
        let has_credentials = Login::take_from(&mut url).is_some() || url.query().is_some();
        url.set_query(None);
        let committed = url.as_str().trim_end_matches('/').to_owned();
        Self { sums: sums.into(), shown: committed.clone(), committed, has_credentials }
    }

    fn of_folder(folder: &Path, project: &Path) -> Result<Self, Error> {
        let shown = folder.display().to_string();
        if folder.is_file() {
            let cause = "it is a file. Give the folder that holds the archives and SHA256SUMS";
            return Err(Error::BadLocation { location: shown, cause });
        }
        let canonical = |path: &Path| path.canonicalize().map_err(failed("read", path));
        let target = canonical(folder)?;
        let project = canonical(project)?;
        // A folder inside the project is at another place in each clone, so its path must be relative.
        let stays_absolute = folder.is_absolute() && !target.starts_with(&project);
        let committed = if stays_absolute { shown.clone() } else { relative(&target, &project) };
        let sums = folder.join(SUMS).display().to_string();
        Ok(Self { sums, committed, shown, has_credentials: false })
    }
}

/// The relative path from `start` to `target`, with `/` as its separator, which every system accepts. Both paths
/// must be canonical.
fn relative(target: &Path, start: &Path) -> String {
    let shared = target.components().zip(start.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        // They are on different drives.
        return target.display().to_string();
    }
    let up = start.components().skip(shared).map(|_| Component::ParentDir);
    let mut path = String::from(".");
    for part in up.chain(target.components().skip(shared)) {
        path += "/";
        path += &part.as_os_str().to_string_lossy();
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_reach_the_checksums_and_not_the_launchers() {
        let location = Location::parse("https://me:p/w@host/a b/?sig=t#x", Path::new("")).unwrap();
        assert_eq!(location.sums, "https://me:p%2Fw@host/a%20b/SHA256SUMS?sig=t");
        assert_eq!(location.committed, "https://host/a%20b");
        let token = Location::parse("https://token@host", Path::new("")).unwrap();
        assert_eq!((&*token.committed, token.has_credentials), ("https://host", true));
        for from in ["s3://me:hunter2@bucket/a", "https://me:hunter2@[host/a"] {
            let error = Location::parse(from, Path::new("")).err().unwrap().to_string();
            assert!(error.contains("URL") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_relative_folder_starts_at_the_project() {
        let from = |target: &str| relative(Path::new(target), Path::new("/repo/infra"));
        assert_eq!(from("/repo/infra"), ".");
        assert_eq!(from("/repo/infra/a/b"), "./a/b");
        assert_eq!(from("/repo/dist"), "./../dist");
    }
}
