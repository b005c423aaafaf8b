//! Whole stacks, under the real engine.

use serde_json::{Value, json};
use testbed::{Bed, ControlPlane, Plugin, Stack, Version};

use crate::harness::objects;
use crate::meter::{self, Meter};
use crate::table::{self, Sample};
use crate::{Size, workloads};

const OPERATIONS: [&str; 4] = ["up", "preview", "refresh", "destroy"];

/// Registers each object of `objects.json` with the SDK's class for its kind.
const PROGRAM: &str = r#"
const modules = { "v1": () => k8s.core.v1, "apps/v1": () => k8s.apps.v1, "networking.k8s.io/v1": () => k8s.networking.v1 };
for (const object of require("./objects.json")) {
    new (modules[object.apiVersion]()[object.kind])(object.metadata.name, object);
}
"#;

pub fn app(size: Size) -> String {
    compare("A Deployment, a Service and an Ingress", size, &Bed::private(), app_stack)
}

pub fn app_stack(bed: &Bed) -> Stack {
    stack_of(
        bed,
        [objects::deployment("web", "nginx"), objects::service("web"), objects::ingress("web")],
    )
}

pub fn services(size: Size) -> String {
    let title = format!("{} each of Deployment, Service and ConfigMap", size.of(50));
    let stack = |bed: &Bed| stack_of(bed, (0..size.of(50)).flat_map(workloads::service));
    let bed = Bed::private();
    let table = compare(&title, size, &bed, stack);
    let floor = |_| engine_alone(&stack(&Bed::on(bed.cluster.clone())));
    format!(
        "{table}\nWith `retainOnDelete`, so that no plugin deletes anything, the `destroy` takes {:.2} s.\n",
        table::median((0..size.runs()).map(floor))
    )
}

/// The seconds of a destroy in which the engine only rewrites the state.
fn engine_alone(stack: &Stack) -> f64 {
    stack.edit(", object);", ", object, { retainOnDelete: true });").without_events().up().ok();
    stack.destroy().ok().elapsed.as_secs_f64()
}

pub fn config_maps(size: Size) -> String {
    compare(
        &format!("{} ConfigMaps, checkpoints off", size.of(1000)),
        size,
        &Bed::private(),
        |bed| {
            let stack = stack_of(bed, (0..size.of(1000)).map(workloads::config_map));
            stack.env("PULUMI_SKIP_CHECKPOINTS", "true");
            stack
        },
    )
}

pub fn many_crds(size: Size) -> String {
    let (bed, count) = (Bed::on(ControlPlane::start(Version::Current)), size.of(300));
    for number in 0..count {
        let crd = workloads::large_crd(&format!("group{}.example.com", number / 10), number, 50);
        bed.client().post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd).ok();
    }
    // The server builds this document when it is first asked for, which is not the plugin's doing.
    let last = format!("com.example.group{}.v1.Part{}x", (count - 1) / 10, count - 1);
    testbed::until("the CRDs' schemas", || {
        bed.client().get("/openapi/v2").is_some_and(|it| it["definitions"][&last].is_object())
    });
    compare(&format!("One ConfigMap, on a cluster with {count} large CRDs"), size, &bed, |bed| {
        stack_of(bed, [workloads::config_map(0)])
    })
}

pub fn monitoring(size: Size) -> String {
    let manifest = |group: &str| {
        let crds = (0..10).map(|number| workloads::large_crd(group, number, size.of(500)));
        workloads::manifest(crds.chain((0..size.of(10)).flat_map(workloads::service)))
    };
    let title = format!(
        "A monitoring stack: {:.1} MB of manifests, mostly CRDs",
        manifest("example.com").len() as f64 / 1e6
    );
    let stack = |bed: &Bed| {
        let program = r#"new k8s.yaml.v2.ConfigFile("monitoring", { file: "monitoring.yaml" });"#;
        let stack = Stack::typescript(bed, program);
        stack.write("monitoring.yaml", manifest(&format!("{}.example.com", bed.namespace)));
        stack
    };
    let compact_stack = |bed: &Bed| {
        let stack = stack(bed);
        stack.config("kubernetes:compactState", "true");
        stack
    };
    let contenders: [Contender; 3] =
        [(Plugin::Ours, &stack), (Plugin::Ours, &compact_stack), (Plugin::Go, &stack)];
    let [plain, compact, go] = side_by_side(size, &Bed::private(), contenders);
    format!(
        "{}\n{}\nThe schemas compress to 1/{:.1}.\n",
        table_of(&title, &plain, &go),
        table_of("The same with `compactState`", &compact, &go),
        workloads::compression(&workloads::large_crd("example.com", 0, size.of(500)))
    )
}

fn stack_of(bed: &Bed, objects: impl IntoIterator<Item = Value>) -> Stack {
    let stack = Stack::typescript(bed, PROGRAM);
    stack.write("objects.json", json!(objects.into_iter().collect::<Vec<_>>()).to_string());
    stack
}

/// A plugin, and how to make the stack that it runs.
type Contender<'a> = (Plugin, &'a dyn Fn(&Bed) -> Stack);

/// A sample for each operation and one for all, and the size of the state in MB.
struct Figures([Sample; 5], f64);

pub fn compare(title: &str, size: Size, bed: &Bed, stack: impl Fn(&Bed) -> Stack) -> String {
    let [ours, go] = side_by_side(size, bed, [(Plugin::Ours, &stack), (Plugin::Go, &stack)]);
    table_of(title, &ours, &go)
}

/// The contenders take turns, each time in a new namespace on the cluster of `bed`. Gives their medians.
fn side_by_side<const N: usize>(size: Size, bed: &Bed, contenders: [Contender; N]) -> [Figures; N] {
    let bed = || Bed::on(bed.cluster.clone());
    contenders.iter().for_each(|(plugin, _)| warm_up(&bed(), plugin));
    let run = |_| {
        contenders.each_ref().map(|(plugin, stack)| {
            let bed = bed();
            measure(&bed, &stack(&bed), plugin)
        })
    };
    let runs: Vec<_> = (0..size.runs()).map(run).collect();
    std::array::from_fn(|contender| {
        let runs = || runs.iter().map(|run| &run[contender]);
        let median = |row: usize| Sample::median(&runs().map(|it| it.0[row]).collect::<Vec<_>>());
        Figures(std::array::from_fn(median), table::median(runs().map(|it| it.1)))
    })
}

fn table_of(
    title: &str,
    Figures(ours, our_state): &Figures,
    Figures(go, go_state): &Figures,
) -> String {
    let labels = OPERATIONS.into_iter().chain(["All four"]).enumerate();
    let rows: Vec<_> = labels.map(|(row, label)| (label.to_owned(), ours[row], go[row])).collect();
    let states = format!(
        "The state after `up`: {our_state:.3} MB / {go_state:.3} MB ({:.2}x).",
        go_state / our_state
    );
    format!("{}\n{states}\n", table::comparison(title, "Ours / Go", &rows))
}

/// Brings the binaries and the SDK into the page cache, so that whoever goes first pays no more.
fn warm_up(bed: &Bed, plugin: &Plugin) {
    stack_of(bed, [workloads::config_map(0)]).plugin(plugin.clone()).preview().ok();
}

fn measure(bed: &Bed, stack: &Stack, plugin: &Plugin) -> Figures {
    let meter = Meter::of(plugin);
    stack.plugin(meter.stand_in()).env(meter::VARIABLE, &meter.dir).without_events();
    let mut state_bytes = 0;
    let samples = OPERATIONS.map(|operation| {
        let before = bed.requests().len();
        let seconds = stack.run(&[operation]).ok().elapsed.as_secs_f64();
        eprintln!("benchmark:   {plugin:?} {operation}: {seconds:.1} s");
        if operation == "up" {
            state_bytes = std::fs::metadata(stack.checkpoint_path()).unwrap().len();
        }
        Sample { seconds, usage: meter.take(), requests: bed.requests().len() - before }
    });
    let ([up, preview, refresh, destroy], all) =
        (samples, samples.into_iter().fold(Sample::default(), Sample::and));
    Figures([up, preview, refresh, destroy, all], state_bytes as f64 / 1e6)
}
