//! The guides in `docs/guides`: their TypeScript, their commands and the output that they show.
//!
//! Each operation on a TypeScript program is costly, so some guides share a stack.

mod page;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Bed, Plugin, Tool, WebServer};

use self::page::{Guide, stack_of};
use crate::harness::chart_files::{ChartFiles, pack};
use crate::harness::kubectl;
use crate::harness::objects::{self, With};

fn uids(bed: &Bed, api_version: &str, kind: &str) -> Vec<Value> {
    bed.list(api_version, kind).iter().map(|object| object["metadata"]["uid"].clone()).collect()
}

fn deployment_spec(bed: &Bed, name: &str) -> Value {
    bed.get("apps/v1", "Deployment", name).unwrap()["spec"].take()
}

fn image_of(bed: &Bed, deployment: &str) -> Value {
    deployment_spec(bed, deployment)["template"]["spec"]["containers"][0]["image"].take()
}

#[test]
fn the_typescript_of_every_guide_passes_the_type_checker() {
    let project = testbed::scratch_dir("guides");
    let packages = Tool::NodeSdks.dir().join("node_modules");
    symlink(&packages, project.join("node_modules")).unwrap();
    let mut modules = Vec::new();
    for entry in fs::read_dir(page::folder()).unwrap() {
        let path = entry.unwrap().path();
        let module = project.join(path.file_name().unwrap()).with_extension("ts");
        let markdown = fs::read_to_string(path).unwrap();
        fs::write(&module, page::first_block(&markdown, "typescript")).unwrap();
        modules.push(module);
    }
    assert_eq!(modules.len(), 11, "a new guide also needs a test that runs it");

    let mut tsc = Command::new(packages.join(".bin/tsc"));
    tsc.current_dir(&project).env("PATH", Tool::path_with(&[Tool::Node]));
    tsc.args("--strict --noEmit --skipLibCheck --target es2022 --module nodenext".split(' '));
    let output = tsc.args(modules).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

/// `cli::install` and `cli::pin` test the commands that choose the plugin.
#[test]
fn a_stack_from_go_previews_no_change() {
    let bed = Bed::new();
    let guide = Guide::read(&bed, "switching-a-team");
    let stack = stack_of(&bed, &[&guide]);
    stack.plugin(Plugin::Go).up().ok();

    let preview = guide.follow(stack.plugin(Plugin::Ours), "Try it on your machine");
    guide.assert_shown("Try it on your machine", preview.ok().assert_no_changes());
}

#[test]
fn a_production_stack_rotates_a_secret_undoes_drift_rolls_back_and_guards_data() {
    let bed = Bed::new();
    let production = Guide::read(&bed, "production-settings")
        .replacing("example.com/web:typo", "testbed/pull-error");
    let drift = Guide::read(&bed, "nightly-drift");
    let stack = stack_of(&bed, &[&production, &drift]);
    let claim = r#"new k8s.core.v1.PersistentVolumeClaim("uploads", {
        metadata: { name: "uploads" },
        spec: { accessModes: ["ReadWriteOnce"], storageClassName: "testbed", resources: { requests: { storage: "10Gi" } } },
    });"#;
    production.edit(&stack, "const config", &format!("{claim}\nconst config"));
    production.follow(&stack, "Deploy it").ok();

    let replica_sets = uids(&bed, "apps/v1", "ReplicaSet").len();
    let rotation = production.follow(&stack, "Rotate a secret");
    assert_eq!(rotation.ok().changes(), ["update login", "update web"]);
    assert_eq!(uids(&bed, "apps/v1", "ReplicaSet").len(), replica_sets + 1);

    drift.follow(&stack, "Scale by hand").ok();
    drift.assert_shown("Find drift", drift.follow(&stack, "Find drift").failed(&["replicas"]));
    assert_eq!(deployment_spec(&bed, "api")["replicas"], 3);
    drift.follow(&stack, "Undo drift").ok();
    assert_eq!(deployment_spec(&bed, "api")["replicas"], 1);
    drift.follow(&stack, "Find drift").ok();

    // The image never arrives, so a shorter grace period only saves the test two minutes.
    let option = r#""pulumi.com/rollbackOnFailure""#;
    production.edit(&stack, option, &format!(r#""pulumi.com/graceSeconds": "5", {option}"#));
    let rollout = production.follow(&stack, "Roll back");
    production.assert_shown("Roll back", rollout.failed(&["cannot pull"]));
    assert_eq!(image_of(&bed, "web"), "example.com/web:1.4");

    let destroy = production.follow(&stack, "Guard data");
    production.assert_shown("Guard data", destroy.failed(&["would delete PersistentVolumeClaim"]));
    let claim = bed.get("v1", "PersistentVolumeClaim", "uploads").unwrap();
    assert!(claim["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_disk_grows_and_a_failed_migration_holds_back_the_rollout() {
    let bed = Bed::new();
    let class = format!("testbed-{}", bed.namespace);
    bed.apply(
        objects::object("storage.k8s.io/v1", "StorageClass", &class)
            .with(json!({"provisioner": "testbed.example.com", "allowVolumeExpansion": true})),
    );
    let database = Guide::read(&bed, "database").replacing("expandable", &class);
    // No container runs here, so the image says how the migration ends.
    let migrations = Guide::read(&bed, "migrations").replacing(
        "`example.com/migrate:${version}`",
        r#"version === "1.4" ? "testbed/complete" : "testbed/crash",
           env: [{ name: "LOG", value: 'ERROR: column "paid" already exists' }]"#,
    );
    let stack = stack_of(&bed, &[&database, &migrations]);
    stack.up().ok();

    let database_pod = || bed.get("v1", "Pod", "db-0").unwrap()["metadata"]["uid"].take();
    let first_pod = database_pod();
    database.apply_diff(&stack, "Grow the disk");
    database.assert_shown("Grow the disk", stack.preview().ok());

    // This update also grows the disk.
    let jobs = || uids(&bed, "batch/v1", "Job");
    let completed = jobs();
    migrations.follow(&stack, "Rerun a Job").ok();
    assert!(matches!(&jobs()[..], [job] if !completed.contains(job)));
    let claim = bed.get("v1", "PersistentVolumeClaim", "data-db-0").unwrap();
    assert_eq!(claim["status"]["capacity"]["storage"], "5Gi");
    assert_eq!(database_pod(), first_pod);

    migrations.apply_diff(&stack, "Release a version");
    migrations.assert_shown("Release a version", stack.up().failed(&["exited with code 1"]));
    let failed = jobs();
    stack.up().failed(&["exited with code 1"]);
    assert!(jobs().iter().any(|job| !failed.contains(job)), "the failed Job runs again");
    assert_eq!(image_of(&bed, "web"), "example.com/web:1.4");

    database.apply_diff(&stack, "See a mistake refused");
    database.assert_shown("See a mistake refused", stack.preview().failed(&["data-db-0"]));
}

#[test]
fn an_update_waits_for_an_operators_secret_and_keeps_it_secret() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    bed.apply(objects::crd(&group, "Database"));
    let guide = Guide::read(&bed, "operator-secret").replacing("db.example.com", &group);
    let stack = stack_of(&bed, &[&guide]);

    let mut running = stack.start(&["up"]);
    let api_version = format!("{group}/v1");
    bed.wait_for(&api_version, "Database", "orders");
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    bed.patch_status(&api_version, "Database", "orders", status);
    running.wait_for_message("to exist");
    let secret = objects::object("v1", "Secret", "orders-app");
    bed.apply_as("operator", secret.with(json!({"stringData": {"password": "hunter2"}})));
    let up = running.wait();

    guide.assert_shown("Deploy it", up.ok());
    assert_eq!(stack.outputs()["password"], "hunter2");
    let visible = up.output() + &stack.state().to_string();
    assert!(!visible.contains("hunter2") && !visible.contains("aHVudGVyMg"));
    assert!(bed.writes().iter().all(|write| !write.uri.contains("/secrets")));
}

/// Serves two versions of the chart `web`, which has a hook. The second has a new image, and drops a Service.
fn chart_repository() -> WebServer {
    let mut repository = ChartFiles::default();
    for (version, tag) in [("1.4.0", "1.4"), ("1.5.0", "1.5")] {
        let hook = objects::config_map("{{ .Release.Name }}-hook", json!({}))
            .annotated("helm.sh/hook", "post-install");
        let app = objects::deployment("{{ .Release.Name }}", &format!("example.com/web:{tag}"));
        let mut app = app.with(json!({"spec": {"replicas": "REPLICAS"}}));
        app["spec"]["template"]["spec"]["containers"][0]["name"] = json!("web");
        let app = app.to_string().replace(r#""REPLICAS""#, " {{ .Values.replicas }} ");
        let mut files = vec![
            ("Chart.yaml".into(), format!("{{apiVersion: v2, name: web, version: {version}}}")),
            ("values.yaml".into(), "replicas: 1".into()),
            ("templates/app.yaml".into(), app),
            ("templates/hook.yaml".into(), hook.to_string()),
        ];
        if version == "1.4.0" {
            let metrics = objects::service("{{ .Release.Name }}-metrics");
            files.push(("templates/metrics.yaml".into(), metrics.to_string()));
        }
        repository.push("web", version, &pack("web", &files));
    }
    WebServer::start(None, move |request| repository.answer(request))
}

#[test]
fn only_a_release_runs_hooks_and_its_preview_shows_a_new_chart() {
    let bed = Bed::new();
    let repository = chart_repository();
    let read =
        |name| Guide::read(&bed, name).replacing("https://charts.example.com", &repository.url);
    let choosing = read("chart-or-release");
    let reviewing = read("reviewing-a-pull-request");
    let stack = stack_of(&bed, &[&choosing, &reviewing]);

    choosing.assert_shown("Compare them", stack.up().ok());
    for (name, is_release) in [("blog", true), ("wiki", false)] {
        assert_eq!(deployment_spec(&bed, name)["replicas"], 2);
        let record = bed.get("v1", "Secret", &format!("sh.helm.release.v1.{name}.v1"));
        assert_eq!(record.is_some(), is_release, "{name}");
        let hook = bed.get("v1", "ConfigMap", &format!("{name}-hook"));
        assert_eq!(hook.is_some(), is_release, "{name}");
    }

    let writes = bed.writes().len();
    reviewing.apply_diff(&stack, "Preview the change");
    let preview = reviewing.follow(&stack, "Preview the change");
    reviewing.assert_shown("Preview the change", preview.ok());
    assert_eq!(preview.changes(), ["update web"]);
    assert_eq!(bed.writes().len(), writes);
}

#[test]
fn a_namespace_is_adopted_and_a_resource_is_renamed_and_moved() {
    let bed = Bed::new();
    kubectl(&bed, &["create", "service", "clusterip", "web", "--tcp=80:8080"]);
    let as_in_the_guide =
        r#"{"metadata": {"labels": null}, "spec": {"ports": [{"port": 80, "targetPort": 8080}]}}"#;
    kubectl(&bed, &["patch", "service", "web", "--type=merge", "--patch", as_in_the_guide]);
    let service = bed.get("v1", "Service", "web");
    let guide = Guide::read(&bed, "adopting-a-namespace")
        .replacing("--out imported.ts", "--generate-code=false")
        .replacing("pulumi-resource-kubernetes", &format!("'{}'", Plugin::Ours.path().display()));
    let stack = stack_of(&bed, &[&guide]);
    // An import needs a language host, and the test bed has only YAML's. The module `imports` tests the generated code.
    stack.write("Pulumi.yaml", "name: app\nruntime: yaml\n");
    stack.tools(&[Tool::PulumiYaml]).env("PULUMI_IGNORE_AMBIENT_PLUGINS", "false");
    guide.assert_shown("Import the objects", guide.follow(&stack, "Import the objects").ok());

    let urn_of = |name: &str| stack.resource(name)["urn"].as_str().unwrap().to_owned();
    let imported_name = format!("{}-web-service", bed.namespace);
    guide.edit(&stack, &imported_name, "storefront");
    guide.follow(stack.env("urn", urn_of(&imported_name)), "Rename or move a resource").ok();
    stack.preview().ok().assert_no_changes();

    stack.run(&["stack", "init", "other", "--no-select"]).ok();
    stack.run(&["state", "move", "--dest", "other", &urn_of("storefront")]).ok();
    let moved = stack.run(&["stack", "export", "--stack", "other"]);
    assert!(moved.ok().stdout.contains("::storefront"));
    assert_eq!(bed.get("v1", "Service", "web"), service);
}

#[test]
fn a_preview_finds_an_api_that_an_upgrade_removes() {
    let bed = Bed::old();
    let guide = Guide::read(&bed, "upgrading-kubernetes");
    let preview = guide.follow(&stack_of(&bed, &[&guide]), "Run the check");
    guide.assert_shown("Run the check", preview.failed(&["use policy/v1"]));
}

#[test]
fn the_recovery_from_a_killed_run_adopts_its_deployment() {
    let bed = Bed::new();
    let guide = Guide::read(&bed, "killed-run")
        .replacing("minReadySeconds: 60,", "")
        .replacing("example.com/worker:1.4", "testbed/ready-when:go");
    let stack = stack_of(&bed, &[&guide]);
    stack.start(&["up"]).wait_for_message("0 of 1 replica").kill_with_plugins().wait().failed(&[]);
    let created = uids(&bed, "apps/v1", "Deployment");
    bed.signal("go");

    guide.assert_shown("Recover", guide.follow(&stack, "Recover").ok());
    assert_eq!(uids(&bed, "apps/v1", "Deployment"), created);
    assert_eq!(stack.resource("worker")["outputs"]["metadata"]["uid"], created[0]);
}
