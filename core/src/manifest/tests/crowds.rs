//! Many objects that each need many others.

use serde_json::json;

use crate::manifest::order::{Member, Outline, Stage, needs_first, plan};
use k8s::object::{Json, Object};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn object(api_version: &str, kind: &str, name: String, mut fields: Json) -> Json {
    (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
    (fields["metadata"]["name"], fields["metadata"]["namespace"]) = (name.into(), "apps".into());
    fields
}

fn many(count: usize, api_version: &str, kind: &str, fields: impl Fn(usize) -> Json) -> Vec<Json> {
    let name = |number| format!("{}{number}", kind.to_lowercase());
    (0..count).map(|number| object(api_version, kind, name(number), fields(number))).collect()
}

fn pods(count: usize, spec: impl Fn(usize) -> Json) -> Vec<Json> {
    many(count, "v1", "Pod", |number| json!({"spec": spec(number)}))
}

fn widgets(count: usize, spec: impl Fn(usize) -> Json) -> Vec<Json> {
    many(count, "example.com/v1", "Widget", |number| json!({"spec": spec(number)}))
}

/// Roles that let the default account write Widgets, with their bindings.
fn grants(count: usize) -> Vec<Json> {
    let rule = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["patch"]});
    let binding = |number| {
        let subject = json!({"kind": "ServiceAccount", "name": "default"});
        json!({"roleRef": {"kind": "Role", "name": format!("role{number}")}, "subjects": [subject]})
    };
    let roles = many(count, RBAC, "Role", |_| json!({"rules": [rule]}));
    [roles, many(count, RBAC, "RoleBinding", binding)].concat()
}

fn pulls(secret: impl Into<Json>) -> Json {
    json!({"imagePullSecrets": [{"name": secret.into()}]})
}

struct Ordered {
    objects: Vec<Json>,
    needs: Vec<Vec<usize>>,
}

impl Ordered {
    /// Also checks that there is no cycle.
    fn new(parts: &[Vec<Json>]) -> Self {
        let objects = parts.concat();
        let outlines: Vec<_> = objects.iter().map(Outline::of).collect();
        let member = |(object, outline)| {
            let stage = match Json::get(object, "weight").and_then(Json::as_i64) {
                Some(weight @ ..0) => Stage::Before(weight),
                Some(weight) => Stage::After(weight),
                None => Stage::Main,
            };
            Member { object: outline, stage, has_own_wait: object["spec"]["waits"] == true }
        };
        let needs =
            plan(&objects.iter().zip(&outlines).map(member).collect::<Vec<_>>()).unwrap().needs;
        let mut is_created = vec![false; objects.len()];
        for member in needs_first(&needs) {
            assert!(needs[member].iter().all(|need| is_created[*need]));
            is_created[member] = true;
        }
        Self { objects, needs }
    }

    fn named(&self, start: &str) -> Vec<usize> {
        let has_name = |it: &usize| self.objects[*it].name().unwrap().starts_with(start);
        let members: Vec<_> = (0..self.objects.len()).filter(has_name).collect();
        assert!(!members.is_empty(), "{start}");
        members
    }

    /// Which objects the member depends on, directly or not.
    fn ancestors(&self, member: usize) -> Vec<bool> {
        let (mut found, mut pending) = (vec![false; self.objects.len()], vec![member]);
        while let Some(next) = pending.pop() {
            let needs = self.needs[next].iter();
            pending.extend(needs.filter(|need| !std::mem::replace(&mut found[**need], true)));
        }
        found
    }

    /// Each object whose name starts with `later` is created after, and deleted before, each of the others.
    #[track_caller]
    fn follows(&self, later: &str, earlier: &str) -> &Self {
        let needs = self.named(earlier);
        for member in self.named(later) {
            let ancestors = self.ancestors(member);
            assert!(needs.iter().all(|need| ancestors[*need]), "{}", self.objects[member]);
        }
        self
    }

    #[track_caller]
    fn is_not_waited_for(&self, name: &str, by: &str) -> &Self {
        let needs = self.named(name);
        for member in self.named(by) {
            let ancestors = self.ancestors(member);
            assert!(!needs.iter().any(|need| ancestors[*need]), "{}", self.objects[member]);
        }
        self
    }

    #[track_caller]
    fn has_few_edges(&self) -> &Self {
        let edges: usize = self.needs.iter().map(Vec::len).sum();
        assert!(edges <= 3 * self.objects.len(), "{edges} for {} objects", self.objects.len());
        self
    }
}

#[test]
fn many_objects_follow_many_operators() {
    Ordered::new(&[widgets(1500, |_| json!({})), pods(300, |_| json!({})), grants(1)])
        .has_few_edges()
        .follows("widget", "pod")
        .is_not_waited_for("pod", "pod");
}

#[test]
fn many_apps_follow_all_that_names_their_pull_secret() {
    Ordered::new(&[pods(500, |_| pulls("registry")), widgets(500, |_| pulls("registry"))])
        .has_few_edges()
        .follows("pod", "widget")
        .is_not_waited_for("pod", "pod");
}

#[test]
fn many_workloads_follow_many_bindings_roles_and_crds() {
    let spec =
        |number| json!({"spec": {"group": "example.com", "names": {"kind": format!("K{number}")}}});
    let crds = many(100, "apiextensions.k8s.io/v1", "CustomResourceDefinition", spec);
    let ordered = Ordered::new(&[pods(300, |_| json!({})), grants(20), crds]);
    ordered.has_few_edges().follows("pod", "role").follows("pod", "custom");
}

#[test]
fn an_object_with_a_wait_of_its_own_stands_in_for_no_other() {
    let waits = |number| json!({"waits": (10..20).contains(&number) || number == 1});
    Ordered::new(&[widgets(100, waits), pods(100, |_| json!({})), grants(1)])
        .follows("widget", "pod")
        .is_not_waited_for("widget1", "widget");
    Ordered::new(&[widgets(50, |_| json!({"waits": true})), pods(50, |_| json!({})), grants(1)])
        .follows("widget", "pod")
        .is_not_waited_for("widget", "widget");
}

#[test]
fn what_a_crowd_of_writers_mounts_still_follows_the_operator_that_mounts_nothing() {
    let secret = |number| format!("secret{number}");
    let operator = object("v1", "Pod", "operator".into(), json!({}));
    let (apps, widgets) = (pods(200, |it| pulls(secret(it))), widgets(400, |it| pulls(secret(it))));
    Ordered::new(&[apps, widgets, vec![operator], grants(1)])
        .follows("widget", "operator")
        .follows("widget399", "pod")
        .is_not_waited_for("pod199", "widget199");
}

#[test]
fn many_objects_follow_many_webhooks() {
    let rules = json!([{"apiGroups": ["example.com"], "resources": ["*"], "operations": ["*"]}]);
    let configuration = |number| {
        let service = json!({"namespace": "apps", "name": format!("service{number}")});
        json!({"webhooks": [{"rules": rules, "clientConfig": {"service": service}}]})
    };
    let labels = |number: usize| json!({"app": number.to_string()});
    let ordered = Ordered::new(&[
        widgets(500, |_| json!({})),
        many(100, "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", configuration),
        many(100, "v1", "Service", |it| json!({"spec": {"selector": labels(it)}})),
        many(100, "v1", "Pod", |it| json!({"metadata": {"labels": labels(it)}})),
    ]);
    ordered.has_few_edges().follows("widget", "mutating").follows("widget", "pod");
}

#[test]
fn many_hooks_run_in_turn_around_many_objects() {
    let hooks = |stage: &str, first: i64| -> Vec<_> {
        let hook = |it| {
            object("batch/v1", "Job", format!("{stage}{it:03}"), json!({"weight": first + it}))
        };
        (0..200).map(hook).collect()
    };
    let main = many(500, "v1", "ConfigMap", |_| json!({}));
    Ordered::new(&[hooks("post", 0), main, hooks("pre", -200)])
        .has_few_edges()
        .follows("pre1", "pre0")
        .follows("configmap", "pre")
        .follows("post", "configmap")
        .follows("post1", "post0");
}

#[test]
fn a_resource_that_lists_all_others_does_not_make_each_workload_need_them_all() {
    let all: Vec<_> = (0..500).map(|number| format!("widget{number}")).collect();
    let gateway =
        object("example.com/v1", "Gateway", "gateway".into(), json!({"spec": {"all": all}}));
    let widgets = widgets(500, |it| json!({"secret": format!("s{it}"), "parent": "gateway"}));
    let ordered = Ordered::new(&[pods(500, |it| pulls(format!("s{it}"))), widgets, vec![gateway]]);
    ordered.follows("pod", "gateway").follows("pod499", "widget499");
    assert!(ordered.needs.iter().all(|needs| needs.len() < 20));
}
