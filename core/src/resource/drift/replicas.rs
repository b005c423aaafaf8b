//! The replicas that an update would leave as they are, and that a refresh therefore keeps out of the inputs.

use k8s::object::Json;

use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::ownership::Owners;
use crate::resource::replicas::{Autoscaler, Replicas, Strategy, count_in};

const REPLICAS: [&str; 2] = ["spec", "replicas"];

/// A StatefulSet that a person has scaled up, and that would lose claims if an update scaled it down again.
#[derive(Debug, PartialEq, Eq)]
pub struct KeptReplicas {
    pub found: i64,
    pub declared: i64,
}

/// Takes a person's replicas out of the refreshed `inputs` of a StatefulSet that loses claims in a
/// scale-down. With them there, the next update would look like the program's own scale-down.
pub fn keep_declared_replicas(
    inputs: &mut Value,
    old_inputs: &Value,
    live: &Value,
) -> Option<KeptReplicas> {
    let when_scaled = live.at(&["spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"]);
    if when_scaled.text() != Some("Delete") {
        return None;
    }
    let counts = count_in(inputs, &REPLICAS).zip(count_in(old_inputs, &REPLICAS));
    // Fewer replicas are ordinary drift, which the next update mends at no loss.
    if counts.is_some_and(|(found, declared)| found < declared) {
        return None;
    }
    for keys in [REPLICAS, ["spec", "ordinals"]] {
        if !old_inputs.at(&keys).is_null() {
            inputs.set(&keys, old_inputs.at(&keys).clone());
        }
    }
    let (found, declared) = counts?;
    (found > declared).then_some(KeptReplicas { found, declared })
}

/// Declared replicas that the live object does not have.
pub struct OtherReplicas<'a> {
    replicas: Replicas<'a>,
    old_inputs: &'a Value,
}

impl<'a> OtherReplicas<'a> {
    /// `None` if the program declares no replicas, or as many as the `live` object has.
    pub fn of(old_inputs: &'a Value, live: &'a Json) -> Option<Self> {
        let declared = old_inputs.to_json().ok()?;
        let last = |keys: &[&str]| count_in(old_inputs, keys);
        let replicas =
            Replicas::changed_by(&declared, live, last, &Owners::default(), Strategy::Merge)?;
        replicas.is_declared().then_some(Self { replicas, old_inputs })
    }

    /// If an autoscaler controls the replicas, puts the declared number back into the refreshed `inputs`,
    /// and gives the field's path. The other arguments are those of [`Replicas::autoscaler`].
    pub fn leave_to_autoscaler(
        &self,
        inputs: &mut Value,
        autoscalers: Option<&[Autoscaler]>,
        seen: &Json,
    ) -> Option<Path> {
        self.replicas.autoscaler(autoscalers, seen)?;
        let keys = self.replicas.keys();
        inputs.set(keys, self.old_inputs.at(keys).clone());
        Some(Path::of(keys))
    }
}
