//! Manifests and kustomizations, over gRPC.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use testbed::{Bed, Plugin, Tool, WebReply, WebServer};

use super::construct::{construct, names};
use super::*;
use crate::harness::objects::{With, crd, object};
use crate::harness::{Failed, UNKNOWN, is_secret, secret};

fn decode(provider: &Provider, arguments: Value) -> Result<Vec<Value>, Failure> {
    objects(provider.invoke("kubernetes:yaml:decode", arguments))
}

#[test]
fn decoding_adds_a_namespace_only_on_request_and_needs_no_cluster() {
    let text = manifest(&[
        object("v1", "ConfigMap", "a").with(json!({"metadata": {"namespace": "made-here"}})),
        json!({"note": "no kind"}),
        object("v1", "Namespace", "made-here"),
        object("v1", "Secret", "b"),
        object("example.com/v1", "Stranger", "c"),
    ]);
    for provider in [Provider::start(&Bed::new()), Launch::of(Plugin::Ours).start()] {
        let plain = decode(&provider, json!({"text": secret(text.clone())})).unwrap();
        assert_eq!(ids(&plain), ["made-here", "made-here/a", "b", "c"]);
        let defaulted =
            decode(&provider, json!({"text": text, "defaultNamespace": "shop"})).unwrap();
        assert_eq!(ids(&defaulted), ["made-here", "made-here/a", "shop/b", "shop/c"]);
        assert_eq!(decode(&provider, json!({"text": "# nothing"})).unwrap(), [json!(null); 0]);
        testbed::until("the warning", || said(&provider, "line 7: this document is left out"));
    }
}

#[test]
fn an_error_gives_the_line_and_the_file_unless_the_sdk_read_it() {
    let provider = Provider::start(&Bed::new());
    let text = format!("{}---\ndata:\n    a: hunter22\n  b: 1\n", config_map("a", ""));
    write(provider.scratch(), "deploy/app.yaml", &text);
    for failure in [
        decode(&provider, json!({"text": text})).failed(&["the manifest, line 9: invalid YAML"]),
        construct(&provider, CONFIG_FILE, json!({"file": "deploy/app.yaml"}))
            .failed(&["deploy/app.yaml, line 9: invalid YAML"]),
    ] {
        assert!(!failure.message.contains("hunter22"));
    }
    construct(&provider, CONFIG_FILE, json!({"file": "nope.yaml"}))
        .failed(&["cannot read nope.yaml"]);
    construct(&provider, CONFIG_GROUP, json!({"files": "a.yaml", "yaml": 1}))
        .failed(&["files: must be", "yaml: must be"]);
}

#[test]
fn a_url_is_fetched_once_and_its_status_is_checked() {
    let has_failed = AtomicBool::new(false);
    let server = WebServer::start(None, move |request| match request.target.as_str() {
        "/app.yaml" if !has_failed.swap(true, Ordering::Relaxed) => WebReply::new(503, ""),
        "/app.yaml" => WebReply::new(200, config_map("a", "")),
        _ => WebReply::new(404, ""),
    });
    let provider = Provider::start(&Bed::new());
    let file = |path: &str| {
        construct(&provider, CONFIG_FILE, json!({"file": format!("{}{path}", server.url)}))
    };
    for _ in 0..2 {
        assert_eq!(names(&file("/app.yaml").unwrap()), ["a"]);
    }
    assert_eq!(server.requests().len(), 2, "one failure and one success");
    let failure = file("/gone.yaml?token=hunter22").failed(&["/gone.yaml", "404 Not Found"]);
    assert!(!failure.message.contains("hunter22"));
}

#[test]
fn a_group_reads_files_then_yaml_then_objects() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let from = |name: &str, source: &str| config_map(name, &format!("from: {source}"));
    let powershell = format!("\u{FEFF}{}", from("a", "second").replace('\n', "\r\n"));
    write(
        provider.scratch(),
        "m/1.yaml",
        [from("a", "first"), from("b", "file"), from("c", "file")].join("---\n"),
    );
    write(
        provider.scratch(),
        "m/2.yaml",
        powershell.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    write(provider.scratch(), "m/deeper/3.yaml", from("unseen", "file"));
    let inputs = json!({
        "files": ["m/*.yaml", "none/*.yaml"],
        "yaml": secret([from("b", "yaml"), from("c", "yaml")].join("---\n")),
        "objs": [object("v1", "ConfigMap", "c").with(json!({"data": {"from": UNKNOWN}}))],
        "resourcePrefix": "",
    });
    let children = construct(&provider, CONFIG_GROUP, inputs).unwrap();
    assert_eq!(children[0].name, format!("{}/a", bed.namespace));
    let data: Vec<_> = children.iter().map(|child| child.inputs["data"].clone()).collect();
    assert_eq!(
        data,
        [json!({"from": "second"}), secret(json!({"from": "yaml"})), json!({"from": UNKNOWN})]
    );

    assert!(construct(&provider, CONFIG_GROUP, json!({"yaml": UNKNOWN})).unwrap().is_empty());
    testbed::until("the warning", || said(&provider, "the input yaml is not known yet"));
}

#[test]
fn a_kinds_scope_comes_from_the_cluster_or_from_a_crd_that_was_checked() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    bed.apply(crd(&group, "Served"));
    bed.list(&format!("{group}/v1"), "Served");
    let provider = Provider::start(&bed);
    provider.resource("crd").preview(crd(&group, "Previewed")).unwrap();
    let objects =
        ["Previewed", "Served", "Unheard"].map(|kind| object(&format!("{group}/v1"), kind, "a"));
    let children = construct(&provider, CONFIG_GROUP, json!({"objs": objects})).unwrap();
    let namespaced = format!("app:{}/a", bed.namespace);
    assert_eq!(
        children.iter().map(|child| &*child.name).collect::<Vec<_>>(),
        [&*namespaced, &*namespaced, "app:a"]
    );
}

#[test]
fn a_cluster_that_cannot_be_asked_never_renames_a_child() {
    let inputs = json!({"objs": [object("example.com/v1", "Widget", "a")]});
    construct(&Launch::of(Plugin::Ours).start(), CONFIG_GROUP, inputs.clone())
        .failed(&["kubeconfig"]);
    let bed = Bed::new();
    let mut kubeconfig = bed.admin.kubeconfig.clone();
    kubeconfig["users"][0]["user"]["token"] = json!("wrong");
    let provider = Launch::new(&bed).config(json!({"kubeconfig": kubeconfig.to_string()})).start();
    construct(&provider, CONFIG_GROUP, inputs).failed(&["cannot ask the cluster"]);
}

#[test]
fn a_components_bad_option_fails_before_any_child_is_registered() {
    let provider = Provider::start(&Bed::new());
    let inputs = json!({"yaml": config_map("a", ""), "pulumiOptions": {"timeoutSecond": 1}});
    construct(&provider, CONFIG_GROUP, inputs)
        .failed(&["pulumiOptions.timeoutSecond", "timeoutSeconds"]);
}

#[test]
fn kustomize_builds_for_the_invoke_and_with_more_freedom_for_the_component() {
    let provider = start(&Bed::new(), Tool::Kustomize);
    let generated =
        "secretGenerator: [{name: s, literals: [a=b], options: {disableNameSuffixHash: true}}]";
    write(provider.scratch(), "-own/kustomization.yaml", format!("namePrefix: x-\n{generated}"));
    write(provider.scratch(), "reaching/kustomization.yaml", "resources: [../outside.yaml]");
    write(provider.scratch(), "outside.yaml", config_map("outside", ""));
    let invoke = |directory| {
        objects(provider.invoke("kubernetes:kustomize:directory", json!({"directory": directory})))
    };

    assert_eq!(ids(&invoke("-own").unwrap()), ["x-s"]);
    invoke("reaching").failed(&["kustomize build reaching failed", "outside.yaml"]);
    let children =
        construct(&provider, DIRECTORY, json!({"directory": "reaching", "namespace": "shop"}))
            .unwrap();
    assert_eq!(children[0].name, "app:shop/outside");
    assert!(is_secret(
        &construct(&provider, DIRECTORY, json!({"directory": "-own"})).unwrap()[0].inputs["data"]
    ));
}

#[test]
fn kustomize_inflates_charts_with_the_configured_helm() {
    let launch = Launch::new(&Bed::new()).tools(&[Tool::Kustomize]);
    let provider = launch.config(json!({"helmPath": Tool::Helm3.program("helm")})).start();
    write_chart(
        &provider.scratch().join("k/charts"),
        "web",
        &[("templates/a.yaml", &config_map("inflated", "")), ("values.yaml", "{}")],
    );
    write(
        provider.scratch(),
        "k/kustomization.yaml",
        "helmCharts: [{name: web, releaseName: web}]",
    );
    assert_eq!(
        names(&construct(&provider, DIRECTORY, json!({"directory": "k"})).unwrap()),
        ["inflated"]
    );
}

#[test]
fn a_folder_of_a_git_repository_is_built_at_its_branch() {
    let repositories = testbed::scratch_dir("git");
    let repository = repositories.join("team/app.git");
    write(&repository, "deploy/kustomization.yaml", "resources: [a.yaml]");
    write(&repository, "deploy/a.yaml", config_map("from-git", ""));
    for words in [
        "init -q -b release/1.0",
        "add .",
        "-c user.name=test -c user.email=test@example.com commit -qm test",
    ] {
        let mut git = Command::new("git");
        git.args(words.split(' ')).current_dir(&repository).env("GIT_CONFIG_GLOBAL", "/dev/null");
        assert!(git.status().unwrap().success());
    }
    let provider = start(&Bed::new(), Tool::Kustomize);
    let rewrite =
        format!("[url \"file://{}/\"]\ninsteadOf = https://127.0.0.1/", repositories.display());
    write(provider.scratch(), ".gitconfig", rewrite);
    let directory = json!({"directory": "https://127.0.0.1/team/app/tree/release/1.0/deploy"});
    assert_eq!(
        ids(&objects(provider.invoke("kubernetes:kustomize:directory", directory)).unwrap()),
        ["from-git"]
    );
}
