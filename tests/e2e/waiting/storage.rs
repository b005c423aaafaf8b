//! Volumes, and other kinds that the control plane makes ready.

use super::*;

fn claim(class: &str) -> Value {
    let resources = json!({"requests": {"storage": "1Gi"}});
    objects::object("v1", "PersistentVolumeClaim", "app")
        .spec(json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": resources}))
}

#[test]
fn a_claim_waits_until_it_is_bound() {
    let (bed, app) = start();
    let create = app.start_up(claim(""));
    assert_held(&app, &create, "no persistent volumes available");
    let volume = objects::object("v1", "PersistentVolume", &bed.namespace).spec(json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"},
        "claimRef": {"namespace": bed.namespace, "name": "app"},
    }));
    Provider::start(&bed).resource("volume").up(volume).unwrap();
    // Left alone, the controller looks at the claim again only every 15 s.
    bed.patch(
        "v1",
        "PersistentVolumeClaim",
        "app",
        json!({"metadata": {"labels": {"look": "again"}}}),
    );
    create.wait().unwrap();
    assert_eq!(app.state().outputs["status"]["phase"], "Bound");
}

#[test]
fn a_late_binding_claim_does_not_wait_even_if_its_class_cannot_be_read() {
    let bed = Bed::new();
    let class =
        json!({"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"});
    bed.apply(objects::object("storage.k8s.io/v1", "StorageClass", &bed.namespace).with(class));
    let limited = bed.limited(json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["*"]}]));
    for (name, identity) in [("a", &bed.admin), ("b", &limited)] {
        let app =
            Launch::new(&bed).env("KUBECONFIG", &identity.kubeconfig_path).start().resource(name);
        app.up(claim(&bed.namespace).with(json!({"metadata": {"name": name}}))).unwrap();
        app.wait_for_message("only once a pod uses it");
    }
}

#[test]
fn a_token_secret_has_its_token() {
    let (_bed, app) = start();
    let secret = objects::object("v1", "Secret", "app")
        .with(json!({"type": "kubernetes.io/service-account-token"}))
        .annotated("kubernetes.io/service-account.name", "default");
    app.up(secret).unwrap();
    assert!(crate::harness::reveal(&app.state().outputs)["data"]["token"].is_string());
}

#[test]
fn old_api_versions_have_their_rules_too() {
    let bed = Bed::old();
    let provider = Provider::start(&bed);
    let group = format!("{}.example.com", bed.namespace);
    let definition = objects::crd(&group, "Widget")
        .with(json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": {"versions": null, "version": "v1"}}));
    let crd = provider.resource("crd");
    crd.up(definition).unwrap();
    assert!(
        crd.state().outputs["status"]["conditions"].to_string().contains("InitialNamesAccepted")
    );

    let budget = provider.resource("budget");
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "app"}}});
    let create = budget.start_up(
        objects::object("policy/v1beta1", "PodDisruptionBudget", "app")
            .spec(spec)
            .option("waitFor", "ready"),
    );
    assert_held(&budget, &create, "0 of the 1 pod that it needs");
    for kind in ["Deployment", "DaemonSet"] {
        provider.resource(kind).up(workload(kind, "web")).unwrap();
    }
    create.wait().unwrap();
}
