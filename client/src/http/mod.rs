//! Carries out the verbs over HTTP, with retries, a limit on concurrent requests, and a cache of discovery.

mod aggregation;
mod discovery;
mod limiter;
mod reply;
mod request;
mod retry;
mod verbs;

use std::time::Duration;

use futures_util::future::OptionFuture;
use k8s::refusal::Refusal;
use k8s::text::Secrets;

use self::reply::{Lines, Reply};
use self::request::Request;
pub use self::retry::{Backoff, RETRY_LIMIT};
use crate::connection::Connection;
use crate::{Budget, Error, Lease, Retries};

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(32);

/// How long a write that is on its way may still take once its budget has ended. Its reply
/// settles whether the object exists.
const WRITE_GRACE_PERIOD: Duration = Duration::from_millis(600);

/// The user's limits on requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub qps: Option<f64>,
    pub burst: Option<u32>,
    /// For one attempt at a request other than a watch.
    pub timeout: Option<Duration>,
}

/// The client of one cluster.
pub struct Client {
    connection: Connection,
    limiter: limiter::Limiter,
    reachability: retry::Reachability,
    discovery: discovery::Cache,
    request_timeout: Duration,
    gzip: bool,
}

impl Client {
    /// Sends no request.
    pub fn new(connection: Connection, limits: &Limits) -> Self {
        let is_local = ["://127.", "://localhost", "://[::1]"]
            .iter()
            .any(|host| connection.server().contains(host));
        Self {
            connection,
            limiter: limiter::Limiter::new(limits),
            reachability: Default::default(),
            discovery: Default::default(),
            request_timeout: limits.timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT),
            gzip: !is_local,
        }
    }

    /// Sends a request, and again after transient faults.
    ///
    /// It gives up when the budget ends; after [`RETRY_LIMIT`], unless the budget has a timeout of its
    /// own; and after 15 s if the server has never answered.
    async fn send(&self, budget: &Budget, request: &Request) -> Result<Reply, Error> {
        if budget.retries == Retries::None {
            let reply = self.attempt(budget, request).await?;
            self.reachability.record(None);
            return Ok(reply);
        }
        // An inner error is final, and an outer one is retried if it is transient.
        let attempt = || async {
            let error = match self.attempt(budget, request).await {
                Ok(reply) => return Ok(Ok(reply)),
                Err(error) => self.name_api_service(budget, request, error).await,
            };
            let is_final = budget.retries == Retries::ExceptApiServices
                && error.is_refusal(Refusal::is_of_api_service);
            if is_final { Ok(Err(error)) } else { Err(error) }
        };
        self.reachability.retry(budget, attempt).await?
    }

    async fn attempt(&self, budget: &Budget, request: &Request) -> Result<Reply, Error> {
        let permit = if budget.bypasses_limiter {
            self.limiter.bypass()
        } else {
            budget.within(self.limiter.enter()).await?
        };
        // The lease comes after the limiter, since it may end while the request waits there.
        let lease = budget.lease.as_ref().filter(|_| request.is_write());
        if let Some(lease) = lease {
            budget.within(lease.permit_write()).await??;
        }
        let stopped = async {
            let stop = budget.stopped().await;
            tokio::time::sleep(if request.is_write() {
                WRITE_GRACE_PERIOD
            } else {
                Duration::ZERO
            })
            .await;
            stop
        };
        let secrets = budget.secrets();
        let result = tokio::select! {
            biased;
            // A write that still waits for a connection or for credentials must not go out late.
            Some(()) = OptionFuture::from(lease.map(Lease::ended)) => {
                Err(Error::Interrupted("this run could not renew its lock on the release in time".into()))
            }
            result = self.exchange(permit, request, &secrets) => result,
            stop = stopped => Err(stop.into()),
        };
        if let Some(observer) = &budget.observer {
            observer.attempted(request, result.as_ref().err());
            self.connection.take_warning().iter().for_each(|warning| observer.warn(warning));
        }
        result
    }

    /// Starts a watch, once. Only the wait for its headers has a timeout.
    async fn stream(&self, request: &Request) -> Result<Lines, Error> {
        let permit = self.limiter.enter().await;
        let started = self.in_time(async {
            let response = self.start(request, false).await?;
            if response.status().is_success() {
                return Ok(Lines::new(response.into_body()));
            }
            Err(Reply::read(response, Secrets::none())
                .await
                .err()
                .unwrap_or(Error::Unusable("the watch did not start".into())))
        });
        let result = started.await;
        permit.leave(result.as_ref().is_err_and(|error| error.code() == Some(429)));
        result
    }

    async fn exchange(
        &self,
        permit: limiter::Permit<'_>,
        request: &Request,
        secrets: &Secrets,
    ) -> Result<Reply, Error> {
        // If this future is dropped while the request is in flight, the write may have been stored.
        let earlier_doubt = request.is_in_doubt();
        request.set_in_doubt(true);
        let exchange = async { Reply::read(self.start(request, self.gzip).await?, secrets).await };
        let result = self.in_time(exchange).await;
        request.set_in_doubt(earlier_doubt || result.as_ref().is_err_and(Error::leaves_doubt));
        permit.leave(result.as_ref().is_err_and(|error| error.code() == Some(429)));
        result
    }

    async fn start(
        &self,
        request: &Request,
        gzip: bool,
    ) -> Result<::http::Response<hyper::body::Incoming>, Error> {
        let request = request
            .to_http(gzip)
            .map_err(|error| Error::Unusable(format!("bad request: {error}")))?;
        Ok(self.connection.send(request).await?)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let seconds = self.request_timeout.as_secs();
        let late = |_| {
            Err(Error::Interrupted(format!("the API server did not answer within {seconds} s")))
        };
        tokio::time::timeout(self.request_timeout, work).await.unwrap_or_else(late)
    }
}
