//! Decides when a request may go: bounded concurrency that yields to a busy server, and the user's rate limit.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use provider_core::config::ClientSettings;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

const WIDEST: usize = 64;
const NARROWEST: usize = 4;
const DEFAULT_BURST: u32 = 120;

pub struct Gate {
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

pub struct Pass<'a> {
    gate: &'a Gate,
    permit: Option<SemaphorePermit<'a>>,
}

impl Gate {
    pub fn new(settings: &ClientSettings) -> Self {
        let rate = settings.qps.map(|qps| {
            let interval = Duration::from_secs_f64(1.0 / qps.max(0.001));
            let burst = interval * settings.burst.unwrap_or(DEFAULT_BURST).saturating_sub(1);
            Rate { interval, burst, full_at: Mutex::new(Instant::now()) }
        });
        Self { permits: Semaphore::new(WIDEST), width: Mutex::new(WIDEST), rate }
    }

    pub async fn enter(&self) -> Pass<'_> {
        if let Some(rate) = &self.rate {
            tokio::time::sleep(rate.take()).await;
        }
        Pass { gate: self, permit: self.permits.acquire().await.ok() }
    }
}

impl Rate {
    /// Takes a token, and says how long it is until that token exists.
    fn take(&self) -> Duration {
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        let debt = full_at.saturating_duration_since(Instant::now());
        *full_at = Instant::now() + debt + self.interval;
        debt.saturating_sub(self.burst)
    }
}

impl Pass<'_> {
    pub fn leave(self, throttled: bool) {
        let mut width = self.gate.width.lock().unwrap_or_else(PoisonError::into_inner);
        if throttled && *width > NARROWEST {
            self.permit.into_iter().for_each(SemaphorePermit::forget);
            *width -= 1;
            *width -= self.gate.permits.forget_permits((*width / 2).min(*width - NARROWEST));
        } else if !throttled && *width < WIDEST {
            self.gate.permits.add_permits(1);
            *width += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_users_rate_holds_after_the_burst() {
        let gate = Gate::new(&ClientSettings { qps: Some(2.0), burst: Some(4), timeout: None });
        let start = Instant::now();
        for _ in 0..10 {
            gate.enter().await.leave(false);
        }
        assert_eq!(start.elapsed(), Duration::from_secs(3));
    }

    #[tokio::test]
    async fn throttling_narrows_the_gate_and_success_widens_it() {
        let gate = Gate::new(&ClientSettings::default());
        for (throttled, width) in [(true, NARROWEST), (false, WIDEST)] {
            for _ in 0..100 {
                gate.enter().await.leave(throttled);
            }
            assert_eq!(gate.permits.available_permits(), width);
        }
    }
}
