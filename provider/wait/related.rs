//! Fetches what the rules ask for besides the object: related objects, probes and logs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use client::{Budget, LogOptions};
use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use k8s::object::{Gvk, ObjectRef};
use k8s::text::Foreign;
use provider_core::readiness::related::{Answer, Probe, ProbeError, Purpose, Query};
use provider_core::readiness::{LogSource, Logs, Related, Verdict};
use tokio::sync::Notify;

use super::watches::Listener;
use super::{Subject, probe};

/// A log that takes longer to fetch is left out.
const LOG_LIMIT: Duration = Duration::from_secs(2);
const LOG_LINES: usize = 10;
/// With more logs than this, a wait drops those that its verdict no longer refers to.
const LOGS_KEPT: usize = 16;

/// Which of a verdict's problems to fetch logs for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogsOf {
    Failures,
    AllProblems,
}

/// The related objects, probe results and logs of one wait, and the watches and requests that fetch them.
pub struct RelatedWatches<'a> {
    subject: &'a Subject<'a>,
    related: Related,
    /// The listeners wake this when an answer may have changed.
    notifier: Arc<Notify>,
    listeners: HashMap<Query, Listener>,
    /// The probe that is being tried, and the results of its tries.
    probing: Option<(Probe, BoxStream<'static, Result<(), ProbeError>>)>,
    /// A log that is being fetched, or can't be, is empty.
    pub logs: Logs,
    fetching_logs: FuturesUnordered<BoxFuture<'a, (LogSource, Foreign)>>,
}

impl<'a> RelatedWatches<'a> {
    pub fn new(subject: &'a Subject) -> Self {
        Self {
            subject,
            related: Related { connected: true, ..Related::default() },
            notifier: Arc::default(),
            listeners: HashMap::new(),
            probing: None,
            logs: Logs::new(),
            fetching_logs: FuturesUnordered::new(),
        }
    }

    /// Runs `rules` on what is known, and starts to fetch the related objects that they ask for, up to `purpose`.
    pub fn judge(&mut self, purpose: Purpose, rules: impl Fn(&Related) -> Verdict) -> Verdict {
        let verdict = loop {
            self.collect_answers();
            let verdict = rules(&self.related);
            // Another wait's shared watch may have the answers already.
            if !self.start_listeners(&verdict, purpose) {
                break verdict;
            }
        };
        self.listeners.retain(|query, _| verdict.queries.contains_key(query));
        let running_probe = self.probing.as_ref().map(|(probe, _)| probe);
        if verdict.probe.as_ref() != running_probe {
            self.related.probed = None;
            self.probing =
                verdict.probe.clone().map(|wanted| (wanted.clone(), probe::repeatedly(wanted)));
        }
        verdict
    }

    /// Copies each listener's answer into `self.related`. A listener whose watch was given up is replaced, and
    /// its last answer stands until the new one has an answer.
    fn collect_answers(&mut self) {
        let mut earlier = std::mem::take(&mut self.related.answers);
        for (query, listener) in &mut self.listeners {
            if listener.has_ended() {
                *listener = listen(self.subject, query, &self.notifier, true);
            }
            let answer = match listener.answer() {
                Answer::Pending => earlier.remove(query).unwrap_or(Answer::Pending),
                answer => answer,
            };
            self.related.answers.insert(query.clone(), answer);
        }
    }

    /// Starts a listener for each of the verdict's queries that is needed for `purpose` and has none yet.
    /// Returns whether it has started any.
    fn start_listeners(&mut self, verdict: &Verdict, purpose: Purpose) -> bool {
        let mut has_started_any = false;
        for (query, needed_for) in &verdict.queries {
            if *needed_for <= purpose && !self.listeners.contains_key(query) {
                let listener = listen(self.subject, query, &self.notifier, false);
                self.listeners.insert(query.clone(), listener);
                has_started_any = true;
            }
        }
        has_started_any
    }

    /// Starts to fetch the logs that a report of these problems would show, unless they are there already.
    pub fn fetch_logs(&mut self, verdict: &Verdict, logs_of: LogsOf) {
        let wanted: Vec<_> = verdict
            .groups()
            .iter()
            .filter(|group| group.is_failure() || logs_of == LogsOf::AllProblems)
            .filter_map(|group| group.first.log_source())
            .collect();
        if self.logs.len() > LOGS_KEPT {
            self.logs.retain(|source, _| wanted.contains(source));
        }
        for source in wanted {
            if !self.logs.contains_key(&source) {
                self.logs.insert(source.clone(), Foreign::default());
                self.fetching_logs.push(fetch_log(self.subject, source).boxed());
            }
        }
    }

    /// Whether a related object, a probe or a log that is needed for `purpose` has yet to arrive.
    pub fn is_fetching(&self, verdict: &Verdict, purpose: Purpose) -> bool {
        let is_pending = |query| matches!(self.related.answers.get(query), Some(Answer::Pending));
        let awaits_objects = verdict
            .queries
            .iter()
            .any(|(query, needed_for)| *needed_for <= purpose && is_pending(query));
        let awaits_probe = self.probing.is_some() && self.related.probed.is_none();
        awaits_objects || awaits_probe || !self.fetching_logs.is_empty()
    }

    /// Waits until a related object changes, or a probe's result or a log arrives. Nothing is lost if the future
    /// is dropped.
    pub async fn changed(&mut self) {
        let probed = async {
            let (probe, results) = self.probing.as_mut()?;
            Some((probe.clone(), results.next().await?))
        };
        tokio::select! {
            () = self.notifier.notified() => {}
            Some(probed) = probed => self.related.probed = Some(probed),
            Some((source, log)) = self.fetching_logs.next() => {
                self.logs.insert(source, log);
            }
        }
    }
}

/// Fetches the last lines of a container's log. A log only explains, so one that can't be fetched is empty.
async fn fetch_log(subject: &Subject<'_>, source: LogSource) -> (LogSource, Foreign) {
    let pod = ObjectRef {
        gvk: Gvk::new("v1", "Pod"),
        namespace: subject.object.namespace.clone(),
        name: source.pod.clone(),
    };
    let options = LogOptions {
        container: &source.container,
        previous: source.run.previous,
        lines: LOG_LINES,
    };
    let budget = Budget::once().at_most(LOG_LIMIT);
    let log = subject.waiter.api.logs(&budget, &pod, options).await.unwrap_or_default();
    (source, log)
}

/// Starts to listen for the answer to a query in the subject's namespace.
fn listen(
    subject: &Subject,
    query: &Query,
    notifier: &Arc<Notify>,
    is_rejoining: bool,
) -> Listener {
    let namespace = subject.object.namespace.as_deref();
    Listener::new(&subject.waiter.watches, query, namespace, notifier, is_rejoining)
}
