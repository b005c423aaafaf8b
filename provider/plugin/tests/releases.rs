//! The operations on a Release that need no Helm: its uninstall, with the lock and the hooks, and its refresh.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s::refusal::Refusal;
use provider_core::stored_text::{Compression, compress};

use tokio::time::sleep;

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

    /// Adds labels to the record, and so also changes its version.
    fn label_record(&self, labels: Json) {
        let mut secret = self.secret.clone();
        secret["metadata"]["labels"]["pulumi-revision"] = "abcdef-1".into();
        json_patch::merge(&mut secret["metadata"]["labels"], &labels);
        self.rig.server.put(&secret);
    }

    /// Has another run take or renew the lock.
    fn renew_others_lock(&self) {
        self.rig.server.put(&lock("another-run"));
    }

    /// Expects a create or an update of the record or the lock.
    fn expect(&self, verb: &str) {
        self.rig.server.script_stored(&format!("{verb} Secret"), Json::clone);
    }

    fn expect_refusal(&self, verb: &str, code: u16, reason: &str) {
        let status = json!({"status": "Failure", "reason": reason, "message": reason}).to_string();
        let refusal = Refusal::new(code, status.as_bytes(), &Default::default());
        let error = client::Error::Refused { refusal: Box::new(refusal), retry_after: None };
        let failed = client::FailedWrite { error, in_doubt: false };
        self.rig.server.script(&format!("{verb} Secret"), Err(failed));
    }

    fn expect_delete_of_lock(&self) {
        self.rig.server.script_deleted(&lock("any"));
    }

    fn expect_deletes(&self) {
        self.rig.server.script_deleted(&self.account);
        self.rig.server.script_deleted(&self.secret);
    }

    fn seconds_passed(&self) -> u64 {
        self.call.budget.started().elapsed().as_secs()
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

fn lock(run: &str) -> Json {
    let mut lock = object("v1", "Secret", json!({}));
    lock["metadata"]["name"] = "pulumi.release-lock.web".into();
    lock["metadata"]["labels"] = json!({"pulumi-run": run});
    lock
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A Release with a Job as its pre-delete hook, which is expected to get this condition. The writes up to
/// the Job's create are scripted.
fn with_pre_delete_hook(condition: &'static str) -> Installed {
    let job = object("batch/v1", "Job", json!({}));
    let hook = json!({
        "name": "app", "kind": "Job", "manifest": job.to_string(),
        "events": ["pre-delete"], "delete_policies": ["hook-succeeded"],
    });
    let installed = Installed::new("deployed", json!([hook]));
    installed.expect("create");
    installed.expect("update");
    installed.rig.server.script_stored("create Job", move |body| {
        let mut job = body.clone();
        job["metadata"]["uid"] = "hook".into();
        job["status"] = json!({"conditions": [{"type": condition, "status": "True"}]});
        job
    });
    installed
}

/// A Release whose upgrade another run is at work on, or was when it died.
fn locked_by_another_run() -> Installed {
    let installed = Installed::new("pending-upgrade", json!([]));
    installed.label_record(json!({"pulumi-run": "another-run", "pulumi-locked": "true"}));
    installed.renew_others_lock();
    installed.expect_refusal("create", 409, "AlreadyExists");
    installed
}

#[tokio::test(start_paused = true)]
async fn an_uninstall_takes_the_lock_first_and_deletes_the_record_last() {
    let installed = Installed::new("deployed", json!([]));
    installed.expect("create");
    installed.expect("update");
    installed.expect_deletes();
    installed.expect_delete_of_lock();
    installed.uninstall().await.unwrap();
    assert_eq!(installed.recorded_statuses(), ["uninstalling"]);
}

#[tokio::test(start_paused = true)]
async fn an_uninstall_goes_on_where_no_lock_may_be_created() {
    let installed = Installed::new("deployed", json!([]));
    installed.expect_refusal("create", 403, "Forbidden");
    installed.expect("update");
    installed.expect_deletes();
    installed.uninstall().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_pre_delete_hook_runs_and_goes_before_any_object_does() {
    let installed = with_pre_delete_hook("Complete");
    installed.rig.server.script_deleted(&object("batch/v1", "Job", json!({})));
    installed.expect("update");
    installed.expect_deletes();
    installed.expect_delete_of_lock();
    installed.uninstall().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_pre_delete_hook_that_fails_leaves_the_release_deployed() {
    let installed = with_pre_delete_hook("Failed");
    installed.expect("update");
    installed.expect_delete_of_lock();
    let message = plain_failure(installed.uninstall().await);
    assert!(message.contains("the pre-delete hook failed"), "{message}");
    assert_eq!(installed.recorded_statuses(), ["uninstalling", "deployed"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_finds_its_lock_taken_stops_and_writes_nothing_more() {
    let installed = with_pre_delete_hook("Running");
    installed.expect("update");
    installed.expect_refusal("update", 409, "Conflict");
    let other_run = async {
        sleep(seconds(4)).await;
        installed.renew_others_lock();
    };
    let (result, ()) = tokio::join!(installed.uninstall(), other_run);
    assert!(plain_failure(result).contains("has taken over the release's lock"));
    assert_eq!(installed.seconds_passed(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_lock_that_is_no_longer_renewed_is_taken_over_after_one_lease() {
    let installed = locked_by_another_run();
    installed.expect("update");
    installed.expect("update");
    installed.expect_deletes();
    installed.expect_delete_of_lock();
    installed.uninstall().await.unwrap();
    assert_eq!(installed.seconds_passed(), 12);
}

#[tokio::test(start_paused = true)]
async fn a_lock_that_is_renewed_holds_past_our_timeout_and_through_an_outage() {
    let installed = locked_by_another_run();
    let server = &installed.rig.server;
    let other_run = async {
        sleep(seconds(2)).await;
        for outage in [("get Secret", 503), ("get Secret", 0)] {
            server.state().faults = vec![outage];
            sleep(seconds(15)).await;
            server.state().faults.clear();
            sleep(seconds(8)).await;
            installed.renew_others_lock();
        }
        loop {
            sleep(seconds(3)).await;
            installed.renew_others_lock();
        }
    };
    let result = tokio::select! {
        biased;
        () = other_run => unreachable!("the other run never ends"),
        result = installed.uninstall() => result,
    };
    assert!(plain_failure(result).contains("another run of Pulumi had locked the release"));
    assert_eq!(installed.seconds_passed(), 60);
}

#[tokio::test(start_paused = true)]
async fn a_run_of_released_format_two_is_waited_for_until_its_heartbeat_stops() {
    let installed = Installed::new("pending-upgrade", json!([]));
    installed.expect("create");
    let other_run = async {
        for beat in 0..3 {
            installed.label_record(json!({"pulumi-heartbeat": format!("alive-{beat}")}));
            sleep(Duration::from_millis(3500)).await;
        }
    };
    // Six renewals of our own lock, and then the record.
    for _ in 0..7 {
        installed.expect("update");
    }
    installed.expect_deletes();
    installed.expect_delete_of_lock();
    let ((), result) = tokio::join!(other_run, installed.uninstall());
    result.unwrap();
    assert!(matches!(installed.seconds_passed(), 19..=20));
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
