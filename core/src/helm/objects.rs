//! The objects in a release's manifest.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::annotations::{RESOURCE_POLICY, SOURCE_COMMENT, is_keep_policy};
use crate::manifest::{self, ManifestError, Origin, Separator};
use crate::options::{self, Layer, Options};
use crate::pulumi::findings::Findings;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::Value;
use k8s::key::ObjectKey;
use k8s::object::{Gvk, Json, Object, ObjectRef};

/// Splits a YAML stream into the text of each document, with its separator. Joined, they are the
/// stream again.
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

/// The objects in a document that our parser refuses, and that Helm has read as this `object`.
pub fn of_json(document: &str, object: Json) -> Result<Vec<Json>, ManifestError> {
    expand(vec![manifest::Document { object, origin: Origin::new(source(document)) }])
}

/// Replaces each List by its items, and fails for an object that can't be identified.
fn expand(documents: Vec<manifest::Document>) -> Result<Vec<Json>, ManifestError> {
    let check = |manifest::Document { object, origin }| match identify(&object) {
        Some(_) => Ok(object),
        None => Err(origin.error("an object needs an apiVersion, a kind and a metadata.name")),
    };
    manifest::expand_lists(documents)?.into_iter().map(check).collect()
}

/// The kind, namespace and name that a manifest gives to an object. The name is empty for a hook
/// that has a `generateName`.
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

/// The kind that a CRD defines, in each version that it serves.
pub fn served_kinds(crd: &Json) -> Vec<Gvk> {
    let spec = &crd["spec"];
    let kind_in = |version: &Json| {
        let api_version = format!("{}/{}", spec["group"].as_str()?, version["name"].as_str()?);
        Some(Gvk::new(&api_version, spec["names"]["kind"].as_str()?))
    };
    let versions = k8s::object::items(&spec["versions"]).iter();
    versions.filter(|version| version["served"] == true).filter_map(kind_in).collect()
}

/// The API group of the kind that a CRD defines.
pub fn defined_group(crd: &Json) -> Option<&str> {
    crd["spec"]["group"].as_str()
}

/// Whether a CRD defines this group and kind, in any version.
pub fn defines(crd: &Json, gvk: &Gvk) -> bool {
    let spec = &crd["spec"];
    spec["group"] == gvk.group && spec["names"]["kind"] == gvk.kind
}

/// A CRD with only its group, names and scope. It leaves out the schemas, which may be large.
pub fn crd_without_versions(crd: &Json) -> Json {
    let spec = &crd["spec"];
    json!({"spec": {"group": spec["group"], "names": spec["names"], "scope": spec["scope"]}})
}

pub fn have_same_spec(first: &Json, second: &Json) -> bool {
    first["spec"] == second["spec"]
}

pub fn have_same_pod_template(first: &Json, second: &Json) -> bool {
    first["spec"]["template"] == second["spec"]["template"]
}

/// Whether each key that differs between the `old` and the `new` data of a ConfigMap or Secret also
/// differs if the chart is rendered `again`.
pub fn differs_only_by_chance(old: &Json, new: &Json, again: &Json) -> bool {
    ["data", "stringData", "binaryData"].into_iter().all(|field| {
        let maps = [old, new].into_iter().filter_map(|object| object[field].as_object());
        let mut keys = maps.flat_map(|map| map.keys());
        keys.all(|key| old[field][key] == new[field][key] || new[field][key] != again[field][key])
    })
}

/// Whether a workload with this manifest replaces its running pods once their template changes.
pub fn replaces_pods_by_itself(workload: &Json) -> bool {
    let spec = &workload["spec"];
    spec["updateStrategy"]["type"] != "OnDelete" && spec["paused"] != true && spec["replicas"] != 0
}

/// The part of an object that decides which options hold for it: its identity and labels, which the
/// provider's rules match, and its option annotations. Those are in `stub` if they were taken off.
pub fn for_option_lookup(reference: &ObjectRef, manifest: &Json, stub: Option<&Json>) -> Value {
    let mut object = Value::from(json!({
        "apiVersion": manifest["apiVersion"],
        "kind": manifest["kind"],
        "metadata": {
            "name": reference.name,
            "namespace": reference.namespace,
            "labels": manifest["metadata"]["labels"],
        },
    }));
    let annotations = &stub.unwrap_or(manifest)["metadata"]["annotations"];
    options::put_back(&mut object, &json!({"metadata": {"annotations": annotations}}).into());
    object
}

/// The template that a document came from.
fn source(document: &str) -> &str {
    document
        .lines()
        .find_map(|line| line.strip_prefix(SOURCE_COMMENT))
        .unwrap_or("the release's manifest")
}

/// The output `resourceNames`: the objects' IDs, under keys such as `Deployment.apps/apps/v1`.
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

/// Whether a Release waits for an object of this kind. By default it waits only for the kinds that
/// `helm --wait` does, so that a chart that Helm installs does not hang here.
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

/// Removes our option annotations from an object. If it had any, returns a stub: an object with
/// only its identity and those annotations.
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

/// A YAML stream without our option annotations. A document that has none, or that we can't read, stays as it is.
pub fn stream_without_options(stream: &str) -> String {
    let mut text = String::new();
    for document in documents(stream) {
        let mut objects = read(document).unwrap_or_default();
        let stubs: Vec<_> = objects.iter_mut().filter_map(take_off_options).collect();
        if stubs.is_empty() {
            text.push_str(document);
        } else {
            text.push_str(&rewrite(document, &objects));
        }
    }
    text
}

/// The YAML that takes the place of `document` once its `objects` have been edited. It keeps the
/// comment that names the template.
pub fn rewrite(document: &str, objects: &[Json]) -> String {
    let template = source(document);
    let to_document =
        |object| format!("---\n{SOURCE_COMMENT}{template}\n{}", manifest::to_yaml(object));
    objects.iter().map(to_document).collect()
}

/// Checks the option annotations of one of a chart's objects, and names it in each finding.
///
/// It does not repeat a value in which it finds one of the `secrets`.
pub fn check_options(object: &Json, secrets: &Redactor, findings: &mut Findings) {
    let Some(name) = identify(object) else { return };
    let mut own = Findings::default();
    let mut with_secrets = Value::from(json!({"metadata": object["metadata"]}));
    let annotations =
        with_secrets.at_mut(&["metadata", "annotations"]).and_then(Value::as_object_mut);
    for (_, value) in annotations.into_iter().flatten() {
        if value.as_str().is_some_and(|text| secrets.mask(text) != text) {
            value.hide();
        }
    }
    Layer::of_object(&with_secrets, &mut own);
    for failure in &own.failures {
        findings.fail("chart", format!("{name}: the annotation {}", failure.reason));
    }
    for warning in &own.warnings {
        findings.warn(format!("{name}: {warning}"));
    }
}

/// A label selector for the pods of a workload. `None` for another kind, or if it would match every pod.
pub fn pod_selector(object: &Json) -> Option<String> {
    match object.gvk()?.group_kind() {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet")
        | ("", "ReplicationController") => k8s::selector::of_workload(object),
        _ => None,
    }
}
