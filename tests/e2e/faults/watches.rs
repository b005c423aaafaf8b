//! A wait survives what happens to its watch, and ends neither early nor never.

use testbed::Bed;
use testbed::faults::{Call, Fault, Relay};

use super::{assert_resources_tracked, behind_proxy};
use crate::harness::{Launch, Provider, objects};

/// Creates a Deployment whose pod gets ready only after `meanwhile`.
fn check_wait(bed: &Bed, provider: &Provider, meanwhile: impl FnOnce()) {
    let web = provider.resource("web");
    let creating = web.start_up(objects::deployment("web", "testbed/ready-when:go"));
    web.wait_for_message("0 of 1");
    meanwhile();
    assert!(!creating.is_finished(), "the wait ended early: {:?}", creating.wait());
    bed.signal("go");
    creating.wait().unwrap();
    assert_eq!(web.state().outputs["status"]["readyReplicas"], 1);
    assert_resources_tracked(bed, &[&web]);
}

fn check_every_watch_failing(fault: Fault, at_least: usize) {
    let bed = Bed::new();
    let (proxy, provider) = behind_proxy(&bed);
    proxy.spoil(usize::MAX, fault, Call::is_watch);
    check_wait(&bed, &provider, || {
        testbed::until("spoilt watches", || proxy.faults_injected() >= at_least)
    });
}

#[test]
fn every_watch_is_cut() {
    check_every_watch_failing(Fault::Cut, 2);
}

#[test]
fn every_watch_has_expired() {
    check_every_watch_failing(Fault::Expire, 4);
}

#[test]
fn every_watch_is_silent() {
    check_every_watch_failing(Fault::Silence, 1);
}

#[test]
fn the_connection_dies_without_a_word() {
    let bed = Bed::new();
    let relay = Relay::start(&bed);
    let provider = Launch::new(&bed).env("KUBECONFIG", &relay.kubeconfig_path).start();
    check_wait(&bed, &provider, || relay.forget_connections());
}
