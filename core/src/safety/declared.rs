//! What the program has declared for an object so far. The stored inputs are not quite that, since a
//! refresh copies edits into them, and an import the whole object.

use k8s::managed_fields::{entries, manager, owns_field};
use k8s::object::Json;

use crate::component::known_json;
use crate::pulumi::value::Value;
use crate::resource::ownership::MANAGER_PREFIX;
use crate::resource::state::State;

const REPLICAS: [&str; 2] = ["spec", "replicas"];

/// The parts of the old inputs that say which data the program has asked for.
///
/// The state has those of the last write. The engine's copy is newer after a Diff that found nothing.
pub fn declared_before(state: &State, engine_inputs: &Value) -> Vec<Json> {
    match state.imported {
        _ if state.has_inputs_as_found(engine_inputs) => Vec::new(),
        Some(_) => vec![declared_in(engine_inputs, state)],
        None => vec![declared_in(&state.inputs, state), declared_in(engine_inputs, state)],
    }
}

fn declared_in(inputs: &Value, state: &State) -> Json {
    let mut declared = Value::object();
    for keys in [&["data"][..], &["binaryData"], &["stringData"], &["spec", "ordinals"], &REPLICAS]
    {
        if !inputs.at(keys).is_null() {
            declared.set(keys, inputs.at(keys).clone());
        }
    }
    if inputs.at(&REPLICAS) == state.live.at(&REPLICAS) && is_scaled_by_another(state) {
        declared.remove(&REPLICAS);
    }
    known_json(&declared)
}

/// Whether somebody else had set `replicas` when the object was last seen, so that only a refresh
/// may have put that number into the inputs.
fn is_scaled_by_another(state: &State) -> bool {
    let stored = state.metadata();
    let owners: Vec<_> =
        entries(&stored).iter().filter(|entry| owns_field(entry, &REPLICAS)).collect();
    if state.imported.is_some() {
        // Whoever made the object still owns all of its fields.
        return owners.iter().any(|entry| entry["subresource"] == "scale");
    }
    let is_own = |entry: &&Json| {
        manager(entry).starts_with(MANAGER_PREFIX)
            || Some(manager(entry)) == state.field_manager.as_deref()
    };
    !owners.is_empty() && !owners.iter().any(is_own)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::state::Imported;
    use crate::testing::yaml;
    use serde_json::json;

    #[test]
    fn replicas_that_a_refresh_or_an_import_has_stored_are_not_the_programs() {
        let scaled = "manager: kubectl, subresource: scale";
        for (owner, imported, in_inputs, expected) in [
            ("manager: own", None, 3, json!(3)),
            (scaled, None, 1, json!(1)),
            (scaled, None, 3, json!(null)),
            ("manager: kubectl-edit", None, 3, json!(null)),
            ("manager: helm", Some(Imported::Found), 3, json!(null)),
            ("manager: helm", Some(Imported::Declared), 3, json!(3)),
            (scaled, Some(Imported::Declared), 3, json!(null)),
        ] {
            let entry = format!("{{{owner}, fieldsV1: {{f:spec: {{f:replicas: {{}}}}}}}}");
            let live =
                yaml(&format!("{{metadata: {{managedFields: [{entry}]}}, spec: {{replicas: 3}}}}"));
            let inputs = yaml(&format!("spec: {{replicas: {in_inputs}}}"));
            let state = State { imported, ..State::new(live, inputs.clone(), "own".into()) };
            let declared = declared_before(&state, &inputs).pop().unwrap_or_default();
            assert_eq!(declared["spec"]["replicas"], expected, "{owner}");
        }
    }
}
