//! Which of a chart's hooks run, and when their objects are deleted.
//!
//! A Release and a v4 Chart both decide by [`HookPolicy`]. Each has its own driver, because a Release
//! runs its hooks in one call, while each hook of a Chart is a Pulumi resource.

use std::fmt;

use k8s::object::{Gvk, Json, Object};

use super::annotations::HOOK_DELETE_POLICY;
use super::record::{Hook, Record, Status};
use crate::expression::Expression;
use crate::options::Options;

/// A point in an operation on a release at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    /// The chart's tests, which `helm test` and the option `runHelmTests` run.
    Test,
}

impl HookEvent {
    /// The event as the annotation `helm.sh/hook` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PostInstall => "post-install",
            Self::PreUpgrade => "pre-upgrade",
            Self::PostUpgrade => "post-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::PostRollback => "post-rollback",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
            Self::Test => "test",
        }
    }
}

impl fmt::Display for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Whether an operation on a release runs the chart's hooks at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookMode {
    Run,
    Skip,
}

/// The indexes of the record's hooks that run on `event`, ordered by weight and then by name. As in
/// Helm, a hook that names the event twice runs twice.
///
/// An uninstall that is resumed does not repeat its `pre-delete` hooks if all of them have
/// succeeded, because their ServiceAccount may have been deleted since.
pub fn hooks_to_run(record: &Record, event: HookEvent) -> Vec<usize> {
    let hooks = record.hooks();
    let mut indexes = Vec::new();
    for (index, hook) in hooks.iter().enumerate() {
        indexes.extend(std::iter::repeat_n(index, hook.times_run_on(event.name())));
    }
    let is_resumed = event == HookEvent::PreDelete && record.status() == Status::Uninstalling;
    if is_resumed && indexes.iter().all(|&index| hooks[index].has_succeeded()) {
        return Vec::new();
    }
    indexes.sort_by_key(|&index| (hooks[index].weight(), hooks[index].name()));
    indexes
}

/// Whether the hooks of `event` are written by server-side apply, which passes if a hook's object
/// exists already. Helm 4 applies the delete hooks of any release, and the others like its objects.
pub fn is_applied(record: &Record, event: HookEvent) -> bool {
    let is_delete = matches!(event, HookEvent::PreDelete | HookEvent::PostDelete);
    record.is_server_side() || (is_delete && record.is_of_helm_4())
}

/// Adds to a hook's options the wait that Helm gives it. Helm waits for a Job or a Pod to complete,
/// and for no other kind. A `waitFor` of the user's own takes the place of that.
pub fn with_helms_wait(gvk: &Gvk, mut options: Options) -> Options {
    if !options.wait_for.is_empty() {
        return options;
    }
    let has_phase = |phase| Expression::parse(&format!("jsonpath={{.status.phase}}={phase}"));
    match gvk.group_kind() {
        ("", "Pod") => {
            options.wait_for.extend(has_phase("Succeeded"));
            options.fail_when.extend(has_phase("Failed"));
        }
        ("batch", "Job") => {}
        _ => options.skip_await |= options.fail_when.is_empty(),
    }
    options
}

/// The kind of Pulumi resource that runs a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Driver {
    Release,
    Chart,
}

/// The circumstances in which a hook is about to be created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookStart {
    Normal,
    /// The Release's last operation was killed or cancelled, and may have left the hook's object.
    AfterInterruption,
    /// The Chart's provider upserts, so a create takes over an object that exists.
    Upsert,
}

/// How a hook has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookOutcome {
    Succeeded,
    Failed,
}

/// What becomes of a hook's object after the hook has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookCleanup {
    Keep,
    DeleteNow,
    /// A later hook may need the object, as a Job needs its ServiceAccount.
    DeleteAfterLastHook,
}

/// Decides when one hook's object is deleted, from its kind and its `helm.sh/hook-delete-policy`.
#[derive(Clone, Copy, Debug)]
pub struct HookPolicy {
    driver: Driver,
    runs_to_completion: bool,
    /// Whether the chart names any delete policy. If it names none, `before_creation` holds.
    is_explicit: bool,
    before_creation: bool,
    on_success: bool,
    on_failure: bool,
}

impl HookPolicy {
    /// The policy of a hook in a Release's record. `kinds` are those of the objects in its manifest.
    pub fn in_release<'a>(hook: Hook<'_>, mut kinds: impl Iterator<Item = &'a Gvk>) -> Self {
        Self::new(Driver::Release, kinds.all(is_job_or_pod), &hook.delete_policies())
    }

    /// The policy of a hook of a v4 Chart. Of `object`, only the annotations are read.
    pub fn in_chart(gvk: &Gvk, object: &Json) -> Self {
        let annotation = object.annotation(HOOK_DELETE_POLICY);
        let names: Vec<_> = annotation.into_iter().flat_map(|names| names.split(',')).collect();
        Self::new(Driver::Chart, is_job_or_pod(gvk), &names)
    }

    fn new(driver: Driver, runs_to_completion: bool, names: &[&str]) -> Self {
        let has = |policy| names.iter().any(|name| name.trim().eq_ignore_ascii_case(policy));
        Self {
            driver,
            runs_to_completion,
            is_explicit: !names.is_empty(),
            before_creation: names.is_empty() || has("before-hook-creation"),
            on_success: has("hook-succeeded"),
            on_failure: has("hook-failed"),
        }
    }

    /// Whether the hook is a Job or a Pod, for whose end Helm waits. Any other hook only has to exist.
    pub fn runs_to_completion(self) -> bool {
        self.runs_to_completion
    }

    /// Whether an object that already has the hook's name is deleted before the hook is created.
    pub fn deletes_existing_object(self, start: HookStart) -> bool {
        match self.driver {
            Driver::Release => {
                // What an interrupted run has left is in the way. But unless it is a Job or a Pod,
                // or was to be deleted anyway, it may hold data and is kept.
                let is_disposable = self.runs_to_completion || self.on_success;
                self.before_creation || (start == HookStart::AfterInterruption && is_disposable)
            }
            Driver::Chart => {
                // Unless the chart asks for it, only a Job or a Pod is deleted. Another hook may hold
                // what an install has generated, such as a password.
                let is_requested = self.is_explicit && start != HookStart::Upsert;
                self.before_creation && (self.runs_to_completion || is_requested)
            }
        }
    }

    /// Whether a Job or a Pod that has failed is deleted and created again, so that the hook reruns.
    pub fn recreates_failed_object(self) -> bool {
        self.before_creation
    }

    /// What becomes of the hook's object once the hook has ended with this outcome.
    pub fn cleanup(self, outcome: HookOutcome) -> HookCleanup {
        let is_requested = match outcome {
            HookOutcome::Succeeded => self.on_success,
            HookOutcome::Failed => self.on_failure,
        };
        if !is_requested {
            return HookCleanup::Keep;
        }
        match (self.driver, outcome) {
            (Driver::Release, _) => HookCleanup::DeleteAfterLastHook,
            (Driver::Chart, _) if self.runs_to_completion => HookCleanup::DeleteNow,
            (Driver::Chart, HookOutcome::Succeeded) => HookCleanup::DeleteAfterLastHook,
            (Driver::Chart, HookOutcome::Failed) => HookCleanup::Keep,
        }
    }
}

fn is_job_or_pod(gvk: &Gvk) -> bool {
    matches!(gvk.group_kind(), ("batch", "Job") | ("", "Pod"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Driver::{Chart, Release};
    use super::HookCleanup::{DeleteAfterLastHook, DeleteNow, Keep};
    use super::HookStart::{AfterInterruption, Normal, Upsert};
    use super::*;

    /// Reads the policy as each driver does: from Helm's record, or from the annotation.
    fn policy(driver: Driver, kind: &str, names: &str) -> HookPolicy {
        let gvk = Gvk::new(if kind == "Job" { "batch/v1" } else { "v1" }, kind);
        if driver == Chart {
            let annotation = (!names.is_empty()).then_some(names);
            let object = json!({"metadata": {"annotations": {HOOK_DELETE_POLICY: annotation}}});
            return HookPolicy::in_chart(&gvk, &object);
        }
        let names: Vec<_> = names.split_terminator(',').collect();
        let record = json!({"version": 1, "info": {}, "hooks": [{"delete_policies": names}]});
        HookPolicy::in_release(Record::new(record).unwrap().hooks()[0], [&gvk].into_iter())
    }

    #[test]
    fn an_existing_object_is_deleted_by_the_policy_the_kind_and_the_circumstances() {
        for (driver, kind, names, start, expected) in [
            (Release, "Job", "", Normal, true),
            (Release, "Secret", "", Normal, true),
            (Release, "Secret", "hook-failed, Before-Hook-Creation", Normal, true),
            (Release, "Job", "hook-failed", Normal, false),
            (Release, "Job", "hook-failed", AfterInterruption, true),
            (Release, "Secret", "hook-succeeded", Normal, false),
            (Release, "Secret", "hook-succeeded", AfterInterruption, true),
            (Release, "Secret", "hook-failed", AfterInterruption, false),
            (Chart, "Job", "", Normal, true),
            (Chart, "Pod", "", Upsert, true),
            (Chart, "Job", "hook-succeeded", Normal, false),
            (Chart, "Secret", "", Normal, false),
            (Chart, "Secret", "hook-failed, Before-Hook-Creation", Normal, true),
            (Chart, "Secret", "before-hook-creation", Upsert, false),
            (Chart, "Secret", "hook-succeeded", Normal, false),
        ] {
            let deletes = policy(driver, kind, names).deletes_existing_object(start);
            assert_eq!(deletes, expected, "{driver:?} {kind} {names:?} {start:?}");
        }
    }

    #[test]
    fn a_hook_that_has_ended_is_deleted_only_if_its_policy_asks() {
        let both = "hook-succeeded,hook-failed";
        for (driver, kind, names, after_success, after_failure) in [
            (Release, "Job", "", Keep, Keep),
            (Release, "Job", "hook-succeeded", DeleteAfterLastHook, Keep),
            (Release, "Job", "hook-failed", Keep, DeleteAfterLastHook),
            (Release, "Secret", both, DeleteAfterLastHook, DeleteAfterLastHook),
            (Chart, "Job", "before-hook-creation", Keep, Keep),
            (Chart, "Job", "hook-succeeded", DeleteNow, Keep),
            (Chart, "Pod", "hook-failed", Keep, DeleteNow),
            (Chart, "Secret", both, DeleteAfterLastHook, Keep),
            (Chart, "Secret", "no-such-policy", Keep, Keep),
        ] {
            let policy = policy(driver, kind, names);
            assert_eq!(policy.cleanup(HookOutcome::Succeeded), after_success, "{policy:?}");
            assert_eq!(policy.cleanup(HookOutcome::Failed), after_failure, "{policy:?}");
        }
    }

    #[test]
    fn a_failed_job_is_recreated_only_under_before_hook_creation() {
        for (names, expected) in
            [("", true), ("before-hook-creation", true), ("hook-succeeded", false)]
        {
            assert_eq!(policy(Chart, "Job", names).recreates_failed_object(), expected, "{names}");
        }
    }
}
