//! A PostgreSQL server on loopback, for Helm's `sql` driver.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::process::tail;
use crate::{Process, Tool, free_port, scratch_dir, until};

/// The user and the group `nobody`.
const NOBODY: u32 = 65534;

/// PostgreSQL outside the home folder. Its programs have their folder built in, which micromamba rewrites.
static READABLE_COPY: LazyLock<PathBuf> = LazyLock::new(|| {
    let copy = scratch_dir("postgres").join("installation");
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
    micromamba.arg("--clone").arg(Tool::Postgres.dir()).arg("--prefix").arg(&copy);
    let output = micromamba.output().expect("micromamba runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    copy
});

pub struct Postgres {
    /// For `HELM_DRIVER_SQL_CONNECTION_STRING`.
    pub url: String,
    process: Process,
}

impl Postgres {
    /// Starts a server with an empty database, which runs until this is dropped.
    pub fn start() -> Postgres {
        let dir = scratch_dir("postgres");
        let mut installation = Tool::Postgres.dir();
        // PostgreSQL does not run as root. So root runs it as `nobody`, from a copy that this user can read.
        let is_root = dir.metadata().expect("the scratch folder").uid() == 0;
        if is_root {
            chown(&dir, Some(NOBODY), Some(NOBODY)).expect("root may give a folder away");
            installation = READABLE_COPY.clone();
        }
        let command = |program: &str| {
            let mut command = Command::new(installation.join("bin").join(program));
            command.current_dir(&dir).env_clear().env("TZ", "GMT");
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };

        let password = format!("{:032x}", fastrand::u128(..));
        fs::write(dir.join("password"), &password).expect("a file in the scratch folder");
        let mut initdb = command("initdb");
        initdb.args(["--pgdata=data", "--username=helm", "--pwfile=password", "--auth=password"]);
        let output = initdb.args(["--no-sync", "--no-locale"]).output().expect("initdb runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::remove_file(dir.join("password")).expect("the file that was just written");

        let port = free_port();
        let log = dir.join("postgres.log");
        let mut server = command("postgres");
        server.args(["-D", "data", "-F", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
        let mut process = Process::logging_to(&mut server, &log).expect("postgres runs");
        until("PostgreSQL to accept connections", || {
            assert!(process.exit_status().is_none(), "PostgreSQL has ended:\n{}", tail(&log));
            tail(&log).contains("ready to accept connections")
        });
        let url = format!("postgres://helm:{password}@127.0.0.1:{port}/postgres?sslmode=disable");
        Postgres { url, process }
    }
}

impl Drop for Postgres {
    /// A server that is only killed would leave its shared memory behind.
    fn drop(&mut self) {
        self.process.signal(libc::SIGQUIT);
        self.process.wait_for(crate::PATIENCE);
    }
}
