//! Makes `helm template` answer a chart's questions about removed API versions as a cluster would.
//!
//! `--api-versions` only adds to the versions that are compiled into Helm, which include all removed ones.
//! So in a copy of the chart, each question about one of those is changed to a name that nothing has.

use std::collections::BTreeSet;

use super::Chart;
use super::contents::each_file;
use super::crds::unpacked_path;
use crate::sys::SysError;
use crate::sys::temporary::TemporaryFolder;

impl Chart {
    /// A copy for which `.Capabilities.APIVersions.Has` is false for each of these `<group>/<version>`.
    /// `None` if the chart asks about none of them by name.
    pub async fn without_api_versions(
        &self,
        api_versions: BTreeSet<String>,
    ) -> Result<Option<Self>, SysError> {
        let read = self.read(move |path| {
            let mut files = Vec::new();
            let mut has_changed = false;
            each_file(path, &mut |name, bytes| {
                let segments = unpacked_path(&name, !path.is_dir());
                let changed =
                    str::from_utf8(bytes).ok().and_then(|text| reword(text, &api_versions));
                has_changed |= changed.is_some();
                if segments.iter().all(|segment| !["", ".."].contains(segment)) {
                    files.push((segments.join("/"), changed.map_or(bytes.to_vec(), Vec::from)));
                }
            })?;
            Ok(has_changed.then_some(files))
        });
        let Some(files) = read.await? else { return Ok(None) };
        let folder = TemporaryFolder::new()?;
        for (name, bytes) in files {
            folder.write(&name, bytes)?;
        }
        Ok(Some(self.copied_to(folder.path().into(), folder)))
    }
}

/// The template with its questions about these API versions changed. `None` if it has no such question.
fn reword(template: &str, api_versions: &BTreeSet<String>) -> Option<String> {
    let mut reworded = template.to_owned();
    for api_version in api_versions {
        let question = format!(".Has \"{api_version}\"");
        reworded = reworded.replace(&question, &format!(".Has \"removed:{api_version}\""));
    }
    (reworded != template).then_some(reworded)
}
