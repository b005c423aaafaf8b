//! What ordering reads of an object. A large manifest is ordered without keeping its objects.

use serde_json::json;

use super::fields::{
    ADMISSION_GROUP, API_SERVICE, CRD, DEPENDS_ON, GroupKind, MUTATION, RBAC_GROUP, SERVICE,
    string, strings,
};
use k8s::kinds;
use k8s::object::{Gvk, Json, Object, ObjectRef, items, text};
use k8s::workload::{config_references, containers, pod_template};

/// A text that the object lacks is empty.
pub struct Outline {
    pub(super) api_version: Box<str>,
    kind: Box<str>,
    pub(super) namespace: Box<str>,
    pub(super) name: Box<str>,
    pub(super) labels: Labels,
    /// Those that declare needs.
    annotations: Box<[(&'static str, Box<str>)]>,
    /// A workload's.
    pub(super) pod: Option<Box<Pod>>,
    /// A Service's.
    pub(super) selector: Labels,
    /// Whether this is a Secret that the cluster fills with a service account's token.
    pub(super) is_token: bool,
    /// The texts in `spec` that are short enough to be names, if this may be a custom resource.
    pub(super) mentions: Box<[Box<str>]>,
    /// Some top-level fields of the kinds that set up the cluster: RBAC, webhooks, APIServices, and
    /// CRDs without their schemas. Null for any other kind.
    pub(super) fields: Json,
}

/// A workload's pod template.
#[derive(Default)]
pub(super) struct Pod {
    pub labels: Labels,
    pub account: Option<Box<str>>,
    /// The kind and name of each object without which the kubelet won't start the pod.
    pub required: Box<[(&'static str, Box<str>)]>,
    /// Its commands, arguments and the values of its variables.
    pub commands: Box<[Box<str>]>,
}

#[derive(Default)]
pub(super) struct Labels(Box<[Label]>);

/// A key and its value, which is `None` if it is not text.
type Label = (Box<str>, Option<Box<str>>);

impl Outline {
    pub fn of(object: &Json) -> Self {
        let api_version = string(&object["apiVersion"]);
        let kind = (group(api_version), string(&object["kind"]));
        let annotation = |key: &&'static str| Some((*key, object.annotation(key)?.into()));
        let mut mentions = Vec::new();
        // A CRD may define a kind in any group whose name has a dot.
        if kind != CRD && (kind.0.contains('.') || !kinds::is_built_in_group(kind.0)) {
            collect_names(&object["spec"], &mut mentions);
        }
        Self {
            api_version: api_version.into(),
            kind: kind.1.into(),
            namespace: object.namespace().unwrap_or_default().into(),
            name: object.name().unwrap_or_default().into(),
            labels: Labels::of(&object["metadata"]["labels"]),
            annotations: [DEPENDS_ON, MUTATION].iter().filter_map(annotation).collect(),
            pod: pod_template(object).map(|pod| Box::new(Pod::of(pod))),
            selector: match kind {
                SERVICE => Labels::of(&object["spec"]["selector"]),
                _ => Labels::default(),
            },
            is_token: kind == ("", "Secret")
                && object["type"] == "kubernetes.io/service-account-token",
            mentions: mentions.into(),
            fields: fields(kind, object),
        }
    }

    /// Whether the object runs pods as soon as it is written.
    pub fn is_workload(&self) -> bool {
        self.pod.is_some()
    }

    pub fn object_ref(&self) -> Option<ObjectRef> {
        let is_named = [&self.api_version, &self.kind, &self.name].iter().all(|it| !it.is_empty());
        is_named.then(|| ObjectRef {
            gvk: Gvk::new(&self.api_version, &self.kind),
            namespace: (!self.namespace.is_empty()).then(|| self.namespace.to_string()),
            name: self.name.to_string(),
        })
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(known, _)| *known == key).map(|(_, value)| &**value)
    }

    pub(super) fn kind(&self) -> GroupKind<'_> {
        (group(&self.api_version), &self.kind)
    }
}

fn group(api_version: &str) -> &str {
    match api_version.split_once('/') {
        None | Some(("core", _)) => "",
        Some((group, _)) => group,
    }
}

fn fields(kind: GroupKind<'_>, object: &Json) -> Json {
    let copy = |from: &Json, keys: &[&str]| -> Json {
        keys.iter().filter_map(|key| Some((*key, from.get(key)?.clone()))).collect()
    };
    match kind {
        (RBAC_GROUP, _) => copy(object, &["aggregationRule", "roleRef", "rules", "subjects"]),
        (ADMISSION_GROUP, _) => copy(object, &["webhooks"]),
        API_SERVICE => copy(object, &["spec"]),
        CRD => {
            let mut spec = copy(&object["spec"], &["conversion", "group", "names"]);
            let versions = items(&object["spec"]["versions"]).iter();
            spec["versions"] = versions.map(|it| copy(it, &["name", "storage"])).collect();
            json!({"spec": spec})
        }
        _ => Json::Null,
    }
}

fn collect_names(value: &Json, names: &mut Vec<Box<str>>) {
    match value {
        Json::String(text) if text.len() <= 253 => names.push(text.as_str().into()),
        Json::Array(items) => items.iter().for_each(|item| collect_names(item, names)),
        Json::Object(fields) => fields.values().for_each(|field| collect_names(field, names)),
        _ => {}
    }
}

impl Pod {
    fn of(pod: &Json) -> Self {
        let spec = &pod["spec"];
        let claims = items(&spec["volumes"]).iter().filter_map(|volume| {
            Some(("PersistentVolumeClaim", text(&volume["persistentVolumeClaim"]["claimName"])?))
        });
        let configs = config_references(pod).filter(|it| !it.is_optional);
        let pull_secrets = items(&spec["imagePullSecrets"]).iter();
        let required = claims
            .chain(configs.map(|it| (it.kind, it.name)))
            .chain(pull_secrets.filter_map(|secret| Some(("Secret", text(&secret["name"])?))));
        let commands = containers(pod).flat_map(|container| {
            let values = items(&container["env"]).iter().map(|variable| string(&variable["value"]));
            strings(&container["command"]).chain(strings(&container["args"])).chain(values)
        });
        Self {
            labels: Labels::of(&pod["metadata"]["labels"]),
            account: text(&spec["serviceAccountName"])
                .or(text(&spec["serviceAccount"]))
                .map(Into::into),
            required: required.map(|(kind, name)| (kind, name.into())).collect(),
            commands: commands.map(Into::into).collect(),
        }
    }
}

impl Labels {
    fn of(map: &Json) -> Self {
        let label =
            |(key, value): (&String, &Json)| (key[..].into(), value.as_str().map(Box::from));
        Self(map.as_object().map(|map| map.iter().map(label).collect()).unwrap_or_default())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| **known == *key)?.1.as_deref()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, value.as_deref().unwrap_or_default()))
    }
}
