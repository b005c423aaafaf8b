//! The resource operations. Each reads as a list of steps, and knows nothing of protobuf or HTTP.

mod blocker;
mod check;
mod configure;
mod create;
mod delete;
mod desired;
mod diff;
mod list;
mod read;
mod release;
mod render;
mod update;
mod write;

use provider_core::path::Path;
use provider_core::value::Value;

pub use check::{Checked, check};
pub use configure::{check_config, configure, diff_config};
pub use create::create;
pub use delete::delete;
pub use diff::{Difference, Entry, diff};
pub use list::{Page, Query, list};
pub use read::read;
pub use update::update;

/// A resource as the engine stores it.
#[derive(Debug, Default)]
pub struct Stored {
    /// Empty in the preview of a create.
    pub id: String,
    /// Null for an import.
    pub outputs: Value,
    /// Null where the engine keeps the inputs that it has, or is too old to send them.
    pub inputs: Value,
}

/// New inputs for a stored resource.
pub struct Edit {
    pub old: Stored,
    pub inputs: Value,
    pub ignored: Vec<Path>,
}

#[derive(Debug)]
pub enum Error {
    /// The request itself is malformed.
    Invalid(String),
    /// The operation changed nothing that the state needs to know of.
    Failed(String),
    /// The object exists, or may exist, so the engine must store it. The next `up` updates it.
    Partial { stored: Box<Stored>, reason: String },
}

impl Error {
    /// A failure to do something, such as `create` to `Deployment shop/api`.
    pub fn cannot(verb: &str, what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("Cannot {verb} {what}: {cause}"))
    }

    /// The same error, with a resource that the engine must store.
    pub fn keeping(self, stored: Stored) -> Self {
        let (Self::Invalid(reason) | Self::Failed(reason) | Self::Partial { reason, .. }) = self;
        Self::Partial { stored: Box::new(stored), reason }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}
