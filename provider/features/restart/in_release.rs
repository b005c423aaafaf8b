//! The restarts that an upgrade of a Release [postpones](super::postponed), for workloads outside it.
//!
//! Such a workload may depend on a migration, which in turn depends on the Release. So the upgrade only
//! notes it. From then on, the Release deals with it as a ConfigMap of its own would, and keeps the
//! [`NewData`] in its state.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s::object::ObjectRef;
use provider_core::options::Options;
use provider_core::resource::state::NewData;
use provider_core::rollout::consumer::Consumer;

use super::consumers::Consumers;
use super::new_data::{Consequence, restart_or_warn};
use super::postponed::{is_any_left, may_have_later_step};
use crate::cluster::Context;

/// The ConfigMaps and Secrets of one Release for whose new data a restart is postponed.
pub type Postponed = BTreeMap<ObjectRef, NewData>;

impl Consumers<'_> {
    /// Like [`Self::announce`], for the preview of an upgrade of this `release`.
    pub async fn announce_in_release(&self, release: &ObjectRef) {
        let since = Timestamp::now();
        self.announce_except(&[], &|consumer| self.postpone_if_outside(release, since, consumer))
            .await;
    }

    /// Postpones the restart of a workload outside the `release`, if the engine may still come to it.
    /// Says whether it has.
    pub(super) fn postpone_if_outside(
        &self,
        release: &ObjectRef,
        since: Timestamp,
        consumer: &Consumer,
    ) -> bool {
        let Context { run, call, .. } = self.context;
        let is_postponed = self.options.restart_consumers
            && consumer.release.as_ref() != Some(release)
            && may_have_later_step(run, consumer);
        if is_postponed {
            run.state().note_postponed_by_release(call.urn(), self.config, since, consumer);
        }
        is_postponed
    }
}

/// For the Diff of a Release: tells the run which restarts its state still asks for. Says whether an
/// update must finish any of them.
pub async fn note_diff(context: Context<'_>, stored: &Postponed) -> bool {
    let mut must_finish = false;
    for (config, new_data) in stored {
        context.run.state().note_new_data(config, new_data);
        must_finish |= is_any_left(context, config, new_data).await;
    }
    must_finish
}

/// The `stored` restarts, and those that the Release's operation has just postponed.
pub fn collect(context: Context<'_>, stored: &Postponed) -> Postponed {
    let mut postponed = stored.clone();
    postponed.extend(context.run.state().take_postponed_by_release(context.call.urn()));
    postponed
}

/// Says what [`deliver`] will do.
pub async fn preview(context: Context<'_>, postponed: Postponed) {
    let options = &Options { restart_consumers: true, ..Options::default() };
    for (config, mut new_data) in postponed {
        // Only a restart can fail.
        let _ =
            restart_or_warn(context, &config, options, Some(&mut new_data), Consequence::Preview)
                .await;
    }
}

/// After an upgrade: leaves each workload to its own step or to the end of the run, or restarts it if
/// the engine has come to it meanwhile. It leaves in `postponed` what the state must keep.
pub async fn deliver(
    context: Context<'_>,
    options: Options,
    postponed: &mut Postponed,
) -> Result<(), String> {
    let options = &Options { restart_consumers: true, ..options };
    for (config, new_data) in postponed.iter_mut() {
        restart_or_warn(context, config, options, Some(new_data), Consequence::Restart)
            .await
            .map_err(|cause| format!("{config} has its new data, but {cause}"))?;
    }
    postponed.retain(|_, new_data| !new_data.postponed.is_empty());
    Ok(())
}
