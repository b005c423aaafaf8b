use k8s::object::{Gvk, Json, ObjectRef};
use serde_json::json;

use super::history::{Author, Entry, History, Liveness, OutsideChange};
use super::hooks::HookMode;
use super::inputs::{self, Defaults, ReleaseInputs};
use super::ownership::{Holder, ReleaseId};
use super::plan::{Operation, Pruning, Request, plan, plan_repair};
use super::record::{Record, Status};
use super::{CHECKSUM, Revision, objects, state};
use crate::pulumi::findings::Findings;
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::testing::yaml;

fn check(given: &str) -> (Value, Findings) {
    let (given, mut findings) = (yaml(given), Findings::default());
    let defaults = Defaults { name: "web-1", namespace: "shop", keyring: "/keys" };
    let values = Some(given.get("values").clone()).filter(|it| !it.is_null());
    (
        inputs::check(&given, values.unwrap_or_else(Value::object), &defaults, &mut findings),
        findings,
    )
}

fn installed(inputs: &Value, values: serde_json::Value) -> Value {
    let revision = Revision { status: Status::Deployed, values, ..Revision::default() };
    state::outputs(inputs, Some(&revision), &Value::Null)
}

fn changes(outputs: &Value, new: &Value) -> Vec<String> {
    let changes = state::changes(outputs, &Value::Null, new, &[]);
    changes.iter().map(|change| format!("{:?} {}", change.kind, change.path)).collect()
}

#[test]
fn unset_inputs_get_their_defaults() {
    for (given, key, expected) in [
        ("{}", "name", "web-1"),
        ("{namespace: ''}", "namespace", "shop"),
        ("{}", "timeout", "300"),
        ("{skipAwait: true}", "timeout", "0"),
        ("{}", "keyring", "''"),
        ("{verify: true}", "keyring", "/keys"),
        ("{}", "atomic", "false"),
        ("{atomic: '?'}", "atomic", "'?'"),
        ("{}", "maxHistory", "null"),
        ("{}", "takeOwnership", "null"),
        ("{compat: 'true'}", "compat", "null"),
        (
            "{repositoryOpts: {password: p}}",
            "repositoryOpts",
            "{caFile: '', certFile: '', keyFile: '', password: {secret: p}, repo: '', username: ''}",
        ),
    ] {
        assert_eq!(*check(given).0.get(key), yaml(expected), "{given}");
    }
}

#[test]
fn a_secret_input_is_read_and_an_unknown_one_is_unset() {
    let raw = yaml(
        "{atomic: {secret: true}, lint: '?', name: '?', description: '', maxHistory: {secret: 3},
          timeout: 0, disableCRDHooks: true, repositoryOpts: {password: {secret: p}, repo: '?'},
          values: {a: {secret: 1}}}",
    );
    let inputs = ReleaseInputs::parse(&raw);
    assert!(inputs.atomic && !inputs.lint);
    assert!(inputs.name.is_none() && inputs.is_named());
    assert_eq!((inputs.description, inputs.max_history, inputs.timeout.as_secs()), (None, 3, 300));
    assert_eq!(inputs.chart.repository.password, Some("p"));
    assert!(inputs.has_unknown_chart() && !inputs.has_unknown_values());
    assert!(inputs.values.contains_secret());
    assert_eq!(inputs.hook_mode(Operation::Install), HookMode::Run);
    assert_eq!(inputs.hook_mode(Operation::Rollback), HookMode::Skip);
}

#[test]
fn bad_inputs_are_all_named() {
    let (_, findings) = check(
        "{name: Web, timeout: -1, atomic: 'yes', pulumiOptions: {skipAwai: true}, atomik: true}",
    );
    let properties: Vec<_> = findings.failures.iter().map(|it| it.property.as_str()).collect();
    assert_eq!(properties, ["atomic", "timeout", "chart", "name", "pulumiOptions.skipAwai"]);
    assert_eq!(findings.warnings, ["A Release has no input \"atomik\". Did you mean \"atomic\"?"]);
}

#[test]
fn a_diff_shows_edits_and_drift_in_declared_values() {
    let (mut old, _) = check("{chart: c, values: {a: 1, b: {c: [1], d: null}}}");
    old.set(&[CHECKSUM], "".into());
    let same = json!({"a": 1, "b": {"c": [1], "d": null}});
    for (live, new, expected) in [
        (same.clone(), "values: {a: {secret: 1}, b: {c: [1], d: null}}", vec![]),
        (
            json!({"a": 1, "theirs": 2}),
            "takeOwnership: false, values: {a: 1, b: {c: [1], d: null}}",
            vec![],
        ),
        (json!({"a": 2}), "values: {a: 1, b: {c: [1], d: null}}", vec!["Update values.a"]),
        (
            same.clone(),
            "values: {a: 1, b: {c: [2]}}",
            vec!["Update values.b.c", "Delete values.b.d"],
        ),
        (
            same.clone(),
            "values: {a: '?', b: {c: [1], d: null}, e: null}",
            vec!["Update values.a", "Add values.e"],
        ),
        (
            same,
            "atomic: true, maxHistory: 0",
            vec!["Update atomic", "Add maxHistory", "Delete values.a", "Delete values.b"],
        ),
    ] {
        assert_eq!(
            changes(&installed(&old, live), &check(&format!("{{chart: c, {new}}}")).0),
            expected
        );
    }
}

#[test]
fn a_checksum_counts_only_against_an_earlier_one() {
    let with = |checksum: &str| {
        let mut inputs = check("{chart: c}").0;
        inputs.set(&[CHECKSUM], checksum.into());
        inputs
    };
    let (by_go, by_us) =
        (installed(&check("{chart: c}").0, json!(null)), installed(&with("a"), json!(null)));
    assert!(by_us.at(&["__inputs", CHECKSUM]).is_null() && by_us.get("__inputs").is_secret());
    assert!(changes(&by_go, &with("b")).is_empty());
    assert_eq!(changes(&by_us, &with("b")), ["Update chartChecksum"]);
    assert_eq!(state::changes(&by_go, &with("a"), &with("b"), &[]).len(), 1);
    assert_eq!(state::changes(&by_us, &with("a"), &with("b"), &[Path::of(&["chart"])]), []);
}

#[test]
fn a_null_that_go_did_not_store_is_no_change_but_a_later_one_is() {
    let ours = |values: &str| {
        let mut inputs = check(&format!("{{chart: c, values: {values}}}")).0;
        inputs.set(&[CHECKSUM], "".into());
        inputs
    };
    let by_go = installed(&check("{chart: c}").0, json!({}));
    let (first, second) = (ours("{a: null}"), ours("{a: null, b: null}"));
    assert!(
        changes(&by_go, &first).is_empty()
            && state::changes(&by_go, &first, &first, &[]).is_empty()
    );
    assert_eq!(state::changes(&by_go, &first, &second, &[])[0].path.to_string(), "values.b");
}

#[test]
fn a_reused_value_stays_secret() {
    let old = installed(&check("{chart: c, values: {key: {secret: k}}}").0, json!({"key": "k"}));
    let revision = Revision { values: json!({"key": "k", "size": 2}), ..Revision::default() };
    let new = state::outputs(&check("{chart: c, values: {size: 2}}").0, Some(&revision), &old);
    assert_eq!(*new.get("values"), yaml("{key: {secret: k}, size: 2}"));
}

const MANIFEST: &str = "---
# Source: c/templates/a.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: a}   # mentions pulumi.com/skipAwait
data:
  text: |
    ---
---
# Source: c/templates/b.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: b
  namespace: shop
  annotations: {pulumi.com/skipAwait: 'true', pulumi.com/other: x}
spec: {big: 9007199254740993}
";

fn read(manifest: &str) -> Vec<Json> {
    objects::documents(manifest).flat_map(|it| objects::read(it).unwrap()).collect()
}

fn object(text: &str) -> Json {
    yaml(text).to_json().unwrap()
}

#[test]
fn options_come_off_and_the_rest_stays() {
    let mut found = read(MANIFEST);
    let stubs: Vec<_> = found.iter_mut().filter_map(objects::take_off_options).collect();
    let expected = read(&MANIFEST.replace("pulumi.com/skipAwait: 'true', ", ""));
    assert_eq!(read(&objects::rewrite(MANIFEST, &found)), expected);
    assert_eq!(
        stubs.iter().map(objects::identify).collect::<Vec<_>>(),
        [objects::identify(&found[1])]
    );
    assert_eq!(stubs[0]["metadata"]["annotations"], json!({"pulumi.com/skipAwait": "true"}));
}

#[test]
fn objects_are_named_as_go_names_them() {
    let names: Vec<_> = read(MANIFEST).iter().filter_map(objects::identify).collect();
    assert_eq!(
        objects::names(&names),
        json!({"ConfigMap/v1": ["a"], "Deployment.apps/apps/v1": ["shop/b"]})
    );
}

#[test]
fn a_document_that_is_no_object_is_an_error_that_names_its_template() {
    let error = objects::read("---\n# Source: c/templates/a.yaml\nkind: ConfigMap\n").unwrap_err();
    assert!(error.to_string().starts_with("c/templates/a.yaml"), "{error}");
}

#[test]
fn a_plan_has_hooks_by_weight_around_objects_by_kind() {
    let named = |(api_version, kind, name)| ObjectRef::from_id(Gvk::new(api_version, kind), name);
    let new =
        [("v1", "Secret", "a"), ("v1", "Secret", "b"), ("apps/v1", "Deployment", "c")].map(named);
    let old =
        [("v1", "Secret", "x"), ("x.io/v1", "Widget", "w"), ("apps/v1beta1", "Deployment", "c")]
            .map(named);
    let hooks = "[{name: b, events: [pre-upgrade, pre-delete], last_run: {phase: Succeeded}},
        {name: a, events: [pre-upgrade, post-delete]}, {name: c, weight: -1, events: [pre-upgrade, post-upgrade]}]";
    let pre = "RunHooks { event: PreUpgrade, hooks: [2, 1, 0] }";
    let post = "RunHooks { event: PostUpgrade, hooks: [2] }";
    let writes = "Write([0, 1]), Write([2]), FailOnRefusedUpdate";
    let prune = "Delete([[1], [0]])";
    let wait = "RestartConsumers, Wait";
    let pre_delete = "RunHooks { event: PreDelete, hooks: [0] }, SaveRecord";
    let delete = "Delete([[1], [2], [0]])";
    let post_delete = "RunHooks { event: PostDelete, hooks: [1] }";
    use HookMode::{Run, Skip};
    use Operation::{Install, Uninstall, Upgrade};
    use Pruning::{AfterWait, BeforeWait};
    for (operation, status, hook_mode, pruning, expected) in [
        (Install, "deployed", Run, BeforeWait, vec![writes, prune, wait]),
        (
            Upgrade,
            "deployed",
            Run,
            BeforeWait,
            vec![pre, writes, prune, "RecreatePods", wait, post],
        ),
        (Upgrade, "deployed", Run, AfterWait, vec![pre, writes, "RecreatePods", wait, prune, post]),
        (Upgrade, "deployed", Skip, BeforeWait, vec![writes, prune, "RecreatePods", wait]),
        (Uninstall, "deployed", Run, BeforeWait, vec![pre_delete, delete, post_delete]),
        (Uninstall, "deployed", Skip, BeforeWait, vec![delete]),
        (Uninstall, "uninstalling", Run, BeforeWait, vec![delete, post_delete]),
    ] {
        let record =
            &Record::new(json!({"version": 1, "info": {"status": status}, "hooks": object(hooks)}))
                .unwrap();
        let new = if operation == Uninstall { &[] } else { &new[..] };
        let request = Request {
            operation,
            record,
            old: &old,
            new,
            hooks: hook_mode,
            pruning,
            recreates_pods: true,
        };
        assert_eq!(format!("{:?}", plan(&request)), format!("[{}]", expected.join(", ")));
    }
}

#[test]
fn a_repair_ends_at_the_first_refused_update() {
    assert_eq!(
        format!("{:?}", plan_repair(&[0, 2], vec![1])),
        "[Write([0]), FailOnRefusedUpdate, Write([2]), FailOnRefusedUpdate, WaitIncluding([1])]"
    );
}

/// Each revision is a status, with `!` if `author` has made it.
fn history(revisions: &str, author: &Author) -> History {
    let stored = revisions.split_whitespace().zip(1..).map(|(revision, number)| {
        // Helm copies the labels of the first.
        let mut labels =
            author.labels(if revision.ends_with('!') { number } else { 0 }, Status::Deployed);
        (labels["version"], labels["status"]) =
            (number.to_string().into(), revision.trim_end_matches('!').into());
        json!({"metadata": {"labels": labels}})
    });
    History::of(&stored.collect::<Vec<_>>())
}

#[test]
fn the_history_says_what_to_start_from_and_what_to_drop() {
    let own = Author::new("urn", Some("a".into()));
    let numbers = |entries: Vec<&Entry>| entries.iter().map(|it| it.number).collect::<Vec<_>>();
    // The revisions, the base and those since, what a limit of 2 drops, and whether they are ahead of revision 1.
    for (revisions, recent, excess, is_ahead) in [
        ("", vec![], vec![], true),
        ("deployed!", vec![1], vec![], false),
        ("superseded! deployed", vec![2], vec![1], false),
        ("superseded! deployed!", vec![2], vec![1], true),
        ("deployed! failed pending-upgrade!", vec![1, 2, 3], vec![2, 3], true),
        ("deployed! pending-upgrade", vec![1, 2], vec![2], false),
        ("failed! failed!", vec![2], vec![1], true),
        ("uninstalling!", vec![1], vec![], true),
    ] {
        let history = history(revisions, &own);
        assert_eq!(numbers(history.since_deployed().iter().collect()), recent, "{revisions}");
        assert_eq!(numbers(history.excess(2)), excess, "{revisions}");
        assert_eq!(history.is_ahead_of(1, &own), is_ahead, "{revisions}");
    }
    let history = history("deployed! pending-upgrade", &own);
    assert_eq!(history.latest().unwrap().liveness(&own), Liveness::Unknown);
    assert!(!history.belongs_to_another(&Author::new("alias", Some("a".into()))));
    assert!(history.belongs_to_another(&Author::new("urn", Some("b".into()))));
}

#[test]
fn atomic_goes_back_to_no_revision_that_has_failed() {
    let own = Author::new("urn", None);
    for (revisions, expected) in [
        ("superseded deployed failed", vec![2]),
        ("deployed superseded failed failed", vec![1]),
        ("superseded superseded failed failed", vec![2, 1]),
        ("failed failed", vec![]),
    ] {
        let history = history(revisions, &own);
        let numbers = history.rollback_candidates().into_iter().map(|entry| entry.number);
        assert_eq!(Vec::from_iter(numbers), expected, "{revisions}");
    }
    for (status, description, has_failed) in [
        ("superseded", "Upgrade complete", false),
        ("superseded", "Rollback to 1", false),
        ("superseded", "Fix the upgrade that failed", false),
        ("superseded", r#"Upgrade "web" failed: timed out"#, true),
        ("superseded", r#"Rollback "web" failed: refused"#, true),
        ("superseded", "Preparing upgrade", true),
        ("superseded", "Failed. The output of Pulumi says why", true),
        ("deployed", r#"Upgrade "web" failed, so we have mended it"#, false),
    ] {
        let info = json!({"status": status, "description": description});
        let record = Record::new(json!({"name": "web", "version": 2, "info": info})).unwrap();
        assert_eq!(record.has_failed(), has_failed, "{description}");
    }
}

#[test]
fn only_an_unsuccessful_revision_of_ours_passes_its_started_jobs_on() {
    for (status, made_for, is_passed_on) in [
        ("pending-install", 2, true),
        ("failed", 2, true),
        ("deployed", 2, false),
        ("uninstalling", 2, false),
        // Helm has copied the labels of an earlier revision.
        ("failed", 1, false),
    ] {
        let mut labels = Author::new("urn", None).labels(made_for, Status::Failed);
        let more = json!({"version": "2", "status": status, "team": "a", "pulumi-job-1": "uid"});
        json_patch::merge(&mut labels, &more);
        let entry = Entry::of(&json!({"metadata": {"labels": labels}})).unwrap();
        let inherited = entry.inherited_labels();
        assert_eq!(entry.started_jobs().contains_key("pulumi-job-1"), is_passed_on, "{status}");
        assert_eq!(inherited["pulumi-job-1"] == "uid", is_passed_on, "{status}");
        assert_eq!(inherited["team"], "a");
    }
}

#[test]
fn a_revision_is_still_gos_after_helm_has_superseded_it() {
    let status = json!({"f:metadata": {"f:labels": {"f:status": {}}}});
    for (creator, expected) in [("pulumi-kubernetes", true), ("helm", false)] {
        let managers = json!([
            {"manager": creator, "fieldsV1": {"f:type": {}}},
            {"manager": "helm", "fieldsV1": status},
        ]);
        let stored = json!({"metadata": {"labels": {"version": "1"}, "managedFields": managers}});
        assert_eq!(History::of(&[stored]).is_made_by_pulumi(), expected, "{creator}");
    }
}

#[test]
fn the_labels_and_the_writer_of_an_unfinished_revision_say_how_to_detect_a_dead_run() {
    let own = Author::new("urn", Some("a".into()));
    let other = Author::new("other", Some("b".into()));
    let locked = json!({"pulumi-run": "1", "pulumi-locked": "true"});
    let unlocked = json!({"pulumi-run": "1"});
    let beating = json!({"pulumi-heartbeat": "1-2"});
    let none = json!({});
    for (status, author, more_labels, writer, liveness) in [
        ("pending-upgrade", Some(&other), &locked, "helm", Liveness::Dead),
        ("pending-upgrade", Some(&other), &unlocked, "helm", Liveness::ByAge),
        ("pending-upgrade", Some(&own), &none, "helm", Liveness::Dead),
        ("pending-upgrade", Some(&own), &beating, "helm", Liveness::ByHeartbeat),
        // Helm has copied the labels of an earlier revision.
        ("pending-rollback", None, &locked, "helm", Liveness::Unknown),
        ("pending-upgrade", None, &none, "pulumi-kubernetes", Liveness::ByAge),
        ("pending-install", None, &none, "pulumi-resource-kubernetes.exe", Liveness::ByAge),
        ("uninstalling", Some(&own), &none, "helm", Liveness::Unknown),
        ("uninstalling", Some(&own), &none, "pulumi-kubernetes", Liveness::ByAge),
        ("uninstalling", Some(&own), &unlocked, "helm", Liveness::Dead),
    ] {
        let mut labels = author.map_or(json!({}), |author| author.labels(2, Status::Deployed));
        json_patch::merge(&mut labels, more_labels);
        json_patch::merge(&mut labels, &json!({"version": "2", "status": status}));
        let fields = json!({"f:metadata": {"f:labels": {"f:status": {}}}});
        let managers = json!([{"manager": writer, "operation": "Update", "fieldsV1": fields}]);
        let stored = json!({"metadata": {"labels": labels, "managedFields": managers}});
        assert_eq!(Entry::of(&stored).unwrap().liveness(&own), liveness, "{stored}");
    }
}

#[test]
fn a_run_notices_what_others_have_done_to_the_history() {
    let own = Author::new("urn", Some("a".into()));
    for (before, after, change) in [
        ("deployed! pending-upgrade!", "superseded! pending-upgrade!", "none"),
        ("deployed! pending-upgrade!", "deployed! pending-upgrade! pending-rollback", "3"),
        ("deployed! pending-upgrade!", "deployed! uninstalling!", "2"),
        ("deployed! pending-upgrade!", "deployed!", "deleted"),
        ("pending-install!", "", "deleted"),
        ("uninstalling!", "", "none"),
        ("uninstalling!", "uninstalling! deployed", "2"),
    ] {
        let ours = history(before, &own).latest().unwrap().clone();
        let found = match history(after, &own).outside_change(&ours) {
            None => "none".to_owned(),
            Some(OutsideChange::Deleted) => "deleted".to_owned(),
            Some(OutsideChange::Recorded(entry)) => entry.number.to_string(),
        };
        assert_eq!(found, change, "{before} to {after}");
    }
}

#[test]
fn an_object_is_the_releases_until_somebody_takes_it() {
    let release = ReleaseId { name: "web", namespace: "shop" };
    let (helm, marks) = (
        "{manager: helm, fieldsV1: {'f:data': {}}}",
        "{manager: helm, fieldsV1: {'f:metadata': {'f:labels': {'f:app.kubernetes.io/managed-by': {}}}}}",
    );
    let pulumi = "{manager: pulumi-kubernetes-1, fieldsV1: {'f:data': {}}}";
    for (name, entries, expected) in [
        (Some("web"), format!("{helm}, {pulumi}"), Holder::Release),
        (None, helm.into(), Holder::Stranger),
        (Some("other"), helm.into(), Holder::OtherRelease),
        (Some("web"), format!("{marks}, {pulumi}"), Holder::Resource),
        (Some("web"), format!("{helm}, {{manager: pulumi-adopted-by-1}}"), Holder::Resource),
        (None, "{manager: kubectl}".into(), Holder::Stranger),
    ] {
        let live = object(&format!("metadata: {{managedFields: [{entries}]}}"));
        let live = name.map_or(live.clone(), |name| ReleaseId { name, ..release }.mark(live));
        assert_eq!(release.holder(&live), expected, "{entries}");
    }
}

#[test]
fn a_release_keeps_secret_what_nobody_has_marked() {
    let embedded = json!({"extra": [{"kind": "Secret", "stringData": {"a": "hunter22"}}]});
    let plain = yaml("{chart: web, values: {}}");
    let (inputs, _) =
        check(&format!("{{chart: 'https://me:hunter22@charts/web.tgz', values: {embedded}}}"));
    let previewed = state::outputs(&inputs, None, &Value::Null);
    let stored = installed(&inputs, embedded.clone());
    for value in [&inputs, &previewed, &stored, &installed(&plain, embedded)] {
        assert!(!format!("{value:?}").contains("hunter22"), "{value:?}");
    }
    assert_eq!(changes(&stored.revealed(), &inputs), [""; 0]);
}

#[test]
fn a_secret_in_an_objects_name_hides_the_names() {
    let inputs = yaml("values: {user: {secret: grafana}, token: {secret: hunter22}}");
    for (name, is_secret) in [("grafana-config", false), ("grafana-hunter22", true)] {
        let objects = vec![ObjectRef::from_id(Gvk::new("v1", "ConfigMap"), name)];
        let revision = Revision { chart: "grafana".into(), objects, ..Revision::default() };
        let outputs = state::outputs(&inputs, Some(&revision), &Value::Null);
        assert_eq!(outputs.get("resourceNames").is_secret(), is_secret, "{name}");
    }
}

#[test]
fn a_selector_never_matches_every_pod() {
    let of = |selector| {
        objects::pod_selector(
            &json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"selector": selector}}),
        )
    };
    let expressions = json!([{"key": "b", "operator": "In", "values": ["1", "2"]}, {"key": "c", "operator": "DoesNotExist"}]);
    assert_eq!(
        of(json!({"matchLabels": {"a": "x"}, "matchExpressions": expressions})).unwrap(),
        "a=x,b in (1,2),!c"
    );
    assert_eq!(of(json!({"matchLabels": {}})), None);
}
