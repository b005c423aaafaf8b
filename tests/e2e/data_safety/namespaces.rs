//! A Namespace takes its PVCs with it, and the engine's questions about dependents decide whether `protect` holds.

use super::charts::Chart;
use super::*;

/// A Namespace beside the bed's own, and the PVC `orders` in it.
struct Store {
    name: String,
    namespace: Value,
    claim: Value,
}

impl Store {
    fn beside(bed: &Bed) -> Store {
        let name = format!("{}-store", bed.namespace);
        // Without a field, the Namespace would have no field manager to show that Pulumi made it.
        let namespace = objects::object("v1", "Namespace", &name).annotated("team", "shop");
        let claim = in_namespace(claim("orders"), &name);
        Store { name, namespace, claim }
    }

    #[track_caller]
    fn bound_claim<'a>(&self, bed: &'a Bed) -> Original<'a> {
        Original::bound_claim(bed, &format!("{}/orders", self.name))
    }
}

#[test]
fn the_flag_replace_on_a_namespace_does_not_get_past_protect_on_a_claim_in_it() {
    #[derive(Debug)]
    enum Scope {
        WholeStack,
        NamespaceTargeted,
    }
    for_each_case([Scope::WholeStack, Scope::NamespaceTargeted], |scope| {
        let bed = Bed::new();
        let store = Store::beside(&bed);
        let dependent = declared(&in_namespace(claim("orders"), "${store.metadata.name}"));
        let resources = json!({
            "store": with_options(&declared(&store.namespace), json!({"deleteBeforeReplace": true})),
            "orders": with_options(&dependent, json!({"protect": true})),
        });
        let stack = Stack::yaml(&bed, &program(resources));
        stack.up().ok();
        let namespace = Original::of(&bed, &store.namespace);
        let orders = store.bound_claim(&bed);

        // The test bed adds `--skip-preview` to every `up`.
        let urn = urn_of(&stack, "store");
        let outcome = match scope {
            Scope::WholeStack => stack.run(&["up", "--replace", &urn]),
            Scope::NamespaceTargeted => stack.run(&["up", "--replace", &urn, "--target", &urn]),
        };
        orders.assert_kept();
        namespace.assert_kept();
        outcome.failed(&["orders"]);
    });
}

/// The engine asks about this PVC just as it asks about one whose own Namespace is replaced.
#[test]
fn a_claim_that_only_takes_an_annotation_from_a_replaced_resource_stays() {
    for_each_case(["ConfigMap", "Namespace"], |kind| {
        let bed = Bed::new();
        let source = objects::object("v1", kind, &format!("{}-source", bed.namespace));
        let resources = json!({
            "source": with_options(&declared(&source), json!({"deleteBeforeReplace": true})),
            "orders": declared(&claim("orders").annotated("source", "${source.metadata.uid}")),
        });
        let stack = Stack::yaml(&bed, &program(resources));
        stack.up().ok();
        let orders = Original::bound_claim(&bed, "orders");

        let outcome = stack.run(&["up", "--replace", &urn_of(&stack, "source")]);
        let annotations = orders.assert_kept()["metadata"]["annotations"].clone();
        assert_eq!(outcome.ok().changes(), ["replace source", "update orders"]);
        assert_eq!(annotations["source"], Original::of(&bed, &source).uid);
    });
}

/// For a step that it skips, the engine sends a Create that is flagged as a preview. That proves no replacement.
#[test]
fn a_skipped_import_of_a_namespace_does_not_replace_a_claim_in_it() {
    let bed = Bed::new();
    let store = Store::beside(&bed);
    let Store { name, namespace, claim } = &store;
    // Another stack has made the Namespace, so its import looks like the second half of a replacement.
    new_run(&bed).resource("of-another-stack").up(namespace.clone()).unwrap();
    let declare_claim = format!(r#"new k8s.core.v1.PersistentVolumeClaim("orders", {claim})"#);
    let stack = Stack::typescript(&bed, &declare_claim);
    stack.up().ok();
    let orders = store.bound_claim(&bed);

    let taken = objects::config_map("taken", json!({}));
    bed.apply(taken.clone());
    stack.program(&format!(
        r#"const failing = new k8s.core.v1.ConfigMap("failing", {taken});
        const skipped = new k8s.core.v1.Namespace("store", {namespace}, {{import: "{name}", dependsOn: failing}});
        export const registeredLater = skipped.urn.apply(() => {declare_claim}.urn);"#
    ));
    let outcome = stack.run(&["up", "--continue-on-error"]);
    orders.assert_kept();
    let steps = outcome.failed(&["already exists"]).steps();
    let steps_of_claim = steps.iter().filter(|step| step.name == "orders");
    assert_eq!(steps_of_claim.map(|step| &step.op).collect::<Vec<_>>(), ["same"]);
}

#[test]
fn a_claim_that_stays_when_the_chart_drops_it_keeps_its_namespace() {
    let bed = Bed::new();
    let store = Store::beside(&bed);
    let chart = Chart::with(&[&store.namespace, &store.claim]);
    let release = chart.install(&bed);
    let namespace = Original::of(&bed, &store.namespace);
    let orders = store.bound_claim(&bed);

    chart.set_templates(&[]);
    let release = in_new_run(&bed, &release);
    release.up(chart.inputs("second")).unwrap();
    namespace.assert_kept();
    orders.assert_kept();
    assert_said(&release.warnings(), &[&store.name, STAYS]);
}

#[test]
fn a_claim_that_an_uninstall_leaves_keeps_its_namespace() {
    #[derive(Debug)]
    enum Reason {
        ResourcePolicy,
        LeftByAnUpgrade,
    }
    for_each_case([Reason::ResourcePolicy, Reason::LeftByAnUpgrade], |reason| {
        let bed = Bed::new();
        let store = Store::beside(&bed);
        let claim = match reason {
            Reason::ResourcePolicy => {
                store.claim.clone().annotated("helm.sh/resource-policy", "keep")
            }
            Reason::LeftByAnUpgrade => store.claim.clone(),
        };
        let chart = Chart::with(&[&store.namespace, &claim]);
        let release = chart.install(&bed);
        let namespace = Original::of(&bed, &store.namespace);
        let orders = store.bound_claim(&bed);
        if matches!(reason, Reason::LeftByAnUpgrade) {
            chart.set_templates(&[&store.namespace]);
            in_new_run(&bed, &release).up(chart.inputs("second")).unwrap();
        }

        let release = in_new_run(&bed, &release);
        release.destroy().unwrap();
        namespace.assert_kept();
        orders.assert_kept();
        assert_said(&release.warnings(), &[&store.name, STAYS]);
    });
}

/// The engine deletes the claim first, after which the Namespace would have nothing left to lose.
#[test]
fn the_flag_replace_on_a_guarded_namespace_does_not_delete_a_claim_in_it() {
    let bed = Bed::new();
    let store = Store::beside(&bed);
    let guarded = store.namespace.clone().annotated("pulumi.com/guardData", "true");
    let resources = json!({
        "store": with_options(&declared(&guarded), json!({"deleteBeforeReplace": true})),
        "orders": declared(&in_namespace(claim("orders"), "${store.metadata.name}")),
    });
    let stack = Stack::yaml(&bed, &program(resources));
    stack.up().ok();
    let orders = store.bound_claim(&bed);

    let outcome = stack.run(&["up", "--replace", &urn_of(&stack, "store")]);
    orders.assert_kept();
    outcome.failed(&["orders", WAY_OUT]);
}

#[test]
fn a_claim_that_a_chart_keeps_also_keeps_a_namespace_that_is_a_resource_of_its_own() {
    for_each_case(["kubernetes:helm.sh/v3:Release", "kubernetes:helm.sh/v4:Chart"], |token| {
        let bed = Bed::new();
        let store = Store::beside(&bed);
        let kept = store.claim.clone().annotated("helm.sh/resource-policy", "keep");
        let chart = json!({"type": token, "properties": Chart::with(&[&kept]).inputs("first")});
        let resources = json!({
            "store": declared(&store.namespace),
            "shop": with_options(&chart, json!({"dependsOn": ["${store}"]})),
        });
        let stack = Stack::yaml(&bed, &program(resources));
        stack.up().ok();
        let namespace = Original::of(&bed, &store.namespace);
        let orders = store.bound_claim(&bed);

        let outcome = stack.destroy();
        namespace.assert_kept();
        orders.assert_kept();
        assert_said(&outcome.ok().warnings(), &[&store.name, STAYS, "orders"]);
    });
}
