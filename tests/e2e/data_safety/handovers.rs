//! A delete spares what somebody else now has.

use super::charts::{Chart, deployed_edition, original_settings};
use super::*;
use crate::harness::kubectl;

const CLAIM_TOKEN: &str = "kubernetes:core/v1:PersistentVolumeClaim";

/// A stack whose resource `old` has made the PVC `orders`.
fn stack_with_claim(bed: &Bed) -> (Stack, Original<'_>) {
    let stack = Stack::yaml(bed, &program(json!({"old": declared(&claim("orders"))})));
    stack.up().ok();
    (stack, Original::bound_claim(bed, "orders"))
}

fn id_of_claim(bed: &Bed) -> String {
    format!("{}/orders", bed.namespace)
}

#[test]
fn the_error_for_a_renamed_resource_leads_with_aliases() {
    let bed = Bed::new();
    let (stack, orders) = stack_with_claim(&bed);
    let renamed = declared(&claim("orders"));

    stack.program(&program(json!({"new": renamed})));
    let errors = stack.up().failed(&["aliases"]).errors().concat();
    orders.assert_kept();
    let before_aliases = errors.split("aliases").next().unwrap();
    assert!(!before_aliases.contains("import"), "{errors}");

    let aliased = with_options(&renamed, json!({"aliases": [urn_of(&stack, "old")]}));
    stack.program(&program(json!({"new": aliased})));
    stack.up().ok();
    orders.assert_kept();
}

#[test]
fn a_claim_stays_when_its_renamed_resource_has_the_option_import() {
    let bed = Bed::new();
    let (stack, orders) = stack_with_claim(&bed);

    let importing = with_options(&declared(&claim("orders")), json!({"import": id_of_claim(&bed)}));
    stack.program(&program(json!({"new": importing})));
    let outcome = stack.up();
    orders.assert_kept();
    assert_said(&outcome.ok().warnings(), &["orders", STAYS]);

    stack.destroy().ok();
    orders.assert_deleted();
}

/// The engine starts a process for each provider.
#[test]
fn a_claim_stays_when_its_renamed_resource_imports_it_under_another_provider() {
    let bed = Bed::new();
    let (stack, orders) = stack_with_claim(&bed);

    let options = json!({"import": id_of_claim(&bed), "provider": "${cluster}"});
    stack.program(&program(json!({
        "cluster": {"type": "pulumi:providers:kubernetes"},
        "new": with_options(&declared(&claim("orders")), options),
    })));
    let outcome = stack.up();
    orders.assert_kept();
    assert_said(&outcome.ok().warnings(), &["orders", STAYS]);

    stack.destroy().ok();
    orders.assert_deleted();
}

#[test]
fn a_claim_stays_when_its_renamed_resource_comes_from_pulumi_import() {
    let bed = Bed::new();
    let (stack, orders) = stack_with_claim(&bed);

    stack.import(CLAIM_TOKEN, "new", &id_of_claim(&bed)).ok();
    stack.program(&program(json!({"new": declared(&claim("orders"))})));
    let outcome = stack.up();
    orders.assert_kept();
    assert_said(&outcome.ok().warnings(), &["orders", STAYS]);
    assert_eq!(stack.resources().len(), 1);
}

#[test]
fn a_claim_that_a_release_has_adopted_stays_when_a_later_update_removes_its_old_resource() {
    let bed = Bed::new();
    let (stack, orders) = stack_with_claim(&bed);
    let chart = Chart::with(&[&claim("orders")]);
    let release =
        chart.declared_release("first").with(json!({"properties": {"takeOwnership": true}}));
    stack.program(&program(json!({"old": declared(&claim("orders")), "shop": release})));
    stack.up().ok();

    stack.program(&program(json!({"shop": release})));
    let outcome = stack.up();
    orders.assert_kept();
    assert_eq!(outcome.ok().changes(), ["delete old"]);
    assert_said(&outcome.warnings(), &["orders", STAYS]);
}

#[test]
fn a_claim_that_was_imported_from_a_release_stays_when_it_leaves_the_chart() {
    #[derive(Debug)]
    enum Order {
        /// The upgrade runs before the provider has heard of the other resource.
        ReleaseFirst,
        /// The PVC stays only because another resource has it.
        ClaimFirstAndGuardOff,
    }
    for_each_case([Order::ReleaseFirst, Order::ClaimFirstAndGuardOff], |order| {
        let bed = Bed::new();
        let chart = Chart::with(&[&claim("orders")]);
        let stack = Stack::yaml(&bed, &program(json!({"shop": chart.declared_release("first")})));
        stack.up().ok();
        let orders = Original::bound_claim(&bed, "orders");
        let id = id_of_claim(&bed);
        stack.run(&["import", CLAIM_TOKEN, "orders", &id, "--generate-code=false"]).ok();

        chart.set_templates(&[]);
        let mut release = chart.declared_release("second");
        let mut imported = with_options(&declared(&claim("orders")), json!({"protect": true}));
        match order {
            Order::ReleaseFirst => imported["options"]["dependsOn"] = json!(["${shop}"]),
            Order::ClaimFirstAndGuardOff => {
                release["properties"] = Guard::Off.set_on(&release["properties"]);
                release["options"] = json!({"dependsOn": ["${orders}"]});
            }
        }
        stack.program(&program(json!({"shop": release, "orders": imported})));
        let outcome = stack.up();
        orders.assert_kept();
        assert_said(&outcome.ok().warnings(), &["orders", STAYS]);
        assert_eq!(deployed_edition(&bed), "second");
    });
}

#[test]
fn a_release_that_is_renamed_without_an_alias_is_not_uninstalled_under_continue_on_error() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders")]);
    let release = chart.declared_release("first");
    let stack = Stack::yaml(&bed, &program(json!({"old": release})));
    stack.up().ok();
    let orders = Original::bound_claim(&bed, "orders");
    let settings = original_settings(&bed);
    let old_urn = urn_of(&stack, "old");

    stack.program(&program(json!({"new": release})));
    let outcome = stack.run(&["up", "--continue-on-error"]);
    orders.assert_kept();
    settings.assert_kept();
    outcome.failed(&["aliases"]);
    assert_eq!(urn_of(&stack, "old"), old_urn, "the state keeps the release");

    stack.program(&program(json!({"new": with_options(&release, json!({"aliases": [old_urn]}))})));
    stack.up().ok();
    orders.assert_kept();
    settings.assert_kept();
}

/// Both halves of the replacement have the same field manager, and the old half is deleted last.
#[test]
fn a_patch_with_a_fixed_field_manager_keeps_its_fields_when_it_is_replaced() {
    let bed = Bed::new();
    kubectl(&bed, &["create", "configmap", "shared", "--from-literal=theirs=kept"]);
    let shared = Original::of(&bed, &objects::object("v1", "ConfigMap", "shared"));
    let fields = objects::config_map("shared", json!({"ours": "patched"}))
        .annotated("pulumi.com/patchFieldManager", "shop");
    let patch = json!({
        "type": "kubernetes:core/v1:ConfigMapPatch",
        "properties": fields,
        "options": {"replacementTrigger": "first-trigger"},
    });
    let stack = Stack::yaml(&bed, &program(json!({"patch": patch})));
    stack.up().ok();

    let outcome = stack.edit("first-trigger", "second-trigger").up();
    assert_eq!(outcome.ok().changes(), ["replace patch"]);
    assert_eq!(shared.assert_kept()["data"], json!({"theirs": "kept", "ours": "patched"}));

    stack.destroy().ok();
    assert_eq!(shared.assert_kept()["data"], json!({"theirs": "kept"}));
}

#[test]
fn the_child_of_a_chart_takes_back_the_object_that_it_kept() {
    #[derive(Debug)]
    enum Absence {
        StackDestroyed,
        ObjectSwitchedOff,
    }
    for_each_case([Absence::StackDestroyed, Absence::ObjectSwitchedOff], |absence| {
        let bed = Bed::new();
        let kept = claim("orders").annotated("helm.sh/resource-policy", "keep");
        let chart = Chart::with(&[&kept]);
        let component =
            json!({"type": "kubernetes:helm.sh/v4:Chart", "properties": chart.inputs("first")});
        let stack = Stack::yaml(&bed, &program(json!({"shop": component})));
        stack.up().ok();
        let orders = Original::bound_claim(&bed, "orders");

        let removal = match absence {
            Absence::StackDestroyed => stack.destroy(),
            Absence::ObjectSwitchedOff => {
                chart.set_templates(&[]);
                stack.up()
            }
        };
        removal.ok();
        orders.assert_kept();

        chart.set_templates(&[&with_new_label(&kept)]);
        stack.up().ok();
        assert_has_new_label(&orders.assert_kept());
    });
}
