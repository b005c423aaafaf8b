//! Cuts a live object down to the fields that its authors wrote.
//!
//! The authors are whoever created the object, and people's tools. A field that only a controller owns is
//! left out, and so is one that nobody owns, which the server or an admission webhook has assigned. An
//! update removes neither, because the resource never comes to own them.

use k8s::managed_fields::{
    Owned, entries, is_helm_program, is_of_kubectl, is_on_main_resource, manager,
};
use k8s::object::{Json, Object};

use super::managers::{creator, is_kubernetes, is_persons_tool};
use crate::helm::ownership::ReleaseId;
use crate::rollout::consumer::is_config;

/// What becomes of the fields outside `metadata` that another program than the authors has set. Those may
/// be what an injector has added, but also an `image` that the object can't do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherPrograms {
    LeaveOut,
    Keep,
}

/// The `live` object with only the fields that belong in a program.
pub fn written_fields(live: &Json, other_programs: OtherPrograms) -> Json {
    let creator = creator(live);
    let is_of_author = |entry: &&Json| {
        // `kubectl scale` writes to a subresource.
        let is_creator = Some(manager(entry)) == creator && is_on_main_resource(entry);
        is_creator || is_persons_tool(manager(entry))
    };
    let is_of_author_or_other_program = |entry: &&Json| {
        is_of_author(entry) || (is_on_main_resource(entry) && !is_kubernetes(manager(entry)))
    };
    // An entry names its fields as they are in the API version that it was written in.
    let is_tracked = creator.is_some()
        && entries(live)
            .iter()
            .filter(is_of_author)
            .all(|entry| entry["apiVersion"] == live["apiVersion"]);
    let owners = |kept: &dyn Fn(&&Json) -> bool, keeps_unowned| Owners {
        kept: Owned::by(entries(live).iter().filter(kept)),
        all: Owned::by(entries(live)),
        keeps_unowned,
    };
    let of_authors = owners(&is_of_author, !is_tracked);
    let of_all_programs = owners(&is_of_author_or_other_program, !is_tracked);
    // A replacement of a Secret or a ConfigMap has only the program's keys, so the program must have all.
    // Nobody owns a key that was applied as `stringData`.
    let of_keys = owners(&is_of_author_or_other_program, true);
    let has_keys = live.gvk().is_some_and(|gvk| is_config(&gvk));

    let mut written = serde_json::json!({});
    for (key, value) in live.as_object().into_iter().flatten() {
        let owners = match key.as_str() {
            "metadata" => &of_authors,
            "data" | "binaryData" if has_keys => &of_keys,
            _ if other_programs == OtherPrograms::Keep => &of_all_programs,
            _ => &of_authors,
        };
        if let Some(kept) = owners.field(key).filter(value) {
            written[key] = kept;
        }
    }
    written["apiVersion"] = live["apiVersion"].clone();
    written["kind"] = live["kind"].clone();
    for key in ["name", "namespace"] {
        if let Some(value) = live["metadata"].get(key) {
            written["metadata"][key] = value.clone();
        }
    }
    remove_bookkeeping(&mut written, live);
    written
}

/// The owners of one place in the object.
struct Owners<'a> {
    /// The managers whose fields are kept.
    kept: Owned<'a>,
    all: Owned<'a>,
    keeps_unowned: bool,
}

impl Owners<'_> {
    fn field(&self, key: &str) -> Self {
        // The server records no owner for a NetworkPolicy's empty selector, which selects all pods.
        let keeps_unowned = self.keeps_unowned || key == "podSelector";
        Self { kept: self.kept.field(key), all: self.all.field(key), keeps_unowned }
    }

    fn element(&self, element: &Json) -> Self {
        let kept = self.kept.element(element);
        let all = self.all.element(element);
        // What is left of a controller's element is of no use.
        let keeps_unowned = self.keeps_unowned && (kept.is_any() || !all.is_any());
        Self { kept, all, keeps_unowned }
    }

    /// The part of the `value` at this place that is kept, if any is.
    fn filter(&self, value: &Json) -> Option<Json> {
        let may_have_unowned_parts = self.keeps_unowned && !self.all.is_whole();
        if !self.kept.is_any() && !may_have_unowned_parts {
            return None;
        }
        Some(match value {
            Json::Object(fields) => fields
                .iter()
                .filter_map(|(key, field)| Some((key.clone(), self.field(key).filter(field)?)))
                .collect(),
            Json::Array(elements) => elements
                .iter()
                .filter_map(|element| self.element(element).filter(element))
                .collect(),
            scalar => scalar.clone(),
        })
    }
}

/// Removes what an author owns although no person wrote it, and what that leaves empty.
fn remove_bookkeeping(written: &mut Json, live: &Json) {
    let metadata = &mut written["metadata"];
    // These stay with Helm or kubectl when the resource takes over their other fields.
    let is_marked_by_helm = ReleaseId::named_by(live).is_some()
        && entries(live)
            .iter()
            .any(|entry| is_helm_program(manager(entry)) || is_of_kubectl(entry))
        && !entries(live).iter().any(|entry| manager(entry).starts_with("pulumi"));
    if is_marked_by_helm {
        remove(metadata, "annotations", "meta.helm.sh/release-name");
        remove(metadata, "annotations", "meta.helm.sh/release-namespace");
        remove(metadata, "labels", "app.kubernetes.io/managed-by");
    }
    if live["apiVersion"] == "v1" && live["kind"] == "Namespace" {
        remove(metadata, "labels", "kubernetes.io/metadata.name");
    }
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|_, field| {
            !field.as_object().is_some_and(|map| map.is_empty())
                && !field.as_array().is_some_and(Vec::is_empty)
        });
    }
    if live.gvk().is_some_and(|gvk| k8s::kinds::is_built_in(&gvk)) {
        remove_service_account_alias(written);
    }
}

fn remove(metadata: &mut Json, map: &str, key: &str) {
    if let Some(map) = metadata.get_mut(map).and_then(Json::as_object_mut) {
        map.remove(key);
    }
}

/// The server repeats a pod's `serviceAccountName` under its deprecated name, `serviceAccount`.
fn remove_service_account_alias(workload: &mut Json) {
    for pod_spec in ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
        if let Some(fields) = workload.pointer_mut(pod_spec).and_then(Json::as_object_mut)
            && fields.get("serviceAccount") == fields.get("serviceAccountName")
        {
            fields.remove("serviceAccount");
        }
    }
}
