//! Decides when a request may go: bounded concurrency that yields to a busy server, and the user's rate limit.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::Limits;

const MOST_IN_FLIGHT: usize = 64;
const FEWEST_IN_FLIGHT: usize = 4;
const DEFAULT_BURST: u32 = 120;

pub struct Limiter {
    permits: Semaphore,
    /// How many requests may be in flight. Each 429 narrows it, and each other reply widens it again.
    width: Mutex<usize>,
    rate: Option<Rate>,
}

struct Rate {
    interval: Duration,
    burst: Duration,
    /// When the bucket of tokens will be full again.
    full_at: Mutex<Instant>,
}

pub struct Permit<'a> {
    limiter: &'a Limiter,
    permit: Option<SemaphorePermit<'a>>,
}

impl Limiter {
    pub fn new(limits: &Limits) -> Self {
        let rate = limits.qps.map(|qps| {
            let interval = Duration::from_secs_f64(1.0 / qps.max(0.001));
            let burst = interval * limits.burst.unwrap_or(DEFAULT_BURST).saturating_sub(1);
            Rate { interval, burst, full_at: Mutex::new(Instant::now()) }
        });
        Self { permits: Semaphore::new(MOST_IN_FLIGHT), width: Mutex::new(MOST_IN_FLIGHT), rate }
    }

    pub async fn enter(&self) -> Permit<'_> {
        if let Some(rate) = &self.rate {
            tokio::time::sleep(rate.take()).await;
        }
        Permit { limiter: self, permit: self.permits.acquire().await.ok() }
    }

    /// Lets a request go at once, without counting it.
    pub fn bypass(&self) -> Permit<'_> {
        Permit { limiter: self, permit: None }
    }
}

impl Rate {
    /// Takes a token, and says how long it is until that token exists.
    fn take(&self) -> Duration {
        let mut full_at = self.full_at.lock();
        let debt = full_at.saturating_duration_since(Instant::now());
        *full_at = Instant::now() + debt + self.interval;
        debt.saturating_sub(self.burst)
    }
}

impl Permit<'_> {
    pub fn leave(self, throttled: bool) {
        let Some(permit) = self.permit else { return };
        let mut width = self.limiter.width.lock();
        if throttled && *width > FEWEST_IN_FLIGHT {
            permit.forget();
            *width -= 1;
            *width -=
                self.limiter.permits.forget_permits((*width / 2).min(*width - FEWEST_IN_FLIGHT));
        } else if !throttled && *width < MOST_IN_FLIGHT {
            self.limiter.permits.add_permits(1);
            *width += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_users_rate_holds_after_the_burst() {
        let limiter = Limiter::new(&Limits { qps: Some(2.0), burst: Some(4), timeout: None });
        let start = Instant::now();
        for _ in 0..10 {
            limiter.enter().await.leave(false);
        }
        assert_eq!(start.elapsed(), Duration::from_secs(3));
    }

    #[tokio::test]
    async fn throttling_narrows_the_gate_and_success_widens_it() {
        let limiter = Limiter::new(&Limits::default());
        for (throttled, width) in [(true, FEWEST_IN_FLIGHT), (false, MOST_IN_FLIGHT)] {
            for _ in 0..100 {
                limiter.enter().await.leave(throttled);
            }
            assert_eq!(limiter.permits.available_permits(), width);
        }
    }
}
