//! A Helm Release: beside Go, beside the `helm` program, and on a distant cluster.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::faults::{Fault, Proxy};
use testbed::{Bed, Plugin, Stack, Tool, scratch_dir};

use crate::harness::Launch;
use crate::{Size, workloads};

const STEPS: [&str; 4] = ["install", "upgrade", "no change", "uninstall"];

pub fn release(size: Size) -> String {
    let (bed, count) = (Bed::private(), size.of(10));
    let (chart, bed) = (chart(count), || Bed::on(bed.cluster.clone()));
    let columns = [
        by_plugin(&bed(), Plugin::Ours, &chart),
        by_plugin(&bed(), Plugin::Go, &chart),
        by_helm(&bed(), &chart),
    ];
    let mut table = format!(
        "### A Release of {count} each of Deployment, Service and ConfigMap\n\n\
         | Seconds | Ours, with the engine | Go, with the engine | `helm --wait` alone |\n|---|---|---|---|\n"
    );
    for (index, step) in STEPS.iter().enumerate() {
        table += &format!(
            "| {step} | {} |\n",
            columns.map(|it| format!("{:.2}", it[index])).join(" | ")
        );
    }
    let latency = Duration::from_millis(size.of(500) as u64);
    let count = round_trips(&bed(), latency);
    format!("{table}\nSerial round trips of an upgrade of one of each: {count:.1}.\n")
}

fn chart(count: usize) -> PathBuf {
    let (chart, manifest) =
        (scratch_dir("chart"), workloads::manifest((0..count).flat_map(workloads::service)));
    std::fs::create_dir(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}")
        .unwrap();
    let template = manifest
        .replace("nginx", "{{ .Values.image }}")
        .replace("production", "{{ .Values.image }}");
    std::fs::write(chart.join("templates/all.yaml"), template).unwrap();
    chart
}

fn by_plugin(bed: &Bed, plugin: Plugin, chart: &Path) -> [f64; 4] {
    let inputs = json!({"name": "web", "namespace": bed.namespace, "chart": chart, "values": {"image": "nginx:1"}});
    let stack = Stack::typescript(bed, &format!(r#"new k8s.helm.v3.Release("web", {inputs});"#));
    stack.plugin(plugin).tools(&[Tool::Helm3]).without_events().preview().ok();
    let run = |operation| stack.run(&[operation]).ok().elapsed.as_secs_f64();
    let install = run("up");
    stack.edit("nginx:1", "nginx:2");
    [install, run("up"), run("up"), run("destroy")]
}

fn by_helm(bed: &Bed, chart: &Path) -> [f64; 4] {
    let run = |arguments: &[&str]| {
        let (mut helm, started) = (Command::new(Tool::Helm3.program("helm")), Instant::now());
        helm.env_clear()
            .env("HOME", scratch_dir("helm"))
            .env("KUBECONFIG", &bed.admin.kubeconfig_path);
        assert!(helm.args(arguments).arg("--wait").output().unwrap().status.success());
        started.elapsed().as_secs_f64()
    };
    let upgrade =
        |image| run(&["upgrade", "--install", "web", chart.to_str().unwrap(), "--set", image]);
    [
        upgrade("image=nginx:1"),
        upgrade("image=nginx:2"),
        upgrade("image=nginx:2"),
        run(&["uninstall", "web"]),
    ]
}

/// How much longer Check, Diff and Update take when each reply is held back, in units of that delay.
fn round_trips(bed: &Bed, latency: Duration) -> f64 {
    let (proxy, chart, mut state) = (Proxy::start(bed), chart(1), None);
    let mut up = |image: &str| {
        let launch = Launch::new(bed).tools(&[Tool::Helm3]);
        let provider = launch.env("KUBECONFIG", &proxy.kubeconfig_path).start();
        let release = provider.resource("web").with_token("kubernetes:helm.sh/v3:Release");
        release.set_state(state.take());
        let started = Instant::now();
        release.up(json!({"name": "web", "chart": chart, "values": {"image": image}})).unwrap();
        state = release.tracked();
        started.elapsed()
    };
    up("nginx:1");
    let near = up("nginx:2");
    proxy.set(move |_| Some(Fault::Slow(latency)));
    up("nginx:3").saturating_sub(near).div_duration_f64(latency)
}
