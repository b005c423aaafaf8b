//! A replacement that the provider plans is refused, in the preview too, if it would lose data.

use super::charts::{Chart, original_settings};
use super::holders::Holder;
use super::*;
use crate::harness::{Change, Failed};

#[test]
fn a_new_storage_class_for_a_claim_fails_the_preview() {
    let bed = Bed::new();
    let program_with = |object: &Value| program(json!({"orders": declared(object)}));
    let stack = Stack::yaml(&bed, &program_with(&claim("orders")));
    stack.up().ok();
    let orders = Original::bound_claim(&bed, "orders");

    let faster = claim("orders").with(json!({"spec": {"storageClassName": "testbed-fast"}}));
    stack.program(&program_with(&faster));
    stack.preview().failed(&[&claim_in_message(&bed, "orders"), WAY_OUT]);
    orders.assert_kept();

    stack.program(&program_with(&Guard::Off.set_on(&faster)));
    assert_eq!(stack.up().ok().changes(), ["replace orders"]);
    orders.assert_deleted();
}

#[test]
fn an_auto_named_stateful_set_is_not_replaced_by_one_on_empty_disks() {
    #[derive(Debug)]
    enum Advice {
        PutItsNameInTheProgram,
        TurnTheGuardOff,
    }
    for_each_case([Advice::PutItsNameInTheProgram, Advice::TurnTheGuardOff], |advice| {
        let bed = Bed::new();
        let db = new_run(&bed).resource("db");
        db.up(stateful_set("")).unwrap();
        let first_set = Original::of(&bed, &db.state().outputs);
        let name = text(&db.state().outputs["metadata"]["name"]).to_owned();
        let disk_name = format!("disk-{name}-0");
        let disk = Original::bound_claim(&bed, &disk_name);

        let mut faster = stateful_set("");
        faster["spec"]["volumeClaimTemplates"][0]["spec"] = claim_spec("testbed-fast");
        let loss = claim_in_message(&bed, &disk_name);
        let refusal = in_new_run(&bed, &db).preview(faster.clone()).failed(&[&loss, WAY_OUT]);
        let names_the_set = refusal.message.replace(&disk_name, "").contains(&name);
        assert!(names_the_set, "{refusal:?}");
        in_new_run(&bed, &db).up(faster.clone()).failed(&[&loss, WAY_OUT]);
        first_set.assert_kept();

        let advised = match advice {
            Advice::PutItsNameInTheProgram => faster.with(json!({"metadata": {"name": name}})),
            Advice::TurnTheGuardOff => Guard::Off.set_on(&faster),
        };
        assert_eq!(in_new_run(&bed, &db).up(advised).unwrap(), Change::Replace);
        first_set.assert_deleted();
        disk.assert_kept();
        let has_same_name = db.state().outputs["metadata"]["name"] == name;
        assert_eq!(has_same_name, matches!(advice, Advice::PutItsNameInTheProgram));
    });
}

#[test]
fn each_holder_of_data_is_replaced_only_with_the_guard_off() {
    for_each_case(Holder::ALL, |holder| {
        let bed = Bed::new();
        let manifest = holder.prepare(&bed);
        let resource = new_run(&bed).resource("holder");
        resource.up(manifest.clone()).unwrap();
        let filled = holder.fill(&bed, &manifest);

        let changed = holder.needing_replacement(&bed, &manifest);
        let refusal = [filled.loss.as_str(), WAY_OUT];
        for guard in [Guard::Unset, Guard::On] {
            in_new_run(&bed, &resource).preview(guard.set_on(&changed)).failed(&refusal);
        }
        in_new_run(&bed, &resource).up(changed.clone()).failed(&refusal);
        filled.assert_kept();

        let change = in_new_run(&bed, &resource).up(Guard::Off.set_on(&changed)).unwrap();
        assert_eq!(change, Change::Replace);
        filled.holder.assert_deleted();
    });
}

#[test]
fn a_release_with_a_claim_gets_a_new_name_only_with_the_guard_off() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders")]);
    let release = chart.install(&bed);
    let orders = Original::bound_claim(&bed, "orders");
    let settings = original_settings(&bed);

    // In another namespace, the new release's objects are not in the way of the old one's.
    let elsewhere = Bed::new();
    let moved =
        chart.inputs("first").with(json!({"name": "store", "namespace": elsewhere.namespace}));
    let loss = claim_in_message(&bed, "orders");
    in_new_run(&bed, &release).preview(moved.clone()).failed(&[&loss, WAY_OUT]);
    in_new_run(&bed, &release).up(moved.clone()).failed(&[&loss, WAY_OUT]);
    orders.assert_kept();
    settings.assert_kept();

    assert_eq!(in_new_run(&bed, &release).up(Guard::Off.set_on(&moved)).unwrap(), Change::Replace);
    orders.assert_deleted();
}

#[test]
fn a_claim_that_is_not_bound_is_replaced() {
    let bed = Bed::new();
    let pending = |class: &str| {
        claim("orders")
            .with(json!({"spec": claim_spec(class), "pulumiOptions": {"skipAwait": true}}))
    };
    let resource = new_run(&bed).resource("orders");
    resource.up(pending("misspelt")).unwrap();
    let orders = Original::of(&bed, &claim("orders"));
    assert_eq!(in_new_run(&bed, &resource).up(pending("testbed")).unwrap(), Change::Replace);
    orders.assert_deleted();
}

/// A refresh calls Diff too. An error there would leave the user no way to bring the state up to date.
#[test]
fn a_refresh_is_not_refused_for_drift_that_only_a_replacement_can_mend() {
    let bed = Bed::new();
    let resource = new_run(&bed).resource("orders");
    resource.up(claim("orders")).unwrap();
    bed.delete("v1", PVC, "orders");
    testbed::until("the PVC to go", || bed.get("v1", PVC, "orders").is_none());
    bed.apply(claim("orders").with(json!({"spec": claim_spec("testbed-restored")})));
    let restored = Original::bound_claim(&bed, "orders");

    in_new_run(&bed, &resource).refresh().unwrap();
    let loss = claim_in_message(&bed, "orders");
    in_new_run(&bed, &resource).up(claim("orders")).failed(&[&loss, WAY_OUT]);
    restored.assert_kept();
}

#[test]
fn the_flag_replace_on_an_auto_named_stateful_set_names_the_disks_that_it_leaves() {
    let bed = Bed::new();
    let stack = Stack::yaml(&bed, &program(json!({"db": declared(&stateful_set(""))})));
    stack.up().ok();
    let disk_name =
        format!("disk-{}-0", text(&stack.resource("db")["outputs"]["metadata"]["name"]));
    let disk = Original::bound_claim(&bed, &disk_name);

    let outcome = stack.run(&["up", "--replace", &urn_of(&stack, "db")]);
    disk.assert_kept();
    assert_said(&outcome.ok().warnings(), &["empty volumes", &disk_name]);
}

#[test]
fn a_patch_that_repeats_the_selector_does_not_keep_a_stateful_set_from_being_replaced() {
    let bed = Bed::new();
    let db = new_run(&bed).resource("db");
    db.up(stateful_set("db")).unwrap();
    let first_set = Original::of(&bed, &stateful_set("db"));
    let selector = json!({"spec": {"selector": stateful_set("db")["spec"]["selector"]}});
    let patch = new_run(&bed).resource("patch").with_token("kubernetes:apps/v1:StatefulSetPatch");
    patch.up(objects::object("apps/v1", "StatefulSet", "db").with(selector)).unwrap();

    let changed = stateful_set("db").with(json!({"spec": {"serviceName": "other"}}));
    assert_eq!(in_new_run(&bed, &db).up(changed).unwrap(), Change::Replace);
    first_set.assert_deleted();
}
