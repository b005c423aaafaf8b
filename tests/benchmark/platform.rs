//! The stack of a platform team: four charts from a distant server, beside Go and beside the floor.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::{Authority, Bed, Plugin, Stack, Tool, WebServer, scratch_dir};

use crate::platform_charts::{self, SHAPES, VERSION};
use crate::{Size, table, workloads};

const LATENCY: Duration = Duration::from_millis(50);

const ROWS: [&str; 4] = [
    "The first `up`",
    "An idle preview",
    "An idle preview, with an empty cache",
    "`up` with its preview, for one changed value",
];

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Repository,
    Registry,
}

pub fn from_repository(size: Size) -> String {
    compare(size, Source::Repository, "a repository with a 10 MB index")
}

pub fn from_registry(size: Size) -> String {
    compare(size, Source::Registry, "an OCI registry")
}

fn compare(size: Size, source: Source, title: &str) -> String {
    let authority = Authority::generate();
    let files = platform_charts::published(size);
    let server = WebServer::start(Some(&authority.server(&["127.0.0.1"])), move |request| {
        std::thread::sleep(LATENCY);
        files.answer(request)
    });
    let floor = medians(size, || {
        let program = r#"new k8s.core.v1.ConfigMap("settings", {metadata: {annotations: {image: "nginx:1"}}});"#;
        [measure(&Stack::typescript(&Bed::new(), program), Plugin::Ours)]
    })[0];

    let mut tables = Vec::new();
    for (class, label) in [("v3.Release", "Releases"), ("v4.Chart", "v4 Charts")] {
        let [ours, go] = medians(size, || {
            [Plugin::Ours, Plugin::Go].map(|plugin| {
                // A Release leaves its CRDs behind, so each run gets a control plane of its own.
                let bed = Bed::private();
                let stack = Stack::typescript(&bed, &program(class, &bed, &server, source));
                stack
                    .write("ca.pem", &authority.pem)
                    .env("SSL_CERT_FILE", stack.dir.join("ca.pem"));
                measure(&stack, plugin)
            })
        });
        let rows: Vec<_> =
            (0..ROWS.len()).map(|row| (ROWS[row], ours[row], go[row], floor[row])).collect();
        tables.push(table::beside_go_and_floor(&format!("Four {label}, from {title}"), &rows));
    }
    tables.join("\n")
}

/// A program with the four charts. The value `nginx:1` is in the largest one.
fn program(class: &str, bed: &Bed, server: &WebServer, source: Source) -> String {
    let mut program = String::new();
    for name in SHAPES.map(|shape| shape.name) {
        let mut inputs = json!({"name": name, "namespace": bed.namespace, "version": VERSION});
        if source == Source::Registry {
            inputs["chart"] = format!("oci://{}/charts/{name}", server.address).into();
        } else {
            inputs["chart"] = name.into();
            inputs["repositoryOpts"] = json!({"repo": server.url});
        }
        if name == "monitoring" {
            inputs["values"] = json!({"image": "nginx:1"});
        }
        program += &format!("new k8s.helm.{class}({name:?}, {inputs});\n");
    }
    program
}

/// The seconds of each of the [`ROWS`].
fn measure(stack: &Stack, plugin: Plugin) -> [f64; 4] {
    let cache = stack.root.join("cache");
    stack.plugin(plugin.clone()).without_events().env("XDG_CACHE_HOME", &cache);
    let run = |operation: &str, expects_update: bool| {
        let outcome = stack.run(&[operation]);
        let output = outcome.ok().output();
        let has_update = output.contains(" to update\n") || output.contains(" updated\n");
        assert_eq!(has_update, expects_update, "{output}");
        eprintln!("benchmark:   {plugin:?} {operation}: {:.1} s", outcome.elapsed.as_secs_f64());
        outcome.elapsed.as_secs_f64()
    };
    let first_up = run("up", false);
    let idle = run("preview", false);
    // Go keeps nothing between runs.
    let mut idle_without_cache = idle;
    if matches!(plugin, Plugin::Ours) {
        let _ = fs::remove_dir_all(&cache);
        idle_without_cache = run("preview", false);
    }
    stack.edit("nginx:1", "nginx:2");
    let changed = run("preview", true) + run("up", true);
    [first_up, idle, idle_without_cache, changed]
}

/// The median of each figure of each contender, who take turns in `run`.
fn medians<const N: usize, const M: usize>(
    size: Size,
    run: impl Fn() -> [[f64; M]; N],
) -> [[f64; M]; N] {
    let runs: Vec<_> = (0..size.runs()).map(|_| run()).collect();
    let median = |contender: usize, figure: usize| {
        table::median(runs.iter().map(|run| run[contender][figure]))
    };
    std::array::from_fn(|contender| std::array::from_fn(|figure| median(contender, figure)))
}

/// A monitoring stack's CRDs, from Python. `BENCHMARK_CRDS` may name a manifest to use in the place of the generated ones.
pub fn crds_from_python(size: Size) -> String {
    let manifest = match std::env::var_os("BENCHMARK_CRDS") {
        Some(path) => fs::read_to_string(path).expect("BENCHMARK_CRDS names a manifest"),
        None => workloads::manifest(
            (0..10).map(|number| workloads::large_crd("example.com", number, size.of(450))),
        ),
    };
    let first_up = |plugin: Plugin, manifest: &str| {
        let bed = Bed::private();
        let stack = Stack::python(&bed, r#"k8s.yaml.v2.ConfigFile("crds", file="crds.yaml")"#);
        if matches!(plugin, Plugin::Ours) {
            stack.config("kubernetes:compactState", "true");
        }
        let outcome = stack.write("crds.yaml", manifest).plugin(plugin).without_events().up();
        [outcome.ok().elapsed.as_secs_f64()]
    };
    let one_config_map = workloads::manifest([workloads::config_map(0)]);
    let [[floor], [ours], [go], [kubectl]] = medians(size, || {
        [
            first_up(Plugin::Ours, &one_config_map),
            first_up(Plugin::Ours, &manifest),
            first_up(Plugin::Go, &manifest),
            [by_kubectl(&manifest)],
        ]
    });
    let title =
        format!("{:.1} MB of CRDs with `compactState`, from Python", manifest.len() as f64 / 1e6);
    let table = table::beside_go_and_floor(&title, &[(ROWS[0], ours, go, floor)]);
    format!(
        "{table}\nWithout Pulumi, `kubectl apply --server-side` and `kubectl wait` take {kubectl:.2} s.\n"
    )
}

/// The seconds until the API server has established the CRDs, if kubectl sends them.
fn by_kubectl(manifest: &str) -> f64 {
    let (bed, home) = (Bed::private(), scratch_dir("kubectl"));
    fs::write(home.join("crds.yaml"), manifest).unwrap();
    let started = Instant::now();
    for arguments in
        ["apply --server-side --filename=crds.yaml", "wait crd --all --for=condition=Established"]
    {
        let mut kubectl = Command::new(Tool::Kubectl.program("kubectl"));
        kubectl.env_clear().env("HOME", &home).env("KUBECONFIG", &bed.admin.kubeconfig_path);
        let output = kubectl.current_dir(&home).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    started.elapsed().as_secs_f64()
}
