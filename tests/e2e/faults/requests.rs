//! Each request of a resource's life fails in each way, and the life goes on.

use std::collections::HashSet;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::Bed;
use testbed::faults::{Call, Fault, Proxy};

use super::{assert_resources_tracked, behind_proxy};
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch};

/// Spoils every other attempt at each request, starting with the first.
fn first_attempts(fault: Fault) -> impl FnMut(&Call) -> Option<Fault> + Send {
    let mut spoilt = HashSet::new();
    move |call| {
        let request =
            (call.method.clone(), call.uri.split('?').next().map(str::to_owned), call.is_watch());
        (!spoilt.remove(&request) && spoilt.insert(request)).then(|| fault.clone())
    }
}

fn check_life(bed: &Bed, config: serde_json::Value, fault: Fault) {
    let proxy = Proxy::start(bed);
    proxy.set(first_attempts(fault));
    let provider =
        Launch::new(bed).env("KUBECONFIG", &proxy.kubeconfig_path).config(config).start();
    let (web, service) = (provider.resource("web"), provider.resource("service"));
    let auto_named =
        |image| objects::deployment("web", image).with(json!({"metadata": {"name": null}}));

    assert_eq!(web.up(auto_named("nginx:1")).unwrap(), Change::Create);
    assert_eq!(service.up(objects::service("service")).unwrap(), Change::Create);
    assert_resources_tracked(bed, &[&web, &service]);

    assert_eq!(web.up(auto_named("testbed/ready-after:0.3")).unwrap(), Change::Update);
    let live = &bed.list("apps/v1", "Deployment")[0];
    assert_eq!([&live["status"]["observedGeneration"], &live["status"]["updatedReplicas"]], [2, 1]);
    assert_eq!(web.refresh().unwrap().map(|drift| drift.change), Some(Change::Same));
    assert_resources_tracked(bed, &[&web, &service]);

    web.destroy().unwrap();
    service.destroy().unwrap();
    assert_resources_tracked(bed, &[]);
    assert!(proxy.faults_injected() >= 6);
}

#[test]
fn every_request_may_be_refused_once() {
    std::thread::scope(|scope| {
        for code in [429, 500, 502, 503] {
            scope.spawn(move || check_life(&Bed::new(), json!({}), Fault::Refuse(code)));
        }
    });
}

#[test]
fn every_request_or_reply_may_be_lost_once() {
    std::thread::scope(|scope| {
        for fault in [Fault::Reset, Fault::ResetAfter, Fault::RefuseAfter(504), Fault::Cut] {
            scope.spawn(move || check_life(&Bed::new(), json!({}), fault));
        }
        scope.spawn(|| {
            check_life(&Bed::new(), json!({"enableServerSideApply": false}), Fault::ResetAfter)
        });
        scope.spawn(|| check_life(&Bed::old(), json!({}), Fault::ResetAfter));
    });
}

#[test]
fn a_reply_may_come_after_the_request_timeout() {
    let bed = Bed::new();
    let proxy = Proxy::start(&bed);
    let launch = Launch::new(&bed).env("KUBECONFIG", &proxy.kubeconfig_path);
    let settings =
        launch.config(json!({"kubeClientSettings": {"timeout": 2}})).start().resource("settings");
    proxy.spoil(1, Fault::Slow(Duration::from_secs(600)), Call::is_write);
    settings.up(objects::config_map("", json!({"a": "b"}))).unwrap();
    assert_eq!(proxy.faults_injected(), 1);
    assert_resources_tracked(&bed, &[&settings]);
}

#[test]
fn a_lost_reply_makes_no_second_object_of_a_generated_name() {
    let bed = Bed::new();
    let proxy = Proxy::start(&bed);
    let launch = Launch::new(&bed).env("KUBECONFIG", &proxy.kubeconfig_path);
    let settings =
        launch.config(json!({"enableServerSideApply": false})).start().resource("settings");
    proxy.spoil(1, Fault::ResetAfter, Call::is_write);
    settings
        .up(objects::config_map("", json!({}))
            .with(json!({"metadata": {"generateName": "settings-"}})))
        .unwrap();
    assert_eq!(proxy.faults_injected(), 1);
    assert_resources_tracked(&bed, &[&settings]);
}

#[test]
fn a_lost_reply_does_not_adopt_a_strangers_object() {
    let bed = Bed::new();
    let theirs = bed.apply(objects::config_map("settings", json!({"owner": "them"})));
    let (proxy, provider) = behind_proxy(&bed);
    proxy.spoil(1, Fault::ResetAfter, Call::is_write);
    let settings = provider.resource("settings");
    settings
        .up(objects::config_map("settings", json!({"owner": "us"})))
        .failed(&["already exists"]);
    assert_eq!((settings.tracked(), bed.get("v1", "ConfigMap", "settings")), (None, Some(theirs)));
}

#[test]
fn a_create_whose_replies_never_come_is_tracked() {
    let bed = Bed::new();
    let (proxy, provider) = behind_proxy(&bed);
    let mut cut_off = false;
    proxy.set(move |call| {
        cut_off |= call.is_write();
        cut_off.then_some(Fault::ResetAfter)
    });
    let (settings, inputs) =
        (provider.resource("settings"), objects::config_map("", json!({"a": "b"})));
    settings.with_timeout(5.0).up(inputs.clone()).failed(&[]);
    assert!(settings.tracked().is_some());

    proxy.set(|_| None);
    assert_eq!(settings.up(inputs).unwrap(), Change::Update);
    assert_resources_tracked(&bed, &[&settings]);
}

#[test]
fn a_create_in_doubt_that_never_arrived_is_made_by_the_next_up() {
    let bed = Bed::new();
    let (proxy, provider) = behind_proxy(&bed);
    proxy.spoil(usize::MAX, Fault::Reset, Call::is_write);
    let (settings, inputs) =
        (provider.resource("settings"), objects::config_map("", json!({"a": "b"})));
    settings.with_timeout(3.0).up(inputs.clone()).failed(&[]);

    proxy.set(|_| None);
    settings.up(inputs).unwrap();
    assert_resources_tracked(&bed, &[&settings]);
}

#[test]
fn retry_after_is_honoured() {
    let bed = Bed::new();
    let (proxy, provider) = behind_proxy(&bed);
    let (sender, attempts) = mpsc::channel();
    let mut faults = [Fault::Refuse(429), Fault::Refuse(429)].into_iter();
    proxy.set(move |call| {
        call.is_write().then(|| sender.send(Instant::now())).and_then(|_| faults.next())
    });
    provider.resource("settings").up(objects::config_map("", json!({}))).unwrap();
    let attempts: Vec<_> = attempts.try_iter().collect();
    assert_eq!(attempts.len(), 3);
    assert!(
        attempts.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)),
        "{attempts:?}"
    );
}
