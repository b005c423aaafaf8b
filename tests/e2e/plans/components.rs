//! The children of a component.

use super::*;

fn group(objects: &[Value]) -> String {
    format!(r#"const group = new k8s.yaml.v2.ConfigGroup("group", {{objs: {}}});"#, json!(objects))
}

#[test]
fn a_child_that_moves_to_another_api_version_stays_the_same_object() {
    let bed = Bed::new();
    let name = format!("{}.example.com", bed.namespace);
    let mut crd = objects::crd(&name, "Widget");
    let beta =
        crd["spec"]["versions"][0].clone().with(json!({"name": "v1beta1", "storage": false}));
    crd["spec"]["versions"].as_array_mut().unwrap().push(beta);
    bed.apply(crd);
    bed.list(&format!("{name}/v1beta1"), "Widget");
    let mut widget = objects::object(&format!("{name}/v1beta1"), "Widget", "app");
    widget["spec"] = json!({"size": 1, "nothing": null});
    let stack = Stack::typescript(&bed, &group(std::slice::from_ref(&widget)));
    stack.up().ok();
    let before = live(&bed, &widget);
    assert_eq!(before["spec"], widget["spec"]);
    assert_eq!(
        stack.edit("v1beta1", "v1").up().ok().changes(),
        [format!("update group:{}/app", bed.namespace)]
    );
    assert_eq!(live(&bed, &widget)["metadata"]["uid"], before["metadata"]["uid"]);
    stack.up().ok().assert_no_changes();
}

#[test]
fn a_binding_follows_its_role_for_an_admin_who_may_not_bind() {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let bed = Bed::new();
    let verbs = ["create", "get", "patch", "delete"];
    let admin = bed.limited(
        json!([{"apiGroups": [RBAC], "resources": ["roles", "rolebindings"], "verbs": verbs}]),
    );
    let pair = |name: String| {
        let rules = json!([{"apiGroups": [RBAC], "resources": ["roles"], "verbs": ["get"]}]);
        let grant = json!({"roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": "a"}]});
        let object = |kind| objects::object(&format!("{RBAC}/v1"), kind, &name);
        [object("RoleBinding").with(grant), object("Role").with(json!({"rules": rules}))]
    };
    let stack = Stack::typescript(
        &bed,
        &group(&(0..4).flat_map(|it| pair(format!("r{it}"))).collect::<Vec<_>>()),
    );
    stack.env("KUBECONFIG", &admin.kubeconfig_path).up().ok();
    assert!(admin.requests().iter().all(|it| !it.is_write() || it.status < 300));

    // The SDKs' own components register their children in no order.
    let provider = Launch::new(&bed).env("KUBECONFIG", &admin.kubeconfig_path).start();
    let ([binding, role], resource) = (pair("late".into()), provider.resource("binding"));
    let creating = resource.start_up(binding);
    resource.wait_for_message("the role late does not exist");
    provider.resource("role").up(role).unwrap();
    creating.wait().unwrap();
}

#[test]
fn with_continue_on_error_a_failed_child_stops_only_what_needs_it() {
    let bed = Bed::new();
    let account = objects::object("v1", "ServiceAccount", "app")
        .with(json!({"metadata": {"labels": {"a": "valid"}}}));
    let pods = deployment(json!({}))
        .with(json!({"spec": {"template": {"spec": {"serviceAccountName": "app"}}}}));
    let user = r#"new k8s.core.v1.ConfigMap("user", {metadata: {name: "user"}, data: {a: group.resources.apply(it => `${it.length}`)}});
        group.resources.apply(all => all.forEach((_, i) => new k8s.core.v1.ConfigMap(`per-${i}`, {metadata: {name: `per-${i}`}})));"#;
    let stack = Stack::typescript(&bed, &(group(&[account.clone(), pods.clone()]) + user));
    stack.up().ok();

    let children = [
        account.with(json!({"metadata": {"labels": {"a": "not valid"}}})),
        deployment(json!({"image": "new"}))
            .with(json!({"spec": {"template": {"spec": {"serviceAccountName": "app"}}}})),
        objects::config_map("sibling", json!({})),
    ];
    let later = r#"new k8s.core.v1.ConfigMap("later", {metadata: {name: group.urn.apply(() => "later")}});"#;
    stack.program(&(group(&children) + user + later));
    stack.run(&["up", "--continue-on-error"]).failed(&["not valid"]);
    assert!(
        ["sibling", "later", "per-1"].iter().all(|name| bed.get("v1", "ConfigMap", name).is_some())
    );
    assert_eq!(container(&live(&bed, &pods))["image"], "nginx");
    assert_eq!(bed.get("v1", "ConfigMap", "user").unwrap()["data"]["a"], "2");
    assert_eq!(stack.resources().len(), 9);

    stack.edit("not valid", "valid").up().ok();
    assert_eq!(container(&live(&bed, &pods))["image"], "new");
}
