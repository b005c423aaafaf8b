//! The one wait loop.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::StreamExt;
use provider_core::object::{Json, Object};
use provider_core::options::Options;
use provider_core::readiness::related::Need;
use provider_core::readiness::{
    Circumstances, Ending, Group, Note, Patience, Problem, Readiness, Related, Report, Step,
    Trouble, Verdict, has_finished, judge, spell,
};
use tokio::time::{Instant, sleep, timeout};

use super::sightings::{self, Sighting};
use super::surroundings::Surroundings;
use super::{DETAIL_AFTER, DIAGNOSE_AFTER, Subject, Unready, need_after, next_need_in};

/// The longest that a message is held back for the pods and logs that explain it.
const EXPLANATION_PATIENCE: Duration = Duration::from_secs(3);
/// The same for events, which add less, and for anything once the deadline has passed.
const BRIEF_PATIENCE: Duration = Duration::from_millis(400);
/// The longest that a single look waits for the related objects that decide it.
const LOOK_PATIENCE: Duration = Duration::from_secs(30);

pub struct Wait<'a> {
    subject: &'a Subject<'a>,
    options: &'a Options,
    surroundings: Surroundings<'a>,
    live: Json,
    /// `None` for a single look.
    applied: Option<Json>,
    gone: bool,
    started: Instant,
    status_changed: Instant,
    told: HashSet<Note>,
    /// When each failure was first seen, or `None` once it has been warned of.
    failures: HashMap<(Trouble, Option<String>), Option<Instant>>,
    /// A Job that gives up on a crashing pod deletes it, and the cause with it.
    last_crash: Option<Problem>,
}

impl<'a> Wait<'a> {
    pub fn new(subject: &'a Subject, options: &'a Options, live: Json) -> Self {
        Self {
            subject,
            options,
            surroundings: Surroundings::new(subject),
            live,
            applied: None,
            gone: false,
            started: Instant::now(),
            status_changed: Instant::now(),
            told: HashSet::new(),
            failures: HashMap::new(),
            last_crash: None,
        }
    }

    pub async fn until_ready(mut self, status: &(dyn Fn(String) + Sync)) -> Result<Json, Unready> {
        self.applied = Some(self.live.clone());
        let mut sightings = sightings::of(self.subject, Some(&self.live));
        let mut patience = Patience::default();
        let mut is_confirmed = self.options.stable.is_zero();
        let (verdict, ending) = loop {
            let waited = self.started.elapsed();
            let verdict = self.judge(need_after(waited));
            self.pass_on_notes(&verdict);
            let is_final = self.gone || has_finished(&self.live);
            let timer = match patience.step(&verdict, self.options, waited, is_final) {
                Step::Done if is_confirmed || is_final => return Ok(self.live),
                // Silence may be a dead watch, so it does not prove that the object stayed ready.
                Step::Done => match self.subject.read().await {
                    Ok(current) => {
                        self.see(current.filter(|it| it.uid() == self.live.uid()));
                        is_confirmed = true;
                        continue;
                    }
                    Err(error) => {
                        self.subject.tolerate(&self.live, &error)?;
                        Some(sightings::PAUSE_AFTER_ERROR)
                    }
                },
                Step::Fail => break (verdict, Ending::Failed),
                Step::OutOfGrace(grace) => break (verdict, Ending::OutOfGrace(grace)),
                Step::Hold(left) => {
                    status(self.stability());
                    Some(left)
                }
                Step::Wait(grace_left) => {
                    is_confirmed = self.options.stable.is_zero();
                    let warning_due = self.warn_of_failures(&verdict);
                    if waited >= DIAGNOSE_AFTER {
                        status(self.report(&verdict, |report| report.status()));
                    }
                    [grace_left, warning_due].into_iter().flatten().min()
                }
            };
            let timer =
                [timer, verdict.review_in, next_need_in(waited)].into_iter().flatten().min();
            // In this order, a flood of events can't put the deadline off.
            tokio::select! {
                biased;
                stop = self.subject.operation.stopped() => break (verdict, stop.into()),
                Some(sighting) = sightings.next(), if !self.gone => match sighting {
                    Sighting::Present(current) => self.see(Some(current)),
                    Sighting::Gone(last) => {
                        self.see(last);
                        self.gone = true;
                    }
                    Sighting::Hidden(error) => self.subject.tolerate(&self.live, &error)?,
                },
                () = self.surroundings.changed() => {}
                () = sleep(timer.unwrap_or_default()), if timer.is_some() => {}
            }
        };
        let message = self.explain(verdict, ending).await;
        Err(Unready { last_seen: self.live, message })
    }

    /// Judges the object as it is. The error is a message for the user.
    pub async fn look(mut self) -> Result<(), String> {
        let verdict = self.settle(Need::Decide, LOOK_PATIENCE).await;
        // A Job or a Pod that has run its course will never again be as `waitFor` once found it.
        let related = Related::default();
        let has_succeeded = has_finished(&self.live)
            && judge(&self.live, &Options::default(), Circumstances::at_rest(&related)).readiness
                == Readiness::Ready;
        if verdict.readiness == Readiness::Ready || has_succeeded {
            return Ok(());
        }
        Err(self.explain(verdict, Ending::Unready).await)
    }

    fn see(&mut self, current: Option<Json>) {
        let Some(current) = current else { return self.gone = true };
        if current["status"] != self.live["status"] {
            self.status_changed = Instant::now();
        }
        self.live = current;
    }

    fn judge(&mut self, need: Need) -> Verdict {
        let age = |since: Instant| self.applied.as_ref().map_or(Duration::MAX, |_| since.elapsed());
        let need = if self.failures.is_empty() { need } else { Need::Detail };
        self.surroundings.judge(need, |related| {
            let given = Circumstances {
                related,
                applied: self.applied.as_ref(),
                waited: age(self.started),
                status_age: age(self.status_changed),
                gone: self.gone,
                has_status_subresource: self.subject.resource.has_status,
            };
            judge(&self.live, self.options, given)
        })
    }

    /// Judges once all that is as urgent as `need` has arrived, or else after `limit`.
    async fn settle(&mut self, need: Need, limit: Duration) -> Verdict {
        let operation = self.subject.operation;
        let arrivals = async {
            loop {
                let verdict = self.judge(if need == Need::Decide { need } else { Need::Detail });
                if need != Need::Decide {
                    self.surroundings.fetch_logs(&verdict, false);
                }
                if !self.surroundings.is_expecting(&verdict, need) {
                    return;
                }
                self.surroundings.changed().await;
            }
        };
        tokio::select! {
            _ = timeout(limit, arrivals) => {}
            () = operation.cancelled() => {}
        }
        self.judge(need)
    }

    async fn explain(&mut self, mut verdict: Verdict, ending: Ending) -> String {
        if verdict.readiness == Readiness::Ready {
            verdict.readiness = Readiness::Waiting(self.stability());
        } else if ending != Ending::Cancelled {
            let started = Instant::now();
            if !matches!(ending, Ending::TimedOut(_)) {
                self.settle(Need::Diagnose, EXPLANATION_PATIENCE).await;
            }
            let fuller =
                self.settle(Need::Detail, BRIEF_PATIENCE.saturating_sub(started.elapsed())).await;
            // What has healed since does not undo the ending, which must still be explained.
            let failures = |it: &Verdict| it.groups().iter().any(Group::is_failure);
            if fuller.readiness != Readiness::Ready && failures(&fuller) >= failures(&verdict) {
                verdict = fuller;
            }
            if ending == Ending::Failed
                && !failures(&verdict)
                && self.subject.object.gvk.kind == "Job"
            {
                verdict.problems.splice(..0, self.last_crash.take());
            }
        }
        self.report(&verdict, |report| report.error(ending))
    }

    fn stability(&self) -> String {
        format!("ready, and must stay so for {} (stableSeconds)", spell(self.options.stable))
    }

    fn pass_on_notes(&mut self, verdict: &Verdict) {
        let Subject { operation, object, .. } = self.subject;
        for note in verdict.notes.iter().filter(|note| self.told.insert((*note).clone())) {
            match note {
                Note::Info(why) => {
                    operation.info(format!("Not waiting further for {object}: {why}"))
                }
                Note::Warning(warning) => operation.warn(format!("{object}: {warning}")),
            }
        }
    }

    /// Warns once of each kind of failure. Gives the time until a warning that is held back falls due.
    fn warn_of_failures(&mut self, verdict: &Verdict) -> Option<Duration> {
        let operation = self.subject.operation;
        if let Readiness::Failed(reason) = &verdict.readiness
            && !verdict.groups().iter().any(Group::is_failure)
        {
            let object = &self.subject.object;
            operation
                .warn(format!("{object} failed: {reason}. The wait goes on (failFast is false)."));
        }
        self.surroundings.fetch_logs(verdict, true);
        if let Some(crash) = verdict.problems.iter().find(|it| it.trouble == Trouble::Crash) {
            self.last_crash = Some(crash.clone());
        }
        let mut due = None;
        for group in verdict.groups().into_iter().filter(Group::is_failure) {
            let is_first_failure = self.failures.is_empty();
            let seen = *self.failures.entry(group.topic()).or_insert_with(|| Some(Instant::now()));
            let Some(seen) = seen else { continue };
            let left = DETAIL_AFTER.saturating_sub(seen.elapsed());
            // A pod's log and events are worth a moment. The first failure is what sends for the events.
            let expects_more = self.surroundings.is_expecting(verdict, Need::Detail);
            if group.first.pod.is_some() && !left.is_zero() && (is_first_failure || expects_more) {
                due = Some(if is_first_failure { Duration::ZERO } else { left });
                continue;
            }
            self.failures.insert(group.topic(), None);
            let grace = self.options.grace.filter(|_| self.options.fail_fast);
            operation.warn(self.report(verdict, |report| report.warning(&group, grace)));
        }
        due
    }

    fn report(&self, verdict: &Verdict, write: impl FnOnce(Report) -> String) -> String {
        self.subject.report(verdict, &self.surroundings.logs, write)
    }
}
