//! One revision that Helm itself deploys.

use std::collections::HashSet;

use provider_core::helm::hooks::{HookEvent, HookMode, hooks_to_run};
use provider_core::helm::objects::may_be_awaited;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state::Extras;
use provider_core::options::Options;

use super::guard::{self, Change};
use super::{run_uninstall, until_stopped, waits};
use crate::helm::program::{HelmCommand, PostRenderer};
use crate::helm::release::execution::{Execution, PreviousObjects, Reason};
use crate::helm::release::render::{NextRevision, PreviousRecords, ReleaseObject, Rendering, Role};
use crate::helm::release::{Failure, Release};

pub struct Revision<'a> {
    release: &'a Release<'a>,
    operation: Operation,
    /// The revision that an upgrade starts from.
    base: Option<Record>,
    previous: PreviousObjects,
    /// What we expect Helm to render. A random value will differ.
    rendering: Rendering,
}

impl<'a> Revision<'a> {
    /// Renders the revision that follows the `latest` one. It writes nothing.
    pub async fn render(
        release: &'a Release<'a>,
        operation: Operation,
        latest: Option<&Record>,
    ) -> Result<Self, Failure> {
        let base = match latest.filter(|_| operation == Operation::Upgrade) {
            Some(latest) => {
                let budget = release.call_for_step().budget;
                Some(budget.within(release.helm().await?.base(latest)).await??)
            }
            None => None,
        };
        let next = NextRevision {
            release,
            number: latest.map_or(1, |latest| latest.number() + 1),
            previous: base
                .as_ref()
                .zip(latest)
                .map(|(base, latest)| PreviousRecords { base, latest }),
        };
        let with_stand_ins = async { Ok(next.render_with_stand_ins().await) };
        let (rendering, with_stand_ins, previous) = tokio::try_join!(
            next.render(),
            with_stand_ins,
            PreviousObjects::of(release, base.as_slice()),
        )?;
        next.learn_secrets(&rendering, &with_stand_ins).await?;
        Ok(Self { release, operation, base, previous, rendering })
    }

    /// Warns of the data that will stay, names the tests, and fails if the data guard will refuse.
    pub async fn preview(&self) -> Result<(), Failure> {
        self.change().objects_to_keep().await?;
        self.release.announce_tests(&self.rendering.record);
        Ok(())
    }

    /// Runs `helm install` or `helm upgrade`, and then does `recreatePods`.
    pub async fn deploy(&self) -> Result<(), Failure> {
        let release = self.release;
        let kept = self.change().objects_to_keep().await?;
        let created = self.objects_for_cleanup().await?;
        if let Err(failure) = guard::keeping(release, &kept, self.run_helm()).await {
            self.clean_up(created).await;
            return Err(failure);
        }
        if self.operation == Operation::Upgrade && release.inputs.recreate_pods {
            let found = release.find_all(&Vec::from_iter(&self.rendering.objects)).await?;
            let live_objects: Vec<_> = found.iter().flatten().map(|(_, live)| live).collect();
            release.recreate_pods(&live_objects).await?;
        }
        Ok(())
    }

    /// The objects that the upgrade is about to create, if `cleanupOnFail` is set.
    async fn objects_for_cleanup(&self) -> Result<Vec<&ReleaseObject>, Failure> {
        if self.operation != Operation::Upgrade || !self.release.inputs.cleanup_on_fail {
            return Ok(Vec::new());
        }
        let objects = Vec::from_iter(self.rendering.objects.iter().rev());
        let found = self.release.find_all(&objects).await?;
        let absent = objects.into_iter().zip(found).filter(|(_, found)| found.is_none());
        Ok(absent.map(|(object, _)| object).collect())
    }

    /// Deletes the objects that the failed upgrade has `created`. Helm's own `--cleanup-on-fail` would
    /// also delete those that hold data.
    async fn clean_up(&self, created: Vec<&ReleaseObject>) {
        let release = &self.release.with_new_timeout();
        if created.is_empty() || release.is_cancelled() {
            return;
        }
        let delete = async {
            // Helm also fails if another upgrade is under way, and the new objects are then that one's.
            let is_own_failure = |latest: Record| {
                latest.status() == Status::Failed
                    && latest.number() == self.rendering.record.number()
            };
            if !super::latest(release).await?.is_some_and(is_own_failure) {
                return Ok(());
            }
            release
                .plan_deletions(&[created], &HashSet::new(), Reason::Dropped)
                .await?
                .prune()
                .await
        };
        if let Err(failure) = delete.await {
            release.call.warn(format!(
                "cleanupOnFail could not delete the objects that the upgrade has created: {failure}"
            ));
        }
    }

    /// After Helm has deployed the revision: waits for what our rules and the options ask beyond
    /// Helm's own wait, and runs the chart's tests.
    pub async fn verify(&self) -> Result<(), Failure> {
        let release = self.release;
        let budget = release.call_for_step().budget;
        let record = budget.within(release.helm().await?.with_hooks(None)).await??;
        let option_stubs = self.rendering.option_stubs.clone();
        let objects = release.objects_in(record.manifest(), &option_stubs, Role::Object).await?;
        let deployed = Rendering { record, option_stubs, objects };
        Execution::verify(release, &deployed, &self.previous).await
    }

    /// Does what `atomic` asks for after the `failed` revision, and says what that was. Helm's own
    /// `--atomic` would know neither of the data guard nor of a failure in [`Self::verify`].
    pub async fn undo(&self, failed: &Record) -> Result<String, Failure> {
        let release = &self.release.with_new_timeout();
        let Some(base) = &self.base else {
            guard::check_uninstall(release, failed, Reason::FailedInstall).await?;
            run_uninstall(release).await?;
            return Ok("The release was uninstalled, since atomic is set.".into());
        };
        if base.status() != Status::Deployed {
            return Err(Failure::Refused(
                "there is no deployed revision for atomic to roll back to".into(),
            ));
        }
        let budget = release.call_for_step().budget;
        let record = budget.within(release.helm().await?.with_hooks(Some(base.number()))).await??;
        let option_stubs = release.extras.options.clone();
        let change = Change {
            release,
            operation: Operation::Rollback,
            old: &self.rendering.objects,
            new: &Rendering { record, option_stubs, objects: self.previous.base.clone() },
        };
        let kept = change.objects_to_keep().await?;
        release.call.status(format!("Rolling back to revision {}", base.number()));
        let flags = self.helm_flags(Operation::Rollback);
        let roll_back = async {
            let stop = async {
                until_stopped(release).await;
            };
            Ok(release.helm().await?.roll_back(base.number(), &flags, stop).await?)
        };
        guard::keeping(release, &kept, roll_back).await?;
        Ok(format!(
            "The release was rolled back to revision {}, since atomic is set.",
            base.number()
        ))
    }

    /// Our own outputs for this revision.
    pub fn extras(&self) -> Extras {
        let mut left = self.release.extras.left.clone();
        for object in &self.rendering.objects {
            left.remove(&object.reference.key());
        }
        Extras { left, options: self.rendering.option_stubs.clone(), ..Extras::default() }
    }

    fn change(&self) -> Change<'_> {
        Change {
            release: self.release,
            operation: self.operation,
            old: &self.previous.base,
            new: &self.rendering,
        }
    }

    async fn run_helm(&self) -> Result<(), Failure> {
        let release = self.release;
        let is_upgrade = self.operation == Operation::Upgrade;
        let command = if is_upgrade { HelmCommand::Upgrade } else { HelmCommand::Install };
        let chart = release.fetch_chart().await?;
        let values = release.values()?;
        let request = release.helm_request(&chart, &values, command);
        let mut post_renderer = release.post_renderer();
        // Helm 3 passes no hook to a post-renderer, so there a hook keeps its option annotations. They do no
        // harm, since no Pulumi resource compares a hook with the cluster.
        if !self.rendering.option_stubs.is_empty() {
            post_renderer = Some(PostRenderer::taking_off_options(post_renderer)?);
        }
        release.call.status(if is_upgrade { "Helm is upgrading" } else { "Helm is installing" });
        let helm = release.helm().await?;
        let mut stop = None;
        let stopped = async { stop = Some(until_stopped(release).await) };
        let flags = self.helm_flags(self.operation);
        let result = helm.deploy(&request, &flags, post_renderer, stopped).await;
        match (result, stop) {
            (Ok(()), _) => Ok(()),
            (Err(_), Some(stop)) => Err(stop.into()),
            (Err(error), None) => Err(error.into()),
        }
    }

    /// The inputs as flags of `helm install`, `upgrade` or `rollback`, spelt as for Helm 3.
    fn helm_flags(&self, operation: Operation) -> Vec<String> {
        let inputs = &self.release.inputs;
        let is_install = operation == Operation::Install;
        let renders = operation != Operation::Rollback;
        let waits = self.does_helm_wait();
        let switches = [
            ("--disable-openapi-validation", renders && inputs.disable_openapi_validation),
            ("--take-ownership", renders && inputs.take_ownership),
            ("--no-hooks", inputs.hook_mode(operation) == HookMode::Skip),
            ("--force", !is_install && inputs.force_update),
            ("--create-namespace", is_install && inputs.create_namespace),
            ("--replace", is_install && inputs.replace),
            // We have created them, without their option annotations.
            ("--skip-crds", is_install),
            ("--wait", waits),
            ("--wait-for-jobs", waits && inputs.wait_for_jobs),
        ];
        let mut flags: Vec<_> =
            switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into()).collect();
        flags.push(format!("--timeout={}s", self.release.timeout().as_secs()));
        if renders && let Some(description) = inputs.description {
            flags.push(format!("--description={description}"));
        }
        if !is_install {
            flags.push(format!("--history-max={}", inputs.max_history));
        }
        flags
    }

    /// Helm waits for all objects or for none. So if one has `skipAwait`, the wait is left to
    /// [`Self::verify`], unless a hook is to run after it.
    fn does_helm_wait(&self) -> bool {
        let inputs = &self.release.inputs;
        let skips_an_object = self.rendering.objects.iter().any(|object| {
            let gvk = &object.reference.gvk;
            !object.awaits_deletion
                && may_be_awaited(gvk, &Options::default(), inputs.wait_for_jobs)
        });
        let event =
            if self.base.is_some() { HookEvent::PostUpgrade } else { HookEvent::PostInstall };
        let has_later_hooks = inputs.hook_mode(self.operation) == HookMode::Run
            && !hooks_to_run(&self.rendering.record, event).is_empty();
        waits(self.release) && (has_later_hooks || !skips_an_object)
    }
}
