//! One run of the rules over one object: what they may ask, and where they leave what they notice.

use std::time::Duration;

use super::Readiness;
use super::related::{Answer, Event, Need, Probe, Query, Related, Relation, View};
use super::verdict::{Note, Problem, Trouble, Verdict};
use crate::object::Json;

/// Everything besides the object that a verdict depends on.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    pub related: &'a Related,
    /// The object as our write returned it. There is none when an object is only looked at.
    pub applied: Option<&'a Json>,
    pub waited: Duration,
    /// How long the status has been as it is.
    pub status_age: Duration,
    /// Whether it has been deleted, so that this is the last that was seen of it.
    pub gone: bool,
    pub has_status_subresource: bool,
}

impl<'a> Circumstances<'a> {
    /// For one look at an object that has had all the time it needs.
    pub fn at_rest(related: &'a Related) -> Self {
        Self {
            related,
            applied: None,
            waited: Duration::MAX,
            status_age: Duration::MAX,
            gone: false,
            has_status_subresource: true,
        }
    }
}

pub(super) struct Inquiry<'a> {
    pub given: Circumstances<'a>,
    pub verdict: Verdict,
}

impl<'a> Inquiry<'a> {
    pub fn new(given: Circumstances<'a>) -> Self {
        Self { given, verdict: Readiness::Ready.into() }
    }

    pub fn ask<T: View>(
        &mut self,
        need: Need,
        relation: Relation,
        key: &str,
    ) -> Answer<Vec<&'a T>> {
        let query = Query { relation, key: key.into() };
        let answer = self.given.related.find(&query);
        let noted = self.verdict.wants.entry(query).or_insert(need);
        *noted = need.min(*noted);
        answer
    }

    /// Asks for objects that the rule can do without.
    pub fn consult<T: View>(&mut self, need: Need, relation: Relation, key: &str) -> Vec<&'a T> {
        match self.ask(need, relation, key) {
            Answer::Found(found) => found,
            Answer::Pending | Answer::Unavailable(_) => Vec::new(),
        }
    }

    /// Asks for objects that the rule cannot do without. The error is the verdict until they are known.
    pub fn require<T: View>(
        &mut self,
        relation: Relation,
        key: &str,
    ) -> Result<Vec<&'a T>, Readiness> {
        let kind = relation.gvk().kind;
        match self.ask(Need::Decide, relation, key) {
            Answer::Found(found) => Ok(found),
            Answer::Pending => Err(Readiness::Waiting(format!("reading {kind} objects"))),
            Answer::Unavailable(why) => {
                self.report(Problem::healable(Trouble::Unreadable, why));
                Err(Readiness::Waiting(format!("cannot read the {kind} objects that would tell")))
            }
        }
    }

    /// The warning events about the object with this UID, newest first.
    pub fn warnings(&mut self, uid: &str) -> Vec<&'a Event> {
        let mut events: Vec<&Event> = self.consult(Need::Detail, Relation::Warnings, uid);
        events.sort_by_key(|event| std::cmp::Reverse(event.last_seen));
        events
    }

    /// The result of connecting, once there is one.
    pub fn probe(&mut self, probe: Probe) -> Option<&'a Result<(), String>> {
        let probed = self.given.related.probed.as_ref().filter(|(last, _)| *last == probe);
        self.verdict.probe = Some(probe);
        probed.map(|(_, result)| result)
    }

    pub fn has_waited(&mut self, time: Duration) -> bool {
        self.has_passed(time, self.given.waited)
    }

    pub fn status_has_stood(&mut self, time: Duration) -> bool {
        self.has_passed(time, self.given.status_age)
    }

    fn has_passed(&mut self, time: Duration, elapsed: Duration) -> bool {
        let left = time.saturating_sub(elapsed);
        if !left.is_zero() {
            self.verdict.review_in = Some(self.verdict.review_in.map_or(left, |it| it.min(left)));
        }
        left.is_zero()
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
