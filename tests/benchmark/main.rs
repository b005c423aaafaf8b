//! Our plugin beside Pulumi's Go plugin, on the same work. docs/performance.md has the method.

#[allow(dead_code, reason = "the benchmark uses a part")]
#[path = "../e2e/manifests/construct.rs"]
mod construct;
mod crowds;
mod distant;
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod meter;
mod platform;
mod platform_charts;
mod releases;
mod scaling;
mod stacks;
mod table;
mod workloads;

use std::process::ExitCode;

use testbed::Tool;

/// How much work to do.
#[derive(Clone, Copy)]
enum Size {
    Full,
    /// A fiftieth, which shows only that the benchmark runs.
    Tiny,
}

impl Size {
    fn of(self, full: usize) -> usize {
        match self {
            Size::Full => full,
            Size::Tiny => full.div_ceil(50),
        }
    }

    /// How many runs a median is taken of.
    fn runs(self) -> usize {
        self.of(3)
    }
}

/// Each case measures, and gives its tables as Markdown.
type Case = (&'static str, fn(Size) -> String);

const CASES: [Case; 15] = [
    ("platform", platform::from_repository),
    ("platform-oci", platform::from_registry),
    ("python-crds", platform::crds_from_python),
    ("app", stacks::app),
    ("services", stacks::services),
    ("config-maps", stacks::config_maps),
    ("many-crds", stacks::many_crds),
    ("monitoring", stacks::monitoring),
    ("distant", distant::cluster),
    ("release", releases::release),
    ("crowds", crowds::waits),
    ("scaling", scaling::objects),
    ("decoding", scaling::decoding),
    ("growth", scaling::growth),
    ("stalls", scaling::stalls),
];

fn main() -> ExitCode {
    if let Some(status) = meter::run_if_called_as_plugin() {
        return status;
    }
    let mut names: Vec<_> = std::env::args().skip(1).collect();
    // `cargo bench` passes this flag, and `cargo test` does not.
    let size = if names.iter().any(|name| name == "--bench") { Size::Full } else { Size::Tiny };
    names.retain(|name| name != "--bench");
    let known = CASES.map(|(name, _)| name);
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("error: no case is named {unknown:?}. The cases are: {}", known.join(", "));
        return ExitCode::FAILURE;
    }
    if let Err(error) =
        [Tool::NodeSdks, Tool::PythonSdks, Tool::Pulumi, Tool::GoPlugin, Tool::Helm3]
            .iter()
            .try_for_each(|tool| tool.install().map(drop))
    {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }

    let mut status = ExitCode::SUCCESS;
    for (name, case) in
        CASES.into_iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name))
    {
        eprintln!("benchmark: {name}");
        // A case that fails has said why, and need not cost the others their run.
        match std::panic::catch_unwind(|| case(size)) {
            Ok(tables) => println!("{tables}"),
            Err(_) => status = ExitCode::FAILURE,
        }
    }
    status
}
