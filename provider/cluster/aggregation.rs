//! Aggregated APIs, which the API server passes on to another server, and which can be down by themselves.

use std::time::Duration;

use provider_core::kinds;
use provider_core::object::{Json, items, text};
use provider_core::refusal::Refusal;

use super::{ApiError, Cluster, Request};
use crate::operation::Operation;

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

impl Cluster {
    /// The same cluster, but one that reports an aggregated API that is down instead of retrying.
    pub fn without_waiting_for_aggregated_apis(&self) -> Self {
        Self { waits_for_aggregated_apis: false, ..self.clone() }
    }

    /// A 503 says only "service unavailable". If an APIService is the cause, the error names it.
    pub async fn explain(
        &self,
        operation: &Operation,
        request: &Request,
        error: ApiError,
    ) -> ApiError {
        let Some(name) = api_service_for(request.path()).filter(|_| error.code() == Some(503))
        else {
            return error;
        };
        let request = Request::get(format!("{API_SERVICES}/{name}"));
        let reply = operation.for_at_most(Duration::from_secs(5));
        let api_service = match reply.within(self.attempt(&request)).await {
            Ok(Ok(reply)) => reply.json().unwrap_or_default(),
            _ => return error,
        };
        match outage(&api_service) {
            Some(fault) => {
                let refusal = Box::new(Refusal::of_api_service(&name, &fault));
                ApiError::Refused { refusal, retry_after: None }
            }
            None => error,
        }
    }
}

/// The name of the APIService for a path, unless the API server is known to serve that itself.
fn api_service_for(path: &str) -> Option<String> {
    let mut segments = path.strip_prefix("/apis/")?.split('/');
    let (group, version) = (segments.next()?, segments.next()?);
    (!kinds::is_built_in_group(group)).then(|| format!("{version}.{group}"))
}

/// What the `Available` condition says is wrong. One that is not reported yet says nothing.
fn outage(api_service: &Json) -> Option<String> {
    let mut conditions = items(&api_service["status"]["conditions"]).iter();
    let available = conditions.find(|condition| condition["type"] == "Available")?;
    let words = ["reason", "message"].into_iter().filter_map(|key| text(&available[key]));
    (available["status"] != "True").then(|| words.collect::<Vec<_>>().join(": "))
}
