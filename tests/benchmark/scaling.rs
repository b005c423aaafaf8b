//! Over gRPC, without the engine, whose own cost grows faster than the work.

use std::time::Instant;

use serde_json::json;
use testbed::{Bed, Plugin};

use crate::harness::{Launch, Provider, Resource};
use crate::meter::{self, Meter};
use crate::table::{self, Sample};
use crate::{Size, workloads};

/// The engine's default on eight cores.
const WORKERS: usize = 32;

/// Ten times the objects should cost no more than ten times as much.
pub fn objects(size: Size) -> String {
    let cluster = Bed::private().cluster;
    let counts = [size.of(1000), size.of(10_000)];
    let [few, many] = counts.map(|count| {
        let (bed, mut resources) = (Bed::on(cluster.clone()), Vec::new());
        let create = measure(&bed, |provider| {
            resources =
                (0..count).map(|number| provider.resource(&format!("settings-{number}"))).collect();
            in_parallel(&resources, |number, resource| {
                assert!(resource.up(workloads::config_map(number)).is_ok())
            });
        });
        let each = |step: fn(Resource)| {
            measure(&bed, |provider| {
                in_parallel(&resources, |_, resource| step(resource.on(provider)))
            })
        };
        [
            create,
            each(|resource| assert!(resource.refresh().unwrap().is_some())),
            each(|resource| resource.destroy().unwrap()),
        ]
    });
    let steps = ["Check and Create", "Read and Diff", "Delete"].into_iter().enumerate();
    let rows: Vec<_> =
        steps.map(|(index, step)| (step.to_owned(), few[index], many[index])).collect();
    table::comparison(
        "Scaling: ConfigMaps through our plugin",
        &format!("{} / {}", counts[0], counts[1]),
        &rows,
    )
}

pub fn decoding(size: Size) -> String {
    let bed = Bed::private();
    let small = |count| (0..).flat_map(workloads::service).take(size.of(count)).collect();
    let crds = (0..size.of(21)).map(|number| workloads::large_crd("example.com", number, 500));
    let manifests: [Vec<_>; 4] = [small(1000), small(10_000), small(55_000), crds.collect()];
    let [few, others @ ..] = manifests.map(|objects| {
        let (count, text) = (objects.len(), workloads::manifest(objects));
        let sample = measure(&bed, |provider| {
            let decoded = provider.invoke("kubernetes:yaml:decode", json!({"text": text})).unwrap();
            assert_eq!(decoded["result"].as_array().map(Vec::len), Some(count));
        });
        (format!("{count} objects, {:.1} MB", text.len() as f64 / 1e6), sample)
    });
    let rows = others.map(|(label, sample)| (label, few.1, sample));
    table::comparison("Decoding and ordering a manifest", &format!("{} / more", few.0), &rows)
}

/// One plugin process, from its start to its end.
fn measure(bed: &Bed, work: impl FnOnce(&Provider)) -> Sample {
    let (meter, before, start) = (Meter::of(&Plugin::Ours), bed.requests().len(), Instant::now());
    let launch = Launch::of(meter.stand_in()).env(meter::VARIABLE, &meter.dir);
    let provider = launch.env("KUBECONFIG", &bed.admin.kubeconfig_path).start();
    work(&provider);
    let seconds = start.elapsed().as_secs_f64();
    eprintln!("benchmark:   {seconds:.1} s");
    provider.shut_down();
    Sample { seconds, usage: meter.take(), requests: bed.requests().len() - before }
}

fn in_parallel(resources: &[Resource], step: impl Fn(usize, &Resource) + Sync) {
    std::thread::scope(|scope| {
        for worker in 0..WORKERS {
            let (share, step) = (resources.iter().enumerate().skip(worker).step_by(WORKERS), &step);
            scope.spawn(move || share.for_each(|(number, resource)| step(number, resource)));
        }
    });
}
