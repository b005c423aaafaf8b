//! The [field manager](provider_core::resource::ownership::creating_manager) that marks a new object, so that a
//! later run can adopt the object if this one is killed before the engine has stored it.
//!
//! The engine does not say when it has stored a reply. A create that waits takes the mark off after its wait,
//! which is where a kill is likely. For any other create, the only risk is between its request and the engine's
//! next checkpoint, so its mark has to stay until the run ends.

use std::time::Duration;

use futures_util::future::join_all;
use k8s::kinds;
use k8s::object::{Json, Object};
use provider_core::config::ApplyMode;
use provider_core::options::Options;
use provider_core::readiness::is_awaited;
use provider_core::resource::naming::is_named;
use provider_core::resource::ownership::{
    FieldManager, acts_without_being_awaited, creating_manager,
};
use provider_core::rollout::consumer::is_config;
use provider_core::run::MarkedCreate;
use serde_json::json;

use crate::cluster::{Cluster, Context, Writer};
use crate::model::{Desired, Method};
use crate::run::Run;

/// The engine gives the plugin five seconds at the end of a run.
const END_OF_RUN_LIMIT: Duration = Duration::from_secs(4);

/// How long a new object is marked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Never,
    UntilReady,
    UntilEndOfRun,
}

impl Mark {
    pub fn of(run: &Run, desired: &Desired, body: &Json) -> Self {
        if waits(desired, body, &desired.options) {
            return Self::UntilReady;
        }
        // A mark that is left on a stored object makes `--replace` adopt that object. Under client-side apply, the
        // two halves would then have the same field manager, and the delete of the old one would not spare it.
        let has_own_manager = desired.method != Method::Object(ApplyMode::ClientSide);
        let can_be_doubled = !is_named(&desired.inputs) && may_have_been_marked(desired, body);
        if can_be_doubled && has_own_manager && run.state().is_end_announced() {
            Self::UntilEndOfRun
        } else {
            Self::Never
        }
    }
}

/// Whether a killed run may have marked the object. That run may have waited although this one won't.
pub fn may_have_been_marked(desired: &Desired, body: &Json) -> bool {
    let options = Options { skip_await: false, ..desired.options.clone() };
    waits(desired, body, &options)
        || (desired.method != Method::Patch && acts_without_being_awaited(&desired.object.gvk))
}

/// Whether a create lasts long enough for a kill to be likely. A CRD is established within milliseconds.
fn waits(desired: &Desired, body: &Json, options: &Options) -> bool {
    let gvk = &desired.object.gvk;
    let restarts = options.restart_consumers && is_config(gvk);
    desired.method != Method::Patch
        && !kinds::is_crd(gvk)
        && (restarts || is_awaited(gvk, body, options))
}

/// Leaves the mark on the `live` object until the run ends, and gives the object as it will be then.
pub fn keep_until_end_of_run(context: Context<'_>, desired: &Desired, mut live: Json) -> Json {
    let Context { run, call, .. } = context;
    let Some(object) = live.object_ref() else { return live };
    let created = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": live["metadata"]});
    let create = MarkedCreate { urn: call.urn().into(), created, manager: desired.manager.clone() };
    let mark = creating_manager(call.urn());
    if let Some(entries) = FieldManager::renamed(&create.manager, &mark).rename(&live, "Apply") {
        live["metadata"]["managedFields"] = entries.into();
    }
    run.state().note_marked_create(&object, create);
    run.keep_call(call);
    live
}

/// Takes off the marks that were kept until the end of the run. Where that fails, a refresh finds the mark,
/// and the next update takes it off.
pub async fn remove_marks_of_creates(run: &Run, cluster: &Cluster) {
    let creates = run.state().take_marked_creates();
    let removals = creates.into_iter().map(|create| remove_mark(run, cluster, create));
    join_all(removals.collect::<Vec<_>>()).await;
}

async fn remove_mark(run: &Run, cluster: &Cluster, create: MarkedCreate) {
    let MarkedCreate { urn, created, manager } = create;
    let (Some(object), Some(call)) = (created.object_ref(), run.kept_call(&urn)) else { return };
    let call = &call.with_budget(call.budget.uncancelled(END_OF_RUN_LIMIT));
    let context = Context { run, cluster, call };
    let Ok(resource) = context.resolve(&object.gvk).await else { return };
    let mark = creating_manager(&urn);
    let renamed = FieldManager::renamed(&manager, &mark);
    let writer = Writer::new(context, &object, false);
    let _ = writer.rename_field_manager(&resource, &created, renamed, "Apply").await;
}
