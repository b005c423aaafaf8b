//! The objects in a release's manifest.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::annotations::{RESOURCE_POLICY, SOURCE_COMMENT, is_hook, is_keep_policy};
use crate::manifest::{self, Separator};
use crate::options::{self, ANNOTATION_PREFIX, Options};
use crate::pulumi::value::Value;
use k8s::object::{Gvk, Json, Object, ObjectRef};

/// How many objects a summary names for each verb.
const MAX_NAMED: usize = 20;

/// Each object, by the name and namespace that the manifest gives it.
///
/// A document that can't be read as an object is skipped, since Helm has accepted the manifest already.
pub fn read(manifest: &str) -> BTreeMap<ObjectRef, Json> {
    let objects = documents(manifest).flat_map(|text| {
        let documents = manifest::read_text("the release", text).and_then(manifest::expand_lists);
        documents.unwrap_or_default()
    });
    objects.filter_map(|it| Some((it.object.object_ref()?, it.object))).collect()
}

/// The text of each document, with its separator. Together they are the stream.
fn documents(stream: &str) -> impl Iterator<Item = &str> {
    manifest::split(stream, Separator::Yaml).into_iter().map(|part| part.text)
}

/// The output `resourceNames`.
pub(super) fn names(manifest: &str) -> Json {
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for object in read(manifest).into_keys() {
        let Gvk { group, kind, .. } = &object.gvk;
        let dot = if group.is_empty() { "" } else { "." };
        let key = format!("{kind}{dot}{group}/{}", object.gvk.api_version());
        names.entry(key).or_default().insert(object.id());
    }
    json!(names)
}

/// Says which objects an upgrade from one manifest to another adds, changes and removes.
pub fn describe_upgrade(old: &str, new: &str) -> String {
    // A new API version does not make a new object.
    let by_name = |manifest| -> BTreeMap<_, _> {
        let key = |object: ObjectRef| (object.to_string(), object.gvk.group);
        read(manifest).into_iter().map(|(object, json)| (key(object), json)).collect()
    };
    let (old, new) = (by_name(old), by_name(new));
    let mut verbs = BTreeMap::<_, Vec<&str>>::new();
    for (key, object) in &new {
        match old.get(key) {
            None => verbs.entry("add").or_default().push(&key.0),
            Some(before) if before != object => verbs.entry("change").or_default().push(&key.0),
            Some(_) => {}
        }
    }
    for (key, object) in old.iter().filter(|(key, _)| !new.contains_key(key)) {
        let verb = if is_kept(object) { "stop managing" } else { "remove" };
        verbs.entry(verb).or_default().push(&key.0);
    }
    if verbs.is_empty() {
        return "The upgrade will change no object.".into();
    }
    let lines = verbs.into_iter().map(|(verb, names)| {
        let (named, others) = names.split_at(names.len().min(MAX_NAMED));
        let others =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        format!("The upgrade will {verb} {}{others}.", named.join(", "))
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Whether Helm leaves the object on the cluster when the release no longer has it.
pub fn is_kept(object: &Json) -> bool {
    object.annotation(RESOURCE_POLICY).is_some_and(is_keep_policy)
}

/// By default a Release waits only for the kinds that `helm --wait` does, so that a chart that Helm
/// installs does not hang here.
pub fn may_be_awaited(gvk: &Gvk, options: &Options, wait_for_jobs: bool) -> bool {
    let helm_waits = match gvk.group_kind() {
        ("", "Pod" | "Service" | "PersistentVolumeClaim" | "ReplicationController")
        | ("apps" | "extensions", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet")
        | ("apiextensions.k8s.io", "CustomResourceDefinition") => true,
        ("batch", "Job") => wait_for_jobs,
        _ => options.await_all,
    };
    helm_waits || !options.wait_for.is_empty() || !options.fail_when.is_empty()
}

/// Splits a stream into its ordinary objects and its hooks.
pub fn without_hooks(stream: &str) -> (String, String) {
    let has_hook = |text: &&str| read(text).values().any(is_hook);
    let (hooks, others): (Vec<_>, Vec<_>) = documents(stream).partition(has_hook);
    (others.join("\n"), hooks.iter().map(|hook| format!("\n---\n{hook}")).collect())
}

/// Takes the options off each object of a stream, and leaves all other documents as they are, to the byte.
///
/// Returns the stream, and for each object that had options a stub with only its identity and options.
pub fn take_off_options(stream: &str) -> (String, Vec<Json>) {
    let (mut output, mut stubs) = (String::new(), Vec::new());
    for text in documents(stream) {
        let before = stubs.len();
        let mut read = match text.contains(ANNOTATION_PREFIX) {
            true => manifest::read_text("the release", text).unwrap_or_default(),
            false => Vec::new(),
        };
        read.iter_mut().for_each(|document| take_off(&mut document.object, &mut stubs));
        if stubs.len() == before {
            output.push_str(text);
            continue;
        }
        let source = text.lines().find(|line| line.starts_with(SOURCE_COMMENT));
        let source = source.map(|line| format!("{line}\n")).unwrap_or_default();
        for document in read {
            output.extend(["---\n", &source, &manifest::to_yaml(&document.object)]);
        }
    }
    (output, stubs)
}

fn take_off(object: &mut Json, stubs: &mut Vec<Json>) {
    if manifest::is_list(object) {
        let items = object["items"].as_array_mut().into_iter().flatten();
        return items.for_each(|item| take_off(item, stubs));
    }
    // The rest of the object may have integers that a `Value` would round.
    let with_options = Value::from(json!({"metadata": object["metadata"]}));
    let mut without_options = with_options.clone();
    options::take_off(&mut without_options);
    if without_options == with_options {
        return;
    }
    let metadata = json!({"name": object.name(), "namespace": object.namespace()});
    let mut stub =
        json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata})
            .into();
    options::put_back(&mut stub, &with_options);
    // Both values were made from JSON, so `to_json` cannot fail on them.
    stubs.extend(stub.to_json());
    object["metadata"] = without_options.get("metadata").to_json().unwrap_or_default();
}

/// A label selector for the pods of a workload. `None` for another kind, or if it would match every pod.
pub fn pod_selector(object: &Json) -> Option<String> {
    let selector = &object["spec"]["selector"];
    let labels = match object.gvk()?.group_kind() {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet") => {
            &selector["matchLabels"]
        }
        ("", "ReplicationController") => selector,
        _ => return None,
    };
    let mut terms = Vec::new();
    for (key, value) in labels.as_object().into_iter().flatten() {
        terms.push(format!("{key}={}", value.as_str()?));
    }
    for term in k8s::object::items(&selector["matchExpressions"]) {
        let key = term["key"].as_str()?;
        let values: Vec<_> =
            k8s::object::items(&term["values"]).iter().filter_map(Json::as_str).collect();
        terms.push(match term["operator"].as_str()? {
            "In" => format!("{key} in ({})", values.join(",")),
            "NotIn" => format!("{key} notin ({})", values.join(",")),
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            _ => return None,
        });
    }
    (!terms.is_empty()).then(|| terms.join(","))
}
