//! Over gRPC, without the engine, whose own cost grows faster than the work.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{Bed, Plugin, Tool};

use crate::construct::construct;
use crate::harness::objects::{self, With};
use crate::harness::{Change, Launch, Provider, Resource, in_background, secret};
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

/// Our plugin and Go's each decode manifests of several sizes.
pub fn decoding(size: Size) -> String {
    let bed = Bed::private();
    let small = |count| (0..).flat_map(workloads::service).take(size.of(count)).collect();
    let crds = (0..size.of(21)).map(|number| workloads::large_crd("example.com", number, 500));
    let manifests: [Vec<_>; 4] = [small(1000), small(10_000), small(55_000), crds.collect()];
    let rows = manifests.map(|objects| {
        let (count, text) = (objects.len(), workloads::manifest(objects));
        let decode = |provider: &Provider| {
            let decoded = provider.invoke("kubernetes:yaml:decode", json!({"text": text})).unwrap();
            assert_eq!(decoded["result"].as_array().map(Vec::len), Some(count));
        };
        let plugins = [&Plugin::Ours, &Plugin::Go];
        let run = |_| plugins.map(|plugin| measure_plugin(plugin, &bed, json!({}), decode));
        let runs: Vec<_> = (0..size.runs()).map(run).collect();
        let median =
            |plugin: usize| Sample::median(&Vec::from_iter(runs.iter().map(|it| it[plugin])));
        (format!("{count} objects, {:.1} MB", text.len() as f64 / 1e6), median(0), median(1))
    });
    table::comparison("Decoding a manifest", "Ours / Go", &rows)
}

/// How long a small call can take while a large one computes.
pub fn stalls(size: Size) -> String {
    let provider = Provider::start(&Bed::private());
    let text = workloads::manifest((0..).flat_map(workloads::service).take(size.of(50_000)));
    let (megabytes, plugin, start) = (text.len() as f64 / 1e6, provider.clone(), Instant::now());
    let decoding = in_background(move || {
        plugin.invoke("kubernetes:yaml:decode", json!({"text": text})).is_ok()
    });
    let mut slowest = Duration::ZERO;
    while !decoding.is_finished() {
        let asked = Instant::now();
        provider.check_config(&json!({})).unwrap();
        slowest = slowest.max(asked.elapsed());
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(decoding.wait());
    format!(
        "While a manifest of {megabytes:.1} MB is decoded, in {:.2} s, the slowest other call takes {} ms.\n",
        start.elapsed().as_secs_f64(),
        slowest.as_millis()
    )
}

/// One large input, and then ten times as much.
pub fn growth(size: Size) -> String {
    let cluster = Bed::private().cluster;
    let bed = || Bed::on(cluster.clone());
    let fields = json!({"name": {"type": "string"}, "weight": {"type": "integer"}});
    let rules = json!({
        "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": fields},
    });
    let spec = json!({"type": "object", "properties": {"rules": rules}});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    let crd = objects::crd_with_schema("example.com", "Widget", schema);
    Provider::start(&bed()).resource("crd").up(crd).unwrap();

    type Work = fn(&Bed, usize) -> Vec<(String, Sample)>;
    let works: [(usize, Work); 5] = [
        (10_000, long_list),
        (5000, many_keys),
        (2000, secret_values),
        (300, many_operators),
        (500, shared_pull_secret),
    ];
    let mut rows = Vec::new();
    for (count, work) in works {
        let [few, many] = [count / 10, count].map(|count| work(&bed(), size.of(count)));
        let row =
            |(few, many): ((_, _), (String, _))| (format!("{} / {}", few.0, many.0), few.1, many.1);
        rows.extend(few.into_iter().zip(many).map(row));
    }
    table::comparison("Growth: ten times the input", "Small / large", &rows)
}

/// A list of named rules gains one at its head, and then somebody edits each.
fn long_list(bed: &Bed, count: usize) -> Vec<(String, Sample)> {
    let mut rows = Vec::new();
    for (name, is_server_side) in [("server-side", true), ("client-side", false)] {
        let widget = |first: usize, weight: usize| {
            let rule = |number| json!({"name": format!("r{number}"), "weight": weight});
            let rules: Vec<_> = (first..=count).map(rule).collect();
            objects::object("example.com/v1", "Widget", name)
                .with(json!({"spec": {"rules": rules}}))
        };
        let config = json!({"enableServerSideApply": is_server_side});
        let resource = Launch::new(bed).config(config.clone()).start().resource(name);
        resource.up(widget(1, 1)).unwrap();
        let update = measure_with(bed, config.clone(), |provider| {
            let resource = resource.on(provider).with_ignore_changes(&["spec.rules[*].weight"]);
            assert_eq!(resource.up(widget(0, 1)).unwrap(), Change::Update);
        });
        bed.patch("example.com/v1", "Widget", name, json!({"spec": widget(0, 2)["spec"]}));
        let refresh = measure_with(bed, config, |provider| {
            assert!(resource.on(provider).refresh().unwrap().is_some());
        });
        rows.push((format!("{count} rules, {name} update"), update));
        rows.push((format!("{count} rules, {name} refresh"), refresh));
    }
    rows
}

/// A Secret is created, gets new values and is refreshed.
fn many_keys(bed: &Bed, count: usize) -> Vec<(String, Sample)> {
    let sample = measure(bed, |provider| {
        let resource = provider.resource("keys");
        for version in 0..2 {
            let data = secret(passwords(count, version));
            let inputs = objects::object("v1", "Secret", "keys").with(json!({"stringData": data}));
            assert_ne!(resource.up(inputs).unwrap(), Change::Same);
        }
        assert!(resource.refresh().unwrap().is_some());
    });
    vec![(format!("a Secret of {count} keys"), sample)]
}

/// The CPU time includes Helm's.
fn secret_values(bed: &Bed, count: usize) -> Vec<(String, Sample)> {
    let chart = testbed::scratch_dir("chart");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}").unwrap();
    let template =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {{ toJson .Values }} }";
    fs::write(chart.join("templates/settings.yaml"), template).unwrap();
    let inputs = json!({"chart": chart, "values": secret(passwords(count, 0))});
    let sample = measure(bed, |provider| {
        assert_eq!(construct(provider, "kubernetes:helm.sh/v4:Chart", inputs).unwrap().len(), 1);
    });
    vec![(format!("a chart with {count} secret values"), sample)]
}

fn passwords(count: usize, version: usize) -> Value {
    (0..count)
        .map(|number| (format!("key{number}"), format!("pass-{version}-{number:06}")))
        .collect()
}

/// Workloads that may write one kind, and five times as many objects of that kind.
fn many_operators(bed: &Bed, count: usize) -> Vec<(String, Sample)> {
    let rbac = |kind| objects::object("rbac.authorization.k8s.io/v1", kind, "writer");
    let rule = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["patch"]});
    let subjects = json!([{"kind": "ServiceAccount", "name": "default"}]);
    let binding = json!({"roleRef": {"kind": "Role", "name": "writer"}, "subjects": subjects});
    let grant = [rbac("Role").with(json!({"rules": [rule]})), rbac("RoleBinding").with(binding)];
    let objects = apps(count, json!({})).chain(widgets(5 * count, json!({}))).chain(grant);
    edges(bed, &format!("{count} operators"), objects)
}

/// Workloads with one pull secret, which as many custom resources name.
fn shared_pull_secret(bed: &Bed, count: usize) -> Vec<(String, Sample)> {
    let spec = json!({"imagePullSecrets": [{"name": "registry"}]});
    let objects = apps(count, spec.clone()).chain(widgets(count, spec));
    edges(bed, &format!("{count} apps with one pull secret"), objects)
}

fn apps(count: usize, pod: Value) -> impl Iterator<Item = Value> {
    let more = json!({"spec": {"template": {"spec": pod}}});
    (0..count).map(move |it| objects::deployment(&format!("app-{it}"), "nginx").with(more.clone()))
}

fn widgets(count: usize, spec: Value) -> impl Iterator<Item = Value> {
    let widget = |number| objects::object("example.com/v1", "Widget", &format!("widget-{number}"));
    (0..count).map(move |number| widget(number).with(json!({"spec": spec})))
}

fn edges(bed: &Bed, label: &str, objects: impl Iterator<Item = Value>) -> Vec<(String, Sample)> {
    let (inputs, mut edges) = (json!({"yaml": workloads::manifest(objects)}), 0);
    let sample = measure(bed, |provider| {
        let children = construct(provider, "kubernetes:yaml/v2:ConfigGroup", inputs).unwrap();
        edges = children.iter().map(|child| child.dependencies.len()).sum();
    });
    vec![(format!("{label}, {edges} edges"), sample)]
}

fn measure(bed: &Bed, work: impl FnOnce(&Provider)) -> Sample {
    measure_with(bed, json!({}), work)
}

fn measure_with(bed: &Bed, config: Value, work: impl FnOnce(&Provider)) -> Sample {
    measure_plugin(&Plugin::Ours, bed, config, work)
}

/// One plugin process, from its start to its end.
fn measure_plugin(
    plugin: &Plugin,
    bed: &Bed,
    config: Value,
    work: impl FnOnce(&Provider),
) -> Sample {
    let (meter, before, start) = (Meter::of(plugin), bed.requests().len(), Instant::now());
    let launch = Launch::of(meter.stand_in()).env(meter::VARIABLE, &meter.dir);
    let launch = launch.config(config).tools(&[Tool::Helm3]);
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
