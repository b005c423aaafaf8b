use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use http::Version;
use testbed::PATIENCE;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::mock::{MAX_STREAMS, Mock, closed_port, listen};
use super::*;

#[test]
fn http2_is_used_where_it_is_offered() {
    let bed = Bed::new();
    let real = open(cluster_of(&bed), json!({"token": bed.admin.token}));
    assert_eq!(RUNTIME.block_on(real.send(get("/version"))).unwrap().version(), Version::HTTP_2);

    let mock = Mock::speaking("http/1.1");
    let behind_a_gateway =
        mock.cluster_with("server", format!("https://127.0.0.1:{}/k8s/c-1/", mock.port));
    status_of(&open(behind_a_gateway, json!({})), "/api/v1?limit=1").unwrap();
    let seen = &mock.seen()[0];
    assert_eq!((seen.version, seen.target.as_str()), (Version::HTTP_11, "/k8s/c-1/api/v1?limit=1"));
}

#[test]
fn a_request_cannot_take_the_credentials_to_another_host() {
    let (ours, other) = (Mock::start(), Mock::start());
    let connection = open(ours.cluster.clone(), json!({"token": "t"}));
    for target in
        [format!("https://127.0.0.1:{}/a", other.port), format!("//127.0.0.1:{}/a", other.port)]
    {
        status_of(&connection, &target).unwrap();
    }
    assert_eq!((ours.seen().len(), other.seen().len()), (2, 0));
}

#[test]
fn a_plain_http_server_gets_no_credentials() {
    let port = listen(|mut client| async move {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await?.into());
        }
        let status = if head.contains("hunter2") { 400 } else { 200 };
        client
            .write_all(format!("HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").as_bytes())
            .await
    });
    let connection =
        open(json!({"server": format!("http://127.0.0.1:{port}")}), json!({"token": "hunter2"}));
    assert_eq!(status_of(&connection, "/").unwrap(), StatusCode::OK);
}

#[test]
fn an_error_says_whether_the_request_may_have_been_sent() {
    let (_kept, port) = closed_port();
    let refused =
        status_of(&open(json!({"server": format!("https://127.0.0.1:{port}")}), json!({})), "/");
    assert!(
        matches!(&refused, Err(SendError::Unreachable(why)) if why.contains("refused")),
        "{refused:?}"
    );

    for protocol in ["h2", "http/1.1"] {
        let mock = Mock::speaking(protocol);
        let connection = open(mock.cluster.clone(), json!({}));
        status_of(&connection, "/").unwrap();
        assert!(matches!(status_of(&connection, "/drop"), Err(SendError::Interrupted(_))));
        assert_eq!(mock.seen().len(), 2, "it was sent again");
        assert_eq!(status_of(&connection, "/").unwrap(), StatusCode::OK);
    }
}

#[test]
fn a_server_that_never_shakes_hands_is_unreachable() {
    let port =
        listen(|mut client| async move { client.read_to_end(&mut Vec::new()).await.map(drop) });
    let connection = open(json!({"server": format!("https://127.0.0.1:{port}")}), json!({}));
    let paused = Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    assert!(matches!(paused.block_on(connection.send(get("/"))), Err(SendError::Unreachable(_))));
}

#[test]
fn more_watches_than_a_socket_has_streams_hold_nothing_up() {
    let mock = Mock::start();
    let connection = open(mock.cluster.clone(), json!({}));
    let scene = async {
        connection.send(get("/")).await.unwrap();
        let watches = (0..2 * MAX_STREAMS + 1).map(|_| connection.send(get("/pods?watch=true")));
        let watches = try_join_all(watches).await.unwrap();
        connection.send(get("/")).await.unwrap();
        for mut watch in watches {
            assert!(watch.body_mut().frame().now_or_never().is_none(), "a watch ended");
        }
    };
    RUNTIME.block_on(async { timeout(PATIENCE, scene).await }).unwrap();
}

#[test]
fn a_watch_ends_when_pings_go_unanswered() {
    let (mock, cut) = (Mock::start(), Arc::new(Notify::new()));
    let (port, on_cut, is_cut) = (mock.port, Arc::clone(&cut), Arc::new(Notify::new()));
    let confirm = Arc::clone(&is_cut);
    let relay = listen(move |mut client| {
        let (on_cut, confirm) = (Arc::clone(&on_cut), Arc::clone(&confirm));
        async move {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
            tokio::select! {
                _ = copy_bidirectional(&mut client, &mut server) => {}
                () = on_cut.notified() => confirm.notify_one(),
            }
            std::future::pending().await
        }
    });
    let connection =
        open(mock.cluster_with("server", format!("https://127.0.0.1:{relay}")), json!({}));
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut watch = connection.send(get("/pods?watch=true")).await.unwrap().into_body();
        cut.notify_one();
        is_cut.notified().await;
        tokio::time::pause();
        let ended = timeout(Duration::from_secs(120), watch.frame()).await.expect("the watch hung");
        assert!(ended.unwrap().is_err());
    });
}

#[test]
fn a_request_that_was_taken_up_before_a_goaway_is_not_sent_again() {
    let authority = testbed::Authority::generate();
    let mut config = (*authority.server(&["127.0.0.1"]).server_config()).clone();
    config.alpn_protocols = vec![b"h2".into()];
    let (acceptor, taken) =
        (tokio_rustls::TlsAcceptor::from(Arc::new(config)), Arc::new(AtomicUsize::new(0)));
    let count = Arc::clone(&taken);
    let port = listen(move |socket| {
        let (acceptor, count) = (acceptor.clone(), Arc::clone(&count));
        async move {
            let mut server = h2::server::handshake(acceptor.accept(socket).await?).await.unwrap();
            let _unanswered = server.accept().await;
            count.fetch_add(1, Ordering::SeqCst);
            server.abrupt_shutdown(h2::Reason::NO_ERROR);
            server.accept().await;
            Ok(())
        }
    });
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": encoded(&authority.pem)});
    assert!(matches!(status_of(&open(cluster, json!({})), "/"), Err(SendError::Interrupted(_))));
    assert_eq!(taken.load(Ordering::SeqCst), 1);
}
