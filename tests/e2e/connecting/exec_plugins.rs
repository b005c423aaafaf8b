use std::path::PathBuf;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use testbed::scratch_dir;

use super::mock::Mock;
use super::*;

/// An exec plugin that counts its runs, and gives the answer that the test last set.
pub struct ExecPlugin {
    folder: PathBuf,
}

impl ExecPlugin {
    pub fn new() -> Self {
        Self { folder: scratch_dir("exec") }
    }

    pub fn answers(&self, status: Value) -> &Self {
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        fs::rename(write(self.folder.join("next"), credential), self.folder.join("answer"))
            .unwrap();
        self
    }

    pub fn user(&self) -> Value {
        self.user_running("cat answer")
    }

    fn user_running(&self, script: &str) -> Value {
        json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "interactiveMode": "IfAvailable",
            "command": "/bin/sh",
            "args": ["-c", format!("cd \"$FOLDER\"; echo >> runs; {script}")],
            "env": [{"name": "FOLDER", "value": self.folder}, {"name": "CLIENT_SECRET", "value": "hunter2"}],
        }})
    }

    pub fn runs(&self) -> usize {
        fs::read(self.folder.join("runs")).map_or(0, |runs| runs.len())
    }
}

fn in_seconds(seconds: i64) -> String {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).to_string()
}

#[test]
fn a_plugin_runs_once_and_only_when_a_request_needs_it() {
    let (bed, plugin) = (Bed::new(), ExecPlugin::new());
    plugin.answers(json!({"token": bed.admin.token, "expirationTimestamp": in_seconds(3600)}));
    let connection = open(cluster_of(&bed), plugin.user());
    assert_eq!(plugin.runs(), 0);
    let users = RUNTIME.block_on(join_all((0..20).map(|_| user_info(&connection))));
    assert!(users.iter().all(|user| user["username"] == bed.admin.user));
    assert_eq!((user_of(&connection), plugin.runs()), (bed.admin.user, 1));
}

#[test]
fn a_token_is_renewed_when_it_expires_and_when_it_is_refused() {
    let (bed, plugin) = (Bed::new(), ExecPlugin::new());
    let second = bed.limited(json!([]));
    let connection = open(cluster_of(&bed), plugin.user());
    plugin.answers(json!({"token": bed.admin.token, "expirationTimestamp": in_seconds(-1)}));
    assert_eq!(user_of(&connection), bed.admin.user);
    plugin.answers(json!({"token": "revoked"}));
    assert_eq!((user_of(&connection), plugin.runs()), ("refused".into(), 3));
    plugin.answers(json!({"token": second.token}));
    let users = RUNTIME.block_on(join_all((0..20).map(|_| user_info(&connection))));
    assert!(users.iter().all(|user| user["username"] == second.user));
    assert_eq!(plugin.runs(), 4);
}

#[test]
fn a_new_certificate_gets_new_sockets() {
    let (bed, plugin) = (Bed::new(), ExecPlugin::new());
    let connection = open(cluster_of(&bed), plugin.user());
    for name in ["first", "second"] {
        let certificate = bed.cluster.authority.client(name, "testers");
        plugin.answers(json!({
            "clientCertificateData": certificate.pem, "clientKeyData": certificate.key_pem, "expirationTimestamp": in_seconds(-1),
        }));
        assert_eq!(user_of(&connection), name);
    }
}

#[test]
fn a_plugin_is_told_about_the_cluster_and_has_no_input_to_wait_on() {
    let (mock, plugin) = (Mock::start(), ExecPlugin::new());
    let mut user = plugin
        .answers(json!({"token": "t"}))
        .user_running("cat; printf %s \"$KUBERNETES_EXEC_INFO\" > info; cat answer");
    user["exec"]["provideClusterInfo"] = json!(true);
    let extensions =
        json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]);
    status_of(&open(mock.cluster_with("extensions", extensions), user), "/").unwrap();
    let info: Value =
        serde_json::from_slice(&fs::read(plugin.folder.join("info")).unwrap()).unwrap();
    assert_eq!(info["apiVersion"], "client.authentication.k8s.io/v1");
    assert_eq!(
        info["spec"],
        json!({"interactive": false, "cluster": mock.cluster_with("config", json!({"audience": "a"}))})
    );
}

#[test]
fn a_request_that_is_given_up_leaves_the_sign_in_running() {
    let (mock, plugin) = (Mock::start(), ExecPlugin::new());
    let connection = open(
        mock.cluster.clone(),
        plugin.user_running("until [ -e answer ]; do sleep 0.05; done; cat answer"),
    );
    let impatient = connection.clone();
    let request = RUNTIME.spawn(async move { impatient.send(get("/")).await });
    testbed::until("the plugin to start", || plugin.runs() == 1);
    request.abort();
    plugin.answers(json!({"token": "t"}));
    status_of(&connection, "/").unwrap();
    assert_eq!((mock.authorizations(), plugin.runs()), (vec!["Bearer t".into()], 1));
}

#[test]
fn a_plugin_that_hangs_is_stopped() {
    let (mock, plugin) = (Mock::start(), ExecPlugin::new());
    let connection = open(mock.cluster.clone(), plugin.user_running("exec sleep 600"));
    let paused = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap();
    assert_says(paused.block_on(connection.send(get("/"))).unwrap_err(), "was stopped after 300 s");
}

#[test]
fn a_failing_plugin_is_explained_without_its_output() {
    let (mock, plugin) = (Mock::start(), ExecPlugin::new());
    let mut interactive = plugin.user();
    interactive["exec"]["interactiveMode"] = json!("Always");
    for (user, expected) in [
        (
            plugin.user_running(
                "echo hunter2; echo \"login with $CLIENT_SECRET has expired\" >&2; exit 3",
            ),
            "`/bin/sh` failed (exit status: 3): login with [secret] has expired",
        ),
        (plugin.user_running("echo hunter2"), "something other than an ExecCredential"),
        (plugin.user_running("echo '{\"status\": {}}'"), "neither a token nor a certificate"),
        (plugin.user_running("yes hunter2"), "printed more than the limit of 1 MiB"),
        (
            json!({"exec": {"command": "/missing", "installHint": "Get it from IT."}}),
            "was not found. Get it from IT.",
        ),
        (interactive, "has no terminal"),
    ] {
        let error = status_of(&open(mock.cluster.clone(), user), "/").unwrap_err();
        assert!(matches!(error, SendError::Credentials(_)), "{error:?}");
        assert_says(error, expected);
    }
    assert!(mock.seen().is_empty());
}

#[test]
fn requests_that_queue_share_one_failure_and_a_later_one_tries_again() {
    let (mock, plugin) = (Mock::start(), ExecPlugin::new());
    let connection = open(mock.cluster.clone(), plugin.user());
    let results = RUNTIME.block_on(join_all((0..20).map(|_| connection.send(get("/")))));
    assert!(results.iter().all(Result::is_err));
    assert_eq!(plugin.runs(), 1);
    plugin.answers(json!({"token": "t"}));
    assert_eq!(status_of(&connection, "/").unwrap(), StatusCode::OK);
}

#[test]
fn a_run_that_failed_while_no_request_waited_is_repeated() {
    let (bed, plugin) = (Bed::new(), ExecPlugin::new());
    let script =
        "cat answer || { echo $$ > pid; until [ -e answer ]; do sleep 0.02; done; false; }";
    let connection = open(cluster_of(&bed), plugin.user_running(script));
    let early = RUNTIME.spawn({
        let connection = connection.clone();
        async move { user_info(&connection).await }
    });
    let read_pid =
        || fs::read_to_string(plugin.folder.join("pid")).ok().filter(|it| it.ends_with('\n'));
    let process =
        PathBuf::from("/proc").join(testbed::eventually("the first run", read_pid).trim());
    early.abort();
    plugin.answers(json!({"token": bed.admin.token}));
    testbed::until("its end", || !process.exists());
    // The task that ran it needs a moment more.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!((user_of(&connection), plugin.runs()), (bed.admin.user, 2));
}
