//! Objects at the server's limits work, and input past ours is refused, by a plugin whose memory is capped.

use serde_json::{Value, json};
use testbed::{Bed, Stack};

use crate::harness::objects::{self, With};
use crate::harness::{Failed, Launch, Provider};

/// A plugin that may have 1 GiB of data, and is ended by the system if it asks for more.
fn capped(bed: &Bed) -> Provider {
    Launch::limited(bed, "-d 1048576").start()
}

fn nested(levels: usize, innermost: Value, wrap: fn(Value) -> Value) -> Value {
    (0..levels).fold(innermost, |inner, _| wrap(inner))
}

#[test]
fn an_object_near_the_servers_limit_is_tracked_even_in_partial_state() {
    let bed = Bed::new();
    let large = objects::config_map("large", json!({"blob": "x".repeat(1_040_000)}));
    let waiting = large.clone().annotated("pulumi.com/failWhen", "jsonpath={.data.blob}");
    let stack = Stack::yaml(&bed, &objects::program([("large".into(), waiting)]));
    let output = stack.up().failed(&["ConfigMap", "data.blob"]).errors().concat();
    assert!(output.len() < 5000, "the error has {} bytes", output.len());
    assert!(stack.resource("large")["initErrors"].is_array());

    stack.program(&objects::program([("large".into(), large.clone())]));
    assert_eq!(stack.up().ok().changes(), ["update large"]);
    assert!(stack.resource("large")["outputs"]["data"] == large["data"]);
    stack.refresh().ok().assert_no_changes();
    stack.destroy().ok();
}

#[test]
fn a_crd_sixty_levels_deep_and_its_objects_go_through_the_engine() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let program = |leaf: &str| {
        let schema = nested(
            60,
            json!({"type": "string", "description": leaf}),
            |inner| json!({"type": "object", "properties": {"spec": inner}}),
        );
        let object = objects::object(&format!("{group}/v1"), "Deep", "deep").with(nested(
            60,
            json!(leaf),
            |inner| json!({"spec": inner}),
        ));
        format!(
            r#"const crd = new k8s.apiextensions.v1.CustomResourceDefinition("crd", {});
            new k8s.apiextensions.CustomResource("deep", {object}, {{ dependsOn: crd }});"#,
            objects::crd_with_schema(&group, "Deep", schema)
        )
    };
    let stack = Stack::typescript(&bed, &program("one"));
    stack.up().ok();
    stack.program(&program("two"));
    assert_eq!(stack.run(&["up", "--refresh"]).ok().changes(), ["update crd", "update deep"]);
    assert_eq!(
        bed.wait_for(&format!("{group}/v1"), "Deep", "deep").pointer(&"/spec".repeat(60)),
        Some(&json!("two"))
    );
    stack.destroy().ok();
}

#[test]
fn input_past_the_limits_is_refused_and_the_plugin_lives_on() {
    let bed = Bed::new();
    let provider = capped(&bed);
    let decode =
        |text: String| provider.invoke("kubernetes:yaml:decode", json!({"text": text})).map(drop);

    let doubling = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    decode(format!("a0: &a0 [x]\n{}", doubling.collect::<String>())).failed(&["alias"]);
    decode(format!("a: {}", "[".repeat(100_000))).failed(&["nest"]);
    decode(format!("{{\"a\": {}", "[".repeat(100_000))).failed(&["nest"]);
    decode("#".repeat(provider_core::manifest::MAX_BYTES + 1)).failed(&["128 MiB"]);

    let settings = provider.resource("settings");
    let up = |object: Value| settings.up(objects::config_map("settings", json!({})).with(object));
    // On a stack of its own: this side of the wire recurses too.
    let too_deep =
        || up(nested(400, json!(1), |inner| json!({"spec": inner}))).failed(&["300 levels"]);
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, too_deep))
    });
    let refusal =
        up(json!({"data": {"blob": "x".repeat(20 << 20)}})).failed(&["ConfigMap", "too large"]);
    assert!(
        refusal.message.len() < 2000 && refusal.partial.is_none(),
        "{} bytes",
        refusal.message.len()
    );
    up(json!({"metadata": {"annotations": {"pulumi.com/waitFor": format!("cel={}", "(".repeat(100_000))}}})).failed(&["at most"]);

    assert_eq!(bed.get("v1", "ConfigMap", "settings"), None);
    up(json!({})).unwrap();
}
