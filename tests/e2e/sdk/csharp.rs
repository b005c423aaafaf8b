//! C#, as far as it goes without NuGet: syntax, and the requests in which its SDK differs from the others.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sdk_gen::schema::{self, Sdks};
use sdk_gen::sdk::{self, Language};
use serde_json::json;
use testbed::{Bed, Stack, Tool, scratch_dir};

use super::{attempt, generate};
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch};

fn files_under(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if entry.file_type().unwrap().is_dir() {
            files_under(&entry.path(), found);
        } else {
            found.push(entry.path());
        }
    }
}

/// The compiler's complaints about the syntax of the C# files in a folder. It stops there if it has any.
fn syntax_errors(folder: &Path) -> Vec<String> {
    let (mut tools, mut sources) = (Vec::new(), Vec::new());
    files_under(&Tool::Dotnet.dir(), &mut tools);
    files_under(folder, &mut sources);
    let tool = |path| tools.iter().find(|it| it.ends_with(path)).expect(path);
    let sources =
        sources.iter().filter(|it| it.extension().is_some_and(|extension| extension == "cs"));
    let scratch = scratch_dir("csc");
    fs::write(scratch.join("sources"), sources.map(|it| format!("{it:?}\n")).collect::<String>())
        .unwrap();
    let mut compiler = Command::new(tool("dotnet/dotnet"));
    compiler.current_dir(scratch).env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    let (_, report) =
        attempt(compiler.arg(tool("Roslyn/bincore/csc.dll")).args(["-nologo", "@sources"]));
    // Once the syntax is sound, it goes on to miss the types of the assemblies that it was not given.
    if report.contains("error CS0518") { Vec::new() } else { vec![report] }
}

#[test]
fn the_sdk_has_the_official_names_and_no_syntax_error() {
    let sdk = scratch_dir("csharp").join("sdk");
    let mut api = sdk_gen::facts::built_in();
    let crd = fs::read(testbed::repository().join("examples/typed-crd/python/crd.yaml")).unwrap();
    let crds = sdk_gen::crd::among(
        "crd.yaml",
        provider_core::manifest::read_bytes("crd.yaml", &crd).unwrap(),
    );
    api.merge(sdk_gen::crd::read(&crds.unwrap()).unwrap());
    sdk::write(&sdk, &generate(Language::CSharp, &schema::base(&api, Sdks::Generated))).unwrap();
    let declares = |file: &str, property: &str| {
        let source = fs::read_to_string(sdk.join(file)).expect(file);
        let is_declaration = |line: &&str| line.trim_start().starts_with("public ");
        let mut declarations = source.lines().filter(is_declaration);
        declarations.any(|line| line.split([' ', ';']).any(|word| word == property))
    };
    for (file, property) in [
        ("Apps/V1/Deployment.cs", "PulumiOptions"),
        // These are the names in the official SDK.
        ("Provider.cs", "KubeConfig"),
        ("Config/Config.cs", "KubeConfig"),
        ("Core/V1/Inputs/ContainerPortArgs.cs", "ContainerPortValue"),
        ("Core/V1/Inputs/ContainerPortPatchArgs.cs", "ContainerPort"),
        ("Core/V1/Outputs/ContainerPortPatch.cs", "ContainerPort"),
    ] {
        assert!(declares(file, property), "{file} lacks {property}");
    }
    // With any of these, Config.cs does not compile.
    for property in ["AwaitRules", "HelmReleaseSettings", "KubeClientSettings"] {
        assert!(declares("Provider.cs", property), "{property}");
        assert!(!declares("Config/Config.cs", property), "{property}");
    }
    assert_eq!(syntax_errors(&sdk), [""; 0]);
    assert_eq!(syntax_errors(&testbed::repository().join("examples/web-app/csharp")), [""; 0]);

    let broken = scratch_dir("csharp");
    fs::write(broken.join("Broken.cs"), "class A { int keep-days; }").unwrap();
    assert_ne!(syntax_errors(&broken), [""; 0]);
}

#[test]
fn its_provider_and_its_invokes_are_understood() {
    let config = json!({"enableServerSideApply": "true", "kubeClientSettings": r#"{"burst":120,"qps":50.5}"#});
    let provider = Launch::new(&Bed::new()).config(config).tools(&[Tool::Helm3]).start();
    // It takes a missing result for a provider that is not configured.
    assert_eq!(
        provider.invoke("kubernetes:yaml:decode", json!({"text": "# Nothing."})).unwrap(),
        json!({"result": []})
    );
    // Its `helm.sh/v2` Chart runs Helm by itself, and then decodes with a namespace.
    let arguments = json!({"text": objects::config_map("a", json!({})).to_string(), "defaultNamespace": "shop"});
    assert_eq!(
        provider.invoke("kubernetes:yaml:decode", arguments).unwrap()["result"][0]["metadata"]["namespace"],
        "shop"
    );

    fs::write(
        provider.scratch().join("Chart.yaml"),
        "{apiVersion: v2, name: empty, version: 1.0.0}",
    )
    .unwrap();
    let options = json!({"release_name": "a", "path": ".", "api_versions": [], "values": {}, "fetch_opts": {}});
    let reply =
        provider.invoke("kubernetes:helm:template", json!({"jsonOpts": options.to_string()}));
    assert_eq!(reply.unwrap(), json!({"result": []}));
}

/// The SDK registers such a resource with no inputs, as if it were to be created.
#[test]
fn its_get_with_an_unknown_id_previews_as_unknown_and_never_writes() {
    let bed = Bed::new();
    for config in [json!({}), json!({"enableServerSideApply": "false"})] {
        let provider = Launch::new(&bed).config(config).start();
        for kind in [
            "core/v1:Service",
            "core/v1:Namespace",
            "apps/v1:Deployment",
            "apps/v1:DeploymentPatch",
            "helm.sh/v3:Release",
        ] {
            let got = provider.resource("got").with_token(&format!("kubernetes:{kind}"));
            assert_eq!(got.preview(json!({})).unwrap(), (Change::Create, json!({})), "{kind}");
            // An update registers the same for an ID that is empty.
            got.up(json!({})).failed(&["Get in C# is given an empty ID"]);
            assert_eq!(got.warnings(), [""; 0]);
        }
    }
    assert!(bed.writes().is_empty(), "{:?}", bed.writes());

    // The program has managed this object until now.
    let settings = Launch::new(&bed).start().resource("settings");
    settings.up(objects::config_map("settings", json!({"a": "b"}))).unwrap();
    let (change, outputs) = settings.preview(json!({})).unwrap();
    assert_eq!((change, &outputs["data"]), (Change::Update, &json!(null)));
    settings.up(json!({})).unwrap_err();
    assert_eq!(bed.list("v1", "ConfigMap").iter().filter(|it| it["data"]["a"] == "b").count(), 1);
}

/// Pulumi YAML adds the `apiVersion` and the `kind` from the schema.
#[test]
fn a_yaml_resource_without_properties_is_not_taken_for_such_a_get() {
    let bed = Bed::new();
    Stack::yaml(&bed, "resources: {empty: {type: 'kubernetes:core/v1:Secret'}}").up().ok();
    assert_eq!(bed.list("v1", "Secret").len(), 1);
}

#[test]
fn its_v1beta1_alb_ingress_has_a_hostname_when_it_is_created() {
    let bed = Bed::old();
    let paths = json!([
        {"path": "/*", "backend": {"serviceName": "ssl-redirect", "servicePort": "use-annotation"}},
        {"path": "/*", "backend": {"serviceName": "web", "servicePort": 80.0}},
    ]);
    // Its lists and maps exist once they are touched, and are then sent though empty.
    let ingress = objects::object("networking.k8s.io/v1beta1", "Ingress", "")
        .with(json!({"metadata": {"labels": {}}, "spec": {"tls": [], "rules": [{"http": {"paths": paths}}]}}))
        .annotated("alb.ingress.kubernetes.io/actions.ssl-redirect", r#"{"Type": "redirect"}"#)
        .annotated("testbed/load-balancer", "after:1");
    let resource = Launch::new(&bed)
        .config(json!({"suppressDeprecationWarnings": "true"}))
        .start()
        .resource("web");
    resource.up(ingress.clone()).unwrap();
    let hostname = &resource.state().outputs["status"]["loadBalancer"]["ingress"][0]["hostname"];
    assert!(hostname.as_str().unwrap().ends_with(".lb.test"));
    assert_eq!(resource.warnings(), [""; 0]);
    assert_eq!(resource.up(ingress).unwrap(), Change::Same);
}
