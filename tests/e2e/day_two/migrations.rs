//! With `restartConsumers`, new config, a migration and a rollout stay in order.

use serde_json::{Value, json};
use testbed::{Bed, Stack, Tool};

use super::restarts::{assert_says, consumer, restarting, restarts, rollouts, settings};
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch, Provider, Resource, UNKNOWN};
use crate::manifests::releases::{Rig, job};

fn deployment(bed: &Bed, name: &str) -> Value {
    bed.get("apps/v1", "Deployment", name).unwrap()
}

fn is_restarted(bed: &Bed, name: &str) -> bool {
    deployment(bed, name)["spec"]["template"]["metadata"]["annotations"].is_object()
}

/// A consumer that a resource of another stack has created. Client-side apply leaves no sign of which stack.
fn create_in_other_stack(bed: &Bed, name: &str) {
    let provider = Launch::new(bed).config(json!({"enableServerSideApply": false})).start();
    provider.resource(name).up(consumer("Deployment", name)).unwrap();
}

#[test]
fn a_workload_waits_for_its_migration_and_rolls_once() {
    let bed = Bed::new();
    let mut migration = job("migrate", "testbed/complete");
    migration["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    let web = consumer("Deployment", "web").to_string().replace("nginx", "web:1");
    let resource = |object: Value, depends_on: &[&str]| json!({"type": objects::token(&object), "properties": object, "options": {"dependsOn": depends_on}});
    let program = json!({"resources": {
        "settings": resource(restarting(settings("first")), &[]),
        "migrate": resource(migration, &["${settings}"]),
        "web": resource(web.parse().unwrap(), &["${migrate}"]),
    }});
    let stack = Stack::yaml(&bed, &program.to_string());
    stack.up().ok();
    bed.apply(consumer("Deployment", "outside"));
    create_in_other_stack(&bed, "theirs");

    let before = deployment(&bed, "web");
    stack.edit("first", "second").edit("web:1", "web:2").edit("testbed/complete", "testbed/crash");
    let up = restarts(&bed, &["outside"], &["web", "theirs"], || stack.up());
    let warnings = up.failed(&["BackoffLimitExceeded"]).warnings().concat();
    assert_says(&warnings, &["ended without restarting", "deployment/theirs deployment/web"]);
    assert_eq!(deployment(&bed, "web"), before);

    stack.edit("testbed/crash", "testbed/complete");
    restarts(&bed, &["web"], &["outside"], || stack.up()).ok();
    assert!(is_restarted(&bed, "theirs") && !is_restarted(&bed, "web"));
    assert_eq!([rollouts(&bed, "web"), rollouts(&bed, "outside")], [2, 2]);
    stack.up().ok().assert_no_changes();

    // New config alone restarts the workload in its own step, and the finished Job draws no warning.
    let preview = stack.edit("second", "third").preview();
    assert_eq!(preview.ok().changes(), ["update settings", "update web"]);
    let up = restarts(&bed, &["web", "outside"], &[], || stack.up());
    assert_eq!((up.ok().changes(), up.warnings()), (preview.changes(), vec![]));
    assert_eq!(rollouts(&bed, "web"), 3);
}

/// The ConfigMap, and `web`, which the same provider has created.
fn settings_and_web(bed: &Bed, config: Value) -> (Resource, Resource) {
    let provider = Provider::start(bed);
    let (settings, web) = (provider.resource("settings"), provider.resource("web"));
    settings.up(config).unwrap();
    web.up(consumer("Deployment", "web")).unwrap();
    assert_eq!(settings.warnings(), [""; 0]);
    (settings, web)
}

#[test]
fn the_end_of_a_run_restarts_only_what_may_have_no_step_and_ctrl_c_restarts_nothing() {
    let bed = Bed::new();
    let (config, web) = settings_and_web(&bed, restarting(settings("first")));
    create_in_other_stack(&bed, "theirs");
    let inputs = restarting(settings("second"));

    let provider = Provider::start(&bed);
    config.on(&provider).up(inputs.clone()).unwrap();
    provider.cancel();
    provider.shut_down();
    assert_says(&config.on(&provider).warnings().concat(), &["deployment/theirs deployment/web"]);
    assert!(!is_restarted(&bed, "theirs") && !is_restarted(&bed, "web"));

    // This is what `--target` does, or the failure of a resource of another provider.
    let provider = Provider::start(&bed);
    assert_eq!(config.on(&provider).up(inputs.clone()).unwrap(), Change::Update);
    provider.shut_down();
    assert_says(&config.on(&provider).warnings().concat(), &["restart deployment/web"]);
    assert!(is_restarted(&bed, "theirs") && !is_restarted(&bed, "web"));

    // A workload that the engine has come to before the ConfigMap does not depend on it.
    let provider = Provider::start(&bed);
    assert_eq!(web.on(&provider).up(consumer("Deployment", "web")).unwrap(), Change::Same);
    restarts(&bed, &["web"], &[], || config.on(&provider).up(inputs.clone()).unwrap());
    assert_eq!(config.on(&Provider::start(&bed)).up(inputs).unwrap(), Change::Same);
    assert_eq!(rollouts(&bed, "theirs"), 2);
}

#[test]
fn a_workload_that_a_run_has_come_to_is_held_back_although_its_field_manager_names_no_stack() {
    let bed = Bed::new();
    let run = || Launch::new(&bed).config(json!({"enableServerSideApply": false})).start();
    let provider = run();
    let config = provider.resource("settings");
    config.up(settings("first")).unwrap();
    let web = provider.resource("web");
    web.up(consumer("Deployment", "web")).unwrap();
    bed.apply(consumer("Deployment", "imported"));
    let imported = provider.resource("imported").with_token("kubernetes:apps/v1:Deployment");
    let id = format!("{}/imported", bed.namespace);
    let imported_inputs = imported.import(&id).unwrap().unwrap().inputs;
    create_in_other_stack(&bed, "theirs");
    let whole_program = |level| {
        let provider = run();
        let changes = [
            config.on(&provider).up(restarting(settings(level))).unwrap(),
            web.on(&provider).up(consumer("Deployment", "web")).unwrap(),
            imported.on(&provider).up(imported_inputs.clone()).unwrap(),
        ];
        provider.shut_down();
        changes
    };
    restarts(&bed, &[], &["web", "imported", "theirs"], || whole_program("first"));
    assert_eq!(web.on(&run()).refresh().unwrap().unwrap().change, Change::Same);
    assert_eq!(imported.on(&run()).refresh().unwrap().unwrap().change, Change::Same);

    // A migration of another provider fails, so the engine comes to no workload.
    let provider = run();
    config.on(&provider).up(restarting(settings("second"))).unwrap();
    provider.shut_down();
    let warnings = config.on(&provider).warnings().concat();
    assert_says(&warnings, &["restart deployment/imported deployment/web -n"]);
    assert!(!is_restarted(&bed, "web") && !is_restarted(&bed, "imported"));
    assert!(is_restarted(&bed, "theirs"));

    restarts(&bed, &["web", "imported"], &[], || whole_program("second"));
    assert_eq!(whole_program("second"), [Change::Same; 3]);
}

#[test]
fn a_workload_of_a_release_is_held_back_until_the_engine_has_come_to_the_release() {
    let mut rig = Rig::new(Tool::Helm3);
    let shared = |level| restarting(objects::config_map("shared", json!({"level": level})));
    let worker = consumer("Deployment", "worker").to_string().replace("settings", "shared");
    rig.template("worker", worker.parse().unwrap());
    let config = rig.provider.resource("shared");
    config.up(shared("first")).unwrap();
    rig.up(json!({})).unwrap();
    rig.provider.shut_down();

    for comes_to_release in [false, true] {
        rig.next_run();
        assert_eq!(config.on(&rig.provider).up(shared("second")).unwrap(), Change::Update);
        if comes_to_release {
            assert_eq!(rig.release.refresh().unwrap().unwrap().change, Change::Same);
            assert_eq!(rig.up(json!({})).unwrap(), Change::Same);
        }
        rig.provider.shut_down();
        assert_eq!(is_restarted(&rig.bed, "worker"), comes_to_release);
    }
}

#[test]
fn the_config_of_a_release_leaves_a_workload_outside_it_to_its_own_step() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.template("worker", consumer("Deployment", "worker"));
    let inputs =
        |level| json!({"values": {"level": level}, "pulumiOptions": {"restartConsumers": true}});
    rig.up(inputs("first")).unwrap();
    let api = rig.provider.resource("api");
    let api_inputs = || consumer("Deployment", "api");
    api.up(api_inputs()).unwrap();

    rig.next_run();
    rig.release.preview(rig.inputs(inputs("second"))).unwrap();
    rig.release.wait_for_message("/api later in the update");
    assert_eq!(api.on(&rig.provider).preview(api_inputs()).unwrap().0, Change::Update);

    // The migration between the two fails, so the engine does not come to the workload.
    rig.next_run();
    restarts(&rig.bed, &["worker"], &["api"], || rig.up(inputs("second")).unwrap());
    rig.provider.shut_down();
    assert_says(&rig.release.warnings().concat(), &["restart deployment/api -n"]);
    assert!(!is_restarted(&rig.bed, "api"));

    rig.next_run();
    assert_eq!(rig.release.refresh().unwrap().unwrap().change, Change::Same);
    for expected in [Change::Update, Change::Same] {
        rig.next_run();
        assert_eq!(rig.up(inputs("second")).unwrap(), expected);
        assert_eq!(api.on(&rig.provider).up(api_inputs()).unwrap(), expected);
        rig.provider.shut_down();
        assert_eq!([rollouts(&rig.bed, "api"), rollouts(&rig.bed, "worker")], [2, 2]);
    }
    assert_eq!(rig.history().len(), 2);
}

#[test]
fn a_restart_stays_due_after_a_failed_rollout_and_settles_after_an_undo() {
    for rolls_back in ["false", "true"] {
        let bed = Bed::new();
        let (config, web) = settings_and_web(&bed, restarting(settings("first")));
        let run = |image: &str| {
            let provider = Provider::start(&bed);
            let mut inputs =
                consumer("Deployment", "web").annotated("pulumi.com/rollbackOnFailure", rolls_back);
            inputs["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
            let config_change = config.on(&provider).up(restarting(settings("second"))).unwrap();
            let web_change = web.on(&provider).up(inputs);
            provider.shut_down();
            web_change.map(|web_change| [config_change, web_change])
        };
        run("testbed/invalid-name").failed(&["testbed/invalid-name"]);
        // The pods of the old template have kept running, with the old data.
        restarts(&bed, &["web"], &[], || run("nginx").unwrap());
        assert_eq!(run("nginx").unwrap(), [Change::Same; 2]);

        // `kubectl rollout undo` takes the annotation of the restart away.
        let undone = json!({"spec": {"template": {"metadata": {"annotations": null}}}});
        bed.patch("apps/v1", "Deployment", "web", undone);
        run("nginx").unwrap();
        assert_eq!(run("nginx").unwrap(), [Change::Same; 2]);
    }
}

#[test]
fn a_patch_that_only_waits_does_not_take_on_a_restart() {
    let bed = Bed::new();
    bed.apply(consumer("Deployment", "operated"));
    let metadata = json!({
        "name": "operated",
        "namespace": "${settings.metadata.namespace}",
        "annotations": {"pulumi.com/waitFor": "ready"},
    });
    let program = json!({"resources": {
        "settings": {"type": "kubernetes:core/v1:ConfigMap", "properties": settings("first")},
        "ready": {"type": "kubernetes:apps/v1:DeploymentPatch", "properties": {"metadata": metadata}},
    }});
    let stack = Stack::yaml(&bed, &program.to_string());
    stack.up().ok();
    let up = stack.edit("first", "second").up();
    assert_says(&up.ok().warnings().concat(), &["kubectl rollout restart deployment/operated"]);
    stack.up().ok().assert_no_changes();
}

#[test]
fn a_create_finishes_a_replacement_that_was_interrupted_after_its_delete() {
    for has_option in [false, true] {
        let bed = Bed::new();
        let inputs = |level| if has_option { restarting(settings(level)) } else { settings(level) };
        let (config, web) = settings_and_web(&bed, inputs("first"));
        bed.apply(consumer("Deployment", "outside"));
        testbed::until("its pod", || deployment(&bed, "outside")["status"]["readyReplicas"] == 1);
        // Ctrl-C has come before the reply to the delete, so the state still has the resource.
        bed.delete("v1", "ConfigMap", "settings");
        assert_eq!(config.on(&Provider::start(&bed)).refresh().unwrap(), None);

        let provider = Provider::start(&bed);
        config.on(&provider).preview(inputs("second")).unwrap();
        assert_eq!(
            web.on(&provider).preview(consumer("Deployment", "web")).unwrap().0,
            Change::Update
        );
        let provider = Provider::start(&bed);
        let config = config.on(&provider);
        assert_eq!(config.up(inputs("second")).unwrap(), Change::Create);
        restarts(&bed, &["web"], &[], || {
            web.on(&provider).up(consumer("Deployment", "web")).unwrap()
        });
        provider.shut_down();
        assert_eq!(is_restarted(&bed, "outside"), has_option);
        let warnings = config.warnings().concat();
        assert_eq!(warnings.contains("restart deployment/outside -n"), !has_option, "{warnings}");
        assert!(!warnings.contains("/web"), "{warnings}");
    }
}

#[test]
fn a_patch_whose_namespace_is_unknown_lists_no_workloads() {
    let bed = Bed::new();
    let patch =
        Provider::start(&bed).resource("patch").with_token("kubernetes:core/v1:ConfigMapPatch");
    let lists = || bed.requests().iter().filter(|request| request.verb == "list").count();
    patch.preview(settings("first").with(json!({"metadata": {"namespace": UNKNOWN}}))).unwrap();
    assert_eq!(lists(), 0);
    patch.preview(settings("first")).unwrap();
    assert_eq!(lists(), 4);
}
