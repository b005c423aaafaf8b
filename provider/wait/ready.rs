//! The loop that waits for an object to be ready, and the error that it gives when the object is not.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use client::{Budget, Stop};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use k8s::object::{Json, Object};
use provider_core::options::Options;
use provider_core::readiness::related::Purpose;
use provider_core::readiness::{
    Context, Ending, Note, Problem, ProblemCategory, ProblemGroup, Readiness, Related, Report,
    StatusLine, Step, Verdict, WaitTimers, format_duration, has_finished, judge,
    judge_outside_change,
};
use tokio::time::{Instant, sleep, timeout};

use super::changes::{self, Change};
use super::expressions::Outcomes;
use super::related::{LogsOf, RelatedWatches};
use super::{
    DETAIL_AFTER, DIAGNOSE_AFTER, LastRead, Subject, Unready, ending_of, next_purpose_in,
    purpose_after,
};

/// The longest that a message is held back for the pods and logs that explain it.
const EXPLANATION_LIMIT: Duration = Duration::from_secs(3);
/// The longest that a message is held back for events, which explain less. Once the deadline has passed,
/// this is the limit for pods and logs too.
const EVENTS_LIMIT: Duration = Duration::from_millis(400);
/// The longest that a single check waits for the related objects that decide it.
const CHECK_LIMIT: Duration = Duration::from_secs(30);
/// The longest that the expressions may take on the object as it was at the deadline.
const LAST_EVALUATION_LIMIT: Duration = Duration::from_secs(1);

/// One wait for one object to be ready, or one check of whether it is.
pub struct Wait<'a> {
    subject: &'a Subject<'a>,
    options: &'a Options,
    related_watches: RelatedWatches<'a>,
    /// The newest copy of the object.
    live: Json,
    outcomes: Outcomes,
    /// The object as it was when the wait started. It is `None` for a single check.
    applied: Option<Json>,
    /// Whether the object has been deleted. `live` is then its last state.
    gone: bool,
    started: Instant,
    /// When the object's `status` last changed.
    status_changed: Instant,
    /// The notes that the user has been shown.
    shown_notes: HashSet<Note>,
    /// Each sort of failure that has been seen, and whether the user has been warned of it.
    failures: HashMap<(ProblemCategory, Option<String>), FailureWarning>,
    /// The Job controller deletes a crashing pod when the Job fails, so its crash is kept for the error.
    last_crash: Option<Problem>,
}

#[derive(Clone, Copy)]
enum FailureWarning {
    /// The warning is held back for its quiet period, or for the pod's log and events. The failure was first seen at this time.
    HeldSince(Instant),
    Sent,
}

impl<'a> Wait<'a> {
    pub fn new(subject: &'a Subject, options: &'a Options, live: Json) -> Self {
        Self {
            subject,
            options,
            related_watches: RelatedWatches::new(subject),
            live,
            outcomes: Outcomes::of(options),
            applied: None,
            gone: false,
            started: Instant::now(),
            status_changed: Instant::now(),
            shown_notes: HashSet::new(),
            failures: HashMap::new(),
            last_crash: None,
        }
    }

    /// Judges the object again whenever it or a related object changes, or a timer is due, until it is ready,
    /// has failed or the call stops. Returns the ready object. `status` is given each new status line.
    pub async fn until_ready(
        mut self,
        status: &(dyn Fn(StatusLine) + Sync),
    ) -> Result<Json, Unready> {
        self.applied = Some(self.live.clone());
        let mut changes = changes::follow(self.subject, Some(&self.live));
        let mut timers = WaitTimers::default();
        // A watch can die unnoticed, so under `stableSeconds` only a read proves that the object has stayed ready.
        let has_stable_period = !self.options.stable.is_zero();
        let mut needs_confirming_read = has_stable_period;
        let (mut verdict, mut ending) = loop {
            if let Err(stop) = self.evaluate_expressions(&self.subject.call.budget).await {
                break (still_evaluating(), ending_of(stop));
            }
            let waited = self.started.elapsed();
            let verdict = self.judge(purpose_after(waited));
            self.show_new_notes(&verdict);
            let is_final = self.is_final();
            let step_timer = match timers.step(&verdict, self.options, waited, is_final) {
                Step::Done if !needs_confirming_read || is_final => return Ok(self.live),
                Step::Done => match self.subject.read().await {
                    Ok(current) => {
                        self.record_read(current);
                        needs_confirming_read = false;
                        continue;
                    }
                    Err(error) => {
                        self.subject.handle_read_error(&self.live, &error)?;
                        Some(changes::PAUSE_AFTER_ERROR)
                    }
                },
                Step::Fail => break (verdict, Ending::Failed),
                Step::GraceExpired(grace) => break (verdict, Ending::GraceExpired(grace)),
                Step::Hold(stable_left) => {
                    status(StatusLine::progress(self.stable_period_message()));
                    Some(stable_left)
                }
                Step::Wait(grace_left) => {
                    needs_confirming_read = has_stable_period;
                    let warning_due = self.warn_of_failures(&verdict, &timers, waited);
                    if waited >= DIAGNOSE_AFTER {
                        status(self.report(&verdict, |report| report.status()));
                    }
                    soonest([grace_left, warning_due])
                }
            };
            let timer = soonest([step_timer, verdict.recheck_after, next_purpose_in(waited)]);
            // The deadline is polled first, so that a flood of events can't delay it.
            tokio::select! {
                biased;
                stop = self.subject.call.budget.stopped() => break (verdict, ending_of(stop)),
                Some(change) = changes.next(), if !self.gone => match change {
                    Change::Unreadable(error) => self.subject.handle_read_error(&self.live, &error)?,
                    change => self.record_change(change),
                },
                () = self.related_watches.changed() => {}
                () = sleep(timer.unwrap_or_default()), if timer.is_some() => {}
            }
        };
        if let Ending::TimedOut(timeout) = ending
            && let Some((last_verdict, step)) =
                self.judge_at_deadline(Stop::TimedOut(timeout), changes, timers).await
        {
            match step {
                Step::Done => return Ok(self.live),
                Step::Fail => ending = Ending::Failed,
                Step::GraceExpired(_) | Step::Hold(_) | Step::Wait(_) => {}
            }
            verdict = last_verdict;
        }
        let message = self.error_message(verdict, ending).await;
        Err(Unready { last_seen: self.live, message })
    }

    /// Judges the object once more when the wait has timed out, in case the watch has missed that it is ready.
    /// Returns `None` if there is no sound verdict to be had in time.
    async fn judge_at_deadline(
        &mut self,
        stop: Stop,
        mut changes: BoxStream<'_, Change>,
        mut timers: WaitTimers,
    ) -> Option<(Verdict, Step)> {
        // Only the watch has the last state of an object that has been removed.
        while !self.gone
            && let Some(Some(change)) = changes.next().now_or_never()
        {
            self.record_change(change);
            // These states are not judged, and the object may have been unready in one of them.
            timers = WaitTimers::default();
        }
        if !self.gone {
            match self.subject.read_at_deadline(stop).await {
                LastRead::Found(current) => self.record_read(Some(current)),
                LastRead::Absent => self.record_read(None),
                LastRead::NoAnswer if self.options.stable.is_zero() => {}
                // Without a read, nothing proves that the object has stayed ready.
                LastRead::NoAnswer => return None,
            }
        }
        let budget = self.subject.call.budget.renewed(LAST_EVALUATION_LIMIT);
        self.evaluate_expressions(&budget).await.ok()?;
        let verdict = self.judge_after_fetching(Purpose::Decide, EVENTS_LIMIT).await;
        self.show_new_notes(&verdict);
        let step = timers.step(&verdict, self.options, self.started.elapsed(), self.is_final());
        Some((verdict, step))
    }

    /// Judges the object as it is, without waiting for it to change. The error says why it is not ready.
    pub async fn check_once(mut self) -> Result<(), Unready> {
        let budget = self.subject.call.budget.renewed(CHECK_LIMIT);
        let verdict = match self.evaluate_expressions(&budget).await {
            Ok(()) => self.judge_after_fetching(Purpose::Decide, CHECK_LIMIT).await,
            Err(_) => still_evaluating(),
        };
        // A Job or a Pod that has succeeded is ready, even if its `waitFor` held only while it ran.
        if verdict.readiness == Readiness::Ready || has_succeeded(&self.live) {
            return Ok(());
        }
        let message = self.error_message(verdict, Ending::Unready).await;
        Err(Unready { last_seen: self.live, message })
    }

    /// Whether the object will not change again: it is deleted, or is a Job or a Pod that has finished.
    fn is_final(&self) -> bool {
        self.gone || has_finished(&self.live)
    }

    /// Takes in a change that the watch has reported.
    fn record_change(&mut self, change: Change) {
        match change {
            Change::Present(current) => self.set_live(current),
            Change::Gone(last) => {
                if let Some(last) = last {
                    self.set_live(last);
                }
                self.gone = true;
            }
            Change::Unreadable(_) => {}
        }
    }

    /// Takes in the result of a read. If that found nothing, or an object with another UID, ours is gone.
    fn record_read(&mut self, found: Option<Json>) {
        match found {
            Some(current) if current.uid() == self.live.uid() => self.set_live(current),
            _ => self.gone = true,
        }
    }

    /// Makes `current` the newest copy of the object, and forgets what was worked out from the one before.
    fn set_live(&mut self, current: Json) {
        if current["status"] != self.live["status"] {
            self.status_changed = Instant::now();
        }
        if current != self.live {
            self.outcomes.forget();
        }
        self.live = current;
    }

    /// Evaluates `waitFor` and `failWhen` on the newest copy of the object. This must succeed before a verdict
    /// on that copy is acted on.
    async fn evaluate_expressions(&mut self, budget: &Budget) -> Result<(), Stop> {
        self.outcomes.update(&self.subject.waiter.evaluator, budget, &self.live).await
    }

    /// Runs the readiness rules on what is known now, and starts to fetch the related objects that they ask
    /// for, up to `purpose`. Once a failure has been seen, it fetches all of them.
    fn judge(&mut self, purpose: Purpose) -> Verdict {
        // A single check has no time to give the object, so the rules are told that all of it has passed.
        let is_single_check = self.applied.is_none();
        let time_since =
            |start: Instant| if is_single_check { Duration::MAX } else { start.elapsed() };
        let purpose = if self.failures.is_empty() { purpose } else { Purpose::Detail };
        let secrets = &self.subject.call.secrets();
        let mut verdict = self.related_watches.judge(purpose, |related| {
            let context = Context {
                related,
                secrets,
                applied: self.applied.as_ref(),
                waited: time_since(self.started),
                status_age: time_since(self.status_changed),
                gone: self.gone,
                has_status_subresource: self.subject.resource.has_status,
                evaluated: self.outcomes.all(),
            };
            judge(&self.live, self.options, context)
        });
        if !self.gone
            && let Some(applied) = &self.applied
            && let Some(manager) = self.subject.writer
        {
            judge_outside_change(&mut verdict, applied, manager, &self.live, self.options);
        }
        verdict
    }

    /// Judges the object once the related objects needed for `purpose` have arrived, or else after `limit`.
    ///
    /// If the purpose is to explain, it starts to fetch logs and all related objects at once.
    async fn judge_after_fetching(&mut self, purpose: Purpose, limit: Duration) -> Verdict {
        let call = self.subject.call;
        let is_explaining = purpose != Purpose::Decide;
        let fetch_for = if is_explaining { Purpose::Detail } else { Purpose::Decide };
        let all_arrived = async {
            loop {
                let verdict = self.judge(fetch_for);
                if is_explaining {
                    self.related_watches.fetch_logs(&verdict, LogsOf::AllProblems);
                }
                if !self.related_watches.is_fetching(&verdict, purpose) {
                    return;
                }
                self.related_watches.changed().await;
            }
        };
        tokio::select! {
            _ = timeout(limit, all_arrived) => {}
            () = call.budget.cancelled() => {}
        }
        self.judge(purpose)
    }

    /// The error of a wait that has ended without success, with `verdict` as its last verdict.
    async fn error_message(&mut self, mut verdict: Verdict, ending: Ending) -> String {
        if verdict.readiness == Readiness::Ready {
            verdict.readiness = Readiness::Waiting(self.stable_period_message());
        } else if ending != Ending::Cancelled {
            verdict = self.add_diagnosis(verdict, ending).await;
        }
        self.report(&verdict, |report| report.error(ending))
    }

    /// Briefly fetches the pods, logs and events that explain why the object is not ready, and returns a verdict
    /// that has them.
    async fn add_diagnosis(&mut self, mut verdict: Verdict, ending: Ending) -> Verdict {
        let started = Instant::now();
        if !matches!(ending, Ending::TimedOut(_)) {
            self.judge_after_fetching(Purpose::Diagnose, EXPLANATION_LIMIT).await;
        }
        let time_for_events = EVENTS_LIMIT.saturating_sub(started.elapsed());
        let detailed = self.judge_after_fetching(Purpose::Detail, time_for_events).await;
        // The object may have recovered meanwhile. The error must still show what ended the wait.
        let has_recovered = detailed.readiness == Readiness::Ready
            || (has_failure(&verdict) && !has_failure(&detailed));
        if !has_recovered {
            verdict = detailed;
        }
        let is_failed_job = ending == Ending::Failed && self.subject.object.gvk.kind == "Job";
        if is_failed_job
            && !has_failure(&verdict)
            && let Some(crash) = self.last_crash.take()
        {
            verdict.problems.insert(0, crash);
        }
        verdict
    }

    /// What to say of an object that is ready, but has not been so for `stableSeconds` yet.
    fn stable_period_message(&self) -> String {
        format!(
            "ready, and must stay ready for {} (stableSeconds)",
            format_duration(self.options.stable)
        )
    }

    /// Shows the user each of the verdict's notes that has not been shown yet.
    fn show_new_notes(&mut self, verdict: &Verdict) {
        let Subject { call, object, .. } = self.subject;
        for note in &verdict.notes {
            let is_new = self.shown_notes.insert(note.clone());
            if !is_new {
                continue;
            }
            match note {
                Note::Info(why) => call.info(format!("Not waiting further for {object}: {why}")),
                Note::Warning(warning) => call.warn(format!("{warning} ({object})")),
            }
        }
    }

    /// Warns once of each sort of failure that has outlasted its quiet period. If it holds a warning back, it
    /// returns how soon it must be called again.
    fn warn_of_failures(
        &mut self,
        verdict: &Verdict,
        timers: &WaitTimers,
        waited: Duration,
    ) -> Option<Duration> {
        let call = self.subject.call;
        if let Readiness::Failed(reason) = &verdict.readiness
            && !has_failure(verdict)
        {
            let object = &self.subject.object;
            call.warn(format!(
                "{reason}\n{object} has failed. The wait goes on (failFast is false)."
            ));
        }
        self.related_watches.fetch_logs(verdict, LogsOf::Failures);
        if let Some(crash) =
            verdict.problems.iter().find(|problem| problem.category == ProblemCategory::Crash)
        {
            self.last_crash = Some(crash.clone());
        }
        let mut call_again_in = None;
        for group in verdict.groups().into_iter().filter(ProblemGroup::is_failure) {
            let is_first_failure = self.failures.is_empty();
            let warning = self
                .failures
                .entry(group.warning_key())
                .or_insert_with(|| FailureWarning::HeldSince(Instant::now()));
            let FailureWarning::HeldSince(first_seen) = *warning else { continue };
            // A warning about a pod waits briefly for the pod's log and events.
            let hold_left = DETAIL_AFTER.saturating_sub(first_seen.elapsed());
            let may_hold = group.first.pod.is_some() && !hold_left.is_zero();
            let quiet_periods =
                group.problems().iter().map(|problem| timers.quiet_period_left(problem, waited));
            let quiet_left = quiet_periods.min().unwrap_or_default();
            if may_hold && is_first_failure {
                // Events are fetched only from the first failure on, so the next verdict starts that.
                call_again_in = Some(Duration::ZERO);
            } else if !quiet_left.is_zero() {
                call_again_in = soonest([call_again_in, Some(quiet_left)]);
            } else if may_hold && self.related_watches.is_fetching(verdict, Purpose::Detail) {
                call_again_in = soonest([call_again_in, Some(hold_left)]);
            } else {
                *warning = FailureWarning::Sent;
                let grace = if self.options.fail_fast { self.options.grace } else { None };
                call.warn(self.report(verdict, |report| report.warning(&group, grace)));
            }
        }
        call_again_in
    }

    /// Makes a message about the object, with the logs that have arrived. `write` chooses which message.
    fn report<T>(&self, verdict: &Verdict, write: impl FnOnce(Report) -> T) -> T {
        self.subject.report(verdict, &self.related_watches.logs, write)
    }
}

/// Whether one of the verdict's problems is a failure, as opposed to something that is only slow.
fn has_failure(verdict: &Verdict) -> bool {
    verdict.groups().iter().any(ProblemGroup::is_failure)
}

/// Whether the object is a Job or a Pod that has finished, and is ready by its kind's own rule.
fn has_succeeded(object: &Json) -> bool {
    if !has_finished(object) {
        return false;
    }
    let related = Related::default();
    let verdict = judge(object, &Options::default(), Context::without_wait(&related));
    verdict.readiness == Readiness::Ready
}

/// The shortest of the timers that are set.
fn soonest(timers: impl IntoIterator<Item = Option<Duration>>) -> Option<Duration> {
    timers.into_iter().flatten().min()
}

/// The verdict when time runs out before `waitFor` and `failWhen` have been evaluated.
fn still_evaluating() -> Verdict {
    Readiness::Waiting("its waitFor or failWhen is still being evaluated".into()).into()
}
