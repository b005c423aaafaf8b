//! The Diff by which the engine asks whether a resource must go with one that it is about to replace.
//!
//! See [`DiffKind::Dependent`](provider_core::run::DiffKind::Dependent).

use provider_core::pulumi::path::Path;
use provider_core::resource::diff::Kind;

use crate::call::Call;
use crate::resource::{Difference, Edit, Entry};
use crate::run::Run;

/// Answers "replace" only if the resource's own Namespace is being replaced. It reports no other
/// change, since `replaceOnChanges` would make a replacement of that.
///
/// `namespace_input` is the top-level input that holds the resource's namespace.
pub fn diff_dependent(run: &Run, call: &Call, edit: &Edit, namespace_input: &str) -> Difference {
    let Some((namespace, _)) = edit.old.id.split_once('/') else { return Difference::default() };
    let comes_from_replaced_resource = edit.inputs.get(namespace_input).is_unknown();
    if !comes_from_replaced_resource || !run.state().is_replacing_namespace(namespace) {
        return Difference::default();
    }
    run.state().note_goes_with_namespace(call.urn());
    let path = Path::of(&[namespace_input]);
    Difference::of(vec![Entry { path, kind: Kind::Update, replaces: true, old_is_input: true }])
}
