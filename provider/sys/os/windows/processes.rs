//! Job objects and console events.

use std::os::windows::io::{AsRawHandle, BorrowedHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::{io, ptr, thread};

use tokio::process::{Child, Command};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, GetProcessId, WaitForSingleObject,
};

use super::check;

pub const SHELL: Option<&str> = None;

const GRACE_MILLISECONDS: u32 = 3000;

/// A program and all that it starts, in a job object. The system kills a job's processes when its handle
/// closes, and so when this process dies.
pub struct Group(Option<Job>);

struct Job {
    handle: OwnedHandle,
    /// While this is open, no other process gets the program's ID.
    program: OwnedHandle,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Option<Self>)> {
        let mut child = command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?;
        match Job::around(&child) {
            Ok(job) => Ok((child, Some(Self(Some(job))))),
            // A program that has already ended can't join a job, and needs none.
            Err(_) if child.try_wait()?.is_some() => Ok((child, None)),
            Err(error) => child.start_kill().and(Err(error)),
        }
    }

    pub async fn release(mut self) {
        if let Some(job) = self.0.take() {
            let _ = job.limit(0);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(job) = self.0.take() {
            // Without a thread, the handle closes at once.
            let _ = thread::Builder::new().spawn(move || job.end());
        }
    }
}

impl Job {
    /// Puts the running child into a new job. Whatever the child starts from now on is in the job too.
    fn around(child: &Child) -> io::Result<Self> {
        let program = child.raw_handle().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: The child keeps its handle open, and the job's handle is new or null.
        let (program, handle) = unsafe {
            let program = BorrowedHandle::borrow_raw(program).try_clone_to_owned()?;
            (program, HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())))
        };
        let handle = handle.try_into().map_err(|_| io::Error::last_os_error())?;
        let job = Self { handle, program };
        job.limit(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        let (handle, program) = (job.handle.as_raw_handle(), job.program.as_raw_handle());
        // SAFETY: Both handles are open.
        check(unsafe { AssignProcessToJobObject(handle, program) })?;
        Ok(job)
    }

    /// Sets the job's limits. With no flags, closing the handle no longer kills its processes.
    fn limit(&self, flags: JOB_OBJECT_LIMIT) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        // SAFETY: The handle is open, and the pointer and the size are those of the class's structure.
        check(unsafe {
            SetInformationJobObject(
                self.handle.as_raw_handle(),
                JobObjectExtendedLimitInformation,
                ptr::from_ref(&limits).cast(),
                size_of_val(&limits) as u32,
            )
        })
    }

    /// Sends the program Ctrl+Break, gives it time to end, and kills the job. Helm takes Ctrl+Break for an
    /// interrupt, and records that its release failed.
    fn end(self) {
        let program = self.program.as_raw_handle();
        // SAFETY: Both handles are open.
        unsafe {
            if WaitForSingleObject(program, 0) == WAIT_TIMEOUT {
                GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, GetProcessId(program));
                WaitForSingleObject(program, GRACE_MILLISECONDS);
            }
            TerminateJobObject(self.handle.as_raw_handle(), 1);
        }
    }
}

/// Starts a process that deletes the folder when this one ends.
///
/// The engine kills a plugin's children but not their children, so a second shell does the work. The folder's
/// name is passed in a variable that is expanded last, so the shell never reads it as a command.
pub fn start_remover(folder: &Path) -> io::Result<std::process::Child> {
    let script = r#"/d /v:off /c cmd.exe /d /v:on /c "set /p line= & rmdir /s /q "!FOLDER!"""#;
    let mut shell = std::process::Command::new("cmd.exe");
    shell.raw_arg(script).env("FOLDER", folder).env("NoDefaultCurrentDirectoryInExePath", "1");
    shell.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// Returns a future that completes on a console event or, with `has_parent`, when the engine has gone.
///
/// The parent process may be the shell of a batch file, which outlives the engine. So this watches standard
/// input instead: the engine holds its other end, and never writes to it.
pub fn ending(has_parent: bool) -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut stop, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    // SAFETY: The call takes any handle, even an invalid one.
    let has_pipe = unsafe { GetFileType(io::stdin().as_raw_handle()) } == FILE_TYPE_PIPE;
    let (orphaned, is_orphaned) = tokio::sync::oneshot::channel();
    if has_parent && has_pipe {
        thread::Builder::new().spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            orphaned.send(())
        })?;
    }
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = stop.recv() => {}
            _ = close.recv() => {}
            Ok(()) = is_orphaned => {}
        }
    })
}
