//! Runs a release's hooks, and deletes their objects as their [`HookPolicy`] says.

use futures_util::future::try_join_all;
use jiff::Timestamp;
use k8s::kinds;
use k8s::object::Object;
use provider_core::helm::hooks::{
    HookCleanup, HookEvent, HookMode, HookOutcome, HookPolicy, HookStart, hooks_to_run, is_applied,
};
use provider_core::helm::record::Record;
use provider_core::safety::Cause;

use super::Execution;
use super::previous::LastOutcome;
use super::removal::Removal;
use super::wait::Awaited;
use super::write::IfExists;
use crate::helm::release::render::{ReleaseObject, Role};
use crate::helm::release::{Failure, Release};

/// A hook whose objects were created, and whose wait has ended.
struct EndedHook {
    objects: Vec<ReleaseObject>,
    cleanup: HookCleanup,
    /// What the data guard is told about a delete of these objects.
    delete_cause: Cause,
    /// Why the wait has failed, if it has.
    failure: Option<Failure>,
}

impl Execution<'_> {
    /// Runs the record's hooks with these indexes, one after the other, until one fails. Then it
    /// deletes those whose policy asks for that, in Helm's order: the last one first, or after a
    /// failure the failed one and then the others from the first.
    pub(super) async fn run_hooks(
        &mut self,
        event: HookEvent,
        indexes: &[usize],
    ) -> Result<(), Failure> {
        let mut ended = Vec::new();
        let mut failure = None;
        for &index in indexes {
            let mut hook = self.run_hook(event, index).await?;
            failure = hook.failure.take();
            ended.push(hook);
            if failure.is_some() {
                break;
            }
        }
        // A hook may need those before it, such as its ServiceAccount, so none goes until the last has run.
        if failure.is_some() {
            ended.rotate_right(1);
        } else {
            ended.reverse();
        }
        for hook in &ended {
            if hook.cleanup == HookCleanup::Keep {
                continue;
            }
            let release = self.release.with_new_timeout();
            let objects = deletable(&hook.objects);
            let Err(error) = release.delete_hook_objects(&objects, hook.delete_cause).await else {
                continue;
            };
            if failure.is_none() || release.is_cancelled() {
                return Err(failure.unwrap_or(error));
            }
            // The other hooks must still go, or they would be in the way of the next attempt.
            release.call.warn(format!("A hook stays despite its delete policy: {error}"));
        }
        match failure {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    /// Creates one hook's objects, waits for them, and notes the outcome in the record. It is an `Err`
    /// only if the objects could not be created.
    async fn run_hook(&mut self, event: HookEvent, index: usize) -> Result<EndedHook, Failure> {
        let release = self.release;
        let hook = self.record.hooks()[index];
        let option_stubs = &self.rendering.option_stubs;
        let mut objects = release.objects_in(hook.manifest(), option_stubs, Role::Hook).await?;
        let policy =
            HookPolicy::in_release(hook, objects.iter().map(|object| &object.reference.gvk));
        let start = match self.previous.last_outcome {
            // A test that has failed earlier, or that `helm test` has run, must not be in the way.
            _ if event == HookEvent::Test => HookStart::AfterInterruption,
            LastOutcome::Interrupted => HookStart::AfterInterruption,
            LastOutcome::Deployed | LastOutcome::Failed => HookStart::Normal,
        };

        let mut has_kept_data = false;
        if policy.deletes_existing_object(start) {
            has_kept_data =
                release.delete_hook_objects(&deletable(&objects), Cause::SideEffect).await?;
        }
        let if_exists = if has_kept_data {
            IfExists::Keep
        } else if is_applied(&self.record, event) {
            IfExists::Apply
        } else if start == HookStart::AfterInterruption {
            IfExists::Keep
        } else {
            IfExists::Fail
        };

        let started = Timestamp::now();
        let created = match release.create_hook_objects(event, &mut objects, if_exists).await {
            Ok(created) => created,
            Err(failure) => {
                self.record.set_last_run(index, started, Timestamp::now(), false);
                return Err(failure);
            }
        };
        let failure = release.wait_until_ready(created).await.err();
        self.record.set_last_run(index, started, Timestamp::now(), failure.is_none());

        let outcome = if failure.is_none() { HookOutcome::Succeeded } else { HookOutcome::Failed };
        // The chart asks to lose what this run of the hook has stored, and not what was there before.
        let delete_cause =
            if has_kept_data { Cause::UnforeseenSideEffect } else { Cause::Requested };
        Ok(EndedHook { objects, cleanup: policy.cleanup(outcome), delete_cause, failure })
    }
}

impl Release<'_> {
    /// Creates a hook's objects concurrently, and returns those to wait for. An object with a
    /// `generateName` gets the name that the server has chosen.
    async fn create_hook_objects(
        &self,
        event: HookEvent,
        objects: &mut [ReleaseObject],
        if_exists: IfExists,
    ) -> Result<Vec<Awaited>, Failure> {
        if let Some(first) = objects.first() {
            self.call.status(format!("Running the {event} hook {}", first.as_declared));
        }
        let mut creates = Vec::new();
        for object in objects.iter() {
            let if_exists = match if_exists {
                // A CRD is never deleted, so an earlier run of the hook may have left it.
                IfExists::Fail if kinds::is_crd(&object.reference.gvk) => IfExists::Keep,
                // An apply needs a name.
                IfExists::Apply if object.reference.name.is_empty() => IfExists::Fail,
                other => other,
            };
            creates.push(self.create_object(object, if_exists));
        }
        let created = try_join_all(creates).await?;
        for (object, created) in objects.iter_mut().zip(&created) {
            if let Some((_, live, _)) = created
                && let Some(name) = live.name()
            {
                object.reference.name = name.into();
            }
        }
        Ok(created.into_iter().flatten().collect())
    }

    /// Whether an uninstall runs the `requested` hooks. A chart's delete hooks clean up after objects
    /// that are to go, so they are skipped, with a warning, if somebody has taken over any object.
    pub(super) fn delete_hook_mode(
        &self,
        requested: HookMode,
        record: &Record,
        removal: &Removal<'_>,
    ) -> HookMode {
        if requested == HookMode::Skip || !removal.has_taken_over_objects() {
            return requested;
        }
        let has_hooks = |event| !hooks_to_run(record, event).is_empty();
        if has_hooks(HookEvent::PreDelete) || has_hooks(HookEvent::PostDelete) {
            self.call.warn(
                "The chart's delete hooks are not run, because another resource or release has taken over some of its objects.",
            );
        }
        HookMode::Skip
    }
}

/// Those of a hook's objects that may be deleted. Deleting a CRD would delete all of its objects, so
/// Helm never does that to a hook. An object that the server has yet to name does not exist.
fn deletable(objects: &[ReleaseObject]) -> Vec<&ReleaseObject> {
    objects
        .iter()
        .filter(|object| !kinds::is_crd(&object.reference.gvk) && !object.reference.name.is_empty())
        .collect()
}
