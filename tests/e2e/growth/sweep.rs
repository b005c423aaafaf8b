//! The plugin is killed at each write of a growth in turn, and the next run must end with the same
//! PVCs and pods.

use std::sync::mpsc;

use testbed::faults::{FOREVER, Fault, Proxy};

use super::*;
use crate::harness::{Failed, UNKNOWN};

/// What the user does after the kill.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Next {
    Up,
    /// The old size is put back in the program, before the `up`.
    Revert,
    Destroy,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    /// The retention policy, for both `whenScaled` and `whenDeleted`.
    policy: &'static str,
    refreshes: bool,
    /// The program leaves `replicas` out, and kubectl has scaled and restarted the StatefulSet.
    is_edited_by_hand: bool,
    next: Next,
}

const CASES: [Case; 8] = [
    Case { policy: "Delete", refreshes: true, is_edited_by_hand: true, next: Next::Up },
    Case { policy: "Retain", refreshes: false, is_edited_by_hand: true, next: Next::Up },
    Case { policy: "Delete", refreshes: false, is_edited_by_hand: false, next: Next::Up },
    Case { policy: "Retain", refreshes: true, is_edited_by_hand: false, next: Next::Up },
    Case { policy: "Delete", refreshes: false, is_edited_by_hand: true, next: Next::Destroy },
    Case { policy: "Retain", refreshes: false, is_edited_by_hand: false, next: Next::Revert },
    Case { policy: "Delete", refreshes: true, is_edited_by_hand: true, next: Next::Revert },
    Case { policy: "Retain", refreshes: true, is_edited_by_hand: false, next: Next::Destroy },
];

fn manifest(db: &Database, case: Case, size: &str) -> Value {
    let replicas = (!case.is_edited_by_hand).then_some(2);
    with_policy(db.manifest(size), case.policy, case.policy)
        .with(json!({"spec": {"replicas": replicas}}))
}

/// Does what `kubectl rollout restart` and `kubectl scale` do, and waits for the pods.
fn restart_and_scale(db: &Database) {
    let path = db.bed.path("apps/v1", "StatefulSet", "db");
    let mark = json!({"kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"});
    let restart = json!({"spec": {"template": {"metadata": {"annotations": mark}}}});
    db.bed.client().merge_patch(&format!("{path}?fieldManager=kubectl-rollout"), &restart).ok();
    let scale = json!({"spec": {"replicas": 2}});
    db.bed.client().merge_patch(&format!("{path}/scale?fieldManager=kubectl"), &scale).ok();
    testbed::until("the restart and the second pod", || {
        let set = db.live();
        let status = &set["status"];
        status["observedGeneration"] == set["metadata"]["generation"]
            && status["currentRevision"] == status["updateRevision"]
            && status["readyReplicas"] == 2
    });
}

/// Starts a growth, and kills the plugin once the server has taken this write. `false` if it has fewer.
fn grow_and_kill(db: &mut Database, case: Case, write: usize) -> bool {
    let proxy = Proxy::start(&db.bed);
    let (reached, has_reached) = mpsc::channel();
    let mut writes = 0..;
    proxy.set(move |call| {
        let is_chosen = call.is_write() && writes.next() == Some(write);
        is_chosen.then(|| reached.send(()).map(|()| Fault::Slow(FOREVER)).unwrap())
    });
    db.next_run_with(&proxy.kubeconfig_path);
    let earlier_writes = db.bed.writes().len();
    let growing = db.resource.start_up(db.inputs(manifest(db, case, "5Gi")));
    let mut is_reached = false;
    testbed::until("the write, or the end", || {
        is_reached |= has_reached.try_recv().is_ok();
        growing.is_finished() || (is_reached && db.bed.writes().len() > earlier_writes + write)
    });
    db.provider.process().signal(libc::SIGKILL);
    let result = growing.wait();
    assert!(is_reached || result.is_ok(), "{result:?}");
    is_reached
}

fn field_managers(set: &Value) -> Vec<String> {
    let entries = set["metadata"]["managedFields"].as_array().unwrap();
    let mut names: Vec<_> = entries.iter().map(|entry| entry["manager"].to_string()).collect();
    names.sort();
    names
}

/// Returns whether the growth has this write.
fn kill_at(write: usize, home: Home, case: Case) -> bool {
    let mut db = Database::new(home);
    db.up(manifest(&db, case, "1Gi")).unwrap();
    if case.is_edited_by_hand {
        restart_and_scale(&db);
    }
    let before = db.pods_and_claims();
    let old_set = db.live();

    if !grow_and_kill(&mut db, case, write) {
        return false;
    }
    db.next_run();
    if case.refreshes {
        assert!(db.resource.refresh().unwrap().is_some(), "the refresh has dropped the resource");
    }
    if case.next == Next::Destroy {
        db.resource.destroy().unwrap();
        assert!(db.bed.list("apps/v1", "StatefulSet").is_empty() && !db.has_saved_copy());
        testbed::until("the pods to be deleted", || db.uids("Pod").is_empty());
        if case.policy == "Delete" {
            testbed::until("the PVCs to be deleted", || db.uids(PVC).is_empty());
        } else {
            assert_eq!(db.uids(PVC), before[1]);
        }
        return true;
    }

    // Once a Release has recorded the growth as deployed, the old size would be a shrink.
    let is_deployed = db
        .bed
        .get("v1", "Secret", "sh.helm.release.v1.db.v2")
        .is_some_and(|record| record["metadata"]["labels"]["status"] == "deployed");
    let reverts = case.next == Next::Revert && !is_deployed;
    let program = manifest(&db, case, if reverts { "1Gi" } else { "5Gi" });
    let previewed = db.preview(program.clone()).unwrap();
    assert_eq!(db.up(program.clone()).unwrap(), previewed);
    assert_eq!(db.up(program).unwrap(), Change::Same);
    assert_eq!(db.pods_and_claims(), before);
    assert!(!db.has_saved_copy());
    let new_set = db.live();
    assert_eq!(new_set["status"]["readyReplicas"], 2);
    assert_eq!(new_set["spec"]["template"], old_set["spec"]["template"]);
    assert_eq!(field_managers(&new_set), field_managers(&old_set));
    for claim in db.bed.list("v1", PVC) {
        let owner = &claim["metadata"]["ownerReferences"][0]["uid"];
        assert_eq!(*owner == new_set["metadata"]["uid"], case.policy == "Delete", "{claim:#}");
    }
    if !reverts {
        assert_eq!(db.capacities(), ["5Gi", "5Gi"]);
        assert_eq!(db.template_size(), "5Gi");
    }
    true
}

/// Every growth has the `least` writes. It has more if it must give PVCs their owner, or repeat a write
/// after a conflict, so a full run goes on for as long as there are any. A sample has each of the
/// `least` once, with the cases in turn.
fn sweep(home: Home, least: usize) {
    let side_by_side = |kills: Vec<(usize, Case)>| {
        std::thread::scope(|scope| {
            let start = |(write, case): (usize, Case)| {
                let thread = std::thread::Builder::new().name(format!("write {write}, {case:?}"));
                thread.spawn_scoped(scope, move || kill_at(write, home, case)).unwrap()
            };
            let threads: Vec<_> = kills.into_iter().map(start).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        })
    };
    if !testbed::is_full_run() {
        let reached = side_by_side((0..least).zip(CASES.into_iter().cycle()).collect());
        assert!(!reached.contains(&false), "{reached:?}");
        return;
    }
    for write in 0.. {
        let reached = side_by_side(CASES.map(|case| (write, case)).into());
        assert!(write >= least || !reached.contains(&false), "write {write}: {reached:?}");
        if !reached.contains(&true) {
            break;
        }
    }
}

#[test]
fn the_growth_of_an_object_may_be_killed_at_any_write() {
    sweep(Home::FixedName, 8);
}

#[test]
fn the_growth_in_a_release_may_be_killed_at_any_write() {
    sweep(Home::Release(Tool::Helm3), 10);
}

#[test]
fn a_set_that_is_missing_in_a_growth_is_neither_dropped_nor_replaced() {
    const DELETE_OF_THE_SET: usize = 3;
    let case = CASES[3];
    let mut db = Database::new(Home::AutoName);
    db.up(manifest(&db, case, "1Gi")).unwrap();
    let before = db.pods_and_claims();
    assert!(grow_and_kill(&mut db, case, DELETE_OF_THE_SET));
    testbed::until("the set to go", || db.bed.list("apps/v1", "StatefulSet").is_empty());

    let viewer = db.bed.limited(json!([{
        "apiGroups": ["", "apps"],
        "resources": ["statefulsets", "pods", "persistentvolumeclaims"],
        "verbs": ["get", "list", "watch"],
    }]));
    db.next_run_with(&viewer.kubeconfig_path);
    assert!(db.resource.refresh().unwrap().is_some(), "the refresh has dropped the resource");

    db.next_run();
    let replacing = manifest(&db, case, "5Gi").with(json!({"spec": {"serviceName": "another"}}));
    db.resource.diff(replacing).failed(&["guardData: false"]);

    // The engine asks this before it replaces a resource that the StatefulSet depends on.
    db.next_run();
    let program = manifest(&db, case, "5Gi");
    let mut question = program.clone();
    question["metadata"] = UNKNOWN.into();
    db.resource.diff_checked(&db.resource.state(), &question).unwrap();
    assert_eq!(db.up(program).unwrap(), Change::Update);
    assert_eq!(db.pods_and_claims(), before);
}
