//! Helm's `sql` driver, against PostgreSQL.

use testbed::Postgres;

use super::chart_tests::{test_pod, tested};
use super::crds::{crd, live_crd, widget, widget_fields};
use super::*;

const PVC: &str = "PersistentVolumeClaim";
const CONNECTION: &str = "HELM_DRIVER_SQL_CONNECTION_STRING";

/// Goes on with another plugin process, whose records are in the database.
fn next_run(rig: &mut Rig, database: &Postgres) {
    let config = json!({"helmReleaseSettings": {"driver": "sql"}});
    rig.provider = Launch::new(&rig.bed)
        .tools(&[rig.helm])
        .env(CONNECTION, &database.url)
        .config(config)
        .start();
    rig.release = rig.release.on(&rig.provider);
}

/// The status of each revision, as the user's own Helm reads it from the database.
fn history(rig: &Rig, database: &Postgres) -> Vec<String> {
    let mut helm = rig.helm(&["history", "web", "--output=json"]);
    let output = helm.env("HELM_DRIVER", "sql").env(CONNECTION, &database.url).output().unwrap();
    let history: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_default();
    history.iter().map(|revision| revision["status"].as_str().unwrap().into()).collect()
}

/// Runs the test with a database, and with this Helm or, in a full run, with each.
fn with_database(helm: Tool, test: impl Fn(Rig, &Postgres)) {
    let database = Postgres::start();
    for helm in HELMS.into_iter().filter(|each| *each == helm || testbed::is_full_run()) {
        let mut rig = Rig::new(helm);
        next_run(&mut rig, &database);
        test(rig, &database);
    }
}

fn claim(name: &str) -> Value {
    objects::object("v1", PVC, name).with(json!({"spec": {
        "storageClassName": "testbed",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }}))
}

#[track_caller]
fn assert_kept(rig: &Rig, claim: &str) {
    let live = rig.bed.get("v1", PVC, claim).expect("the claim has gone");
    assert!(live["metadata"]["deletionTimestamp"].is_null(), "{live}");
    assert!(live["metadata"]["annotations"]["helm.sh/resource-policy"].is_null(), "{live}");
}

#[test]
fn a_release_lives_in_the_database_and_its_options_hold_and_stay_off_the_cluster() {
    with_database(Tool::Helm4, |mut rig, database| {
        let skipped = |object: Value| object.annotated("pulumi.com/skipAwait", "true");
        rig.template("lazy", skipped(objects::deployment("lazy", "testbed/never-ready")));
        rig.template("smoke", test_pod());
        write(&rig.chart, "crds/a.yaml", manifest(&[skipped(crd(&rig, "Widget", &["size"]))]));
        let filter = write_script(&rig.chart, "../filter", "sed s/nginx/filtered/");
        let first = tested("nginx", "testbed/complete").with(json!({"postrender": filter}));
        rig.up(first.clone()).unwrap();
        assert_eq!(history(&rig, database), ["deployed"]);
        assert!(rig.bed.list("v1", "Secret").is_empty());
        assert_eq!(rig.values()["image"], "filtered");
        assert_eq!(
            rig.bed.get("apps/v1", "Deployment", "app").unwrap()["status"]["readyReplicas"],
            1
        );
        assert_eq!(rig.bed.get("v1", "Pod", "smoke").unwrap()["status"]["phase"], "Succeeded");
        for live in [rig.bed.get("apps/v1", "Deployment", "lazy"), live_crd(&rig, "widgets")] {
            assert!(!live.unwrap().to_string().contains("pulumi.com"));
        }
        assert!(rig.release.refresh().unwrap().is_some_and(|drift| drift.paths.is_empty()));
        assert_eq!(rig.up(first).unwrap(), Change::Same);

        write(&rig.chart, "crds/a.yaml", manifest(&[crd(&rig, "Widget", &["colour", "size"])]));
        next_run(&mut rig, database);
        let more =
            json!({"atomic": true, "reuseValues": true, "pulumiOptions": {"upgradeCrds": true}});
        let second = tested("nginx:2", "testbed/crash").with(more);
        rig.release.preview(rig.inputs(second.clone())).unwrap();
        rig.release.wait_for_message("(upgradeCrds)");
        rig.release.wait_for_message("run the test hooks smoke");
        rig.up(second).failed(&["no answer from app:80", "rolled back to revision 1"]);
        assert_eq!(widget_fields(&rig), ["colour", "size"]);
        assert_eq!(rig.values()["image"], "filtered");
        assert_eq!(history(&rig, database), ["superseded", "superseded", "deployed"]);

        rig.release.destroy().unwrap();
        assert!(
            history(&rig, database).is_empty() && rig.uid("v1", "ConfigMap", "settings").is_none()
        );
    });
}

#[test]
fn helm_deletes_no_data_that_the_program_has_not_asked_to_lose() {
    with_database(Tool::Helm3, |mut rig, database| {
        let templates = json!([{"metadata": {"name": "disk"}, "spec": claim("disk")["spec"]}]);
        let set = objects::deployment("app", "nginx").with(json!({"kind": "StatefulSet", "spec": {
            "replicas": 1,
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            "volumeClaimTemplates": templates,
        }}));
        rig.template("app", set);
        rig.template("orders", claim("orders"));
        rig.template("cache", hook(claim("cache"), "pre-install,pre-upgrade"));
        rig.up(json!({})).unwrap();
        rig.bed.patch("apps/v1", "StatefulSet", "app", json!({"spec": {"replicas": 2}}));
        testbed::until("the claims to be bound", || {
            let claims = rig.bed.list("v1", PVC);
            claims.len() == 4 && claims.iter().all(|claim| claim["status"]["phase"] == "Bound")
        });
        rig.release.diff(rig.inputs(json!({"name": "other"}))).failed(&["orders", "guardData"]);

        rig.template("orders", objects::config_map("orders", json!({})));
        next_run(&mut rig, database);
        rig.up(json!({})).failed(&["scale StatefulSet", "replicas: 2"]);
        rig.bed.patch("apps/v1", "StatefulSet", "app", json!({"spec": {"replicas": 1}}));
        rig.up(json!({})).failed(&["the hook PersistentVolumeClaim", "cache"]);
        let without_hooks = json!({"disableCRDHooks": true});
        let guarded = without_hooks.clone().with(json!({"pulumiOptions": {"guardData": true}}));
        rig.release.preview(rig.inputs(guarded)).failed(&["orders", "guardData is true"]);
        assert_eq!(history(&rig, database), ["deployed"]);

        rig.up(without_hooks).unwrap();
        assert_kept(&rig, "orders");
        assert!(rig.release.warnings().concat().contains("orders"));
        next_run(&mut rig, database);
        rig.release.destroy().unwrap();
        assert_kept(&rig, "orders");
        assert!(rig.release.warnings().concat().contains("an earlier upgrade has left it"));
    });
}

#[test]
fn a_release_of_which_nothing_runs_fails_and_atomic_leaves_its_data() {
    with_database(Tool::Helm3, |mut rig, database| {
        let lax = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}});
        rig.template("app", objects::deployment("app", "{{ .Values.image }}").with(lax));
        let broken = image("testbed/invalid-name").with(json!({"atomic": true}));
        rig.up(broken.clone()).failed(&["Deployment", "was uninstalled"]);
        assert!(history(&rig, database).is_empty() && rig.release.tracked().is_none());

        rig.up(json!({})).unwrap();
        rig.template("orders", claim("orders"));
        next_run(&mut rig, database);
        rig.up(broken).failed(&["Deployment", "rolled back to revision 1"]);
        assert_kept(&rig, "orders");
        assert_eq!(rig.values()["image"], "nginx");

        // Without `atomic`, Helm's record says `deployed`. A refresh must not take that for a success.
        fs::remove_file(rig.chart.join("templates/orders.yaml")).unwrap();
        next_run(&mut rig, database);
        for _ in 0..2 {
            rig.up(image("testbed/invalid-name")).failed(&["Deployment"]);
            rig.release.refresh().unwrap();
        }
    });
}

#[test]
fn neither_a_cleanup_nor_a_hook_of_a_rollback_or_an_uninstall_deletes_data() {
    with_database(Tool::Helm3, |mut rig, database| {
        rig.template("cache", hook(claim("cache"), "pre-install,pre-rollback,pre-delete"));
        rig.up(json!({})).unwrap();
        testbed::until("the claim to be bound", || {
            rig.bed.get("v1", PVC, "cache").unwrap()["status"]["phase"] == "Bound"
        });

        rig.template("orders", claim("orders"));
        rig.template("extra", objects::config_map("extra", json!({})));
        rig.template("check", hook(job("check", "testbed/crash"), "post-upgrade"));
        next_run(&mut rig, database);
        let refusal = ["the hook PersistentVolumeClaim", "cache"];
        rig.up(json!({"cleanupOnFail": true, "atomic": true})).failed(&refusal);
        assert!(rig.uid("v1", "ConfigMap", "extra").is_none());
        assert_kept(&rig, "orders");

        next_run(&mut rig, database);
        rig.release.destroy().failed(&refusal);
        assert_kept(&rig, "cache");
    });
}

#[test]
fn helm_gives_no_crd_a_schema_that_would_prune_a_field() {
    with_database(Tool::Helm3, |mut rig, database| {
        rig.template("app", crd(&rig, "Widget", &["colour", "size"]));
        rig.up(json!({})).unwrap();
        rig.bed.apply(widget(&rig, "theirs", json!({"colour": "red"})));

        rig.template("app", crd(&rig, "Widget", &["size"]));
        next_run(&mut rig, database);
        let refusal = ["spec.colour from Widget", "theirs", "guardData: false"];
        rig.release.preview(rig.inputs(json!({}))).failed(&refusal);
        rig.up(json!({})).failed(&refusal);
        assert_eq!(widget_fields(&rig), ["colour", "size"]);
    });
}

#[test]
fn a_cleanup_leaves_the_objects_of_an_upgrade_that_has_got_ahead_of_ours() {
    with_database(Tool::Helm3, |rig, database| {
        fs::remove_file(rig.chart.join("templates/app.yaml")).unwrap();
        rig.up(json!({})).unwrap();
        rig.template("extra", objects::config_map("extra", json!({})));
        rig.template("hook", hook(job("hook", "testbed/complete-when:go"), "post-upgrade"));

        let hold = r#"case "$*" in *--dry-run*) ;; upgrade*) : > held; until [ -e go ]; do sleep 0.1; done ;; esac"#;
        let script = format!("{hold}\nexec '{}' \"$@\"", rig.helm.program("helm").display());
        let held_helm = write_script(rig.provider.scratch(), "held-helm", &script);
        let config = json!({"helmPath": held_helm, "helmReleaseSettings": {"driver": "sql"}});
        let slow = Launch::new(&rig.bed).env(CONNECTION, &database.url).config(config).start();
        let ours = rig.release.on(&slow).start_up(rig.inputs(json!({"cleanupOnFail": true})));
        testbed::until("our Helm to start", || slow.scratch().join("held").exists());

        let mut theirs = rig.helm(&["upgrade", "web", "CHART"]);
        theirs.env("HELM_DRIVER", "sql").env(CONNECTION, &database.url);
        let theirs = crate::harness::in_background(move || theirs.output().unwrap());
        rig.bed.wait_for("batch/v1", "Job", "hook");
        write(slow.scratch(), "go", "");
        ours.wait().failed(&["in progress"]);
        rig.bed.signal("go");
        assert!(theirs.wait().status.success());
        assert!(rig.uid("v1", "ConfigMap", "extra").is_some());
    });
}
