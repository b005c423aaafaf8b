//! A stack knows its cluster, and does nothing on another one to which the ambient kubeconfig has come to point.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use testbed::faults::Relay;
use testbed::{Authority, Plugin};

use super::charts::{Chart, RELEASE, original_settings};
use super::*;
use crate::harness::{Change, Failed, Severity};

const ACCEPT: &str = "PULUMI_K8S_ACCEPT_CLUSTER";

/// A second cluster, which has a namespace of the same name as the stack's.
struct OtherCluster {
    bed: Bed,
    namespace: String,
    /// Its context has the same name as the stack's, as when a local cluster has been rebuilt.
    kubeconfig: Value,
}

impl OtherCluster {
    fn beside(home: &Bed) -> OtherCluster {
        let bed = Bed::old();
        bed.apply(objects::object("v1", "Namespace", &home.namespace));
        let kubeconfig = bed.cluster.kubeconfig(&bed.admin.token, &home.namespace);
        OtherCluster { bed, namespace: home.namespace.clone(), kubeconfig }
    }

    /// A kubeconfig file whose current context has another name than the stack's.
    fn other_context(&self) -> PathBuf {
        save(&with_other_context_name(&self.kubeconfig))
    }

    /// What a refusal advises.
    fn way_out(&self) -> String {
        format!("{ACCEPT}={}", uid_of_cluster(&self.bed))
    }

    fn config_map(&self, name: &str) -> Option<Value> {
        self.bed.get("v1", "ConfigMap", &format!("{}/{name}", self.namespace))
    }

    #[track_caller]
    fn assert_untouched(&self) {
        let writes = self.bed.writes();
        assert!(writes.is_empty(), "the other cluster was written to: {writes:#?}");
    }
}

fn uid_of_cluster(bed: &Bed) -> String {
    text(&bed.get("v1", "Namespace", "kube-system").unwrap()["metadata"]["uid"]).to_owned()
}

/// All servers of the test bed are on loopback, so under one context name any other cluster counts as rebuilt.
fn with_other_context_name(kubeconfig: &Value) -> Value {
    let mut renamed = kubeconfig.clone();
    renamed["current-context"] = "staging".into();
    renamed["contexts"][0]["name"] = "staging".into();
    renamed
}

fn with_second_authority(bed: &Bed, kubeconfig: &Value) -> Value {
    let bundle = format!("{}\n{}", Authority::generate().pem, bed.cluster.authority.pem);
    let mut rotated = kubeconfig.clone();
    rotated["clusters"][0]["cluster"]["certificate-authority-data"] =
        BASE64_STANDARD.encode(bundle).into();
    rotated
}

fn save(kubeconfig: &Value) -> PathBuf {
    let path = testbed::scratch_dir("kubeconfig").join("config");
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    path
}

fn new_run_with(kubeconfig: &Path) -> Provider {
    Launch::of(Plugin::Ours).tools(&[Tool::Helm3]).env("KUBECONFIG", kubeconfig).start()
}

/// The warnings of a run, whether or not they are about one resource.
fn warnings_of(run: &Provider) -> Vec<String> {
    let messages = run.messages().into_iter();
    let warnings = messages.filter(|message| message.severity == Severity::Warning);
    warnings.map(|warning| warning.text).collect()
}

fn flags() -> Value {
    objects::config_map("flags", json!({"a": "b"}))
}

fn create_flags(run: &Provider) -> Resource {
    let resource = run.resource("flags");
    resource.up(flags()).unwrap();
    resource
}

#[test]
fn an_update_under_another_cluster_fails_and_writes_nothing() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let hook = objects::config_map("hook", json!({})).annotated("helm.sh/hook", "pre-install");
    let release = Chart::with(&[&hook]).declared_release("first");
    let stack = Stack::yaml(&home, &program(json!({"shop": release})));
    stack.up().ok();
    let settings = original_settings(&home);

    let dependent = with_options(&declared(&flags()), json!({"dependsOn": ["${shop}"]}));
    stack.program(&program(json!({"shop": release, "flags": dependent})));
    let outcome = stack.env("KUBECONFIG", other.other_context()).up();
    other.assert_untouched();
    outcome.failed(&[&other.way_out()]);

    stack.env(ACCEPT, uid_of_cluster(&other.bed)).up().ok();
    assert!(other.config_map("settings").is_some() && other.config_map("flags").is_some());
    settings.assert_kept();
}

#[test]
fn a_destroy_under_another_cluster_fails_and_spares_an_object_of_the_same_name() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let stack = Stack::yaml(&home, &program(json!({"flags": declared(&flags())})));
    stack.up().ok();
    let ours = Original::of(&home, &flags());
    let collection = format!("/api/v1/namespaces/{}/configmaps", other.namespace);
    let made_by_kubectl = other
        .bed
        .client()
        .post(&format!("{collection}?fieldManager=kubectl-create"), &flags())
        .ok();
    let theirs = Original::of(&other.bed, &made_by_kubectl);

    let outcome = stack.env("KUBECONFIG", other.other_context()).destroy();
    theirs.assert_kept();
    other.assert_untouched();
    outcome.failed(&[&other.way_out()]);
    assert_eq!(stack.resources().len(), 1);

    stack.env(ACCEPT, uid_of_cluster(&other.bed)).destroy().ok();
    assert_eq!(stack.resources().len(), 0);
    ours.assert_kept();
}

#[test]
fn a_refresh_under_another_cluster_fails_and_forgets_nothing() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let release = Chart::with(&[]).declared_release("first");
    let stack = Stack::yaml(&home, &program(json!({"shop": release, "flags": declared(&flags())})));
    stack.up().ok();

    let outcome = stack.env("KUBECONFIG", other.other_context()).refresh();
    assert_eq!(stack.resources().len(), 2, "the refresh has dropped resources");
    outcome.failed(&[&other.way_out()]);

    stack.env(ACCEPT, uid_of_cluster(&other.bed)).refresh().ok();
    assert_eq!(stack.resources().len(), 0);
    other.assert_untouched();
}

#[test]
fn once_another_cluster_is_found_a_create_of_the_same_run_fails_too() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let resource = create_flags(&new_run(&home));

    let run = new_run_with(&other.other_context());
    resource.on(&run).up(flags()).failed(&[&other.way_out()]);
    run.resource("new").up(objects::config_map("new", json!({}))).failed(&[&other.way_out()]);
    let release = run.resource("shop").with_token(RELEASE);
    release.up(Chart::with(&[]).inputs("first")).failed(&[&other.way_out()]);
    other.assert_untouched();
}

#[test]
fn the_variable_accepts_only_the_cluster_that_it_names() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let resource = create_flags(&new_run(&home));

    for accepted in [uid_of_cluster(&home).as_str(), "true", ""] {
        let launch = Launch::of(Plugin::Ours).env("KUBECONFIG", other.other_context());
        resource.on(&launch.env(ACCEPT, accepted).start()).destroy().failed(&[&other.way_out()]);
    }
    other.assert_untouched();
}

#[test]
fn a_rebuilt_local_cluster_draws_a_warning_and_becomes_the_stacks_cluster() {
    let home = Bed::new();
    let rebuilt = OtherCluster::beside(&home);
    let kubeconfig = save(&rebuilt.kubeconfig);
    let resource = create_flags(&new_run(&home));

    let run = new_run_with(&kubeconfig);
    assert_eq!(resource.on(&run).refresh().unwrap(), None);
    assert!(!warnings_of(&run).is_empty(), "the refresh gave no warning");

    assert_eq!(resource.on(&new_run_with(&kubeconfig)).up(flags()).unwrap(), Change::Create);
    assert!(rebuilt.config_map("flags").is_some());
    let run = new_run_with(&kubeconfig);
    resource.on(&run).up(with_new_label(&flags())).unwrap();
    assert_eq!(warnings_of(&run), [""; 0]);
}

#[test]
fn a_new_authority_or_another_url_is_still_the_same_cluster() {
    let bed = Bed::new();
    let relay = Relay::start(&bed);
    let through_relay: Value =
        std::fs::read_to_string(&relay.kubeconfig_path).unwrap().parse().unwrap();
    for kubeconfig in [with_second_authority(&bed, &bed.admin.kubeconfig), through_relay] {
        let resource = create_flags(&new_run(&bed));
        let original = Original::of(&bed, &flags());

        let run = new_run_with(&save(&with_other_context_name(&kubeconfig)));
        let resource = resource.on(&run);
        assert_eq!(resource.up(flags()).unwrap(), Change::Same);
        assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
        resource.up(with_new_label(&flags())).unwrap();
        assert_has_new_label(&original.assert_kept());
        resource.destroy().unwrap();
        original.assert_deleted();
        assert_eq!(warnings_of(&run), [""; 0]);
    }
}

#[test]
fn an_unchanged_kubeconfig_costs_no_request_to_check_the_cluster() {
    let bed = Bed::new();
    let resource = create_flags(&new_run(&bed));

    let earlier_requests = bed.requests().len();
    in_new_run(&bed, &resource).up(flags()).unwrap();
    in_new_run(&bed, &resource).refresh().unwrap();
    in_new_run(&bed, &resource).up(with_new_label(&flags())).unwrap();
    in_new_run(&bed, &resource).destroy().unwrap();
    let mut requests = bed.requests().split_off(earlier_requests);
    requests.retain(|request| request.name == "kube-system");
    assert!(requests.is_empty(), "{requests:#?}");
}

fn only_config_maps() -> Value {
    json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}])
}

#[test]
fn an_identity_that_may_not_read_kube_system_works() {
    let bed = Bed::new();
    let kubeconfig = bed.limited(only_config_maps()).kubeconfig_path;
    let resource = create_flags(&new_run_with(&kubeconfig));
    let original = Original::of(&bed, &flags());

    let run = new_run_with(&kubeconfig);
    let resource = resource.on(&run);
    assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
    resource.up(with_new_label(&flags())).unwrap();
    assert_has_new_label(&original.assert_kept());
    resource.destroy().unwrap();
    original.assert_deleted();
    assert_eq!(warnings_of(&run), [""; 0]);
}

fn only_config_maps_and_secrets() -> Value {
    json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]}])
}

#[test]
fn an_identity_that_may_not_read_kube_system_knows_its_cluster_by_the_stacks_objects() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let resource = create_flags(&new_run(&home));
    let chart = Chart::with(&[]);
    let release = chart.install(&home);
    let limited = home.limited(only_config_maps_and_secrets());
    let rotated = save(&with_second_authority(&home, &limited.kubeconfig));

    for (resource, inputs) in [(&resource, with_new_label(&flags())), (&release, chart.inputs("b"))]
    {
        let run = new_run_with(&rotated);
        assert_eq!(resource.on(&run).up(inputs).unwrap(), Change::Update);
        assert_eq!(warnings_of(&run), [""; 0]);
    }
    // The record has kept the UID that this identity could not read.
    resource.on(&new_run_with(&other.other_context())).refresh().failed(&[&other.way_out()]);
}

#[test]
fn an_identity_that_may_not_read_kube_system_does_nothing_on_a_cluster_without_the_stacks_objects()
{
    let home = Bed::new();
    let resource = create_flags(&new_run(&home));
    let chart = Chart::with(&[]);
    let release = chart.install(&home);
    // The stack's namespace is that of the other cluster's identity, and has an object of the same name.
    let mut other = Bed::old();
    other.apply(objects::object("v1", "Namespace", &home.namespace));
    other.namespace = home.namespace.clone();
    other.apply(flags());
    let theirs = Original::of(&other, &flags());
    let kubeconfig = other.limited(only_config_maps_and_secrets()).kubeconfig_path;

    let way_out = format!("{ACCEPT}=");
    let run = new_run_with(&kubeconfig);
    let destroying = resource.on(&new_run_with(&kubeconfig)).start_destroy();
    let upgrading = release.on(&new_run_with(&kubeconfig)).start_up(chart.inputs("second"));
    let failure = resource.on(&run).refresh().failed(&["may name the wrong cluster", &way_out]);
    run.resource("new").up(objects::config_map("new", json!({}))).failed(&[&way_out]);
    destroying.wait().failed(&[&way_out]);
    upgrading.wait().failed(&[&way_out]);
    theirs.assert_kept();
    for name in ["new", "settings"] {
        assert_eq!(other.get("v1", "ConfigMap", name), None);
    }

    let (_, accepted) = failure.message.split_once(&way_out).unwrap();
    let launch = Launch::of(Plugin::Ours).env("KUBECONFIG", &kubeconfig).env(ACCEPT, accepted);
    assert_eq!(release.on(&launch.start()).refresh().unwrap(), None);
}

/// The program says which cluster it means, so there is no ambient context to be wrong.
#[test]
fn a_provider_with_a_kubeconfig_as_text_or_a_cluster_identifier_is_not_checked() {
    for_each_case(["kubeconfig", "clusterIdentifier"], |key| {
        let home = Bed::new();
        let other = OtherCluster::beside(&home);
        let start_run = |kubeconfig: &Value| {
            let value = if key == "kubeconfig" { kubeconfig.to_string() } else { "shop".into() };
            let launch = Launch::of(Plugin::Ours).env("KUBECONFIG", save(kubeconfig));
            launch.config(json!({key: value})).start()
        };
        let resource = create_flags(&start_run(&home.admin.kubeconfig));

        let run = start_run(&with_other_context_name(&other.kubeconfig));
        let resource = resource.on(&run);
        assert_eq!(resource.up(flags()).unwrap(), Change::Same);
        assert_eq!(resource.refresh().unwrap(), None);
        assert_eq!(resource.up(flags()).unwrap(), Change::Create);
        assert!(other.config_map("flags").is_some());
        assert_eq!(warnings_of(&run), [""; 0]);
    });
}

/// That edit replaces no provider, so nothing moves the resources to the cluster that the text names.
#[test]
fn a_first_kubeconfig_as_text_must_name_the_cluster_that_the_stack_is_on() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let resource = create_flags(&new_run_with(&home.admin.kubeconfig_path));
    let run_with_text = |kubeconfig: &Value| {
        Launch::of(Plugin::Ours).config(json!({"kubeconfig": kubeconfig.to_string()})).start()
    };
    let elsewhere = resource.on(&run_with_text(&with_other_context_name(&other.kubeconfig)));
    elsewhere.refresh().failed(&[&other.way_out()]);
    elsewhere.destroy().failed(&[&other.way_out()]);
    other.assert_untouched();

    let at_home = resource.on(&run_with_text(&home.admin.kubeconfig));
    assert_eq!(at_home.up(flags()).unwrap(), Change::Same);
}

#[test]
fn a_resource_without_a_record_gets_one_at_its_next_write_or_refresh() {
    #[derive(Debug)]
    enum Next {
        Write,
        Refresh,
    }
    for_each_case([Next::Write, Next::Refresh], |next| {
        let home = Bed::new();
        let other = OtherCluster::beside(&home);
        let chart = Chart::with(&[]);
        let released = Launch::on(Plugin::Released(UNGUARDED_RELEASE), &home);
        let released = released.tools(&[Tool::Helm3]).start();
        let cases = [
            (released.resource("flags"), flags(), with_new_label(&flags())),
            (
                released.resource("shop").with_token(RELEASE),
                chart.inputs("first"),
                chart.inputs("second"),
            ),
        ];
        for (resource, inputs, edited_inputs) in cases {
            resource.up(inputs.clone()).unwrap();
            let resource = in_new_run(&home, &resource);
            assert_eq!(resource.up(inputs.clone()).unwrap(), Change::Same);

            let current_inputs = match next {
                Next::Write => {
                    assert_eq!(resource.up(edited_inputs.clone()).unwrap(), Change::Update);
                    edited_inputs
                }
                Next::Refresh => {
                    assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
                    inputs
                }
            };
            assert_eq!(in_new_run(&home, &resource).up(current_inputs).unwrap(), Change::Same);
            resource
                .on(&new_run_with(&other.other_context()))
                .destroy()
                .failed(&[&other.way_out()]);
        }
        other.assert_untouched();
    });
}

/// The SDKs copy `$KUBECONFIG` into an explicit provider. Were that replaced, so would all its resources be.
#[test]
fn an_explicit_provider_does_not_follow_the_variable_to_another_cluster() {
    let home = Bed::new();
    let other = OtherCluster::beside(&home);
    let stack = Stack::typescript(
        &home,
        &format!(
            r#"const provider = new k8s.Provider("cluster", {{}});
            new k8s.core.v1.PersistentVolumeClaim("orders", {}, {{provider}});"#,
            claim("orders")
        ),
    );
    stack.up().ok();
    let orders = Original::bound_claim(&home, "orders");

    let outcome = stack.env("KUBECONFIG", other.other_context()).up();
    orders.assert_kept();
    other.assert_untouched();
    outcome.failed(&[&other.way_out()]);

    stack.env("KUBECONFIG", &home.admin.kubeconfig_path).up().ok();
    orders.assert_kept();
}

#[test]
fn a_secret_context_is_not_recorded_in_clear() {
    let bed = Bed::new();
    let kubeconfig = save(&with_other_context_name(&bed.admin.kubeconfig));
    let launch = Launch::of(Plugin::Ours).env("KUBECONFIG", kubeconfig);
    let run = launch.config(json!({"context": crate::harness::secret(json!("staging"))})).start();
    let record = create_flags(&run).state().outputs["__cluster"].clone();
    assert!(record["uid"].is_string() && !record.to_string().contains("staging"), "{record}");
}

/// As when a pipeline and a laptop reach one cluster by two URLs, and only the pipeline has run the last migration.
#[test]
fn an_expired_job_that_alone_has_recorded_another_server_does_not_stop_a_limited_identity() {
    let home = Bed::new();
    let rules = json!([{"apiGroups": ["", "batch"], "resources": ["configmaps", "jobs", "pods", "events"], "verbs": ["*"]}]);
    let limited = home.limited(rules);
    let rotated = save(&with_second_authority(&home, &limited.kubeconfig));
    let settings = create_flags(&new_run_with(&limited.kubeconfig_path));
    let template = objects::template("migrate", "testbed/complete")
        .with(json!({"spec": {"restartPolicy": "Never"}}));
    let job = objects::object("batch/v1", "Job", "migrate")
        .with(json!({"spec": {"template": template, "ttlSecondsAfterFinished": 0}}));
    let migration = new_run_with(&rotated).resource("migrate");
    migration.up(job).unwrap();
    testbed::until("the Job to go", || home.list("batch/v1", "Job").is_empty());

    let run = new_run_with(&limited.kubeconfig_path);
    settings.on(&run).refresh().unwrap();
    assert!(migration.on(&run).refresh().unwrap().is_some());
    run.resource("new").up(objects::config_map("new", json!({}))).unwrap();
}
