//! `post-render`: takes our option annotations off a chart's objects, where Helm itself writes those.

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use provider_core::helm::objects::stream_without_options;

use super::{Error, block_on};
use crate::sys::SysError;
use crate::sys::program::Program;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A post-renderer to run first, with its arguments
    command: Vec<String>,
}

/// Filters the manifests from standard input to standard output.
pub(super) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let mut manifests = Vec::new();
    io::stdin().read_to_end(&mut manifests).map_err(SysError::io("read the manifests"))?;
    if let Some((command, args)) = arguments.command.split_first() {
        let label = format!("The post-renderer {command}");
        let program = Program::new(command, label, "", Arc::default()).args(args);
        manifests = block_on(program.input(manifests).run())?;
    }
    let filtered = stream_without_options(&String::from_utf8_lossy(&manifests));
    io::stdout().write_all(filtered.as_bytes()).map_err(SysError::io("print the manifests"))?;
    Ok(ExitCode::SUCCESS)
}
