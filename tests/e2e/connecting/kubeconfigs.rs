use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use testbed::{Tool, scratch_dir};

use super::*;

fn environment(home: &Path, variables: &[(&str, &str)]) -> Environment {
    Environment {
        variables: variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
        home: Some(home.into()),
        service_account: home.join("account"),
    }
}

/// The environment of a pod in the bed's cluster, whose service account is the bed's administrator.
fn pod(bed: &Bed, home: &Path, variables: &[(&str, &str)]) -> Environment {
    write(home.join("account/token"), format!("{}\n", bed.admin.token));
    write(home.join("account/ca.crt"), &bed.cluster.authority.pem);
    write(home.join("account/namespace"), "pods-own");
    let port = bed.cluster.server.rsplit(':').next().unwrap();
    environment(
        home,
        &[
            variables,
            &[("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", port)],
        ]
        .concat(),
    )
}

#[test]
fn a_kubeconfig_is_found_in_every_form() {
    let (bed, home) = (Bed::new(), scratch_dir("home"));
    let whole = &bed.admin.kubeconfig;
    let file = write(home.join(".kube/config"), whole);
    let contexts =
        write(home.join("contexts"), json!({"current-context": "", "contexts": whole["contexts"]}));
    let list = format!("{contexts}:{}/missing::~/.kube/config", home.display());
    for (form, source, variables) in [
        ("JSON", source(whole), vec![]),
        ("YAML", source(provider_core::manifest::to_yaml(whole)), vec![]),
        ("a path", source(file), vec![("KUBECONFIG", "/missing")]),
        ("a path from home", source("~/.kube/config"), vec![]),
        ("a path with a colon", source(write(home.join("arn:aws: eks"), whole)), vec![]),
        ("a list", source(&list), vec![]),
        ("$KUBECONFIG", Source::default(), vec![("KUBECONFIG", list.as_str())]),
        ("the default file", source(""), vec![("KUBECONFIG", "")]),
    ] {
        let connection = Connection::open_in(&source, &environment(&home, &variables)).expect(form);
        assert_eq!(user_of(&connection), bed.admin.user, "{form}");
        assert_eq!(connection.default_namespace(), Some(bed.namespace.as_str()), "{form}");
    }
    assert!(
        bed.requests().iter().all(|request| request.user_agent.starts_with("pulumi-kubernetes/"))
    );
}

#[test]
fn the_first_file_of_a_list_wins_and_overrides_choose_among_entries() {
    let home = scratch_dir("home");
    let file = |name: &str, server: &str| {
        let entries = json!({
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": "shared", "namespace": name}}],
            "clusters": [{"name": "shared", "cluster": {"server": server}}, {"name": name, "cluster": {"server": format!("{server}/{name}")}}],
        });
        write(home.join(name), entries)
    };
    let list = [file("a", "https://127.0.0.1:1"), file("b", "https://127.0.0.1:2")].join(":");
    let opened = |context: Option<&str>, cluster: Option<&str>| {
        let source = Source {
            context: context.map(Into::into),
            cluster: cluster.map(Into::into),
            ..source(&list)
        };
        let connection = Connection::open_in(&source, &Environment::default()).unwrap();
        assert_eq!(source.server().unwrap(), connection.server());
        format!("{} {}", connection.server(), connection.default_namespace().unwrap())
    };
    assert_eq!(opened(None, None), "https://127.0.0.1:1 a");
    assert_eq!(opened(Some("b"), Some("")), "https://127.0.0.1:1 b");
    assert_eq!(opened(Some(""), Some("b")), "https://127.0.0.1:2/b a");
}

#[test]
fn a_server_has_one_spelling_and_needs_no_credentials() {
    for (written, expected) in [
        ("https://API.example.com:443/", "https://api.example.com"),
        ("HTTPS://[::1]:6443/k8s/clusters/C-1/", "https://[::1]:6443/k8s/clusters/C-1"),
        ("example.com:6443", "https://example.com:6443"),
    ] {
        let cluster = json!({"server": written, "certificate-authority": "/missing"});
        assert_eq!(
            source(kubeconfig(cluster, json!({"tokenFile": "/missing"}))).server().unwrap(),
            expected
        );
    }
}

#[test]
fn a_pod_uses_its_service_account_when_there_is_no_kubeconfig() {
    let (bed, home) = (Bed::new(), scratch_dir("home"));
    let outside = Connection::open_in(&Source::default(), &environment(&home, &[]));
    assert_eq!(outside.unwrap_err(), ConnectError::NotConfigured);

    let connection = Connection::open_in(&Source::default(), &pod(&bed, &home, &[])).unwrap();
    assert_eq!(
        (user_of(&connection), connection.default_namespace()),
        (bed.admin.user.clone(), Some("pods-own"))
    );

    let file = write(home.join(".kube/config"), kubeconfig(cluster_of(&bed), json!({})));
    let namespace = |source| {
        Connection::open_in(&source, &pod(&bed, &home, &[]))
            .unwrap()
            .default_namespace()
            .map(str::to_owned)
    };
    assert_eq!(namespace(Source::default()).as_deref(), Some("pods-own"));
    assert_eq!(namespace(source(file)), None);
}

#[test]
fn a_kubeconfig_that_cannot_be_used_never_gives_way_to_another_cluster() {
    let (bed, home) = (Bed::new(), scratch_dir("home"));
    let refusal = |source: Source, variables: &[(&str, &str)]| {
        Connection::open_in(&source, &pod(&bed, &home, variables)).unwrap_err()
    };
    let context = |name: &str| Source { context: Some(name.into()), ..Source::default() };
    assert_says(refusal(context("prod"), &[]), "asks for \"prod\", but no kubeconfig was found");

    fs::create_dir(home.join(".kube")).unwrap();
    std::os::unix::fs::symlink("unmounted", home.join(".kube/config")).unwrap();
    assert_says(refusal(Source::default(), &[]), "config can't be read");

    write(home.join(".kube/config"), "users:\n- name: a\n  user: {token: hunter2\n");
    assert_says(refusal(Source::default(), &[]), "config is not a valid kubeconfig (line ");

    write(home.join(".kube/config"), &bed.admin.kubeconfig);
    let empty = write(home.join("empty"), "");
    assert_says(refusal(context("prod"), &[]), "no context \"prod\" (it has \"testbed\")");
    assert_says(
        refusal(Source { cluster: Some("prod".into()), ..Source::default() }, &[]),
        "no cluster \"prod\"",
    );
    assert_says(
        refusal(Source::default(), &[("KUBECONFIG", "/typo")]),
        "$KUBECONFIG names /typo, and there is no such file",
    );
    assert_says(refusal(Source::default(), &[("KUBECONFIG", &empty)]), "no current context");
    assert_says(refusal(source("~/typo"), &[]), "names ~/typo");
    assert_says(refusal(source(home.display()), &[]), "can't be read");
    for blank in ["{}", " ", "\n"] {
        assert_says(refusal(source(blank), &[]), "no current context");
    }
    assert_says(
        refusal(source("users: hunter2"), &[]),
        "the `kubeconfig` value is not a valid kubeconfig",
    );
    assert_says(
        refusal(source("hunter2".repeat(4)), &[]),
        "neither the path of a file nor a kubeconfig",
    );
}

#[test]
fn a_bad_server_is_refused() {
    for (server, expected) in [
        ("", "is not set"),
        ("ftp://127.0.0.1", "must start with https://"),
        ("https://127.0.0.1:64430000", "is not a URL"),
        ("https://a b", "is not a URL"),
        ("https://me:hunter2@127.0.0.1", "holds a user name"),
    ] {
        assert_says(try_open(json!({"server": server}), json!({})).unwrap_err(), expected);
    }
}

#[test]
fn tools_get_a_private_kubeconfig_with_only_the_chosen_context() {
    let (bed, home) = (Bed::new(), scratch_dir("home"));
    write(home.join("ca.pem"), &bed.cluster.authority.pem);
    write(home.join("token"), &bed.admin.token);
    let mut both = kubeconfig(
        json!({"server": bed.cluster.server, "certificate-authority": "ca.pem"}),
        json!({"tokenFile": "token"}),
    );
    both["current-context"] = json!("other");
    both["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "other", "user": {"token": "hunter2"}}));
    let chosen = Source { context: Some("it".into()), ..source(write(home.join("config"), both)) };
    let inline = source(&bed.admin.kubeconfig);

    for source in [chosen, inline, Source::default()] {
        let connection = Connection::open_in(&source, &pod(&bed, &home, &[])).unwrap();
        assert!(!format!("{connection:?} {source:?}").contains(&bed.admin.token));
        let private =
            provider::helm::program::Kubeconfig::write(&connection.kubeconfig_for_tools()).unwrap();
        let file = private.path();
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!fs::read_to_string(file).unwrap().contains("hunter2"));
        let before = bed.requests().len();
        let helm = Command::new(Tool::Helm3.program("helm"))
            .env_clear()
            .env("HOME", &home)
            .env("KUBECONFIG", file)
            .arg("list")
            .output();
        assert!(helm.as_ref().unwrap().status.success(), "{helm:?}");
        testbed::until("Helm's requests in the audit log", || bed.requests().len() > before);
        let path = file.to_path_buf();
        drop(private);
        assert!(!path.exists());
    }
}
