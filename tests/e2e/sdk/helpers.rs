//! The TypeScript and Python helpers through the whole life of a stack.
//!
//! Each program declares the same resources twice. Those named `manual-…` have an option as an annotation, and
//! those named `helped-…` get it from the helper. The engine must store the same for both.

use std::fs;

use serde_json::{Value, json};
use testbed::{Bed, Stack};

use crate::harness::objects;

const TYPESCRIPT: &str = r#"
import { withOptions } from "./kubernetesOptions";
const { ConfigMap } = k8s.core.v1;
const source = new ConfigMap("source", {});
const uid = source.metadata.uid;
const transforms = [withOptions({ timeoutSeconds: 77 })];

function declare(side: string, option: Record<string, string>, opts: pulumi.ResourceOptions): void {
    const named = (name: string) => ({ name: `${side}-${name}`, annotations: option });
    new ConfigMap(`${side}-fixed`, { metadata: named("fixed"), data: { edition: "first" } }, opts);
    new ConfigMap(`${side}-imported`, { metadata: named("imported"), data: { a: "b" } },
        { ...opts, import: `NAMESPACE/${side}-imported` });
    new ConfigMap(`${side}-secret`, { metadata: pulumi.secret({ ...named("secret"), labels: { a: "hunter22" } }) }, opts);
    new ConfigMap(`${side}-derived`, { metadata: uid.apply((a) => ({ ...named("derived"), labels: { a } })) }, opts);
    const annotations = { ...option, uid, token: pulumi.secret("hunter22") };
    new ConfigMap(`${side}-mixed`, { metadata: { ...named("mixed"), annotations }, data: { uid, "__init__.py": "" } }, opts);
    new ConfigMap(`${side}-options`, { metadata: named("options") }, {
        ...opts,
        additionalSecretOutputs: ["data"],
        aliases: [{ name: `${side}-former` }],
        customTimeouts: { create: "3m" },
        deleteBeforeReplace: true,
        dependsOn: [source],
        hideDiffs: ["data"],
        ignoreChanges: ["data"],
        replaceOnChanges: ["immutable"],
        replaceWith: [source],
        replacementTrigger: uid,
    });
    const objs = [{ apiVersion: "v1", kind: "ConfigMap", metadata: named("child") }];
    const parent = new k8s.yaml.v2.ConfigGroup(`${side}-group`, { objs }, opts);
    const keeper = new pulumi.ComponentResource("test:index:Keeper", `${side}-keeper`, {}, { ...opts, retainOnDelete: true });
    new ConfigMap(`${side}-retained`, { metadata: named("retained") }, { parent: keeper, dependsOn: parent });
}
declare("manual", { "pulumi.com/timeoutSeconds": "77" }, {});
declare("helped", {}, { transforms });

const valueYamlFiles = [new pulumi.asset.StringAsset("file: read")];
new k8s.helm.v3.Release("release", { chart: "./chart", values: { uid }, valueYamlFiles }, { transforms });
"#;

const PYTHON: &str = r#"
from typing import Any
from kubernetes_options import KubernetesOptions
from pulumi_kubernetes.core.v1 import ConfigMap
source = ConfigMap("source")
uid = source.metadata.uid
transforms = [KubernetesOptions(timeout_seconds=77).transform()]

def declare(side: str, option: dict[str, str], **shared: Any) -> None:
    def named(name: str) -> dict[str, Any]:
        return {"name": f"{side}-{name}", "annotations": option}
    def opts(**more: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(**shared, **more)
    ConfigMap(f"{side}-fixed", metadata=named("fixed"), data={"edition": "first"}, opts=opts())
    ConfigMap(f"{side}-imported", metadata=named("imported"), data={"a": "b"}, opts=opts(import_=f"NAMESPACE/{side}-imported"))
    ConfigMap(f"{side}-secret", metadata=pulumi.Output.secret({**named("secret"), "labels": {"a": "hunter22"}}), opts=opts())
    ConfigMap(f"{side}-derived", metadata=uid.apply(lambda a: {**named("derived"), "labels": {"a": a}}), opts=opts())
    annotations = {**option, "uid": uid, "token": pulumi.Output.secret("hunter22")}
    ConfigMap(f"{side}-mixed", metadata={**named("mixed"), "annotations": annotations}, data={"uid": uid, "__init__.py": ""}, opts=opts())
    ConfigMap(f"{side}-options", metadata=named("options"), opts=opts(
        additional_secret_outputs=["data"],
        aliases=[pulumi.Alias(name=f"{side}-former")],
        custom_timeouts=pulumi.CustomTimeouts(create="3m"),
        delete_before_replace=True,
        depends_on=[source],
        hide_diffs=["data"],
        ignore_changes=["data"],
        replace_on_changes=["immutable"],
        replace_with=[source],
        replacement_trigger=uid,
    ))
    objs = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": named("child")}]
    group = k8s.yaml.v2.ConfigGroup(f"{side}-group", objs=objs, opts=opts())
    keeper = pulumi.ComponentResource("test:index:Keeper", f"{side}-keeper", None, opts(retain_on_delete=True))
    ConfigMap(f"{side}-retained", metadata=named("retained"), opts=pulumi.ResourceOptions(parent=keeper, depends_on=[group]))

declare("manual", {"pulumi.com/timeoutSeconds": "77"})
declare("helped", {}, transforms=transforms)

k8s.helm.v3.Release("release", chart="./chart", values={"uid": uid}, value_yaml_files=[pulumi.StringAsset("file: read")],
    opts=pulumi.ResourceOptions(transforms=transforms))
"#;

#[test]
fn the_typescript_helper_changes_nothing_but_the_options() {
    live_a_whole_life(Stack::typescript, TYPESCRIPT, "kubernetesOptions.ts");
}

#[test]
fn the_python_helper_changes_nothing_but_the_options() {
    live_a_whole_life(Stack::python, PYTHON, "kubernetes_options.py");
}

fn live_a_whole_life(new_stack: fn(&Bed, &str) -> Stack, program: &str, helper: &str) {
    let bed = Bed::new();
    let stack = new_stack(&bed, &program.replace("NAMESPACE", &bed.namespace));
    let helpers = testbed::repository().join("sdk-gen/helpers");
    stack.write(helper, fs::read(helpers.join(helper)).unwrap());
    stack.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let template = objects::config_map("of-release", json!({"file": "{{ .Values.file }}"}));
    stack.write("chart/templates/a.yaml", format!("{template:#}"));
    bed.apply(objects::config_map("manual-imported", json!({"a": "b"})));
    bed.apply(objects::config_map("helped-imported", json!({"a": "b"})));
    let live = |name: &str| {
        let mut all = bed.list("v1", "ConfigMap").into_iter();
        all.find(|object| object["metadata"]["name"] == name)
    };
    let imported_uid = live("helped-imported").unwrap()["metadata"]["uid"].take();

    // Here the outputs of `source` are unknown.
    stack.preview().ok();
    stack.up().ok();
    assert_eq!(live("helped-imported").unwrap()["metadata"]["uid"], imported_uid);
    assert_eq!(live("of-release").unwrap()["data"]["file"], "read");
    let release = stack.resource("release");
    assert_eq!(release["inputs"]["pulumiOptions"]["timeoutSeconds"], 77);
    assert_eq!(release["propertyDependencies"]["values"], json!([stack.resource("source")["urn"]]));
    assert!(!stack.state().to_string().contains("hunter22"));
    let exported = stack.run(&["stack", "export", "--show-secrets"]).ok().json();
    let manual = stored_for("manual", &exported);
    let helped = stored_for("helped", &exported);
    assert_eq!((manual.len(), helped.len()), (8, 8));
    for (helped, manual) in helped.iter().zip(&manual) {
        assert_eq!(helped, manual, "{helped:#}\nis not\n{manual:#}");
    }

    stack.edit("first", "second");
    assert_eq!(stack.up().ok().changes(), ["replace helped-fixed", "replace manual-fixed"]);
    assert_eq!(live("helped-fixed").unwrap()["data"]["edition"], "second");

    stack.destroy().ok();
    let left = bed.list("v1", "ConfigMap");
    let names = left.iter().map(|object| object["metadata"]["name"].as_str().unwrap());
    let names: Vec<_> = names.filter(|name| *name != "kube-root-ca.crt").collect();
    assert_eq!(names, ["helped-retained", "manual-retained"]);
}

/// The inputs, dependencies and resource options of one side's ConfigMaps, without the name of the side.
fn stored_for(side: &str, exported: &Value) -> Vec<Value> {
    let mut stored = Vec::new();
    for resource in exported["deployment"]["resources"].as_array().unwrap() {
        let is_of_side = resource["urn"].as_str().unwrap().contains(side);
        if !is_of_side || resource["type"] != "kubernetes:core/v1:ConfigMap" {
            continue;
        }
        let text = resource.to_string().replace(side, "side");
        let mut resource: Value = serde_json::from_str(&text).unwrap();
        let fields = resource.as_object_mut().unwrap();
        for key in ["outputs", "created", "modified", "sourcePosition", "stackTrace"] {
            fields.remove(key);
        }
        if let Some(Value::Array(dependencies)) = fields.get_mut("dependencies") {
            dependencies.sort_by_key(Value::to_string);
        }
        stored.push(resource);
    }
    stored.sort_by_key(|resource| resource["urn"].to_string());
    stored
}
