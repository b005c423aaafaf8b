//! Leaves a workload's `replicas` to the autoscaler that sets them.

use k8s::object::{Json, Object};
use provider_core::resource::replicas::Replicas;

use crate::cluster::Context;

/// Changes `body` to keep the live `replicas` if the program declares none, or if an autoscaler sets
/// them. Gives a warning if the program declares a number that is therefore not applied.
///
/// `seen` has the object's field managers as the state knows them.
pub async fn keep_replicas(
    context: Context<'_>,
    body: &mut Json,
    replicas: Replicas<'_>,
    live: &Json,
    seen: &Json,
) -> Result<Option<String>, client::Error> {
    if replicas.is_undeclared() {
        replicas.keep(body);
        return Ok(None);
    }
    let (Some(namespace), Some(object)) = (live.namespace(), live.object_ref()) else {
        return Ok(None);
    };
    let autoscalers = context.autoscalers(namespace).await?;
    let Some(autoscaler) = replicas.autoscaler(autoscalers.as_deref(), seen) else {
        return Ok(None);
    };
    replicas.keep(body);
    Ok(replicas.warning(&autoscaler).map(|warning| format!("{object}: {warning}")))
}
