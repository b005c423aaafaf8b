//! Keeps a write from changing `replicas` when an autoscaler, and not the program, sets that field.
//!
//! A field conflict is not enough to protect an autoscaler's value. There is one only in server-side
//! apply, from Kubernetes 1.22 on, and only until a person's `kubectl scale` takes the field from the
//! autoscaler.

use k8s::kinds;
use k8s::managed_fields::{entries, is_of_kubectl, manager};
use k8s::object::{Json, Object, items, text};

use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::ownership::Owners;

/// What a write does about a field that another manager owns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// A client-side merge overwrites the field.
    Merge,
    /// A server-side apply fails with a conflict.
    Apply,
    /// A forced server-side apply takes the field over.
    ForcedApply,
}

/// The `replicas` field of an object, when a write is about to change it.
pub struct Replicas<'a> {
    /// The live object.
    object: &'a Json,
    /// The path of the field.
    keys: Vec<&'a str>,
    live: i64,
    /// The value in the body of the write.
    declared: Option<i64>,
    /// The value that the last write declared, or that a refresh has put in its place.
    last: Option<i64>,
    /// Whether to keep the live value by leaving the field out of the apply, so that we don't become its owner.
    keeps_by_omission: bool,
}

/// What we need of a HorizontalPodAutoscaler.
#[derive(Clone, Debug)]
pub struct Autoscaler {
    name: String,
    target_kind: String,
    target_name: String,
    has_scaled: bool,
    /// An autoscaler is off while its target has 0 replicas, unless it scales to 0 itself, or its owner
    /// does, as KEDA does.
    scales_to_zero: bool,
}

impl Autoscaler {
    /// Reads a HorizontalPodAutoscaler of any API version.
    pub fn read(object: &Json) -> Self {
        let target = &object["spec"]["scaleTargetRef"];
        Self {
            name: object.name().unwrap_or_default().into(),
            target_kind: text(&target["kind"]).unwrap_or_default().into(),
            target_name: text(&target["name"]).unwrap_or_default().into(),
            has_scaled: object["status"]["lastScaleTime"].is_string(),
            scales_to_zero: object["spec"]["minReplicas"] == 0
                || !items(&object["metadata"]["ownerReferences"]).is_empty(),
        }
    }

    /// Whether the autoscaler's `scaleTargetRef` names this object.
    fn targets(&self, object: &Json) -> bool {
        object["kind"] == self.target_kind && object["metadata"]["name"] == self.target_name
    }
}

/// The path of an object's `replicas` field.
///
/// A custom resource may have the field elsewhere than at `spec.replicas`. A write to the scale
/// subresource shows where, since its entry in `managedFields` owns that one field.
fn replicas_path(object: &Json) -> Vec<&str> {
    let Some(entry) = scale_entries(object).next() else { return vec!["spec", "replicas"] };
    let mut keys = Vec::new();
    let mut fields = &entry["fieldsV1"];
    while let Some((key, inner)) = fields.as_object().and_then(|fields| fields.iter().next()) {
        keys.push(key.strip_prefix("f:").unwrap_or(key));
        fields = inner;
    }
    keys
}

/// The integer at these keys of a JSON object.
pub fn count_at(object: &Json, keys: &[&str]) -> Option<i64> {
    keys.iter().fold(object, |value, key| &value[key]).as_i64()
}

/// Whether the `result` of a dry run shows that the write leaves `replicas` as it is, given the object as
/// it was last `seen`.
///
/// Equal values are not enough, since the object may have been scaled since, and the write may undo that.
/// The generation shows it: the scaling raises it by one, and the write by another.
pub fn keeps_replicas(result: &Json, seen: &Value) -> bool {
    let keys = replicas_path(result);
    let replicas = count_at(result, &keys);
    if replicas != count_in(seen, &keys) {
        return false;
    }
    let seen_generation = count_in(seen, &["metadata", "generation"]);
    let next_generation = seen_generation.map(|generation| generation.saturating_add(1));
    replicas.is_none() || result.generation() <= next_generation
}

/// The integer at these keys of a Pulumi value.
pub fn count_in(object: &Value, keys: &[&str]) -> Option<i64> {
    object.at(keys).to_json().ok()?.as_i64()
}

/// The entries of `managedFields` that record a write to the scale subresource.
fn scale_entries(object: &Json) -> impl Iterator<Item = &Json> {
    entries(object).iter().filter(|entry| entry["subresource"] == "scale")
}

/// The field manager, other than kubectl, that has set `replicas` through the scale subresource.
fn scaling_manager(object: &Json) -> Option<&str> {
    scale_entries(object).find(|entry| !is_of_kubectl(entry)).map(manager)
}

impl<'a> Replicas<'a> {
    /// Finds out whether writing `body` would change the `replicas` of the live `object`. Returns `None` if
    /// the write leaves the field as it is, or if the program has a new number, over which the write will
    /// fail with a conflict.
    ///
    /// `last` is given the path of the field, and returns the value that the last write declared.
    pub fn changed_by(
        body: &Json,
        object: &'a Json,
        last: impl FnOnce(&[&str]) -> Option<i64>,
        owners: &Owners,
        strategy: Strategy,
    ) -> Option<Self> {
        let keys = replicas_path(object);
        let live = count_at(object, &keys)?;
        let declared = count_at(body, &keys);
        let last = last(&keys);
        let owners = keys.iter().fold(owners.clone(), |owners, key| owners.field(key));
        let is_default = live == 1 && object.gvk().is_some_and(|gvk| kinds::is_built_in(&gvk));
        let is_changed = match declared {
            Some(declared) => {
                let will_conflict =
                    strategy == Strategy::Apply && scaling_manager(object).is_some();
                let is_edited = Some(declared) != last;
                declared != live && !(will_conflict && is_edited)
            }
            // A write without the field may remove it, and the server then puts its default back.
            None if is_default => false,
            None if strategy == Strategy::Merge => last.is_some(),
            None => owners.ours.is_any() && !owners.theirs.is_any(),
        };
        let keeps_by_omission = strategy != Strategy::Merge && !owners.ours.is_any();
        is_changed.then_some(Self { object, keys, live, declared, last, keeps_by_omission })
    }

    /// The path of the field.
    pub fn keys(&self) -> &[&'a str] {
        &self.keys
    }

    /// Whether the program sets `replicas`.
    pub fn is_declared(&self) -> bool {
        self.declared.is_some()
    }

    /// Whether the program sets `replicas` now, and did not before.
    pub fn is_newly_declared(&self) -> bool {
        self.declared.is_some() && self.last.is_none()
    }

    /// Whether the program sets `replicas` to another value than before, or a refresh makes it seem so.
    pub fn is_edited(&self) -> bool {
        self.declared.is_some() && self.declared != self.last
    }

    /// Whether the program leaves `replicas` to others, as it did before.
    pub fn is_undeclared(&self) -> bool {
        self.declared.is_none() && self.last.is_none()
    }

    /// Names the autoscaler that controls `replicas`, for a message. Returns `None` if there is none.
    ///
    /// `autoscalers` are those of the object's namespace, or `None` if we may not list them. In that case
    /// the only evidence is the field managers, of the live object or of the object as it was last `seen`.
    pub fn autoscaler(&self, autoscalers: Option<&[Autoscaler]>, seen: &Json) -> Option<String> {
        let Self { object, live, declared, last, .. } = *self;
        let describe_manager = |name| format!("the field manager {name:?}");
        let Some(autoscalers) = autoscalers else {
            return scaling_manager(object).or(scaling_manager(seen)).map(describe_manager);
        };
        let Some(autoscaler) = autoscalers.iter().find(|autoscaler| autoscaler.targets(object))
        else {
            if self.is_edited() {
                return None;
            }
            return scaling_manager(object).map(describe_manager);
        };
        let has_been_scaled =
            autoscaler.has_scaled || last != Some(live) || scale_entries(object).count() > 0;
        let is_active = live != 0 || autoscaler.scales_to_zero;
        let is_in_control = declared.is_none() || (has_been_scaled && is_active);
        is_in_control.then(|| format!("the HorizontalPodAutoscaler {}", autoscaler.name))
    }

    /// Edits `body` so that writing it leaves `replicas` at its live value.
    pub fn keep(&self, body: &mut Json) {
        let Some((key, parent_keys)) = self.keys.split_last() else { return };
        let mut parent = body;
        for parent_key in parent_keys {
            let Some(fields) = parent.as_object_mut() else { return };
            parent = fields.entry(*parent_key).or_insert_with(|| serde_json::json!({}));
        }
        let Some(fields) = parent.as_object_mut() else { return };
        if self.keeps_by_omission {
            fields.remove(*key);
        } else {
            fields.insert((*key).into(), self.live.into());
        }
    }

    /// The warning that `replicas` keeps its live value. Returns `None` if the program does not set the field.
    pub fn warning(&self, autoscaler: &str) -> Option<String> {
        let declared = self.declared?;
        let path = Path::of(&self.keys);
        let live = self.live;
        Some(format!(
            "{path} stays at {live}, although the program has {declared}, because {autoscaler} scales the \
             object. Take the field out of the program, or set patchForce to override the autoscaler."
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::resource::ownership::tests::field_manager;

    /// `owner` is a manager of the count, followed by `/scale` if it wrote through the subresource.
    fn deployment(count: i64, owner: &str) -> Json {
        let (manager, subresource) = owner.split_once('/').unwrap_or((owner, ""));
        let fields = json!({"f:spec": {"f:replicas": {}}});
        let entry = json!({"manager": manager, "subresource": subresource, "fieldsV1": fields});
        let metadata = json!({"name": "app", "managedFields": [entry]});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": count}})
    }

    fn autoscaler(target: &str, has_scaled: bool) -> Autoscaler {
        Autoscaler::read(&json!({
            "metadata": {"name": "hpa"},
            "spec": {"scaleTargetRef": {"kind": "Deployment", "name": target}},
            "status": {"lastScaleTime": has_scaled.then_some("now")},
        }))
    }

    fn changed(
        live: &Json,
        [last, declared]: [Option<i64>; 2],
        strategy: Strategy,
    ) -> Option<Replicas<'_>> {
        let body = json!({"spec": {"replicas": declared}});
        Replicas::changed_by(&body, live, |_| last, &field_manager().owners(live), strategy)
    }

    #[test]
    fn a_count_is_at_stake_only_if_the_write_would_go_through_and_change_it() {
        use Strategy::{Apply, ForcedApply, Merge};
        for (owner, counts, strategy, expected) in [
            ("kubectl/scale", [Some(2), Some(2)], Apply, true),
            ("kubectl/scale", [Some(2), Some(5)], Apply, false),
            ("kubectl/scale", [None, None], Apply, false),
            ("kubectl-edit", [None, None], Apply, true),
            ("kubectl-edit", [None, None], Merge, false),
            ("hpa/scale", [Some(2), Some(2)], Apply, true),
            ("hpa/scale", [Some(2), Some(3)], Apply, false),
            ("hpa/scale", [Some(2), Some(2)], ForcedApply, true),
            ("hpa/scale", [Some(2), None], Apply, false),
            ("hpa/scale", [Some(2), None], Merge, true),
            ("own", [Some(5), None], Apply, true),
        ] {
            let is_changed = changed(&deployment(5, owner), counts, strategy).is_some();
            assert_eq!(is_changed, expected, "{owner} {counts:?}");
        }
    }

    #[test]
    fn a_count_is_an_autoscalers_if_one_is_on_and_somebody_has_scaled() {
        let [idle, busy, other] =
            [("app", false), ("app", true), ("other", true)].map(|it| vec![autoscaler(it.0, it.1)]);
        for (count, owner, counts, autoscalers, expected) in [
            (5, "kubectl/scale", [Some(2), Some(2)], Some(&other), false),
            (5, "kubectl/scale", [Some(5), Some(2)], Some(&idle), true),
            (0, "nobody", [Some(2), Some(2)], Some(&busy), false),
            (5, "own", [Some(2), Some(2)], Some(&idle), true),
            (5, "own", [Some(5), Some(2)], Some(&idle), false),
            (5, "own", [Some(5), Some(2)], Some(&busy), true),
            (5, "own", [Some(5), None], Some(&idle), true),
            (5, "keda/scale", [Some(2), Some(2)], Some(&other), true),
            (5, "keda/scale", [Some(2), Some(3)], Some(&other), false),
            (5, "keda/scale", [Some(2), Some(3)], None, true),
            (5, "kubectl/scale", [Some(2), Some(2)], None, false),
        ] {
            let live = deployment(count, owner);
            let replicas = changed(&live, counts, Strategy::Merge).unwrap();
            let found = replicas.autoscaler(autoscalers.map(Vec::as_slice), &Json::Null);
            assert_eq!(found.is_some(), expected, "{count} {owner} {counts:?}");
        }
        let (live, seen) = (deployment(5, "kubectl/scale"), deployment(4, "hpa/scale"));
        let replicas = changed(&live, [Some(2), Some(2)], Strategy::Apply).unwrap();
        assert_eq!(replicas.autoscaler(None, &seen).unwrap(), r#"the field manager "hpa""#);
    }

    #[test]
    fn a_kept_count_is_neither_claimed_nor_removed() {
        for (owner, spec) in [("kubectl/scale", json!({})), ("own", json!({"replicas": 5}))] {
            let (live, mut body) = (deployment(5, owner), json!({"spec": {"replicas": 2}}));
            changed(&live, [Some(2), Some(2)], Strategy::Apply).unwrap().keep(&mut body);
            assert_eq!(body["spec"], spec);
        }
    }

    #[test]
    fn the_scale_subresource_shows_where_a_custom_resource_has_its_count() {
        let mut live = deployment(5, "kubectl/scale");
        live["metadata"]["managedFields"][0]["fieldsV1"] = json!({"f:spec": {"f:instances": {}}});
        assert_eq!(replicas_path(&live), ["spec", "instances"]);
    }
}
