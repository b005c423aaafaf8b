//! Records on a workload that it is in the program, for the [end of a later run](super::postponed::finish).
//!
//! The engine does not tell a provider that a run has ended early. The only sign is that it has not
//! come to a workload which is known to be in the program. The field manager shows that for a workload
//! that this plugin has created by server-side apply. Any other gets an annotation, at the end of a run
//! that has come to it and has written its ConfigMap or Secret.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use k8s::object::{Json, ObjectRef};
use provider_core::resource::ownership::has_mark_of_provider;
use provider_core::rollout::consumer::Consumer;
use provider_core::rollout::{has_stack_digest, stack_digest_patch};
use tokio::time::Instant;

use super::consumers::live_consumers;
use crate::cluster::{Cluster, Context, Verb, WriteError, Writer};
use crate::run::Run;

/// Has [`annotate_consumers`] look at the consumers of a ConfigMap or Secret that has `restartConsumers`.
pub(super) fn note_written(context: Context<'_>, config: &ObjectRef) {
    context.run.keep_call(context.call);
    context.run.state().note_restarting_config(context.call.urn(), config);
}

/// For the end of a run: whether the engine should have come to a workload that still lacks its restart.
/// Then something has held it back: `--target`, or a failure that no call to this provider has shown.
pub(super) fn is_held_back(context: Context<'_>, consumer: &Consumer, live: &Json) -> bool {
    let state = context.run.state();
    let provider = state.provider_identity(context.call.urn());
    // A Release leaves the restarts of its workloads to the end of the run.
    has_mark_of_provider(live, &provider)
        || (has_stack_digest(live, &provider) && !state.has_come_to_release_of(consumer))
}

/// Annotates the consumers that the engine has come to, and that show no sign of this stack yet.
pub(super) async fn annotate_consumers(run: &Run, cluster: &Cluster, deadline: Instant) {
    let configs = run.state().take_restarting_configs();
    let Some(call) = configs.values().next().and_then(|urn| run.kept_call(urn)) else { return };
    // A create that has failed may have found somebody else's workload.
    if run.state().has_stopped_early() {
        return;
    }
    let time_left = deadline.saturating_duration_since(Instant::now());
    let call = &call.with_budget(call.budget.uncancelled(time_left));
    let context = Context { run, cluster, call };

    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for config in configs.keys() {
        by_namespace.entry(&config.namespace).or_default().push(config);
    }
    let lists =
        join_all(by_namespace.values().map(|configs| live_consumers(context, configs))).await;
    let mut patches = Vec::new();
    for (consumer, live) in lists.iter().flatten() {
        patches.push(annotate_if_due(context, consumer, live));
    }
    // After a failure the workload is as it was, and the next write of its ConfigMap or Secret tries again.
    join_all(patches).await;
}

async fn annotate_if_due(
    context: Context<'_>,
    consumer: &Consumer,
    live: &Json,
) -> Result<(), WriteError> {
    let provider = context.run.state().provider_identity(context.call.urn());
    let is_in_program = {
        let state = context.run.state();
        state.has_come_to(&consumer.object) || state.has_come_to_release_of(consumer)
    };
    let is_known = has_mark_of_provider(live, &provider) || has_stack_digest(live, &provider);
    if !is_in_program || is_known || !consumer.can_restart() {
        return Ok(());
    }
    let resource = context.resolve(&consumer.object.gvk).await?;
    let (manager, body) = stack_digest_patch(&provider);
    let writer = Writer::new(context, &consumer.object, false);
    writer.send(Verb::MergePatch, &resource, &body, manager, Some(live)).await.map(drop)
}
