//! A running plugin process.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use provider::grpc::proto::{self, resource_provider_client::ResourceProviderClient};
use serde_json::{Value, json};
use testbed::{Bed, Plugin, Process, Tool, scratch_dir};
use tonic::transport::{Channel, Endpoint};

use super::engine::{Engine, Message};
use super::{Diff, Failure, Resource, from_struct, reveal, to_struct};

const PROVIDER_URN: &str = "urn:pulumi:test::app::pulumi:providers:kubernetes::k8s";

/// Runs a future on the harness's runtime, for RPCs that have no method here.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().expect("a runtime"));
    RUNTIME.block_on(future)
}

/// How to start a plugin. Its environment holds only `HOME`, `TMPDIR`, `PATH` and what is set here.
pub struct Launch {
    command: Command,
    config: Value,
    scratch: PathBuf,
}

/// Killed when the last clone, and the last of its resources, is dropped.
#[derive(Clone)]
pub struct Provider(Arc<Started>);

struct Started {
    process: Mutex<Process>,
    engine: Engine,
    port: u16,
    channel: Channel,
    scratch: PathBuf,
}

impl Launch {
    /// Our plugin, with `KUBECONFIG` naming the bed's administrator.
    pub fn new(bed: &Bed) -> Launch {
        Launch::on(Plugin::Ours, bed)
    }

    /// The same under a limit as `ulimit` takes it, such as `-n 256`.
    pub fn limited(bed: &Bed, limit: &str) -> Launch {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)])
            .arg(Plugin::Ours.path());
        Launch::command(shell).env("KUBECONFIG", &bed.admin.kubeconfig_path)
    }

    /// Any plugin, with the same `KUBECONFIG`.
    pub fn on(plugin: Plugin, bed: &Bed) -> Launch {
        Launch::of(plugin).env("KUBECONFIG", &bed.admin.kubeconfig_path)
    }

    /// A plugin that knows of no cluster.
    pub fn of(plugin: Plugin) -> Launch {
        Launch::command(Command::new(plugin.path()))
    }

    /// A command that becomes the plugin.
    pub fn command(mut command: Command) -> Launch {
        let scratch = scratch_dir("plugin");
        command.current_dir(&scratch).env_clear().env("HOME", &scratch).env("TMPDIR", &scratch);
        Launch { command, config: json!({}), scratch }.tools(&[])
    }

    /// Provider config with bare keys, as in `json!({"enableServerSideApply": false})`.
    pub fn config(self, config: Value) -> Launch {
        Launch { config, ..self }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Launch {
        self.command.env(name, value);
        self
    }

    pub fn tools(self, tools: &[Tool]) -> Launch {
        self.env("PATH", Tool::path_with(tools))
    }

    /// The working directory, which the engine sets to the program's.
    pub fn dir(mut self, dir: impl AsRef<Path>) -> Launch {
        self.command.current_dir(dir);
        self
    }

    /// Flags such as `-v=9`.
    pub fn args(mut self, flags: &[&str]) -> Launch {
        self.command.args(flags);
        self
    }

    /// Starts and configures the plugin. Panics if it refuses the config.
    #[track_caller]
    pub fn start(self) -> Provider {
        self.try_start().expect("the config is accepted")
    }

    /// Handshake, CheckConfig and Configure.
    pub fn try_start(mut self) -> Result<Provider, Failure> {
        let config = self.config.take();
        let provider = self.unconfigured();
        provider.check_config(&config)?;
        provider.configure(&config)?;
        Ok(provider)
    }

    /// Only the handshake.
    pub fn unconfigured(mut self) -> Provider {
        let engine = block_on(Engine::start());
        let stderr = self.scratch.join("stderr");
        self.command.arg(engine.address.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process =
            Process::spawn(self.command.stderr(File::create(&stderr).unwrap())).unwrap();
        let port = process.announced_port();
        let port = port.unwrap_or_else(|| {
            panic!("the plugin gave no port: {:?}", std::fs::read_to_string(&stderr))
        });
        // Partial state comes in a trailer. The limit is the engine's.
        let endpoint = Endpoint::from_shared(format!("http://127.0.0.1:{port}"))
            .unwrap()
            .http2_max_header_list_size(16 << 20);
        let channel = block_on(endpoint.connect()).expect("the plugin listens");
        let handshake = proto::ProviderHandshakeRequest {
            engine_address: engine.address.to_string(),
            accepts_byte_string: false,
        };
        let provider = Provider(Arc::new(Started {
            process: Mutex::new(process),
            engine,
            port,
            channel,
            scratch: self.scratch,
        }));
        if let Err(status) = block_on(provider.client().handshake(handshake)) {
            assert_eq!(status.code(), tonic::Code::Unimplemented, "Handshake failed: {status}");
        }
        provider
    }
}

impl Provider {
    /// Our plugin with the default config. [`Launch`] has the choices.
    pub fn start(bed: &Bed) -> Provider {
        Launch::new(bed).start()
    }

    /// A resource that does not exist yet. Its token follows from the `apiVersion` and `kind` of its inputs.
    pub fn resource(&self, name: &str) -> Resource {
        Resource::new(self, name)
    }

    /// For [`block_on`].
    pub fn client(&self) -> ResourceProviderClient<Channel> {
        ResourceProviderClient::new(self.0.channel.clone()).max_decoding_message_size(400 << 20)
    }

    pub fn check_config(&self, config: &Value) -> Result<Value, Failure> {
        let request = proto::CheckRequest {
            urn: PROVIDER_URN.into(),
            news: to_struct(&reveal(config)),
            ..Default::default()
        };
        let reply = block_on(self.client().check_config(request))?.into_inner();
        Failure::unless_empty(reply.failures).map(|()| from_struct(reply.inputs))
    }

    pub fn diff_config(&self, old: &Value, new: &Value) -> Result<Diff, Failure> {
        let (olds, news) = (to_struct(old), to_struct(new));
        let request = proto::DiffRequest {
            urn: PROVIDER_URN.into(),
            old_inputs: olds.clone(),
            olds,
            news,
            ..Default::default()
        };
        Ok(block_on(self.client().diff_config(request))?.into_inner().into())
    }

    pub fn configure(&self, config: &Value) -> Result<(), Failure> {
        let as_text =
            |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let entries = config.as_object().into_iter().flatten();
        let request = proto::ConfigureRequest {
            variables: entries
                .map(|(key, value)| (format!("kubernetes:config:{key}"), as_text(reveal(value))))
                .collect(),
            args: to_struct(config),
            accept_secrets: true,
            accept_resources: true,
            sends_old_inputs: true,
            sends_old_inputs_to_delete: true,
            id: None,
            name: None,
        };
        Ok(block_on(self.client().configure(request)).map(drop)?)
    }

    pub fn invoke(&self, token: &str, arguments: Value) -> Result<Value, Failure> {
        let request = proto::InvokeRequest {
            tok: token.into(),
            args: to_struct(&arguments),
            ..Default::default()
        };
        let reply = block_on(self.client().invoke(request))?.into_inner();
        Failure::unless_empty(reply.failures).map(|()| from_struct(reply.r#return))
    }

    /// What the engine sends on Ctrl-C.
    pub fn cancel(&self) {
        block_on(self.client().cancel(())).expect("Cancel succeeds");
    }

    /// Ends the plugin as the engine does after a run, and waits until it is gone.
    pub fn shut_down(&self) {
        let mut request = tonic::Request::new(());
        request.set_timeout(std::time::Duration::from_secs(5));
        block_on(self.client().cancel(request)).expect("Cancel succeeds");
        self.process().signal_group(libc::SIGINT);
        self.process().wait_for(testbed::PATIENCE).expect("the plugin ends when it is interrupted");
    }

    /// All that the plugin has logged to the engine.
    pub fn messages(&self) -> Vec<Message> {
        self.0.engine.messages()
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.0.scratch.join("stderr")).unwrap_or_default()
    }

    /// The plugin's `HOME` and `TMPDIR`, and its working directory unless [`Launch::dir`] chose another.
    pub fn scratch(&self) -> &Path {
        &self.0.scratch
    }

    /// For its ID, signals and exit status.
    pub fn process(&self) -> MutexGuard<'_, Process> {
        self.0.process.lock().unwrap()
    }
}
