//! Which Pulumi resource owns an object and its fields, by `metadata.managedFields`.

use serde_json::json;

use k8s::managed_fields::{entries, is_on_main_resource, manager, unite};
use k8s::object::{Json, text};

/// The field manager of client-side apply, and the start of every other that the plugin makes up.
pub const MANAGER_PREFIX: &str = "pulumi-kubernetes";

/// Starts the field manager of a Patch that has secrets, so that other resources know to hide its fields.
pub const SECRET_MANAGER_PREFIX: &str = "pulumi-kubernetes-secret";

/// Starts the name of an entry that owns no real field, and says which resource took the object over.
const ADOPTED_BY: &str = "pulumi-adopted-by-";

/// How far the server's clock may be behind ours.
const CLOCK_SKEW: jiff::SignedDuration = jiff::SignedDuration::from_secs(5);

/// A create whose outcome may be unknown: enough to tell its object from a stranger's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnconfirmedCreate {
    pub manager: String,
    pub since: jiff::Timestamp,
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
    /// A patch takes nothing from others. A whole resource takes what kubectl and Pulumi wrote without
    /// an apply of its own, or it could neither change nor remove those fields.
    pub takes_legacy_fields: bool,
}

impl FieldManager<'_> {
    fn inherits(&self, entry: &Json) -> bool {
        let (name, is_apply) = (manager(entry), entry["operation"] == "Apply");
        let is_legacy = name.starts_with("kubectl")
            || (!is_apply
                && ["before-first-apply", MANAGER_PREFIX, "pulumi-resource-kubernetes"]
                    .iter()
                    .any(|start| name.starts_with(start)));
        is_on_main_resource(entry)
            && (name == self.name || name == self.former || (is_legacy && self.takes_legacy_fields))
    }

    /// Whether the fields of this manager will be the resource's after [`FieldManager::migrate`].
    pub fn inherits_from(&self, object: &Json, name: &str) -> bool {
        entries(object).iter().any(|entry| manager(entry) == name && self.inherits(entry))
    }

    pub(crate) fn split<'o>(&self, object: &'o Json) -> (Vec<&'o Json>, Vec<&'o Json>) {
        entries(object).iter().partition(|entry| self.inherits(entry))
    }

    /// The object's entries with the inherited ones as a single Apply entry. `None` if they are already.
    pub fn migrate(&self, object: &Json) -> Option<Vec<Json>> {
        let (inherited, others) = self.split(object);
        let is_own = |entry: &Json| manager(entry) == self.name && entry["operation"] == "Apply";
        let mut merged =
            (*inherited.iter().find(|entry| is_own(entry)).or(inherited.first())?).clone();
        (merged["manager"], merged["operation"]) = (self.name.into(), "Apply".into());
        inherited.iter().for_each(|entry| unite(&mut merged["fieldsV1"], &entry["fieldsV1"]));
        let mut migrated: Vec<Json> = others.into_iter().cloned().chain([merged]).collect();
        let mark = migrated
            .iter_mut()
            .find(|entry| self.former != self.name && manager(entry) == mark_of(self.former));
        mark.into_iter().for_each(|entry| entry["manager"] = mark_of(self.name).into());
        (!inherited.iter().all(|entry| is_own(entry))).then_some(migrated)
    }
}

fn mark_of(manager: &str) -> String {
    ADOPTED_BY.chars().chain(manager.chars().take(100)).collect()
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
    entries(object)
        .iter()
        .filter(|entry| !manager(entry).starts_with(ADOPTED_BY))
        .cloned()
        .chain([mark])
        .collect()
}

/// Whether the object now belongs to another Pulumi resource than the one with this manager and UID.
///
/// A new UID alone does not say so: a cluster restored from a backup has new ones throughout.
pub fn is_taken_over(object: &Json, own_manager: &str, own_uid: Option<&str>) -> bool {
    if let Some(mark) =
        entries(object).iter().map(manager).find(|name| name.starts_with(ADOPTED_BY))
    {
        return mark != mark_of(own_manager);
    }
    let is_anothers =
        |entry: &Json| entry["operation"] == "Apply" && manager(entry).starts_with(MANAGER_PREFIX);
    own_uid.is_some_and(|uid| object["metadata"]["uid"] != uid)
        && !writers(object).iter().any(|name| [own_manager, MANAGER_PREFIX].contains(name))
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

    #[test]
    fn a_resource_inherits_from_kubectl_and_from_gos_creates_but_not_from_patches() {
        let mut object = owned(&[
            ("pulumi-kubernetes-patch", "Apply", json!({"f:p": {}})),
            ("pulumi-kubernetes", "Update", json!({"f:a": {}})),
            ("kubectl-edit", "Update", json!({"f:a": {"f:b": {}}})),
        ]);
        let field_manager = FieldManager { name: "own", former: "own", takes_legacy_fields: true };
        assert_eq!(
            FieldManager { takes_legacy_fields: false, ..field_manager }.migrate(&object),
            None
        );
        object["metadata"]["managedFields"] = field_manager.migrate(&object).into();
        let own = ("own", "Apply", json!({"f:a": {".": {}, "f:b": {}}}));
        assert_eq!(object, owned(&[("pulumi-kubernetes-patch", "Apply", json!({"f:p": {}})), own]));
        assert_eq!(field_manager.migrate(&object), None);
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
        let mut object = owned(&[("pulumi-kubernetes-other", "Apply", json!({}))]);
        assert!(
            is_taken_over(&object, "own", Some("old"))
                && !is_taken_over(&object, "own", Some("new"))
        );
        assert!(!is_taken_over(&owned(&[("velero", "Update", json!({}))]), "own", Some("old")));
        for (adopter, taken_over) in [("other", true), ("own", false)] {
            object["metadata"]["managedFields"] = mark_adopted(&object, adopter).into();
            assert_eq!(is_taken_over(&object, "own", Some("new")), taken_over);
        }
    }
}
