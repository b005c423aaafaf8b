//! Growths that nothing interrupts.

use testbed::Stack;

use super::*;
use crate::harness::Failed;

const OBJECT_AND_RELEASE: [Home; 2] = [Home::FixedName, Home::Release(Tool::Helm3)];

fn in_each(homes: &[Home], test: impl Fn(Database) + Sync) {
    std::thread::scope(|scope| {
        for home in homes {
            let thread = std::thread::Builder::new().name(format!("{home:?}"));
            thread.spawn_scoped(scope, || test(Database::new(*home))).unwrap();
        }
    });
}

fn with_image(set: Value, image: &str) -> Value {
    set.with(json!({"spec": {"template": objects::template("db", image)}}))
}

/// The StatefulSet with PVCs that tell the test bed's resizer what to do.
fn with_resizer(mut set: Value, behavior: &str) -> Value {
    let metadata = &mut set["spec"]["volumeClaimTemplates"][0]["metadata"];
    metadata["annotations"] = json!({"testbed/resize": behavior});
    set
}

fn image_of(pod_or_template: &Value) -> &Value {
    &pod_or_template["spec"]["containers"][0]["image"]
}

#[test]
fn the_claims_grow_and_the_pods_stay() {
    let homes = [
        Home::FixedName,
        Home::AutoName,
        Home::ClientSideApply,
        Home::Release(Tool::Helm3),
        Home::Release(Tool::Helm4),
    ];
    in_each(&homes, |mut db| {
        db.up(db.manifest("1Gi")).unwrap();
        let before = db.pods_and_claims();
        let name = db.live()["metadata"]["name"].as_str().unwrap().to_owned();

        db.next_run();
        let writes = db.bed.writes().len();
        assert_eq!(db.preview(db.manifest("5Gi")).unwrap(), Change::Update);
        let announced = format!("data-{name}-0 from 1Gi to 5Gi, data-{name}-1 from 1Gi to 5Gi");
        db.resource.wait_for_message(&announced);
        assert_eq!(db.bed.writes().len(), writes);

        assert_eq!(db.up(db.manifest("5Gi")).unwrap(), Change::Update);
        assert_eq!(db.capacities(), ["5Gi", "5Gi"]);
        assert_eq!(db.template_size(), "5Gi");
        assert_eq!(db.pods_and_claims(), before);
        assert!(!db.has_saved_copy());
        assert_eq!(db.resource.warnings(), [""; 0]);

        db.next_run();
        assert_eq!(db.resource.refresh().unwrap().unwrap().change, Change::Same);
        assert_eq!(db.up(db.manifest("5Gi")).unwrap(), Change::Same);

        // The next growth comes with a new image, and removes a field that only the old set's manager owned.
        let mut next = with_image(db.manifest("6Gi"), "postgres:2");
        next["spec"].as_object_mut().unwrap().remove("replicas");
        db.up(next).unwrap();
        assert_eq!(db.capacities(), ["6Gi", "6Gi"]);
        assert_eq!(db.uids(PVC), before[1]);
        assert_eq!(db.live()["spec"]["replicas"], 1);
        let first_pod = db.bed.get("v1", "Pod", &format!("{name}-0")).unwrap();
        assert_eq!(image_of(&first_pod), "postgres:2");
    });
}

#[test]
fn a_components_child_grows() {
    let db = Database::new(Home::FixedName);
    let properties = json!({"yaml": db.manifest("1Gi").to_string()});
    let group = json!({"type": "kubernetes:yaml/v2:ConfigGroup", "properties": properties});
    let stack = Stack::yaml(&db.bed, &json!({"resources": {"group": group}}).to_string());
    stack.up().ok();
    let before = db.pods_and_claims();
    stack.edit("1Gi", "5Gi").up().ok();
    assert_eq!(db.capacities(), ["5Gi", "5Gi"]);
    assert_eq!(db.pods_and_claims(), before);
}

#[test]
fn a_claim_that_a_scale_down_left_grows_and_still_goes_with_the_set() {
    let db = Database::new(Home::FixedName);
    let set = |size, replicas: u32| {
        with_policy(db.manifest(size), "Retain", "Delete")
            .with(json!({"spec": {"replicas": replicas}}))
    };
    db.up(set("1Gi", 2)).unwrap();
    db.up(set("1Gi", 1)).unwrap();
    let claims = db.uids(PVC);
    db.up(set("5Gi", 1)).unwrap();
    assert_eq!(db.capacities(), ["5Gi", "5Gi"]);
    assert_eq!(db.uids(PVC), claims);
    db.resource.destroy().unwrap();
    testbed::until("both PVCs to be deleted", || db.uids(PVC).is_empty());
}

#[test]
fn a_smaller_size_and_a_class_that_cannot_expand_fail_the_preview() {
    in_each(&OBJECT_AND_RELEASE, |db| {
        db.bed.apply(storage_class(&db.bed, false));
        db.up(db.manifest("2Gi")).unwrap();
        let set_uid = db.live()["metadata"]["uid"].clone();
        for (size, words) in [
            ("1Gi", ["can't shrink", "from 2Gi to 1Gi"]),
            ("5Gi", ["data-db-0 can't grow to 5Gi", "allowVolumeExpansion: true"]),
        ] {
            db.preview(db.manifest(size)).failed(&words);
            db.up(db.manifest(size)).failed(&words);
        }
        assert_eq!(db.live()["metadata"]["uid"], set_uid);
        assert_eq!(db.capacities(), ["2Gi", "2Gi"]);
    });
}

#[test]
fn the_preview_of_a_new_storage_class_says_that_the_claims_keep_the_old_one() {
    let mut db = Database::new(Home::FixedName);
    let mut manifest = db.manifest("1Gi");
    db.up(manifest.clone()).unwrap();
    manifest["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = "other".into();
    db.next_run();
    assert_eq!(db.preview(manifest).unwrap(), Change::Replace);
    db.resource.wait_for_message("keep their storageClassName");
}

#[test]
fn a_replacement_grows_the_claims_too_and_comes_up_if_they_cannot_grow() {
    let mut db = Database::new(Home::FixedName);
    db.up(db.manifest("1Gi")).unwrap();
    let claims = db.uids(PVC);
    let replaced = |db: &Database, size, service: &str| {
        db.manifest(size).with(json!({"spec": {"serviceName": service}}))
    };

    db.next_run();
    assert_eq!(db.preview(replaced(&db, "5Gi", "other")).unwrap(), Change::Replace);
    db.resource.wait_for_message("data-db-1 to 5Gi");
    db.next_run();
    assert_eq!(db.up(replaced(&db, "5Gi", "other")).unwrap(), Change::Replace);
    testbed::until("both volumes to grow", || db.capacities() == ["5Gi", "5Gi"]);
    assert_eq!(db.resource.warnings(), [""; 0]);

    db.bed.apply(storage_class(&db.bed, false));
    db.next_run();
    // The server's admission learns of the StorageClass from a cache.
    testbed::until("the preview to warn", || {
        db.preview(replaced(&db, "6Gi", "third")).unwrap();
        db.resource.warnings().concat().contains("data-db-1 can't grow to 6Gi")
    });
    db.next_run();
    assert_eq!(db.up(replaced(&db, "6Gi", "third")).unwrap(), Change::Replace);
    db.resource.wait_for_message("data-db-1 can't grow to 6Gi");
    assert_eq!(db.uids(PVC), claims);
}

#[test]
fn a_set_that_could_not_be_created_again_is_not_deleted() {
    let mut db = Database::new(Home::FixedName);
    db.up(db.manifest("1Gi")).unwrap();
    let set_uid = db.live()["metadata"]["uid"].clone();
    let identity = db.bed.limited(json!([
        {"apiGroups": [""], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["get", "list", "watch", "patch", "delete"]},
    ]));
    db.next_run_with(&identity.kubeconfig_path);
    db.up(db.manifest("5Gi")).failed(&["cannot create", "statefulsets"]);

    db.next_run();
    let finalizers = |names: Value| json!({"metadata": {"finalizers": names}});
    db.bed.patch("apps/v1", "StatefulSet", "db", finalizers(json!(["example.com/backup"])));
    db.preview(db.manifest("5Gi")).failed(&["finalizers", "example.com/backup"]);
    assert_eq!(db.live()["metadata"]["uid"], set_uid);
    assert_eq!(db.capacities(), ["1Gi", "1Gi"]);
}

#[test]
fn the_update_waits_for_the_resize_and_its_status_line_follows() {
    let db = Database::new(Home::FixedName);
    let set = |size| with_resizer(db.manifest(size), "when:go");
    db.up(set("1Gi")).unwrap();
    let timed_out = db.resource.with_timeout(2.0).up(set("5Gi"));
    timed_out.failed(&["data-db-0 is being resized to 5Gi", "The StatefulSet is unchanged"]);

    let next_run = launch(&db.bed, db.home, &db.bed.admin.kubeconfig_path);
    let resource = db.resource.on(&next_run);
    let growing = resource.start_up(set("5Gi"));
    resource.wait_for_message("data-db-0 is being resized to 5Gi (0 of 2 volumes grown)");
    assert!(!growing.is_finished());
    db.bed.signal("go");
    growing.wait().unwrap();
    assert_eq!(db.capacities(), ["5Gi", "5Gi"]);
}

#[test]
fn a_volume_that_needs_its_pod_restarted_is_named_and_ends_the_wait() {
    let db = Database::new(Home::FixedName);
    let set = |size| with_resizer(db.manifest(size), "on-restart");
    db.up(set("1Gi")).unwrap();
    let before = db.pods_and_claims();
    db.resource.with_timeout(30.0).up(set("5Gi")).unwrap();
    let warning = db.resource.wait_for_message("data-db-1 needs its pod restarted").text;
    assert!(warning.contains("kubectl delete pod db-1"), "{warning}");
    assert_eq!(db.pods_and_claims(), before);
    assert_eq!(db.template_size(), "5Gi");
}

#[test]
fn a_size_that_the_driver_cannot_give_can_be_corrected() {
    let db = Database::new(Home::FixedName);
    let set = |size| with_resizer(db.manifest(size), "at-most:10Gi");
    db.up(set("1Gi")).unwrap();
    db.up(set("5000Gi")).failed(&["can't grow", "5000Gi", "at-most:10Gi"]);
    db.up(set("5Gi")).unwrap();
    assert_eq!(db.capacities(), ["5Gi", "5Gi"]);
}

#[test]
fn a_rollback_keeps_the_grown_size() {
    let homes = [Home::FixedName, Home::Release(Tool::Helm3), Home::Release(Tool::Helm4)];
    in_each(&homes, |mut db| {
        let is_atomic = db.home == Home::Release(Tool::Helm4);
        db.release_inputs = json!({"atomic": is_atomic});
        let set = |size, image| {
            with_image(db.manifest(size), image).annotated("pulumi.com/rollbackOnFailure", "true")
        };
        db.up(set("1Gi", "postgres:1")).unwrap();
        let claims = db.uids(PVC);
        let words = if is_atomic { "since atomic is set" } else { "rollbackOnFailure is set" };
        db.up(set("5Gi", "testbed/invalid-name")).failed(&[words]);
        assert_eq!(image_of(&db.live()["spec"]["template"]), "postgres:1");
        assert_eq!(db.template_size(), "5Gi");

        // The user takes the whole change back, and later changes something else.
        db.resource.refresh().unwrap();
        db.up(set("1Gi", "postgres:1").with(json!({"metadata": {"labels": {"a": "b"}}}))).unwrap();
        db.resource.wait_for_message("Put 5Gi in the program");
        assert_eq!(db.live()["metadata"]["labels"]["a"], "b");
        assert_eq!(db.capacities(), ["5Gi", "5Gi"]);
        assert_eq!(db.uids(PVC), claims);
    });
}

#[test]
fn a_pod_below_a_partition_keeps_its_revision() {
    let db = Database::new(Home::FixedName);
    let set = |size, image| {
        let strategy = json!({"rollingUpdate": {"partition": 1}});
        with_image(db.manifest(size), image).with(json!({"spec": {"updateStrategy": strategy}}))
    };
    db.up(set("1Gi", "postgres:1")).unwrap();
    db.up(set("1Gi", "postgres:2")).unwrap();
    let before = db.pods_and_claims();
    db.up(set("5Gi", "postgres:2")).unwrap();
    assert_eq!(db.pods_and_claims(), before);

    db.bed.delete("v1", "Pod", "db-0");
    let new_pod = testbed::eventually("a new pod", || {
        db.bed.get("v1", "Pod", "db-0").filter(|pod| pod["metadata"]["uid"] != before[0]["db-0"])
    });
    assert_eq!(image_of(&new_pod), "postgres:1");
}

#[test]
fn a_restart_that_is_due_outlasts_the_new_uid() {
    let mut db = Database::new(Home::Release(Tool::Helm3));
    let settings = |level: &str| {
        objects::config_map("settings", json!({"level": level}))
            .annotated("pulumi.com/restartConsumers", "true")
    };
    let [small, large] = ["1Gi", "5Gi"].map(|size| {
        let mut set = db.manifest(size);
        set["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "settings"}}]);
        set
    });
    let config = db.provider.resource("settings");
    config.up(settings("first")).unwrap();
    db.up(small).unwrap();

    db.next_run();
    config.on(&db.provider).up(settings("second")).unwrap();
    db.up(large.clone()).unwrap();
    db.provider.shut_down();
    let annotations = &db.live()["spec"]["template"]["metadata"]["annotations"];
    assert!(annotations["kubectl.kubernetes.io/restartedAt"].is_string(), "{annotations}");

    db.next_run();
    assert_eq!(db.resource.refresh().unwrap().unwrap().change, Change::Same);
    assert_eq!(config.on(&db.provider).up(settings("second")).unwrap(), Change::Same);
    assert_eq!(db.up(large).unwrap(), Change::Same);
}
