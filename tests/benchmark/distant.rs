//! A cluster that is 50 ms away.

use std::cell::RefCell;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::faults::Relay;
use testbed::{Bed, Tool, scratch_dir};

use crate::harness::objects::{self, With};
use crate::harness::{Launch, Resource};
use crate::{Size, stacks, table, workloads};

const LATENCY: Duration = Duration::from_millis(50);
/// For counting. Beside a latency this long, the work of the server and its controllers is little.
const LONG_LATENCY: Duration = Duration::from_millis(400);

type Operation = (&'static str, fn(&Resource, Value));

const OPERATIONS: [Operation; 7] = [
    ("preview of a create", |it, object| drop(it.preview(object).unwrap())),
    ("create", |it, object| _ = it.up(object).unwrap()),
    ("no change", |it, object| _ = it.up(object).unwrap()),
    ("preview of an update", |it, object| drop(it.preview(labelled(object)).unwrap())),
    ("update", |it, object| _ = it.up(labelled(object)).unwrap()),
    ("refresh", |it, _| drop(it.refresh().unwrap())),
    ("delete", |it, _| it.destroy().unwrap()),
];

fn labelled(object: Value) -> Value {
    object.with(json!({"metadata": {"labels": {"edited": "yes"}}}))
}

pub fn cluster(size: Size) -> String {
    let (bed, relays) = (Bed::private(), RefCell::new(Vec::new()));
    let title = "A Deployment, a Service and an Ingress, 50 ms from the cluster";
    let app = stacks::compare(title, size, &bed, |bed| {
        let (stack, relay) = (stacks::app_stack(bed), Relay::with_latency(bed, LATENCY));
        stack.env("KUBECONFIG", &relay.kubeconfig_path);
        relays.borrow_mut().push(relay);
        stack
    });

    let mut table = String::from(
        "### Serial round trips\n\n| Operation | A ConfigMap | A Deployment |\n|---|---|---|\n",
    );
    let columns = [workloads::config_map(0), objects::deployment("web", "nginx")]
        .map(|object| round_trips(size, &bed, |bed, relay| by_plugin(bed, relay, &object)));
    for (row, (name, _)) in OPERATIONS.iter().enumerate() {
        let cells = columns.map(|counts| format!("{:.0}", counts[row]));
        table += &format!("| {name} | {} |\n", cells.join(" | "));
    }
    let [cold, warm] = round_trips(size, &bed, |_, relay| by_kubectl(relay));
    format!(
        "{app}\n{table}\n`kubectl apply --server-side` of a new ConfigMap takes {cold:.0}, and {warm:.0} once it has its cache on disk.\n"
    )
}

/// How much longer each step takes with a latency than without, in units of that latency.
fn round_trips<const N: usize>(
    size: Size,
    bed: &Bed,
    steps: impl Fn(&Bed, &Relay) -> [Duration; N],
) -> [f64; N] {
    let latency = Duration::from_millis(size.of(LONG_LATENCY.as_millis() as usize) as u64);
    let run = |_| {
        [Duration::ZERO, latency].map(|latency| {
            let bed = Bed::on(bed.cluster.clone());
            steps(&bed, &Relay::with_latency(&bed, latency))
        })
    };
    let runs: Vec<_> = (0..size.runs()).map(run).collect();
    let gain = |[near, far]: &[[Duration; N]; 2], step: usize| {
        far[step].saturating_sub(near[step]).div_duration_f64(latency)
    };
    std::array::from_fn(|step| table::median(runs.iter().map(|run| gain(run, step))))
}

/// Each operation is the first of a new process.
fn by_plugin(bed: &Bed, relay: &Relay, object: &Value) -> [Duration; 7] {
    let mut state = None;
    OPERATIONS.map(|(_, operation)| {
        let started = Instant::now();
        let provider = Launch::new(bed).env("KUBECONFIG", &relay.kubeconfig_path);
        let resource = provider.start().resource("app");
        resource.set_state(state.take());
        operation(&resource, object.clone());
        state = resource.tracked();
        started.elapsed()
    })
}

fn by_kubectl(relay: &Relay) -> [Duration; 2] {
    let home = scratch_dir("kubectl");
    [0, 1].map(|number| {
        let (file, started) = (home.join("object.json"), Instant::now());
        std::fs::write(&file, workloads::config_map(number).to_string()).unwrap();
        let mut kubectl = Command::new(Tool::Kubectl.program("kubectl"));
        kubectl.env_clear().env("HOME", &home).env("KUBECONFIG", &relay.kubeconfig_path);
        let output = kubectl.args(["apply", "--server-side", "--filename"]).arg(&file).output();
        assert!(output.unwrap().status.success());
        started.elapsed()
    })
}
