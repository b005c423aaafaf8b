//! Makes a program, and then one step after another, from a seed.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::history::{
    AfterRefusal, Change, Command, Edit, Flags, HandEdit, MendedBy, Moment, Step, Trouble, Way,
};
use crate::program::{
    Database, Declaration, Handover, Home, Item, Migration, Mistake, NamespaceSource, Patches,
    Presence, Program, Resource,
};
use crate::stages::Planner;

const STORAGE: [Item; 5] = [Item::Uploads, Item::Archive, Item::Database, Item::Crd, Item::Vault];
/// How often a kind of change is tried with other details, before another kind is drawn.
const TRIES: usize = 20;

pub struct Generator {
    random: Rng,
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator { random: Rng::with_seed(seed) }
    }

    pub fn program(&mut self) -> Program {
        loop {
            let program = self.any_program();
            if program.is_valid() {
                return program;
            }
        }
    }

    fn any_program(&mut self) -> Program {
        let items = Item::ALL.into_iter().map(|item| (item, self.declaration(item))).collect();
        Program {
            items,
            renames: BTreeMap::new(),
            namespace: self.weighted(&[
                (2, NamespaceSource::Outside),
                (2, NamespaceSource::Created),
                (1, NamespaceSource::Imported),
            ]),
            database: Database {
                replicas: self.pick(&[Some(1), Some(2), Some(3)]),
                gibibytes: 1,
                deletes_claims_when_scaled: self.percent(70),
                deletes_claims_when_deleted: self.percent(50),
            },
            patches: Patches {
                are_declared: self.percent(60),
                value: 0,
                has_fixed_field_manager: self.percent(60),
                replacement_trigger: 0,
            },
            migration: self
                .percent(65)
                .then(|| Migration { version: 0, has_time_to_live: self.percent(60) }),
            image: 0,
            setting: 0,
            password: 0,
            token: self.percent(40).then_some(0),
            restart_consumers: self.percent(50),
            rollback_on_failure: self.percent(30),
            vault_ignores_data: self.percent(50),
            crd_is_in_crds_folder: false,
            release_guard: self.guard(),
            release_is_atomic: self.percent(30),
            release_description: 0,
            release_has_values: true,
            handover: Handover::default(),
            mistake: None,
        }
    }

    fn declaration(&mut self, item: Item) -> Declaration {
        let home = self.home();
        let can_be_auto_named = matches!(item, Item::Database | Item::Settings | Item::Web);
        let is_declared = item.is_config() || self.percent(90);
        let policies = [(3, None), (1, Some("keep")), (1, Some("retain"))];
        Declaration {
            presence: if is_declared { Presence::Declared } else { Presence::Absent },
            home,
            former_home: None,
            is_auto_named: can_be_auto_named && home == Home::Object && self.percent(40),
            name_version: 0,
            label: 0,
            class: 0,
            guard: if item.is_storage() { self.guard() } else { None },
            resource_policy: if item.is_claim() { self.weighted(&policies) } else { None },
            protect: item.is_storage() && self.percent(20),
            delete_before_replace: self.percent(50),
        }
    }

    fn home(&mut self) -> Home {
        self.weighted(&[(4, Home::Object), (1, Home::File), (2, Home::Chart), (3, Home::Release)])
    }

    fn guard(&mut self) -> Option<bool> {
        self.weighted(&[(7, None), (2, Some(true)), (1, Some(false))])
    }

    /// The step that creates the stack.
    pub fn first_step(&mut self) -> Step {
        Step { flags: self.flags(), trouble: self.trouble(), ..Step::plain(Change::EditsOnly) }
    }

    pub fn last_step(&mut self) -> Step {
        Step { flags: self.flags(), trouble: self.trouble(), ..Step::plain(Change::Destroy) }
    }

    /// A step that makes sense in the planner's situation.
    pub fn step(&mut self, planner: &Planner) -> Step {
        let change = self.change(planner);
        let edit_count =
            if change.is_only_edits() { self.random.usize(2..5) } else { self.random.usize(0..3) };
        let mut add_data = Vec::new();
        for (item, chance) in
            [(Item::Crd, 70), (Item::Vault, 70), (Item::Login, 5), (Item::Settings, 5)]
        {
            if self.percent(chance) && planner.cluster.data_of(item).is_empty() {
                add_data.push(item);
            }
        }
        Step {
            add_data,
            edits: (0..edit_count).map(|_| self.edit()).collect(),
            change,
            flags: self.flags(),
            trouble: self.trouble(),
        }
    }

    fn change(&mut self, planner: &Planner) -> Change {
        type Draw = fn(&mut Generator) -> Change;
        let kinds: &[(u32, Draw)] = &[
            (8, |_| Change::EditsOnly),
            (5, |_| Change::EditsLeftUnfinished),
            (8, |this| Change::SwitchOn(this.pick(&Item::ALL))),
            (10, |this| Change::SwitchOff(this.pick(&Item::ALL))),
            (7, |this| Change::NewStorageClass(this.pick(&STORAGE), this.after_refusal())),
            (2, |this| Change::NewObjectName(this.pick(&STORAGE), this.after_refusal())),
            (6, |this| {
                Change::Scale(this.pick(&[None, Some(1), Some(2), Some(3)]), this.after_refusal())
            }),
            (4, |_| Change::ScaleByHand),
            (8, |_| Change::GrowVolumes),
            (4, Generator::drift),
            (3, |_| Change::SwitchCrdFolder),
            (3, |_| Change::SwitchReleaseValues),
            (10, |this| Change::Rename(this.resource(), this.way())),
            (8, |this| Change::Move(this.pick(&Item::ALL), this.home(), this.way())),
            (6, |this| Change::MoveSlowly(this.pick(&Item::ALL), this.home(), this.way())),
            (3, |this| Change::MoveGroup(this.pick(&Home::GROUPS), this.pick(&Home::GROUPS))),
            (5, |this| Change::Replace(this.pick(&Item::ALL))),
            (4, |this| Change::ReplaceNamespace { is_targeted: this.percent(50) }),
            (4, |this| {
                this.pick(&[Change::RenameAndReplaceRelease, Change::EmptyFile, Change::Refresh])
            }),
            (4, |this| {
                Change::WrongCluster(this.pick(&[Command::Up, Command::Refresh, Command::Destroy]))
            }),
            (2, |_| Change::Destroy),
        ];
        loop {
            let draw = self.weighted(kinds);
            for _ in 0..TRIES {
                let change = draw(self);
                if planner.stages(change).is_some() {
                    return change;
                }
            }
        }
    }

    fn drift(&mut self) -> Change {
        let hand_edits =
            [HandEdit::SetImage, HandEdit::SetVariable, HandEdit::ScaleWeb, HandEdit::DeleteWeb];
        Change::Drift(self.pick(&hand_edits), self.pick(&[MendedBy::Refresh, MendedBy::Update]))
    }

    fn resource(&mut self) -> Resource {
        if self.percent(75) {
            Resource::Object(self.pick(&Item::ALL))
        } else {
            Resource::Group(self.pick(&Home::GROUPS))
        }
    }

    fn way(&mut self) -> Way {
        self.pick(&[Way::Alias, Way::ImportOption, Way::ImportCommand, Way::Adopt, Way::Unprepared])
    }

    fn after_refusal(&mut self) -> AfterRefusal {
        self.weighted(&[(2, AfterRefusal::Revert), (1, AfterRefusal::SetGuardToFalse)])
    }

    fn edit(&mut self) -> Edit {
        let edits = [
            (5, Edit::Label(self.pick(&Item::ALL))),
            (1, Edit::Label(Item::Vault)),
            (2, Edit::Image),
            (3, Edit::Setting),
            (3, Edit::Password),
            (5, Edit::Migration),
            (1, Edit::Token),
            (1, Edit::PatchValue),
            (2, Edit::PatchTrigger),
            (1, Edit::SwitchPatches),
            (2, Edit::Protect(self.pick(&STORAGE), self.percent(50))),
            (2, Edit::Guard(self.pick(&STORAGE), self.guard())),
        ];
        self.weighted(&edits)
    }

    fn flags(&mut self) -> Flags {
        Flags {
            refresh: self.percent(20),
            skip_preview: self.percent(35),
            continue_on_error: self.percent(30),
            parallel_1: self.percent(15),
        }
    }

    fn trouble(&mut self) -> Option<Trouble> {
        let troubles = [
            (50, None),
            (10, Some(Trouble::Target(self.pick(&Item::ALL)))),
            (7, Some(Trouble::Mistake(Mistake::InvalidImage))),
            (3, Some(Trouble::Mistake(Mistake::CrashingImage))),
            (7, Some(Trouble::Mistake(Mistake::InvalidLabel))),
            (10, Some(Trouble::Mistake(Mistake::FailingMigration))),
            (6, Some(Trouble::SecondCtrlC)),
            (10, Some(Trouble::KillBeforeRollback)),
            (11, Some(Trouble::CtrlC(self.moment()))),
            (8, Some(Trouble::HelmRollback)),
            (12, Some(Trouble::Kill(self.moment()))),
        ];
        self.weighted(&troubles)
    }

    /// Most runs are short, so an early moment is likelier than a late one.
    fn moment(&mut self) -> Moment {
        let scale = self.weighted(&[(3, 1), (2, 2), (1, 6)]);
        if self.percent(65) {
            Moment::Write(self.random.usize(..2 * scale))
        } else {
            Moment::Request(self.random.usize(..12 * scale))
        }
    }

    fn percent(&mut self, chance: u32) -> bool {
        self.random.u32(..100) < chance
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn weighted<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let mut remaining =
            self.random.u32(..choices.iter().map(|(weight, _)| weight).sum::<u32>());
        for (weight, choice) in choices {
            if remaining < *weight {
                return *choice;
            }
            remaining -= weight;
        }
        unreachable!("the number is below the sum of the weights")
    }
}
