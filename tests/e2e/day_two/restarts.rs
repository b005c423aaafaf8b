//! The new data of a ConfigMap or Secret reaches the pods that use it.

use serde_json::{Value, json};
use testbed::{Bed, Plugin, Stack, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Change, Launch, Provider};
use crate::manifests::releases::Rig;

const GATE: &str = "example.com/open";

pub(super) fn settings(level: &str) -> Value {
    objects::config_map("settings", json!({"level": level}))
}

pub(super) fn restarting(config: Value) -> Value {
    config.annotated("pulumi.com/restartConsumers", "true")
}

/// A workload that takes its variables from the ConfigMap `settings`.
pub(super) fn consumer(kind: &str, name: &str) -> Value {
    let mut workload = objects::deployment(name, "nginx").with(json!({"kind": kind}));
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    workload
}

fn pods(bed: &Bed, app: &str) -> Vec<Value> {
    let pods = bed.list("v1", "Pod").into_iter().map(|mut pod| pod["metadata"].take());
    let running = pods.filter(|it| it["labels"]["app"] == app && it["deletionTimestamp"].is_null());
    running.map(|it| it["uid"].clone()).collect()
}

/// Runs `work`, after which the first workloads must have none but new pods, and the others their old ones.
#[track_caller]
pub(super) fn restarts<T>(
    bed: &Bed,
    restarted: &[&str],
    others: &[&str],
    work: impl FnOnce() -> T,
) -> T {
    let all = || [restarted, others].concat().into_iter();
    testbed::until("pods", || all().all(|app| !pods(bed, app).is_empty()));
    let before: Vec<_> = all().map(|app| pods(bed, app)).collect();
    let result = work();
    for (app, before) in all().zip(before) {
        let after = pods(bed, app);
        match restarted.contains(&app) {
            true => assert!(
                !after.is_empty() && !after.iter().any(|it| before.contains(it)),
                "{app} is not restarted"
            ),
            false => assert_eq!(after, before, "{app}"),
        }
    }
    result
}

pub(super) fn rollouts(bed: &Bed, app: &str) -> usize {
    bed.list("apps/v1", "ReplicaSet")
        .iter()
        .filter(|it| it["metadata"]["labels"]["app"] == app)
        .count()
}

fn uid(bed: &Bed, api_version: &str, kind: &str, name: &str) -> Value {
    bed.get(api_version, kind, name).unwrap()["metadata"]["uid"].take()
}

#[track_caller]
pub(super) fn assert_says(text: &str, needles: &[&str]) {
    needles
        .iter()
        .for_each(|needle| assert!(text.contains(needle), "{needle:?} is not in\n{text}"));
}

/// `web` takes the name of `settings` as an output, and `loose` has it as text.
fn dependent_stack(bed: &Bed) -> Stack {
    let web = consumer("Deployment", "web").to_string();
    let web = web.replace(r#""settings""#, "settings.metadata.name").replace("nginx", "web:1");
    let (settings, loose) = (settings("first"), consumer("Deployment", "loose"));
    let stack = Stack::typescript(
        bed,
        &format!(
            r#"const settings = new k8s.core.v1.ConfigMap("settings", {settings}, {{replaceOnChanges: ["metadata"]}});
               new k8s.apps.v1.Deployment("web", {web}, {{}});
               new k8s.apps.v1.Deployment("loose", {loose});"#
        ),
    );
    stack.up().ok();
    stack
}

#[test]
fn a_dependent_is_restarted_once_and_any_other_consumer_is_named() {
    let bed = Bed::new();
    let stack = dependent_stack(&bed);
    let (namespace, web) = (&bed.namespace, uid(&bed, "apps/v1", "Deployment", "web"));
    let command = format!("kubectl rollout restart deployment/loose -n {namespace}");

    let preview =
        restarts(&bed, &[], &["web", "loose"], || stack.edit("first", "second").preview());
    assert_eq!(preview.ok().changes(), ["replace settings", "update web"]);
    let details = stack.run(&["preview", "--diff"]).ok().output();
    assert!(!details.contains("web:1"), "a restart prints its workload:\n{details}");
    assert_says(
        &preview.output(),
        &[&format!("will restart Deployment {namespace}/web"), &command],
    );
    let up = restarts(&bed, &["web"], &["loose"], || stack.up());
    assert_eq!(up.ok().changes(), preview.changes());
    assert_says(&up.warnings().concat(), &[&command]);
    assert_eq!(uid(&bed, "apps/v1", "Deployment", "web"), web);
    stack.run(&["up", "--refresh"]).ok().assert_no_changes();

    // A new image makes new pods anyway.
    stack.edit("second", "third").edit("web:1", "web:2").up().ok();
    assert_eq!(rollouts(&bed, "web"), 3);
    stack.preview().ok().assert_no_changes();

    stack.edit(r#"{"name":"settings"}}, "#, r#"{"name":"settings", labels: {a: "b"}}}, "#);
    let up = restarts(&bed, &[], &["web"], || stack.up());
    assert_eq!((up.ok().changes(), up.warnings()), (vec!["replace settings".into()], vec![]));
    stack.plugin(Plugin::Go).preview().ok().assert_no_changes();
}

#[test]
fn a_dependents_restart_outlasts_a_targeted_update_until_somebody_makes_it() {
    let bed = Bed::new();
    let stack = dependent_stack(&bed);
    let urn = stack.resource("settings")["urn"].take();
    let only_settings = || {
        stack.run(&["up", "--target", urn.as_str().unwrap()]).ok();
    };

    stack.edit("first", "second");
    restarts(&bed, &[], &["web"], only_settings);
    stack.refresh().ok().assert_no_changes();
    assert_eq!(restarts(&bed, &["web"], &[], || stack.up()).ok().changes(), ["update web"]);

    stack.edit("second", "third");
    only_settings();
    let by_hand = json!({"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now().to_string()});
    bed.patch(
        "apps/v1",
        "Deployment",
        "web",
        json!({"spec": {"template": {"metadata": {"annotations": by_hand}}}}),
    );
    testbed::until("the rollout", || {
        let status = bed.get("apps/v1", "Deployment", "web").unwrap()["status"].take();
        rollouts(&bed, "web") == 3
            && status["observedGeneration"] == 3
            && status["replicas"] == 1
            && status["updatedReplicas"] == 1
            && status["readyReplicas"] == 1
    });
    stack.preview().ok().assert_no_changes();
}

#[test]
fn restart_consumers_updates_in_place_and_restarts_every_workload_that_uses_the_object() {
    let bed = Bed::new();
    let program = objects::program([("settings".into(), settings("first"))]);
    let stack = Stack::yaml(&bed, &program);
    stack.config(
        "kubernetes:awaitRules",
        r#"[{"match": {"kind": "ConfigMap"}, "restartConsumers": true}]"#,
    );
    stack.up().ok();
    let projected =
        json!([{"name": "all", "projected": {"sources": [{"configMap": {"name": "settings"}}]}}]);
    let mounting =
        json!({"kind": "DaemonSet", "spec": {"template": {"spec": {"volumes": projected}}}});
    for workload in [
        consumer("Deployment", "web"),
        consumer("StatefulSet", "db"),
        objects::deployment("agent", "nginx").with(mounting),
        consumer("StatefulSet", "manual")
            .with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})),
        objects::deployment("other", "nginx"),
    ] {
        bed.apply(workload);
    }
    let before = uid(&bed, "v1", "ConfigMap", "settings");

    let preview = stack.edit("first", "second").preview();
    assert_eq!(preview.ok().changes(), ["update settings"]);
    assert_says(&preview.output(), &["will restart", "/web", "/db", "/agent", "OnDelete"]);
    let up = restarts(&bed, &["web", "db", "agent"], &["manual", "other"], || stack.up());
    assert_says(&up.ok().warnings().concat(), &["/manual has the update strategy OnDelete"]);
    assert_eq!(uid(&bed, "v1", "ConfigMap", "settings"), before);
    stack.run(&["up", "--refresh"]).ok().assert_no_changes();

    let labelled = settings("second").with(json!({"metadata": {"labels": {"a": "b"}}}));
    stack.program(&objects::program([("settings".into(), labelled)]));
    assert_eq!(restarts(&bed, &[], &["web"], || stack.up()).ok().changes(), ["update settings"]);
}

#[test]
fn the_next_update_finishes_a_restart_that_was_cancelled_or_killed() {
    let bed = Bed::new();
    let mut config = Provider::start(&bed).resource("settings");
    config.up(restarting(settings("first"))).unwrap();
    let gates =
        json!({"spec": {"template": {"spec": {"readinessGates": [{"conditionType": GATE}]}}}});
    bed.apply(consumer("Deployment", "web").with(gates));
    for (level, is_killed) in [("second", false), ("third", true)] {
        let (provider, inputs) = (Provider::start(&bed), restarting(settings(level)));
        config = config.on(&provider);
        let updating = config.start_up(inputs.clone());
        config.wait_for_message("waiting for readiness gate");
        match is_killed {
            true => provider.process().signal_group(libc::SIGKILL),
            false => provider.cancel(),
        }
        assert_eq!(updating.wait().unwrap_err().partial.is_none(), is_killed);

        // A refresh takes the new data, and clears the mark of a failure.
        config.on(&Provider::start(&bed)).refresh().unwrap();
        let before = rollouts(&bed, "web");
        config = config.on(&Provider::start(&bed));
        let updating = config.start_up(inputs.clone());
        config.wait_for_message("waiting for readiness gate");
        // The last pod to be made is that of the last restart.
        let revision =
            || bed.get("apps/v1", "Deployment", "web").unwrap()["metadata"]["annotations"].take();
        let hash = testbed::eventually("the newest ReplicaSet", || {
            let mut sets =
                bed.list("apps/v1", "ReplicaSet").into_iter().map(|mut it| it["metadata"].take());
            let key = "deployment.kubernetes.io/revision";
            sets.find(|it| it["annotations"][key] == revision()[key]).map(|it| it["labels"].clone())
        });
        let pod = testbed::eventually("its pod", || {
            let mut pods = bed.list("v1", "Pod").into_iter();
            pods.find(|it| it["metadata"]["labels"] == hash && it["status"]["phase"] == "Running")
        });
        bed.set_pod_condition(pod["metadata"]["name"].as_str().unwrap(), GATE, "True");
        assert_eq!(updating.wait().unwrap(), Change::Update);
        assert!(is_killed || rollouts(&bed, "web") == before);
        assert_eq!(config.on(&Provider::start(&bed)).up(inputs).unwrap(), Change::Same);
    }
}

#[test]
fn an_immutable_object_is_replaced_and_a_patch_restarts_too() {
    let bed = Bed::new();
    let immutable = |level| restarting(settings(level)).with(json!({"immutable": true}));
    let run = || Launch::new(&bed).config(json!({"enableServerSideApply": false})).start();
    let config = run().resource("settings");
    config.up(immutable("first")).unwrap();
    // A workload that declares kubectl's annotation keeps its value.
    let declared =
        json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "2020-01-01T00:00:00Z"}});
    let inputs =
        consumer("Deployment", "web").with(json!({"spec": {"template": {"metadata": declared}}}));
    let web = run().resource("web");
    web.up(inputs.clone()).unwrap();
    // The engine comes to the workload first, so the step of the ConfigMap restarts it.
    let run_after_web = || {
        let provider = run();
        web.on(&provider).diff(inputs.clone()).unwrap();
        provider
    };
    let change =
        restarts(&bed, &["web"], &[], || config.on(&run_after_web()).up(immutable("second")));
    assert_eq!(change.unwrap(), Change::Replace);
    assert_eq!(web.refresh().unwrap().unwrap().change, Change::Same);

    config.on(&run()).destroy().unwrap();
    bed.apply(settings("theirs"));
    let provider = Provider::start(&bed);
    web.on(&provider).diff(inputs).unwrap();
    let patch = provider.resource("patch").with_token("kubernetes:core/v1:ConfigMapPatch");
    let more = restarting(objects::config_map("settings", json!({"more": "yes"})));
    restarts(&bed, &["web"], &[], || patch.up(more).unwrap());
    assert!(bed.get("v1", "ConfigMap", "settings").unwrap()["metadata"]["annotations"].is_null());
    patch.destroy().unwrap();
    assert_says(&patch.warnings().concat(), &["kubectl rollout restart deployment/web"]);
}

#[test]
fn a_components_workload_rolls_out_once_or_is_named() {
    let bed = Bed::new();
    let web = consumer("Deployment", "web").to_string().replace("nginx", "web:1");
    let objects = format!("[{}, {web}, {}]", settings("first"), consumer("Deployment", "worker"));
    let group = format!(
        r#"{{type: "kubernetes:yaml/v2:ConfigGroup", properties: {{pulumiOptions: {{restartConsumers: true}}, objs: {objects}}}}}"#
    );
    let stack = Stack::yaml(&bed, &format!("resources: {{app: {group}}}"));
    stack.up().ok();
    let preview = stack.edit("first", "second").edit("web:1", "web:2").preview();
    let up = restarts(&bed, &["web", "worker"], &[], || stack.up());
    assert_eq!((up.ok().changes().len(), up.changes()), (3, preview.ok().changes()));
    assert_eq!([rollouts(&bed, "web"), rollouts(&bed, "worker")], [2, 2]);
    stack.preview().ok().assert_no_changes();

    stack
        .edit("second", "third")
        .edit("web:2", "web:3")
        .edit("Consumers: true", "Consumers: false");
    let warnings = restarts(&bed, &["web"], &["worker"], || stack.up()).ok().warnings();
    assert!(
        warnings.len() == 1 && warnings[0].contains("restart deployment/worker -n"),
        "{warnings:?}"
    );
}

#[test]
fn a_release_restarts_or_names_the_consumers_that_it_does_not_change() {
    let rig = Rig::new(Tool::Helm3);
    let mut web = consumer("Deployment", "web");
    web["spec"]["template"]["metadata"]["annotations"] = json!({"checksum": "{{ .Values.level }}"});
    rig.template("web", web);
    rig.template("worker", consumer("Deployment", "worker"));
    let inputs = |level, option: bool| json!({"values": {"level": level}, "pulumiOptions": {"restartConsumers": option}});
    rig.up(inputs("first", true)).unwrap();
    rig.bed.apply(consumer("Deployment", "outside"));

    rig.release.preview(rig.inputs(inputs("second", true))).unwrap();
    let announced = rig.release.wait_for_message("The new data of").text;
    assert!(
        announced.contains("/worker")
            && announced.contains("/outside")
            && !announced.contains("/web")
    );
    restarts(&rig.bed, &["web", "worker", "outside"], &["app"], || {
        rig.up(inputs("second", true)).unwrap()
    });
    assert_eq!(rollouts(&rig.bed, "web"), 2);

    restarts(&rig.bed, &["web"], &["worker"], || rig.up(inputs("third", false)).unwrap());
    assert_says(
        &rig.release.warnings().concat(),
        &["restart deployment/outside deployment/worker -n"],
    );
}
