//! An object that Helm or kubectl made imports from the manifest that made it.

use super::*;

#[test]
fn objects_import_from_their_manifest_unchanged_and_can_then_be_updated() {
    let env = json!([{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}, {"name": "B", "value": "b"}]);
    let rounded_up = json!({"requests": {"cpu": "0.0001"}});
    let made = [
        ("service", objects::service("app")),
        ("deployment", deployment(json!({"env": env, "resources": rounded_up}))),
        ("job", job("testbed/complete")),
    ];
    for (maker, is_server_side) in
        [("helm", true), ("helm", false), ("kubectl", true), ("kubectl", false)]
    {
        let bed = Bed::new();
        let resource = |(name, object): &(&str, Value)| {
            let options = json!({"import": format!("{}/app", bed.namespace)});
            (
                name.to_string(),
                json!({"type": objects::token(object), "properties": object, "options": options}),
            )
        };
        let stack = Stack::yaml(
            &bed,
            &json!({"resources": made.iter().map(resource).collect::<Value>()}).to_string(),
        );
        stack.config("kubernetes:enableServerSideApply", &is_server_side.to_string());
        stack.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
        for (name, object) in &made {
            stack.write(format!("chart/templates/{name}.yaml"), object.to_string());
        }
        match maker {
            "helm" => assert!(
                stack
                    .command("helm")
                    .args(["install", "app", "./chart"])
                    .output()
                    .unwrap()
                    .status
                    .success()
            ),
            _ => {
                kubectl(&bed, &["apply", "-f", stack.dir.join("chart/templates").to_str().unwrap()])
            }
        }
        let uids =
            || made.each_ref().map(|(_, object)| live(&bed, object)["metadata"]["uid"].clone());
        let (before, writes) = (uids(), bed.writes().len());

        let imports = ["import deployment", "import job", "import service"];
        assert_eq!(stack.preview().ok().changes(), imports, "{maker}");
        assert_eq!(stack.up().ok().changes(), imports, "{maker}");
        stack.up().ok().assert_no_changes();
        assert_eq!(bed.writes().len(), writes);

        stack.edit("nginx", "nginx:2").edit(r#""value": "b""#, r#""value": "c""#);
        stack.edit(r#""name": "app""#, r#""name": "app", "annotations": {"a": "b"}"#);
        assert_eq!(
            stack.up().ok().changes(),
            ["update deployment", "update job", "update service"]
        );
        let deployment = live(&bed, &made[1].1);
        assert_eq!((uids(), container(&deployment)["image"].clone()), (before, json!("nginx:2")));
        assert_eq!(
            deployment["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string(),
            maker == "helm"
        );
    }
}

#[test]
fn a_field_that_the_program_lacks_goes_with_the_import_and_the_preview_says_so() {
    let bed = Bed::new();
    bed.apply_as("helm", deployment(json!({"args": ["a"]})));
    let mut app = Deployed::new(&bed);
    app.resource = app.resource.with_token("kubernetes:apps/v1:Deployment");
    app.run().import(&format!("{}/app", bed.namespace)).unwrap();
    let object = deployment(json!({}));
    assert!(
        app.run()
            .diff(object.clone())
            .unwrap()
            .paths
            .contains_key("spec.template.spec.containers[0].args")
    );
    assert_eq!(app.up(&object), Change::Update);
    assert_eq!(container(&live(&bed, &object))["args"], Value::Null);
}
