//! Generated objects and edits, applied by us and, to a twin in another namespace, by kubectl.
//!
//! `PLANS_SEED` and `PLANS_STEPS` choose another seed and a longer run.

mod generator;
mod trial;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use testbed::{Bed, ControlPlane, Tool, Version, scratch_dir};

use self::generator::{Case, Generator, Mode};
use self::trial::{Plugins, Trial};
use crate::harness::Launch;

/// How many cases go through their steps side by side, and share each run of the plugin and of kubectl.
const BATCH: usize = 70;

#[test]
fn generated_edits_do_what_the_preview_said_and_what_kubectl_does() {
    run_cases(1, false);
}

/// After every fourth step the state goes through `compactState: false` and back.
#[test]
fn generated_edits_do_the_same_with_a_compact_state() {
    run_cases(2, true);
}

fn run_cases(seed: u64, is_compact: bool) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let seed = setting("PLANS_SEED", seed);
    let steps = setting("PLANS_STEPS", if testbed::is_full_run() { 2000 } else { 200 });
    let mut generator = Generator::new(seed);
    let arena = Arena::new(&generator.crds, is_compact);
    let mut outcomes = BTreeMap::<_, u64>::new();
    while outcomes.values().sum::<u64>() < steps {
        let cases: Vec<_> = (0..BATCH).map(|_| generator.case()).collect();
        let trials = arena.run(&cases);
        if let Some(index) = trials.iter().position(|trial| trial.fault.is_some()) {
            let others =
                trials.iter().zip(&cases).filter_map(|(it, case)| Some((it.fault.as_ref()?, case)));
            others.skip(1).for_each(|(fault, case)| eprintln!("Also: {case}{fault}\n"));
            let (case, fault) =
                arena.shrink(cases[index].clone(), trials[index].fault.clone().unwrap());
            panic!("with the seed {seed}: {case}{fault}");
        }
        trials
            .iter()
            .flat_map(|trial| &trial.outcomes)
            .for_each(|it| *outcomes.entry(*it).or_default() += 1);
    }
    println!("{outcomes:?}");
    for outcome in
        ["created", "imported", "updated", "replaced", "refused", "unchanged", "put back"]
    {
        assert!(outcomes.contains_key(outcome), "no step was {outcome}: {outcomes:?}");
    }
}

/// An API server without controllers, so that only the steps change an object.
struct Arena {
    ours: Bed,
    twins: Bed,
    home: std::path::PathBuf,
    next_name: Mutex<usize>,
    is_compact: bool,
}

impl Arena {
    fn new(crds: &[Value], is_compact: bool) -> Self {
        const FLAGS: &[&str] = &[
            "--disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount,ResourceQuota",
        ];
        let cluster = Arc::new(ControlPlane::api_server_alone(Version::Current, FLAGS));
        let (ours, twins) = (Bed::on(cluster.clone()), Bed::on(cluster));
        for crd in crds {
            ours.apply(crd.clone());
            ours.list("generated.example.com/v1", crd["spec"]["names"]["kind"].as_str().unwrap());
        }
        Self { ours, twins, home: scratch_dir("kubectl"), next_name: Mutex::new(0), is_compact }
    }

    /// Leaves out steps for as long as the case still fails.
    fn shrink(&self, mut case: Case, mut fault: String) -> (Case, String) {
        loop {
            let without = |index| {
                let mut shorter = case.clone();
                shorter.steps.remove(index);
                shorter
            };
            let cases: Vec<_> = (0..case.steps.len()).rev().map(without).collect();
            let faults = self.run(&cases).into_iter().map(|trial| trial.fault).collect::<Vec<_>>();
            match cases.iter().zip(faults).find_map(|(case, fault)| Some((case.clone(), fault?))) {
                Some(shorter) => (case, fault) = shorter,
                None => return (case, fault),
            }
        }
    }

    fn run<'a>(&'a self, cases: &'a [Case]) -> Vec<Trial<'a>> {
        let mut next_name = self.next_name.lock().unwrap();
        let trial = |case| {
            *next_name += 1;
            Trial::new(case, &self.ours, &self.twins, &format!("case-{next_name}"))
        };
        let mut trials: Vec<_> = cases.iter().map(trial).collect();
        for step in 0..cases.iter().map(|case| case.steps.len()).max().unwrap_or(0) {
            let (previews, updates) =
                (self.plugins(self.is_compact), self.plugins(self.is_compact));
            let plain = (self.is_compact && step % 4 == 0).then(|| self.plugins(false));
            in_parallel(&mut trials, |trial| trial.begin(step));
            self.apply_twins(&mut trials);
            in_parallel(&mut trials, |trial| trial.deploy(&previews, &updates));
            // The twins of objects that were replaced.
            self.apply_twins(&mut trials);
            in_parallel(&mut trials, |trial| trial.compare(&updates, plain.as_ref()));
        }
        in_parallel(&mut trials, Trial::clean_up);
        trials
    }

    fn plugins(&self, is_compact: bool) -> Plugins {
        let rules =
            json!([{"match": {}, "skipAwait": true, "deletionPropagationPolicy": "background"}]);
        let start = |is_server_side: bool| {
            let config = json!({"enableServerSideApply": is_server_side, "awaitRules": rules, "compactState": is_compact});
            Launch::new(&self.ours).config(config).start()
        };
        Plugins { server_side: start(true), client_side: start(false) }
    }

    fn apply_twins(&self, trials: &mut [Trial]) {
        for (modes, flags) in [
            (&[Mode::ServerSide, Mode::Imported][..], &["--server-side", "--force-conflicts"][..]),
            (&[Mode::Patch], &["--server-side"]),
            (&[Mode::ClientSide], &[]),
        ] {
            let due = trials.iter_mut().filter(|trial| modes.contains(&trial.mode));
            let due: Vec<_> =
                due.filter_map(|trial| Some((trial.twin_to_apply()?, trial))).collect();
            if due.is_empty() {
                continue;
            }
            let file = self.home.join("twins.json");
            std::fs::write(
                &file,
                due.iter().map(|(twin, _)| format!("{twin}\n")).collect::<String>(),
            )
            .unwrap();
            let mut kubectl = Command::new(Tool::Kubectl.program("kubectl"));
            kubectl
                .env_clear()
                .env("HOME", &self.home)
                .env("KUBECONFIG", &self.twins.admin.kubeconfig_path);
            let arguments = ["apply", "--validate=false", "--output=name", "--filename"];
            let output = kubectl.args(arguments).arg(&file).args(flags).output().unwrap();
            let applied = String::from_utf8(output.stdout).unwrap();
            for (twin, trial) in due {
                let name = format!("/{}", twin["metadata"]["name"].as_str().unwrap());
                trial.note_twin(applied.lines().any(|line| line.ends_with(&name)));
            }
        }
    }
}

fn in_parallel<'a>(trials: &mut [Trial<'a>], work: impl Fn(&mut Trial<'a>) + Sync) {
    std::thread::scope(|scope| {
        for part in trials.chunks_mut(BATCH / 3) {
            scope.spawn(|| part.iter_mut().for_each(&work));
        }
    });
}
