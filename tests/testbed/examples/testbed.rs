//! What `scripts/` asks of the test bed. An example rather than a binary, so that it shares the tests' build.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use testbed::{Bed, Stack, Tool, Version};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["install"] => install(Tool::for_tests()),
        ["where", tool] => locate(tool),
        ["demo"] | ["demo", "typescript"] => demo("typescript", Tool::NodeSdks),
        ["demo", "python"] => demo("python", Tool::PythonSdks),
        _ => Err(anyhow::anyhow!("usage: install | where <tool> | demo [typescript|python]")),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn install(tools: impl IntoIterator<Item = Tool>) -> Result<()> {
    tools.into_iter().try_for_each(|tool| tool.install().map(drop))
}

/// Prints a tool's folder, given the name of its variant.
fn locate(name: &str) -> Result<()> {
    let mut tools = Tool::for_tests().chain([Tool::Biome, Tool::RepositoryLinters]);
    let Some(tool) = tools.find(|tool| format!("{tool:?}") == name) else {
        bail!("no tool is named {name}")
    };
    println!("{}", tool.install()?.display());
    Ok(())
}

fn demo(language: &str, sdks: Tool) -> Result<()> {
    install([
        Tool::Etcd,
        Tool::Kubernetes(Version::Current),
        Tool::Helm3,
        Tool::Kustomize,
        sdks,
        Tool::Pulumi,
    ])?;
    println!(
        "Starting Kubernetes {} on loopback, with a simulated kubelet and load balancer.",
        Version::Current.number()
    );
    let bed = Bed::private();
    let stack = Stack::project(&bed, format!("examples/web-app/{language}"));
    // Pods that take a moment, so that there is progress to see.
    stack.config("image", "testbed/ready-after:2");
    show(&stack, "up")?;
    let address = stack.outputs()["address"].take();
    show(&stack, "destroy")?;
    println!("\nThe Ingress had the hostname {address}. The app and the cluster are gone again.");
    Ok(())
}

/// Runs an operation, passing its output on as it comes.
fn show(stack: &Stack, operation: &str) -> Result<()> {
    println!("\n$ pulumi {operation}");
    let (mut running, mut shown) = (stack.start(&[operation]), 0);
    loop {
        let (more_to_come, outcome) = (running.is_running(), running.so_far());
        std::io::stdout().write_all(outcome.stdout.as_bytes().get(shown..).unwrap_or_default())?;
        shown = outcome.stdout.len();
        if !more_to_come {
            ensure!(outcome.success, "pulumi {operation} failed\n{}", outcome.stderr);
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
