//! Decides from the server's dry runs whether a change replaces an object.
//!
//! A replacement may delete the old object first. So we plan one only if a field can't be updated,
//! and the server does not refuse the new object.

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
        if refusal.is_denial() {
            return Self::Denied;
        }
        if refusal.is_about_live_object() {
            return Self::Inconclusive;
        }
        if refusal.is_bad_apply() {
            return Self::Malformed;
        }
        if refusal.is_dry_run_unsupported() || refusal.has_no_message() {
            return Self::Inconclusive;
        }
        match refusal.code {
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

/// What the real update will write before it comes to the object of a dry run. The dry run can't take
/// those writes into account.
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
    /// The real write will be refused too.
    WillFail,
    /// It fails unless an earlier write changes the answer. A quota or a policy may be about to change.
    MayFail,
    /// The refusal is about the dry run, or about something that the update has yet to create.
    Unknown,
}

impl Forecast {
    /// Predicts the outcome of the real write from the server's `refusal` of its dry run.
    pub fn of(refusal: &Refusal, earlier: EarlierWrites) -> Self {
        if refusal.is_unauthorized_verb() || refusal.is_dry_run_unsupported() || refusal.code == 404
        {
            return Self::Unknown;
        }
        let earlier_write_may_help = match earlier {
            EarlierWrites::Unrelated => false,
            EarlierWrites::SameRelease => refusal.is_denial() || refusal.says("already allocated"),
            EarlierWrites::Related => true,
        };
        if refusal.code == 403 || earlier_write_may_help { Self::MayFail } else { Self::WillFail }
    }
}

/// The results of two dry runs with the new inputs: an update of the object, and a create.
///
/// The create is tried while the old object exists, so to pass it needs a quota with room for both.
#[derive(Debug)]
pub struct DryRuns {
    pub update: DryRunResult,
    pub create: DryRunResult,
}

impl DryRuns {
    /// Whether the dry runs show that the new object could not be created once the old one is gone.
    pub fn refuse_new_object(&self) -> bool {
        matches!(
            self.create,
            DryRunResult::Invalid(_) | DryRunResult::Malformed | DryRunResult::Denied
        ) || self.update == DryRunResult::Malformed
    }

    /// Whether the update and the create both fail validation, at the same fields.
    pub fn is_invalid_either_way(&self) -> bool {
        matches!(self.update, DryRunResult::Invalid(_)) && self.update == self.create
    }

    /// Decides for each change whether it replaces the `live` object. Each change comes with its rule from
    /// [`replacement`](super::replacement()), and the answers are in the order of the changes.
    pub fn replace(&self, changes: &[(Change, Replace)], gvk: &Gvk, live: &Value) -> Vec<bool> {
        if self.refuse_new_object() || self.may_have_typo(changes, live) {
            return vec![false; changes.len()];
        }
        let invalid_fields = self.update.fields();
        let invalid_paths: PathSet =
            invalid_fields.iter().flat_map(|field| paths_meant_by(field, live)).collect();
        let is_named_by_server = |change: &Change| invalid_paths.overlaps(&change.path);
        // The server may name a field that follows from the changed one, or misspell it. If it names no
        // changed field, any change may be the cause.
        let is_any_change_to_blame = !holds_data(gvk)
            && !changes.iter().any(|(change, _)| is_named_by_server(change))
            && changes.iter().all(|(change, _)| change.is_edit())
            && invalid_fields.iter().all(|field| field.top_key() != Some("metadata"));

        let replaces = |(change, rule): &(Change, Replace)| {
            let may_be_no_change =
                change.needs_dry_run.is_some() && self.update == DryRunResult::Inconclusive;
            let is_blamed = is_named_by_server(change) || is_any_change_to_blame;
            !may_be_no_change && self.satisfy(*rule, is_blamed)
        };
        changes.iter().map(replaces).collect()
    }

    /// Whether the update may be invalid because of a mistake in the program, which would also fail the create
    /// after the old object is gone.
    ///
    /// Only an accepted create rules that out. Without one, each invalid field must belong to a change that is
    /// known to need a replacement.
    fn may_have_typo(&self, changes: &[(Change, Replace)], live: &Value) -> bool {
        if self.create == DryRunResult::Valid {
            return false;
        }
        let known_immutable: PathSet = changes
            .iter()
            .filter(|(_, rule)| !matches!(rule, Replace::Never | Replace::IfRefused))
            .map(|(change, _)| &change.path)
            .collect();
        let is_explained = |field: &Path| {
            paths_meant_by(field, live).iter().any(|path| known_immutable.overlaps(path))
        };
        !self.update.fields().iter().all(is_explained)
    }

    /// Whether the dry runs give the evidence that `rule` needs for a replacement. `is_blamed` says whether the
    /// server's refusal of the update is put down to the change in question.
    fn satisfy(&self, rule: Replace, is_blamed: bool) -> bool {
        let is_only_create_valid =
            matches!(self.update, DryRunResult::Invalid(_)) && self.create == DryRunResult::Valid;
        let is_confirmed = is_only_create_valid && is_blamed;
        match rule {
            Replace::Never => false,
            Replace::IfRefused => is_confirmed,
            Replace::IfRefusedOrNotAsked => is_confirmed || self.update == DryRunResult::NotAsked,
            Replace::UnlessAccepted => match self.update {
                DryRunResult::Valid => false,
                DryRunResult::Invalid(_) => is_blamed,
                _ => true,
            },
            Replace::ByPolicy => true,
        }
    }
}

impl DryRunResult {
    /// The fields that validation has refused. A name that does not parse as a path, such as `data[a.b]`, is
    /// cut at its first bracket.
    pub fn fields(&self) -> Vec<Path> {
        let Self::Invalid(fields) = self else { return Vec::new() };
        let parse = |field: &String| {
            let before_bracket = field.split('[').next()?;
            Path::parse(field).or(Path::parse(before_bracket)).ok()
        };
        fields.iter().filter_map(parse).collect()
    }
}

/// The paths that the server may mean when it calls `field` invalid.
fn paths_meant_by(field: &Path, live: &Value) -> Vec<Path> {
    let mut paths = vec![field.clone()];
    if field.to_string().starts_with("spec.clusterIP") {
        paths.push(Path::of(&["spec", "clusterIP"]));
        paths.push(Path::of(&["spec", "clusterIPs"]));
    }
    // The server may name a field of its own Go types that no object has, such as
    // `spec.persistentvolumesource`. That may mean anything in the parent field.
    let is_absent_from_object = field.0.len() == 2 && field.find(live).is_none();
    if is_absent_from_object
        && let Some(parent) = field.top_key()
        && parent != "metadata"
    {
        paths.push(Path::of(&[parent]));
    }
    paths
}

/// Prepares `body` for a dry-run create while the `live` object still exists. It leaves out what only one
/// object may have and the live one has: a Service's node ports, or being the default PriorityClass.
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

/// Sets to null each node port in `body` that the `live` Service holds.
fn omit_node_ports(body: &mut Json, live: &Value) {
    let live_ports = live.at(&["spec", "ports"]).as_array().unwrap_or_default();
    let mut held: Vec<f64> =
        live_ports.iter().filter_map(|port| port.get("nodePort").as_f64()).collect();
    held.extend(live.at(&["spec", "healthCheckNodePort"]).as_f64());
    let omit_if_held = |fields: &mut Json, key: &str| {
        if fields[key].as_f64().is_some_and(|port| held.contains(&port)) {
            fields[key] = Json::Null;
        }
    };
    let Some(spec) = body.get_mut("spec") else { return };
    omit_if_held(spec, "healthCheckNodePort");
    for port in spec.get_mut("ports").and_then(Json::as_array_mut).into_iter().flatten() {
        omit_if_held(port, "nodePort");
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
        let change =
            Change { path: Path::of(&["spec", "a"]), kind: Kind::Update, needs_dry_run: None };
        let live = yaml("{metadata: {}, spec: {a: 1, b: 1}}");
        let all = [IfRefused, IfRefusedOrNotAsked, UnlessAccepted, ByPolicy];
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
        let change = |key| Change {
            path: Path::of(&["spec", key]),
            kind: Kind::Update,
            needs_dry_run: None,
        };
        let dry_runs = DryRuns { update: Invalid(vec!["spec.size".into()]), create: Valid };
        let changes = [(change("size"), Never), (change("class"), IfRefused)];
        let (live, claim) =
            (yaml("spec: {size: 1, class: a}"), Gvk::new("v1", "PersistentVolumeClaim"));
        assert_eq!(dry_runs.replace(&changes, &Gvk::new("v1", "Pod"), &live), [false, false]);
        assert_eq!(dry_runs.replace(&changes[1..], &claim, &live), [false]);
    }
}
