//! One of the two namespaces of a trial, and the actions in it: by the plugin, by Helm and by others.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use testbed::{Bed, ControlPlane, Identity, Tool, scratch_dir};

use super::super::RELEASE;
use super::chart::Files;
use super::history::{Deploy, Edit, Flag, History, NAMESPACE, text};
use super::rights;
use crate::harness::{Launch, Resource, State};

/// Far more than any step takes on a busy machine.
const TIMEOUT: u32 = 120;
const MAX_HISTORY: u32 = 3;

/// The error, if the action has failed.
pub type Outcome = Result<(), String>;

pub struct Side<'a> {
    pub bed: Bed,
    pub history: &'a History,
    limited: Option<Identity>,
    home: PathBuf,
    /// The Release in Pulumi's state.
    pub state: Option<State>,
}

impl<'a> Side<'a> {
    pub fn new(cluster: &Arc<ControlPlane>, history: &'a History) -> Self {
        let bed = Bed::on(cluster.clone());
        let limited = history.is_limited.then(|| rights::identity(&bed));
        Self { bed, history, limited, home: scratch_dir("helm"), state: None }
    }

    pub fn identity(&self) -> &Identity {
        self.limited.as_ref().unwrap_or(&self.bed.admin)
    }

    /// Puts this side's namespace in the place of [`NAMESPACE`].
    pub fn localize(&self, value: &Value) -> Value {
        serde_json::from_str(&value.to_string().replace(NAMESPACE, &self.bed.namespace)).unwrap()
    }

    /// The path of the objects of this one's kind.
    pub fn collection(&self, object: &Value) -> String {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let root = if api_version == "v1" { "api" } else { "apis" };
        let scope = if is_cluster_scoped(kind) {
            String::new()
        } else {
            format!("/namespaces/{NAMESPACE}")
        };
        let plural = format!("{}s", kind.to_lowercase()).replace("ys", "ies");
        format!("/{root}/{api_version}{scope}/{plural}").replace(NAMESPACE, &self.bed.namespace)
    }

    pub fn path(&self, object: &Value) -> String {
        let name = text(&object["metadata"]["name"]).replace(NAMESPACE, &self.bed.namespace);
        format!("{}/{name}", self.collection(object))
    }

    /// Returns whether the server has taken the edit. It refuses one of an object that is not there.
    pub fn edit(&self, edit: &Edit) -> bool {
        let (client, path) = (self.bed.client(), self.path(edit.object()));
        let reply = match edit {
            Edit::Patch { object, manager, patch } => {
                let content_type = if text(&object["apiVersion"]).contains(NAMESPACE) {
                    "application/merge-patch+json"
                } else {
                    "application/strategic-merge-patch+json"
                };
                let path = format!("{path}?fieldManager={manager}");
                client.request("PATCH", &path, Some((content_type, &self.localize(patch))))
            }
            Edit::Scale(_) => {
                let path = format!("{path}/scale?fieldManager=kube-controller-manager");
                client.merge_patch(&path, &json!({"spec": {"replicas": 2}}))
            }
            Edit::Delete(_) => client.request("DELETE", &path, None),
            Edit::Create(object) => {
                let path = format!("{}?fieldManager=installer", self.collection(object));
                client.post(&path, &self.localize(object))
            }
        };
        reply.status < 300
    }

    pub fn deploy_by_plugin(&mut self, deploy: &Deploy) -> Outcome {
        let files = Files::write(self.history, deploy, &self.bed.namespace);
        let has = |flag| deploy.flags.contains(&flag);
        let mut inputs = json!({
            "name": "web",
            "chart": files.chart,
            "compat": "true",
            "values": deploy.values,
            "allowNullValues": true,
            "timeout": TIMEOUT,
            "atomic": has(Flag::Atomic),
            "cleanupOnFail": has(Flag::CleanupOnFail),
            "forceUpdate": has(Flag::Force),
            "maxHistory": if has(Flag::MaxHistory) { MAX_HISTORY } else { 0 },
            "disableWebhooks": has(Flag::NoHooks),
            "disableCRDHooks": has(Flag::NoHooks),
            "reuseValues": has(Flag::ReuseValues),
            "takeOwnership": has(Flag::TakeOwnership),
        });
        if has(Flag::PostRenderer) {
            inputs["postrender"] = json!(files.post_renderer);
        }
        self.in_new_run(|release| release.up(inputs).map(drop).map_err(|failure| failure.message))
    }

    pub fn uninstall_by_plugin(&mut self) -> Outcome {
        self.in_new_run(|release| release.destroy().map_err(|failure| failure.message))
    }

    /// Takes a release that Helm has installed into the state.
    pub fn import(&mut self) {
        let id = format!("{}/web", self.bed.namespace);
        self.in_new_run(|release| release.import(&id).unwrap());
    }

    fn in_new_run<T>(&mut self, work: impl FnOnce(&Resource) -> T) -> T {
        // On a busy machine, a short timeout would also end the rendering or a write.
        let rules = json!([{"match": {"name": "unready"}, "failWhen": "jsonpath={.spec.type}=LoadBalancer"}]);
        let provider = Launch::new(&self.bed)
            .env("KUBECONFIG", &self.identity().kubeconfig_path)
            .env("GOGC", "off")
            .config(json!({"awaitRules": rules}))
            .tools(&[self.history.helm])
            .start();
        let release = provider.resource("web").with_token(RELEASE);
        release.set_state(self.state.take());
        let result = work(&release);
        self.state = release.tracked();
        result
    }

    pub fn deploy_by_helm(&self, deploy: &Deploy, is_install: bool) -> Outcome {
        let files = Files::write(self.history, deploy, &self.bed.namespace);
        let is_helm_4 = self.history.helm == Tool::Helm4;
        let mut helm = self.helm(if is_install { "install" } else { "upgrade" });
        helm.arg(&files.chart).arg("--values").arg(&files.values);
        // The server validates the objects anyway, and this saves Helm from parsing its schemas.
        helm.arg("--disable-openapi-validation");
        if is_helm_4 && is_install {
            helm.arg(format!("--server-side={}", self.history.is_server_side));
        }
        if !is_install {
            let limit = if deploy.flags.contains(&Flag::MaxHistory) { MAX_HISTORY } else { 0 };
            helm.arg(format!("--history-max={limit}"));
        }
        for flag in &deploy.flags {
            match flag {
                Flag::Atomic if is_helm_4 => helm.arg("--rollback-on-failure"),
                Flag::Atomic => helm.arg("--atomic"),
                Flag::NoHooks => helm.arg("--no-hooks"),
                Flag::TakeOwnership => helm.arg("--take-ownership"),
                Flag::Unready => helm.arg("--timeout=1s"),
                Flag::PostRenderer if is_helm_4 => {
                    helm.env("HELM_PLUGINS", &files.plugins).arg("--post-renderer=filter")
                }
                Flag::PostRenderer => helm.arg("--post-renderer").arg(&files.post_renderer),
                Flag::MaxHistory | Flag::HelmsTurn => continue,
                // The other flags are only for an upgrade.
                _ if is_install => continue,
                Flag::CleanupOnFail => helm.arg("--cleanup-on-fail"),
                Flag::Force if is_helm_4 => helm.arg("--force-replace"),
                Flag::Force => helm.arg("--force"),
                Flag::ReuseValues => helm.arg("--reuse-values"),
            };
        }
        run(helm)
    }

    /// `helm rollback` or `helm uninstall`.
    pub fn by_helm(&self, command: &str) -> Outcome {
        run(self.helm(command))
    }

    fn helm(&self, command: &str) -> Command {
        let mut helm = Command::new(self.history.helm.program("helm"));
        helm.env_clear()
            .env("HOME", &self.home)
            .env("PATH", Tool::path_with(&[]))
            .env("KUBECONFIG", &self.identity().kubeconfig_path)
            .env("GOGC", "off");
        let wait = if self.history.helm == Tool::Helm4 { "--wait=legacy" } else { "--wait" };
        helm.args([command, "web", wait, "--qps=1000", &format!("--timeout={TIMEOUT}s")]);
        helm
    }
}

fn run(mut helm: Command) -> Outcome {
    let output = helm.output().unwrap();
    if output.status.success() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(stderr[stderr.find("Error: ").unwrap_or(0)..].trim().to_owned())
}

pub fn is_cluster_scoped(kind: &str) -> bool {
    ["APIService", "ClusterRole", "CustomResourceDefinition", "ValidatingWebhookConfiguration"]
        .contains(&kind)
}
