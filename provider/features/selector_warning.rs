//! Warns of a Service whose selector matches no pod, but nearly matches one.
//!
//! A workload may be registered after its Service, so the answer is known only when the run is
//! over. The engine then calls Cancel, and still shows what the plugin logs.

use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiResource, Collection, ListOptions, Page, Retries};
use futures_util::future::join_all;
use k8s::object::Object;
use provider_core::pulumi::value::Value;
use provider_core::resource::selector::Typo;
use provider_core::run::{Service, UnmatchedService};

use crate::run::Run;
use crate::sys::memo::Memo;

/// The engine gives Cancel 5 s.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const MAX_SERVICES: usize = 50;
const MAX_PODS: usize = 500;

/// Says whether it has warned. A Service that matches a workload of the program costs no request.
pub async fn warn_of_misspelt_selectors(run: &Run, api: &dyn Api) -> bool {
    let unmatched = run.state().take_unmatched_services(MAX_SERVICES);
    let lists = Memo::default();
    let warnings: Vec<_> =
        unmatched.iter().map(|service| warn_of(service, run, api, &lists)).collect();
    join_all(warnings).await.contains(&true)
}

/// Warns of a Service that matches no workload of the program, unless it matches a pod on the cluster.
async fn warn_of(
    unmatched: &UnmatchedService,
    run: &Run,
    api: &dyn Api,
    lists: &Memo<Collection, Arc<Page>>,
) -> bool {
    let Service { urn, object, selector } = &unmatched.service;
    let Some(call) = run.service_call(urn) else { return false };
    let typo = |labels: &Value| {
        let is_sure =
            |it: &Typo| !unmatched.custom_resources.iter().any(|name| it.may_stand_for(name));
        selector.typo(labels).filter(is_sure)
    };
    let mut near =
        unmatched.workloads.iter().find_map(|it| Some((typo(&it.labels)?, it.title.clone())));
    let mut scope = "no pod of this program";
    if let Some(namespace) = &object.namespace {
        // With a near match at hand, all that is left to ask is whether a pod matches.
        let pods = Collection {
            label_selector: near.as_ref().map(|_| selector.to_string()),
            ..ApiResource::built_in("v1", "Pod", "pods").collection(Some(namespace))
        };
        let budget = call.budget.uncancelled(TIME_LIMIT).with_retries(Retries::None);
        let options =
            ListOptions { limit: Some(MAX_PODS), metadata_only: true, ..ListOptions::default() };
        let list = async { api.list(&budget, &pods, options).await.map(Arc::new) };
        // Without the server's answer, the warning speaks only of the program.
        if let Ok(page) = lists.get(pods.clone(), list).await {
            let labels: Vec<Value> =
                page.items.iter().map(|pod| pod["metadata"]["labels"].clone().into()).collect();
            if page.continue_token.is_some() || labels.iter().any(|it| selector.may_match(it)) {
                return false;
            }
            let mut pods = labels.iter().zip(&page.items);
            near = near.or_else(|| {
                pods.find_map(|(it, pod)| Some((typo(it)?, format!("Pod {}", pod.name()?))))
            });
            scope = "no pod";
        }
    }
    let Some((Typo { written, meant }, owner)) = near else { return false };
    let [written, meant] =
        [written, meant].map(|(key, value)| call.show(&format!("{key}: {value}").into()));
    call.warn(format!(
            "The selector of {object} matches {scope}. It has `{written}`. Did you mean `{meant}`, as in {owner}?"
        ));
    true
}
