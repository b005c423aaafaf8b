//! Where a Release differs from Helm on purpose, and how a trial recognizes each case.

use std::collections::BTreeSet;

use serde_json::Value;
use testbed::Tool;

use super::generator::INVALID_LABEL;
use super::history::{Action, Flag, History, NAMESPACE, Step, id, text};
use super::snapshot::{Revision, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Data,
    KeepPolicy,
    OthersObjects,
    FailedRevisions,
    UninstallAfterFailure,
    Adoption,
    RepeatedKeys,
    Autoscaling,
    InjectedCa,
    HandEdits,
    ServerFields,
    GeneratedNames,
    MissingKinds,
    RepeatedObjects,
    ParallelWrites,
    Force,
    Rollback,
    FailedCleanup,
    PostRenderer,
}

/// Each with its name in the table of `docs/decisions.md`, in that table's order.
pub const NAMES: [(Difference, &str); 19] = [
    (Difference::Data, "Data"),
    (Difference::KeepPolicy, "The policy `keep`"),
    (Difference::OthersObjects, "Objects of others"),
    (Difference::FailedRevisions, "An upgrade after a failure"),
    (Difference::UninstallAfterFailure, "An uninstall after a failure"),
    (Difference::Adoption, "Adopted custom resources"),
    (Difference::RepeatedKeys, "Repeated keys in a list"),
    (Difference::Autoscaling, "Autoscaled replicas"),
    (Difference::InjectedCa, "An injected CA"),
    (Difference::HandEdits, "Conflicts with kubectl"),
    (Difference::ServerFields, "Exported manifests"),
    (Difference::GeneratedNames, "`generateName`"),
    (Difference::MissingKinds, "Kinds that are not served"),
    (Difference::RepeatedObjects, "Objects that are created twice"),
    (Difference::ParallelWrites, "A refused create in an upgrade"),
    (Difference::Force, "`forceUpdate`"),
    (Difference::Rollback, "A rollback of a dropped object"),
    (Difference::FailedCleanup, "A failed rollback or `pre-delete` hook"),
    (Difference::PostRenderer, "Post-renderers"),
];

/// The `caBundle` that the edits in `kinds.yaml` inject.
const INJECTED_CA: &str = "aW5qZWN0ZWQ=";

/// What is known about a step whose two sides differ. Nothing that the plugin has said is part of it.
pub struct Evidence<'a> {
    pub history: &'a History,
    pub step: &'a Step,
    /// Our side after the step's edits, and before its action.
    pub before: &'a Snapshot,
    pub ours: &'a Snapshot,
    /// Empty if Helm has succeeded.
    pub helms_error: &'a str,
}

impl Evidence<'_> {
    /// Why Helm has failed at a point that the plugin gets past. Nothing else can be compared then.
    pub fn of_helms_failure(&self) -> Option<Difference> {
        let says = |words| self.helms_error.contains(words);
        let has_kind = |kind| self.ours.objects.keys().any(|id| id.starts_with(kind));
        let any_manifest = |test: fn(&Value) -> bool| self.manifests().any(test);
        let is_conflict = says("the object has been modified");
        if says("no matches for kind \"Gadget\"") {
            let lacks_crd = self.step.objects().any(|it| it["kind"] == "Gadget")
                && !self.step.objects().any(|it| id(it).contains("gadgets."))
                && !has_kind("Gadget");
            return (!lacks_crd).then_some(Difference::MissingKinds);
        }
        let mut earlier_statuses = self.before.revisions.iter().map(|revision| &revision.status);
        let rollback_target =
            earlier_statuses.rfind(|status| *status == "deployed" || *status == "superseded");
        let cases = [
            (
                Difference::FailedCleanup,
                (says("rolled back") || says("rolling back"))
                    && rollback_target.is_some_and(|status| status == "superseded"),
            ),
            (
                Difference::ServerFields,
                (is_conflict || says("uid") || says("UID"))
                    && any_manifest(|it| it["metadata"]["uid"].is_string()),
            ),
            (
                Difference::Force,
                self.step.has(Flag::Force) && (is_conflict || says("server-side apply and force")),
            ),
            (
                Difference::InjectedCa,
                says("conflict") && says("\"controller\"") && says("caBundle"),
            ),
            (Difference::Autoscaling, says("conflict") && says("subresource \"scale\"")),
            (Difference::HandEdits, says("conflict") && says("\"kubectl-edit\"")),
            (
                Difference::GeneratedNames,
                says("name may not be empty")
                    && (self.history.helm == Tool::Helm4 || !says("Unable to continue")),
            ),
            (
                Difference::GeneratedNames,
                self.history.helm == Tool::Helm4
                    && says("failed to delete release")
                    && any_manifest(has_generated_name),
            ),
            (
                Difference::RepeatedObjects,
                (says("already exists") || says("with the name"))
                    && (says("\"extra-") || says("\"hook-things.")),
            ),
            (Difference::Rollback, says("rolling back") && says(" with the name \"")),
            (
                Difference::Rollback,
                self.history.helm == Tool::Helm4
                    && says("rolling back")
                    && self.unpatched_by_helm().any(|id| self.is_dropped_by_failed_upgrade(id)),
            ),
            (
                Difference::FailedRevisions,
                self.unpatched_by_helm().any(|id| self.has_lost_field_of_failed_revision(id)),
            ),
            (
                Difference::RepeatedKeys,
                (says("spec.ports") || says("$setElementOrder")) && any_manifest(has_repeated_port),
            ),
            (Difference::PostRenderer, says("produced empty output")),
        ];
        cases.into_iter().find(|(_, applies)| *applies).map(|(difference, _)| difference)
    }

    /// The statuses that our revisions should have, if Helm's have these. Helm leaves a release locked
    /// when one of these hooks fails, and calls a failed revision superseded when its rollback fails too.
    pub fn expected_statuses(&self, helms: &[Revision]) -> Vec<String> {
        let mut statuses: Vec<_> = helms.iter().map(|revision| revision.status.clone()).collect();
        if self.step.has(Flag::HelmsTurn) || matches!(self.step.action, Action::Rollback) {
            return statuses;
        }
        let has_failed_to_roll_back = self.helms_error.contains("rolling back");
        match &mut statuses[..] {
            [.., last] if last == "uninstalling" && self.step.deploy().is_some() => {
                *last = "failed".into()
            }
            [.., last] if last == "uninstalling" => {
                last.clone_from(&self.before.revisions.last().unwrap().status)
            }
            [.., upgrade, rollback] if has_failed_to_roll_back => {
                *upgrade = "failed".into();
                *rollback = "failed".into();
            }
            _ => {}
        }
        statuses
    }

    /// Whether the identity may not list the claims that a custom resource could own. Then only the
    /// program's own request deletes one.
    pub fn may_keep_custom_resources(&self) -> bool {
        self.history.is_limited
    }

    /// Why only our side has this object.
    pub fn of_extra_object(&self, object: &Value) -> Option<Difference> {
        let (id, kind) = (id(object), text(&object["kind"]));
        let is_kept =
            |it: &Value| it["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
        let is_marked = object["metadata"]["annotations"]["meta.helm.sh/release-name"] == "web";
        let holds_data = match kind {
            "PersistentVolumeClaim" => true,
            "ConfigMap" | "Secret" => has_key_of_kubectl(object),
            "CustomResourceDefinition" => {
                self.history.is_limited || self.ours.objects.contains_key("Gadget app")
            }
            "Widget" | "Gadget" if self.may_keep_custom_resources() => true,
            // Helm has deleted it along with its CRD.
            "Gadget" => {
                self.ours.objects.keys().any(|id| id.contains("gadgets.")) && self.drops_crd()
            }
            _ => false,
        };
        if self.is_beside_refused_create(object) {
            Some(Difference::ParallelWrites)
        } else if self.is_sorted_by_helm_4(&id) {
            Some(Difference::PostRenderer)
        } else if id.contains("hook-") {
            holds_data.then_some(Difference::Data)
        } else if is_kept(object) || self.manifests_of(&id).any(is_kept) {
            Some(Difference::KeepPolicy)
        } else if !is_marked {
            Some(Difference::OthersObjects)
        } else {
            holds_data.then_some(Difference::Data)
        }
    }

    /// Why only Helm's side has this object.
    pub fn of_missing_object(&self, id: &str) -> Option<Difference> {
        if self.is_sorted_by_helm_4(id) {
            return Some(Difference::PostRenderer);
        }
        let latest = self.before.revisions.last()?;
        let is_uninstall = matches!(self.step.action, Action::Uninstall);
        // Either the object itself has gone, or its CRD has.
        let is_only_in_earlier =
            |id: &str| latest.manifest_of(id).is_none() && self.manifests_of(id).next().is_some();
        let crd = "CustomResourceDefinition gadgets.the-namespace.example.com";
        let is_left_by_helm =
            is_only_in_earlier(id) || (id == "Gadget app" && is_only_in_earlier(crd));
        (is_uninstall && latest.status != "deployed" && is_left_by_helm)
            .then_some(Difference::UninstallAfterFailure)
    }

    /// Why our `object` differs from Helm's at this JSON pointer.
    pub fn of_field(&self, object: &Value, pointer: &str) -> Option<Difference> {
        let id = &id(object);
        let revisions = self.revisions();
        let declared = self.ours.revisions.last().and_then(|revision| revision.manifest_of(id));
        let has_failure = revisions
            .iter()
            .any(|revision| revision.status != "deployed" && revision.status != "superseded");
        let is_two_way = ["Widget", "Gadget", "APIService"].contains(&text(&object["kind"]));
        let is_as_declared = self.manifests_of(id).any(|it| is_declared_by(it, object, pointer));
        let was_in_release = revisions.first().is_some_and(|base| base.manifest_of(id).is_some());
        let is_adopted = self.before.objects.contains_key(id)
            && (self.before.revisions.is_empty() || !was_in_release);
        let is_mark = pointer.contains("meta.helm.sh") || pointer.ends_with("managed-by");
        let varies_at = |pointer: &str| {
            let now = declared.and_then(|manifest| manifest.pointer(pointer));
            self.manifests_of(id).any(|manifest| manifest.pointer(pointer) != now)
        };
        // A field also goes with a map that the chart drops, and with the other fields of a union.
        let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        let is_parent_dropped =
            declared.is_some_and(|manifest| manifest.pointer(parent).is_none_or(Value::is_null));
        let goes_with_parent = is_parent_dropped || parent.to_lowercase().ends_with("strategy");
        let varies = varies_at(pointer) || (goes_with_parent && varies_at(parent));
        let is_in_data = pointer.starts_with("/data") || pointer.starts_with("/binaryData");
        let is_scaled = managers(object).any(|entry| entry["subresource"] == "scale");
        let has_injected_ca = managers(object).any(|entry| entry["manager"] == "controller")
            && object.pointer(pointer).is_some_and(|value| value.to_string().contains(INJECTED_CA));
        let cases = [
            (Difference::ParallelWrites, self.is_beside_refused_create(object)),
            (Difference::Data, is_in_data && has_key_of_kubectl(object)),
            (Difference::Data, id.starts_with("Widget hook-") && self.may_keep_custom_resources()),
            (Difference::Autoscaling, pointer == "/spec/replicas" && is_scaled),
            (Difference::InjectedCa, has_injected_ca),
            (
                Difference::RepeatedKeys,
                pointer == "/spec/ports"
                    && self.manifests_of(id).chain([object]).any(has_repeated_port),
            ),
            (Difference::Adoption, is_two_way && is_adopted && (is_as_declared || is_mark)),
            (
                Difference::Rollback,
                self.history.helm == Tool::Helm4 && self.is_dropped_by_failed_upgrade(id),
            ),
            (
                Difference::FailedRevisions,
                has_failure
                    && !self.history.is_server_side
                    && (varies || (is_two_way && is_as_declared)),
            ),
        ];
        cases.into_iter().find(|(_, applies)| *applies).map(|(difference, _)| difference)
    }

    /// The revision that the step has started from, the failed ones since, and those that it has made.
    fn revisions(&self) -> Vec<&Revision> {
        let before = &self.before.revisions;
        let deployed = before.iter().rposition(|revision| revision.status == "deployed");
        let start = deployed.unwrap_or(before.len().saturating_sub(1));
        let number = |revision: &Revision| revision.content["number"].as_u64();
        let made =
            self.ours.revisions.iter().filter(|it| number(it) > before.last().and_then(number));
        before[start..].iter().chain(made).collect()
    }

    /// The objects of those revisions and of the step's chart.
    fn manifests(&self) -> impl Iterator<Item = &Value> {
        self.revisions()
            .into_iter()
            .flat_map(|revision| &revision.objects)
            .chain(self.step.objects())
    }

    fn manifests_of(&self, wanted: &str) -> impl Iterator<Item = &Value> {
        self.manifests().filter(move |object| id(object) == wanted)
    }

    /// The IDs of the objects for which the server has refused Helm's patch as invalid.
    fn unpatched_by_helm(&self) -> impl Iterator<Item = &str> {
        let is_refused = |id: &&str| {
            let (kind, name) = id.split_once(' ').unwrap();
            // Helm's error has the real namespace, so only the start of such a name is compared.
            let name = name.split(NAMESPACE).next().unwrap();
            self.helms_error.split("cannot patch \"").skip(1).any(|refusal| {
                let Some((refused_name, cause)) = refusal.split_once("\" with kind ") else {
                    return false;
                };
                refused_name.starts_with(name)
                    && cause.starts_with(&format!("{kind}: "))
                    && cause.contains(" is invalid: ")
            })
        };
        self.before.objects.keys().map(String::as_str).filter(is_refused)
    }

    /// Whether `atomic` has rolled back an upgrade whose chart lacks this object. Helm 4 then takes the
    /// live object for the old manifest, and removes all that the chart does not declare. The server
    /// refuses that if it needs the `resourceVersion`, or if a field such as `volumeName` is immutable.
    fn is_dropped_by_failed_upgrade(&self, id: &str) -> bool {
        let [.., failed, rollback] = self.revisions()[..] else { return false };
        self.step.has(Flag::Atomic)
            && failed.status == "failed"
            && failed.manifest_of(id).is_none()
            && rollback.manifest_of(id).is_some()
    }

    /// Whether we have removed a field from this object's `spec` that only a failed revision has
    /// declared. Helm leaves it, and the server may refuse it beside another field of its union.
    fn has_lost_field_of_failed_revision(&self, id: &str) -> bool {
        let [base, failed @ .., new] = &self.revisions()[..] else { return false };
        let declared = |revision: &Revision| spec_fields(revision.manifest_of(id));
        let removed =
            &spec_fields(self.before.objects.get(id)) - &spec_fields(self.ours.objects.get(id));
        removed.iter().any(|field| {
            failed.iter().any(|revision| declared(revision).contains(field))
                && !declared(base).contains(field)
                && !declared(new).contains(field)
        })
    }

    /// Whether the post-renderer has added this object, and a refused create has ended the writes early.
    /// Helm 4 has then sorted it in among the others, while we have it last.
    fn is_sorted_by_helm_4(&self, id: &str) -> bool {
        let has_ended_early = self.helms_error.contains("failed to create resource");
        self.history.helm == Tool::Helm4 && id == "ServiceAccount rendered" && has_ended_early
    }

    fn drops_crd(&self) -> bool {
        let latest = self.ours.revisions.last();
        latest.is_none_or(|revision| revision.objects.iter().all(|it| !id(it).contains("gadgets.")))
    }

    /// Whether Helm has stopped at another object of this one's kind, which it could not create.
    fn is_beside_refused_create(&self, object: &Value) -> bool {
        let is_refused = |other: &Value| {
            other["metadata"]["labels"]["trouble"] == INVALID_LABEL
                && other["kind"] == object["kind"]
        };
        self.helms_error.contains("failed to create resource") && self.manifests().any(is_refused)
    }
}

/// Whether the `object` has at this pointer what the `manifest` declares there, or nothing for a null.
fn is_declared_by(manifest: &Value, object: &Value, pointer: &str) -> bool {
    match (manifest.pointer(pointer), object.pointer(pointer)) {
        (None, _) => false,
        (Some(Value::Object(_) | Value::Array(_)), Some(_)) => true,
        (Some(Value::Null), found) => found.is_none_or(|value| value == "" || value == 7),
        (declared, found) => declared == found,
    }
}

/// The paths of the fields in an object's `spec` that are not null. The elements of a list share one path.
fn spec_fields(object: Option<&Value>) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    let mut unvisited = Vec::from_iter(object.map(|object| (String::new(), &object["spec"])));
    while let Some((path, value)) = unvisited.pop() {
        match value {
            Value::Null => continue,
            Value::Object(fields) => {
                unvisited.extend(fields.iter().map(|(key, field)| (format!("{path}/{key}"), field)))
            }
            Value::Array(list) => unvisited.extend(list.iter().map(|item| (path.clone(), item))),
            _ => {}
        }
        paths.insert(path);
    }
    paths
}

fn managers(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

/// The server records no field manager for an object that was created empty, so any of its keys may be kubectl's.
fn has_key_of_kubectl(object: &Value) -> bool {
    let has_keys = |fields: &Value, prefix: &str| {
        ["data", "binaryData"].iter().any(|map| fields[format!("{prefix}{map}")].is_object())
    };
    let is_of_a_person = |entry: &Value| {
        entry["manager"] == "kubectl-edit" || entry["manager"] == "before-first-apply"
    };
    (managers(object).next().is_none() && has_keys(object, ""))
        || managers(object).any(|entry| is_of_a_person(entry) && has_keys(&entry["fieldsV1"], "f:"))
}

/// Whether the chart has left this object's name to the server. Our record has the name that we chose.
fn has_generated_name(object: &Value) -> bool {
    let names = [&object["metadata"]["generateName"], &object["metadata"]["name"]];
    names.iter().any(|name| name.as_str().is_some_and(|name| name.starts_with("generated-")))
}

fn has_repeated_port(object: &Value) -> bool {
    let ports = object["spec"]["ports"].as_array().into_iter().flatten();
    ports.filter(|port| port["port"] == 80).count() > 1
}
