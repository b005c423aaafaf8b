use super::*;
use crate::value::yaml;

fn parse(inputs: &str, variables: &[(&str, &str)]) -> (Config, Findings) {
    let environment =
        |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_string());
    let mut findings = Findings::default();
    (Config::parse(&yaml(inputs), &environment, &mut findings), findings)
}

#[test]
fn a_key_beats_its_variable_which_beats_the_default() {
    let variable = [("PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY", "false")];
    assert_eq!(parse("version: 4.0.0", &[]).0.apply_mode, ApplyMode::ServerSide);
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
