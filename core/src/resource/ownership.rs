//! Decides which Pulumi resource owns an object and its fields, from `metadata.managedFields`.
//!
//! An "entry" is one element of `managedFields`: a field manager, an operation (`Apply` or `Update`)
//! and the fields that the manager owns. Each resource writes under a field manager of its own.

use serde_json::json;

use k8s::kinds;
use k8s::lists::Element;
use k8s::managed_fields::{
    Owned, entries, is_helm_program, is_of_kubectl, is_on_main_resource, manager, owns_field,
    transfer, unite,
};
use k8s::object::{Gvk, Json, Object, items, text};

/// The field manager of client-side apply, and the start of every other that the plugin makes up.
pub const MANAGER_PREFIX: &str = "pulumi-kubernetes";

/// Starts the field manager of a Patch that has secrets, so that other resources know to hide its fields.
pub const SECRET_MANAGER_PREFIX: &str = "pulumi-kubernetes-secret";

/// Starts the field manager of an adoption mark: an entry that owns no real field, and only records
/// which resource has taken the object over.
const ADOPTED_BY: &str = "pulumi-adopted-by-";

/// Starts the field manager of a create that has not returned yet.
const CREATING: &str = "pulumi-kubernetes-creating-";

/// Where `kubectl rollout restart` leaves its mark. Removing it would restart the pods again.
pub const RESTARTED_AT: [&str; 5] =
    ["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"];

/// The annotation of a workload, not of its pod template, that says when it was last seen to get new
/// pods without a restart. It shows a later run that a postponed restart is not needed any more.
pub const NEW_PODS_AT: &str = "pulumi.com/newPodsAt";

/// The annotation of a workload that has a digest of the stack and the provider whose program has it.
/// It stands in where the field manager lacks the [mark](with_mark_of_provider).
pub const STACK_DIGEST: &str = "pulumi.com/stackDigest";

/// The annotation of a StatefulSet that has the UID which it had before its volumes first grew.
pub const FIRST_UID: &str = "pulumi.com/firstUid";

/// The annotation that lists, as JSON, the paths of secrets which a reader in another stack would not suspect.
pub const SECRET_PATHS: &str = "pulumi.com/secretPaths";

/// The fields that a resource does not inherit from kubectl or Helm, unless its program declares them:
/// the annotation of a restart, and the annotations and label that say which Helm release has the object.
const NOT_INHERITED: [&[&str]; 4] = [
    &RESTARTED_AT,
    &["metadata", "annotations", "meta.helm.sh/release-name"],
    &["metadata", "annotations", "meta.helm.sh/release-namespace"],
    &["metadata", "labels", "app.kubernetes.io/managed-by"],
];

/// How far the server's clock may be behind ours.
const CLOCK_SKEW: jiff::SignedDuration = jiff::SignedDuration::from_secs(5);

/// A create that got no reply. The field manager and the time of the request are enough to find out
/// later whether an object of that name is its result, or somebody else's object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnconfirmedCreate {
    pub manager: String,
    pub since: jiff::Timestamp,
}

/// The field manager under which a resource creates an object that a killed run must not leave behind.
///
/// It is renamed once the create's wait is over, or else when the run ends. So an object that has this
/// manager, and that is in no state, was made by this resource in a run that was killed.
pub fn creating_manager(urn: &str) -> String {
    format!("{CREATING}{}", crate::stored_text::digest(urn, 12))
}

/// Whether a second object of this kind would get in the way of the first, or do its work twice, although
/// a create does not wait for it. A custom resource may have an operator behind it.
pub fn acts_without_being_awaited(gvk: &Gvk) -> bool {
    !kinds::is_built_in(gvk)
        || matches!(
            gvk.kind.as_str(),
            "CronJob"
                | "HorizontalPodAutoscaler"
                | "PodDisruptionBudget"
                | "NetworkPolicy"
                | "ResourceQuota"
                | "LimitRange"
                | "RoleBinding"
                | "ClusterRoleBinding"
                | "MutatingWebhookConfiguration"
                | "ValidatingWebhookConfiguration"
                | "ValidatingAdmissionPolicyBinding"
        )
}

/// A new field manager for a resource. The random part tells the two halves of a replacement
/// apart, and the digest of the URN tells later runs which resource has created an object.
pub fn new_manager(prefix: &str, urn: &str, random: u32) -> String {
    format!("{prefix}-{random:08x}{}", crate::stored_text::digest(urn, 4))
}

/// The random part of a new workload's field manager. Its last four digits are a digest of the
/// `provider` and its stack, which shows a later run that the workload has a step of its own there.
pub fn with_mark_of_provider(random: u32, provider: &str) -> u32 {
    let mark = u32::from_str_radix(&crate::stored_text::digest(provider, 2), 16);
    (random << 16) | mark.unwrap_or_default()
}

/// Whether one of the workload's field managers was made [`with_mark_of_provider`].
pub fn has_mark_of_provider(workload: &Json, provider: &str) -> bool {
    let mark = crate::stored_text::digest(provider, 2);
    writers(workload).iter().any(|name| {
        let before_urn = urn_digest_in(name).and_then(|digest| name.strip_suffix(digest));
        before_urn.is_some_and(|start| start.ends_with(&mark))
    })
}

/// Whether a resource with this URN has written the object, now or before it was replaced or deleted.
///
/// Returns `None` if no field manager has a digest of a URN. The managers of the Go plugin and of
/// client-side apply have none.
pub fn is_written_under_urn(object: &Json, urn: &str) -> Option<bool> {
    let mut managers = writers(object);
    managers.retain(|name| urn_digest_in(name).is_some());
    if managers.is_empty() {
        return None;
    }
    Some(managers.iter().any(|name| is_manager_of(name, urn)))
}

/// Whether [`new_manager`] has made this name for this URN.
pub fn is_manager_of(name: &str, urn: &str) -> bool {
    urn_digest_in(name) == Some(&crate::stored_text::digest(urn, 4))
}

/// The digest of the URN in a name that [`new_manager`] has made. It follows eight random hex digits.
fn urn_digest_in(manager: &str) -> Option<&str> {
    let suffix = manager.strip_prefix(MANAGER_PREFIX)?.strip_prefix('-')?;
    if suffix.len() == 16 { suffix.get(8..) } else { None }
}

/// The name that a Patch's field manager takes once the Patch has a secret. A name that the user has
/// chosen is returned unchanged.
pub fn secret_manager(name: &str) -> String {
    let suffix = name.strip_prefix(MANAGER_PREFIX).and_then(|rest| rest.strip_prefix('-'));
    match suffix {
        Some(suffix) if suffix.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
            format!("{SECRET_MANAGER_PREFIX}-{suffix}")
        }
        _ => name.into(),
    }
}

/// The [`creating_manager`] that the object has, if any.
pub fn unfinished_create(object: &Json) -> Option<&str> {
    entries(object).iter().map(manager).find(|name| name.starts_with(CREATING))
}

/// The managers that have written the object itself, as opposed to its status.
pub fn writers(object: &Json) -> Vec<&str> {
    let mut names: Vec<_> =
        entries(object).iter().filter(|entry| is_on_main_resource(entry)).map(manager).collect();
    names.retain(|name| !name.starts_with(ADOPTED_BY));
    names.sort_unstable();
    names.dedup();
    names
}

/// Whether a resource of any stack has written the object.
pub fn is_written_by_pulumi(object: &Json) -> bool {
    writers(object).iter().any(|name| name.starts_with(MANAGER_PREFIX))
}

/// Whether an object is the result of a create whose reply was lost.
pub fn was_made_by(object: &Json, create: &UnconfirmedCreate) -> bool {
    let writers = writers(object);
    if writers.contains(&create.manager.as_str()) {
        return true;
    }
    // An object with nothing but a name, as many Namespaces are, has no field to be owned, and so has no
    // entry of its creator. Only the time of its creation is left to go by.
    let has_no_creator_entry = writers.iter().all(|name| *name == "kube-controller-manager");
    let created = text(&object["metadata"]["creationTimestamp"])
        .and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let is_created_since_request =
        created.is_some_and(|created| create.since.duration_since(created) <= CLOCK_SKEW);
    has_no_creator_entry && is_created_since_request
}

/// A resource's field manager, and the rules for which other managers' fields it takes over before
/// it applies.
#[derive(Clone, Copy)]
pub struct FieldManager<'a> {
    pub name: &'a str,
    /// The name that the resource used until now.
    pub former: &'a str,
    pub inherits: Inheritance,
    /// The keys of a Secret or a ConfigMap that stay with whoever added them, so that no apply removes them.
    pub leaves: &'a [[&'a str; 2]],
}

/// Whose fields a resource takes over. Without owning a field, it could neither change nor remove it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inheritance {
    /// A Patch takes nothing from others.
    Nothing,
    /// What kubectl wrote, and what Pulumi wrote without an apply of its own.
    Legacy,
    /// Also what Helm wrote, for the first update after an import.
    Imported,
}

/// The owners of one field of an object. `ours` are the resource and the managers that it inherits from,
/// and `theirs` are all other managers.
#[derive(Clone, Default)]
pub struct Owners<'a> {
    pub ours: Owned<'a>,
    pub theirs: Owned<'a>,
}

impl Owners<'_> {
    /// The owners of the field `name` inside this one.
    pub fn field(&self, name: &str) -> Self {
        Self { ours: self.ours.field(name), theirs: self.theirs.field(name) }
    }

    /// The owners of one element of this list.
    pub fn element(&self, element: &impl Element) -> Self {
        Self { ours: self.ours.element(element), theirs: self.theirs.element(element) }
    }
}

impl<'a> FieldManager<'a> {
    /// A field manager that takes over no fields but those that it had under its `former` name.
    pub fn renamed(name: &'a str, former: &'a str) -> Self {
        Self { name, former, inherits: Inheritance::Nothing, leaves: &[] }
    }

    /// Whether the fields of this entry are the resource's own, or are for it to inherit.
    fn owns_or_inherits(&self, entry: &Json) -> bool {
        if !is_on_main_resource(entry) {
            return false;
        }
        let name = manager(entry);
        // An update that failed may have renamed the manager to its secret name already.
        if name == self.name || name == self.former || name == secret_manager(self.former) {
            return true;
        }
        match self.inherits {
            Inheritance::Nothing => false,
            Inheritance::Legacy => is_legacy_entry(entry),
            Inheritance::Imported => is_legacy_entry(entry) || is_helm_program(name),
        }
    }

    /// Whether this is the entry that the resource's own server-side applies write.
    fn is_own_apply(&self, entry: &Json) -> bool {
        manager(entry) == self.name && entry["operation"] == "Apply"
    }

    /// Whether the fields of this manager will be the resource's after [`FieldManager::migrate`].
    pub fn inherits_from(&self, object: &Json, name: &str) -> bool {
        entries(object).iter().any(|entry| manager(entry) == name && self.owns_or_inherits(entry))
    }

    /// The owners of the object's fields. Every field of an inherited entry counts as ours.
    pub fn owners<'o>(&self, object: &'o Json) -> Owners<'o> {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            entries(object).iter().partition(|entry| self.owns_or_inherits(entry));
        Owners { ours: Owned::by(ours), theirs: Owned::by(theirs) }
    }

    /// Returns the object's entries with the resource's own and the inherited ones merged into a single
    /// Apply entry, which comes last. Returns `None` if there is nothing to merge.
    ///
    /// `body` is what the resource is about to apply.
    pub fn migrate(&self, object: &Json, body: &Json) -> Option<Vec<Json>> {
        let (inherited, mut migrated): (Vec<_>, Vec<_>) =
            entries(object).iter().cloned().partition(|entry| self.owns_or_inherits(entry));
        let own_apply = inherited.iter().find(|entry| self.is_own_apply(entry));
        let mut merged = own_apply.or(inherited.first())?.clone();
        merged["manager"] = self.name.into();
        merged["operation"] = "Apply".into();
        merged["fieldsV1"] = json!({});

        let mut has_changed = false;
        for mut entry in inherited {
            let remainder = self.split_off_uninherited(&mut entry, body);
            let stays_whole = remainder.is_some() && entry["fieldsV1"] == json!({});
            if !self.is_own_apply(&entry) && !stays_whole {
                has_changed = true;
            }
            unite(&mut merged["fieldsV1"], &entry["fieldsV1"]);
            migrated.extend(remainder);
        }
        migrated.push(merged);

        // An adoption mark names the field manager, so it is renamed with it.
        if self.former != self.name {
            let former_mark = adoption_mark_name(self.former);
            if let Some(mark) = migrated.iter_mut().find(|entry| manager(entry) == former_mark) {
                mark["manager"] = adoption_mark_name(self.name).into();
            }
        }
        has_changed.then_some(migrated)
    }

    /// Returns the object's entries with those of the former name moved to the present name, under this
    /// `operation`. Returns `None` if the object has no entry to move.
    pub fn rename(&self, object: &Json, operation: &str) -> Option<Vec<Json>> {
        let has_former_entry = entries(object).iter().any(|entry| {
            manager(entry) == self.former && !self.is_own_apply(entry) && is_on_main_resource(entry)
        });
        if !has_former_entry {
            return None;
        }
        let mut renamed = self.migrate(object, object)?;
        renamed.last_mut()?["operation"] = operation.into();
        Some(renamed)
    }

    /// The owners of the object's fields once it has these `entries`, which come from [`FieldManager::migrate`].
    pub fn owners_after<'o>(&self, entries: &'o [Json]) -> Owners<'o> {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| self.is_own_apply(entry));
        Owners { ours: Owned::by(ours), theirs: Owned::by(theirs) }
    }

    /// Removes from an inherited entry the fields that must stay with its manager, and returns them as an
    /// entry of that manager. A field that `body` declares is inherited all the same.
    fn split_off_uninherited(&self, entry: &mut Json, body: &Json) -> Option<Json> {
        let mut uninherited: Vec<&[&str]> = Vec::new();
        if is_of_kubectl(entry) || is_helm_program(manager(entry)) {
            uninherited.extend(NOT_INHERITED);
        }
        if !self.is_own_apply(entry) {
            uninherited.extend(self.leaves.iter().map(|keys| &keys[..]));
        }
        let mut fields = json!({});
        for keys in uninherited {
            let declared = keys.iter().fold(body, |value, key| &value[key]);
            if declared.is_null() {
                transfer(&mut entry["fieldsV1"], &mut fields, keys);
            }
        }
        if fields == json!({}) {
            return None;
        }
        let mut remainder = entry.clone();
        remainder["fieldsV1"] = fields;
        Some(remainder)
    }
}

/// Whether kubectl wrote this entry, or Pulumi did so other than by a resource's own server-side apply.
fn is_legacy_entry(entry: &Json) -> bool {
    const UPDATE_MANAGERS: [&str; 3] =
        ["before-first-apply", MANAGER_PREFIX, "pulumi-resource-kubernetes"];
    let name = manager(entry);
    let is_client_side_write = entry["operation"] != "Apply"
        && UPDATE_MANAGERS.iter().any(|prefix| name.starts_with(prefix));
    is_of_kubectl(entry) || name.starts_with(CREATING) || is_client_side_write
}

/// Whether an entry has no field but those that say which Helm release has the object.
pub fn owns_only_helm_marks(entry: &Json) -> bool {
    let mut fields = entry["fieldsV1"].clone();
    for keys in NOT_INHERITED {
        transfer(&mut fields, &mut json!({}), keys);
    }
    fields == json!({})
}

/// Whether this entry only records that a resource has taken the object over. See [`mark_adopted`].
pub fn is_adoption_mark(entry: &Json) -> bool {
    manager(entry).starts_with(ADOPTED_BY)
}

/// The field manager of the adoption mark that the resource with this `manager` leaves.
fn adoption_mark_name(manager: &str) -> String {
    ADOPTED_BY.chars().chain(manager.chars().take(100)).collect()
}

/// The field manager of the resource that has marked the object as taken over. That of a Release is `helm`.
pub fn adopter(object: &Json) -> Option<&str> {
    entries(object).iter().find_map(|entry| manager(entry).strip_prefix(ADOPTED_BY))
}

/// The object's entries with a mark that the resource with this manager has taken it over.
pub fn mark_adopted(object: &Json, adopter: &str) -> Vec<Json> {
    let mark = json!({
        "manager": adoption_mark_name(adopter),
        "operation": "Update",
        "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:annotations": {"f:adopted-by-pulumi": {}}}},
    });
    entries(object).iter().filter(|entry| !is_adoption_mark(entry)).cloned().chain([mark]).collect()
}

/// Whether the object now belongs to another Pulumi resource than the one with this manager.
///
/// `stored` is the object in that resource's state.
pub fn is_taken_over(object: &Json, own_manager: &str, stored: &Json) -> bool {
    match entries(object).iter().map(manager).find(|name| name.starts_with(ADOPTED_BY)) {
        Some(mark) => mark != adoption_mark_name(own_manager),
        None => was_recreated_by_another_resource(object, own_manager, stored),
    }
}

/// The entries of the Pulumi resources that have written the whole object, as opposed to Patches.
///
/// This works only for the kinds that may hold data, and finds nothing for other kinds. Such an entry
/// owns a field without which the object could not have been created, and that no Patch has a reason to set.
fn entries_of_owners(object: &Json) -> impl Iterator<Item = &Json> {
    let gvk = object.gvk();
    let required: Option<&[&str]> = match gvk.as_ref().map(|gvk| gvk.group_kind()) {
        Some(("", "PersistentVolumeClaim" | "PersistentVolume")) => Some(&["spec", "accessModes"]),
        Some(("apps", "StatefulSet")) if has_claim_templates(object) => {
            Some(&["spec", "volumeClaimTemplates"])
        }
        Some(("apps", "StatefulSet")) => Some(&["spec", "selector"]),
        Some(("apiextensions.k8s.io", "CustomResourceDefinition")) => Some(&["spec", "group"]),
        _ => None,
    };
    entries(object).iter().filter(move |entry| {
        manager(entry).starts_with(MANAGER_PREFIX)
            && required.is_some_and(|keys| owns_field(entry, keys))
    })
}

fn has_claim_templates(set: &Json) -> bool {
    !items(&set["spec"]["volumeClaimTemplates"]).is_empty()
}

/// For a PersistentVolumeClaim, PersistentVolume, StatefulSet or CRD: the field manager of the resource that
/// had the object before the resource with `own_manager` took it over.
pub fn former_owner<'o>(object: &'o Json, own_manager: &str) -> Option<&'o str> {
    entries_of_owners(object).map(manager).find(|name| *name != own_manager)
}

/// For a PersistentVolumeClaim, PersistentVolume, StatefulSet or CRD: the field manager of another resource
/// that has applied the object after `own_manager` did, without leaving an adoption mark.
///
/// The Go plugin leaves no mark when a second stack imports an object and updates it.
pub fn later_owner<'o>(object: &'o Json, own_manager: &str) -> Option<&'o str> {
    if adopter(object).is_some() {
        return None;
    }
    // Such a set holds no data, and a Patch that repeats its selector would look like an owner.
    if object["kind"] == "StatefulSet" && !has_claim_templates(object) {
        return None;
    }
    let own = entries(object).iter().find(|entry| manager(entry) == own_manager)?;
    let is_later = |entry: &&Json| {
        manager(entry) != own_manager
            && entry["operation"] == "Apply"
            && text(&entry["time"]) >= text(&own["time"])
    };
    entries_of_owners(object).find(is_later).map(manager)
}

/// Returns the object's entries with the fields of `own_manager` given to `successor`, a resource that has
/// not applied any of its own yet. Returns `None` if `own_manager` has no entry.
pub fn entries_after_hand_over(
    object: &Json,
    own_manager: &str,
    successor: &str,
    operation: &str,
) -> Option<Vec<Json>> {
    let mut passed = FieldManager::renamed(successor, own_manager).rename(object, operation)?;
    passed.retain(|entry| manager(entry) != adoption_mark_name(own_manager));
    Some(passed)
}

/// Whether the `stored` object was deleted, and another Pulumi resource has created this one in its place.
///
/// A new UID alone does not prove that: in a cluster restored from a backup, every object has a new UID.
/// A restored object has the entries that were stored, or no entry of Pulumi's at all.
pub fn was_recreated_by_another_resource(object: &Json, own_manager: &str, stored: &Json) -> bool {
    let is_stored = |entry: &Json| {
        entries(stored).iter().any(|stored_entry| {
            manager(stored_entry) == manager(entry) && stored_entry["time"] == entry["time"]
        })
    };
    // Client-side apply, and the Go plugin's create, use one field manager for all resources.
    let is_own = |entry: &Json| {
        if manager(entry) == MANAGER_PREFIX {
            is_stored(entry)
        } else {
            manager(entry) == own_manager
        }
    };
    let is_of_another_resource =
        |entry: &Json| manager(entry).starts_with(MANAGER_PREFIX) && !is_stored(entry);
    // On an object that kubectl has created, another resource's entry is that of a Patch.
    let is_kubectl_create = |entry: &Json| {
        ["kubectl", "kubectl-client-side-apply", "kubectl-create"].contains(&manager(entry))
            && entry["time"] == object["metadata"]["creationTimestamp"]
    };
    let has_new_uid = stored.uid().is_some_and(|uid| object.uid() != Some(uid));
    has_new_uid
        && !entries(object).iter().any(is_kubectl_create)
        && !entries(object).iter().any(is_own)
        && entries(object).iter().any(is_of_another_resource)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn owned(entries: &[(&str, &str, Json)]) -> Json {
        let entry = |(manager, operation, fields): &(_, _, Json)| json!({"manager": manager, "operation": operation, "fieldsV1": fields});
        let entries: Vec<Json> = entries.iter().map(entry).collect();
        json!({"metadata": {"uid": "new", "creationTimestamp": "2026-01-01T00:01:00Z", "managedFields": entries}})
    }

    pub(crate) fn field_manager() -> FieldManager<'static> {
        FieldManager { name: "own", former: "own", inherits: Inheritance::Legacy, leaves: &[] }
    }

    #[test]
    fn a_restart_stays_with_kubectl_unless_the_program_declares_it() {
        let annotations =
            |set: Json| json!({"f:spec": {"f:template": {"f:metadata": {"f:annotations": set}}}});
        let restart = annotations(json!({"f:kubectl.kubernetes.io/restartedAt": {}}));
        let own = ("own", "Apply", json!({"f:a": {}}));
        let mut object = owned(&[("kubectl-rollout", "Update", restart.clone()), own]);
        assert_eq!(field_manager().migrate(&object, &json!({})), None);

        let body = RESTARTED_AT.iter().rev().fold(json!("now"), |value, key| json!({*key: value}));
        assert_eq!(field_manager().migrate(&object, &body).unwrap().len(), 1);

        object["metadata"]["managedFields"][0]["fieldsV1"]["f:b"] = json!({});
        object["metadata"]["managedFields"] = field_manager().migrate(&object, &json!({})).into();
        let own = ("own", "Apply", json!({"f:a": {}, "f:b": {}}));
        assert_eq!(object, owned(&[("kubectl-rollout", "Update", restart), own]));
    }

    #[test]
    fn a_resource_inherits_from_kubectl_and_from_gos_creates_but_not_from_patches() {
        let mut object = owned(&[
            ("pulumi-kubernetes-patch", "Apply", json!({"f:p": {}})),
            ("pulumi-kubernetes", "Update", json!({"f:a": {}})),
            ("kubectl-edit", "Update", json!({"f:a": {"f:b": {}}})),
        ]);
        let (field_manager, body) = (field_manager(), &json!({}));
        assert_eq!(
            FieldManager { inherits: Inheritance::Nothing, ..field_manager }.migrate(&object, body),
            None
        );
        object["metadata"]["managedFields"] = field_manager.migrate(&object, body).into();
        let own = ("own", "Apply", json!({"f:a": {".": {}, "f:b": {}}}));
        assert_eq!(object, owned(&[("pulumi-kubernetes-patch", "Apply", json!({"f:p": {}})), own]));
        assert_eq!(field_manager.migrate(&object, body), None);
    }

    #[test]
    fn an_added_key_stays_with_kubectl() {
        let keys = |names: &[&str]| json!({"f:data": names.iter().map(|it| (format!("f:{it}"), json!({}))).collect::<Json>()});
        let mut object = owned(&[("kubectl-edit", "Update", keys(&["edited", "added"]))]);
        let field_manager = FieldManager { leaves: &[["data", "added"]], ..field_manager() };
        object["metadata"]["managedFields"] = field_manager.migrate(&object, &json!({})).into();
        let expected =
            [("kubectl-edit", "Update", keys(&["added"])), ("own", "Apply", keys(&["edited"]))];
        assert_eq!(object, owned(&expected));
        assert_eq!(field_manager.migrate(&object, &json!({})), None);
    }

    #[test]
    fn a_field_manager_tells_which_resource_has_written_an_object() {
        let written_by = |manager: &str| owned(&[(manager, "Apply", json!({}))]);
        let object = written_by(&new_manager(MANAGER_PREFIX, "urn:a", 7));
        assert_eq!(
            ["urn:a", "urn:b"].map(|urn| is_written_under_urn(&object, urn)),
            [Some(true), Some(false)]
        );
        assert_eq!(is_written_under_urn(&written_by("pulumi-kubernetes-0000abcd"), "urn:a"), None);
    }

    #[test]
    fn a_lost_create_is_told_from_a_strangers() {
        let create = |since: &str| UnconfirmedCreate {
            manager: "own".into(),
            since: since.parse().unwrap(),
        };
        let (before, after) = (create("2026-01-01T00:00:00Z"), create("2026-01-01T00:02:00Z"));
        assert!(was_made_by(&owned(&[("own", "Apply", json!({}))]), &after));
        assert!(!was_made_by(&owned(&[("stranger", "Apply", json!({}))]), &before));
        assert!(was_made_by(&owned(&[]), &before) && !was_made_by(&owned(&[]), &after));
    }

    #[test]
    fn an_object_is_taken_over_by_a_mark_or_by_being_made_anew() {
        let made_by = |manager, uid: &str, time: &str| {
            let mut object = owned(&[(manager, "Update", json!({}))]);
            object["metadata"]["uid"] = uid.into();
            object["metadata"]["managedFields"][0]["time"] = time.into();
            object
        };
        let stored = made_by(MANAGER_PREFIX, "old", "then");
        for (object, taken_over) in [
            (made_by("pulumi-kubernetes-other", "new", "now"), true),
            (made_by("pulumi-kubernetes-other", "old", "now"), false),
            (made_by(MANAGER_PREFIX, "new", "now"), true),
            (made_by(MANAGER_PREFIX, "new", "then"), false),
            (made_by("own", "new", "now"), false),
            (made_by("velero", "new", "now"), false),
        ] {
            assert_eq!(is_taken_over(&object, "own", &stored), taken_over, "{object}");
        }
        let mut object = stored.clone();
        for (adopter, taken_over) in [("other", true), ("own", false)] {
            object["metadata"]["managedFields"] = mark_adopted(&object, adopter).into();
            assert_eq!(is_taken_over(&object, "own", &stored), taken_over);
        }
    }
}
