//! A Release's outputs, and how new inputs differ from them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s::key::{GroupKind, ObjectKey};
use k8s::object::{Gvk, Json, ObjectRef, items};
use serde_json::json;

use super::record::Status;
use super::secrets::SECRET_FIELDS;
use super::secrets::values::keep_secrets;
use super::values::merge_values;
use super::{CHECKSUM, Revision, objects};
use crate::pulumi::path::{Path, Step};
use crate::pulumi::path_set::PathSet;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::{Map, Value};
use crate::resource::diff::{Change, Kind};
use crate::resource::state::keys::{INPUTS, NEW_DATA};
use crate::resource::state::{NewData, copy_secrets, hide_secret_data};

const OWNER: &str = "__owner";
const FIRST_DEPLOYED: &str = "__firstDeployed";
const OPTIONS: &str = "__options";
const DRIFT: &str = "__drift";
const LEFT: &str = "__left";
const UNVERIFIED: &str = "__unverified";

/// Older Go plugins stored these among the inputs.
const OBSOLETE: [&str; 2] = ["checksum", "resourceNames"];

/// The outputs that this plugin stores in addition to those of the Go plugin.
#[derive(Clone, Default)]
pub struct Extras {
    /// See [`Author`](super::history::Author). An import has none until its first update.
    pub owner: Option<String>,
    /// See [`Record::first_deployed`](super::record::Record::first_deployed).
    pub first_deployed: Option<Timestamp>,
    /// For each object and hook that has options, a stub with those. They are not in Helm's record.
    pub options: Vec<Json>,
    /// The objects that a refresh has found edited or deleted, and whether the next update repairs each.
    pub drift: BTreeMap<ObjectKey, bool>,
    /// The objects that the chart no longer has, and that have stayed on the cluster for their data.
    pub left: BTreeMap<ObjectKey, ObjectRef>,
    /// Whether the last update has failed, as by a test, although Helm's record says `deployed`. A
    /// refresh keeps this, so that the next update tries again.
    pub is_unverified: bool,
    /// The ConfigMaps and Secrets for whose new data a workload outside the release may have yet to restart.
    pub new_data: BTreeMap<ObjectRef, NewData>,
}

impl Extras {
    /// Reads them from a Release's outputs. Any that is absent gets its default.
    pub fn of(outputs: &Value) -> Self {
        let mut drift = BTreeMap::new();
        for (object, wants_repair) in outputs.get(DRIFT).as_object().into_iter().flatten() {
            for key in drifted_keys(object, outputs) {
                drift.insert(key, wants_repair.as_bool() == Some(true));
            }
        }
        let mut left = BTreeMap::new();
        for (key, api_version) in outputs.get(LEFT).as_object().into_iter().flatten() {
            let (Some(key), Some(api_version)) = (ObjectKey::parse(key), api_version.text()) else {
                continue;
            };
            let gvk = Gvk::new(api_version, &key.kind.kind);
            let object =
                ObjectRef { gvk, namespace: key.namespace.clone(), name: key.name.clone() };
            left.insert(key, object);
        }
        let mut new_data = BTreeMap::new();
        for (key, stored) in outputs.get(NEW_DATA).as_object().into_iter().flatten() {
            if let Some(ObjectKey { kind, namespace, name }) = ObjectKey::parse(key)
                && let Some(change) = NewData::read(stored)
            {
                let gvk = Gvk::new("v1", &kind.kind);
                new_data.insert(ObjectRef { gvk, namespace, name }, change);
            }
        }
        Self {
            owner: outputs.get(OWNER).text().map(String::from),
            first_deployed: outputs.get(FIRST_DEPLOYED).text().and_then(|time| time.parse().ok()),
            options: items(&outputs.get(OPTIONS).to_json().unwrap_or_default()).into(),
            drift,
            left,
            new_data,
            is_unverified: outputs.get(UNVERIFIED).as_bool() == Some(true),
        }
    }

    /// Whether the resource has imported its release, and has not updated it since.
    pub fn is_only_imported(&self) -> bool {
        self.owner.is_none() && self.first_deployed.is_some()
    }

    /// The outputs with those of these extras that are not empty.
    pub fn added_to(self, mut outputs: Value) -> Value {
        let first_deployed = self.first_deployed.map(|time| time.to_string());
        let drift: Json =
            self.drift.iter().map(|(key, wants_repair)| (key.to_string(), *wants_repair)).collect();
        let left: Json = self
            .left
            .iter()
            .map(|(key, object)| (key.to_string(), object.gvk.api_version()))
            .collect();
        let new_data: Json = self
            .new_data
            .iter()
            .map(|(config, change)| (config.key().to_string(), change.to_json()))
            .collect();
        // A template may have made an object's name or options from a secret value.
        let has_secrets = outputs.get("values").contains_secret();
        for (key, value, is_secret) in [
            (OWNER, json!(self.owner), false),
            (FIRST_DEPLOYED, json!(first_deployed), false),
            (OPTIONS, json!(self.options), has_secrets),
            (DRIFT, drift, has_secrets),
            (LEFT, left, has_secrets),
            (NEW_DATA, new_data, has_secrets),
            (UNVERIFIED, json!(self.is_unverified.then_some(true)), false),
        ] {
            let value = Value::from(value);
            if !value.is_empty() {
                outputs.set(&[key], value.secret_if(is_secret));
            }
        }
        outputs
    }
}

/// The objects that a key of `__drift` stands for. Released format 2 has keys such as
/// `Deployment shop/web`, without a group, so those stand for each kind of that name in the release.
fn drifted_keys(stored: &str, outputs: &Value) -> Vec<ObjectKey> {
    if let Some(key) = ObjectKey::parse(stored) {
        return vec![key];
    }
    let Some((kind, id)) = stored.split_once(' ') else { return Vec::new() };
    let kinds = stored_kinds(outputs).map(|(gvk, _)| gvk).filter(|gvk| gvk.kind == kind);
    kinds.map(|gvk| ObjectRef::from_id(gvk, id).key()).collect()
}

/// The entries of the output `resourceNames`, whose keys look like `Deployment.apps/apps/v1`.
fn stored_kinds(outputs: &Value) -> impl Iterator<Item = (Gvk, &[Value])> {
    outputs.get("resourceNames").as_object().into_iter().flatten().filter_map(|(key, ids)| {
        let (kind_and_group, api_version) = key.split_once('/')?;
        let kind = kind_and_group.split('.').next()?;
        Some((Gvk::new(api_version, kind), ids.as_array()?))
    })
}

/// The objects of the stored revision that may be or have volumes, or that a CRD would take along.
/// One whose manifest names no namespace is taken to be in the release's.
pub fn objects_with_data(outputs: &Value, namespace: Option<&str>) -> Vec<ObjectKey> {
    let mut keys = Vec::new();
    for (gvk, ids) in
        stored_kinds(outputs).filter(|(gvk, _)| GroupKind::from(gvk).may_have_volumes())
    {
        for id in ids.iter().filter_map(Value::text) {
            let mut key = ObjectRef::from_id(gvk.clone(), id).key();
            key.namespace = key.namespace.or(namespace.map(String::from));
            keys.push(key);
        }
    }
    keys
}

/// Whether the stored revision has this object. Its manifest may name no namespace.
pub fn has_object(outputs: &Value, object: &ObjectRef) -> bool {
    let kind = GroupKind::from(&object.gvk);
    let of_that_kind = stored_kinds(outputs).filter(|(gvk, _)| GroupKind::from(gvk) == kind);
    let mut ids = of_that_kind.flat_map(|(_, ids)| ids).filter_map(Value::text);
    ids.any(|id| id == object.name || id == object.id())
}

/// The outputs for a revision, or for a preview, which has none.
///
/// A revision may have values from earlier inputs, so what was secret in `old` outputs stays so,
/// unless the `inputs` have it in clear.
pub fn outputs(inputs: &Value, revision: Option<&Revision>, old: &Value) -> Value {
    let mut stored = inputs.clone();
    stored.remove(&[CHECKSUM]);
    let mut outputs = inputs.clone();
    outputs.set(&[INPUTS], stored.secret());
    let Some(revision) = revision else {
        outputs.set(&["status"], Value::Unknown);
        outputs.set(&["resourceNames"], Value::Unknown);
        return outputs;
    };
    let mut values = inputs.get("values").clone().revealed();
    if revision.values.is_object() {
        merge_values(&mut values, revision.values.clone().into());
    }
    copy_secrets(&mut values, inputs.get("values"));
    keep_secrets(&mut values, old.get("values"), inputs.get("values"));
    outputs.set(&["values"], values);
    hide_secret_data(&mut outputs);
    outputs.set(&["version"], revision.version.as_str().into());
    let status = json!({
        "name": revision.name,
        "namespace": revision.namespace,
        "revision": revision.number,
        "status": revision.status.name(),
        "chart": revision.chart,
        "version": revision.version,
        "appVersion": revision.app_version,
    });
    outputs.set(&["status"], status.into());
    let names = Value::from(objects::names(&revision.objects));
    let names = names.secret_if(has_secret_in_a_name(revision, outputs.get("values")));
    outputs.set(&["resourceNames"], names);
    // They stay those of the last deployed revision, until another one is deployed.
    if !old.get(SECRET_FIELDS).is_null() {
        outputs.set(&[SECRET_FIELDS], old.get(SECRET_FIELDS).clone());
    }
    outputs
}

/// Whether the name of any object contains a secret value. A secret that is also the name of the
/// release or of the chart, as a user name often is, does not count.
fn has_secret_in_a_name(revision: &Revision, values: &Value) -> bool {
    let mut redactor = Redactor::default();
    redactor.learn(values);
    let own_part = |name: &str| name.replace(&revision.name, "").replace(&revision.chart, "");
    revision.objects.iter().any(|object| redactor.finds(&own_part(&object.name)))
}

/// A copy of the `outputs`, in which each of the chart's values is secret that is so in `values`. A
/// value that the outputs lack is added, so that the next [`outputs`] keep it secret.
pub fn with_secret_values(outputs: &Value, values: &Value) -> Value {
    let mut marked = self::values(outputs).clone();
    merge_values(&mut marked, values.clone());
    copy_secrets(&mut marked, self::values(outputs));
    let mut outputs = outputs.clone();
    outputs.set(&["values"], marked);
    outputs
}

/// The inputs that outputs were made from.
pub fn inputs_of(outputs: &Value) -> Value {
    let mut inputs = outputs.get(INPUTS).plain().clone();
    for key in OBSOLETE {
        inputs.remove(&[key]);
    }
    // Secrets inside a secret don't always survive the engine, and the outputs have the same ones.
    copy_secrets(&mut inputs, outputs);
    if !outputs.get(CHECKSUM).is_null() {
        inputs.set(&[CHECKSUM], outputs.get(CHECKSUM).clone());
    }
    inputs
}

/// New inputs that differ from the outputs, and old inputs that are gone. So drift in a declared value
/// shows after a refresh, and a value that somebody added does not.
///
/// `engine_inputs` are the old inputs that the engine holds. After a Diff that finds no change, it stores
/// the new inputs and keeps the old outputs, so a release that the Go plugin made has a checksum only there.
pub fn changes(
    outputs: &Value,
    engine_inputs: &Value,
    new: &Value,
    ignored: &[Path],
) -> Vec<Change> {
    let old = inputs_of(outputs);
    let mut changes = compare_inputs(&old, outputs, new);
    // A failed revision's outputs hold the values that were attempted, so compare with the old inputs too.
    if changes.is_empty() && status(outputs) == Status::Failed {
        changes = compare_inputs(&old, &old, new);
    }
    // The Go plugin drops nulls from the values that it stores. So a null counts as added only against
    // state that this plugin wrote, which has a checksum.
    let is_ours = |stored: &Value| !stored.get(CHECKSUM).is_null();
    changes.retain(|change| {
        let adds_null = change.kind == Kind::Add && change.path.find(new).is_none();
        let is_new_to_the_engine = is_ours(engine_inputs) && !has_key(engine_inputs, &change.path);
        !adds_null || is_ours(outputs) || is_new_to_the_engine
    });
    let old_checksum = outputs.get(CHECKSUM).text().or(engine_inputs.get(CHECKSUM).text());
    if let Some(old_checksum) = old_checksum
        && let Some(new_checksum) = new.get(CHECKSUM).text()
        && old_checksum != new_checksum
    {
        changes.push(Change {
            path: Path::of(&[CHECKSUM]),
            kind: Kind::Update,
            needs_dry_run: None,
        });
    }
    // To ignore `chart` is also to ignore edits to a local chart's files.
    let ignored = PathSet::from_iter(ignored);
    let ignores_chart = ignored.covers(&Path::of(&["chart"]));
    changes.retain(|change| {
        let is_ignored_edit = ignores_chart && change.path.top_key() == Some(CHECKSUM);
        !is_ignored_edit && !ignored.covers(&change.path)
    });
    changes
}

/// The status of the revision that the outputs describe.
pub fn status(outputs: &Value) -> Status {
    Status::named(outputs.at(&["status", "status"]).text())
}

/// The number of the revision that the outputs describe, or 0 if they describe none.
pub fn revision(outputs: &Value) -> u64 {
    outputs.at(&["status", "revision"]).as_f64().unwrap_or_default() as u64
}

/// The chart values in the outputs, with their secrets.
pub fn values(outputs: &Value) -> &Value {
    outputs.get("values")
}

/// Sets the input `version` to the one that is installed, for a program that ignores changes to it.
pub fn keep_installed_version(inputs: &mut Value, outputs: &Value, ignored: &[Path]) {
    let installed = outputs.get("version");
    if ignored.contains(&Path::of(&["version"])) && installed.text().is_some() {
        inputs.set(&["version"], installed.clone());
    }
}

/// Compares each input but the checksum. See [`compare`] for the three arguments.
fn compare_inputs(old: &Value, current: &Value, new: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    for key in keys(old, new).into_iter().filter(|key| *key != CHECKSUM) {
        let old = old.get(key);
        let current = current.get(key);
        let new = new.get(key);
        // Each version of the plugin writes out the zero values of the inputs that it knows.
        if is_zero(old) && is_zero(current) && is_zero(new) {
            continue;
        }
        compare(&mut Path::of(&[key]), if_set(old), if_set(current), if_set(new), &mut changes);
    }
    changes
}

fn if_set(input: &Value) -> Option<&Value> {
    (!input.is_null()).then_some(input)
}

/// The field of a map, even if its value is null.
fn field<'a>(map: Option<&'a Value>, key: &str) -> Option<&'a Value> {
    map?.as_object()?.get(key)
}

/// Whether the path exists, even if its value is null.
fn has_key(value: &Value, path: &Path) -> bool {
    let step = |value, step: &Step| match step {
        Step::Key(key) => field(Some(value), key),
        _ => None,
    };
    path.0.iter().try_fold(value, step).is_some()
}

/// The keys that either of two maps has.
fn keys<'a>(first: &'a Value, second: &'a Value) -> BTreeSet<&'a str> {
    let maps = [first, second].into_iter().filter_map(Value::as_object);
    maps.flat_map(Map::keys).map(String::as_str).collect()
}

fn is_zero(value: &Value) -> bool {
    value.is_empty() || value.as_bool() == Some(false) || value.as_str() == Some("")
}

/// Adds the changes at and under `path`. A `new` input is compared with the `current` value, and
/// the `old` input only shows which keys the program has removed.
///
/// A null in `values` differs from an absent key, because it removes the chart's default.
fn compare(
    path: &mut Path,
    old: Option<&Value>,
    current: Option<&Value>,
    new: Option<&Value>,
    changes: &mut Vec<Change>,
) {
    let kind = match (current, new) {
        (_, None) if old.is_some() => Kind::Delete,
        (_, None) => return,
        (None, Some(_)) => Kind::Add,
        (Some(current), Some(new)) if current.as_object().and(new.as_object()).is_some() => {
            for key in keys(old.unwrap_or(new), new) {
                let old = field(old, key);
                let current = field(Some(current), key);
                let new = field(Some(new), key);
                path.within(Step::Key(key.into()), |path| {
                    compare(path, old, current, new, changes)
                });
            }
            return;
        }
        (Some(current), Some(new))
            if new.to_json().is_ok_and(|new| current.to_json() == Ok(new)) =>
        {
            return;
        }
        (Some(_), Some(_)) => Kind::Update,
    };
    changes.push(Change { path: path.clone(), kind, needs_dry_run: None });
}
