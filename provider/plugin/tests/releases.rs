//! The operations on a Release that need no Helm: its uninstall, with the lock and the hooks, and its refresh.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use provider_core::stored_text::{Compression, compress};

use super::*;

/// A Release of one ServiceAccount, whose first revision is on the server.
struct Installed {
    rig: Rig,
    call: Call,
    /// The Secret with Helm's record.
    secret: Json,
    account: Json,
}

impl Installed {
    fn new(status: &str, hooks: Json) -> Self {
        let rig = Rig::new(account());
        let record = json!({
            "name": "web", "namespace": "shop", "version": 1, "info": {"status": status},
            "chart": {"metadata": {"name": "web", "version": "1.0.0"}},
            "manifest": account().to_string(), "hooks": hooks,
        });
        let packed = compress(record.to_string().as_bytes(), Compression::best());
        let mut secret =
            object("v1", "Secret", json!({"data": {"release": BASE64_STANDARD.encode(packed)}}));
        secret["metadata"]["name"] = "sh.helm.release.v1.web.v1".into();
        secret["metadata"]["labels"] =
            json!({"owner": "helm", "name": "web", "version": "1", "status": status});
        let mut account = account();
        account["metadata"]["uid"] = "helms".into();
        account["metadata"]["annotations"] =
            json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"});
        Self {
            call: rig.call_for("kubernetes:helm.sh/v3:Release", "web"),
            secret: rig.server.put(&secret),
            account: rig.server.put(&account),
            rig,
        }
    }

    fn stored(&self) -> Stored {
        let inputs = json!({"name": "web", "namespace": "shop", "chart": "web", "timeout": 60});
        let mut outputs = inputs.clone();
        outputs["__inputs"] = inputs.clone();
        outputs["status"] = json!({"revision": 1, "status": "deployed"});
        Stored { id: "shop/web".into(), outputs: outputs.into(), inputs: inputs.into() }
    }

    /// Makes the revision look like one that a run of Pulumi is at work on.
    fn beat(&self, heartbeat: &str) {
        let mut secret = self.secret.clone();
        secret["metadata"]["labels"]["pulumi-revision"] = "abcdef-1".into();
        secret["metadata"]["labels"]["pulumi-heartbeat"] = heartbeat.into();
        self.rig.server.put(&secret);
    }

    fn expect_write_of_record(&self) {
        let mut secret = self.secret.clone();
        self.rig.server.script_stored("patch Secret", move |patch| {
            json_patch::merge(&mut secret, patch);
            secret
        });
    }

    fn expect_deletes(&self) {
        self.rig.server.script_deleted(&self.account);
        self.rig.server.script_deleted(&self.secret);
    }

    async fn uninstall(&self) -> Result<(), Error> {
        self.rig.plugin.delete(&self.call, self.stored()).await
    }

    /// The status that each write has given the record.
    fn recorded_statuses(&self) -> Vec<String> {
        let bodies = self.rig.server.state().bodies.clone();
        bodies.iter().filter_map(|body| body.label("status")).map(String::from).collect()
    }
}

/// A Release with a Job as its pre-delete hook, which is expected to end with this condition.
fn with_pre_delete_hook(condition: &'static str) -> Installed {
    let job = object("batch/v1", "Job", json!({}));
    let hook = json!({
        "name": "app", "kind": "Job", "manifest": job.to_string(),
        "events": ["pre-delete"], "delete_policies": ["hook-succeeded"],
    });
    let installed = Installed::new("deployed", json!([hook]));
    installed.expect_write_of_record();
    installed.rig.server.script_stored("create Job", move |body| {
        let mut job = body.clone();
        job["metadata"]["uid"] = "hook".into();
        job["status"] = json!({"conditions": [{"type": condition, "status": "True"}]});
        job
    });
    installed
}

#[tokio::test(start_paused = true)]
async fn an_uninstall_takes_the_lock_first_and_deletes_the_record_last() {
    let installed = Installed::new("deployed", json!([]));
    installed.expect_write_of_record();
    installed.expect_deletes();
    installed.uninstall().await.unwrap();
    assert_eq!(installed.recorded_statuses(), ["uninstalling"]);
}

#[tokio::test(start_paused = true)]
async fn a_pre_delete_hook_runs_and_goes_before_any_object_does() {
    let installed = with_pre_delete_hook("Complete");
    installed.rig.server.script_deleted(&object("batch/v1", "Job", json!({})));
    installed.expect_write_of_record();
    installed.expect_deletes();
    installed.uninstall().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_pre_delete_hook_that_fails_leaves_the_release_deployed() {
    let installed = with_pre_delete_hook("Failed");
    installed.expect_write_of_record();
    let message = plain_failure(installed.uninstall().await);
    assert!(message.contains("the pre-delete hook failed"), "{message}");
    assert_eq!(installed.recorded_statuses(), ["uninstalling", "deployed"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_heartbeat_has_stopped_loses_its_lock() {
    let installed = Installed::new("pending-upgrade", json!([]));
    installed.beat("dead-1");
    installed.expect_write_of_record();
    installed.expect_deletes();
    installed.uninstall().await.unwrap();
    assert!(matches!(installed.call.budget.started().elapsed().as_secs(), 12..=14));
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_heartbeat_goes_on_keeps_its_lock_past_our_timeout() {
    let installed = Installed::new("pending-upgrade", json!([]));
    let other_run = async {
        for beat in 0.. {
            installed.beat(&format!("alive-{beat}"));
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
    };
    let result = tokio::select! {
        biased;
        () = other_run => unreachable!("the other run never ends"),
        result = installed.uninstall() => result,
    };
    assert!(plain_failure(result).contains("another run of Pulumi may be at work on it"));
    assert!(installed.rig.server.state().bodies.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_refresh_forgets_a_release_only_if_the_server_says_that_it_is_gone() {
    let installed = Installed::new("deployed", json!([]));
    let refresh = || installed.rig.plugin.read(&installed.call, installed.stored());
    installed.rig.server.script("dry-run patch ServiceAccount", Ok(installed.account.clone()));
    assert!(refresh().await.unwrap().is_some());

    installed.rig.server.remove(&installed.secret);
    installed.rig.server.state().faults = vec![("list Secret", 503)];
    plain_failure(refresh().await);
    installed.rig.server.state().faults.clear();
    assert!(refresh().await.unwrap().is_none());
}
