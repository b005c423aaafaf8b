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
const MAX_AT_ONCE: usize = 16;

/// A run holds its permit only while its process lives, and meanwhile waits for no other permit. So runs can't
/// deadlock.
static PERMITS: Semaphore = Semaphore::const_new(MAX_AT_ONCE);

/// Picks some lines of a program's output.
type SelectLines = fn(&str) -> Vec<&str>;

/// One run of a program. It sees neither the plugin's standard input nor its output.
pub struct Program {
    command: Command,
    label: String,
    advice: &'static str,
    input: Vec<u8>,
    secrets: Arc<Secrets>,
    /// Temporary files that must outlive the program.
    files: Vec<TemporaryFolder>,
    errors_on_stdout: Option<SelectLines>,
    /// The limit that this run counts against, if any.
    permits: Option<&'static Semaphore>,
}

impl Program {
    /// Prepares a run of the program at `path`.
    ///
    /// `label` names the run in errors, and `advice` follows the sentence "… was not found." `secrets` are masked
    /// in what the program says when it fails.
    pub fn new(
        path: impl AsRef<OsStr>,
        label: impl Into<String>,
        advice: &'static str,
        secrets: Arc<Secrets>,
    ) -> Self {
        let mut command = Command::new(client::sys::program(path));
        command.env("GIT_TERMINAL_PROMPT", "0");
        Self {
            command,
            label: label.into(),
            advice,
            input: Vec::new(),
            secrets,
            files: Vec::new(),
            errors_on_stdout: None,
            permits: Some(&PERMITS),
        }
    }

    /// Adds fixed words, such as subcommands and switches. Text from the user goes through [`Self::option`] or
    /// [`Self::operands`].
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds the flag `name` if `is_on`.
    pub fn switch(self, name: &str, is_on: bool) -> Self {
        self.args(is_on.then_some(name))
    }

    /// Adds `name=value` as one argument, so that no value can be taken for a flag.
    pub fn option(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut argument = OsString::from(format!("{name}="));
        argument.push(value);
        self.args([argument])
    }

    /// Adds the option once for each value. Given an `Option`, it adds it if that is set.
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

    /// Runs the program in this folder, and not in the Pulumi program's.
    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Sets what the program reads on standard input.
    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Masks a text in the program's error output.
    pub fn hiding(mut self, secret: &str) -> Self {
        Arc::make_mut(&mut self.secrets).learn(secret);
        self
    }

    /// Includes the lines of standard output that `select` picks in the error, for a program that says there why
    /// it failed.
    pub fn with_errors_on_stdout(self, select: SelectLines) -> Self {
        Self { errors_on_stdout: Some(select), ..self }
    }

    /// Exempts this run from the limit on how many programs run at once.
    ///
    /// This is for a program that waits for the cluster. What it waits for may need another program to run, which
    /// could be stuck behind the limit.
    pub fn without_concurrency_limit(self) -> Self {
        Self { permits: None, ..self }
    }

    /// Keeps files until the program has ended.
    pub fn keeping(mut self, files: TemporaryFolder) -> Self {
        self.files.push(files);
        self
    }

    /// Runs the program, and returns its standard output. Dropping the future ends the program and all that it started.
    pub async fn run(self) -> Result<Vec<u8>, SysError> {
        self.run_until(std::future::pending()).await
    }

    /// Like [`Self::run`], but once `stop` is ready it tells the program to end, and waits for that.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<Vec<u8>, SysError> {
        Ok(self.output(stop).await?.stdout)
    }

    /// Like [`Self::run`], but returns the text of standard output and then of standard error.
    pub async fn run_for_both_outputs(self) -> Result<String, SysError> {
        let Output { stdout, stderr, .. } = self.output(std::future::pending()).await?;
        Ok(String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
    }

    async fn output(mut self, stop: impl Future<Output = ()>) -> Result<Output, SysError> {
        let failed = SysError::io(format!("run {}", self.label));
        let mut stop = std::pin::pin!(stop);
        let permit = match self.permits {
            Some(permits) => tokio::select! {
                permit = permits.acquire() => permit.ok(),
                () = &mut stop => return Err(failed(ErrorKind::Interrupted.into())),
            },
            None => None,
        };
        let temporary = TemporaryFolder::new()?;
        self.command.env(os::TEMPORARY_VARIABLE, temporary.path());
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (child, mut group) =
            Group::spawn(&mut self.command).map_err(|cause| self.start_error(cause))?;

        let mut finished = std::pin::pin!(communicate(child, &self.input));
        let output = tokio::select! {
            output = &mut finished => output,
            () = stop => match group.take() {
                Some(group) => {
                    // Dropping the group tells its processes to end.
                    drop(group);
                    finished.await
                }
                None => Err(ErrorKind::Interrupted.into()),
            },
        };
        // After an error the program may still be running, and dropping its group ends it.
        let output = output.map_err(failed)?;
        if let Some(group) = group {
            group.release().await;
        }
        drop(permit);

        if output.status.success() {
            return Ok(output);
        }
        if ran_out_of_temporary_space(&temporary, &output.stderr) {
            return Err(temporary::unwritable(ErrorKind::StorageFull.into()));
        }
        Err(SysError::Failed {
            command: self.label.clone(),
            message: self.failure_message(&output),
        })
    }

    /// The end of what a failed program has printed, with secrets masked. If it has printed nothing, this is its
    /// exit status.
    fn failure_message(&self, output: &Output) -> String {
        let mut printed = Vec::new();
        if let Some(select) = self.errors_on_stdout {
            let lines = select(&String::from_utf8_lossy(&output.stdout)).join("\n");
            printed = format!("{lines}\n").into_bytes();
        }
        printed.extend_from_slice(&output.stderr);
        let text = String::from_utf8_lossy(last_part(&printed));
        let masked = Foreign::from(text.trim()).show(&self.secrets);
        let message = last_useful_lines(&masked);
        if message.is_empty() { output.status.to_string() } else { message }
    }

    /// The error for a program that could not be started.
    fn start_error(&self, cause: std::io::Error) -> SysError {
        let program = format!("The program {:?}", self.command.as_std().get_program());
        match cause.kind() {
            ErrorKind::NotFound => SysError::Missing { program, advice: self.advice },
            _ => SysError::Io { action: format!("start {}", self.label), cause },
        }
    }
}

/// Writes `input` to the child's standard input, and meanwhile collects its output until it exits.
async fn communicate(mut child: Child, input: &[u8]) -> io::Result<Output> {
    let stdin = child.stdin.take();
    let write_input = async {
        if let Some(mut stdin) = stdin {
            // A program that exits without reading says why on standard error.
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let stdout = read_all(child.stdout.take());
    let stderr = read_all(child.stderr.take());
    let (status, stdout, stderr, ()) = tokio::try_join!(child.wait(), stdout, stderr, write_input)?;
    Ok(Output { status, stdout, stderr })
}

/// Reads a pipe to its end, and fails if that is more than [`MAX_BYTES`].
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
fn ran_out_of_temporary_space(temporary: &TemporaryFolder, stderr: &[u8]) -> bool {
    let root = temporary.path().parent().unwrap_or(temporary.path()).to_string_lossy();
    let says_so = |line: &str| line.contains(&*root) && line.to_lowercase().contains(os::DISK_FULL);
    String::from_utf8_lossy(stderr).lines().any(says_so)
}

/// About the last 64 KiB of a program's output, so that the search for secrets in it takes bounded time.
///
/// The part begins with a whole line, since the second half of a secret or of a quoted object would not be recognised.
fn last_part(output: &[u8]) -> &[u8] {
    const BYTES: usize = 64 << 10;
    let earlier = &output[..output.len().saturating_sub(BYTES)];
    let line_start = earlier.iter().rposition(|byte| *byte == b'\n').unwrap_or(0);
    let part = &output[line_start..];
    &part[..part.len().min(2 * BYTES)]
}

/// How the lines begin in which Helm and kustomize report progress, repeat a failure, or advise their own users.
const CHATTER: [&str; 7] = [
    "Use --debug flag",
    "Pulled: ",
    "Digest: ",
    "WARNING: Kubernetes configuration file is ",
    "Error: Failed to update the following repositories",
    "Error: failed to update the following repositories",
    // kustomize says this of each deprecated field.
    "# Warning: ",
];

/// What Helm and kustomize put before a cause. Our own message has already said which command failed.
const PREFIXES: [&str; 3] = ["Error: ", "INSTALLATION FAILED: ", "UPGRADE FAILED: "];

/// The last [`MAX_MESSAGE_LINES`] lines that tell the user something, without their [`PREFIXES`].
fn last_useful_lines(output: &str) -> String {
    let mut lines = Vec::new();
    for mut line in output.lines() {
        let is_chatter = CHATTER.iter().any(|start| line.starts_with(start))
            || line.contains("found symbolic link in path");
        if is_chatter || line.trim().is_empty() {
            continue;
        }
        for prefix in PREFIXES {
            line = line.trim_start_matches(prefix);
        }
        lines.push(line);
    }
    lines[lines.len().saturating_sub(MAX_MESSAGE_LINES)..].join("\n")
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

    #[test]
    fn a_failure_shows_the_cause_without_the_chatter_around_it() {
        for (output, expected) in [
            ("# Warning: 'bases' is deprecated.\nError: no such file", "no such file"),
            ("Error: UPGRADE FAILED: bad\n\nUse --debug flag to render out invalid YAML", "bad"),
            ("walk.go:74: found symbolic link in path: a resolves to b\nError: bad", "bad"),
            ("the bucket is gone\nError: plugin failed", "the bucket is gone\nplugin failed"),
        ] {
            assert_eq!(last_useful_lines(output), expected);
        }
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
        let program = |script, mark| Program { permits: Some(&ONE), ..shell(script).args([mark]) };
        let waiting = async {
            eventually(|| first.exists()).await;
            let stop = async { drop(shell(":").without_concurrency_limit().run().await.unwrap()) };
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
