//! Runs a release's hooks, and deletes them by their policies.

use futures_util::future::try_join_all;
use jiff::Timestamp;
use k8s::kinds;
use k8s::object::Object;
use k8s::refusal::Refusal;
use provider_core::helm::annotations::{DeletePolicy, is_run_to_its_end};
use provider_core::safety::Cause;

use super::execution::{Awaited, Execution};
use super::members::{Member, Role};
use super::write::{HelmMethod, HelmWrite};
use super::{Failure, Release};

impl Execution<'_> {
    pub(super) async fn run_hooks(
        &mut self,
        event: &'static str,
        hooks: &[usize],
    ) -> Result<(), Failure> {
        self.found.clear();
        let result = self.run_in_order(event, hooks).await;
        result.map_err(|cause| Failure::Hook { event, cause: cause.into() })
    }

    async fn run_in_order(&mut self, event: &str, hooks: &[usize]) -> Result<(), Failure> {
        let (mut done, mut failure) = (Vec::new(), None);
        for &hook in hooks {
            let manifest = self.record.hooks()[hook].manifest();
            let mut members =
                self.release.members(manifest, &self.rendering.stubs, Role::Hook).await?;
            // What a killed run has left is in the way. Unless it runs or was to go, it may hold data, and is kept.
            let runs = members.iter().all(|it| is_run_to_its_end(&it.object.gvk));
            let is_leftover = self.earlier.was_interrupted
                && (runs || self.has_policy(hook, DeletePolicy::Succeeded));
            let mut has_stayed = false;
            if is_leftover || self.has_policy(hook, DeletePolicy::BeforeCreation) {
                has_stayed =
                    self.release.delete_at_once(&deletable(&members), Cause::SideEffect).await?;
            }
            // The chart asks to lose what this run of the hook has stored, and not what was there before.
            let cause = if has_stayed { Cause::UnforeseenSideEffect } else { Cause::Requested };
            let started = Timestamp::now();
            let (is_created, result) = match self.create_hook(event, &mut members, has_stayed).await
            {
                Ok(created) => (true, self.release.until_ready(created).await),
                Err(failure) => (false, Err(failure)),
            };
            self.record.set_last_run(hook, [started, Timestamp::now()], result.is_ok());
            match result {
                Ok(()) => done.push((hook, members, DeletePolicy::Succeeded, cause)),
                Err(error) if !is_created => return Err(error),
                Err(error) => {
                    done.push((hook, members, DeletePolicy::Failed, cause));
                    failure = Some(error);
                    break;
                }
            }
        }
        // A hook may need those before it, such as its ServiceAccount, so none goes until the last has run.
        for (hook, members, outcome, cause) in done.iter().rev() {
            if self.has_policy(*hook, *outcome)
                && let Err(error) = self
                    .release
                    .with_new_timeout()
                    .delete_at_once(&deletable(members), *cause)
                    .await
            {
                return Err(failure.unwrap_or(error));
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn has_policy(&self, hook: usize, policy: DeletePolicy) -> bool {
        self.record.hooks()[hook].has_policy(policy)
    }

    /// Gives what there is to wait for, and names the members that the server has named.
    async fn create_hook(
        &self,
        event: &str,
        members: &mut [Member],
        may_exist: bool,
    ) -> Result<Vec<Awaited>, Failure> {
        let created = try_join_all(
            members
                .iter()
                .map(|it| {
                    self.release.create_object(
                        it,
                        may_exist || self.earlier.was_interrupted || kinds::is_crd(&it.object.gvk),
                    )
                })
                .collect::<Vec<_>>(),
        );
        if let Some(first) = members.first() {
            self.release.call.status(format!("Running the {event} hook {}", first.written));
        }
        let created = created.await?;
        for (member, created) in members.iter_mut().zip(&created) {
            if let Some(name) = created.as_ref().and_then(|(_, live, _)| live.name()) {
                member.object.name = name.into();
            }
        }
        Ok(created.into_iter().flatten().collect())
    }
}

/// Deleting a CRD would delete all of its objects, so Helm never does that to a hook.
fn deletable(members: &[Member]) -> Vec<&Member> {
    members
        .iter()
        .filter(|it| !kinds::is_crd(&it.object.gvk) && !it.object.name.is_empty())
        .collect()
}

impl Release<'_> {
    /// Creates a hook, or an object of `crds/`. Neither gets the release's label and annotations. `None` if it exists and `may_exist`.
    pub(super) async fn create_object(
        &self,
        member: &Member,
        may_exist: bool,
    ) -> Result<Option<Awaited>, Failure> {
        let write = HelmWrite {
            object: &member.object,
            body: &member.body(),
            options: &member.options,
            method: HelmMethod::Create,
            manifests: &[],
            is_incidental: false,
            may_overwrite: &|_| false,
            awaits_deletion: false,
            found: None,
            dry_run: false,
        };
        match write.send(self.objects(&self.for_object(member.options.timeout))).await {
            Ok(written) => Ok(Some((written.resource, written.after, member.options.clone()))),
            Err(error) if may_exist && error.refusal().is_some_and(Refusal::is_already_exists) => {
                Ok(None)
            }
            Err(error) => Err(Failure::of("create", &member.object, error)),
        }
    }
}
