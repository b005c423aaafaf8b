//! The restarts that `restartConsumers` leaves for later, so that a workload waits for its migration.
//!
//! The engine tells a provider no dependencies. But it comes to a resource only when all that the
//! resource depends on is done. So a consumer that Pulumi may manage, and that the engine has not come
//! to yet, is left to [its own step](super::workload). When the run ends, [`finish`] deals with the
//! consumers whose step never came.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use k8s::object::ObjectRef;
use provider_core::component::known_json;
use provider_core::options::Options;
use provider_core::resource::state::NewData;
use provider_core::rollout::consumer::{Consumer, names, old_data_warning, rollout_command};
use provider_core::rollout::{has_pod_template_digest, has_rolled_out};
use provider_core::run::PostponedRestart;

use super::consumers::{Consumers, record_new_pods, start_rolling_restart};
use super::stack_digest::{annotate_consumers, is_held_back};
use crate::cluster::{Cluster, Context, WriteError};
use crate::model::Existing;
use crate::run::Run;

/// How long the restarts at the end of a run may take. The engine waits for five seconds, and the
/// messages must reach it in that time too.
const FINISH_LIMIT: Duration = Duration::from_millis(2800);

/// How long a workload's Diff waits for a write to its ConfigMap or Secret, and how often it looks.
const WRITE_LIMIT: Duration = Duration::from_secs(10);
const WRITE_INTERVAL: Duration = Duration::from_millis(5);

/// Whether the engine may still come to a resource that has this workload.
pub(super) fn may_have_later_step(run: &Run, consumer: &Consumer) -> bool {
    let may_be_in_program =
        consumer.is_of_pulumi || consumer.has_stack_digest || consumer.release.is_some();
    may_be_in_program && consumer.can_restart() && !run.state().has_come_to(&consumer.object)
}

/// Names the workloads now, since a run that is killed has no end at which to name them.
pub(super) fn announce(context: Context<'_>, config: &ObjectRef, postponed: &[Consumer]) {
    if !postponed.is_empty() {
        context.call.info(format!(
            "The new data of {config} will restart {} later in the update, so that a migration or another dependency can finish first.",
            names(&Vec::from_iter(postponed))
        ));
    }
}

/// Has [`finish`] look at these consumers of the data that was written at `since`.
pub(super) fn keep_for_end_of_run(
    context: Context<'_>,
    config: &ObjectRef,
    options: &Options,
    since: Timestamp,
    consumers: Vec<Consumer>,
) {
    if consumers.is_empty() {
        return;
    }
    let restarts = consumers.into_iter().map(|consumer| PostponedRestart {
        config: config.clone(),
        since,
        consumer,
        is_asked_for: options.restart_consumers,
    });
    context.run.keep_call(context.call);
    context.run.state().note_postponed_restarts(context.call.urn(), config, restarts.collect());
}

/// Whether a workload still lacks the data for which an earlier run has postponed its restart. The
/// answer is no if the workloads can't be listed.
pub(super) async fn is_any_left(
    context: Context<'_>,
    config: &ObjectRef,
    new_data: &NewData,
) -> bool {
    if new_data.postponed.is_empty() {
        return false;
    }
    let options = &Options::default();
    let consumers = Consumers { context, config, options, is_covered: &|_| false };
    consumers.listed_quietly().await.iter().any(|consumer| {
        new_data.postponed.contains(&consumer.uid)
            && !consumer.has_data_of(new_data.since, Timestamp::now())
    })
}

/// For a workload's Diff: waits while the engine is writing a ConfigMap or Secret that it uses.
///
/// The workload does not depend on that resource, so their calls overlap. Without this wait, chance
/// would decide whose step restarts the workload, and `up` could differ from its preview.
pub async fn wait_for_configs(context: Context<'_>, old: &Existing) {
    let Context { run, call, .. } = context;
    if !run.state().is_any_config_changing(&old.object) {
        return;
    }
    let Some(consumer) = Consumer::of(&known_json(&old.state.live)) else { return };
    let all_written = async {
        while run.state().is_config_changing_for(&consumer) {
            tokio::time::sleep(WRITE_INTERVAL).await;
        }
    };
    // If the write takes longer, the step of the ConfigMap or Secret restarts this workload.
    let _ = call.budget.at_most(WRITE_LIMIT).within(all_written).await;
}

/// What has become of a postponed restart by the end of the run.
enum Outcome {
    /// The workload has new pods, or has gone.
    NotNeeded,
    Restarted,
    /// The workload keeps the old data.
    Left,
    Failed(WriteError),
}

/// Restarts or names each workload whose restart was postponed, and has not been made. Says whether
/// there were any postponed restarts.
pub async fn finish(run: &Run, cluster: &Cluster) -> bool {
    let by_config = run.state().take_postponed_restarts();
    let has_any = !by_config.is_empty();
    let deadline = tokio::time::Instant::now() + FINISH_LIMIT;
    // A consumer of two changed objects is restarted for the first, and has both by the second.
    for ((urn, _), restarts) in by_config {
        let Some(call) = run.kept_call(&urn) else { continue };
        let time_left = deadline.saturating_duration_since(tokio::time::Instant::now());
        let call = &call.with_budget(call.budget.uncancelled(time_left));
        let context = Context { run, cluster, call };
        let outcomes = join_all(restarts.iter().map(|restart| finish_one(context, restart))).await;
        report(context, &restarts, outcomes);
    }
    annotate_consumers(run, cluster, deadline).await;
    has_any
}

async fn finish_one(context: Context<'_>, restart: &PostponedRestart) -> Outcome {
    restart_if_due(context, restart).await.unwrap_or_else(Outcome::Failed)
}

async fn restart_if_due(
    context: Context<'_>,
    restart: &PostponedRestart,
) -> Result<Outcome, WriteError> {
    let PostponedRestart { consumer, since, is_asked_for, .. } = restart;
    let object = &consumer.object;
    let Some((resource, live)) = context.api().find(context.budget(), object).await? else {
        return Ok(Outcome::NotNeeded);
    };
    let lacks_data = Consumer::of(&live)
        .is_some_and(|now| now.uid == consumer.uid && !now.has_data_of(*since, Timestamp::now()));
    if !lacks_data {
        return Ok(Outcome::NotNeeded);
    }
    // A Release, a Patch or a resource of another provider may have given it a new template.
    if consumer.template_digest.is_some_and(|digest| !has_pod_template_digest(&live, digest)) {
        // A rollout that has failed leaves old pods running, and they stay if the template is put back.
        if context.run.state().has_stopped_early() && !has_rolled_out(&live) {
            return Ok(Outcome::Left);
        }
        if *is_asked_for {
            record_new_pods(context, &resource, object, &live).await?;
        }
        return Ok(Outcome::NotNeeded);
    }
    let has_stopped_early = context.run.state().has_stopped_early();
    if !is_asked_for || has_stopped_early || is_held_back(context, consumer, &live) {
        return Ok(Outcome::Left);
    }
    start_rolling_restart(context, &resource, object, &live).await?;
    Ok(Outcome::Restarted)
}

/// Says what has become of the postponed `restarts` for one ConfigMap or Secret.
fn report(context: Context<'_>, restarts: &[PostponedRestart], outcomes: Vec<Outcome>) {
    let call = context.call;
    let Some(PostponedRestart { config, is_asked_for, .. }) = restarts.first() else { return };
    let mut restarted = Vec::new();
    let mut left = Vec::new();
    for (PostponedRestart { consumer, .. }, outcome) in restarts.iter().zip(outcomes) {
        match outcome {
            Outcome::NotNeeded => {}
            Outcome::Restarted => restarted.push(consumer),
            Outcome::Left => left.push(consumer),
            Outcome::Failed(cause) => {
                call.warn(format!("Cannot restart {}: {cause}", consumer.object));
                left.push(consumer);
            }
        }
    }
    if !restarted.is_empty() {
        call.info(format!(
            "Restarted {} for the new data of {config}. The update does not wait for the new pods.",
            names(&restarted)
        ));
    }
    for caveat in restarted.iter().filter_map(|consumer| consumer.caveat()) {
        call.warn(caveat);
    }
    if !is_asked_for {
        if let Some(warning) = old_data_warning(config, &left) {
            call.warn(warning);
        }
    } else if !left.is_empty() {
        call.warn(format!(
            "The update has ended without restarting {} for the new data of {config}.\nThe next full \
             `pulumi up` does the restart. If no migration has to run first, you can also run\n  {}",
            names(&left),
            rollout_command("restart", &left)
        ));
    }
}
