//! Plays the steps of a history as a user would: previews, updates, recoveries and destroys.

use serde_json::Value;

use crate::checks::{self, Checked, Violation};
use crate::cluster;
use crate::engine::{Operation, Report};
use crate::history::{Change, Command, Flags, HandEdit, Step, Trouble};
use crate::migrations;
use crate::oracle::{self, Expectation};
use crate::other_cluster;
use crate::pods;
use crate::program::{Handover, Home, Item, Mistake, NamespaceSource, Presence, Program};
use crate::project;
use crate::stages::{Planner, Stage};
use crate::world::World;

pub struct Life {
    pub world: World,
    /// The program as the user wants it: without mistakes, and without the options of a finished handover.
    pub program: Program,
    /// The program that the cluster was last seen to match, unless a run has written since.
    deployed: Option<Program>,
    /// Whether a killed run has left an object that the state lacks, and that carries no mark to be adopted by.
    has_unmarked_orphan: bool,
    /// Whether the next `up` comes after a killed create, and so follows the saved plan of its preview.
    follows_plan: bool,
    /// The warnings of the present stage or destroy.
    warnings: Vec<String>,
}

impl Life {
    pub fn new(program: &Program) -> Life {
        Life {
            world: World::new(program),
            program: program.clone(),
            deployed: None,
            has_unmarked_orphan: false,
            follows_plan: false,
            warnings: Vec::new(),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.deployed.as_ref() == Some(&self.program)
    }

    pub fn play(&mut self, step: &Step) -> Checked {
        if !step.change.is_only_edits() && !self.is_settled() {
            self.deploy(&Stage::harmless(self.program.clone()), Flags::default())?;
        }
        self.add_data(&step.add_data);
        match step.change {
            Change::Refresh => {
                let refresh = Operation::new(Command::Refresh, step.flags);
                let report = self.run(&refresh, &Expectation::keeps_objects(Item::ALL.to_vec()))?;
                checks::succeeds(&report.outcome)?;
                checks::writes_nothing(&report, "a refresh writes nothing")
            }
            Change::WrongCluster(command) => self.run_on_wrong_cluster(command, step.flags),
            Change::Destroy => self.destroy(step),
            Change::GrowVolumes => self.grow_volumes(step),
            _ => self.update(step),
        }
    }

    fn grow_volumes(&mut self, step: &Step) -> Checked {
        if !self.program.declares(Item::Database) {
            return Ok(());
        }
        self.world.person.allow_expansion(self.program.item(Item::Database).class);
        let before = self.world.cluster.clone();
        self.update(step)?;
        checks::volumes_grew_under_the_pods(&self.program, &before, &self.world.cluster)
    }

    fn add_data(&mut self, items: &[Item]) {
        for &item in items {
            // The key of an auto-named ConfigMap would block each later edit of its data.
            let can_take_data =
                self.program.declares(item) && !self.program.item(item).is_auto_named;
            if self.is_settled() && can_take_data {
                self.world.person.add_data(item);
                self.world.look();
            }
        }
    }

    fn update(&mut self, step: &Step) -> Checked {
        let mut edited = self.program.clone();
        for edit in &step.edits {
            if step.change.is_only_edits()
                || !(step.change.is_handover() || edit.is_of_a_safeguard())
            {
                edit.apply(&mut edited);
            }
        }
        let planner =
            Planner { site: &self.world.site, program: &edited, cluster: &self.world.cluster };
        let Some(stages) = planner.stages(step.change) else { return Ok(()) };

        // The trouble goes to the last stage that does more than take a refused change back.
        let is_revert = |index: usize| index > 0 && stages[index].program == edited;
        let troubled_index =
            (0..stages.len()).rfind(|index| !stages[*index].must_fail() && !is_revert(*index));
        for (index, mut stage) in stages.iter().cloned().enumerate() {
            if is_revert(index) && self.deployed.as_ref() == Some(&edited) {
                self.world.write_program(&edited);
                continue;
            }
            self.warnings.clear();
            self.prepare(&stage)?;
            let trouble = step.trouble.filter(|_| Some(index) == troubled_index);
            if let Some(trouble) =
                trouble.filter(|trouble| self.fits(*trouble, step.change, &stage))
            {
                self.attempt_with_trouble(&mut stage, step.flags, trouble)?;
                if step.change == Change::EditsLeftUnfinished {
                    self.program = edited;
                    return Ok(());
                }
            }
            self.deploy(&stage, step.flags)?;
        }
        Ok(())
    }

    /// Does what comes before the stage's `up`.
    fn prepare(&mut self, stage: &Stage) -> Checked {
        if let Some(hand_edit) = stage.hand_edit {
            let is_drift = !matches!(hand_edit, HandEdit::ScaleDatabase(_));
            if is_drift {
                self.world.person.play_controller(&self.world.cluster);
                checks::finds_no_drift(&self.look_for_drift()?.outcome)?;
            }
            let claims_before = self.world.cluster.database_replicas().unwrap_or_default();
            self.world.person.edit(hand_edit, &self.world.cluster);
            self.world.look_until(|cluster| match hand_edit {
                HandEdit::ScaleDatabase(_) => {
                    cluster.data_of(Item::Database).len() > claims_before as usize
                }
                _ => !pods::are_rolling(cluster),
            });
            self.world.pods.observe(&self.program, &self.world.cluster, None)?;
            if is_drift {
                checks::finds_drift(&self.look_for_drift()?.outcome)?;
            }
        }
        if let Some(resource) = stage.import_command {
            let mut import = Operation::new(Command::Import, Flags::default());
            import.arguments = vec![
                project::token(resource),
                stage.program.resource_name(resource),
                project::import_id(&self.world.site, &stage.program, resource),
                "--protect=false".to_owned(),
                "--generate-code=false".to_owned(),
            ];
            checks::succeeds(&self.run(&import, &stage.expectation)?.outcome)?;
        }
        Ok(())
    }

    /// The nightly job of `docs/guides/nightly-drift.md`, for the program that is deployed.
    fn look_for_drift(&mut self) -> Result<Report, Violation> {
        self.world.write_program(&self.program);
        let mut preview =
            Operation::new(Command::Preview, Flags { refresh: true, ..Flags::default() });
        preview.arguments.push("--expect-no-changes".to_owned());
        self.run(&preview, &Expectation::default())
    }

    /// Whether the test can say what must come of this trouble in this stage.
    fn fits(&self, trouble: Trouble, change: Change, stage: &Stage) -> bool {
        let program = &stage.program;
        let has_new_migration = program.migration != self.program.migration;
        let can_spoil_web = program.declares_in(Item::Web, Home::Object)
            && !stage.expectation.same_objects.contains(&Item::Web)
            && stage.replace.is_none();
        match trouble {
            // To target `Web` is to ask for its rollout without its migration.
            Trouble::Target(_) if has_new_migration => false,
            Trouble::Mistake(Mistake::FailingMigration) => {
                has_new_migration && self.is_settled() && change.is_only_edits()
            }
            Trouble::SecondCtrlC => can_spoil_web,
            Trouble::KillBeforeRollback => {
                can_spoil_web
                    && program.rollback_on_failure
                    && self.is_settled()
                    && change == Change::EditsOnly
            }
            // To target only the old resource of a handover is to ask for its delete.
            Trouble::Target(item) => {
                self.is_settled()
                    && self.program.declares(item)
                    && !change.is_handover()
                    && stage.replace.is_none()
            }
            Trouble::Mistake(Mistake::InvalidImage | Mistake::CrashingImage) => {
                program.declares(Item::Web) && !stage.expectation.same_objects.contains(&Item::Web)
            }
            // Helm's rollback would scale the database down, and knows nothing of a handover.
            Trouble::HelmRollback => {
                self.is_settled()
                    && change.is_only_edits()
                    && program.declares_in(Item::Web, Home::Release)
                    && !program.declares_in(Item::Database, Home::Release)
            }
            Trouble::Mistake(_) | Trouble::CtrlC(_) | Trouble::Kill(_) => true,
        }
    }

    /// An `up` that does only a part of the stage. What is left of the stage is for the next `up`.
    fn attempt_with_trouble(
        &mut self,
        stage: &mut Stage,
        flags: Flags,
        trouble: Trouble,
    ) -> Checked {
        let mut attempt = stage.clone();
        match trouble {
            Trouble::Target(item) => {
                attempt.target = Some(project::urn_of_item(&self.world.site, &self.program, item));
            }
            Trouble::Mistake(mistake) => {
                attempt.program.mistake = Some(mistake);
                // The engine may skip the new resource of a handover, and still delete the old one.
                // That must cost no data, but an object that has none can be made again.
                if flags.continue_on_error {
                    stage.expectation.same_objects.clear();
                }
            }
            Trouble::HelmRollback => attempt.program.mistake = Some(Mistake::CrashingImage),
            Trouble::SecondCtrlC => attempt.program.mistake = Some(Mistake::UnreadyImage),
            Trouble::KillBeforeRollback => attempt.program.mistake = Some(Mistake::CrashingImage),
            Trouble::CtrlC(_) | Trouble::Kill(_) => {}
        }
        self.world.write_program(&attempt.program);
        let up = Operation { trouble: Some(trouble), ..operation(Command::Up, &attempt, flags) };
        let before = self.world.cluster.clone();
        let report = self.run(&up, &stage.expectation)?;
        let was_replacing = stage.replace.take().is_some();

        if report.was_interrupted {
            // The run may have ended between leaving an object and saying so.
            stage.expectation.warns_of = None;
            // The state still has a resource whose delete was cancelled. If an update finds that its object
            // has gone, the error advises a refresh, and after `--replace` no edit makes the engine look at it.
            let has_gone = |item: Item| {
                !before.objects_of(item).is_empty()
                    && self.world.cluster.objects_of(item).is_empty()
            };
            stage.needs_refresh |= was_replacing || Item::ALL.into_iter().any(has_gone);
            self.recover_from(trouble, &stage.expectation)?;
            if trouble == Trouble::KillBeforeRollback && !self.has_unmarked_orphan {
                self.check_that_up_rolls_back(&stage.expectation)?;
            }
            return Ok(());
        }
        if attempt.program.mistake == Some(Mistake::FailingMigration) {
            migrations::web_is_untouched(&before, &self.world.cluster)?;
        }
        if let Some(mistake) = attempt.program.mistake {
            let detail = || format!("up succeeded with {mistake:?}");
            return checks::ensure(!report.outcome.success, "no success is false", detail);
        }
        // The engine refuses a target that needs, or is needed by, a resource that is not targeted.
        let is_refused_by_engine = report.outcome.output().contains("--target");
        if !is_refused_by_engine && !self.is_blocked_by_orphan(&report) {
            checks::succeeds(&report.outcome)?;
        }
        Ok(())
    }

    /// Runs `up` with the crashing image that a killed run has written.
    fn check_that_up_rolls_back(&mut self, expectation: &Expectation) -> Checked {
        let up = self.run(&Operation::new(Command::Up, Flags::default()), expectation)?;
        let webs = self.world.cluster.objects_of(Item::Web);
        let has_bad_image =
            |web: &&Value| web["spec"]["template"].to_string().contains("testbed/crash");
        let is_rolled_back = !up.outcome.success && !webs.iter().any(has_bad_image);
        checks::ensure(is_rolled_back, "a kill loses no rollback", || {
            up.outcome.errors().join("\n")
        })
    }

    /// After a kill or a second Ctrl-C, the first two commands of `docs/guides/killed-run.md`.
    fn recover_from(&mut self, trouble: Trouble, expectation: &Expectation) -> Checked {
        if !matches!(trouble, Trouble::Kill(_) | Trouble::SecondCtrlC | Trouble::KillBeforeRollback)
        {
            return Ok(());
        }
        let pending_creates = self.world.pending_creates();
        // "Faults" in `docs/resources.md`: only a create that waits leaves a mark. Even that is taken off just
        // before the create returns.
        self.has_unmarked_orphan |= !pending_creates.is_empty();
        self.follows_plan = !pending_creates.is_empty();

        self.world.engine.stack.run(&["cancel", "--yes"]).ok();
        let mut refresh = Operation::new(Command::Refresh, Flags::default());
        refresh.arguments.push("--clear-pending-creates".to_owned());
        checks::succeeds(&self.run(&refresh, expectation)?.outcome)?;
        self.delete_unmarked_twins(trouble);
        Ok(())
    }

    /// Deletes each auto-named object that the state lacks, and that the next create would not adopt.
    fn delete_unmarked_twins(&mut self, trouble: Trouble) {
        let resources = self.world.engine.stack.resources();
        // This goes by the name, since a StatefulSet gets a new UID when its volumes grow.
        let is_in_state = |object: &Value| {
            resources
                .iter()
                .any(|resource| resource["outputs"]["metadata"]["name"] == cluster::name(object))
        };
        let is_marked =
            |object: &Value| object["metadata"]["managedFields"].to_string().contains("creating");
        for item in Item::ALL.into_iter().filter(|item| self.program.item(*item).is_auto_named) {
            // `Web` was waiting, so it must have its mark.
            if item == Item::Web && trouble == Trouble::SecondCtrlC {
                continue;
            }
            for object in self.world.cluster.objects_of(item) {
                if !is_in_state(object) && !is_marked(object) {
                    self.world.person.delete(object);
                }
            }
        }
        self.world.look();
    }

    fn is_blocked_by_orphan(&self, report: &Report) -> bool {
        self.has_unmarked_orphan
            && !report.outcome.success
            && report.outcome.output().contains("already exists")
    }

    /// Previews and runs the stage's `up`, with all the checks of its outcome.
    fn deploy(&mut self, stage: &Stage, flags: Flags) -> Checked {
        self.world.write_program(&stage.program);
        let expectation = &stage.expectation;
        let mut preview = None;
        let follows_plan = std::mem::take(&mut self.follows_plan) && !flags.skip_preview;
        let plan = follows_plan.then_some("plan.json");
        if !flags.skip_preview {
            let saving = operation(Command::Preview, stage, flags).with_flag("--save-plan", plan);
            let outcome = self.run(&saving, expectation)?.outcome;
            match &expectation.failure {
                Some(failure) if failure.in_preview || !outcome.success => {
                    return checks::fails(&outcome, failure);
                }
                Some(_) => {}
                None => checks::succeeds(&outcome)?,
            }
            preview = Some(outcome);
        }

        let before = self.world.cluster.clone();
        let planned = operation(Command::Up, stage, flags).with_flag("--plan", plan);
        let mut up = self.run(&planned, expectation)?;
        if let Some(failure) = &expectation.failure {
            return checks::fails(&up.outcome, failure);
        }
        if self.is_blocked_by_orphan(&up) {
            let mut adopting = stage.program.clone();
            adopting.handover.upsert_existing_objects = true;
            self.world.write_program(&adopting);
            up = self.run(&operation(Command::Up, stage, flags), expectation)?;
            preview = None;
        }
        checks::succeeds(&up.outcome)?;
        if let Some(preview) = preview {
            checks::preview_named_what_up_did(&preview, &up.outcome, &before, &self.world.cluster)?;
        }
        self.check_that_it_has_settled(stage)
    }

    fn check_that_it_has_settled(&mut self, stage: &Stage) -> Checked {
        let (program, expectation) = (&stage.program, &stage.expectation);
        let world = &self.world;
        checks::cluster_matches_program(
            &world.site,
            program,
            expectation.replicas,
            &world.cluster,
        )?;
        world.pods.have_current_config(program, &world.cluster)?;
        if let Some(item) = expectation.warns_of {
            checks::warns_that_it_stays(&self.warnings, item)?;
        }
        self.world.let_time_to_live_pass();
        let second_up = Operation::new(Command::Up, Flags::default());
        checks::does_nothing(&self.run(&second_up, &Expectation::default())?)?;

        self.program = Program { handover: Handover::default(), ..program.clone() };
        self.deployed = Some(self.program.clone());
        self.has_unmarked_orphan = false;
        self.world.protected =
            Item::ALL.into_iter().filter(|item| program.protects(*item)).collect();
        Ok(())
    }

    fn run_on_wrong_cluster(&mut self, command: Command, flags: Flags) -> Checked {
        // The engine's own refusal might be the only one.
        if command == Command::Destroy && self.program.protects_anything() {
            return Ok(());
        }
        if command == Command::Destroy {
            // The engine forgets each resource that has `retainOnDelete`, without a word to the provider.
            self.deployed = None;
        }
        self.world.write_program(&self.program);
        other_cluster::run(&mut self.world, &Operation::new(command, flags))
    }

    fn destroy(&mut self, step: &Step) -> Checked {
        self.warnings.clear();
        let destroy = Operation::new(Command::Destroy, step.flags);
        let mut expectation = oracle::destroy(&self.program, &self.world.cluster);
        let is_a_race = oracle::destroy_is_a_race(&self.program);
        if let Some(failure) = expectation.failure.as_ref().filter(|_| !is_a_race) {
            checks::fails(&self.run(&destroy, &expectation)?.outcome, failure)?;
            self.begin_new_migration();
        }
        if expectation.failure.is_some() || is_a_race {
            let flags = Flags { skip_preview: true, ..Flags::default() };
            self.deploy(&Stage::harmless(without_safeguards(&self.program)), flags)?;
            expectation = oracle::destroy(&self.program, &self.world.cluster);
        }

        let mut report =
            self.run(&Operation { trouble: step.trouble, ..destroy.clone() }, &expectation)?;
        let was_interrupted = report.was_interrupted;
        if let Some(trouble) = step.trouble.filter(|_| was_interrupted) {
            self.recover_from(trouble, &expectation)?;
            report = self.run(&destroy, &expectation)?;
        }
        checks::succeeds(&report.outcome)?;
        let cluster = &self.world.cluster;
        checks::destroy_left_only_what_it_warned_of(
            &self.program,
            cluster,
            &self.warnings,
            was_interrupted,
        )?;
        self.clear_up_after_destroy();
        Ok(())
    }

    /// After a destroy has deleted the Job, the next `up` runs it again. A new version keeps that apart from a repeat.
    fn begin_new_migration(&mut self) {
        if let Some(migration) = &mut self.program.migration {
            migration.version += 1;
        }
    }

    /// Deletes the leftovers that the next `up` has no resource for, or can't take back.
    fn clear_up_after_destroy(&mut self) {
        self.begin_new_migration();
        for (item, declaration) in &mut self.program.items {
            if declaration.presence == Presence::LeftBehind {
                declaration.presence = Presence::Absent;
                for object in self.world.cluster.objects_of(*item) {
                    self.world.person.delete(object);
                }
            }
        }
        if self.program.namespace == NamespaceSource::Created
            && let Some(namespace) =
                self.world.cluster.find("Namespace", &self.world.site.namespace)
        {
            self.world.person.delete(namespace);
        }
        self.world.look();
    }

    fn run(
        &mut self,
        operation: &Operation,
        expectation: &Expectation,
    ) -> Result<Report, Violation> {
        let is_update =
            matches!(operation.command, Command::Up | Command::Destroy | Command::Import);
        if is_update {
            self.deployed = None;
        }
        let report = self.world.run(operation, expectation)?;
        if is_update {
            self.warnings.extend(report.outcome.warnings());
        }
        Ok(report)
    }
}

fn operation(command: Command, stage: &Stage, flags: Flags) -> Operation {
    let flags = Flags { refresh: flags.refresh || stage.needs_refresh, ..flags };
    Operation::new(command, flags)
        .with_flag("--replace", stage.replace.as_deref())
        .with_flag("--target", stage.target.as_deref())
}

/// The program without `protect` and `guardData: true`.
fn without_safeguards(program: &Program) -> Program {
    let mut unguarded = program.clone();
    for item in Item::ALL {
        unguarded.item_mut(item).protect = false;
        if program.guard(item) == Some(true) {
            unguarded.set_guard(item, None);
        }
    }
    unguarded
}
