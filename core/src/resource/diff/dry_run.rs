//! What the server's dry runs say about a replacement.
//!
//! A replacement may delete the old object first. So it takes a field that can't be updated, and a
//! new object that the server does not refuse.

use super::{Change, Replace, holds_data};
use crate::pulumi::path::Path;
use crate::pulumi::path_set::PathSet;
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
            _ if refusal.is_dry_run_unsupported() || refusal.has_no_message() => Self::Inconclusive,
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

/// What the update writes before it comes to the object of a dry run. No dry run sees any of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlierWrites {
    /// Nothing that is known to bear on this object.
    Unrelated,
    /// Other objects of the same Release, such as a webhook's configuration, or a Service that gives up its port.
    SameRelease,
    /// The object itself or its CRD, or a hook, which may do anything.
    Related,
}

/// What a refused dry run says about the real write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forecast {
    WillFail,
    /// It fails unless an earlier write changes the answer. A quota or a policy may be about to change.
    MayFail,
    /// The refusal is about the dry run, or about something that the update has yet to create.
    Unknown,
}

impl Forecast {
    pub fn of(refusal: &Refusal, earlier: EarlierWrites) -> Self {
        if refusal.is_unauthorized_verb() || refusal.is_dry_run_unsupported() || refusal.code == 404
        {
            return Self::Unknown;
        }
        let may_change = match earlier {
            _ if refusal.code == 403 => true,
            EarlierWrites::Unrelated => false,
            EarlierWrites::SameRelease => refusal.is_denial() || refusal.says("already allocated"),
            EarlierWrites::Related => true,
        };
        if may_change { Self::MayFail } else { Self::WillFail }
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

    pub fn is_invalid_either_way(&self) -> bool {
        matches!(self.update, DryRunResult::Invalid(_)) && self.update == self.create
    }

    /// For each change, with what it takes to replace the `live` object, whether it does.
    pub fn replace(&self, changes: &[(Change, Replace)], gvk: &Gvk, live: &Value) -> Vec<bool> {
        let fields = self.update.fields();
        let blamed: PathSet = fields.iter().flat_map(|field| meanings(field, live)).collect();
        let is_named = |change: &Change| blamed.overlaps(&change.path);
        let is_listed = |rule: &Replace| !matches!(rule, Replace::Never | Replace::IfRefused);
        let listed: PathSet =
            changes.iter().filter(|it| is_listed(&it.1)).map(|it| &it.0.path).collect();
        let is_explained = |field| meanings(field, live).iter().any(|it| listed.overlaps(it));
        // Without the create's answer, any other field that the update fails for may be a typo.
        let may_have_typo = self.create != DryRunResult::Valid && !fields.iter().all(is_explained);
        let is_confirmed =
            matches!(self.update, DryRunResult::Invalid(_)) && self.create == DryRunResult::Valid;
        // The server may name a field that follows from the changed one, or misspell it.
        let names_none = !holds_data(gvk)
            && !changes.iter().any(|(change, _)| is_named(change))
            && changes.iter().all(|(change, _)| change.is_edit())
            && fields.iter().all(|field| field.top_key() != Some("metadata"));

        let replaces = |(change, rule): &(Change, Replace)| {
            let may_be_no_change =
                change.doubt.is_some() && self.update == DryRunResult::Inconclusive;
            let is_blamed = is_named(change) || names_none;
            match (rule, &self.update) {
                _ if self.refuse_new_object() || may_have_typo || may_be_no_change => false,
                (Replace::Never, _) => false,
                (Replace::ByPolicy, _) => true,
                (_, DryRunResult::Valid) => false,
                (Replace::UnlessAccepted, DryRunResult::Invalid(_)) => is_blamed,
                (Replace::UnlessAccepted, _) | (Replace::UnlessAskable, DryRunResult::NotAsked) => {
                    true
                }
                (Replace::UnlessAskable | Replace::IfRefused, _) => is_confirmed && is_blamed,
            }
        };
        changes.iter().map(replaces).collect()
    }
}

impl DryRunResult {
    /// The fields that validation blames. One that is no path, such as `data[a.b]`, counts as its start.
    pub fn fields(&self) -> Vec<Path> {
        let Self::Invalid(fields) = self else { return Vec::new() };
        let parse =
            |field: &String| Path::parse(field).or(Path::parse(field.split('[').next()?)).ok();
        fields.iter().filter_map(parse).collect()
    }
}

/// The paths that the server may mean by a field. It may name a Go field that no object has, such as
/// `spec.persistentvolumesource`.
fn meanings(field: &Path, live: &Value) -> Vec<Path> {
    let mut paths = vec![field.clone()];
    if field.to_string().starts_with("spec.clusterIP") {
        paths.extend(["clusterIP", "clusterIPs"].map(|key| Path::of(&["spec", key])));
    }
    if field.0.len() == 2 && field.find(live).is_none() {
        paths.extend(field.top_key().filter(|key| *key != "metadata").map(|key| Path::of(&[key])));
    }
    paths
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
        let all = [IfRefused, UnlessAskable, UnlessAccepted, ByPolicy];
        for (update, create, replaced) in [
            (at("spec"), Valid, &all[..]),
            (at("spec.misspelt"), Valid, &all),
            (at("spec.b"), Valid, &all),
            (at("spec.a"), Inconclusive, &all[2..]),
            (at("spec.a"), NotAsked, &all[2..]),
            (NotAsked, NotAsked, &all[1..]),
            (Denied, Valid, &all[2..]),
            (Inconclusive, Inconclusive, &all[2..]),
            (Valid, Valid, &[ByPolicy]),
            (at("metadata.finalizers"), Valid, &[ByPolicy]),
            (at("metadata.labels"), Inconclusive, &[]),
            (at("spec"), at("metadata.labels"), &[]),
            (at("spec"), Denied, &[]),
            (Malformed, Valid, &[]),
        ] {
            let dry_runs = DryRuns { update, create };
            let mut found = [&[Never], &all[..]].concat();
            found.retain(|rule| {
                dry_runs.replace(&[(change.clone(), *rule)], &Gvk::new("v1", "Pod"), &live)[0]
            });
            assert_eq!(found, replaced, "{dry_runs:?}");
        }
    }

    #[test]
    fn the_refusal_of_one_field_does_not_replace_for_another() {
        let change =
            |key| Change { path: Path::of(&["spec", key]), kind: Kind::Update, doubt: None };
        let dry_runs = DryRuns { update: Invalid(vec!["spec.size".into()]), create: Valid };
        let changes = [(change("size"), Never), (change("class"), IfRefused)];
        let (live, claim) =
            (yaml("spec: {size: 1, class: a}"), Gvk::new("v1", "PersistentVolumeClaim"));
        assert_eq!(dry_runs.replace(&changes, &Gvk::new("v1", "Pod"), &live), [false, false]);
        assert_eq!(dry_runs.replace(&changes[1..], &claim, &live), [false]);
    }
}
