//! The one retry policy for transient faults: 429, 5xx, lost replies and refused connections.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Budget;
use crate::Error;

/// How long a server that has never answered is tried before it counts as unreachable.
const FIRST_CONTACT: Duration = Duration::from_secs(15);

/// How long a fault is retried unless the user set a timeout. An API server restarts well within it.
pub const RETRY_LIMIT: Duration = Duration::from_secs(120);

/// How long an unreachable server is taken to stay so, to spare each resource its own wait.
const STAYS_UNREACHABLE: Duration = Duration::from_secs(10);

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
pub(super) struct Reachability(Mutex<History>);

#[derive(Default)]
struct History {
    ever_reached: bool,
    failing_since: Option<Instant>,
    given_up: Option<(Instant, Error)>,
}

impl Reachability {
    pub fn has_answered(&self) -> bool {
        self.0.lock().ever_reached
    }

    /// Runs `attempt` until it gives something other than a transient fault, or until it is time to give up.
    pub async fn retry<T, F>(
        &self,
        budget: &Budget,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if let Some((_, error)) =
            self.0.lock().given_up.clone().filter(|(at, _)| at.elapsed() < STAYS_UNREACHABLE)
        {
            return Err(error);
        }
        let (start, mut backoff, mut last) =
            (Instant::now(), Backoff::up_to(Duration::from_secs(2)), None);
        loop {
            let error = match attempt().await {
                Err(error) if error.is_transient() => error,
                Err(Error::Stopped { stop, .. }) => {
                    return Err(Error::Stopped { stop, last });
                }
                result => {
                    self.record(result.as_ref().err());
                    return result;
                }
            };
            let never_answered = self.record(Some(&error));
            if never_answered || (!budget.has_explicit_timeout() && start.elapsed() >= RETRY_LIMIT)
            {
                return Err(error);
            }
            if start.elapsed() >= Duration::from_secs(1) {
                budget.observer.iter().for_each(|observer| observer.retrying(&error));
            }
            let asked =
                if let Error::Refused { retry_after, .. } = &error { *retry_after } else { None };
            last = Some(Box::new(error));
            if let Err(stop) =
                budget.within(tokio::time::sleep(asked.unwrap_or_default() + backoff.delay())).await
            {
                return Err(Error::Stopped { stop, last });
            }
        }
    }

    /// Notes an attempt's outcome, and says whether the server now counts as one that was never there.
    pub fn record(&self, error: Option<&Error>) -> bool {
        let mut history = self.0.lock();
        let Some(error @ Error::Unreachable(_)) = error else {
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
    use k8s::refusal::Refusal;

    use super::*;

    fn refused(code: u16, retry_after: u64) -> Error {
        let retry_after = Some(Duration::from_secs(retry_after));
        Error::Refused {
            refusal: Box::new(Refusal::new(code, b"", &Default::default())),
            retry_after,
        }
    }

    /// Fails with `fault` for `lasting` seconds. Gives whether the call succeeded, and after how many seconds.
    async fn run(
        reachability: &Reachability,
        timeout: Option<u64>,
        fault: Error,
        lasting: u64,
    ) -> (bool, u64) {
        let budget =
            Budget::new(Default::default(), None).with_timeout(timeout.map(Duration::from_secs));
        let elapsed = || budget.started().elapsed().as_secs();
        let attempt = || async { if elapsed() < lasting { Err(fault.clone()) } else { Ok(()) } };
        (reachability.retry(&budget, attempt).await.is_ok(), elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn faults_are_retried_for_as_long_as_they_may_pass() {
        let reachability = Reachability::default();
        assert_eq!(run(&reachability, None, refused(401, 0), 999).await, (false, 0));
        assert_eq!(run(&reachability, None, refused(429, 7), 1).await, (true, 7));
        assert_eq!(run(&reachability, Some(5), refused(503, 0), 999).await, (false, 5));
        assert!(matches!(run(&reachability, None, refused(503, 0), 999).await, (false, 120..=122)));
        assert!(matches!(
            run(&reachability, Some(900), refused(503, 0), 300).await,
            (true, 300..=302)
        ));
        assert!(matches!(
            run(&reachability, None, Error::Unreachable(String::new()), 60).await,
            (true, 60..=62)
        ));
    }

    #[tokio::test(start_paused = true)]
    async fn cancelling_ends_a_pause_that_the_server_asked_for() {
        let cancellation = tokio_util::sync::CancellationToken::new();
        let (budget, reachability) =
            (Budget::new(cancellation.clone(), None), Reachability::default());
        let (result, ()) = tokio::join!(
            reachability.retry(&budget, || async { Err::<(), _>(refused(429, 60)) }),
            async {
                tokio::time::sleep(Duration::from_secs(3)).await;
                cancellation.cancel();
            }
        );
        assert!(matches!(result, Err(Error::Stopped { stop: crate::Stop::Cancelled, .. })));
        assert_eq!(budget.started().elapsed().as_secs(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_never_answered_costs_one_wait_for_all() {
        let (reachability, down) = (Reachability::default(), Error::Unreachable(String::new()));
        assert!(matches!(run(&reachability, None, down.clone(), 999).await, (false, 15..=17)));
        assert_eq!(run(&reachability, None, down, 999).await, (false, 0));
    }
}
