//! The post-renderer that takes options off a release's objects.
//!
//! Helm starts this very program for it, as the hidden command `post-render`. What it takes off, or why
//! it failed, comes back to the plugin in a private file.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use k8s::object::{Json, Object};
use provider_core::helm::objects;
use provider_core::options::Layer;
use provider_core::pulumi::findings::Findings;

use super::PostRenderer;
use crate::sys::SysError;
use crate::sys::files::if_present;
use crate::sys::temporary::TemporaryFolder;

/// For each object that had options, a stub with its identity and those. Or else a message.
type Report = Result<Vec<Json>, String>;

/// The plugin's side: it names the post-renderer to Helm, and reads its report.
pub struct OptionFilter {
    files: TemporaryFolder,
    program: PathBuf,
    first: Option<String>,
}

impl OptionFilter {
    /// `first` is the user's own post-renderer, whose output may have options too.
    pub fn new(first: Option<&str>) -> Result<Self, SysError> {
        let program =
            std::env::current_exe().map_err(SysError::io("find the plugin's own program"))?;
        Ok(Self { files: TemporaryFolder::new()?, program, first: first.map(String::from) })
    }

    pub fn post_renderer(&self) -> PostRenderer {
        let words = ["post-render".into(), "--".into(), self.path().to_string_lossy().into_owned()];
        PostRenderer {
            command: self.program.to_string_lossy().into_owned(),
            args: words.into_iter().chain(self.first.clone()).collect(),
        }
    }

    /// What the last run reported. There are no stubs before the first.
    pub fn report(&self) -> Report {
        let unreadable = |error: &dyn std::error::Error| {
            format!("cannot read the post-renderer's report: {error}")
        };
        match if_present(std::fs::read(self.path())).map_err(|error| unreadable(&error))? {
            Some(report) => serde_json::from_slice(&report).map_err(|error| unreadable(&error))?,
            None => Ok(Vec::new()),
        }
    }

    fn path(&self) -> PathBuf {
        self.files.path().join("report.json")
    }
}

/// The side that Helm runs: it filters standard input to standard output.
pub async fn run(report_path: &Path, first: Option<String>) -> Result<(), String> {
    let (stream, report) = match filter(first).await {
        Ok((stream, stubs)) => (stream, Ok(stubs)),
        Err(problem) => (String::new(), Err(problem)),
    };
    let json = serde_json::to_vec(&report).map_err(|error| error.to_string())?;
    std::fs::write(report_path, json)
        .map_err(|error| format!("cannot write the report: {error}"))?;
    report?;
    // Helm treats empty output as an error, even from a chart that has no objects.
    let stream = if stream.trim().is_empty() { "# No objects.\n" } else { &stream };
    std::io::stdout().write_all(stream.as_bytes()).map_err(|error| error.to_string())
}

async fn filter(first: Option<String>) -> Result<(String, Vec<Json>), String> {
    let mut stream = String::new();
    let unreadable = |error: &dyn std::error::Error| format!("cannot read the manifests: {error}");
    std::io::stdin().read_to_string(&mut stream).map_err(|error| unreadable(&error))?;
    if let Some(command) = first {
        // Helm 4 sends hooks too. Programs that were written for Helm 3 don't expect them.
        let (objects, hooks) = objects::without_hooks(&stream);
        let filtered = PostRenderer { command, args: Vec::new() }.filter(objects).await;
        let filtered = filtered.map_err(|error| error.to_string())?;
        stream = String::from_utf8(filtered).map_err(|error| unreadable(&error))? + &hooks;
    }
    let (stream, stubs) = objects::take_off_options(&stream);
    let mut findings = Findings::default();
    stubs.iter().for_each(|stub| check_options(stub, &mut findings));
    findings.into_result().map(|_| (stream, stubs)).map_err(|failures| failures.to_string())
}

/// Checks the option annotations of one of a chart's objects, and names it in each finding.
pub fn check_options(object: &Json, findings: &mut Findings) {
    let Some(name) = object.object_ref() else { return };
    let mut own = Findings::default();
    Layer::of_object(&serde_json::json!({"metadata": object["metadata"]}).into(), &mut own);
    own.failures
        .iter()
        .for_each(|it| findings.fail("chart", format!("{name}: the annotation {}", it.reason)));
    own.warnings.iter().for_each(|warning| findings.warn(format!("{name}: {warning}")));
}
