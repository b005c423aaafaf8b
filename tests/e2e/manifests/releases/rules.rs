//! What a Release waits for, reads and writes.

use testbed::faults::{Fault, Proxy};

use super::*;

#[test]
fn what_helms_wait_passes_is_ready_unless_an_option_asks_for_more() {
    let mut rig = Rig::new(Tool::Helm3);
    let stuck = |name| objects::deployment(name, "testbed/never-ready");
    let vault = json!({"kind": "StatefulSet", "spec": {"updateStrategy": {"type": "OnDelete"}}});
    rig.template("vault", stuck("vault").with(vault));
    rig.template("empty", stuck("empty").with(json!({"spec": {"replicas": 0}})));
    rig.template("paused", stuck("paused").with(json!({"spec": {"paused": true}})));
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

#[test]
fn a_deployment_that_may_have_all_pods_unavailable_still_needs_one() {
    let rig = Rig::new(Tool::Helm3);
    let lax =
        json!({"spec": {"replicas": 1, "strategy": {"rollingUpdate": {"maxUnavailable": 1}}}});
    rig.template("app", objects::deployment("app", "{{ .Values.image }}").with(lax));
    let broken = image("testbed/pull-error").with(json!({"pulumiOptions": {"graceSeconds": 1}}));
    rig.up(broken.clone()).failed(&["Deployment", "testbed/pull-error"]);
    assert_eq!(rig.history(), ["failed"]);
    rig.up(image("nginx")).unwrap();
    rig.up(broken).failed(&["Deployment", "testbed/pull-error"]);
    assert_eq!(rig.history()[1..], ["deployed", "failed"]);
}

#[test]
fn the_consumers_of_many_config_maps_are_listed_and_restarted_once() {
    let rig = Rig::new(Tool::Helm3);
    let one = config_map("part-{{ . }}", "level: {{ $.Values.level }}");
    let all = format!("{{{{ range until 150 }}}}\n---\n{one}{{{{ end }}}}");
    write(&rig.chart, "templates/parts.yaml", all);
    let mut app = objects::deployment("app", "nginx");
    app["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        (0..150).map(|part| json!({"configMapRef": {"name": format!("part-{part}")}})).collect();
    rig.template("app", app);
    let inputs =
        |level| json!({"values": {"level": level}, "pulumiOptions": {"restartConsumers": true}});
    rig.up(inputs("low")).unwrap();

    let earlier = rig.bed.requests().len();
    rig.up(inputs("high")).unwrap();
    let requests = rig.bed.requests().split_off(earlier);
    let count = |verb, resource| {
        requests.iter().filter(|it| it.verb == verb && it.resource == resource).count()
    };
    assert_eq!((count("list", "daemonsets"), count("patch", "deployments")), (1, 1));
    assert_eq!(rig.bed.list("apps/v1", "ReplicaSet").len(), 2);
}
