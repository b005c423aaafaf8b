//! One stack and its cluster. Every engine operation goes through [`World::run`], which makes the checks
//! that hold for all of them.

use std::time::{Duration, Instant};

use serde_json::Value;
use testbed::{Bed, Outcome};

use crate::checks::{self, Violation};
use crate::cluster::{self, Snapshot};
use crate::engine::{Engine, Operation, Report};
use crate::history::Command;
use crate::manifests::Site;
use crate::migrations;
use crate::oracle::Expectation;
use crate::person::Person;
use crate::pods::{self, Pods};
use crate::program::{Item, Program};
use crate::project::Project;

/// How long Kubernetes gets to finish the deletes and rollouts that a run has started.
const TIME_TO_CALM_DOWN: Duration = Duration::from_secs(40);

pub struct World {
    pub site: Site,
    pub engine: Engine,
    pub person: Person,
    pub pods: Pods,
    /// The program in the stack's folder.
    pub program: Program,
    /// The cluster, as it was after the last run or edit by hand.
    pub cluster: Snapshot,
    /// The items that the state has as protected, and that the program has protected ever since.
    pub protected: Vec<Item>,
    /// One line for each engine operation so far.
    pub log: Vec<String>,
    /// The warnings and errors of the last operation.
    pub last_output: String,
    bed: Bed,
}

impl World {
    pub fn new(program: &Program) -> World {
        let bed = Bed::new();
        let site = Site {
            namespace: format!("{}-shop", bed.namespace),
            outside_namespace: bed.namespace.clone(),
        };
        let person = Person::new(&bed, &site);
        person.prepare(program);
        World {
            engine: Engine::new(&bed),
            person,
            pods: Pods::default(),
            program: program.clone(),
            cluster: Snapshot::take(bed.client(), &site),
            protected: Vec::new(),
            log: Vec::new(),
            last_output: String::new(),
            site,
            bed,
        }
    }

    pub fn write_program(&mut self, program: &Program) {
        self.program = program.clone();
        // Taking a protected resource out of the program does not lift its protection.
        self.protected.retain(|item| program.item(*item).protect);
        self.project().write(&self.engine.stack);
    }

    pub fn project(&self) -> Project<'_> {
        Project { site: &self.site, program: &self.program }
    }

    /// Runs the operation, and checks the data, `protect` and the secrets. Its success is the caller's to judge.
    pub fn run(
        &mut self,
        operation: &Operation,
        expectation: &Expectation,
    ) -> Result<Report, Violation> {
        let report = self.engine.run(operation, &self.person);
        let outcome = &report.outcome;
        let ending = match (report.was_interrupted, outcome.success) {
            (true, _) => "interrupted",
            (false, true) => "succeeded",
            (false, false) => "failed",
        };
        self.log.push(format!(
            "{}: {ending} in {:.1?}, {:?}",
            operation.describe(),
            outcome.elapsed,
            outcome.changes()
        ));
        self.last_output = without_diffs(outcome);

        let state =
            std::fs::read_to_string(self.engine.stack.checkpoint_path()).unwrap_or_default();
        checks::no_secret_is_in_clear(outcome, &state)?;
        if operation.command == Command::Preview {
            checks::writes_nothing(&report, "a preview writes nothing")?;
            return Ok(report);
        }

        let before = self.cluster.clone();
        let up = (operation.command == Command::Up).then_some(outcome);
        let has_rolled_out = up.is_some_and(|up| up.success);
        self.look_until(|cluster| !(has_rolled_out && pods::are_rolling(cluster)));
        checks::objects_stay(&before, &self.cluster, &self.protected, "protect holds")?;
        checks::no_data_is_lost(&before, &self.cluster, &expectation.may_lose)?;
        checks::objects_stay(
            &before,
            &self.cluster,
            &expectation.same_objects,
            "an object that should stay does",
        )?;
        migrations::ran_once_and_before_rollout(&self.bed, &self.cluster)?;
        self.pods.observe(&self.program, &self.cluster, up)?;
        Ok(report)
    }

    /// Takes a new snapshot, once nothing is being deleted and `is_ready` holds, or the time for that is up.
    pub fn look_until(&mut self, is_ready: impl Fn(&Snapshot) -> bool) {
        let start = Instant::now();
        loop {
            self.cluster = Snapshot::take(self.bed.client(), &self.site);
            let is_calm = !self.cluster.has_doomed_objects() && is_ready(&self.cluster);
            if is_calm || start.elapsed() > TIME_TO_CALM_DOWN {
                return;
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn let_time_to_live_pass(&self) {
        migrations::let_time_to_live_pass(&self.bed, &self.program);
    }

    pub fn look(&mut self) {
        self.look_until(|_| true);
    }

    /// The resources whose create was under way when the engine was killed.
    pub fn pending_creates(&self) -> Vec<Value> {
        let state = self.engine.stack.state();
        let pending = cluster::elements(&state["pending_operations"]).iter();
        pending
            .filter(|operation| operation["type"] == "creating")
            .map(|operation| operation["resource"].clone())
            .collect()
    }
}

fn without_diffs(outcome: &Outcome) -> String {
    let messages = [outcome.warnings(), outcome.errors()].concat();
    format!("{}\n{}", messages.join("\n"), outcome.stderr)
}
