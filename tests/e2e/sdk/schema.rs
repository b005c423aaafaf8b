//! What the Pulumi CLI does with the schema that the plugin serves.

use std::fs;

use provider::grpc::proto;
use serde_json::{Value, json};
use testbed::{Bed, Stack, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Failed, Failure, Launch, Provider, block_on};

#[test]
fn the_cli_accepts_the_schema() {
    let stack = Stack::yaml(&Bed::new(), "");
    let outcome = stack.run(&["package", "get-schema", "kubernetes"]);
    let deployment = &outcome.ok().json()["resources"]["kubernetes:apps/v1:Deployment"];
    assert!(deployment["inputProperties"]["pulumiOptions"].is_object());
}

#[test]
fn the_yaml_example_comes_up() {
    let bed = Bed::new();
    let stack = Stack::project(&bed, "examples/web-app/yaml");
    stack.up().ok();
    assert!(stack.outputs()["address"]["hostname"].as_str().unwrap().ends_with(".lb.test"));
    stack.preview().ok().assert_no_changes();
}

#[test]
fn imported_code_previews_with_no_change() {
    let bed = Bed::new();
    let stack = Stack::yaml(&bed, "");
    bed.apply(objects::deployment("web", "nginx"));
    let id = format!("{}/web", bed.namespace);
    stack.run(&["import", "kubernetes:apps/v1:Deployment", "web", &id, "--out=imported.yaml"]).ok();
    stack.program(&fs::read_to_string(stack.dir.join("imported.yaml")).unwrap());
    stack.preview().ok().assert_no_changes();
}

#[test]
fn package_add_records_an_extension() {
    let stack = Stack::yaml(&Bed::new(), "");
    stack.write("crd.json", objects::crd("example.com", "Widget").to_string());
    stack
        .run(&["package", "add", "kubernetes", "--extension", "name=shop crd-manifest=crd.json"])
        .ok();
    assert!(stack.dir.join("sdks/shop/shop-1.0.0.yaml").exists());
}

/// The tokens of an extension's resources.
fn extension(provider: &Provider, words: &[&str]) -> Result<Vec<String>, Failure> {
    use proto::parameterize_request::{Parameters, ParametersArgs};
    let args = words.iter().map(|word| word.to_string()).collect();
    let request =
        proto::ParameterizeRequest { parameters: Some(Parameters::Args(ParametersArgs { args })) };
    let made = block_on(provider.client().parameterize(request))?.into_inner();
    let request = proto::GetSchemaRequest {
        version: 0,
        subpackage_name: made.name,
        subpackage_version: made.version,
    };
    let schema: Value =
        serde_json::from_str(&block_on(provider.client().get_schema(request))?.into_inner().schema)
            .unwrap();
    Ok(schema["resources"].as_object().unwrap().keys().cloned().collect())
}

#[test]
fn crds_come_from_a_cluster_or_a_chart_and_a_bad_one_is_located() {
    let bed = Bed::new();
    let provider = Launch::new(&bed).tools(&[Tool::Helm4]).unconfigured();
    let group = format!("{}.example.com", bed.namespace);
    let crd = bed.apply(objects::crd(&group, "Widget"));
    let widget = format!("mine:{group}/v1:Widget");
    assert!(
        extension(&provider, &["name=mine", &format!("crd-cluster=*.{group}")])
            .unwrap()
            .contains(&widget)
    );

    let chart = provider.scratch().join("chart");
    fs::create_dir_all(chart.join("crds")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}").unwrap();
    fs::write(chart.join("crds/widgets.yaml"), crd.to_string()).unwrap();
    assert!(extension(&provider, &["name=mine", "crd-chart=./chart"]).unwrap().contains(&widget));

    let bad = objects::crd_with_schema(
        &group,
        "Widget",
        json!({"type": "object"}).with(json!({"properties": {"size": {"type": "int"}}})),
    );
    fs::write(provider.scratch().join("bad.json"), bad.to_string()).unwrap();
    extension(&provider, &["crd-manifest=bad.json"])
        .failed(&["bad.json", "openAPIV3Schema.properties.size.type"]);
}
