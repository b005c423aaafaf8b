//! YAML in, one line out.

mod custom_resources;
mod explanations;
mod like_helm;
mod network;
mod options;
mod others;
mod pods;
mod rollouts;
mod status_lines;

use std::sync::Arc;
use std::time::Duration;

use super::related::{Answer, Probe, ProbeError, Relation};
use super::*;
use crate::expression::Expression;
use crate::manifest;
use crate::options::Options;
use k8s::object::{Json, Object};

/// An object named `shop/app`, with the UID `app`, at generation 2, and whatever `yaml` adds.
fn object(kind: &str, yaml: &str) -> Json {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let text = format!("---\n{{apiVersion: {api_version}, kind: {kind}, {yaml}}}");
    let mut object = manifest::read_text("test", &text).unwrap().remove(0).object;
    let defaults: [(_, Json); 4] = [
        ("name", "app".into()),
        ("namespace", "shop".into()),
        ("uid", "app".into()),
        ("generation", 2.into()),
    ];
    for (field, value) in defaults {
        if object["metadata"][field].is_null() {
            object["metadata"][field] = value;
        }
    }
    object
}

const READY: &str = "phase: Running, conditions: [{type: Ready, status: 'True'}]";
const GATED: &str = "phase: Running, conditions: [{type: ContainersReady, status: 'True'}]";
const STARTING: &str = "phase: Pending";
const CRASHING: &str = "phase: Running, containerStatuses: [{name: web, restartCount: 2,
    state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, reason: Error}}}]";

/// A pod of `owner`, which is also taken for its kind. Its UID is its name.
fn pod(name: &str, owner: &str, revision: &str, status: &str) -> Json {
    let gates = if status == GATED { "[{conditionType: example.com/lb}]" } else { "[]" };
    object(
        "v1 Pod",
        &format!(
            "metadata: {{name: {name}, uid: {name}, creationTimestamp: '2030-01-01T00:00:10Z',
               labels: {{controller-revision-hash: r{revision}, pod-template-generation: '{revision}'}},
               ownerReferences: [{{kind: StatefulSet, uid: {owner}, controller: true}}]}},
             spec: {{readinessGates: {gates}}}, status: {{{status}}}"
        ),
    )
}

fn event(about: &str, second: u8, reason: &str, message: &str) -> Json {
    let time = format!("'2030-01-01T00:00:{second:02}Z'");
    let fields = format!("reason: {reason}, message: '{message}', lastTimestamp: {time}");
    object("v1 Event", &format!("involvedObject: {{uid: {about}}}, {fields}"))
}

/// Why an object is not ready or, for a ready object, the notes that it passes on.
fn summary(verdict: &Verdict, object: &Json) -> String {
    if verdict.readiness == Readiness::Ready {
        let notes = verdict.notes.iter().map(|(Note::Info(note) | Note::Warning(note))| &**note);
        return notes.collect::<Vec<_>>().join("; ");
    }
    let object = &object.object_ref().unwrap();
    Report { object, verdict, logs: &Logs::new(), redactor: &Default::default() }.explanation()
}

#[derive(Clone)]
struct Case {
    object: Json,
    applied: Option<Json>,
    options: Options,
    cluster: Vec<Json>,
    forbidden: Vec<Relation>,
    probe_result: Result<(), ProbeError>,
    waited: Duration,
    gone: bool,
}

fn case(kind: &str, yaml: &str) -> Case {
    Case {
        object: object(kind, yaml),
        applied: None,
        options: Options::default(),
        cluster: Vec::new(),
        forbidden: Vec::new(),
        probe_result: Ok(()),
        waited: Duration::ZERO,
        gone: false,
    }
}

impl Case {
    fn with(mut self, objects: impl IntoIterator<Item = Json>) -> Self {
        self.cluster.extend(objects);
        self
    }

    fn forbidding(mut self, relation: Relation) -> Self {
        self.forbidden.push(relation);
        self
    }

    fn applied_as(self, yaml: &str) -> Self {
        Self { applied: Some(object(&self.object.gvk().unwrap().to_string(), yaml)), ..self }
    }

    fn after(self, seconds: u64) -> Self {
        Self { waited: Duration::from_secs(seconds), ..self }
    }

    fn wait_for(mut self, expression: &str) -> Self {
        self.options.wait_for.push(Expression::parse(expression).unwrap());
        self
    }

    /// Answers the rules' queries, as the wait loop does, until they have no more.
    fn verdict(&self) -> Verdict {
        let mut related = Related { connected: true, ..Related::default() };
        loop {
            let context = Context {
                applied: self.applied.as_ref(),
                waited: self.waited,
                status_age: self.waited,
                gone: self.gone,
                ..Context::without_wait(&related)
            };
            let verdict = judge(&self.object, &self.options, context);
            if !self.answer(&verdict, &mut related) {
                return verdict;
            }
        }
    }

    fn answer(&self, verdict: &Verdict, related: &mut Related) -> bool {
        let known = (related.answers.len(), related.probed.is_some());
        for query in verdict.queries.keys() {
            let relation = query.relation;
            let found = self.cluster.iter().filter(|it| {
                it.gvk() == Some(relation.gvk()) && relation.keys(it).contains(&query.key)
            });
            let answer = match self.forbidden.contains(&relation) {
                true => Answer::Unavailable("forbidden".into()),
                false => Answer::Found(found.map(|it| Arc::new(relation.summarize(it))).collect()),
            };
            related.answers.insert(query.clone(), answer);
        }
        related.probed = verdict.probe.clone().map(|probe| (probe, self.probe_result.clone()));
        known != (related.answers.len(), related.probed.is_some())
    }

    /// `ready`, `waiting`, `degraded` (waiting, with a failure that can heal) or `failed`, and the summary.
    #[track_caller]
    fn is(&self, expected: &str) {
        let verdict = self.verdict();
        let state = match verdict.readiness {
            Readiness::Ready => "ready",
            Readiness::Failed(_) => "failed",
            _ if verdict.groups().iter().any(ProblemGroup::is_failure) => "degraded",
            _ => "waiting",
        };
        let summary = summary(&verdict, &self.object);
        assert_eq!(format!("{state}: {summary}").trim_end_matches([':', ' ']), expected);
    }

    #[track_caller]
    fn is_ready(&self, expected: bool) {
        let verdict = self.verdict();
        assert_eq!(verdict.readiness == Readiness::Ready, expected, "{verdict:?}");
    }

    fn probe(&self) -> Probe {
        self.verdict().probe.unwrap()
    }
}

const UNOBSERVED: &str = "waiting: its controller has not seen the latest change yet";
