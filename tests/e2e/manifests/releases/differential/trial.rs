//! Plays one history on two sides, ours and Helm's, and compares them after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use provider_core::resource::three_way::patch;
use serde_json::Value;
use testbed::{AuditCursor, ControlPlane};

use super::differences::{Difference, Evidence};
use super::history::{Action, Edit, Flag, History, Step, text};
use super::side::{Outcome, Side, is_cluster_scoped};
use super::snapshot::{Revision, Snapshot, comparable};

/// What has come of a history.
#[derive(Default)]
pub struct Report {
    /// How many steps have been taken. A deliberate difference may end a history early.
    pub steps: usize,
    /// How often each outcome and each deliberate difference was met.
    pub counts: BTreeMap<String, usize>,
    /// How the two sides differ after the last step, if that is not on purpose.
    pub fault: Option<String>,
}

/// Whether a history can go on after a step.
#[derive(PartialEq)]
enum Sides {
    Alike,
    /// They differ on purpose, in a way that the trial can't even out.
    Parted,
}

pub struct Trial<'a> {
    ours: Side<'a>,
    helms: Side<'a>,
    audit: AuditCursor,
    report: Report,
}

impl<'a> Trial<'a> {
    pub fn run(cluster: &Arc<ControlPlane>, history: &'a History) -> Report {
        let mut trial = Trial {
            ours: Side::new(cluster, history),
            helms: Side::new(cluster, history),
            audit: cluster.audit_cursor(),
            report: Report::default(),
        };
        for step in &history.steps {
            match trial.take(step) {
                Ok(Sides::Alike) => {}
                Ok(Sides::Parted) => break,
                Err(fault) => {
                    trial.report.fault = Some(fault);
                    break;
                }
            }
        }
        [&trial.ours, &trial.helms].into_iter().for_each(clean_up);
        trial.report
    }

    fn take(&mut self, step: &Step) -> Result<Sides, String> {
        self.report.steps += 1;
        for edit in &step.edits {
            if self.ours.edit(edit) != self.helms.edit(edit) {
                return Err("only one side has taken an edit".into());
            }
        }
        let before = Snapshot::of(&self.ours);
        if step.edits.iter().any(|edit| matches!(edit, Edit::Create(_) | Edit::Delete(_))) {
            Snapshot::of(&self.helms);
        }
        let is_install = before.revisions.is_empty();
        if is_install && step.deploy().is_none() {
            self.count("skipped");
            return Ok(Sides::Alike);
        }
        let (our_outcome, helms_outcome) = self.act(step, is_install);
        let (ours, helms) = (Snapshot::of(&self.ours), Snapshot::of(&self.helms));
        let evidence = Evidence {
            history: self.ours.history,
            step,
            before: &before,
            ours: &ours,
            helms_error: helms_outcome.as_ref().err().map_or("", String::as_str),
        };
        let action = match step.action {
            Action::Deploy(_) if is_install => "install",
            Action::Deploy(_) => "upgrade",
            Action::Rollback => "rollback",
            Action::Uninstall => "uninstall",
        };
        self.count(&format!(
            "{action} {}",
            if helms_outcome.is_ok() { "passed" } else { "failed" }
        ));

        let compared = if our_outcome.is_ok() == helms_outcome.is_ok() {
            self.compare(&evidence, &helms)
        } else {
            Err("only one side has failed".into())
        };
        match (compared, evidence.of_helms_failure()) {
            (Err(_), Some(difference)) => {
                self.note(difference);
                Ok(Sides::Parted)
            }
            (Err(fault), None) => {
                Err(format!("{fault}\nWe: {our_outcome:?}\nHelm: {helms_outcome:?}"))
            }
            (Ok(sides), _) => self.check_state(step, &ours).map(|()| sides),
        }
    }

    /// Takes the step's action on both sides at once.
    fn act(&mut self, step: &Step, is_install: bool) -> (Outcome, Outcome) {
        let Self { ours, helms, .. } = self;
        let by_helm = |side: &Side| match &step.action {
            Action::Deploy(deploy) => side.deploy_by_helm(deploy, is_install),
            Action::Rollback => side.by_helm("rollback"),
            Action::Uninstall => side.by_helm("uninstall"),
        };
        // Only Helm 4 itself begins a release with server-side apply.
        let is_helms_turn =
            step.has(Flag::HelmsTurn) || (is_install && ours.history.is_server_side);
        std::thread::scope(|scope| {
            let helms_outcome = scope.spawn(|| by_helm(helms));
            let our_outcome = match &step.action {
                Action::Deploy(deploy) if !is_helms_turn => ours.deploy_by_plugin(deploy),
                Action::Uninstall => ours.uninstall_by_plugin(),
                Action::Deploy(_) | Action::Rollback => {
                    let outcome = by_helm(ours);
                    if is_install {
                        ours.import();
                    }
                    outcome
                }
            };
            (our_outcome, helms_outcome.join().unwrap())
        })
    }

    /// Pulumi must track the release for as long as it exists, and no longer.
    fn check_state(&mut self, step: &Step, ours: &Snapshot) -> Result<(), String> {
        let exists = !ours.revisions.is_empty();
        // A Delete that has failed in a `post-delete` hook keeps the state. The next one drops it.
        if !exists && matches!(step.action, Action::Uninstall) && self.ours.state.is_some() {
            self.ours.uninstall_by_plugin()?;
        }
        if exists == self.ours.state.is_some() {
            return Ok(());
        }
        Err(format!("the release exists: {exists}, but it is in the state: {}", !exists))
    }

    fn compare(&mut self, evidence: &Evidence, helms: &Snapshot) -> Result<Sides, String> {
        let [mut our_runs, mut helms_runs] = self.hook_runs();
        if our_runs != helms_runs && evidence.may_keep_custom_resources() {
            self.note(Difference::Data);
            our_runs.retain(|request| !request.contains("widgets"));
            helms_runs.retain(|request| !request.contains("widgets"));
        }
        if our_runs != helms_runs {
            return Err(format!("the hooks differ\nours: {our_runs:?}\nHelm's: {helms_runs:?}"));
        }
        *self.report.counts.entry("hook requests".into()).or_default() += our_runs.len();
        let by_revisions = self.compare_revisions(evidence, &helms.revisions)?;
        let by_objects = self.compare_objects(evidence, helms)?;
        Ok(if by_revisions == Sides::Alike { by_objects } else { Sides::Parted })
    }

    /// For each side, the writes and the deletes of hooks since the last step, in their order.
    fn hook_runs(&mut self) -> [Vec<String>; 2] {
        let requests = self.audit.next_requests([self.ours.identity(), self.helms.identity()]);
        requests.map(|requests| {
            let done = requests.into_iter().filter(|it| it.is_write() && it.status < 300);
            let describe = |request: testbed::Request| {
                // The log has no name for a create with a `generateName`, be it of a hook or not.
                let is_generated = request.name.is_empty() || request.name.contains("generated-");
                let name = if is_generated {
                    "generated"
                } else {
                    request.name.strip_prefix("hook-")?.split('.').next()?
                };
                Some(format!("{} {} {name}", request.verb, request.resource))
            };
            done.filter_map(describe).collect()
        })
    }

    fn compare_revisions(
        &mut self,
        evidence: &Evidence,
        helms: &[Revision],
    ) -> Result<Sides, String> {
        let ours = &evidence.ours.revisions;
        let statuses = |revisions: &[Revision]| -> Vec<_> {
            revisions.iter().map(|revision| revision.status.clone()).collect()
        };
        if statuses(ours) != statuses(helms) {
            if statuses(ours) != evidence.expected_statuses(helms) {
                let (ours, helms) = (statuses(ours), statuses(helms));
                return Err(format!("the histories differ\nours: {ours:?}\nHelm's: {helms:?}"));
            }
            self.note(Difference::FailedCleanup);
            return Ok(Sides::Parted);
        }
        for (ours, helms) in ours.iter().zip(helms) {
            if ours.content != helms.content {
                let subject = format!("revision {}", ours.content["number"]);
                return Err(describe(&subject, &ours.content, &helms.content));
            }
        }
        // After its own failure, Helm may have left a release that it refuses to upgrade.
        let is_locked = helms
            .last()
            .is_some_and(|it| it.status.contains("pending") || it.status == "uninstalling");
        Ok(if is_locked { Sides::Parted } else { Sides::Alike })
    }

    /// Where an object differs on purpose, it makes the sides alike again, so that the history can go on.
    fn compare_objects(&mut self, evidence: &Evidence, helms: &Snapshot) -> Result<Sides, String> {
        let ours = evidence.ours;
        let mut sides = Sides::Alike;
        for id in ours.objects.keys().chain(helms.objects.keys()).collect::<BTreeSet<_>>() {
            let is_evened_out = match (ours.objects.get(id), helms.objects.get(id)) {
                (Some(_), Some(_)) if id.contains("generated-") => true,
                (Some(our_object), Some(helms_object)) => {
                    self.compare_fields(id, evidence, our_object, helms_object)?
                }
                (Some(object), None) => {
                    self.note(
                        evidence.of_extra_object(object).ok_or(format!("only we have {id}"))?,
                    );
                    delete(&self.ours, object)
                }
                (None, object) => {
                    self.note(evidence.of_missing_object(id).ok_or(format!("only Helm has {id}"))?);
                    delete(&self.helms, object.unwrap())
                }
            };
            if !is_evened_out {
                sides = Sides::Parted;
            }
        }
        Ok(sides)
    }

    /// Returns whether the two objects are alike by now.
    fn compare_fields(
        &mut self,
        id: &str,
        evidence: &Evidence,
        ours: &Value,
        helms: &Value,
    ) -> Result<bool, String> {
        let (our_fields, helms_fields) = (comparable(ours), comparable(helms));
        if our_fields == helms_fields {
            return Ok(true);
        }
        for pointer in differing_pointers("", &our_fields, &helms_fields) {
            let fault = || describe(&format!("{id}, at {pointer},"), &our_fields, &helms_fields);
            self.note(evidence.of_field(ours, &pointer).ok_or_else(fault)?);
        }
        // Under server-side apply, the owners of the fields would still differ.
        if evidence.history.is_server_side {
            return Ok(false);
        }
        let path = format!("{}?fieldManager=helm", self.helms.path(helms));
        let changes = self.helms.localize(&patch(&helms_fields, &our_fields));
        Ok(self.helms.bed.client().merge_patch(&path, &changes).status < 300)
    }

    fn note(&mut self, difference: Difference) {
        self.count(&format!("difference: {difference:?}"));
    }

    fn count(&mut self, what: &str) {
        *self.report.counts.entry(what.into()).or_default() += 1;
    }
}

/// The JSON pointers at which two values differ. They don't lead into lists.
fn differing_pointers(pointer: &str, ours: &Value, helms: &Value) -> Vec<String> {
    let (Some(our_fields), Some(helms_fields)) = (ours.as_object(), helms.as_object()) else {
        return Vec::from_iter((ours != helms).then(|| pointer.to_owned()));
    };
    let keys: BTreeSet<_> = our_fields.keys().chain(helms_fields.keys()).collect();
    let inside = |key: &String| {
        differing_pointers(
            &format!("{pointer}/{}", key.replace('/', "~1")),
            &ours[key],
            &helms[key],
        )
    };
    keys.into_iter().flat_map(inside).collect()
}

fn describe(subject: &str, ours: &Value, helms: &Value) -> String {
    format!("{subject} differs\nours: {}\nHelm's: {}", patch(helms, ours), patch(ours, helms))
}

/// Deletes an object, and waits until it has gone. Returns whether it was still there.
fn delete(side: &Side, object: &Value) -> bool {
    let was_there = side.edit(&Edit::Delete(object.clone()));
    testbed::until("the object to go", || side.bed.client().get(&side.path(object)).is_none());
    was_there
}

/// Deletes what would slow down the discovery of all later trials.
fn clean_up(side: &Side) {
    for object in Snapshot::of(side).objects.into_values() {
        if is_cluster_scoped(text(&object["kind"])) {
            side.edit(&Edit::Delete(object));
        }
    }
}
