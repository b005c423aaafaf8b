//! The engine's connection, and the calls on it, outlast what goes wrong beside them.

use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use futures_util::future::join_all;
use testbed::Bed;

use crate::harness::{Change, Launch, Provider, block_on, objects};

fn assert_a_create_outlasts(bed: &Bed, provider: &Provider, trouble: impl FnOnce()) {
    let web = provider.resource("web");
    let creating = web.start_up(objects::deployment("web", "testbed/ready-when:go"));
    web.wait_for_message("0 of 1");
    trouble();
    bed.signal("go");
    assert_eq!(creating.wait().unwrap(), Change::Create);
}

#[test]
fn many_calls_are_cancelled_before_the_plugin_has_read_them() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    assert_a_create_outlasts(&bed, &provider, || {
        provider.process().signal(libc::SIGSTOP);
        let cancelled = |_| async {
            let mut client = provider.client();
            let patience = Duration::from_millis(500);
            drop(tokio::time::timeout(patience, client.get_plugin_info(())).await);
            // The client sends its resets in the background.
            tokio::time::sleep(patience).await;
        };
        block_on(join_all((0..100).map(cancelled)));
        provider.process().signal(libc::SIGCONT);
    });
}

#[test]
fn a_new_connection_finds_no_file_descriptor() {
    let bed = Bed::new();
    let provider = Launch::limited(&bed, "-n 32").args(&["-v=1"]).start();
    assert_a_create_outlasts(&bed, &provider, || {
        let connect = |_| TcpStream::connect((Ipv4Addr::LOCALHOST, provider.port()));
        let _open: Vec<_> = (0..32).map(connect).collect();
        testbed::until("the failure", || provider.stderr().contains("Too many open files"));
    });
}
