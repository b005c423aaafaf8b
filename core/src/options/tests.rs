use std::time::Duration;

use super::*;
use crate::pulumi::findings::Findings;
use crate::testing::yaml;

fn resolve(object: &str, rules: &str) -> (Options, Findings) {
    let (object, mut findings) = (yaml(object), Findings::default());
    let rules = Rules::parse(yaml(&format!("rules: {rules}")).get("rules"), &mut findings);
    (Layer::of_object(&object, &mut findings).or(&rules.layer_for(&object)).into(), findings)
}

#[test]
fn the_first_source_that_sets_an_option_wins() {
    let (options, findings) = resolve(
        r#"{kind: Job, pulumiOptions: {timeoutSeconds: 1, skipAwait: false}, metadata: {labels: {team: web-a},
            annotations: {pulumi.com/timeoutSeconds: "2", pulumi.com/stableSeconds: "3"}}}"#,
        "[{match: {kind: Pod}, graceSeconds: 9}, {match: {labels: {team: web-*}}, graceSeconds: 4, stableSeconds: 9},
          {graceSeconds: 9, skipAwait: true, deletionPropagationPolicy: Orphan}]",
    );
    assert_eq!(findings, Findings::default());
    assert_eq!(options.timeout, Some(Duration::from_secs(1)));
    assert_eq!(options.stable, Duration::from_secs(3));
    assert_eq!(options.grace, Some(Duration::from_secs(4)));
    assert_eq!((options.skip_await, options.propagation), (false, Propagation::Orphan));
}

#[test]
fn wait_for_is_one_expression_a_list_or_a_list_in_json() {
    for (value, count) in [
        ("ready", 1),
        ("[ready, condition=Up]", 2),
        (r#"'["ready", "condition=Up"]'"#, 2),
        ("'?'", 0),
    ] {
        let (options, findings) = resolve(&format!("pulumiOptions: {{waitFor: {value}}}"), "[]");
        assert_eq!((options.wait_for.len(), findings), (count, Findings::default()));
    }
}

#[test]
fn every_bad_option_is_reported_at_once() {
    let (_, findings) = resolve(
        r#"{pulumiOptions: {skipawait: true, waitFor: [], graceSeconds: 1.5}, metadata: {annotations: {
            pulumi.com/skipAwait: "yes", pulumi.com/timeoutSeconds: 5m, pulumi.com/patchforce: "true",
            pulumi.com/stack: prod}}}"#,
        "[{match: {knd: Job}, deletionPropagationPolicy: never}]",
    );
    insta::assert_snapshot!(findings.clone().into_result().unwrap_err(), @r#"
    awaitRules[0].deletionPropagationPolicy: deletionPropagationPolicy must be one of foreground, background, orphan, not "never"
    awaitRules[0].match.knd: a rule cannot match on "knd". Did you mean "kind"?
    pulumiOptions.graceSeconds: graceSeconds must be a whole number of seconds from 0 to 315360000, not 1.5
    pulumiOptions.skipawait: "skipawait" is not an option. Did you mean "skipAwait"?
    pulumiOptions.waitFor: waitFor is an empty list; give at least one expression, or leave the option out
    metadata.annotations["pulumi.com/skipAwait"]: skipAwait must be true or false, not "yes"
    metadata.annotations["pulumi.com/timeoutSeconds"]: timeoutSeconds must be a whole number of seconds from 0 to 315360000, not "5m"
    "#);
    assert!(
        matches!(&findings.warnings[..], [only] if only.contains("\"pulumi.com/patchForce\"?"))
    );
}

#[test]
fn only_options_are_taken_off_and_only_from_the_objects_own_metadata() {
    let template = "spec: {template: {metadata: {annotations: {pulumi.com/skipAwait: 'true'}}}}";
    let inputs = yaml(&format!(
        "{{pulumiOptions: {{failFast: false}}, metadata: {{annotations: {{pulumi.com/skipAwait: 'true', pulumi.com/stack: a}}}}, {template}}}"
    ));
    let mut sent = inputs.clone();
    take_off(&mut sent);
    assert_eq!(
        sent,
        yaml(&format!("{{metadata: {{annotations: {{pulumi.com/stack: a}}}}, {template}}}"))
    );
    put_back(&mut sent, &inputs);
    assert_eq!(sent, inputs);
}

#[test]
fn a_timeout_of_zero_hides_a_rule_and_gives_the_default() {
    let (options, _) = resolve("pulumiOptions: {timeoutSeconds: 0}", "[{timeoutSeconds: 9}]");
    assert_eq!(options.timeout, None);
}

#[test]
fn each_propagation_policy_has_its_own_variant() {
    let Type::Choice(words) = Options::DELETION_PROPAGATION_POLICY.value_type else { panic!() };
    for word in words {
        let (options, _) = resolve("{}", &format!("[{{deletionPropagationPolicy: {word}}}]"));
        assert_eq!(format!("{:?}", options.propagation).to_lowercase(), *word);
    }
}

#[test]
fn a_bad_annotation_that_the_stack_has_already_only_warns() {
    let with = |value| {
        Value::from(
            serde_json::json!({"metadata": {"annotations": {"pulumi.com/skipAwait": value}}}),
        )
    };
    for (old, counts) in [("True", (0, 1)), ("yes", (1, 0)), ("true", (1, 0))] {
        let mut findings = Findings::default();
        assert!(
            !Layer::of_resource(&with("True"), &with(old), &mut findings).sets(Options::SKIP_AWAIT)
        );
        assert_eq!((findings.failures.len(), findings.warnings.len()), counts);
    }
}

#[test]
fn the_error_about_a_secret_value_has_no_part_of_it() {
    for object in [
        "pulumiOptions: {skipAwait: {secret: hunter}}",
        "pulumiOptions: {secret: {timeoutSeconds: hunter}}",
        "pulumiOptions: {waitFor: [ready, {secret: 'cel=hunter + 1 +'}]}",
        "metadata: {annotations: {secret: {pulumi.com/waitFor: 'hunter=22'}}}",
    ] {
        let failures = format!("{:?}", resolve(object, "[]").1.failures);
        assert!(failures.contains("[secret]") && !failures.contains("hunter"), "{failures}");
    }
}
