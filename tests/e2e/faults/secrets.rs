//! A secret that is planted in every kind of input turns up nowhere but on the cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use testbed::{Bed, Stack, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Failed, Provider, secret};

/// Every secret of the program begins with this, and ends with the place where it was planted. Its length is a
/// multiple of three, so they share a beginning in base64 too.
const PLANTED: &str = "planted-secret-";

#[test]
fn planted_secrets_are_not_in_output_logs_arguments_files_or_state() {
    let bed = Bed::new();
    let stack = Stack::project(&bed, "tests/e2e/faults/planted");
    // Split, so that the project's own files don't hold it.
    let (first, second) = PLANTED.split_at(7);
    stack.env("FIRST", first).env("SECOND", second).env("NAMESPACE", &bed.namespace);
    record_arguments(&stack);
    // At this level the engine logs what plugins write, and not yet the values that it sends them.
    let verbose = ["--logtostderr", "--logflow", "-v=7"];
    let run = |arguments: &[&str]| {
        let outcome = stack.run(&[arguments, &verbose].concat());
        let leaks = leaks_under(
            &stack.root,
            &[PLANTED, &BASE64_STANDARD.encode(PLANTED), &bed.admin.token],
        );
        assert!(leaks.is_empty(), "after {arguments:?}:\n{}", leaks.join("\n"));
        outcome
    };

    run(&["preview", "--diff"]).ok();
    run(&["up", "--diff"]).ok();
    let planted = bed
        .list("v1", "ConfigMap")
        .iter()
        .filter(|object| object["data"].to_string().contains(PLANTED))
        .count();
    assert_eq!(planted, 7, "the secrets must reach the cluster");
    assert!(fs::read_to_string(stack.root.join("arguments")).unwrap().contains("template"));

    bed.patch(
        "v1",
        "Secret",
        "drifting",
        json!({"stringData": {"key": format!("{PLANTED}drift")}}),
    );
    assert_eq!(run(&["refresh", "--diff"]).ok().changes(), ["update drifting"]);
    stack.env("FAIL", "true");
    run(&["up", "--diff", "--continue-on-error"]).failed(&[
        "[secret]",
        "Invalid value",
        "cannot log in with",
    ]);
    run(&["destroy", "--diff"]).ok();
}

#[test]
fn a_secret_that_the_server_quotes_is_masked_at_the_highest_verbosity() {
    let bed = Bed::new();
    let provider = crate::harness::Launch::new(&bed).args(&["--logtostderr", "-v=11"]).start();
    let value = format!("{PLANTED}is \"not\" <a> label");
    let good = objects::config_map("settings", json!({"key": secret(format!("{PLANTED}data"))}));
    let bad = good.clone().with(json!({"metadata": {"labels": {"key": secret(value)}}}));
    let settings = provider.resource("settings");

    let mut failures = vec![
        settings.preview(bad.clone()).failed(&["[secret]"]),
        settings.up(bad.clone()).failed(&["[secret]"]),
    ];
    settings.up(good).unwrap();
    failures.extend([
        settings.preview(bad.clone()).failed(&["[secret]"]),
        settings.up(bad).failed(&["[secret]"]),
    ]);
    settings.refresh().unwrap();
    settings.destroy().unwrap();

    let said = said_by(&provider) + &format!("{failures:?}");
    assert!(said.contains("/configmaps/settings"), "nothing was logged:\n{said}");
    assert!(!said.contains(PLANTED) && !said.contains(&bed.admin.token), "{said}");
}

fn said_by(provider: &Provider) -> String {
    format!("{}{:?}", provider.stderr(), provider.messages())
}

/// Puts stand-ins on `PATH` that write down their arguments and run the real program.
fn record_arguments(stack: &Stack) {
    for (name, tool) in [("helm", Tool::Helm3), ("kustomize", Tool::Kustomize)] {
        let (log, program) = (stack.root.join("arguments"), tool.program(name));
        stack.write(
            format!("bin/{name}"),
            format!(
                "#!/bin/sh\necho \"$@\" >>'{}'\nexec '{}' \"$@\"\n",
                log.display(),
                program.display()
            ),
        );
        fs::set_permissions(stack.dir.join("bin").join(name), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    stack.env("PATH", format!("{}:/usr/bin:/bin", stack.dir.join("bin").display()));
}

/// Where any file under `dir` holds a needle: that covers output, events, state, backups and temporary files.
fn leaks_under(dir: &Path, needles: &[&str]) -> Vec<String> {
    let mut leaks = Vec::new();
    for entry in fs::read_dir(dir).unwrap().flatten() {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            leaks.extend(leaks_under(&path, needles));
        } else if kind.is_file() {
            let content = fs::read(&path).unwrap_or_default();
            // The debug lines of Pulumi's own SDK have every input and output in clear.
            let content = String::from_utf8_lossy(&content);
            let content: String = content
                .split_inclusive('\n')
                .filter(|line| !line.contains(" RPC finished") && !line.contains(" RPC prepared"))
                .collect();
            for (at, _) in needles.iter().flat_map(|needle| content.match_indices(needle).take(5)) {
                let around = content.floor_char_boundary(at.saturating_sub(150))
                    ..content.ceil_char_boundary(at + 50);
                leaks.push(format!("{}: {:?}", path.display(), &content[around]));
            }
        }
    }
    leaks
}
