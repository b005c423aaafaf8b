//! The Helm commands for one release: those that render it, and those that do all the work for the `sql` driver.

use std::time::Duration;

use k8s::object::{Json, items, text};
use provider_core::config::ClientSettings;
use provider_core::helm::record::Record;
use provider_core::helm::version::OLDEST;
use serde_json::json;

use super::{Chart, Helm, Kubeconfig, PostRenderer, parse_json, with_records, with_values};
use crate::sys::SysError;
use crate::sys::program::Program;

/// Runs Helm's commands for one release on one cluster. The release need not exist.
pub struct ReleaseCommands<'a> {
    helm: Helm<'a>,
    is_helm_4: bool,
    kubeconfig: Kubeconfig,
    client: &'a ClientSettings,
    name: String,
    namespace: String,
}

/// Which of `helm install` and `helm upgrade` is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HelmCommand {
    Install,
    Upgrade,
}

/// What an install or an upgrade renders.
#[derive(Clone, Copy)]
pub struct InstallOrUpgrade<'a> {
    pub command: HelmCommand,
    pub chart: &'a Chart,
    pub values: &'a Json,
    pub subchart_notes: bool,
    pub reset_values: bool,
    pub reuse_values: bool,
}

impl<'a> Helm<'a> {
    /// The commands for the release of this `name`. It fails if Helm is too old for a Release.
    pub async fn release(
        self,
        kubeconfig: &str,
        client: &'a ClientSettings,
        namespace: &str,
        name: &str,
    ) -> Result<ReleaseCommands<'a>, SysError> {
        let version = self.version().await?;
        if version < OLDEST {
            return Err(SysError::Invalid(format!(
                "a Release needs Helm 3.13 or later, but Helm {}.{} is installed. Upgrade Helm, or give the path of a newer one in the provider's helmPath",
                version.major, version.minor
            )));
        }
        Ok(ReleaseCommands {
            helm: self,
            is_helm_4: version.major >= 4,
            kubeconfig: Kubeconfig::write(kubeconfig)?,
            client,
            name: name.into(),
            namespace: namespace.into(),
        })
    }

    pub async fn lint(&self, chart: &Chart, values: &Json) -> Result<(), SysError> {
        fn findings(output: &str) -> Vec<&str> {
            output.lines().filter(|line| !line.starts_with("==> Linting")).collect()
        }
        let lint = with_values(self.command(&["lint"]), values).with_errors_on_stdout(findings);
        lint.args(["--quiet"]).operands([&chart.path]).run().await?;
        Ok(())
    }

    /// `<repository>/<chart>`, if the cached index of one of the user's repositories has that version.
    pub async fn search(&self, chart: &str, version: &str) -> Option<String> {
        let search =
            self.command(&["search", "repo"]).args(["--output=json"]).option("--version", version);
        let found: Json =
            serde_json::from_slice(&search.operands([chart]).run().await.ok()?).ok()?;
        let mut names = items(&found).iter().filter_map(|entry| text(&entry["name"]));
        names
            .find(|name| name.split_once('/').is_some_and(|(_, name)| name == chart))
            .map(String::from)
    }
}

impl ReleaseCommands<'_> {
    /// Renders the whole record of the next revision, with the cluster's capabilities and `lookup`.
    /// It writes nothing.
    ///
    /// An upgrade follows the record `previous`, whatever the cluster's own records say.
    pub async fn render(
        &self,
        request: &InstallOrUpgrade<'_>,
        previous: Option<Json>,
    ) -> Result<Record, SysError> {
        let command = self.install_or_upgrade(request).args(["--dry-run=server", "--output=json"]);
        let command = with_records(command, previous.as_slice())?
            .operands([self.name.as_ref(), request.chart.path.as_os_str()]);
        Record::new(parse_json(&command.run().await?)?)
            .ok_or_else(|| SysError::Invalid("Helm printed no release".into()))
    }

    /// The latest revision, without its hooks and its chart's files. `None` means that Helm says that there is none.
    pub async fn latest(&self) -> Result<Option<Record>, SysError> {
        let metadata = match self.json(self.command(&["get", "metadata"])).await {
            Err(SysError::Failed { message, .. }) if message.ends_with("release: not found") => {
                return Ok(None);
            }
            metadata => metadata?,
        };
        let get = |part| {
            self.command(&["get", part]).option("--revision", metadata["revision"].to_string())
        };
        let (values, manifest) =
            tokio::try_join!(self.json(get("values")), self.text(get("manifest")))?;
        let chart = json!({"name": metadata["chart"], "version": metadata["version"], "appVersion": metadata["appVersion"]});
        let record = Record::new(json!({
            "name": self.name,
            "namespace": self.namespace,
            "version": metadata["revision"],
            "info": {"status": metadata["status"]},
            "chart": {"metadata": chart},
            "config": values,
            "manifest": manifest,
        }));
        let problem =
            || SysError::Invalid(format!("Helm names no revision of the release {}", self.name));
        record.map(Some).ok_or_else(problem)
    }

    /// The revision that an upgrade starts from: the deployed one, or else the `latest`. As the values
    /// of its chart it has all that were computed for it, which an upgrade may reuse.
    pub async fn base(&self, latest: &Record) -> Result<Record, SysError> {
        let history = self.json(self.command(&["history"])).await?;
        let deployed = items(&history).iter().rfind(|entry| entry["status"] == "deployed");
        let mut base = latest.json().clone();
        if let Some(deployed) = deployed {
            base["version"] = deployed["revision"].clone();
            base["info"]["status"] = deployed["status"].clone();
        }
        let revision = base["version"].to_string();
        let get = |part| self.command(&["get", part]).option("--revision", &revision);
        let (given, computed, manifest) = tokio::try_join!(
            self.json(get("values")),
            self.json(get("values").args(["--all"])),
            self.text(get("manifest")),
        )?;
        base["config"] = given;
        base["chart"]["values"] = computed;
        base["manifest"] = manifest.into();
        Record::new(base).ok_or_else(|| SysError::Invalid("Helm printed no revision".into()))
    }

    /// A revision of a release that exists, with its hooks and without its chart. `None` stands for the latest.
    pub async fn with_hooks(&self, revision: Option<u64>) -> Result<Record, SysError> {
        let status =
            self.command(&["status"]).option("--revision", revision.unwrap_or(0).to_string());
        Record::new(self.json(status).await?)
            .ok_or_else(|| SysError::Invalid("Helm printed no release".into()))
    }

    /// Has Helm roll the release back to a revision. `flags` and `stop` are as for [`Self::deploy`].
    pub async fn roll_back(
        &self,
        revision: u64,
        flags: &[String],
        stop: impl Future<Output = ()>,
    ) -> Result<(), SysError> {
        self.command(&["rollback"])
            .args(flags.iter().map(|flag| self.spell(flag)))
            .operands([&self.name, &revision.to_string()])
            .without_concurrency_limit()
            .run_until(stop)
            .await?;
        Ok(())
    }

    /// Has Helm install or upgrade the release. `flags` are spelt as for Helm 3. Once `stop`
    /// completes, Helm is told to end, and records the revision as failed.
    pub async fn deploy(
        &self,
        request: &InstallOrUpgrade<'_>,
        flags: &[String],
        post_renderer: Option<PostRenderer>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), SysError> {
        let mut command =
            self.install_or_upgrade(request).args(flags.iter().map(|flag| self.spell(flag)));
        if let Some(renderer) = &post_renderer {
            command = self.helm.with_post_renderer(command, renderer).await?;
        }
        command
            .operands([self.name.as_ref(), request.chart.path.as_os_str()])
            .without_concurrency_limit()
            .run_until(stop)
            .await?;
        Ok(())
    }

    pub async fn uninstall(&self, waits: bool, timeout: Duration) -> Result<(), SysError> {
        let command = self.command(&["uninstall"]).switch(self.spell("--wait"), waits);
        command
            .option("--timeout", format!("{}s", timeout.as_secs()))
            .operands([&self.name])
            .without_concurrency_limit()
            .run()
            .await?;
        Ok(())
    }

    /// `helm install` or `helm upgrade`, with the values and the flags that affect the rendering.
    fn install_or_upgrade(&self, request: &InstallOrUpgrade<'_>) -> Program {
        let command = match request.command {
            HelmCommand::Install => self.command(&["install"]),
            HelmCommand::Upgrade => self
                .command(&["upgrade"])
                .switch("--reset-values", request.reset_values)
                .switch("--reuse-values", request.reuse_values),
        };
        let command = command
            .switch("--server-side=false", self.is_helm_4)
            .switch("--render-subchart-notes", request.subchart_notes);
        with_values(command, request.values)
    }

    /// A flag of Helm 3, as the installed Helm spells it.
    fn spell<'f>(&self, flag: &'f str) -> &'f str {
        match flag {
            "--force" if self.is_helm_4 => "--force-replace",
            "--wait" if self.is_helm_4 => "--wait=legacy",
            flag => flag,
        }
    }

    fn command(&self, words: &[&str]) -> Program {
        self.helm
            .command_in(words, self.kubeconfig.path(), &self.namespace)
            .options("--qps", self.client.qps.map(|qps| qps.to_string()))
            .options("--burst-limit", self.client.burst.map(|burst| burst.to_string()))
    }

    /// Runs a command on this release, and parses its output as JSON.
    async fn json(&self, command: Program) -> Result<Json, SysError> {
        parse_json(&command.args(["--output=json"]).operands([&self.name]).run().await?)
    }

    /// Runs a command on this release, and returns its output.
    async fn text(&self, command: Program) -> Result<String, SysError> {
        Ok(String::from_utf8_lossy(&command.operands([&self.name]).run().await?).into_owned())
    }
}
