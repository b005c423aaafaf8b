//! One object of each kind that can hold data, for the tests that go through them all. This file has no tests.

use testbed::{Controller, Next};

use super::*;
use crate::harness::kubectl;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    BoundClaim,
    VolumeWithClaim,
    NamespaceWithClaim,
    CrdWithObject,
    /// As a database operator's custom resource is.
    CustomResourceThatOwnsClaim,
    StatefulSetThatDeletesClaims,
    SecretWithAddedKey,
    ConfigMapWithAddedKey,
}

/// A holder on the cluster, with data in it.
pub struct Filled<'a> {
    pub holder: Original<'a>,
    /// The object that has the data, which may be the holder itself.
    content: Original<'a>,
    /// How a message names the data.
    pub loss: String,
    _volume_user: Option<Controller>,
}

impl Filled<'_> {
    #[track_caller]
    pub fn assert_kept(&self) {
        self.holder.assert_kept();
        self.content.assert_kept();
    }
}

impl Holder {
    pub const ALL: [Holder; 8] = [
        Holder::BoundClaim,
        Holder::VolumeWithClaim,
        Holder::NamespaceWithClaim,
        Holder::CrdWithObject,
        Holder::CustomResourceThatOwnsClaim,
        Holder::StatefulSetThatDeletesClaims,
        Holder::SecretWithAddedKey,
        Holder::ConfigMapWithAddedKey,
    ];

    /// Puts on the cluster what the holder needs, and gives the holder's manifest.
    pub fn prepare(self, bed: &Bed) -> Value {
        let unique_name = format!("{}-store", bed.namespace);
        match self {
            Holder::BoundClaim => claim("orders"),
            Holder::VolumeWithClaim => objects::object("v1", "PersistentVolume", &unique_name)
                .with(json!({"spec": {
                    "storageClassName": unique_name,
                    "accessModes": ["ReadWriteOnce"],
                    "capacity": {"storage": "1Gi"},
                    "hostPath": {"path": "/first"},
                }})),
            Holder::NamespaceWithClaim => objects::object("v1", "Namespace", &unique_name),
            Holder::CrdWithObject => objects::crd(&group_of(bed), "Widget"),
            Holder::CustomResourceThatOwnsClaim => {
                let api_version = format!("{}/v1", group_of(bed));
                bed.apply(objects::crd(&group_of(bed), "Database"));
                // This returns once the kind is served.
                bed.list(&api_version, "Database");
                // A delete in the foreground would wait up to 30 s for the garbage collector to learn of the kind.
                objects::object(&api_version, "Database", "postgres")
                    .annotated("pulumi.com/deletionPropagationPolicy", "background")
            }
            Holder::StatefulSetThatDeletesClaims => stateful_set("postgres").with(json!({
                "spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}},
            })),
            // On an object without any field, the server would not record that kubectl added the key.
            Holder::SecretWithAddedKey => {
                objects::object("v1", "Secret", "login").annotated("team", "shop")
            }
            Holder::ConfigMapWithAddedKey => {
                objects::object("v1", "ConfigMap", "login").annotated("team", "shop")
            }
        }
    }

    /// The manifest with a change that only a replacement can make.
    pub fn needing_replacement(self, bed: &Bed, manifest: &Value) -> Value {
        let change = match self {
            Holder::BoundClaim => json!({"spec": {"storageClassName": "testbed-fast"}}),
            Holder::VolumeWithClaim => json!({"spec": {"hostPath": {"path": "/second"}}}),
            Holder::CrdWithObject => objects::crd(&group_of(bed), "Gadget"),
            Holder::StatefulSetThatDeletesClaims => json!({"spec": {"serviceName": "other"}}),
            Holder::NamespaceWithClaim
            | Holder::CustomResourceThatOwnsClaim
            | Holder::SecretWithAddedKey
            | Holder::ConfigMapWithAddedKey => {
                json!({"metadata": {"name": format!("{}-renamed", bed.namespace)}})
            }
        };
        manifest.clone().with(change)
    }

    /// Puts data into the holder, which must be on the cluster by now.
    pub fn fill<'a>(self, bed: &'a Bed, manifest: &Value) -> Filled<'a> {
        let holder = Original::of(bed, manifest);
        let name = text(&manifest["metadata"]["name"]);
        let bound_claim = |namespace: &str, claim_name: &str| {
            let id = format!("{namespace}/{claim_name}");
            (Original::bound_claim(bed, &id), format!("{PVC} {id}"))
        };
        let mut volume_user = None;
        let (content, loss) = match self {
            Holder::BoundClaim => bound_claim(&bed.namespace, name),
            Holder::VolumeWithClaim => {
                bed.apply(claim("orders").with(json!({"spec": {"storageClassName": name}})));
                volume_user = Some(give_up_claim_once_volume_is_deleted(bed, name));
                (Original::bound_claim(bed, "orders"), name.to_owned())
            }
            Holder::NamespaceWithClaim => {
                bed.apply(in_namespace(claim("orders"), name));
                bound_claim(name, "orders")
            }
            Holder::CrdWithObject => {
                let api_version = format!("{}/v1", group_of(bed));
                let widget = bed.apply(objects::object(&api_version, "Widget", "blue"));
                (Original::of(bed, &widget), format!("Widget {}/blue", bed.namespace))
            }
            Holder::CustomResourceThatOwnsClaim => {
                let owner = json!({
                    "apiVersion": manifest["apiVersion"], "kind": manifest["kind"],
                    "name": name, "uid": holder.uid, "controller": true,
                });
                bed.apply(claim("orders").with(json!({"metadata": {"ownerReferences": [owner]}})));
                bound_claim(&bed.namespace, "orders")
            }
            Holder::StatefulSetThatDeletesClaims => {
                bound_claim(&bed.namespace, &format!("disk-{name}-0"))
            }
            Holder::SecretWithAddedKey | Holder::ConfigMapWithAddedKey => {
                add_password(bed, manifest);
                (Original::of(bed, manifest), "password".to_owned())
            }
        };
        Filled { holder, content, loss, _volume_user: volume_user }
    }
}

/// Valid in a Secret, as the base64 of "hunter22", and in a ConfigMap.
pub const PASSWORD: &str = "aHVudGVyMjI=";

/// Adds the key `password` to a Secret or a ConfigMap, as a person does.
#[track_caller]
pub fn add_password(bed: &Bed, object: &Value) {
    let patch = json!({"data": {"password": PASSWORD}}).to_string();
    let name = text(&object["metadata"]["name"]);
    kubectl(bed, &["patch", text(&object["kind"]), name, "--type=merge", "--patch", &patch]);
}

/// The API group of a test's own CRDs.
pub fn group_of(bed: &Bed) -> String {
    format!("{}.example.com", bed.namespace)
}

/// A finalizer holds a deleted volume until its PVC has gone, so a delete that goes ahead would wait for ever.
fn give_up_claim_once_volume_is_deleted(bed: &Bed, volume_name: &str) -> Controller {
    let volume_name = volume_name.to_owned();
    let claim_path = bed.path("v1", PVC, "orders");
    bed.operate("v1", "PersistentVolume", move |client, _, volume, _| {
        let metadata = &volume["metadata"];
        if metadata["name"] == volume_name && metadata["deletionTimestamp"].is_string() {
            client.request("DELETE", &claim_path, None);
        }
        Next::OnChange
    })
}
