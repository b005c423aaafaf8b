//! What a person has done with kubectl blocks no update and is named, and an autoscaler's count stays.

use serde_json::{Value, json};
use testbed::{Bed, Stack, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch, Resource, UNKNOWN, kubectl, kubectl_edit, secret};
use crate::manifests::releases::Rig;

const IMAGE: &str = "resets spec.template.spec.containers[name=main].image";
const HOTFIX: &str = "removes spec.template.spec.containers[name=main].env[name=HOTFIX]";
const REPLICAS: &str = "resets spec.replicas";

fn deployment(image: &str, replicas: impl Into<Value>) -> Value {
    let fields =
        json!({"metadata": {"labels": {"tier": "web"}}, "spec": {"replicas": replicas.into()}});
    objects::deployment("app", image).with(fields)
}

fn live(bed: &Bed) -> Value {
    bed.get("apps/v1", "Deployment", "app").unwrap()
}

fn count(bed: &Bed) -> Value {
    live(bed)["spec"]["replicas"].clone()
}

fn scale(bed: &Bed, count: u8) {
    kubectl(bed, &["scale", "deployment/app", &format!("--replicas={count}")]);
}

/// The real autoscaler raises the count to its minimum, for which it needs no metrics.
fn autoscale(bed: &Bed, minimum: u8) {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": minimum, "maxReplicas": 9});
    bed.apply(
        objects::object("autoscaling/v1", "HorizontalPodAutoscaler", "hpa")
            .with(json!({"spec": spec})),
    );
}

/// The fields that the warnings name.
fn named(warnings: &[String]) -> Vec<&str> {
    warnings.iter().flat_map(|it| it.lines()).filter_map(|line| line.strip_prefix("  ")).collect()
}

/// One resource that is not waited for.
struct App(Resource);

impl App {
    fn new(bed: &Bed, is_server_side: bool) -> Self {
        let rules = json!([{"match": {}, "skipAwait": true}]);
        let config = json!({"enableServerSideApply": is_server_side, "awaitRules": rules});
        Self(Launch::new(bed).config(config).start().resource("app"))
    }

    /// Gives its warnings.
    #[track_caller]
    fn preview(&self, inputs: &Value) -> Vec<String> {
        let before = self.0.warnings().len();
        self.0.preview(inputs.clone()).unwrap();
        self.0.warnings().split_off(before)
    }

    /// Gives the warnings, which the preview must have had too. A second update must change nothing.
    #[track_caller]
    fn up(&self, inputs: &Value) -> Vec<String> {
        let (previewed, before) = (self.preview(inputs), self.0.warnings().len());
        self.0.up(inputs.clone()).unwrap();
        assert_eq!(self.0.up(inputs.clone()).unwrap(), Change::Same);
        assert_eq!(self.0.warnings()[before..], previewed);
        previewed
    }
}

#[test]
fn the_programs_count_comes_back_and_a_hotfix_is_named_before_it_goes() {
    let bed = Bed::new();
    let stack = Stack::yaml(&bed, &objects::program([("app".into(), deployment("nginx:1", 2))]));
    stack.up().ok();
    scale(&bed, 3);
    assert_eq!(stack.run(&["up", "--refresh"]).ok().changes(), ["update app"]);
    assert_eq!(count(&bed), 2);

    scale(&bed, 1);
    kubectl(&bed, &["set", "env", "deployment/app", "HOTFIX=hunter22"]);
    let preview = stack.edit("nginx:1", "nginx:2").preview();
    assert_eq!(named(&preview.ok().warnings()), [REPLICAS, HOTFIX]);
    assert!(preview.output().contains("HOTFIX") && !preview.output().contains("hunter22"));
    stack.up().ok();
    let spec = &live(&bed)["spec"];
    assert_eq!(
        (&spec["replicas"], &spec["template"]["spec"]["containers"][0]["env"]),
        (&json!(2), &Value::Null)
    );
}

#[test]
fn each_command_of_kubectl_is_named_and_undone() {
    let patch = r#"{"spec": {"minReadySeconds": 1}}"#;
    let commands: [(&[&str], &str); 9] = [
        (&["scale", "--replicas=3"], REPLICAS),
        (&["scale", "--replicas=0"], REPLICAS),
        (&["set", "image", "main=hotfix"], IMAGE),
        (&["set", "env", "HOTFIX=1"], HOTFIX),
        (&["rollout", "pause"], "removes spec.paused"),
        (&["patch", "--patch", patch], "removes spec.minReadySeconds"),
        (&["label", "tier-"], "resets metadata.labels.tier"),
        (&["annotate", "a.b/c=d"], r#"removes metadata.annotations["a.b/c"]"#),
        (&["edit"], "resets metadata.labels.tier"),
    ];
    for bed in [Bed::new(), Bed::old()] {
        let app = App::new(&bed, true);
        assert_eq!(app.up(&deployment("nginx", 2)), [""; 0]);
        let spec = live(&bed)["spec"].clone();
        for (step, (command, field)) in commands.into_iter().enumerate() {
            let (verb, rest) =
                command.split_at(if matches!(command[0], "set" | "rollout") { 2 } else { 1 });
            match verb {
                ["edit"] => kubectl_edit(&bed, "deployment/app", "/tier:/s/web/db/"),
                _ => kubectl(&bed, &[verb, &["deployment/app"], rest].concat()),
            }
            let inputs = deployment("nginx", 2).annotated("step", &step.to_string());
            assert_eq!(named(&app.up(&inputs)), [field], "{command:?}");
            assert_eq!(live(&bed)["spec"], spec, "{command:?}");
        }
    }
}

#[test]
fn an_undo_or_an_apply_is_named_after_a_refresh_and_with_an_unknown_input() {
    let bed = Bed::new();
    let file = testbed::scratch_dir("manifest").join("app.json");
    std::fs::write(&file, deployment("hotfix", 2).to_string()).unwrap();
    for is_server_side in [true, false] {
        let app = App::new(&bed, is_server_side);
        for (revision, image) in [("1", "nginx:1"), ("2", "nginx:2")] {
            app.up(&deployment(image, 2));
            testbed::until("the revision", || {
                live(&bed)["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
                    == revision
            });
        }
        kubectl(&bed, &["rollout", "undo", "deployment/app"]);
        assert_eq!(named(&app.preview(&deployment(UNKNOWN, 2))), [IMAGE]);
        app.0.refresh().unwrap();
        assert_eq!(named(&app.up(&deployment("nginx:2", 2))), [IMAGE]);
        kubectl(&bed, &["apply", "--filename", file.to_str().unwrap()]);
        assert_eq!(named(&app.up(&deployment("nginx:3", 2))), [IMAGE]);

        kubectl(&bed, &["set", "env", "deployment/app", "HOTFIX=1"]);
        let lost = if is_server_side { &[HOTFIX][..] } else { &[] };
        assert_eq!(named(&app.preview(&deployment(UNKNOWN, 2))), lost);
        assert_eq!(named(&app.up(&deployment("nginx:4", 2))), lost);
        let env = &live(&bed)["spec"]["template"]["spec"]["containers"][0]["env"];
        assert_eq!(env.is_null(), is_server_side);
        app.0.destroy().unwrap();
    }
}

#[test]
fn a_count_that_the_program_leaves_out_or_ignores_stays() {
    let bed = Bed::new();
    let mut app = App::new(&bed, true);
    app.up(&deployment("nginx:1", Value::Null));
    scale(&bed, 2);
    assert_eq!((app.up(&deployment("nginx:2", Value::Null)), count(&bed)), (vec![], json!(2)));
    kubectl(&bed, &["patch", "deployment/app", "--patch", r#"{"spec": {"replicas": 3}}"#]);
    for image in ["nginx:3", "nginx:4"] {
        assert_eq!((app.up(&deployment(image, Value::Null)), count(&bed)), (vec![], json!(3)));
    }
    app.up(&deployment("nginx:4", 1));
    scale(&bed, 2);
    app.0 = app.0.with_ignore_changes(&["spec.replicas"]);
    assert_eq!((app.up(&deployment("nginx:5", 1)), count(&bed)), (vec![], json!(2)));
}

#[test]
fn an_autoscaled_count_is_overwritten_only_by_force() {
    let cases = [(Bed::new(), true, true), (Bed::new(), false, false), (Bed::old(), true, false)];
    // The autoscaler acts every 15 s, so all are started first.
    let cases = cases.map(|(bed, is_server_side, conflicts)| {
        let app = App::new(&bed, is_server_side);
        app.up(&deployment("nginx:1", 1));
        autoscale(&bed, 2);
        (bed, app, conflicts)
    });
    for (bed, app, conflicts) in cases {
        let stays = |image: &str, expected: u8| {
            let warnings = app.up(&deployment(image, 1));
            let says = |it: &str| warnings.len() == 1 && warnings[0].contains(it);
            assert!(says("spec.replicas stays at") && says("Autoscaler hpa"), "{warnings:?}");
            assert_eq!(count(&bed), expected);
        };
        testbed::until("the autoscaler", || {
            bed.get("autoscaling/v1", "HorizontalPodAutoscaler", "hpa").unwrap()["status"]["lastScaleTime"].is_string()
        });
        stays("nginx:2", 2);
        if conflicts {
            app.0
                .up(deployment("nginx:2", 5))
                .failed(&["spec.replicas", "kube-controller-manager"]);
        }
        scale(&bed, 3);
        stays("nginx:3", 3);
        scale(&bed, 4);
        app.0.refresh().unwrap();
        stays("nginx:4", 4);
        assert_eq!((app.up(&deployment("nginx:4", Value::Null)), count(&bed)), (vec![], json!(4)));
        app.up(&deployment("nginx:4", 4));
        app.up(&deployment("nginx:4", 2).annotated("pulumi.com/patchForce", "true"));
        assert_eq!(count(&bed), 2);
    }
}

#[test]
fn a_patch_takes_back_its_own_fields_and_no_controllers() {
    let bed = Bed::new();
    bed.apply(deployment("nginx", Value::Null));
    let mut patch = App::new(&bed, true);
    patch.0 = patch.0.with_token("kubernetes:apps/v1:DeploymentPatch");
    let inputs = |note: &str| {
        objects::object("apps/v1", "Deployment", "app")
            .with(json!({"spec": {"replicas": 2}}))
            .annotated("note", note)
    };
    patch.up(&inputs("a"));
    scale(&bed, 3);
    kubectl(&bed, &["label", "deployment/app", "by=hand"]);
    assert_eq!(named(&patch.up(&inputs("b"))), [REPLICAS]);
    assert_eq!((count(&bed), &live(&bed)["metadata"]["labels"]["by"]), (json!(2), &json!("hand")));

    scale(&bed, 3);
    bed.apply_as(
        "operator",
        objects::object("apps/v1", "Deployment", "app").annotated("note", "theirs"),
    );
    patch.0.up(inputs("c")).failed(&["annotations.note", "operator"]);
    assert_eq!(count(&bed), 3);
}

#[test]
fn the_preview_of_a_replacement_names_a_secrets_key_and_not_its_value() {
    let bed = Bed::new();
    let app = App::new(&bed, true);
    // With the guard, the added key would turn the replacement into an update that keeps it.
    let login = |password: &str| {
        objects::object("v1", "Secret", "app").with(json!({
            "stringData": {"password": secret(password)},
            "pulumiOptions": {"guardData": false},
        }))
    };
    app.up(&login("first-password"));
    kubectl(&bed, &["patch", "secret/app", "--patch", r#"{"stringData": {"token": "by-hand"}}"#]);
    let expected = "was edited outside Pulumi. The replacement\n  removes data.token\nTo keep an edit, put it in the program.";
    assert_eq!(
        app.preview(&login("second-password")),
        [format!("Secret {}/app {expected}", bed.namespace)]
    );
}

#[test]
fn an_identity_that_may_only_read_is_told_too_and_one_that_may_not_list_autoscalers_updates() {
    let bed = Bed::new();
    let app = App::new(&bed, true);
    app.up(&deployment("nginx:1", 2));
    scale(&bed, 3);
    let run_with = |verbs: Value| {
        let identity = bed.limited(
            json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": verbs}]),
        );
        app.0.on(&Launch::new(&bed).env("KUBECONFIG", &identity.kubeconfig_path).start())
    };
    let reader = run_with(json!(["get"]));
    reader.preview(deployment("nginx:2", 2)).unwrap();
    assert_eq!(named(&reader.warnings()), [REPLICAS]);
    run_with(json!(["patch", "get"])).up(deployment("nginx:2", 2)).unwrap();
    assert_eq!(count(&bed), 2);
}

#[test]
fn a_release_takes_an_edit_back_and_leaves_an_autoscaled_count() {
    // Helm 4 installs by server-side apply, and our upgrades go on with that.
    for helm in [Tool::Helm3, Tool::Helm4] {
        let mut rig = Rig::new(helm);
        rig.template("app", deployment("{{ .Values.image }}", 2));
        rig.up(json!({})).unwrap();
        if helm == Tool::Helm4 {
            let upgrade =
                rig.helm(&["upgrade", "web", "CHART", "--server-side=true"]).output().unwrap();
            assert!(upgrade.status.success(), "{upgrade:?}");
        }
        let upgrade = |rig: &mut Rig, image: &str| {
            let values = json!({"values": {"image": image}});
            rig.next_run();
            rig.release.preview(rig.inputs(values.clone())).unwrap();
            let warnings = rig.release.warnings();
            rig.up(values).unwrap();
            warnings
        };
        scale(&rig.bed, 1);
        kubectl(&rig.bed, &["set", "image", "deployment/app", "main=hotfix"]);
        assert_eq!(named(&upgrade(&mut rig, "nginx:2")), [REPLICAS, IMAGE]);
        assert_eq!(count(&rig.bed), 2);
        scale(&rig.bed, 4);
        autoscale(&rig.bed, 3);
        assert!(upgrade(&mut rig, "nginx:3").concat().contains("spec.replicas stays at 4"));
        assert_eq!(count(&rig.bed), 4);
    }
}

#[test]
fn the_error_for_a_job_that_has_failed_before_names_the_way_out() {
    let bed = Bed::new();
    let template =
        objects::template("job", "testbed/crash").with(json!({"spec": {"restartPolicy": "Never"}}));
    let job = objects::object("batch/v1", "Job", "job")
        .with(json!({"spec": {"backoffLimit": 0, "template": template}}));
    let stack = Stack::yaml(&bed, &objects::program([("job".into(), job)]));
    stack.up().failed(&["exited with code 1"]);
    stack.up().failed(&["BackoffLimitExceeded", "pulumi.com/replaceUnready"]);
}
