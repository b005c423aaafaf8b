//! A create that was killed before the engine had stored its object.

use super::*;

/// Starts a create in a plugin of its own, and kills that while it waits.
fn kill_create(bed: &Bed, config: &Value, name: &str, inputs: Value) {
    let provider = Launch::new(bed).config(config.clone()).start();
    let resource = provider.resource(name);
    let creating = resource.start_up(inputs);
    testbed::until("the wait", || !resource.statuses().is_empty());
    provider.process().signal_group(libc::SIGKILL);
    assert!(creating.wait().unwrap_err().partial.is_none());
}

#[test]
fn the_next_up_adopts_what_a_killed_one_created_and_leaves_no_mark() {
    let bed = Bed::new();
    let named = objects::deployment("named", "testbed/ready-when:go");
    let auto = objects::deployment("auto", "testbed/ready-when:go")
        .with(json!({"metadata": {"name": null}}));
    let reader = objects::config_map("reader", json!({"name": "${auto.metadata.name}"}));
    let resources = [("named".into(), named), ("auto".into(), auto), ("reader".into(), reader)];
    let stack = Stack::yaml(&bed, &objects::program(resources));
    stack.env("PULUMI_EXPERIMENTAL", "true");
    let mut up = stack.start(&["up"]);
    testbed::until("both objects", || bed.list("apps/v1", "Deployment").len() == 2);
    up.kill().wait().failed(&[]);
    stack.run(&["cancel", "--yes"]).ok();
    stack.run(&["refresh", "--clear-pending-creates"]).ok();
    let uids = || {
        bed.list("apps/v1", "Deployment")
            .iter()
            .map(|it| it["metadata"]["uid"].clone())
            .collect::<Vec<_>>()
    };
    let before = uids();

    bed.signal("go");
    let preview = stack.run(&["preview", "--save-plan=plan.json"]);
    assert_eq!(preview.ok().changes(), ["create auto", "create named", "create reader"]);
    stack.run(&["up", "--plan=plan.json"]).ok();
    assert_eq!(uids(), before);
    assert!(!json!(bed.list("apps/v1", "Deployment")).to_string().contains("creating"));
    stack.up().ok().assert_no_changes();

    // Now they are the old halves of a replacement.
    let replace =
        |name| stack.run(&["up", "--replace", stack.resource(name)["urn"].as_str().unwrap()]);
    replace("auto").ok();
    assert!(uids().len() == 2 && uids()[0] != before[0]);
    replace("named").failed(&["already exists", "deleteBeforeReplace"]);
}

#[test]
fn an_orphan_gets_todays_inputs_and_is_only_its_own_resources() {
    for is_server_side in [true, false] {
        let (bed, config) = (Bed::new(), json!({"enableServerSideApply": is_server_side}));
        let resource = |name| Launch::new(&bed).config(config.clone()).start().resource(name);
        let stuck = deployment(json!({"image": "testbed/never-ready", "args": ["old"]}));
        kill_create(&bed, &config, "app", stuck.clone());
        let orphan = live(&bed, &stuck)["metadata"]["uid"].clone();

        let mended = deployment(json!({}));
        let id = format!("{}/app", bed.namespace);
        resource("stranger").up(mended.clone()).failed(&["already exists", "pulumi import", &id]);
        resource("app").up(mended.clone()).unwrap();
        let found = live(&bed, &mended);
        assert_eq!(
            (&found["metadata"]["uid"], &container(&found)["args"]),
            (&orphan, &Value::Null)
        );
        assert!(!found.to_string().contains("creating"));

        // A Job's template can't be updated.
        kill_create(&bed, &config, "job", job("testbed/never-ready"));
        resource("job").up(job("testbed/complete")).failed(&["a killed update", "kubectl"]);
        kubectl(&bed, &["delete", "job", "app"]);
        resource("job").up(job("testbed/complete")).unwrap();
    }
}

/// Teleport filters a table by the metadata of its rows, and fails for a table that has none.
#[test]
fn an_orphan_is_found_through_a_proxy_that_refuses_a_table_without_metadata() {
    use testbed::faults::{Fault, Proxy};

    for status in [400, 403, 500] {
        let bed = Bed::new();
        let auto_named =
            |image| objects::deployment("app", image).with(json!({"metadata": {"name": null}}));
        kill_create(&bed, &json!({}), "app", auto_named("testbed/never-ready"));
        let proxy = Proxy::start(&bed);
        proxy.set(move |call| {
            call.uri.contains("includeObject=None").then_some(Fault::Refuse(status))
        });
        let provider = Launch::new(&bed).env("KUBECONFIG", &proxy.kubeconfig_path).start();
        provider.resource("app").up(auto_named("nginx")).unwrap();
        assert_eq!(bed.list("apps/v1", "Deployment").len(), 1, "{status}");
        assert_eq!(proxy.faults_injected(), 1, "{status}");
    }
}

#[test]
fn a_create_that_has_failed_is_no_orphan() {
    let bed = Bed::new();
    let failed = Provider::start(&bed).resource("failed").with_timeout(1.0);
    failed.up(objects::deployment("failed", "testbed/never-ready")).failed(&[]);
    assert!(!json!(bed.list("apps/v1", "Deployment")).to_string().contains("creating"));
}

#[test]
fn a_cancelled_create_leaves_one_object_whether_or_not_the_engine_stores_its_reply() {
    for is_stored in [false, true] {
        let bed = Bed::new();
        let inputs = objects::deployment("app", "testbed/ready-when:go")
            .with(json!({"metadata": {"name": null}}));
        let provider = Provider::start(&bed);
        let app = provider.resource("app");
        let creating = app.start_up(inputs.clone());
        app.wait_for_message("0 of 1");
        provider.cancel();
        creating.wait().failed(&["interrupted"]);
        bed.signal("go");
        let deployments = || bed.list("apps/v1", "Deployment");
        testbed::until("its pod", || deployments()[0]["status"]["availableReplicas"] == 1);
        let app = app.on(&Provider::start(&bed));
        if is_stored {
            assert_eq!(app.refresh().unwrap().unwrap().change, Change::Same);
        } else {
            // A second Ctrl-C has ended the engine.
            app.set_state(None);
        }

        app.up(inputs.clone()).unwrap();
        assert_eq!(deployments().len(), 1);
        assert!(!json!(deployments()).to_string().contains("creating"));
        assert_eq!(app.up(inputs).unwrap(), Change::Same);
    }
}

#[test]
fn an_import_of_an_orphan_takes_the_mark_off() {
    let bed = Bed::new();
    let object = objects::deployment("app", "testbed/ready-when:go");
    kill_create(&bed, &json!({}), "app", object.clone());
    bed.signal("go");
    let app = Provider::start(&bed).resource("app").with_token("kubernetes:apps/v1:Deployment");
    app.import(&format!("{}/app", bed.namespace)).unwrap();
    assert_eq!(app.up(object.clone()).unwrap(), Change::Update);
    assert!(!live(&bed, &object).to_string().contains("creating"));
    assert_eq!(app.up(object).unwrap(), Change::Same);
}

#[test]
fn an_identity_that_may_not_patch_adopts_nothing() {
    let bed = Bed::new();
    let verbs = ["get", "list", "watch", "create", "delete"];
    let identity = bed.limited(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]));
    for _ in 0..2 {
        let launch = Launch::new(&bed).env("KUBECONFIG", &identity.kubeconfig_path);
        let provider = launch.config(json!({"enableServerSideApply": false})).start();
        let auto = job("testbed/complete").with(json!({"metadata": {"name": null}}));
        provider.resource("auto").up(auto).unwrap();
    }
    assert_eq!(bed.list("batch/v1", "Job").len(), 2);
}

#[test]
fn an_auto_named_object_that_is_not_awaited_is_adopted_until_its_run_has_ended() {
    let bed = Bed::new();
    let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": job("nginx")["spec"]}});
    let nightly = json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": spec});
    // The engine has the CronJob's reply by the time that it creates this.
    let later = objects::deployment("later", "testbed/ready-when:go")
        .annotated("after", "${nightly.metadata.name}");
    let program = objects::program([("nightly".into(), nightly), ("later".into(), later)]);
    let stack = Stack::yaml(&bed, &program);
    stack.start(&["up"]).wait_for_message("0 of 1").kill_with_plugins().wait().failed(&[]);
    let cron_jobs = || bed.list("batch/v1", "CronJob");
    let orphan = cron_jobs().remove(0);

    // This is the state of a run that was killed before it had stored that reply.
    stack.run(&["cancel", "--yes"]).ok();
    stack.run(&["refresh", "--clear-pending-creates"]).ok();
    let urn = stack.resource("nightly")["urn"].as_str().unwrap().to_owned();
    stack.run(&["state", "delete", "--yes", &urn]).ok();
    bed.signal("go");
    stack.up().ok();
    assert_eq!(cron_jobs().len(), 1);
    assert_eq!(cron_jobs()[0]["metadata"]["uid"], orphan["metadata"]["uid"]);
    assert!(!json!(cron_jobs()).to_string().contains("creating"));

    stack.run(&["up", "--replace", &urn]).ok();
    assert_eq!(cron_jobs().len(), 1);
    assert_ne!(cron_jobs()[0]["metadata"]["uid"], orphan["metadata"]["uid"]);
    stack.up().ok().assert_no_changes();
}

#[test]
fn a_job_whose_create_was_killed_outlasts_its_time_to_live_and_runs_once() {
    for is_server_side in [true, false] {
        let bed = Bed::new();
        let config = json!({"enableServerSideApply": is_server_side});
        let brief = job("testbed/complete-when:go").with(json!({
            "metadata": {"name": is_server_side.then_some("app")},
            "spec": {"ttlSecondsAfterFinished": 0},
        }));
        kill_create(&bed, &config, "job", brief.clone());
        let jobs = || bed.list("batch/v1", "Job");
        let orphan = jobs().remove(0);
        assert_eq!(orphan["spec"]["ttlSecondsAfterFinished"], 604_800);
        bed.signal("go");
        testbed::until("the Job to complete", || jobs()[0]["status"]["succeeded"] == 1);

        let run = || Launch::new(&bed).config(config.clone()).start();
        let resource = run().resource("job");
        resource.up(brief.clone()).unwrap();
        assert_eq!(resource.state().outputs["metadata"]["uid"], orphan["metadata"]["uid"]);
        testbed::until("the Job to go", || jobs().is_empty());
        assert_eq!(resource.on(&run()).up(brief).unwrap(), Change::Same);
    }
}

#[test]
fn a_replacement_that_has_only_adopted_its_own_object_fails_and_the_next_one_works() {
    let bed = Bed::new();
    let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": job("nginx")["spec"]}});
    let nightly = json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": spec});
    let stack = Stack::yaml(&bed, &objects::program([("nightly".into(), nightly)]));
    stack.up().ok();
    let cron_jobs = || bed.list("batch/v1", "CronJob");
    let first = cron_jobs().remove(0)["metadata"].clone();
    let urn = stack.resource("nightly")["urn"].as_str().unwrap().to_owned();

    // A run that is killed after it has stored the CronJob leaves this field manager.
    let mut entries = first["managedFields"].clone();
    entries[0]["manager"] = provider_core::resource::ownership::creating_manager(&urn).into();
    let name = first["name"].as_str().unwrap();
    bed.patch("batch/v1", "CronJob", name, json!({"metadata": {"managedFields": entries}}));

    stack.run(&["up", "--replace", &urn]).failed(&["has made no new object", "--replace"]);
    assert_eq!(cron_jobs()[0]["metadata"]["uid"], first["uid"]);
    stack.run(&["up", "--replace", &urn]).ok();
    assert_eq!(cron_jobs().len(), 1);
    assert_ne!(cron_jobs()[0]["metadata"]["uid"], first["uid"]);
}
