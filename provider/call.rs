//! Per-call context: the deadline, the cancellation, and the engine's log.
//!
//! Every message for the user passes through here, which keeps it from acting on the terminal or the engine.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use client::{Budget, Observer};
use k8s::object::ObjectRef;
use k8s::text::{Foreign, Secrets};
use parking_lot::{Mutex, MutexGuard};
use provider_core::pulumi::redact::Redactor;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use tokio_util::sync::CancellationToken;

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

/// One call from the engine. Copies with another budget share its secrets and its status line.
#[derive(Clone)]
pub struct Call {
    pub budget: Budget,
    messages: Arc<Messages>,
}

struct Messages {
    urn: String,
    log: Arc<dyn Log>,
    sent: Mutex<Sent>,
}

#[derive(Default)]
struct Sent {
    redactor: Arc<Redactor>,
    status: String,
    warnings: HashSet<String>,
    any: bool,
}

impl Call {
    pub fn new(urn: &str, log: Arc<dyn Log>, cancellation: CancellationToken) -> Self {
        let messages = Arc::new(Messages { urn: urn.into(), log, sent: Mutex::default() });
        messages.learn(|redactor| redactor.learn_name(Urn::parse(urn).name));
        Self { budget: Budget::new(cancellation, Some(messages.clone())), messages }
    }

    pub fn with_budget(&self, budget: Budget) -> Self {
        Self { budget, messages: self.messages.clone() }
    }

    /// See [`Budget::with_timeout`]. `customTimeouts` is set first, and so beats an option.
    pub fn with_timeout(&self, timeout: Option<Duration>) -> Self {
        self.with_budget(self.budget.with_timeout(timeout))
    }

    pub fn urn(&self) -> &str {
        &self.messages.urn
    }

    /// Masks the secrets in `value` from now on.
    pub fn learn_secrets(&self, value: &Value) {
        self.messages.learn(|redactor| redactor.learn(value));
    }

    /// Masks one text from now on, such as a password that the user did not mark.
    pub fn learn_secret_text(&self, text: &str) {
        self.messages.learn(|redactor| redactor.learn_text(text));
    }

    /// Keeps an object's name readable in our own words, although a secret may be part of it.
    pub fn learn_name(&self, object: &ObjectRef) {
        self.messages.learn(|redactor| redactor.learn_name(&object.id()));
    }

    /// What the call has learned so far.
    pub fn redactor(&self) -> Arc<Redactor> {
        self.messages.redactor()
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        self.messages.secrets()
    }

    /// Foreign text, as a message may hold it.
    pub fn show(&self, text: &Foreign) -> String {
        text.show(&self.secrets())
    }

    /// Shows what the call is waiting for. Repeating the current line costs nothing.
    pub fn status(&self, message: impl AsRef<str>) {
        self.messages.status(message.as_ref());
    }

    /// Warns, once for each distinct text.
    pub fn warn(&self, message: impl AsRef<str>) {
        if self.messages.sent().warnings.insert(message.as_ref().into()) {
            self.messages.send(Level::Warning, message.as_ref());
        }
    }

    pub fn info(&self, message: impl AsRef<str>) {
        self.messages.send(Level::Info, message.as_ref());
    }

    pub fn has_logged(&self) -> bool {
        self.messages.sent().any
    }
}

impl Messages {
    fn sent(&self) -> MutexGuard<'_, Sent> {
        self.sent.lock()
    }

    fn learn(&self, learn: impl FnOnce(&mut Redactor)) {
        learn(Arc::make_mut(&mut self.sent().redactor));
    }

    fn redactor(&self) -> Arc<Redactor> {
        self.sent().redactor.clone()
    }

    fn send(&self, level: Level, message: &str) {
        let mut sent = self.sent();
        sent.any = true;
        self.log.send(&self.urn, level, sent.redactor.finish(message));
    }

    fn status(&self, message: &str) {
        if std::mem::replace(&mut self.sent().status, message.into()) != message {
            self.send(Level::Status, message);
        }
    }
}

impl Observer for Messages {
    fn secrets(&self) -> Arc<Secrets> {
        self.redactor().secrets().clone()
    }

    /// Writes to the log that the engine's `-v` turns on.
    fn attempted(&self, request: &dyn fmt::Display, error: Option<&client::Error>) {
        if tracing::enabled!(tracing::Level::DEBUG) {
            let line = error.map_or_else(|| request.to_string(), |it| format!("{request}: {it}"));
            tracing::debug!("{}", self.redactor().finish(&line));
        }
    }

    fn warn(&self, warning: &str) {
        self.send(Level::Warning, warning);
    }

    fn retrying(&self, error: &client::Error) {
        self.status(&format!("Retrying: {error}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Recorder;

    #[test]
    fn messages_are_masked_and_not_repeated() {
        let log = Arc::new(Recorder::default());
        let call = Call::new("urn", log.clone(), CancellationToken::new());
        call.learn_secrets(&Value::from("hunter22").secret());
        for _ in 0..2 {
            call.status("pulling hunter22");
            call.warn("bad hunter22");
        }
        let expected =
            [(Level::Status, "pulling [secret]".into()), (Level::Warning, "bad [secret]".into())];
        assert_eq!(*log.0.lock(), expected);
    }
}
