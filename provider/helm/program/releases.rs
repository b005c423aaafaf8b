//! The Helm commands that read and change one release.

use std::time::Duration;

use k8s::object::{Json, items, text};
use provider_core::config::ClientSettings;
use provider_core::helm::Revision;

use super::{Chart, Helm, Kubeconfig, PostRenderer, Version, parse_json, with_values};
use crate::sys::SysError;
use crate::sys::program::Program;

/// The first Helm with `get metadata`, `--labels` and `--dry-run=server`.
const OLDEST: Version = Version::new(3, 13, 0);

/// A release on one cluster. It need not exist.
pub struct Handle<'a> {
    helm: &'a Helm,
    is_helm_4: bool,
    kubeconfig: Kubeconfig,
    client: &'a ClientSettings,
    pub name: String,
    pub namespace: String,
}

/// An install or an upgrade. Switches that only one of them has are ignored by the other.
pub struct InstallOrUpgrade<'a> {
    pub is_upgrade: bool,
    pub chart: &'a Chart,
    pub values: &'a Json,
    pub description: Option<&'a str>,
    pub post_renderer: Option<PostRenderer>,
    pub wait: HelmWait,
    /// `<key>=<value>`, for the new revision's record.
    pub label: String,
    pub hooks: bool,
    pub validate: bool,
    pub subchart_notes: bool,
    pub take_ownership: bool,
    pub create_namespace: bool,
    pub skip_crds: bool,
    pub replace: bool,
    pub force: bool,
    pub cleanup_on_fail: bool,
    pub reset_values: bool,
    pub reuse_values: bool,
    /// 0 keeps all.
    pub max_history: u64,
}

/// What Helm itself waits for, besides hooks.
#[derive(Clone, Copy)]
pub struct HelmWait {
    pub objects: bool,
    pub jobs: bool,
    /// For each hook, and for the objects.
    pub timeout: Duration,
}

impl Helm {
    pub async fn release<'a>(
        &'a self,
        kubeconfig: &str,
        client: &'a ClientSettings,
        namespace: &str,
        name: &str,
    ) -> Result<Handle<'a>, SysError> {
        let version = self.version().await?;
        if version < OLDEST {
            return Err(SysError::Invalid(format!(
                "a Release needs Helm 3.13 or later, but Helm {}.{} is installed",
                version.major, version.minor
            )));
        }
        Ok(Handle {
            helm: self,
            is_helm_4: version.major >= 4,
            kubeconfig: Kubeconfig::write(kubeconfig)?,
            client,
            name: name.into(),
            namespace: namespace.into(),
        })
    }

    pub async fn lint(&self, chart: &Chart, values: &Json) -> Result<(), SysError> {
        let lint = with_values(self.command(&["lint"]), values).with_errors_on_stdout();
        lint.args(["--quiet"]).operands([&chart.path]).run().await.map(drop)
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

impl Handle<'_> {
    /// The latest revision. `None` means that Helm says that there is none.
    pub async fn latest(&self) -> Result<Option<Revision>, SysError> {
        let metadata = match self.json(self.command(&["get", "metadata"])).await {
            Err(SysError::Failed { message, .. }) if message.ends_with("release: not found") => {
                return Ok(None);
            }
            metadata => metadata?,
        };
        let number = metadata["revision"].as_u64().ok_or_else(|| {
            SysError::Invalid(format!("Helm names no revision of the release {}", self.name))
        })?;
        let get = |part| self.command(&["get", part]).option("--revision", number.to_string());
        let (values, manifest) =
            tokio::try_join!(self.json(get("values")), self.text(get("manifest")))?;
        let field = |key| text(&metadata[key]).unwrap_or_default().to_owned();
        Ok(Some(Revision {
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            number,
            status: field("status"),
            chart: field("chart"),
            version: field("version"),
            app_version: field("appVersion"),
            values,
            manifest,
        }))
    }

    /// The manifest of the latest revision's hooks.
    pub async fn hooks(&self) -> Result<String, SysError> {
        self.text(self.command(&["get", "hooks"])).await
    }

    /// The number and status of each revision, oldest first.
    pub async fn history(&self) -> Result<Vec<(u64, String)>, SysError> {
        let history = self.json(self.command(&["history"])).await?;
        let entry = |it: &Json| Some((it["revision"].as_u64()?, text(&it["status"])?.to_owned()));
        Ok(items(&history).iter().filter_map(entry).collect())
    }

    /// Once `stop` is ready Helm is told to end, and records the revision as failed.
    pub async fn deploy(
        &self,
        request: &InstallOrUpgrade<'_>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), SysError> {
        self.request(request, &[]).await?.run_until(stop).await.map(drop)
    }

    /// The manifests of the objects and of the hooks that an install or upgrade would have. It writes nothing.
    pub async fn dry_run(
        &self,
        request: &InstallOrUpgrade<'_>,
    ) -> Result<(String, String), SysError> {
        let command = self.request(request, &["--dry-run=server", "--output=json"]).await?;
        let release = parse_json(&command.run().await?)?;
        let hooks = items(&release["hooks"]).iter().filter_map(|hook| text(&hook["manifest"]));
        let manifest = text(&release["manifest"]).unwrap_or_default();
        Ok((manifest.into(), hooks.collect::<Vec<_>>().join("\n---\n")))
    }

    pub async fn roll_back(
        &self,
        revision: u64,
        request: &InstallOrUpgrade<'_>,
        wait: HelmWait,
    ) -> Result<(), SysError> {
        let command = self
            .with_wait(self.command(&["rollback"]), wait)
            .switch("--no-hooks", !request.hooks)
            .switch("--server-side=false", self.is_helm_4)
            .switch(self.force_flag(), request.force)
            .option("--history-max", request.max_history.to_string());
        command.operands([&self.name, &revision.to_string()]).run().await.map(drop)
    }

    pub async fn uninstall(&self, wait: HelmWait) -> Result<(), SysError> {
        let command =
            self.with_wait(self.command(&["uninstall"]), HelmWait { jobs: false, ..wait });
        command.operands([&self.name]).run().await.map(drop)
    }

    async fn request(
        &self,
        it: &InstallOrUpgrade<'_>,
        flags: &[&str],
    ) -> Result<Program, SysError> {
        let command = match it.is_upgrade {
            true => self
                .command(&["upgrade"])
                .switch(self.force_flag(), it.force)
                .switch("--cleanup-on-fail", it.cleanup_on_fail)
                .switch("--reset-values", it.reset_values)
                .switch("--reuse-values", it.reuse_values)
                .option("--history-max", it.max_history.to_string()),
            false => self
                .command(&["install"])
                .switch("--create-namespace", it.create_namespace)
                .switch("--skip-crds", it.skip_crds)
                .switch("--replace", it.replace),
        };
        let mut command = self
            .with_wait(command.args(flags), it.wait)
            .switch("--server-side=false", self.is_helm_4)
            .switch("--no-hooks", !it.hooks)
            .switch("--disable-openapi-validation", !it.validate)
            .switch("--render-subchart-notes", it.subchart_notes)
            .switch("--take-ownership", it.take_ownership)
            .options("--description", it.description)
            .option("--labels", &it.label);
        if let Some(renderer) = &it.post_renderer {
            command = self.helm.with_post_renderer(command, renderer).await?;
        }
        Ok(with_values(command, it.values)
            .operands([self.name.as_ref(), it.chart.path.as_os_str()]))
    }

    fn with_wait(&self, command: Program, wait: HelmWait) -> Program {
        command
            .switch(if self.is_helm_4 { "--wait=legacy" } else { "--wait" }, wait.objects)
            .switch("--wait-for-jobs", wait.objects && wait.jobs)
            .option("--timeout", format!("{}s", wait.timeout.as_secs()))
    }

    fn force_flag(&self) -> &'static str {
        if self.is_helm_4 { "--force-replace" } else { "--force" }
    }

    fn command(&self, words: &[&str]) -> Program {
        self.helm
            .command_in(words, self.kubeconfig.path(), &self.namespace)
            .options("--qps", self.client.qps.map(|qps| qps.to_string()))
            .options("--burst-limit", self.client.burst.map(|burst| burst.to_string()))
    }

    async fn json(&self, command: Program) -> Result<Json, SysError> {
        parse_json(&command.args(["--output=json"]).operands([&self.name]).run().await?)
    }

    async fn text(&self, command: Program) -> Result<String, SysError> {
        Ok(String::from_utf8_lossy(&command.operands([&self.name]).run().await?).into_owned())
    }
}
