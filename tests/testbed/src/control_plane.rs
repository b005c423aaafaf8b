//! etcd, the API server, the controller manager and the scheduler, with our kubelet and load balancer.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::kubelet::Kubelet;
use crate::{
    Authority, Client, Controller, Process, Tool, audit, free_port, load_balancer, provisioner,
    scratch_dir, until,
};

/// The API server reads its tokens once, so this many identities of each sort are made up front.
const IDENTITIES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Current,
    /// The last to serve all three versions of Ingress without OpenAPI v3.
    Old,
}

impl Version {
    pub fn number(self) -> &'static str {
        match self {
            Version::Current => "1.34.3",
            Version::Old => "1.20.3",
        }
    }
}

pub struct ControlPlane {
    pub version: Version,
    /// `https://127.0.0.1:<port>`.
    pub server: String,
    /// Signs the server's certificate, and is trusted for clients' certificates too.
    pub authority: Authority,
    /// An administrator whose requests are not in the audit log.
    pub client: Client,
    dir: PathBuf,
    /// Part of every token, so that other users of the machine can't guess one.
    secret: String,
    port: u16,
    extra_flags: &'static [&'static str],
    etcd_url: String,
    next_identity: AtomicUsize,
    simulators: OnceLock<(Kubelet, [Controller; 2], Controller)>,
    api_server: Mutex<Option<Process>>,
    others: Mutex<Vec<Process>>,
}

impl ControlPlane {
    /// The control plane that all tests of this process share, started on first use.
    pub fn shared(version: Version) -> Arc<ControlPlane> {
        static SHARED: [OnceLock<Arc<ControlPlane>>; 2] = [const { OnceLock::new() }; 2];
        SHARED[version as usize].get_or_init(|| ControlPlane::start(version)).clone()
    }

    /// A control plane of one's own, for a test that disturbs the whole cluster. Stops when dropped.
    pub fn start(version: Version) -> Arc<ControlPlane> {
        let plane = ControlPlane::api_server_alone(version, &[]);
        plane.start_controllers();
        plane.simulators.get_or_init(|| {
            let kubelet = Kubelet::start(&plane.client, &plane.authority);
            (kubelet, load_balancer::start(&plane.client), provisioner::start(&plane.client))
        });
        until("the controller manager", || {
            plane
                .others
                .lock()
                .unwrap()
                .iter_mut()
                .for_each(|process| plane.assert_running(process));
            plane.client.get("/api/v1/namespaces/default/serviceaccounts/default").is_some()
        });
        Arc::new(plane)
    }

    /// Only etcd and an API server, which also gets `extra_flags`. Stops when dropped.
    pub fn api_server_alone(
        version: Version,
        extra_flags: &'static [&'static str],
    ) -> ControlPlane {
        let (authority, port) = (Authority::generate(), free_port());
        let (server, secret) =
            (format!("https://127.0.0.1:{port}"), format!("{:032x}", fastrand::u128(..)));
        let plane = ControlPlane {
            version,
            client: Client::new(&server, &authority.pem, &format!("testbed.{secret}")),
            server,
            authority,
            dir: scratch_dir("cluster"),
            secret,
            port,
            extra_flags,
            etcd_url: format!("http://127.0.0.1:{}", free_port()),
            next_identity: AtomicUsize::new(0),
            simulators: OnceLock::new(),
            api_server: Mutex::default(),
            others: Mutex::default(),
        };
        plane.write_files();
        plane.start_etcd();
        plane.start_api_server();
        plane
    }

    /// Kills the API server. Its data stays in etcd.
    pub fn stop_api_server(&self) {
        *self.api_server.lock().unwrap() = None;
    }

    /// Starts the API server, on the same port each time, and waits until it is ready.
    pub fn start_api_server(&self) {
        self.stop_api_server();
        let mut command = self.command("kube-apiserver");
        command
            .args([
                format!("--secure-port={}", self.port),
                format!("--etcd-servers={}", self.etcd_url),
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                // The API server dials the cluster IPs of webhooks, and a test can listen on these.
                "--service-cluster-ip-range=127.96.0.0/16",
                "--kubelet-preferred-address-types=InternalIP",
                "--tls-cert-file=server.pem",
                "--tls-private-key-file=server.key",
                "--client-ca-file=ca.pem",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--allow-privileged",
                "--service-account-key-file=server.pem",
                "--service-account-signing-key-file=server.key",
                "--service-account-issuer=https://127.0.0.1",
                "--disable-admission-plugins=TaintNodesByCondition",
                "--audit-policy-file=audit-policy.json",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=10000",
            ]);
        command
            .args((self.version == Version::Old).then_some("--insecure-port=0"))
            .args(self.extra_flags);
        let mut process = self.spawn(&mut command);
        until("the API server", || {
            self.assert_running(&mut process);
            self.client.try_request("GET", "/readyz", None).is_ok_and(|reply| reply.status == 200)
        });
        *self.api_server.lock().unwrap() = Some(process);
    }

    /// A kubeconfig for this cluster, whose only cluster, user and context are each named `testbed`.
    pub fn kubeconfig(&self, token: &str, namespace: &str) -> Value {
        let authority = BASE64_STANDARD.encode(&self.authority.pem);
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": {"server": self.server, "certificate-authority-data": authority}}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed", "namespace": namespace}}],
        })
    }

    /// The name and token of a user whom nobody has used yet: `sort` is `admin`, or `limited` for one with no rights.
    pub(crate) fn new_user(&self, sort: &str) -> (String, String) {
        let number = self.next_identity.fetch_add(1, Ordering::Relaxed);
        assert!(number < IDENTITIES, "the test bed has run out of identities");
        let user = format!("{sort}-{number}");
        let token = format!("{user}.{}", self.secret);
        (user, token)
    }

    /// For reading the requests that come from now on.
    pub fn audit_cursor(&self) -> audit::AuditCursor {
        audit::AuditCursor::at_end(&self.audit_log())
    }

    pub(crate) fn audit_log(&self) -> PathBuf {
        self.dir.join("audit.log")
    }

    fn write_files(&self) {
        let line = |user: &str, groups: &str| {
            format!("{user}.{},{user},{user},\"{groups}\"\n", self.secret)
        };
        let mut tokens = line("testbed", "system:masters");
        for number in 0..IDENTITIES {
            tokens +=
                &line(&format!("admin-{number}"), &format!("system:masters,{}", audit::GROUP));
            tokens += &line(&format!("limited-{number}"), audit::GROUP);
        }
        let certificate = self.authority.server(&["127.0.0.1", "localhost"]);
        for (name, content) in [
            ("ca.pem", self.authority.pem.clone()),
            ("server.pem", certificate.pem),
            ("server.key", certificate.key_pem),
            ("tokens.csv", tokens),
            ("audit-policy.json", audit::policy().to_string()),
            (
                "kubeconfig",
                self.kubeconfig(&format!("testbed.{}", self.secret), "default").to_string(),
            ),
        ] {
            fs::write(self.dir.join(name), content).expect("the scratch folder is writable");
        }
    }

    fn start_etcd(&self) {
        let (client, peer) = (&self.etcd_url, format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new(Tool::Etcd.program("etcd"));
        etcd.args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ])
        .args([
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]);
        let mut process = self.spawn(&mut etcd);
        until("etcd", || {
            self.assert_running(&mut process);
            std::net::TcpStream::connect(client.trim_start_matches("http://")).is_ok()
        });
        self.others.lock().unwrap().push(process);
    }

    fn start_controllers(&self) {
        let mut manager = self.command("kube-controller-manager");
        // Our node sends no heartbeats.
        manager.args([
            "--controllers=*,-nodelifecycle",
            "--service-account-private-key-file=server.key",
            "--root-ca-file=ca.pem",
        ]);
        manager.arg("--flex-volume-plugin-dir=flex");
        for mut command in [manager, self.command("kube-scheduler")] {
            command.args(["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]);
            command.args(["--kube-api-qps=2000", "--kube-api-burst=4000"]);
            command.args((self.version == Version::Old).then_some("--port=0"));
            let process = self.spawn(&mut command);
            self.others.lock().unwrap().push(process);
        }
    }

    fn command(&self, program: &str) -> Command {
        Command::new(Tool::Kubernetes(self.version).program(program))
    }

    fn spawn(&self, command: &mut Command) -> Process {
        let log = self.dir.join(
            PathBuf::from(command.get_program()).with_extension("log").file_name().expect("a file"),
        );
        // A clean environment has no proxy settings. Rarer garbage collection saves a third of the start's CPU time.
        command.current_dir(&self.dir).env_clear().env("GOGC", "400").stdin(Stdio::null());
        Process::logging_to(command, &log).unwrap_or_else(|error| panic!("{error:#}"))
    }

    fn assert_running(&self, process: &mut Process) {
        if let Some(status) = process.exit_status() {
            let logs = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(
                |name| {
                    format!(
                        "--- {name}\n{}",
                        crate::process::tail(&self.dir.join(format!("{name}.log")))
                    )
                },
            );
            panic!("a part of the control plane ended with {status}\n{}", logs.join("\n"));
        }
    }
}
