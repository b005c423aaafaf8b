//! Programs that filter a chart's manifests.

use std::sync::{Arc, LazyLock};

use serde_json::json;
use tokio::sync::Mutex;

use super::Helm;
use crate::call::Call;
use crate::sys::memo::Memo;
use crate::sys::program::Program;
use crate::sys::temporary::TemporaryFolder;
use crate::sys::{SysError, os};

const ADVICE: &str =
    "A post-renderer must be on PATH, or be a path from the Pulumi program's folder.";
const PLUGIN: &str = "pulumi-post-renderer";

/// A lock for each post-renderer, so that it never runs twice at the same time. Many write their
/// input to a fixed file for kustomize, where a rendering with stand-ins for the secrets could take
/// the place of the real one.
static LOCKS: LazyLock<Memo<PostRenderer, Arc<Mutex<()>>>> = LazyLock::new(Memo::default);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PostRenderer {
    pub command: String,
    pub args: Vec<String>,
}

impl PostRenderer {
    /// This plugin as a post-renderer, which takes our options off the objects after the user's own
    /// post-renderer has run.
    pub fn taking_off_options(users_own: Option<Self>) -> Result<Self, SysError> {
        let plugin = os::this_program().map_err(SysError::io("find the plugin's own program"))?;
        let mut args = vec!["post-render".into(), "--".into()];
        if let Some(users_own) = users_own {
            args.push(users_own.command);
            args.extend(users_own.args);
        }
        Ok(Self { command: plugin.to_string_lossy().into_owned(), args })
    }

    /// Passes the manifests through the post-renderer. We run it ourselves, so that it behaves the
    /// same whichever Helm is installed.
    pub async fn filter(
        &self,
        call: &Call,
        manifests: impl Into<Vec<u8>>,
    ) -> Result<Vec<u8>, SysError> {
        let lock = LOCKS.get(self.clone(), async { Ok::<_, SysError>(Arc::default()) }).await?;
        let _guard = lock.lock().await;
        let manifests = manifests.into();
        let has_input = !manifests.trim_ascii().is_empty();
        let label = format!("The post-renderer {}", self.command);
        let output = Program::new(&self.command, &label, ADVICE, call.secrets())
            .args(&self.args)
            .input(manifests)
            .run()
            .await?;
        // Taking this for an empty chart would delete everything that the chart has installed.
        if has_input && output.trim_ascii().is_empty() {
            return Err(SysError::Invalid(format!(
                "{label} printed nothing. It must print the manifests."
            )));
        }
        Ok(output)
    }

    /// The program and the arguments that Helm is to run. That is a shell with the `script`, whose
    /// words Helm can't alter, or on a system without a shell the command itself.
    fn invocation<'a>(&'a self, script: &'a str) -> (&'a str, Vec<&'a str>) {
        match os::SHELL {
            Some(shell) => (shell, vec![script]),
            None => (&self.command, self.args.iter().map(String::as_str).collect()),
        }
    }

    /// A shell script that runs the command with its arguments.
    fn script(&self) -> String {
        let words = std::iter::once(&self.command).chain(&self.args);
        format!("exec {}\n", k8s::text::command(words.map(String::as_str)))
    }
}

impl Helm<'_> {
    /// Has an install or upgrade run a post-renderer. Helm 4 passes hooks through it too, and Helm 3
    /// does not.
    pub async fn with_post_renderer(
        &self,
        program: Program,
        renderer: &PostRenderer,
    ) -> Result<Program, SysError> {
        let files = TemporaryFolder::new()?;
        let script = files.write(&format!("{PLUGIN}/run.sh"), renderer.script())?;
        if self.version().await?.major == 3 {
            let script = script.to_string_lossy();
            let (command, args) = renderer.invocation(&script);
            let program = program.option("--post-renderer", command);
            return Ok(program.options("--post-renderer-args", args).keeping(files));
        }
        // Helm 4 runs only plugins.
        let (command, args) = renderer.invocation("${HELM_PLUGIN_DIR}/run.sh");
        let plugin = json!({
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": PLUGIN,
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": command, "args": args}]},
        });
        files.write(&format!("{PLUGIN}/plugin.yaml"), plugin.to_string())?;
        Ok(program
            .env("HELM_PLUGINS", files.path())
            .option("--post-renderer", PLUGIN)
            .keeping(files))
    }
}
