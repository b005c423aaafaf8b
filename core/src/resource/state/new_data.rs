//! What the state of a ConfigMap or Secret keeps of a change to its data.

use jiff::Timestamp;

use crate::pulumi::value::Value;

/// A change to the data, and which workloads have yet to get it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewData {
    /// A time by which the data was written. A workload that was restarted since has it.
    pub since: Timestamp,
    /// The resources that restart their workloads in an update of their own. Each is the workload's
    /// UID, and for a Patch also its field manager.
    pub dependents: Vec<String>,
    /// Whether the other consumers have yet to be restarted, or named in a warning.
    pub is_unfinished: bool,
}

impl NewData {
    pub(super) fn read(value: &Value) -> Option<Self> {
        let dependents = value.get("dependents").as_array().unwrap_or_default();
        Some(Self {
            since: value.get("since").as_str()?.parse().ok()?,
            dependents: dependents.iter().filter_map(Value::text).map(String::from).collect(),
            is_unfinished: value.get("unfinished").as_bool() == Some(true),
        })
    }

    pub(super) fn into_value(self) -> Value {
        let Self { since, dependents, is_unfinished } = self;
        let stored = serde_json::json!({
            "since": since.to_string(),
            "dependents": dependents,
            "unfinished": is_unfinished,
        });
        stored.into()
    }
}
