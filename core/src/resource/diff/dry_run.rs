//! What the server's dry runs say about a replacement.
//!
//! A replacement may delete the old object first. So it takes a field that can't be updated, and a
//! new object that the server does not refuse.

use super::{Change, Replace};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use k8s::object::{Gvk, Json, Object};
use k8s::refusal::Refusal;

/// The server's reply to a dry run.
#[derive(Debug)]
pub enum DryRun {
    Accepted(Json),
    Refused(Box<Refusal>),
}

/// What a dry run shows about the object that was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DryRunResult {
    Valid,
    /// Validation failed, at these fields.
    Invalid(Vec<String>),
    /// The server can't read the object, in any request.
    Malformed,
    /// Admission said no.
    Denied,
    /// This run has no way to ask: an input is unknown, there is no cluster, or the identity may only read.
    NotAsked,
    /// The request failed, or was refused for a reason that says nothing about the object.
    Inconclusive,
}

impl From<&DryRun> for DryRunResult {
    fn from(dry_run: &DryRun) -> Self {
        let DryRun::Refused(refusal) = dry_run else { return Self::Valid };
        match refusal.code {
            _ if refusal.is_denial() => Self::Denied,
            _ if refusal.is_about_live_object() => Self::Inconclusive,
            _ if refusal.is_bad_apply() => Self::Malformed,
            _ if refusal.is_dry_run_unsupported() || refusal.message().is_empty() => {
                Self::Inconclusive
            }
            // A create is validated before its name is found to be taken.
            409 if refusal.is_already_exists() => Self::Valid,
            422 => Self::Invalid(refusal.fields().map(String::from).collect()),
            400 | 413 => Self::Malformed,
            403 if refusal.is_unauthorized_verb() => Self::NotAsked,
            // The old object counts against the quota, and this run may create the ServiceAccount later.
            403 if refusal.exceeds_quota() || refusal.missing_service_account().is_some() => {
                Self::Inconclusive
            }
            403 => Self::Denied,
            _ => Self::Inconclusive,
        }
    }
}

/// The answers to an update with the new inputs, and to a create of them.
#[derive(Debug)]
pub struct DryRuns {
    pub update: DryRunResult,
    pub create: DryRunResult,
}

impl DryRuns {
    /// Whether the new object could not be made once the old one is gone.
    pub fn refuse_new_object(&self) -> bool {
        matches!(
            self.create,
            DryRunResult::Invalid(_) | DryRunResult::Malformed | DryRunResult::Denied
        ) || self.update == DryRunResult::Malformed
    }

    /// Whether a change replaces the `live` object. `by_table` is what our tables say of its field.
    pub fn replace(&self, by_table: Replace, change: &Change, live: &Value) -> bool {
        let may_be_no_change = change.doubt.is_some() && self.update == DryRunResult::Inconclusive;
        if self.refuse_new_object() || may_be_no_change {
            return false;
        }
        let is_confirmed =
            self.update.may_be_about(&change.path, live) && self.create == DryRunResult::Valid;
        match by_table {
            Replace::No => false,
            Replace::Yes => true,
            Replace::UnlessAccepted => is_confirmed || self.update == DryRunResult::NotAsked,
            Replace::IfRefused => is_confirmed,
        }
    }
}

impl DryRunResult {
    /// Whether validation blames this path. The server may name a whole `spec`, or a Go field that no object has, such as `spec.persistentvolumesource`.
    pub fn may_be_about(&self, path: &Path, live: &Value) -> bool {
        let Self::Invalid(fields) = self else { return false };
        let mut fields = fields.iter().filter_map(|field| Path::parse(field).ok());
        fields.any(|field| {
            field.overlaps(path)
                || field.top_key() == path.top_key()
                    && field.0.len() == 2
                    && field.find(live).is_none()
        })
    }
}

/// Leaves out of a new object what only one object may have, and the `live` one has.
pub fn omit_collisions(body: &mut Json, live: &Value) {
    match body.gvk().as_ref().map(Gvk::group_kind) {
        Some(("", "Service")) => omit_node_ports(body, live),
        Some(("scheduling.k8s.io", "PriorityClass"))
            if live.get("globalDefault").as_bool() == Some(true) =>
        {
            body["globalDefault"] = Json::Null;
        }
        _ => {}
    }
}

fn omit_node_ports(body: &mut Json, live: &Value) {
    let ports = live.at(&["spec", "ports"]).as_array().unwrap_or_default().iter();
    let held: Vec<f64> = (ports.map(|port| port.get("nodePort")))
        .chain([live.at(&["spec", "healthCheckNodePort"])])
        .filter_map(Value::as_f64)
        .collect();
    let free = |fields: &mut Json, key: &str| {
        if fields[key].as_f64().is_some_and(|port| held.contains(&port)) {
            fields[key] = Json::Null;
        }
    };
    let Some(spec) = body.get_mut("spec") else { return };
    free(spec, "healthCheckNodePort");
    for port in spec.get_mut("ports").and_then(Json::as_array_mut).into_iter().flatten() {
        free(port, "nodePort");
    }
}

#[cfg(test)]
mod tests {
    use super::DryRunResult::*;
    use super::Replace::*;
    use super::*;
    use crate::resource::diff::Kind;
    use crate::testing::yaml;

    #[test]
    fn a_replacement_takes_an_immutable_field_and_a_new_object_that_is_not_refused() {
        let at = |field: &str| Invalid(vec![field.into()]);
        let change = Change { path: Path::of(&["spec", "a"]), kind: Kind::Update, doubt: None };
        let live = yaml("{metadata: {}, spec: {a: 1, b: 1}}");
        for (update, create, replaced) in [
            (at("spec"), Valid, &[Yes, UnlessAccepted, IfRefused][..]),
            (at("spec.misspelt"), Valid, &[Yes, UnlessAccepted, IfRefused]),
            (at("spec.a"), Inconclusive, &[Yes]),
            (at("spec.a"), NotAsked, &[Yes]),
            (NotAsked, NotAsked, &[Yes, UnlessAccepted]),
            (Valid, Valid, &[Yes]),
            (at("spec.b"), Valid, &[Yes]),
            (at("spec.b.defaulted"), Valid, &[Yes]),
            (at("metadata.labels"), Inconclusive, &[Yes]),
            (Denied, Valid, &[Yes]),
            (Inconclusive, Inconclusive, &[Yes]),
            (at("spec"), at("metadata.labels"), &[]),
            (at("spec"), Denied, &[]),
            (Malformed, Valid, &[]),
        ] {
            let dry_runs = DryRuns { update, create };
            let mut found = vec![No, Yes, UnlessAccepted, IfRefused];
            found.retain(|by_table| dry_runs.replace(*by_table, &change, &live));
            assert_eq!(found, replaced, "{dry_runs:?}");
        }
    }
}
