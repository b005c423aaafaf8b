//! The one retry policy for passing faults: 429, 5xx, lost replies and refused connections.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::ApiError;
use crate::operation::Operation;

/// How long a server that has never answered is tried before it counts as unreachable.
const FIRST_CONTACT: Duration = Duration::from_secs(15);

/// How long a fault is retried unless the user set a timeout. An API server restarts well within it.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// How long an unreachable server is taken to stay so, to spare each resource its own wait.
const VERDICT_HOLDS: Duration = Duration::from_secs(10);

/// Delays that double up to a limit, with jitter.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(50), longest }
    }

    pub fn delay(&mut self) -> Duration {
        let delay = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = (self.next * 2).min(self.longest);
        delay
    }
}

/// What all requests to one server have learnt about reaching it.
#[derive(Default)]
pub(super) struct Contact(Mutex<History>);

#[derive(Default)]
struct History {
    ever_reached: bool,
    failing_since: Option<Instant>,
    given_up: Option<(Instant, ApiError)>,
}

impl Contact {
    fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn was_made(&self) -> bool {
        self.history().ever_reached
    }

    /// Runs `attempt` until it gives something other than a passing fault, or until it is time to give up.
    pub async fn retry<T, F>(
        &self,
        operation: &Operation,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        if let Some((_, verdict)) =
            self.history().given_up.clone().filter(|(at, _)| at.elapsed() < VERDICT_HOLDS)
        {
            return Err(verdict);
        }
        let (start, mut backoff, mut last) =
            (Instant::now(), Backoff::up_to(Duration::from_secs(2)), None);
        loop {
            let error = match attempt().await {
                Err(error) if error.is_transient() => error,
                Err(ApiError::Stopped { stop, .. }) => {
                    return Err(ApiError::Stopped { stop, last });
                }
                result => {
                    self.record(result.as_ref().err());
                    return result;
                }
            };
            let never_answered = self.record(Some(&error));
            if never_answered || (!operation.has_own_timeout() && start.elapsed() >= PATIENCE) {
                return Err(error);
            }
            if start.elapsed() >= Duration::from_secs(1) {
                operation.status(format!("Retrying: {error}"));
            }
            let asked = if let ApiError::Refused { retry_after, .. } = &error {
                *retry_after
            } else {
                None
            };
            last = Some(Box::new(error));
            if let Err(stop) = operation
                .within(tokio::time::sleep(asked.unwrap_or_default() + backoff.delay()))
                .await
            {
                return Err(ApiError::Stopped { stop, last });
            }
        }
    }

    /// Notes an attempt's outcome, and says whether the server now counts as one that was never there.
    fn record(&self, error: Option<&ApiError>) -> bool {
        let mut history = self.history();
        let Some(error @ ApiError::Unreachable(_)) = error else {
            history.ever_reached |= error.is_none_or(|error| error.refusal().is_some());
            (history.failing_since, history.given_up) = (None, None);
            return false;
        };
        let failing_for = history.failing_since.get_or_insert_with(Instant::now).elapsed();
        let give_up = !history.ever_reached && failing_for >= FIRST_CONTACT;
        if give_up {
            history.given_up = Some((Instant::now(), error.clone()));
        }
        give_up
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use provider_core::refusal::Refusal;

    use super::*;
    use crate::operation::Recorder;

    fn refused(code: u16, retry_after: u64) -> ApiError {
        let retry_after = Some(Duration::from_secs(retry_after));
        ApiError::Refused { refusal: Box::new(Refusal::new(code, b"")), retry_after }
    }

    /// Fails with `fault` for `lasting` seconds. Gives whether the call succeeded, and after how many seconds.
    async fn run(
        contact: &Contact,
        timeout: Option<u64>,
        fault: ApiError,
        lasting: u64,
    ) -> (bool, u64) {
        let operation = Operation::new("urn", Arc::new(Recorder::default()), Default::default());
        let operation = operation.with_timeout(timeout.map(Duration::from_secs));
        let elapsed = || operation.started().elapsed().as_secs();
        let attempt = || async { if elapsed() < lasting { Err(fault.clone()) } else { Ok(()) } };
        (contact.retry(&operation, attempt).await.is_ok(), elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn faults_are_retried_for_as_long_as_they_may_pass() {
        let contact = Contact::default();
        assert_eq!(run(&contact, None, refused(401, 0), 999).await, (false, 0));
        assert_eq!(run(&contact, None, refused(429, 7), 1).await, (true, 7));
        assert_eq!(run(&contact, Some(5), refused(503, 0), 999).await, (false, 5));
        assert!(matches!(run(&contact, None, refused(503, 0), 999).await, (false, 120..=122)));
        assert!(matches!(run(&contact, Some(900), refused(503, 0), 300).await, (true, 300..=302)));
        assert!(matches!(
            run(&contact, None, ApiError::Unreachable(String::new()), 60).await,
            (true, 60..=62)
        ));
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_never_answered_costs_one_wait_for_all() {
        let (contact, down) = (Contact::default(), ApiError::Unreachable(String::new()));
        assert!(matches!(run(&contact, None, down.clone(), 999).await, (false, 15..=17)));
        assert_eq!(run(&contact, None, down, 999).await, (false, 0));
    }
}
