//! What can happen to a stack. A step that makes no sense when its turn comes is skipped, so any part of a
//! history is a history too.

use crate::program::{Home, Item, Mistake, Program, Resource};

#[derive(Clone, Debug, PartialEq)]
pub struct History {
    /// The program that the first step starts from. Nothing is deployed before that step.
    pub program: Program,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The items to which a person first adds data with kubectl: an object of the CRD, or a key.
    pub add_data: Vec<Item>,
    pub edits: Vec<Edit>,
    pub change: Change,
    pub flags: Flags,
    /// A first attempt that leaves part of the work undone.
    pub trouble: Option<Trouble>,
}

/// An edit of the program that must never cost any data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Label(Item),
    Image,
    Setting,
    Password,
    /// A new migration, a `Web` that needs it, and new config.
    Migration,
    Token,
    PatchValue,
    PatchTrigger,
    SwitchPatches,
    Protect(Item, bool),
    Guard(Item, Option<bool>),
}

/// The main event of a step. All but the first two start from a stack that matches its program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// Only the step's edits are deployed.
    EditsOnly,
    /// The same, but after trouble the user goes straight on to the next step.
    EditsLeftUnfinished,
    /// Only the step's data is added.
    Nothing,
    SwitchOn(Item),
    SwitchOff(Item),
    NewStorageClass(Item, AfterRefusal),
    NewObjectName(Item, AfterRefusal),
    Scale(Option<u32>, AfterRefusal),
    /// kubectl adds a replica to the database, and the program then changes its label.
    ScaleByHand,
    /// The size in the database's claim template goes up.
    GrowVolumes,
    /// kubectl changes `Web`, and an update takes that back.
    Drift(HandEdit, MendedBy),
    /// The chart moves the CRD from `templates/` to `crds/`, or back.
    SwitchCrdFolder,
    Rename(Resource, Way),
    Move(Item, Home, Way),
    /// A move in two updates. After the first, both homes declare the object.
    MoveSlowly(Item, Home, Way),
    /// All objects of the first group move to the second.
    MoveGroup(Home, Home),
    /// `up --replace`.
    Replace(Item),
    /// `up --replace` of the Namespace, perhaps with `--target` on it.
    ReplaceNamespace {
        is_targeted: bool,
    },
    /// The Release gets an alias, and a change that it lists in `replaceOnChanges`.
    RenameAndReplaceRelease,
    /// The Release loses all of its values, in an upgrade that fails once. Or it gets them back.
    SwitchReleaseValues,
    EmptyFile,
    Refresh,
    /// A command is run while `KUBECONFIG` points at another cluster.
    WrongCluster(Command),
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Preview,
    Up,
    Refresh,
    Destroy,
    Import,
}

/// What the user does if the provider refuses a change because data would be lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AfterRefusal {
    Revert,
    SetGuardToFalse,
}

/// How a new resource gets the object of an old one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Alias,
    ImportOption,
    ImportCommand,
    /// `takeOwnership` for a Release, and else `upsertExistingObjects`.
    Adopt,
    /// The user forgets that the object exists.
    Unprepared,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HandEdit {
    SetImage,
    SetVariable,
    ScaleWeb,
    DeleteWeb,
    ScaleDatabase(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MendedBy {
    /// `up --refresh`, with the program unchanged.
    Refresh,
    /// An update for a new label.
    Update,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flags {
    pub refresh: bool,
    pub skip_preview: bool,
    pub continue_on_error: bool,
    pub parallel_1: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// `--target` on the resource that writes this item.
    Target(Item),
    Mistake(Mistake),
    CtrlC(Moment),
    /// The engine and its plugins are killed. The documented recovery follows.
    Kill(Moment),
    /// Ctrl-C is pressed twice while `Web` waits for pods that never become ready. The recovery follows.
    SecondCtrlC,
    /// A kill while the pods of `Web` crash, under `rollbackOnFailure`. The `up` of the recovery must roll back.
    KillBeforeRollback,
    /// The pods of `Web` crash, and somebody runs `helm rollback` while the Release waits for them.
    HelmRollback,
}

/// A request of a run, counted from zero. The server carries it out, and the plugin gets no reply in time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Request(usize),
    Write(usize),
}

impl Step {
    pub fn plain(change: Change) -> Step {
        Step { add_data: vec![], edits: vec![], change, flags: Flags::default(), trouble: None }
    }
}

impl Change {
    pub fn is_only_edits(self) -> bool {
        matches!(self, Change::EditsOnly | Change::EditsLeftUnfinished)
    }

    /// Whether an object passes from one resource to another.
    pub fn is_handover(self) -> bool {
        matches!(
            self,
            Change::Rename(..)
                | Change::Move(..)
                | Change::MoveSlowly(..)
                | Change::MoveGroup(..)
                | Change::RenameAndReplaceRelease
        )
    }
}

impl Edit {
    /// Whether it changes how later changes are judged. Such an edit gets an update of its own.
    pub fn is_of_a_safeguard(self) -> bool {
        matches!(self, Edit::Protect(..) | Edit::Guard(..))
    }

    /// Makes the edit, unless it makes no sense in this program.
    pub fn apply(self, program: &mut Program) {
        let mut edited = program.clone();
        match self {
            Edit::Label(item) if program.declares(item) => edited.item_mut(item).label += 1,
            Edit::Image => edited.image += 1,
            Edit::Setting => edited.setting += 1,
            Edit::Migration => {
                if let Some(migration) = &mut edited.migration {
                    migration.version += 1;
                    edited.setting += 1;
                }
            }
            Edit::Password => edited.password += 1,
            Edit::Token => edited.token = Some(program.token.map_or(0, |version| version + 1)),
            Edit::PatchValue => edited.patches.value += 1,
            Edit::PatchTrigger => edited.patches.replacement_trigger += 1,
            Edit::SwitchPatches => edited.patches.are_declared = !program.patches.are_declared,
            Edit::Protect(item, protect) if program.declares_in(item, Home::Object) => {
                edited.item_mut(item).protect = protect;
            }
            // Nothing says what a new guard means for an object that a Release has left behind.
            Edit::Guard(item, guard) if !program.has_left_something_behind(Home::Release) => {
                edited.set_guard(item, guard);
            }
            Edit::Label(_) | Edit::Protect(..) | Edit::Guard(..) => {}
        }
        if edited.is_valid() {
            *program = edited;
        }
    }
}
