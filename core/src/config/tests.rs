use super::*;
use crate::testing::yaml;

fn parse(inputs: &str, variables: &[(&str, &str)]) -> (Config, Findings) {
    let environment =
        |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_string());
    let mut findings = Findings::default();
    (Config::parse(&yaml(inputs), &environment, &mut findings), findings)
}

#[test]
fn a_key_beats_its_variable_which_beats_the_default() {
    let variable = [("PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY", "false")];
    assert_eq!(parse("version: 4.29.0", &[]).0.apply_mode, ApplyMode::ServerSide);
    assert_eq!(parse("version: 4.19.0", &[]).0.apply_mode, ApplyMode::Upsert);
    let refused = "{version: 4.19.0, upsertExistingObjects: false}";
    assert_eq!(parse(refused, &[]).0.apply_mode, ApplyMode::ServerSide);
    assert_eq!(parse("upsertExistingObjects: true", &variable).0.apply_mode, ApplyMode::ClientSide);
    assert_eq!(
        parse("enableServerSideApply: 'true'", &variable).0.apply_mode,
        ApplyMode::ServerSide
    );
}

#[test]
fn objects_may_be_json_text_or_real_and_fall_back_field_by_field() {
    for settings in [r#"'{"burst":5}'"#, "{burst: 5}", "{secret: {burst: '5'}}"] {
        let (config, findings) =
            parse(&format!("kubeClientSettings: {settings}"), &[("PULUMI_K8S_CLIENT_QPS", "2.5")]);
        assert_eq!(config.client, ClientSettings { qps: Some(2.5), burst: Some(5), timeout: None });
        assert_eq!(findings, Findings::default());
    }
    assert_eq!(
        parse("kubeconfig: {kind: Config}", &[]).0.kubeconfig.unwrap(),
        r#"{"kind":"Config"}"#
    );
}

#[test]
fn only_keys_that_the_official_sdks_lack_come_from_the_stack() {
    let stack = r#"{"namespace": "other", "awaitRules": "[{\"skipAwait\": true}]"}"#;
    let (config, _) = parse("context: prod", &[("PULUMI_CONFIG", stack)]);
    assert_eq!(config.namespace, None);
    assert!(config.options_for(&yaml("kind: Job"), &mut Findings::default()).skip_await);
}

#[test]
fn malformed_values_fail_and_idle_ones_warn() {
    let (_, findings) = parse(
        "{awaitRules: '[{', deleteUnreachable: 'True', kubeConfig: x, pluginDownloadURL: x}",
        &[("PULUMI_K8S_CLIENT_BURST", "many")],
    );
    let failed: Vec<_> =
        findings.failures.iter().map(|failure| failure.property.as_str()).collect();
    assert_eq!(failed, ["kubeClientSettings.burst", "awaitRules"]);
    assert_eq!(findings.warnings.len(), 2, "{findings:?}");
}

#[test]
fn the_target_is_unknown_if_any_key_that_names_it_is() {
    for (inputs, is_unknown) in [
        ("kubeconfig: '?'", true),
        ("kubeconfig: {secret: '?'}", true),
        ("kubeconfig: {clusters: '?'}", true),
        ("{kubeconfig: a, context: '?'}", true),
        ("cluster: '?'", true),
        ("renderYamlToDirectory: '?'", true),
        ("{kubeconfig: a, namespace: '?', clusterIdentifier: '?'}", false),
        ("{}", false),
    ] {
        let (config, findings) = parse(inputs, &[]);
        assert_eq!(
            (config.is_target_unknown, findings),
            (is_unknown, Findings::default()),
            "{inputs}"
        );
    }
}

#[test]
fn a_source_that_cannot_be_read_draws_a_warning() {
    let (_, findings) = parse("{}", &[("PULUMI_CONFIG", "{hunter2")]);
    assert!(
        matches!(&findings.warnings[..], [only] if only.contains("not JSON") && !only.contains("hunter2"))
    );

    let (mut inputs, mut findings) = (Value::object(), Findings::default());
    inputs.set(&["kubeconfig"], Value::Archive(Default::default()));
    assert_eq!(Config::parse(&inputs, &|_| None, &mut findings).kubeconfig, None);
    assert_eq!(
        findings.into_result().unwrap(),
        ["kubeconfig counts as unset, because it is not text."]
    );
}
