//! A run whose `KUBECONFIG` points at another cluster by mistake.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use testbed::{Bed, ControlPlane, Stack, Version, scratch_dir};

use crate::checks::{self, Checked, ensure};
use crate::engine::Operation;
use crate::oracle::{Expectation, Failure};
use crate::program::Item;
use crate::world::World;

static OTHER_CLUSTER: LazyLock<Arc<ControlPlane>> =
    LazyLock::new(|| Arc::new(ControlPlane::api_server_alone(Version::Current, &[])));

/// The run must fail, write nothing there and forget nothing.
pub fn run(world: &mut World, operation: &Operation) -> Checked {
    let other = Bed::on(OTHER_CLUSTER.clone());
    // That cluster has the stack's namespaces too, and somebody else's object under one of its names.
    for namespace in [&world.site.namespace, &world.site.outside_namespace] {
        other.apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
    }
    let metadata = json!({"name": "gate", "namespace": world.site.outside_namespace});
    other.apply_as(
        "kubectl",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
    );

    // Under the same context name, another server on loopback would count as a rebuilt local cluster.
    let mut kubeconfig = other.admin.kubeconfig.clone();
    kubeconfig["contexts"][0]["name"] = "elsewhere".into();
    kubeconfig["current-context"] = "elsewhere".into();
    let path = scratch_dir("elsewhere").join("kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).expect("the scratch folder is writable");

    let tracked_before = tracked_urns(&world.engine.stack);
    world.engine.stack.env("KUBECONFIG", &path);
    let report = world.run(operation, &Expectation::keeps_objects(Item::ALL.to_vec()));
    world.engine.use_own_cluster();
    let report = report?;

    const RULE: &str = "a run on another cluster changes nothing";
    let mut writes = other.writes();
    writes.retain(|write| !write.resource.ends_with("reviews"));
    ensure(writes.is_empty(), RULE, || format!("it sent {writes:#?}"))?;
    let tracked_after = tracked_urns(&world.engine.stack);
    let forgotten: Vec<_> =
        tracked_before.iter().filter(|urn| !tracked_after.contains(urn)).collect();
    ensure(forgotten.is_empty(), RULE, || format!("the state has lost {forgotten:#?}"))?;
    let says = vec!["PULUMI_K8S_ACCEPT_CLUSTER=".to_owned()];
    checks::fails(&report.outcome, &Failure { in_preview: false, says })
}

/// The resources that the engine can't drop from the state without the provider's consent.
fn tracked_urns(stack: &Stack) -> Vec<Value> {
    let resources = stack.resources().into_iter();
    resources
        .filter(|resource| resource["custom"] == true && resource["retainOnDelete"] != true)
        .map(|resource| resource["urn"].clone())
        .collect()
}
