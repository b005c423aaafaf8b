use std::io;
use std::sync::{Arc, Mutex};

use testbed::Authority;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::mock::{Mock, closed_port, listen};
use super::*;

/// What the proxies were asked to connect to. Whatever that is, they connect to their own mock.
type Asked = Arc<Mutex<Vec<String>>>;

async fn relay(mut client: impl AsyncRead + AsyncWrite + Unpin, port: u16) -> io::Result<()> {
    copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?)
        .await
        .map(drop)
}

async fn serve_connect(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    port: u16,
    asked: Asked,
) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    if !head.contains(&format!("Basic {}", encoded("me:p@ss"))) {
        return client.write_all(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n").await;
    }
    asked.lock().unwrap().push(head.split(' ').nth(1).unwrap().into());
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    relay(client, port).await
}

async fn serve_socks(mut client: TcpStream, port: u16, asked: Asked) -> io::Result<()> {
    async fn counted(client: &mut TcpStream) -> io::Result<String> {
        let mut bytes = vec![0; client.read_u8().await?.into()];
        client.read_exact(&mut bytes).await?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
    client.read_u8().await?;
    let offers_password = counted(&mut client).await?.contains('\u{2}');
    client.write_all(&[5, if offers_password { 2 } else { 0xff }]).await?;
    client.read_u8().await?;
    if [counted(&mut client).await?, counted(&mut client).await?] != ["me", "p@ss"] {
        return client.write_all(&[1, 1]).await;
    }
    client.write_all(&[1, 0]).await?;
    let host = match client.read_u32().await?.to_be_bytes() {
        [5, 1, 0, 1] => std::net::Ipv4Addr::from_bits(client.read_u32().await?).to_string(),
        _ => counted(&mut client).await?,
    };
    let target = format!("{host}:{}", client.read_u16().await?);
    asked.lock().unwrap().push(target);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    relay(client, port).await
}

#[test]
fn each_kind_of_proxy_carries_requests_and_tells_a_denial_from_an_outage() {
    let authority = Authority::generate();
    let certificate = authority.server(&["127.0.0.1", "localhost"]);
    let mock = Mock::presenting(&certificate, &authority.pem, "h2");
    for scheme in ["http", "https", "socks5"] {
        let (asked, port, acceptor) =
            (Asked::default(), mock.port, TlsAcceptor::from(certificate.server_config()));
        let log = Arc::clone(&asked);
        let proxy = listen(move |client| {
            let (log, acceptor) = (Arc::clone(&log), acceptor.clone());
            async move {
                match scheme {
                    "http" => serve_connect(client, port, log).await,
                    "https" => serve_connect(acceptor.accept(client).await?, port, log).await,
                    _ => serve_socks(client, port, log).await,
                }
            }
        });
        let through = |login: &str, proxy: u16, host: &str| {
            let mut cluster =
                mock.cluster_with("proxy-url", format!("{scheme}://{login}127.0.0.1:{proxy}"));
            cluster["server"] = json!(format!("https://{host}:{port}"));
            status_of(&open(cluster, json!({})), "/")
        };
        for host in ["127.0.0.1", "localhost"] {
            assert_eq!(through("me:p%40ss@", proxy, host), Ok(StatusCode::OK), "{scheme}");
        }
        assert_eq!(
            *asked.lock().unwrap(),
            [format!("127.0.0.1:{port}"), format!("localhost:{port}")]
        );

        for login in ["me:hunter2@", ""] {
            let error = through(login, proxy, "127.0.0.1").unwrap_err();
            assert!(matches!(error, SendError::Credentials(_)), "{scheme}: {error:?}");
            assert_says(error, "denied access");
        }
        let (_kept, closed) = closed_port();
        let error = through("me:hunter2@", closed, "127.0.0.1").unwrap_err();
        assert!(matches!(error, SendError::Unreachable(_)), "{scheme}: {error:?}");
        assert_says(error, "can't connect to the proxy 127.0.0.1");
    }
    assert!(mock.seen().iter().all(|seen| !seen.headers.contains_key("proxy-authorization")));
}
