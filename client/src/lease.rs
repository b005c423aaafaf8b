//! Limits the writes of a caller that holds a lock to the time for which the lock is certain to be its own.

use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::Error;

/// The time until which the requests of a [`Budget`](crate::Budget) may write. A new one has no limit.
///
/// Once that time has passed, each write waits until the lease is extended. Reads go on.
#[derive(Clone, Default)]
pub struct Lease(watch::Sender<Term>);

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    Unlimited,
    Until(Moment),
    Revoked,
}

/// A time by two clocks. The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub struct Moment {
    monotonic: Instant,
    wall: SystemTime,
}

impl Moment {
    pub fn now() -> Self {
        Self { monotonic: Instant::now(), wall: SystemTime::now() }
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self { monotonic: self.monotonic + duration, wall: self.wall + duration }
    }

    fn has_passed(self) -> bool {
        Instant::now() >= self.monotonic || SystemTime::now() >= self.wall
    }
}

impl Lease {
    pub fn extend_to(&self, end: Moment) {
        self.0.send_replace(Term::Until(end));
    }

    pub fn remove_limit(&self) {
        self.0.send_replace(Term::Unlimited);
    }

    /// Makes each write fail from now on, also those that are waiting.
    pub fn revoke(&self) {
        self.0.send_replace(Term::Revoked);
    }

    pub fn allows_writes(&self) -> bool {
        match *self.0.borrow() {
            Term::Unlimited => true,
            Term::Until(end) => !end.has_passed(),
            Term::Revoked => false,
        }
    }

    /// Waits until a write may be sent.
    pub(crate) async fn permit_write(&self) -> Result<(), Error> {
        let mut terms = self.0.subscribe();
        while !self.allows_writes() {
            if matches!(*self.0.borrow(), Term::Revoked) {
                return Err(Error::Unusable("this run has lost its lock on the release".into()));
            }
            terms.changed().await.expect("`self` is a sender");
        }
        Ok(())
    }

    /// Completes when writes are no longer allowed.
    pub(crate) async fn ended(&self) {
        let mut terms = self.0.subscribe();
        while self.allows_writes() {
            let term = *self.0.borrow();
            if let Term::Until(end) = term {
                tokio::select! {
                    () = sleep_until(end.monotonic) => {}
                    _ = terms.changed() => {}
                }
            } else {
                terms.changed().await.expect("`self` is a sender");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_waits_from_the_end_of_the_lease_until_it_is_extended_or_revoked() {
        let lease = Lease::default();
        let start = Instant::now();
        lease.permit_write().await.unwrap();
        lease.extend_to(Moment::now().plus(seconds(5)));
        let holder = async {
            sleep(seconds(3)).await;
            lease.extend_to(Moment::now().plus(seconds(5)));
            sleep(seconds(17)).await;
            lease.extend_to(Moment::now().plus(seconds(5)));
            sleep(seconds(10)).await;
            lease.revoke();
        };
        let writer = async {
            lease.ended().await;
            assert_eq!(start.elapsed(), seconds(8));
            lease.permit_write().await.unwrap();
            assert_eq!(start.elapsed(), seconds(20));
            lease.ended().await;
            lease.permit_write().await.unwrap_err();
            assert_eq!(start.elapsed(), seconds(30));
        };
        tokio::join!(holder, writer);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_ends_while_the_machine_sleeps() {
        let lease = Lease::default();
        let before_the_sleep = SystemTime::now() - seconds(3600);
        lease.extend_to(Moment { wall: before_the_sleep, ..Moment::now() }.plus(seconds(5)));
        assert!(!lease.allows_writes());
    }
}
