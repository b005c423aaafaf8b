//! Lives the whole life of generated stacks under the real engine, and checks each step against a model
//! that shares no code with the plugin. `docs/testing.md` has the checks and the variables.
//!
//! | Job | Modules |
//! |---|---|
//! | Describe a stack and its history | `program`, `history`, `generator` |
//! | Turn that into files | `manifests`, `project` |
//! | Work out what should happen | `oracle`, `stages` |
//! | Make it happen | `trial`, `life`, `world`, `engine`, `person`, `other_cluster` |
//! | See what did happen | `cluster`, `pods`, `migrations`, `checks` |
//! | Explain a failure | `shrink` |

mod checks;
mod cluster;
mod engine;
mod generator;
mod history;
mod life;
mod manifests;
mod migrations;
mod oracle;
mod other_cluster;
mod person;
mod pods;
mod program;
mod project;
mod shrink;
mod stages;
mod trial;
mod world;

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use self::trial::Trial;

struct Settings {
    seeds: std::ops::Range<u64>,
    /// For each seed, before its final destroy.
    operations: usize,
    /// For each failure.
    shrink_operations: usize,
    parallel_seeds: usize,
}

impl Settings {
    fn from_environment() -> Settings {
        let first_seed = variable("LIFECYCLE_SEED");
        let (usual_seed_count, operations) =
            if testbed::is_full_run() { (20, 50) } else { (3, 30) };
        let seed_count = variable("LIFECYCLE_SEEDS").unwrap_or(if first_seed.is_some() {
            1
        } else {
            usual_seed_count
        });
        let first_seed = first_seed.unwrap_or(1);
        Settings {
            seeds: first_seed..first_seed + seed_count,
            operations: variable("LIFECYCLE_OPERATIONS").unwrap_or(operations),
            shrink_operations: variable("LIFECYCLE_SHRINK").unwrap_or(80),
            parallel_seeds: variable("LIFECYCLE_PARALLEL").unwrap_or(3),
        }
    }
}

fn variable<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

#[test]
fn generated_stacks_live_their_whole_lives_and_lose_nothing() {
    let settings = Settings::from_environment();
    let start = Instant::now();
    let waiting_seeds = Mutex::new(settings.seeds.clone());
    let next_seed = || waiting_seeds.lock().unwrap().next();
    let operations = AtomicUsize::new(0);
    let failed_seeds = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..settings.parallel_seeds {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let _notice = PanicNotice { seed };
                    let trial = Trial::generate(seed, settings.operations);
                    operations.fetch_add(trial.operations(), Ordering::Relaxed);
                    if trial.violation().is_some() {
                        failed_seeds.lock().unwrap().push(seed);
                    }
                    report(seed, trial, &settings);
                }
            });
        }
    });

    // Unlike `println!`, this also shows when the test passes.
    let summary = format!(
        "The life-cycle test ran {} engine operations over the seeds {:?} in {:.0?}.\n",
        operations.into_inner(),
        settings.seeds,
        start.elapsed()
    );
    std::io::stderr().write_all(summary.as_bytes()).expect("standard error is writable");
    let failed_seeds = failed_seeds.into_inner().unwrap();
    assert!(failed_seeds.is_empty(), "these seeds failed, as printed above: {failed_seeds:?}");
}

fn report(seed: u64, trial: Trial, settings: &Settings) {
    let ending = match trial.violation() {
        None => "passed".to_owned(),
        Some(violation) => format!("broke the rule \"{}\"", violation.rule),
    };
    println!(
        "=== Seed {seed} {ending} after {} operations\n{}",
        trial.operations(),
        trial.transcript
    );
    if trial.violation().is_none() {
        return;
    }
    let smallest = shrink::shrink(trial, settings.shrink_operations);
    let violation = smallest.violation().expect("shrinking keeps the violation");
    println!(
        "=== Seed {seed}, shrunk. To run it again: LIFECYCLE_SEED={seed} LIFECYCLE_OPERATIONS={}\n\
         --- Broken rule: {}\n{}\n{}",
        settings.operations,
        violation.rule,
        violation.detail,
        smallest.describe()
    );
}

/// Names the seed if the test bed itself panics, as it does when a run never ends.
struct PanicNotice {
    seed: u64,
}

impl Drop for PanicNotice {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("=== Seed {} ended in a panic", self.seed);
        }
    }
}
