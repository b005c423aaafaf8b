//! `helm.sh/v3:Release`, with Helm 3 and 4.

mod chart_tests;
mod crds;
mod differential;
mod drift;
mod environment;
pub mod failures;
mod handover;
mod like_helm;
mod locks;
mod previews;
mod rules;
mod secrets;
mod sources;
mod sql_driver;
mod sweeps;

use std::process::Command;

use serde_json::json;
use testbed::{Bed, Plugin, Tool};

use super::*;
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Resource, UNKNOWN, is_secret, reveal, secret};

const RELEASE: &str = "kubernetes:helm.sh/v3:Release";

/// A release named `web`, of a local chart whose files the test writes.
pub struct Rig {
    pub bed: Bed,
    pub provider: Provider,
    pub release: Resource,
    helm: Tool,
    chart: PathBuf,
}

impl Rig {
    /// The chart has the ConfigMap `settings`, which holds the values, and the Deployment `app`.
    pub fn new(helm: Tool) -> Rig {
        let bed = Bed::new();
        let provider = start(&bed, helm);
        let app = manifest(&[objects::deployment("app", "IMAGE")])
            .replace("IMAGE", "{{ .Values.image }}");
        let files = [
            ("values.yaml", "image: nginx"),
            (
                "templates/settings.yaml",
                &config_map("settings", "values: {{ toJson .Values | quote }}"),
            ),
            ("templates/app.yaml", &app),
        ];
        let chart = write_chart(provider.scratch(), "web", &files);
        let release = provider.resource("web").with_token(RELEASE);
        Rig { bed, provider, release, helm, chart }
    }

    /// Goes on with another plugin process, as the next run does.
    pub fn next_run(&mut self) {
        self.next_run_on(Plugin::Ours);
    }

    pub fn next_run_on(&mut self, plugin: Plugin) {
        self.provider = Launch::on(plugin, &self.bed).tools(&[self.helm]).start();
        self.release = self.release.on(&self.provider);
    }

    /// A resource of another stack, with no state yet.
    fn other_stack(&self, name: &str) -> Resource {
        start(&self.bed, self.helm).resource(name).with_token(RELEASE)
    }

    fn uid(&self, api_version: &str, kind: &str, name: &str) -> Option<Value> {
        self.bed.get(api_version, kind, name).map(|it| it["metadata"]["uid"].clone())
    }

    pub fn template(&self, name: &str, object: Value) {
        write(&self.chart, &format!("templates/{name}.yaml"), manifest(&[object]));
    }

    pub fn inputs(&self, more: Value) -> Value {
        json!({"name": "web", "chart": self.chart, "compat": "true"}).with(more)
    }

    pub fn up(&self, more: Value) -> Result<Change, Failure> {
        self.release.up(self.inputs(more))
    }

    /// The user's own Helm.
    pub fn helm(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.helm.program("helm"));
        command
            .env_clear()
            .env("HOME", self.provider.scratch())
            .env("KUBECONFIG", &self.bed.admin.kubeconfig_path);
        command.args(
            arguments
                .iter()
                .map(|it| if *it == "CHART" { self.chart.as_os_str() } else { it.as_ref() }),
        );
        command
    }

    /// The status of each revision, as Helm reads it.
    pub fn history(&self) -> Vec<String> {
        let output = self.helm(&["history", "web", "--output=json"]).output().unwrap();
        let history: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_default();
        history.iter().map(|revision| revision["status"].as_str().unwrap().into()).collect()
    }

    /// The values that the chart was rendered with, its defaults included.
    pub fn values(&self) -> Value {
        serde_json::from_str(
            self.bed.get("v1", "ConfigMap", "settings").unwrap()["data"]["values"]
                .as_str()
                .unwrap(),
        )
        .unwrap()
    }
}

fn image(name: &str) -> Value {
    json!({"values": {"image": name}})
}

fn hook(object: Value, events: &str) -> Value {
    object.annotated("helm.sh/hook", events)
}

pub fn job(name: &str, image: &str) -> Value {
    let template = objects::template(name, image).with(json!({"spec": {"restartPolicy": "Never"}}));
    objects::object("batch/v1", "Job", name)
        .with(json!({"spec": {"template": template, "backoffLimit": 0}}))
}

pub fn with_each_helm(test: impl Fn(Rig) + Sync) {
    std::thread::scope(|scope| {
        HELMS.into_iter().for_each(|helm| {
            drop(scope.spawn({
                let test = &test;
                move || test(Rig::new(helm))
            }))
        })
    });
}

#[test]
fn a_release_is_installed_upgraded_refreshed_and_uninstalled() {
    with_each_helm(|rig| {
        let files = json!([text_asset("{size: 1, nested: {a: 1, b: 1}}")]);
        let inputs = json!({"valueYamlFiles": files, "values": {"nested": {"b": secret(json!("hunter22"))}}});
        let (_, outputs) = rig.release.preview(rig.inputs(inputs.clone())).unwrap();
        assert!(
            outputs["status"] == UNKNOWN && outputs["name"] == "web" && rig.bed.writes().is_empty()
        );

        rig.up(inputs.clone()).unwrap();
        let state = rig.release.state();
        assert_eq!(state.id, format!("{}/web", rig.bed.namespace));
        assert_eq!(
            state.outputs["resourceNames"],
            json!({"ConfigMap/v1": ["settings"], "Deployment.apps/apps/v1": ["app"]})
        );
        let status = json!({"name": "web", "namespace": rig.bed.namespace, "revision": 1, "status": "deployed", "chart": "web", "version": "1.0.0", "appVersion": ""});
        assert_eq!(state.outputs["status"], status);
        assert!(
            is_secret(&state.outputs["__inputs"])
                && is_secret(&state.outputs["values"]["nested"]["b"])
        );
        assert_eq!(
            rig.values(),
            json!({"image": "nginx", "size": 1, "nested": {"a": 1, "b": "hunter22"}})
        );
        assert_eq!(
            rig.bed.get("apps/v1", "Deployment", "app").unwrap()["status"]["readyReplicas"],
            1
        );
        assert_eq!(rig.up(inputs).unwrap(), Change::Same);

        assert!(
            rig.helm(&["upgrade", "web", "CHART", "--reuse-values", "--set=size=2,theirs=3"])
                .output()
                .unwrap()
                .status
                .success()
        );
        let drift = rig.release.refresh().unwrap().unwrap();
        assert_eq!(drift.paths.into_keys().collect::<Vec<_>>(), ["values.size"]);
        assert!(is_secret(&rig.release.state().outputs["values"]["nested"]["b"]));

        assert_eq!(rig.up(json!({"maxHistory": 2})).unwrap(), Change::Update);
        assert_eq!(rig.values(), json!({"image": "nginx"}), "removing the last value removes it");
        assert_eq!(rig.history(), ["superseded", "deployed"]);
        assert_eq!(
            rig.release.diff(rig.inputs(json!({"name": "other"}))).unwrap().replaces,
            ["name"]
        );

        let state = rig.release.tracked();
        rig.release.destroy().unwrap();
        assert!(rig.history().is_empty() && rig.bed.get("apps/v1", "Deployment", "app").is_none());
        rig.release.set_state(state.clone());
        rig.release.destroy().unwrap();
        rig.release.set_state(state);
        assert_eq!(rig.release.refresh().unwrap(), None);
    });
}

#[test]
fn an_edit_to_a_local_chart_is_an_update_and_the_preview_names_its_objects() {
    with_each_helm(|mut rig| {
        rig.template("old", objects::config_map("old", json!({})));
        write(&rig.chart, ".helmignore", "*.bak");
        rig.up(json!({})).unwrap();
        write(&rig.chart, "notes.bak", "ignored");
        rig.next_run();
        assert_eq!(rig.up(json!({})).unwrap(), Change::Same);

        rig.template("old", objects::config_map("new", json!({})));
        rig.template("app", objects::deployment("app", "nginx:2"));
        rig.next_run();
        let writes = rig.bed.writes().len();
        assert_eq!(rig.release.preview(rig.inputs(json!({}))).unwrap().0, Change::Update);
        rig.release.wait_for_message(
            "The upgrade will remove ConfigMap old.\nThe upgrade will restart Deployment app.\nThe upgrade will add ConfigMap new.\nThe upgrade will change Deployment app.",
        );
        assert_eq!(rig.bed.writes().len(), writes);
        assert_eq!(rig.up(json!({})).unwrap(), Change::Update);
        assert!(rig.bed.get("v1", "ConfigMap", "new").is_some());
    });
}

#[test]
fn options_inside_the_chart_hold_and_stay_off_the_cluster() {
    with_each_helm(|mut rig| {
        rig.template(
            "app",
            objects::deployment("app", "testbed/never-ready")
                .annotated("pulumi.com/skipAwait", "true"),
        );
        rig.template(
            "gate",
            objects::config_map("gate", json!({}))
                .annotated("pulumi.com/waitFor", "jsonpath={.data.open}"),
        );
        // Helm waits for neither of these, so a Release must not.
        rig.template("job", job("job", "testbed/never-ready"));
        rig.template(
            "ingress",
            objects::ingress("app").annotated("testbed/load-balancer", "never"),
        );
        let installing = rig.release.start_up(rig.inputs(json!({})));
        rig.release.wait_for_message("ConfigMap");
        assert!(!installing.is_finished());
        let gate = rig.bed.patch("v1", "ConfigMap", "gate", json!({"data": {"open": "yes"}}));
        installing.wait().unwrap();
        for object in [gate, rig.bed.get("apps/v1", "Deployment", "app").unwrap()] {
            assert!(!object.to_string().contains("pulumi.com"), "{object:#}");
        }

        assert_eq!(rig.up(json!({"pulumiOptions": {"graceSeconds": 5}})).unwrap(), Change::Update);
        assert_eq!(rig.history(), ["deployed"], "an option alone makes no revision");
        rig.up(json!({"waitForJobs": true, "timeout": 5})).failed(&[
            "Job",
            "after 5s",
            "its input `timeout`",
        ]);

        rig.template(
            "gate",
            objects::config_map("gate", json!({})).annotated("pulumi.com/waitFor", "cel=1 +"),
        );
        rig.next_run();
        rig.release
            .check(rig.inputs(json!({})))
            .failed(&["ConfigMap gate", "waitFor is not valid"]);
    });
}

#[test]
fn post_install_hooks_start_once_the_rest_is_ready() {
    with_each_helm(|rig| {
        rig.template(
            "after",
            job("after", "testbed/complete").annotated("helm.sh/hook", "post-install"),
        );
        let installing =
            rig.release.start_up(rig.inputs(json!({"values": {"image": "testbed/ready-when:go"}})));
        rig.release.wait_for_message("0 of 1");
        assert!(rig.bed.get("batch/v1", "Job", "after").is_none());
        rig.bed.signal("go");
        installing.wait().unwrap();
        assert_eq!(rig.bed.get("batch/v1", "Job", "after").unwrap()["status"]["succeeded"], 1);
    });
}

#[test]
fn the_users_post_renderer_sees_the_objects_and_not_the_hooks() {
    with_each_helm(|rig| {
        let hook = objects::config_map("hook", json!({"image": "nginx"}))
            .annotated("helm.sh/hook", "pre-install");
        rig.template("hook", hook);
        let failing =
            write_script(rig.provider.scratch(), "failing", "echo out of order >&2; exit 1");
        rig.up(json!({"postrender": failing})).failed(&["out of order"]);
        write_script(rig.provider.scratch(), "it's mine", "sed s/nginx/filtered/");
        rig.up(json!({"postrender": "./it's mine"})).unwrap();
        assert_eq!(rig.values()["image"], "filtered");
        assert_eq!(rig.bed.get("v1", "ConfigMap", "hook").unwrap()["data"]["image"], "nginx");
    });
}

#[test]
fn the_other_switches_hold() {
    with_each_helm(|rig| {
        let namespace = format!("{}-made", rig.bed.namespace);
        let group = format!("{}.example.com", rig.bed.namespace);
        write(&rig.chart, "crds/widgets.yaml", manifest(&[objects::crd(&group, "Widget")]));
        rig.template(
            "hook",
            job("hook", "testbed/crash").annotated("helm.sh/hook", "pre-install,pre-upgrade"),
        );
        let first = json!({"skipCrds": true, "disableWebhooks": true, "disableCRDHooks": true, "skipAwait": true});
        let elsewhere =
            first.clone().with(json!({"namespace": namespace, "createNamespace": true}));
        let other = rig.provider.resource("other").with_token(RELEASE);
        other.up(rig.inputs(elsewhere).with(json!({"name": null}))).unwrap();
        assert_eq!(other.state().id.strip_prefix(&format!("{namespace}/other-")).unwrap().len(), 8);

        rig.bed.apply(objects::config_map("settings", json!({})));
        rig.up(first.clone()).failed(&["settings", "already exist outside the release"]);
        let owning =
            first.with(json!({"takeOwnership": true, "skipAwait": false, "description": "--help"}));
        rig.up(owning.clone().with(json!({"values": {"a": 1}}))).unwrap();
        assert!(
            rig.bed
                .get(
                    "apiextensions.k8s.io/v1",
                    "CustomResourceDefinition",
                    &format!("widgets.{group}")
                )
                .is_none()
        );

        let pod = rig.bed.list("v1", "Pod").remove(0);
        let upgrade = json!({"values": {"b": 2}, "reuseValues": true, "recreatePods": true, "forceUpdate": true, "lint": true});
        rig.up(owning.with(upgrade)).unwrap();
        assert_eq!(reveal(&rig.release.state().outputs["values"]), json!({"a": 1, "b": 2}));
        let pods = rig.bed.list("v1", "Pod");
        assert!(
            pods.len() == 1 && pods[0]["metadata"]["uid"] != pod["metadata"]["uid"],
            "{pods:#?}"
        );
    });
}

#[test]
fn a_release_that_helm_made_is_imported_and_not_overwritten() {
    with_each_helm(|rig| {
        assert!(
            rig.helm(&["install", "web", "CHART", "--set=size=2"])
                .output()
                .unwrap()
                .status
                .success()
        );
        let id = format!("{}/web", rig.bed.namespace);
        assert!(
            rig.up(json!({})).failed(&["already exists", "pulumi import", &id]).partial.is_none()
        );
        assert_eq!(rig.release.import(&format!("{id}-missing")).unwrap(), None);
        let inputs = rig.release.import(&id).unwrap().unwrap().inputs;
        assert_eq!((&inputs["chart"], &inputs["values"]), (&json!("web"), &json!({"size": 2})));
        assert_eq!(rig.up(json!({"chart": "web", "values": {"size": 2}})).unwrap(), Change::Same);
    });
}
