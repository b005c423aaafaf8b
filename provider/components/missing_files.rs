//! Fails a ConfigGroup that would lose objects while one of its patterns matches no file.

use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Map;
use provider_core::run::missing_files::Dropped;
use provider_core::suggest::some_of;

use super::{Context, Error};
use crate::call::Call;

/// How many of the objects the error names.
const NAMES_SHOWN: usize = 5;

/// Checks the children that the group has just worked out against the stack. `read_stack` gives the stack's
/// resources, and is awaited only if a pattern matches no file.
///
/// Returns whether the group's outputs may now list these children. They may not while the stack could have
/// further children of the group, which the next run would then take for those of another group.
pub async fn check_for_missing_files(
    context: &Context<'_>,
    call: &Call,
    read_stack: impl Future<Output = Option<Map>>,
) -> Result<bool, Error> {
    let pattern = context.run.state().unmatched_pattern_of_group(call.urn()).map(String::from);
    let Some(pattern) = pattern else { return Ok(true) };
    let dropped = match read_stack.await {
        Some(stack) => context.run.state().compare_group_with_stack(call.urn(), &stack),
        None => Dropped::Unknown,
    };
    match dropped {
        Dropped::Nothing => Ok(true),
        Dropped::Children(urns) => {
            let names: Vec<_> = urns.iter().map(|urn| describe(urn)).collect();
            Err(Error::Invalid(format!(
                "no file matches {pattern:?}, as after a failed download or export, and the update would \
                 delete {}. Restore the files. If those objects are meant to go, take that pattern out of `files`.",
                some_of(&names, NAMES_SHOWN)
            )))
        }
        Dropped::Unknown => {
            call.warn(format!(
                "If this update would delete an object that may have come from {pattern:?}, it fails \
                 instead. Restore the files, or take that pattern out of `files`."
            ));
            Ok(false)
        }
    }
}

/// A child's kind and its name in Pulumi.
fn describe(urn: &str) -> String {
    let Urn { token, name, .. } = Urn::parse(urn);
    let kind = token.rsplit(':').next().unwrap_or_default();
    format!("{kind} {name}")
}
