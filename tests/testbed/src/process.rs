//! Processes and folders that do not outlive the test process, however it ends.
//!
//! Statics are never dropped and a killed process drops nothing, so each gets a guard: a shell that blocks on a pipe
//! from us, and cleans up when the kernel closes it.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;

/// A child in a process group of its own, which is killed when this is dropped or the test process dies.
pub struct Process {
    child: Child,
    guard: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> anyhow::Result<Process> {
        let child = command
            .process_group(0)
            .spawn()
            .with_context(|| format!("running {:?}", command.get_program()))?;
        let guard = guard(r#"kill -s KILL -- "-$1""#, child.id().to_string().as_ref())?;
        Ok(Process { child, guard })
    }

    /// Spawns with both output streams going to `log`.
    pub fn logging_to(command: &mut Command, log: &Path) -> anyhow::Result<Process> {
        let log = File::create(log).with_context(|| format!("creating {}", log.display()))?;
        Process::spawn(command.stdout(log.try_clone()?).stderr(log))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The first line of the piped standard output, where servers announce their port. `None` if there is none.
    pub fn announced_port(&mut self) -> Option<u16> {
        let stdout: &mut ChildStdout = self.child.stdout.as_mut()?;
        let mut line = String::new();
        io::BufRead::read_line(&mut io::BufReader::new(stdout), &mut line).ok()?;
        line.trim().parse().ok()
    }

    /// Sends a signal, such as `libc::SIGINT`, to the process alone.
    pub fn signal(&mut self, signal: i32) {
        if self.exit_status().is_none() {
            send(self.id() as i32, signal);
        }
    }

    /// Sends a signal to the process and to its children.
    pub fn signal_group(&self, signal: i32) {
        send(-(self.id() as i32), signal);
    }

    /// Kills the process and its children, even those that lead a process group of their own.
    pub(crate) fn kill_with_children(&mut self) {
        if self.exit_status().is_some() {
            return;
        }
        // A stopped process starts no more children, and can't react to their end.
        self.signal(libc::SIGSTOP);
        for child in children_of(self.id()) {
            send(-child, libc::SIGKILL);
            send(child, libc::SIGKILL);
        }
        self.signal(libc::SIGKILL);
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child is ours to wait for")
    }

    /// The exit status, or `None` if the process still runs after `limit`.
    pub fn wait_for(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        while self.exit_status().is_none() && start.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.exit_status()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal_group(libc::SIGKILL);
        let _ = self.child.wait();
        if let Some(mut pipe) = self.guard.stdin.take() {
            let _ = pipe.write_all(b"stand down\n");
        }
        let _ = self.guard.wait();
    }
}

fn children_of(parent: u32) -> Vec<i32> {
    let parent_line = format!("\nPPid:\t{parent}\n");
    let is_child = |id: &i32| {
        std::fs::read_to_string(format!("/proc/{id}/status"))
            .is_ok_and(|status| status.contains(&parent_line))
    };
    let entries = std::fs::read_dir("/proc").expect("the list of processes").flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_child).collect()
}

#[allow(unsafe_code)]
fn send(target: i32, signal: i32) {
    // SAFETY: kill takes two integers and touches no memory.
    unsafe { libc::kill(target, signal) };
}

/// Runs `script` when its pipe closes without a line having been written. In a group of its own, so that it survives Ctrl-C.
fn guard(script: &str, argument: &std::ffi::OsStr) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!("read -r _ || {{ {script}; }}")).arg("guard").arg(argument);
    shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// A new, empty folder, removed when the test process ends unless `TESTBED_KEEP` is set.
pub fn scratch_dir(label: &str) -> PathBuf {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    static ROOT: LazyLock<(PathBuf, Option<Child>)> = LazyLock::new(|| {
        let root = tempfile::Builder::new()
            .prefix("testbed-")
            .tempdir()
            .expect("a temporary folder")
            .keep();
        // The pause lets the other guards stop whatever still writes there.
        let remover = || guard(r#"sleep 1; rm -rf -- "$1""#, root.as_ref()).expect("/bin/sh runs");
        let guard = std::env::var_os("TESTBED_KEEP").is_none().then(remover);
        (root, guard)
    });
    let dir = ROOT.0.join(format!("{label}-{}", NEXT.fetch_add(1, Ordering::Relaxed)));
    std::fs::create_dir(&dir).expect("a scratch folder");
    dir
}

/// A free loopback port from below the ephemeral range, so that no outgoing connection takes it before it is bound.
pub fn free_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(10_000..32_000)).take(1000);
    candidates
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free loopback port")
}

/// The last lines of a log, for an error message.
pub(crate) fn tail(log: &Path) -> String {
    let log = std::fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_kills_the_child_when_its_pipe_closes() {
        let mut process = Process::spawn(Command::new("sleep").arg("600")).unwrap();
        assert_eq!(process.wait_for(Duration::from_millis(100)), None);
        drop(process.guard.stdin.take());
        assert!(!process.wait_for(crate::PATIENCE).expect("the child ends").success());
    }
}
