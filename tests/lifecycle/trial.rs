//! Plays a whole history on a new stack, and keeps what is needed to report or shrink a failure.

use crate::checks::Violation;
use crate::generator::Generator;
use crate::history::{Change, History, Step};
use crate::life::Life;
use crate::program::{Item, Presence};
use crate::stages::Planner;

pub struct Trial {
    /// The steps that were played. After a violation, the last is the one that failed.
    pub history: History,
    /// The end of that history, from the last time that the cluster matched the program.
    pub since_last_settled: History,
    violation: Option<Violation>,
    /// Each step, followed by its engine operations.
    pub transcript: String,
    life: Life,
}

impl Trial {
    /// Makes up steps until about that many engine operations have run, and then destroys the stack.
    pub fn generate(seed: u64, operations: usize) -> Trial {
        let mut generator = Generator::new(seed);
        let program = generator.program();
        let mut trial = Trial::start(&History { program, steps: Vec::new() });
        trial.play(generator.first_step());
        while trial.violation.is_none() && trial.operations() < operations {
            let life = &trial.life;
            let planner = Planner {
                site: &life.world.site,
                program: &life.program,
                cluster: &life.world.cluster,
            };
            trial.play(generator.step(&planner));
        }
        trial.play(generator.last_step());
        trial
    }

    pub fn replay(history: &History) -> Trial {
        let mut trial = Trial::start(history);
        for step in &history.steps {
            trial.play(step.clone());
        }
        trial
    }

    fn start(history: &History) -> Trial {
        let empty = History { program: history.program.clone(), steps: Vec::new() };
        Trial {
            life: Life::new(&history.program),
            history: empty.clone(),
            since_last_settled: empty,
            violation: None,
            transcript: String::new(),
        }
    }

    fn play(&mut self, step: Step) {
        if self.violation.is_some() {
            return;
        }
        if self.life.is_settled() {
            self.since_last_settled = history_that_leads_to(&self.life);
        }
        let earlier_operations = self.operations();
        self.violation = self.life.play(&step).err();
        self.transcript += &format!("{step:?}\n");
        for line in &self.life.world.log[earlier_operations..] {
            self.transcript += &format!("    {line}\n");
        }
        self.since_last_settled.steps.push(step.clone());
        self.history.steps.push(step);
    }

    pub fn operations(&self) -> usize {
        self.life.world.log.len()
    }

    pub fn violation(&self) -> Option<&Violation> {
        self.violation.as_ref()
    }

    /// The history, the program and the output of the last run.
    pub fn describe(&self) -> String {
        let world = &self.life.world;
        format!(
            "--- History\n{}--- Last program\n{}--- Last output\n{}",
            self.transcript,
            world.project().describe(),
            world.last_output
        )
    }
}

/// A short history that ends much as the life now stands: with its program, and the data that people have added.
fn history_that_leads_to(life: &Life) -> History {
    let mut program = life.program.clone();
    let mut steps = vec![Step::plain(Change::EditsOnly)];
    steps[0].flags.skip_preview = true;

    let mut add_data = Step::plain(Change::Nothing);
    for item in [Item::Crd, Item::Vault, Item::Login, Item::Settings] {
        if !life.world.cluster.data_of(item).is_empty() {
            add_data.add_data.push(item);
        }
    }
    if !add_data.add_data.is_empty() {
        steps.push(add_data);
    }
    for (item, declaration) in &mut program.items {
        if declaration.presence == Presence::LeftBehind {
            declaration.presence = Presence::Declared;
            steps.push(Step::plain(Change::SwitchOff(*item)));
        }
    }
    History { program, steps }
}
