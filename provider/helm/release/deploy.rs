//! Create and Update: has Helm install or upgrade the release, and waits until its objects are ready.
//!
//! Helm starts post-install and post-upgrade hooks when its own wait is over. So it waits too if a chart
//! has such hooks, and otherwise does not.

use std::sync::Arc;

use k8s::object::Json;
use provider_core::helm::annotations::runs_on;
use provider_core::helm::{Revision, objects, state, was_deployed};
use provider_core::options;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;

use super::Context;
use super::check::source;
use super::{CLEANUP_LIMIT, Release};
use crate::call::Call;
use crate::helm::program::option_filter::OptionFilter;
use crate::helm::program::{Chart, HelmWait, InstallOrUpgrade, Mentions};
use crate::resource::{Edit, Error, Stored};
use crate::run::Owner;

pub async fn create(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
    preview: bool,
) -> Result<Stored, Error> {
    if preview {
        return Ok(Stored {
            outputs: state::outputs(inputs, None, &Value::Null),
            ..Stored::default()
        });
    }
    let [namespace, name] =
        ["namespace", "name"].map(|key| inputs.get(key).text().unwrap_or_default());
    let release =
        Release::open(context, call, "install", &format!("{namespace}/{name}"), inputs).await?;
    let _work = context.run.ledger.begin(&release.identity);
    let prepare = async {
        let previous = release.latest().await?;
        let mut takes_name = release.is_on("replace");
        if let Some(previous) = &previous {
            takes_name |= release.reclaim(previous).await?;
        }
        Ok::<_, String>(Attempt {
            takes_name,
            is_upgrade: false,
            ..Attempt::new(&release, previous, &Value::Null).await?
        })
    };
    let attempt = release.until_stopped(prepare).await;
    attempt.map_err(|cause| Error::cannot("install", &release.identity, cause))?.run().await
}

pub async fn update(
    context: &Context<'_>,
    call: &Call,
    edit: Edit,
    preview: bool,
) -> Result<Stored, Error> {
    let Edit { old, mut inputs, ignored } = edit;
    if ignored.contains(&Path::of(&["version"])) && old.outputs.get("version").text().is_some() {
        inputs.set(&["version"], old.outputs.get("version").clone());
    }
    let changes = state::changes(&old.outputs, &old.inputs, &inputs, &ignored);
    let only_options = !changes.is_empty()
        && changes.iter().all(|change| change.path.top_key() == Some(options::INPUT))
        && old.outputs.at(&["status", "status"]).as_str() == Some("deployed");
    let release = Release::open(context, call, "upgrade", &old.id, &inputs).await;
    if preview {
        if let (Ok(release), false) = (&release, only_options) {
            describe(release, &old.outputs).await;
        }
        return Ok(Stored {
            outputs: state::outputs(&inputs, None, &old.outputs),
            ..Stored::default()
        });
    }
    let release = release?;
    let _work = context.run.ledger.begin(&release.identity);
    let prepare = async {
        let previous = release.settled().await?;
        Attempt::new(&release, previous, &old.outputs).await
    };
    let attempt = release.until_stopped(prepare).await;
    let attempt = attempt.map_err(|cause| Error::cannot("upgrade", &release.identity, cause))?;
    match &attempt.previous {
        Some(revision) if only_options && revision.status == "deployed" => {
            attempt.only_wait(revision).await
        }
        _ => attempt.run().await,
    }
}

/// Says what an upgrade will do. What stands in the way may be gone by then, so it never fails the preview.
async fn describe(release: &Release<'_>, old_outputs: &Value) {
    let call = &release.call;
    if release.inputs.contains_unknown() {
        return call.info(
            "The objects that the upgrade will change depend on inputs that are not known yet.",
        );
    }
    let dry_run = async {
        let attempt = Attempt::new(release, release.latest().await?, old_outputs).await?;
        let (manifest, _) =
            release.helm.dry_run(&attempt.request()).await.map_err(|it| attempt.cause(it))?;
        Ok::<_, String>(objects::describe_upgrade(attempt.old_manifest(), &manifest))
    };
    match release.until_stopped(dry_run).await {
        Ok(description) => call.info(description),
        Err(cause) => {
            call.warn(format!("Cannot tell which objects the upgrade will change: {cause}"))
        }
    }
}

/// One install or upgrade.
struct Attempt<'a> {
    release: &'a Release<'a>,
    old_outputs: &'a Value,
    previous: Option<Revision>,
    is_upgrade: bool,
    /// Whether an install may follow a revision that failed or was uninstalled.
    takes_name: bool,
    chart: Arc<Chart>,
    values: Json,
    mentions: Mentions,
    filter: Option<OptionFilter>,
}

impl<'a> Attempt<'a> {
    async fn new(
        release: &'a Release<'a>,
        previous: Option<Revision>,
        old_outputs: &'a Value,
    ) -> Result<Self, String> {
        let chart = release
            .context
            .helm
            .fetch(&source(release.inputs))
            .await
            .map_err(|it| it.to_string())?;
        let values = release.inputs.get("values").to_json().map_err(|it| it.to_string())?;
        let old_values =
            previous.as_ref().map(|revision| revision.values.to_string()).unwrap_or_default();
        let mentions = chart.contents().await.map_err(|it| it.to_string())?.mentions;
        let mentions = mentions.and_in(&values.to_string()).and_in(&old_values);
        let post_renderer = release.inputs.get("postrender").text();
        let filter =
            (mentions.options || post_renderer.is_some()).then(|| OptionFilter::new(post_renderer));
        let filter = filter.transpose().map_err(|it| it.to_string())?;
        let is_upgrade = previous.as_ref().is_some_and(|revision| revision.status != "uninstalled");
        Ok(Self {
            release,
            old_outputs,
            previous,
            is_upgrade,
            takes_name: true,
            chart,
            values,
            mentions,
            filter,
        })
    }

    fn request(&self) -> InstallOrUpgrade<'_> {
        let Release { inputs, .. } = self.release;
        let is_on = |flag| self.release.is_on(flag);
        // Given no values at all, Helm keeps those of the last revision.
        let has_lost_values = inputs.get("values").is_empty()
            && !state::inputs_of(self.old_outputs).get("values").is_empty();
        InstallOrUpgrade {
            is_upgrade: self.is_upgrade,
            chart: &self.chart,
            values: &self.values,
            description: inputs.get("description").text(),
            post_renderer: self.filter.as_ref().map(OptionFilter::post_renderer),
            wait: self.wait(false),
            label: self.release.label(self.number()),
            hooks: !is_on(if self.is_upgrade { "disableCRDHooks" } else { "disableWebhooks" }),
            validate: !is_on("disableOpenapiValidation"),
            subchart_notes: is_on("renderSubchartNotes"),
            take_ownership: is_on("takeOwnership"),
            create_namespace: is_on("createNamespace"),
            skip_crds: is_on("skipCrds"),
            replace: self.takes_name,
            force: is_on("forceUpdate"),
            cleanup_on_fail: is_on("cleanupOnFail"),
            reset_values: is_on("resetValues") || has_lost_values && !is_on("reuseValues"),
            reuse_values: is_on("reuseValues"),
            max_history: inputs.get("maxHistory").as_f64().unwrap_or_default() as u64,
        }
    }

    fn wait(&self, objects: bool) -> HelmWait {
        HelmWait {
            objects,
            jobs: self.release.is_on("waitForJobs"),
            timeout: self.release.timeout(),
        }
    }

    fn number(&self) -> u64 {
        self.previous.as_ref().map_or(0, |revision| revision.number) + 1
    }

    fn old_manifest(&self) -> &str {
        self.previous.as_ref().map_or("", |revision| &revision.manifest)
    }

    fn stubs(&self) -> Result<Vec<Json>, String> {
        self.filter.as_ref().map_or(Ok(Vec::new()), OptionFilter::report)
    }

    /// Messages can do without the options. A wait can't.
    fn stubs_for_messages(&self) -> Vec<Json> {
        self.stubs().unwrap_or_default()
    }

    /// Helm does not always pass on what a post-renderer says.
    fn cause(&self, error: impl ToString) -> String {
        self.filter
            .as_ref()
            .and_then(|filter| filter.report().err())
            .unwrap_or_else(|| error.to_string())
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::cannot(
            if self.is_upgrade { "upgrade" } else { "install" },
            &self.release.identity,
            cause,
        )
    }

    fn stored(&self, revision: &Revision) -> Stored {
        let Release { context, identity, inputs, .. } = self.release;
        if !self.is_upgrade {
            context.run.ledger.note_owner(identity, Owner::Installed { revision: revision.number });
        }
        let outputs = state::outputs(inputs, Some(revision), self.old_outputs);
        Stored { id: identity.id(), outputs, ..Stored::default() }
    }

    async fn run(&self) -> Result<Stored, Error> {
        let release = self.release;
        let hooked =
            release.until_stopped(self.inspect()).await.map_err(|cause| self.error(cause))?;
        let request = InstallOrUpgrade { wait: self.wait(hooked.is_some()), ..self.request() };
        release.call.status(if self.is_upgrade {
            "Helm is upgrading"
        } else {
            "Helm is installing"
        });
        let mut stop = None;
        let deployed = tokio::select! {
            deployed = release.helm.deploy(&request, async { stop = Some(release.stopped().await) }) => deployed,
            never = release.narrate(hooked.as_deref(), self.stubs_for_messages()) => match never {},
        };
        let deployed = deployed.map_err(|error| stop.unwrap_or_else(|| self.cause(error)));

        // From here on, every outcome that leaves a revision carries it.
        let latest = tokio::time::timeout(CLEANUP_LIMIT, release.helm.latest()).await;
        let revision = match (latest, &deployed) {
            (Ok(Ok(Some(revision))), _) if revision.number >= self.number() => revision,
            (Ok(Ok(_)), Err(cause)) => return Err(self.error(cause)),
            _ => return Err(self.unconfirmed(deployed.err())),
        };
        if let Err(cause) = &deployed
            && release.is_anothers(revision.number).await
        {
            return Err(self.error(cause));
        }
        let outcome = match deployed {
            Ok(()) => self.finish(&revision).await,
            Err(cause) => {
                Err(release.explain(cause, hooked.as_deref(), &self.stubs_for_messages()).await)
            }
        };
        match outcome {
            Ok(()) => Ok(self.stored(&revision)),
            Err(cause) => Err(self.fail(revision, cause).await),
        }
    }

    /// Lints, and gives the manifest if Helm must wait for it before it starts hooks.
    async fn inspect(&self) -> Result<Option<String>, String> {
        let (release, request) = (self.release, self.request());
        if self.is_upgrade && release.is_on("lint") {
            release
                .context
                .helm
                .lint(&self.chart, &self.values)
                .await
                .map_err(|it| it.to_string())?;
        }
        if !self.mentions.post_hooks || !request.hooks || !release.waits() {
            return Ok(None);
        }
        // A dry run fails on the kinds in `crds/` before they are installed.
        let Ok((manifest, hooks)) = release.helm.dry_run(&request).await else {
            return Ok(Some(String::new()));
        };
        let event = if self.is_upgrade { "post-upgrade" } else { "post-install" };
        Ok(objects::read(&hooks).values().any(|hook| runs_on(hook, event)).then_some(manifest))
    }

    async fn finish(&self, revision: &Revision) -> Result<(), String> {
        if self.is_upgrade && self.release.is_on("recreatePods") {
            self.release.recreate_pods(&revision.manifest).await?;
        }
        self.release.until_ready(&revision.manifest, &self.stubs()?).await
    }

    /// Only options have changed, so there is nothing to write. The dry run finds those inside the chart.
    async fn only_wait(&self, revision: &Revision) -> Result<Stored, Error> {
        let release = self.release;
        if self.filter.is_some() {
            let request = self.request();
            let dry_run = release.until_stopped(release.helm.dry_run(&request)).await;
            dry_run.map_err(|cause| self.error(self.cause(cause)))?;
        }
        let stubs = self.stubs().map_err(|cause| self.error(cause))?;
        match release.until_ready(&revision.manifest, &stubs).await {
            Ok(()) => Ok(self.stored(revision)),
            Err(cause) => Err(Error::Failed(cause).keeping(self.stored(revision))),
        }
    }

    /// Helm ran, but can't say what came of it.
    fn unconfirmed(&self, cause: Option<String>) -> Error {
        let Release { helm, .. } = self.release;
        let (name, namespace) = (helm.name.clone(), helm.namespace.clone());
        let revision =
            Revision { name, namespace, status: "unknown".into(), ..Revision::default() };
        let cause =
            cause.unwrap_or_else(|| "Helm finished, but then could not read the release".into());
        self.error(format!(
            "{cause}\nThe release may exist, so it is in the state. The next `pulumi up` finds out."
        ))
        .keeping(self.stored(&revision))
    }

    /// Does what Helm would have done had the wait been its own.
    async fn fail(&self, mut revision: Revision, cause: String) -> Error {
        let release = self.release;
        let clean_up = async {
            let was_our_wait = revision.status == "deployed";
            if was_our_wait
                && release
                    .mark_failed(revision.number, "Its objects did not become ready")
                    .await
                    .is_ok()
            {
                revision.status = "failed".into();
            }
            if release.is_on("atomic") {
                return self.undo().await.map(Some);
            }
            if was_our_wait && self.is_upgrade && release.is_on("cleanupOnFail") {
                release.delete_added(&revision, self.old_manifest()).await?;
            }
            Ok(None)
        };
        let cleaned = tokio::select! {
            biased;
            () = release.call.budget.cancelled() => Ok(None),
            cleaned = clean_up => cleaned,
        };
        match cleaned {
            Ok(Some(undone)) => {
                self.error(format!("{cause}\nThe release was {undone}, since atomic is set."))
            }
            Ok(None) => self.error(cause).keeping(self.stored(&revision)),
            Err(second) => self
                .error(format!("{cause}\nCleaning up failed too: {second}"))
                .keeping(self.stored(&revision)),
        }
    }

    async fn undo(&self) -> Result<String, String> {
        let Release { helm, call, .. } = self.release;
        if !self.is_upgrade {
            call.status("Helm is uninstalling");
            return helm
                .uninstall(self.wait(true))
                .await
                .map(|()| "uninstalled".into())
                .map_err(|it| it.to_string());
        }
        let history = helm.history().await.map_err(|it| it.to_string())?;
        let mut earlier = history.into_iter().rev().filter(|(number, _)| *number < self.number());
        let (good, _) = earlier
            .find(|(_, status)| was_deployed(status))
            .ok_or("no earlier revision ever came up")?;
        call.status(format!("Helm is rolling back to revision {good}"));
        helm.roll_back(good, &self.request(), self.wait(true))
            .await
            .map_err(|it| it.to_string())?;
        Ok(format!("rolled back to revision {good}"))
    }
}
