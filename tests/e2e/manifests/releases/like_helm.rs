//! Single cases in which a Release must write as Helm does. `differential` generates many more.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use testbed::faults::{Fault, Proxy, Relay};

use super::*;

/// A chart with no objects, so that a test has only those that it adds.
fn empty_chart(helm: Tool) -> Rig {
    let rig = Rig::new(helm);
    fs::remove_dir_all(rig.chart.join("templates")).unwrap();
    rig
}

fn next_run_through(rig: &mut Rig, kubeconfig: &Path) {
    rig.provider = Launch::new(&rig.bed).tools(&[rig.helm]).env("KUBECONFIG", kubeconfig).start();
    rig.release = rig.release.on(&rig.provider);
}

fn size(size: u32) -> Value {
    json!({"values": {"size": size}})
}

fn idle_deployment() -> Value {
    objects::deployment("app", "nginx").with(json!({"spec": {"replicas": 0}}))
}

#[test]
fn a_deployment_that_is_taken_over_gets_the_strategy_recreate() {
    let rig = empty_chart(Tool::Helm3);
    rig.bed.apply(idle_deployment());
    rig.template(
        "app",
        idle_deployment().with(json!({"spec": {"strategy": {"type": "Recreate"}}})),
    );
    rig.up(json!({"takeOwnership": true})).unwrap();
    let app = rig.bed.get("apps/v1", "Deployment", "app").unwrap();
    assert_eq!(app["spec"]["strategy"], json!({"type": "Recreate"}));
}

#[test]
fn an_exported_manifest_is_installed_and_upgraded() {
    let rig = empty_chart(Tool::Helm3);
    let exported = json!({"metadata": {
        "resourceVersion": "12",
        "uid": "3f0e5b1c-7a55-4e0b-9d58-2b1f6f0c8a11",
        "creationTimestamp": "2020-01-01T00:00:00Z",
    }});
    let data = json!({"size": "is {{ .Values.size }}"});
    rig.template("settings", objects::config_map("settings", data.clone()).with(exported.clone()));
    rig.template("hook", hook(objects::config_map("hook", data), "pre-install").with(exported));
    rig.up(size(1)).unwrap();
    rig.up(size(2)).unwrap();
    assert_eq!(rig.bed.get("v1", "ConfigMap", "settings").unwrap()["data"]["size"], "is 2");
}

#[test]
fn a_controller_that_writes_status_all_the_time_does_not_fail_an_upgrade() {
    let mut rig = empty_chart(Tool::Helm3);
    let group = format!("{}.example.com", rig.bed.namespace);
    let widgets = &format!("{group}/v1");
    rig.bed.apply(objects::crd(&group, "Widget"));
    rig.bed.list(widgets, "Widget");
    let label = json!({"metadata": {"labels": {"size": "is-{{ .Values.size }}"}}});
    rig.template("widget", objects::object(widgets, "Widget", "app").with(label.clone()));
    rig.template(
        "ingress",
        objects::ingress("app").annotated("testbed/load-balancer", "never").with(label),
    );
    rig.up(size(1)).unwrap();

    let relay = Relay::with_latency(&rig.bed, Duration::from_millis(150));
    next_run_through(&mut rig, &relay.kubeconfig_path);
    let upgrading = rig.release.start_up(rig.inputs(size(2)));
    let mut beat = 0;
    while !upgrading.is_finished() {
        beat += 1;
        let address = json!({"ingress": [{"hostname": format!("host-{beat}.example.com")}]});
        rig.bed.patch_status(
            "networking.k8s.io/v1",
            "Ingress",
            "app",
            json!({"loadBalancer": address}),
        );
        rig.bed.patch_status(widgets, "Widget", "app", json!({"beat": beat}));
        std::thread::sleep(Duration::from_millis(100));
    }
    upgrading.wait().unwrap();
    for (api_version, kind) in [("networking.k8s.io/v1", "Ingress"), (widgets, "Widget")] {
        assert_eq!(
            rig.bed.get(api_version, kind, "app").unwrap()["metadata"]["labels"]["size"],
            "is-2"
        );
    }
    let conflicts = rig.bed.writes().into_iter().filter(|it| it.name == "app" && it.status == 409);
    assert_eq!(conflicts.count(), 0);
}

#[test]
fn a_suspended_hook_is_waited_for() {
    let rig = empty_chart(Tool::Helm3);
    let migrate = job("migrate", "testbed/complete").with(json!({"spec": {"suspend": true}}));
    let migrate = migrate.annotated("helm.sh/hook-delete-policy", "hook-succeeded");
    rig.template("migrate", hook(migrate, "pre-install"));
    let installing = rig.release.start_up(rig.inputs(json!({})));
    rig.release.wait_for_message("it is suspended");
    assert_eq!(rig.history(), ["pending-install"]);
    rig.bed.patch("batch/v1", "Job", "migrate", json!({"spec": {"suspend": false}}));
    installing.wait().unwrap();
    assert_eq!(rig.uid("batch/v1", "Job", "migrate"), None);
}

#[test]
fn an_injected_ca_bundle_of_an_api_service_outlasts_upgrades_and_rollbacks() {
    // An APIService that is down would disturb the tests on the shared cluster.
    let bed = Bed::on(differential::cluster());
    let provider = start(&bed, Tool::Helm3);
    let (api_version, name) = ("apiregistration.k8s.io/v1", "v1.injected.example.com");
    let service = objects::object(api_version, "APIService", name).with(json!({"spec": {
        "group": "injected.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": "SIZE",
        "service": {"name": "absent", "namespace": bed.namespace}, "caBundle": "Cg==",
    }}));
    let template = manifest(&[service]).replace("SIZE", "{{ .Values.size }}");
    let chart = write_chart(provider.scratch(), "web", &[("templates/service.yaml", &template)]);
    let release = provider.resource("web").with_token(RELEASE);
    let up = |number| {
        release.up(json!({"name": "web", "chart": chart, "atomic": true}).with(size(number)))
    };
    up(1).unwrap();
    bed.patch(api_version, "APIService", name, json!({"spec": {"caBundle": "aW5qZWN0ZWQ="}}));
    up(2).unwrap();
    up(0).failed(&["versionPriority", "rolled back"]);
    let spec = &bed.get(api_version, "APIService", name).unwrap()["spec"];
    assert_eq!((&spec["versionPriority"], &spec["caBundle"]), (&json!(2), &json!("aW5qZWN0ZWQ=")));
    release.destroy().unwrap();
}

#[test]
fn in_a_server_side_release_a_hook_is_applied_over_its_existing_object() {
    let rig = empty_chart(Tool::Helm4);
    let settings = objects::config_map("hook", json!({"size": "is {{ .Values.size }}"}));
    let settings = settings.annotated("helm.sh/hook-delete-policy", "hook-failed");
    rig.template("hook", hook(settings, "pre-install,pre-upgrade"));
    assert!(
        rig.helm(&["install", "web", "CHART", "--set=size=1"]).output().unwrap().status.success()
    );
    let uid = rig.uid("v1", "ConfigMap", "hook");
    rig.release.import(&format!("{}/web", rig.bed.namespace)).unwrap();
    rig.up(size(2)).unwrap();
    assert_eq!(rig.bed.get("v1", "ConfigMap", "hook").unwrap()["data"]["size"], "is 2");
    assert_eq!(rig.uid("v1", "ConfigMap", "hook"), uid);
}

#[test]
fn a_custom_resource_is_written_once_the_server_has_the_new_schema_of_its_crd() {
    let mut rig = empty_chart(Tool::Helm3);
    let group = format!("{}.example.com", rig.bed.namespace);
    let widgets = &format!("{group}/v1");
    let crd_with = |field: &str| {
        let schema = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        objects::crd_with_schema(&group, "Widget", schema)
    };
    let widget_with =
        |field: &str| objects::object(widgets, "Widget", "app").with(json!({field: 1}));
    rig.template("crd", crd_with("old"));
    rig.template("widget", widget_with("old"));
    rig.up(json!({})).unwrap();

    // The proxy says that the CRD has changed, while the server still has the old schema.
    let crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", format!("widgets.{group}"));
    let new_versions = json!({"spec": {"versions": crd_with("new")["spec"]["versions"]}});
    let changed = rig.bed.get(crd.0, crd.1, &crd.2).unwrap().with(new_versions.clone());
    let proxy = Proxy::start(&rig.bed);
    let (client, path) = (rig.bed.client().clone(), rig.bed.path(crd.0, crd.1, &crd.2));
    let has_seen_old_schema = AtomicBool::new(false);
    proxy.set(move |call| {
        if call.is_write() && call.uri.starts_with(&path) {
            return Some(Fault::Answer(changed.clone()));
        }
        let is_of_widget = call.method == "PATCH" && call.uri.contains("/widgets/app");
        if is_of_widget && has_seen_old_schema.swap(true, Ordering::Relaxed) {
            client.merge_patch(&path, &new_versions).ok();
        }
        None
    });
    next_run_through(&mut rig, &proxy.kubeconfig_path);
    rig.template("crd", crd_with("new"));
    rig.template("widget", widget_with("new"));
    rig.up(json!({})).unwrap();
    assert_eq!(rig.bed.get(widgets, "Widget", "app").unwrap()["new"], 1);
}

#[test]
fn a_create_that_conflicts_over_a_quota_is_sent_again() {
    let mut rig = empty_chart(Tool::Helm3);
    let account = |name| objects::object("v1", "ServiceAccount", name);
    rig.template("hook", hook(account("hook"), "pre-install"));
    rig.template("app", account("app"));
    let proxy = Proxy::start(&rig.bed);
    let mut creates = 0;
    proxy.set(move |call| {
        let is_create = call.method == "POST" && call.uri.contains("/serviceaccounts");
        creates += u32::from(is_create);
        (is_create && creates % 3 != 0).then_some(Fault::Refuse(409))
    });
    next_run_through(&mut rig, &proxy.kubeconfig_path);
    rig.up(json!({})).unwrap();
    assert_eq!(proxy.faults_injected(), 4);
    assert!(["hook", "app"].iter().all(|name| rig.uid("v1", "ServiceAccount", name).is_some()));
}

#[test]
fn a_failed_hook_that_cannot_be_deleted_does_not_keep_the_hooks_before_it() {
    let mut rig = empty_chart(Tool::Helm3);
    let with_policy = |object, policy| {
        hook(object, "pre-install").annotated("helm.sh/hook-delete-policy", policy)
    };
    let account = objects::object("v1", "ServiceAccount", "first");
    rig.template("first", with_policy(account, "hook-succeeded"));
    rig.template("second", with_policy(job("second", "testbed/crash"), "hook-failed"));
    let proxy = Proxy::start(&rig.bed);
    proxy.set(|call| {
        (call.method == "DELETE" && call.uri.contains("/jobs/")).then_some(Fault::Refuse(403))
    });
    next_run_through(&mut rig, &proxy.kubeconfig_path);
    rig.up(json!({})).failed(&["pre-install", "second"]);
    rig.release.wait_for_message("A hook stays despite its delete policy: cannot delete Job");
    assert_eq!(rig.uid("v1", "ServiceAccount", "first"), None);
}

#[test]
fn under_helm_4_an_ordinary_object_may_have_a_generated_name() {
    let generated =
        objects::config_map("", json!({})).with(json!({"metadata": {"generateName": "run-"}}));
    let rig = empty_chart(Tool::Helm3);
    rig.template("run", generated.clone());
    rig.up(json!({})).failed(&["ConfigMap", "generateName", "Helm 3"]);

    let rig = empty_chart(Tool::Helm4);
    rig.template("run", generated);
    let names = || -> Vec<_> {
        let all = rig.bed.list("v1", "ConfigMap").into_iter();
        all.filter(|it| it["metadata"]["generateName"] == "run-")
            .map(|it| it["metadata"]["name"].clone())
            .collect()
    };
    rig.up(size(1)).unwrap();
    let first = names();
    assert_eq!(rig.release.state().outputs["resourceNames"]["ConfigMap/v1"], json!(first));
    rig.up(size(2)).unwrap();
    assert!(first.len() == 1 && names().len() == 1 && names() != first, "{first:?}, {:?}", names());
    rig.release.destroy().unwrap();
    assert!(names().is_empty());
}

/// Helm fails in both cases, so the generated histories can't say what our result must be.
#[test]
fn a_failed_upgrade_blocks_neither_a_rollback_of_what_it_dropped_nor_the_next_upgrade() {
    let mut rig = empty_chart(Tool::Helm3);
    let (api_version, kind) = ("policy/v1", "PodDisruptionBudget");
    let budget =
        |spec: Value| objects::object(api_version, kind, "app").with(json!({"spec": spec}));
    let live_spec = |rig: &Rig| rig.bed.get(api_version, kind, "app").unwrap()["spec"].clone();
    let refused_hook = |event| hook(objects::config_map("not_a_name", json!({})), event);
    rig.template("app", budget(json!({"minAvailable": 1})));
    rig.up(size(1)).unwrap();

    rig.template("app", refused_hook("pre-upgrade"));
    rig.next_run();
    rig.up(size(2).with(json!({"atomic": true}))).failed(&["pre-upgrade", "rolled back"]);
    assert_eq!(rig.history(), ["superseded", "failed", "deployed"]);

    rig.template("app", budget(json!({"maxUnavailable": 1})));
    rig.template("hook", refused_hook("post-upgrade"));
    rig.next_run();
    rig.up(size(3)).failed(&["post-upgrade"]);
    assert_eq!(live_spec(&rig), json!({"maxUnavailable": 1}));

    rig.template("app", budget(json!({"minAvailable": 2})));
    rig.template("hook", objects::config_map("no-hook", json!({})));
    rig.next_run();
    rig.up(size(4)).unwrap();
    assert_eq!(live_spec(&rig), json!({"minAvailable": 2}));
}

#[test]
fn an_atomic_install_whose_post_delete_hook_fails_leaves_no_state() {
    let rig = empty_chart(Tool::Helm3);
    let refused = objects::config_map("not_a_name", json!({}));
    rig.template("hook", hook(refused, "post-install,post-delete"));
    let failure =
        rig.up(json!({"atomic": true})).failed(&["post-install", "uninstalled", "post-delete"]);
    assert!(failure.partial.is_none() && rig.history().is_empty());
}

#[test]
fn a_release_in_which_helm_4_has_generated_a_name_can_be_upgraded_and_uninstalled() {
    let rig = empty_chart(Tool::Helm4);
    let metadata = json!({"name": null, "generateName": "run-"});
    rig.template("app", objects::config_map("", json!({})).with(json!({"metadata": metadata})));
    let installed = rig.helm(&["install", "web", "CHART", "--server-side=false"]).output().unwrap();
    assert!(installed.status.success(), "{installed:?}");
    rig.release.import(&format!("{}/web", rig.bed.namespace)).unwrap().unwrap();
    rig.template("app", objects::config_map("named", json!({})));
    rig.up(json!({"values": {"new": true}})).unwrap();
    assert_eq!(rig.history(), ["superseded", "deployed"]);
    rig.release.destroy().unwrap();
    assert_eq!(rig.uid("v1", "ConfigMap", "named"), None);
}
