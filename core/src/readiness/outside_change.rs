//! Notices that somebody else has changed an object since our write, so that its readiness is not ours.

use super::judge::waits_only_for_fields;
use super::{Note, Readiness, Verdict};
use crate::options::Options;
use crate::pulumi::path::{Path, Step};
use crate::resource::ownership::{RESTARTED_AT, unfinished_create};
use k8s::lists::pair;
use k8s::managed_fields::{Owned, entries, is_of_kubectl, manager};
use k8s::object::{Json, Object};
use k8s::openapi::Schema;

/// Fields of `spec` that autoscalers, queues and people change in the course of a rollout.
const EXPECTED: [&str; 4] = ["replicas", "parallelism", "paused", "suspend"];

/// Fails the verdict if our change has been overwritten, and warns of what a controller has changed.
///
/// Only a workload's wait fails, since its pods would then be ready with a spec that is not ours. Scripts
/// and operators change the specs of other kinds as part of making them ready.
pub fn judge_outside_change(
    verdict: &mut Verdict,
    applied: &Json,
    own_manager: &str,
    live: &Json,
    options: &Options,
) {
    if live.generation() == applied.generation() || live.is_being_deleted() {
        return;
    }
    let mut found = Differences::default();
    let is_own = |name: &str| name == own_manager || Some(name) == unfinished_create(applied);
    let ours = Owned::by(entries(applied).iter().filter(|entry| is_own(manager(entry))));
    found.compare(&mut Path::of(&["spec"]), &applied["spec"], &live["spec"], ours.field("spec"));
    let Some(path) = found.ours.as_ref().or(found.altered.as_ref()).or(found.added.as_ref()) else {
        return;
    };

    // An entry also loses fields when another manager takes them, but then it keeps its time.
    let has_written = |entry: &&Json| {
        let is_same = |old: &Json| manager(old) == manager(entry) && old["time"] == entry["time"];
        !entry["fieldsV1"]["f:spec"].is_null() && !entries(applied).iter().any(is_same)
    };
    let authors: Vec<_> = entries(live).iter().filter(has_written).collect();
    let names: Vec<_> = authors.iter().map(|entry| manager(entry)).collect();
    let who = if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
    let what = format!("somebody else{who} changed {path} after this update wrote it");

    let gvk = live.gvk();
    let group_kind = gvk.as_ref().map(|gvk| gvk.group_kind()).unwrap_or_default();
    let is_by_hand = authors.iter().any(|entry| is_of_kubectl(entry));
    let is_overwritten = match group_kind {
        ("apps", _) => is_by_hand || found.ours.is_some(),
        // Queues and schedulers rewrite the specs of these.
        ("batch", "Job") | ("", "Pod" | "ReplicationController") => is_by_hand,
        _ => false,
    };
    if is_overwritten && !waits_only_for_fields(options) {
        verdict.readiness =
            Readiness::Failed(format!("{what}. The next `pulumi up` writes it again"));
        verdict.conclusive = true;
        verdict.problems.clear();
    } else if is_by_hand || found.ours.is_some() || found.altered.is_some() {
        verdict.notes.push(Note::Warning(what));
    }
}

/// The first of each sort.
#[derive(Default)]
struct Differences {
    /// A value of ours that has changed or gone.
    ours: Option<Path>,
    /// The same for a default, or another manager's value.
    altered: Option<Path>,
    added: Option<Path>,
}

impl Differences {
    fn compare(&mut self, path: &mut Path, before: &Json, after: &Json, ours: Owned) {
        let is_expected =
            path.0.len() == 2 && EXPECTED.contains(&path.key_from_end(0).unwrap_or(""));
        if before == after || is_expected || *path == Path::of(&RESTARTED_AT) {
            return;
        }
        match (before, after) {
            (Json::Object(_) | Json::Null, Json::Object(fields)) => {
                let keys = before.as_object().into_iter().flatten().chain(fields);
                for key in keys.map(|(key, _)| key).collect::<std::collections::BTreeSet<_>>() {
                    let step = Step::Key(key.clone());
                    path.within(step, |path| {
                        self.compare(path, &before[key], &after[key], ours.field(key))
                    });
                }
            }
            (Json::Array(before), Json::Array(after)) => {
                for (index, position) in
                    pair(Schema::default(), before, after).into_iter().enumerate()
                {
                    let after = position.map_or(&Json::Null, |position| &after[position]);
                    path.within(Step::Index(index), |path| {
                        self.compare(path, &before[index], after, ours.element(&before[index]))
                    });
                }
                if after.len() > before.len() {
                    self.added.get_or_insert_with(|| path.clone());
                }
            }
            (Json::Null, _) => drop(self.added.get_or_insert_with(|| path.clone())),
            _ if ours.is_any() => drop(self.ours.get_or_insert_with(|| path.clone())),
            _ => drop(self.altered.get_or_insert_with(|| path.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_change_that_undoes_ours_fails_a_wait() {
        let object = |api_version: &str, generation: u8, manager: &str, spec: &str| {
            let entry =
                format!("{{manager: {manager}, fieldsV1: {{'f:spec': {{'f:pods': {{}}}}}}}}");
            let metadata = format!("{{generation: {generation}, managedFields: [{entry}]}}");
            let text = format!(
                "{{apiVersion: {api_version}, kind: A, metadata: {metadata}, spec: {spec}}}"
            );
            yaml(&text).to_json().unwrap()
        };
        let restart =
            "template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}";
        let restarted = format!("{{replicas: 1, pods: [{{name: a, image: ours}}], {restart}}}");
        let (undone, grown) = (
            "{replicas: 1, pods: [{name: a, image: old}]}",
            "{replicas: 1, pods: [{name: sidecar}, {name: a, image: ours}]}",
        );
        for (api_version, manager, spec, expected) in [
            ("apps/v1", "kubectl", undone, "fails"),
            ("apps/v1", "updater", undone, "fails"),
            ("apps/v1", "kubectl-edit", grown, "fails"),
            ("apps/v1", "reloader", "{hash: new, pods: [{name: a, image: ours}]}", "warns"),
            ("apps/v1", "injector", grown, "passes"),
            ("apps/v1", "kubectl", "{replicas: 5, pods: [{name: a, image: ours}]}", "passes"),
            ("apps/v1", "kubectl-rollout", &restarted, "passes"),
            ("example.com/v1", "operator", undone, "warns"),
            ("example.com/v1", "kubectl-edit", undone, "warns"),
            ("example.com/v1", "kubectl-patch", grown, "warns"),
        ] {
            let applied = object(
                api_version,
                1,
                "own",
                "{replicas: 1, hash: old, pods: [{name: a, image: ours}]}",
            );
            let mut verdict = Verdict::from(Readiness::Ready);
            let mut live = object(api_version, 2, manager, spec);
            live["spec"].as_object_mut().unwrap().entry("hash").or_insert("old".into());
            judge_outside_change(&mut verdict, &applied, "own", &live, &Options::default());
            let found = match (&verdict.readiness, &verdict.notes[..]) {
                (Readiness::Failed(why), _) if why.contains(&format!("({manager})")) => "fails",
                (Readiness::Ready, []) => "passes",
                _ => "warns",
            };
            assert_eq!(found, expected, "{manager} gave {api_version} {spec}");
        }
    }
}
