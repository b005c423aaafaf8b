//! Retries a write for as long as something that it needs is not there yet, and says what.

use std::time::Duration;

use client::{ApiResource, Backoff, RETRY_LIMIT, Retries};
use k8s::kinds;
use k8s::object::{Gvk, Json, ObjectRef, items};
use k8s::refusal::Refusal;
use tokio::time::Instant;

use super::Context;
use super::error::{Blocker, WriteError, advice_on_kind, can_never_appear};
use crate::call::Call;
use crate::run::Run;

/// How long a server may go on validating against a CRD's schema after that has changed.
pub const SCHEMA_LAG: Duration = Duration::from_secs(5);

impl Blocker {
    fn behind(
        error: &WriteError,
        Context { run, call, .. }: Context<'_>,
        gvk: &Gvk,
    ) -> Option<Self> {
        let refusal = match error {
            WriteError::Blocked { blocker, .. } => return Some((**blocker).clone()),
            WriteError::Api(error) => error.refusal()?,
            _ => return None,
        };
        if let Some((name, fault)) = refusal.dead_webhook() {
            return Some(Self::Webhook {
                name: name.into(),
                service: service_in(fault.unmasked()),
                fault: call.show(&fault),
            });
        }
        if refusal.names_undeclared_field() && run.state().scope(gvk).is_some() {
            return Some(Self::Schema { gvk: gvk.clone(), fault: refusal.to_string() });
        }
        (refusal.missing_namespace().map(|name| Self::Namespace(name.into())))
            .or(refusal.missing_role().map(|name| Self::Role(name.into())))
            .or(refusal.missing_service_account().map(|id| Self::ServiceAccount(id.into())))
            .or((refusal.code == 503 && kinds::is_extension_group(&gvk.group))
                .then(|| Self::ApiService(refusal.to_string())))
            .or(is_unknown_path(refusal).then(|| Self::Kind(gvk.clone())))
    }

    /// Whether an object that this provider is creating or updating may be what ends the wait.
    fn may_be_cleared_by(&self, object: &ObjectRef) -> bool {
        let kind = object.gvk.kind.as_str();
        // A workload may be the operator that installs a CRD, or the server behind a webhook or an API.
        let runs =
            matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "Pod" | "Release");
        let defines = |gvk: &Gvk| {
            matches!(kind, "CustomResourceDefinition" | "APIService")
                && object.name.ends_with(&format!(".{}", gvk.group))
        };
        match self {
            Self::Kind(gvk) => runs || defines(gvk),
            Self::Schema { gvk, .. } => defines(gvk),
            Self::Namespace(name) => kind == "Namespace" && object.name == *name,
            Self::ServiceAccount(id) => kind == "ServiceAccount" && object.id() == *id,
            Self::Role(name) => kind.ends_with("Role") && object.name == *name,
            Self::Webhook { service: Some(service), .. } => {
                // A manifest may leave the namespace to the provider.
                (runs || kind == "Service")
                    && (object.namespace.is_none() || object.namespace == service.namespace)
            }
            Self::Webhook { service: None, .. } | Self::ApiService(_) => runs,
            Self::Predecessor => false,
        }
    }

    /// Advice for when the missing dependency is in the same manifest, and the engine has not sent it yet.
    fn advice_on_workers(&self, run: &Run, object: &ObjectRef) -> Option<String> {
        run.state().advice_on_workers(object, |need| self.may_be_cleared_by(need))
    }

    fn time_limit(&self, call: &Call) -> Duration {
        match self {
            Self::Kind(gvk) if can_never_appear(gvk) => Duration::ZERO,
            Self::Schema { .. } => SCHEMA_LAG,
            _ if call.budget.has_explicit_timeout() => Duration::MAX,
            // The request itself has been retried for that long.
            Self::ApiService(_) => Duration::ZERO,
            _ => RETRY_LIMIT,
        }
    }

    fn advice(&self) -> String {
        let advice = match self {
            Self::Kind(gvk) if can_never_appear(gvk) => return advice_on_kind(gvk),
            Self::Kind(gvk) => &format!(
                "{} If something else installs the CRD later, set the option timeoutSeconds to wait \
                    longer",
                advice_on_kind(gvk)
            ),
            Self::Namespace(_) | Self::ServiceAccount(_) | Self::Role(_) => {
                "Create it, or correct the name"
            }
            Self::Webhook { .. } | Self::ApiService(_) => {
                "Get the pods that serve it running, and run `pulumi up` again"
            }
            Self::Schema { .. } => "Correct the field, or add it to the CRD",
            Self::Predecessor => "`kubectl get -o yaml` shows the finalizers that hold it",
        };
        format!("{advice}.")
    }
}

/// The kind has gone since discovery listed it.
fn is_unknown_path(refusal: &Refusal) -> bool {
    refusal.code == 404 && !refusal.is_object_missing() && !refusal.is_denial()
}

/// The Service in a URL such as `https://name.namespace.svc:443/path`.
fn service_in(fault: &str) -> Option<ObjectRef> {
    let (name, namespace) =
        fault.split_once("https://")?.1.split_once(".svc")?.0.split_once('.')?;
    Some(ObjectRef {
        gvk: Gvk::new("v1", "Service"),
        namespace: Some(namespace.into()),
        name: name.into(),
    })
}

/// Looks the kind up and runs `write`, again and again while it is blocked.
///
/// That goes on to the deadline if the user set a timeout, and otherwise until two minutes after
/// this provider was last at work on the blocker. A dry run is tried once.
pub async fn retry_while_blocked<T, F>(
    context: Context<'_>,
    object: &ObjectRef,
    dry_run: bool,
    write: impl Fn(ApiResource) -> F,
) -> Result<(ApiResource, T), WriteError>
where
    F: Future<Output = Result<T, WriteError>>,
{
    let (Context { run, call, .. }, gvk) = (context, &object.gvk);
    run.state().note_arrival(gvk, &object.name, run.elapsed());
    let advice = |blocker: &Blocker| {
        blocker
            .advice_on_workers(run, object)
            .filter(|_| !dry_run)
            .unwrap_or_else(|| blocker.advice())
    };
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    let mut last_progress = Instant::now();
    let mut last: Option<(Blocker, String)> = None;
    loop {
        let attempt = async {
            let resource = context.resolve(gvk).await?;
            Ok((resource.clone(), write(resource).await?))
        };
        let error = match (attempt.await, last.take()) {
            (Ok(done), _) => return Ok(done),
            (
                Err(WriteError::Api(client::Error::Stopped { stop, last: None })),
                Some((blocker, problem)),
            ) => {
                return Err(WriteError::Blocked {
                    message: format!("{stop} while {problem}. {}", advice(&blocker)),
                    blocker: blocker.into(),
                });
            }
            (Err(error), _) => error,
        };
        let Some(blocker) = Blocker::behind(&error, context, gvk) else { return Err(error) };
        if matches!((&blocker, &error), (Blocker::Kind(_), WriteError::Api(_))) {
            context.api().forget(gvk);
        }
        let problem = diagnose(context, &blocker).await;
        let is_at_work = run.state().is_writing(|object| blocker.may_be_cleared_by(object));
        if is_at_work {
            last_progress = Instant::now();
        }
        let can_never_appear = matches!(&blocker, Blocker::Kind(gvk) if can_never_appear(gvk));
        if dry_run
            || can_never_appear
            || (!is_at_work && last_progress.elapsed() >= blocker.time_limit(call))
        {
            let message = format!("{problem}. {}", advice(&blocker));
            return Err(if can_never_appear {
                WriteError::Unserved(message)
            } else {
                WriteError::Blocked { blocker: blocker.into(), message }
            });
        }
        call.status(format!("Waiting: {problem}"));
        if let Some(advice) = blocker.advice_on_workers(run, object)
            && !is_at_work
            && run.state().take_stall(run.elapsed())
        {
            call.warn(format!("{object} is waiting because {problem}. {advice}"));
        }
        // If the call must stop, the next attempt says so.
        tokio::select! {
            () = tokio::time::sleep(backoff.delay()) => {}
            _ = call.budget.stopped() => {}
        }
        last = Some((blocker, problem));
    }
}

/// The blocker in words, with the root cause where one more request can tell it.
async fn diagnose(context: Context<'_>, blocker: &Blocker) -> String {
    let Blocker::Webhook { name, service: Some(service), .. } = blocker else {
        return blocker.to_string();
    };
    let endpoints = ApiResource::built_in("v1", "Endpoints", "endpoints");
    let budget = context.budget().at_most(Duration::from_secs(2)).with_retries(Retries::None);
    let has_ready_pod = |endpoints: &Json| {
        items(&endpoints["subsets"]).iter().any(|subset| !items(&subset["addresses"]).is_empty())
    };
    match context.api().get(&budget, endpoints.at(service)).await {
        Ok(Some(endpoints)) if !has_ready_pod(&endpoints) => {
            format!("the webhook {name} does not answer: its {service} has no ready pod")
        }
        _ => blocker.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_waits_for_the_workloads_beside_its_service() {
        let fault = "failed to call webhook: Post \"https://hook.ops.svc:443/check?timeout=10s\": connection refused";
        let webhook = Blocker::Webhook {
            name: String::new(),
            service: service_in(fault),
            fault: fault.into(),
        };
        let deployment = |id| ObjectRef::from_id(Gvk::new("apps/v1", "Deployment"), id);
        assert!(
            webhook.may_be_cleared_by(&deployment("ops/server"))
                && !webhook.may_be_cleared_by(&deployment("shop/api"))
        );
    }
}
