//! The context of one call from the engine: its deadline, its cancellation, and its messages for the user.
//!
//! Every message passes through here. That masks its secrets, and takes out whatever the terminal or the
//! engine would treat as a command.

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

/// How the engine shows a message.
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

/// Sends the messages of one call to the log.
struct Messages {
    urn: String,
    log: Arc<dyn Log>,
    state: Mutex<MessageState>,
}

#[derive(Default)]
struct MessageState {
    /// Knows the secrets that messages must not show.
    redactor: Arc<Redactor>,
    /// The present status line.
    status: String,
    /// Whether a later message has taken the place of the status line, since a terminal shows only the last.
    is_status_covered: bool,
    /// The warnings that have been sent.
    warnings: HashSet<String>,
    has_sent_any: bool,
}

impl Call {
    /// Starts a call about the resource with this URN. It has no deadline yet.
    pub fn new(urn: &str, log: Arc<dyn Log>, cancellation: CancellationToken) -> Self {
        let messages = Arc::new(Messages { urn: urn.into(), log, state: Mutex::default() });
        messages.learn(|redactor| redactor.learn_name(Urn::parse(urn).name));
        Self { budget: Budget::new(cancellation, Some(messages.clone())), messages }
    }

    /// The same call with another deadline, or other rules for retries.
    pub fn with_budget(&self, budget: Budget) -> Self {
        Self { budget, messages: self.messages.clone() }
    }

    /// The same call with this timeout, unless it has one already: see [`Budget::with_timeout`].
    /// `customTimeouts` is set first, and so takes precedence over an option.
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

    /// Keeps an object's name readable in the messages that we write, even if a secret is part of the name.
    pub fn learn_name(&self, object: &ObjectRef) {
        self.messages.learn(|redactor| redactor.learn_name(&object.id()));
    }

    /// Masks the secrets that the call has learned so far.
    pub fn redactor(&self) -> Arc<Redactor> {
        self.messages.redactor()
    }

    /// The secrets that the call has learned so far.
    pub fn secrets(&self) -> Arc<Secrets> {
        self.messages.secrets()
    }

    /// Makes another program's text fit for a message, with the call's secrets masked.
    pub fn show(&self, text: &Foreign) -> String {
        text.show(&self.secrets())
    }

    /// Shows what the call is waiting for. Repeating the current line costs nothing.
    pub fn status(&self, message: impl AsRef<str>) {
        self.messages.status(message.as_ref());
    }

    /// Warns, once for each distinct text.
    pub fn warn(&self, message: impl AsRef<str>) {
        let is_new = self.messages.state().warnings.insert(message.as_ref().into());
        if is_new {
            self.messages.send(Level::Warning, message.as_ref());
        }
    }

    pub fn info(&self, message: impl AsRef<str>) {
        self.messages.send(Level::Info, message.as_ref());
    }

    /// Whether the call has sent any message or status line.
    pub fn has_logged(&self) -> bool {
        self.messages.state().has_sent_any
    }
}

impl Messages {
    fn state(&self) -> MutexGuard<'_, MessageState> {
        self.state.lock()
    }

    /// Lets `learn` add to the redactor. Copies that were handed out earlier stay as they are.
    fn learn(&self, learn: impl FnOnce(&mut Redactor)) {
        learn(Arc::make_mut(&mut self.state().redactor));
    }

    fn redactor(&self) -> Arc<Redactor> {
        self.state().redactor.clone()
    }

    /// Masks the message, and sends it to the log.
    fn send(&self, level: Level, message: &str) {
        let mut state = self.state();
        state.has_sent_any = true;
        state.is_status_covered = level != Level::Status;
        self.log.send(&self.urn, level, state.redactor.finish(message));
    }

    /// Sends a status line, unless it is the one that the engine shows.
    fn status(&self, message: &str) {
        let mut state = self.state();
        let previous = std::mem::replace(&mut state.status, message.into());
        let must_show_again = state.is_status_covered && !message.is_empty();
        drop(state);
        if previous != message || must_show_again {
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
            let line = match error {
                Some(error) => format!("{request}: {error}"),
                None => request.to_string(),
            };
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
    fn messages_are_masked_and_only_a_covered_status_line_is_repeated() {
        let log = Arc::new(Recorder::default());
        let call = Call::new("urn", log.clone(), CancellationToken::new());
        call.learn_secrets(&Value::from("hunter22").secret());
        for _ in 0..3 {
            call.status("pulling hunter22");
            call.warn("bad hunter22");
        }
        let status = (Level::Status, "pulling [secret]".to_string());
        let expected = [status.clone(), (Level::Warning, "bad [secret]".into()), status];
        assert_eq!(*log.0.lock(), expected);
    }
}
