//! The inputs that a live object stands for.

use super::secrecy::hide_secret_data;
use crate::options;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::equality::same_field;
use crate::resource::naming::{GO_MARK, is_named_by_go};
use crate::resource::normalize::normalize;
use k8s::lists::{Identity, counterparts};
use k8s::object::Gvk;

/// The old inputs, with each field that has drifted on the cluster changed to its live value.
///
/// A field has drifted if it differs both from the input and from what was `seen` last time. One
/// that the server rewrote or dropped when it was applied has not.
pub fn refreshed_inputs(gvk: &Gvk, old_inputs: &Value, seen: &Value, live: &Value) -> Value {
    let mut inputs =
        refresh(gvk, &mut Path::default(), old_inputs, seen, live).unwrap_or_else(Value::object);
    options::put_back(&mut inputs, old_inputs);
    if is_named_by_go(old_inputs) {
        inputs.set(&GO_MARK, "true".into());
    }
    inputs
}

/// `None` for a field that is gone.
fn refresh(gvk: &Gvk, path: &mut Path, input: &Value, seen: &Value, live: &Value) -> Option<Value> {
    let refreshed = match (input.plain(), live.plain()) {
        (Value::Object(fields), Value::Object(_)) => Value::Object(
            (fields.iter())
                .filter_map(|(key, field)| {
                    let step = Step::Key(key.clone());
                    Some((
                        key.clone(),
                        path.within(step, |path| {
                            refresh(gvk, path, field, seen.get(key), live.get(key))
                        })?,
                    ))
                })
                .collect(),
        ),
        (Value::Array(items), Value::Array(_)) => {
            let [seen, live] = [seen, live].map(|list| {
                counterparts(Identity::NameOrPosition, items, list.as_array().unwrap_or_default())
            });
            let refreshed = items.iter().enumerate().filter_map(|(index, item)| {
                let [seen, live] = [seen[index], live[index]].map(|it| it.unwrap_or(&Value::Null));
                path.within(Step::Index(index), |path| refresh(gvk, path, item, seen, live))
            });
            let refreshed = Value::Array(refreshed.collect());
            // After drift a secret may sit at another position.
            let moved = input.contains_secret() && refreshed != *input.plain();
            refreshed.secret_if(moved)
        }
        _ if same_field(gvk, path, input, live) || same_field(gvk, path, seen, live) => {
            return Some(input.clone());
        }
        (_, Value::Null) => return None,
        _ => live.clone().secret_if(input.contains_secret()),
    };
    Some(refreshed.secret_if(input.is_secret()))
}

/// The inputs of a program that would create this object.
pub fn imported_inputs(live: &Value, gvk: &Gvk) -> Value {
    let mut inputs = live.clone();
    inputs.remove(&["status"]);
    for annotation in
        ["deployment.kubernetes.io/revision", "kubectl.kubernetes.io/last-applied-configuration"]
    {
        inputs.remove(&["metadata", "annotations", annotation]);
    }
    if inputs.at(&["metadata", "annotations"]).is_empty() {
        inputs.remove(&["metadata", "annotations"]);
    }
    normalize(&mut inputs, gvk);
    hide_secret_data(&mut inputs);
    inputs
}
