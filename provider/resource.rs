//! What Check, Diff, Create, Read, Update and Delete take and give, for every kind of resource.

use std::collections::BTreeMap;

use k8s::openapi::Schema;
use provider_core::pulumi::findings::{Failure, Findings};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{Kind, up_to_secret_key};

use crate::call::Call;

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

impl Stored {
    /// For a reply that leaves the inputs to the engine.
    pub fn new(id: String, outputs: Value) -> Self {
        Self { id, outputs, inputs: Value::Null }
    }
}

/// New inputs for a stored resource.
pub struct Edit {
    pub old: Stored,
    pub inputs: Value,
    /// The paths in `ignoreChanges`.
    pub ignored: Vec<Path>,
}

/// The result of a Check.
pub struct Checked {
    pub inputs: Value,
    pub failures: Vec<Failure>,
}

impl Checked {
    /// Shows the warnings, and keeps the failures for the reply.
    pub fn new(call: &Call, inputs: Value, findings: Findings) -> Self {
        for warning in &findings.warnings {
            call.warn(warning);
        }
        Self { inputs, failures: findings.failures }
    }
}

/// The result of a Diff.
#[derive(Debug, Default)]
pub struct Difference {
    pub entries: Vec<Entry>,
    /// An update is wanted even without an entry.
    pub forced: bool,
    /// Whether a replacement must delete the old resource before it creates the new one.
    pub delete_first: bool,
}

/// One changed path of a [`Difference`].
#[derive(Debug)]
pub struct Entry {
    pub path: Path,
    pub kind: Kind,
    /// Whether this change replaces the resource.
    pub replaces: bool,
    /// Whether the engine should show the old value from the old inputs, and not from the outputs.
    pub old_is_input: bool,
}

impl Difference {
    /// Turns the entries for the keys of a secret map into one entry for the map. `versions` are the
    /// old and the new inputs.
    pub fn hide_secret_keys(&mut self, schema: Schema, versions: &[&Value]) {
        let mut by_path = BTreeMap::<Path, Entry>::new();
        for mut entry in std::mem::take(&mut self.entries) {
            let shown = up_to_secret_key(&entry.path, schema, versions);
            if shown != entry.path {
                entry = Entry { path: shown, kind: Kind::Update, old_is_input: true, ..entry };
            }
            entry.replaces |= by_path.get(&entry.path).is_some_and(|other| other.replaces);
            by_path.insert(entry.path.clone(), entry);
        }
        self.entries = by_path.into_values().collect();
    }

    pub fn of(entries: Vec<Entry>) -> Self {
        Self { entries, ..Self::default() }
    }
}

/// The error of a call, as it goes to the engine.
pub type Error = OperationError<Stored>;

/// Why an operation has failed. `Kept` is the type of the resource that the engine must store all the same.
#[derive(Debug)]
pub enum OperationError<Kept> {
    /// The request itself is malformed.
    Invalid(String),
    /// The call changed nothing that the state needs to know of.
    Failed(String),
    /// The object exists, or may exist, so the engine must store it. The next `up` updates it.
    Partial { stored: Box<Kept>, reason: String },
}

impl<Kept> OperationError<Kept> {
    /// A failure to do something, such as `create` to `Deployment shop/api`.
    pub fn cannot(verb: &str, what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("Cannot {verb} {what}: {cause}"))
    }

    /// The same error, with a resource that the engine must store.
    pub fn keeping(self, stored: Kept) -> Self {
        let (Self::Invalid(reason) | Self::Failed(reason) | Self::Partial { reason, .. }) = self;
        Self::Partial { stored: Box::new(stored), reason }
    }
}
