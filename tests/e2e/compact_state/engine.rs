//! What the real engine shows, stores and ignores.

use testbed::{Plugin, Stack};

use super::*;

/// A program with one CRD, which has these fields and resource options.
fn program(bed: &Bed, fields: Value, options: Value) -> String {
    let widgets = crd(bed, "Widget", fields);
    let resource =
        json!({"type": objects::token(&widgets), "properties": widgets, "options": options});
    json!({"resources": {"widgets": resource}}).to_string()
}

fn stack_of(bed: &Bed, program: &str) -> Stack {
    let stack = Stack::yaml(bed, program);
    stack.config("kubernetes:compactState", "true").up().ok();
    stack
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

#[test]
fn a_preview_and_a_refresh_say_what_changes_in_a_schema() {
    let bed = Bed::new();
    let stack = stack_of(&bed, &program(&bed, json!({"size": text("Small")}), json!({})));
    let state = stack.state().to_string();
    assert!(!state.contains("Small") && !state.contains("managedFields"), "{state}");

    stack.program(&program(&bed, json!({"size": text("Large")}), json!({})));
    let field = "openAPIV3Schema.properties.spec.properties.size.description";
    let output = stack
        .env("PULUMI_EXPERIMENTAL", "true")
        .run(&["preview", "--diff", "--save-plan", "plan.json"])
        .ok()
        .output();
    assert!(output.contains(&format!("{field}: \"Small\" => \"Large\"")), "{output}");
    assert_eq!(stack.run(&["up", "--plan", "plan.json"]).ok().changes(), ["update widgets"]);
    assert_eq!(live_fields(&bed, "Widget"), json!({"size": text("Large")}));

    edit_by_hand(&bed, "Widget", json!({"size": text("Edited")}));
    let output = stack.refresh().ok().output();
    assert!(output.contains(&format!("{field}: \"Large\" => \"Edited\"")), "{output}");
    assert_eq!(stack.up().ok().changes(), ["update widgets"]);
    assert_eq!(live_fields(&bed, "Widget"), json!({"size": text("Large")}));
}

#[test]
fn ignore_changes_holds_above_a_schema_and_inside_it() {
    for ignored in [
        "spec",
        "spec.versions[0].schema",
        "spec.versions[*].schema.openAPIV3Schema",
        "spec.versions[0].schema.openAPIV3Schema.properties",
        &format!("{FIELDS}.size"),
    ] {
        let (bed, options) = (Bed::new(), json!({"ignoreChanges": [ignored]}));
        let first = json!({"size": text("Small"), "color": text("Red")});
        let stack = stack_of(&bed, &program(&bed, first.clone(), options.clone()));
        let second = json!({"color": text("Red")});
        let without_size = program(&bed, second.clone(), options);
        stack.program(&without_size);
        stack.up().ok().assert_no_changes();
        stack.up().ok().assert_no_changes();

        stack.program(
            &without_size.replace(r#""metadata":{"#, r#""metadata":{"labels":{"a":"b"},"#),
        );
        assert_eq!(stack.up().ok().changes(), ["update widgets"], "{ignored}");
        assert_eq!(live_fields(&bed, "Widget"), first, "{ignored}");

        stack.program(&program(&bed, second.clone(), json!({})));
        stack.up().ok();
        assert_eq!(live_fields(&bed, "Widget"), second, "{ignored}");
    }
}

#[test]
fn a_change_that_was_ignored_is_made_once_it_no_longer_is() {
    let (bed, options) = (Bed::new(), json!({"ignoreChanges": [format!("{FIELDS}.size")]}));
    let stack = stack_of(&bed, &program(&bed, json!({"size": text("Small")}), options.clone()));
    stack.program(&program(&bed, json!({"size": text("Large")}), options));
    stack.up().ok().assert_no_changes();
    stack.program(&program(&bed, json!({"size": text("Large")}), json!({})));
    assert_eq!(stack.up().ok().changes(), ["update widgets"]);
    assert_eq!(live_fields(&bed, "Widget"), json!({"size": text("Large")}));
}

/// The engine gives Go the digest of the ignored schema, and drops the compressed one from the inputs.
#[test]
fn an_ignored_schema_outlasts_a_run_of_go() {
    let (bed, fields) = (Bed::new(), json!({"size": text("Small")}));
    let first = program(&bed, fields.clone(), json!({"ignoreChanges": ["spec.versions"]}));
    let stack = stack_of(&bed, &first);
    // Whether it fails depends on the release of Go.
    let _ = stack.plugin(Plugin::Go).up();
    assert_eq!(live_fields(&bed, "Widget"), fields);
    stack.program(&first.replace(r#""metadata":{"#, r#""metadata":{"labels":{"a":"b"},"#));
    assert_eq!(stack.plugin(Plugin::Ours).up().ok().changes(), ["update widgets"]);
    assert_eq!(live_fields(&bed, "Widget"), fields);
}

#[test]
fn a_secret_schema_stays_secret() {
    let bed = Bed::new();
    let with_secret = |description: &str| {
        let mut program: Value =
            program(&bed, json!({"size": text(description)}), json!({})).parse().unwrap();
        let spec = &mut program["resources"]["widgets"]["properties"]["spec"];
        *spec = json!({"fn::secret": spec.take()});
        program.to_string()
    };
    let stack = stack_of(&bed, &with_secret("correct-horse"));
    stack.program(&with_secret("battery-staple"));
    let output = stack.run(&["up", "--diff"]).ok().output() + &stack.refresh().ok().output();
    assert_eq!(live_fields(&bed, "Widget"), json!({"size": text("battery-staple")}));
    let stored = std::fs::read_to_string(stack.checkpoint_path()).unwrap();
    for clear in ["horse", "staple", "sha256:"] {
        assert!(!output.contains(clear) && !stored.contains(clear), "{clear}: {output}{stored}");
    }
}
