//! Turns a [`Change`] into the updates that a user would run for it, each with what should come of it.

use crate::cluster::Snapshot;
use crate::history::{AfterRefusal, Change, HandEdit, MendedBy, Way};
use crate::manifests::Site;
use crate::oracle::{self, Cause, Expectation};
use crate::program::{Handover, Home, Item, Mistake, NamespaceSource, Presence, Program, Resource};
use crate::project;

/// One `pulumi up`, with what the user does just before it.
#[derive(Clone, Debug)]
pub struct Stage {
    pub program: Program,
    pub expectation: Expectation,
    pub hand_edit: Option<HandEdit>,
    /// The resource that is brought in by `pulumi import`.
    pub import_command: Option<Resource>,
    pub needs_refresh: bool,
    /// The URN for `--replace`.
    pub replace: Option<String>,
    /// The URN for `--target`.
    pub target: Option<String>,
}

impl Stage {
    pub fn new(program: Program, expectation: Expectation) -> Stage {
        Stage {
            program,
            expectation,
            hand_edit: None,
            import_command: None,
            needs_refresh: false,
            replace: None,
            target: None,
        }
    }

    /// An update that must succeed, and lose nothing.
    pub fn harmless(program: Program) -> Stage {
        Stage::new(program, Expectation::default())
    }

    pub fn must_fail(&self) -> bool {
        self.expectation.failure.is_some()
    }
}

/// The situation in which a change is made.
pub struct Planner<'a> {
    pub site: &'a Site,
    pub program: &'a Program,
    pub cluster: &'a Snapshot,
}

impl Planner<'_> {
    /// `None` if the change makes no sense here. The last stage always succeeds.
    pub fn stages(&self, change: Change) -> Option<Vec<Stage>> {
        let mut stages = match change {
            Change::EditsOnly | Change::EditsLeftUnfinished => {
                vec![Stage::harmless(self.program.clone())]
            }
            Change::SwitchOn(item) => self.switch_on(item)?,
            Change::SwitchOff(item) => self.switch_off(item)?,
            Change::NewStorageClass(item, after) => self.new_storage_class(item, after)?,
            Change::NewObjectName(item, after) => self.new_object_name(item, after)?,
            Change::Scale(replicas, after) => self.scale(replicas, after)?,
            Change::ScaleByHand => self.scale_by_hand()?,
            Change::GrowVolumes => self.grow_volumes()?,
            Change::Drift(hand_edit, mended_by) => self.drift(hand_edit, mended_by)?,
            Change::SwitchCrdFolder => self.switch_crd_folder()?,
            Change::Rename(resource, way) => self.rename(resource, way)?,
            Change::Move(item, to, way) => self.move_at_once(item, to, way)?,
            Change::MoveSlowly(item, to, way) => self.move_slowly(item, to, way)?,
            Change::MoveGroup(from, to) => self.move_group(from, to)?,
            Change::Replace(item) => self.replace(item)?,
            Change::ReplaceNamespace { is_targeted } => self.replace_namespace(is_targeted)?,
            Change::RenameAndReplaceRelease => self.rename_and_replace_release()?,
            Change::SwitchReleaseValues => self.switch_release_values()?,
            Change::EmptyFile => self.empty_file()?,
            Change::Nothing | Change::Refresh | Change::WrongCluster(_) | Change::Destroy => {
                Vec::new()
            }
        };
        if stages.last().is_some_and(Stage::must_fail) {
            stages.push(Stage::harmless(self.program.clone()));
        }
        stages.iter().all(|stage| stage.program.is_valid()).then_some(stages)
    }

    fn edited(&self, edit: impl FnOnce(&mut Program)) -> Program {
        let mut program = self.program.clone();
        edit(&mut program);
        program
    }

    fn switch_on(&self, item: Item) -> Option<Vec<Stage>> {
        require(!self.program.declares(item))?;
        let program = self.edited(|program| program.item_mut(item).presence = Presence::Declared);
        Some(vec![Stage::new(program, Expectation::keeps_objects(vec![item]))])
    }

    fn switch_off(&self, item: Item) -> Option<Vec<Stage>> {
        require(self.program.declares(item) && !item.is_config())?;
        require(!self.program.is_only_installed(item))?;
        let expectation = oracle::removal(self.program, self.cluster, item);
        let stays = expectation.warns_of.is_some() || !expectation.same_objects.is_empty();
        let presence = if stays { Presence::LeftBehind } else { Presence::Absent };
        let program = self.edited(|program| program.item_mut(item).presence = presence);
        Some(vec![Stage::new(program, expectation)])
    }

    fn new_storage_class(&self, item: Item, after: AfterRefusal) -> Option<Vec<Stage>> {
        require(item.is_claim() || item == Item::Database)?;
        self.replacement(item, self.edited(|program| program.item_mut(item).class += 1), after)
    }

    fn new_object_name(&self, item: Item, after: AfterRefusal) -> Option<Vec<Stage>> {
        // In a group, a new name is one object that leaves and another that comes.
        require(item.is_claim() && self.program.item(item).home == Home::Object)?;
        self.replacement(
            item,
            self.edited(|program| program.item_mut(item).name_version += 1),
            after,
        )
    }

    fn replacement(&self, item: Item, program: Program, after: AfterRefusal) -> Option<Vec<Stage>> {
        // The engine never deletes a kept child, which so is in the way of its replacement.
        require(program.declares(item) && !oracle::is_kept_when_dropped(&program, item))?;
        let expect = |program: &Program| oracle::replacement(program, self.cluster, item);
        Some(guarded_stages(item, program, after, expect))
    }

    fn scale(&self, replicas: Option<u32>, after: AfterRefusal) -> Option<Vec<Stage>> {
        require(
            self.program.declares(Item::Database) && self.program.database.replicas != replicas,
        )?;
        let program = self.edited(|program| program.database.replicas = replicas);
        let new_replicas = replicas.unwrap_or(1);
        let expect = |program: &Program| {
            let at_risk = oracle::lost_in_scaling(program, self.cluster, new_replicas);
            let guard = program.guard(Item::Database);
            // To drop `replicas` is not to ask for fewer.
            let cause = if replicas.is_some() { Cause::ScaleDown } else { Cause::SideEffect };
            let verdict = oracle::judge(Item::Database, at_risk, cause, guard);
            let is_kept = verdict.warns_of.is_some();
            let replicas =
                if is_kept { self.cluster.database_replicas() } else { Some(new_replicas) };
            Expectation { replicas, ..verdict }
        };
        let mut stages = guarded_stages(Item::Database, program, after, expect);
        // If the replicas stay, the user follows the warning and declares them again.
        if stages[0].expectation.warns_of.is_some() {
            stages.push(Stage::harmless(self.program.clone()));
        }
        Some(stages)
    }

    fn scale_by_hand(&self) -> Option<Vec<Stage>> {
        let database = &self.program.database;
        let guard = self.program.guard(Item::Database);
        // Under `guardData: true` it is right both to refuse the update and to leave the replica.
        // Under `false` the new replica's claim may go, and the snapshot does not have that yet.
        require(self.program.declares(Item::Database))?;
        require(guard.is_none() || !database.deletes_claims_when_scaled)?;
        let raised = self.cluster.database_replicas()? + 1;
        let relabelled = self.edited(|program| program.item_mut(Item::Database).label += 1);
        let mut update = Stage::harmless(relabelled.clone());
        update.hand_edit = Some(HandEdit::ScaleDatabase(raised));
        if database.replicas.is_some() && !database.deletes_claims_when_scaled {
            return Some(vec![update]);
        }
        // The replica stays, and the user then puts it into the program.
        update.expectation.replicas = Some(raised);
        let mut accepted = relabelled;
        accepted.database.replicas = Some(raised);
        Some(vec![update, Stage::harmless(accepted)])
    }

    fn grow_volumes(&self) -> Option<Vec<Stage>> {
        require(self.program.declares(Item::Database))?;
        Some(vec![Stage::harmless(self.edited(|program| program.database.gibibytes += 1))])
    }

    fn drift(&self, hand_edit: HandEdit, mended_by: MendedBy) -> Option<Vec<Stage>> {
        require(self.program.declares(Item::Web))?;
        let is_in_release = self.program.item(Item::Web).home == Home::Release;
        let is_addition = hand_edit == HandEdit::SetVariable;
        // An update of a Release leaves what kubectl has added.
        require(!(is_in_release && is_addition))?;
        let mut stage = Stage::harmless(self.program.clone());
        stage.hand_edit = Some(hand_edit);
        match mended_by {
            MendedBy::Refresh => stage.needs_refresh = true,
            MendedBy::Update => {
                require(is_in_release || hand_edit != HandEdit::DeleteWeb)?;
                stage.program.item_mut(Item::Web).label += 1;
            }
        }
        Some(vec![stage])
    }

    fn switch_crd_folder(&self) -> Option<Vec<Stage>> {
        require(self.program.declares(Item::Crd))?;
        if self.program.item(Item::Crd).home == Home::Release {
            // To Helm the CRD leaves the release. Only its objects, and the default guard, say that it stays.
            require(self.program.release_guard.is_none())?;
            require(!self.cluster.data_of(Item::Crd).is_empty())?;
            // One that was installed from `crds/` lacks the annotations with which a template could adopt it.
            require(!self.program.crd_is_in_crds_folder)?;
        }
        let program = self.edited(|program| program.crd_is_in_crds_folder ^= true);
        Some(vec![Stage::new(program, Expectation::keeps_objects(vec![Item::Crd]))])
    }

    fn rename(&self, resource: Resource, way: Way) -> Option<Vec<Stage>> {
        require(self.program.has(resource))?;
        let items = match resource {
            Resource::Object(item) => vec![item],
            Resource::Group(home) => {
                require(!self.program.has_left_something_behind(home))?;
                self.program.items_in(home)
            }
        };
        let renamed = self.edited(|program| program.rename(resource));
        let old_urn = project::urn(self.program, resource);
        let with_alias = self.hand_over(renamed.clone(), resource, &old_urn, Way::Alias, &items)?;
        if way == Way::Alias {
            return Some(vec![with_alias]);
        }
        require(!items.iter().any(|item| self.program.protects(*item)))?;
        if let Resource::Object(item) = resource
            && self.program.item(item).is_auto_named
        {
            // The new resource gets a new object, and the engine deletes the old one.
            require(way == Way::Unprepared && self.program.guard(item) != Some(true))?;
            return Some(vec![Stage::new(
                renamed,
                oracle::removal(self.program, self.cluster, item),
            )]);
        }
        if way == Way::Unprepared {
            let refused = Expectation { same_objects: items, ..Expectation::fails(false, &[]) };
            let mut stages = vec![Stage::new(renamed, refused)];
            // A component is now in the state under both names, so the engine ignores an alias, and the user
            // takes the rename back.
            if !matches!(resource, Resource::Group(Home::File | Home::Chart)) {
                stages.push(with_alias);
            }
            return Some(stages);
        }
        // `takeOwnership` is for objects, and not for a release of the same name.
        require(way != Way::Adopt || resource != Resource::Group(Home::Release))?;
        Some(vec![self.hand_over(renamed, resource, &old_urn, way, &items)?])
    }

    /// The update in which `taker`, a resource of `program`, gets the existing objects of `items`.
    fn hand_over(
        &self,
        program: Program,
        taker: Resource,
        old_urn: &str,
        way: Way,
        items: &[Item],
    ) -> Option<Stage> {
        let mut stage = Stage::new(program, Expectation::keeps_objects(items.to_vec()));
        let handover = &mut stage.program.handover;
        match way {
            Way::Alias => handover.alias = Some((taker, old_urn.to_owned())),
            Way::ImportOption => handover.import = Some(taker),
            Way::ImportCommand => stage.import_command = Some(taker),
            Way::Adopt if taker == Resource::Group(Home::Release) => handover.take_ownership = true,
            Way::Adopt => handover.upsert_existing_objects = true,
            Way::Unprepared => return None,
        }
        if matches!(way, Way::ImportOption | Way::ImportCommand) {
            require(self.can_be_imported(taker))?;
        }
        Some(stage)
    }

    fn can_be_imported(&self, resource: Resource) -> bool {
        match resource {
            // An import can't know that a variable is secret.
            Resource::Object(Item::Web) => self.program.token.is_none(),
            Resource::Object(_) | Resource::Group(Home::Release) => true,
            Resource::Group(_) => false,
        }
    }

    /// The update in which the item gets its new home, and at once leaves the old one.
    fn arrival(&self, item: Item, to: Home, way: Way) -> Option<Stage> {
        let from = self.program.item(item).home;
        require(self.program.declares(item) && from != to && !self.program.protects(item))?;
        require(item != Item::Crd || !self.program.crd_is_in_crds_folder)?;
        // Only a resource of the object's own can be imported, or take the URN of a component's child.
        require(way == Way::Adopt || to == Home::Object)?;
        require(way != Way::Alias || from != Home::Release)?;
        let moved = self.edited(|program| program.item_mut(item).home = to);
        let taker = moved.resource_of(item);
        let old_urn = project::urn_of_item(self.site, self.program, item);
        self.hand_over(moved, taker, &old_urn, way, &[item])
    }

    fn move_at_once(&self, item: Item, to: Home, way: Way) -> Option<Vec<Stage>> {
        // An upgrade could prune the object before its new resource has started.
        require(self.program.item(item).home != Home::Release)?;
        Some(vec![self.arrival(item, to, way)?])
    }

    fn move_slowly(&self, item: Item, to: Home, way: Way) -> Option<Vec<Stage>> {
        let from = self.program.item(item).home;
        require(way != Way::Alias && (from == Home::Release || to == Home::Release))?;
        let mut arrival = self.arrival(item, to, way)?;
        let mut moved = arrival.program.clone();
        moved.handover = Handover::default();
        arrival.program.item_mut(item).former_home = Some(from);
        Some(vec![arrival, Stage::new(moved, Expectation::keeps_objects(vec![item]))])
    }

    fn move_group(&self, from: Home, to: Home) -> Option<Vec<Stage>> {
        require(from != to && self.program.has(Resource::Group(from)))?;
        require(
            !self.program.has_left_something_behind(from) && !self.program.crd_is_in_crds_folder,
        )?;
        let moved = self.edited(|program| {
            for declaration in program.items.values_mut() {
                if declaration.home == from {
                    declaration.home = to;
                }
            }
        });
        let items = self.program.items_in(from);
        Some(vec![self.hand_over(moved, Resource::Group(to), "", Way::Adopt, &items)?])
    }

    fn replace(&self, item: Item) -> Option<Vec<Stage>> {
        require(self.program.declares_in(item, Home::Object))?;
        // The engine would create the new object first, and the refused delete would then be due in every later run.
        require(
            !(self.program.item(item).is_auto_named && self.program.guard(item) == Some(true)),
        )?;
        let expectation = oracle::forced_replacement(self.program, self.cluster, item);
        let mut stage = Stage::new(self.program.clone(), expectation);
        stage.replace = Some(project::urn(self.program, Resource::Object(item)));
        Some(vec![stage])
    }

    fn replace_namespace(&self, is_targeted: bool) -> Option<Vec<Stage>> {
        require(self.program.namespace == NamespaceSource::Created)?;
        require(Item::ALL.into_iter().all(|item| self.program.guard(item) != Some(true)))?;
        require(!self.program.has_left_something_behind(Home::Release))?;
        // A claim with a resource policy keeps its Namespace.
        require(
            Item::ALL.into_iter().all(|item| self.program.item(item).resource_policy.is_none()),
        )?;
        let expectation = oracle::namespace_replacement(self.program, self.cluster);
        let mut stage = Stage::new(self.program.clone(), expectation);
        stage.replace = Some(project::NAMESPACE_URN.to_owned());
        if is_targeted {
            require(stage.must_fail())?;
            stage.target = stage.replace.clone();
        }
        Some(vec![stage])
    }

    fn rename_and_replace_release(&self) -> Option<Vec<Stage>> {
        let release = Resource::Group(Home::Release);
        require(
            self.program.has(release) && !self.program.has_left_something_behind(Home::Release),
        )?;
        let holds_no_data =
            |item: Item| oracle::lost_with(self.program, self.cluster, item).is_empty();
        require(self.program.items_in(Home::Release).into_iter().all(holds_no_data))?;
        let program = self.edited(|program| {
            program.rename(release);
            program.release_description += 1;
            program.handover.alias = Some((release, project::urn(self.program, release)));
        });
        Some(vec![Stage::harmless(program)])
    }

    fn switch_release_values(&self) -> Option<Vec<Stage>> {
        require(self.program.has(Resource::Group(Home::Release)))?;
        let program = self.edited(|program| program.release_has_values ^= true);
        let failing = Program { mistake: Some(Mistake::InvalidHook), ..program.clone() };
        let failure = Expectation::fails(false, &["pre-upgrade"]);
        Some(vec![Stage::new(failing, failure), Stage::harmless(program)])
    }

    fn empty_file(&self) -> Option<Vec<Stage>> {
        require(self.program.has(Resource::Group(Home::File)))?;
        let program = self.edited(|program| program.mistake = Some(Mistake::EmptyFile));
        let same_objects = self.program.items_in(Home::File);
        let expectation = Expectation { same_objects, ..Expectation::fails(true, &["file.yaml"]) };
        Some(vec![Stage::new(program, expectation)])
    }
}

/// The update to `program`. If that is refused and the user insists, the same with `guardData: false`.
fn guarded_stages(
    item: Item,
    program: Program,
    after: AfterRefusal,
    expect: impl Fn(&Program) -> Expectation,
) -> Vec<Stage> {
    let first = Stage::new(program.clone(), expect(&program));
    let mut unguarded = program;
    unguarded.set_guard(item, Some(false));
    let second = Stage::new(unguarded.clone(), expect(&unguarded));
    let insists = after == AfterRefusal::SetGuardToFalse
        && !unguarded.has_left_something_behind(Home::Release);
    if insists && first.must_fail() && !second.must_fail() {
        vec![first, second]
    } else {
        vec![first]
    }
}

/// For `?`: ends the planning of a change unless the condition holds.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
