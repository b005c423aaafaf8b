//! What a rule works with: it queries related objects here, and records problems and notes.

use std::time::Duration;

use super::Readiness;
use super::related::{
    Answer, Event, FromSummary, Pod, Probe, ProbeError, Purpose, Query, Related, Relation,
    ReplicaSet,
};
use super::verdict::{Note, Problem, ProblemCategory, Verdict};
use crate::expression::{Expression, Outcome};
use k8s::object::{Json, Object};
use k8s::selector;
use k8s::text::{Foreign, Secrets};

/// Everything besides the object that a verdict depends on.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub related: &'a Related,
    /// What to mask in the words of controllers and pods.
    pub secrets: &'a Secrets,
    /// The object as our write returned it. It is `None` when there was no write, as in a refresh.
    pub applied: Option<&'a Json>,
    pub waited: Duration,
    /// How long ago the status last changed.
    pub status_age: Duration,
    /// Whether it has been deleted, so that the object being judged is its last known state.
    pub gone: bool,
    pub has_status_subresource: bool,
    /// The expressions that the caller has evaluated on this object. The rules evaluate any other.
    pub evaluated: &'a [(Expression, Outcome)],
}

impl<'a> Context<'a> {
    /// For judging an object once, outside a wait. Any time that a rule would allow counts as passed.
    pub fn without_wait(related: &'a Related) -> Self {
        Self {
            related,
            secrets: Secrets::none(),
            applied: None,
            waited: Duration::MAX,
            status_age: Duration::MAX,
            gone: false,
            has_status_subresource: true,
            evaluated: &[],
        }
    }
}

/// One run of the rules over one object, and the verdict that it builds up.
pub(super) struct Evaluation<'a> {
    pub context: Context<'a>,
    pub verdict: Verdict,
}

impl<'a> Evaluation<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, verdict: Readiness::Ready.into() }
    }

    /// Returns what is known so far, and records the query so that the wait loop fetches the answer.
    pub fn query<T: FromSummary>(
        &mut self,
        purpose: Purpose,
        relation: Relation,
        key: &str,
    ) -> Answer<Vec<&'a T>> {
        self.query_among(purpose, relation, key, None)
    }

    /// The same for pods and ReplicaSets, which the server can select only by their labels.
    pub fn query_among<T: FromSummary>(
        &mut self,
        purpose: Purpose,
        relation: Relation,
        key: &str,
        labels: Option<String>,
    ) -> Answer<Vec<&'a T>> {
        let query = Query { relation, key: key.into(), labels };
        let answer = self.context.related.find(&query);
        let noted = self.verdict.queries.entry(query).or_insert(purpose);
        *noted = purpose.min(*noted);
        answer
    }

    /// The pods of a workload whose controller has the UID `owner`: its own, or that of its ReplicaSet.
    pub fn pods(&mut self, purpose: Purpose, workload: &Json, owner: &str) -> Answer<Vec<&'a Pod>> {
        self.query_among(purpose, Relation::Pods, owner, selector::of_workload(workload))
    }

    pub fn replica_sets(
        &mut self,
        purpose: Purpose,
        deployment: &Json,
    ) -> Answer<Vec<&'a ReplicaSet>> {
        let (uid, labels) =
            (deployment.uid().unwrap_or_default(), selector::of_workload(deployment));
        self.query_among(purpose, Relation::ReplicaSets, uid, labels)
    }

    /// For objects that the rule cannot do without. The error is what it should return while they are unknown.
    pub fn query_required<T: FromSummary>(
        &mut self,
        relation: Relation,
        key: &str,
    ) -> Result<Vec<&'a T>, Readiness> {
        let kind = relation.gvk().kind;
        match self.query(Purpose::Decide, relation, key) {
            Answer::Found(found) => Ok(found),
            Answer::Pending => Err(Readiness::Waiting(format!("reading {kind} objects"))),
            Answer::Unavailable(why) => {
                self.report(Problem::healable(ProblemCategory::Unreadable, why));
                Err(Readiness::Waiting(format!(
                    "cannot read the {kind} objects that show whether it is ready"
                )))
            }
        }
    }

    /// The warning events about the object with this UID, newest first.
    pub fn warnings(&mut self, uid: &str) -> Vec<&'a Event> {
        let mut events: Vec<&Event> =
            self.query(Purpose::Detail, Relation::Warnings, uid).or_empty();
        events.sort_by_key(|event| std::cmp::Reverse(event.last_seen));
        events
    }

    /// `None` for a keyword.
    pub fn outcome(&self, expression: &Expression, object: &Json) -> Option<Outcome> {
        let known = self.context.evaluated.iter().find(|(it, _)| it == expression);
        known.map(|(_, outcome)| outcome.clone()).or_else(|| expression.evaluate(object))
    }

    /// Asks the wait loop to run a probe, and returns the result once there is one.
    pub fn probe(&mut self, probe: Probe) -> Option<&'a Result<(), ProbeError>> {
        let probed = self.context.related.probed.as_ref().filter(|(last, _)| *last == probe);
        self.verdict.probe = Some(probe);
        probed.map(|(_, result)| result)
    }

    pub fn has_waited(&mut self, time: Duration) -> bool {
        self.has_passed(time, self.context.waited)
    }

    pub fn status_unchanged_for(&mut self, time: Duration) -> bool {
        self.has_passed(time, self.context.status_age)
    }

    /// If the time has not passed yet, this asks to be judged again when it has.
    fn has_passed(&mut self, time: Duration, elapsed: Duration) -> bool {
        let left = time.saturating_sub(elapsed);
        if !left.is_zero() {
            self.verdict.recheck_after =
                Some(self.verdict.recheck_after.map_or(left, |it| it.min(left)));
        }
        left.is_zero()
    }

    /// Foreign text, as a verdict may hold it.
    pub fn show(&self, text: &Foreign) -> String {
        text.show(self.context.secrets)
    }

    pub fn report(&mut self, problem: Problem) {
        self.verdict.problems.push(problem);
    }

    pub fn warn(&mut self, text: String) {
        self.note(Note::Warning(text));
    }

    /// Ready, because there is nothing to wait for.
    pub fn ready_because(&mut self, why: impl Into<String>) -> Readiness {
        self.note(Note::Info(why.into()));
        Readiness::Ready
    }

    fn note(&mut self, note: Note) {
        if !self.verdict.notes.contains(&note) {
            self.verdict.notes.push(note);
        }
    }
}
