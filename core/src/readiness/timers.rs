//! When a series of verdicts ends a wait: `stableSeconds`, `graceSeconds` and `failFast`.

use std::collections::HashMap;
use std::time::Duration;

use super::Readiness;
use super::verdict::{Problem, ProblemCategory, Severity, Verdict};
use crate::options::Options;

/// How long a failure that [usually heals soon](Problem::usually_heals_soon) is shown only in the status line.
const QUIET_PERIOD: Duration = Duration::from_secs(20);

/// What the wait loop should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Done,
    /// It is ready, and must stay ready for this much longer.
    Hold(Duration),
    /// Wait for a change, or for this long if that is sooner.
    Wait(Option<Duration>),
    Fail,
    /// A failure that could heal has lasted for the grace period.
    GraceExpired(Duration),
}

/// Since when the object has been ready, or failing. Times are counted from the start of the wait.
#[derive(Debug, Default)]
pub struct WaitTimers {
    ready_since: Option<Duration>,
    failing_since: HashMap<FailureKey, Duration>,
}

/// A failure's category, pod and container. Each key has its own grace period.
type FailureKey = (ProblemCategory, Option<String>, Option<String>);

impl WaitTimers {
    /// Takes the latest verdict. Pass it every verdict, or it will miss a brief loss of readiness.
    ///
    /// `is_final` says that the object can no longer change, so that there is no stability to wait for.
    pub fn step(
        &mut self,
        verdict: &Verdict,
        options: &Options,
        now: Duration,
        is_final: bool,
    ) -> Step {
        let longest_failure = self.track_failures(verdict, now);
        if verdict.readiness == Readiness::Ready {
            let ready_for = now - *self.ready_since.get_or_insert(now);
            let left = options.stable.saturating_sub(ready_for);
            return if left.is_zero() || is_final { Step::Done } else { Step::Hold(left) };
        }
        self.ready_since = None;
        let has_failed = matches!(verdict.readiness, Readiness::Failed(_));
        if has_failed && (options.fail_fast || verdict.conclusive) {
            return Step::Fail;
        }
        match options.grace.filter(|_| options.fail_fast).zip(longest_failure) {
            Some((grace, lasted)) if lasted >= grace => Step::GraceExpired(grace),
            Some((grace, lasted)) => Step::Wait(Some(grace - lasted)),
            None => Step::Wait(None),
        }
    }

    /// How much longer a failure of the latest verdict must last before it draws a warning.
    pub fn quiet_period_left(&self, problem: &Problem, now: Duration) -> Duration {
        if !problem.usually_heals_soon() {
            return Duration::ZERO;
        }
        let since = self.failing_since.get(&failure_key(problem)).copied().unwrap_or(now);
        QUIET_PERIOD.saturating_sub(now.saturating_sub(since))
    }

    /// How long the oldest of the current failures has lasted.
    fn track_failures(&mut self, verdict: &Verdict, now: Duration) -> Option<Duration> {
        let failures = verdict.problems.iter().filter(|it| it.severity != Severity::Delay);
        let current: HashMap<_, _> = failures
            .map(failure_key)
            .map(|it| (it.clone(), self.failing_since.get(&it).copied().unwrap_or(now)))
            .collect();
        let longest = current.values().map(|since| now - *since).max();
        // A crash loop looks healthy each time that the container starts, so its start time is kept.
        // That counts only at the next crash, so a container that has recovered is not failed.
        self.failing_since.retain(|(category, ..), _| *category == ProblemCategory::Crash);
        self.failing_since.extend(current);
        longest
    }
}

fn failure_key(problem: &Problem) -> FailureKey {
    (problem.category, problem.pod.clone(), problem.container.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn verdict(state: &str) -> Verdict {
        let failing = |category, pod: &str| Verdict {
            problems: vec![Problem { pod: Some(pod.into()), ..Problem::healable(category, "") }],
            ..Readiness::Waiting(String::new()).into()
        };
        match state.split_once(' ').unwrap_or((state, "a")) {
            ("ready", _) => Readiness::Ready.into(),
            ("failed", _) => Readiness::Failed(String::new()).into(),
            ("deleted", _) => Verdict { conclusive: true, ..verdict("failed") },
            ("crashed", pod) => failing(ProblemCategory::Crash, pod),
            ("unschedulable", pod) => failing(ProblemCategory::Unschedulable, pod),
            _ => Readiness::Waiting(String::new()).into(),
        }
    }

    #[track_caller]
    fn check(options: Options, history: &[(u64, &str, Step)]) {
        let mut timers = WaitTimers::default();
        for (time, state, expected) in history {
            let step = timers.step(&verdict(state), &options, seconds(*time), false);
            assert_eq!(step, *expected, "{state} at {time}s");
        }
    }

    fn with_grace() -> Options {
        Options { grace: Some(seconds(10)), ..Options::default() }
    }

    fn left(count: u64) -> Step {
        Step::Wait(Some(seconds(count)))
    }

    #[test]
    fn a_lapse_starts_the_stable_period_again() {
        check(
            Options { stable: seconds(10), ..Options::default() },
            &[
                (0, "ready", Step::Hold(seconds(10))),
                (2, "waiting", Step::Wait(None)),
                (5, "ready", Step::Hold(seconds(10))),
                (14, "ready", Step::Hold(seconds(1))),
                (15, "ready", Step::Done),
            ],
        );
    }

    #[test]
    fn by_default_only_a_failure_that_cannot_heal_ends_the_wait() {
        let wait = Step::Wait(None);
        check(
            Options::default(),
            &[(0, "crashed", wait), (9999, "crashed", wait), (9999, "failed", Step::Fail)],
        );
    }

    #[test]
    fn without_fail_fast_only_a_conclusive_failure_ends_the_wait() {
        let wait = Step::Wait(None);
        check(
            Options { fail_fast: false, ..with_grace() },
            &[
                (0, "crashed", wait),
                (60, "crashed", wait),
                (61, "failed", wait),
                (62, "deleted", Step::Fail),
            ],
        );
    }

    #[test]
    fn a_crash_loop_uses_up_its_grace_across_restarts_but_not_while_running() {
        check(
            with_grace(),
            &[
                (1, "crashed", left(10)),
                (3, "running", Step::Wait(None)),
                (4, "crashed", left(7)),
                (30, "running", Step::Wait(None)),
                (31, "crashed", Step::GraceExpired(seconds(10))),
            ],
        );
    }

    #[test]
    fn short_failures_do_not_add_up() {
        check(
            with_grace(),
            &[
                (0, "unschedulable a", left(10)),
                (8, "unschedulable b", left(10)),
                (16, "waiting", Step::Wait(None)),
                (20, "unschedulable b", left(10)),
                (30, "unschedulable b", Step::GraceExpired(seconds(10))),
            ],
        );
    }
}
