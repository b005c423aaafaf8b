//! Reads a list of conditions, whether `True` is good (`Ready`) or bad (`Degraded`).

use super::Health;
use super::state_words::{Meaning, is_early_milestone, meaning, words};
use crate::readiness::fields::{boolean, number};
use k8s::object::{Json, text};

/// Types that sum up all the others, in order of preference.
const SUMMARIES: [&str; 4] = ["ready", "succeeded", "completed", "complete"];

/// Last words of types that say whether the present spec was reconciled. `Ready` may be left over from an earlier one.
const SYNC_WORDS: [&str; 4] = ["synced", "synchronized", "reconciled", "accepted"];

pub(super) struct Conditions<'a> {
    all: Vec<Condition<'a>>,
    generation: Option<i64>,
}

struct Condition<'a> {
    name: &'a str,
    fields: &'a Json,
}

impl<'a> Conditions<'a> {
    /// Takes the usual list, or a map keyed by type.
    pub fn of(status: &'a Json, generation: Option<i64>) -> Self {
        let all = match &status["conditions"] {
            Json::Array(list) => list
                .iter()
                .filter_map(|fields| Some(Condition { name: text(&fields["type"])?, fields }))
                .collect(),
            Json::Object(map) => {
                map.iter().map(|(name, fields)| Condition { name, fields }).collect()
            }
            _ => Vec::new(),
        };
        Self { all, generation }
    }

    /// Whether there is a `Ready` condition, which overrules weaker signs such as replica counts.
    pub fn has_ready(&self) -> bool {
        self.all.iter().any(|condition| condition.is("ready"))
    }

    /// The earlier generation that these conditions describe, if they do.
    pub fn stale_generation(&self) -> Option<i64> {
        let newest = || self.all.iter().filter_map(Condition::observed).max();
        let main = self.summary().or_else(|| {
            self.all
                .iter()
                .find(|condition| condition.is("available") || condition.is("programmed"))
        });
        main.and_then(Condition::observed)
            .or_else(newest)
            .filter(|observed| Some(*observed) < self.generation)
    }

    /// One finding for each condition that matters. Beside a summary such as `Ready`, a positive
    /// condition such as `BackupAvailable` is ignored, unless it is about syncing.
    pub fn findings(&self) -> Vec<Health> {
        let summary = self.summary();
        let matters = |condition: &&Condition| match condition.meaning() {
            Some(Meaning::Good) => summary.is_none() || condition.is_about_sync(),
            _ => condition.observed().is_none_or(|observed| Some(observed) >= self.generation),
        };
        summary
            .into_iter()
            .chain(self.all.iter().filter(matters))
            .filter_map(Condition::finding)
            .collect()
    }

    fn summary(&self) -> Option<&Condition<'a>> {
        SUMMARIES.iter().find_map(|name| self.all.iter().find(|condition| condition.is(name)))
    }
}

impl Condition<'_> {
    /// The type without a prefix such as `example.com/`.
    fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(self.name)
    }

    fn is(&self, name: &str) -> bool {
        self.short_name().eq_ignore_ascii_case(name)
    }

    fn is_about_sync(&self) -> bool {
        words(self.short_name()).last().is_some_and(|last| SYNC_WORDS.contains(&last.as_str()))
    }

    fn meaning(&self) -> Option<Meaning> {
        meaning(self.short_name())
    }

    fn observed(&self) -> Option<i64> {
        number(&self.fields["observedGeneration"])
    }

    fn finding(&self) -> Option<Health> {
        let reason = text(&self.fields["reason"]).and_then(meaning);
        let applies = boolean(&self.fields["status"]);
        match (self.meaning()?, applies) {
            (Meaning::Good, Some(true)) => {
                (!is_early_milestone(self.short_name())).then_some(Health::Ready)
            }
            (Meaning::Good, Some(false))
                if reason == Some(Meaning::Bad) || self.fields["severity"] == "Error" =>
            {
                Some(Health::Degraded(self.to_string()))
            }
            (Meaning::Good, _) => Some(Health::InProgress(self.to_string())),
            (Meaning::Bad, Some(true)) if self.is("stalled") => {
                Some(Health::Failed(self.to_string()))
            }
            (Meaning::Bad, Some(true)) => Some(Health::Degraded(self.to_string())),
            // Operators that copy the Deployment keep `Progressing` true when done, and set it false when stuck.
            (Meaning::Busy, Some(true)) if self.is("progressing") && self.is_done(reason) => None,
            (Meaning::Busy, Some(false)) if self.is("progressing") && self.is_stuck(reason) => {
                Some(Health::Degraded(self.to_string()))
            }
            (Meaning::Busy, Some(true)) => Some(Health::InProgress(self.to_string())),
            (Meaning::Bad | Meaning::Busy, _) => None,
        }
    }

    fn is_done(&self, reason: Option<Meaning>) -> bool {
        reason == Some(Meaning::Good)
            && self.fields["reason"] != "ReplicaSetUpdated"
            && self.fields["reason"] != "NewReplicaSetCreated"
    }

    fn is_stuck(&self, reason: Option<Meaning>) -> bool {
        reason == Some(Meaning::Bad) || self.fields["reason"] == "ProgressDeadlineExceeded"
    }
}

impl std::fmt::Display for Condition<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let status = match boolean(&self.fields["status"]) {
            Some(true) => "True",
            Some(false) => "False",
            None => text(&self.fields["status"]).unwrap_or("Unknown"),
        };
        write!(f, "{} is {status}", self.name)?;
        if let Some(reason) = text(&self.fields["reason"]) {
            write!(f, " ({reason})")?;
        }
        text(&self.fields["message"]).map_or(Ok(()), |message| write!(f, ": {}", message.trim()))
    }
}
