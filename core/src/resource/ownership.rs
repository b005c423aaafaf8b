//! Which Pulumi resource owns an object and its fields, by `metadata.managedFields`.

use serde_json::json;

use k8s::lists::Element;
use k8s::managed_fields::{
    Owned, entries, is_of_kubectl, is_on_main_resource, manager, owns_field, transfer, unite,
};
use k8s::object::{Json, Object, text};

/// The field manager of client-side apply, and the start of every other that the plugin makes up.
pub const MANAGER_PREFIX: &str = "pulumi-kubernetes";

/// Starts the field manager of a Patch that has secrets, so that other resources know to hide its fields.
pub const SECRET_MANAGER_PREFIX: &str = "pulumi-kubernetes-secret";

/// Starts the name of an entry that owns no real field, and says which resource took the object over.
const ADOPTED_BY: &str = "pulumi-adopted-by-";

/// Starts the field manager of a create that has not returned yet.
const CREATING: &str = "pulumi-kubernetes-creating-";

/// Where `kubectl rollout restart` leaves its mark. Removing it would restart the pods again.
pub const RESTARTED_AT: [&str; 5] =
    ["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"];

/// Fields that stay with their manager, unless the program declares them. The others say which Helm release has an object.
const NOT_INHERITED: [&[&str]; 4] = [
    &RESTARTED_AT,
    &["metadata", "annotations", "meta.helm.sh/release-name"],
    &["metadata", "annotations", "meta.helm.sh/release-namespace"],
    &["metadata", "labels", "app.kubernetes.io/managed-by"],
];

/// How far the server's clock may be behind ours.
const CLOCK_SKEW: jiff::SignedDuration = jiff::SignedDuration::from_secs(5);

/// A create whose outcome may be unknown: enough to tell its object from a stranger's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnconfirmedCreate {
    pub manager: String,
    pub since: jiff::Timestamp,
}

/// The field manager under which a resource creates an object that it will wait for.
///
/// The create renames it before it returns. So an object that has this manager was made by this
/// resource, in a run that was killed, and is in no state.
pub fn creating_manager(urn: &str) -> String {
    format!("{CREATING}{}", crate::stored_text::digest(urn, 12))
}

/// A new field manager for a resource. The random part tells the two halves of a replacement
/// apart, and the digest of the URN tells later runs which resource has created an object.
pub fn new_manager(prefix: &str, urn: &str, random: u32) -> String {
    format!("{prefix}-{random:08x}{}", crate::stored_text::digest(urn, 4))
}

/// Whether the resource with this URN has written the object, in this or in an earlier life.
///
/// `None` if no field manager says. Those of Go and of client-side apply have no digest of the URN.
pub fn is_written_under_urn(object: &Json, urn: &str) -> Option<bool> {
    let mut managers = writers(object);
    managers.retain(|name| urn_digest_in(name).is_some());
    (!managers.is_empty()).then(|| managers.iter().any(|name| is_manager_of(name, urn)))
}

/// Whether [`new_manager`] has made this name for this URN.
pub fn is_manager_of(name: &str, urn: &str) -> bool {
    urn_digest_in(name) == Some(&crate::stored_text::digest(urn, 4))
}

fn urn_digest_in(manager: &str) -> Option<&str> {
    let suffix = manager.strip_prefix(MANAGER_PREFIX)?.strip_prefix('-')?;
    suffix.get(8..).filter(|_| suffix.len() == 16)
}

/// The name that a Patch's field manager takes once the Patch has a secret. One that a user chose stays.
pub fn secret_manager(name: &str) -> String {
    let suffix = name.strip_prefix(MANAGER_PREFIX).and_then(|rest| rest.strip_prefix('-'));
    let suffix = suffix.filter(|it| it.bytes().all(|digit| digit.is_ascii_hexdigit()));
    suffix.map_or_else(|| name.into(), |suffix| format!("{SECRET_MANAGER_PREFIX}-{suffix}"))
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
    // An object with nothing but a name, as many Namespaces are, has no field to be owned.
    let is_bare = writers.iter().all(|name| *name == "kube-controller-manager");
    let created = text(&object["metadata"]["creationTimestamp"])
        .and_then(|time| time.parse::<jiff::Timestamp>().ok());
    writers.contains(&create.manager.as_str())
        || (is_bare && created.is_some_and(|at| create.since.duration_since(at) <= CLOCK_SKEW))
}

/// A resource's field manager, and whose entries it folds into its own before it applies.
#[derive(Clone, Copy)]
pub struct FieldManager<'a> {
    pub name: &'a str,
    /// The name that the resource used until now.
    pub former: &'a str,
    pub inherits: Inheritance,
    /// The keys of a Secret or a ConfigMap that stay with whoever added them, so that no apply removes them.
    pub leaves: &'a [[&'a str; 2]],
}

/// Whose fields a resource takes, without which it could neither change nor remove them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inheritance {
    /// A Patch takes nothing from others.
    Nothing,
    /// What kubectl wrote, and what Pulumi wrote without an apply of its own.
    Legacy,
    /// Also what Helm wrote, for the first update after an import.
    Imported,
}

/// Who owns one place in an object: the resource, with the managers that it inherits from, and the rest.
#[derive(Clone, Default)]
pub struct Owners<'a> {
    pub ours: Owned<'a>,
    pub theirs: Owned<'a>,
}

impl Owners<'_> {
    pub fn field(&self, name: &str) -> Self {
        Self { ours: self.ours.field(name), theirs: self.theirs.field(name) }
    }

    pub fn element(&self, element: &impl Element) -> Self {
        Self { ours: self.ours.element(element), theirs: self.theirs.element(element) }
    }
}

impl<'a> FieldManager<'a> {
    /// One that takes no fields but those of its `former` name.
    pub fn renamed(name: &'a str, former: &'a str) -> Self {
        Self { name, former, inherits: Inheritance::Nothing, leaves: &[] }
    }

    fn takes(&self, entry: &Json) -> bool {
        let (name, is_apply) = (manager(entry), entry["operation"] == "Apply");
        let is_legacy = is_of_kubectl(entry)
            || name.starts_with(CREATING)
            || (!is_apply
                && ["before-first-apply", MANAGER_PREFIX, "pulumi-resource-kubernetes"]
                    .iter()
                    .any(|start| name.starts_with(start)));
        is_on_main_resource(entry)
            && (name == self.name
                || name == self.former
                // An update that failed may have renamed it.
                || name == secret_manager(self.former)
                || is_legacy && self.inherits >= Inheritance::Legacy
                || name == "helm" && self.inherits == Inheritance::Imported)
    }

    fn is_own(&self, entry: &Json) -> bool {
        manager(entry) == self.name && entry["operation"] == "Apply"
    }

    /// Whether the fields of this manager will be the resource's after [`FieldManager::migrate`].
    pub fn inherits_from(&self, object: &Json, name: &str) -> bool {
        entries(object).iter().any(|entry| manager(entry) == name && self.takes(entry))
    }

    /// Who owns what in the object, with all of an inherited entry as ours.
    pub fn owners<'o>(&self, object: &'o Json) -> Owners<'o> {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            entries(object).iter().partition(|it| self.takes(it));
        Owners { ours: Owned::by(ours), theirs: Owned::by(theirs) }
    }

    /// The object's entries with the inherited ones as a single Apply entry. `None` if they are already.
    ///
    /// `body` is what the resource is about to apply.
    pub fn migrate(&self, object: &Json, body: &Json) -> Option<Vec<Json>> {
        let (inherited, others): (Vec<_>, Vec<_>) =
            entries(object).iter().cloned().partition(|it| self.takes(it));
        let mut migrated = others;
        let mut merged = inherited.iter().find(|it| self.is_own(it)).or(inherited.first())?.clone();
        (merged["manager"], merged["operation"]) = (self.name.into(), "Apply".into());
        merged["fieldsV1"] = json!({});
        let mut has_changed = false;
        for mut entry in inherited {
            let left = self.leave_behind(&mut entry, body);
            has_changed |=
                !self.is_own(&entry) && (left.is_none() || entry["fieldsV1"] != json!({}));
            unite(&mut merged["fieldsV1"], &entry["fieldsV1"]);
            migrated.extend(left);
        }
        migrated.push(merged);
        let mark = migrated
            .iter_mut()
            .find(|entry| self.former != self.name && manager(entry) == mark_of(self.former));
        mark.into_iter().for_each(|entry| entry["manager"] = mark_of(self.name).into());
        has_changed.then_some(migrated)
    }

    /// The object's entries with the former name's under this one. `None` if it has none of those.
    pub fn rename(&self, object: &Json, operation: &str) -> Option<Vec<Json>> {
        let is_former = |it: &Json| manager(it) == self.former && !self.is_own(it);
        entries(object).iter().find(|it| is_former(it) && is_on_main_resource(it))?;
        let mut renamed = self.migrate(object, object)?;
        renamed.last_mut()?["operation"] = operation.into();
        Some(renamed)
    }

    /// Who will own what after [`FieldManager::migrate`] has given these entries.
    pub fn owners_after<'o>(&self, entries: &'o [Json]) -> Owners<'o> {
        let (ours, theirs): (Vec<_>, Vec<_>) = entries.iter().partition(|it| self.is_own(it));
        Owners { ours: Owned::by(ours), theirs: Owned::by(theirs) }
    }

    /// Splits off an inherited entry the fields that stay with its manager.
    fn leave_behind(&self, entry: &mut Json, body: &Json) -> Option<Json> {
        let mut staying: Vec<&[&str]> = Vec::new();
        if is_of_kubectl(entry) || manager(entry) == "helm" {
            staying.extend(NOT_INHERITED);
        }
        if !self.is_own(entry) {
            staying.extend(self.leaves.iter().map(|keys| &keys[..]));
        }
        let mut fields = json!({});
        for keys in staying {
            if keys.iter().fold(body, |value, key| &value[key]).is_null() {
                transfer(&mut entry["fieldsV1"], &mut fields, keys);
            }
        }
        (fields != json!({})).then(|| {
            let mut left = entry.clone();
            left["fieldsV1"] = fields;
            left
        })
    }
}

/// Whether an entry has no field but those that say which Helm release has the object.
pub fn owns_only_helm_marks(entry: &Json) -> bool {
    let mut fields = entry["fieldsV1"].clone();
    NOT_INHERITED.iter().for_each(|keys| transfer(&mut fields, &mut json!({}), keys));
    fields == json!({})
}

pub fn is_adoption_mark(entry: &Json) -> bool {
    manager(entry).starts_with(ADOPTED_BY)
}

fn mark_of(manager: &str) -> String {
    ADOPTED_BY.chars().chain(manager.chars().take(100)).collect()
}

/// The field manager of the resource that has marked the object as taken over. That of a Release is `helm`.
pub fn adopter(object: &Json) -> Option<&str> {
    entries(object).iter().find_map(|entry| manager(entry).strip_prefix(ADOPTED_BY))
}

/// The object's entries with a mark that the resource with this manager has taken it over.
pub fn mark_adopted(object: &Json, adopter: &str) -> Vec<Json> {
    let mark = json!({
        "manager": mark_of(adopter),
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
        Some(mark) => mark != mark_of(own_manager),
        None => was_recreated_by_another_resource(object, own_manager, stored),
    }
}

/// The entries of Pulumi's resources that have applied the whole of an object which may hold data. Each
/// owns a field without which the object could not have been created, and that no Patch has a reason to set.
fn entries_of_owners(object: &Json) -> impl Iterator<Item = &Json> {
    let gvk = object.gvk();
    let required: Option<&[&str]> = match gvk.as_ref().map(|gvk| gvk.group_kind()) {
        Some(("", "PersistentVolumeClaim" | "PersistentVolume")) => Some(&["spec", "accessModes"]),
        Some(("apps", "StatefulSet")) => Some(&["spec", "selector"]),
        Some(("apiextensions.k8s.io", "CustomResourceDefinition")) => Some(&["spec", "group"]),
        _ => None,
    };
    entries(object).iter().filter(move |entry| {
        manager(entry).starts_with(MANAGER_PREFIX)
            && required.is_some_and(|keys| owns_field(entry, keys))
    })
}

/// The field manager of the resource that had such an object before the one with `own_manager` took it over.
pub fn former_owner<'o>(object: &'o Json, own_manager: &str) -> Option<&'o str> {
    entries_of_owners(object).map(manager).find(|name| *name != own_manager)
}

/// The field manager of another resource that has applied such an object since, and has left no mark.
/// Go leaves none when a second stack imports an object and updates it.
pub fn later_owner<'o>(object: &'o Json, own_manager: &str) -> Option<&'o str> {
    let own = entries(object).iter().find(|entry| manager(entry) == own_manager)?;
    let is_later = |entry: &&Json| {
        manager(entry) != own_manager
            && entry["operation"] == "Apply"
            && text(&entry["time"]) >= text(&own["time"])
    };
    entries_of_owners(object).find(is_later).map(manager).filter(|_| adopter(object).is_none())
}

/// The object's entries once a resource has passed its fields on to `successor`, who has not applied
/// any of its own. `None` if the resource has no entry.
pub fn passed_on(
    object: &Json,
    own_manager: &str,
    successor: &str,
    operation: &str,
) -> Option<Vec<Json>> {
    let mut passed = FieldManager::renamed(successor, own_manager).rename(object, operation)?;
    passed.retain(|entry| manager(entry) != mark_of(own_manager));
    Some(passed)
}

/// Whether another Pulumi resource has created the object since the `stored` one went.
///
/// A new UID alone does not say so: a cluster restored from a backup has new ones throughout. It
/// has the entries that were stored, or none of Pulumi's.
pub fn was_recreated_by_another_resource(object: &Json, own_manager: &str, stored: &Json) -> bool {
    let is_stored = |entry: &Json| {
        entries(stored)
            .iter()
            .any(|it| manager(it) == manager(entry) && it["time"] == entry["time"])
    };
    // Client-side apply, and Go's create, have one name for all resources.
    let is_own = |entry: &Json| match manager(entry) {
        MANAGER_PREFIX => is_stored(entry),
        name => name == own_manager,
    };
    let is_anothers =
        |entry: &Json| manager(entry).starts_with(MANAGER_PREFIX) && !is_stored(entry);
    // On an object that kubectl has made, another resource's entry is that of a Patch.
    let is_creating_kubectl = |entry: &Json| {
        ["kubectl", "kubectl-client-side-apply", "kubectl-create"].contains(&manager(entry))
            && entry["time"] == object["metadata"]["creationTimestamp"]
    };
    stored.uid().is_some_and(|uid| object.uid() != Some(uid))
        && !entries(object).iter().any(is_creating_kubectl)
        && !entries(object).iter().any(is_own)
        && entries(object).iter().any(is_anothers)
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
