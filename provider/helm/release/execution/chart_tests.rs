//! The option `runHelmTests`: a chart's test hooks run as the last step of an install or an update.

use provider_core::helm::hooks::{HookEvent, hooks_to_run};
use provider_core::helm::plan::{self, Operation, Step};
use provider_core::helm::record::Record;
use provider_core::suggest::some_of;

use super::{Execution, Mode, PreviousObjects};
use crate::helm::release::render::Rendering;
use crate::helm::release::{Failure, Release};

impl<'a> Execution<'a> {
    /// For a revision that Helm itself has deployed: waits for its objects, and runs its tests.
    pub async fn verify(
        release: &'a Release<'a>,
        rendering: &'a Rendering,
        previous: &'a PreviousObjects,
    ) -> Result<(), Failure> {
        let mut this =
            Self::new(release, Operation::Upgrade, rendering, previous, Vec::new(), Mode::Deploy);
        this.wait_including(&Vec::from_iter(0..rendering.objects.len())).await?;
        if !release.own_options().run_helm_tests {
            return Ok(());
        }
        let event = HookEvent::Test;
        let result = this.run_hooks(event, &hooks_to_run(&rendering.record, event)).await;
        result.map_err(|cause| Failure::Hook { event, cause: Box::new(cause) })
    }

    /// Adds the chart's tests to the plan, if the Release asks for them. A rollback runs none, since
    /// there would be nothing left to do if they failed.
    pub(super) fn with_tests(mut self) -> Self {
        if self.operation != Operation::Rollback && self.release.own_options().run_helm_tests {
            self.steps.extend(plan::test_step(&self.record));
        }
        self
    }
}

impl Release<'_> {
    /// Names the tests that an update will run, for a preview that has no plan to show them from.
    pub fn announce_tests(&self, record: &Record) {
        if self.own_options().run_helm_tests
            && let Some(Step::RunHooks { hooks: indexes, .. }) = plan::test_step(record)
        {
            let hooks = record.hooks();
            let names: Vec<String> =
                indexes.iter().map(|&index| hooks[index].name().into()).collect();
            let names = some_of(&names, 10);
            self.call.info(format!("The update will also run the test hooks {names}."));
        }
    }
}
