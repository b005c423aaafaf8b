//! What a released plugin offered, today's plugin offers.
//!
//! No list is kept by hand. Where a plugin cannot list its offers, the words of the released source or docs are the
//! candidates, and both plugins are asked which of them they know.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use provider::grpc::proto::parameterize_request::{Parameters, ParametersArgs, ParametersValue};
use provider::grpc::proto::{GetSchemaRequest, ParameterizeRequest, ParameterizeResponse};
use serde_json::{Value, json};
use testbed::{Bed, Plugin, RELEASES, Release};

use super::schema;
use crate::harness::objects::{self, With};
use crate::harness::{Failure, Launch, Provider, block_on};

type Offers = BTreeSet<String>;

/// Puts arguments where an invoke may look for them.
type Place = fn(Value) -> Value;

#[test]
fn tokens_inputs_outputs_and_config_keys_keep_their_types() {
    let schema_of = |plugin| get_schema(&Launch::of(plugin).unconfigured(), Default::default());
    let new = schema_of(Plugin::Ours);
    for &release in RELEASES {
        let old = schema_of(Plugin::Released(release));
        assert!(old["resources"]["kubernetes:apps/v1:Deployment"].is_object());
        assert_no_breaks(release, &old, &new);
    }
}

/// An extension's SDK and the state both carry its parameter, which the engine hands back on every run.
#[test]
fn a_released_extension_keeps_its_types() {
    for &release in RELEASES {
        let released = Launch::of(Plugin::Released(release)).unconfigured();
        let crds = release.read("tests/e2e/sdk/fixtures/awkward-crds.yaml");
        fs::write(released.scratch().join("crds.yaml"), crds).unwrap();
        let made = parameterize(&released, words(&["crd-manifest=crds.yaml"])).unwrap();
        let old = get_schema(&released, made.clone());

        let parameter = old["extensionParameterization"]["parameter"].as_str().unwrap();
        let value = BASE64_STANDARD.decode(parameter).unwrap();
        let stored = ParametersValue { name: made.name, version: made.version, value };
        let ours = Launch::of(Plugin::Ours).unconfigured();
        let restored = parameterize(&ours, Parameters::Value(stored)).unwrap();
        assert_no_breaks(release, &old, &get_schema(&ours, restored));
    }
}

#[test]
fn the_parameters_of_an_extension_are_kept() {
    assert_kept(&["crd-cluster", "--crd-manifests"], |release, plugin| {
        let provider = Launch::of(plugin).unconfigured();
        // The malformed word ends the call before any source is read.
        let complaint = |given: &[&str]| {
            parameterize(&provider, words(&[given, &["malformed"]].concat())).unwrap_err().message
        };
        let mut known = literals(&release.read("provider/schema"));
        known.retain(|word| complaint(&[&format!("{word}=x")]) == complaint(&[]));
        known
    });
}

/// The schema has no functions, since only the SDKs' own components call them.
#[test]
fn invokes_and_their_arguments_are_kept() {
    let bed = Bed::new();
    let examples = [
        "kubernetes:kustomize:directory",
        "kubernetes:yaml:decode defaultNamespace",
        "kubernetes:helm:template jsonOpts.skip_crd_rendering",
        "kubernetes:helm:template jsonOpts.fetch_opts.caFile",
    ];
    assert_kept(&examples, |release, plugin| {
        let provider = Launch::on(plugin, &bed).start();
        // Every call lacks a required argument, so none gets as far as running a tool.
        let complaint = |token: &str, arguments: Value| {
            provider.invoke(token, arguments).unwrap_err().message.replace(token, "")
        };
        let literals = literals(&release.read("provider/components"));
        let no_such_token = complaint("kubernetes:no:such", json!({}));
        let tokens = literals.iter().filter(|word| word.starts_with("kubernetes:"));
        let names: BTreeSet<_> = literals.iter().flat_map(|word| word.split('.')).collect();
        let places: [(&str, Place); 3] = [
            ("", |given| given),
            ("jsonOpts.", |given| json!({"jsonOpts": given.to_string()})),
            (
                "jsonOpts.fetch_opts.",
                |given| json!({"jsonOpts": json!({"fetch_opts": given}).to_string()}),
            ),
        ];
        let mut known = Offers::new();
        for token in tokens.filter(|token| complaint(token, json!({})) != no_such_token) {
            known.insert(token.clone());
            for (prefix, place) in places {
                // No argument is a number, so one that the plugin reads adds to the complaint.
                let without = complaint(token, place(json!({})));
                let read = names
                    .iter()
                    .filter(|name| complaint(token, place(json!({**name: 7}))) != without);
                known.extend(read.map(|name| format!("{token} {prefix}{name}")));
            }
        }
        known
    });
}

#[test]
fn options_take_the_same_values_as_inputs_and_as_annotations() {
    let bed = Bed::new();
    let examples = [
        "pulumiOptions.failFast = false",
        "pulumi.com/graceSeconds is read",
        r#"pulumi.com/deletionPropagationPolicy = "orphan""#,
        r#"pulumi.com/waitFor = "containersReady""#,
    ];
    assert_kept(&examples, |release, plugin| {
        let released = Launch::of(Plugin::Released(release)).unconfigured();
        let types = get_schema(&released, Default::default())["types"].take();
        let resource = Launch::on(plugin, &bed).start().resource("settings");
        let accepts =
            |patch| resource.check(objects::config_map("a", json!({})).with(patch)).is_ok();
        let annotation = |key: &str, text: &str| json!({"metadata": {"annotations": {key: text}}});

        let mut known = Offers::new();
        let options = types["kubernetes:index:PulumiOptions"]["properties"].as_object().unwrap();
        for (name, option) in options {
            let key = format!("pulumi.com/{name}");
            // Any other annotation may hold any text.
            if !accepts(annotation(&key, "\u{7}")) {
                known.insert(format!("{key} is read"));
            }
            for value in values_to_try(release, option, &types) {
                if accepts(json!({"pulumiOptions": {name: value}})) {
                    known.insert(format!("pulumiOptions.{name} = {value}"));
                }
                if accepts(annotation(&key, value.as_str().unwrap_or(&value.to_string()))) {
                    known.insert(format!("{key} = {value}"));
                }
            }
        }
        known
    });
}

/// The schema names only the variables that the official SDKs read. The table in the docs is generated from the
/// definitions that the parser uses, and `sdk::committed` keeps it so.
#[test]
fn config_keys_keep_their_environment_variables() {
    const PAGE: &str = "docs/configuration.md";
    assert_kept(&["`helmPath` `PULUMI_K8S_HELM_PATH`"], |release, plugin| {
        let page = match plugin {
            Plugin::Ours => fs::read_to_string(testbed::repository().join(PAGE)).unwrap(),
            _ => release.read(PAGE),
        };
        let pair = |row: &str| match row.split('|').map(str::trim).collect::<Vec<_>>()[..] {
            ["", key, variable, ..] if variable.starts_with("`PULUMI_") => {
                Some(format!("{key} {variable}"))
            }
            _ => None,
        };
        page.lines().filter_map(pair).collect()
    });
}

/// No call shows whether a variable without a key was read, but a program that reads one has its name.
#[test]
fn environment_variables_are_kept() {
    assert_kept(&["PULUMI_K8S_AWAIT_ALL", "PULUMI_K8S_PARTIAL_STATE_LIMIT"], |release, plugin| {
        let program = fs::read(plugin.path()).unwrap();
        let program = String::from_utf8_lossy(&program);
        let mut known = literals(&(release.read("core/src") + &release.read("provider")));
        known.retain(|word| word.starts_with("PULUMI_") && program.contains(word));
        known
    });
}

#[test]
fn subcommands_and_flags_are_kept() {
    let examples =
        ["uninstall", "-V", "install --check", "explain --wait-for <value>", "explain <1>"];
    assert_kept(&examples, |_, plugin| commands(&plugin, &[]));
}

/// Asserts that `ask` finds in today's plugin all that it finds in each released one. `examples` are among the latter,
/// which shows that `ask` works.
#[track_caller]
fn assert_kept(examples: &[&str], ask: impl Fn(Release, Plugin) -> Offers) {
    for &release in RELEASES {
        let (old, new) = (ask(release, Plugin::Released(release)), ask(release, Plugin::Ours));
        for example in examples {
            assert!(old.contains(*example), "{example:?} is not among {old:#?}");
        }
        let lost: Vec<_> = old.difference(&new).collect();
        assert!(lost.is_empty(), "{release:?} offered these, and this build does not: {lost:#?}");
    }
}

#[track_caller]
fn assert_no_breaks(release: Release, old: &Value, new: &Value) {
    // The C# SDKs of the first two releases did not compile, so no program can rely on their C# names.
    let had_no_csharp = RELEASES[..2].contains(&release);
    let breaks = if had_no_csharp {
        schema::breaks(&schema::without_csharp_names(old), &schema::without_csharp_names(new))
    } else {
        schema::breaks(old, new)
    };
    assert!(breaks.is_empty(), "the schema breaks released programs:\n{}", breaks.join("\n"));
}

/// The schema of an extension, or by default that of the base package.
fn get_schema(provider: &Provider, extension: ParameterizeResponse) -> Value {
    let request = GetSchemaRequest {
        version: 0,
        subpackage_name: extension.name,
        subpackage_version: extension.version,
    };
    let reply = block_on(provider.client().get_schema(request)).unwrap();
    serde_json::from_str(&reply.into_inner().schema).unwrap()
}

fn parameterize(provider: &Provider, given: Parameters) -> Result<ParameterizeResponse, Failure> {
    let request = ParameterizeRequest { parameters: Some(given) };
    Ok(block_on(provider.client().parameterize(request))?.into_inner())
}

fn words(words: &[&str]) -> Parameters {
    Parameters::Args(ParametersArgs { args: words.iter().map(|word| word.to_string()).collect() })
}

/// The string literals of Rust source that are a single name, token or flag.
fn literals(source: &str) -> BTreeSet<String> {
    let is_name = |text: &&str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/".contains(c))
    };
    source.split('"').filter(is_name).map(String::from).collect()
}

/// Values of an option's type. For expressions, they are whatever the released docs set as code.
fn values_to_try(release: Release, option: &Value, types: &Value) -> Vec<Value> {
    match (option["type"].as_str(), option["$ref"].as_str()) {
        (Some("boolean"), _) => vec![json!(true), json!(false)],
        (Some("integer"), _) => vec![json!(0), json!(86_400)],
        (Some("string"), _) => vec![json!("some text")],
        (_, Some(reference)) => {
            let choices = types[reference.trim_start_matches("#/types/")]["enum"].as_array();
            choices.unwrap().iter().map(|choice| choice["value"].clone()).collect()
        }
        _ => {
            let docs = release.read("docs/expressions.md") + &release.read("docs/options.md");
            let spans: BTreeSet<_> =
                docs.lines().flat_map(|line| line.split('`').skip(1).step_by(2)).collect();
            spans.into_iter().map(Value::from).chain([json!(["ready", "endpoints"])]).collect()
        }
    }
}

/// The subcommands, flags and positional arguments that `--help` shows, under `path` and below it.
fn commands(plugin: &Plugin, path: &[&str]) -> Offers {
    let output = Command::new(plugin.path()).env_clear().args(path).arg("--help").output().unwrap();
    assert!(output.status.success(), "{path:?} --help: {output:?}");
    let help = String::from_utf8(output.stdout).unwrap();
    let at = |word: &str| [path, &[word]].concat().join(" ");
    let (mut known, mut section, mut position) = (Offers::new(), "", 0);
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        // An entry's description follows two spaces, or is on lines of its own with a deeper indent.
        let entry = line.trim_start().split("  ").next().unwrap();
        match (section, line.len() - line.trim_start().len()) {
            (_, 0) => section = line,
            ("Commands:", 2) if entry != "help" => {
                known.insert(at(entry));
                known.extend(commands(plugin, &[path, &[entry]].concat()));
            }
            ("Arguments:", 2) => {
                position += 1;
                known.insert(at(&format!("<{position}>")));
            }
            ("Options:", 2 | 6) => {
                let value = if entry.contains('<') { " <value>" } else { "" };
                let flags = entry.split([',', ' ']).filter(|word| word.starts_with('-'));
                known.extend(flags.map(|flag| at(&format!("{flag}{value}"))));
            }
            _ => {}
        }
    }
    known
}
