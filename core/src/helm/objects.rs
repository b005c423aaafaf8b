//! The objects in a release's manifest.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::annotations::{RESOURCE_POLICY, SOURCE_COMMENT, is_keep_policy};
use crate::expression::Expression;
use crate::manifest::{self, ManifestError, Origin, Separator};
use crate::options::{self, Layer, Options};
use crate::pulumi::findings::Findings;
use crate::pulumi::value::Value;
use k8s::key::ObjectKey;
use k8s::object::{Gvk, Json, Object, ObjectRef};

/// The text of each document, with its separator. Together they are the stream.
pub fn documents(stream: &str) -> impl Iterator<Item = &str> {
    manifest::split(stream, Separator::Yaml).into_iter().map(|part| part.text)
}

/// The objects in one of the [`documents`].
pub fn read(document: &str) -> Result<Vec<Json>, ManifestError> {
    read_with(&mut manifest::Reader::default(), document)
}

/// [`read`], for a document that counts towards the limits of its whole stream.
pub fn read_with(
    reader: &mut manifest::Reader,
    document: &str,
) -> Result<Vec<Json>, ManifestError> {
    expand(reader.read_text(source(document), document)?)
}

/// The objects in a document that Helm has read as this `object`.
pub fn of_json(document: &str, object: Json) -> Result<Vec<Json>, ManifestError> {
    expand(vec![manifest::Document { object, origin: Origin::new(source(document)) }])
}

fn expand(documents: Vec<manifest::Document>) -> Result<Vec<Json>, ManifestError> {
    let check = |manifest::Document { object, origin }| match identify(&object) {
        Some(_) => Ok(object),
        None => Err(origin.error("an object needs an apiVersion, a kind and a metadata.name")),
    };
    manifest::expand_lists(documents)?.into_iter().map(check).collect()
}

/// The name is empty for a hook that leaves it to the server.
pub fn identify(object: &Json) -> Option<ObjectRef> {
    let is_generated = object["metadata"]["generateName"].is_string();
    let name = object.name().or(is_generated.then_some(""))?.into();
    Some(ObjectRef { gvk: object.gvk()?, namespace: object.namespace().map(Into::into), name })
}

/// Whether the manifest of a release in this namespace has the object, or has a document that we can't read.
pub fn may_have(manifest: &str, namespace: &str, object: &ObjectKey) -> bool {
    let is_the_object = |named: ObjectRef| {
        let its_namespace = named.namespace.as_deref().unwrap_or(namespace);
        named.name == object.name
            && object.kind == (&named.gvk).into()
            && object.namespace.as_deref().is_none_or(|wanted| wanted == its_namespace)
    };
    documents(manifest).map(read).any(|objects| match objects {
        Ok(objects) => objects.iter().filter_map(identify).any(is_the_object),
        Err(_) => true,
    })
}

/// The kind that a CRD defines, in a version that it serves.
pub fn defined_kind(crd: &Json) -> Option<Gvk> {
    let spec = &crd["spec"];
    let version = k8s::object::items(&spec["versions"]).iter().find(|it| it["served"] == true)?;
    Some(Gvk::new(
        &format!("{}/{}", spec["group"].as_str()?, version["name"].as_str()?),
        spec["names"]["kind"].as_str()?,
    ))
}

/// The template that a document came from.
fn source(document: &str) -> &str {
    document
        .lines()
        .find_map(|line| line.strip_prefix(SOURCE_COMMENT))
        .unwrap_or("the release's manifest")
}

/// The output `resourceNames`.
pub(super) fn names(objects: &[ObjectRef]) -> Json {
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for object in objects {
        let Gvk { group, kind, .. } = &object.gvk;
        let dot = if group.is_empty() { "" } else { "." };
        let key = format!("{kind}{dot}{group}/{}", object.gvk.api_version());
        names.entry(key).or_default().insert(object.id());
    }
    json!(names)
}

/// Whether Helm leaves the object on the cluster when the release no longer has it.
pub fn is_kept(object: &Json) -> bool {
    object.annotation(RESOURCE_POLICY).is_some_and(is_keep_policy)
}

/// Whether Helm's uninstall leaves the object of this manifest. It deletes only what has no policy at all.
pub fn is_kept_by_uninstall(manifest: &Json) -> bool {
    manifest["metadata"]["annotations"].get(RESOURCE_POLICY).is_some_and(|policy| !policy.is_null())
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

/// The options of a hook. Helm waits for a Job or a Pod to end, and for no other kind.
pub fn options_of_hook(gvk: &Gvk, mut options: Options) -> Options {
    let phase = |phase| Expression::parse(&format!("jsonpath={{.status.phase}}={phase}"));
    match gvk.group_kind() {
        _ if !options.wait_for.is_empty() => {}
        ("", "Pod") => {
            options.wait_for.extend(phase("Succeeded"));
            options.fail_when.extend(phase("Failed"));
        }
        ("batch", "Job") => {}
        _ => options.skip_await |= options.fail_when.is_empty(),
    }
    options
}

/// Takes the options off an object. If it had any, gives a stub with only its identity and those.
pub fn take_off_options(object: &mut Json) -> Option<Json> {
    // The rest of the object may have integers that a `Value` would round.
    let with_options =
        Value::from(json!({"metadata": {"annotations": object["metadata"]["annotations"]}}));
    let mut without_options = with_options.clone();
    options::take_off(&mut without_options);
    if without_options == with_options {
        return None;
    }
    let metadata = json!({"name": object.name(), "namespace": object.namespace(), "generateName": object["metadata"]["generateName"]});
    let mut stub =
        json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata})
            .into();
    options::put_back(&mut stub, &with_options);
    let metadata = object["metadata"].as_object_mut()?;
    match without_options.at(&["metadata", "annotations"]).to_json() {
        Ok(Json::Null) | Err(_) => metadata.remove("annotations"),
        Ok(annotations) => metadata.insert("annotations".into(), annotations),
    };
    stub.to_json().ok()
}

/// A document in the place of one whose objects have changed.
pub fn rewrite(document: &str, objects: &[Json]) -> String {
    let write =
        |it| format!("---\n{SOURCE_COMMENT}{}\n{}", source(document), manifest::to_yaml(it));
    objects.iter().map(write).collect()
}

/// Checks the option annotations of one of a chart's objects, and names it in each finding.
pub fn check_options(object: &Json, findings: &mut Findings) {
    let Some(name) = identify(object) else { return };
    let mut own = Findings::default();
    Layer::of_object(&json!({"metadata": object["metadata"]}).into(), &mut own);
    own.failures
        .iter()
        .for_each(|it| findings.fail("chart", format!("{name}: the annotation {}", it.reason)));
    own.warnings.iter().for_each(|warning| findings.warn(format!("{name}: {warning}")));
}

/// A label selector for the pods of a workload. `None` for another kind, or if it would match every pod.
pub fn pod_selector(object: &Json) -> Option<String> {
    match object.gvk()?.group_kind() {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet")
        | ("", "ReplicationController") => k8s::selector::of_workload(object),
        _ => None,
    }
}
