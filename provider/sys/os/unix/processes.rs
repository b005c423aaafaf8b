//! Process groups and signals.

use std::io;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::shell::{SH, background_script};

/// A shell that reads the quoting of [`k8s::text::command`], if the system has one.
pub const SHELL: Option<&str> = Some(SH);

/// A shell script that leads the program's process group. If its input closes before a line arrives, it
/// ends the whole group. That happens when a run is dropped, or when this process dies in any way. It sends
/// TERM first, so that Helm can record that a release failed.
const GUARD: &str = "trap '' TERM; read -r _ || { kill -s TERM 0; sleep 3; kill -s KILL 0; }";

/// A program and all that it starts. Dropping this asks them to end, and kills them after 3 s.
pub struct Group {
    guard_input: ChildStdin,
    _guard: Child,
}

impl Group {
    /// Starts the command in a new process group.
    ///
    /// If the group can't be made, as on a system without a shell, none is returned. Dropping the child then
    /// kills the program, but not what the program has started.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Option<Self>)> {
        let group = Self::start_for(command);
        let child = command.kill_on_drop(group.is_none()).spawn()?;
        Ok((child, group))
    }

    /// Starts the [`GUARD`] script, and sets `command` to join its process group.
    fn start_for(command: &mut Command) -> Option<Self> {
        let mut guard = Command::from(background_script(GUARD)).spawn().ok()?;
        let group_id = guard.id()?;
        let guard_input = guard.stdin.take()?;
        command.process_group(group_id.cast_signed());
        Some(Self { guard_input, _guard: guard })
    }

    /// Gives up the group without ending it. Whatever is still running goes on, such as an agent that git has started.
    pub async fn release(mut self) {
        let _ = self.guard_input.write_all(b"\n").await;
    }
}

/// Starts a process that deletes the folder when its input closes, as it does when this one ends.
pub fn start_remover(folder: &Path) -> io::Result<std::process::Child> {
    let script = r#"read -r _; rm -rf -- "$1" || { sleep 5; rm -rf -- "$1"; }"#;
    background_script(script).arg(folder).spawn()
}

/// Returns a future that completes when this process gets SIGINT or SIGTERM. If an engine has started the
/// process (`has_parent`), the future also completes when that engine has gone.
pub fn ending(has_parent: bool) -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let parent = parent_id();
    let orphaned = async move {
        while parent_id() == parent {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            () = orphaned, if has_parent => {}
        }
    })
}
