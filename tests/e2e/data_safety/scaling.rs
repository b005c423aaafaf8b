//! A StatefulSet with `whenScaled: Delete` loses a PVC with each replica.

use super::charts::{Chart, deployed_edition, failing_hook};
use super::*;
use crate::harness::{Change, Failed, kubectl};

/// The StatefulSet `db`, whose PVCs are `disk-db-<ordinal>`.
fn set_of(replicas: u32) -> Value {
    let policy = json!({"whenScaled": "Delete"});
    stateful_set("db").with(
        json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy}}),
    )
}

fn with_image(set: Value, image: &str) -> Value {
    set.with(json!({"spec": {"template": objects::template("db", image)}}))
}

fn live_set(bed: &Bed) -> Value {
    bed.get("apps/v1", "StatefulSet", "db").expect("the StatefulSet exists")
}

fn live_replicas(bed: &Bed) -> Value {
    live_set(bed)["spec"]["replicas"].clone()
}

/// Gives the PVC of the second replica.
fn scale_to_two_by_hand(bed: &Bed) -> Original<'_> {
    kubectl(bed, &["scale", "statefulset/db", "--replicas=2"]);
    Original::bound_claim(bed, "disk-db-1")
}

fn new_client_side_run(bed: &Bed) -> Provider {
    Launch::new(bed).config(json!({"enableServerSideApply": false})).start()
}

#[test]
fn an_update_keeps_the_replica_that_a_person_added() {
    #[derive(Debug, PartialEq)]
    enum Update {
        ServerSide,
        ClientSide,
        /// A refresh that stored the person's replicas as old inputs would make the program seem to lower them.
        AfterRefresh,
    }
    for_each_case([Update::ServerSide, Update::ClientSide, Update::AfterRefresh], |update| {
        let bed = Bed::new();
        let start_run = if update == Update::ClientSide { new_client_side_run } else { new_run };
        let db = start_run(&bed).resource("db");
        db.up(set_of(1)).unwrap();
        let second_disk = scale_to_two_by_hand(&bed);
        if update == Update::AfterRefresh {
            db.on(&start_run(&bed)).refresh().unwrap();
        }

        let db = db.on(&start_run(&bed));
        db.up(with_new_label(&set_of(1))).unwrap();
        assert_eq!(live_replicas(&bed), 2);
        second_disk.assert_kept();
        assert_has_new_label(&live_set(&bed));
        assert_said(&db.warnings(), &["replicas"]);

        // The next update does not finish what this one left.
        db.on(&start_run(&bed)).up(set_of(1)).unwrap();
        assert_eq!(live_replicas(&bed), 2);
    });
}

/// The update that fails has already taken over kubectl's fields.
#[test]
fn a_failed_update_and_a_refresh_do_not_make_a_persons_replicas_the_programs() {
    let bed = Bed::new();
    let db = new_run(&bed).resource("db");
    db.up(set_of(1)).unwrap();
    kubectl(&bed, &["patch", "statefulset/db", "--patch", r#"{"spec": {"replicas": 2}}"#]);
    let second_disk = Original::bound_claim(&bed, "disk-db-1");
    let invalid = set_of(1).with(json!({"metadata": {"labels": {"edited": "not valid"}}}));
    in_new_run(&bed, &db).up(invalid).failed(&["not valid"]);

    let refreshed = in_new_run(&bed, &db);
    refreshed.refresh().unwrap();
    assert_said(&refreshed.warnings(), &["replicas: 2"]);
    in_new_run(&bed, &db).up(with_new_label(&set_of(1))).unwrap();
    assert_eq!(live_replicas(&bed), 2);
    second_disk.assert_kept();
}

#[test]
fn the_replica_that_a_person_added_goes_only_with_the_guard_off() {
    let bed = Bed::new();
    let db = new_run(&bed).resource("db");
    db.up(set_of(1)).unwrap();
    let second_disk = scale_to_two_by_hand(&bed);
    let labelled = with_new_label(&set_of(1));

    let loss = claim_in_message(&bed, "disk-db-1");
    in_new_run(&bed, &db).preview(Guard::On.set_on(&labelled)).failed(&[&loss, WAY_OUT]);
    in_new_run(&bed, &db).up(Guard::On.set_on(&labelled)).failed(&[&loss, WAY_OUT]);
    assert_eq!(live_replicas(&bed), 2);

    in_new_run(&bed, &db).up(Guard::Off.set_on(&labelled)).unwrap();
    assert_eq!(live_replicas(&bed), 1);
    second_disk.wait_until_deleted();
}

#[test]
fn a_program_that_lowers_replicas_is_told_which_claims_go() {
    let bed = Bed::new();
    let db = new_run(&bed).resource("db");
    db.up(set_of(2)).unwrap();
    let first_disk = Original::bound_claim(&bed, "disk-db-0");
    let second_disk = Original::bound_claim(&bed, "disk-db-1");

    let db = in_new_run(&bed, &db);
    db.up(set_of(1)).unwrap();
    second_disk.wait_until_deleted();
    first_disk.assert_kept();
    assert_said(&db.warnings(), &[&claim_in_message(&bed, "disk-db-1")]);
}

/// Without `replicas`, the server goes back to its default of one.
#[test]
fn a_guarded_set_refuses_a_program_that_lowers_or_drops_replicas() {
    let bed = Bed::new();
    let db = new_run(&bed).resource("db");
    db.up(Guard::On.set_on(&set_of(3))).unwrap();
    let third_disk = Original::bound_claim(&bed, "disk-db-2");

    let without_replicas = set_of(3).with(json!({"spec": {"replicas": null}}));
    let loss = claim_in_message(&bed, "disk-db-2");
    for smaller in [&without_replicas, &set_of(2)] {
        in_new_run(&bed, &db).preview(Guard::On.set_on(smaller)).failed(&[&loss, WAY_OUT]);
        in_new_run(&bed, &db).up(Guard::On.set_on(smaller)).failed(&[&loss, WAY_OUT]);
        assert_eq!(live_replicas(&bed), 3);
    }

    in_new_run(&bed, &db).up(Guard::Off.set_on(&without_replicas)).unwrap();
    assert_eq!(live_replicas(&bed), 1);
    third_disk.wait_until_deleted();
}

#[test]
fn a_new_image_for_a_guarded_set_that_is_autoscaled_is_no_scale_down() {
    let bed = Bed::new();
    let guarded = Guard::On.set_on(&set_of(3)).annotated("pulumi.com/skipAwait", "true");
    let db = new_client_side_run(&bed).resource("db");
    db.up(guarded.clone()).unwrap();
    autoscale_to_five(&bed);
    let fifth_disk = Original::bound_claim(&bed, "disk-db-4");

    let change = db.on(&new_client_side_run(&bed)).up(with_image(guarded, "postgres:2")).unwrap();
    assert_eq!(change, Change::Update);
    assert_eq!(live_replicas(&bed), 5);
    assert_eq!(live_set(&bed)["spec"]["template"]["spec"]["containers"][0]["image"], "postgres:2");
    fifth_disk.assert_kept();
}

/// Makes the writes of the real autoscaler, which would come to them only after 15 s.
fn autoscale_to_five(bed: &Bed) {
    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 5, "maxReplicas": 9});
    let kind = "HorizontalPodAutoscaler";
    bed.apply(objects::object("autoscaling/v1", kind, "db").with(json!({"spec": spec})));
    let set = bed.path("apps/v1", "StatefulSet", "db");
    let scale = format!("{set}/scale?fieldManager=kube-controller-manager");
    bed.client().merge_patch(&scale, &json!({"spec": {"replicas": 5}})).ok();
    let status = json!({"desiredReplicas": 5, "lastScaleTime": jiff::Timestamp::now().to_string()});
    bed.patch_status("autoscaling/v1", kind, "db", status);
}

#[test]
fn rollback_on_failure_keeps_the_replica_that_the_failed_update_added() {
    let bed = Bed::new();
    let rolling_back = |set: Value| set.annotated("pulumi.com/rollbackOnFailure", "true");
    let db = new_run(&bed).resource("db");
    db.up(rolling_back(set_of(1))).unwrap();

    // A pod fails only once it is scheduled, and so once its PVC is bound.
    let db = in_new_run(&bed, &db);
    db.up(rolling_back(with_image(set_of(2), "testbed/invalid-name"))).unwrap_err();
    assert_eq!(live_replicas(&bed), 2);
    assert_eq!(live_set(&bed)["spec"]["template"]["spec"]["containers"][0]["image"], "postgres:1");
    Original::bound_claim(&bed, "disk-db-1").assert_kept();
    assert_said(&db.warnings(), &["replicas"]);
}

#[test]
fn an_atomic_rollback_keeps_the_replica_that_the_failed_upgrade_added() {
    let bed = Bed::new();
    let chart = Chart::with(&[&set_of(1)]);
    let release = chart.install(&bed);

    chart.set_templates(&[&set_of(2), &failing_hook("post-upgrade")]);
    let release = in_new_run(&bed, &release);
    release.up(chart.inputs("second").with(json!({"atomic": true}))).failed(&["smoke-test"]);
    assert_eq!(live_replicas(&bed), 2);
    assert_eq!(deployed_edition(&bed), "first");
    Original::bound_claim(&bed, "disk-db-1").assert_kept();
    assert_said(&release.warnings(), &["replicas"]);
}

#[test]
fn a_release_keeps_the_replica_that_a_person_added() {
    #[derive(Debug)]
    enum Write {
        Upgrade,
        Repair,
    }
    for_each_case([Write::Upgrade, Write::Repair], |write| {
        let bed = Bed::new();
        let chart = Chart::with(&[&set_of(1)]);
        let release = chart.install(&bed);
        let second_disk = scale_to_two_by_hand(&bed);

        let inputs = match write {
            Write::Upgrade => chart.inputs("second"),
            Write::Repair => {
                // A replica that no update would take back is no drift by itself.
                kubectl(&bed, &["set", "image", "statefulset/db", "*=hotfix"]);
                in_new_run(&bed, &release).refresh().unwrap();
                chart.inputs("first").with(json!({"pulumiOptions": {"repairDrift": true}}))
            }
        };
        let release = in_new_run(&bed, &release);
        release.up(inputs).unwrap();
        assert_eq!(live_replicas(&bed), 2);
        second_disk.assert_kept();
        assert_said(&release.warnings(), &["replicas"]);
    });
}

#[test]
fn a_chart_that_lowers_replicas_is_refused_only_with_the_guard_on() {
    let bed = Bed::new();
    let chart = Chart::with(&[&set_of(2)]);
    let release = chart.install(&bed);
    let second_disk = Original::bound_claim(&bed, "disk-db-1");

    chart.set_templates(&[&set_of(1)]);
    let loss = claim_in_message(&bed, "disk-db-1");
    let guarded = Guard::On.set_on(&chart.inputs("second"));
    in_new_run(&bed, &release).preview(guarded.clone()).failed(&[&loss, WAY_OUT]);
    in_new_run(&bed, &release).up(guarded).failed(&[&loss, WAY_OUT]);
    assert_eq!(live_replicas(&bed), 2);

    let release = in_new_run(&bed, &release);
    release.up(chart.inputs("second")).unwrap();
    assert_eq!(live_replicas(&bed), 1);
    second_disk.wait_until_deleted();
    assert_said(&release.warnings(), &[&loss]);
}
