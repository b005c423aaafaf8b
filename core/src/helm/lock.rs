//! The Secret or ConfigMap that locks a release. It has no label `owner: helm`, so Helm does not see it.

use k8s::object::{Json, Object, ObjectRef};
use serde_json::json;

use super::history::{Author, RUN};

/// The label with the name of the release.
pub const RELEASE: &str = "pulumi-lock";
/// The label with a digest of the URN, if the holder is a Create. Until that returns, no state has the release.
const CREATOR: &str = "pulumi-creator";
/// The annotation that counts the renewals, since the server stores no update that changes nothing.
const RENEWALS: &str = "pulumi-renewals";

pub fn name(release: &str) -> String {
    format!("pulumi.release-lock.{release}")
}

/// The lock as the run `run_id` writes it. With an `old` lock, the server takes it only in the place of that one.
pub fn manifest(
    object: &ObjectRef,
    release: &str,
    run_id: &str,
    creator: Option<&Author>,
    old: Option<&Json>,
) -> Json {
    let old_renewals = old.and_then(|old| old.annotation(RENEWALS)?.parse::<u64>().ok());
    let renewals = old_renewals.map_or(0, |count| count.wrapping_add(1));
    let metadata = json!({
        "name": object.name,
        "resourceVersion": old.and_then(Object::resource_version),
        "labels": {RELEASE: release, RUN: run_id, CREATOR: creator.map(Author::digest_of_urn)},
        "annotations": {RENEWALS: renewals.to_string()},
    });
    let mut manifest = json!({"apiVersion": "v1", "kind": object.gvk.kind});
    json_patch::merge(&mut manifest, &json!({"metadata": metadata}));
    manifest
}

/// Selects the locks that a Create of this resource holds, or has left behind when it was killed.
pub fn selector_for_creator(author: &Author) -> String {
    format!("{CREATOR}={}", author.digest_of_urn())
}
