//! What a Release takes from the provider's environment and from the engine, and what it ignores.

use testbed::Stack;

use super::*;

#[test]
fn helms_own_variable_for_the_driver_is_ignored() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.up(json!({})).unwrap();
    rig.provider = Launch::new(&rig.bed).tools(&[rig.helm]).env("HELM_DRIVER", "configmap").start();
    rig.release = rig.release.on(&rig.provider);
    assert!(rig.release.refresh().unwrap().is_some(), "the refresh has dropped the release");
    rig.up(json!({"values": {"size": 2}})).unwrap();
    assert_eq!(rig.history(), ["superseded", "deployed"]);
}

#[test]
fn helm_finds_the_exec_plugin_of_a_kubeconfig_that_is_given_as_text() {
    let mut rig = Rig::new(Tool::Helm3);
    let api_version = "client.authentication.k8s.io/v1";
    let status = json!({"token": rig.bed.admin.token});
    let credential = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    let folder = testbed::scratch_dir("program");
    write_script(&folder, "token.sh", &format!("echo '{credential}'"));
    let mut kubeconfig = rig.bed.admin.kubeconfig.clone();
    kubeconfig["users"][0]["user"] = json!({
        "exec": {"apiVersion": api_version, "command": "./token.sh", "interactiveMode": "Never"},
    });
    let config = json!({"kubeconfig": kubeconfig.to_string()});
    rig.provider = Launch::of(Plugin::Ours).tools(&[rig.helm]).dir(&folder).config(config).start();
    rig.release = rig.release.on(&rig.provider);
    rig.up(json!({})).unwrap();
    assert_eq!(rig.history(), ["deployed"]);
}

#[test]
fn a_release_without_a_name_follows_a_saved_plan_and_the_auto_naming_settings() {
    let bed = Bed::new();
    let release = json!({"type": RELEASE, "properties": {"chart": "./chart"}});
    let stack = Stack::yaml(&bed, &json!({"resources": {"web": release}}).to_string());
    write_chart(
        &stack.dir,
        "chart",
        &[("templates/a.yaml", &config_map("{{ .Release.Name }}", ""))],
    );
    stack.tools(&[Tool::Helm3]).env("PULUMI_EXPERIMENTAL", "true");
    stack.run(&["preview", "--save-plan=plan.json"]).ok();
    stack.run(&["up", "--plan=plan.json"]).ok();
    let name = stack.resource("web")["outputs"]["name"].clone();
    assert!(name.as_str().unwrap().starts_with("web-"), "{name}");

    // The settings name only new releases.
    stack.program(&json!({"resources": {"web": release, "api": release}}).to_string());
    stack.run(&["config", "set", "--path", "pulumi:autonaming.mode", "disabled"]).ok();
    stack.preview().failed(&["api", "auto-naming is disabled"]);
    stack.run(&["config", "set", "--path", "pulumi:autonaming.mode", "verbatim"]).ok();
    stack.up().ok();
    assert_eq!(stack.resource("api")["outputs"]["name"], "api");
    assert_eq!(stack.resource("web")["outputs"]["name"], name);
}

#[test]
fn values_may_nest_as_deeply_as_the_stated_limit() {
    let nested = |depth, leaf: &str| (0..depth).fold(json!(leaf), |inner, _| json!({"a": inner}));
    let mut rig = Rig::new(Tool::Helm3);
    for (depth, leaf) in [(130, "first"), (240, "second")] {
        let inputs = json!({"values": nested(depth, leaf), "reuseValues": true});
        rig.next_run();
        assert_ne!(rig.up(inputs.clone()).unwrap(), Change::Same);
        let settings = rig.bed.get("v1", "ConfigMap", "settings").unwrap();
        assert!(settings["data"]["values"].as_str().unwrap().contains(leaf));
        assert!(rig.release.refresh().unwrap().is_some());
        assert_eq!(rig.up(inputs).unwrap(), Change::Same);
    }
    let as_v3_chart = json!({"path": rig.chart, "values": nested(130, "leaf")});
    assert_eq!(template(&rig.provider, as_v3_chart).unwrap().len(), 2);
    rig.release.destroy().unwrap();
}
