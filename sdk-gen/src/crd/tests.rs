use insta::assert_snapshot;

use super::*;
use crate::extension::{self, Identity};
use crate::facts;

fn read_yaml(text: &str) -> Result<Api, String> {
    let crds =
        manifest::read_text("crds.yaml", text).and_then(|documents| among("crds.yaml", documents));
    read(&crds.map_err(|error| error.to_string())?).map_err(|invalid| invalid.to_string())
}

/// A valid CRD for the kind Widget, whose `spec` has this schema.
fn widget(spec: &str) -> String {
    format!(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: widgets.example.com}}
spec:
  group: example.com
  names: {{kind: Widget, plural: widgets}}
  versions:
    - {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {spec}}}}}}}}}
"
    )
}

fn types(text: &str) -> String {
    facts::write(&read_yaml(text).unwrap(), &[]).lines().skip(3).collect::<Vec<_>>().join("\n")
}

fn identity() -> Identity {
    Identity::new("widgets", "1.0.0").unwrap()
}

const AWKWARD: &str = include_str!("../../../tests/e2e/sdk/fixtures/awkward-crds.yaml");

#[test]
fn every_sort_of_field_gets_its_shape() {
    assert_snapshot!(types(AWKWARD));
}

#[test]
fn a_v1beta1_crd_may_share_one_schema_or_have_none() {
    let crd = |rest: &str| {
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, metadata: {{name: as.b.io}},
              spec: {{group: b.io, names: {{kind: A, plural: as}}, version: v1, {rest}}}}}"
        )
    };
    assert_snapshot!(types(&crd("validation: {openAPIV3Schema: {properties: {spec: {properties: {size: {}}}}}}")), @r"
    [b.io/v1]
    kind A apiVersion=string kind=string metadata=meta/v1:ObjectMeta spec=ASpec
    type ASpec size=any
    ");
    assert_snapshot!(types(&crd("")), @r"
    [b.io/v1]
    kind A apiVersion=string kind=string metadata=meta/v1:ObjectMeta spec={}any status={}any
    ");
}

#[test]
fn each_mistake_in_a_schema_is_reported_with_its_path() {
    let spec = "{type: object, required: size, properties: {
        size: {type: int}, a.b: {type: array}, bare: {}, other: {$ref: '#/definitions/X'}, text: string,
        deep: {type: array, items: {type: object, properties: [a]}}}}";
    assert_snapshot!(
        read_yaml(&widget(spec))
            .unwrap_err()
            .replace("spec.versions[0].schema.openAPIV3Schema", "…")
    );
}

#[test]
fn each_mistake_in_the_names_and_versions_is_reported_with_its_path() {
    let valid = widget("{type: string}");
    for (from, to, expected) in [
        (
            "group: example.com",
            "group: Example",
            "spec.group: is \"Example\", and must be a domain name",
        ),
        ("kind: Widget, ", "", "spec.names.kind: is missing"),
        ("kind: Widget", "kind: ../Widget", "spec.names.kind: is \"../Widget\""),
        (
            "name: widgets.example.com",
            "name: widgets",
            "metadata.name: is \"widgets\", and must be \"widgets.example.com\"",
        ),
        ("name: v1", "name: 1", "spec.versions[0].name: is 1,"),
        ("served: true", "served: 'true'", "spec.versions[0].served: must be true or false"),
        (
            "storage: true",
            "storage: false",
            "spec.versions: must have exactly one version with `storage: true`",
        ),
        (
            "  versions:",
            "  versions:\n    - {name: v1}",
            "spec.versions[1].name: repeats an earlier version",
        ),
        ("  versions:", "  others:", "spec.versions: must list a version"),
        ("schema: {open", "typo: {open", "spec.versions[0].schema.openAPIV3Schema: is required"),
        ("type: object", "type: string", "openAPIV3Schema.type: must be \"object\" at the root"),
        (
            "kind: CustomResourceDefinition",
            "kind: ConfigMap",
            "crds.yaml: found no CustomResourceDefinition",
        ),
    ] {
        let error = read_yaml(&valid.replace(from, to)).unwrap_err();
        assert!(error.contains(expected), "{to:?} gave: {error}");
    }
}

#[test]
fn a_kind_may_not_take_the_token_of_another_kinds_patch() {
    let first = widget("{type: string}");
    let second = first.replace("Widget", "WidgetPatch").replace("widgets", "widgetpatches");
    assert!(
        read_yaml(&format!("{first}---{second}"))
            .unwrap_err()
            .contains("spec.names.kind: example.com/v1:Widget")
    );
}

#[test]
fn a_very_deep_schema_keeps_short_names_and_ends_untyped() {
    let mut crd = manifest::read_text("crds.yaml", &widget("{}")).unwrap();
    let nested = (0..150).fold(json!({"type": "string"}), |inner, _| {
        let mut outer = json!({"type": "object"});
        outer["properties"]["configuration"] = inner;
        outer
    });
    crd[0].object["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = nested;
    let api = read(&crd).unwrap();
    assert_eq!(api.types.len(), 101);
    assert!(api.types.keys().all(|name| name.name.len() < 210));
}

#[test]
fn the_parameter_gives_the_same_schema_again_but_for_descriptions() {
    fn without_descriptions(value: &mut Value) {
        if let Value::Object(map) = value {
            map.retain(|key, value| key != "description" || !value.is_string());
            map.values_mut().for_each(without_descriptions);
        }
    }
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut first = extension::from_api(&identity(), &read_yaml(AWKWARD).unwrap());
    let parameter = BASE64_STANDARD
        .decode(first["extensionParameterization"]["parameter"].as_str().unwrap())
        .unwrap();
    let mut again = extension::from_parameter(&identity(), &parameter).unwrap();
    without_descriptions(&mut first);
    without_descriptions(&mut again);
    assert_eq!(first, again);

    let error = extension::from_parameter(&identity(), b"{").unwrap_err().to_string();
    assert!(
        error.starts_with("the parameter of the extension \"widgets\" is not valid"),
        "{error}"
    );
}

#[test]
fn an_extensions_resources_have_options_patches_and_aliases() {
    let schema = extension::from_api(&identity(), &read_yaml(AWKWARD).unwrap());
    let gadget = &schema["resources"]["widgets:lambda.test-bed.example/v1:Gadget"];
    let inputs: Vec<_> = gadget["inputProperties"].as_object().unwrap().keys().collect();
    assert_eq!(inputs, ["apiVersion", "kind", "metadata", "pulumiOptions", "resourceName", "spec"]);
    assert!(
        gadget["description"]
            .as_str()
            .unwrap()
            .ends_with("To set `id`, use a `CustomResource` or a manifest.")
    );
    let aliases: Vec<_> =
        gadget["aliases"].as_array().unwrap().iter().map(|alias| &alias["type"]).collect();
    let expected = [
        "kubernetes:lambda.test-bed.example/v1:Gadget",
        "kubernetes:lambda.test-bed.example/v1beta1:Gadget",
    ];
    assert_eq!(
        aliases,
        [expected[0], expected[1], "widgets:lambda.test-bed.example/v1beta1:Gadget"]
    );

    assert_eq!(gadget["requiredInputs"], json!(["spec"]));
    assert_eq!(
        schema["resources"]["widgets:lambda.test-bed.example/v1:GadgetPatch"]["requiredInputs"],
        Value::Null
    );
}
