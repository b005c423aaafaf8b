//! How long a caller's requests may take, and what ends them early.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s::text::Secrets;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{Error, Lease};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// A deadline and a cancellation. By default it ends ten minutes after it was made.
#[derive(Clone)]
pub struct Budget {
    started: Instant,
    timeout: Option<Duration>,
    cancellation: CancellationToken,
    pub(crate) retries: Retries,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    pub(crate) lease: Option<Lease>,
    pub(crate) bypasses_limiter: bool,
}

/// Which transient faults are retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retries {
    All,
    /// An APIService that is down is reported at once.
    ExceptApiServices,
    None,
}

/// Learns what a budget's time is spent on.
pub trait Observer: Send + Sync {
    /// What to mask in the server's refusals and warnings.
    fn secrets(&self) -> Arc<Secrets>;

    fn attempted(&self, request: &dyn fmt::Display, error: Option<&Error>);

    /// A request has been failing for a while, and is tried again.
    fn retrying(&self, error: &Error);

    fn warn(&self, warning: &str);
}

/// Why work must end before it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Cancelled,
    TimedOut(Duration),
}

impl Budget {
    pub fn new(cancellation: CancellationToken, observer: Option<Arc<dyn Observer>>) -> Self {
        Self {
            started: Instant::now(),
            timeout: None,
            cancellation,
            retries: Retries::All,
            observer,
            lease: None,
            bypasses_limiter: false,
        }
    }

    /// For one attempt that no caller waits for, such as that of a shared watch.
    pub fn once() -> Self {
        Self::new(CancellationToken::new(), None).with_retries(Retries::None)
    }

    /// Sets the timeout that the user chose, counted from the start, unless one is set already.
    pub fn with_timeout(&self, timeout: Option<Duration>) -> Self {
        Self { timeout: self.timeout.or(timeout), ..self.clone() }
    }

    /// A part of this budget, which ends `limit` from now at the latest.
    pub fn at_most(&self, limit: Duration) -> Self {
        match Instant::now() + limit < self.deadline() {
            true => self.renewed(limit),
            false => self.with_timeout(Some(self.timeout())),
        }
    }

    /// A budget of its own with the same cancellation, for work that may go on after the deadline.
    pub fn renewed(&self, limit: Duration) -> Self {
        Self { started: Instant::now(), timeout: Some(limit), ..self.clone() }
    }

    /// A budget of its own that no cancellation ends, for leaving things in order.
    pub fn uncancelled(&self, limit: Duration) -> Self {
        Self { cancellation: CancellationToken::new(), ..self.renewed(limit) }
    }

    pub fn with_retries(&self, retries: Retries) -> Self {
        Self { retries, ..self.clone() }
    }

    /// The same budget, whose requests write only while the lease allows that.
    pub fn with_lease(&self, lease: &Lease) -> Self {
        Self { lease: Some(lease.clone()), ..self.clone() }
    }

    /// The same budget for the requests about a lock, which wait neither for its lease nor behind other requests.
    pub fn for_lock(&self) -> Self {
        Self { lease: None, bypasses_limiter: true, ..self.clone() }
    }

    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        self.observer.as_ref().map(|observer| observer.secrets()).unwrap_or_default()
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Whether the timeout was chosen. Retries then go on until the deadline.
    pub fn has_explicit_timeout(&self) -> bool {
        self.timeout.is_some()
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.timeout()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Completes on cancellation, whatever the deadline.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Completes on cancellation, or when the deadline passes.
    pub async fn stopped(&self) -> Stop {
        tokio::select! {
            biased;
            () = self.cancelled() => Stop::Cancelled,
            () = tokio::time::sleep_until(self.deadline()) => Stop::TimedOut(self.timeout()),
        }
    }

    /// Runs `work`, and drops it if the budget ends first.
    pub async fn within<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            stop = self.stopped() => Err(stop),
            result = work => Ok(result),
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("the update was cancelled"),
            Self::TimedOut(timeout) => {
                let timeout = jiff::SignedDuration::from_secs(timeout.as_secs_f64().ceil() as i64);
                write!(f, "the timeout of {timeout:#} passed")
            }
        }
    }
}

impl std::error::Error for Stop {}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_timeout_holds_and_only_a_renewal_goes_past_it() {
        let minutes = |count: u64| Duration::from_secs(count * 60);
        let whole = || Budget::once().with_timeout(None).with_timeout(Some(minutes(2)));
        type Narrow = fn(Budget, Duration) -> Budget;
        let parts: [(Narrow, u64, u64); 4] = [
            (|budget, limit| budget.with_timeout(Some(limit)), 5, 2),
            (|budget, limit| budget.at_most(limit), 5, 2),
            (|budget, limit| budget.at_most(limit), 1, 1),
            (|budget, limit| budget.renewed(limit), 5, 5),
        ];
        for (part, limit, lasts) in parts {
            let budget = part(whole(), minutes(limit));
            let stop = budget.within(std::future::pending::<()>()).await.unwrap_err();
            assert_eq!(stop.to_string(), format!("the timeout of {lasts}m passed"));
            assert_eq!(budget.started().elapsed(), minutes(lasts));
        }
    }
}
