//! Generated charts and histories, played by us in one namespace and by Helm in another. After each
//! step, the two must agree on success or failure, the hooks that have run, the history and the objects.
//!
//! `generator` makes a `history` from `kinds.yaml`. A `trial` plays it on each `side`, takes a `snapshot`
//! of both, and passes only the `differences` that are there on purpose.
//!
//! `docs/testing.md` has the environment variables that choose other seeds and a longer run.

mod chart;
mod differences;
mod generator;
mod history;
mod rights;
mod side;
mod snapshot;
mod trial;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use testbed::{ControlPlane, Tool, Version};

use self::generator::Generator;
use self::history::{Action, History, id};
use self::trial::Trial;

/// The most steps that a history has.
const LENGTH: usize = 10;
/// After this many histories have failed, a seed is given up.
const MAX_FAILURES: usize = 3;

#[test]
fn generated_histories_end_as_with_helm_3() {
    run_seeds(Tool::Helm3);
}

#[test]
fn generated_histories_end_as_with_helm_4() {
    run_seeds(Tool::Helm4);
}

#[test]
fn the_manual_lists_the_differences_that_the_test_allows() {
    let manual = std::fs::read_to_string(testbed::repository().join("docs/decisions.md")).unwrap();
    let (_, section) = manual.split_once("### Differences from Helm").unwrap();
    let table = section.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    let listed: Vec<_> = table.map_while(|row| Some(row.split('|').nth(1)?.trim())).collect();
    assert_eq!(listed, differences::NAMES.map(|(_, name)| name));
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// The charts have APIServices that are down, which would disturb other tests. So such tests share a
/// cluster of their own, for as long as any of them runs.
pub fn cluster() -> Arc<ControlPlane> {
    static CLUSTER: Mutex<Weak<ControlPlane>> = Mutex::new(Weak::new());
    let mut shared = CLUSTER.lock().unwrap();
    let cluster = shared.upgrade().unwrap_or_else(|| ControlPlane::start(Version::Current));
    *shared = Arc::downgrade(&cluster);
    cluster
}

fn run_seeds(helm: Tool) {
    let is_full = testbed::is_full_run();
    let first = setting("RELEASES_SEED");
    let count =
        setting("RELEASES_SEEDS").or(first.map(|_| 1)).unwrap_or(if is_full { 10 } else { 1 });
    let steps = setting("RELEASES_STEPS").unwrap_or(if is_full { 100 } else { 16 });
    let first = first.unwrap_or(1);
    let seeds = Mutex::new(first..first + count);
    let next_seed = || seeds.lock().unwrap().next();
    let cluster = cluster();
    let faults = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        // Most of a step's time is spent waiting.
        for _ in 0..setting("RELEASES_PARALLEL").unwrap_or(4) {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if !run_seed(&cluster, helm, seed, steps) {
                        faults.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    assert_eq!(faults.into_inner().unwrap(), [0; 0], "these seeds have failed, as printed above");
}

/// Plays the histories of a seed until `steps` steps have been compared. Prints each history that fails,
/// and returns whether all have passed.
fn run_seed(cluster: &Arc<ControlPlane>, helm: Tool, seed: usize, steps: usize) -> bool {
    let mut generator = Generator::new(helm, seed as u64);
    let mut counts = BTreeMap::<String, usize>::new();
    let mut compared = 0;
    let mut failures = 0;
    let only = setting("RELEASES_HISTORY");
    for number in 1.. {
        if compared >= steps || failures == MAX_FAILURES || only.is_some_and(|only| number > only) {
            break;
        }
        let mut history = generator.history(LENGTH);
        if only.is_some_and(|only| number < only) {
            continue;
        }
        history.steps.truncate(steps - compared);
        let report = Trial::run(cluster, &history);
        compared += report.steps - report.counts.get("skipped").unwrap_or(&0);
        for (what, count) in report.counts {
            *counts.entry(what).or_default() += count;
        }
        if let Some(fault) = report.fault {
            failures += 1;
            history.steps.truncate(report.steps);
            let (history, fault) = shrink(cluster, history, fault);
            eprintln!("With RELEASES_SEED={seed} RELEASES_HISTORY={number}: {history}{fault}\n");
        }
    }
    println!("{helm:?}, seed {seed}: {compared} steps, {failures} failures. {counts:?}");
    failures == 0
}

/// Leaves out objects and steps for as long as the history still fails, within a budget of steps.
fn shrink(
    cluster: &Arc<ControlPlane>,
    mut history: History,
    mut fault: String,
) -> (History, String) {
    let mut budget = setting("RELEASES_SHRINK").unwrap_or(60);
    let mut try_out = |mut smaller: History, history: &mut History| {
        if budget < smaller.steps.len() {
            return;
        }
        let report = Trial::run(cluster, &smaller);
        budget -= report.steps;
        if let Some(same_or_other) = report.fault {
            smaller.steps.truncate(report.steps);
            (*history, fault) = (smaller, same_or_other);
        }
    };
    // The last few steps are often enough, and cheap to try.
    for kept in 1..4 {
        if kept < history.steps.len() {
            let mut smaller = history.clone();
            smaller.steps.drain(..history.steps.len() - kept);
            try_out(smaller, &mut history);
        }
    }
    for index in (0..history.steps.len() - 1).rev() {
        let mut smaller = history.clone();
        if index < smaller.steps.len() {
            smaller.steps.remove(index);
            try_out(smaller, &mut history);
        }
    }
    let mut ids: Vec<_> = history.steps.iter().flat_map(|step| step.objects().map(id)).collect();
    ids.sort();
    ids.dedup();
    for unwanted in ids {
        try_out(without_object(&history, &unwanted), &mut history);
    }
    (history, fault)
}

fn without_object(history: &History, unwanted: &str) -> History {
    let mut smaller = history.clone();
    for step in &mut smaller.steps {
        step.edits.retain(|edit| id(edit.object()) != unwanted);
        if let Action::Deploy(deploy) = &mut step.action {
            deploy.templates.retain(|object| id(object) != unwanted);
            deploy.subchart.retain(|object| id(object) != unwanted);
        }
    }
    smaller
}
