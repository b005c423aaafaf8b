//! Combines the rule of an object's kind with the user's `waitFor` and `failWhen`.

use std::time::Duration;

use super::Readiness;
use super::custom::{self, Health};
use super::diagnosis::report_latest_warning;
use super::evaluation::{Context, Evaluation};
use super::fields::is_true;
use super::like_helm;
use super::rules::{self, Awaited, KindRules, Rule};
use super::verdict::{Problem, ProblemCategory, Severity, Verdict};
use crate::expression::{Expression, Outcome};
use crate::options::Options;
use k8s::kinds;
use k8s::object::{Gvk, Json, Object};
use k8s::text::Foreign;

/// How long `PULUMI_K8S_AWAIT_ALL` gives a controller to write a status that tells.
const FIRST_STATUS_WAIT: Duration = Duration::from_secs(10);

/// The verdict on one object. It depends on nothing but the arguments.
///
/// `stableSeconds`, `graceSeconds` and `failFast` are about a series of verdicts: see [`WaitTimers`](super::WaitTimers).
pub fn judge(object: &Json, options: &Options, context: Context) -> Verdict {
    let gvk = object.gvk().unwrap_or_else(|| Gvk::new("", ""));
    if !is_awaited(&gvk, object, options) {
        return Readiness::Ready.into();
    }
    let mut judge =
        Judge { object, rules: rules::of(&gvk), gvk, evaluation: Evaluation::new(context) };
    let readiness = judge.decide(options);
    let mut verdict = Verdict { readiness, ..judge.evaluation.verdict };
    if verdict.readiness == Readiness::Ready {
        verdict.problems.clear();
    }
    verdict.problems.sort_by_key(|problem| (problem.severity, problem.category));
    verdict
}

/// Whether anything about the object could delay or fail a wait.
pub fn is_awaited(gvk: &Gvk, object: &Json, options: &Options) -> bool {
    let by_default = match rules::of(gvk).map(|rules| rules.awaited) {
        Some(Awaited::Always) => true,
        Some(Awaited::If(applies)) => applies(object),
        Some(Awaited::OnRequest) => options.await_all,
        None => options.await_all && !kinds::is_built_in(gvk),
    };
    !options.skip_await
        && (by_default || !options.wait_for.is_empty() || !options.fail_when.is_empty())
}

/// Whether it is a Job or a Pod that has ended, so that its status will not change again.
pub fn has_finished(object: &Json) -> bool {
    object.gvk().and_then(|gvk| rules::of(&gvk)).is_some_and(|rules| (rules.has_finished)(object))
}

/// Whether it is a Job or a Pod that has ended well.
pub fn has_succeeded(object: &Json) -> bool {
    has_finished(object)
        && (is_true(object, "Complete") || object["status"]["phase"] == "Succeeded")
}

/// The state of one call of [`judge`].
struct Judge<'a, 'b> {
    object: &'a Json,
    gvk: Gvk,
    rules: Option<&'static KindRules>,
    evaluation: Evaluation<'b>,
}

impl Judge<'_, '_> {
    fn decide(&mut self, options: &Options) -> Readiness {
        if let Some(failure) = options.fail_when.iter().find_map(|it| self.check_fail_when(it)) {
            // The kind's rule is run only for the problems that it reports, which may explain the failure.
            self.run_kind_rule();
            return self.fail_conclusively(failure);
        }
        let readiness = match &options.wait_for[..] {
            [] => self.judge_without_wait_for(options),
            expressions => self.judge_wait_for(expressions),
        };
        let is_deleted = self.evaluation.context.gone || self.object.is_being_deleted();
        match readiness {
            Readiness::Failed(_) => {
                self.evaluation.verdict.conclusive |= is_deleted;
                readiness
            }
            // An object may be deleted because it is done, so deletion doesn't fail one that has finished
            // or whose fields already satisfy `waitFor`.
            Readiness::Ready if has_finished(self.object) => readiness,
            Readiness::Ready if waits_only_for_fields(options) && options.stable.is_zero() => {
                readiness
            }
            _ if is_deleted => self.judge_deleted(options, readiness),
            _ => readiness,
        }
    }

    /// For an object that is gone or terminating. `last` is its readiness apart from that.
    fn judge_deleted(&mut self, options: &Options, last: Readiness) -> Readiness {
        if let Some(rules) = self.rules
            && !waits_only_for_fields(options)
            && let Some(readiness) = (rules.after_deletion)(self.object, &mut self.evaluation)
        {
            self.evaluation.verdict.conclusive = true;
            return readiness;
        }
        let what =
            if self.evaluation.context.gone { "it was deleted" } else { "it is being deleted" };
        self.fail_conclusively(match last {
            Readiness::Waiting(reason) => format!("{what} (last seen: {reason})"),
            _ => what.into(),
        })
    }

    /// Fails in a way that ends the wait even under `failFast: false`.
    fn fail_conclusively(&mut self, failure: String) -> Readiness {
        self.evaluation.verdict.conclusive = true;
        Readiness::Failed(failure)
    }

    /// What an expression saw is a controller's text.
    fn evaluate(&self, expression: &Expression) -> Option<Outcome> {
        let mut outcome = self.evaluation.outcome(expression, self.object)?;
        let (Outcome::Holds(seen) | Outcome::NotYet(seen) | Outcome::Invalid(seen)) = &mut outcome;
        *seen = self.evaluation.show(&seen.as_str().into());
        Some(outcome)
    }

    fn check_fail_when(&mut self, expression: &Expression) -> Option<String> {
        match self.evaluate(expression)? {
            Outcome::Holds(seen) => Some(format!("failWhen {expression} holds: {seen}")),
            Outcome::Invalid(why) => {
                Some(format!("failWhen {expression} cannot be evaluated: {why}"))
            }
            Outcome::NotYet(_) => None,
        }
    }

    fn judge_without_wait_for(&mut self, options: &Options) -> Readiness {
        if let Some(rules) = self.rules {
            let applies = !matches!(rules.awaited, Awaited::OnRequest) || options.await_all;
            return match applies {
                true if options.uses_helm_readiness && !options.await_all => {
                    self.run_kind_rule_like_helm()
                }
                true => self.run_kind_rule(),
                false => Readiness::Ready,
            };
        }
        if !options.await_all {
            return Readiness::Ready;
        }
        let warning = match self.is_custom().then(|| custom::health(self.object)) {
            Some(Health::Unknown(_)) => {
                "its status does not say whether it is ready, so it counts as ready. To keep waiting, set waitFor: ready".into()
            }
            Some(Health::Doubtful(reason)) => {
                let reason = self.evaluation.show(&reason.into());
format!("{reason}. It counts as ready anyway. To keep waiting, set waitFor: ready")
            }
            Some(Health::Suspended(why)) => {
                return self.evaluation.ready_because(self.evaluation.show(&why.into()));
            }
            _ => return self.run_kind_rule(),
        };
        // Most kinds without a status subresource never get a status.
        if !self.evaluation.context.has_status_subresource {
            return Readiness::Ready;
        }
        if self.evaluation.has_waited(FIRST_STATUS_WAIT) {
            self.evaluation.warn(warning);
            return Readiness::Ready;
        }
        self.run_kind_rule()
    }

    fn is_custom(&self) -> bool {
        self.rules.is_none() && !kinds::is_built_in(&self.gvk)
    }

    fn run_kind_rule(&mut self) -> Readiness {
        let readiness = match self.rules {
            Some(rules) => (rules.ready)(self.object, &mut self.evaluation),
            None if self.is_custom() => self.run_custom_resource_rule(),
            None => Readiness::Ready,
        };
        let is_fatal = |problem: &Problem| problem.severity == Severity::Fatal;
        match readiness {
            Readiness::Waiting(reason) if self.evaluation.verdict.problems.iter().any(is_fatal) => {
                Readiness::Failed(reason)
            }
            _ => readiness,
        }
    }

    fn run_kind_rule_like_helm(&mut self) -> Readiness {
        let readiness = self.run_kind_rule();
        let has_fatal_problem =
            self.evaluation.verdict.problems.iter().any(|it| it.severity == Severity::Fatal);
        let problems = &self.evaluation.verdict.problems;
        let has_obstacle =
            problems.iter().any(|problem| problem.category != ProblemCategory::Progress);
        match (readiness, like_helm::passes(&self.gvk, self.object)) {
            (Readiness::Ready, _) => Readiness::Ready,
            (failed @ Readiness::Failed(_), _) if self.gvk.kind == "Job" => failed,
            // A healthy rollout is often in this state for a moment, and nobody needs to hear of that.
            (_, Some(like_helm::ENOUGH)) if !has_obstacle => Readiness::Ready,
            (_, Some(why)) => self.evaluation.ready_because(why),
            // Helm waits on past a `progressDeadlineSeconds`.
            (Readiness::Failed(why), None)
                if self.gvk.kind == "Deployment" && !has_fatal_problem =>
            {
                Readiness::Waiting(why)
            }
            (readiness, None) => readiness,
        }
    }

    fn run_custom_resource_rule(&mut self) -> Readiness {
        let secrets = self.evaluation.context.secrets;
        let show = |reason: String| Foreign::from(reason).show(secrets);
        let applied = self.evaluation.context.applied.unwrap_or(self.object);
        let readiness = match custom::health(self.object) {
            Health::Ready => return Readiness::Ready,
            Health::Suspended(why) if custom::asks_for_suspension(applied) => {
                return self.evaluation.ready_because(show(why));
            }
            Health::Suspended(_) => Readiness::Waiting("somebody else has suspended it".into()),
            Health::Unknown(reason) | Health::Doubtful(reason) => {
                Readiness::Waiting(show(custom::with_advice(reason, self.object)))
            }
            Health::InProgress(reason) => Readiness::Waiting(show(reason)),
            Health::Degraded(reason) => {
                self.evaluation.report(Problem::healable(ProblemCategory::Other, show(reason)));
                Readiness::Waiting("its controller reports a failure".into())
            }
            Health::Failed(reason) => Readiness::Failed(show(reason)),
        };
        report_latest_warning(&mut self.evaluation, self.object);
        readiness
    }

    fn judge_wait_for(&mut self, expressions: &[Expression]) -> Readiness {
        // The keywords all build on the kind's own rule, which must run only once.
        let has_keyword = expressions.iter().any(is_keyword);
        let by_kind = if has_keyword { self.run_kind_rule() } else { Readiness::Ready };
        let mut unmet: Vec<String> = Vec::new();
        for expression in expressions {
            match self.judge_expression(expression, &by_kind) {
                Readiness::Ready => {}
                Readiness::Waiting(reason) if unmet.contains(&reason) => {}
                Readiness::Waiting(reason) => unmet.push(reason),
                failed => return failed,
            }
        }
        match unmet.join("; ") {
            reasons if reasons.is_empty() => Readiness::Ready,
            reasons if has_keyword => Readiness::Waiting(reasons),
            reasons => self.explain_unmet(reasons),
        }
    }

    fn judge_expression(&mut self, expression: &Expression, by_kind: &Readiness) -> Readiness {
        match expression {
            Expression::Ready => by_kind.clone(),
            Expression::Endpoints => self.run_after_ready(
                by_kind,
                self.rules.and_then(|rules| rules.endpoints),
                "endpoints is for a Service or an Ingress",
            ),
            Expression::Reachable => self.run_after_ready(
                by_kind,
                self.rules.and_then(|rules| rules.reachable),
                "reachable is for a Service or an Ingress",
            ),
            Expression::ContainersReady => {
                match self.rules.and_then(|rules| rules.containers_ready) {
                    None => self.fail_conclusively(
                        "waitFor: containersReady is for a Pod or a workload".into(),
                    ),
                    Some(holds)
                        if *by_kind != Readiness::Ready
                            && holds(self.object, &mut self.evaluation) =>
                    {
                        Readiness::Ready
                    }
                    Some(_) => by_kind.clone(),
                }
            }
            _ => match self.evaluate(expression) {
                Some(Outcome::NotYet(seen)) => {
                    Readiness::Waiting(format!("waiting for {expression}: {seen}"))
                }
                Some(Outcome::Invalid(why)) => self
                    .fail_conclusively(format!("waitFor {expression} cannot be evaluated: {why}")),
                Some(Outcome::Holds(_)) | None => Readiness::Ready,
            },
        }
    }

    /// Runs the rule of a keyword that asks for more than `ready`. `misuse` is for a kind that has none.
    fn run_after_ready(
        &mut self,
        by_kind: &Readiness,
        rule: Option<Rule>,
        misuse: &str,
    ) -> Readiness {
        match rule {
            None => self.fail_conclusively(format!("waitFor: {misuse}")),
            Some(rule) if *by_kind == Readiness::Ready => rule(self.object, &mut self.evaluation),
            Some(_) => by_kind.clone(),
        }
    }

    /// The user's expressions replace the kind's rule, but what that rule sees may be why they don't hold.
    fn explain_unmet(&mut self, reasons: String) -> Readiness {
        let by_kind = self.run_kind_rule();
        self.evaluation.verdict.notes.clear();
        match by_kind {
            Readiness::Failed(why) if has_finished(self.object) => {
                return Readiness::Failed(format!("{why}; it was {reasons}"));
            }
            // The expressions may be waiting for this failure, or may come to hold in spite of it.
            Readiness::Failed(why) => {
                self.evaluation.report(Problem::healable(ProblemCategory::Other, why));
            }
            _ => {}
        }
        Readiness::Waiting(reasons)
    }
}

fn is_keyword(expression: &Expression) -> bool {
    !matches!(expression, Expression::Condition(_) | Expression::JsonPath(_) | Expression::Cel(_))
}

pub(super) fn waits_only_for_fields(options: &Options) -> bool {
    !options.wait_for.is_empty() && !options.wait_for.iter().any(is_keyword)
}
