//! Puts a verdict into words: a status line, a warning, or the final error.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use super::Readiness;
use super::causes::message_first;
use super::status_line::StatusLine;
use super::verdict::{LogSource, Problem, ProblemCategory, Severity, Verdict};
use crate::pulumi::redact::Redactor;
use crate::suggest::some_of;
use k8s::object::ObjectRef;
use k8s::text::{Foreign, command};

/// Only so many different problems are shown, and only their logs are fetched.
const MAX_GROUPS: usize = 3;
const MAX_NAMES: usize = 3;
const MAX_LINE_LENGTH: usize = 500;
const MAX_LOG_LINES: usize = 10;

pub type Logs = HashMap<LogSource, Foreign>;

/// How a wait ended without success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Failed,
    GraceExpired(Duration),
    TimedOut(Duration),
    Cancelled,
    /// The object was judged once, without a wait.
    Unready,
}

/// Pods that have the same problem.
#[derive(Debug)]
pub struct ProblemGroup<'a> {
    pub first: &'a Problem,
    all: Vec<&'a Problem>,
}

impl ProblemGroup<'_> {
    /// Identifies a warning, so that it is not repeated when more pods fail or the wording changes.
    pub fn warning_key(&self) -> (ProblemCategory, Option<String>) {
        (self.first.category, self.first.container.clone())
    }

    pub fn is_failure(&self) -> bool {
        self.first.severity != Severity::Delay
    }

    pub fn problems(&self) -> &[&Problem] {
        &self.all
    }

    /// Where the problem is, in a few words, such as `container "web" of Pod a and 3 more`.
    fn place(&self, object: &ObjectRef) -> Option<String> {
        let more = match self.all.len() - 1 {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let container = self.first.container.as_ref().map(|name| format!("container \"{name}\""));
        let pods = match (&self.first.node, &self.first.pod) {
            (Some(node), _) => format!("the pod on node {node}{more}"),
            (None, Some(pod)) if object.gvk.kind != "Pod" => format!("Pod {pod}{more}"),
            _ => return container,
        };
        Some(container.map_or(pods.clone(), |container| format!("{container} of {pods}")))
    }

    /// The owner chain below the awaited object, such as `ReplicaSet api-7d9c > Pods a, b and 3 more`.
    fn subject(&self, object: &ObjectRef) -> Option<String> {
        let listed = |noun: &str, names: Vec<&str>| match names.len() {
            0 => None,
            1 => Some(format!("{noun} {}", names[0])),
            _ => Some(format!("{noun}s {}", some_of(&names, MAX_NAMES))),
        };
        let pods = self.all.iter().filter_map(|it| it.pod.as_deref());
        let pods = listed("Pod", pods.filter(|_| object.gvk.kind != "Pod").collect());
        let nodes = listed("node", self.all.iter().filter_map(|it| it.node.as_deref()).collect());
        let set = self.first.replica_set.as_ref().map(|name| format!("ReplicaSet {name}"));
        let chain = set.into_iter().chain(pods).reduce(|set, pods| format!("{set} > {pods}"))?;
        Some(nodes.into_iter().fold(chain, |chain, nodes| format!("{chain} on {nodes}")))
    }
}

impl Verdict {
    /// The problems that a message shows, worst first.
    pub fn groups(&self) -> Vec<ProblemGroup<'_>> {
        let mut groups: Vec<ProblemGroup> = Vec::new();
        for problem in &self.problems {
            match groups.iter().position(|group| group.first.cause == problem.cause) {
                Some(index) => groups[index].all.push(problem),
                None if groups.len() < MAX_GROUPS => {
                    groups.push(ProblemGroup { first: problem, all: vec![problem] });
                }
                None => {}
            }
        }
        groups
    }
}

pub struct Report<'a> {
    pub object: &'a ObjectRef,
    pub verdict: &'a Verdict,
    pub logs: &'a Logs,
    /// It runs before a text is cut, since part of a secret would not be found.
    pub redactor: &'a Redactor,
}

impl Report<'_> {
    /// The status line: the worst cause if there is one, and then what is still missing.
    pub fn status(&self) -> StatusLine {
        let reason = message_first(&self.reason());
        let groups = self.verdict.groups();
        let Some(group) = groups.first() else { return StatusLine::progress(reason) };
        let summary = self.summary(group);
        let line = if group.first.category == ProblemCategory::Progress {
            StatusLine::progress(reason).with_details([summary])
        } else {
            StatusLine::cause(group.first.severity, &summary).with_details([reason])
        };
        line.with_details(group.place(self.object))
    }

    /// The cause in a few words. For a container that has crashed, its last words follow.
    fn summary(&self, group: &ProblemGroup) -> String {
        let summary = match &group.first.summary {
            Some(summary) => self.line(summary),
            None => message_first(&self.line(&group.first.cause)),
        };
        match self.last_output(group) {
            Some(output) if !output.contains(&summary) => format!("{summary}: {output}"),
            _ => summary,
        }
    }

    /// The last line of a failed container's termination message, or else of its log.
    fn last_output(&self, group: &ProblemGroup) -> Option<String> {
        let output = group.first.termination_message.as_ref().or(self.log(group))?;
        if group.is_failure() { self.tail(output).pop() } else { None }
    }

    /// What is still missing, and the root cause in full.
    pub fn explanation(&self) -> String {
        let mut status = self.reason();
        if let Some(group) = self.verdict.groups().first() {
            let _ = write!(status, "; {}", self.headline(group));
            if let Some(line) = self.last_output(group) {
                let _ = write!(status, ": {line}");
            }
        }
        status
    }

    /// For a failure that does not end the wait, or not yet. Its first line has the cause, since
    /// that is all that a terminal shows until the update ends.
    pub fn warning(&self, group: &ProblemGroup, grace: Option<Duration>) -> String {
        let outlook = match grace {
            _ if group.first.severity == Severity::Fatal => "This will not fix itself, but the resource's options keep the wait going.".into(),
            Some(grace) => format!("This may heal. The wait fails if it lasts {} (graceSeconds).", format_duration(grace)),
            None => "This may heal, so the wait goes on. To give up sooner, set pulumi.com/graceSeconds.".into(),
        };
        let cause = StatusLine::cause(group.first.severity, &self.summary(group));
        let details = self.details(group);
        format!("{cause}\n{} is not ready: {}\n{details}{outlook}", self.object, self.reason())
    }

    pub fn error(&self, ending: Ending) -> String {
        let (what, advice) = match ending {
            Ending::Failed => ("failed".into(), ""),
            Ending::Unready => ("is not ready".into(), ""),
            Ending::Cancelled => ("was not ready when the wait was interrupted".into(), ""),
            Ending::GraceExpired(grace) => (
                format!("kept failing for {}", format_duration(grace)),
                "Fix the cause, or raise pulumi.com/graceSeconds if it needs longer to heal.",
            ),
            Ending::TimedOut(time) => (
                format!("was not ready after {}", format_duration(time)),
                "It timed out. Fix the cause, or raise pulumi.com/timeoutSeconds if it is only slow.",
            ),
        };
        self.full_message(&what, advice)
    }

    /// The error of a wait for deletion.
    pub fn deletion_error(&self, ending: Ending) -> String {
        match ending {
            Ending::TimedOut(time) => self.full_message(
                &format!("was still there after {}", format_duration(time)),
                "It timed out. If a finalizer holds it, check that the finalizer's controller is running. If it is only slow, raise pulumi.com/timeoutSeconds.",
            ),
            _ => self.full_message("was still there when the wait was interrupted", ""),
        }
    }

    fn full_message(&self, what: &str, advice: &str) -> String {
        let mut text = format!("{} {what}: {}\n", self.object, self.reason());
        let groups = self.verdict.groups();
        text.extend(groups.iter().map(|group| self.details(group)));
        let shown: usize = groups.iter().map(|group| group.all.len()).sum();
        if shown < self.verdict.problems.len() {
            let _ = writeln!(text, "  and {} more not shown", self.verdict.problems.len() - shown);
        }
        if groups.is_empty() && !self.verdict.conclusive {
            let _ = writeln!(text, "  See: {}", self.describe_command(None));
        }
        (text + advice).trim_end().into()
    }

    fn reason(&self) -> String {
        match &self.verdict.readiness {
            Readiness::Ready => "ready".into(),
            Readiness::Waiting(reason) | Readiness::Failed(reason) => self.line(reason),
        }
    }

    fn headline(&self, group: &ProblemGroup) -> String {
        let cause = self.line(&group.first.cause);
        group.subject(self.object).map_or(cause.clone(), |subject| format!("{subject}: {cause}"))
    }

    fn details(&self, group: &ProblemGroup) -> String {
        let problem = group.first;
        let mut text = format!("  {}\n", self.headline(group));
        let quotes = [
            ("Termination message", problem.termination_message.as_ref()),
            ("Last log lines", self.log(group)),
        ];
        for (title, quote) in quotes {
            let lines = quote.map(|quote| self.tail(quote)).unwrap_or_default();
            if !lines.is_empty() {
                let _ = writeln!(text, "    {title}:\n      {}", lines.join("\n      "));
            }
        }
        for event in &problem.events {
            let _ = writeln!(text, "    Event {}", self.line(event));
        }
        let command = problem.log_source().map_or_else(
            || self.describe_command(Some(problem)),
            |LogSource { pod, container, run }| {
                let previous = run.previous.then_some("--previous");
                self.kubectl("logs", [&pod, "-c", &container].into_iter().chain(previous))
            },
        );
        text + &format!("    See: {command}\n")
    }

    fn log(&self, group: &ProblemGroup) -> Option<&Foreign> {
        self.logs.get(&group.first.log_source()?)
    }

    fn describe_command(&self, problem: Option<&Problem>) -> String {
        let (group, kind) = self.object.gvk.group_kind();
        let own = match group {
            "" | "apps" | "batch" | "extensions" => kind.to_lowercase(),
            _ => format!("{}.{group}", kind.to_lowercase()),
        };
        let (kind, name) = match problem.map(|it| (&it.pod, &it.replica_set)) {
            Some((Some(pod), _)) => ("pod", pod),
            Some((None, Some(set))) => ("replicaset", set),
            _ => (own.as_str(), &self.object.name),
        };
        self.kubectl("describe", [kind, name])
    }

    fn kubectl<'w>(&'w self, verb: &'w str, words: impl IntoIterator<Item = &'w str>) -> String {
        let namespace = self.object.namespace.iter().flat_map(|namespace| ["-n", namespace]);
        command(["kubectl", verb].into_iter().chain(namespace).chain(words))
    }

    fn line(&self, text: &str) -> String {
        one_line(self.redactor.finish(text).trim())
    }

    fn tail(&self, text: &Foreign) -> Vec<String> {
        let shown = text.show(self.redactor.secrets());
        let lines: Vec<_> = shown.lines().map(str::trim_end).filter(|it| !it.is_empty()).collect();
        lines[lines.len().saturating_sub(MAX_LOG_LINES)..].iter().copied().map(one_line).collect()
    }
}

fn one_line(text: &str) -> String {
    let (line, rest) = text.split_at(text.ceil_char_boundary(MAX_LINE_LENGTH));
    line.replace(['\n', '\t'], " ") + if rest.is_empty() { "" } else { "…" }
}

/// `45s`, `10m`, `1h30m`, to the nearest second.
pub fn format_duration(time: Duration) -> String {
    let seconds = time.saturating_add(Duration::from_millis(500)).as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String = parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() { "0s".into() } else { text }
}
