//! Judges an object under the user's options.

use std::time::Duration;

use super::Readiness;
use super::custom::{self, Health};
use super::diagnosis::report_latest_warning;
use super::inquiry::{Circumstances, Inquiry};
use super::rules::{self, Rule, Rules};
use super::verdict::{Problem, Severity, Trouble, Verdict};
use crate::expression::{Expression, Outcome};
use crate::kinds;
use crate::object::{Gvk, Json, Object};
use crate::options::Options;

/// How long `PULUMI_K8S_AWAIT_ALL` gives a controller to write a first status.
const FIRST_STATUS_WAIT: Duration = Duration::from_secs(10);

/// The verdict on one object. It depends on nothing but the arguments.
///
/// `stableSeconds`, `graceSeconds` and `failFast` are about a series of verdicts: see [`Patience`](super::Patience).
pub fn judge(object: &Json, options: &Options, given: Circumstances) -> Verdict {
    let gvk = object.gvk().unwrap_or_else(|| Gvk::new("", ""));
    if !is_awaited(&gvk, object, options) {
        return Readiness::Ready.into();
    }
    let mut case = Case { object, rules: rules::of(&gvk), gvk, inquiry: Inquiry::new(given) };
    let readiness = case.decide(options);
    let mut verdict = Verdict { readiness, ..case.inquiry.verdict };
    if verdict.readiness == Readiness::Ready {
        verdict.problems.clear();
    }
    verdict.problems.sort_by_key(|problem| (problem.severity, problem.trouble));
    verdict
}

/// Whether anything about the object could hold or fail a wait.
pub fn is_awaited(gvk: &Gvk, object: &Json, options: &Options) -> bool {
    let rules = rules::of(gvk);
    let by_default = match gvk.group_kind() {
        ("", "Secret") => object["type"] == "kubernetes.io/service-account-token",
        ("", "Service") => object["spec"]["type"] == "LoadBalancer",
        _ if rules.ready.is_some() => !rules.on_request || options.await_all,
        _ => options.await_all && !kinds::is_built_in(gvk),
    };
    !options.skip_await
        && (by_default || !options.wait_for.is_empty() || !options.fail_when.is_empty())
}

/// Whether it is a Job or a Pod that has ended, so that its status will not change again.
pub fn has_finished(object: &Json) -> bool {
    object.gvk().is_some_and(|gvk| rules::has_finished(&gvk, object))
}

struct Case<'a, 'b> {
    object: &'a Json,
    gvk: Gvk,
    rules: Rules,
    inquiry: Inquiry<'b>,
}

impl Case<'_, '_> {
    fn decide(&mut self, options: &Options) -> Readiness {
        if let Some(failure) = options.fail_when.iter().find_map(|it| self.fails_on(it)) {
            // This is for the explanation.
            self.own_rule();
            return self.conclude(failure);
        }
        let readiness = match &options.wait_for[..] {
            [] => self.by_default(options),
            expressions => self.all_of(expressions),
        };
        let is_leaving = self.inquiry.given.gone || self.object.is_being_deleted();
        match readiness {
            Readiness::Failed(_) => {
                self.inquiry.verdict.conclusive |= is_leaving;
                readiness
            }
            // An object may be removed because it is done, which the user's expression can say too.
            Readiness::Ready if has_finished(self.object) => readiness,
            Readiness::Ready if is_about_fields(options) && options.stable.is_zero() => readiness,
            _ if is_leaving => self.left(options, readiness),
            _ => readiness,
        }
    }

    fn left(&mut self, options: &Options, last: Readiness) -> Readiness {
        let is_job = self.gvk.group_kind() == ("batch", "Job") && !is_about_fields(options);
        let by_events = is_job.then(|| rules::vanished_job(self.object, &mut self.inquiry));
        if let Some(readiness) = by_events.flatten() {
            self.inquiry.verdict.conclusive = true;
            return readiness;
        }
        let what = if self.inquiry.given.gone { "it was deleted" } else { "it is being deleted" };
        self.conclude(match last {
            Readiness::Waiting(reason) => format!("{what} (last seen: {reason})"),
            _ => what.into(),
        })
    }

    fn conclude(&mut self, failure: String) -> Readiness {
        self.inquiry.verdict.conclusive = true;
        Readiness::Failed(failure)
    }

    fn fails_on(&mut self, expression: &Expression) -> Option<String> {
        match expression.evaluate(self.object)? {
            Outcome::Holds(seen) => Some(format!("failWhen {expression} holds: {seen}")),
            Outcome::Invalid(why) => Some(format!("failWhen {expression} does not fit it: {why}")),
            Outcome::NotYet(_) => None,
        }
    }

    fn by_default(&mut self, options: &Options) -> Readiness {
        if self.rules.ready.is_some() {
            let applies = !self.rules.on_request || options.await_all;
            return if applies { self.own_rule() } else { Readiness::Ready };
        }
        if !options.await_all || !self.inquiry.given.has_status_subresource {
            return Readiness::Ready;
        }
        let is_silent =
            self.is_custom() && matches!(custom::health(self.object), Health::Silent(_));
        if is_silent && self.inquiry.has_waited(FIRST_STATUS_WAIT) {
            self.inquiry.warn(
                "it has no status that tells, so it is taken to be ready; set waitFor: ready to wait for one".into(),
            );
            return Readiness::Ready;
        }
        self.own_rule()
    }

    fn is_custom(&self) -> bool {
        self.rules.ready.is_none() && !kinds::is_built_in(&self.gvk)
    }

    fn own_rule(&mut self) -> Readiness {
        let readiness = match self.rules.ready {
            Some(rule) => rule(self.object, &mut self.inquiry),
            None if self.is_custom() => self.custom_rule(),
            None => Readiness::Ready,
        };
        let is_fatal = |problem: &Problem| problem.severity == Severity::Fatal;
        match readiness {
            Readiness::Waiting(reason) if self.inquiry.verdict.problems.iter().any(is_fatal) => {
                Readiness::Failed(reason)
            }
            _ => readiness,
        }
    }

    fn custom_rule(&mut self) -> Readiness {
        let readiness = match custom::health(self.object) {
            Health::Ready => return Readiness::Ready,
            Health::Silent(reason) | Health::Working(reason) => Readiness::Waiting(reason),
            Health::Troubled(reason) => {
                self.inquiry.report(Problem::healable(Trouble::Other, reason));
                Readiness::Waiting("its controller reports a failure".into())
            }
            Health::Failed(reason) => Readiness::Failed(reason),
        };
        report_latest_warning(&mut self.inquiry, self.object);
        readiness
    }

    fn all_of(&mut self, expressions: &[Expression]) -> Readiness {
        // The keywords all build on the kind's own rule, which must run only once.
        let has_keyword = expressions.iter().any(is_keyword);
        let own = if has_keyword { self.own_rule() } else { Readiness::Ready };
        let mut unmet: Vec<String> = Vec::new();
        for expression in expressions {
            match self.meets(expression, &own) {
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

    fn meets(&mut self, expression: &Expression, own: &Readiness) -> Readiness {
        match expression {
            Expression::Ready => own.clone(),
            Expression::Endpoints => {
                self.beyond(own, self.rules.endpoints, "endpoints is for a Service or an Ingress")
            }
            Expression::Reachable => {
                self.beyond(own, self.rules.reachable, "reachable is for a Service or an Ingress")
            }
            Expression::ContainersReady => match self.rules.containers_ready {
                None => self.conclude("waitFor: containersReady is for a Pod or a workload".into()),
                Some(holds)
                    if *own != Readiness::Ready && holds(self.object, &mut self.inquiry) =>
                {
                    Readiness::Ready
                }
                Some(_) => own.clone(),
            },
            _ => match expression.evaluate(self.object) {
                Some(Outcome::NotYet(seen)) => {
                    Readiness::Waiting(format!("waiting for {expression}: {seen}"))
                }
                Some(Outcome::Invalid(why)) => {
                    self.conclude(format!("waitFor {expression} does not fit it: {why}"))
                }
                Some(Outcome::Holds(_)) | None => Readiness::Ready,
            },
        }
    }

    fn beyond(&mut self, own: &Readiness, rule: Option<Rule>, misuse: &str) -> Readiness {
        match rule {
            None => self.conclude(format!("waitFor: {misuse}")),
            Some(rule) if *own == Readiness::Ready => rule(self.object, &mut self.inquiry),
            Some(_) => own.clone(),
        }
    }

    /// The user's expressions replace the kind's rule, but what that rule sees may be why they don't hold.
    fn explain_unmet(&mut self, reasons: String) -> Readiness {
        let own = self.own_rule();
        self.inquiry.verdict.notes.clear();
        match own {
            Readiness::Failed(why) if has_finished(self.object) => {
                return Readiness::Failed(format!("{why}; it was {reasons}"));
            }
            // They may be waiting for this very failure, or for something that comes in spite of it.
            Readiness::Failed(why) => {
                self.inquiry.report(Problem::healable(Trouble::Other, why));
            }
            _ => {}
        }
        Readiness::Waiting(reasons)
    }
}

fn is_keyword(expression: &Expression) -> bool {
    !matches!(expression, Expression::Condition(_) | Expression::JsonPath(_) | Expression::Cel(_))
}

fn is_about_fields(options: &Options) -> bool {
    !options.wait_for.is_empty() && !options.wait_for.iter().any(is_keyword)
}
