//! Runs an exec plugin, such as `aws eks get-token`, by the `client.authentication.k8s.io` protocol.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s::text::{Foreign, Secrets};
use kube::config::{Cluster, ExecConfig, ExecInteractiveMode};
use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio::time::timeout;

use super::credentials::{self, Credentials, CredentialsError};

/// Long enough for a person to sign in through a browser.
const TIME_LIMIT: Duration = Duration::from_secs(300);
const MAX_OUTPUT: u64 = 1 << 20;
const LINES_QUOTED: usize = 5;

/// An error names the program and quotes its standard error, but never its output or arguments.
#[derive(Debug, thiserror::Error)]
pub(super) enum ExecError {
    #[error("the exec plugin has no `command`")]
    MissingCommand,
    #[error("the exec plugin `{program}` {source}")]
    Run { program: String, source: RunError },
}

/// Each text follows the program's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error(
        "has `interactiveMode: Always`, but a provider has no terminal; sign in first, and set `interactiveMode: IfAvailable`"
    )]
    NeedsTerminal,
    #[error(transparent)]
    ReadClusterInfo(CredentialsError),
    #[error("was not found; install it, or put it on $PATH")]
    NotFound,
    #[error("was not found. {install_hint}")]
    NotFoundWithHint { install_hint: String },
    #[error("can't be started: {0}")]
    Spawn(#[source] io::Error),
    #[error("has no pipes")]
    OpenPipes,
    #[error("can't be read from: {0}")]
    ReadOutput(#[source] io::Error),
    #[error("printed more than the limit of {} MiB", MAX_OUTPUT >> 20)]
    TooMuchOutput,
    #[error("can't be waited for: {0}")]
    Wait(#[source] io::Error),
    #[error("was stopped after {} s without an answer; if it waits for you to sign in, do that before you run Pulumi", TIME_LIMIT.as_secs())]
    TimedOut,
    #[error("failed ({status})")]
    Exited { status: ExitStatus },
    /// The secrets in `stderr` are already masked.
    #[error("failed ({status}): {stderr}")]
    ExitedWithMessage { status: ExitStatus, stderr: String },
    /// The parser's own error would quote the output, so it is not kept.
    #[error("printed something other than an ExecCredential in JSON")]
    ParseOutput,
    #[error("gave an `expirationTimestamp` that is not an RFC 3339 time")]
    ParseExpiry,
    #[error("gave credentials that can't be used: {0}")]
    InvalidCredentials(#[source] CredentialsError),
    #[error("gave neither a token nor a certificate")]
    NoCredentials,
}

pub(super) async fn run(plugin: &ExecConfig, cluster: &Cluster) -> Result<Credentials, ExecError> {
    let program = plugin
        .command
        .as_deref()
        .filter(|program| !program.is_empty())
        .ok_or(ExecError::MissingCommand)?;
    timeout(TIME_LIMIT, output_of(program, plugin, cluster))
        .await
        .unwrap_or(Err(RunError::TimedOut))
        .and_then(|output| read_credentials(&output))
        .map_err(|source| ExecError::Run { program: program.into(), source })
}

async fn output_of(
    program: &str,
    plugin: &ExecConfig,
    cluster: &Cluster,
) -> Result<Vec<u8>, RunError> {
    if plugin.interactive_mode == Some(ExecInteractiveMode::Always) {
        return Err(RunError::NeedsTerminal);
    }
    let mut child = Command::new(crate::sys::program(program))
        .args(plugin.args.iter().flatten())
        .envs(variables(plugin))
        .env("KUBERNETES_EXEC_INFO", request(plugin, cluster)?.to_string())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| match (error.kind(), &plugin.install_hint) {
            (io::ErrorKind::NotFound, Some(hint)) => {
                RunError::NotFoundWithHint { install_hint: hint.trim().into() }
            }
            (io::ErrorKind::NotFound, None) => RunError::NotFound,
            _ => RunError::Spawn(error),
        })?;
    let (stdout, stderr) =
        child.stdout.take().zip(child.stderr.take()).ok_or(RunError::OpenPipes)?;
    let last_lines = tokio::spawn(forward_stderr(stderr, secrets(plugin)));
    let mut output = Vec::new();
    stdout.take(MAX_OUTPUT + 1).read_to_end(&mut output).await.map_err(RunError::ReadOutput)?;
    if output.len() as u64 > MAX_OUTPUT {
        return Err(RunError::TooMuchOutput);
    }
    let status = child.wait().await.map_err(RunError::Wait)?;
    if status.success() {
        return Ok(output);
    }
    // A browser that the plugin started may hold the pipe open for hours.
    match timeout(Duration::from_secs(2), last_lines).await {
        Ok(Ok(stderr)) if !stderr.is_empty() => Err(RunError::ExitedWithMessage { status, stderr }),
        _ => Err(RunError::Exited { status }),
    }
}

fn variables(plugin: &ExecConfig) -> impl Iterator<Item = (&str, &str)> {
    let entries = plugin.env.iter().flatten();
    entries.filter_map(|entry| {
        Some((entry.get("name")?.as_str(), entry.get("value").map_or("", String::as_str)))
    })
}

fn request(plugin: &ExecConfig, cluster: &Cluster) -> Result<Json, RunError> {
    let api_version =
        plugin.api_version.as_deref().unwrap_or("client.authentication.k8s.io/v1beta1");
    let mut request = json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
    if plugin.provide_cluster_info {
        let extension = cluster
            .extensions
            .iter()
            .flatten()
            .find(|entry| entry.name == "client.authentication.k8s.io/exec");
        let authority = credentials::authority(cluster).map_err(RunError::ReadClusterInfo)?;
        request["spec"]["cluster"] = json!({
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem)),
            "proxy-url": cluster.proxy_url,
            "config": extension.map(|entry| &entry.extension),
        });
        if let Some(fields) = request["spec"]["cluster"].as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
    }
    Ok(request)
}

/// The values of the plugin's variables and flags whose names suggest a secret.
fn secrets(plugin: &ExecConfig) -> Secrets {
    let arguments = plugin.args.as_deref().unwrap_or_default();
    let separate = arguments.windows(2).filter(|pair| {
        pair[0].starts_with('-') && !pair[0].contains('=') && !pair[1].starts_with('-')
    });
    let mut secrets = Secrets::default();
    variables(plugin)
        .chain(separate.map(|pair| (pair[0].as_str(), pair[1].as_str())))
        .chain(arguments.iter().filter_map(|argument| argument.split_once('=')))
        .filter(|(name, _)| {
            ["secret", "token", "password", "key"]
                .iter()
                .any(|word| name.to_lowercase().contains(word))
        })
        .for_each(|(_, value)| secrets.learn(value));
    secrets
}

/// Passes standard error on as it comes, since it may hold a code to sign in with. Returns the last lines.
async fn forward_stderr(stderr: ChildStderr, secrets: Secrets) -> String {
    let mut lines = BufReader::new(stderr.take(MAX_OUTPUT)).split(b'\n');
    let mut last = VecDeque::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = Foreign::from(String::from_utf8_lossy(&line).trim_end()).show(&secrets);
        if !line.is_empty() {
            // A closed standard error must not fail the sign-in.
            let _ = writeln!(io::stderr(), "{line}");
            last.push_back(line);
            last.drain(..last.len().saturating_sub(LINES_QUOTED));
        }
    }
    Vec::from(last).join("\n")
}

fn read_credentials(output: &[u8]) -> Result<Credentials, RunError> {
    let reply: Json = serde_json::from_slice(output).map_err(|_| RunError::ParseOutput)?;
    let field = |name: &str| reply["status"][name].as_str().filter(|value| !value.is_empty());
    let credentials = Credentials {
        authorization: field("token")
            .map(credentials::bearer)
            .transpose()
            .map_err(RunError::InvalidCredentials)?,
        identity: credentials::identity(
            field("clientCertificateData").map(Into::into),
            field("clientKeyData").map(Into::into),
        )
        .map_err(RunError::InvalidCredentials)?,
        expiry: field("expirationTimestamp")
            .map(str::parse)
            .transpose()
            .map_err(|_| RunError::ParseExpiry)?,
    };
    match credentials {
        Credentials { authorization: None, identity: None, .. } => Err(RunError::NoCredentials),
        _ => Ok(credentials),
    }
}
