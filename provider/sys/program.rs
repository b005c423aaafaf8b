//! Runs one outside program, and makes sure that it ends.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Arc;

use k8s::text::{Foreign, Secrets};
use provider_core::manifest::MAX_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

use super::SysError;
use super::os::{self, Group};
use super::temporary::{self, TemporaryFolder};

/// How much of a program's error output is shown. The cause is at the end.
const MAX_MESSAGE_LINES: usize = 40;

/// How many programs run at once. Each takes six descriptors, of the 256 that macOS gives a process.
const MOST_AT_ONCE: usize = 16;

/// A turn lasts only as long as its process, which waits for no other turn.
static TURNS: Semaphore = Semaphore::const_new(MOST_AT_ONCE);

/// One run of a program. It sees neither the plugin's standard input nor its output.
pub struct Program {
    command: Command,
    label: String,
    advice: &'static str,
    input: Vec<u8>,
    secrets: Arc<Secrets>,
    files: Vec<TemporaryFolder>,
    errors_on_stdout: bool,
    turns: Option<&'static Semaphore>,
}

impl Program {
    /// `label` names the run in errors, and `advice` follows "… was not found." `secrets` are masked
    /// in what the program says when it fails.
    pub fn new(
        path: impl AsRef<OsStr>,
        label: impl Into<String>,
        advice: &'static str,
        secrets: Arc<Secrets>,
    ) -> Self {
        let mut command = Command::new(client::sys::program(path));
        command.env("GIT_TERMINAL_PROMPT", "0");
        let (input, files, errors_on_stdout) = Default::default();
        Self {
            command,
            label: label.into(),
            advice,
            input,
            secrets,
            files,
            errors_on_stdout,
            turns: Some(&TURNS),
        }
    }

    /// Fixed words: subcommands and switches.
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn switch(self, name: &str, is_on: bool) -> Self {
        self.args(is_on.then_some(name))
    }

    /// Adds `name=value` as one argument, so that no value can be taken for a flag.
    pub fn option(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut argument = OsString::from(format!("{name}="));
        argument.push(value);
        self.args([argument])
    }

    /// Adds the option once for each value: for an `Option`, if it is set.
    pub fn options<S: AsRef<OsStr>>(self, name: &str, values: impl IntoIterator<Item = S>) -> Self {
        values.into_iter().fold(self, |program, value| program.option(name, value))
    }

    /// Ends the flags and adds the user's names and paths. Nothing may be added after it.
    pub fn operands<S: AsRef<OsStr>>(self, operands: impl IntoIterator<Item = S>) -> Self {
        self.args(["--"]).args(operands)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Runs it there, and not in the Pulumi program's folder.
    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Masks a text in the program's error output.
    pub fn hiding(mut self, secret: &str) -> Self {
        Arc::make_mut(&mut self.secrets).learn(secret);
        self
    }

    /// For a program that says why it failed on standard output.
    pub fn with_errors_on_stdout(self) -> Self {
        Self { errors_on_stdout: true, ..self }
    }

    /// For a program that waits for the cluster, and so perhaps for a program that has no turn yet.
    pub fn without_a_turn(self) -> Self {
        Self { turns: None, ..self }
    }

    /// Keeps files until the program has ended.
    pub fn keeping(mut self, files: TemporaryFolder) -> Self {
        self.files.push(files);
        self
    }

    /// Returns standard output. Dropping the future ends the program and all that it started.
    pub async fn run(self) -> Result<Vec<u8>, SysError> {
        self.run_until(std::future::pending()).await
    }

    /// Like [`Self::run`], but once `stop` is ready it tells the program to end, and waits for that.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result<Vec<u8>, SysError> {
        let failed = SysError::io(format!("run {}", self.label));
        let mut stop = std::pin::pin!(stop);
        let turn = match self.turns {
            Some(turns) => tokio::select! {
                turn = turns.acquire() => turn.ok(),
                () = &mut stop => return Err(failed(ErrorKind::Interrupted.into())),
            },
            None => None,
        };
        let temporary = TemporaryFolder::new()?;
        self.command.env(os::TEMPORARY_VARIABLE, temporary.path());
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, mut group) =
            Group::spawn(&mut self.command).map_err(|cause| self.not_started(cause))?;

        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program that exits without reading says why on standard error.
                let _ = stdin.write_all(&self.input).await;
            }
            Ok(())
        };
        let mut finished =
            std::pin::pin!(async { Ok(tokio::try_join!(output_of(child), feed)?.0) });
        let output: io::Result<Output> = tokio::select! {
            output = &mut finished => output,
            () = stop => match group.take().map(drop) {
                Some(()) => finished.await,
                None => Err(ErrorKind::Interrupted.into()),
            },
        };
        // After an error the program may still be running, and dropping its group ends it.
        let output = output.map_err(failed)?;
        if let Some(group) = group {
            group.release().await;
        }
        drop(turn);

        if output.status.success() {
            return Ok(output.stdout);
        }
        if has_filled(&temporary, &output.stderr) {
            return Err(temporary::unwritable(ErrorKind::StorageFull.into()));
        }
        let complaint =
            [if self.errors_on_stdout { &output.stdout[..] } else { &[] }, &output.stderr].concat();
        let complaint = Foreign::from(String::from_utf8_lossy(last_part(&complaint)).trim())
            .show(&self.secrets);
        let message =
            if complaint.is_empty() { output.status.to_string() } else { tail(&complaint) };
        Err(SysError::Failed { command: self.label.clone(), message })
    }

    fn not_started(&self, cause: std::io::Error) -> SysError {
        let program = format!("The program {:?}", self.command.as_std().get_program());
        match cause.kind() {
            ErrorKind::NotFound => SysError::Missing { program, advice: self.advice },
            _ => SysError::Io { action: format!("start {}", self.label), cause },
        }
    }
}

async fn output_of(mut child: Child) -> io::Result<Output> {
    let (stdout, stderr) = (read_all(child.stdout.take()), read_all(child.stderr.take()));
    let (status, stdout, stderr) = tokio::try_join!(child.wait(), stdout, stderr)?;
    Ok(Output { status, stdout, stderr })
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() > MAX_BYTES {
        let problem = format!("it printed more than the limit of {} MiB", MAX_BYTES >> 20);
        return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// Whether a program says that it had no room for a file in our temporary folders.
fn has_filled(temporary: &TemporaryFolder, stderr: &[u8]) -> bool {
    let root = temporary.path().parent().unwrap_or(temporary.path()).to_string_lossy();
    let says_so = |line: &str| line.contains(&*root) && line.to_lowercase().contains(os::DISK_FULL);
    String::from_utf8_lossy(stderr).lines().any(says_so)
}

/// Bounds the search for secrets. It begins with a whole line, since the end of a secret or of a
/// quoted object would not be recognised.
fn last_part(complaint: &[u8]) -> &[u8] {
    const BYTES: usize = 64 << 10;
    let earlier = &complaint[..complaint.len().saturating_sub(BYTES)];
    let part = &complaint[earlier.iter().rposition(|byte| *byte == b'\n').unwrap_or(0)..];
    &part[..part.len().min(2 * BYTES)]
}

fn tail(complaint: &str) -> String {
    // The flag is advice for Helm's own users, who can pass it.
    let is_useful = |line: &&str| !line.trim().is_empty() && !line.starts_with("Use --debug flag");
    let lines: Vec<_> = complaint.lines().filter(is_useful).collect();
    let lines = &lines[lines.len().saturating_sub(MAX_MESSAGE_LINES)..];
    lines.iter().map(|line| line.trim_start_matches("Error: ")).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn shell(script: &str) -> Program {
        Program::new("/bin/sh", "the script", "", Arc::default()).args(["-c", script, "sh"])
    }

    async fn eventually(condition: impl Fn() -> bool) {
        let poll = async {
            while !condition() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), poll).await.unwrap();
    }

    #[tokio::test]
    async fn input_larger_than_a_pipe_goes_through_and_no_input_is_an_empty_one() {
        let input = vec![b'x'; 1 << 20];
        assert_eq!(shell("cat").input(input.clone()).run().await.unwrap(), input);
        assert_eq!(shell("cat").run().await.unwrap(), b"");
    }

    #[tokio::test]
    async fn a_failure_gives_the_complaint_without_secrets_or_output() {
        let script = shell("echo out; echo 'Error: bad hunter22' >&2; exit 1").hiding("hunter22");
        assert_eq!(script.run().await.unwrap_err().to_string(), "the script failed: bad [secret]");
        let missing = Program::new("no-such-program", "it", "Install it.", Arc::default())
            .run()
            .await
            .unwrap_err();
        assert_eq!(
            missing.to_string(),
            "The program \"no-such-program\" was not found. Install it."
        );
    }

    #[tokio::test]
    async fn dropping_a_run_ends_what_the_program_started() {
        let files = TemporaryFolder::new().unwrap();
        let (started, ended) = (files.path().join("started"), files.path().join("ended"));
        let script = r#"(trap ': > "$2"; exit' TERM; : > "$1"; sleep 100 & wait) & wait"#;
        tokio::select! {
            result = shell(script).args([&started, &ended]).run() => panic!("{result:?}"),
            () = eventually(|| started.exists()) => {}
        }
        eventually(|| ended.exists()).await;
    }

    #[tokio::test]
    async fn a_program_that_ignores_a_request_to_stop_is_killed() {
        let files = TemporaryFolder::new().unwrap();
        let started = files.path().join("started");
        let script = shell(r#"trap '' TERM; : > "$1"; sleep 100"#).args([&started]);
        let error = script.run_until(eventually(|| started.exists())).await.unwrap_err();
        assert!(error.to_string().contains("SIGKILL"), "{error}");
    }

    #[tokio::test]
    async fn a_program_that_prints_without_end_is_refused() {
        for script in ["cat /dev/zero", "cat /dev/zero >&2"] {
            let error = shell(script).input(vec![0; 1 << 20]).run().await.unwrap_err().to_string();
            assert_eq!(error, "cannot run the script: it printed more than the limit of 128 MiB");
        }
    }

    #[tokio::test]
    async fn a_program_waits_for_its_turn_and_can_be_stopped_meanwhile() {
        static ONE: Semaphore = Semaphore::const_new(1);
        let files = TemporaryFolder::new().unwrap();
        let [first, second] = ["first", "second"].map(|name| files.path().join(name));
        let program = |script, mark| Program { turns: Some(&ONE), ..shell(script).args([mark]) };
        let waiting = async {
            eventually(|| first.exists()).await;
            let stop = async { drop(shell(":").without_a_turn().run().await.unwrap()) };
            program(r#": > "$1""#, &second).run_until(stop).await
        };
        tokio::select! {
            result = program(r#": > "$1"; sleep 100"#, &first).run() => panic!("{result:?}"),
            result = waiting => assert!(result.is_err() && !second.exists(), "{result:?}"),
        }
        program(r#": > "$1""#, &second).run().await.unwrap();
    }

    #[tokio::test]
    async fn a_program_that_fills_the_temporary_folder_gets_its_name_and_the_way_out() {
        let script = shell(r#"echo "write $TMPDIR/a: no space left on device" >&2; exit 1"#);
        let error = script.run().await.unwrap_err().to_string();
        let folder = format!("the temporary folder {}", std::env::temp_dir().display());
        assert!(error.contains(&folder) && error.contains("set TMPDIR"), "{error}");
    }

    #[tokio::test]
    async fn temporary_files_are_private_and_go_with_the_run() {
        let output = shell(r#": > "$TMPDIR/left"; ls -ld "$TMPDIR""#).run().await.unwrap();
        let listing = String::from_utf8(output).unwrap();
        assert!(listing.starts_with("drwx------"), "{listing}");
        assert!(
            !std::path::Path::new(listing.trim()[listing.find('/').unwrap()..].trim()).exists()
        );
    }
}
