//! Names the drift of an object or a Patch, after a refresh.

use provider_core::component::known_json;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::path_set::PathSet;
use provider_core::resource::drift::report::{Report, up_to_secret};

use crate::call::Call;
use crate::model::Update;
use crate::resource::Entry;

/// Says which fields have drifted, who has edited them and when. `entries` are the declared fields that differ.
///
/// This is for the Diff that follows a refresh, since the engine does not tell a Read of `ignoreChanges`.
pub fn report(call: &Call, update: &Update, entries: &[Entry]) {
    let state = &update.old.state;
    if entries.is_empty() && state.added.is_empty() {
        return;
    }
    let live = known_json(&state.live);
    let declared = known_json(&update.desired.inputs);
    let shown = |path: &Path| up_to_secret(path, &[&state.live, &update.desired.inputs]);
    let mut drifted = Report::new(&declared, &live, update.old.manager());
    let mut kept = Report::new(&declared, &live, update.old.manager());
    for entry in entries {
        drifted.changed(&entry.path, &shown(&entry.path));
    }
    let ignored = PathSet::from_iter(&update.ignored);
    for (path, is_drift) in state.added.iter().filter(|(path, _)| !ignored.covers(path)) {
        let report = if *is_drift { &mut drifted } else { &mut kept };
        report.added(path, &shown(path));
    }

    let object = &update.old.object;
    let mut lines = Vec::new();
    if let Some(fields) = drifted.line() {
        lines.push(format!("{object} has drifted: {}", call.show(&fields.into())));
    }
    if let Some(fields) = kept.line() {
        let fields = call.show(&fields.into());
        lines.push(format!("{object} has fields that were added outside Pulumi, and that don't count as drift: {fields}"));
    }
    if !lines.is_empty() {
        call.warn(lines.join("\n"));
    }
}
