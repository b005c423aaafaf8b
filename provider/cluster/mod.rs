//! The client for one cluster: requests with retries, a gate on their number, and discovery.
//!
//! It knows nothing of Pulumi. Making one sends no request.

mod aggregation;
mod discovery;
mod error;
mod gate;
mod reply;
mod request;
mod retry;

use std::sync::Arc;
use std::time::Duration;

use provider_core::config::ClientSettings;
use provider_core::object::{Json, ObjectRef};
use provider_core::refusal::Refusal;

pub use error::ApiError;
pub use reply::{Lines, Reply, parse_json};
pub use request::{ApiResource, Request};
pub use retry::{Backoff, PATIENCE};

use crate::connection::Connection;
use crate::operation::Operation;

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(32);

/// How long a write that is on its way may still take once its operation must stop. Its reply
/// settles whether the object exists.
const LAST_REPLY: Duration = Duration::from_millis(600);

/// Cheap to clone.
#[derive(Clone)]
pub struct Cluster {
    connection: Arc<Connection>,
    gate: Arc<gate::Gate>,
    contact: Arc<retry::Contact>,
    discovery: Arc<discovery::Discovery>,
    /// The watches that waits share.
    pub(crate) feeds: Arc<crate::wait::Feeds>,
    request_timeout: Duration,
    gzip: bool,
    waits_for_aggregated_apis: bool,
}

impl Cluster {
    pub fn new(connection: Connection, settings: &ClientSettings) -> Self {
        let is_local = ["://127.", "://localhost", "://[::1]"]
            .iter()
            .any(|host| connection.server().contains(host));
        Self {
            connection: Arc::new(connection),
            gate: Arc::new(gate::Gate::new(settings)),
            contact: Arc::default(),
            discovery: Arc::default(),
            feeds: Arc::default(),
            request_timeout: settings.timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT),
            gzip: !is_local,
            waits_for_aggregated_apis: true,
        }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Whether the server has answered any request of this process.
    pub fn has_answered(&self) -> bool {
        self.contact.was_made()
    }

    /// Sends a request, and again after passing faults.
    ///
    /// It gives up when the operation must stop; after [`PATIENCE`], unless the user set a timeout;
    /// and after 15 s if the server has never answered. [`Request::is_in_doubt`] then says whether a
    /// write may have been stored.
    pub async fn send(&self, operation: &Operation, request: &Request) -> Result<Reply, ApiError> {
        let attempt = || async {
            let pass = operation.within(self.gate.enter()).await?;
            let stopped = async {
                let stop = operation.stopped().await;
                tokio::time::sleep(if request.is_write() { LAST_REPLY } else { Duration::ZERO })
                    .await;
                stop
            };
            let result = tokio::select! {
                result = self.exchange(pass, request) => result,
                stop = stopped => Err(stop.into()),
            };
            let Err(error) = result else {
                operation.debug(format_args!("{request}"));
                return Ok(result);
            };
            let error = self.explain(operation, request, error).await;
            operation.debug(format_args!("{request}: {error}"));
            let is_final =
                !self.waits_for_aggregated_apis && error.is_refusal(Refusal::is_of_api_service);
            if is_final { Ok(Err(error)) } else { Err(error) }
        };
        self.contact.retry(operation, attempt).await?
    }

    /// Sends a request once, on behalf of no operation.
    pub async fn attempt(&self, request: &Request) -> Result<Reply, ApiError> {
        self.exchange(self.gate.enter().await, request).await
    }

    /// Starts a watch, once. Only the wait for its headers has a timeout.
    pub async fn stream(&self, request: &Request) -> Result<Lines, ApiError> {
        let pass = self.gate.enter().await;
        let started = self.in_time(async {
            let response = self.start(request, false).await?;
            if response.status().is_success() {
                return Ok(Lines::new(response.into_body()));
            }
            Err(Reply::read(response)
                .await
                .err()
                .unwrap_or(ApiError::Unusable("the watch did not start".into())))
        });
        let result = started.await;
        pass.leave(result.as_ref().is_err_and(|error| error.code() == Some(429)));
        result
    }

    /// Reads one object. `None` means that the server says that it does not exist.
    pub async fn get(
        &self,
        operation: &Operation,
        resource: &ApiResource,
        object: &ObjectRef,
    ) -> Result<Option<Json>, ApiError> {
        match self.send(operation, &Request::get(resource.object_path(object))).await {
            Err(error) if self.means_gone(operation, resource, &error).await? => Ok(None),
            reply => reply?.json().map(Some),
        }
    }

    /// Whether an error for one object's path proves that the object does not exist.
    ///
    /// A 404 that names no object may mean that the whole kind is gone, or may come from a proxy.
    pub async fn means_gone(
        &self,
        operation: &Operation,
        resource: &ApiResource,
        error: &ApiError,
    ) -> Result<bool, ApiError> {
        if error.code() != Some(404) || error.is_refusal(Refusal::is_object_missing) {
            return Ok(error.code() == Some(404));
        }
        self.forget(&resource.gvk);
        Ok(self.resolve_any_version(operation, &resource.gvk).await?.is_none())
    }

    async fn exchange(&self, pass: gate::Pass<'_>, request: &Request) -> Result<Reply, ApiError> {
        // The doubt stands while the request is in flight, in case this future is dropped.
        let earlier_doubt = request.is_in_doubt();
        request.set_in_doubt(true);
        let result =
            self.in_time(async { Reply::read(self.start(request, self.gzip).await?).await }).await;
        request.set_in_doubt(earlier_doubt || result.as_ref().is_err_and(ApiError::leaves_doubt));
        pass.leave(result.as_ref().is_err_and(|error| error.code() == Some(429)));
        result
    }

    async fn start(
        &self,
        request: &Request,
        gzip: bool,
    ) -> Result<http::Response<hyper::body::Incoming>, ApiError> {
        let request = request
            .to_http(gzip)
            .map_err(|error| ApiError::Unusable(format!("bad request: {error}")))?;
        Ok(self.connection.send(request).await?)
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let seconds = self.request_timeout.as_secs();
        let late = |_| {
            Err(ApiError::Interrupted(format!("the API server did not answer within {seconds} s")))
        };
        tokio::time::timeout(self.request_timeout, work).await.unwrap_or_else(late)
    }
}
