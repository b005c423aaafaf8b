//! What the state of a ConfigMap or Secret keeps of a change to its data.

use jiff::Timestamp;
use k8s::object::Json;

use crate::pulumi::value::Value;

/// A change to the data, and which workloads have yet to get it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewData {
    /// A time by which the data was written. A workload that was restarted since has it.
    pub since: Timestamp,
    /// The resources that restart their workloads in an update of their own. Each is the workload's
    /// UID, and for a Patch also its field manager.
    pub dependents: Vec<String>,
    /// The UIDs of the workloads whose restart `restartConsumers` has left to a step of their own, or
    /// to the end of the run. Only the cluster shows which of them have been restarted since.
    pub postponed: Vec<String>,
    /// Whether the other consumers have yet to be restarted, or named in a warning.
    pub is_unfinished: bool,
}

impl NewData {
    pub(crate) fn read(value: &Value) -> Option<Self> {
        let texts = |key| {
            let list = value.get(key).as_array().unwrap_or_default();
            list.iter().filter_map(Value::text).map(String::from).collect()
        };
        Some(Self {
            since: value.get("since").as_str()?.parse().ok()?,
            dependents: texts("dependents"),
            postponed: texts("postponed"),
            is_unfinished: value.get("unfinished").as_bool() == Some(true),
        })
    }

    pub(super) fn into_value(self) -> Value {
        self.to_json().into()
    }

    pub(crate) fn to_json(&self) -> Json {
        let Self { since, dependents, postponed, is_unfinished } = self;
        serde_json::json!({
            "since": since.to_string(),
            "dependents": dependents,
            "postponed": postponed,
            "unfinished": is_unfinished,
        })
    }
}
