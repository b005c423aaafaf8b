//! Child processes, temporary files and downloads. All that differs by operating system is in [`os`].
//!
//! Dropping a future stops its program. Values and passwords travel on standard input or in private
//! files, never in arguments.

pub mod bundled;
pub mod cache;
pub mod download;
pub mod files;
pub mod http;
pub mod memo;
pub mod os;
pub mod program;
pub mod server;
pub mod temporary;
pub mod url;

use std::io;
use std::path::PathBuf;

/// A failure to run a program, to use a file or to download.
#[derive(Debug, thiserror::Error)]
pub enum SysError {
    #[error("{program} was not found. {advice}")]
    Missing { program: String, advice: &'static str },
    /// `message` is what the program wrote to standard error, as a user may see it.
    #[error("{command} failed: {message}")]
    Failed { command: String, message: String },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error(
        "cannot write to the temporary folder {}: {cause}. Make room there, or set {} to a \
         folder that can be written to.",
        .folder.display(),
        os::TEMPORARY_VARIABLE
    )]
    Temporary { folder: PathBuf, cause: io::Error },
    /// A whole sentence about something that the user can put right.
    #[error("{0}")]
    Invalid(String),
}

impl SysError {
    /// Returns a function for `map_err` that turns an I/O error into "cannot `action`: …".
    pub fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}
