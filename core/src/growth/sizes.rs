//! Compares the sizes in the claim templates of a write with those of the live StatefulSet.

use std::fmt;

use k8s::object::{Gvk, Json, Object, items};
use k8s::quantity::Quantity;

use crate::component::known_json;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

/// Where a PVC, or a claim template, has the size that it requests.
const REQUEST: &str = "/spec/resources/requests/storage";

/// The other fields of a StatefulSet's `spec` that only a new object can change.
const IMMUTABLE: [&str; 3] = ["podManagementPolicy", "selector", "serviceName"];

/// An amount of storage. It prints as it was spelt.
#[derive(Clone, Debug)]
pub struct Size {
    spelling: String,
    quantity: Quantity,
}

impl Size {
    pub fn parse(value: &Json) -> Option<Self> {
        let spelling = match value {
            Json::String(text) => text.clone(),
            Json::Number(number) => number.to_string(),
            _ => return None,
        };
        Some(Self { quantity: Quantity::parse(&spelling)?, spelling })
    }

    /// The size that a PVC or a claim template requests.
    pub fn requested_by(claim: &Json) -> Option<Self> {
        Self::parse(claim.pointer(REQUEST)?)
    }

    pub fn is_less_than(&self, other: &Self) -> bool {
        self.quantity != other.quantity
            && self.quantity.approximately() < other.quantity.approximately()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelling)
    }
}

/// A claim template for which a write declares another size than the live StatefulSet has.
#[derive(Clone, Debug)]
pub struct SizeChange {
    /// The name of the claim template.
    pub template: String,
    pub live: Size,
    pub declared: Size,
}

impl SizeChange {
    /// Gives this claim template of `set` the size that it has on the cluster.
    pub fn set_live_size(&self, set: &mut Json) {
        self.set_size(set, &self.live);
    }

    /// Gives this claim template of `set` the size that the write declares.
    pub fn set_declared_size(&self, set: &mut Json) {
        self.set_size(set, &self.declared);
    }

    fn set_size(&self, set: &mut Json, size: &Size) {
        let templates = set.pointer_mut("/spec/volumeClaimTemplates").and_then(Json::as_array_mut);
        for template in templates.into_iter().flatten() {
            if template.name() == Some(&self.template)
                && let Some(request) = template.pointer_mut(REQUEST)
            {
                *request = size.to_string().into();
            }
        }
    }
}

/// What to do about the sizes in a write.
#[derive(Debug)]
pub enum SizePlan {
    /// The volumes of the templates in `grown` grow. Those in `kept` keep their live size, which the
    /// program has not asked to lower. Most often both are empty.
    Update { grown: Vec<SizeChange>, kept: Vec<SizeChange> },
    /// The program has lowered a size, which no volume can follow.
    Shrink(SizeChange),
    /// A size goes up, and another change takes a new StatefulSet. See [`grown_by_replacement`].
    NeedsReplacement,
}

/// A write over a live StatefulSet.
#[derive(Clone, Copy)]
pub struct SizedWrite<'a> {
    pub body: &'a Json,
    pub live: &'a Json,
    /// The StatefulSet as the program declared it for the last update that succeeded.
    pub declared_before: &'a [Json],
    /// The paths in `ignoreChanges`.
    pub ignored: &'a [Path],
    /// Whether this is a rollback or a repair, which changes no size.
    pub is_incidental: bool,
}

impl SizedWrite<'_> {
    pub fn plan(self) -> SizePlan {
        let mut grown = Vec::new();
        let mut kept = Vec::new();
        let mut lowered = None;
        for change in self.changes() {
            if self.is_incidental {
                kept.push(change);
            } else if change.live.is_less_than(&change.declared) {
                grown.push(change);
            } else if self.has_lowered(&change) {
                lowered = Some(change);
            } else {
                kept.push(change);
            }
        }
        match (self.changes_only_sizes(), lowered) {
            (true, Some(change)) => SizePlan::Shrink(change),
            (true, None) => SizePlan::Update { grown, kept },
            (false, _) if grown.is_empty() => SizePlan::Update { grown, kept: Vec::new() },
            (false, _) => SizePlan::NeedsReplacement,
        }
    }

    /// Whether the write replaces every pod anyway, by a rolling update to a new pod template.
    pub fn replaces_pods(self) -> bool {
        let strategy = &self.body["spec"]["updateStrategy"];
        let partition = strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
        let is_new = |before: &Json| before["spec"]["template"] != self.body["spec"]["template"];
        strategy["type"] != "OnDelete"
            && partition == 0
            && !self.declared_before.is_empty()
            && self.declared_before.iter().all(is_new)
    }

    fn changes(self) -> Vec<SizeChange> {
        let mut changes = Vec::new();
        for (index, template) in templates(self.body).iter().enumerate() {
            let is_ignored = self.ignored.iter().any(|path| path.covers(&size_path(index)));
            if !is_ignored
                && let Some(name) = template.name()
                && let Some(declared) = Size::requested_by(template)
                && let Some(live) = size_in(self.live, name)
                && live.quantity != declared.quantity
            {
                changes.push(SizeChange { template: name.into(), live, declared });
            }
        }
        changes
    }

    /// Whether the program used to declare a larger size. If it did not, the live size comes from
    /// a growth that was interrupted or rolled back, or that somebody has made by hand.
    fn has_lowered(self, change: &SizeChange) -> bool {
        let mut sizes =
            self.declared_before.iter().filter_map(|before| size_in(before, &change.template));
        sizes.any(|before| change.declared.is_less_than(&before))
    }

    /// Whether the write leaves every immutable field as it is, apart from the sizes.
    fn changes_only_sizes(self) -> bool {
        let keeps_field = |field: &&str| {
            let declared = without_empty_fields(&self.body["spec"][field]);
            declared.is_null() || declared == without_empty_fields(&self.live["spec"][field])
        };
        let declared = templates_without_sizes(self.body);
        // Admission may have changed the live templates, so those that were declared count too.
        let mut earlier = self.declared_before.iter().chain([self.live]);
        IMMUTABLE.iter().all(keeps_field)
            && earlier.any(|set| templates_without_sizes(set) == declared)
    }
}

/// The claim templates that get a larger size when the `old` StatefulSet is replaced by a `new` one
/// of the same name, which goes on using its PVCs.
pub fn grown_by_replacement(old: &Json, new: &Json) -> Vec<SizeChange> {
    if deletes_its_claims(old) {
        return Vec::new();
    }
    let write = SizedWrite {
        body: new,
        live: old,
        declared_before: &[],
        ignored: &[],
        is_incidental: false,
    };
    let mut changes = write.changes();
    changes.retain(|change| change.live.is_less_than(&change.declared));
    changes
}

/// The fields of the claim templates that get another value when the `old` StatefulSet is replaced by a
/// `new` one of the same name, and that its PVCs can't follow.
pub fn fields_kept_by_claims(old: &Json, new: &Json) -> Vec<&'static str> {
    let is_changed = |field: &&str| {
        templates(new).iter().any(|template| {
            let declared = &template["spec"][field];
            let earlier = templates(old).iter().find(|earlier| earlier.name() == template.name());
            !declared.is_null()
                && earlier.is_some_and(|earlier| earlier["spec"][field] != *declared)
        })
    };
    if deletes_its_claims(old) {
        return Vec::new();
    }
    ["storageClassName", "accessModes", "volumeMode"].into_iter().filter(is_changed).collect()
}

fn deletes_its_claims(set: &Json) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
}

fn templates(set: &Json) -> &[Json] {
    items(&set["spec"]["volumeClaimTemplates"])
}

/// Whether this object or manifest is a StatefulSet that has claim templates.
pub fn has_claim_templates(gvk: &Gvk, object: &Json) -> bool {
    is_stateful_set(gvk) && !templates(object).is_empty()
}

pub fn is_stateful_set(gvk: &Gvk) -> bool {
    gvk.group_kind() == ("apps", "StatefulSet")
}

fn size_in(set: &Json, template_name: &str) -> Option<Size> {
    let template = templates(set).iter().find(|template| template.name() == Some(template_name))?;
    Size::requested_by(template)
}

/// The path of the size in the claim template with this index.
fn size_path(index: usize) -> Path {
    let mut path = Path::of(&["spec", "volumeClaimTemplates"]);
    path.0.push(Step::Index(index));
    path.0.extend(Path::of(&["spec", "resources", "requests", "storage"]).0);
    path
}

/// The claim templates without their sizes, and without what the server fills in.
fn templates_without_sizes(set: &Json) -> Vec<Json> {
    let strip = |template: &Json| {
        let mut spec = template["spec"].clone();
        if let Some(size) = spec.pointer_mut("/resources/requests/storage") {
            size.take();
        }
        if spec["volumeMode"] == "Filesystem" {
            spec["volumeMode"].take();
        }
        without_empty_fields(&serde_json::json!({"metadata": template["metadata"], "spec": spec}))
    };
    templates(set).iter().map(strip).collect()
}

/// The value without the nulls, empty maps and empty lists that the server does not store.
fn without_empty_fields(value: &Json) -> Json {
    match value {
        Json::Object(fields) => {
            let mut kept = serde_json::Map::new();
            for (key, field) in fields {
                let field = without_empty_fields(field);
                if !field.is_null() {
                    kept.insert(key.clone(), field);
                }
            }
            if kept.is_empty() { Json::Null } else { kept.into() }
        }
        Json::Array(elements) if elements.is_empty() => Json::Null,
        other => other.clone(),
    }
}

/// Takes each size that has grown on the cluster out of the `refreshed` inputs of a StatefulSet.
/// An update keeps such a size, so it is no drift. In the inputs it would make the unchanged
/// program look as if it asked for a smaller volume.
pub fn keep_declared_sizes(gvk: &Gvk, refreshed: &mut Value, old_inputs: &Value) {
    if !is_stateful_set(gvk) {
        return;
    }
    let declared_templates = old_inputs.at(&["spec", "volumeClaimTemplates"]).as_array();
    for index in 0..declared_templates.unwrap_or_default().len() {
        let path = size_path(index);
        if let Some(declared) = path.find(old_inputs)
            && let Some(found) = path.find_mut(refreshed)
            && let Some(declared_size) = Size::parse(&known_json(declared))
            && let Some(found_size) = Size::parse(&known_json(found))
            && declared_size.is_less_than(&found_size)
        {
            *found = declared.clone();
        }
    }
}
