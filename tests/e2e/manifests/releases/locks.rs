//! The lock on a release and Helm's records: two runs at once, `helm` beside a run, and runs that were killed.

use std::time::Duration;

use testbed::faults::{FOREVER, Fault, Proxy};
use testbed::until;

use super::failures::kill_during;
use super::*;

const LOCK: &str = "pulumi.release-lock.web";

/// A release that is installed, and whose upgrade stays in a hook until the signal `go`.
fn rig_with_held_upgrade() -> Rig {
    let rig = Rig::new(Tool::Helm3);
    rig.template("hook", hook(job("hook", "testbed/complete-when:go"), "pre-upgrade"));
    rig.up(json!({})).unwrap();
    rig
}

/// The rig's resource in another plugin process, whose requests go through this proxy.
fn behind(proxy: &Proxy, rig: &Rig) -> (Provider, Resource) {
    let provider =
        Launch::new(&rig.bed).tools(&[rig.helm]).env("KUBECONFIG", &proxy.kubeconfig_path).start();
    let release = provider.resource("web").with_token(RELEASE);
    release.set_state(rig.release.tracked());
    (provider, release)
}

fn renewals(rig: &Rig) -> u64 {
    let lock = rig.bed.get("v1", "Secret", LOCK).unwrap_or_default();
    let count = lock["metadata"]["annotations"]["pulumi-renewals"].as_str();
    count.map_or(0, |count| count.parse().unwrap())
}

fn image_of_app(rig: &Rig) -> Value {
    let app = rig.bed.get("apps/v1", "Deployment", "app").unwrap();
    app["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

#[test]
fn the_records_and_the_lock_need_no_more_rights_than_helm() {
    let rig = Rig::new(Tool::Helm3);
    let user = rig.bed.limited(json!([
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "create", "update", "delete"]},
        {"apiGroups": ["", "apps"], "resources": ["configmaps", "deployments", "replicasets", "pods"], "verbs": ["*"]},
    ]));
    let provider =
        Launch::new(&rig.bed).tools(&[rig.helm]).env("KUBECONFIG", &user.kubeconfig_path).start();
    let release = rig.release.on(&provider);
    release.up(rig.inputs(json!({}))).unwrap();
    release.up(rig.inputs(image("nginx:2"))).unwrap();
    assert_eq!(rig.history(), ["superseded", "deployed"]);
    release.destroy().unwrap();
    assert!(rig.bed.list("v1", "Secret").is_empty());
}

#[test]
fn a_quota_needs_room_only_for_the_record() {
    let rig = Rig::new(Tool::Helm3);
    let quota = objects::object("v1", "ResourceQuota", "secrets");
    rig.bed.apply(quota.with(json!({"spec": {"hard": {"secrets": "1"}}})));
    until("the quota to count", || {
        rig.bed.get("v1", "ResourceQuota", "secrets").unwrap()["status"]["used"]["secrets"] == "0"
    });
    rig.up(json!({})).unwrap();
    assert_eq!(rig.history(), ["deployed"]);
    rig.up(image("nginx:2")).failed(&["exceeded quota"]);
    rig.release.destroy().unwrap();
    assert!(rig.bed.list("v1", "Secret").is_empty());
}

#[test]
fn a_live_run_keeps_its_lock_through_an_outage_and_never_rewrites_its_record() {
    let rig = rig_with_held_upgrade();
    let proxy = Proxy::start(&rig.bed);
    let (_first_provider, first) = behind(&proxy, &rig);
    let (_second_provider, second) = behind(&proxy, &rig);
    let first_run = first.start_up(rig.inputs(image("nginx:2")));
    let hook = rig.bed.wait_for("batch/v1", "Job", "hook");
    let record = || rig.bed.get("v1", "Secret", "sh.helm.release.v1.web.v2").unwrap();
    let pending = record();
    let second_run = second.start_up(rig.inputs(image("nginx:3")));
    second.wait_for_message("another run of Pulumi has locked the release");

    // That is longer than a lock may stand still.
    proxy.set(|_| Some(Fault::Refuse(503)));
    std::thread::sleep(Duration::from_secs(15));
    let before = renewals(&rig);
    proxy.set(|_| None);
    until("two more renewals", || renewals(&rig) >= before + 2);
    assert_eq!(record(), pending);
    assert_eq!(rig.uid("batch/v1", "Job", "hook"), Some(hook["metadata"]["uid"].clone()));

    rig.bed.signal("go");
    first_run.wait().unwrap();
    second_run.wait().unwrap();
    assert_eq!(rig.history(), ["superseded", "superseded", "deployed"]);
    assert!(rig.bed.get("v1", "Secret", LOCK).is_none());
}

#[test]
fn the_lock_is_renewed_while_other_requests_wait_for_the_rate_limit() {
    let rig = Rig::new(Tool::Helm3);
    let many = format!(
        "{{{{ range until 150 }}}}\n---\n{}\n{{{{ end }}}}",
        objects::config_map("many-{{ . }}", json!({}))
    );
    write(&rig.chart, "templates/many.yaml", many);
    // The burst lasts for the reads that come before the first write.
    let settings = json!({"kubeClientSettings": {"qps": 5, "burst": 165}});
    let provider = Launch::new(&rig.bed).tools(&[rig.helm]).config(settings).start();
    let installing = rig.release.on(&provider).start_up(rig.inputs(json!({})));
    until("two renewals", || renewals(&rig) >= 2);
    assert!(rig.bed.list("v1", "ConfigMap").len() < 150, "the renewals came after the writes");
    provider.cancel();
    installing.wait().unwrap_err();
}

#[test]
fn a_run_that_wakes_after_another_has_taken_over_writes_nothing() {
    let rig = rig_with_held_upgrade();
    let proxy = Proxy::start(&rig.bed);
    let (sleeper, first) = behind(&proxy, &rig);
    let first_run = first.start_up(rig.inputs(image("nginx:2")).with(json!({"atomic": true})));
    rig.bed.wait_for("batch/v1", "Job", "hook");
    sleeper.process().signal(libc::SIGSTOP);
    rig.bed.signal("go");
    rig.up(image("nginx:3")).unwrap();

    let requests_so_far = proxy.history().len();
    sleeper.process().signal(libc::SIGCONT);
    first_run.wait().failed(&["another run of Pulumi"]);
    let later = proxy.history().split_off(requests_so_far);
    let writes: Vec<_> =
        later.iter().filter(|(call, _)| call.is_write() && !call.uri.contains(LOCK)).collect();
    assert!(writes.is_empty(), "{writes:#?}");
    assert_eq!(rig.history(), ["superseded", "failed", "deployed"]);
    assert_eq!(rig.values()["image"], "nginx:3");
}

#[test]
fn a_rollback_by_helm_during_the_wait_fails_the_update_and_is_not_undone() {
    with_each_helm(|rig| {
        rig.up(json!({})).unwrap();
        let crashing = image("testbed/crash").with(json!({"atomic": true, "cleanupOnFail": true}));
        let upgrading = rig.release.start_up(rig.inputs(crashing));
        until("the new image", || image_of_app(&rig) == "testbed/crash");
        assert!(rig.helm(&["rollback", "web", "1"]).output().unwrap().status.success());
        upgrading.wait().failed(&["somebody with `helm`", "revision 3", "Rollback to 1"]);
        assert_eq!(rig.history(), ["superseded", "failed", "deployed"]);
        assert_eq!(image_of_app(&rig), "nginx");
        assert_eq!(rig.up(image("nginx:2")).unwrap(), Change::Update);
    });
}

#[test]
fn an_uninstall_by_helm_during_a_hook_stops_the_update_before_its_next_write() {
    let rig = rig_with_held_upgrade();
    let upgrading = rig.release.start_up(rig.inputs(image("nginx:2")));
    rig.bed.wait_for("batch/v1", "Job", "hook");
    assert!(rig.helm(&["uninstall", "web"]).output().unwrap().status.success());
    rig.bed.signal("go");
    upgrading.wait().failed(&["uninstall"]);
    assert_eq!(rig.uid("v1", "ConfigMap", "settings"), None);
    assert!(rig.bed.list("v1", "Secret").is_empty());
}

#[test]
fn an_install_that_is_killed_once_it_is_deployed_is_adopted_under_its_generated_name() {
    let mut rig = Rig::new(Tool::Helm3);
    let inputs = rig.inputs(json!({"name": null}));
    let proxy = Proxy::start(&rig.bed);
    proxy.set(|call| {
        (call.method == "PUT" && call.uri.contains("sh.helm.release"))
            .then_some(Fault::Slow(FOREVER))
    });
    let (killed, release) = behind(&proxy, &rig);
    let installing = release.start_up(inputs.clone());
    let is_deployed = |secret: &Value| secret["metadata"]["labels"]["status"] == "deployed";
    until("the last write", || rig.bed.list("v1", "Secret").iter().any(is_deployed));
    killed.process().signal(libc::SIGKILL);
    installing.wait().unwrap_err();

    rig.next_run();
    assert_eq!(rig.release.up(inputs).unwrap(), Change::Create);
    assert_eq!(rig.bed.list("v1", "Secret").len(), 1, "one revision of one release, and no lock");
    rig.next_run();
    rig.release.destroy().unwrap();
    assert_eq!(rig.uid("v1", "ConfigMap", "settings"), None);
}

#[test]
fn an_adopted_release_gets_the_present_values_and_outlives_the_old_half_of_a_replace() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.up(image("nginx:2")).unwrap();
    let old_half = rig.release.tracked();
    rig.release.set_state(None);
    rig.next_run();
    assert_eq!(rig.up(json!({})).unwrap(), Change::Create);
    assert_eq!(rig.values()["image"], "nginx");

    rig.release.set_state(old_half);
    rig.release.destroy().failed(&["still the same release", "deleteBeforeReplace"]);
    rig.next_run();
    rig.release.destroy().unwrap();
    assert_eq!(rig.history(), ["superseded", "deployed"]);
}

#[test]
fn an_adopted_release_outlives_an_old_half_that_was_imported() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.up(json!({})).unwrap();
    // An import stores no owner ID.
    let mut old_half = rig.release.state();
    old_half.outputs.as_object_mut().unwrap().remove("__owner").unwrap();
    rig.release.set_state(None);
    rig.next_run();
    assert_eq!(rig.up(json!({})).unwrap(), Change::Create);
    let new_half = rig.release.tracked();

    rig.release.set_state(Some(old_half));
    rig.next_run();
    rig.release.destroy().unwrap();
    assert_eq!(rig.history(), ["deployed"]);
    rig.release.set_state(new_half);
    rig.release.destroy().unwrap();
    assert!(rig.history().is_empty());
}

#[test]
fn a_replacement_under_a_new_name_adopts_the_release_that_a_killed_run_has_installed() {
    let mut rig = Rig::new(Tool::Helm3);
    fs::remove_file(rig.chart.join("templates/app.yaml")).unwrap();
    rig.template("settings", objects::config_map("{{ .Release.Name }}", json!({})));
    rig.up(json!({"name": "old"})).unwrap();
    let before_the_kill = rig.release.tracked();
    rig.release.set_state(None);
    rig.next_run();
    rig.up(json!({})).unwrap();

    rig.release.set_state(before_the_kill);
    rig.next_run();
    rig.up(json!({})).unwrap();
    assert_eq!(rig.history(), ["deployed"]);
    assert!(rig.uid("v1", "ConfigMap", "web").is_some());
    assert_eq!(rig.uid("v1", "ConfigMap", "old"), None);
}

#[test]
fn an_upgrade_that_was_killed_under_the_go_plugin_is_recovered() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.next_run_on(Plugin::Go);
    rig.up(json!({})).unwrap();
    kill_during(&mut rig, Plugin::Go, "pre-upgrade", image("nginx:2"));
    assert_eq!(rig.history(), ["deployed", "pending-upgrade"]);
    rig.up(image("nginx:2").with(json!({"timeout": 12}))).unwrap();
    assert_eq!(rig.history(), ["superseded", "failed", "deployed"]);
}

#[test]
fn values_that_are_removed_stay_away_after_an_upgrade_that_has_failed() {
    for refreshes in [false, true] {
        let mut rig = Rig::new(Tool::Helm3);
        rig.up(image("nginx:2")).unwrap();
        rig.template("hook", hook(job("hook", "testbed/invalid-name"), "pre-upgrade"));
        rig.next_run();
        rig.up(json!({})).failed(&["pre-upgrade"]);
        fs::remove_file(rig.chart.join("templates/hook.yaml")).unwrap();
        rig.next_run();
        if refreshes {
            rig.release.refresh().unwrap();
        }
        rig.up(json!({})).unwrap();
        assert_eq!(rig.values(), json!({"image": "nginx"}));
    }
}

#[test]
fn a_record_that_would_be_too_large_fails_the_preview() {
    let mut rig = Rig::new(Tool::Helm3);
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |length| (0..length).map(|_| random.u8(..)).collect::<Vec<_>>();
    write(&rig.chart, "files/noise", noise(820_000));
    rig.release.preview(rig.inputs(json!({}))).failed(&["1 MiB", ".helmignore"]);
    rig.up(json!({})).failed(&["1 MiB"]);
    assert!(rig.bed.writes().is_empty());

    write(&rig.chart, "files/noise", noise(740_000));
    rig.next_run();
    rig.up(json!({})).unwrap();
}
