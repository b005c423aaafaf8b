//! A copy of a chart in which `lookup` finds stand-ins, and not what the cluster has. It has no
//! `values.schema.json`, which would refuse many stand-ins for secret values.

use std::io;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use provider_core::helm::secrets::templates::{LookupFilter, calls_lookup, with_filtered_lookups};

use super::Chart;
use super::contents::each_file;
use crate::sys::SysError;
use crate::sys::temporary::TemporaryFolder;

impl Chart {
    /// A temporary copy of the chart and its subcharts, in which each `lookup` passes through the filter.
    pub async fn with_lookup_filter(&self, filter: LookupFilter) -> Result<Self, SysError> {
        let archive = self.read(move |path| pack(path, filter)).await?;
        let folder = TemporaryFolder::new()?;
        let path = folder.write("chart.tgz", archive)?;
        Ok(self.copied_to(path, folder))
    }
}

/// The chart as a `.tgz`, with its calls of `lookup` rewritten.
fn pack(chart: &Path, filter: LookupFilter) -> io::Result<Vec<u8>> {
    let is_folder = chart.is_dir();
    let mut files =
        vec![("templates/_pulumi_lookup.tpl".to_owned(), filter.template().into_bytes())];
    each_file(chart, &mut |name, bytes| {
        // Helm passes over the hidden files among a folder's templates.
        if is_folder && name.starts_with("templates/.") {
            return;
        }
        if name.rsplit('/').next() == Some("values.schema.json") {
            return;
        }
        let contents = match str::from_utf8(bytes) {
            Ok(text) if calls_lookup(text) => with_filtered_lookups(text).into_bytes(),
            _ => bytes.to_vec(),
        };
        files.push((path_in_copy(&name, is_folder), contents));
    })?;

    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for (path, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, format!("chart/{path}"), contents.as_slice())?;
    }
    archive.into_inner()?.finish()
}

/// Where a file is in the copy, in which each subchart's archive has become a folder. All files of an
/// archive are in one top folder, which is left out.
fn path_in_copy(name: &str, is_chart_a_folder: bool) -> String {
    let mut parts = Vec::new();
    let mut is_top_folder = !is_chart_a_folder;
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
    for folder in folders.split('/').filter(|folder| !folder.is_empty()) {
        if is_top_folder {
            is_top_folder = false;
        } else if let Some(subchart) = folder.strip_suffix(".tgz") {
            parts.push(subchart);
            is_top_folder = true;
        } else {
            parts.push(folder);
        }
    }
    parts.push(file);
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archives_become_folders() {
        for (name, is_folder, expected) in [
            ("Chart.yaml", true, "Chart.yaml"),
            ("web/templates/a.yaml", false, "templates/a.yaml"),
            ("charts/db-1.tgz/db/charts/lib.tgz/lib/a.tpl", true, "charts/db-1/charts/lib/a.tpl"),
        ] {
            assert_eq!(path_in_copy(name, is_folder), expected);
        }
    }
}
