//! Fetches what the rules ask for besides the object: related objects, probes and logs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use provider_core::readiness::related::{Answer, Need, Probe, Query, Relation};
use provider_core::readiness::{LogSource, Logs, Related, Verdict};
use tokio::sync::Notify;

use super::feed::{Index, Listener, Share};
use super::{Subject, probe};

/// A log that takes longer is done without.
const LOG_PATIENCE: Duration = Duration::from_secs(2);
const LOGS_KEPT: usize = 16;

pub struct Surroundings<'a> {
    subject: &'a Subject<'a>,
    related: Related,
    bell: Arc<Notify>,
    feeds: HashMap<Relation, Share<Index>>,
    listeners: HashMap<Query, Listener>,
    probing: Option<(Probe, BoxStream<'static, Result<(), String>>)>,
    /// A log that is being fetched, or can't be, is empty.
    pub logs: Logs,
    fetching_logs: FuturesUnordered<BoxFuture<'a, (LogSource, String)>>,
}

impl<'a> Surroundings<'a> {
    pub fn new(subject: &'a Subject) -> Self {
        Self {
            subject,
            related: Related { connected: true, ..Related::default() },
            bell: Arc::default(),
            feeds: HashMap::new(),
            listeners: HashMap::new(),
            probing: None,
            logs: Logs::new(),
            fetching_logs: FuturesUnordered::new(),
        }
    }

    /// Runs `rules` on what is known, and starts to fetch whatever they want that is at least as urgent as `need`.
    pub fn judge(&mut self, need: Need, rules: impl Fn(&Related) -> Verdict) -> Verdict {
        let verdict = loop {
            let answers = self.listeners.iter().map(|(query, it)| (query.clone(), it.answer()));
            self.related.answers = answers.collect();
            let verdict = rules(&self.related);
            // Another wait's feed may have the answers already.
            if !self.listen(&verdict, need) {
                break verdict;
            }
        };
        self.listeners.retain(|query, _| verdict.wants.contains_key(query));
        if verdict.probe.as_ref() != self.probing.as_ref().map(|(probe, _)| probe) {
            self.related.probed = None;
            self.probing = verdict.probe.clone().map(|it| (it.clone(), probe::repeatedly(it)));
        }
        verdict
    }

    fn listen(&mut self, verdict: &Verdict, need: Need) -> bool {
        let before = self.listeners.len();
        for (query, _) in verdict.wants.iter().filter(|(_, wanted)| **wanted <= need) {
            if !self.listeners.contains_key(query) {
                let Subject { api, object, .. } = self.subject;
                let join = || Index::join(api, query.relation, object.namespace.as_deref());
                let index = self.feeds.entry(query.relation).or_insert_with(join);
                self.listeners.insert(query.clone(), index.listen(&query.key, &self.bell));
            }
        }
        self.listeners.len() > before
    }

    /// Starts to fetch the logs of the failures that a report would show, or of all its problems.
    pub fn fetch_logs(&mut self, verdict: &Verdict, only_failures: bool) {
        let groups = verdict.groups();
        let wanted = groups.iter().filter(|group| group.is_failure() || !only_failures);
        let wanted: Vec<_> = wanted.filter_map(|group| group.first.log_source()).collect();
        if self.logs.len() > LOGS_KEPT {
            self.logs.retain(|source, _| wanted.contains(source));
        }
        for source in wanted {
            if !self.logs.contains_key(&source) {
                self.logs.insert(source.clone(), String::new());
                let Subject { api, object, .. } = self.subject;
                let fetch = async move {
                    let log = api.log(object.namespace.as_deref(), &source);
                    let log = tokio::time::timeout(LOG_PATIENCE, log).await;
                    (source, log.ok().and_then(Result::ok).unwrap_or_default())
                };
                self.fetching_logs.push(fetch.boxed());
            }
        }
    }

    /// Whether something at least as urgent as `need` is still on its way.
    pub fn is_expecting(&self, verdict: &Verdict, need: Need) -> bool {
        let is_pending = |query| matches!(self.related.answers.get(query), Some(Answer::Pending));
        verdict.wants.iter().any(|(query, wanted)| *wanted <= need && is_pending(query))
            || self.probing.is_some() && self.related.probed.is_none()
            || !self.fetching_logs.is_empty()
    }

    /// Completes when there is something new. Nothing is lost if the future is dropped.
    pub async fn changed(&mut self) {
        let probed = async {
            let (probe, results) = self.probing.as_mut()?;
            Some((probe.clone(), results.next().await?))
        };
        tokio::select! {
            () = self.bell.notified() => {}
            Some(probed) = probed => self.related.probed = Some(probed),
            Some((source, log)) = self.fetching_logs.next() => drop(self.logs.insert(source, log)),
        }
    }
}
