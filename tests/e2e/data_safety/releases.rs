//! A Release leaves data that would go as a side effect: of a new chart, a rollback, a clean-up or a hook.

use super::charts::{Chart, RELEASE, deployed_edition, failing_hook, original_settings};
use super::holders::Holder;
use super::*;
use crate::harness::{Change, Failed};

#[test]
fn each_holder_of_data_stays_when_the_chart_drops_it() {
    for_each_case(Holder::ALL, |holder| {
        let bed = Bed::new();
        let manifest = holder.prepare(&bed);
        let chart = Chart::with(&[&manifest]);
        let release = chart.install(&bed);
        let filled = holder.fill(&bed, &manifest);

        chart.set_templates(&[]);
        let release = in_new_run(&bed, &release);
        release.up(chart.inputs("second")).unwrap();
        filled.assert_kept();
        assert_eq!(deployed_edition(&bed), "second");
        assert_said(&release.warnings(), &[text(&manifest["metadata"]["name"]), STAYS]);
        assert_eq!(in_new_run(&bed, &release).up(chart.inputs("second")).unwrap(), Change::Same);
    });
}

#[test]
fn with_the_guard_on_a_chart_that_drops_a_claim_is_refused_and_with_it_off_the_claim_goes() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders")]);
    let release = chart.install(&bed);
    let orders = Original::bound_claim(&bed, "orders");

    chart.set_templates(&[]);
    let guarded = Guard::On.set_on(&chart.inputs("second"));
    let loss = claim_in_message(&bed, "orders");
    in_new_run(&bed, &release).preview(guarded.clone()).failed(&[&loss, WAY_OUT]);
    in_new_run(&bed, &release).up(guarded).failed(&[&loss, WAY_OUT]);
    orders.assert_kept();
    assert_eq!(deployed_edition(&bed), "first");

    in_new_run(&bed, &release).up(Guard::Off.set_on(&chart.inputs("second"))).unwrap();
    orders.assert_deleted();
}

#[test]
fn what_holds_no_data_goes_when_the_chart_drops_it() {
    let bed = Bed::new();
    let pending_claim = claim("pending")
        .with(json!({"spec": claim_spec("misspelt")}))
        .annotated("pulumi.com/skipAwait", "true");
    let empty_holders = [
        pending_claim,
        Holder::NamespaceWithClaim.prepare(&bed),
        Holder::CrdWithObject.prepare(&bed),
        Holder::SecretWithAddedKey.prepare(&bed),
    ];
    let chart = Chart::with(&empty_holders.each_ref());
    let release = chart.install(&bed);
    let originals = empty_holders.each_ref().map(|manifest| Original::of(&bed, manifest));

    chart.set_templates(&[]);
    in_new_run(&bed, &release).up(chart.inputs("second")).unwrap();
    for original in originals {
        original.assert_deleted();
    }
}

#[test]
fn a_crd_that_moves_from_templates_to_crds_stays_with_its_object() {
    let bed = Bed::new();
    let crd = Holder::CrdWithObject.prepare(&bed);
    let chart = Chart::with(&[&crd]);
    let release = chart.install(&bed);
    let filled = Holder::CrdWithObject.fill(&bed, &crd);

    chart.set_templates(&[]);
    chart.set_crds(&[&crd]);
    in_new_run(&bed, &release).up(chart.inputs("second")).unwrap();
    filled.assert_kept();
    assert_eq!(deployed_edition(&bed), "second");
}

#[test]
fn a_release_takes_back_the_claim_that_it_left() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders")]);
    let release = chart.install(&bed);
    let orders = Original::bound_claim(&bed, "orders");
    chart.set_templates(&[]);
    in_new_run(&bed, &release).up(chart.inputs("second")).unwrap();

    chart.set_templates(&[&with_new_label(&claim("orders"))]);
    in_new_run(&bed, &release).up(chart.inputs("third")).unwrap();
    assert_has_new_label(&orders.assert_kept());

    // It is an ordinary object of the release again.
    in_new_run(&bed, &release).destroy().unwrap();
    orders.assert_deleted();
}

#[test]
fn a_destroy_names_the_claim_that_an_earlier_upgrade_left() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders")]);
    let release = chart.install(&bed);
    let orders = Original::bound_claim(&bed, "orders");
    let settings = original_settings(&bed);
    chart.set_templates(&[]);
    in_new_run(&bed, &release).up(chart.inputs("second")).unwrap();

    // The memory outlasts a refresh, and the last revision that had the PVC.
    in_new_run(&bed, &release).refresh().unwrap();
    let short_history = chart.inputs("third").with(json!({"maxHistory": 1}));
    in_new_run(&bed, &release).up(short_history).unwrap();

    let release = in_new_run(&bed, &release);
    release.destroy().unwrap();
    orders.assert_kept();
    settings.assert_deleted();
    assert_said(&release.warnings(), &["orders", STAYS]);
}

/// Helm's uninstall leaves an object that has any value in this annotation.
#[test]
fn an_uninstall_leaves_a_claim_with_any_resource_policy() {
    for_each_case(["keep", "retain"], |policy| {
        let bed = Bed::new();
        let kept = claim("orders").annotated("helm.sh/resource-policy", policy);
        let release = Chart::with(&[&kept]).install(&bed);
        let orders = Original::bound_claim(&bed, "orders");
        let settings = original_settings(&bed);

        let release = in_new_run(&bed, &release);
        release.destroy().unwrap();
        orders.assert_kept();
        settings.assert_deleted();
        assert_said(&release.warnings(), &["orders", STAYS]);
    });
}

#[test]
fn undoing_a_failed_upgrade_leaves_the_claim_that_it_added() {
    let cases = [
        ("atomic", Guard::Unset),
        ("atomic", Guard::On),
        ("atomic", Guard::Off),
        ("cleanupOnFail", Guard::Unset),
        ("cleanupOnFail", Guard::Off),
    ];
    for_each_case(cases, |(switch, guard)| {
        let bed = Bed::new();
        let chart = Chart::with(&[]);
        let release = chart.install(&bed);

        let flags = objects::config_map("flags", json!({}));
        chart.set_templates(&[&claim("orders"), &flags, &failing_hook("post-upgrade")]);
        let inputs = guard.set_on(&chart.inputs("second").with(json!({switch: true})));
        let release = in_new_run(&bed, &release);
        release.up(inputs.clone()).failed(&["smoke-test"]);
        assert_eq!(bed.get("v1", "ConfigMap", "flags"), None, "what holds no data is undone");
        if guard == Guard::Off {
            assert!(!has_claim(&bed, "orders"));
            return;
        }
        assert!(has_claim(&bed, "orders"), "the PVC was deleted");
        assert_said(&release.warnings(), &["orders", STAYS]);

        let orders = Original::bound_claim(&bed, "orders");
        chart.set_templates(&[&claim("orders")]);
        in_new_run(&bed, &release).up(inputs).unwrap();
        orders.assert_kept();
    });
}

#[test]
fn undoing_a_failed_install_leaves_its_claim_for_the_next_install() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders"), &failing_hook("post-install")]);
    let inputs = chart.inputs("first").with(json!({"atomic": true}));
    let release = new_run(&bed).resource("shop").with_token(RELEASE);
    release.up(inputs.clone()).failed(&["smoke-test"]);
    assert!(has_claim(&bed, "orders"), "the PVC was deleted");
    assert_eq!(bed.get("v1", "ConfigMap", "settings"), None);
    assert_said(&release.warnings(), &["orders", STAYS]);

    let orders = Original::bound_claim(&bed, "orders");
    chart.set_templates(&[&claim("orders")]);
    in_new_run(&bed, &release).up(inputs).unwrap();
    orders.assert_kept();
}

/// Without a delete policy, Helm deletes a hook's old object before it runs the hook again.
#[test]
fn a_hook_that_is_a_bound_claim_is_not_created_anew() {
    for_each_case([Guard::Unset, Guard::Off], |guard| {
        let bed = Bed::new();
        let hook = claim("orders").annotated("helm.sh/hook", "pre-install,pre-upgrade");
        let chart = Chart::with(&[&hook]);
        let release = chart.install(&bed);
        let orders = Original::bound_claim(&bed, "orders");

        let release = in_new_run(&bed, &release);
        release.up(guard.set_on(&chart.inputs("second"))).unwrap();
        assert_eq!(deployed_edition(&bed), "second");
        if guard == Guard::Off {
            orders.assert_deleted();
        } else {
            orders.assert_kept();
            assert_said(&release.warnings(), &["orders", STAYS]);
        }
    });
}

/// Whether the PVC exists, and is not being deleted.
#[test]
fn a_chart_that_renames_its_stateful_set_is_told_of_the_disks_that_it_leaves() {
    let bed = Bed::new();
    let chart = Chart::with(&[&stateful_set("db")]);
    let release = chart.install(&bed);
    let disk = Original::bound_claim(&bed, "disk-db-0");

    chart.set_templates(&[&stateful_set("shop-db")]);
    let previewed = in_new_run(&bed, &release);
    previewed.preview(chart.inputs("second")).unwrap();
    let upgraded = in_new_run(&bed, &release);
    upgraded.up(chart.inputs("second")).unwrap();
    disk.assert_kept();
    for run in [previewed, upgraded] {
        assert_said(&run.warnings(), &["disk-db-0", STAYS, "empty volumes"]);
    }
}

#[test]
fn a_claim_that_a_rollback_has_taken_back_is_not_said_to_stay_after_a_destroy() {
    let bed = Bed::new();
    let chart = Chart::with(&[&claim("orders")]);
    let release = chart.install(&bed);
    let orders = Original::bound_claim(&bed, "orders");
    chart.set_templates(&[&failing_hook("post-upgrade")]);
    let atomic = chart.inputs("second").with(json!({"atomic": true}));
    in_new_run(&bed, &release).up(atomic).failed(&["smoke-test"]);
    orders.assert_kept();

    let release = in_new_run(&bed, &release);
    release.destroy().unwrap();
    orders.assert_deleted();
    let warnings = release.warnings();
    assert!(!warnings.iter().any(|warning| warning.contains(STAYS)), "{warnings:#?}");
}

fn has_claim(bed: &Bed, name: &str) -> bool {
    bed.get("v1", PVC, name).is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null())
}
