//! What the program asks to delete goes and is named, unless `guardData` is true.

use super::charts::{Chart, original_settings};
use super::holders::Holder;
use super::*;
use crate::harness::Failed;

#[test]
fn each_holder_of_data_is_deleted_with_a_warning() {
    for_each_case(Holder::ALL, |holder| {
        let bed = Bed::new();
        let manifest = holder.prepare(&bed);
        let resource = new_run(&bed).resource("holder");
        resource.up(manifest.clone()).unwrap();
        let filled = holder.fill(&bed, &manifest);

        let resource = in_new_run(&bed, &resource);
        resource.destroy().unwrap();
        filled.holder.assert_deleted();
        assert_said(&resource.warnings(), &[&filled.loss]);
    });
}

#[test]
fn each_guarded_holder_of_data_is_deleted_only_after_the_guard_is_turned_off() {
    for_each_case(Holder::ALL, |holder| {
        let bed = Bed::new();
        let manifest = holder.prepare(&bed);
        let resource = new_run(&bed).resource("holder");
        resource.up(Guard::On.set_on(&manifest)).unwrap();
        let filled = holder.fill(&bed, &manifest);

        in_new_run(&bed, &resource).destroy().failed(&[&filled.loss, WAY_OUT]);
        filled.assert_kept();

        in_new_run(&bed, &resource).up(Guard::Off.set_on(&manifest)).unwrap();
        in_new_run(&bed, &resource).destroy().unwrap();
        filled.holder.assert_deleted();
    });
}

#[test]
fn an_uninstall_deletes_a_claim_with_a_warning() {
    let bed = Bed::new();
    let release = Chart::with(&[&claim("orders")]).install(&bed);
    let orders = Original::bound_claim(&bed, "orders");

    let release = in_new_run(&bed, &release);
    release.destroy().unwrap();
    orders.assert_deleted();
    assert_said(&release.warnings(), &[&claim_in_message(&bed, "orders")]);
}

#[test]
fn a_guarded_release_is_uninstalled_only_after_the_guard_is_turned_off() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders")]);
    let release = chart.install(&bed);
    let orders = Original::bound_claim(&bed, "orders");
    let settings = original_settings(&bed);

    in_new_run(&bed, &release).up(Guard::On.set_on(&chart.inputs("first"))).unwrap();
    in_new_run(&bed, &release).destroy().failed(&[&claim_in_message(&bed, "orders"), WAY_OUT]);
    orders.assert_kept();
    settings.assert_kept();

    in_new_run(&bed, &release).up(Guard::Off.set_on(&chart.inputs("first"))).unwrap();
    in_new_run(&bed, &release).destroy().unwrap();
    orders.assert_deleted();
}

#[test]
fn the_flag_replace_deletes_a_claim_with_a_warning() {
    let bed = Bed::new();
    let resource = with_options(&declared(&claim("orders")), json!({"deleteBeforeReplace": true}));
    let stack = Stack::yaml(&bed, &program(json!({"orders": resource})));
    stack.up().ok();
    let orders = Original::bound_claim(&bed, "orders");

    let outcome = stack.run(&["up", "--replace", &urn_of(&stack, "orders")]);
    assert_eq!(outcome.ok().changes(), ["replace orders"]);
    orders.assert_deleted();
    assert_said(&outcome.warnings(), &[&claim_in_message(&bed, "orders")]);
}

/// A failed download leaves a file of zero bytes. Taken for an empty set, it would delete every child.
#[test]
fn a_config_file_of_zero_bytes_is_an_error_and_one_of_only_comments_is_an_empty_set() {
    let bed = Bed::new();
    let config_file =
        json!({"type": "kubernetes:yaml/v2:ConfigFile", "properties": {"file": "shop.yaml"}});
    let stack = Stack::yaml(&bed, &program(json!({"shop": config_file})));
    stack.write("shop.yaml", claim("orders").to_string()).up().ok();
    let orders = Original::bound_claim(&bed, "orders");

    let outcome = stack.write("shop.yaml", "").up();
    orders.assert_kept();
    outcome.failed(&["shop.yaml"]);

    stack.write("shop.yaml", "# The shop has closed.\n").up().ok();
    orders.assert_deleted();
}

#[test]
fn a_config_group_whose_only_source_has_become_empty_is_an_error() {
    let bed = Bed::new();
    let program_with = |properties: Value| {
        program(
            json!({"all": {"type": "kubernetes:yaml/v2:ConfigGroup", "properties": properties}}),
        )
    };
    let stack = Stack::yaml(&bed, &program_with(json!({"yaml": claim("orders").to_string()})));
    stack.up().ok();
    let orders = Original::bound_claim(&bed, "orders");

    for properties in [json!({"yaml": ""}), json!({"files": ["exported/*.yaml"]})] {
        stack.program(&program_with(properties));
        let outcome = stack.up();
        orders.assert_kept();
        outcome.failed(&["failed download or export"]);
    }
}

#[test]
fn a_config_group_deletes_nothing_while_one_of_its_patterns_matches_no_file() {
    let bed = Bed::new();
    // Without a prefix, a child's URN does not say to which of the groups it belongs.
    let program_with = |files: &[&str], other_objects: &[Value]| {
        let group = |key: &str, value: Value| {
            let properties = json!({key: value, "resourcePrefix": ""});
            json!({"type": "kubernetes:yaml/v2:ConfigGroup", "properties": properties})
        };
        program(
            json!({"all": group("files", json!(files)), "other": group("objs", json!(other_objects))}),
        )
    };
    let unrelated = objects::config_map("unrelated", json!({}));
    let files = ["settings.yaml", "orders*.yaml", "optional/*.yaml"];
    let stack = Stack::yaml(&bed, &program_with(&files, &[unrelated]));
    stack.write("settings.yaml", objects::config_map("settings", json!({})).to_string());
    stack.write("orders.yaml", claim("orders").to_string()).up().ok();
    let orders = Original::bound_claim(&bed, "orders");

    stack.program(&program_with(&files, &[]));
    stack.up().ok();
    assert!(bed.get("v1", "ConfigMap", "unrelated").is_none());

    stack.program(&program_with(&["settings.yaml", "exported/*.yaml"], &[]));
    let refusal = ["exported/*.yaml", "delete PersistentVolumeClaim", "take that pattern out"];
    stack.preview().failed(&refusal);
    let outcome = stack.run(&["up", "--skip-preview", "--continue-on-error"]);
    orders.assert_kept();
    outcome.failed(&refusal);

    // No file is missing for a pattern that only offers another extension.
    stack.program(&program_with(&["settings*.yaml", "settings*.yml"], &[]));
    stack.up().ok();
    orders.assert_deleted();
}

/// The Deployment's update is skipped, so its pods go on with the old ConfigMap.
#[test]
fn a_replaced_config_map_stays_until_the_workload_that_uses_it_has_been_updated() {
    let bed = Bed::new();
    let program_with = |edition: &str, migration_image: &str| {
        let mut web = objects::deployment("web", "app:1");
        web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "${settings.metadata.name}"}}]);
        let migration = crate::manifests::releases::job("migrate", migration_image);
        program(json!({
            "settings": {"type": "kubernetes:core/v1:ConfigMap", "properties": {"data": {"edition": edition}}},
            "migrate": declared(&migration),
            "web": with_options(&declared(&web), json!({"dependsOn": ["${migrate}"]})),
        }))
    };
    let stack = Stack::yaml(&bed, &program_with("first", "testbed/complete"));
    stack.up().ok();
    let first = Original::of(&bed, &stack.resource("settings")["outputs"]);

    stack.program(&program_with("second", "testbed/crash"));
    let outcome = stack.run(&["up", "--continue-on-error"]);
    first.assert_kept();
    outcome.failed(&["may still need this object"]);

    stack.program(&program_with("second", "testbed/complete"));
    stack.up().ok();
    first.assert_deleted();
}
