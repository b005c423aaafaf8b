//! `import-file`, and `pulumi import` of its file.

use testbed::{Identity, Plugin, Stack};

use super::*;
use crate::harness::{Provider, kubectl};

/// Whether `import-file` has succeeded, and its standard output and standard error.
fn import_file(identity: &Identity, arguments: &[&str]) -> (bool, String, String) {
    let mut command = Command::new(Plugin::Ours.path());
    command.env_clear().env("KUBECONFIG", &identity.kubeconfig_path);
    let output = command.arg("import-file").args(arguments).output().unwrap();
    let [file, notes] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.success(), file, notes)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// `<kind> <id>` for each resource of an import file.
fn listed(file: &str) -> Vec<String> {
    let file: Value = serde_json::from_str(file).unwrap();
    let describe = |resource: &Value| {
        let kind = text(&resource["type"]).rsplit(':').next().unwrap();
        format!("{kind} {}", text(&resource["id"]))
    };
    file["resources"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn a_namespace_imports_with_no_change_and_a_destroy_deletes_only_what_was_listed() {
    let bed = Bed::new();
    let namespace = bed.namespace.as_str();
    let stack = Stack::yaml(&bed, "resources: {}");
    let settings = |name| objects::config_map(name, json!({"a": "b"}));

    let folder = write_chart(&stack.root.join("manifests"), &typical_objects());
    kubectl(&bed, &["apply", "-f", &folder]);
    kubectl(&bed, &["create", "configmap", "settings", "--from-literal=a=b"]);
    kubectl(&bed, &["expose", "deployment", "web", "--name=admin", "--port=81"]);
    kubectl(&bed, &["autoscale", "deployment", "web", "--min=2", "--max=3"]);
    let hook = settings("hook").annotated("helm.sh/hook", "post-install");
    write_chart(&stack.dir.join("cache"), &[objects::service("cache"), settings("cache"), hook]);
    helm_install(&bed, "cache", &stack.dir.join("cache"));
    let group = format!("{namespace}.example.com");
    let widget_version = format!("{group}/v1");
    bed.apply(objects::crd(&group, "Widget"));
    kubectl(&bed, &["wait", "--for=condition=Established", &format!("crd/widgets.{group}")]);
    bed.apply(
        objects::object(&widget_version, "Widget", "gadget").with(json!({"spec": {"size": 1}})),
    );
    bed.apply_as("widget-operator", settings("generated"));
    Provider::start(&bed).resource("other").up(settings("of-another-stack")).unwrap();
    wait_until_bound(&bed, "web");

    let requests_before = bed.requests().len();
    let (is_ok, file, notes) = import_file(&bed.admin, &["--namespace", namespace]);
    assert!(is_ok, "{notes}");
    let is_read = |request: &testbed::Request| matches!(&*request.verb, "get" | "list");
    assert!(bed.requests()[requests_before..].iter().all(is_read));
    let expected = [
        "Service admin",
        "Release cache",
        "Widget gadget",
        "ConfigMap settings",
        "PersistentVolumeClaim web",
        "Secret web",
        "Service web",
        "Deployment web",
        "HorizontalPodAutoscaler web",
    ];
    assert_eq!(listed(&file), expected.map(|entry| entry.replace(' ', &format!(" {namespace}/"))));
    for note in [
        "ConfigMap NS/cache: part of the Helm release NS/cache",
        "ConfigMap NS/hook: left by a Helm hook",
        "ConfigMap NS/generated: made by the controller \"widget-operator\"",
        "ConfigMap NS/of-another-stack: written by a Pulumi stack",
        "ServiceAccount NS/default: made by Kubernetes",
        "--only custom",
    ] {
        assert!(notes.contains(&note.replace("NS", namespace)), "{note}: {notes}");
    }

    stack.write("built-in.json", import_file(&bed.admin, &["-n", namespace, "--only=built-in"]).1);
    stack.run(&["import", "--file=built-in.json", "--out=code.yaml", "--protect=false"]).ok();
    let code = fs::read_to_string(stack.dir.join("code.yaml")).unwrap();
    println!("{code}");
    for noise in ["clusterIP", "volumeName", "annotations", "dnsPolicy", "protocol", "atomic"] {
        assert!(!code.contains(noise), "{noise}: {code}");
    }
    stack.program(&code);
    stack.preview().ok().assert_no_changes();
    stack.run(&["preview", "--refresh", "--expect-no-changes"]).ok();
    stack.write("custom.json", import_file(&bed.admin, &["-n", namespace, "--only=custom"]).1);
    stack.run(&["import", "--file=custom.json", "--generate-code=false", "--protect=false"]).ok();
    assert_eq!(stack.resources().len(), expected.len());

    stack.destroy().ok();
    let names = |api_version: &str, kind: &str| -> Vec<String> {
        let objects = bed.list(api_version, kind);
        let names = objects.iter().map(|object| text(&object["metadata"]["name"]).to_owned());
        names.filter(|name| name != "kube-root-ca.crt").collect()
    };
    assert_eq!(names("v1", "ConfigMap"), ["generated", "hook", "of-another-stack"]);
    assert_eq!(names("v1", "ServiceAccount"), ["default"]);
    for (api_version, kind) in [
        ("v1", "Service"),
        ("v1", "Secret"),
        ("apps/v1", "Deployment"),
        (&widget_version, "Widget"),
    ] {
        assert_eq!(names(api_version, kind), [""; 0], "{kind}");
    }
}

#[test]
fn it_lists_several_namespaces_and_says_what_it_could_not_list() {
    let beds = [Bed::new(), Bed::new()];
    let [first, second] = beds.each_ref().map(|bed| bed.namespace.as_str());
    // A release that is gone has left this object behind.
    let left = objects::config_map("a", json!({"a": "b"}))
        .annotated("meta.helm.sh/release-name", "gone")
        .annotated("meta.helm.sh/release-namespace", second)
        .annotated("helm.sh/resource-policy", "keep");
    beds[0].apply(objects::config_map("a", json!({"a": "b"})));
    beds[1].apply_as("helm", left);
    let (_, file, _) = import_file(&beds[0].admin, &["-n", first, "-n", second, "-n", first]);
    let mut expected = [first, second].map(|namespace| format!("ConfigMap {namespace}/a"));
    expected.sort();
    assert_eq!(listed(&file), expected);

    let reader = beds[0]
        .limited(json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]));
    let (is_ok, file, notes) = import_file(&reader, &["-n", first]);
    assert!(is_ok && notes.contains("forbidden") && notes.contains("Deployment"), "{notes}");
    assert_eq!(listed(&file), [format!("ConfigMap {first}/a")]);

    for (identity, namespace, error) in [
        (&reader, second, "no kind could be listed"),
        (&beds[0].admin, "misspelt", "has no namespace \"misspelt\""),
        (&beds[0].admin, "", "lower-case letters"),
    ] {
        let (is_ok, file, notes) = import_file(identity, &["-n", namespace]);
        assert!(!is_ok && file.is_empty() && notes.contains(error), "{notes}");
    }
}
