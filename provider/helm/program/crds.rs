//! What an install takes from the `crds/` of a chart, and of the subcharts that its values turn on.
//!
//! Helm lists those only along with a rendering, which may fail until they are installed. So it gets a
//! copy of the chart that has no templates.

use std::path::Path;

use k8s::object::Json;

use super::contents::each_file;
use super::{Chart, Helm, with_values};
use crate::sys::SysError;
use crate::sys::temporary::TemporaryFolder;

const METADATA: [&str; 3] = ["Chart.yaml", "requirements.yaml", "values.yaml"];

impl Helm<'_> {
    /// The text of the files in `crds/`, as `helm template` prints it. Helm needs `kube_version`
    /// only to check the chart's constraint on it.
    pub async fn crds(
        &self,
        chart: &Chart,
        values: &Json,
        kube_version: Option<&str>,
    ) -> Result<String, SysError> {
        let files = TemporaryFolder::new()?;
        for (name, bytes) in chart.read(without_templates).await? {
            files.write(&name, bytes)?;
        }
        let command = self
            .command(&["template"])
            .args(["--include-crds"])
            .options("--kube-version", kube_version);
        let output = with_values(command, values)
            .operands([Path::new("release"), files.path()])
            .run()
            .await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}

/// The paths and bytes of a chart's CRDs and metadata, and of its subcharts', with all archives unpacked.
fn without_templates(chart: &Path) -> std::io::Result<Vec<(String, Vec<u8>)>> {
    let is_archive = !chart.is_dir();
    let mut files = Vec::new();
    each_file(chart, &mut |name, bytes| {
        let segments = unpacked_path(&name, is_archive);
        let stays_in_folder = segments.iter().all(|segment| !["", ".."].contains(segment));
        if is_crd_or_metadata(&segments) && stays_in_folder {
            files.push((segments.join("/"), bytes.to_vec()));
        }
    })?;
    Ok(files)
}

/// The segments of a file's path once each archive on it is a folder. An archive has its chart in one
/// top folder, which is left out: `charts/db.tgz/db/Chart.yaml` becomes `charts/db/Chart.yaml`.
pub(super) fn unpacked_path(name: &str, starts_in_archive: bool) -> Vec<&str> {
    let mut segments = Vec::new();
    let mut is_top_folder = starts_in_archive;
    for segment in name.split('/') {
        if !is_top_folder {
            segments.push(segment.trim_end_matches(".tgz"));
        }
        is_top_folder = segment.ends_with(".tgz");
    }
    segments
}

/// Whether the path is under `crds/` or is one of the [`METADATA`] files, in the chart or in a subchart.
fn is_crd_or_metadata(path: &[&str]) -> bool {
    let mut in_own_chart = path;
    while let ["charts", _subchart, rest @ ..] = in_own_chart {
        in_own_chart = rest;
    }
    match in_own_chart {
        ["crds", _, ..] => true,
        [file] => METADATA.contains(file),
        _ => false,
    }
}
