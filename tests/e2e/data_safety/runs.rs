//! The engine skips calls, flags some of a real update as a preview, and spreads others over two processes.

use std::collections::BTreeMap;

use provider::grpc::proto::ReadRequest;
use testbed::Plugin;

use super::charts::{Chart, deployed_edition, original_settings};
use super::holders::group_of;
use super::*;
use crate::harness::{Failure, block_on, from_struct, in_background, to_struct};
use crate::manifests::releases::job;

/// Makes a `.get` of the object `late` wait until that has the label `ready`.
fn rule_for_late_object() -> Value {
    json!([{"match": {"name": "late"}, "waitFor": "jsonpath={.metadata.labels.ready}"}])
}

fn ready_label() -> Value {
    json!({"metadata": {"labels": {"ready": "yes"}}})
}

#[test]
fn a_get_waits_although_an_earlier_step_was_skipped() {
    let bed = Bed::new();
    let taken = objects::config_map("taken", json!({}));
    bed.apply(taken.clone());
    let id = format!("{}/late", bed.namespace);
    let source = format!(
        r#"const failing = new k8s.core.v1.ConfigMap("failing", {taken});
        const skipped = new k8s.core.v1.ConfigMap("skipped", {{}}, {{dependsOn: failing}});
        export const readLater = skipped.urn.apply(() => k8s.core.v1.ConfigMap.get("late", "{id}").urn);"#
    );
    let stack = Stack::typescript(&bed, &source);
    stack.config("kubernetes:awaitRules", &rule_for_late_object().to_string());

    let mut update = stack.start(&["up", "--continue-on-error"]);
    update.wait_for_message("waiting for it to exist");
    bed.apply(objects::config_map("late", json!({"a": "b"})).with(ready_label()));
    update.wait().failed(&["already exists"]);
    assert_eq!(stack.resource("late")["outputs"]["data"], json!({"a": "b"}));
}

/// The C# and Go SDKs send these two properties with the `.get` of a custom resource.
#[test]
fn a_get_waits_although_it_sends_an_api_version_and_a_kind() {
    let bed = Bed::new();
    let api_version = format!("{}/v1", group_of(&bed));
    bed.apply(objects::crd(&group_of(&bed), "Widget"));
    bed.apply(objects::object(&api_version, "Widget", "late"));
    let run = Launch::new(&bed).config(json!({"awaitRules": rule_for_late_object()})).start();

    let arguments = json!({"apiVersion": api_version, "kind": "Widget"});
    let request = ReadRequest {
        id: format!("{}/late", bed.namespace),
        urn: format!("urn:pulumi:test::app::kubernetes:{api_version}:Widget::late"),
        properties: to_struct(&arguments),
        inputs: to_struct(&arguments),
        ..Default::default()
    };
    let mut client = run.client();
    let reading = in_background(move || block_on(client.read(request)).map_err(Failure::from));
    testbed::until("the `.get` to wait or to return", || {
        reading.is_finished() || run.messages().iter().any(|message| message.ephemeral)
    });
    bed.patch(&api_version, "Widget", "late", ready_label());
    let outputs = from_struct(reading.wait().unwrap().into_inner().properties);
    assert_eq!(outputs["metadata"]["labels"]["ready"], "yes", "the `.get` did not wait");
}

/// A program with a v4 Chart whose hook Job runs under a hook ServiceAccount, served as the Automation API serves it.
///
/// That host reports no plugin version. So in a stack's first update the children get the default provider without a
/// version, which is another process than the one that constructs the Chart.
fn automation_api_stack(bed: &Bed) -> Stack {
    let account = objects::object("v1", "ServiceAccount", "migrator")
        .annotated("helm.sh/hook", "pre-install,pre-upgrade")
        .annotated("helm.sh/hook-delete-policy", "hook-succeeded");
    let migration = job("migrate", "testbed/complete:{{ .Values.edition }}")
        .with(json!({"spec": {"template": {"spec": {"serviceAccountName": "migrator"}}}}))
        .annotated("helm.sh/hook", "post-install,post-upgrade");
    let inputs = Chart::with(&[&account, &migration]).inputs("first");
    let stack = Stack::typescript(bed, &format!(r#"new k8s.helm.v4.Chart("shop", {inputs});"#));
    stack.config("kubernetes:runHelmHooks", "true");

    let driver_path = stack.root.join("driver.ts");
    let driver = std::fs::read_to_string(&driver_path).unwrap();
    assert!(driver.contains("setPluginsList([plugin])"), "the driver has changed");
    std::fs::write(driver_path, driver.replace("setPluginsList([plugin])", "setPluginsList([])"))
        .unwrap();
    stack
}

#[track_caller]
fn assert_migrated_and_account_deleted(bed: &Bed, edition: &str) {
    let migration = bed.get("batch/v1", "Job", "migrate").unwrap();
    let image = &migration["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(text(image), format!("testbed/complete:{edition}"));
    assert_eq!(migration["status"]["succeeded"], 1);
    assert!(bed.get("v1", "ServiceAccount", "migrator").is_none(), "the hook was not deleted");
}

#[test]
fn under_the_automation_api_a_hook_service_account_is_deleted_after_its_job() {
    let bed = Bed::new();
    let stack = automation_api_stack(&bed);
    stack.up().ok();
    assert_migrated_and_account_deleted(&bed, "first");

    // The next Job needs the ServiceAccount again.
    stack.edit(r#""first""#, r#""second""#).up().ok();
    assert_migrated_and_account_deleted(&bed, "second");
}

#[test]
fn under_the_automation_api_existing_children_keep_their_provider() {
    let bed = Bed::new();
    let stack = automation_api_stack(&bed);
    let provider_of_each_resource = || -> BTreeMap<String, Value> {
        let resources = stack.resources().into_iter();
        resources.map(|state| (text(&state["urn"]).to_owned(), state["provider"].clone())).collect()
    };
    stack.plugin(Plugin::Released(UNGUARDED_RELEASE)).up().ok();
    // In a second update the engine itself moves the children, to the provider whose version it finds in the state.
    stack.up().ok();
    let providers = provider_of_each_resource();

    stack.plugin(Plugin::Ours).edit(r#""first""#, r#""second""#).up().ok();
    assert_eq!(provider_of_each_resource(), providers);
    assert_migrated_and_account_deleted(&bed, "second");
}

#[test]
fn a_release_that_gets_an_alias_and_a_replacing_change_in_one_update_is_replaced() {
    let bed = Bed::new();
    let chart = Chart::with(&[]);
    let stack = Stack::yaml(&bed, &program(json!({"old": chart.declared_release("first")})));
    stack.up().ok();
    let settings = original_settings(&bed);

    let options = json!({"aliases": [urn_of(&stack, "old")], "replaceOnChanges": ["values"]});
    stack.program(&program(
        json!({"new": with_options(&chart.declared_release("second"), options)}),
    ));
    assert_eq!(stack.up().ok().changes(), ["replace new"]);
    settings.assert_deleted();
    assert_eq!(deployed_edition(&bed), "second");
}

#[test]
fn a_replacement_that_finds_its_fixed_name_taken_advises_delete_before_replace() {
    let bed = Bed::new();
    let account = objects::object("v1", "ServiceAccount", "app");
    let program_with =
        |options| program(json!({"app": with_options(&declared(&account), options)}));
    let stack = Stack::yaml(&bed, &program_with(json!({"replacementTrigger": "first"})));
    stack.up().ok();
    let original = Original::of(&bed, &account);

    let by_flag = stack.run(&["up", "--replace", &urn_of(&stack, "app")]);
    stack.program(&program_with(json!({"replacementTrigger": "second"})));
    let by_trigger = stack.up();
    original.assert_kept();
    for outcome in [by_flag, by_trigger] {
        assert_said(&outcome.failed(&[]).errors(), &["replace", "deleteBeforeReplace"]);
    }

    stack.program(&program_with(
        json!({"replacementTrigger": "second", "deleteBeforeReplace": true}),
    ));
    assert_eq!(stack.up().ok().changes(), ["replace app"]);
    original.assert_deleted();
}

#[test]
fn an_ingress_that_moves_to_another_api_group_is_one_change_of_a_release() {
    let bed = Bed::old();
    let backend = json!({"serviceName": "web", "servicePort": 80});
    let old_ingress = objects::object("extensions/v1beta1", "Ingress", "web")
        .with(json!({"spec": {"backend": backend}}));
    let chart = Chart::with(&[&old_ingress]);
    let release = chart.install(&bed);
    let ingress = Original::of(&bed, &objects::ingress("web"));

    chart.set_templates(&[&objects::ingress("web")]);
    let previewed = in_new_run(&bed, &release);
    previewed.preview(chart.inputs("first")).unwrap();
    let messages = previewed.messages();
    let lines = messages.iter().flat_map(|message| message.text.lines());
    let plan: Vec<_> = lines.filter(|line| line.starts_with("The upgrade will")).collect();
    assert_eq!(plan, ["The upgrade will change Ingress web."]);

    in_new_run(&bed, &release).up(chart.inputs("first")).unwrap();
    ingress.assert_kept();
}

/// Only one of the two has `repairDrift`, so a record that they shared would be wrong for the other.
#[test]
fn two_kinds_of_one_name_in_different_groups_each_have_their_own_drift() {
    for_each_case(["east", "west"], |repaired_side| {
        let bed = Bed::new();
        let widgets = ["east", "west"].map(|side| {
            let group = format!("{side}.{}", group_of(&bed));
            bed.apply(objects::crd(&group, "Widget"));
            let api_version = format!("{group}/v1");
            // This returns once the kind is served.
            bed.list(&api_version, "Widget");
            let widget = objects::object(&api_version, "Widget", "blue")
                .with(json!({"spec": {side: "declared"}}))
                .annotated("pulumi.com/repairDrift", &(side == repaired_side).to_string());
            (side, widget)
        });
        let chart = Chart::with(&widgets.each_ref().map(|(_, widget)| widget));
        let release = chart.install(&bed);
        for (side, widget) in &widgets {
            let edit = json!({"spec": {*side: "edited"}});
            bed.patch(text(&widget["apiVersion"]), "Widget", "blue", edit);
        }

        let refreshed = in_new_run(&bed, &release);
        refreshed.refresh().unwrap();
        assert_said(&refreshed.warnings(), &["spec.east"]);
        assert_said(&refreshed.warnings(), &["spec.west"]);

        in_new_run(&bed, &release).up(chart.inputs("first")).unwrap();
        for (side, widget) in &widgets {
            let expected = if *side == repaired_side { "declared" } else { "edited" };
            assert_eq!(Original::of(&bed, widget).assert_kept()["spec"][side], expected, "{side}");
        }
    });
}
