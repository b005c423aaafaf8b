//! The tables with which `pulumi convert` turns Terraform's `kubernetes` and `helm` resources into ours.

use serde_json::{Map, Value, json};

use crate::api::{Api, Shape, TypeName};
use crate::names::{pascal_case, snake_case};
use crate::schema::{BASE, helm};

/// The Terraform providers that have a mapping.
pub const PROVIDERS: [&str; 2] = [BASE, "helm"];

/// The kinds that Terraform has a resource for, by module. Each is named `kubernetes_<kind>_<version>`.
const VERSIONED: [(&str, &[&str]); 17] = [
    (
        "admissionregistration.k8s.io/v1",
        &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"],
    ),
    ("admissionregistration.k8s.io/v1", &["ValidatingAdmissionPolicy"]),
    ("apiregistration.k8s.io/v1", &["APIService"]),
    ("apps/v1", &["DaemonSet", "Deployment", "StatefulSet"]),
    ("autoscaling/v1", &["HorizontalPodAutoscaler"]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ("autoscaling/v2beta2", &["HorizontalPodAutoscaler"]),
    ("batch/v1", &["CronJob", "Job"]),
    ("certificates.k8s.io/v1", &["CertificateSigningRequest"]),
    (
        "core/v1",
        &[
            "ConfigMap",
            "Endpoints",
            "LimitRange",
            "Namespace",
            "PersistentVolume",
            "PersistentVolumeClaim",
        ],
    ),
    (
        "core/v1",
        &["Pod", "ReplicationController", "ResourceQuota", "Secret", "Service", "ServiceAccount"],
    ),
    ("discovery.k8s.io/v1", &["EndpointSlice"]),
    ("networking.k8s.io/v1", &["Ingress", "IngressClass", "NetworkPolicy"]),
    ("node.k8s.io/v1", &["RuntimeClass"]),
    ("policy/v1", &["PodDisruptionBudget"]),
    ("rbac.authorization.k8s.io/v1", &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]),
    ("storage.k8s.io/v1", &["CSIDriver", "StorageClass"]),
];

/// A name without a version means `v1`, except for these. The rest of the table is names that follow no rule.
const OTHERS: [(&str, &str, &str); 10] = [
    ("certificate_signing_request", "certificates.k8s.io/v1beta1", "CertificateSigningRequest"),
    ("cron_job", "batch/v1beta1", "CronJob"),
    ("csi_driver", "storage.k8s.io/v1beta1", "CSIDriver"),
    ("ingress", "extensions/v1beta1", "Ingress"),
    ("pod_disruption_budget", "policy/v1beta1", "PodDisruptionBudget"),
    ("daemonset", "apps/v1", "DaemonSet"),
    ("pod_security_policy", "policy/v1beta1", "PodSecurityPolicy"),
    ("pod_security_policy_v1beta1", "policy/v1beta1", "PodSecurityPolicy"),
    ("priority_class", "scheduling.k8s.io/v1", "PriorityClass"),
    ("priority_class_v1", "scheduling.k8s.io/v1", "PriorityClass"),
];

/// The mapping for one of [`PROVIDERS`], in the form of Pulumi's Terraform bridge.
pub fn mapping(provider: &str, api: &Api) -> Option<Value> {
    let resources = match provider {
        BASE => resources(api),
        "helm" => {
            let fields = json!({"disable_crd_hooks": {"name": "disableCRDHooks"}});
            Map::from_iter([(
                "helm_release".to_owned(),
                json!({"tok": helm::RELEASE, "fields": fields}),
            )])
        }
        _ => return None,
    };
    Some(json!({"name": BASE, "provider": {}, "resources": resources}))
}

fn resources(api: &Api) -> Map<String, Value> {
    let kinds = VERSIONED
        .iter()
        .flat_map(|(module, kinds)| kinds.iter().map(|kind| TypeName::new(*module, *kind)));
    let mut names = Vec::new();
    for kind in kinds {
        let stem = snake_case(&kind.name);
        names.push((format!("{stem}_{}", kind.version()), kind.clone()));
        names.extend((kind.version() == "v1").then_some((stem, kind)));
    }
    names.extend(OTHERS.map(|(name, module, kind)| (name.to_owned(), TypeName::new(module, kind))));
    let entry = |kind: &TypeName| json!({"tok": format!("{BASE}:{kind}"), "fields": fields(api, kind, &[])});
    names.iter().map(|(name, kind)| (format!("{BASE}_{name}"), entry(kind))).collect()
}

/// What the converter can't guess: which blocks are single objects, and names that are not plain camel case.
fn fields(api: &Api, name: &TypeName, outer: &[&TypeName]) -> Map<String, Value> {
    let path = [outer, &[name]].concat();
    let mut entries = Map::new();
    let own = api
        .types
        .get(name)
        .filter(|_| !outer.contains(&name))
        .into_iter()
        .flat_map(|object| &object.fields);
    for (key, field) in
        own.filter(|(key, _)| !["managedFields", "ownerReferences"].contains(&key.as_str()))
    {
        let snake = snake_case(key);
        match &field.shape {
            Shape::Object(object) => {
                entries.insert(
                    snake,
                    json!({"name": key, "maxItemsOne": true, "fields": fields(api, object, &path)}),
                );
            }
            Shape::List(element) if let Shape::Object(object) = &**element => {
                // Terraform repeats a block under the singular of most lists, and under the plural of some.
                let entry = json!({"name": key, "element": {"fields": fields(api, object, &path)}});
                entries.entry(singular(&snake)).or_insert_with(|| entry.clone());
                if !matches!(key.as_str(), "containers" | "initContainers" | "volumes") {
                    entries.insert(snake, entry);
                }
            }
            _ if pascal_case(&snake)[1..] != key[1..] => {
                drop(entries.insert(snake, json!({"name": key})))
            }
            _ => {}
        }
    }
    entries
}

fn singular(plural: &str) -> String {
    let endings = [("ies", "y"), ("sses", "ss"), ("ss", "ss"), ("tls", "tls"), ("s", "")];
    let found = endings
        .iter()
        .find_map(|(ending, instead)| Some(plural.strip_suffix(ending)?.to_owned() + instead));
    found.unwrap_or_else(|| plural.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{facts, schema};

    #[test]
    fn every_mapped_resource_is_in_the_schema() {
        let api = facts::built_in();
        let schema = schema::base(&api, schema::Sdks::Official);
        for provider in PROVIDERS {
            for (name, entry) in mapping(provider, &api).unwrap()["resources"].as_object().unwrap()
            {
                assert!(
                    schema["resources"].get(entry["tok"].as_str().unwrap()).is_some(),
                    "{name}"
                );
            }
        }
        assert_eq!(mapping("aws", &api), None);
    }

    #[test]
    fn blocks_and_odd_names_are_mapped() {
        let resources = Value::from(resources(&facts::built_in()));
        let pod = "deployment_v1/fields/spec/fields/template/fields/spec/fields";
        for (path, expected) in [
            ("ingress/tok", json!("kubernetes:extensions/v1beta1:Ingress")),
            ("ingress_v1/fields/spec/fields/rule/name", json!("rules")),
            ("api_service/tok", json!("kubernetes:apiregistration.k8s.io/v1:APIService")),
            ("service/fields/metadata/maxItemsOne", json!(true)),
            ("service/fields/spec/fields/cluster_ips/name", json!("clusterIPs")),
            ("service/fields/spec/fields/session_affinity", Value::Null),
            ("endpoints/fields/subset/element/fields/address/name", json!("addresses")),
            (&format!("{pod}/container/name"), json!("containers")),
            (
                &format!("{pod}/container/element/fields/port/element/fields/host_ip/name"),
                json!("hostIP"),
            ),
            (&format!("{pod}/image_pull_secrets/name"), json!("imagePullSecrets")),
        ] {
            assert_eq!(
                resources.pointer(&format!("/kubernetes_{path}")).unwrap_or(&Value::Null),
                &expected,
                "{path}"
            );
        }
    }
}
