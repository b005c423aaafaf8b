//! What a Release waits for, reads and writes.

use testbed::faults::{Fault, Proxy};

use super::*;

#[test]
fn what_helms_wait_passes_is_ready_unless_an_option_asks_for_more() {
    let mut rig = Rig::new(Tool::Helm3);
    let stuck = |name| objects::deployment(name, "testbed/never-ready");
    let vault = json!({"kind": "StatefulSet", "spec": {"updateStrategy": {"type": "OnDelete"}}});
    rig.template("vault", stuck("vault").with(vault));
    rig.template(
        "lax",
        stuck("lax").with(json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}})),
    );
    let external = json!({"spec": {"type": "LoadBalancer", "externalIPs": ["192.0.2.1"]}});
    rig.template(
        "service",
        objects::service("app").with(external).annotated("testbed/load-balancer", "never"),
    );
    rig.up(json!({"timeout": 60})).unwrap();
    rig.next_run();
    rig.up(json!({"timeout": 2, "pulumiOptions": {"waitFor": "ready"}})).failed(&["after 2s"]);
}

#[test]
fn a_document_that_only_helm_reads_is_awaited() {
    with_each_helm(|rig| {
        let app = manifest(&[objects::deployment("app", "IMAGE")])
            .replace("IMAGE", "\"testbed/invalid-name\"# soon");
        write(&rig.chart, "templates/app.yaml", app);
        let partial = rig.up(json!({})).failed(&["Deployment"]).partial.unwrap();
        assert_eq!(partial.outputs["resourceNames"]["Deployment.apps/apps/v1"], json!(["app"]));
        rig.release.destroy().unwrap();
        assert_eq!(rig.uid("apps/v1", "Deployment", "app"), None);
    });
}

#[test]
fn options_hold_beside_hooks_and_stay_off_hooks_and_crds() {
    with_each_helm(|rig| {
        let skipped = |object: Value| object.annotated("pulumi.com/skipAwait", "true");
        let group = format!("{}.example.com", rig.bed.namespace);
        write(
            &rig.chart,
            "crds/widgets.yaml",
            manifest(&[skipped(objects::crd(&group, "Widget"))]),
        );
        rig.template("widget", objects::object(&format!("{group}/v1"), "Widget", "app"));
        rig.template("app", skipped(objects::deployment("app", "testbed/never-ready")));
        rig.template("hook", skipped(hook(job("hook", "testbed/never-ready"), "post-install")));
        let held = objects::config_map("held", json!({}))
            .with(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
        rig.template("held", skipped(held));
        rig.up(json!({})).unwrap();
        let crd = rig.bed.get(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("widgets.{group}"),
        );
        let objects =
            json!([crd.unwrap(), rig.bed.get("batch/v1", "Job", "hook").unwrap()]).to_string();
        let recorded = ["manifest", "hooks"]
            .map(|part| rig.helm(&["get", part, "web"]).output().unwrap().stdout);
        assert!(!(objects + &String::from_utf8_lossy(&recorded.concat())).contains("pulumi.com"));
        rig.release.destroy().unwrap();
        rig.bed.patch("v1", "ConfigMap", "held", json!({"metadata": {"finalizers": null}}));
    });
}

#[test]
fn crds_come_before_the_rendering_and_only_from_subcharts_that_are_on() {
    with_each_helm(|rig| {
        let group = |name| format!("{name}.{}.example.com", rig.bed.namespace);
        let dependencies = ["up", "down"].map(|name| {
            let crd = manifest(&[objects::crd(&group(name), "Widget")]);
            write_chart(&rig.chart.join("charts"), name, &[("crds/templates/widgets.yaml", &crd)]);
            json!({"name": name, "version": "1.0.0", "condition": format!("{name}.enabled")})
        });
        let charts = rig.chart.join("charts");
        assert!(
            Command::new("tar")
                .args(["-czf", "up-1.0.0.tgz", "--remove-files", "up"])
                .current_dir(charts)
                .status()
                .unwrap()
                .success()
        );
        let metadata = json!({"apiVersion": "v2", "name": "web", "version": "1.0.0", "dependencies": dependencies});
        write(&rig.chart, "Chart.yaml", metadata.to_string());
        let check = format!(
            r#"{{{{ if not (.Capabilities.APIVersions.Has "{}/v1/Widget") }}}}{{{{ fail "no CRD" }}}}{{{{ end }}}}"#,
            group("up")
        );
        write(&rig.chart, "templates/check.yaml", check);
        rig.up(json!({"values": {"down": {"enabled": false}}})).unwrap();
        let crd = |name| {
            rig.uid(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                &format!("widgets.{}", group(name)),
            )
        };
        assert!(crd("up").is_some() && crd("down").is_none());
    });
}

#[test]
fn an_objects_own_timeout_takes_the_place_of_the_releases() {
    let rig = Rig::new(Tool::Helm3);
    let slow = objects::deployment("app", "testbed/ready-after:3");
    rig.template("app", slow.annotated("pulumi.com/timeoutSeconds", "1800"));
    rig.up(json!({"timeout": 2})).unwrap();
}

#[test]
fn the_configmap_driver_keeps_records_that_helm_reads() {
    let mut rig = Rig::new(Tool::Helm4);
    let config = json!({"helmReleaseSettings": {"driver": "configmap"}});
    rig.provider = Launch::new(&rig.bed).tools(&[rig.helm]).config(config).start();
    rig.release = rig.release.on(&rig.provider);
    rig.up(json!({})).unwrap();
    assert!(
        rig.helm(&["upgrade", "web", "CHART"])
            .env("HELM_DRIVER", "configmap")
            .output()
            .unwrap()
            .status
            .success()
    );
    rig.up(image("nginx:2")).unwrap();
    assert_eq!(rig.release.state().outputs["status"]["revision"], 3);
    assert!(rig.bed.list("v1", "Secret").is_empty());
}

#[test]
fn a_chart_sees_the_suffix_of_the_servers_version() {
    const VERSION: &str = "v1.34.3-gke.100";
    let rig = Rig::new(Tool::Helm3);
    let proxy = Proxy::start(&rig.bed);
    let version = json!({"major": "1", "minor": "34+", "gitVersion": VERSION});
    proxy.set(move |call| call.uri.starts_with("/version").then(|| Fault::Answer(version.clone())));
    let name = "{{ .Release.Name }}-{{ .Capabilities.KubeVersion.Version }}";
    let chart = write_chart(
        rig.provider.scratch(),
        "probe",
        &[("templates/a.yaml", &config_map(name, ""))],
    );
    for (helm, name) in HELMS.into_iter().zip(["three", "four"]) {
        let provider =
            Launch::new(&rig.bed).tools(&[helm]).env("KUBECONFIG", &proxy.kubeconfig_path).start();
        let expected = format!("{name}-{VERSION}");
        let children =
            construct::construct(&provider, CHART, json!({"chart": chart, "name": name}));
        assert_eq!(construct::names(&children.unwrap()), [expected.as_str()]);
        assert_eq!(
            ids(&template(&provider, json!({"path": chart, "release_name": name})).unwrap()),
            [expected.as_str()]
        );
        provider
            .resource(name)
            .with_token(RELEASE)
            .up(json!({"chart": chart, "name": name}))
            .unwrap();
        assert!(rig.uid("v1", "ConfigMap", &expected).is_some());
    }
}

#[test]
fn a_release_that_has_not_changed_costs_one_request() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.up(json!({})).unwrap();
    rig.next_run();
    let before = rig.bed.requests().len();
    assert_eq!(rig.up(json!({})).unwrap(), Change::Same);
    // Configure starts the discovery of the core group, which no call waits for.
    let requests = rig.bed.requests().split_off(before);
    assert_eq!(requests.iter().filter(|it| it.verb != "watch" && it.uri != "/api/v1").count(), 1);
}

#[test]
fn an_upgrade_writes_in_order_where_that_matters() {
    let rig = Rig::new(Tool::Helm3);
    let service = |name, port: Value| {
        let ports = json!([{"port": 80, "nodePort": port}]);
        objects::service(name).with(json!({"spec": {"type": "NodePort", "ports": ports}}))
    };
    for name in ["first", "second"] {
        rig.template(
            name,
            objects::config_map(
                "twice",
                json!({"a": format!("{name} {{{{ .Release.Revision }}}}")}),
            ),
        );
    }
    rig.template("a", service("a", Value::Null));
    rig.up(json!({})).unwrap();
    let port = rig.bed.get("v1", "Service", "a").unwrap()["spec"]["ports"][0]["nodePort"].clone();
    rig.template("a", objects::service("a").with(json!({"spec": {"type": "ClusterIP"}})));
    rig.template("b", service("b", port));
    rig.release.preview(rig.inputs(image("nginx:2"))).unwrap();
    rig.up(image("nginx:2")).unwrap();
    assert_eq!(rig.bed.get("v1", "ConfigMap", "twice").unwrap()["data"]["a"], "second 2");
}
