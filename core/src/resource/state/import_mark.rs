//! Tells the inputs that an import gave from a program's inputs that are just the same.
//!
//! A field that the program has never declared may be a default, but one that it drops is an edit. After a
//! Diff that finds no change, the engine stores the program's inputs and keeps the outputs. So the import's
//! inputs get a mark, which no program has and which the generated code lacks. The outputs get it too, to
//! tell inputs that have lost the mark from those of an older release, which never had it.

use super::Imported;
use super::keys::{IMPORT_MARK, IMPORTED};
use crate::pulumi::value::Value;

/// Marks the result of a Read, unless a program has declared the resource since its import.
pub fn add_import_mark(outputs: &mut Value, inputs: &mut Value) {
    if Imported::read(outputs.get(IMPORTED)) == Some(Imported::Found) {
        outputs.set(&[IMPORT_MARK], true.into());
        if !inputs.is_empty() {
            inputs.set(&[IMPORT_MARK], true.into());
        }
    }
}

/// Takes the mark off a stored resource, and returns whether the outputs had it. If the engine's `inputs`
/// have lost it, the outputs then say that a program has declared the resource.
pub fn take_import_mark(outputs: &mut Value, inputs: &mut Value) -> bool {
    let was_marked = outputs.remove(&[IMPORT_MARK]).is_some();
    let has_programs_inputs = inputs.remove(&[IMPORT_MARK]).is_none() && !inputs.is_empty();
    if was_marked && has_programs_inputs && !outputs.get(IMPORTED).is_null() {
        outputs.set(&[IMPORTED], Imported::Declared.stored_name().into());
    }
    was_marked
}
