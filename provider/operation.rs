//! One call from the engine: its deadline, its cancellation and its voice.
//!
//! Everything that a user reads passes through here, and has the call's secrets masked on the way.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use provider_core::redact::Redactor;
use provider_core::value::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    /// The resource's status line. An empty message clears it.
    Status,
    Info,
    Warning,
}

/// Where messages go. Sending never blocks and never fails.
pub trait Log: Send + Sync {
    fn send(&self, urn: &str, level: Level, message: String);
}

/// Why an operation must end before its work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Cancelled,
    TimedOut(Duration),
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

/// Clones share the secrets and the status line, and may have deadlines of their own.
#[derive(Clone)]
pub struct Operation {
    urn: Arc<str>,
    log: Arc<dyn Log>,
    cancellation: CancellationToken,
    started: Instant,
    timeout: Option<Duration>,
    voice: Arc<Mutex<Voice>>,
}

#[derive(Default)]
struct Voice {
    redactor: Redactor,
    status: String,
    warnings: HashSet<String>,
    has_spoken: bool,
}

impl Operation {
    pub fn new(urn: &str, log: Arc<dyn Log>, cancellation: CancellationToken) -> Self {
        Self {
            urn: urn.into(),
            log,
            cancellation,
            started: Instant::now(),
            timeout: None,
            voice: Arc::default(),
        }
    }

    /// The same operation with the timeout that the user chose, counted from its start. `None` changes nothing.
    pub fn with_timeout(&self, timeout: Option<Duration>) -> Self {
        Self { timeout: timeout.or(self.timeout), ..self.clone() }
    }

    /// The same operation with an option's timeout, unless it has one from `customTimeouts`.
    pub fn or_timeout(&self, timeout: Option<Duration>) -> Self {
        Self { timeout: self.timeout.or(timeout), ..self.clone() }
    }

    /// The same operation, ending `limit` from now at the latest: for work that it can do without.
    pub fn for_at_most(&self, limit: Duration) -> Self {
        self.with_timeout(Some(self.timeout().min(self.started.elapsed() + limit)))
    }

    /// The same operation, ending `limit` from now unless the user has set a timeout for the whole of it.
    pub fn or_from_now(&self, limit: Duration) -> Self {
        if self.has_own_timeout() { self.clone() } else { self.anew(limit) }
    }

    /// The same operation, ending `limit` from now whatever its deadline was: for cleaning up.
    pub fn anew(&self, limit: Duration) -> Self {
        Self { started: Instant::now(), timeout: Some(limit), ..self.clone() }
    }

    pub fn urn(&self) -> &str {
        &self.urn
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn has_own_timeout(&self) -> bool {
        self.timeout.is_some()
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.timeout()
    }

    /// Completes when the engine cancels, whatever the deadline.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Completes when the engine cancels or the deadline passes.
    pub async fn stopped(&self) -> Stop {
        tokio::select! {
            biased;
            () = self.cancelled() => Stop::Cancelled,
            () = tokio::time::sleep_until(self.deadline()) => Stop::TimedOut(self.timeout()),
        }
    }

    /// Runs `work`, and drops it if the operation must stop first.
    pub async fn within<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            stop = self.stopped() => Err(stop),
            result = work => Ok(result),
        }
    }

    /// Masks the secrets in `value` from now on.
    pub fn learn_secrets(&self, value: &Value) {
        self.voice().redactor.learn(value);
    }

    /// Masks one text from now on, such as a password that the user did not mark.
    pub fn learn_secret_text(&self, text: &str) {
        self.voice().redactor.learn_text(text);
    }

    pub fn mask(&self, text: &str) -> String {
        self.voice().redactor.mask(text)
    }

    /// Shows what the operation is waiting for. Repeating the current line costs nothing.
    pub fn status(&self, message: impl AsRef<str>) {
        let mut voice = self.voice();
        if voice.status != message.as_ref() {
            (voice.status, voice.has_spoken) = (message.as_ref().into(), true);
            self.log.send(&self.urn, Level::Status, voice.redactor.mask(message.as_ref()));
        }
    }

    /// Warns, once for each distinct text.
    pub fn warn(&self, message: impl AsRef<str>) {
        let mut voice = self.voice();
        if voice.warnings.insert(message.as_ref().into()) {
            voice.has_spoken = true;
            self.log.send(&self.urn, Level::Warning, voice.redactor.mask(message.as_ref()));
        }
    }

    pub fn info(&self, message: impl AsRef<str>) {
        self.voice().has_spoken = true;
        self.log.send(&self.urn, Level::Info, self.mask(message.as_ref()));
    }

    /// Whether anything has been sent to the log.
    pub fn has_spoken(&self) -> bool {
        self.voice().has_spoken
    }

    /// Writes to the log that the engine's `-v` turns on.
    pub fn debug(&self, message: fmt::Arguments) {
        if tracing::enabled!(tracing::Level::DEBUG) {
            tracing::debug!("{}", self.mask(&message.to_string()));
        }
    }

    fn voice(&self) -> MutexGuard<'_, Voice> {
        self.voice.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A log that keeps what it is sent.
#[cfg(test)]
#[derive(Default)]
pub(crate) struct Recorder(pub Mutex<Vec<(Level, String)>>);

#[cfg(test)]
impl Log for Recorder {
    fn send(&self, _urn: &str, level: Level, message: String) {
        self.0.lock().unwrap().push((level, message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_shorter_limit_never_extends_the_deadline() {
        let minute = Duration::from_secs(60);
        let operation =
            Operation::new("urn", Arc::new(Recorder::default()), CancellationToken::new());
        let operation = operation.with_timeout(Some(minute));
        let stop = operation
            .for_at_most(5 * minute)
            .within(std::future::pending::<()>())
            .await
            .unwrap_err();
        assert_eq!(
            (stop.to_string().as_str(), operation.started().elapsed()),
            ("the timeout of 1m passed", minute)
        );
    }

    #[test]
    fn messages_are_masked_and_not_repeated() {
        let log = Arc::new(Recorder::default());
        let operation = Operation::new("urn", log.clone(), CancellationToken::new());
        operation.learn_secrets(&Value::from("hunter22").secret());
        for _ in 0..2 {
            operation.status("pulling hunter22");
            operation.warn("bad hunter22");
        }
        let expected =
            [(Level::Status, "pulling [secret]".into()), (Level::Warning, "bad [secret]".into())];
        assert_eq!(*log.0.lock().unwrap(), expected);
    }
}
