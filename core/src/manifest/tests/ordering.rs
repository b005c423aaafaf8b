use proptest::prelude::*;
use serde_json::json;

use super::{read, seeded};
use crate::manifest::order::{Member, OrderError, Outline, Plan, Stage, needs, needs_first, plan};
use k8s::object::{Json, Object};

/// An operator as projects publish them, in the worst order. Every name is unique.
const OPERATOR: &str = include_str!("operator.yaml");

fn operator() -> Vec<Json> {
    read(OPERATOR).unwrap()
}

fn edited(name: &str, edit: impl FnOnce(&mut Json)) -> Vec<Json> {
    let mut objects = operator();
    edit(objects.iter_mut().find(|object| object.name() == Some(name)).unwrap());
    objects
}

fn try_plan(objects: &[Json]) -> Result<Plan, OrderError> {
    let outlines: Vec<_> = objects.iter().map(Outline::of).collect();
    let member = |(object, outline)| Member {
        object: outline,
        stage: match Object::annotation(object, "weight").map(|weight| weight.parse().unwrap()) {
            Some(weight @ ..0) => Stage::Before(weight),
            Some(weight) => Stage::After(weight),
            None => Stage::Main,
        },
        has_own_wait: Object::annotation(object, "waitFor").is_some(),
    };
    plan(&objects.iter().zip(&outlines).map(member).collect::<Vec<_>>())
}

fn names(objects: &[Json], members: &[usize]) -> String {
    members.iter().map(|member| objects[*member].name().unwrap()).collect::<Vec<_>>().join(" ")
}

fn needs_of(objects: &[Json], name: &str) -> String {
    let member = objects.iter().position(|object| object.name() == Some(name)).unwrap();
    names(objects, &try_plan(objects).unwrap().needs[member])
}

#[test]
fn an_operator_comes_between_what_it_needs_and_what_needs_it() {
    let objects = operator();
    let lines = objects.iter().filter_map(Object::name);
    let lines: Vec<_> =
        lines.map(|name| format!("{name}: [{}]", needs_of(&objects, name))).collect();
    insta::assert_snapshot!(lines.join("\n"), @"
    widget: [widgets.example.com validate hooks manager system]
    gadget: [gadgets.example.com manager]
    certificate: [system]
    issuer: [system]
    widgets.example.com: []
    gadgets.example.com: []
    validate: []
    hooks: [system]
    manager: [certificate issuer widgets.example.com gadgets.example.com settings account binding role system]
    settings: [system]
    account: [system]
    binding: [role]
    role: []
    system: []
    ");
}

#[test]
fn the_listing_follows_only_declared_needs() {
    let objects = operator();
    assert_eq!(
        names(&objects, &try_plan(&objects).unwrap().listing),
        "system gadgets.example.com widgets.example.com role binding validate \
         account settings hooks manager certificate issuer gadget widget"
    );
}

#[test]
fn an_invoke_moves_needs_ahead_and_nothing_else() {
    let objects = operator();
    assert_eq!(
        names(&objects, &needs_first(&needs(&objects.iter().map(Outline::of).collect::<Vec<_>>()))),
        "widgets.example.com validate system hooks certificate issuer gadgets.example.com \
         settings account role binding manager widget gadget"
    );
}

#[test]
fn a_webhook_that_would_not_block_is_not_waited_for() {
    for (key, value) in [
        ("failurePolicy", json!("Ignore")),
        ("objectSelector", json!({"matchLabels": {"checked": "true"}})),
        (
            "namespaceSelector",
            json!({"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]}),
        ),
        ("clientConfig", json!({"service": {"namespace": "elsewhere", "name": "hooks"}})),
    ] {
        let objects = edited("validate", |object| object["webhooks"][0][key] = value);
        assert_eq!(needs_of(&objects, "widget"), "widgets.example.com manager system", "{key}");
    }
}

#[test]
fn a_webhook_for_everything_comes_after_its_own_server() {
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}]);
    let mut objects = edited("validate", |object| object["webhooks"][0]["rules"] = rules);
    objects.extend(read("
{apiVersion: v1, kind: Service, metadata: {name: cache, namespace: system}, spec: {selector: {app: redis}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: redis, namespace: system, labels: {app: redis}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: default}}").unwrap());
    let before = needs_of(&objects, "validate");
    for part in ["manager", "hooks", "settings", "certificate", "cache", "redis"] {
        assert!(before.split(' ').any(|name| name == part), "{part} is not in: {before}");
    }
    assert_eq!(needs_of(&objects, "other"), "validate hooks manager");
}

#[test]
fn what_an_operator_mounts_is_never_held_back_for_it() {
    let groups = json!(["example.com", "cert-manager.io"]);
    let objects = edited("role", |object| object["rules"][0]["apiGroups"] = groups);
    assert_eq!(needs_of(&objects, "certificate"), "system");
    assert_eq!(needs_of(&objects, "issuer"), "system");
    assert!(!needs_of(&objects, "manager").contains("certificate"));
}

#[test]
fn only_a_workload_that_may_change_a_kind_is_its_operator() {
    let reader = edited("role", |object| object["rules"][0]["verbs"] = json!(["get", "watch"]));
    assert_eq!(needs_of(&reader, "gadget"), "gadgets.example.com");
    let admin = edited("binding", |object| object["roleRef"]["name"] = json!("cluster-admin"));
    assert_eq!(needs_of(&admin, "gadget"), "gadgets.example.com manager");
}

#[test]
fn a_workload_does_not_wait_for_an_object_that_may_be_waiting_for_it() {
    let objects =
        edited("settings", |object| object["metadata"]["annotations"] = json!({"waitFor": "x"}));
    assert!(!needs_of(&objects, "manager").contains("settings"));
}

#[test]
fn extension_apis_and_conversions_need_their_server() {
    let mut objects = edited("role", |object| object["rules"] = json!([]));
    objects.extend(
        read(
            "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: api}
spec: {group: metrics.example.com, version: v1, service: {namespace: system, name: hooks}}
---
{apiVersion: metrics.example.com/v1, kind: Meter, metadata: {name: meter}}
---
{apiVersion: example.com/v2, kind: Gadget, metadata: {name: newer}}",
        )
        .unwrap(),
    );
    assert_eq!(needs_of(&objects, "meter"), "hooks manager api");
    assert_eq!(needs_of(&objects, "newer"), "gadgets.example.com hooks manager");
    assert_eq!(needs_of(&objects, "gadget"), "gadgets.example.com");
}

#[test]
fn annotations_add_needs_and_beat_inferred_ones() {
    let annotated = |key: &str, value: &str| {
        let annotations = json!({format!("config.kubernetes.io/{key}"): value});
        edited("manager", |object| object["metadata"]["annotations"] = annotations)
    };
    for objects in [
        annotated("depends-on", "example.com/Gadget/gadget, /namespaces/system/Service/hooks"),
        annotated(
            "apply-time-mutation",
            "- sourceRef: {group: example.com, kind: Gadget, name: gadget}",
        ),
    ] {
        assert!(needs_of(&objects, "manager").starts_with("gadget "));
        assert_eq!(needs_of(&objects, "gadget"), "gadgets.example.com");
    }
    for (value, problem) in [
        ("Gadget/gadget", "write <group>/<Kind>/<name>"),
        (
            "example.com/Gadget/other",
            "names Gadget other of group \"example.com\", which is not in",
        ),
        ("apps/namespaces/system/Deployment/manager", "leads back to it"),
    ] {
        let error = try_plan(&annotated("depends-on", value)).unwrap_err().to_string();
        assert!(
            error.starts_with("Deployment system/manager") && error.contains(problem),
            "{error}"
        );
    }
}

#[test]
fn hooks_run_by_weight_around_the_rest_but_after_what_they_need() {
    let job = |name: &str, weight: &str| json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": {"weight": weight}}});
    let plain = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    let mut objects = vec![job("after", "1"), job("second", "-1"), job("first", "-2")];
    objects[2]["spec"] = json!({"template": {"spec": {"serviceAccountName": "account"}}});
    objects.extend([plain("ConfigMap", "main"), plain("ServiceAccount", "account")]);
    assert_eq!(needs_of(&objects, "first"), "account");
    assert_eq!(needs_of(&objects, "second"), "first");
    assert_eq!(needs_of(&objects, "main"), "second");
    assert_eq!(needs_of(&objects, "after"), "second main account");
    assert_eq!(names(&objects, &try_plan(&objects).unwrap().listing[..2]), "account main");
}

/// Some of the objects of two operators that each cover the other, shuffled, some of them hooks.
fn any_set() -> impl Strategy<Value = Vec<Json>> {
    let greedy = OPERATOR.replace("[example.com]", "['*']").replace("[widgets]", "['*']");
    let other = ["system", "example.com", "validate", "binding", "role}", "gadget}"]
        .iter()
        .fold(greedy.clone(), |text, name| {
            text.replace(&format!(": {name}"), &format!(": b{name}"))
        })
        .replace("s.example.com", "s.bexample.com");
    let objects = [read(&greedy).unwrap(), read(&other).unwrap()].concat();
    let weights = prop::collection::vec(prop::option::weighted(0.1, -2..2i64), objects.len());
    let some = prop::sample::subsequence(objects.clone(), 20..=objects.len()).prop_shuffle();
    (some, weights).prop_map(|(mut objects, weights)| {
        for (object, weight) in objects.iter_mut().zip(weights) {
            object["metadata"]["annotations"] = json!({"weight": weight.map(|w| w.to_string())});
        }
        objects
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_set_can_be_created_one_object_at_a_time(objects in any_set()) {
        let plan = try_plan(&objects).unwrap();
        let mut created = vec![false; objects.len()];
        for member in needs_first(&plan.needs) {
            prop_assert!(!created[member] && plan.needs[member].iter().all(|need| created[*need]));
            created[member] = true;
        }
        prop_assert!(created.iter().all(|created| *created));
    }

    #[test]
    fn the_order_of_the_file_changes_no_need_and_no_index(objects in Just(operator()).prop_shuffle()) {
        let describe = |objects: &[Json]| -> Vec<_> {
            let plan = try_plan(objects).unwrap();
            let sorted = |members: &[usize]| -> std::collections::BTreeSet<_> {
                members.iter().map(|member| names(objects, &[*member])).collect()
            };
            plan.listing.iter().map(|m| (names(objects, &[*m]), sorted(&plan.needs[*m]))).collect()
        };
        prop_assert_eq!(describe(&objects), describe(&operator()));
    }

    #[test]
    fn a_file_that_is_in_order_stays_as_it_is(objects in Just(operator()).prop_shuffle()) {
        let order = |objects: &[&Json]| needs_first(&needs(&objects.iter().copied().map(Outline::of).collect::<Vec<_>>()));
        let objects: Vec<_> = objects.iter().collect();
        let ordered: Vec<_> = order(&objects).into_iter().map(|member| objects[member]).collect();
        prop_assert_eq!(order(&ordered), (0..ordered.len()).collect::<Vec<_>>());
    }
}
