use k8s::object::{Gvk, Json, Object};
use serde_json::json;

use super::claims::{Claim, claims_of};
use super::saved::{MANAGER, SavedSet, Stage, awaits_adoption, secret_of};
use super::sizes::{
    Size, SizeChange, SizePlan, SizedWrite, fields_kept_by_claims, grown_by_replacement,
    keep_declared_sizes,
};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::testing::yaml;

fn json(text: &str) -> Json {
    yaml(text).to_json().unwrap()
}

fn patched(mut object: Json, patch: &str) -> Json {
    json_patch::merge(&mut object, &json(patch));
    object
}

fn set(size: &str) -> Json {
    json(&format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db, namespace: shop, uid: old}},
          spec: {{replicas: 2, serviceName: db, selector: {{matchLabels: {{app: db}}}},
            volumeClaimTemplates: [{{metadata: {{name: data}},
              spec: {{storageClassName: fast, resources: {{requests: {{storage: {size}}}}}}}}}]}}}}"
    ))
}

/// The StatefulSet with what the server fills in.
fn live_set(size: &str) -> Json {
    let mut live = set(size);
    let template = &mut live["spec"]["volumeClaimTemplates"][0];
    template["kind"] = "PersistentVolumeClaim".into();
    template["metadata"]["creationTimestamp"] = Json::Null;
    template["spec"]["volumeMode"] = "Filesystem".into();
    template["status"] = json!({"phase": "Pending"});
    live
}

fn size(text: &str) -> Size {
    Size::parse(&text.into()).unwrap()
}

fn to_5gi() -> [SizeChange; 1] {
    [SizeChange { template: "data".into(), live: size("1Gi"), declared: size("5Gi") }]
}

fn outcome(write: SizedWrite) -> &'static str {
    match write.plan() {
        SizePlan::Update { grown, .. } if !grown.is_empty() => "grow",
        SizePlan::Update { kept, .. } if !kept.is_empty() => "keep",
        SizePlan::Update { .. } => "nothing",
        SizePlan::Shrink(_) => "refuse",
        SizePlan::NeedsReplacement => "replace",
    }
}

#[test]
fn a_larger_size_grows_and_only_a_lowered_one_is_refused() {
    for (before, live, declared, by_program, by_rollback) in [
        ("1Gi", "1Gi", "5Gi", "grow", "keep"),
        ("1Gi", "1Gi", "2000000000", "grow", "keep"),
        ("1Gi", "1Gi", "1024Mi", "nothing", "nothing"),
        ("1Gi", "1Gi", "1G", "refuse", "keep"),
        ("1Gi", "5Gi", "5Gi", "nothing", "nothing"),
        ("1Gi", "5Gi", "1Gi", "keep", "keep"),
        ("1Gi", "5Gi", "3Gi", "keep", "keep"),
        ("5Gi", "1Gi", "5Gi", "grow", "keep"),
        ("1Gi", "1Gi", "lots", "nothing", "nothing"),
    ] {
        let write = SizedWrite {
            body: &set(declared),
            live: &live_set(live),
            declared_before: &[set(before)],
            ignored: &[],
            is_incidental: false,
        };
        let case = format!("{before}, {live}, {declared}");
        assert_eq!(outcome(write), by_program, "{case}");
        assert_eq!(outcome(SizedWrite { is_incidental: true, ..write }), by_rollback, "{case}");
        let ignored = [Path::parse("spec.volumeClaimTemplates[*].spec.resources").unwrap()];
        assert_eq!(outcome(SizedWrite { ignored: &ignored, ..write }), "nothing", "{case}");
    }
}

#[test]
fn a_growth_changes_no_other_immutable_field() {
    for (pointer, value, expected) in [
        ("/spec/replicas", json!(3), "grow"),
        ("/spec/volumeClaimTemplates/0/metadata", json!({"name": "data", "labels": {}}), "grow"),
        ("/spec/serviceName", json!("other"), "replace"),
        ("/spec/volumeClaimTemplates/0/spec/storageClassName", json!("slow"), "replace"),
        ("/spec/volumeClaimTemplates/0/spec/storageClassName", Json::Null, "replace"),
        ("/spec/volumeClaimTemplates/0/metadata/name", json!("other"), "nothing"),
    ] {
        let mut body = set("5Gi");
        *body.pointer_mut(pointer).unwrap() = value;
        let write = SizedWrite {
            body: &body,
            live: &live_set("1Gi"),
            declared_before: &[],
            ignored: &[],
            is_incidental: false,
        };
        assert_eq!(outcome(write), expected, "{pointer}");
    }
}

#[test]
fn the_claims_of_a_replaced_set_keep_their_storage_class() {
    let with_template = |name: &str, spec: &str| {
        json(&format!(
            "spec: {{volumeClaimTemplates: [{{metadata: {{name: {name}}}, spec: {spec}}}]}}"
        ))
    };
    let deletes_claims = "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}";
    for (old, new, expected) in [
        (live_set("1Gi"), set("5Gi"), ""),
        (live_set("1Gi"), with_template("data", "{storageClassName: slow}"), "storageClassName"),
        (live_set("1Gi"), with_template("data", "{volumeMode: Filesystem}"), ""),
        (live_set("1Gi"), with_template("logs", "{storageClassName: slow}"), ""),
        (
            patched(live_set("1Gi"), deletes_claims),
            with_template("data", "{storageClassName: slow}"),
            "",
        ),
    ] {
        assert_eq!(fields_kept_by_claims(&old, &new).concat(), expected, "{new}");
    }
}

#[test]
fn a_replacement_grows_only_the_claims_that_stay_and_whose_size_goes_up() {
    let deletes_claims = "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}";
    for (old, declared, expected) in [
        (live_set("1Gi"), "5Gi", 1),
        (live_set("1Gi"), "1024Mi", 0),
        (live_set("5Gi"), "1Gi", 0),
        (patched(live_set("1Gi"), deletes_claims), "5Gi", 0),
    ] {
        let new = patched(set(declared), "spec: {serviceName: other}");
        assert_eq!(grown_by_replacement(&old, &new).len(), expected, "{old} to {declared}");
    }
}

#[test]
fn a_refresh_takes_only_a_smaller_size_for_drift() {
    for (found, expected) in [("9Gi", "5Gi"), ("1Gi", "1Gi")] {
        let mut refreshed = Value::from(set(found));
        keep_declared_sizes(
            &Gvk::new("apps/v1", "StatefulSet"),
            &mut refreshed,
            &set("5Gi").into(),
        );
        assert_eq!(refreshed, set(expected).into());
    }
}

#[test]
fn the_claims_of_a_set_are_those_of_its_pods_and_those_that_it_left() {
    let in_namespace = json(
        "[{metadata: {name: data-db-1}},
          {metadata: {name: data-db-7, labels: {app: db}}},
          {metadata: {name: data-db-2024}},
          {metadata: {name: data-db-01, labels: {app: db}}},
          {metadata: {name: data-db-1-0, labels: {app: db}}},
          {metadata: {name: logs-db-0, labels: {app: db}}},
          {metadata: {name: data-db-0, deletionTimestamp: now}}]",
    );
    let claims = claims_of(&set("1Gi"), &to_5gi(), in_namespace.as_array().unwrap().clone());
    let found: Vec<_> = claims.iter().map(|claim| (claim.name(), claim.pod.as_deref())).collect();
    assert_eq!(found, [("data-db-1", Some("db-1")), ("data-db-7", None)]);
}

#[test]
fn a_claim_is_expanded_and_followed_by_its_status() {
    let pending = "conditions: [{type: FileSystemResizePending, status: 'True'}]";
    let error = "conditions: [{type: ControllerResizeError, status: 'True', message: ";
    let infeasible = "allocatedResourceStatuses: {storage: ControllerResizeInfeasible}";
    let allocated = |size: &str| format!("allocatedResources: {{storage: {size}}}");
    for (request, status, is_expanded, progress) in [
        ("1Gi", String::new(), true, "Resizing(None"),
        ("1Gi", "phase: Pending".into(), false, "Resizing(None"),
        ("1Gi", "capacity: {storage: 8Gi}".into(), true, "Done"),
        ("9Gi", String::new(), false, "Resizing(None"),
        ("5Gi", "capacity: {storage: 5120Mi}".into(), false, "Done"),
        ("5Gi", pending.into(), false, "FileSystemPending"),
        ("5Gi", format!("{pending}, {}", allocated("2Gi")), false, "Resizing(None"),
        ("5Gi", format!("{error} busy}}]"), false, "Resizing(Some"),
        ("5Gi", format!("{error} the disk is in use}}]"), false, "InUse"),
        ("5Gi", format!("{infeasible}, {}", allocated("5Gi")), false, "Infeasible"),
        ("9Ti", format!("{infeasible}, {}", allocated("9Ti")), true, "Infeasible"),
        ("5Gi", format!("{infeasible}, {}", allocated("9Ti")), false, "Resizing(None"),
    ] {
        let bound = json(&format!(
            "{{spec: {{resources: {{requests: {{storage: {request}}}}}}},
              status: {{phase: Bound, capacity: {{storage: 1Gi}}}}}}"
        ));
        let live = patched(bound, &format!("status: {{{status}}}"));
        let claim = Claim { live, wanted: size("5Gi"), pod: None };
        assert_eq!(claim.expansion().is_some(), is_expanded, "{request}, {status}");
        assert!(format!("{:?}", claim.progress()).starts_with(progress), "{request}, {status}");
    }
}

#[test]
fn the_saved_copy_tells_how_far_a_growth_has_come() {
    let live = live_set("1Gi");
    let saved = SavedSet::new(&live, &to_5gi(), &[]);
    let secret = saved.to_secret(&secret_of(&live.object_ref().unwrap()));
    assert_eq!(SavedSet::from_secret(&secret).as_ref(), Some(&saved));
    for patch in ["metadata: {name: other}", "type: Opaque", "data: {statefulset: AAAA}"] {
        assert_eq!(SavedSet::from_secret(&patched(secret.clone(), patch)), None, "{patch}");
    }
    assert_eq!(saved.body()["spec"], live_set("5Gi")["spec"]);
    let annotations = json!({"pulumi.com/firstUid": live["metadata"]["uid"]});
    assert_eq!(
        saved.body()["metadata"],
        json!({"name": "db", "namespace": "shop", "annotations": annotations})
    );

    assert_eq!(saved.stage(None), Stage::Gone);
    for (metadata, stage) in [
        (String::new(), Stage::NotDeleted),
        ("deletionTimestamp: now".into(), Stage::Terminating),
        (format!("uid: new, managedFields: [{{manager: {MANAGER}}}]"), Stage::Created),
        ("uid: new".into(), Stage::Complete),
    ] {
        let now = patched(live.clone(), &format!("metadata: {{{metadata}}}"));
        assert_eq!(saved.stage(Some(&now)), stage);
    }
}

#[test]
fn the_new_set_gets_the_field_managers_and_the_claims_of_the_old_one() {
    let old = patched(
        set("1Gi"),
        "{metadata: {managedFields: [{manager: ours}, {manager: kubectl, fieldsV1: {'f:a': {}}},
            {manager: controller, subresource: status, time: old}]},
          spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}}",
    );
    let created = patched(
        old.clone(),
        &format!(
            "metadata: {{uid: new, managedFields: [{{manager: {MANAGER}}},
               {{manager: kubectl, fieldsV1: {{'f:b': {{}}}}}}, {{manager: controller, subresource: status}}]}}"
        ),
    );
    let owned = json("metadata: {uid: a, ownerReferences: [{uid: old}, {uid: backup}]}");
    let saved = SavedSet::new(&old, &to_5gi(), std::slice::from_ref(&owned));
    let managers = "[{manager: ours}, {manager: kubectl, fieldsV1: {'f:a': {}, 'f:b': {}}},
                     {manager: controller, subresource: status}]";
    assert_eq!(Json::from(saved.field_managers(&created)), json(managers));

    let orphaned = saved.orphan(&owned).unwrap();
    assert_eq!(orphaned["metadata"]["ownerReferences"], json("[{uid: backup}]"));
    assert_eq!(saved.orphan(&orphaned), None);
    for (claim, is_adopted) in [
        ("uid: a", true),
        ("uid: b", false),
        ("uid: a, ownerReferences: [{uid: new}]", false),
        ("uid: a, ownerReferences: [{uid: pod, controller: true}]", false),
    ] {
        let claim = json(&format!("metadata: {{{claim}}}"));
        assert_eq!(saved.adopt(&claim, &created).is_some(), is_adopted, "{claim}");
    }
    for (pod, awaits) in [
        ("name: db-0", true),
        ("name: db-backup", false),
        ("name: db-0, ownerReferences: [{controller: true}]", false),
    ] {
        assert_eq!(awaits_adoption(&created, &json(&format!("metadata: {{{pod}}}"))), awaits);
    }
}
